"""The combinations of atoms that occur in a model, numbered as letters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mdplang.mdp import Bools, Indices, Label, Mdp
from mdplang.mdp.layout import occurring


@dataclass(frozen=True, eq=False)
class Alphabet:
    """Letters are sorted by their truths, so models in which the same ones occur number them alike."""

    truths: Bools  # (letters, atoms)
    at_rest: Indices  # (states,)
    in_step: Indices  # (states, actions), or (states, 1) if no atom reads the action

    @staticmethod
    def read(mdp: Mdp, labels: Sequence[Label]) -> "Alphabet":
        states = mdp.state_count
        reads_actions = any(label.in_step is not None for label in labels)
        columns = [
            np.concatenate([label.at_rest, label.by_choice(mdp)]) if reads_actions else label.at_rest
            for label in labels
        ]
        letters, truths = np.zeros(states + mdp.choice_count * reads_actions, np.int32), np.zeros((1, 0), np.bool_)
        for column in columns:
            letters += letters + column
            occurs = np.zeros(2 * len(truths), np.bool_)
            occurs[occurring(letters)] = True
            truths = np.column_stack([truths.repeat(2, axis=0), np.tile([False, True], len(truths))])[occurs]
            letters = letters if occurs.all() else (np.cumsum(occurs, dtype=np.int32) - 1).take(letters)
        if not reads_actions:
            return Alphabet(truths, letters, letters[:, None])
        in_step = np.zeros((states, len(mdp.action_names)), np.int32)
        in_step[mdp.owners, mdp.actions] = letters[states:]
        return Alphabet(truths, letters[:states], in_step)


def letters_of(in_step: Indices, states: Indices, actions: Indices) -> Indices:
    return in_step[states, actions if in_step.shape[1] > 1 else 0]

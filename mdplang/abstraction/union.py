"""Models side by side in one, so that their states can be compared."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdplang.mdp import Indices, Label, Mdp
from mdplang.mdp.layout import offsets


class ExactModel(NamedTuple):
    """A model with the exact counterparts of its numbers."""

    mdp: Mdp
    probabilities: Sequence[Fraction]
    rewards: Sequence[Fraction]
    discount: Fraction


def disjoint_union(*parts: Mdp) -> Mdp:
    """The states of each part in turn. Actions and accounts match by name; the settings are the first part's."""
    return union_with_labels(parts, [()] * len(parts))[0]


def exact_union(*parts: ExactModel) -> ExactModel:
    # With positions in place of its numbers, the union shows where each number went.
    numbered, outcomes, choices = [], 0.0, 0.0
    for mdp, chances, amounts, _ in parts:
        numbered.append(
            replace(mdp, probabilities=outcomes + np.arange(len(chances)), rewards=choices + np.arange(len(amounts)))
        )
        outcomes, choices = outcomes + len(chances), choices + len(amounts)
    union = disjoint_union(*numbered)
    probabilities = np.concatenate([np.array(part.probabilities, object) for part in parts])[
        union.probabilities.astype(int)
    ]
    rewards = np.concatenate([np.array(part.rewards, object) for part in parts])[union.rewards.astype(int)]
    union = replace(union, probabilities=probabilities.astype(float), rewards=rewards.astype(float))
    return ExactModel(union, probabilities.tolist(), rewards.tolist(), parts[0].discount)


def union_with_labels(parts: Sequence[Mdp], labels: Sequence[Sequence[Label]]) -> tuple[Mdp, tuple[Label, ...]]:
    """The union, and each label on it, given its counterpart in every part."""
    names = tuple(dict.fromkeys(name for part in parts for name in part.action_names))
    numbers = {name: number for number, name in enumerate(names)}
    accounts = dict.fromkeys(account for part in parts for account in part.costs)
    shifts = offsets(np.array([part.state_count for part in parts]))
    stacked = replace(
        parts[0],
        first_choice=offsets(np.concatenate([np.diff(part.first_choice) for part in parts])),
        first_outcome=offsets(np.concatenate([np.diff(part.first_outcome) for part in parts])),
        successors=np.concatenate([part.successors + shift for part, shift in zip(parts, shifts, strict=False)]),
        probabilities=np.concatenate([part.probabilities for part in parts]),
        rewards=np.concatenate([part.rewards for part in parts]),
        actions=np.concatenate(
            [np.array([numbers[name] for name in part.action_names], np.int32)[part.actions] for part in parts]
        ),
        action_names=names,
        start=np.concatenate([part.start for part in parts]) / len(parts),
        costs={
            account: np.concatenate([part.costs.get(account, np.zeros(part.choice_count)) for part in parts])
            for account in accounts
        },
    )
    order = np.argsort(stacked.owners.astype(np.int64) * len(names) + stacked.actions, kind="stable").astype(np.int32)

    def joined(pieces: Sequence[Label]) -> Label:
        at_rest = np.concatenate([piece.at_rest for piece in pieces])
        if all(piece.in_step is None for piece in pieces):
            return Label(at_rest)
        in_step = np.concatenate([piece.by_choice(part) for piece, part in zip(pieces, parts, strict=True)])
        return Label(at_rest, in_step[order])

    return _with_choices_in(stacked, order), tuple(map(joined, zip(*labels, strict=True)))


def _with_choices_in(mdp: Mdp, order: Indices) -> Mdp:
    if (np.diff(order) > 0).all():
        return mdp
    rows = mdp.transitions[order]
    return replace(
        mdp,
        first_outcome=rows.indptr.astype(np.int32),
        successors=rows.indices.astype(np.int32),
        probabilities=rows.data,
        rewards=mdp.rewards[order],
        actions=mdp.actions[order],
        costs={account: amounts[order] for account, amounts in mdp.costs.items()},
    )

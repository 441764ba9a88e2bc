"""The hidden variables of a run, worked out from its history, so that a caller gives only the spec's own.

They say which action is under way and how far a formula in `met` has come. After a duration that was drawn, several
states may fit what has been seen.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdplang.mdp import Bools, Indices, Mdp
from mdplang.mdp.layout import find_sorted
from mdplang.mdp.states import StateTable


class Successors(NamedTuple):
    """Of the choices that a policy may make."""

    choices: Indices  # rising: state times the number of actions, plus action
    first: Indices
    states: Indices

    @staticmethod
    def of(mdp: Mdp, taken: Bools) -> Successors:
        kept = mdp.restrict(taken)
        return Successors(
            kept.owners.astype(np.int64) * len(mdp.action_names) + kept.actions, kept.first_outcome, kept.successors
        )


class Belief:
    def __init__(self, states: StateTable, successors: Successors, fallback: Indices, action_count: int) -> None:
        self._table, self._successors, self._fallback, self._action_count = states, successors, fallback, action_count
        hidden = [variable for variable in states.variables if variable.role == "hidden"]
        self._hidden = [variable.slot for variable in hidden]
        self._seen = np.setdiff1d(np.arange(states.rows.shape[1]), self._hidden)
        self._of_action = [variable.slot for variable in hidden if variable.name.startswith("action:")]
        self._possible: list[int] = []
        self._last: list[int] | None = None

    def complete(self, row: list[int]) -> list[int]:
        """With its hidden slots filled in. If the action may be over, it is taken to be, so a new one is offered."""
        rows = self._table.rows[self._possible]
        fitting = (rows[:, self._seen] == np.array(row)[self._seen]).all(axis=1)
        if fitting.any():
            self._possible, rows = np.array(self._possible)[fitting].tolist(), rows[fitting]
        else:
            self._possible = []
        known = rows[np.argmin(rows[:, self._of_action].sum(axis=1))].tolist() if len(rows) else self._last or row
        return [known[slot] if slot in self._hidden else value for slot, value in enumerate(row)]

    def advance(self, row: list[int], state: int, action: int) -> None:
        """`state` is the row's number, or -1. In any other that is possible, an action goes on."""
        self._last = [0 if slot in self._of_action else value for slot, value in enumerate(row)]
        actions = {each: int(self._fallback[each]) for each in self._possible if state in self._possible} | {
            state: action
        }
        choices, first, successors = self._successors
        found = find_sorted(choices, np.array([each * self._action_count + taken for each, taken in actions.items()]))
        self._possible = sorted(
            {after for each in found[found >= 0] for after in successors[first[each] : first[each + 1]].tolist()}
        )

"""The whole state of a run, worked out from its history, so that a caller gives only the spec's own variables.

The others count the steps, and say which action is under way and how far a formula in `met` has come. After a duration
that was drawn, several states may fit what has been seen. The belief is the set of them.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mdplang.language import ir
from mdplang.mdp import Bools, Indices, Mdp
from mdplang.mdp.layout import find_sorted
from mdplang.mdp.states import as_state, encode, verify_complete, verify_in_range, with_clock
from mdplang.variables import Variable

Represent = Callable[[Indices], Indices]  # it keeps the hidden variables that matter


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

    def after(self, choice: int) -> Indices:
        found = int(find_sorted(self.choices, np.array([choice]))[0])
        return self.states[self.first[found] : self.first[found + 1]] if found >= 0 else self.states[:0]


class Possibility(NamedTuple):
    row: list[int]
    memory: int = 0  # of the policy
    mode: int = 0  # of its plan


class Belief:
    def __init__(
        self,
        variables: Sequence[Variable],
        is_terminal: Callable[[list[int]], bool],
        represent: Represent | None = None,
    ) -> None:
        """With `represent`, its rows are the representatives of the states that are seen."""
        self._variables, self._is_terminal, self._represent = variables, is_terminal, represent
        self._seen: list[int] = []  # last, with the initial values of any variables that were left out
        self._hidden = [variable for variable in variables if variable.role == "hidden"]
        self._clock = next((variable for variable in variables if variable.role == "clock"), None)
        self._under_way = next((variable for variable in variables if variable.name == ir.UNDER_WAY), None)
        self._expected: list[Indices] = []  # rows, each followed by a memory and a mode
        self._time_at_start = 0
        self.has_hidden = bool(self._hidden)

    def update(self, state: Mapping[str, Any], step: int) -> list[Possibility]:
        """What fits this observation. If the action may be over, that comes first, so that a new one is offered."""
        state = as_state(self._variables, state)
        if step:
            verify_complete(self._variables, state)
        if self._clock:
            state = with_clock(self._variables, state, self._time_at_start + step)
        row = self._seen = encode(self._variables, state)
        if self._clock:
            self._time_at_start = row[self._clock.slot] - step
        if self._represent:
            verify_in_range(self._variables, row)
        if not self._expected:
            return [Possibility(self._represent(np.array([row]))[0].tolist() if self._represent else row)]
        before = np.concatenate(self._expected)
        given = np.delete(np.arange(len(row)), [each.slot for each in self._hidden if each.name not in state])
        expected = before.copy()
        expected[:, given] = np.array(row)[given]
        if self._represent:
            expected[:, :-2] = self._represent(expected[:, :-2])
        # If none fits, the hidden variables still hold, since they move on before the step's outcome is known.
        if (fitting := (expected == before).all(axis=1)).any():
            expected = expected[fitting]
        possible = [Possibility(list(each[:-2]), *each[-2:]) for each in sorted(set(map(tuple, expected.tolist())))]
        if len(possible) > 1:
            possible = [each for each in possible if not self._is_terminal(each.row)] or possible
        return sorted(possible, key=lambda each: self.action_under_way(each.row) is not None)

    def with_hidden(self, row: Sequence[int]) -> list[int]:
        """What was last seen, with this row's hidden variables."""
        found = self._seen.copy()
        for variable in self._hidden:
            found[variable.slot] = row[variable.slot]
        return found

    def expect(self, successors: Sequence[tuple[ArrayLike, int, int]]) -> None:
        """The rows that may follow each possibility, with the memory and the mode that they then have."""
        self._expected = [
            np.column_stack([np.asarray(rows, np.int64), np.tile(kept, (len(np.asarray(rows)), 1))])
            for rows, *kept in successors
        ]

    def action_under_way(self, row: Sequence[int]) -> str | None:
        variable = self._under_way
        if variable and 0 < row[variable.slot] <= variable.high:
            return str(variable.domain.decode(row[variable.slot]))
        return None

    def counted_down(self, row: list[int]) -> list[int]:
        """For a step of which the model knows nothing: an action under way still ends when it is due."""
        after = row.copy()
        if self._under_way and self.action_under_way(row):
            left = next(each.slot for each in self._hidden if each.name == ir.STEPS_LEFT)
            after[left] = max(row[left] - 1, 0)
            after[self._under_way.slot] *= after[left] > 0
        return after

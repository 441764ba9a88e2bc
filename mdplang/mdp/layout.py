"""State -> choices -> outcomes, as two levels of compressed rows.

A choice is an action that is available in a state. A terminal state has no choices. Nothing is ever dense.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Indices = NDArray[np.integer]  # 32 bits wherever they are stored
Floats = NDArray[np.floating]  # 64 bits
Bools = NDArray[np.bool_]

_FEW_VALUES = 8  # for which a comparison with each is quicker than counting


class Rows(NamedTuple):
    """A model as kernels read it."""

    first_choice: Indices
    first_outcome: Indices
    successors: Indices
    probabilities: Floats
    rewards: Floats
    discount: float


@dataclass(frozen=True, eq=False, repr=False)
class Mdp:
    first_choice: Indices  # (states + 1,)  state s owns choices first_choice[s]:first_choice[s + 1]
    first_outcome: Indices  # (choices + 1,) choice c owns outcomes first_outcome[c]:first_outcome[c + 1]
    successors: Indices  # (outcomes,)     distinct within a choice, in any order
    probabilities: Floats  # (outcomes,)   positive; those of a choice add up to 1, but for rounding
    rewards: Floats  # (choices,)          expected over the outcomes
    actions: Indices  # (choices,)         position in `action_names`, rising within a state
    action_names: tuple[str, ...]
    start: Floats  # (states,)             a distribution
    discount: float = 1.0
    horizon: int | None = None
    costs: Mapping[str, Floats] = field(default_factory=dict)  # like `rewards`, for each account

    def __repr__(self) -> str:
        return f"Mdp({self.state_count} states, {self.choice_count} choices, {len(self.successors)} outcomes)"

    @property
    def state_count(self) -> int:
        return len(self.first_choice) - 1

    @property
    def choice_count(self) -> int:
        return len(self.first_outcome) - 1

    @property
    def accounts(self) -> dict[str | None, Floats]:
        """The rewards, under None, and each cost."""
        return dict([(None, self.rewards), *self.costs.items()])

    @property
    def rows(self) -> Rows:
        """Unsigned, since Numba tests every signed index for being negative, which can double a kernel's time."""
        first_choice, first_outcome, successors = (
            indices.view(np.uint32) for indices in (self.first_choice, self.first_outcome, self.successors)
        )
        return Rows(first_choice, first_outcome, successors, self.probabilities, self.rewards, float(self.discount))

    @cached_property
    def terminal(self) -> Bools:
        return self.first_choice[1:] == self.first_choice[:-1]

    @cached_property
    def is_chain(self) -> bool:
        return self.choice_count == np.count_nonzero(~self.terminal)

    @property
    def first_choices(self) -> Indices:
        """The policy that takes the first choice of each state."""
        return np.where(self.terminal, np.int32(-1), self.first_choice[:-1])

    @cached_property
    def owners(self) -> Indices:
        """The state of each choice."""
        return np.repeat(np.arange(self.state_count, dtype=np.int32), np.diff(self.first_choice))

    @cached_property
    def transitions(self) -> csr_array:
        """A (choices, states) view of the outcomes. It shares their memory: do not sort or change it."""
        from scipy.sparse import csr_array

        arrays = (self.probabilities, self.successors, self.first_outcome)
        return csr_array(arrays, shape=(self.choice_count, self.state_count))

    @cached_property
    def furthest_successors(self) -> Indices:
        """The highest state that any of the states up to each one can be in a step later."""
        highest = np.concatenate([np.zeros(1, np.int32), np.maximum.accumulate(self.successors)])
        return np.maximum(
            highest[self.first_outcome[self.first_choice[1:]]], np.arange(self.state_count, dtype=np.int32)
        )

    @cached_property
    def most_predecessors(self) -> int:
        """The most choices that lead to one state."""
        return int(np.bincount(self.successors, minlength=1).max())

    def choices_of(self, state: int) -> range:
        return range(self.first_choice[state], self.first_choice[state + 1])

    def outcomes_of(self, choice: int) -> slice:
        return slice(self.first_outcome[choice], self.first_outcome[choice + 1])

    def find_choices(self, states: Indices, actions: Indices) -> Indices:
        """The choice that takes each action in the matching state, or -1 where it is not available."""
        states, actions = np.broadcast_arrays(states, actions)
        if not self.choice_count:
            return np.full(states.shape, -1, np.int32)
        # Most states offer every action, and then the action's number is its position.
        found = np.minimum(self.first_choice.take(states, mode="clip") + actions, self.choice_count - 1).astype(
            np.int32
        )
        found[
            (actions < 0) | (states < 0) | (states >= self.state_count) | self.terminal.take(states, mode="clip")
        ] = -1
        elsewhere = (found >= 0) & (
            (self.actions[found] != actions) | (found >= self.first_choice.take(states + 1, mode="clip"))
        )
        if elsewhere.any():
            found[elsewhere] = self._search(states[elsewhere], actions[elsewhere])
        return found

    def _search(self, states: Indices, actions: Indices) -> Indices:
        low, high = self.first_choice[states], self.first_choice[states + 1] - 1
        for _ in range(int((high - low).max()).bit_length()):
            middle = (low + high) // 2
            is_later = self.actions[middle] < actions
            low, high = np.where(is_later, np.minimum(middle + 1, high), low), np.where(is_later, high, middle)
        return np.where(self.actions[low] == actions, low, -1)

    def unpaid(self) -> Mdp:
        """The same moves, with no rewards, costs or discount."""
        return replace(self, rewards=np.zeros(self.choice_count), discount=1.0, costs={})

    def restrict(self, kept: Bools) -> Mdp:
        """The same states with only these choices. A state that keeps none becomes terminal."""
        if kept.all():
            return self
        choices = np.flatnonzero(kept)
        rows = self.transitions[choices]
        return replace(
            self,
            first_choice=offsets(kept)[self.first_choice],
            first_outcome=rows.indptr.astype(np.int32, copy=False),
            successors=rows.indices.astype(np.int32, copy=False),
            probabilities=rows.data,
            rewards=self.rewards[choices],
            actions=self.actions[choices],
            costs={account: amounts[choices] for account, amounts in self.costs.items()},
        )

    def follow(self, policy: Indices) -> Mdp:
        """The Markov chain of a policy that gives each state a choice, or -1 to stop there."""
        return self.restrict(self.taken_by(policy))

    def taken_by(self, policy: Indices) -> Bools:
        """The policy as a mask of choices."""
        taken = np.zeros(self.choice_count, np.bool_)
        taken[policy[policy >= 0]] = True
        return taken


@dataclass(frozen=True, eq=False)
class Label:
    """Where an atom of a formula is true. For an expression that is averaged, it holds numbers."""

    at_rest: Bools  # (states,)  once the run has ended in that state
    in_step: Bools | None = None  # (choices,)  only for an atom that reads the action or `ended`

    def by_choice(self, mdp: Mdp) -> Bools:
        return self.at_rest[mdp.owners] if self.in_step is None else self.in_step


def offsets(counts: Indices | Bools) -> Indices:
    """Where each row begins, and where the last one ends, given the rows' lengths."""
    firsts = np.zeros(len(counts) + 1, np.int32)
    np.cumsum(counts, out=firsts[1:])
    return firsts


def distinct(numbers: Indices) -> Indices:
    """As `np.unique`, which hashes, and so takes fifty times as long where most of a million numbers differ."""
    rising = np.sort(numbers, axis=None)
    return np.delete(rising, np.flatnonzero(rising[1:] == rising[:-1]))


def occurring(numbers: Indices, among: Bools | bool = True) -> Indices:
    """The distinct ones in these places. None is negative, and usually the greatest is small."""
    if (most := int(numbers.max(initial=0))) < _FEW_VALUES:
        return np.flatnonzero([((numbers == each) & among).any() for each in range(most + 1)])
    return np.flatnonzero(np.bincount(numbers[among].ravel()))


def find_sorted(keys: Indices, wanted: Indices) -> Indices:
    """The position of each wanted key among rising keys, or -1."""
    if not len(keys):
        return np.full(len(wanted), -1, np.int32)
    positions = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where(keys[positions] == wanted, positions, -1).astype(np.int32)


def spread(firsts: Indices, rows: Indices) -> tuple[Indices, Indices]:
    """Every entry of these compressed rows: its row's position in `rows`, and its own index."""
    lengths = firsts[rows + 1] - firsts[rows]
    positions = np.repeat(np.arange(len(rows), dtype=np.int32), lengths)
    shifts = firsts[rows] - offsets(lengths)[:-1]
    return positions, np.arange(len(positions), dtype=np.int32) + shifts[positions]

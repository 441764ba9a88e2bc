"""What makes a plan a stochastic finite-state controller: odds on its actions, and modes that it moves between.

A run begins in mode 0. A patrol has a mode for each goal that it heads for.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdplang.mdp import Floats, Indices
from mdplang.mdp.layout import offsets, spread

STEP, MODE, STATE, ACTION, NEXT_MODE = range(5)  # the rows of `draws`


def draws_of(states: Indices, actions: Indices, step: int = 0, next_mode: int = 0) -> Indices:
    """In mode 0."""
    return np.array(np.broadcast_arrays(step, 0, states, actions, next_mode))


@dataclass(frozen=True, eq=False)
class Controller:
    """Where there are draws for the step, the mode and the state, they stand in for the plan's action."""

    others: Indices  # (modes - 1, states) the actions in every mode but 0
    draws: Indices  # (5, draws) sorted by step, mode and state
    chances: Floats  # (draws,)
    lasting: int = 0  # the draws of this step hold for all later ones too

    @staticmethod
    def of(others: Indices, draws: Indices, chances: Floats, lasting: int = 0) -> Controller:
        order = np.lexsort(draws[STATE::-1])
        return Controller(
            others.astype(np.int32), np.ascontiguousarray(draws[:, order], np.int32), chances[order], lasting
        )

    @staticmethod
    def empty(state_count: int) -> Controller:
        """With no other modes and no draws, which leaves a plan deterministic."""
        return Controller(np.zeros((0, state_count), np.int32), np.zeros((5, 0), np.int32), np.zeros(0))

    @property
    def mode_count(self) -> int:
        return len(self.others) + 1

    def at(self, step: int) -> slice:
        """The draws that are in force."""
        return slice(*np.searchsorted(self.draws[STEP], min(step, self.lasting) + np.arange(2, dtype=np.int32)))

    @property
    def suffix(self) -> Controller:
        """With the lasting draws alone, from step 0."""
        now = self.at(self.lasting)
        return Controller(self.others, self.draws[:, now], self.chances[now], self.lasting).delayed(-self.lasting)

    def delayed(self, steps: int) -> Controller:
        draws = self.draws.copy()
        draws[STEP] += steps
        return replace(self, draws=draws, lasting=self.lasting + steps)

    def pull(self, sources: Indices) -> Controller:
        """As `Plan.pull`."""
        count, order = self.others.shape[1], np.argsort(self.draws[STATE], kind="stable")
        firsts = offsets(np.bincount(self.draws[STATE], minlength=count + 1))
        states, positions = spread(firsts, np.where(sources >= 0, sources, count))
        draws = self.draws[:, order[positions]]
        draws[STATE] = states
        others = np.where(sources >= 0, self.others[:, sources], -1)
        return Controller.of(others, draws, self.chances[order[positions]], self.lasting)

    def find(self, step: int, modes: Indices, states: Indices) -> tuple[Indices, Indices]:
        """Where the draws for each of these begin and end."""
        keys = self._key(np.int64(min(step, self.lasting)), modes, states)
        return self._keys.searchsorted(keys), self._keys.searchsorted(keys, "right")

    def draw(self, step: int, modes: Indices, states: Indices, rng: np.random.Generator) -> Indices:
        """The position of one draw for each run, or -1 where there is none to make."""
        positions, ends = self.find(step, modes, states)
        going = np.flatnonzero(ends - positions > 1)
        left = rng.random(len(going))
        while len(going):
            left -= self.chances[positions[going]]
            onward = (left >= 0) & (positions[going] + 1 < ends[going])
            going, left = going[onward], left[onward]
            positions[going] += 1
        return np.where(positions < ends, positions, -1)

    @cached_property
    def _keys(self) -> Indices:
        return self._key(self.draws[STEP].astype(np.int64), self.draws[MODE], self.draws[STATE])

    def _key(self, steps: Indices | np.int64, modes: Indices, states: Indices) -> Indices:
        return (steps * self.mode_count + modes.astype(np.int64)) * self.others.shape[1] + states

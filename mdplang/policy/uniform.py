"""The random policy: in each state, every available action is as likely as any other."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from mdplang.dynamics import Dynamics
from mdplang.dynamics.generative import Actions
from mdplang.language import ir
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.states import encode
from mdplang.policy.allowed import Diagram
from mdplang.policy.named import with_actions_under_way
from mdplang.policy.plan import NO_ACTION

RANDOM = "random"

_REJECTIONS = 12


@dataclass(frozen=True, eq=False, repr=False)
class RandomPolicy:
    program: ir.Program

    def episode(self, seed: int | None = None) -> _Episode:
        return _Episode(self, np.random.default_rng(seed))

    @staticmethod
    def chances(mdp: Mdp) -> Floats:
        """(states, actions)"""
        chances = np.zeros((mdp.state_count, len(mdp.action_names)))
        chances[mdp.owners, mdp.actions] = 1 / np.diff(mdp.first_choice)[mdp.owners]
        return chances

    @staticmethod
    def among(available: Bools, rng: np.random.Generator) -> Actions:
        """`available` is (runs, actions)."""
        counts = available.cumsum(axis=1, dtype=np.int32)
        return (counts <= rng.integers(counts[:, -1])[:, None]).sum(axis=1, dtype=np.int64)

    def actions(self, rows: Indices, allows: Callable[[Indices, Actions], Bools], rng: np.random.Generator) -> Actions:
        """By rejection while that works, which it does unless the guards are tight, and then by counting."""
        actions = with_actions_under_way(self.program, rows, np.full(len(rows), NO_ACTION, np.int64))
        for _ in range(_REJECTIONS):
            if len(runs := np.flatnonzero(actions == NO_ACTION)):
                drawn = rng.integers(len(self.program.actions), size=len(runs))
                actions[runs] = np.where(allows(runs, drawn), drawn, NO_ACTION)
        for run in np.flatnonzero(actions == NO_ACTION):
            actions[run] = self.draw(rows[run].tolist(), rng)
        return actions

    def draw(self, row: Sequence[int], rng: np.random.Generator) -> int:
        counts = np.cumsum([0, *(diagram.count(row) for diagram in self._diagrams)])
        if not counts[-1]:
            raise Dynamics(self.program).stuck(row)
        position = int(rng.integers(counts[-1]))
        which = int(counts.searchsorted(position, "right")) - 1
        return self.program.actions.number_of(which, self._diagrams[which].nth(row, position - int(counts[which])))

    @cached_property
    def _diagrams(self) -> list[Diagram]:
        return [Diagram(self.program, family) for family in self.program.actions.families]


@dataclass(frozen=True)
class _Episode:
    policy: RandomPolicy
    rng: np.random.Generator

    def act(self, state: Mapping[str, Any]) -> str:
        program = self.policy.program
        return program.actions[self.policy.draw(encode(program.variables, state), self.rng)].name

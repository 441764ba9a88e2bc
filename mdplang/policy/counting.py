"""A policy whose plan reads a cost counter where others read the step count."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mdplang.actions import Action
from mdplang.diagnostics import fault
from mdplang.mdp import Floats
from mdplang.mdp.states import as_state, encode, verify_complete, verify_in_range
from mdplang.policy.plan import NO_ACTION
from mdplang.policy.table import FORMAT_VERSION, TablePolicy
from mdplang.storage import PathLike, write_archive
from mdplang.variables import Variable, show_state


@dataclass(frozen=True, eq=False, repr=False)
class CountingPolicy:
    uncounted: TablePolicy  # in its states the counter keeps its initial value, and its step 0 is that count
    counter: Variable

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.uncounted.states.variables

    @property
    def actions(self) -> tuple[str, ...]:
        return self.uncounted.actions

    @property
    def weights(self) -> Floats:
        """The odds of the coin."""
        return self.uncounted.weights

    def __repr__(self) -> str:
        return f"CountingPolicy({len(self.uncounted.states)} states for each value of {self.counter.name})"

    def episode(self, seed: int | None = None) -> CountingEpisode:
        return CountingEpisode(self)

    def ask(self, state: Mapping[str, Any]) -> Action:
        """It needs no memory, so the state alone decides."""
        return self.decide(state)[0]

    def decide(self, state: Mapping[str, Any]) -> tuple[Action, bool]:
        """With whether the model has that state."""
        table, counter = self.uncounted, self.counter
        verify_in_range(self.variables, given := encode(self.variables, state))
        row = [*given[: counter.slot], *counter.initial, *given[counter.slot + 1 :]]
        if (index := table.states.find_row(row)) < 0:
            return table.action(int(table.extrapolate(np.array([row]))[0])), False
        action = table.plans[0].action(index, max(given[counter.slot] - counter.initial[0], 0))
        if action == NO_ACTION:
            message = f"the run has ended: {show_state(self.variables, given)} is a terminal state"
            raise fault(message, hint="begin a new `episode()`")
        return table.action(action), True

    def save(self, path: PathLike) -> None:
        facts, arrays = self.uncounted.to_archive()
        write_archive(path, "policy", FORMAT_VERSION, facts | {"counter": self.counter.name}, arrays)


@dataclass
class CountingEpisode:
    policy: CountingPolicy
    step: int = 0
    on_plan: bool = True  # until it meets a state that the model rules out

    @property
    def progress(self) -> Mapping[str, str]:
        """Its formula is open for as long as a run lasts."""
        return self.policy.uncounted.progress[0]

    def act(self, state: Mapping[str, Any]) -> Action:
        """On the first step, a variable that is left out has its initial value."""
        state = as_state(self.policy.variables, state)
        if self.step:
            verify_complete(self.policy.variables, state)
        action, is_known = self.policy.decide(state)
        self.on_plan &= is_known
        self.step += 1
        return action

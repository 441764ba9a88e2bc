"""A model and its solution as reports and exports read them. `api` adds the methods that call on those."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

from mdplang.answer import Answer, StateValues
from mdplang.diagnostics import SpecError
from mdplang.dynamics import Built, build, label
from mdplang.dynamics.labels import steps_to_fault
from mdplang.engines.choice import choose
from mdplang.engines.engine import Engine
from mdplang.engines.following import shares_of_time
from mdplang.language import ir
from mdplang.mdp import Bools, Floats, Label, Mdp
from mdplang.mdp.states import StateTable
from mdplang.policy.forms import read_policy
from mdplang.problem import Problem

if TYPE_CHECKING:
    from mdplang.simulation.runs import Simulator


class BaseModel:
    """States are enumerated when first needed, and then kept."""

    def __init__(self, program: ir.Program, built: Built | None = None, spec: str | None = None) -> None:
        self.program, self.spec = program, spec
        self.build_seconds = 0.0
        self._labels: dict[ir.Expr, Label] = {}
        self._engines: dict[str, Engine] = {}
        if built is not None:
            self.built = built

    @cached_property
    def built(self) -> Built:
        began = perf_counter()
        built = build(self.program)
        self.build_seconds = perf_counter() - began
        return built

    def engine(self, name: str = "auto") -> Engine | None:
        """None for the explicit one, which `auto` also means once the states have been listed."""
        if name not in self._engines:
            began = perf_counter()
            if name == "explicit" or (name == "auto" and "built" in vars(self)):
                return None
            chosen = choose(self.program, name)
            self.build_seconds = perf_counter() - began
            if isinstance(chosen, Built):
                self.built = chosen
                return None
            self._engines[name] = chosen
        return self._engines[name]

    def state_count(self, engine: str = "auto") -> int | None:
        """Of the spec's own model, whether or not they are listed."""
        return chosen.state_count if (chosen := self.engine(engine)) else self.mdp.state_count

    @property
    def mdp(self) -> Mdp:
        return self.built.mdp

    @property
    def states(self) -> StateTable:
        """A sequence of dicts, such as `{"x": 1, "y": 0}`."""
        return self.built.states

    @property
    def problem(self) -> Problem:
        return Problem(self.program, self.built, self.label)

    def label(self, condition: ir.Expr) -> Label:
        if condition not in self._labels:
            self._labels[condition] = label(condition, self.built)
        return self._labels[condition]

    @cached_property
    def undefined(self) -> Bools:
        """The states from which a run could meet a fault before the horizon. No run from the start can."""
        return steps_to_fault(self.program, self.built) < (self.program.horizon or 0)

    def simulator(self, *, drawn: bool = False) -> Simulator:
        """On the arrays. `drawn` asks for each payment as it was drawn, and not its expectation."""
        from mdplang.simulation.runs import Simulator

        return Simulator.of_arrays(self.program, self.built, self.label, drawn)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class BaseSolution(Answer):
    model: BaseModel
    state_count: int | None
    _state_values: Callable[[], StateValues]

    @property
    def is_listed(self) -> bool:
        """Whether solving listed the spec's own states. If not, whatever has one entry for each of them does."""
        return self.engine == "explicit"

    @cached_property
    def values(self) -> Floats:
        """(S,) the optimum at step 0, requirements aside. It is -inf where no run is sure to end, inf if unbounded.

        It is NaN where a run that began there could meet a fault before the horizon.
        """
        return np.where(self.model.undefined, np.nan, self._state_values().first)

    @cached_property
    def relative_values(self) -> Floats | None:
        """(S,) with `criterion average`, the bias: what the best policy earns on the way, beyond its gain."""
        return self._state_values().relative if self.model.program.is_average else None

    @cached_property
    def shares(self) -> Floats | None:
        """(S,) the share of its time that the policy spends in each state in the long run. A last state repeats."""
        if not self.policy:
            return None
        model = self.model
        return shares_of_time(model.problem, read_policy(self.policy, model.program, lambda: (model.mdp, model.states)))

    @cached_property
    def q(self) -> Floats:
        """(S, A) the same after a first action. It is -inf for an unavailable action, and 0 in a terminal state."""
        mdp = self.model.mdp
        q = np.zeros((mdp.state_count, len(mdp.action_names)))
        q[~mdp.terminal] = -np.inf
        paid = 0.0 if self.model.program.is_average else mdp.rewards  # one step is nothing in the long run
        q[mdp.owners, mdp.actions] = np.fmax(paid + mdp.transitions @ self._state_values().second, -np.inf)
        q[self.model.undefined] = np.nan
        return q

    @property
    def policy_bounds(self) -> tuple[float, float] | None:
        """On the policy's own value. `bounds` also hold the optimum, which a lifted or single plan may be far from."""
        return self.own_bounds or self.bounds

    def known_values(self) -> Floats:
        """`values`, or NaN where the model cannot be solved without its requirements."""
        try:
            return self.values
        except SpecError:
            return np.full(self.model.mdp.state_count, np.nan)

"""A route: a policy that takes a run from one start to one goal."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import floor, log2, prod
from time import perf_counter
from typing import Any, Literal

import numpy as np

from mdplang.actions import Action
from mdplang.diagnostics import Diagnostic, LimitError, SpecError, fault
from mdplang.dynamics.generative import ArrayModel
from mdplang.mdp import Bools, Indices, Mdp, graph
from mdplang.mdp.layout import distinct, offsets
from mdplang.mdp.states import StateTable, as_state, encode, verify_complete
from mdplang.policy.forms import Option
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy
from mdplang.routing.levels import HierarchicalPlan
from mdplang.solve import Estimate, evaluate, optimise

StateLike = int | np.integer | str | Mapping[str, Any]

_SPARSEST_ARRAY = 16  # cells for each state
_LONGEST_AXIS = 20_000


class Unreachable(SpecError):
    """No policy reaches the goal from the start with probability 1."""


@dataclass(frozen=True, eq=False, repr=False)
class Route(Option):
    mdp: Mdp
    finder: StateFinder
    start: int
    goals: Indices
    plan: HierarchicalPlan | FlatPlan
    actions: Sequence[Action]

    def __repr__(self) -> str:
        return f"Route(from {self.states.show(self.start)} to {self.states.show(self.goals[0])})"

    @property
    def states(self) -> StateTable:
        return self.finder.states

    @property
    def method(self) -> Literal["hierarchy", "flat"]:
        return "hierarchy" if isinstance(self.plan, HierarchicalPlan) else "flat"

    def episode(self, seed: int | np.random.Generator | None = None) -> RouteEpisode:
        """A route tosses no coin, so the seed does not matter."""
        return RouteEpisode(self)

    def act(self, state: StateLike) -> Action:
        """The action to take in this state, given by all its variables or by its index."""
        index = self.finder.state(state, complete=True)
        action = self.plan.action(index)
        if action >= 0:
            return self.actions[action]
        shown = self.states.show(index)
        if index in self.goals:
            raise fault(f"the run has ended: {shown} is the goal", hint="stop once `route.arrived(state)` is true")
        raise fault(f"this route never comes to {shown}", hint="ask the hierarchy for a new route from there")

    def arrived(self, state: StateLike) -> bool:
        """Variables may be left out if the answer does not depend on them."""
        at_goal = np.isin(self.finder.matching(state), self.goals) if self.finder.is_partial(state) else None
        if at_goal is not None and len(at_goal) and at_goal.all() == at_goal.any():
            return bool(at_goal[0])
        return self.finder.state(state, complete=True) in self.goals

    def as_table(self) -> TablePolicy:
        return self._table_policy

    @cached_property
    def _table_policy(self) -> TablePolicy:
        return TablePolicy.of_plan(self.states, self.mdp.action_names, Plan(self.table()))

    def table(self) -> Indices:
        """The action in every state; -1 at the goal, and where the route has none."""
        return self.plan.actions()

    def chain(self) -> Mdp:
        """The Markov chain of runs from the start, which ends at the goal."""
        choices = self.mdp.find_choices(np.arange(self.mdp.state_count), self.table())
        at_start = marked(self.mdp, self.start)
        visited = graph.reachable(self.mdp.follow(choices), at_start)
        moves = self.mdp.follow(choices[visited])
        return replace(
            moves,
            first_choice=offsets(choices[visited] >= 0),
            successors=offsets(visited)[moves.successors],
            start=at_start[visited] * 1.0,
        )

    def cost(self) -> float:
        """The expected total cost of a run, without any discount, proven to 1e-6 of itself."""
        chain = self.chain()
        found = evaluate(replace(chain, rewards=chain.rewards / _cost_unit(self.mdp), discount=1.0))
        return self._proven_cost(found, int(chain.start.argmax()))

    def solve_flat(self) -> tuple[float, float]:
        """The least cost that any policy has for this start and goal, and the seconds that its solve takes."""
        problem = ending_at(self.mdp, self.goals, self.start)
        began = perf_counter()
        return self._proven_cost(optimise(problem), self.start), perf_counter() - began

    def sample(self, seed: int | np.random.Generator | None = None, most_steps: int = 1_000_000) -> list[int]:
        """The states of one run, as far as the goal or that many steps."""
        model, rng, run = ArrayModel(self.mdp, self.states), np.random.default_rng(seed), [self.start]
        while len(run) <= most_steps and (action := self.plan.action(run[-1])) >= 0:
            run += model.step((run[-1],), action, rng)[0]
        return run

    def _proven_cost(self, found: Estimate, start: int) -> float:
        unit = _cost_unit(self.mdp)
        if not found.proven:
            bounds = f"it lies between {-unit * found.upper[start]:.9g} and {-unit * found.lower[start]:.9g}"
            raise LimitError(Diagnostic(f"the cost of a route could not be proven to the tolerance: {bounds}"))
        return 0.0 - unit * float(found.values[start])


class RouteEpisode:
    def __init__(self, route: Route) -> None:
        self._route, self._begun = route, False

    def act(self, state: StateLike) -> Action:
        """On the first step, a variable that is left out is as at the route's start."""
        if not self._begun and self._route.finder.is_partial(state):
            state = {**self._route.states[self._route.start], **self._route.finder.values(state)}
        action, self._begun = self._route.act(state), True
        return action


@dataclass(frozen=True, eq=False)
class FlatPlan:
    """From a solve of the whole model, for a goal that no levels serve."""

    table: Indices

    def action(self, state: int) -> int:
        return int(self.table[state])

    def actions(self) -> Indices:
        return self.table


def marked(mdp: Mdp, states: Indices | int) -> Bools:
    mask = np.zeros(mdp.state_count, np.bool_)
    mask[states] = True
    return mask


def ending_at(mdp: Mdp, goals: Indices, start: int) -> Mdp:
    """The model that ends at the goals, without a discount, and with only the choices that keep arrival certain.

    A state that cannot be sure to arrive is left with no choice, and none leads to it. Costs are in `_cost_unit`.
    """
    at_goal = marked(mdp, goals)
    _, safe = graph.almost_surely_reach(mdp, at_goal)
    kept = mdp.restrict(safe & ~at_goal[mdp.owners])
    return replace(kept, rewards=kept.rewards / _cost_unit(mdp), start=marked(mdp, start) * 1.0, discount=1.0)


def _cost_unit(mdp: Mdp) -> float:
    """A power of two that no step costs less than, since the solver's tolerance is absolute for values below 1."""
    return 2.0 ** floor(log2(-mdp.rewards.max(initial=-1.0)))


class StateFinder:
    """Finds starts and goals as users give them: an index, a dict of variables, or text such as `x=1,y=2`."""

    def __init__(self, states: StateTable) -> None:
        self.states = states
        # A run looks up its state at every step, so where the variables span a small box, that is an array.
        self._axes: list[tuple[str, dict[Any, int]]] = []
        sizes = [variable.high - variable.low + 1 for variable in states.variables]
        small = prod(sizes) <= _SPARSEST_ARRAY * len(states) and max(sizes, default=0) <= _LONGEST_AXIS
        if small and all(variable.first_index is None for variable in states.variables):
            box, cells = np.full(prod(sizes), -1, np.int32), np.zeros(len(states), np.int64)
            for position, variable in enumerate(states.variables):
                stride, stored = prod(sizes[:position]), range(variable.low, variable.high + 1)
                cells += (states.rows[:, variable.slot].astype(np.int64) - variable.low) * stride
                shifts = {variable.domain.decode(each): (each - variable.low) * stride for each in stored}
                self._axes.append((variable.name, shifts))
            box[cells] = np.arange(len(states))
            self._array = box.data

    def state(self, given: StateLike, complete: bool = False) -> int:
        """Variables that are left out keep their initial values, unless it must be `complete`."""
        if isinstance(given, (dict, Mapping)):  # naming `dict` spares it the slow check
            if (state := self._in_array(given)) >= 0:
                return state
            if complete:
                verify_complete(self.states.variables, as_state(self.states.variables, given))
            return self.states.index(as_state(self.states.variables, given))
        if isinstance(given, str):
            return self.state(self.states.parse_values(given), complete)
        count = len(self.states.rows)
        if not isinstance(given, (int, np.integer)) or not 0 <= given < count:
            raise fault(f"{given!r} is not a state", hint=f"give a dict of variables, or an index below {count}")
        return int(given)

    def values(self, given: Any) -> Mapping[str, Any]:
        """Of a dict or a text."""
        return self.states.parse_values(given) if isinstance(given, str) else as_state(self.states.variables, given)

    def is_partial(self, given: StateLike) -> bool:
        return isinstance(given, str | Mapping) and len(self.values(given)) < len(self.states.variables)

    def matching(self, given: StateLike | list[StateLike]) -> Indices:
        """Variables that are left out may have any value. There may be no such state."""
        if isinstance(given, list):
            return distinct(np.concatenate([np.zeros(0, np.int32), *map(self.matching, given)]))
        if not isinstance(given, str | Mapping):
            return np.array([self.state(given)], np.int32)
        given = self.values(given)
        if (state := self._in_array(given)) >= 0:
            return np.array([state], np.int32)
        if not given:
            raise fault("the goal names no variable", hint=f"give a state, such as `{self.states.show(0)}`")
        row = encode(self.states.variables, given)
        slots = [slot for variable in self.states.variables if variable.name in given for slot in variable.slots]
        agrees = np.logical_and.reduce([self.states.rows[:, slot] == row[slot] for slot in slots])
        return np.flatnonzero(agrees).astype(np.int32)

    def _in_array(self, values: Mapping[str, Any]) -> int:
        if not self._axes or len(values) != len(self._axes):
            return -1
        cell = 0
        try:
            for name, shifts in self._axes:
                cell += shifts[values[name]]
        except (KeyError, TypeError):
            return -1
        return self._array[cell]

"""A route: a policy that takes a run from one start to one goal."""

from __future__ import annotations

from dataclasses import dataclass, replace
from time import perf_counter
from typing import Literal

import numpy as np

from mdplang.diagnostics import Diagnostic, LimitError, SpecError, fault
from mdplang.dynamics.generative import ArrayModel
from mdplang.mdp import Indices, Mdp, graph
from mdplang.mdp.layout import offsets
from mdplang.mdp.states import StateTable
from mdplang.routing.flat import FlatPlan, choices_for, ending_at, marked
from mdplang.routing.levels import Plan
from mdplang.routing.places import Place, Places
from mdplang.solve import Estimate, evaluate, optimise


class Unreachable(SpecError):
    """No policy reaches the goal from the start with probability 1."""


@dataclass(frozen=True, eq=False, repr=False)
class Route:
    mdp: Mdp
    places: Places
    start: int
    goals: Indices
    plan: Plan | FlatPlan

    def __repr__(self) -> str:
        return f"Route(from {self.states.show(self.start)} to {self.states.show(self.goals[0])})"

    @property
    def states(self) -> StateTable:
        return self.places.states

    @property
    def method(self) -> Literal["hierarchy", "flat"]:
        return "hierarchy" if isinstance(self.plan, Plan) else "flat"

    def episode(self, seed: int | np.random.Generator | None = None) -> Route:
        """A route tosses no coin and remembers nothing, so it is its own episode."""
        return self

    def act(self, state: Place) -> str:
        """The action to take in this state, given by its variables or its index."""
        index = self.places.state(state)
        action = self.plan.action(index)
        if action >= 0:
            return self.mdp.action_names[action]
        shown = self.states.show(index)
        if index in self.goals:
            raise fault(f"the run has ended: {shown} is the goal", hint="stop once `route.arrived(state)` is true")
        raise fault(f"this route never comes to {shown}", hint="ask the hierarchy for a new route from there")

    def arrived(self, state: Place) -> bool:
        return self.places.state(state) in self.goals

    def table(self) -> Indices:
        """The action in every state; -1 at the goal, and where the route has none."""
        return self.plan.actions()

    def chain(self) -> tuple[Mdp, Indices, Indices]:
        """The Markov chain of runs from the start, which ends at the goal, and the model's state and choice behind
        each of its states and choices."""
        choices = choices_for(self.mdp, self.table())
        at_start = marked(self.mdp, self.start)
        visited = graph.reachable(self.mdp.follow(choices), at_start)
        choices = choices[visited]
        moves = self.mdp.follow(choices)
        chain = replace(
            moves,
            first_choice=offsets(choices >= 0),
            successors=offsets(visited)[moves.successors],
            start=at_start[visited] * 1.0,
        )
        return chain, np.flatnonzero(visited).astype(np.int32), choices[choices >= 0]

    def cost(self) -> float:
        """The expected total cost of a run, without any discount, proven to 1e-6 of itself."""
        chain = replace(self.chain()[0], discount=1.0)
        return _proven_cost(evaluate(chain), int(chain.start.argmax()))

    def solve_flat(self) -> tuple[float, float]:
        """The least cost that any policy has for this trip, and the seconds that its solve takes."""
        problem = ending_at(self.mdp, self.goals, self.start)
        began = perf_counter()
        return _proven_cost(optimise(problem), self.start), perf_counter() - began

    def sample(self, seed: int | np.random.Generator | None = None, most_steps: int = 1_000_000) -> list[int]:
        """The states of one run, as far as the goal or that many steps."""
        model, rng, run = ArrayModel(self.mdp, self.states), np.random.default_rng(seed), [self.start]
        while len(run) <= most_steps and (action := self.plan.action(run[-1])) >= 0:
            run += model.step((run[-1],), action, rng)[0]
        return run


def _proven_cost(found: Estimate, start: int) -> float:
    if not found.proven:
        bounds = f"it lies between {-found.upper[start]:.9g} and {-found.lower[start]:.9g}"
        raise LimitError(Diagnostic(f"the cost of a trip could not be proven to the tolerance: {bounds}"))
    return 0.0 - float(found.values[start])

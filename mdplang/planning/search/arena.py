"""The best deterministic plan for a weighted objective, among those that never let a forbidden event happen.

A plan is backward induction over the steps in which the clock matters, and then a stationary tail.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np

from mdplang.logic import Product, Stage
from mdplang.mdp import Bools, Floats
from mdplang.mdp.graph import steps_to
from mdplang.planning.score.figures import Event, Objective, expectation
from mdplang.planning.score.run import Run
from mdplang.planning.search.tails import Ending, EndingTail, Loop, tail_of
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.solve.induction import Induction, live_counts
from mdplang.solve.threads import together

_FIRST_EXTRA_STEPS = 16


@dataclass(frozen=True, eq=False)
class Response:
    run: Run
    upper: float  # proven: no policy gets more of the objective


class Arena:
    def __init__(self, product: Product, forbidden: Sequence[Event] = ()) -> None:
        self.product = product
        self.forbidden = tuple(forbidden)
        self.tail = tail_of(product, forbidden)
        horizon = product.tail.horizon
        self.timed_steps = product.stages[-1].begins if horizon is None else horizon
        self._extra_steps = 0
        # For each plan: the runs that wait until rewards no longer matter before they comply, by state.
        self.put_off: WeakKeyDictionary[Run, Floats] = WeakKeyDictionary()

    @cached_property
    def playable(self) -> bool:
        """Whether any policy that counts avoids the forbidden events for certain. Decided on the graph."""
        no_dead_ends = (not (stage.mdp.terminal & ~self.may_rest(stage)).any() for stage in self.product.stages)
        return (bool(self.tail.region.all()) and all(no_dead_ends)) or self._best_chance(self.tail.region) > -np.inf

    def can_enter(self, states: Bools) -> bool:
        """Whether such a policy can be in one of these states once the clock no longer matters."""
        return self._best_chance(steps_to(self.tail.mdp, states) >= 0) > 0

    def may_rest(self, stage: Stage) -> Bools:
        """The terminal states in which a run that ends during this stage has done nothing forbidden."""
        allowed = self.product.ends[: stage.mdp.state_count].copy()
        for event in self.forbidden:
            allowed &= ~event.at_rest(stage)
        return allowed

    def respond(self, objective: Objective, tolerance: float, absolute: bool = True) -> Response | Loop:
        ending = self.tail.solve(objective, tolerance / 4, absolute)
        if isinstance(ending, Loop):
            return ending
        if ending.forgone is None:
            plan, upper = self._induce(objective, ending, self.timed_steps, tolerance / 4)
            return Response(Run(self.product, plan), upper)
        return self._switch_late_enough(objective, ending, ending.forgone, tolerance)

    def respond_and_bound(
        self, objective: Objective, tolerance: float, other: Objective, others_tolerance: float
    ) -> tuple[Response, float] | None:
        """A response, and only the bound for another objective. Not for endless runs; None if a loop pays."""
        ending, others_ending = (
            self.tail.solve(objective, tolerance, True),
            self.tail.solve(other, others_tolerance, True),
        )
        if isinstance(ending, Loop) or isinstance(others_ending, Loop):
            return None
        (plan, upper), (_, others_upper) = together(
            self.product.tail,
            partial(self._induce, objective, ending, self.timed_steps, tolerance),
            partial(self._induce, other, others_ending, self.timed_steps, others_tolerance),
        )
        return Response(Run(self.product, plan), upper), others_upper

    def respond_within(self, objective: Objective, tolerance: float, extra_steps: int) -> Run:
        """A good plan when a loop pays: free for so many steps, then bound to end."""
        assert isinstance(self.tail, EndingTail)
        ending = self.tail.hold(objective, tolerance / 4)
        return Run(self.product, self._induce(objective, ending, self.timed_steps + extra_steps, 0.0)[0])

    def _switch_late_enough(self, objective: Objective, ending: Ending, forgone: Floats, tolerance: float) -> Response:
        """Double the steps before the tail until the reward that it gives up is too remote to matter."""
        discount, allowed = self.product.tail.discount, tolerance / 2
        enough = math.ceil(math.log(allowed / max(forgone.max(), allowed)) / math.log(discount))
        while True:
            steps = max(self.timed_steps, min(enough, self.timed_steps + self._extra_steps))
            plan, upper = self._induce(objective, ending, steps, tolerance / 4)
            run = Run(self.product, plan, steps)
            if steps >= enough or discount**steps * (run.mass @ forgone) <= allowed:
                reluctant = ending.hurried & (forgone > 100 * tolerance) if ending.hurried is not None else False
                self.put_off[run] = run.mass * reluctant
                return Response(run, upper)
            self._extra_steps = max(_FIRST_EXTRA_STEPS, 2 * self._extra_steps)

    def _best_chance(self, states: Bools) -> float:
        count = len(states)
        ending = Ending(
            np.full(count, NO_ACTION, np.int32), np.zeros(count), self.tail.confined(states * 1.0), np.zeros(count)
        )
        values = self._induction(Objective(()), ending, self.timed_steps, 0.0).values
        start = self.product.stages[0].mdp.start
        return float(start[start > 0] @ values[: len(start)][start > 0])

    def _induce(self, objective: Objective, ending: Ending, steps: int, tolerance: float) -> tuple[Plan, float]:
        induction = self._induction(objective, ending, steps, tolerance / max(steps, 1))
        start = self.product.stages[0].mdp.start
        values = induction.values[: len(start)]
        upper = expectation(start, values, values, values).upper + induction.error
        return Plan(induction.actions, induction.changes), upper

    def _induction(self, objective: Objective, ending: Ending, steps: int, negligible: float) -> Induction:
        values = self.product.tail.discount**steps * ending.earned + ending.bonus
        induction = Induction(values, ending.actions, ending.lengths, negligible)
        stretches, live = [], int(np.flatnonzero(self.product.stages[0].mdp.start)[-1]) + 1
        for stage, span in self.product.stretches(steps):
            counts = live_counts(stage.mdp, live, len(span))
            stretches.append((stage, span, counts))
            live = int(counts[-1])
        for stage, span, counts in reversed(stretches):
            resting = np.where(self.may_rest(stage), objective.at_rest(stage), -np.inf)
            induction.back_up(stage.mdp, objective.rewards(stage.mdp), resting, span, counts)
        return induction

"""The best policy when the requirements are set aside."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdplang.diagnostics import SpecError, fault
from mdplang.logic import Product
from mdplang.mdp import Floats, Indices
from mdplang.mdp.graph import almost_surely_reach
from mdplang.planning.score.figures import Interval, expectation
from mdplang.planning.score.gains import VALUE
from mdplang.planning.score.strategy import Strategy
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.problem.definition import Problem
from mdplang.solve import optimise
from mdplang.solve.induction import Induction


@dataclass(frozen=True, eq=False)
class Free:
    strategy: Strategy
    value: Interval  # holds the strategy's value and the best possible
    values: Floats  # (states,) at step 0
    next_values: Floats  # (states,) at step 1, discounted to step 0

    @cached_property
    def plan(self) -> Plan:
        return self.strategy.runs[0].plan


def solve_free(problem: Problem, tolerance: float, guess: Floats | None = None) -> Free:
    mdp, product = problem.mdp, Product.of(problem.mdp)
    if mdp.horizon is None:
        best = optimise(mdp, tolerance, guess=guess)
        value = expectation(mdp.start, best.values, best.lower, best.upper)
        strategy = Strategy.single(product, Plan.from_choices(mdp, best.policy))
        return Free(strategy, value, best.values, best.values if mdp.discount == 1 else mdp.discount * best.values)
    nothing = np.zeros(mdp.state_count)
    induction = Induction(nothing, np.full(mdp.state_count, NO_ACTION, np.int32), nothing)
    induction.back_up(mdp, mdp.rewards, nothing, range(1, mdp.horizon))
    next_values = induction.values.copy()
    induction.back_up(mdp, mdp.rewards, nothing, range(min(1, mdp.horizon)))
    values, strategy = induction.values, Strategy.single(product, Plan(induction.actions, induction.changes))
    earned = strategy.gain(VALUE, tolerance)
    upper = max(earned.upper, expectation(mdp.start, values, values, values).upper + induction.error)
    return Free(strategy, Interval(earned.estimate, earned.lower, upper), values, next_values)


def verify_can_end(problem: Problem) -> None:
    mdp = problem.mdp
    if problem.must_end:
        endless = np.flatnonzero((mdp.start > 0) & ~almost_surely_reach(mdp, mdp.terminal)[0])
        if len(endless):
            raise _never_ends(problem, endless.astype(np.int32))


def _never_ends(problem: Problem, starts: Indices) -> SpecError:
    program = problem.program
    if problem.mdp.terminal.any():
        cause = f"from {problem.states.show(starts[0])}, no policy is sure to reach a terminal state"
    else:
        cause = "no terminal state can be reached"
    goals = [place.span for place in program.grid.places if place.terminal] if program.grid else []
    span = next(
        filter(None, [*goals, program.terminal.span, *(rule.span for rule in program.rules), *program.payments]), None
    )
    hint = "add a terminal state that is sure to be reached (`goal`, `terminal when`), a `discount` or a `horizon`"
    return fault(f"the run may never end, so it has no total reward: {cause}", span, hint)

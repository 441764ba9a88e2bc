"""The best policy in every state, when the requirements are set aside."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mdplang.answer import StateValues
from mdplang.checker.admissible import Admissible
from mdplang.checker.bellman import BellmanBound
from mdplang.checker.duality import DualBound
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.induction import at_start
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Ceiling, Optimal, Proposal, StationaryOptimal
from mdplang.checker.verdict import check
from mdplang.interval import Accuracy, Interval, refine
from mdplang.mdp import Floats, Mdp
from mdplang.planning.lexicographic import Checked, Planned, plan
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.problem import Problem
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.criterion import FiniteHorizon, LongRunAverage
from mdplang.problem.objectives import Lagrangian
from mdplang.solve import ChainSolver, Optimum, optimise
from mdplang.solve.chains import gain_and_bias
from mdplang.solve.induction import Induction


@dataclass(frozen=True, eq=False)
class Unconstrained(Checked):
    plan: Plan
    find_values: Callable[[], StateValues]

    @cached_property
    def values(self) -> StateValues:
        return self.find_values()


def solve_unconstrained(problem: Problem, tolerance: float, guess: Floats | None = None) -> Unconstrained:
    plain = ConstrainedMdp.following(problem, ()).requiring(())
    proposal, found, values = _plan(plain, tolerance, guess)
    return Unconstrained(plain, Planned(proposal), check(plain, proposal, tolerance), found, values)


def _plan(
    problem: ConstrainedMdp, tolerance: float, guess: Floats | None
) -> tuple[Proposal, Plan, Callable[[], StateValues]]:
    mdp = problem.product.tail
    if isinstance(problem.criterion, FiniteHorizon):
        return _over_horizon(problem, problem.criterion.steps)
    if isinstance(problem.criterion, LongRunAverage) and mdp.is_chain and not mdp.rewards.any():
        nothing, policy = np.zeros(mdp.state_count), mdp.first_choices
        found = Plan.from_choices(mdp, policy)
        lower, upper = (BellmanBound(mdp, nothing, each, endless=0) for each in (policy, None))
        only = StationaryOptimal(PolicyEvaluation(problem.product, found, ChainSolver()), nothing, lower, upper)
        return only, found, partial(_long_run_values, mdp, found, tolerance)
    if isinstance(problem.criterion, LongRunAverage):
        proposal = plan(problem, tolerance).proposal
        found = (
            proposal.policy.plans[0].plan
            if isinstance(proposal, Optimal)
            else Plan(np.full(mdp.state_count, NO_ACTION, np.int32))
        )
        return proposal, found, partial(_long_run_values, mdp, found, tolerance)
    best = _closely(problem, tolerance, guess)
    found, values = Plan.from_choices(mdp, best.policy), best.values
    if best.loop is None and np.isfinite(values[mdp.start > 0]).all():
        proposal = StationaryOptimal(
            PolicyEvaluation(problem.product, found, ChainSolver()), values, best.lower_proof, best.upper_proof
        )
    else:
        proposal = plan(problem, tolerance).proposal
    return proposal, found, partial(StateValues, values, values if mdp.discount == 1 else mdp.discount * values)


def _long_run_values(mdp: Mdp, best: Plan, tolerance: float) -> StateValues:
    if not mdp.rewards.any():
        return StateValues(*np.zeros((3, mdp.state_count)))
    choices = mdp.find_choices(np.arange(mdp.state_count), best.first)
    if (choices < 0).all():
        return StateValues(*np.full((3, mdp.state_count), np.nan))
    gains, bias = gain_and_bias(mdp.follow(choices), tolerance)
    return StateValues(gains, gains, bias)


def _closely(problem: ConstrainedMdp, tolerance: float, guess: Floats | None) -> Optimum:
    """A value far smaller than the rewards takes a second solve, to be known relative to its own size."""
    mdp, attempts = problem.product.tail, list[Optimum]()

    def solve(accuracy: Accuracy) -> Interval:
        found = (
            optimise(mdp, accuracy, guess=attempts[-1].values)
            if attempts
            else optimise(mdp, 0.99 * tolerance, guess=guess)
        )
        attempts.append(found)
        return _at_start(mdp, found)

    def suffices(value: Interval) -> bool:
        if value.least_size:
            return False
        policy = Mixture.of(
            PolicyEvaluation(problem.product, Plan.from_choices(mdp, attempts[-1].policy), ChainSolver())
        )
        return value.within(1e-3 * tolerance, policy.floor(problem.value))

    refine(solve, Accuracy(tolerance, tolerance), suffices)
    return min(reversed(attempts), key=lambda found: _at_start(mdp, found).width)


def _at_start(mdp: Mdp, found: Optimum) -> Interval:
    return at_start(mdp, found.lower, found.upper, found.values)


def _over_horizon(problem: ConstrainedMdp, steps: int) -> tuple[Proposal, Plan, Callable[[], StateValues]]:
    count = problem.product.tail.state_count
    dual = DualBound(Admissible(problem), Lagrangian(problem.value), steps)
    induction = Induction(np.zeros(count), np.full(count, NO_ACTION, np.int32), np.zeros(count))
    second = induction.values
    for stretch in dual.stretches:
        for part in (range(1, steps), range(1)):
            second = induction.values
            induction.back_up(replace(stretch, steps=part, live=np.array([count], np.int32)))
    found = induction.plan
    policy = Mixture.of(PolicyEvaluation(problem.product, found, ChainSolver()))
    return Optimal(policy, (Ceiling(dual),)), found, partial(StateValues, induction.values, second)

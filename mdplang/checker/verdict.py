"""What a proposal proves."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import assert_never

import numpy as np

from mdplang.answer import Status
from mdplang.checker.admissible import Admissible
from mdplang.checker.bellman import proven_lower, proven_upper
from mdplang.checker.cycles import UntrustedSolver, cycle_drift
from mdplang.checker.duality import DualBound, Exclusion, Face, Levels
from mdplang.checker.induction import at_start
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Ceiling, Infeasible, Optimal, Proposal, StationaryOptimal, Unbounded, Undecided
from mdplang.interval import NEGLIGIBLE, ULP, Accuracy, Interval
from mdplang.mdp import Bools, Floats, Mdp, graph
from mdplang.mdp.layout import distinct
from mdplang.policy.plan import actions_of
from mdplang.problem.constrained import ConstrainedMdp, Constraint
from mdplang.problem.criterion import Discounted, FiniteHorizon, LongRunAverage, ShortestPath
from mdplang.problem.objectives import NETTING_ERROR, Event, Objective, Payoff, Total

SLACK = 1e-9  # of a threshold's size: by how much rounding may leave a policy's bounds short of it
TIE = 1e-11  # a threshold this close to the best possible is taken to be the best possible
EXTREME_TIE = 1e-8  # the same for the figure of a `max` or `min`


@dataclass(frozen=True, eq=False)
class Verdict:
    status: Status
    policy: Mixture | None = None
    # For each objective, in the form in which it was proven: from the policy's own figure up to the best possible.
    optima: tuple[tuple[Objective, Interval], ...] = ()
    note: str | None = None


class _RefusedError(Exception):
    """With the reason, for the user."""


def check(problem: ConstrainedMdp, proposal: Proposal, tolerance: float) -> Verdict:
    try:
        match proposal:
            case Optimal():
                return _check_optimal(problem, proposal, tolerance)
            case StationaryOptimal():
                return _check_stationary(problem, proposal, tolerance)
            case Infeasible():
                return _check_infeasible(problem, proposal)
            case Unbounded():
                return _check_unbounded(problem, proposal, tolerance)
            case Undecided(reason):
                raise _RefusedError(reason)
            case _:
                assert_never(proposal)
    except _RefusedError as refusal:
        return Verdict(Status.UNPROVEN, note=str(refusal))


def meets(policy: Mixture, constraint: Constraint, slack: float = SLACK) -> bool | None:
    """None if the bounds do not tell."""
    least = constraint.threshold - Fraction(slack * constraint.size)
    figure = _against(policy, constraint.objective, least)
    if figure.lower >= least or ties(policy, constraint.objective, least, slack):
        return True
    return False if figure.upper < least else None


def ties(policy: Mixture, objective: Objective, level: Fraction, slack: float) -> bool:
    """Whether costs of both signs come so close to the level that rounding cannot tell them from it.

    The size is what cancels under this very policy, so that a large cost which it avoids excuses nothing.
    """
    if not (size := policy.cancelled(objective)):
        return False
    figure = _against(policy, objective, level)
    return figure.lower >= level - Fraction(slack * size) and figure.upper >= level - Fraction(NETTING_ERROR * size)


def levels_reached(policy: Mixture, constraints: Sequence[Constraint], earlier: Sequence[Objective]) -> Levels:
    """The policy reaches these, and so does the best one that meets the constraints."""
    levels: dict[Objective, Fraction] = {}
    for constraint in constraints:
        lower = _against(policy, constraint.objective, constraint.threshold).lower
        level = constraint.threshold if lower >= constraint.threshold else Fraction(max(lower, -1e300))
        levels[constraint.objective] = max(level, levels.get(constraint.objective, level))
    return levels | {each: Fraction(max(policy.closely(each, 1e-6).lower, -1e300)) for each in earlier}


def is_close(policy: Mixture, objective: Objective, optimum: Interval, tolerance: float) -> bool:
    if not optimum.width >= 0 or not math.isfinite(optimum.width):
        return False
    if optimum.width <= tolerance * max(
        min(map(objective.size, optimum.bounds)) * bool(optimum.least_size), NEGLIGIBLE
    ):
        return True
    may_be = optimum.width <= tolerance or objective.is_cost
    return may_be and optimum.width <= tolerance * policy.floor(objective, not optimum.least_size)


def _check_optimal(problem: ConstrainedMdp, proposal: Optimal, tolerance: float) -> Verdict:
    policy = proposal.policy
    _verify_counts(problem, policy)
    optima, note = _bound_objectives(problem, problem.objectives, policy, proposal.ceilings, tolerance)
    note = _unmet(problem, policy) or note
    return Verdict(Status.UNPROVEN if note else Status.OPTIMAL, policy, optima, note)


def _check_stationary(problem: ConstrainedMdp, proposal: StationaryOptimal, tolerance: float) -> Verdict:
    product, plan, policy = problem.product, proposal.plan, Mixture.of(proposal.plan)
    mdp, form, below, above = product.tail, proposal.form or problem.value, proposal.lower, proposal.upper
    worths: tuple[Floats, float] | None = None
    if proposal.form:
        worths = form.worths() if problem.asks_only_for_a_probability and form in problem.objectives[0].forms else None
    elif problem.objectives == (form,) and isinstance(problem.criterion, Discounted | ShortestPath):
        worths = np.zeros(mdp.state_count), -math.inf
    elif problem.objectives == (form,) and isinstance(problem.criterion, LongRunAverage):
        worths = np.zeros(mdp.state_count), 0.0  # which only a model that pays nothing can have bounds for
    if not worths or not problem.is_stationary or plan.product is not product or plan.steps or plan.plan.controller:
        raise _RefusedError("the bounds that were found belong to another problem")
    if isinstance(problem.criterion, ShortestPath) and any(
        each and each.mdp.choice_count < mdp.choice_count for each in (below, above)
    ):
        region, choices = graph.almost_surely_reach(mdp, mdp.terminal)
        mdp = mdp.restrict(choices) if region[mdp.start > 0].all() else mdp
    lower, upper = proven_lower(below, mdp, *worths), proven_upper(above, mdp, *worths)
    bounded = below.policy if below and lower is below.values else None
    if bounded is None or ((actions_of(mdp, bounded) != plan.plan.first) & ~mdp.terminal).any():
        lower = np.where(mdp.terminal, worths[0], -np.inf)
    optimum = at_start(mdp, lower, upper, proposal.estimates)
    if proposal.form:
        optimum = optimum.clipped(min(form.sign, 0), max(form.sign, 0))
    else:
        optimum = optimum.clipped(-math.inf, math.inf if mdp.rewards.max(initial=0.0) > 0 else 0.0)
    if math.isfinite(optimum.width):
        plan.learn(form.quantity, optimum.times(form.sign))
    # The policy may pay exactly nothing.
    if not proposal.form and (not optimum.within(tolerance) or optimum.lower < 0 == optimum.upper):
        _verify_counts(problem, policy)
        own = policy.closely(form, tolerance / 16)
        _verify_unrefuted(own, optimum.upper)
        optimum = Interval(own.estimate, max(own.lower, optimum.lower), optimum.upper).clipped(-math.inf, math.inf)
    note = None if is_close(policy, form, optimum, tolerance) else _too_wide(form)
    optima = (form, optimum), *((each, Interval.exactly(0.0)) for each in problem.objectives[1:])
    return Verdict(Status.UNPROVEN if note else Status.OPTIMAL, policy, optima, note)


def _check_infeasible(problem: ConstrainedMdp, proposal: Infeasible) -> Verdict:
    dual, levels = proposal.dual, _thresholds(problem)
    if dual is None:
        proven = not Admissible(problem).exists
    else:
        proven = dual.lagrangian.objective is None and _upper(problem, dual, problem.forbidden, levels, {}) < 0
    if not proven:
        raise _RefusedError(
            "no policy that meets the requirements was found, but it could not be proven that none does"
        )
    return Verdict(Status.INFEASIBLE)


def _check_unbounded(problem: ConstrainedMdp, proposal: Unbounded, tolerance: float) -> Verdict:
    """A feasible policy that visits the loop can go round it as often as it likes, and then carry on as before."""
    *earlier, last = problem.objectives[: len(proposal.ceilings) + 1]
    witness, tail = proposal.witness, problem.product.tail
    _verify_counts(problem, witness)
    optima, note = _bound_objectives(problem, earlier, witness, proposal.ceilings, tolerance)
    if note or _unmet(problem, witness) or not _pays(problem, proposal, last):
        raise _RefusedError("a loop seems to pay without limit, but that could not be proven")
    certain = frozenset(each.quantity for each, optimum in optima if _cannot_happen(witness, each))
    extremes = [
        (each, optimum) for each, optimum in optima if each.quantity not in certain and abs(optimum.upper) > NEGLIGIBLE
    ]
    tight = [
        each
        for each in problem.constraints
        if not _against(witness, each.objective, each.threshold).lower - _favour(witness, each.objective)
        > each.threshold
    ]
    if not extremes and not tight:
        # With room on every constraint, a small enough share of any other admissible policy can be mixed in.
        policies = Admissible(problem, (each for each in certain if isinstance(each, Event)))
        loops = (proposal.loop, *(loop for _, loop in proposal.refunds))
        if all(Exclusion(policies, graph.owning(tail, loop)).is_reachable for loop in loops):
            return Verdict(Status.UNBOUNDED)
    component = free_component(problem, proposal.loop)
    share = sum(weight for weight, plan in witness.parts if (plan.reached & component).any())
    # The plans that enter must meet the lines themselves, and not be a share too small to notice.
    tied = (optimum.width <= share * EXTREME_TIE * each.size(optimum.lower) + NEGLIGIBLE for each, optimum in extremes)
    close = (meets(witness, each, share * TIE) for each in problem.constraints)
    refuted = (meets(witness, each, 512 * ULP) is False for each in problem.constraints)
    favoured = (_favour(witness, each.objective) > share * TIE * witness.cancelled(each.objective) for each in tight)
    if share and not proposal.refunds and all(tied) and all(close) and not any(refuted) and not any(favoured):
        return Verdict(Status.UNBOUNDED)
    raise _RefusedError("a loop pays without limit, but it could not be told whether the requirements allow it")


def free_component(problem: ConstrainedMdp, loop: Bools) -> Bools:
    """The states from which a run can go to the loop and come back without losing on any cost that is limited."""
    tail, states = problem.product.tail, graph.owning(problem.product.tail, loop)
    free = [np.ones(tail.choice_count, np.bool_), *(each.gains(tail) >= 0 for each in problem.limited_costs)]
    numbers = graph.end_components(tail, np.logical_and.reduce(free))[0]
    return states | ((numbers >= 0) & np.isin(numbers, numbers[states]))


def _pays(problem: ConstrainedMdp, proposal: Unbounded, objective: Objective) -> bool:
    """Whether a cycle of the loop, with those of its refunds, raises the objective and loses on no limited cost."""
    tail, solver = problem.product.tail, proposal.witness.plans[0].solver
    if isinstance(problem.criterion, FiniteHorizon | Discounted) or not isinstance(objective.quantity, Total):
        return False
    loops = [(cycles, tail.restrict(choices)) for cycles, choices in ((1.0, proposal.loop), *proposal.refunds)]
    for cycles, loop in loops:
        classes = distinct(graph.recurrent_classes(loop)[~loop.terminal])
        if (
            not 0 < cycles < math.inf
            or loop.choice_count != (~loop.terminal).sum()
            or len(classes) != 1
            or classes[0] < 0
        ):
            return False

    def gain(each: Objective) -> Fraction:
        gains = [(cycles, least_per_cycle(loop, each, solver)) for cycles, loop in loops]
        if not all(math.isfinite(least) for _, least in gains):
            return Fraction(-1)
        return sum((Fraction(cycles) * Fraction(least) for cycles, least in gains), Fraction(0))

    return gain(objective) > 0 and all(gain(each) >= 0 for each in problem.limited_costs)


def least_per_cycle(loop: Mdp, objective: Objective, solver: UntrustedSolver) -> float:
    """Of a gain below 1e-300, only the sign is proven."""
    assert isinstance(objective.quantity, Total)
    gains = objective.gains(loop)
    least = cycle_drift(loop, objective.quantity, solver).times(objective.sign).lower
    return max(least, 1e-300) if gains.min() >= 0 and gains.any() else least


def _bound_objectives(
    problem: ConstrainedMdp,
    objectives: Sequence[Objective],
    policy: Mixture,
    ceilings: Sequence[Ceiling],
    tolerance: float,
) -> tuple[tuple[tuple[Objective, Interval], ...], str | None]:
    """Each objective's optimum, and why they are not all close, if they are not."""
    if len(ceilings) != len(objectives):
        raise _RefusedError("an objective was left without a bound")
    optima: list[tuple[Objective, Interval]] = []
    forbidden, earlier, note = set(problem.forbidden), [], None
    for objective, ceiling in zip(objectives, ceilings, strict=True):
        dual, witness = ceiling.dual, ceiling.witness or policy
        if _cannot_happen(policy, objective):
            assert isinstance(objective.quantity, Event)
            forbidden.add(objective.quantity)
            optima.append((objective, Interval.exactly(0.0)))
            earlier.append(objective)
            continue
        form = dual.lagrangian.objective if dual else None
        form = form if form is not None and form in objective.forms else objective
        upper = math.inf
        if dual and dual.lagrangian.objective == form:
            _verify_counts(problem, witness)
            if witness is policy or not (_unmet(problem, witness) or any(map(witness.can_happen, forbidden))):
                levels = levels_reached(witness, problem.constraints, earlier)
                extremes = {each: levels[each] for each in earlier}
                upper = _upper(problem, dual, frozenset(forbidden), levels, extremes)
                if form.sign > 0 and _rules_out(problem, ceiling.face, form, frozenset(forbidden), extremes):
                    upper = 0.0
        own = policy.closely(form, tolerance / 16)
        if witness is policy:
            _verify_unrefuted(own, upper)
        # The true optimum may lack what the policy gains by the rounding of sums, priced at the multipliers.
        multipliers = dual.lagrangian.multipliers if dual else ()
        gained = sum(weight * _favour(policy, each) for weight, each in multipliers if weight > 0)
        optimum = Interval(min(own.estimate, upper), min(own.lower, upper) - gained, upper)
        if not is_close(policy, form, optimum, tolerance):
            note = note or _too_wide(objective)
        optima.append((form, optimum))
        earlier.append(form)
    return tuple(optima), note


def _favour(policy: Mixture, objective: Objective) -> float:
    """How much rounding a sum of accounts in its limit's favour may have added to the policy's figure."""
    total = objective.quantity
    return 2 * NETTING_ERROR * policy.cancelled(objective) if isinstance(total, Payoff) and total.rounded else 0.0


def _upper(
    problem: ConstrainedMdp, dual: DualBound, forbidden: frozenset[Event], levels: Levels, extremes: Levels
) -> float:
    return dual.upper(levels) if _covers(problem, dual.policies, forbidden, extremes) else math.inf


def _rules_out(
    problem: ConstrainedMdp, face: Face | None, objective: Objective, forbidden: frozenset[Event], extremes: Levels
) -> bool:
    """Whether the constraints force a probability to 0, which arithmetic could show only up to their rounding."""
    if face is None or not isinstance(event := objective.quantity, Event):
        return False
    policies = face.dual.policies
    if not _covers(problem, policies, forbidden, extremes) or not _leaves_no_room(problem, face.dual, extremes):
        return False
    last = problem.product.stages[-1]
    ends = event.at_rest(last) | policies.accepting.states_in(policies.may_stay(event))
    return not Exclusion(policies, ends, face, event).is_reachable


def _covers(problem: ConstrainedMdp, policies: Admissible, forbidden: frozenset[Event], extremes: Levels) -> bool:
    """Whether these include every policy that meets the constraints and reaches the extremes."""
    same = policies.product is problem.product and policies.criterion == problem.criterion
    if not same or not policies.forbidden <= forbidden or not {*policies.problem.costs} <= {*problem.costs}:
        return False
    if (exclusion := policies.restriction) is None:
        return True
    if not isinstance(exclusion, Exclusion) or not _covers(problem, exclusion.policies, forbidden, extremes):
        return False
    return exclusion.face is None or _leaves_no_room(problem, exclusion.face.dual, extremes)


def _leaves_no_room(problem: ConstrainedMdp, dual: DualBound, extremes: Levels) -> bool:
    levels = {**_thresholds(problem), **extremes}
    margins = [
        weight * (EXTREME_TIE if each in extremes else TIE) * each.size(float(levels.get(each, 0)))
        for weight, each in dual.lagrangian.multipliers
        if weight
    ]
    # The rounding of a heavy row must not hide real room on a light one.
    allowed = min(sum(margins), 1e3 * min(margins, default=0.0))
    return dual.lagrangian.objective is None and dual.upper(levels) <= allowed + NEGLIGIBLE


def _thresholds(problem: ConstrainedMdp) -> Levels:
    return {each.objective: each.threshold for each in sorted(problem.constraints, key=lambda each: each.threshold)}


def _against(policy: Mixture, objective: Objective, level: Fraction) -> Interval:
    """The figure, closely enough to tell which side of the level it is on if that can be had."""
    figure = policy.expect(
        objective, Accuracy(max(1e-4 * abs(float(level)), NEGLIGIBLE), 1e-4) if level else Accuracy(1e-4, 1e-4)
    )
    for precision in (1e-10, 1e-13):
        if figure.lower < level <= figure.upper:
            size = max(abs(float(level)), policy.cancelled(objective))
            figure = policy.expect(objective, Accuracy(max(precision * size, NEGLIGIBLE), precision))
    return figure


def _cannot_happen(policy: Mixture, objective: Objective) -> bool:
    return objective.sign < 0 and isinstance(objective.quantity, Event) and not policy.can_happen(objective.quantity)


def _verify_counts(problem: ConstrainedMdp, policy: Mixture) -> None:
    weights = [weight for weight, _ in policy.parts]
    if not (all(weight > 0 for weight in weights) and abs(math.fsum(weights) - 1) <= 2 * ULP):
        raise _RefusedError("the odds of the plans that were found are not probabilities")
    if any(plan.product is not problem.product or len(plan.stranded) for plan in policy.plans):
        raise _RefusedError("the policy that was found does not cover every state that it reaches")
    if isinstance(problem.criterion, ShortestPath) and not all(plan.is_proper for plan in policy.plans):
        raise _RefusedError("the policy that was found may never end its run")


def _verify_unrefuted(own: Interval, upper: float) -> None:
    if own.lower > upper:
        raise _RefusedError("the policy that was found does better than the bound that was claimed for all policies")


def _unmet(problem: ConstrainedMdp, policy: Mixture) -> str | None:
    names = [event.monitor.name for event in problem.forbidden if policy.can_happen(event)]
    names += [constraint.name for constraint in problem.constraints if not meets(policy, constraint)]
    return (
        f"the policy could not be proven to meet {', '.join(f'`{name}`' for name in sorted(names))}" if names else None
    )


def _too_wide(objective: Objective) -> str:
    subject = (
        f"the best probability of `{objective.quantity.monitor.name}`"
        if isinstance(objective.quantity, Event)
        else "the value"
    )
    return f"the bounds on {subject} hold, but could not be brought within the tolerance"

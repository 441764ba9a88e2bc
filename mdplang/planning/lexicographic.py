"""Objectives in their order of priority. Each optimum is held, as one more row, while the next is maximised."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np

from mdplang import progress
from mdplang.answer import Status
from mdplang.checker.admissible import Admissible
from mdplang.checker.bellman import BellmanBound
from mdplang.checker.duality import DualBound, Face
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Ceiling, Infeasible, Optimal, Proposal, Unbounded, Undecided
from mdplang.checker.verdict import EXTREME_TIE, SLACK, Verdict, check
from mdplang.interval import NEGLIGIBLE, Accuracy
from mdplang.planning import reachability
from mdplang.planning.column_generation import LIKELY, ColumnGeneration, Row, Solved
from mdplang.planning.master import Column, solve_master
from mdplang.planning.rays import Outcome, find_room, search_with_rays
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.criterion import FiniteHorizon, LongRunAverage, ShortestPath
from mdplang.problem.objectives import Event, Lagrangian, Objective, Payoff

_TIGHT = 1e-7  # of its size: a constraint with less slack may be binding
_NUDGE = Fraction(1, 10**5)


@dataclass(frozen=True, eq=False)
class Planned:
    """A proposal, with the last search: its plans can start another, and its multipliers are the prices."""

    proposal: Proposal
    search: ColumnGeneration | None = None
    multipliers: Sequence[float | None] = field(default=())

    @property
    def plans(self) -> list[PolicyEvaluation]:
        return self.search.plans if self.search else []


@dataclass(frozen=True, eq=False)
class Checked:
    problem: ConstrainedMdp
    planned: Planned
    verdict: Verdict


def plan(problem: ConstrainedMdp, tolerance: float, plans: Iterable[PolicyEvaluation] = ()) -> Planned:
    """`plans` are any on the same product, to start from."""
    policies = Admissible(problem)
    if not policies.exists:
        return Planned(Infeasible(None))
    rows = [Row.of(constraint, problem.product) for constraint in problem.constraints]
    if contradiction := _contradiction(policies, rows):
        return Planned(Infeasible(contradiction))
    plans = [each for each in plans if each.product is problem.product]
    plans = [each for each in plans if each.is_proper or not isinstance(problem.criterion, ShortestPath)]
    ceilings: list[Ceiling] = []
    with progress.task("Pricing the requirements" if rows else "Solving"):
        for objective in problem.objectives[:-1]:
            step = _hold(policies, rows, objective, tolerance, plans)
            if isinstance(step, Planned):
                found = step.proposal
                return (
                    replace(step, proposal=replace(found, ceilings=tuple(ceilings)))
                    if isinstance(found, Unbounded)
                    else step
                )
            policies, ceiling, held, plans = step
            ceilings.append(ceiling)
            rows = held
        last = problem.objectives[-1] if problem.objectives else None
        witness = ceilings[-1].witness if ceilings else None
        search, outcome = _optimise(policies, rows, last, tolerance, plans, witness)
    if isinstance(outcome, Unbounded):
        return Planned(replace(outcome, ceilings=tuple(ceilings)), search)
    if not isinstance(outcome, Solved):
        outcome = _on_endless_costs(policies, rows, outcome)
        return Planned(_after_earlier_objectives(outcome) if witness else outcome, search)
    return Planned(
        Optimal(outcome.policy, (*ceilings, *[Ceiling(outcome.dual)] * bool(last))), search, outcome.multipliers
    )


def plan_and_check(problem: ConstrainedMdp, tolerance: float, plans: Iterable[PolicyEvaluation] = ()) -> Checked:
    for proposal in reachability.proposals(problem, tolerance):
        if (verdict := check(problem, proposal, tolerance)).status == Status.OPTIMAL:
            return Checked(problem, Planned(proposal), verdict)
    planned = plan(problem, tolerance, plans)
    verdict = check(problem, planned.proposal, tolerance)
    if isinstance(planned.proposal, Unbounded) and planned.proposal.ceilings and verdict.status == Status.UNPROVEN:
        # Whether a `max` or `min` line allows the loop can be told only if its best figure is known very closely.
        planned = plan(problem, min(tolerance, EXTREME_TIE / 10), planned.plans)
        verdict = check(problem, planned.proposal, tolerance)
    return Checked(problem, planned, verdict)


def nearest_policy(problem: ConstrainedMdp, rows: Sequence[Row], closeness: float) -> Mixture | None:
    """The one that misses the rows by the least in all."""
    outcome = search_with_rays(ColumnGeneration(Admissible(problem), rows, None, closeness))
    return (
        outcome.policy if isinstance(outcome, Solved) else outcome.nearest if isinstance(outcome, Infeasible) else None
    )


def prices(problem: ConstrainedMdp, planned: Planned, tolerance: float) -> dict[str, float | None]:
    """The slope on the tighter side of each threshold. At a corner of the curve, that takes a look beyond it."""
    search, proposal = planned.search, planned.proposal
    assert search is not None and isinstance(proposal, Optimal)
    found = dict(
        zip((each.name for each in problem.constraints), planned.multipliers or [0.0] * len(search.rows), strict=False)
    )
    rows = dict(zip(found, search.rows, strict=False))
    figures = {
        name: proposal.policy.expect(row.objective, Accuracy(_TIGHT * row.size, _TIGHT)) for name, row in rows.items()
    }
    tight = [name for name, row in rows.items() if figures[name].lower - row.level <= _TIGHT * row.size]
    for name in tight if search.objective and len(proposal.policy.parts) <= len(tight) else ():
        tighter = [
            replace(row, level=row.level + _NUDGE * Fraction(row.size)) if row is rows[name] else row
            for row in search.rows
        ]
        beyond = search_with_rays(
            ColumnGeneration(search.pricing.policies, tighter, search.objective, tolerance / 100, search.plans)
        )
        found[name] = beyond.multipliers[list(rows).index(name)] if isinstance(beyond, Solved) else None
    return found


def _contradiction(policies: Admissible, rows: Sequence[Row]) -> DualBound | None:
    """A proof from the graph alone: no odds on the ways in which a run can settle would meet the thresholds."""
    chances = [(row, event) for row in rows if isinstance(event := row.objective.quantity, Event)]
    if not chances or isinstance(policies.criterion, FiniteHorizon):
        return None
    verdicts = [
        np.concatenate(
            [stays.verdicts(event) for stays in policies.stays]
            + [event.at_rest(stage)[policies.may_rest(stage)] for stage in policies.product.stages]
        )
        * float(row.objective.sign)
        for row, event in chances
    ]
    columns = [Column(0.0, tuple(each)) for each in np.unique(np.transpose(verdicts), axis=0).tolist()]
    master = solve_master(columns, [row.level for row, _ in chances], [1 / row.size for row, _ in chances])
    if master is None or not any(master.shortfalls):
        return None
    lagrangian = Lagrangian(None, tuple(zip(master.multipliers, (row.objective for row, _ in chances), strict=True)))
    settling = policies.settle(lagrangian)
    mdp, entered = settling.mdp, settling.mdp.successors[settling.mdp.terminal[settling.mdp.successors]]
    most = np.where(mdp.terminal, settling.final, settling.final[entered].max(initial=-1e300))
    dual = DualBound(policies, lagrangian, policies.timed_steps, BellmanBound(mdp, most))
    return dual if dual.upper({row.objective: row.level for row, _ in chances}) < 0 else None


def _hold(
    policies: Admissible, rows: list[Row], objective: Objective, tolerance: float, plans: list[PolicyEvaluation]
) -> Planned | tuple[Admissible, Ceiling, list[Row], list[PolicyEvaluation]]:
    """Optimise a `max` or `min`. Returns what the later objectives must keep to, or else the end of planning."""
    if (
        not rows
        and policies.timed_steps
        and isinstance(objective.quantity, Event)
        and not _certain(policies, objective).exists
        and (found := _by_induction(policies, objective))
    ):
        form = found.lagrangian.objective
        assert form is not None
        if found.maximum < NEGLIGIBLE and form.sign > 0:  # every policy does as badly
            return policies, Ceiling(found), rows, plans
        row = Row(form, Fraction(found.maximum), max(form.size(found.maximum), NEGLIGIBLE), tolerance / 2)
        return policies, Ceiling(found), [row], plans
    search, outcome = _optimise(policies, rows, objective, tolerance / 4, plans)
    if not isinstance(outcome, Solved):
        outcome = _on_endless_costs(policies, rows, outcome)
        return Planned(_after_earlier_objectives(outcome) if any(row.tolerance for row in rows) else outcome, search)
    if search.objective is None:
        dual = outcome.dual if isinstance(objective.quantity, Payoff) else None
        return search.pricing.policies, Ceiling(dual, outcome.policy), rows, search.plans
    *extremes, last = policies.problem.objectives
    decides = objective is extremes[-1] and _is_zero(policies, last)  # so that no later objective could use any slack
    reached = outcome.policy.closely(search.objective, tolerance / 16 if decides else 1e-11).lower
    if reached < NEGLIGIBLE and search.objective.sign > 0 and isinstance(objective.quantity, Event):
        return policies, _ceiling(search, outcome), rows, search.plans
    row = Row(search.objective, Fraction(reached), max(search.objective.size(reached), NEGLIGIBLE), tolerance / 2)
    weights = (weight for weight, _ in outcome.dual.lagrangian.multipliers) if outcome.dual else (0.0 for _ in rows)
    earlier = (
        _eased(each, outcome.policy, 2 * weight * each.size / row.size)
        for each, weight in zip(rows, weights, strict=True)
    )
    return policies, Ceiling(outcome.dual, outcome.policy), [*earlier, row], search.plans


def _ceiling(search: ColumnGeneration, outcome: Solved) -> Ceiling:
    """For a probability that no feasible policy was found to raise above 0."""
    room = find_room(search) if outcome.dual and abs(outcome.dual.maximum) > NEGLIGIBLE else None
    return Ceiling(outcome.dual, outcome.policy, room if isinstance(room, Face) else None)


def _optimise(
    policies: Admissible,
    rows: list[Row],
    objective: Objective | None,
    tolerance: float,
    plans: list[PolicyEvaluation],
    witness: Mixture | None = None,
) -> tuple[ColumnGeneration, Outcome]:
    """The search has no objective if any feasible policy is optimal. The witness is known to meet the rows."""

    def run(policies: Admissible, objective: Objective | None) -> tuple[ColumnGeneration, Outcome]:
        search = ColumnGeneration(policies, rows, objective, tolerance if objective else math.inf, plans)
        return search, search_with_rays(search)

    if objective is None or _is_zero(policies, objective):
        search = ColumnGeneration(policies, rows, None, math.inf, plans)
        outcome = Solved(witness) if witness else search_with_rays(search)
        if isinstance(outcome, Undecided) and (ending := _ending(policies, rows)):
            outcome = Solved(ending)
        if isinstance(outcome, Solved):
            is_proper = all(each.is_proper for each in outcome.policy.plans)
            policy = (not is_proper and _ending(policies, rows)) or outcome.policy
            outcome = Solved(policy, DualBound(policies, Lagrangian(objective), policies.timed_steps))
        return search, outcome
    if isinstance(objective.quantity, Payoff):
        return run(policies, objective)
    if (certain := _certain(policies, objective)).exists:
        search, outcome = run(certain, None)
        if isinstance(outcome, Solved):
            return search, outcome
    search, outcome = run(policies, objective)
    if isinstance(outcome, Solved) and outcome.policy.closely(objective, 1e-2).lower < -LIKELY:
        plans = search.plans
        return run(policies, objective.forms[1])
    return search, outcome


def _by_induction(policies: Admissible, objective: Objective) -> DualBound | None:
    """A deadline's best probability needs no plan, since the checker's own induction gives it."""
    assert isinstance(objective.quantity, Event)
    if not policies.is_decided(objective.quantity):
        return None
    steps = policies.timed_steps
    dual = DualBound(policies, Lagrangian(objective), steps, negligible=1e-13)
    if not -LIKELY < dual.maximum < -1e-2:
        dual = DualBound(
            policies, Lagrangian(objective.forms[dual.maximum < -0.5]), steps, negligible=1e-20 * NEGLIGIBLE
        )
    return dual


def _certain(policies: Admissible, objective: Objective) -> Admissible:
    assert isinstance(objective.quantity, Event)
    return Admissible(policies.problem, {*policies.forbidden, objective.quantity})


def _is_zero(policies: Admissible, objective: Objective) -> bool:
    total = objective.quantity
    return isinstance(total, Payoff) and total.is_nothing(policies.product)


def _ending(policies: Admissible, rows: Sequence[Row]) -> Mixture | None:
    """Where endless runs count too: a policy that meets the rows and is sure to end, which is preferred."""
    if not isinstance(policies.criterion, LongRunAverage) or not policies.product.ends.any():
        return None
    proper = Admissible(replace(policies.problem, criterion=ShortestPath()), policies.forbidden)
    if not proper.exists or _contradiction(proper, rows):
        return None
    outcome = search_with_rays(ColumnGeneration(proper, rows, None, math.inf))
    return outcome.policy if isinstance(outcome, Solved) else None


def _on_endless_costs(
    policies: Admissible, rows: Sequence[Row], outcome: Infeasible | Unbounded | Undecided
) -> Infeasible | Unbounded | Undecided:
    """The search does not weigh the ways of staying for ever among costs of both signs, so it may end undecided."""
    if not isinstance(outcome, Undecided) or not isinstance(policies.criterion, LongRunAverage):
        return outcome
    inside = policies.accepting.inside
    if not any(
        (row.objective.gains(policies.product.tail)[inside] < 0).any()
        for row in rows
        if row.cancels and row.objective.is_total_cost
    ):
        return outcome
    return Undecided(
        "it could not be told whether an endless run can keep costs of both signs within their limits; "
        "add a `discount` or a `horizon`"
    )


def _eased(row: Row, policy: Mixture, priority: float) -> Row:
    """The policy that set the next row's level must meet this row outright, or the two could not be met together."""
    if not row.tolerance:
        return row
    level = min(row.level, Fraction(policy.expect(row.objective, Accuracy(1e-11 * row.size, 1e-11)).lower))
    tolerance = max(row.tolerance - float(row.level - level) / row.size, SLACK)
    return replace(row, level=level, tolerance=tolerance, priority=max(row.priority, priority))


def _after_earlier_objectives(outcome: Infeasible | Unbounded | Undecided) -> Proposal:
    """A policy was found for them, so the rows can be met."""
    if isinstance(outcome, Infeasible):
        return Undecided("no policy could be found that keeps the best figure of each `max` and `min` line")
    return outcome

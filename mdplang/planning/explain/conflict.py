"""Why the requirements cannot be met together, and what would work."""

import math
from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import combinations, islice

from mdplang.answer import Figure
from mdplang.language import ir
from mdplang.planning.explain.costs import with_best
from mdplang.planning.explain.failures import failing_run, least_risk
from mdplang.planning.score.figures import Event, Interval
from mdplang.planning.score.gains import as_asked
from mdplang.planning.search.contest import Contest
from mdplang.planning.search.pool import Found, Infeasible
from mdplang.problem.definition import Problem, is_certain, kind_of, wants_more

_MOST_SETS_TRIED = 200
_TINY_RISK = 1e-4
_DIGITS = 6
_NOISE = 2e-10  # less than a threshold may be missed by, so 0.39999999999 may be shown as 0.4


def smallest_conflict(contest: Contest, requirements: Sequence[ir.Requirement]) -> tuple[str, ...]:
    """Among very many requirements, a set from which none can be dropped."""
    bounded = [requirement for requirement in requirements if requirement.threshold is not None]
    sets = (each for size in range(1, len(bounded)) for each in combinations(bounded, size))
    conflict = next((each for each in islice(sets, _MOST_SETS_TRIED) if contest.can_meet(each) is False), None)
    if conflict is None and next(sets, None):
        for requirement in list(bounded):
            others = [other for other in bounded if other is not requirement]
            bounded = others if contest.can_meet(others) is False else bounded
    return tuple(requirement.name for requirement in conflict or bounded)


def nearest_thresholds(
    contest: Contest, requirements: Sequence[ir.Requirement], within: float = 1e-7
) -> dict[str, float]:
    """Thresholds that one policy is proven to meet together, and that give up the least in all."""
    bounded = [requirement for requirement in requirements if requirement.threshold is not None]
    # What can stay certain does: otherwise a sliver of risk would be traded for as little gain.
    certain: list[ir.Requirement] = []
    for requirement in filter(is_certain, bounded):
        certain += [requirement] if contest.can_meet([*certain, requirement]) else []
    pool, others = contest.pool(each.name for each in certain), [each for each in bounded if each not in certain]
    outcome = pool.meet([contest.row(requirement) for requirement in others], nearest_within=within)
    strategy = (
        outcome.strategy if isinstance(outcome, Found) else outcome.nearest if isinstance(outcome, Infeasible) else None
    )
    if strategy is None:
        return {}
    gains = ((each, strategy.gain(contest.gains[each.name], pool.precision)) for each in bounded)
    return {each.name: _rounded(each, gain) for each, gain in gains if math.isfinite(gain.lower)}


def _rounded(requirement: ir.Requirement, gain: Interval) -> float:
    """The threshold itself if the gain meets it, or else a short number on the safe side."""
    assert requirement.threshold is not None
    asked, threshold = as_asked(requirement, gain), float(requirement.threshold)
    sign, reached = (1, asked.lower) if wants_more(requirement) else (-1, -asked.upper)
    unit = Decimal(10) ** (math.floor(math.log10(max(1, abs(reached)))) - _DIGITS)
    hopeful = reached + _NOISE * max(1, abs(reached))
    if gain.lower == 0 if is_certain(requirement) else hopeful >= sign * threshold:
        return threshold
    short = math.floor(Decimal(hopeful) / unit) * unit
    if kind_of(requirement) == "probability":
        short = min(short, wants_more(requirement) - unit)  # a certainty is decided exactly, with no slack
    return float(sign * short) + 0.0


def alone(problem: Problem, requirement: ir.Requirement, figure: Figure, contest: Contest, tolerance: float) -> Figure:
    """Its best figure and, unless that is a certainty, how it fails even then."""
    best = contest.best(requirement.name, tolerance)
    figure, failure = with_best(figure, requirement, best.gain), contest.gains[requirement.name].quantity
    if best.strategy is None or not isinstance(failure, Event):
        return figure
    run = best.strategy.runs[0]
    if -best.gain.estimate < _TINY_RISK:
        risk, proven, run = least_risk(contest.pool().arena, failure, run)
        figure = replace(figure, risk=risk, risk_proven=proven)
    return replace(figure, failing_run=failing_run(problem, run, failure))

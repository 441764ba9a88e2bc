"""Why the requirements cannot be met together, and what would work."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import combinations, islice

from mdplang.answer import Status
from mdplang.checker.admissible import Admissible
from mdplang.checker.mixture import Mixture
from mdplang.checker.verdict import SLACK, TIE, ties
from mdplang.interval import NEGLIGIBLE, Accuracy
from mdplang.language import ir
from mdplang.planning import plan_and_check
from mdplang.planning.column_generation import Row
from mdplang.planning.lexicographic import nearest_policy
from mdplang.problem.constrained import ConstrainedMdp, Constraint
from mdplang.problem.definition import is_certain, kind_of, wants_more
from mdplang.problem.objectives import Event

_MOST_SETS_TRIED = 200
_DIGITS = 6
_SMALL = 1e-3  # a smaller threshold is given up relative to its own size


def can_meet(problem: ConstrainedMdp, requirements: Iterable[ir.Requirement], tolerance: float) -> bool | None:
    """Whether one policy meets their thresholds. None if that could not be told."""
    bounded = [each for each in requirements if each.threshold is not None]
    status = plan_and_check(problem.requiring(bounded, last=()), tolerance).verdict.status
    return {Status.OPTIMAL: True, Status.INFEASIBLE: False}.get(status)


def smallest_conflict(
    problem: ConstrainedMdp, requirements: Sequence[ir.Requirement], tolerance: float
) -> tuple[str, ...]:
    """For requirements that can each be met alone. Among very many, it is a set from which none can be dropped."""
    bounded = [requirement for requirement in requirements if requirement.threshold is not None]
    sets = (each for size in range(2, len(bounded)) for each in combinations(bounded, size))
    conflict = next(
        (each for each in islice(sets, _MOST_SETS_TRIED) if can_meet(problem, each, tolerance) is False), None
    )
    if conflict is None and next(sets, None):
        for requirement in list(bounded):
            others = [other for other in bounded if other is not requirement]
            bounded = others if can_meet(problem, others, tolerance) is False else bounded
    return tuple(requirement.name for requirement in conflict or bounded)


def nearest_thresholds(
    problem: ConstrainedMdp, requirements: Sequence[ir.Requirement], closeness: float, risks: Mapping[str, float]
) -> dict[str, float]:
    """Thresholds that one policy is proven to meet together, and that give up the least in all.

    `risks` has the least probability of failing, for those certainties that cannot be had.
    """
    bounded = [requirement for requirement in requirements if requirement.threshold is not None]
    # What can stay certain does: otherwise a sliver of risk would be traded for as little gain.
    certain: list[ir.Requirement] = []
    for requirement in filter(is_certain, bounded):
        certain += [requirement] * Admissible(problem.requiring([*certain, requirement], last=())).exists
    constraints = [Constraint.of(each, problem.quantities[each.name]) for each in bounded if each not in certain]
    rows = []
    for constraint in constraints:
        row = Row.of(constraint, problem.whole)
        size = row.size if constraint.size else risks.get(constraint.name, row.size)
        rows.append(replace(row, size=max(size, NEGLIGIBLE) if size < _SMALL else max(size, 1.0)))
    policy = nearest_policy(
        replace(problem.requiring(certain, last=()), constraints=tuple(constraints)), rows, closeness
    )
    found = {each.name: _reached(problem, each, policy) for each in bounded} if policy else {}
    return {name: threshold for name, threshold in found.items() if threshold is not None}


def _reached(problem: ConstrainedMdp, requirement: ir.Requirement, policy: Mixture) -> float | None:
    """The threshold itself if the policy meets it, or else a short number on the safe side."""
    assert requirement.threshold is not None
    form = problem.preference(requirement)
    if isinstance(form.quantity, Event) and policy.expect(form, Accuracy(1e-3)).estimate < -0.5:
        form = form.forms[1]
    if not math.isfinite(lower := policy.closely(form, 1e-12).lower):
        return None
    sign, size = 1 if wants_more(requirement) else -1, Fraction(abs(lower))
    # What turns the objective into the figure, signed so that more is better.
    shift = sign if isinstance(form.quantity, Event) and not form.quantity.verdict else 0
    hopeful = Fraction(lower) + size * Fraction(TIE / 8)  # so that 0.39999999999999 may be shown as 0.4
    level = sign * requirement.threshold
    if hopeful + shift >= level or ties(policy, form, level, SLACK / 2):
        return float(requirement.threshold)
    unit = Fraction(10) ** (math.floor(math.log10(size or 1)) + 1 - _DIGITS)
    if size >= _SMALL and kind_of(requirement) == "probability":
        unit = Fraction(1, 10**_DIGITS)
    short = hopeful // unit * unit + shift
    threshold = float(short)
    while Fraction(repr(threshold)) > short:
        threshold = math.nextafter(threshold, -math.inf)
    return sign * threshold + 0.0

"""The best value as one threshold moves, by the sandwich algorithm.

The curve is concave, so between two points it lies above their chord and below their tangents, whose slopes are the
multipliers. The next point goes where those are furthest apart. Beside a `max` or `min` line it need not be concave, so
the points begin evenly spaced, and the chords beside an interval stand in for its tangents.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from fractions import Fraction
from itertools import pairwise
from typing import NamedTuple

from mdplang.answer import CurvePoint, Figure, Status
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.language import ir
from mdplang.planning import plan_and_check
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, wants_more

_MOST_SOLVES = 48
_CURVE_TOLERANCE = 1e-3  # finer than a plot can show
_SHORT_OF_BEST = 1e-3  # of the curve's width: at the very end the price may be infinite
_CHORD_ERROR = 0.025  # of the curve's height, or of the value there if that is less
_VERTICAL = 1e100  # the slope where no multiplier is large enough
_NARROWEST = 2e-3  # of the curve's width


class _Tangent(NamedTuple):
    share: float
    value: float
    slope: float


def curve_points(
    problem: Problem,
    constrained: ConstrainedMdp,
    varied: ir.Requirement,
    figure: Figure,
    plans: Iterable[PolicyEvaluation],
) -> Iterator[CurvePoint]:
    """From where the requirement costs nothing to the best that it can be. The other lines stay as they are."""
    loosest, best = figure.unconstrained, figure.best
    if loosest is None and figure.kind == "probability":
        loosest = float(not wants_more(varied))
    if varied.threshold is None or best is None or loosest is None or not math.isfinite(loosest):
        return
    larger = max(abs(best), abs(loosest))
    size = min(larger, max(1 - best, 1 - loosest)) if figure.kind == "probability" else larger
    blur = figure.best_bounds[1] - figure.best_bounds[0] if figure.best_bounds else 0.0
    if abs(best - loosest) <= max(1e-5 * size, 1e-14 * larger, 4 * blur):
        return
    plans = list(plans)
    values: dict[float, _Tangent | None] = {}  # by the share of the way to the best; None where there is no optimum
    is_concave = all(each.threshold is not None for each in problem.requirements)
    pending = [*([0.5] if is_concave else [eighth / 8 for eighth in range(1, 8)]), 1 - _SHORT_OF_BEST, 0.0]
    while (
        len(values) < _MOST_SOLVES
        and (share := pending.pop() if pending else _next_share(values, is_concave)) is not None
    ):
        threshold = loosest + share * (best - loosest)
        lines = (
            replace(each, threshold=Fraction(repr(threshold))) if each is varied else each
            for each in problem.requirements
        )
        checked = plan_and_check(constrained.requiring(lines), _CURVE_TOLERANCE, plans)
        plans, values[share] = checked.planned.plans or plans, None
        if checked.verdict.status == Status.OPTIMAL:
            _, value = checked.verdict.optima[-1]
            prices = zip(checked.problem.constraints, checked.planned.multipliers or (), strict=False)
            price = next((multiplier for each, multiplier in prices if each.name == varied.name), 0.0)
            values[share] = _Tangent(
                share, value.estimate, -_VERTICAL if price is None else -price * abs(best - loosest)
            )
            yield CurvePoint(threshold, value.estimate, value.bounds)
        elif checked.verdict.status == Status.INFEASIBLE:
            pending = [each for each in pending if each < share]


def _next_share(values: dict[float, _Tangent | None], is_concave: bool) -> float | None:
    """Towards where the curve ends, or else where a chord may be furthest from it. None once all is close."""
    points = sorted(filter(None, values.values()))
    heights = [each.value for each in points]
    height, doubts = max(heights, default=0.0) - min(heights, default=0.0), []
    for begin, end in pairwise(sorted(values)):
        if bool(values[begin]) != bool(values[end]) and end - begin > 10 * _NARROWEST:
            return (begin + end) / 2
    chords = [(right.value - left.value) / (right.share - left.share) for left, right in pairwise(points)]
    for number, (left, right) in enumerate(pairwise(points)):
        width, chord = right.share - left.share, chords[number]
        if is_concave:
            above, below = abs(left.slope - chord), abs(chord - right.slope)
            along = below / (above + below) if above + below else 0.0  # where the tangents meet
        else:
            above, along = max(abs(each - chord) for each in chords[max(number - 1, 0) : number + 2]), 0.5
        allowed = _CHORD_ERROR * min(height, max(min(abs(left.value), abs(right.value)), height / 20))
        share = left.share + min(max(along, 0.02), 0.98) * width
        if width > _NARROWEST and share not in values and above * along * width > allowed > 1e-11 * abs(left.value):
            doubts.append((above * along * width / allowed, share))
    return max(doubts)[1] if doubts else None

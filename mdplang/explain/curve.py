"""The best value as one threshold moves, by the sandwich algorithm.

The curve is concave, so between two points it lies above their chord and below their tangents, whose slopes are the
multipliers. The next point goes where those are furthest apart.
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
    size = min(max(best, loosest), max(1 - best, 1 - loosest)) if figure.kind == "probability" else max(best, loosest)
    if abs(best - loosest) <= max(1e-5 * size, 1e-14 * max(best, loosest)):
        return
    plans = list(plans)
    values: dict[float, _Tangent | None] = {}  # by the share of the way to the best; None where there is no optimum
    pending = [0.5, 1 - _SHORT_OF_BEST, 0.0]
    while len(values) < _MOST_SOLVES and (share := pending.pop() if pending else _next_share(values)) is not None:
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


def _next_share(values: dict[float, _Tangent | None]) -> float | None:
    """Towards where the curve ends, or else where a chord may be furthest from it. None once all is close."""
    heights = [each.value for each in values.values() if each]
    height, doubts = max(heights, default=0.0) - min(heights, default=0.0), []
    for (begin, left), (end, right) in pairwise(sorted(values.items())):
        if bool(left) != bool(right) and end - begin > 10 * _NARROWEST:
            return (begin + end) / 2
        if left and right and end - begin > _NARROWEST and height > 1e-9 * abs(left.value):
            chord = (right.value - left.value) / (end - begin)
            above, below = abs(left.slope - chord), abs(chord - right.slope)
            along = below / (above + below) if above + below else 0.0  # where the tangents meet
            allowed = _CHORD_ERROR * min(height, max(min(abs(left.value), abs(right.value)), height / 20))
            if (error := above * along * (end - begin)) > allowed:
                doubts.append((error / allowed, begin + min(max(along, 0.02), 0.98) * (end - begin)))
    return max(doubts)[1] if doubts else None

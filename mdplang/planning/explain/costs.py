"""What a requirement costs: the best that it could be, and the value at other thresholds."""

import math
from dataclasses import replace
from fractions import Fraction

import numpy as np

from mdplang.answer import CurvePoint, Figure
from mdplang.language import ir
from mdplang.planning.score.figures import Interval
from mdplang.planning.score.gains import VALUE, as_asked
from mdplang.planning.search.contest import Contest
from mdplang.planning.search.pool import Found
from mdplang.problem.definition import Problem, Question, wants_more

_POINTS = 6
_CURVE_TOLERANCE = 1e-3  # finer than a plot can show
_SHORT_OF_BEST = 1e-3  # of the curve's width: at the very end the price may be infinite


def with_best(figure: Figure, question: Question, gain: Interval) -> Figure:
    """An unproven best keeps its bounds, and has no estimate."""
    best = as_asked(question, gain)
    return replace(figure, best=best.estimate if best.within(1e-3) else None, best_bounds=best.bounds)


def curve(problem: Problem, contest: Contest, varied: ir.Requirement, figure: Figure) -> tuple[CurvePoint, ...]:
    """From where the requirement costs nothing to the best that it can be. The other thresholds stay as they are."""
    loosest = figure.unconstrained
    if loosest is None and figure.kind == "probability":
        loosest = float(not wants_more(varied))
    if varied.threshold is None or figure.best is None or loosest is None or abs(figure.best - loosest) < 1e-6:
        return ()
    others = [each for each in problem.requirements if each is not varied and each.threshold is not None]
    points = []
    for share in np.linspace(0, 1 - _SHORT_OF_BEST, _POINTS):
        threshold = float(loosest + share * (figure.best - loosest))
        found = contest.decide([*others, replace(varied, threshold=Fraction(threshold))], _CURVE_TOLERANCE).outcome
        if isinstance(found, Found) and math.isfinite(found.upper):
            value = found.strategy.gain(VALUE, _CURVE_TOLERANCE / 16)
            points.append(CurvePoint(threshold, value.estimate, (value.lower, max(value.upper, found.upper))))
        elif points:
            break
    return tuple(points)

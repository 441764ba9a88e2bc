"""What a requirement costs: the best that it could be, and the value at other thresholds."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mdplang.answer import CurvePoint, Figure, Status
from mdplang.checker.admissible import Admissible
from mdplang.checker.evaluation import Mixture, PolicyEvaluation
from mdplang.checker.scoring import as_stated
from mdplang.interval import UNKNOWN, Interval
from mdplang.language import ir
from mdplang.planning import plan_and_check
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, Question, wants_more

_POINTS = 6
_CURVE_TOLERANCE = 1e-3  # finer than a plot can show
_SHORT_OF_BEST = 1e-3  # of the curve's width: at the very end the price may be infinite


@dataclass(frozen=True)
class Best:
    """The most favourable figure that any policy gives one question."""

    figure: Interval
    complement: Interval | None  # for a probability
    proven: bool
    policy: Mixture | None = None

    def failure(self, question: Question) -> Interval | None:
        return self.complement and (self.complement if wants_more(question) else self.figure)

    def fill(self, figure: Figure) -> Figure:
        """An unproven best keeps its bounds, and has no estimate."""
        return replace(
            figure,
            best=self.figure.estimate if self.proven and math.isfinite(self.figure.estimate) else None,
            best_bounds=self.figure.bounds,
            best_complement_bounds=self.complement.bounds if self.complement else None,
        )


def best_of(problem: ConstrainedMdp, question: Question, tolerance: float) -> Best:
    objective = problem.preference(question)
    alone = problem.requiring((), last=(objective,))
    verdict = plan_and_check(alone, tolerance).verdict
    endless_cost = (
        verdict.status == Status.INFEASIBLE and alone.limited_totals and Admissible(problem.requiring(())).exists
    )
    if verdict.status == Status.UNBOUNDED or endless_cost:
        return Best(Interval.exactly(math.inf), None, True)
    form, optimum = verdict.optima[0] if verdict.optima else (objective, UNKNOWN)
    return Best(*as_stated(form, optimum), verdict.status == Status.OPTIMAL, verdict.policy)


def curve(
    problem: Problem,
    constrained: ConstrainedMdp,
    varied: ir.Requirement,
    figure: Figure,
    plans: Iterable[PolicyEvaluation],
) -> tuple[CurvePoint, ...]:
    """From where the requirement costs nothing to the best that it can be. The other lines stay as they are."""
    loosest, best = figure.unconstrained, figure.best
    if loosest is None and figure.kind == "probability":
        loosest = float(not wants_more(varied))
    if varied.threshold is None or best is None or loosest is None or not math.isfinite(loosest):
        return ()
    size = min(max(best, loosest), max(1 - best, 1 - loosest)) if figure.kind == "probability" else max(best, loosest)
    if abs(best - loosest) <= max(1e-5 * size, 1e-14 * max(best, loosest)):
        return ()
    points, plans = [], list(plans)
    for share in np.linspace(0, 1 - _SHORT_OF_BEST, _POINTS):
        threshold = float(loosest + share * (best - loosest))
        lines = (
            replace(each, threshold=Fraction(repr(threshold))) if each is varied else each
            for each in problem.requirements
        )
        checked = plan_and_check(constrained.requiring(lines), _CURVE_TOLERANCE, plans)
        plans = checked.planned.plans or plans
        if checked.verdict.status == Status.OPTIMAL:
            _, value = checked.verdict.optima[-1]
            points.append(CurvePoint(threshold, value.estimate, value.bounds))
        elif checked.verdict.status == Status.INFEASIBLE:
            break
    return tuple(points)

"""The best figure that any policy gives one requirement or measure alone."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace

from mdplang.answer import Figure, Status
from mdplang.checker.admissible import Admissible, may_happen
from mdplang.checker.mixture import Mixture
from mdplang.checker.scoring import as_stated
from mdplang.checker.totals import allowing_for_netting
from mdplang.interval import UNKNOWN, Interval
from mdplang.language import ir
from mdplang.planning import plan_and_check
from mdplang.problem.arithmetic import Calculated, NoFigureError, calculate, sums_in
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Question, wants_more
from mdplang.problem.objectives import Event, Payoff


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
    endless_cost = verdict.status == Status.INFEASIBLE and alone.costs and Admissible(problem.requiring(())).exists
    if verdict.status == Status.UNBOUNDED or endless_cost:
        return Best(Interval.exactly(-math.inf if endless_cost else math.inf).times(objective.sign), None, True)
    form, optimum = verdict.optima[0] if verdict.optima else (objective, UNKNOWN)
    success = problem.failure(question).complement if isinstance(form.quantity, Event) else None
    if form.quantity is success and success and optimum.lower <= 0 < optimum.upper and not may_happen(success):
        optimum = Interval.exactly(0.0)
    figure, complement = as_stated(form, optimum)
    if isinstance(total := form.quantity, Payoff) and isinstance(question.subject, ir.Total) and verdict.policy:
        found = Calculated(allowing_for_netting(verdict.policy, total, figure), 0.0)
        totals = {each.without_constant: found for each in sums_in(question.subject.arithmetic)}
        with suppress(NoFigureError):
            figure = calculate(question.subject.arithmetic, totals).figure  # which adds a measure's constant
    return Best(figure, complement, verdict.status == Status.OPTIMAL, verdict.policy)

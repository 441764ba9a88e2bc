"""What plans on decision diagrams, and the bounds of a search for them, come to."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from mdplang.answer import Answer, Figure, Score, Status
from mdplang.checker.diagrams import DiagramPlan, Solver, expect, is_complete
from mdplang.checker.scoring import blank_figure, blank_figures
from mdplang.checker.verdict import SLACK
from mdplang.interval import NEGLIGIBLE, ULP, Interval
from mdplang.language import ir
from mdplang.problem.arithmetic import Calculated, NoFigureError, calculate, sums_in
from mdplang.problem.definition import Question
from mdplang.problem.symbolic import VALUE, Chance, Level, SymbolicProblem, Worth, scaled

Mixture = Sequence[tuple[float, DiagramPlan]]


@dataclass(frozen=True)
class Dual:
    """No policy gets more than `upper` of an objective, if any, plus each level's worth times its multiplier."""

    upper: float
    multipliers: Mapping[str, float]

    def bound(self, levels: Sequence[Level]) -> float:
        """On the objective, among the policies that reach the levels."""
        if not math.isfinite(self.upper) or min(self.multipliers.values(), default=0) < 0:
            return math.inf
        least = {each.name: each.least for each in levels}
        exact = Fraction(self.upper) - sum(Fraction(weight) * least[name] for name, weight in self.multipliers.items())
        return float(exact) + ULP * abs(float(exact)) * (exact != Fraction(float(exact)))


@dataclass(eq=False)
class Evaluator:
    """It keeps what it has proven of each plan."""

    problem: SymbolicProblem
    solve: Solver
    tolerance: float
    _known: dict[tuple[DiagramPlan, Worth], tuple[float, Interval]] = field(default_factory=dict)

    def expect(self, policy: Mixture, worth: Worth, precision: float) -> Interval:
        for _, plan in policy:
            if (plan, worth) not in self._known or self._known[plan, worth][0] > precision:
                self.learn(plan, worth, min(precision, self.precisions[0]))
        return Interval.combine((weight, self._known[plan, worth][1]) for weight, plan in policy)

    def learn(self, plan: DiagramPlan, worth: Worth, precision: float, upper: float | None = None) -> None:
        """`upper` is given if it was proven for all plans."""
        figure = expect(self.problem, plan, worth, self.solve, precision, upper)
        for sign in (1.0, -1.0):
            self._known[plan, scaled(worth, sign)] = precision * bool(figure.width), figure.times(sign)

    def closely(self, policy: Mixture, worth: Worth) -> Interval:
        for precision in self.precisions:
            if self.is_close(worth, figure := self.expect(policy, worth, precision), 0.5):
                break
        return figure

    @property
    def precisions(self) -> list[float]:
        return sorted({max(self.tolerance * share, 1e-13) for share in (1 / 16, 1e-4, 1e-7)}, reverse=True)

    def is_close(self, worth: Worth, figure: Interval, share: float = 1.0) -> bool:
        return figure.width <= share * self.tolerance * self.size(worth, figure) < math.inf

    def size(self, worth: Worth, figure: Interval) -> float:
        """What an error in the figure is relative to."""
        if any(isinstance(each, Chance) for _, each in worth):
            return max(min(figure.least_size, 1 - max(map(abs, figure.bounds))), NEGLIGIBLE)
        least = (
            abs(weight) * self.problem.least_payment[each] for weight, each in worth if not isinstance(each, Chance)
        )
        return figure.least_size or min([1.0, *least])

    def meets(self, policy: Mixture, level: Level) -> bool | None:
        """None if the bounds do not tell."""
        least = level.least - Fraction(SLACK) * abs(level.least)
        for precision in self.precisions:
            if not (figure := self.expect(policy, level.worth, precision)).lower < least <= figure.upper:
                return figure.lower >= least
        return None

    def score(self, policy: Mixture) -> Score:
        program = self.problem.program
        value = self.closely(policy, VALUE) if program.has_rewards else Interval.exactly(0.0)
        requirements, measures = (
            [self._figure(policy, each) for each in lines] for lines in (program.requirements, program.measures)
        )
        is_proven = self.is_close(VALUE, value) and all(is_close for _, is_close in (*requirements, *measures))
        by_name = [{figure.name: figure for figure, _ in each} for each in (requirements, measures)]
        estimate, bounds = (value.estimate, value.bounds) if math.isfinite(value.width) else (None, None)
        return Score(estimate, bounds, by_name[0], by_name[1], is_proven)

    def answer(self, policy: Mixture, duals: Sequence[tuple[str, Worth, Dual]]) -> Answer:
        """`duals` bound each objective in turn: the `max` and `min` lines by their names, and then the value."""
        problem, card = self.problem, self.score(policy)
        is_sound = all(is_complete(problem, plan) and weight > 0 for weight, plan in policy)
        is_sound &= abs(math.fsum(weight for weight, _ in policy) - 1) <= 2 * ULP
        thresholds = [problem.level(line) for line in problem.program.requirements if line.threshold is not None]
        levels = [each._replace(least=min(each.least, self._reached(policy, each.worth))) for each in thresholds]
        requirements, optimum = dict(card.requirements), Interval.exactly(0.0)
        is_proven = is_sound and card.proven and card.meets_requirements
        for name, worth, dual in duals:
            own = self.closely(policy, worth)
            optimum = replace(own, upper=max(own.lower, min(dual.bound(levels), _most(worth))))
            is_close = dual.bound(levels) >= own.lower and self.is_close(worth, optimum)
            is_proven &= is_close
            requirements |= {name: replace(requirements[name], met=is_close)} if name else {}
            levels.append(Level(name, worth, self._reached(policy, worth)))
        bounds = (optimum.bounds if problem.program.has_rewards else (0.0, 0.0)) if is_sound else (-math.inf, math.inf)
        answer = Answer(Status.OPTIMAL, card.value, bounds, None, requirements, card.measures, self.tolerance)
        note = "the bounds hold, but on decision diagrams they could not be brought within the tolerance"
        return answer if is_proven else replace(answer, status=Status.UNPROVEN, note=note)

    def without_policy(self, dual: Dual | None) -> Answer:
        """`dual` has no objective."""
        program = self.problem.program
        thresholds = [self.problem.level(line) for line in program.requirements if line.threshold is not None]
        requirements, measures = blank_figures(program.requirements), blank_figures(program.measures)
        answer = Answer(Status.INFEASIBLE, None, None, None, requirements, measures, self.tolerance)
        if dual and dual.bound(thresholds) < 0:
            return answer
        note = "no policy that meets the requirements was found, but it could not be proven that none does"
        return replace(answer, status=Status.UNPROVEN, bounds=(-math.inf, math.inf), note=note)

    def _reached(self, policy: Mixture, worth: Worth) -> Fraction:
        return Fraction(max(self.expect(policy, worth, self.precisions[0]).lower, -1e300))

    def _figure(self, policy: Mixture, question: Question) -> tuple[Figure, bool]:
        """With whether it is proven to the tolerance."""
        problem, figure = self.problem, blank_figure(question)
        if isinstance(question, ir.Requirement) and question.threshold is not None:
            figure = replace(figure, met=self.meets(policy, problem.level(question)))
        if isinstance(subject := question.subject, ir.Total):
            sides = [
                self._calculated(policy, form, each)
                for (_, form), each in zip(subject.sides, figure.sides, strict=True)
            ]
            figure, is_close = self._calculated(policy, subject.arithmetic, figure)
            return replace(figure, sides=tuple(each for each, _ in sides)), is_close and all(each for _, each in sides)
        own = self.expect(policy, worth := problem.worth_of(question), self.precisions[0])
        if is_complemented := own.estimate > 0.5 and not self.is_close(worth, own):
            worth = problem.worth_of(question, False)
        own = self.closely(policy, worth)
        stated, complement = (own.complement(), own) if is_complemented else (own, own.complement())
        estimate = (stated.lower + stated.upper) / 2
        found = replace(figure, estimate=estimate, bounds=stated.bounds, complement_bounds=complement.bounds)
        return found, self.is_close(worth, own)

    def _calculated(self, policy: Mixture, arithmetic: ir.Arithmetic, figure: Figure) -> tuple[Figure, bool]:
        forms = {each.without_constant: self.problem.total(each) for each in sums_in(arithmetic)}
        for precision in self.precisions:
            totals = {form: self.expect(policy, worth, precision) for form, worth in forms.items() if worth}
            try:
                found, _ = calculate(
                    arithmetic, {form: Calculated(each, abs(each.estimate)) for form, each in totals.items()}
                )
            except NoFigureError as reason:
                return replace(figure, undefined=str(reason)), all(
                    math.isfinite(each.width) for each in totals.values()
                )
            if is_close := self.is_close(sum(forms.values(), ()), found):
                break
        return replace(figure, estimate=found.estimate, bounds=found.bounds), is_close


def _most(worth: Worth) -> float:
    return max(worth[0][0], 0.0) if len(worth) == 1 and isinstance(worth[0][1], Chance) else math.inf

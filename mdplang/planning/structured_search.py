"""Column generation on decision diagrams: each objective in turn, with the master problem of the explicit planner."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from mdplang.answer import Answer
from mdplang.checker.diagram_verdict import Dual, Evaluator, Mixture
from mdplang.checker.diagrams import DiagramPlan
from mdplang.checker.verdict import SLACK
from mdplang.interval import Interval
from mdplang.planning.master import Column, MasterSolution, solve_master
from mdplang.planning.structured import StructuredSolver
from mdplang.problem.symbolic import VALUE, Chance, Level, SymbolicProblem, Worth, scaled

ROUNDS = 80

_HUGE = 1e150
_ROW_PRECISION = 1e-10


class Search:
    def __init__(self, problem: SymbolicProblem, tolerance: float) -> None:
        self._problem, self._solver = problem, StructuredSolver(problem)
        self.evaluator = Evaluator(problem, self._solver, tolerance)
        self._plans: list[DiagramPlan] = []

    def solve(self) -> tuple[Answer, Mixture]:
        problem, lines = self._problem, self._problem.program.requirements
        levels = [problem.level(line) for line in lines if line.threshold is not None]
        objectives = [(line.name, problem.preference(line)) for line in lines if line.threshold is None]
        objectives += [("", VALUE)] * (problem.program.has_rewards or not objectives)
        if levels and not isinstance(found := self._optimise((), levels), tuple):
            return self.evaluator.without_policy(found), []
        duals = []
        for name, worth in objectives:
            worth, (policy, dual) = self.best(worth, levels)
            duals.append((name, worth, dual))
            reached = self.evaluator.expect(policy, worth, _ROW_PRECISION if name != objectives[-1][0] else math.inf)
            levels = [*levels, Level(name, worth, Fraction(max(reached.lower, -_HUGE)))]
        answer = self.evaluator.answer(policy, duals)
        return replace(
            answer, plan_scores=tuple(self.evaluator.score([(1.0, plan)]) for _, plan in policy if policy[1:])
        ), policy

    def best(self, worth: Worth, levels: Sequence[Level]) -> tuple[Worth, tuple[Mixture, Dual]]:
        """With the form in which it was found: a probability near 1 keeps more digits as its complement."""
        policy, dual = self._optimum(worth, levels)
        if len(worth) == 1 and isinstance(chance := worth[0][1], Chance):
            own = self.evaluator.expect(policy, worth, math.inf)
            if abs(own.lower) > 0.5 and not self.evaluator.is_close(worth, replace(own, upper=dual.bound(levels)), 0.9):
                worth = ((-worth[0][0], chance._replace(verdict=not chance.verdict)),)
                policy, dual = self._optimum(worth, levels)
        return worth, (policy, dual)

    def _optimum(self, objective: Worth, levels: Sequence[Level]) -> tuple[Mixture, Dual]:
        if levels:
            found = self._optimise(objective, levels)
            assert isinstance(found, tuple)
            return found
        for precision in self.evaluator.precisions:
            plan, upper = self._solver.price(objective, precision)
            self.evaluator.learn(plan, objective, precision, upper)
            own = self.evaluator.expect([(1.0, plan)], objective, precision)
            if self.evaluator.is_close(objective, own, 0.5) or _is_likely(objective, own):
                break
        self._plans.append(plan)
        return [(1.0, plan)], Dual(upper, {})

    def _optimise(self, objective: Worth, levels: Sequence[Level]) -> tuple[Mixture, Dual] | Dual | None:
        """With no objective, it gives a dual bound or None if it finds no mixture that reaches the levels."""
        evaluator, sizes = self.evaluator, [abs(float(each.least)) or 1.0 for each in levels]
        precision = min(evaluator.precisions[0], _ROW_PRECISION * 100)
        self._plans += [self._solver.price(objective, precision)[0]] * (bool(objective) or not self._plans)
        columns = [self._column(plan, objective, levels, precision) for plan in self._plans]
        scale = max(min(abs(each.worth) for each in columns), 1e-3) if objective else 1.0
        factor, best, was_short = 1.0, Dual(math.inf, {}), True
        for _ in range(ROUNDS):
            master = solve_master(columns, [each.least for each in levels], [factor * scale / each for each in sizes])
            assert master is not None
            is_short = any(
                each > SLACK / 4 * abs(level.least) for each, level in zip(master.shortfalls, levels, strict=True)
            )
            if not is_short:
                policy, was_short = self._mixture(master), False
                gap = Interval(master.worth, master.worth, best.bound(_reached(levels, master)))
                if not objective or evaluator.is_close(objective, gap, 0.5):
                    break
            weighed = zip(master.multipliers, levels, strict=True)
            lagrangian = objective + tuple(term for weight, each in weighed for term in scaled(each.worth, weight))
            plan, upper = self._solver.price(lagrangian, precision)
            dual = Dual(upper, {each.name: weight for weight, each in zip(master.multipliers, levels, strict=True)})
            best = min(best, dual, key=lambda each: each.bound(levels))
            if not objective and best.bound(levels) < 0:
                return best
            column = self._column(plan, objective, levels, precision)
            terms = [column.worth, *(a * b for a, b in zip(master.multipliers, column.figures, strict=True))]
            if sum(terms) - master.convexity_multiplier > 1e-14 * sum(map(abs, terms)):
                self._plans.append(plan)
                columns.append(column)
            elif is_short and objective and factor < 1e30:
                factor *= 64
            elif precision > 1e-13:
                precision = max(precision / 1e3, 1e-13)
                columns = [self._column(each, objective, levels, precision) for each in self._plans]
            else:
                break
        if was_short and objective:  # then a plan for the levels alone is the best that is known
            master = solve_master(
                [replace(each, worth=0.0) for each in columns],
                [each.least for each in levels],
                [1 / each for each in sizes],
            )
            assert master is not None
            policy = self._mixture(master)
        return None if was_short and not objective else (policy, best)

    def _column(self, plan: DiagramPlan, objective: Worth, levels: Sequence[Level], precision: float) -> Column:
        """Of proven lower bounds."""
        worths = (objective, *(each.worth for each in levels))
        first, *figures = (
            max(self.evaluator.expect([(1.0, plan)], each, precision).lower, -_HUGE) if each else 0.0 for each in worths
        )
        return Column(first, tuple(each - 1e-14 * abs(each) for each in figures))

    def _mixture(self, master: MasterSolution) -> Mixture:
        parts = sorted(
            ((weight, plan) for weight, plan in zip(master.amounts, self._plans, strict=False) if weight),
            key=lambda part: -part[0],
        )
        total = math.fsum(weight for weight, _ in parts)
        return [(weight / total, plan) for weight, plan in parts]


def _reached(levels: Sequence[Level], master: MasterSolution) -> list[Level]:
    return [
        each._replace(least=each.least - Fraction(short)) for each, short in zip(levels, master.shortfalls, strict=True)
    ]


def _is_likely(worth: Worth, figure: Interval) -> bool:
    return len(worth) == 1 and isinstance(worth[0][1], Chance) and figure.least_size > 0.999

"""Add to an answer the explanations and warnings that fit its status."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from time import perf_counter

from mdplang import progress
from mdplang.answer import Answer, CurvePoint, Figure, PayingLoop, Status
from mdplang.diagnostics import Diagnostic, LimitError, warning
from mdplang.language import ir
from mdplang.planning.explain import conflict, costs, loops, timing
from mdplang.planning.explain.unused import unused_parts
from mdplang.planning.free import Free
from mdplang.planning.score.figures import Interval
from mdplang.planning.score.strategy import score
from mdplang.planning.search.contest import Contest
from mdplang.planning.search.pool import Unbounded
from mdplang.planning.solving import Solved
from mdplang.problem.definition import Problem, is_certain


class Explainer:
    def __init__(self, problem: Problem, solved: Solved, free: Callable[[], Free]) -> None:
        self.problem, self.solved, self.free = problem, solved, free
        self.answer, self.tolerance = solved.answer, solved.answer.tolerance

    def explain(self, in_full: bool) -> Answer:
        """What is cheap is always given. `in_full` adds the figures that can cost more than the answer."""
        problem, solved = self.problem, self.solved
        self._warn(*unused_parts(problem))
        if solved.decision and solved.contest:
            self._tell_of_search(solved.contest)
        elif solved.strategy and not problem.requirements and self.answer.status == Status.OPTIMAL:
            self._tell_of_farming(loops.farmed_loop(problem, self.free()))
        if in_full and problem.requirements:
            # The answer stands even if a model without its pruning is too large to explain.
            with progress.task("Explaining"), suppress(LimitError):
                self._tell_of_no_requirements()
                if self.answer.status == Status.INFEASIBLE:
                    self._tell_of_conflict()
                self._tell_of_costs()
                self.answer = replace(self.answer, explained=True)
        return replace(self.answer, explained=self.answer.explained or not problem.requirements)

    def _tell_of_search(self, contest: Contest) -> None:
        problem, strategy, decision = self.problem, self.solved.strategy, self.solved.decision
        assert decision is not None
        if isinstance(decision.outcome, Unbounded):
            loop = loops.describe_loop(problem, decision.outcome.loop.chain, contest.watched.product.base_state)
            self.answer = replace(self.answer, loop=loop)
        if strategy:
            self._warn(*timing.put_off(problem, contest, decision.pool.arena, strategy))
            for requirement in problem.requirements:
                if not is_certain(requirement):
                    self._warn(*timing.fails_only_at_rest(problem, requirement, contest, strategy))
                elif self.answer.requirements[requirement.name].met:
                    self._update(costs.with_best(self._figure(requirement), requirement, Interval.exactly(0.0)))

    def _tell_of_farming(self, loop: PayingLoop | None) -> None:
        if loop:
            route = " -> ".join(f"({each.text})" for each in loop.moments[:4]) + " -> ..." * (len(loop.moments) > 4)
            whose = "without the requirements, the best policy" if self.problem.requirements else "the best policy"
            message = f"reward hacking: {whose} circles a paying loop instead of reaching the goal: {route}"
            hint = "pay this reward only once (a `flag` does), make the goal worth more, or require it by a deadline"
            self._warn(warning(message, loop.paid_by, hint))
            self.answer = replace(self.answer, loop=loop)

    def _tell_of_no_requirements(self) -> None:
        problem, began = self.problem, perf_counter()
        free = self.free()
        if math.isfinite(free.value.estimate):
            seconds = perf_counter() - began
            card = replace(score(problem, free.strategy, self.tolerance, value=free.value), seconds=seconds)
            for name, figure in card.requirements.items():
                self._update(replace(self.answer.requirements[name], unconstrained=figure.estimate))
            measures = {
                name: replace(figure, unconstrained=card.measures[name].estimate)
                for name, figure in self.answer.measures.items()
            }
            self.answer = replace(self.answer, unconstrained=card, measures=measures)
            self._tell_of_farming(loops.farmed_loop(problem, free))
        elif self.answer.status != Status.UNBOUNDED:
            plain = Contest(problem, ())
            if isinstance(outcome := plain.decide((), self.tolerance).outcome, Unbounded):
                self._tell_of_farming(
                    loops.describe_loop(problem, outcome.loop.chain, plain.watched.product.base_state)
                )

    def _tell_of_conflict(self) -> None:
        problem, requirements = self.problem, self.problem.requirements
        for requirement in requirements:
            contest = self._contest_of(requirement)
            self._update(conflict.alone(problem, requirement, self._figure(requirement), contest, self.tolerance))
            self._warn(*timing.fails_only_at_rest(problem, requirement, contest, None))
        self.answer = replace(self.answer, conflict=conflict.smallest_conflict(self._unpruned, requirements))
        for name, threshold in conflict.nearest_thresholds(self._unpruned, requirements).items():
            self._update(replace(self.answer.requirements[name], nearest=threshold))

    def _tell_of_costs(self) -> None:
        answer = self.answer
        for requirement in self.problem.requirements:
            figure = self._figure(requirement)
            if figure.best_bounds is None:
                best = self._contest_of(requirement).best(requirement.name, self.tolerance)
                figure = costs.with_best(figure, requirement, best.gain)
            if answer.status != Status.UNBOUNDED:
                figure = replace(figure, curve=self._curve(requirement, figure))
            self._update(figure)

    def _curve(self, requirement: ir.Requirement, figure: Figure) -> tuple[CurvePoint, ...]:
        answer = self.answer
        contest = self._unpruned if is_certain(requirement) or not self.solved.contest else self.solved.contest
        points = {point.threshold: point for point in costs.curve(self.problem, contest, requirement, figure)}
        only_thresholds = all(each.threshold is not None for each in self.problem.requirements)
        if points and only_thresholds and answer.status == Status.OPTIMAL:
            assert figure.threshold is not None and answer.value is not None and answer.bounds is not None
            points[figure.threshold] = CurvePoint(figure.threshold, answer.value, answer.bounds)
        return tuple(point for _, point in sorted(points.items()))

    @cached_property
    def _unpruned(self) -> Contest:
        requirements = self.problem.requirements
        reusable = None if any(map(is_certain, requirements)) else self.solved.contest
        return reusable or Contest(self.problem, requirements)

    def _contest_of(self, requirement: ir.Requirement) -> Contest:
        return self._unpruned if len(self.problem.requirements) == 1 else Contest(self.problem, [requirement])

    def _figure(self, requirement: ir.Requirement) -> Figure:
        return self.answer.requirements[requirement.name]

    def _update(self, figure: Figure) -> None:
        self.answer = replace(self.answer, requirements={**self.answer.requirements, figure.name: figure})

    def _warn(self, *warnings: Diagnostic) -> None:
        self.answer = replace(self.answer, warnings=(*self.answer.warnings, *warnings))

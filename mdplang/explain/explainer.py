"""Add to an answer the explanations and warnings that fit its status, the most useful first, within a budget."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from time import perf_counter

from mdplang import progress, work
from mdplang.answer import CURVES, Answer, CurvePoint, Figure, PayingLoop, Status
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Infeasible, Optimal, Unbounded
from mdplang.checker.scoring import as_stated, score
from mdplang.diagnostics import Diagnostic, LimitError, warning
from mdplang.explain import conflict, endless, loops, timing, visits
from mdplang.explain.best import Best, best_of
from mdplang.explain.curve import curve_points
from mdplang.explain.deadlines import deadlines_that_work
from mdplang.explain.frequencies import frequencies, is_put_off
from mdplang.explain.obstacles import obstacle
from mdplang.explain.paths import failing_run
from mdplang.explain.unused import unused_parts
from mdplang.interval import Interval
from mdplang.language import ir, walk
from mdplang.planning import Checked, Unconstrained
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.criterion import LongRunAverage
from mdplang.problem.definition import Problem, is_certain, kind_of, wants_more
from mdplang.problem.objectives import Average, Event

_TINY_RISK = 1e-4


class Explainer:
    def __init__(
        self, problem: Problem, answer: Answer, checked: Checked | None, unconstrained: Callable[[], Unconstrained]
    ) -> None:
        """`checked` is the solve that the answer came from, unless it is a lifted policy."""
        self.problem, self.answer, self.checked, self.unconstrained = problem, answer, checked, unconstrained
        self.tolerance = answer.tolerance
        self._alone: dict[str, ConstrainedMdp] = {}
        self._best: dict[str, Best] = {}
        self._changes: list[str] = []  # that endless policies would make
        self._unvisited: list[Callable[[], None]] = []  # for the goals that a walk saw too seldom

    def explain(self, budget: float) -> Answer:
        """What is cheap, or bears on the verdict itself, is always given."""
        self._warn(*unused_parts(self.problem))
        with progress.task("Explaining"), work.metered(work.Meter()) as meter:
            if self.checked:
                self._tell_of_verdict(self.checked, budget > 0)
            meter.budget, omitted = budget, []
            for subject, tell in self._explanations():
                try:
                    meter.spend(1)
                    tell()
                except (work.OverBudgetError, LimitError):  # the answer stands if a model is too large to explain
                    omitted.append(subject)
        rule = endless.rule(self._changes)
        note = ". Also, ".join(filter(None, (self.answer.note, rule))) or None
        unexplained = tuple(dict.fromkeys(omitted)) if budget < math.inf else ()
        return replace(self.answer, note=note, explained=not omitted, unexplained=unexplained)

    def _explanations(self) -> Iterator[tuple[str, Callable[[], None]]]:
        lines, status = self.problem.requirements, self.answer.status
        bounded = [line for line in lines if line.threshold is not None]
        if status == Status.INFEASIBLE and len(culprits := self._culprits()) == 1:
            self._mark_out_of_reach(*culprits)
        for line in lines:
            if self._figure(line).best_bounds is None:
                yield "the best figure of each requirement", partial(self._tell_of_best, line)
        for tell in self._unvisited:
            yield "the mean time between visits", tell
        for line in (each for each in lines if self._figure(each).rare):
            yield "what more frequent visits would cost", partial(self._tell_of_frequencies, line)
        if status == Status.INFEASIBLE:
            for line in (each for each in lines if self._figure(each).out_of_reach and self.problem.has_endless_runs):
                yield "the part of a formula that cannot be met", partial(self._tell_of_obstacle, line)
            if not self.answer.conflict:
                yield "the smallest conflict", self._tell_of_conflict
            yield "the nearest thresholds", self._tell_of_nearest
            at_fault = [line for line in lines if line.name in self.answer.at_fault]
            for line in at_fault or lines:
                yield "a run that fails", partial(self._tell_of_failure, line)
            if any(isinstance(node, ir.Temporal) and node.high is not None for node in walk(at_fault)):
                yield "the deadlines that would work", partial(self._tell_of_deadlines, at_fault)
        if lines and (self.problem.program.has_rewards or bounded):
            yield "the figures with nothing required", self._tell_of_no_requirements
        for line in bounded if status != Status.UNBOUNDED else ():
            yield CURVES, partial(self._tell_of_curve, line)

    def _culprits(self) -> tuple[str, ...]:
        """The requirements that the proof of infeasibility rests on."""
        proposal = self.checked and self.checked.planned.proposal
        assert self.checked is not None and isinstance(proposal, Infeasible)
        weighed = [each for weight, each in proposal.dual.lagrangian.multipliers if weight] if proposal.dual else []
        if self.checked.problem.forbidden and isinstance(self.problem.criterion, LongRunAverage):
            weighed += self.checked.problem.limited_costs  # they rule out staying where they are paid
        names = [constraint.name for constraint in self.checked.problem.constraints if constraint.objective in weighed]
        return (*names, *(line.name for line in self.problem.requirements if is_certain(line)))

    def _tell_of_verdict(self, checked: Checked, in_full: bool) -> None:
        problem, policy, status = self.problem, checked.verdict.policy, checked.verdict.status
        if status == Status.UNBOUNDED and not checked.verdict.note:
            self.answer = replace(self.answer, loop=self._paying_loop(checked))
        if not problem.requirements and policy:
            self._tell_of_circling(checked)
        if policy and problem.requirements:
            self._warn(*timing.put_off(problem, checked.problem, policy))
            for line in problem.requirements:
                self._tell_of_visits(checked, policy, line, sampling=True)
                if line.threshold is None and len(problem.requirements) == 1 and status == Status.OPTIMAL:
                    self._tell_of_only_line(line)
                if not is_certain(line):
                    self._warn(*timing.fails_only_at_rest(problem, line, checked.problem, policy, self.tolerance))
                elif self._figure(line).met:
                    certainty = Interval.exactly(float(wants_more(line)))
                    self._update(Best(certainty, certainty.complement(), True).fill(self._figure(line)))
        at_stake = status == Status.INFEASIBLE or (
            in_full and any(line.threshold is None for line in problem.requirements)
        )
        if at_stake and self._leaves_policies_out:
            with suppress(LimitError):  # a formula may be too large to judge on endless runs
                self._changes += endless.changes_to_verdict(problem, checked, self.tolerance)

    def _tell_of_only_line(self, line: ir.Requirement) -> None:
        """The best figure of a `max` or `min` that stands alone is the one that was proven."""
        assert self.checked is not None
        if kind_of(line) == "probability" and not self._leaves_policies_out:
            self._update(Best(*as_stated(*self.checked.verdict.optima[0]), True).fill(self._figure(line)))

    def _tell_of_visits(self, checked: Checked, policy: Mixture, line: ir.Requirement, sampling: bool) -> None:
        quantity = checked.problem.quantities[line.name]
        if isinstance(quantity, Event) and quantity.monitor.has_marks:
            found = visits.visits(policy, (failure := checked.problem.failure(line)).complement, sampling)
            rare = self.problem.program.has_rewards and is_put_off(_as_planned(checked, policy), failure, found)
            self._update(replace(self._figure(line), visits=found or (), rare=rare))
            if found is None:
                self._unvisited.append(partial(self._tell_of_visits, checked, policy, line, False))
        elif isinstance(quantity, Average) and line.threshold is not None:
            least, most = visits.spread(policy, quantity)
            miss = float(line.threshold) - least if wants_more(line) else most - float(line.threshold)
            if miss > 1e-3 * max(abs(least), abs(most)) and self._figure(line).met:
                self._update(replace(self._figure(line), spread=(least, most)))
            if not self.answer.alternation and (groups := visits.slow_groups(policy, quantity)):
                self.answer = replace(self.answer, alternation=visits.alternation(policy, groups))

    def _tell_of_frequencies(self, line: ir.Requirement) -> None:
        assert self.checked is not None and self.checked.verdict.policy is not None
        policy = _as_planned(self.checked, self.checked.verdict.policy)
        for frequency in frequencies(self.problem, line, policy, self._figure(line).visits):
            figure = self._figure(line)  # the budget may end at any of them
            self._update(replace(figure, frequencies=(*figure.frequencies, frequency)))

    def _tell_of_obstacle(self, line: ir.Requirement) -> None:
        self._update(replace(self._figure(line), obstacle=obstacle(self.problem, line, self.tolerance)))

    def _tell_of_circling(self, best: Checked) -> None:
        policy = best.verdict.policy
        if loop := loops.circled_loop(self.problem, policy.plans[0]) if policy else self._paying_loop(best):
            route = " -> ".join(f"({each.text})" for each in loop.moments[:4]) + " -> ..." * (len(loop.moments) > 4)
            whose = "without the requirements, the best policy" if self.problem.requirements else "the best policy"
            message = f"reward hacking: {whose} circles a paying loop instead of reaching the goal: {route}"
            hint = "pay this reward only once (a `flag` does), make the goal worth more, or require it by a deadline"
            self._warn(warning(message, loop.paid_by, hint))
            self.answer = replace(self.answer, loop=loop)

    def _paying_loop(self, checked: Checked) -> PayingLoop | None:
        proposal, product = checked.planned.proposal, checked.problem.product
        if checked.verdict.status != Status.UNBOUNDED or not isinstance(proposal, Unbounded):
            return None
        with work.metered(work.Meter()):
            return loops.describe_loop(self.problem, product.tail.restrict(proposal.loop), product.base_state)

    def _tell_of_best(self, line: ir.Requirement) -> None:
        alone = (
            self._unpruned if len(self.problem.requirements) == 1 else ConstrainedMdp.following(self.problem, [line])
        )
        best = best_of(alone, line, self.tolerance)
        if self._leaves_policies_out and not (self._changes and line.threshold is None):
            self._changes += endless.changes_to_best(self.problem, alone, line, best, self.tolerance)
        self._alone[line.name], self._best[line.name] = alone, best
        figure, failure = best.fill(self._figure(line)), best.failure(line)
        if self.answer.status == Status.INFEASIBLE and line.threshold is not None:
            if failure and 0 < failure.upper < _TINY_RISK:
                figure = replace(figure, risk=failure.upper, risk_proven=failure.within(1e-2, 0.0))
            self._update(figure)
            if not figure.out_of_reach and self._is_out_of_reach(line, best):
                self._mark_out_of_reach(line.name)
        else:
            self._update(figure)

    def _mark_out_of_reach(self, name: str) -> None:
        self._update(replace(self.answer.requirements[name], out_of_reach=True))
        self.answer = replace(self.answer, conflict=self.answer.conflict or (name,))

    def _is_out_of_reach(self, line: ir.Requirement, best: Best) -> bool:
        assert line.threshold is not None
        if not best.figure.lower <= line.threshold <= best.figure.upper:
            return (best.figure.upper < line.threshold) == wants_more(line)
        return conflict.can_meet(self._alone[line.name], [line], self.tolerance) is False

    def _tell_of_conflict(self) -> None:
        found = conflict.smallest_conflict(self._unpruned, self.problem.requirements, self.tolerance)
        self.answer = replace(self.answer, conflict=found)

    def _tell_of_nearest(self) -> None:
        lines = self.problem.requirements
        risks = {line.name: risk for line in lines if (risk := self._figure(line).risk)}
        for name, threshold in conflict.nearest_thresholds(self._unpruned, lines, 1e-7, risks).items():
            self._update(replace(self.answer.requirements[name], nearest=threshold))

    def _tell_of_failure(self, line: ir.Requirement) -> None:
        """How it fails even under the policy that is best for it."""
        best = self._best.get(line.name)
        if best and best.policy and best.complement:
            alone = self._alone[line.name]
            self._warn(*timing.fails_only_at_rest(self.problem, line, alone, None, self.tolerance))
            if best.policy.can_happen(failure := alone.failure(line)):
                self._update(
                    replace(self._figure(line), failing_run=failing_run(self.problem, best.policy.plans[0], failure))
                )

    def _tell_of_deadlines(self, lines: list[ir.Requirement]) -> None:
        for name, deadline in deadlines_that_work(self.problem, lines, self.tolerance):
            figure = self.answer.requirements[name]
            self._update(replace(figure, deadlines=(*figure.deadlines, deadline)))

    def _tell_of_no_requirements(self) -> None:
        began, best = perf_counter(), self.unconstrained()
        if best.verdict.policy:
            seconds, (_, value) = perf_counter() - began, best.verdict.optima[-1]
            card = score(self.problem, best.verdict.policy, self.tolerance, value=value)
            requirements, measures = (
                {name: replace(figure, unconstrained=theirs[name].estimate) for name, figure in ours.items()}
                for ours, theirs in (
                    (self.answer.requirements, card.requirements),
                    (self.answer.measures, card.measures),
                )
            )
            self.answer = replace(
                self.answer, unconstrained=replace(card, seconds=seconds), requirements=requirements, measures=measures
            )
        if self.answer.status != Status.UNBOUNDED:
            self._tell_of_circling(best)

    def _tell_of_curve(self, line: ir.Requirement) -> None:
        answer, figure, checked = self.answer, self._figure(line), self.checked
        constrained = checked.problem if checked and not is_certain(line) else self._unpruned
        plans = checked.planned.plans if checked and constrained.product is checked.problem.product else ()
        points = {}
        if answer.status == Status.OPTIMAL:
            assert figure.threshold is not None and answer.value is not None and answer.bounds is not None
            points[figure.threshold] = CurvePoint(figure.threshold, answer.value, answer.bounds)
        for point in curve_points(self.problem, constrained, line, figure, plans):  # the budget may end at any of them
            points.setdefault(point.threshold, point)
            self._update(replace(figure, curve=tuple(point for _, point in sorted(points.items()))))

    @cached_property
    def _leaves_policies_out(self) -> bool:
        return endless.leaves_policies_out(self.problem)

    @cached_property
    def _unpruned(self) -> ConstrainedMdp:
        if self.checked and not self.checked.problem.forbidden:
            return self.checked.problem
        return ConstrainedMdp.following(self.problem, self.problem.requirements)

    def _figure(self, line: ir.Requirement) -> Figure:
        return self.answer.requirements[line.name]

    def _update(self, figure: Figure) -> None:
        self.answer = replace(self.answer, requirements={**self.answer.requirements, figure.name: figure})

    def _warn(self, *warnings: Diagnostic) -> None:
        self.answer = replace(self.answer, warnings=(*self.answer.warnings, *warnings))


def _as_planned(checked: Checked, policy: Mixture) -> Mixture:
    """The plans that were merged, if the policy draws at each step in their place."""
    proposal = checked.planned.proposal
    return proposal.policy if isinstance(proposal, Optimal) and policy.plans[0].plan.is_random else policy

"""A constrained problem on decision diagrams, for the criteria and questions that can be solved there."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from mdplang.diagrams import ADVICE, Diagram, Semiring
from mdplang.language import ir
from mdplang.logic import Monitor
from mdplang.problem.definition import Question, counts_endless_runs, kind_of, never_ends, wants_more
from mdplang.symbolic import UnsupportedError
from mdplang.symbolic.product import ProductSpace
from mdplang.symbolic.sets import Choices, StateSpace
from mdplang.variables import show_state


class Chance(NamedTuple):
    """The probability that a monitor reaches a verdict."""

    which: int
    verdict: bool


Quantity = Chance | str | None  # or else the total of an account, or of the rewards
Worth = tuple[tuple[float, Quantity], ...]  # a weighted sum of those
VALUE: Worth = ((1.0, None),)


def scaled(worth: Worth, factor: float) -> Worth:
    return tuple((factor * weight, each) for weight, each in worth if factor)


class Level(NamedTuple):
    """The least that a worth must come to."""

    name: str
    worth: Worth
    least: Fraction


class SymbolicProblem:
    def __init__(self, space: StateSpace, ended_by: int | None = None) -> None:
        """Raises UnsupportedError for what only a listed model can answer.

        With `ended_by`, it serves only to evaluate plans whose every run has ended by that step.
        """
        self.program = program = space.model.program
        self.has_horizon, self.discount = (program.horizon, ended_by) != (None, None), float(program.discount)
        totals = [each for each in program.questions if isinstance(each.subject, ir.Total)]
        self.is_paid = program.has_rewards or bool(totals)
        self.must_end = not self.has_horizon and self.discount == 1 and not counts_endless_runs(program)
        is_endless = not self.has_horizon and not self.must_end
        if program.is_average or any(kind_of(each) == "average" for each in totals):
            raise UnsupportedError.of("a long-run average of a model with so many blocks", None, ADVICE)
        if is_endless and self.is_paid and self.discount == 1:
            raise UnsupportedError.of("a total over endless runs of a model with so many blocks", None, ADVICE)
        self._formulas = [each for each in program.questions if not isinstance(each.subject, ir.Total)]
        monitors = [Monitor(each.subject, each.name) for each in self._formulas]  # type: ignore[arg-type]
        self.space = ProductSpace(space, monitors)
        self.suffix, self.steps = self.space.suffix, self.space.timed_steps if ended_by is None else ended_by
        for which, (line, monitor) in enumerate(zip(self._formulas, monitors, strict=True) if is_endless else ()):
            undecided = self.space.by_memory(
                [monitor.verdict(each[which]) is None for each in self.space.joint.progress]
            )
            if undecided & self.suffix.lasting and (
                self.is_paid or not monitor.judges_endless_runs or monitor.has_marks
            ):
                raise UnsupportedError.of(
                    "this formula on endless runs of a model with so many blocks", line.span, ADVICE
                )
        self.choices = self._admissible() if self.must_end else self.space.choices
        self.paid = cache(self._paid)

    def worth_of(self, question: Question, verdict: bool = True) -> Worth:
        """Its own figure, without any constant."""
        if isinstance(subject := question.subject, ir.Total):
            assert isinstance(subject.arithmetic, ir.WeightedSum)
            return self.total(subject.arithmetic)
        return ((1.0, Chance(next(n for n, each in enumerate(self._formulas) if each is question), verdict)),)

    def total(self, form: ir.WeightedSum) -> Worth:
        """Without its constant. An account that copies the rewards, or their negative, is stated by them."""
        copies = {tuple(each * sign for each in self._amounts[None]): sign for sign in (1, -1)}
        return tuple(
            (float(weight * sign), None)
            if (sign := copies.get(tuple(self._amounts[account])))
            else (float(weight), account)
            for account, weight in form.weights
        )

    def preference(self, question: Question) -> Worth:
        """Signed so that more is better."""
        return scaled(self.worth_of(question), 1.0 if wants_more(question) else -1.0)

    def level(self, line: ir.Requirement) -> Level:
        """A probability above a half is stated by its complement, so that a small risk keeps its digits."""
        assert line.threshold is not None
        sign = 1 if wants_more(line) else -1
        if kind_of(line) == "probability" and 2 * line.threshold > 1:
            return Level(line.name, scaled(self.worth_of(line, False), -sign), -sign * (1 - line.threshold))
        return Level(line.name, self.preference(line), sign * line.threshold)

    def at_rest(self, worth: Worth, step: int) -> tuple[Diagram, Diagram]:
        """What a run gets by ending at this step, and the same with every weight counted as positive."""
        return self._of_chances(worth, lambda which: self.space.holds_at_rest(which, step))

    def for_ever(self, worth: Worth) -> tuple[Diagram, Diagram]:
        """The same for one that never ends, by a memory that it keeps returning to."""
        joint = self.space.joint
        memories = np.arange(len(joint.progress))
        return self._of_chances(worth, lambda which: self.space.by_memory(joint.for_ever(which, memories, True)))

    def at_start(self, values: Diagram) -> float:
        frozen = self.space.given(values, 0).frozen
        start = self.space.model.start.network(Semiring.REALS, self.space.slots)
        found = start.regress(frozen, frozen.support).constant
        assert found is not None
        return found

    def chosen(self, decision: Diagram) -> Choices:
        """`decision` gives each state's action."""
        return [
            kept & decision.equals(rule.action.diagram)
            for rule, kept in zip(self.space.model.rules, self.space.choices, strict=True)
        ]

    @cached_property
    def least_payment(self) -> dict[str | None, float]:
        """The size of the smallest reward or cost, up to 1."""
        amounts = {
            each: np.abs(np.concatenate([paid.leaves for paid in self._amounts[each]])) for each in self._amounts
        }
        return {account: float(own[own > 0].min(initial=1.0)) for account, own in amounts.items()}

    @cached_property
    def _amounts(self) -> dict[str | None, Sequence[Diagram]]:
        pairs = list(zip(self.space.model.rules, self.space.choices, strict=True))
        return {
            account: [rule.paid(account) * kept for rule, kept in pairs] for account in (None, *self.program.accounts)
        }

    def _paid(self, worth: Worth) -> list[tuple[Diagram, Diagram]]:
        """For each rule: what a choice adds, and the same with every term counted as positive."""
        zero = self.space.model.manager.zero
        totals = [(weight, self._amounts[each]) for weight, each in worth if not isinstance(each, Chance)]
        terms = [[amounts[rule] * weight for weight, amounts in totals] for rule in range(len(self.choices))]
        return [(sum(own, zero), sum((abs(each) for each in own), zero)) for own in terms]

    def _of_chances(self, worth: Worth, holds: Callable[[int], Diagram]) -> tuple[Diagram, Diagram]:
        total = gross = self.space.model.manager.zero
        for weight, chance in worth:
            if isinstance(chance, Chance):
                happens = holds(chance.which) if chance.verdict else ~holds(chance.which)
                total, gross = total + happens * weight, gross + happens * abs(weight)
        return total, gross

    def _admissible(self) -> Choices:
        """Those after which the run can still be made to end."""
        space, base = self.space, self.space.base
        region, choices = base.strong_cyclic(base.reachable.without(base.going), base.choices)
        doomed = space.starts.without(region)
        if self.program.is_reachability and (
            doomed or (self.program.criterion == "reachability_reward" and base.lingering(base.going, base.choices)[0])
        ):
            raise UnsupportedError.of("a total that may be infinite in a model with so many blocks", None, ADVICE)
        if doomed:
            start = show_state(self.program.variables, base.example(doomed)[0])
            raise never_ends(self.program, start if base.going is not base.reachable else None)
        return choices

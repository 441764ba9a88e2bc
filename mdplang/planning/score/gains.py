"""Requirements and measures as linear objectives, signed so that more is better.

A formula's gain is minus the probability of its unwanted verdict, which keeps a tiny risk from being rounded away.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

from mdplang.language import ir
from mdplang.logic import Monitor, Product, ProductAutomaton, product_with
from mdplang.planning.score.figures import REWARD, Earning, Event, Interval, Quantity
from mdplang.planning.score.run import Run
from mdplang.problem.definition import Problem, Question, is_certain, kind_of, wants_more

THRESHOLD_SLACK = 1e-9


@dataclass(frozen=True)
class Gain:
    sign: int
    quantity: Quantity

    def of(self, run: Run, precision: float) -> Interval:
        return run.expect(self.quantity, precision).times(self.sign)


VALUE = Gain(1, REWARD)


@dataclass(frozen=True, eq=False)
class Watched:
    """A product that follows some questions, and the gain of each by name."""

    product: Product
    watch: ProductAutomaton | None
    gains: dict[str, Gain]


def watching(problem: Problem, questions: Sequence[Question], product: Product, prune: bool = False) -> Watched:
    """`prune` leaves out the choices that lose, at once, a formula that must hold for certain."""
    gains = {
        question.name: Gain(1 if wants_more(question) else -1, Earning.of_account(question.subject.account))
        for question in questions
        if isinstance(question.subject, ir.Total)
    }
    formulas = [(question, question.subject) for question in questions if not isinstance(question.subject, ir.Total)]
    if not formulas:
        return Watched(product, None, gains)
    monitors = [Monitor(formula, question.name) for question, formula in formulas]
    certain = [(which, wants_more(asked)) for which, (asked, _) in enumerate(formulas) if prune and is_certain(asked)]
    watch = ProductAutomaton(problem.mdp, monitors, problem.label, certain)
    product = product_with(product, watch)
    for which, (question, _) in enumerate(formulas):
        gains[question.name] = Gain(-1, Event(product, watch, which, not wants_more(question)))
    return Watched(product, watch, gains)


def least_gain(requirement: ir.Requirement) -> Fraction:
    """Its threshold, as a gain."""
    assert requirement.threshold is not None
    if not wants_more(requirement):
        return -requirement.threshold
    return requirement.threshold - (kind_of(requirement) == "probability")


def as_asked(question: Question, gain: Interval) -> Interval:
    """A gain as the probability or total that the spec speaks of."""
    if not wants_more(question):
        return gain.times(-1)
    return gain.times(-1).complement() if kind_of(question) == "probability" else gain

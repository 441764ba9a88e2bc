"""The figures of one coin toss among plans, and the sizes that their errors are relative to."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.interval import NEGLIGIBLE, Accuracy, Interval, refine
from mdplang.logic import Product
from mdplang.problem.objectives import Event, Objective, Payoff

_ROUGH = Accuracy(1e-3, 0.25)


@dataclass(frozen=True)
class Mixture:
    """One coin toss among plans on one product."""

    parts: tuple[tuple[float, PolicyEvaluation], ...]  # the weights add up to 1

    @staticmethod
    def of(plan: PolicyEvaluation) -> Mixture:
        return Mixture(((1.0, plan),))

    @property
    def plans(self) -> list[PolicyEvaluation]:
        return [plan for _, plan in self.parts]

    @property
    def product(self) -> Product:
        return self.parts[0][1].product

    def can_happen(self, event: Event) -> bool:
        return any(plan.can_happen(event) for plan in self.plans)

    def expect(self, objective: Objective, accuracy: Accuracy) -> Interval:
        parts = [(weight, plan.expect(objective.quantity, accuracy)) for weight, plan in self.parts]
        figures = {figure for _, figure in parts}
        return (figures.pop() if len(figures) == 1 else Interval.combine(parts)).times(objective.sign)

    def closely(self, objective: Objective, tolerance: float) -> Interval:
        """To the tolerance, relative to the figure's own size, if that can be had."""

        def suffices(figure: Interval) -> bool:
            return figure.within(tolerance) or (
                (figure.width <= tolerance or objective.is_cost) and figure.within(tolerance, self.floor(objective))
            )

        return refine(partial(self.expect, objective), Accuracy(tolerance / 100, tolerance), suffices)

    def learnt(self, objective: Objective) -> Interval | None:
        """The figure, if the proof of a single plan's optimality has given it."""
        figure = None if self.parts[1:] else self.plans[0].recall(objective.quantity)
        return figure and figure.times(objective.sign)

    def roughly(self, total: Payoff) -> Interval:
        return refine(partial(self.expect, Objective(1, total)), _ROUGH)

    def cancelled(self, objective: Objective) -> float:
        """No more than the lesser of what a sum of costs gains and loses; 0 where either is endless."""
        total = objective.quantity
        if not isinstance(total, Payoff) or not total.has_both_signs(self.product):
            return 0.0
        parts = [self.roughly(total.signed_part(sign)).lower for sign in (1, -1)]
        return max(min(parts), 0.0) if max(parts) < math.inf else 0.0

    def floor(self, objective: Objective, may_be_zero: bool = False) -> float:
        """The size that an error is relative to when a total cancels or vanishes.

        It is the total with every amount counted as positive or, if that is 0, the smallest amount; and at most 1,
        or for costs a thousandth of that total if this is more.
        An optimum that may be 0 and is approached by putting a payment off counts as one in which nothing is paid.
        """
        total = objective.quantity
        if not isinstance(total, Payoff):
            return NEGLIGIBLE
        unsigned = replace(total, unsigned=True)
        gross = self.roughly(unsigned)
        if gross.upper > 0 and not (may_be_zero and any(plan.puts_off for plan in self.plans)):
            return cost_floor(gross.lower) if objective.is_cost else min(1.0, max(gross.lower, NEGLIGIBLE))
        amounts = np.concatenate(unsigned.every_amount(self.product))
        return max(min(1.0, gross.lower), float(amounts[amounts > 0].min(initial=1.0)))


def cost_floor(gross: float) -> float:
    return max(min(1.0, gross), 1e-3 * gross if gross < math.inf else 0.0, NEGLIGIBLE)

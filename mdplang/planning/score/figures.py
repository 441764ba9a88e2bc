"""The quantities that a run has an expectation of. Each is linear in the policy, which is what lets plans mix."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdplang.interval import Interval
from mdplang.logic import Product, ProductAutomaton, Stage
from mdplang.mdp import Bools, Floats, Mdp
from mdplang.solve.induction import EPSILON

SUMMING_ERROR = 32 * EPSILON  # relative, for NumPy's pairwise sums


UNKNOWN = Interval(math.nan, -math.inf, math.inf)


@dataclass(frozen=True, eq=False)
class Earning:
    """A discounted total of something paid on choices."""

    amounts: Callable[[Mdp], Floats]

    @staticmethod
    def of_account(account: str) -> Earning:
        return Earning(lambda mdp: mdp.costs[account])


REWARD = Earning(lambda mdp: mdp.rewards)


class Event:
    """The plain probability that a monitor reaches a verdict."""

    def __init__(self, product: Product, watch: ProductAutomaton, which: int, verdict: bool) -> None:
        self.product, self.watch, self.which, self.verdict = product, watch, which, verdict
        self._at_rest: dict[int, Bools] = {}

    def at_rest(self, stage: Stage) -> Bools:
        """Whether it has happened on a run that ends in each state during this stage."""
        if stage.begins not in self._at_rest:
            self._at_rest[stage.begins] = self._find_at_rest(stage)
        return self._at_rest[stage.begins]

    def _find_at_rest(self, stage: Stage) -> Bools:
        product, happened = self.product, np.zeros(stage.mdp.state_count, np.bool_)
        cut_short = stage is product.stages[-1] and stage.mdp.horizon is not None
        states = np.flatnonzero(product.ends[: len(happened)] | cut_short)
        verdicts = self.watch.at_rest(self.which, product.memory[states], product.base_state[states], stage.begins)
        happened[states] = verdicts == self.verdict
        return happened

    @cached_property
    def for_ever(self) -> Bools:
        """Whether it happens on a run that keeps returning to each state."""
        return self.watch.for_ever(self.which, self.product.memory) == self.verdict

    @cached_property
    def in_the_end(self) -> Bools:
        """Whichever of the two applies to each state of the last stage."""
        return np.where(self.product.ends, self.at_rest(self.product.stages[-1]), self.for_ever)


Quantity = Earning | Event


@dataclass(frozen=True)
class Objective:
    """A weighted sum of quantities, to be maximised."""

    terms: tuple[tuple[float, Quantity], ...]

    @cached_property
    def earnings(self) -> tuple[tuple[float, Earning], ...]:
        return tuple((weight, term) for weight, term in self.terms if weight and isinstance(term, Earning))

    @cached_property
    def events(self) -> tuple[tuple[float, Event], ...]:
        return tuple((weight, term) for weight, term in self.terms if weight and isinstance(term, Event))

    def rewards(self, mdp: Mdp) -> Floats:
        return sum((weight * earning.amounts(mdp) for weight, earning in self.earnings), np.zeros(mdp.choice_count))

    def at_rest(self, stage: Stage) -> Floats:
        """The bonus for ending in each state during this stage."""
        return sum((weight * event.at_rest(stage) for weight, event in self.events), np.zeros(stage.mdp.state_count))

    def in_the_end(self, count: int) -> Floats:
        return sum((weight * event.in_the_end for weight, event in self.events), np.zeros(count))


def expectation(mass: Floats, estimates: Floats, lower: Floats, upper: Floats, relative_error: float = 0) -> Interval:
    """The mean of bounded values under a mass that is itself right to a relative error."""
    held = mass > 0
    low, middle, high = (mass[held] * values[held] for values in (lower, estimates, upper))
    error = relative_error + SUMMING_ERROR
    with np.errstate(invalid="ignore"):
        ends = (low.sum() - error * np.abs(low).sum(), high.sum() + error * np.abs(high).sum())
        estimate = float(middle.sum())
    return Interval(estimate, float(np.fmax(ends[0], -np.inf)), float(np.fmin(ends[1], np.inf)))  # these drop a NaN

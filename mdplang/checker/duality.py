"""Lagrangian bounds. For any multipliers m >= 0, no policy whose constrained figures reach their levels earns more than

    the maximum over admissible policies of (objective + m . figures)  -  m . levels.

With no objective, a bound below 0 shows that no policy reaches the levels (Farkas).

Under a discount g, totals shrink with the step and probabilities do not. Let f(x, s) be the most of x totals +
probabilities from state s. It is convex in x, so f(g x) <= g f(x) + (1 - g) f(0). Hence f(x) <= B + x W, where B bounds
f(0), and W bounds the discounted problem whose rewards are shaped by the advantages under B, divided by x.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property

import numpy as np

from mdplang.checker.admissible import Admissible, Potentials, Settling, rounded_up, weighted_amounts
from mdplang.checker.bellman import Bound, greatest_advantages, proven_lower, proven_upper
from mdplang.checker.induction import Stretch, backward_bound
from mdplang.interval import ULP
from mdplang.mdp import Bools, Floats, Mdp, graph
from mdplang.problem.criterion import Discounted, FiniteHorizon
from mdplang.problem.objectives import Event, Lagrangian, Objective, Total

Levels = Mapping[Objective, Fraction]


@dataclass(frozen=True, eq=False)
class DualBound:
    policies: Admissible
    lagrangian: Lagrangian
    steps: int  # of backward induction, before the suffix
    settled: Bound | None = None  # on the optimum of `settling`
    discounted: Bound | None = None  # on that of `discounted_suffix`
    negligible: float = 0.0  # by how much the induction may overestimate, to save work
    potentials: Potentials = ()

    @cached_property
    def settling(self) -> Settling:
        return self.policies.settle(self.lagrangian, self.potentials)

    @cached_property
    def settled_values(self) -> Floats:
        return self.settling.values(proven_upper(self.settled, self.settling.mdp, self.settling.final))

    @cached_property
    def discounted_suffix(self) -> Mdp:
        mdp = self.policies.suffix
        rewards, weight = weighted_amounts(self.lagrangian.totals, mdp), mdp.discount**self.steps
        bonus = np.where(self.policies.region, self.settled_values, 0.0)
        if self.settling.terms and weight > 1e-100 and np.isfinite(bonus).all():
            shaping = greatest_advantages(mdp.unpaid(), bonus, bonus) / weight
            # Any higher figure is sound too, and a loss beyond all that can be earned already rules a choice out.
            shaping = np.maximum(shaping, -4 * (np.abs(rewards).max() + shaping.max(initial=0.0)) / (1 - mdp.discount))
            rewards = rounded_up([rewards, shaping + (self.steps + 4) * ULP * np.abs(shaping)])
        return replace(mdp, rewards=rewards, costs={})

    @cached_property
    def final_values(self) -> Floats:
        """No admissible policy gets more from each state, once the steps are over."""
        terms = [self.settled_values]
        if isinstance(criterion := self.policies.criterion, Discounted) and self.lagrangian.totals:
            mdp = self.discounted_suffix
            later = proven_upper(self.discounted, mdp, np.zeros(mdp.state_count))
            with np.errstate(invalid="ignore"):
                later = np.where(np.isinf(later), later, criterion.discount**self.steps * later)
            terms.append(later + (self.steps + 4) * ULP * np.abs(later) + 1e-300 * (later > 0))
        return np.minimum(rounded_up(terms), self._ceiling)

    @cached_property
    def stretches(self) -> list[Stretch]:
        return self.policies.stretches(self.lagrangian, self.steps)

    @cached_property
    def maximum(self) -> float:
        """Of the Lagrangian."""
        timed, exactly = self.policies.timed_steps, isinstance(self.policies.criterion, FiniteHorizon)
        if self.steps < timed or (exactly and self.steps > timed) or not self.negligible >= 0:
            return math.inf
        start = self.policies.product.stages[0].mdp.start
        return min(
            backward_bound(self.stretches, self.final_values, start, self.negligible / max(self.steps, 1) / 2),
            self._ceiling,
        )

    def upper(self, levels: Levels) -> float:
        multipliers = self.lagrangian.multipliers
        if not all(0 <= weight < math.inf and (each in levels or not weight) for weight, each in multipliers):
            return math.inf
        return less_levels(self.maximum, self.lagrangian, levels)

    @cached_property
    def _ceiling(self) -> float:
        """0 if nothing that is weighed can be positive."""
        payoffs, product = (*self.lagrangian.totals, *self.lagrangian.averages), self.policies.product
        paid = (weight * amounts for weight, payoff in payoffs for amounts in payoff.every_amount(product))
        positive = any(weight > 0 for weight, _ in self.lagrangian.events) or any((each > 0).any() for each in paid)
        return math.inf if positive else 0.0


def less_levels(maximum: float, lagrangian: Lagrangian, levels: Levels) -> float:
    """Rounded up."""
    if not math.isfinite(maximum):
        return maximum if maximum < 0 else math.inf
    exact = Fraction(maximum) - sum(
        Fraction(weight) * levels[each] for weight, each in lagrangian.multipliers if weight
    )
    return float(exact) if float(exact) >= exact else math.nextafter(float(exact), math.inf)


@dataclass(frozen=True, eq=False)
class Face:
    """Constraints that leave no room: every feasible policy maximises this weighted sum of their figures.

    Such a policy takes no choice that is provably worse for that sum (facial reduction).
    """

    dual: DualBound  # with no objective
    lower: Bound | None  # on what one policy gets from `dual.settling`


@dataclass(frozen=True, eq=False)
class Exclusion:
    """What no feasible policy uses, such as a paying loop."""

    policies: Admissible
    states: Bools  # claimed to be out of reach once the clock no longer matters
    face: Face | None = None
    event: Event | None = None  # claimed not to happen before that either

    @cached_property
    def usable(self) -> Bools:
        usable = self._suffix_choices.copy()
        return usable if self.is_reachable else usable & ~self.states[self.policies.product.tail.owners]

    @cached_property
    def is_reachable(self) -> bool:
        policies, product = self.policies, self.policies.product
        leads = (graph.steps_to(product.tail, self.states, self._suffix_choices) >= 0) & policies.region
        lower, upper = (values.copy() for values in self._values)
        for stretch in reversed(policies.stretches(self._lagrangian, policies.timed_steps)):
            mdp, count = stretch.stage.mdp, stretch.stage.mdp.state_count
            lower, upper, leads = lower[:count], upper[:count], leads[:count]
            happens = self.event.at_rest(stretch.stage) & policies.may_rest(stretch.stage) if self.event else False
            for _ in stretch.steps:
                before = lower, upper, leads
                lower, upper, kept = self._back_up(mdp, stretch.rewards, stretch.resting, lower, upper)
                leads = graph.owning(mdp, kept & (mdp.transitions @ (1.0 * leads) > 0)) | happens
                if all(map(np.array_equal, before, (lower, upper, leads))):
                    break
        return bool(leads[np.flatnonzero(product.stages[0].mdp.start)].any())

    @cached_property
    def _lagrangian(self) -> Lagrangian:
        face, policies = self.face, self.policies
        if face is None or face.dual.policies is not policies or face.dual.lagrangian.averages:
            return Lagrangian(None)
        discounted = policies.product.tail.discount < 1 and face.dual.lagrangian.totals
        return Lagrangian(None) if discounted else face.dual.lagrangian

    @cached_property
    def _values(self) -> tuple[Floats, Floats]:
        if not self.face or not self._lagrangian.terms:
            return (np.where(self.policies.region, 0.0, -np.inf),) * 2
        settling = self.face.dual.settling
        return settling.values(
            proven_lower(self.face.lower, settling.mdp, settling.final)
        ), self.face.dual.settled_values

    @cached_property
    def _suffix_choices(self) -> Bools:
        tail, (lower, upper) = self.policies.product.tail, self._values
        rewards = weighted_amounts(self._lagrangian.totals, tail)
        return self.policies.choices & self._may_be_best(tail, rewards, lower, upper)

    @cached_property
    def _cancelling(self) -> float:
        """Where terms of both signs cancel, their rounding is relative to them and not to what is left."""
        terms, tail = self._lagrangian.terms, self.policies.product.tail
        largest = (np.abs(each.amounts(tail)).max() if isinstance(each, Total) else 1.0 for _, each in terms)
        size = sum(abs(weight) * amount for (weight, _), amount in zip(terms, largest, strict=True))
        mixed = any(total.has_both_signs(self.policies.product) for _, total in self._lagrangian.totals)
        negative = (isinstance(each, Total) and (each.amounts(tail) < 0).any() for _, each in terms)
        signs = {(weight > 0) != flipped for (weight, _), flipped in zip(terms, negative, strict=True)}
        return float(size) if mixed or len(signs) > 1 else 0.0

    def _back_up(
        self, mdp: Mdp, rewards: Floats, resting: Floats, lower: Floats, upper: Floats
    ) -> tuple[Floats, Floats, Bools]:
        earlier = np.where(mdp.terminal, resting, -np.inf), np.where(mdp.terminal, resting, -np.inf)
        for values, later in zip(earlier, (lower, upper), strict=True):
            np.fmax.at(values, mdp.owners, rewards + mdp.transitions @ later)
        return *earlier, self._may_be_best(mdp, rewards, earlier[0], upper)

    def _may_be_best(self, mdp: Mdp, rewards: Floats, lower_now: Floats, upper_next: Floats) -> Bools:
        # Several multipliers are known only roughly, so a choice must then be worse by more.
        margin = 1e-9 if len(self._lagrangian.terms) == 1 else 1e-6
        with np.errstate(invalid="ignore"):
            most = rewards + mdp.transitions @ upper_next
            size = np.abs(rewards) + mdp.transitions @ np.abs(upper_next) + np.abs(lower_now[mdp.owners])
            size += self._cancelling
            return (most > -np.inf) & ~(most + margin * size < lower_now[mdp.owners])

"""The quantities that a run has an expectation of. Each is linear in the policy, which is what lets plans mix."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Self

import numpy as np

from mdplang.interval import CANCELLED, ULP
from mdplang.language import ir
from mdplang.language.progression.acceptance import Condition, negated
from mdplang.logic import Product, ProductAutomaton, Stage
from mdplang.mdp import Bools, Floats, Mdp
from mdplang.mdp.layout import occurring
from mdplang.problem.criterion import Criterion, LongRunAverage

NETTING_ERROR = 128 * ULP  # of the part of a choice's amounts that cancels: more than its terms may be off by


@dataclass(frozen=True)
class Payoff:
    """What a run makes of the rewards, or of a weighted sum of accounts.

    Where the accounts of one choice cancel, their rounding is not small beside what is left, as proofs take it to be.
    So a requirement's amounts are rounded in its favour, and no bound leaves out a policy that truly meets it.
    What is claimed for one policy or loop must then allow for that favour.
    """

    weights: ir.Weights | None = None
    rounded: int = 0  # up if 1, and down if -1
    part: int = 0  # 1 counts only the positive terms, and -1 only the sizes of the negative ones
    unsigned: bool = False  # every term counts as positive

    def amounts(self, mdp: Mdp) -> Floats:
        weighted = [(1, mdp.rewards)] if self.weights is None else [(w, mdp.costs[name]) for name, w in self.weights]
        return self._net(weighted, mdp.choice_count)

    def signs_as_rewards(self, mdp: Mdp) -> list[int]:
        """1 if it is a copy of the rewards, and -1 if of their negative."""
        amounts = self.amounts(mdp)
        return [sign for sign in (1, -1) if np.array_equal(amounts, sign * mdp.rewards)]

    def every_amount(self, product: Product) -> list[Floats]:
        return [self.amounts(stage.mdp) for stage in product.stages]

    def is_nothing(self, product: Product) -> bool:
        return not any(each.any() for each in self.every_amount(product))

    def signed_part(self, sign: int) -> Self:
        return replace(self, rounded=0, part=sign, unsigned=False)

    def has_both_signs(self, product: Product) -> bool:
        """Whether it is of costs that may cancel."""
        parts = (self.signed_part(sign).every_amount(product) for sign in (-1, 1))
        return self.weights is not None and all(any(each.any() for each in part) for part in parts)

    def _net(self, weighted: Sequence[tuple[Fraction | int, Floats]], size: int) -> Floats:
        terms = [amounts if weight == 1 else _scaled(float(weight), amounts) for weight, amounts in weighted]
        if len(terms) == 1 and not self.part:
            return np.abs(terms[0]) if self.unsigned else terms[0]
        positive, negative = (sum((np.maximum(sign * term, 0.0) for term in terms), np.zeros(size)) for sign in (1, -1))
        if self.unsigned or self.part:
            return positive + negative if self.unsigned else positive if self.part > 0 else negative
        net = positive - negative
        moved = self.rounded * np.minimum(NETTING_ERROR * np.minimum(positive, negative), np.abs(net))
        return np.where(np.abs(net) < CANCELLED * (positive + negative), 0.0, net + moved)


@dataclass(frozen=True)
class Total(Payoff):
    """Their sum over the run. It is discounted if the model is."""


@dataclass(frozen=True)
class Average(Payoff):
    """Their long-run average for each step. Once a run has ended nothing is paid, but an expression keeps a value."""

    resting: Mapping[str, Floats] = field(default_factory=dict, compare=False)  # of such accounts, in each state
    is_share: bool = False  # of the steps in which one condition holds
    complemented: bool = False  # of those in which it does not

    def _net(self, weighted: Sequence[tuple[Fraction | int, Floats]], size: int) -> Floats:
        return super()._net([(1, 1 - weighted[0][1])] if self.complemented else weighted, size)

    def at_rest(self, product: Product) -> Floats:
        """(product states,) on a run that has ended there."""
        weighted = [
            (w, self.resting[name][product.base_state]) for name, w in self.weights or () if name in self.resting
        ]
        return self._net(weighted, len(product.ends))

    def every_amount(self, product: Product) -> list[Floats]:
        resting = self.at_rest(product)
        return [self.amounts(product.tail), resting[product.ends] if product.tail.horizon is None else resting]


def _scaled(weight: float, amounts: Floats) -> Floats:
    """No amount underflows to 0, which a limit of 0 would take for none."""
    scaled = weight * amounts
    return np.where(scaled == 0, np.sign(weight * np.sign(amounts)) * math.ulp(0.0), scaled)


class Event:
    """The probability that one monitor reaches a verdict."""

    def __init__(self, product: Product, automaton: ProductAutomaton, which: int, verdict: bool) -> None:
        self.product, self.automaton, self.which, self.verdict = product, automaton, which, verdict
        self.monitor = automaton.monitors[which]
        self._at_rest: dict[int, Bools] = {}

    @cached_property
    def complement(self) -> Event:
        return _Complement(self)

    def at_rest(self, stage: Stage) -> Bools:
        """Whether it has happened on a run that ends in each state during this stage."""
        if stage.begins not in self._at_rest:
            self._at_rest[stage.begins] = self.find_at_rest(stage)
        return self._at_rest[stage.begins]

    def resting(self, stage: Stage) -> Bools:
        cut_short = stage.begins == self.product.stages[-1].begins and stage.mdp.horizon is not None
        return self.product.ends[: stage.mdp.state_count] | cut_short

    def find_at_rest(self, stage: Stage) -> Bools:
        product, happened = self.product, self.resting(stage)
        states = np.flatnonzero(happened)
        verdicts = self.automaton.at_rest(self.which, product.memory[states], product.base_state[states], stage.begins)
        happened[states] = verdicts == self.verdict
        return happened

    @cached_property
    def for_ever(self) -> Bools:
        """Whether it is sure to happen on a run that keeps returning to each state, whatever else the run does."""
        return self.automaton.for_ever(self.which, self.product.memory, self.verdict)

    @cached_property
    def endless_verdict(self) -> bool | None:
        """Whether it happens on the runs that never end, if they all agree."""
        if not self.monitor.judges_endless_runs:
            return None
        memories = occurring(self.product.memory, ~self.product.ends)
        memories = memories if len(memories) else np.zeros(1, np.int32)
        sure = (self.automaton.for_ever(self.which, memories, each).all() for each in (not self.verdict, self.verdict))
        return next((bool(happens) for happens, is_sure in enumerate(sure) if is_sure), None)

    @cached_property
    def condition(self) -> Condition:
        """On the marks that an endless run keeps seeing."""
        condition = self.automaton.condition(self.which)
        return condition if self.verdict else negated(condition)


class _Complement(Event):
    def __init__(self, event: Event) -> None:
        super().__init__(event.product, event.automaton, event.which, not event.verdict)
        self.complement = event

    def find_at_rest(self, stage: Stage) -> Bools:
        return self.resting(stage) & ~self.complement.at_rest(stage)


Quantity = Payoff | Event
Term = tuple[float, Quantity]


@dataclass(frozen=True)
class Objective:
    """A quantity, signed so that more is better."""

    sign: int
    quantity: Quantity

    @property
    def forms(self) -> tuple[Objective, ...]:
        """A probability can also be stated by its complement. Floats are more accurate on whichever is smaller."""
        return (self, Objective(-self.sign, self.quantity.complement)) if isinstance(self.quantity, Event) else (self,)

    @property
    def is_cost(self) -> bool:
        return isinstance(self.quantity, Payoff) and self.quantity.weights is not None

    @property
    def is_total_cost(self) -> bool:
        return self.is_cost and isinstance(self.quantity, Total)

    def gains(self, mdp: Mdp) -> Floats:
        """What each choice adds to it, if it is a payoff."""
        assert isinstance(self.quantity, Payoff)
        return self.sign * self.quantity.amounts(mdp)

    def worths(self) -> tuple[Floats, float] | None:
        """For a probability: what a run gets by ending in each state, and by never ending, if that is one number."""
        event = self.quantity
        assert isinstance(event, Event)
        verdict = event.endless_verdict
        if verdict is None:
            return None
        final = event.at_rest(event.product.stages[-1]).view(np.int8) * np.int8(self.sign)
        return final.astype(float), self.sign * verdict + 0.0

    def size(self, figure: float) -> float:
        """What an error in this figure is relative to."""
        return min(abs(figure), abs(1 - abs(figure))) if isinstance(self.quantity, Event) else abs(figure)


def value_under(criterion: Criterion) -> Objective:
    return Objective(1, Average() if isinstance(criterion, LongRunAverage) else Total())


@dataclass(frozen=True)
class Lagrangian:
    """An objective, if any, plus each constrained one times its multiplier."""

    objective: Objective | None
    multipliers: Sequence[tuple[float, Objective]] = ()

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        weighted = [(1.0, self.objective), *self.multipliers]
        return tuple((weight * each.sign, each.quantity) for weight, each in weighted if weight and each)

    @property
    def totals(self) -> tuple[tuple[float, Total], ...]:
        return tuple((weight, quantity) for weight, quantity in self.terms if isinstance(quantity, Total))

    @property
    def averages(self) -> tuple[tuple[float, Average], ...]:
        return tuple((weight, quantity) for weight, quantity in self.terms if isinstance(quantity, Average))

    @property
    def events(self) -> tuple[tuple[float, Event], ...]:
        return tuple((weight, quantity) for weight, quantity in self.terms if isinstance(quantity, Event))

"""The quantities that a run has an expectation of. Each is linear in the policy, which is what lets plans mix."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdplang.logic import Product, ProductAutomaton, Stage
from mdplang.mdp import Bools, Floats, Mdp


@dataclass(frozen=True)
class Total:
    """The total of the rewards or of a cost account, discounted if the model is."""

    account: str | None = None
    unsigned: bool = False  # every amount counts as positive

    def amounts(self, mdp: Mdp) -> Floats:
        amounts = mdp.accounts[self.account]
        return np.abs(amounts) if self.unsigned else amounts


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
        """Whether it happens on a run that keeps returning to each state."""
        return self.automaton.for_ever(self.which, self.product.memory) == self.verdict

    @cached_property
    def in_the_end(self) -> Bools:
        """Whichever of the two applies to each state of the last stage."""
        return np.where(self.product.ends, self.at_rest(self.product.stages[-1]), self.for_ever)


class _Complement(Event):
    def __init__(self, event: Event) -> None:
        super().__init__(event.product, event.automaton, event.which, not event.verdict)
        self.complement = event

    def find_at_rest(self, stage: Stage) -> Bools:
        return self.resting(stage) & ~self.complement.at_rest(stage)


Quantity = Total | Event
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

    def size(self, figure: float) -> float:
        """What an error in this figure is relative to."""
        return min(abs(figure), abs(1 - abs(figure))) if isinstance(self.quantity, Event) else abs(figure)


VALUE = Objective(1, Total())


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
    def events(self) -> tuple[tuple[float, Event], ...]:
        return tuple((weight, quantity) for weight, quantity in self.terms if isinstance(quantity, Event))

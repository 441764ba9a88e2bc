"""What a plan really earns. It sees the plan alone, never the values that led to it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mdplang.logic import Product, Stage
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.graph import end_components, reachable
from mdplang.planning.score.figures import UNKNOWN, Earning, Event, Interval, Quantity, expectation
from mdplang.policy.plan import Plan
from mdplang.solve import evaluate
from mdplang.solve.induction_forward import Passage, push_forward
from mdplang.solve.threads import together


class Run:
    """Steps forward while the plan or the product still changes, then solves the Markov chain that is left."""

    def __init__(self, product: Product, plan: Plan, at_least: int = 0) -> None:
        self.product, self.plan = product, plan
        horizon = product.tail.horizon
        self.steps = max(product.stages[-1].begins, plan.settles, at_least) if horizon is None else horizon
        self.passages: list[tuple[Stage, Passage]] = []
        mass = product.stages[0].mdp.start
        for stage, steps in product.stretches(self.steps):
            mdp = stage.mdp
            changes = plan.changes[:, plan.changes[1] < mdp.state_count]
            changes[2] = mdp.find_choices(changes[1], changes[2])
            passage = push_forward(mdp, _padded(mass, mdp), self._choices(mdp, steps.start), changes, steps)
            self.passages.append((stage, passage))
            mass = passage.mass
        self.mass = _padded(mass, product.tail)  # after those steps
        self._error = sum(passage.relative_error for _, passage in self.passages)
        self._known: dict[Quantity, tuple[float, Interval]] = {}

    @cached_property
    def chain(self) -> Mdp:
        """The rest of the run. States that it does not reach have no choice, nor has any after a horizon."""
        tail = self.product.tail
        choices = self._choices(tail, self.steps)
        used = np.zeros(tail.choice_count, np.bool_)
        used[choices[choices >= 0]] = tail.horizon is None
        start = self.mass / self.mass.sum() if self.mass.any() else tail.start
        return replace(tail.restrict(used & reachable(tail, self.mass > 0, used)[tail.owners]), start=start)

    @cached_property
    def reached(self) -> Bools:
        reached = self.mass > 0
        reached[self.chain.successors] = True
        return reached

    @cached_property
    def recurrent(self) -> Bools:
        """The states among which a run stays for ever."""
        return end_components(self.chain)[0] >= 0

    @cached_property
    def stranded(self) -> Indices:
        """States that the run can reach before it ends, but in which the plan takes no available action."""
        stops = [np.flatnonzero(passage.stopped) for _, passage in self.passages]
        if self.product.tail.horizon is None:
            stops.append(np.flatnonzero(self.reached & self.chain.terminal))
        states = np.concatenate([np.zeros(0, np.int32), *stops])
        return states[~self.product.ends[states]]

    @property
    def counts(self) -> bool:
        """With neither a discount nor a horizon, only a plan that surely ends has a value."""
        return not len(self.stranded) and (self.chain.discount < 1 or not self.recurrent.any())

    def expect(self, quantity: Quantity, precision: float) -> Interval:
        """To within `precision` times max(1, the figure), if that can be had."""
        if self._lacks(quantity, precision):
            figure = (
                self._total(quantity, precision) if isinstance(quantity, Earning) else self._chance(quantity, precision)
            )
            self._known[quantity] = precision, figure
        return self._known[quantity][1]

    def prepare(self, asked: Sequence[tuple[Quantity, float]]) -> None:
        """Work out these quantities side by side, each to its precision."""
        lacking = {quantity: precision for quantity, precision in asked if self._lacks(quantity, precision)}
        if len(lacking) > 1 and self.counts:
            together(self.chain, *(partial(self.expect, *each) for each in lacking.items()))

    def _lacks(self, quantity: Quantity, precision: float) -> bool:
        if quantity not in self._known:
            return True
        asked, figure = self._known[quantity]
        return asked > precision and not figure.within(precision)

    def _total(self, earning: Earning, precision: float) -> Interval:
        if not self.counts:
            return UNKNOWN
        early = [(passage.visits, earning.amounts(stage.mdp)) for stage, passage in self.passages]
        parts = [(1.0, expectation(visits, paid, paid, paid, self._error)) for visits, paid in early]
        late = earning.amounts(self.chain)
        if late.any():
            rest = evaluate(replace(self.chain, rewards=late), precision / 2)
            total = expectation(self.mass, rest.values, rest.lower, rest.upper, self._error)
            parts.append((self.chain.discount**self.steps, total))
        return Interval.combine(parts)

    def _chance(self, event: Event, precision: float) -> Interval:
        endless = self.recurrent.any()
        if len(self.stranded) or (endless and not event.watch.monitors[event.which].judges_endless_runs):
            return UNKNOWN
        early = [(passage.stopped, 1.0 * event.at_rest(stage)) for stage, passage in self.passages]
        chain = self.chain.restrict(~self.recurrent[self.chain.owners])
        final = np.where(self.recurrent, event.for_ever, event.at_rest(self.product.stages[-1]))
        late = final[self.reached & chain.terminal]
        verdicts = np.concatenate([late, *(happened[stopped > 0] for stopped, happened in early)])
        if verdicts.all() or not verdicts.any():
            return Interval.exactly(float(verdicts[0]))
        parts = [expectation(stopped, happened, happened, happened, self._error) for stopped, happened in early]
        if late.all() or not late.any() or not chain.choice_count:
            decided = np.where(chain.terminal, final, late.any()).astype(float)
            parts.append(expectation(self.mass, decided, decided, decided, self._error))
        else:
            chain = replace(chain, rewards=np.zeros(chain.choice_count), discount=1.0)
            rest = evaluate(chain, precision / 2, final=(final & self.reached).astype(float), absolute=True)
            parts.append(expectation(self.mass, rest.values, rest.lower, rest.upper, self._error))
        total = Interval.combine((1.0, part) for part in parts)
        return Interval(min(max(total.estimate, 0.0), 1.0), max(total.lower, 0.0), min(total.upper, 1.0))

    def _choices(self, mdp: Mdp, step: int) -> Indices:
        return mdp.find_choices(np.arange(mdp.state_count, dtype=np.int32), self.plan.at(step)[: mdp.state_count])


def _padded(mass: Floats, mdp: Mdp) -> Floats:
    return np.pad(mass, (0, mdp.state_count - len(mass)))

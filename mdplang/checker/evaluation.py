"""Policy evaluation. It sees the plan alone, never the values that led to it."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from mdplang import work
from mdplang.checker.bellman import Bound, proven_lower, proven_upper
from mdplang.checker.induction import LEAST_MASS, Occupation, expectation, push_forward
from mdplang.interval import NEGLIGIBLE, ULP, UNKNOWN, Accuracy, Interval, refine
from mdplang.logic import Product, Stage
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.digraph import Digraph
from mdplang.mdp.threads import together
from mdplang.policy.plan import Plan
from mdplang.problem.objectives import Event, Objective, Quantity, Total

# From a Markov chain, the values of its terminal states and what it stands for, to an estimate and two bounds.
UntrustedSolver = Callable[[Mdp, Floats, Accuracy, Hashable], tuple[Floats, Bound | None, Bound | None]]

_MOST_CLASSES = 200  # recurrent ones that pay amounts of both signs
_ROUGH = Accuracy(1e-3, 0.25)


class PolicyEvaluation:
    """Steps forward while the plan or the product still changes, then bounds the Markov chain that is left."""

    def __init__(self, product: Product, plan: Plan, solver: UntrustedSolver) -> None:
        self.product, self.plan, self.solver = product, plan, solver
        horizon = product.tail.horizon
        self.steps = max(product.stages[-1].begins, plan.settles) if horizon is None else horizon
        self._known: dict[Quantity, tuple[Accuracy, Interval]] = {}

    @cached_property
    def occupations(self) -> list[tuple[Stage, Occupation]]:
        """Of those steps, by stage. Each error includes those before it."""
        found, mass, error = [], self.product.stages[0].mdp.start, 0.0
        for stage, steps in self.product.stretches(self.steps):
            mdp, changes = stage.mdp, self.plan.changes
            changes = changes[:, slice(*np.searchsorted(changes[0], [steps.start, steps.stop]))]
            changes = changes[:, changes[1] < mdp.state_count]
            changes[2] = mdp.find_choices(changes[1], changes[2])
            occupation = push_forward(mdp, _padded(mass, mdp), self._choices(mdp, steps.start), changes, steps)
            mass, error = occupation.mass, error + occupation.relative_error
            found.append((stage, replace(occupation, relative_error=error)))
        return found

    @cached_property
    def mass(self) -> Floats:
        """Where the run is after those steps."""
        last = self.occupations[-1][1].mass if self.occupations else self.product.stages[0].mdp.start
        return _padded(last, self.product.tail)

    @cached_property
    def chain(self) -> Mdp:
        """The rest of the run. States that it does not reach have no choice, nor has any after a horizon."""
        tail = self.product.tail
        work.spend(10 * len(tail.successors) + 500_000)
        used = tail.taken_by(self._choices(tail, self.steps)) & (tail.horizon is None)
        start = self.mass / self.mass.sum() if self.mass.any() else tail.start
        return replace(tail.restrict(used & graph.reachable(tail, self.mass > 0, used)[tail.owners]), start=start)

    @cached_property
    def reached(self) -> Bools:
        reached = self.mass > 0
        reached[self.chain.successors] = True
        return reached

    @cached_property
    def recurrent(self) -> Bools:
        """The states among which a run stays for ever."""
        return graph.recurrent_classes(self.chain) >= 0

    @cached_property
    def stranded(self) -> Indices:
        """States that the run can reach before it ends, but in which the plan takes no available action."""
        stops = [stops for _, _, stops in self._stops]
        if self.product.tail.horizon is None:
            stops.append(np.flatnonzero(self.reached & self.chain.terminal))
        states = np.concatenate([np.zeros(0, np.int32), *stops])
        return states[~self.product.ends[states]]

    @property
    def is_proper(self) -> bool:
        return not len(self.stranded) and not self.recurrent.any()

    @property
    def puts_off(self) -> bool:
        """Whether it still changes its actions when the discount has all but hidden the rewards."""
        tail = self.product.tail
        return tail.horizon is None and self.steps > self.product.stages[-1].begins and tail.discount**self.steps < 1e-4

    def can_happen(self, event: Event) -> bool:
        """Decided on the graph."""
        if any(event.at_rest(stage)[stops].any() for stage, _, stops in self._stops):
            return True
        return bool(self._verdicts(event)[self.reached & (self.chain.terminal | self.recurrent)].any())

    def expect(self, quantity: Quantity, accuracy: Accuracy) -> Interval:
        """As closely as is asked, if that can be had."""
        if self._lacks(quantity, accuracy):
            if len(self.stranded):
                return UNKNOWN
            figure = (
                self._total(quantity, accuracy) if isinstance(quantity, Total) else self._chance(quantity, accuracy)
            )
            _, earlier = self._known.get(quantity, (None, UNKNOWN))
            self._known[quantity] = accuracy, earlier if earlier.width < figure.width else figure
        return self._known[quantity][1]

    def prepare(self, asked: Sequence[tuple[Quantity, Accuracy]]) -> None:
        """Work out these quantities side by side."""
        lacking = {quantity: accuracy for quantity, accuracy in asked if self._lacks(quantity, accuracy)}
        if len(lacking) > 1 and self.is_proper:
            together(self.chain, *(partial(self.expect, *each) for each in lacking.items()))

    def _lacks(self, quantity: Quantity, accuracy: Accuracy) -> bool:
        if quantity not in self._known:
            return True
        asked, figure = self._known[quantity]
        return not asked.implies(accuracy) and not figure.meets(accuracy)

    def _total(self, total: Total, accuracy: Accuracy) -> Interval:
        chain, late = self.chain, total.amounts(self.chain)
        if chain.discount == 1 and self.recurrent.any():
            if late[self.recurrent[chain.owners]].any():
                return self._endless_total(total)
            chain, late = self._absorbing, late[~self.recurrent[chain.owners]]
        early = [(occupation, total.amounts(stage.mdp)) for stage, occupation in self.occupations]
        parts = [(1.0, expectation(each.visits, paid, paid, paid, each.relative_error)) for each, paid in early]
        if late.any():
            weight = max(chain.discount**self.steps, LEAST_MASS)
            before = Interval.combine(parts).least_size
            wanted = Accuracy(accuracy.allowance(before), accuracy.relative).times(0.5).per(weight)
            ends = np.array([min(late.min(), 0.0), max(late.max(), 0.0)])
            extent = ends * 2 / (1 - chain.discount) if chain.discount < 1 else np.array([-np.inf, np.inf])
            rest = self._rest(total, replace(chain, rewards=late), np.zeros(chain.state_count), extent, wanted)
            parts.append(
                (weight, rest if weight > LEAST_MASS else Interval(0.0, min(rest.lower, 0), max(rest.upper, 0)))
            )
        figure, paid = Interval.combine(parts), [(each.visits > 0, paid) for each, paid in early] + [(True, late)]
        if figure.least_size:
            return figure
        loses, earns = (any((used & (sign * amounts > 0)).any() for used, amounts in paid) for sign in (-1, 1))
        return figure.clipped(-math.inf if loses else 0.0, math.inf if earns else 0.0)

    def _endless_total(self, total: Total) -> Interval:
        """It is infinite if every recurrent class that pays at all drifts the same way."""
        chain, amounts = self.chain, total.amounts(self.chain)
        classes = graph.recurrent_classes(chain)[chain.owners]
        rising, falling = (set(classes[(classes >= 0) & (sign * amounts > 0)].tolist()) for sign in (1, -1))
        if len(mixed := rising & falling) > _MOST_CLASSES:
            return UNKNOWN
        for number in mixed:
            drift = cycle_drift(chain.restrict(classes == number), total, self.solver)
            if not drift.least_size:
                return UNKNOWN
            (falling if drift.lower > 0 else rising).remove(number)
        return UNKNOWN if rising and falling else Interval.exactly(math.inf if rising else -math.inf)

    def _chance(self, event: Event, accuracy: Accuracy) -> Interval:
        if self.recurrent.any() and not event.monitor.judges_endless_runs:
            return UNKNOWN
        early = [
            (each.stopped[stops], 1.0 * event.at_rest(stage)[stops], each.relative_error)
            for stage, each, stops in self._stops
        ]
        chain, verdicts = self._absorbing, self._verdicts(event)
        possible = np.concatenate([verdicts[self.reached & chain.terminal], *(happened for _, happened, _ in early)])
        if possible.all() or not possible.any():
            return Interval.exactly(float(possible[0]))
        parts = [expectation(mass, happened, happened, happened, error) for mass, happened, error in early]
        # Where only one verdict can follow, the graph gives it, however long the run takes.
        may, may_not = (self._predecessors.depths(chain.terminal & each) >= 0 for each in (verdicts, ~verdicts))
        chain = replace(chain, rewards=np.zeros(chain.choice_count), discount=1.0, costs={})
        chain = chain.restrict((may & may_not)[chain.owners])
        wanted = Accuracy(accuracy.allowance(sum(part.lower for part in parts)), accuracy.relative).times(0.5)
        parts.append(self._rest(event, chain, 1.0 * (may & self.reached), np.array([0.0, 1.0]), wanted))
        return Interval.combine((1.0, part) for part in parts).clipped(0.0, 1.0)

    def _rest(self, quantity: Quantity, chain: Mdp, final: Floats, extent: Floats, accuracy: Accuracy) -> Interval:
        """What the runs still going get from the chain, whose values are known to lie within the extent."""
        going = float(self.mass[~chain.terminal].sum())
        lower, upper = (np.where(chain.terminal, final, end) for end in extent)
        estimates = np.where(chain.terminal, final, 0.0)
        if going > 0 and not going * np.ptp(extent) <= accuracy.absolute / 100:
            estimates, below, above = self.solver(chain, final, accuracy.per(float(self.mass.sum())), quantity)
            lower = np.maximum(lower, proven_lower(below, chain, final))
            upper = np.minimum(upper, proven_upper(above, chain, final))
        error = self.occupations[-1][1].relative_error + self.steps * ULP if self.occupations else 0.0
        return expectation(self.mass, np.fmin(np.fmax(estimates, lower), upper), lower, upper, error)

    @cached_property
    def _stops(self) -> list[tuple[Stage, Occupation, Indices]]:
        return [(stage, each, np.flatnonzero(each.stopped > 0)) for stage, each in self.occupations]

    @cached_property
    def _predecessors(self) -> Digraph:
        return Digraph.of(self._absorbing).reverse()

    @cached_property
    def _absorbing(self) -> Mdp:
        return self.chain.restrict(~self.recurrent[self.chain.owners])

    def _verdicts(self, event: Event) -> Bools:
        return np.where(self.recurrent, event.for_ever, event.at_rest(self.product.stages[-1]))

    def _choices(self, mdp: Mdp, step: int) -> Indices:
        return mdp.find_choices(np.arange(mdp.state_count, dtype=np.int32), self.plan.at(step)[: mdp.state_count])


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

    def roughly(self, total: Total) -> Interval:
        return refine(partial(self.expect, Objective(1, total)), _ROUGH)

    def cancelled(self, objective: Objective) -> float:
        """No more than the lesser of what a sum of costs gains and loses; 0 where either is endless."""
        total = objective.quantity
        if not isinstance(total, Total) or not total.has_both_signs(self.product):
            return 0.0
        parts = [self.roughly(Total(total.weights, part=sign)).lower for sign in (1, -1)]
        return max(min(parts), 0.0) if max(parts) < math.inf else 0.0

    def floor(self, objective: Objective, may_be_zero: bool = False) -> float:
        """The size that an error is relative to when a total cancels or vanishes.

        It is the total with every amount counted as positive or, if that is 0, the smallest amount; and at most 1,
        or for costs a thousandth of that total if this is more.
        An optimum that may be 0 and is approached by putting a payment off counts as one in which nothing is paid.
        """
        total = objective.quantity
        if not isinstance(total, Total):
            return NEGLIGIBLE
        unsigned = replace(total, unsigned=True)
        gross = self.roughly(unsigned)
        if gross.upper > 0 and not (may_be_zero and any(plan.puts_off for plan in self.plans)):
            return cost_floor(gross.lower) if objective.is_cost else min(1.0, max(gross.lower, NEGLIGIBLE))
        amounts = np.concatenate([unsigned.amounts(stage.mdp) for stage in self.product.stages])
        return max(min(1.0, gross.lower), float(amounts[amounts > 0].min(initial=1.0)))


def cost_floor(gross: float) -> float:
    return max(min(1.0, gross), 1e-3 * gross if gross < math.inf else 0.0, NEGLIGIBLE)


def cycle_drift(loop: Mdp, total: Total, solver: UntrustedSolver) -> Interval:
    """Errors add up over endless cycles, so a sum of accounts is rounded down for one bound and up for the other."""
    if len(total.weights or ()) < 2:
        return cycle_total(loop, total.amounts(loop), solver)
    least, most = (cycle_total(loop, replace(total, rounded=way).amounts(loop), solver) for way in (-1, 1))
    return Interval((least.estimate + most.estimate) / 2, least.lower, most.upper)


def cycle_total(loop: Mdp, amounts: Floats, solver: UntrustedSolver) -> Interval:
    """What a recurrent class pays between two visits to its first state. `loop` has its choices, and no others."""
    if not amounts.any():
        return Interval.exactly(0.0)
    anchor, returned = int(loop.owners[0]), loop.state_count
    opened = replace(
        loop,
        first_choice=np.append(loop.first_choice, loop.first_choice[-1]),
        successors=np.where(loop.successors == anchor, np.int32(returned), loop.successors),
        rewards=amounts,
        start=(np.arange(returned + 1) == anchor) * 1.0,
        discount=1.0,
    )
    final = np.zeros(returned + 1)
    values, below, above = solver(opened, final, Accuracy(1e-12 * float(np.abs(amounts).max()), 1e-12), "a cycle")
    lower, upper = proven_lower(below, opened, final), proven_upper(above, opened, final)
    return Interval(float(values[anchor]), float(lower[anchor]), float(upper[anchor]))


def _padded(mass: Floats, mdp: Mdp) -> Floats:
    return np.pad(mass, (0, mdp.state_count - len(mass)))

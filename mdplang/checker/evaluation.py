"""Policy evaluation. It sees the plan alone, never the values that led to it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from mdplang import work
from mdplang.checker.bellman import proven_lower, proven_upper
from mdplang.checker.components import Components, Marking
from mdplang.checker.cycles import MOST_CLASSES, UntrustedSolver, class_gains, cycle_drift
from mdplang.checker.gains import raised
from mdplang.checker.induction import LEAST_MASS, Occupation, at_start, expectation, push_forward
from mdplang.interval import ULP, UNKNOWN, Accuracy, Interval
from mdplang.logic import Product, ProductAutomaton, Stage
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.digraph import Digraph
from mdplang.mdp.threads import together
from mdplang.policy.chain import InducedChain
from mdplang.policy.plan import Plan, actions_of
from mdplang.problem.objectives import Average, Event, Objective, Quantity, Total


class PolicyEvaluation:
    """Steps forward while the plan or the product still changes, then bounds the Markov chain that is left."""

    def __init__(self, product: Product, plan: Plan, solver: UntrustedSolver) -> None:
        self.product, self.plan, self.solver = product, plan, solver
        horizon = product.tail.horizon
        self.steps = max(product.stages[-1].begins, plan.settles) if horizon is None else horizon
        self._known: dict[Quantity, tuple[Accuracy, Interval]] = {}
        self._learnt: dict[Quantity, Interval] = {}
        self._classes: dict[ProductAutomaton | None, Components] = {}

    @property
    def start(self) -> Floats:
        """(modes, states) the distribution at step 0."""
        return np.pad(self.product.stages[0].mdp.start[None], ((0, self.plan.mode_count - 1), (0, 0)))

    @cached_property
    def occupations(self) -> list[tuple[Stage, Occupation]]:
        """Of those steps, by stage. Each error includes those before it."""
        found, mass, error = [], self.start, 0.0
        for stage, steps in self.product.stretches(self.steps):
            occupation = push_forward(stage.mdp, self.plan, mass, steps)
            mass, error = occupation.mass, error + occupation.relative_error
            found.append((stage, replace(occupation, relative_error=error)))
        return found

    @cached_property
    def induced(self) -> InducedChain:
        return InducedChain.of(self.product.tail, self.plan, self.steps)

    @cached_property
    def mass(self) -> Floats:
        """Where the run is after those steps, among the nodes of the chain."""
        last = self.occupations[-1][1].mass if self.occupations else self.start
        return self.induced.arriving(np.pad(last, ((0, 0), (0, self.product.tail.state_count - last.shape[1]))).ravel())

    @cached_property
    def chain(self) -> Mdp:
        """The rest of the run. Nodes that it does not reach have no choice, nor has any after a horizon."""
        work.spend(10 * len(self.product.tail.successors) + 500_000)
        chain = self.induced.mdp
        start = self.mass / self.mass.sum() if self.mass.any() else chain.start
        return replace(
            chain.restrict(graph.reachable(chain, self.mass > 0)[chain.owners] & (chain.horizon is None)), start=start
        )

    def classes(self, automaton: ProductAutomaton | None = None) -> Components:
        """The recurrent classes of the chain, with the marks of the automaton."""
        if automaton not in self._classes:
            chain, numbers = self.chain, self._class_numbers
            marking = Marking(chain, self.product, automaton, self.induced.states)
            self._classes[automaton] = Components(marking, numbers, (numbers >= 0)[chain.owners])
        return self._classes[automaton]

    def states_of(self, nodes: Bools) -> Bools:
        """Of the product."""
        states = np.zeros(self.product.tail.state_count, np.bool_)
        states[self.induced.states[nodes]] = True
        return states

    @cached_property
    def reached(self) -> Bools:
        """The states of the product that the chain reaches."""
        return self.states_of(self._reached)

    @cached_property
    def recurrent(self) -> Bools:
        """The nodes among which a run stays for ever."""
        return self._class_numbers >= 0

    @cached_property
    def stranded(self) -> Indices:
        """States that the run can reach before it ends, but in which the plan takes no available action."""
        stops = [stops for _, _, stops in self._stops]
        if self.product.tail.horizon is None:
            stops.append(self.induced.states[self._reached & self.chain.terminal])
        states = np.concatenate([np.zeros(0, np.int32), *stops])
        return states[~self.product.ends[states]]

    @property
    def is_proper(self) -> bool:
        return not len(self.stranded) and not self.recurrent.any()

    @property
    def puts_off(self) -> bool:
        """Whether it does what it must only when the discount has all but hidden the rewards, or hardly ever."""
        tail, controller = self.product.tail, self.plan.controller
        if controller and tail.discount == 1 and controller.chances.min(initial=1.0) < 1e-4:
            return True
        return tail.horizon is None and self.steps > self.product.stages[-1].begins and tail.discount**self.steps < 1e-4

    def can_happen(self, event: Event) -> bool:
        """Decided on the graph, unless proven bounds tell."""
        if event in self._learnt and (self._learnt[event].lower > 0 or self._learnt[event].upper == 0):
            return self._learnt[event].lower > 0
        if any(event.at_rest(stage)[stops].any() for stage, _, stops in self._stops):
            return True
        if self.recurrent.any() and not event.monitor.judges_endless_runs:
            return True
        return bool(self.verdicts(event)[self._reached & (self.chain.terminal | self.recurrent)].any())

    def verdicts(self, event: Event) -> Bools:
        """For each node in which the chain ends, or stays."""
        classes = self.classes(event.automaton)
        return classes.states_in(classes.verdicts(event)) | event.at_rest(self.product.stages[-1])[self.induced.states]

    def learn(self, quantity: Quantity, figure: Interval) -> None:
        """Bounds that the checker has proven for this plan in another way."""
        self._learnt[quantity] = figure
        if isinstance(quantity, Event):
            self._learnt[quantity.complement] = figure.complement()

    def expect(self, quantity: Quantity, accuracy: Accuracy) -> Interval:
        """As closely as is asked, if that can be had."""
        if (learnt := self.recall(quantity)) and learnt.meets(accuracy):
            return learnt
        if self._lacks(quantity, accuracy):
            at_once = self._chance_at_once(quantity, accuracy) if isinstance(quantity, Event) else None
            if not at_once and len(self.stranded):
                return UNKNOWN
            match quantity:
                case _ if at_once:
                    figure = at_once
                case Total():
                    figure = self._total(quantity, accuracy)
                case Average():
                    figure = self._average(quantity, accuracy)
                case _:
                    assert isinstance(quantity, Event)
                    figure = self._chance(quantity, accuracy)
            _, earlier = self._known.get(quantity, (None, UNKNOWN))
            self._known[quantity] = accuracy, earlier if earlier.width < figure.width else figure
        return self._known[quantity][1]

    def prepare(self, asked: Sequence[tuple[Quantity, Accuracy]]) -> None:
        """Work out these quantities side by side."""
        lacking = {quantity: accuracy for quantity, accuracy in asked if self._lacks(quantity, accuracy)}
        if len(lacking) > 1 and self.is_proper:
            together(self.chain, *(partial(self.expect, *each) for each in lacking.items()))

    def recall(self, quantity: Quantity) -> Interval | None:
        """What was learnt of it. An account may be a copy of the rewards, or of their negative."""
        if quantity not in self._learnt and isinstance(quantity, Total) and (value := self._learnt.get(Total())):
            return next(map(value.times, quantity.signs_as_rewards(self.product.tail)), None)
        return self._learnt.get(quantity)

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
        classes = self._class_numbers[chain.owners]
        rising, falling = (set(classes[(classes >= 0) & (sign * amounts > 0)].tolist()) for sign in (1, -1))
        if len(mixed := rising & falling) > MOST_CLASSES:
            return UNKNOWN
        for number in mixed:
            drift = cycle_drift(chain.restrict(classes == number), total, self.solver)
            if not drift.least_size:
                return UNKNOWN
            (falling if drift.lower > 0 else rising).remove(number)
        return UNKNOWN if rising and falling else Interval.exactly(math.inf if rising else -math.inf)

    def _average(self, average: Average, accuracy: Accuracy) -> Interval:
        """The gain of each recurrent class and the value of each end, weighted by the chance of getting there."""
        if average.is_nothing(self.product):
            return Interval.exactly(0.0)
        resting, classes, chain = average.at_rest(self.product), self.classes(), self._absorbing
        ends = np.array([resting, -raised(-resting), raised(resting)])
        early = [(each.stopped[stops], ends[:, stops], each.relative_error) for _, each, stops in self._stops]
        finals = ends[:, self.induced.states] * (self._reached & chain.terminal)
        if classes.count:
            gains = class_gains(classes, average.amounts(classes.mdp), self.solver, accuracy.times(1 / 4), average)
            finals[:, self.recurrent] = gains[:, classes.numbers[self.recurrent]]
        possible = np.hstack([finals[:, self._reached & chain.terminal], *(values for _, values, _ in early)])
        extent = Interval(float(possible[0, 0]), float(possible[1].min()), float(possible[2].max()))
        if possible.shape[1] == np.count_nonzero(self.recurrent) * (classes.count == 1) or extent.meets(accuracy):
            return extent
        chain = chain.unpaid()
        reach, wanted = np.array([min(extent.lower, 0.0), max(extent.upper, 0.0)]), accuracy.times(1 / 4)
        low, high = (self._rest(average, chain, final, reach, wanted) for final in finals[1:])
        parts = [expectation(mass, mid, least, most, error) for mass, (mid, least, most), error in early]
        parts.append(Interval((low.estimate + high.estimate) / 2, low.lower, high.upper))
        return Interval.combine((1.0, part) for part in parts).clipped(*extent.bounds)

    def _chance_at_once(self, event: Event, accuracy: Accuracy) -> Interval | None:
        """Where the plan has no say, and endless runs all have one verdict, the chain need not be taken apart."""
        chain = self.product.tail
        worths = not self.steps and chain.is_chain and Objective(1, event).worths()
        if not worths or chain.horizon or self.plan.controller or not np.array_equal(self.product.ends, chain.terminal):
            return None
        if (self.plan.first != actions_of(chain, chain.first_choices))[~chain.terminal].any():
            return None
        if chain.discount < 1 or chain.rewards.any():
            chain = chain.unpaid()
        for below, above in self.solver.with_endless_runs(chain, *worths, accuracy):
            lower, upper = proven_lower(below, chain, *worths), proven_upper(above, chain, *worths)
            if (figure := at_start(chain, lower, upper).clipped(0.0, 1.0)).meets(accuracy):
                return figure
        return None

    def _chance(self, event: Event, accuracy: Accuracy) -> Interval:
        if self.recurrent.any() and not event.monitor.judges_endless_runs:
            return UNKNOWN
        early = [
            (each.stopped[stops], 1.0 * event.at_rest(stage)[stops], each.relative_error)
            for stage, each, stops in self._stops
        ]
        chain, verdicts = self._absorbing, self.verdicts(event)
        possible = np.concatenate([verdicts[self._reached & chain.terminal], *(happened for _, happened, _ in early)])
        if possible.all() or not possible.any():
            return Interval.exactly(float(possible[0]))
        parts = [expectation(mass, happened, happened, happened, error) for mass, happened, error in early]
        # Where only one verdict can follow, the graph gives it, however long the run takes.
        may, may_not = (self._predecessors.depths(chain.terminal & each) >= 0 for each in (verdicts, ~verdicts))
        chain = chain.unpaid()
        chain = chain.restrict((may & may_not)[chain.owners])
        wanted = Accuracy(accuracy.allowance(sum(part.lower for part in parts)), accuracy.relative).times(0.5)
        parts.append(self._rest(event, chain, 1.0 * (may & self._reached), np.array([0.0, 1.0]), wanted))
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

    @cached_property
    def _reached(self) -> Bools:
        reached = self.mass > 0
        reached[self.chain.successors] = True
        return reached

    @cached_property
    def _class_numbers(self) -> Indices:
        return graph.recurrent_classes(self.chain)

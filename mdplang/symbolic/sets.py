"""Reachability, and weak, strong and strong-cyclic plans, as fixed points (Cimatti, Roveri and Traverso, 1998)."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import cached_property, reduce
from itertools import count

import numpy as np

from mdplang import progress
from mdplang.diagnostics import LimitError, SpecError, fault
from mdplang.diagrams import Diagram, Semiring
from mdplang.dynamics import Dynamics
from mdplang.language import ir
from mdplang.language.evaluate import evaluate
from mdplang.limits import limits_moved
from mdplang.mdp import Indices
from mdplang.symbolic.execution import Fault
from mdplang.symbolic.model import Rule, SymbolicModel
from mdplang.variables import show_state

_MOST_OUTCOMES = 100_000  # of a step that is run again to word its fault

Choices = Sequence[Diagram]  # for each rule, a set of states and actions


class StateSpace:
    """The reachable states, as far as the slots go that can affect a fault, the end of a run or what is observed."""

    def __init__(self, model: SymbolicModel, observed: Sequence[Diagram]) -> None:
        """Raises the fault that building would meet."""
        self.model, self._manager = model, model.manager
        faults = [model.where(model.terminal_faults), model.stuck]
        faults += [model.where(rule.faults).exists(rule.levels).without(model.terminal) for rule in model.rules]
        self._faulty = self._manager.union(faults)
        self.ended = model.terminal | self._faulty  # past a horizon, a state with a fault only has no actions
        self.slots = model.influencing([self.ended, self._faulty, *(rule.guard for rule in model.rules), *observed])
        if model.start.faults:
            self._raise(model.start, model.start.faults, self._manager.one)
        self.starts = self._starts(self.slots)
        self.reachable = self._closure(self.slots)
        if faulty := self.met(self._faulty, acting=True):
            self._raise_in(faulty)
        self.going = self.reachable.without(self.ended)
        self.choices: Choices = [self.going & rule.guard for rule in model.rules]

    @cached_property
    def whole(self) -> Diagram:
        """The reachable states over all slots."""
        slots = frozenset(self.model.encoding.slots)
        return self.reachable if self.slots == slots else self._closure(slots)

    def size_of(self, states: Diagram, slots: Collection[int]) -> int:
        return states.frozen.counts(sorted(self.model.encoding.levels(slots))).get(1.0, 0)

    def met(self, states: Diagram, acting: bool) -> Diagram:
        """Some of these that a run can be in, or act in, within the horizon. Empty only if there are none."""
        if (horizon := self.model.program.horizon) is None or not (states := states & self.reachable):
            return states & self.reachable
        layers = self.layers(self.starts, None, horizon + (not acting))
        return next(filter(None, (layer & states for layer in layers)), self._manager.zero)

    def layers(self, starts: Diagram, choices: Choices | None, most: int | None) -> Iterator[Diagram]:
        """The states that are first reached at each step, for at most so many."""
        layer = seen = starts
        for _ in count() if most is None else range(most):
            if not layer:
                return
            yield layer
            layer = self.successors(layer, choices).without(seen)
            seen |= layer

    def successors(self, states: Diagram, choices: Choices | None = None) -> Diagram:
        going, rules = states.without(self.ended), self.model.rules
        pairs = zip(rules, choices or [rule.guard for rule in rules], strict=True)
        return self._manager.union(self.image(rule, going & kept) for rule, kept in pairs)

    def image(self, rule: Rule, pairs: Diagram, slots: frozenset[int] | None = None) -> Diagram:
        return pairs and rule.network(Semiring.BOOLEANS, slots or self.slots).image(pairs, rule.levels)

    def regress(self, later: Diagram, semiring: Semiring, rules: Sequence[int] | None = None) -> Iterator[Diagram]:
        """For each rule, or for those at these positions."""
        frozen, own = later.frozen, self.model.rules if rules is None else [self.model.rules[each] for each in rules]
        support = frozen.support
        return (rule.network(semiring, self.slots).regress(frozen, support) for rule in own)

    def may_enter(self, targets: Diagram, choices: Choices) -> Choices:
        found, used = list(choices), [place for place, kept in enumerate(choices) if kept]
        for place, entering in zip(used, self.regress(targets, Semiring.BOOLEANS, used), strict=True):
            found[place] &= entering
        return found

    def must_enter(self, targets: Diagram, choices: Choices) -> Choices:
        missing = self.may_enter(self.reachable.without(targets), choices)
        return [kept.without(each) for kept, each in zip(choices, missing, strict=True)]

    def owning(self, choices: Choices) -> Diagram:
        return self._manager.union(
            each.exists(rule.levels) for rule, each in zip(self.model.rules, choices, strict=True)
        )

    def reaching(self, targets: Diagram, choices: Choices) -> Diagram:
        """The states from which a target can be reached. From the others, the probability is 0."""
        rules = self.model.rules

        def entering(place: int, region: Diagram) -> Diagram:
            if not (kept := choices[place].without(region)):
                return kept
            return next(self.regress(region, Semiring.BOOLEANS, [place])).exists(rules[place].levels, within=kept)

        return _chained(targets, len(rules), entering)

    def weak_plan(self, targets: Diagram, choices: Choices) -> Choices:
        """The choices that are likeliest to lead a step nearer. Any chance would do, but runs could take for ages."""
        region, plan, rules = targets, [self._manager.zero] * len(choices), self.model.rules
        for layer, fresh in self._backward_layers(targets, choices, is_strong=False):
            chances = [kept * each for kept, each in zip(fresh, self.regress(region, Semiring.REALS), strict=True)]
            pairs = zip(rules, chances, strict=True)
            best = reduce(
                Diagram.maximum, (layer.sum_product(each, rule.levels, Semiring.MAXIMUM) for rule, each in pairs)
            )
            plan = [old | new & each.equals(best) for old, new, each in zip(plan, fresh, chances, strict=True)]
            region |= layer
        return plan

    def strong_distances(self, targets: Diagram, choices: Choices) -> Diagram:
        """The steps of a shortest strong plan, which reaches a target whatever the outcomes. Infinite if none does."""
        distances = targets.choose(0, np.inf)
        for steps, (layer, _) in enumerate(self._backward_layers(targets, choices, is_strong=True), 1):
            distances = layer.choose(steps, distances)
        return distances

    def strong_cyclic(self, targets: Diagram, choices: Choices) -> tuple[Diagram, Choices]:
        """The states with probability 1, and the choices that keep to them. A weak plan of those is strong-cyclic."""
        region = self.reachable
        while (hopeful := self.reaching(targets, choices)) is not region:
            region, choices = hopeful, self.must_enter(hopeful, [each & hopeful for each in choices])
        return region, choices

    def lingering(self, region: Diagram, choices: Choices) -> tuple[Diagram, Choices]:
        """The states from which some policy stays in the region for ever, and the choices by which it does."""
        while True:
            choices = self.must_enter(region, [each & region for each in choices])
            if (staying := self.owning(choices)) is region:
                return region, choices
            region = staying

    def example(self, pairs: Diagram, rule: Rule | None = None) -> tuple[list[int], int]:
        """A row and an action's number."""
        frozen, bits = pairs.frozen, len(rule.levels) if rule else 0
        leaf: Indices = np.flatnonzero(frozen.values)[:1]
        *row, position = self.model.encoding.examples(frozen, leaf, self.slots, bits)[0].tolist()
        return row, int(rule.numbers[min(position, len(rule.numbers) - 1)]) if rule else ir.NO_ACTION

    def verify(self, expr: ir.Expr, faults: Sequence[Fault], rule: Rule | None) -> None:
        """Raises the fault of an expression that is observed, if a run can meet it."""
        where = self.model.where(faults)
        where = where & rule.guard.without(self.ended) if rule else where
        if met := self.met(where.exists(rule.levels) if rule else where, acting=bool(rule)):
            row, action = self.example(where & met, rule)
            evaluate(expr, self.model.program.variables, [row], np.array([action]))
            raise self._unworded(faults, where & met, rule)

    def _backward_layers(
        self, targets: Diagram, choices: Choices, is_strong: bool
    ) -> Iterator[tuple[Diagram, Choices]]:
        region = layer = targets
        while layer:
            entering = self.must_enter(region, choices) if is_strong else self.may_enter(layer, choices)
            fresh = [each.without(region) for each in entering]
            region |= (layer := self.owning(fresh))
            yield layer, fresh

    def _starts(self, slots: frozenset[int]) -> Diagram:
        return self.model.start.network(Semiring.BOOLEANS, slots).image(self._manager.one, ())

    def _closure(self, slots: frozenset[int]) -> Diagram:
        rules = self.model.rules
        enabled = [rule.guard.without(self.ended) for rule in rules]
        with progress.task("Finding the reachable states"):
            return _chained(
                self._starts(slots),
                len(rules),
                lambda place, found: self.image(rules[place], found & enabled[place], slots),
            )

    def _raise_in(self, faulty: Diagram) -> None:
        model = self.model
        for rule in (each for each in model.rules if faulty.without(model.terminal) & model.where(each.faults)):
            self._raise(rule, rule.faults, faulty.without(model.terminal))
        self._raise(None, [*model.terminal_faults, Fault(model.stuck, None)], faulty)

    def _raise(self, rule: Rule | None, faults: Sequence[Fault], states: Diagram) -> None:
        """In the words of the step function."""
        where, dynamics = self.model.where(faults) & states, Dynamics(self.model.program)
        row, action = self.example(where, rule)
        with suppress(LimitError), limits_moved(outcomes=_MOST_OUTCOMES):
            if rule is self.model.start:
                dynamics.starts()
            elif action in dynamics.available(row):
                dynamics.outcomes(row, action)
        raise self._unworded(faults, where, rule)

    def _unworded(self, faults: Sequence[Fault], where: Diagram, rule: Rule | None) -> SpecError:
        program, first = self.model.program, next(each for each in faults if each.where & where)
        row, action = self.example(first.where & where, rule)
        place = "at the start" if rule is self.model.start else f"in the state {show_state(program.variables, row)}"
        place += f" under the action `{program.actions[action].name}`" if action != ir.NO_ACTION else ""
        hint = "`mdplang simulate`, or a smaller version of the spec, shows the numbers"
        return fault(f"this goes out of range or has no value, {place}", first.span, hint)


def _chained(found: Diagram, rules: int, more: Callable[[int, Diagram], Diagram]) -> Diagram:
    """A least fixed point. Each rule goes on from what the ones before it have found, in fewer rounds than layers."""
    done = [found.manager.zero] * rules
    while any(each is not found for each in done):
        for place in (place for place in range(rules) if done[place] is not found):
            done[place] = found
            found |= more(place, found)
    return found

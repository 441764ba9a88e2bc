"""A program as diagrams: for each rule, where it is available, what it pays, and the network of its step."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from functools import cached_property, reduce

import numpy as np

from mdplang import progress
from mdplang.diagrams import Diagram, Semiring
from mdplang.interval import CANCELLED
from mdplang.language import ir
from mdplang.language.traversal import deep_recursion
from mdplang.mdp.states import initial_row
from mdplang.symbolic.encoding import Encoding, UnsupportedError, bits_for
from mdplang.symbolic.execution import Execution, Fault
from mdplang.symbolic.network import Factor, Network, mean
from mdplang.symbolic.terms import Term, Terms


class SymbolicModel:
    """Its diagrams are over all codes, whether or not a run can reach them."""

    def __init__(self, program: ir.Program) -> None:
        if not program.rules:
            raise UnsupportedError.of("a model that came as arrays", None)
        program.actions.verify_listed()
        self.program, self.encoding = program, Encoding(program)
        self.manager = self.encoding.manager
        self.terms = Terms(self.manager)
        self.state = [
            Term(self.encoding.value(slot), (each.low, each.high)) for slot, each in enumerate(self.encoding.owners)
        ]
        self.terminal, self.terminal_faults = self.condition(program.terminal)
        numbers: dict[int, list[int]] = {}
        for number, action in enumerate(program.actions):
            numbers.setdefault(action.rule, []).append(number)
        self.rules: list[Rule] = []
        with progress.task("Building diagrams", len(numbers)) as update, deep_recursion():
            self.start = Rule(self, [ir.NO_ACTION], None)
            for which, own in numbers.items():
                self.rules.append(Rule(self, own, program.rules[which]))
                update(len(self.rules))
        self.terms.forget()

    def value(self, expr: ir.Expr, rule: Rule | None = None) -> tuple[Term, list[Fault]]:
        """In a state under the rule's actions, or once the run has ended there."""
        run = Execution(
            self.encoding, self.terms, self.state, rule.action if rule else self.terms.constant(ir.NO_ACTION)
        )
        with deep_recursion():
            return run.value(expr), run.faults

    def condition(self, expr: ir.Expr, rule: Rule | None = None) -> tuple[Diagram, list[Fault]]:
        """It is false where it has a fault."""
        term, faults = self.value(expr, rule)
        return term.diagram.without(self.where(faults)), faults

    def where(self, faults: Iterable[Fault]) -> Diagram:
        return self.manager.union(each.where for each in faults)

    @cached_property
    def stuck(self) -> Diagram:
        """The states that are not terminal, but have no action."""
        return ~self.manager.union([self.terminal, *(rule.available for rule in self.rules)])

    def influencing(self, diagrams: Iterable[Diagram]) -> frozenset[int]:
        """The slots on which these can ever come to depend: their cone of influence."""
        slots = self.encoding.slots_of({level for each in diagrams for level in each.frozen.support})
        pending = list(slots)
        for slot in pending:
            for rule in self.rules:
                pending += (fresh := rule.parents(slot) - slots)
                slots |= fresh
        return frozenset(slots)


class Rule:
    """Its diagrams also read the action's position among `numbers`. The start is a rule from the initial values."""

    def __init__(self, model: SymbolicModel, numbers: Sequence[int], rule: ir.Rule | None) -> None:
        program, manager, terms = model.program, model.manager, model.terms
        self._model, self.numbers, self.levels = model, np.array(numbers, np.int32), range(bits_for(len(numbers)))
        self.action = self.by_action(numbers)
        state = model.state if rule else list(map(terms.constant, initial_row(program.variables)))
        run = Execution(model.encoding, terms, state, self.action)
        self.guard = manager.table(self.levels, np.arange(1 << len(self.levels)) < len(numbers))
        if rule:
            arguments = zip(*(program.actions[number].arguments for number in numbers), strict=True)
            run.locals = {
                local.number: self.by_action(each) for local, each in zip(rule.arguments, arguments, strict=True)
            }
            self.guard &= run.holds(rule.guard)
        guard_faults, run.faults = run.faults, []
        run.run((*program.before, *rule.body, *program.after) if rule else program.start)
        run.settle()
        self._draws, self._payments, self.assigned = run.draws, run.payments, run.assigned
        following = run.changed if rule else dict(enumerate(state)) | run.changed
        self._next = {
            slot: term.diagram
            for slot, term in sorted(following.items())
            if term.diagram is not model.state[slot].diagram and model.encoding.widths[slot]
        }
        self._networks: dict[tuple[Semiring, frozenset[int]], Network] = {}
        self._updates: dict[int, Factor] = {}
        self._weighed: dict[Semiring, list[Factor]] = {}
        step_faults = (
            each._replace(where=self.guard & self.mean(each.where, Semiring.BOOLEANS)) for each in run.faults
        )
        self.faults = [each for each in (*guard_faults, *step_faults) if each.where]

    def by_action(self, values: Sequence[int]) -> Term:
        positions = self._model.manager.table(self.levels, np.arange(len(values)))
        return self._model.terms.by_case(positions, [(each, 0.0) for each in values])

    @cached_property
    def available(self) -> Diagram:
        """The states in which the guard allows one of its actions."""
        return self.guard.exists(self.levels)

    @cached_property
    def random_bits(self) -> int:
        """Of its draws and of the slots that it may change. It is 0 if there is no draw."""
        drawn = sum(len(each.levels) for each in self._draws)
        return drawn and drawn + len(self._model.encoding.levels(self._next))

    def draws(self, semiring: Semiring) -> list[Factor]:
        if semiring not in self._weighed:
            weights = (self._model.terms.weights(each.chances, semiring) for each in self._draws)
            pairs = zip(self._draws, weights, strict=True)
            self._weighed[semiring] = [Factor(tuple(draw.levels), own) for draw, own in pairs if draw.levels]
        return self._weighed[semiring]

    def updates(self, slots: Collection[int]) -> list[Factor]:
        """Of those of these slots that it may change."""
        return [self._update(slot) for slot in self._next if slot in slots]

    def network(self, semiring: Semiring, slots: frozenset[int]) -> Network:
        """For slots that include all that influence them."""
        if (semiring, slots) not in self._networks:
            network = Network(self._model.encoding, self.draws(semiring), self.updates(slots), semiring)
            self._networks[semiring, slots] = network
        return self._networks[semiring, slots]

    def mean(self, diagram: Diagram, semiring: Semiring) -> Diagram:
        return mean(self.draws(semiring), diagram, semiring)

    def parents(self, slot: int) -> set[int]:
        levels = set(self._next[slot].frozen.support) if slot in self._next else set()
        for draw in self.draws(Semiring.FIELD)[::-1] if levels else ():
            levels |= draw.support if not levels.isdisjoint(draw.levels) else set()
        return self._model.encoding.slots_of(levels) if levels else levels

    def paid(self, account: str | None, semiring: Semiring = Semiring.REALS) -> Diagram:
        """The expected reward, or cost. Floats that cancel come to 0."""
        weights = [self._model.terms.weights(term, semiring) for pay, term in self._payments if pay.account == account]
        zero = self._model.manager.zero
        total = reduce(lambda so_far, each: so_far.plus(self.mean(each, semiring), semiring), weights, zero)
        if semiring != Semiring.REALS:
            return total
        gross = sum((self.mean(abs(each), semiring) for each in weights), zero)
        return total.without(abs(total) < gross * CANCELLED)

    def paying(self) -> Iterable[tuple[ir.Pay, Diagram]]:
        """Each payment, with where it may be other than 0."""
        weights = self._model.terms.weights
        return ((pay, self.mean(weights(term, Semiring.BOOLEANS), Semiring.BOOLEANS)) for pay, term in self._payments)

    def _update(self, slot: int) -> Factor:
        if slot not in self._updates:
            encoding, manager = self._model.encoding, self._model.manager
            levels, codes = encoding.levels([slot], primed=True), self._next[slot] - float(encoding.lows[slot])
            bits = (codes.mapped(lambda each, shift=shift: each // 2**shift % 2) for shift in range(len(levels)))  # type: ignore[misc]
            agreeing = (bit.equals(manager.variable(level)) for bit, level in zip(bits, levels[::-1], strict=True))
            self._updates[slot] = Factor(tuple(levels), manager.intersection(agreeing), frozenset([slot]))
        return self._updates[slot]

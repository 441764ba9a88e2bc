"""Symbolic execution: one pass over a block gives each slot as a function of the state, the action and the draws."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple, assert_never

import numpy as np

from mdplang.diagnostics import Span
from mdplang.diagrams import Diagram
from mdplang.language import ir, walk
from mdplang.language.numbers import UndefinedError
from mdplang.symbolic import draws
from mdplang.symbolic.encoding import DRAW_LEVELS, MOST_BITS, Encoding, UnsupportedError, bits_for, slot_of
from mdplang.symbolic.terms import CASES, Exact, Term, Terms, amount
from mdplang.variables import Variable

_LARGEST_AMOUNT = 10**300


class Draw(NamedTuple):
    levels: range  # of its own variables
    chances: Term  # of their values, given the state, the action and earlier draws


class Fault(NamedTuple):
    where: Diagram
    span: Span | None


class Execution:
    """Nothing stops at a fault. It is noted, and some value in range stands for the missing one."""

    def __init__(self, encoding: Encoding, terms: Terms, state: Sequence[Term], action: Term) -> None:
        self._encoding, self._terms, self._manager, self._old, self._action = (
            encoding,
            terms,
            terms.manager,
            state,
            action,
        )
        self.changed: dict[int, Term] = {}  # by slot
        self.locals: dict[int, Term] = {}
        self.draws: list[Draw] = []
        self.payments: list[tuple[ir.Pay, Term]] = []
        self.faults: list[Fault] = []
        self.assigned: list[tuple[Variable, Term]] = []  # all the values that were ever stored
        self._path: list[Diagram] = []  # the conditions under which the present part runs
        self._coming: list[Sequence[ir.Statement]] = []
        self._levels_used = Counter[int]()  # in each band

    # Statements

    def run(self, block: Sequence[ir.Statement]) -> None:
        self._coming.append(block)
        for place, statement in enumerate(block):
            self._coming[-1] = block[place : place + 8]
            match statement:
                case ir.Assign():
                    self._assign(statement)
                case ir.Let(local, value):
                    self.locals[local.number] = self.value(value)
                case ir.Pay():
                    self._pay(statement)
                case ir.If(condition, then, otherwise):
                    self._branch(self.holds(condition), then, otherwise)
                case ir.Verify(condition):
                    self._refuse(~self.holds(condition), statement)
                case ir.Settle():
                    self.settle()
                case ir.Sort():
                    raise AssertionError("only the explicit engine sorts")
                case _:
                    assert_never(statement)
        self._coming.pop()

    def settle(self) -> None:
        for slot, term in self.changed.items():
            variable = self._encoding.owners[slot]
            if not term.bounds or not variable.low <= term.bounds[0] <= term.bounds[1] <= variable.high:
                self.changed[slot] = self._within(term, variable.low, variable.high, variable)

    def _assign(self, statement: ir.Assign) -> None:
        elements, value = self._elements(statement), self.value(statement.value)
        self.assigned.append((statement.variable, value))
        for slot, is_it in elements:
            self.changed[slot] = self._terms.choose(is_it, value, self._read(slot, self.changed))

    def _pay(self, statement: ir.Pay) -> None:
        terms, paid = self._terms, self.value(statement.amount)
        if not paid.bounds:
            paid, undefined = terms.each(_finite, paid)
            self._refuse(undefined, statement)
        self.payments.append((statement, terms.choose(self._manager.intersection(self._path), paid, terms.constant(0))))

    def _branch(self, condition: Diagram, then: ir.Block, otherwise: ir.Block) -> None:
        before, arms = self.changed, []
        for holds, block in ((condition, then), (~condition, otherwise)):
            self.changed = dict(before)
            with self._under(holds):
                self.run(block if holds else ())
            arms.append(self.changed)
        self.changed = {
            slot: self._terms.choose(condition, *(self._read(slot, each) for each in arms))
            for slot in arms[0] | arms[1]
        }

    # Expressions

    def holds(self, expr: ir.Expr) -> Diagram:
        return self.value(expr).diagram

    def value(self, expr: ir.Expr) -> Term:
        terms = self._terms
        match expr:
            case ir.Const():
                if expr.type == "int" and not -(2**63) <= expr.value < 2**63:
                    self._refuse(self._manager.one, expr)
                return terms.constant(expr.value, expr.error)
            case ir.Read():
                changed = {} if expr.old else self.changed
                return self._select(
                    [(is_it, partial(self._read, slot, changed)) for slot, is_it in self._elements(expr)]
                )
            case ir.Local():
                return self.locals[expr.number]
            case ir.Lookup():
                return self._look_up(expr)
            case ir.Doing(actions):
                return Term((self._action.diagram < actions.stop).without(self._action.diagram < actions.start))
            case ir.ActionNumber():
                return self._action
            case ir.Search(table, key):
                positions = {each: place for place, each in enumerate(table.values.tolist())}
                return terms.each(lambda each: (positions.get(each[0], -1), 0.0), self.value(key))[0]
            case ir.Guarded(_, condition, value):
                self._refuse(~self.holds(condition), expr)
                return self.value(value)
            case ir.Apply(_, "not" | "and" | "or" | "implies"):
                return Term(self._connect(expr))
            case ir.Apply():
                return self._apply(expr)
            case ir.Choose(_, condition, then, otherwise):
                holds = self.holds(condition)
                return self._select([(holds, partial(self.value, then)), (~holds, partial(self.value, otherwise))])
            case ir.Bind(_, local, value, body):
                self.locals[local.number] = self.value(value)
                return self.value(body)
            case ir.Sample(_, name, parameters):
                return self._draw(expr, list(map(self.value, parameters)), partial(draws.sampled, name))
            case ir.Draw(_, values, weights):

                def distribution(given: Sequence[Exact]) -> draws.Distribution:
                    rest = iter(given)
                    return draws.listed([next(rest) if each else None for each in weights])

                drawn = self._draw(expr, [self.value(each) for each in weights if each], distribution).diagram
                return self._select([(drawn.equals(at), partial(self.value, each)) for at, each in enumerate(values)])
            case _:
                assert_never(expr)

    def _read(self, slot: int, changed: Mapping[int, Term]) -> Term:
        return changed.get(slot) or self._old[slot]

    def _select(self, arms: Sequence[tuple[Diagram, Callable[[], Term]]]) -> Term:
        """Just one of the conditions holds."""
        found = None
        for holds, value in (each for each in arms if each[0]):
            with self._under(holds):
                found = self._terms.choose(holds, value(), found) if found else value()
        assert found is not None
        return found

    def _elements(self, node: ir.Read | ir.Assign) -> list[tuple[int, Diagram]]:
        """The slots that it may name, each with where it does."""
        if (slot := slot_of(node)) is not None:
            return [(slot, self._manager.one)]
        assert node.index is not None
        first, slots = node.variable.first_index or 0, node.variable.slots
        index = self._within(self.value(node.index), first, first + len(slots) - 1, node).diagram
        return [(slots[int(each) - first], index.equals(each)) for each in index.leaves.tolist()]

    def _within(self, term: Term, low: int, high: int, place: ir.Node | Variable) -> Term:
        """A fault unless it is a whole number in this range."""
        whole = self._whole(term, place)
        kept = whole.maximum(low).minimum(high)
        self._refuse(~kept.equals(whole), place)
        return Term(kept, (low, high))

    def _whole(self, term: Term, place: ir.Node | Variable) -> Diagram:
        """One that is too large for a float is only out of every range."""
        if not term.bounds:
            term, undefined = self._terms.each(lambda each: (min(max(draws.whole(each), -(2**50)), 2**50), 0.0), term)
            self._refuse(undefined, place)
        return term.diagram

    def _look_up(self, expr: ir.Lookup) -> Term:
        table, terms = expr.table.values, self._terms
        position, inside = self._manager.zero, self._manager.one
        for index, length in zip(expr.indices, table.shape, strict=True):
            whole = self._whole(self.value(index), expr)
            kept = whole.maximum(0).minimum(max(length - 1, 0))
            position, inside = position * length + kept, inside & (kept.equals(whole) * bool(length))
        cases, places = position.numbered()
        entries = table.ravel()[places.astype(np.int64)].tolist() if table.size else [0]
        found = terms.by_case(cases, [(each, 0.0) for each in entries])
        if expr.outside is None:
            self._refuse(~inside, expr)
            return found
        return terms.choose(inside, found, self.value(expr.outside))

    def _connect(self, expr: ir.Apply) -> Diagram:
        result = self.holds(expr.operands[0])
        result = ~result if expr.operator in ("not", "implies") else result
        for operand in expr.operands[1:]:
            if undecided := result if expr.operator == "and" else ~result:
                with self._under(undecided):
                    result = undecided.choose(self.holds(operand), result)
        return result

    def _apply(self, expr: ir.Apply) -> Term:
        result, last = self.value(expr.operands[0]), expr.operands[-1]
        rounds = (
            expr.operator == "**" and last.type == "float" and not (isinstance(last, ir.Const) and last.value % 1 == 0)
        )
        for operand in expr.operands[1:] or [None]:
            operands = (result,) if operand is None else (result, self.value(operand))
            result, undefined = self._terms.apply(expr.operator, *operands, is_whole=expr.type == "int", rounds=rounds)
            self._refuse(undefined, expr)
        return result

    def _draw(
        self, expr: ir.Expr, parameters: Sequence[Term], distribution: Callable[[Sequence[Exact]], draws.Distribution]
    ) -> Term:
        terms, (cases, given) = self._terms, self._terms.cases(parameters)
        found: list[draws.Distribution | None] = []
        for each in given:
            try:
                found.append(distribution(each))
                CASES.verify(len(found) * len(found[-1].chances), "a draw", expr.span)  # type: ignore[union-attr]
            except UndefinedError:
                found.append(None)
        self._refuse(terms.by_case(cases, [(each is None, 0.0) for each in found]).diagram, expr)
        least = min((each.least for each in found if each), default=0)
        most = max((each.least + len(each.chances) - 1 for each in found if each), default=0)
        if (bits := bits_for(most - least + 1)) > MOST_BITS:
            raise UnsupportedError.of(f"a draw from more than {2**MOST_BITS:,} values", expr.span)
        CASES.verify(len(found) << bits, "a draw", expr.span)
        chances: list[Exact] = [(0, 0.0)] * (len(found) << bits)
        for case, (first, own) in enumerate(each or (least, [1]) for each in found):
            at = (case << bits) + first - least
            chances[at : at + len(own)] = [(chance, 0.0) for chance in own]
        levels = self._fresh_levels(bits, expr)
        offsets = self._manager.table(levels, np.arange(1 << bits))
        self.draws.append(Draw(levels, terms.by_case(cases * (1 << bits) + offsets, chances)))
        return terms.by_case(offsets, [(min(least + each, most), 0.0) for each in range(1 << bits)])

    def _fresh_levels(self, count: int, expr: ir.Expr) -> range:
        """Just before the next slot to be assigned, which the draw is likely to decide."""
        target = next((node for node in walk(self._coming[::-1]) if isinstance(node, ir.Assign)), None)
        band = self._encoding.band((slot_of(target) or target.variable.slot) if target else None)
        first = band + self._levels_used[band]
        self._levels_used[band] += count
        if self._levels_used[band] > DRAW_LEVELS - self._encoding.band(None):
            raise UnsupportedError.of("so many draws in one step", expr.span)
        self._manager.allow_levels(count)
        return range(first, first + count)

    @contextmanager
    def _under(self, condition: Diagram) -> Iterator[None]:
        self._path.append(condition)
        yield
        self._path.pop()

    def _refuse(self, where: Diagram, place: ir.Node | Variable) -> None:
        if where and (where := self._manager.intersection([where, *self._path])):
            self.faults.append(Fault(where, place.span))


def _finite(value: Exact) -> Exact:
    if abs(value[0]) > _LARGEST_AMOUNT:
        raise UndefinedError
    return amount(value), 0.0

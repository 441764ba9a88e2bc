"""The actions that a state allows, found without listing the combinations of their arguments.

With the state and the first few slots of the arguments put in, a guard simplifies to a *residual* guard on the other
slots. Equal residuals are shared, so they are the nodes of an ordered decision diagram (Bryant, 1986), which is built
only as far as a question needs. `sum(chosen[m] for m in machine) <= k` has about k nodes for each machine.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cache, partial, reduce
from operator import or_
from typing import Any

from mdplang.actions import Family
from mdplang.language import ir, walk
from mdplang.language.evaluate import evaluate
from mdplang.language.numbers import COMPARISONS, EXACT
from mdplang.limits import Limit

RESIDUALS = Limit("residuals", 200_000, "cases to tell apart")

_MOST_KEPT = 200_000  # entries, between two questions
_LARGEST_DENOMINATOR = 10**12  # of a number that came as a float


@dataclass(frozen=True, eq=False, slots=True)
class _Term:
    operator: Any  # a name, or a function of constants
    operands: tuple[Residual, ...]
    slots: int  # a bit for each that it reads
    low: Any
    high: Any


Residual = Any  # a `_Term`, an exact number, or None for a fault


class Diagram:
    """Of one family's guard. An answer is a value for each slot of its arguments."""

    def __init__(self, program: ir.Program, family: Family) -> None:
        self._family, self._rule, self._domains = family, program.rules[family.rule], family.domains
        variables = {node.variable for node in walk(self._rule.guard) if isinstance(node, ir.Read)}
        self._read = [slot for variable in variables for slot in variable.slots]
        self._arguments = [
            _Term("slot", (), 1 << slot, domain.low, domain.high) for slot, domain in enumerate(self._domains)
        ]
        self._forget()

    def __getstate__(self) -> dict[str, Any]:
        return {name: {} if isinstance(value, dict) else value for name, value in vars(self).items()}

    def count(self, row: Sequence[int]) -> int:
        return self._count(self._root(row), 0)

    def nth(self, row: Sequence[int], position: int) -> list[int]:
        """Among the allowed ones, in the order of their codes."""
        residual, chosen = self._root(row), list[int]()
        for slot, domain in enumerate(self._domains):
            for value in domain.stored:
                rest = self._fixed(residual, slot, value)
                if position < (count := self._count(rest, slot + 1)):
                    break
                position -= count
            residual = rest
            chosen.append(value)
        return chosen

    def nearest(self, row: Sequence[int], wanted: Sequence[int]) -> list[int] | None:
        """Each slot in turn is as near as those before it allow, and the lower of two that are as near."""

        def complete(residual: Residual, slot: int) -> list[int] | None:
            if not isinstance(residual, _Term):
                return list(wanted[slot:]) if residual else None
            if self._counts.get((residual, slot)) != 0:
                for value in sorted(self._domains[slot].stored, key=lambda each: abs(each - wanted[slot])):
                    if (rest := complete(self._fixed(residual, slot, value), slot + 1)) is not None:
                        return [value, *rest]
            self._counts[residual, slot] = 0
            return None

        return complete(self._root(row), 0)

    def possible_values(self, row: Sequence[int]) -> list[bool] | None:
        """For each value of each slot, false if it breaks the guard by itself. None if nothing is allowed."""
        if self.nearest(row, [domain.low for domain in self._domains]) is None:
            return None
        root = self._root(row)
        return [
            bool(self._fixed(root, slot, value)) for slot, each in enumerate(self._domains) for value in each.stored
        ]

    def _forget(self) -> None:
        self._roots: dict[tuple[int, ...], Residual] = {}
        self._terms: dict[tuple[Any, tuple[Residual, ...]], _Term] = {}
        self._edges: dict[tuple[_Term, int, int], Residual] = {}
        self._counts: dict[tuple[_Term, int], int] = {}
        self._functions: dict[int, Callable[..., Residual]] = {}

    def _count(self, residual: Residual, slot: int) -> int:
        if not isinstance(residual, _Term):
            return 0 if not residual else self._family.strides[slot - 1] if slot else self._family.combinations
        if (residual, slot) not in self._counts:
            rests = (self._fixed(residual, slot, value) for value in self._domains[slot].stored)
            self._counts[residual, slot] = sum(self._count(rest, slot + 1) for rest in rests)
        return self._counts[residual, slot]

    def _root(self, row: Sequence[int]) -> Residual:
        """Every question begins here."""
        if len(self._edges) + len(self._roots) > _MOST_KEPT:
            self._forget()
        self._most_edges = len(self._edges) + RESIDUALS.value
        if (key := tuple(row[slot] for slot in self._read)) not in self._roots:
            values = (*self._family.fixed, *self._arguments)
            locals = {local.number: value for local, value in zip(self._rule.arguments, values, strict=False)}
            self._roots[key] = self._in_state(self._rule.guard, row, locals, {})
        return self._roots[key]

    def _in_state(
        self, expr: ir.Expr, row: Sequence[int], locals: dict[int, Residual], done: dict[int, Residual]
    ) -> Residual:
        def of(part: ir.Expr) -> Residual:
            if id(part) not in done:
                done[id(part)] = self._in_state(part, row, locals, done)
            return done[id(part)]

        match expr:
            case ir.Const():
                return expr.value
            case ir.Local():
                return locals[expr.number]
            case ir.Bind():
                locals[expr.local.number] = of(expr.value)
                return of(expr.body)
            case ir.Read(_, variable, index):
                if index is None:
                    return row[variable.slot]
                elements = row[variable.slot : variable.slots.stop]
                return self._term(_element, (of(index), variable.first_index, *elements))
            case ir.Choose():
                return self._term("if", (of(expr.condition), of(expr.then), of(expr.otherwise)))
            case ir.Guarded():
                return self._term("if", (of(expr.condition), of(expr.value), None))
            case ir.Apply(_, "implies", (condition, consequence)):
                return self._term("if", (of(condition), of(consequence), True))
            case ir.Apply(_, operator, operands) if operator in EXACT or operator in ("and", "or"):
                return self._term(operator, tuple(map(of, operands)))
        assert isinstance(expr, ir.Apply | ir.Lookup | ir.Search), "a guard neither draws nor reads the action"
        function = self._functions.setdefault(id(expr), cache(partial(_evaluated, expr)))
        return self._term(function, tuple(map(of, _operands(expr))))

    def _fixed(self, residual: Residual, slot: int, value: int) -> Residual:
        if not isinstance(residual, _Term) or not residual.slots >> slot & 1:
            return residual
        if not residual.operands:
            return value
        if (key := (residual, slot, value)) not in self._edges:
            if len(self._edges) > self._most_edges:
                advice = "simplify the guard, or charge for a bad combination in the action's block"
                raise RESIDUALS.error(f"the guard of `{self._family.name}`", self._family.span, advice)
            bit = 1 << slot
            operands = [
                self._fixed(each, slot, value) if type(each) is _Term and each.slots & bit else each
                for each in residual.operands
            ]
            self._edges[key] = self._term(residual.operator, tuple(operands))
        return self._edges[key]

    def _term(self, operator: Any, operands: tuple[Residual, ...]) -> Residual:
        """Simplified, and shared with its equals."""
        terms = [each for each in operands if type(each) is _Term]
        if operator == "if":
            if not isinstance(operands[0], _Term):
                return None if operands[0] is None else operands[1 if operands[0] else 2]
        elif operator in ("and", "or"):
            operands = _undecided(operands, deciding=operator == "or")
            if len(operands) == 1 or not isinstance(operands[0], _Term):
                return operands[0]
        elif None in operands:
            return None
        elif not terms:
            return _folded(operator, operands)
        elif operator == "*" and 0 in operands:
            return 0
        elif operator == "+":
            parts = [part for each in operands for part in (each.operands if _is_sum(each) else (each,))]
            terms = [each for each in parts if type(each) is _Term]
            operands = (sum(each for each in parts if type(each) is not _Term), *terms)
        if (found := self._terms.get((operator, operands))) is None:
            low, high = _bounds(operator, operands)
            if low == high:
                return low
            slots = reduce(or_, [each.slots for each in operands if type(each) is _Term])
            found = self._terms[operator, operands] = _Term(operator, operands, slots, low, high)
        return found


def _is_sum(residual: Residual) -> bool:
    return type(residual) is _Term and residual.operator == "+"


def _undecided(operands: tuple[Residual, ...], deciding: bool) -> tuple[Residual, ...]:
    """Of `and` or `or`, which stop at the first operand that has the deciding truth, or a fault."""
    kept: list[Residual] = []
    for each in operands:
        if each is None:
            return (*kept, None)
        if isinstance(each, _Term):
            kept.append(each)
        elif bool(each) == deciding:
            return (deciding,)
    return tuple(kept) or (not deciding,)


def _bounds(operator: Any, operands: tuple[Residual, ...]) -> tuple[Any, Any]:
    if None not in operands:
        lows = [each.low if type(each) is _Term else each for each in operands]
        highs = [each.high if type(each) is _Term else each for each in operands]
        if operator == "+":
            return sum(lows), sum(highs)
        if operator == "if":
            return min(lows[1:]), max(highs[1:])
        if operator in ("==", "!=") and (highs[0] < lows[1] or highs[1] < lows[0]):
            return operator == "!=", operator == "!="
        is_monotone = operator in ("<", "<=", ">", ">=", "-") or (
            operator == "*" and math.inf not in map(abs, lows + highs)
        )
        if is_monotone and len(operands) == 2:
            firsts, seconds = (lows[0], highs[0]), (highs[1], lows[1])
            pairs = [(a, b) for a in firsts for b in seconds] if operator == "*" else zip(firsts, seconds, strict=True)
            extremes = [EXACT[operator](a, b) for a, b in pairs]
            return min(extremes), max(extremes)
    return (0, 1) if operator in (*COMPARISONS, "and", "or", "not") else (-math.inf, math.inf)


def _folded(operator: Any, operands: tuple[Residual, ...]) -> Residual:
    try:
        if callable(operator):
            return operator(*operands)
        return reduce(EXACT[operator], operands) if operands[1:] else EXACT[operator](*operands)
    except ZeroDivisionError:
        return None


def _element(index: Any, first: int, *elements: int) -> int | None:
    return elements[int(index - first)] if index % 1 == 0 and 0 <= index - first < len(elements) else None


def _operands(expr: ir.Apply | ir.Lookup | ir.Search) -> tuple[ir.Expr, ...]:
    return expr.operands if isinstance(expr, ir.Apply) else expr.indices if isinstance(expr, ir.Lookup) else (expr.key,)


def _evaluated(expr: ir.Apply | ir.Lookup | ir.Search, *values: Any) -> Residual:
    """By the language's own evaluator, with these values for its operands."""
    parts = tuple(
        ir.Const(each.type, Fraction(value) if each.type == "float" else int(value))
        for each, value in zip(_operands(expr), values, strict=True)
    )
    changes: dict[type, Any] = {
        ir.Apply: {"operands": parts},
        ir.Lookup: {"indices": parts},
        ir.Search: {"key": parts[0]},
    }
    constant = replace(expr, **changes[type(expr)])
    if not evaluate(ir.Apply("bool", "==", (constant, constant)), (), [[]], needed=0)[0]:
        return None
    value = evaluate(constant, (), [[]])[0].item()
    return Fraction(value).limit_denominator(_LARGEST_DENOMINATOR) if isinstance(value, float) else value

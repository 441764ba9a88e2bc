"""An expression's value in many states at once, with the same arithmetic and the same faults as the step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import lru_cache, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mdplang.diagnostics import fault
from mdplang.language import ir
from mdplang.language.numbers import (
    COMPARISONS,
    EXACT,
    OPERATOR_NUMBERS,
    TINY,
    TINY_DIVISOR,
    has_value,
    irrational,
    nearest_quotient,
    power,
)
from mdplang.variables import Variable, show_state

Array = Any  # one entry for each state, or a single one that stands for them all

_DTYPES = {"bool": np.bool_, "int": np.int64, "float": np.float64}
_GUARD_IT = "guard it with `if` or `and`"
_ONE = np.ones(1, np.int64)


class Ratios(NamedTuple):
    """Exact fractions. The arrays hold 64-bit integers while that is safe, and then Python's."""

    tops: Array
    bottoms: Array = _ONE  # positive
    inexact: bool = False  # an irrational function has rounded it

    @staticmethod
    def of(numbers: Sequence[Any], inexact: bool = False) -> Ratios:
        parts = np.array([number.as_integer_ratio() for number in numbers], object).reshape(-1, 2).T
        tops, bottoms = (part.astype(np.int64) if _size(part) < 2**63 else part for part in parts)
        return Ratios(tops, bottoms, inexact)

    def at(self, positions: Array) -> Ratios:
        return Ratios(self.tops[positions], self.bottoms[positions], self.inexact)

    def floats(self) -> Array:
        if max(_size(self.tops), _size(self.bottoms)) < 2**53:
            return (self.tops / self.bottoms).astype(np.float64, copy=False)
        return np.asarray(np.frompyfunc(nearest_quotient, 2, 1)(self.tops, self.bottoms), np.float64)

    def vanishes(self) -> Array:
        """Whether it is 0, or stands for a number too small to hold."""
        if _size(self.bottoms) < 1 / TINY:
            return self.tops == 0
        least = Fraction(4 * TINY) if self.inexact else TINY_DIVISOR
        return abs(self.tops.astype(object)) * least.denominator <= self.bottoms * least.numerator

    def as_compared(self) -> Ratios:
        return _from_floats(np.nan_to_num(self.floats())) if self.inexact else self


@lru_cache(1024)
def _constant(number: Any, inexact: bool) -> Ratios:
    """A policy is evaluated on every step of a run."""
    return Ratios.of([number], inexact)


def evaluate(
    expr: ir.Expr,
    variables: Sequence[Variable],
    rows: ArrayLike,
    actions: NDArray[Any] | None = None,
    *,
    needed: int | None = None,
) -> NDArray[Any]:
    """`rows` holds the slots of a state in each row. Without `actions`, the run has ended.

    A fault after the first `needed` rows is not raised, and gives false or 0.
    """
    evaluator = _Evaluator(variables, np.asarray(rows), actions, needed)
    with np.errstate(all="ignore"):
        values = evaluator.value(expr, np.True_)
        found = values.floats() if expr.type == "float" else values.tops
    return np.where(evaluator.faulty, False, found.astype(_DTYPES[expr.type]))


class _Evaluator:
    """Every part is computed for every state; `needed` marks the states in which its faults count."""

    def __init__(
        self, variables: Sequence[Variable], rows: NDArray[Any], actions: NDArray[Any] | None, strict: int | None
    ) -> None:
        self.variables, self.rows, self.strict = variables, rows, strict
        self.locals: dict[int, Ratios] = {}
        self.faulty = np.zeros(len(rows), np.bool_)
        self.actions = np.array([ir.NO_ACTION]) if actions is None else actions

    def refuse(self, faulty: Array, node: ir.Node, message: str | Callable[[int], str], hint: str) -> None:
        self.faulty |= faulty
        if self.faulty[: self.strict].any():
            first = int(np.argmax(self.faulty))
            state = show_state(self.variables, self.rows[first].tolist())
            raise fault(
                f"{message if isinstance(message, str) else message(first)} in the state {state}", node.span, hint
            )

    def worded(self, message: Sequence[str | ir.Detail], row: int) -> str:
        self.strict = 0
        return "".join(
            part
            if isinstance(part, str)
            else part.shown(np.broadcast_to(self.value(part.value, np.False_).floats(), len(self.rows))[row].item())
            for part in message
        )

    def value(self, expr: ir.Expr, needed: Array) -> Ratios:
        match expr:
            case ir.Const():
                number = _constant(expr.value, bool(expr.error))
                return number if expr.type == "float" else self.fitted(Ratios(number.tops), expr, needed)
            case ir.Read(_, variable, index):
                if index is None:
                    return Ratios(self.rows[:, variable.slot].astype(np.int64))
                position = self.whole(index, needed, variable.name) - (variable.first_index or 0)
                position = self.in_range(position, len(variable.initial), needed, expr, variable.name)
                return Ratios(self.rows[np.arange(len(self.rows)), variable.slot + position].astype(np.int64))
            case ir.Lookup():
                return self.look_up(expr, needed)
            case ir.Local():
                return self.locals[expr.number]
            case ir.Bind():
                self.locals[expr.local.number] = self.value(expr.value, needed)
                return self.value(expr.body, needed)
            case ir.ActionNumber():
                return Ratios(np.atleast_1d(self.actions).astype(np.int64))
            case ir.Search(table, key):
                keys = self.value(key, needed).tops
                first, beyond = (np.searchsorted(table.values, keys, side) for side in ("left", "right"))
                return Ratios(np.where(first < beyond, first, -1))
            case ir.Guarded():
                holds = self.holds(expr.condition, needed)
                self.refuse(needed & ~holds, expr, partial(self.worded, expr.message), expr.hint)
                return self.value(expr.value, needed & holds)
            case ir.Choose():
                holds = self.holds(expr.condition, needed)
                return _where(holds, self.value(expr.then, needed & holds), self.value(expr.otherwise, needed & ~holds))
            case ir.Apply() | ir.Doing() if expr.type == "bool":
                return Ratios(self.holds(expr, needed).astype(np.int64))
            case ir.Apply():
                result = self.value(expr.operands[0], needed)
                for operand in expr.operands[1:] or [None]:
                    other = result if operand is None else self.value(operand, needed)
                    result = self.fitted(self.compute(expr, needed, result, other), expr, needed)
                return result
        raise fault("this has no value outside a step", expr.span, "use only the state and the action")

    def holds(self, expr: ir.Expr, needed: Array) -> Array:
        if isinstance(expr, ir.Doing):
            return (self.actions >= expr.actions.start) & (self.actions < expr.actions.stop)
        if not isinstance(expr, ir.Apply):
            return self.value(expr, needed).tops != 0
        match expr:
            case ir.Apply(_, word, (ir.Read(_, variable, None), ir.Const("int", limit))) if word in COMPARISONS:
                return COMPARISONS[word](self.rows[:, variable.slot], limit)  # most atoms are like this
        if expr.operator in COMPARISONS:
            return _compare(expr.operator, *(self.value(operand, needed) for operand in expr.operands))
        result = self.holds(expr.operands[0], needed) ^ (expr.operator in ("not", "implies"))
        for operand in expr.operands[1:]:
            if expr.operator == "and":
                result = result & self.holds(operand, needed & result)
            else:
                result = result | self.holds(operand, needed & ~result)
        return result

    def fitted(self, values: Ratios, expr: ir.Expr, needed: Array) -> Ratios:
        if expr.type == "float" or values.tops.dtype != object:
            return values
        fits = (values.tops >= -(2**63)) & (values.tops < 2**63)
        self.refuse(needed & ~fits, expr, "a whole number overflows", "whole numbers must fit in 64 bits")
        return Ratios(np.where(fits, values.tops, 0).astype(np.int64))

    def whole(self, index: ir.Expr, needed: Array, name: str) -> Array:
        tops, bottoms, _ = self.value(index, needed).as_compared()
        if index.type != "float":
            return tops
        message = f"the index of `{name}` is not a whole number"
        self.refuse(needed & (tops % bottoms != 0), index, message, "round it with `floor` or `ceil`")
        return np.clip(tops // bottoms, -(2**63), 2**63 - 1).astype(np.int64)

    def in_range(self, position: Array, length: int, needed: Array, node: ir.Node, name: str) -> Array:
        outside = (position < 0) | (position >= length)
        self.refuse(needed & outside, node, f"an index is out of range for `{name}`", _GUARD_IT)
        return np.where(outside, 0, position)

    def look_up(self, expr: ir.Lookup, needed: Array) -> Ratios:
        table, name = expr.table.values, expr.table.name
        positions, inside = [], np.True_
        for index, length in zip(expr.indices, table.shape, strict=True):
            position = self.whole(index, needed, name)
            inside = inside & (position >= 0) & (position < length)
            positions.append(self.in_range(position, length, needed & (expr.outside is None), expr, name))
        if not table.size:
            return Ratios(0 * _ONE)
        if table.dtype == object:
            found = Ratios.of(table.ravel().tolist()).at(np.ravel_multi_index(positions, table.shape))
        else:
            found = Ratios(table[tuple(positions)].astype(np.int64))
        return found if expr.outside is None else _where(inside, found, self.value(expr.outside, needed))

    def compute(self, expr: ir.Apply, needed: Array, a: Ratios, b: Ratios) -> Ratios:
        """An operator with one operand is given it twice."""
        name, inexact = expr.operator, a.inexact or b.inexact
        match name:
            case "+" | "-":
                tops = _exactly(name, _times(a.tops, b.bottoms), _times(b.tops, a.bottoms))
                return Ratios(tops, _times(a.bottoms, b.bottoms), inexact)
            case "*":
                return Ratios(_times(a.tops, b.tops), _times(a.bottoms, b.bottoms), inexact)
            case "/" | "//" | "%":
                self.refuse(needed & b.vanishes(), expr, "division by zero", _GUARD_IT)
                top, bottom = _times(a.tops, b.bottoms), _times(np.where(b.tops == 0, 1, b.tops), a.bottoms)
                if name == "/":
                    return Ratios(_times(top, np.sign(bottom)), _times(bottom, np.sign(bottom)), inexact)
                whole = _exactly(name, top, bottom)
                return Ratios(whole) if name == "//" else Ratios(whole, _times(a.bottoms, b.bottoms), inexact)
            case "neg" | "abs":
                return a._replace(tops=_times(a.tops, -_ONE if name == "neg" else np.sign(a.tops)))
            case "sign":
                return Ratios(np.sign(a.tops))
            case "floor" | "ceil":
                tops, bottoms, _ = a.as_compared()
                return Ratios(tops // bottoms + (name == "ceil") * (tops % bottoms != 0))
            case "min" | "max":
                return _where(_compare("<" if name == "min" else ">", b, a), b, a)
        return self.one_by_one(expr, needed, a, b)

    def one_by_one(self, expr: ir.Apply, needed: Array, a: Ratios, b: Ratios) -> Ratios:
        """By Python's own functions, on each different input: NumPy's may differ from them in the last place."""
        last = expr.operands[-1]
        is_exact = expr.operator == "**" and (
            last.type != "float" or (isinstance(last, ir.Const) and last.value % 1 == 0)
        )
        if is_exact:
            columns = [a.tops, a.bottoms, b.tops // b.bottoms]
        else:
            columns = [a.floats(), a._replace(tops=_exactly("-", a.tops, a.bottoms)).floats(), b.floats()]
        columns = [np.broadcast_to(column, len(self.rows)) for column in columns]
        different, key = np.empty(0, np.int64), np.zeros(len(self.rows), np.int64)
        for column in columns if expr.operands[1:] else columns[:2]:
            ranks = np.unique(column, return_inverse=True)[1]
            _, different, key = np.unique(key * len(key) + ranks, return_index=True, return_inverse=True)
        inputs = zip(*(column[different].tolist() for column in columns), strict=True)
        results = [_power_or_function(expr, is_exact, *each) for each in inputs]
        undefined = np.array([result is None for result in results], np.bool_)[key]
        undefined |= expr.operator == "log" and a.vanishes()
        self.refuse(needed & undefined, expr, f"`{expr.operator}` is too large or not defined", _GUARD_IT)
        if is_exact:
            found = Ratios.of([result or 0 for result in results], a.inexact).at(key)
            return found if expr.type == "float" else Ratios(found.tops)
        ones, rests = np.array([result or (0, 0) for result in results], np.float64).reshape(-1, 2).T
        tops, bottoms, _ = _from_floats(rests)
        return Ratios(tops + ones.astype(np.int64) * bottoms, bottoms, True).at(key)


def _power_or_function(expr: ir.Apply, is_exact: bool, *inputs: Any) -> Any:
    try:
        if is_exact:
            result = power(Fraction(*inputs[:2]), inputs[2])
            return result if abs(result) < 1e308 and (expr.type == "float" or inputs[2] >= 0) else None
        function = OPERATOR_NUMBERS[expr.operator]
        return irrational(function, *inputs) if has_value(function, inputs[0], inputs[2]) else None
    except ArithmeticError:
        return None


def _from_floats(values: Array) -> Ratios:
    mantissas, exponents = np.frexp(values)
    tops, shifts = (mantissas * 2.0**53).astype(np.int64).astype(object), exponents - 53
    return Ratios(tops << np.maximum(shifts, 0).astype(object), 1 << np.maximum(-shifts, 0).astype(object))


def _size(values: Array) -> int:
    return max(int(values.max()), -int(values.min())) if values.size else 0


def _exactly(name: str, a: Array, b: Array) -> Array:
    if object in (a.dtype, b.dtype) or (_size(a) * _size(b) if name == "*" else _size(a) + _size(b)) >= 2**63:
        a, b = a.astype(object), b.astype(object)
    return EXACT[name](a, b)


def _times(a: Array, b: Array) -> Array:
    return a if b is _ONE else b if a is _ONE else _exactly("*", a, b)


def _compare(name: str, a: Ratios, b: Ratios) -> Array:
    if a.inexact or b.inexact:
        return COMPARISONS[name](a.floats(), b.floats())
    return COMPARISONS[name](_times(a.tops, b.bottoms), _times(b.tops, a.bottoms))


def _where(holds: Array, a: Ratios, b: Ratios) -> Ratios:
    bottoms = _ONE if a.bottoms is b.bottoms is _ONE else np.where(holds, a.bottoms, b.bottoms)
    return Ratios(np.where(holds, a.tops, b.tops), bottoms, a.inexact or b.inexact)

"""The combinations of an action's arguments that its guard may allow, found without listing them all.

The arguments are fixed one slot at a time. Interval arithmetic on the guard, with the other slots and the state free to
be anything, drops each partial combination that no state allows. One on which the guard may meet a fault is kept,
so that the fault is reported.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from mdplang.actions import ACTIONS, Family
from mdplang.language import ir
from mdplang.language.numbers import nearest_float
from mdplang.language.traversal import walk

Bounds = tuple[Any, Any]  # the least and the most, for each partial combination

_ANYTHING: Bounds = (-np.inf, np.inf)
_MARGIN = 1e-12  # for the rounding of one operation, relative to the sizes of its operands
_EXACT = 2.0**53  # floats hold the whole numbers below this


def possible_codes(family: Family, locals: Sequence[ir.Local], guard: ir.Expr) -> tuple[int, ...] | None:
    """Rising. None if there may be too many to list."""
    codes = np.zeros(1, np.int64)
    slots = list(zip(locals, family.domains, family.strides, strict=True))
    for fixed, (_, domain, stride) in enumerate(slots, 1):
        if len(codes) * domain.size > 16 * ACTIONS.value:
            return None
        codes = (codes[:, None] + stride * np.arange(domain.size)).ravel()
        known: dict[int, Bounds] = {
            local.number: (float(each.low), float(each.high)) for local, each, _ in slots[fixed:]
        }
        known |= {
            local.number: (1.0 * (codes // step % each.size + each.low),) * 2 for local, each, step in slots[:fixed]
        }
        with np.errstate(all="ignore"):
            faults: list[Any] = []
            may_hold = _bounds(guard, known, np.True_, faults)[1] > 0
        codes = codes[np.broadcast_to(reduce(np.logical_or, faults, may_hold), codes.shape)]
        if len(codes) > ACTIONS.value:
            return None
    return tuple(codes.tolist())


def _bounds(expr: ir.Expr, known: dict[int, Bounds], reached: Any, faults: list[Any]) -> Bounds:
    """`faults` gains a mask for each part that the arguments may make fail. `reached` is where it may be evaluated."""

    def of(part: ir.Expr, where: Any = True) -> Bounds:
        return _bounds(part, known, reached & where, faults)

    def may_fail(part: ir.Expr, where: Any) -> None:
        if any(isinstance(node, ir.Local) for node in walk(part)):
            faults.append(reached & where)

    def index_of(part: ir.Expr, first: int, count: int) -> Bounds:
        low, high = of(part)
        may_fail(part, (low < first) | (high >= first + count) | (part.type == "float"))
        return low, high

    match expr:
        case ir.Const(value=value):
            return _widened(expr, (nearest_float(value),) * 2, abs(nearest_float(value)))
        case ir.Read(_, variable, index):
            if index:
                index_of(index, variable.first_index or 0, len(variable.initial))
            return _widened(expr, (float(variable.low), float(variable.high)), float(max(variable.high, -variable.low)))
        case ir.Local(number=number) if number in known:
            return known[number]
        case ir.Bind():
            return _bounds(expr.body, known | {expr.local.number: of(expr.value)}, reached, faults)
        case ir.Guarded():
            may_fail(expr.condition, of(expr.condition)[0] <= 0)
            return of(expr.value)
        case ir.Lookup(_, table, indices, None) if table.values.size:
            return _entry(
                expr, [index_of(each, 0, size) for each, size in zip(indices, table.values.shape, strict=True)]
            )
        case ir.Choose():
            sure, may = of(expr.condition)
            then, otherwise = of(expr.then, may > 0), of(expr.otherwise, sure <= 0)
            either = np.minimum(then[0], otherwise[0]), np.maximum(then[1], otherwise[1])
            low, high = (
                np.where(sure > 0, a, np.where(may > 0, c, b)) for a, b, c in zip(then, otherwise, either, strict=True)
            )
            return low, high
        case ir.Apply(_, operator, (first, *others)):
            last = result = of(first)
            for operand in others:
                needed = (
                    result[0] <= 0 if operator == "or" else result[1] > 0 if operator in ("and", "implies") else True
                )
                result = _apply(expr, result, last := of(operand, needed))
            if operator in ("/", "//", "%"):
                may_fail(others[0], (last[0] <= 0) & (last[1] >= 0))
            elif operator in ("sqrt", "log"):
                may_fail(first, last[0] < 0 if operator == "sqrt" else last[0] <= 0)
            return result if others else _apply(expr, result, result)
    return (0.0, 1.0) if expr.type == "bool" else _ANYTHING


def _entry(expr: ir.Lookup, indices: list[Bounds]) -> Bounds:
    table = expr.table.values.astype(float)
    is_fixed, positions = np.True_, []
    for (low, high), length in zip(indices, table.shape, strict=True):
        is_fixed = is_fixed & (low == high)
        positions.append(np.clip(low, 0, length - 1).astype(np.intp))
    entries = table[tuple(positions)]
    bounds = np.where(is_fixed, entries, table.min()), np.where(is_fixed, entries, table.max())
    return _widened(expr, bounds, np.abs(table).max())


def _apply(expr: ir.Apply, a: Bounds, b: Bounds) -> Bounds:
    size = reduce(np.maximum, map(np.abs, (*a, *b)))
    match expr.operator:
        case "not":
            return 1 - a[1], 1 - a[0]
        case "and" | "min":
            return np.minimum(a[0], b[0]), np.minimum(a[1], b[1])
        case "or" | "max":
            return np.maximum(a[0], b[0]), np.maximum(a[1], b[1])
        case "implies":
            return np.maximum(1 - a[1], b[0]), np.maximum(1 - a[0], b[1])
        case "<" | ">" | "<=" | ">=":
            (a, b), below = (
                (a, b) if "<" in expr.operator else (b, a),
                np.less_equal if "=" in expr.operator else np.less,
            )
            return 1.0 * below(a[1], b[0]), 1.0 * below(a[0], b[1])
        case "==" | "!=":
            sure, may = (a[1] <= b[0]) & (b[1] <= a[0]), (a[0] <= b[1]) & (b[0] <= a[1])
            return (1.0 * sure, 1.0 * may) if expr.operator == "==" else (1.0 - may, 1.0 - sure)
        case "neg":
            return -a[1], -a[0]
        case "abs":
            return np.maximum(np.maximum(a[0], -a[1]), 0), size
        case "+":
            return _widened(expr, (a[0] + b[0], a[1] + b[1]), 2 * size)
        case "-":
            return _widened(expr, (a[0] - b[1], a[1] - b[0]), 2 * size)
        case "*":
            corners = [x * y for x in a for y in b]
            return _widened(
                expr,
                (reduce(np.minimum, corners), reduce(np.maximum, corners)),
                reduce(np.maximum, map(np.abs, corners)),
            )
    return (0.0, 1.0) if expr.type == "bool" else _ANYTHING


def _widened(expr: ir.Expr, bounds: Bounds, size: Any) -> Bounds:
    margin = _MARGIN * size * ((expr.type == "float") | (size >= _EXACT))
    low, high = bounds[0] - margin, bounds[1] + margin
    return np.where(np.isnan(low), -np.inf, low), np.where(np.isnan(high), np.inf, high)

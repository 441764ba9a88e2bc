"""The combinations of an action's arguments that its guard may allow, found without listing them all.

The arguments are fixed one slot at a time. Interval arithmetic on the guard, with the other slots and the state free to
be anything, drops each partial combination that no state allows.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from mdplang.actions import ACTIONS, Family
from mdplang.language import ir
from mdplang.language.numbers import nearest_float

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
            codes = codes[np.broadcast_to(_bounds(guard, known)[1] > 0, codes.shape)]
        if len(codes) > ACTIONS.value:
            return None
    return tuple(codes.tolist())


def _bounds(expr: ir.Expr, known: dict[int, Bounds]) -> Bounds:
    match expr:
        case ir.Const(value=value):
            return _widened(expr, (nearest_float(value),) * 2, abs(nearest_float(value)))
        case ir.Read(variable=variable):
            return _widened(expr, (float(variable.low), float(variable.high)), float(max(variable.high, -variable.low)))
        case ir.Local(number=number) if number in known:
            return known[number]
        case ir.Bind():
            return _bounds(expr.body, known | {expr.local.number: _bounds(expr.value, known)})
        case ir.Guarded():
            return _bounds(expr.value, known)
        case ir.Lookup() if expr.table.values.size and expr.outside is None:
            return _entry(expr, [_bounds(index, known) for index in expr.indices])
        case ir.Choose():
            (sure, may), then, otherwise = (
                _bounds(part, known) for part in (expr.condition, expr.then, expr.otherwise)
            )
            either = np.minimum(then[0], otherwise[0]), np.maximum(then[1], otherwise[1])
            low, high = (
                np.where(sure > 0, a, np.where(may > 0, c, b)) for a, b, c in zip(then, otherwise, either, strict=True)
            )
            return low, high
        case ir.Apply():
            operands = [_bounds(operand, known) for operand in expr.operands]
            return reduce(lambda a, b: _apply(expr, a, b), operands) if operands[1:] else _apply(expr, *operands * 2)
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

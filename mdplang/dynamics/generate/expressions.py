"""Source for expressions."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from itertools import chain
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from mdplang.dynamics.generate import draws
from mdplang.dynamics.generate.arithmetic import binary, convert, either, unary, whole_number, widest
from mdplang.dynamics.generate.flow import Branch, Node
from mdplang.dynamics.generate.writer import Operand, Writer, truth
from mdplang.dynamics.memory import ACTION, RATIONAL_CELLS, STATE, cell
from mdplang.language import ir
from mdplang.variables import Variable

_STORED_ERROR = 2.0**-50  # a variable keeps only the fact that its value was rounded

Arm = tuple[list[Node], Operand]  # what must run before a term, and the term


def value_of(writer: Writer, expr: ir.Expr) -> Operand:
    outer, writer.span = writer.span, expr.span or writer.span
    term = writer.short(_translate(writer, expr))
    writer.span = outer
    return term


def _translate(writer: Writer, expr: ir.Expr) -> Operand:
    match expr:
        case ir.Const():
            if expr.type == "float":  # take the room that a widened whole number would, so 2 and 2.5 share a source
                writer.reserve("int", [0])
            error = writer.constant("rounded", Fraction(expr.error)).text if 0 < expr.error < math.inf else None
            return replace(writer.constant(expr.type, expr.value), error=error)
        case ir.Read():
            offset = element(writer, expr.variable, expr.index)
            holding = None if expr.old else writer.changed.get(expr.variable)
            return stored(writer, expr.variable, offset, holding, expr.old)
        case ir.Local():
            return writer.locals[expr.number]
        case ir.Lookup():
            return _look_up(writer, expr)
        case ir.Doing():
            first, last = (writer.constant("int", end) for end in (expr.actions.start, expr.actions.stop - 1))
            return truth(
                f"((ints[{ACTION}] >= {first}) & (ints[{ACTION}] <= {last}))"
                if len(expr.actions) > 1
                else f"(ints[{ACTION}] == {first})"
            )
        case ir.ActionNumber():
            return Operand(f"ints[{ACTION}]", "int", ir.NO_ACTION, 2**62)
        case ir.Search(table, key):
            count = writer.constant("int", len(table.values))
            found = (
                f"search(ints, {writer.table(table.values)}, {count}, {convert(writer, value_of(writer, key), 'int')})"
            )
            return writer.keep(Operand(found, "int", -1, len(table.values) - 1))
        case ir.Guarded():
            _refuse_unless(writer, expr)
            return value_of(writer, expr.value)
        case ir.Apply():
            return _apply(writer, expr)
        case ir.Choose():
            condition = value_of(writer, expr.condition)
            return _choose(writer, condition.text, _arm(writer, expr.then), _arm(writer, expr.otherwise))
        case ir.Bind():
            writer.locals[expr.local.number] = writer.keep(value_of(writer, expr.value))
            return value_of(writer, expr.body)
        case ir.Sample():
            return draws.sample(writer, expr.distribution, _values_of(writer, expr.parameters))
        case ir.Draw():
            position = _pick(writer, expr.weights)
            constants = [each for each in expr.values if isinstance(each, ir.Const) and -(2**63) < each.value < 2**63]
            if len(constants) < len(expr.values) or any(each.error for each in constants):
                return _select(writer, position, expr.values, 0)
            dtype = {"bool": np.bool_, "int": np.int64, "float": object}[widest(*(each.type for each in constants))]
            return entry(writer, np.array([each.value for each in constants], dtype), position.text)
        case _:
            assert_never(expr)


def _pick(writer: Writer, weights: Sequence[ir.Expr | None]) -> Operand:
    """Counts over one total, which `weighted` makes, need no rational arithmetic."""
    pairs = [each.operands for each in weights if isinstance(each, ir.Apply) and each.operator == "/"]
    is_known = all(isinstance(part, ir.Const | ir.Local | ir.Read) and part.type != "float" for part in chain(*pairs))
    if len(pairs) == len(weights) and is_known and all(pair[1:] == pairs[0][1:] and len(pair) == 2 for pair in pairs):
        *counts, total = (value_of(writer, each) for each in (*(top for top, _ in pairs), pairs[0][1]))
        if all(each.type != "float" and each.within(0, draws.LARGEST_COUNT) for each in (*counts, total)):
            return draws.pick_by_counts(writer, counts, total)
    return draws.pick(writer, [value_of(writer, weight) if weight else None for weight in weights])


def _refuse_unless(writer: Writer, expr: ir.Guarded) -> None:
    def wording(*numbers: Any) -> str:
        shown = iter(numbers)
        return "".join(part if isinstance(part, str) else part.shown(next(shown)) for part in expr.message)

    condition = value_of(writer, expr.condition)
    details = [value_of(writer, part.value) for part in expr.message if not isinstance(part, str)]
    writer.refuse(f"not {condition}", wording, expr.hint, *details)


def element(writer: Writer, variable: Variable, index: ir.Expr | None) -> int | Operand:
    """How many slots an element lies beyond the variable's first."""
    if index is None or variable.first_index is None:
        return 0
    first, last = variable.first_index, variable.first_index + len(variable.initial) - 1
    if isinstance(index, ir.Const) and index.type == "int" and first <= index.value <= last:
        return int(index.value) - first
    position = _checked_index(writer, value_of(writer, index), variable.name, first, last)
    return Operand(f"({position} - {writer.constant('int', first)})", "int") if first else position


def shifted(start: int, offset: int | Operand, width: int = 1) -> str:
    return str(start + width * offset) if isinstance(offset, int) else f"{start} + {width} * {offset}"


def place_of(
    writer: Writer, variable: Variable, offset: int | Operand, holding: Operand | None, old: bool = False
) -> str:
    if holding and holding.type == "float":
        return shifted(writer.fractional[variable.slot], offset, RATIONAL_CELLS)
    return shifted(STATE + old * writer.slot_count + variable.slot, offset)


def stored(
    writer: Writer, variable: Variable, offset: int | Operand, holding: Operand | None, old: bool = False
) -> Operand:
    """The value of a variable, which is in range unless it is `holding` something else."""
    holding = holding or Operand("", "bool" if variable.kind == "bool" else "int", variable.low, variable.high)
    text = cell(holding.type, place_of(writer, variable, offset, holding, old))
    return replace(holding, text=text, error=holding.error and f"({_STORED_ERROR} * magnitude({text}))")


def entry(writer: Writer, values: NDArray[Any], position: str) -> Operand:
    """An entry of a table, by its position in reading order."""
    if values.dtype == object:
        return Operand(cell("float", f"{writer.table(values)} + {RATIONAL_CELLS} * ({position})"), "float")
    position = f"{writer.table(values)} + {position}"
    if values.dtype == np.bool_:
        return truth(f"(maps[{position}] != 0)")
    low, high = (int(values.min()), int(values.max())) if values.size else (0, 0)
    return Operand(cell("int", position), "int", low, high)


def _checked_index(writer: Writer, index: Operand, name: str, first: int, last: int) -> Operand:
    index = whole_number(writer, index, f"the index of `{name}`")
    if not index.within(first, last):
        index = writer.simple(index)
        outside = f"({index} < {writer.constant('int', first)}) | ({index} > {writer.constant('int', last)})"
        hint = f"its indices run from {first} to {last}"
        writer.refuse(outside, lambda value: f"the index {value} is out of range for `{name}`", hint, index)
    return index


def _look_up(writer: Writer, expr: ir.Lookup) -> Operand:
    values = expr.table.values
    position, conditions = "", []
    for index, length in zip(_values_of(writer, expr.indices), values.shape, strict=True):
        size = writer.constant("int", length)
        if expr.outside is None:
            index = _checked_index(writer, index, expr.table.name, 0, length - 1)
        else:
            index = whole_number(writer, index, f"the index of `{expr.table.name}`")
            if not index.within(0, length - 1):
                index = writer.simple(index)
                conditions += [f"({index} >= 0)", f"({index} < {size})"]
        position = f"({position} * {size} + {index})" if position else index.text
    found = entry(writer, values, position)
    if expr.outside is None or not conditions:
        return found
    return _choose(writer, " & ".join(conditions), ([], found), _arm(writer, expr.outside))


def _apply(writer: Writer, expr: ir.Apply) -> Operand:
    result = value_of(writer, expr.operands[0])
    if expr.operator in ("not", "implies"):
        result = truth(f"(not {result})")
    elif len(expr.operands) == 1:
        return unary(writer, expr.operator, result)
    for operand in expr.operands[1:]:
        if expr.operator in ("and", "or", "implies"):
            result = _connect(writer, expr.operator == "and", result, _arm(writer, operand))
        else:
            at_least = expr.type if expr.operator == "**" else "int"
            result = binary(writer, expr.operator, *_followed_by(writer, result, operand), at_least=at_least)
        result = writer.short(result)
    return result


def _followed_by(writer: Writer, earlier: Operand, expr: ir.Expr) -> tuple[Operand, Operand]:
    """Before a draw, the earlier value is worked out. Paths then wait with it, and not its parts, so more merge."""
    draws_before = len(writer.sites)
    nodes, term = _arm(writer, expr)
    if len(writer.sites) > draws_before and earlier.low != earlier.high:
        earlier = writer.keep(earlier)
    writer.write(*nodes)
    return earlier, term


def _values_of(writer: Writer, exprs: Sequence[ir.Expr]) -> list[Operand]:
    terms = [value_of(writer, exprs[0])]
    for expr in exprs[1:]:
        terms[-1:] = _followed_by(writer, terms[-1], expr)
    return terms


def _connect(writer: Writer, both: bool, left: Operand, right: Arm) -> Operand:
    if not right[0]:  # evaluating it anyway is harmless, and quicker to compile than a branch
        return truth(f"({left} {'&' if both else '|'} {right[1]})")
    decided: Arm = [], writer.constant("bool", not both)
    return _choose(writer, left.text, *((right, decided) if both else (decided, right)))


def _arm(writer: Writer, expr: ir.Expr) -> Arm:
    return _set_aside(writer, lambda: value_of(writer, expr))


def _set_aside(writer: Writer, translate: Callable[[], Operand]) -> Arm:
    with writer.inside() as nodes:
        term = translate()
    return nodes, term


def _choose(writer: Writer, condition: str, then: Arm, otherwise: Arm) -> Operand:
    type = widest(then[1].type, otherwise[1].type)
    first, second = convert(writer, then[1], type), convert(writer, otherwise[1], type)
    if not then[0] and not otherwise[0]:
        return either(writer, condition, first, second)
    name, error = writer.temporary(type), writer.temporary("rounded") if first.error or second.error else None
    arms = [
        [*nodes, f"{name} = {term}", *[f"{error} = {term.error or 0.0}"] * bool(error)]
        for nodes, term in ((then[0], first), (otherwise[0], second))
    ]
    writer.write(Branch(condition, *arms))
    return Operand(name, type, min(first.low, second.low), max(first.high, second.high), error)


def _select(writer: Writer, position: Operand, values: Sequence[ir.Expr], first: int) -> Operand:
    """The value at a position, found by halving."""
    if len(values) == 1:
        return value_of(writer, values[0])
    half = len(values) // 2
    lower = _set_aside(writer, lambda: _select(writer, position, values[:half], first))
    upper = _set_aside(writer, lambda: _select(writer, position, values[half:], first + half))
    return writer.short(_choose(writer, f"{position} < {first + half}", lower, upper))

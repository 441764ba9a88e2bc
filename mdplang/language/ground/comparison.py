"""Comparing two values of any kind."""

from mdplang.diagnostics import Span, fault
from mdplang.language import ir
from mdplang.language.ground.formulas import misplaced
from mdplang.language.ground.terms import Term, apply, connect, constant
from mdplang.language.ground.values import (
    Cell,
    Formula,
    Items,
    Symbol,
    Value,
    as_cell,
    compare_symbols,
    coordinates,
    describe,
    side_by_side,
)


def compare(operator: ir.Operator, left: Value, right: Value, span: Span) -> Term:
    if isinstance(left, Term) and isinstance(right, Term):
        return apply(operator, [left, right], span)
    for value in (left, right):
        if isinstance(value, Formula):
            raise misplaced(value, span)
    if cell := next((value for value in (left, right) if isinstance(value, Cell)), None):
        left, right = (as_cell(value, cell.width, cell.height) or value for value in (left, right))
    pairs = coordinates(left), coordinates(right)
    if pairs[0] and pairs[1]:
        left, right = Items(pairs[0]), Items(pairs[1])
    if isinstance(left, Symbol | Items | Cell) and type(left) is type(right) and operator not in ("==", "!="):
        raise fault(f"`{operator}` compares numbers, not {describe(left)}", span, "use `==` or `!=`")
    if isinstance(left, Symbol) and isinstance(right, Symbol):
        return compare_symbols(operator, left, right, span)
    if isinstance(left, Cell) and isinstance(right, Cell):
        return apply(operator, [left.number, right.number], span)
    if isinstance(left, Items) and isinstance(right, Items):
        _, first, second = side_by_side(left, right, span)
        if len(first) != len(second):
            return constant(operator == "!=", span)
        tests = [compare(operator, *pair, span) for pair in zip(first, second, strict=True)]
        return connect("and" if operator == "==" else "or", tests, span)
    hint = "compare values of the same kind" + "; a place tests a cell as in `lava(robot)`" * bool(cell)
    raise fault(f"cannot compare {describe(left)} with {describe(right)}", span, hint)

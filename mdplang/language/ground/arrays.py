"""Indexing lists, mappings and array variables."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

from mdplang.diagnostics import Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.ground.formulas import misplaced
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import (
    FALSE,
    Binder,
    Term,
    add_up,
    apply,
    choose,
    connect,
    constant,
    guarded,
    is_within,
    look_up,
    read,
    table_of,
)
from mdplang.language.ground.values import (
    Cell,
    Formula,
    Items,
    Selection,
    Sublist,
    Symbol,
    Value,
    as_cell,
    describe,
    is_random,
    merge,
    show_members,
    value_at,
    verify_members,
)
from mdplang.language.numbers import show
from mdplang.variables import WHOLE, Domain, Variable


def variable_value(variable: Variable, given: Sequence[Term] = (), span: Span | None = None) -> Value:
    """The variable, or the part of it that has these leading indices."""
    shape = variable.shape
    if len(given) == len(shape):
        return value_at(variable.domain, read(variable, flat_index(variable, given), span))
    axis = shape[len(given)]
    items = tuple(variable_value(variable, [*given, constant(each)], span) for each in axis.stored)
    return Items(items, axis, variable=variable, given=tuple(given))


def flat_index(variable: Variable, indices: Sequence[Term]) -> Term | None:
    """As the IR counts an array's elements."""
    if len(variable.axes) < 2:
        return indices[0] if indices else None
    parts = []
    for position, (axis, index) in enumerate(zip(variable.axes, indices, strict=True)):
        stride = math.prod(later.size for later in variable.axes[position + 1 :])
        from_zero = apply("-", [index, constant(axis.low)]) if axis.low else index
        parts.append(apply("*", [from_zero, constant(stride)]) if stride > 1 else from_zero)
    return add_up(parts)


def variable_index(grounder: Grounder, variable: Variable, position: int, index: Value, span: Span) -> Term:
    """With several indices, each needs a test of its own, or one past its end would pick another row."""
    axis = variable.shape[position]
    term = stored_index(grounder, axis, index, variable.name, span)
    if len(variable.axes) < 2 or term.constant is not None or axis.kind == "enum":
        return term
    binder = Binder(grounder.new_local)
    term = binder.shared(term)
    message = "the index ", ir.Detail(term.expr), f" is out of range for `{variable.name}`"
    inside = is_within(term, axis.low, axis.high)
    return binder.around(guarded(inside, apply("floor", [term]), message, _extent(axis), span))


def stored_index(grounder: Grounder, axis: Domain, index: Value, name: str, span: Span) -> Term:
    """The number that stands for an index. It is marked as broken if it is a constant that picks no element."""
    if axis.kind == "cell" and (cell := as_cell(index, axis.width, axis.size // axis.width)):
        index = cell.number
    elif axis.kind == "enum" and isinstance(index, Symbol):
        return _member_index(grounder, axis, index, name, span)
    elif not isinstance(index, Term) or axis.kind not in ("int", index.type):
        wanted = {"int": "a number", "bool": "true or false", "cell": "a cell"}.get(axis.kind)
        hint = "to index by member, write it as a mapping such as `{low: 1, high: 2}`, or declare it over that type"
        message = f"`{name}` is indexed by {wanted or f'one of {show_members(axis.members)}'}, not {describe(index)}"
        raise fault(message, span, hint if isinstance(index, Symbol) else "give an index of that kind")
    value = index.constant
    if value is None:
        return index
    if value % 1 == 0 and axis.low <= value <= axis.high:
        return constant(int(value), span)
    message = f"the index {show(value)} is {'not a whole number' if value % 1 else f'out of range for `{name}`'}"
    return guarded(
        FALSE, constant(axis.low), [message], "round it with `floor` or `ceil`" if value % 1 else _extent(axis), span
    )


def _member_index(grounder: Grounder, axis: Domain, index: Symbol, name: str, span: Span) -> Term:
    if set(index.members) <= set(axis.members):
        return index.among(axis.members)
    if index.text is None:
        verify_members(index, axis.members, span)
    binder = Binder(grounder.new_local)
    index = replace(index, position=binder.shared(index.position))
    position = index.among(axis.members)
    message = "`", ir.Detail(index.position.expr, index.members), f"` is not an index of `{name}`"
    return binder.around(guarded(apply(">=", [position, constant(0)]), position, message, _extent(axis), span))


def _extent(axis: Domain) -> str:
    if axis.kind == "int":
        return f"its indices run from {axis.low} to {axis.high}" if axis.size else "it is empty"
    return f"its indices are {show_members(axis.members)}" if axis.members else "give a cell of the map"


def element(grounder: Grounder, base: Value, indices: Sequence[Value], name: str, span: Span) -> Value:
    if isinstance(base, Items) and (variable := base.variable):
        count = min(len(indices), len(variable.shape) - len(base.given))
        given = [*base.given]
        for index in indices[:count]:
            given.append(variable_index(grounder, variable, len(given), index, span))
        if len(given) < len(variable.shape) and any(each.random for each in given):
            raise _random_row(name, span)
        base, indices = variable_value(variable, given, span), indices[count:]
    for index in indices:
        base = _item(grounder, base, index, name, span)
    return base


def _item(grounder: Grounder, base: Value, index: Value, name: str, span: Span) -> Value:
    if isinstance(base, Sublist):
        if base.outer.leaves:
            index = _position(grounder, base.outer.leaves[0][len(base.indices)], True, index, name, span)
        return _pick(grounder, Sublist(base.outer, (*base.indices, index), base.name), span)
    if isinstance(base, Selection):
        return _item(grounder, base.outer, _among_all(grounder, base, index, name, span), name, span)
    if not isinstance(base, Items):
        hint = "read `column(c)` and `row(c)`" if isinstance(base, Cell) else "only lists and arrays can"
        raise fault(f"`{name}` is {describe(base)}, so it cannot be indexed", span, hint)
    if base.variable:
        return element(grounder, base, [index], name, span)
    position = _position(grounder, base.axis, base.is_list, index, name, span)
    if position.constant is not None and not position.broken:
        return base.items[int(position.constant)]
    return _pick(grounder, Sublist(base, (position,), name), span)


def _among_all(grounder: Grounder, selection: Selection, index: Value, name: str, span: Span) -> Term:
    """From a position among the items that are kept: it lies past each item up to which no more are kept."""
    binder, counts = Binder(grounder.new_local), [constant(0)]
    position = binder.shared(stored_index(grounder, WHOLE, index, name, span))
    for kept in selection.kept:
        counts.append(binder.shared(add_up([counts[-1], kept])))
    inside = connect("and", [is_within(position, 0, len(counts)), apply("<", [position, counts[-1]])])
    message = "the index ", ir.Detail(position.expr), " is out of range: the filter keeps ", ir.Detail(counts[-1].expr)
    found = add_up([apply("<=", [count, position]) for count in counts[1:]])
    return binder.around(guarded(inside, found, message, "test `len(...)` first", span))


def _position(grounder: Grounder, axis: Domain, is_list: bool, index: Value, name: str, span: Span) -> Term:
    """From 0."""
    if is_list and axis.kind == "enum" and isinstance(index, Term):
        axis = Domain("int", 0, axis.high)
    stored = stored_index(grounder, axis, index, name, span)
    return apply("-", [stored, constant(axis.low)], span) if axis.low else stored


def as_items(grounder: Grounder, value: Items | Sublist, span: Span) -> Items:
    """With every item written out."""
    if isinstance(value, Items):
        return value
    row = value.outer
    for index in value.indices:
        rows = [each for each in row.items if isinstance(each, Items)]
        if len(rows) < len(row.items) or len({each.axis for each in rows}) != 1:
            raise fault(f"the rows of `{value.name}` differ", span, "give every row the same indices")
        if is_random(index):
            raise _random_row(value.name, span)
        row = rows[0]
    indices = (value_at(row.axis, constant(each)) for each in row.axis.stored)
    return row.holding(_item(grounder, value, index, value.name, span) for index in indices)


def as_row(grounder: Grounder, value: Sublist, span: Span) -> Items | Selection:
    """Its values in order. Where the rows differ, as in adjacency lists, their count is known only in the run."""
    rows = _uneven_rows(value)
    if not rows:
        return as_items(grounder, value, span)
    longest = max((row.items for row in rows), key=len)
    grounder.spend(len(rows) * len(longest), span)
    padded = as_items(grounder, _with_rows(value, lambda row: Items(row.items + longest[len(row.items) :])), span)
    count = cast("Term", length(grounder, value, span))
    return Selection(padded, tuple(apply(">", [count, constant(at)]) for at in range(len(longest))))


def as_weights(grounder: Grounder, value: Items | Sublist, span: Span) -> Items:
    """Where the rows are mappings with different members, one that a row leaves out has no weight."""
    rows = _uneven_rows(value) if isinstance(value, Sublist) else []
    if isinstance(value, Sublist) and rows and all(row.is_mapping and row.axis.members for row in rows):
        axis = Domain.of_members(list(dict.fromkeys(member for row in rows for member in row.axis.members)))
        grounder.spend(len(rows) * axis.size, span)

        def filled(row: Items) -> Items:
            given = dict(zip(row.axis.members, row.items, strict=True))
            return Items(tuple(given.get(member, constant(0)) for member in axis.members), axis, is_mapping=True)

        value = _with_rows(value, filled)
    return as_items(grounder, value, span)


def _uneven_rows(value: Sublist) -> list[Items]:
    """All those that its indices may pick, if they are lists whose own indices differ."""
    rows = [value.outer]
    for _ in value.indices:
        items = [item for row in rows for item in row.items]
        rows = [item for item in items if isinstance(item, Items)]
        if len(rows) < len(items):
            return []
    return rows if len({row.axis for row in rows}) > 1 else []


def _with_rows(value: Sublist, change: Callable[[Items], Items]) -> Sublist:
    def changed(items: Items, depth: int) -> Items:
        rows = cast("tuple[Items, ...]", items.items)
        return items.holding(changed(row, depth - 1) for row in rows) if depth else change(items)

    return replace(value, outer=changed(value.outer, len(value.indices)))


def _random_row(name: str, span: Span) -> SpecError:
    return fault(f"a random index cannot pick a whole row of `{name}`", span, "draw it first, with a `let`")


def length(grounder: Grounder, value: Items | Sublist | Selection, span: Span) -> Value:
    if isinstance(value, Selection):
        return add_up(value.kept, span)
    if isinstance(value, Items):
        return constant(len(value.items), span)
    if value.outer.array is not None:
        return constant(value.outer.array.shape[len(value.indices)], span)

    def measure(inner: Value) -> Value:
        if not isinstance(inner, Items | Sublist):
            raise fault(f"`{value.name}` mixes lists with other values", span, "make every item a list")
        return length(grounder, inner, span)

    return _select(grounder, value, measure, span)


def _pick(grounder: Grounder, row: Sublist, span: Span) -> Value:
    array = row.outer.array
    if array is not None:
        positions = cast("tuple[Term, ...]", row.indices)
        return look_up(ir.Table(row.name, array), positions, span=span) if len(positions) == array.ndim else row
    inner: Value = row.outer
    for _ in row.indices:
        inner = max(inner.items, key=_depth, default=inner) if isinstance(inner, Items) else inner
    is_list = isinstance(inner, Sublist) or (
        isinstance(inner, Items) and inner.depth + len(row.indices) <= row.outer.depth
    )
    has_cells = len(row.indices) == 1 and any(isinstance(item, Cell) for item in row.outer.items)
    return row if is_list and not has_cells else _select(grounder, row, lambda value: value, span)


def _depth(value: Value) -> int:
    return value.depth if isinstance(value, Items) else 0


def _select(grounder: Grounder, row: Sublist, finish: Callable[[Value], Value], span: Span) -> Value:
    """For a list that is no table: index every item, and choose among the results by halving."""
    items, (index, *others) = row.outer.items, row.indices
    grounder.spend(len(items), span)
    alternatives = [finish(element(grounder, item, others, row.name, span) if others else item) for item in items]
    if any(isinstance(alternative, Formula) for alternative in alternatives):
        raise misplaced(next(each for each in alternatives if isinstance(each, Formula)), span)
    texts = [each.text if isinstance(each, Symbol) else None for each in alternatives]
    if texts and None not in texts:  # a list of names is data, however long it is
        positions = {cast("str", text): at for at, text in enumerate(dict.fromkeys(texts))}
        table = table_of(row.name, [positions[cast("str", text)] for text in texts])
        return Symbol(look_up(table, [cast("Term", index)], span=span), tuple(positions), frozenset(positions))
    binder = Binder(grounder.new_local)
    position = binder.once(look_up(table_of(row.name, range(len(items))), [cast("Term", index)], span=span))

    def halve(terms: Sequence[Term], first: int) -> Term:
        half = max(1, len(terms) // 2)
        lower = halve(terms[:half], first) if half > 1 else terms[0]
        upper = halve(terms[half:], first + half) if len(terms) > 2 else terms[-1]
        return choose(apply("<", [position, constant(first + half)]), lower, upper, span)

    return merge(alternatives, lambda terms: binder.around(halve(terms, 0)), span)

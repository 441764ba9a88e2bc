"""Indexing lists and array variables."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from mdplang.diagnostics import Span, fault
from mdplang.language import ir
from mdplang.language.ground.formulas import misplaced
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import Binder, Term, apply, broken, choose, constant, look_up, read, table_of
from mdplang.language.ground.values import Formula, Items, Sublist, Symbol, Value, describe, merge
from mdplang.language.numbers import show
from mdplang.variables import Variable


def variable_value(variable: Variable, index: Term | None = None, span: Span | None = None) -> Value:
    if index is None and variable.first_index is not None:
        indices = range(variable.first_index, variable.first_index + len(variable.initial))
        return Items(tuple(variable_value(variable, constant(each), span) for each in indices), indices[0], variable)
    term = read(variable, index, span)
    return Symbol(term, variable.members) if variable.kind == "enum" else term


def checked_index(index: Term, name: str, first: int, length: int, span: Span) -> Term:
    """Marked as broken if it is a constant that picks no element."""
    value = index.constant
    if value is None:
        return index
    if value % 1:
        return broken(index, f"the index {show(value)} is not a whole number", span, "round it with `floor` or `ceil`")
    index = constant(int(value), span)
    if first <= value < first + length:
        return index
    hint = f"its indices run from {first} to {first + length - 1}" if length else "it is empty"
    return broken(index, f"the index {show(value)} is out of range for `{name}`", span, hint)


def element(grounder: Grounder, base: Value, index: Term, name: str, span: Span) -> Value:
    if isinstance(base, Sublist):
        return _pick(grounder, Sublist(base.outer, (*base.indices, index), base.name), span)
    if not isinstance(base, Items):
        raise fault(f"`{name}` is {describe(base)}, so it cannot be indexed", span, "only lists and arrays can")
    index = checked_index(index, name, base.first, len(base.items), span)
    if base.variable:
        return variable_value(base.variable, index, span)
    if index.constant is not None and not index.broken:
        return base.items[int(index.constant) - base.first]
    return _pick(grounder, Sublist(base, (index,), name), span)


def length(grounder: Grounder, value: Items | Sublist, span: Span) -> Value:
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
        return look_up(ir.Table(row.name, array), row.indices, span=span) if len(row.indices) == array.ndim else row
    inner: Value = row.outer
    for _ in row.indices:
        inner = max(inner.items, key=_depth, default=inner) if isinstance(inner, Items) else inner
    is_list = isinstance(inner, Sublist) or (
        isinstance(inner, Items) and inner.depth + len(row.indices) <= row.outer.depth
    )
    return row if is_list else _select(grounder, row, lambda value: value, span)


def _depth(value: Value) -> int:
    return value.depth if isinstance(value, Items) else 0


def _select(grounder: Grounder, row: Sublist, finish: Callable[[Value], Value], span: Span) -> Value:
    """For a list that is no table: index every item, and choose among the results by halving."""
    items, (index, *others) = row.outer.items, row.indices
    alternatives = []
    for item in items:
        grounder.spend(1, span)
        for other in others:
            item = element(grounder, item, other, row.name, span)
        alternatives.append(finish(item))
    if any(isinstance(alternative, Formula) for alternative in alternatives):
        raise misplaced(next(each for each in alternatives if isinstance(each, Formula)), span)
    from_zero = apply("-", [index, constant(row.outer.first)], span) if row.outer.first else index
    binder = Binder(grounder.new_local)
    position = binder.once(look_up(table_of(row.name, range(len(items))), [from_zero], span=span))

    def halve(terms: Sequence[Term], first: int) -> Term:
        half = max(1, len(terms) // 2)
        lower = halve(terms[:half], first) if half > 1 else terms[0]
        upper = halve(terms[half:], first + half) if len(terms) > 2 else terms[-1]
        return choose(apply("<", [position, constant(first + half)]), lower, upper, span)

    return merge(alternatives, lambda terms: binder.around(halve(terms, 0)), span)

"""Params, with the values that replace them, and state variables."""

from __future__ import annotations

import math
import os
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any, cast

from mdplang.diagnostics import Diagnostic, Span, SpecError, fault
from mdplang.language.ground.domains import domain_of, spread, stored_as, verify_bounded
from mdplang.language.ground.grounder import Grounder, known, mismatch
from mdplang.language.ground.terms import Term, constant
from mdplang.language.ground.values import Cell, Items, Symbol, Value, coordinates, describe
from mdplang.language.ground.world import world_of
from mdplang.language.limits import SLOTS, verify_depth
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import Module, unknown_param
from mdplang.language.text.mistakes import number_hint
from mdplang.variables import ByMember, Domain, Variable, parse_shown

Plain = bool | int | Fraction | str | tuple["Plain", ...] | dict[str | int, "Plain"]


def replacements(module: Module, given: Mapping[str, Any]) -> dict[str, Plain]:
    declared, owner = list(module.params), next(iter(module.sources), "")
    if unknown := [unknown_param(name, declared, owner) for name in given if name not in declared]:
        raise SpecError(*unknown)
    return {name: _from_python(name, value, 0) for name, value in given.items()}


def _from_python(name: str, value: Any, depth: int) -> Plain:
    verify_depth(depth, None)
    if type(value).__module__ == "numpy":
        value = float(str(value)) if value.ndim == 0 and value.dtype.kind == "f" else value.tolist()
    match value:
        case bool() | str() | Fraction():
            return value
        case Integral():
            return int(value)
        case float() | Decimal() if math.isfinite(value):
            return Fraction(str(value))
        case os.PathLike():
            return os.fsdecode(value)
        case Mapping() | ByMember() if all(isinstance(key, str | Integral) for key in value.keys()):  # noqa: SIM118
            return {
                key if isinstance(key, str) else int(key): _from_python(name, item, depth + 1)
                for key, item in value.items()
            }
        case list() | tuple() | range():
            return tuple([_from_python(name, item, depth + 1) for item in value])
    hint = "give a finite number, a truth value, a string, or a list or a dict of them"
    raise fault(f"the param `{name}` cannot be {value!r:.60}", hint=hint)


def _as_value(plain: Plain, span: Span) -> Value:
    if isinstance(plain, tuple):
        return Items(tuple([_as_value(item, span) for item in plain]))
    if isinstance(plain, dict):
        return keyed([(_as_value(key, span), _as_value(item, span)) for key, item in plain.items()], span)
    return Symbol.of(plain) if isinstance(plain, str) else constant(plain)


def keyed(entries: Sequence[tuple[Value, Value]], span: Span) -> Items:
    """A mapping, whose keys are members or whole numbers with no gap."""
    keys = [
        key.text if isinstance(key, Symbol) else key.constant if isinstance(key, Term) else None for key, _ in entries
    ]
    by_key = {key: value for key, (_, value) in zip(keys, entries, strict=True)}
    if len(by_key) < len(keys) and None not in by_key:
        repeated = next(key for key, count in Counter(keys).items() if count > 1)
        raise fault(f"the key `{repeated}` is given twice", span, "keep one of them")
    if keys and all(isinstance(key, str) for key in keys):
        return Items(tuple(by_key.values()), Domain.of_members(cast("list[str]", keys)), is_mapping=True)
    numbers = [key for key in keys if type(key) is int]
    if not keys or len(numbers) < len(keys) or max(numbers) - min(numbers) >= len(keys):
        raise fault(
            "the keys of a mapping are members, or whole numbers with no gap", span, "for others, use a `table`"
        )
    return Items(
        tuple(by_key[key] for key in sorted(numbers)), Domain("int", min(numbers), max(numbers)), is_mapping=True
    )


def as_plain(value: Value, expr: s.Expr, role: str) -> Plain:
    match value:
        case Term():
            return known(value, expr, role)
        case Symbol():
            return value.members[int(known(value.position, expr, role))]
        case Cell():
            return divmod(int(known(value.number, expr, role)), value.width)[::-1]
        case Items():
            items = [as_plain(item, expr, role) for item in value.items]
            if value.indices is None or value.is_list:
                return tuple(items)
            return dict(zip(value.indices.members or value.indices.stored, items, strict=True))
    raise mismatch(value, expr, "a constant")


def plain_constant(grounder: Grounder, expr: s.Expr, role: str) -> Plain:
    return as_plain(grounder.value(expr), expr, role)


def param_value(grounder: Grounder, param: s.Param) -> Value:
    name = param.name.name
    if name in grounder.replaced:
        return _replaced(grounder, param, grounder.replaced[name])
    first, *others = grounder.module.params[name]
    value = grounder.value(first.value)
    plain = as_plain(value, first.value, "a param")
    for other in others:
        if plain_constant(grounder, other.value, "a param") != plain:
            message = f"a file is imported twice with different values for its param `{name}`"
            hint = f"give `{name}` the same value on both ways to it"
            later, earlier = (first, other) if other is param else (other, first)
            raise SpecError(Diagnostic(message, later.span, hint, related=(earlier.span,)))
    return value


def _replaced(grounder: Grounder, param: s.Param, plain: Plain) -> Value:
    default = grounder.value(param.value)
    if isinstance(plain, str) and isinstance(default, Items) and plain.startswith(("[", "{")):  # with bare names
        with suppress(SpecError):
            plain = _from_python(param.name.name, parse_shown(plain), 0)
    if isinstance(plain, str) and not isinstance(default, Symbol):
        message = f'the param `{param.name.name}` is {describe(default)}, but was set to the text "{plain}"'
        raise fault(
            message, param.span, number_hint(plain) or f"give a value like its default, {param.value.text[:40]}"
        )
    if isinstance(default, Symbol) and type(plain) is int:  # such as a file named 7
        return Symbol.of(str(plain))
    return _as_value(plain, param.span)


def shaped(grounder: Grounder, line: s.Var | s.Argument) -> Variable:
    """A variable or an argument that has no slots yet."""
    name = line.name.name
    domain = domain_of(grounder, line.domain, f"the range of `{name}`")
    shape = [domain_of(grounder, axis, f"the range of indices of `{name}`") for axis in line.axes]
    for written, each in zip(line.axes, shape, strict=True):
        verify_bounded(each, written)
    if isinstance(line, s.Argument) and not isinstance(line.domain, s.Range):
        verify_bounded(domain, line.domain)
    SLOTS.verify(math.prod(axis.size for axis in shape), f"`{name}`", line.axes[0].span if shape else None)
    return Variable.over(name, domain, shape, line.name.span)


def declared_variable(grounder: Grounder, line: s.Var, needed_by: s.Name) -> Variable:
    return grounder.once(line, needed_by, lambda: _declare(grounder, line))


def _declare(grounder: Grounder, line: s.Var) -> Variable:
    variable, expr = shaped(grounder, line), line.initial
    given = _initial_value(grounder, variable, expr)
    values = spread(grounder, variable.shape, variable.domain, variable.name, given, expr)
    distinct = {id(each): each for each in values}
    for pair in filter(None, map(coordinates, distinct.values())) if variable.kind == "cell" else ():
        world_of(grounder, line.name).verify_not_metres([[each.constant] for each in pair], expr)
    numbers = {
        key: _initial(variable, stored_as(variable.domain, variable.name, value, expr), expr)
        for key, value in distinct.items()
    }
    if variable.kind == "cell":
        for number in numbers.values():
            world_of(grounder, line.name).verify_open(number, expr)
    return grounder.place(replace(variable, initial=tuple(numbers[id(value)] for value in values)))


def _initial_value(grounder: Grounder, variable: Variable, expr: s.Expr) -> Value:
    """Cells may be given as a character of the map or as a place, whose cells then count in reading order."""
    name, wanted = s.Name("cell", extent=expr.extent), math.prod(axis.size for axis in variable.shape)
    if variable.kind != "cell" or (cells := world_of(grounder, name).cells_named(expr)) is None:
        return grounder.value(expr)
    if len(cells) not in (1, wanted):
        hint = "give a cell such as (0, 0), or draw one in a `start { ... }` block"
        raise fault(f"`{expr.text}` has {len(cells)} cells, but `{variable.name}` holds {wanted}", expr.span, hint)
    pairs = [(x, y) for y, x in cells.tolist()]
    return _as_value(tuple(pairs) if pairs[1:] else pairs[0], expr.span)


def _initial(variable: Variable, term: Term, expr: s.Expr) -> int:
    if term.random:
        raise fault("an initial value cannot be random", expr.span, "draw it in a `start { ... }` block")
    number = known(term, expr, "an initial value")
    if variable.kind == "cell":
        return int(number)
    subject = f"`{variable.name}` starts at {show(number)}"
    if term.type == "bool" and variable.kind != "bool":
        raise fault(f"`{variable.name}` holds numbers, not truth values", expr.span, "declare it as `bool`")
    if number % 1:
        raise fault(f"{subject}, which is not a whole number", expr.span, "variables hold whole numbers; scale it up")
    if not variable.low <= number <= variable.high:
        hint = "start it within the range, or widen the range"
        raise fault(f"{subject}, outside {variable.low}..{variable.high}", expr.span, hint)
    return int(number)

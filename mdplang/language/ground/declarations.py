"""Params, with the values that replace them, and state variables."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction
from numbers import Integral
from typing import Any

from mdplang.diagnostics import Diagnostic, SpecError, fault
from mdplang.language.ground.grounder import Grounder, known, mismatch, verify_distinct
from mdplang.language.ground.terms import Term, constant
from mdplang.language.ground.values import Items, Symbol, Value, describe, show_members, verify_members
from mdplang.language.limits import SLOTS, verify_depth
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import Module, unknown_param
from mdplang.language.text.mistakes import number_hint
from mdplang.variables import Variable

Plain = bool | int | Fraction | str | tuple["Plain", ...]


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
        case list() | tuple() | range():
            return tuple([_from_python(name, item, depth + 1) for item in value])
    hint = "give a finite number, a truth value, a string or a list of them"
    raise fault(f"the param `{name}` cannot be {value!r:.60}", hint=hint)


def _as_value(plain: Plain) -> Value:
    if isinstance(plain, tuple):
        return Items(tuple([_as_value(item) for item in plain]))
    return Symbol.of(plain) if isinstance(plain, str) else constant(plain)


def as_plain(value: Value, expr: s.Expr, role: str) -> Plain:
    match value:
        case Term():
            return known(value, expr, role)
        case Symbol():
            return value.members[int(known(value.position, expr, role))]
        case Items():
            return tuple([as_plain(item, expr, role) for item in value.items])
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
    if isinstance(plain, str) and not isinstance(default, Symbol):
        message = f'the param `{param.name.name}` is {describe(default)}, but was set to the text "{plain}"'
        raise fault(
            message, param.span, number_hint(plain) or f"give a value like its default, {param.value.text[:40]}"
        )
    if isinstance(default, Symbol) and type(plain) is int:  # such as a file named 7
        return Symbol.of(str(plain))
    return _as_value(plain)


def over_domain(grounder: Grounder, name: s.Name, domain: s.Domain) -> Variable:
    """A variable that has no slots yet."""
    match domain:
        case s.Range():
            low, high = _ends(grounder, domain, f"the range of `{name.name}`")
            return Variable(name.name, "int", low, high, 0, (), span=name.span)
        case s.Members(names):
            verify_distinct(names)
            members = tuple(member.name for member in names)
            return Variable(name.name, "enum", 0, len(members) - 1, 0, (), members=members, span=name.span)
        case s.Name("bool"):
            return Variable(name.name, "bool", 0, 1, 0, (), span=name.span)
    hint = "write a range such as `0..9`, `bool`, or an enumeration such as `{low, high}`"
    raise fault(f"`{domain.text}` does not say which values `{name.name}` can have", domain.span, hint)


def _ends(grounder: Grounder, bounds: s.Range, role: str) -> tuple[int, int]:
    low, high = (grounder.whole(end, f"an end of {role}") for end in (bounds.low, bounds.high))
    if low > high:
        raise fault(f"{role} is empty: {low}..{high}", bounds.span, "put the smaller end first")
    return low, high


def storable(variable: Variable, value: Value, expr: s.Expr) -> Term:
    """The number that stands for a value in one of the variable's slots."""
    if variable.kind == "enum":
        if not isinstance(value, Symbol):
            message = (
                f"`{variable.name}` holds one of {show_members(variable.members)}, which `{expr.text[:40]}` is not"
            )
            raise fault(message, expr.span, "use one of those names")
        verify_members(value, variable.members, expr.span)
        return value.among(variable.members)
    if not isinstance(value, Term) or (variable.kind == "bool" and value.type != "bool"):
        raise mismatch(
            value, expr, f"{'true or false' if variable.kind == 'bool' else 'a number'} for `{variable.name}`"
        )
    return value


def for_each_slot(variable: Variable, length: int, value: Value, expr: s.Expr) -> list[Term]:
    """An array takes a list, or one value for all its elements."""
    if variable.first_index is None or not isinstance(value, Items):
        return [storable(variable, value, expr)] * length
    if len(value.items) != length:
        message = f"`{variable.name}` has {length} elements, but this list has {len(value.items)}"
        raise fault(message, expr.span, "a range includes both its ends")
    return [storable(variable, item, expr) for item in value.items]


def declared_variable(grounder: Grounder, line: s.Var, needed_by: s.Name) -> Variable:
    return grounder.once(line, needed_by, lambda: _declare(grounder, line))


def _declare(grounder: Grounder, line: s.Var) -> Variable:
    variable, length = over_domain(grounder, line.name, line.domain), 1
    if line.indices:
        first, last = _ends(grounder, line.indices, f"the indices of `{variable.name}`")
        variable, length = replace(variable, first_index=first), last - first + 1
        SLOTS.verify(length, f"`{variable.name}`", line.indices.span)
    terms = for_each_slot(variable, length, grounder.value(line.initial), line.initial)
    return grounder.place(replace(variable, initial=tuple(_initial(variable, term, line.initial) for term in terms)))


def _initial(variable: Variable, term: Term, expr: s.Expr) -> int:
    if term.random:
        raise fault("an initial value cannot be random", expr.span, "draw it in a `start { ... }` block")
    number = known(term, expr, "an initial value")
    subject = f"`{variable.name}` starts at {show(number)}"
    if term.type == "bool" and variable.kind != "bool":
        raise fault(f"`{variable.name}` holds numbers, not truth values", expr.span, "declare it as `bool`")
    if number % 1:
        raise fault(f"{subject}, which is not a whole number", expr.span, "variables hold whole numbers; scale it up")
    if not variable.low <= number <= variable.high:
        hint = "start it within the range, or widen the range"
        raise fault(f"{subject}, outside {variable.low}..{variable.high}", expr.span, hint)
    return int(number)

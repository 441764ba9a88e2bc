"""Calls: of a spec's own functions, of places, and of what is built in."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from mdplang.diagnostics import fault
from mdplang.language import ir
from mdplang.language.ground import aggregates, draws
from mdplang.language.ground.arrays import length
from mdplang.language.ground.choices import doing
from mdplang.language.ground.distributions import from_distribution
from mdplang.language.ground.formulas import misplaced
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.moves import mover_of
from mdplang.language.ground.progress import is_met
from mdplang.language.ground.terms import Binder, Term, apply, clamp, nearest_whole, old
from mdplang.language.ground.totals import account_total, long_run_average
from mdplang.language.ground.values import Formula, Items, Scope, Selection, Sublist, Value, describe, map_terms
from mdplang.language.ground.world import world_of
from mdplang.language.resolve.builtins import AGGREGATES, DRAWS
from mdplang.language.resolve.symbols import BuiltIn
from mdplang.language.text import syntax as s


def call(grounder: Grounder, expr: s.Call, scope: Scope) -> Value:
    name, first, span = expr.function.name, next(iter(expr.arguments), expr), expr.span
    definition = grounder.definition(expr.function)
    if isinstance(definition, s.Function):
        return _expand(grounder, definition, expr, scope)
    if not isinstance(definition, BuiltIn) or name in ("start", "at", "wall"):
        return world_of(grounder, expr.function).test(
            expr, scope, is_place=definition not in (BuiltIn("at"), BuiltIn("wall"))
        )
    match name:
        case "do":
            return doing(grounder, first, scope, span)
        case "old":
            return _old(grounder.value(first, scope), expr)
        case "met":
            return is_met(grounder, cast("s.Name", first))
        case "keys":
            from mdplang.language.ground import tables

            return tables.keys(grounder, cast("s.Name", first))
        case "total":
            return account_total(grounder, expr, scope)
        case "average":
            return long_run_average(grounder, expr, scope)
        case "count" if "grid" not in grounder.settings:
            raise fault(
                "`count` needs a grid", span, f"it counts rocks; for what is true, write `sum({first.text:.40})`"
            )
        case "has" | "count":
            return world_of(grounder, expr.function).collected(first, name == "has")
        case "column" | "row":
            return world_of(grounder, expr.function).coordinate(first, scope, name == "row")
        case "metres":
            return world_of(grounder, expr.function).at_metres(expr, scope)
        case "moved" | "ahead" | "turned":
            return mover_of(world_of(grounder, expr.function)).call(expr, scope)
        case "draw" | "weighted":
            return draws.among_indices(grounder, expr, scope)
        case "len":
            value = grounder.value(first, scope)
            if not isinstance(value, Items | Sublist | Selection):
                raise fault(f"`len` needs a list or an array, not {describe(value)}", first.span, "write `len([1, 2])`")
            return length(grounder, value, span)
    if name in AGGREGATES and len(expr.arguments) == 1:
        return aggregates.over_list(grounder, name, first, scope)
    if name in DRAWS:
        return from_distribution(grounder, expr, scope)
    return _of_numbers(grounder, name, [grounder.number(argument, scope) for argument in expr.arguments], expr)


def _of_numbers(grounder: Grounder, name: str, numbers: list[Term], expr: s.Call) -> Term:
    span = expr.span
    if name == "clamp":
        return clamp(numbers[0], numbers[1], numbers[2], span)
    if name == "round":
        return nearest_whole(numbers[0], grounder.new_local, span)
    return apply(cast("ir.Operator", name), numbers, span)


def _old(value: Value, expr: s.Call) -> Value:
    if isinstance(value, Formula):
        raise misplaced(value, expr.span)
    if isinstance(value, Term) and isinstance(value.expr, ir.Read):
        value = value._replace(expr=replace(value.expr, span=expr.span))
    return map_terms(value, old)


def _expand(grounder: Grounder, function: s.Function, expr: s.Call, scope: Scope) -> Value:
    names = [parameter.name for parameter in function.parameters]
    binder = Binder(grounder.new_local)
    arguments = [map_terms(grounder.value(argument, scope), binder.once) for argument in expr.arguments]
    inner = Scope(dict(zip(names, arguments, strict=True)), scope.bare, scope.in_step)
    # The scope is kept with the result, so that no other value can take the identity of an argument.
    key = function, scope.bare, scope.in_step, *(_identity(argument) for argument in arguments)
    _, result = grounder.once(key, expr.function, lambda: (inner, grounder.value(function.body, inner)), function)
    if binder.bound and isinstance(result, Items | Sublist | Selection | Formula):
        message = f"`{function.name.name}` gives {describe(result)}, so its arguments cannot be random"
        raise fault(message, expr.span, "draw first, with a `let` in a block")
    return map_terms(result, binder.around) if binder.bound else result


def _identity(value: Value) -> object:
    return value.expr if isinstance(value, Term) and value.constant is not None and not value.broken else id(value)

"""A spec's actions, with the built-in moves among them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, cast

from mdplang.actions import ACTIONS, ActionSpace, Family
from mdplang.diagnostics import Diagnostic, LimitError
from mdplang.language import ir
from mdplang.language.ground.contexts import GUARD
from mdplang.language.ground.declarations import shaped
from mdplang.language.ground.directions import listed_moves
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.pruning import possible_codes
from mdplang.language.ground.terms import TRUE, Term, add_up, apply, connect, constant, search, table_of
from mdplang.language.ground.values import Items, Scope, Value, value_at
from mdplang.language.ground.world import world_of
from mdplang.language.text import syntax as s
from mdplang.variables import Domain, Variable

_MOST_COMBINATIONS = 2**62  # an action's number has 64 bits


class Signature(NamedTuple):
    """An action's arguments as its block sees them, and the guard on them."""

    locals: tuple[Term, ...]  # one for each slot
    scope: Scope
    guard: Term


def action_space(grounder: Grounder, needed_by: s.Name) -> ActionSpace:
    return (
        grounder.extending.actions
        if grounder.extending
        else grounder.once("actions", needed_by, lambda: _list(grounder))
    )


def built_in_moves(grounder: Grounder) -> list[str]:
    return [move for move in listed_moves(grounder) if grounder.has_agent and move not in grounder.symbols.actions]


def _list(grounder: Grounder) -> ActionSpace:
    """In the order written. The moves come where `moves` stands, or else first; they share rule 0."""
    moves, moves_line = listed_moves(grounder) * grounder.has_agent, grounder.settings.get("moves")
    names = [] if moves_line else list(moves)
    for statement in grounder.statements:
        if statement is moves_line:
            names += moves
        elif isinstance(statement, s.Action) and statement.name.name not in moves:
            names.append(statement.name.name)
    built_in, families, total = built_in_moves(grounder), list[Family](), 0
    for name in dict.fromkeys(names or ["step"]):
        if name in built_in:
            families.append(Family(name, 0, fixed=(built_in.index(name),)))
            continue
        line, rule = grounder.symbols.actions.get(name), bool(built_in) + sum(not each.fixed for each in families)
        families.append(
            Family(name, rule, _arguments(grounder, line) if line else (), span=line.name.span if line else None)
        )
        total += families[-1].combinations
        advice = "split one choice into several steps"
        if not ActionSpace(tuple(families)).has_arrays:
            ACTIONS.verify(total, "the spec", families[-1].span, advice)
        elif total > _MOST_COMBINATIONS:
            message = f"the spec has more than {_MOST_COMBINATIONS:,} combinations of its actions' arguments"
            raise LimitError(Diagnostic(message, families[-1].span, f"{advice}, or take a few indices as arguments"))
    pruned = ActionSpace(tuple(_pruned(grounder, family) for family in families))
    return pruned if pruned.is_listed else ActionSpace(tuple(families))


def _arguments(grounder: Grounder, line: s.Action) -> tuple[Variable, ...]:
    arguments: list[Variable] = []
    for argument in line.arguments:
        arguments.append(replace(shaped(grounder, argument), slot=arguments[-1].slots.stop if arguments else 0))
    return tuple(arguments)


def _pruned(grounder: Grounder, family: Family) -> Family:
    """An array argument has far more combinations than its guard allows, as a rule, so only those are actions."""
    if all(argument.first_index is None for argument in family.arguments):
        return family
    locals, _, guard = signature(grounder, family)
    codes = possible_codes(family, [cast("ir.Local", each.expr) for each in locals], guard.expr)
    return replace(family, codes=codes) if codes and len(codes) < family.combinations else family


def signature(grounder: Grounder, family: Family) -> Signature:
    line = grounder.symbols.actions[family.name]

    def bind() -> Signature:
        locals = tuple(
            grounder.new_local(constant(0)._replace(low=each.low, high=each.high)) for each in family.domains
        )
        values = {
            each.name: _nested(each.shape, [value_at(each.domain, locals[slot]) for slot in each.slots])
            for each in family.arguments
        }
        scope, guard = Scope(values), TRUE
        if condition := line.guard:
            guard = grounder.attempt(lambda: grounder.condition(condition, GUARD, scope), grounder.new_local(TRUE))
        cells = [local for local, domain in zip(locals, family.domains, strict=True) if domain.kind == "cell"]
        return Signature(
            locals, scope, connect("and", [*(world_of(grounder, line.name).is_open(each) for each in cells), guard])
        )

    return grounder.once(line, line.name, bind)


def _nested(shape: Sequence[Domain], values: list[Value]) -> Value:
    for axis in reversed(shape):
        values = [Items(tuple(values[first : first + axis.size]), axis) for first in range(0, len(values), axis.size)]
    return values[0]


def code_of(family: Family, slots: Sequence[Term]) -> Term:
    """As `Family.code_of` gives it."""
    parts = zip(slots, family.domains, family.strides, strict=True)
    return add_up(
        [apply("*", [apply("-", [slot, constant(each.low)]), constant(stride)]) for slot, each, stride in parts]
    )


def position_of(family: Family, code: Term) -> Term:
    """As `Family.position` gives it, with -1 for none."""
    return code if family.codes is None else search(table_of("codes", family.codes), code)

"""Expressions that give an action: in a `policy` line, and in `do(...)`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mdplang.actions import Family
from mdplang.diagnostics import Span, SpecError, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.ground.actions import action_space, code_of, position_of
from mdplang.language.ground.domains import spread, stored_as
from mdplang.language.ground.formulas import misplaced
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import (
    FALSE,
    Binder,
    Term,
    apply,
    choose,
    connect,
    constant,
    is_within,
    made_of,
)
from mdplang.language.ground.values import Formula, Scope, Symbol, describe, map_terms
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.variables import Variable


class Choice(NamedTuple):
    family: Family
    slots: list[Term] | None  # of its arguments, if they are given
    expr: s.Expr
    scope: Scope


Terms = tuple[Term, ...]


def chosen(grounder: Grounder, expr: s.Expr, scope: Scope, terms_of: Callable[[Choice], Terms]) -> Terms:
    """What `terms_of` makes of the action that the expression gives."""
    grounder.verify_resolved(expr)
    grounder.spend(1, expr.span)
    if isinstance(expr, s.Group):
        return chosen(grounder, expr.inner, scope, terms_of)
    if isinstance(expr, s.Conditional):
        condition = grounder.truth(expr.condition, scope)
        if isinstance(condition, Formula):
            raise misplaced(condition, expr.condition.span)
        return _either(condition, *(chosen(grounder, arm, scope, terms_of) for arm in (expr.then, expr.otherwise)))
    name = expr.function if isinstance(expr, s.Call) else expr
    if not isinstance(name, s.Name):  # the actions of a model from arrays may have any names
        name = s.Name(str(expr.value) if isinstance(expr, s.Literal) else expr.text, extent=expr.extent)
    families = {family.name: family for family in action_space(grounder, name).families}
    if family := families.get(expr.text.replace(" ", "")):
        return terms_of(Choice(family, None, expr, scope))
    if family := families.get(name.name):
        return terms_of(Choice(family, _arguments(grounder, family, expr, scope), expr, scope))
    line = grounder.definition(name)
    if isinstance(line, s.Policy) or (isinstance(line, s.Let | s.Function) and line in grounder.resolved.choices):
        return _expanded(grounder, line, name, expr, scope, terms_of)
    if line is None and not isinstance(expr, s.Index):
        raise _unknown(name.name, families, name.span)
    return _by_member(grounder, families, expr, scope, terms_of)


def _either(condition: Term, then: Terms, otherwise: Terms) -> Terms:
    return tuple(choose(condition, *pair) for pair in zip(then, otherwise, strict=True))


def _unknown(word: str, families: dict[str, Family], span: Span) -> SpecError:
    hint = did_you_mean(word, families) or f"the actions are {', '.join(list(families)[:12])}"
    return fault(f"unknown action `{word:.40}`", span, hint)


def _expanded(
    grounder: Grounder,
    line: s.Policy | s.Let | s.Function,
    name: s.Name,
    expr: s.Expr,
    scope: Scope,
    terms_of: Callable[[Choice], Terms],
) -> Terms:
    binder = Binder(grounder.new_local)
    body = line.rule if isinstance(line, s.Policy) else line.value if isinstance(line, s.Let) else line.body
    arguments = {}
    if isinstance(line, s.Function) and isinstance(expr, s.Call):
        for parameter, given in zip(line.parameters, expr.arguments, strict=True):
            arguments[parameter.name] = map_terms(grounder.value(given, scope), binder.once)
    inner = Scope(arguments, scope.bare, scope.in_step)
    # The result depends on `terms_of`, so it has a key of its own. `once` still refuses a circle.
    terms = grounder.once(object(), name, lambda: chosen(grounder, body, inner, terms_of), line)
    return tuple(map(binder.around, terms))


def _by_member(
    grounder: Grounder, families: dict[str, Family], expr: s.Expr, scope: Scope, terms_of: Callable[[Choice], Terms]
) -> Terms:
    """A member, such as a direction, gives the action of the same name."""
    value = grounder.value(expr, scope)
    if not isinstance(value, Symbol):
        hint = f"name one of the actions {', '.join(list(families)[:12])}, or write `if c then one else another`"
        raise fault(f"expected an action, but `{expr.text:.40}` is {describe(value)}", expr.span, hint)
    if value.text is not None:
        value = Symbol.of(value.text)
    if odd := next((member for member in value.members if member not in families), None):
        raise _unknown(odd, families, expr.span)
    binder = Binder(grounder.new_local)
    position = binder.shared(value.position)
    *others, terms = (terms_of(Choice(families[member], None, expr, scope)) for member in value.members)
    for at, each in enumerate(others):
        terms = _either(apply("==", [position, constant(at)]), each, terms)
    grounder.verify_depth(terms[0].depth, expr)
    return tuple(map(binder.around, terms))


def _arguments(grounder: Grounder, family: Family, expr: s.Expr, scope: Scope) -> list[Term] | None:
    if not isinstance(expr, s.Call):
        return None
    if len(expr.arguments) != len(family.arguments):
        message = f"the action `{family.name}` has {len(family.arguments)} arguments, not {len(expr.arguments)}"
        raise fault(message, expr.span, f"write `{usage(family)}`")
    pairs = zip(family.arguments, expr.arguments, strict=True)
    return [slot for argument, given in pairs for slot in _slots(grounder, argument, given, scope)]


def usage(family: Family) -> str:
    return family.name + f"({', '.join(each.name for each in family.arguments)})" * bool(family.arguments)


def _slots(grounder: Grounder, argument: Variable, expr: s.Expr, scope: Scope) -> list[Term]:
    values = spread(grounder, argument.shape, argument.domain, argument.name, grounder.value(expr, scope), expr)
    return [stored_as(argument.domain, argument.name, value, expr) for value in values]


def _verify_possible(family: Family, slots: Sequence[Term], expr: s.Expr) -> None:
    for argument in family.arguments:
        for number in (slots[slot].constant for slot in argument.slots):
            if number is not None and (number % 1 or not argument.low <= number <= argument.high):
                is_number = argument.kind == "int"
                message = f"the argument `{argument.name}` is never {show(number) if is_number else 'off the map'}"
                raise fault(
                    message, expr.span, f"its range is {argument.low}..{argument.high}" if is_number else "give a cell"
                )


def doing(grounder: Grounder, expr: s.Expr, scope: Scope, span: Span) -> Term:
    return chosen(grounder, expr, scope, lambda choice: (_is_taken(grounder, choice, span),))[0]


def _is_taken(grounder: Grounder, choice: Choice, span: Span) -> Term:
    family, given, expr, scope = choice
    numbers = action_space(grounder, s.Name("do", extent=expr.extent)).numbers_of(family)
    if not given:
        return made_of(ir.Doing(numbers, span=span), [])
    if not scope.locals:  # an argument that is computed from a counter may run past the end, and then matches nothing
        _verify_possible(family, given, expr)
    binder = Binder(grounder.new_local)
    given = [binder.shared(term) for term in given]
    pairs = zip(given, family.domains, strict=True)
    inside = connect("and", [is_within(term, each.low, each.high) for term, each in pairs])
    if inside.constant is False:
        return FALSE
    code = code_of(family, [apply("floor", [term]) for term in given])
    if code.constant is not None:
        at = family.position(int(code.constant))
        return FALSE if at is None else made_of(ir.Doing(numbers[at : at + 1], span=span), [])
    position = apply("-", [made_of(ir.ActionNumber(), []), constant(numbers.start)])
    tests = [made_of(ir.Doing(numbers, span=span), []), inside, apply("==", [position, position_of(family, code)])]
    return binder.around(connect("and", tests, span))

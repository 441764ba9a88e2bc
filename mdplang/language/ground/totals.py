"""Arithmetic of totals and averages: its linear parts are gathered, and a requirement becomes one weighted sum."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from fractions import Fraction
from itertools import count
from typing import cast, get_args

from mdplang.diagnostics import Span, SpecError, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.ground.contexts import AVERAGE, verify_fits, why_not_constant
from mdplang.language.ground.formulas import spelling
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import LARGEST_FLOAT, Term, made_of
from mdplang.language.ground.values import Scope, Symbol, Value
from mdplang.language.text import syntax as s
from mdplang.language.traversal import walk

_ONE = ir.WeightedSum((), Fraction(1))
_HEAVIEST = 10**100


def unused_name(text: str, taken: Collection[str]) -> str:
    return next(name for number in count(1) if (name := text + f" ({number})" * (number > 1)) not in taken)


def account_total(grounder: Grounder, call: s.Call, scope: Scope) -> Term:
    if (account := _account(call, scope)) not in grounder.accounts:
        hint = did_you_mean(account, grounder.accounts) or "an account is opened by a line such as `cost energy: 1`"
        raise fault(f"unknown cost account `{account}`", call.span, hint)
    return made_of(cast("ir.Expr", ir.AccountTotal(account, span=call.span)), [])


def long_run_average(grounder: Grounder, call: s.Call, scope: Scope) -> Term:
    """An expression gets an account of its own, which is filled in once the model is built."""
    argument, averaged = call.arguments[0], None
    account = _account(call, scope)
    if account not in grounder.accounts or isinstance(scope.locals.get(argument.text), Term):
        term = grounder.number(argument, scope)
        if term.broken:
            raise SpecError(term.broken)
        verify_fits(term, AVERAGE, argument.span)
        grounder.verify_agent(term.expr, argument.span)
        others = [name for name, expr in grounder.averaged.items() if expr != term.expr]
        account = unused_name(spelling(argument, scope), [*grounder.accounts, *others])
        averaged = grounder.averaged[account] = term.expr
    return made_of(cast("ir.Expr", ir.AccountTotal(account, "average", averaged, span=call.span)), [])


def _account(call: s.Call, scope: Scope) -> str:
    """A counter that runs over members names the account that is spelled like its member."""
    member = scope.locals.get(text := call.arguments[0].text)
    return member.text if isinstance(member, Symbol) and member.text else text


def figure_of(term: Term, arithmetic: ir.Arithmetic, span: Span) -> ir.Total:
    """`arithmetic` is what the term comes to."""
    sums = [node for node in walk(term.expr) if isinstance(node, ir.AccountTotal)]
    averaged = {each.account: each.averaged for each in sums if each.averaged}
    kind: ir.SumKind = "total" if any(each.kind == "total" for each in sums) else "average"
    return ir.Total(arithmetic, averaged=tuple(averaged.items()), kind=kind, span=span)


def has_total(value: Value | ir.Expr) -> bool:
    return any(isinstance(node, ir.AccountTotal) for node in walk(value.expr if isinstance(value, Term) else value))


def arithmetic_of(expr: ir.Node, span: Span, bound: Mapping[ir.Node, ir.Arithmetic] = {}) -> ir.Arithmetic:
    match expr:
        case ir.AccountTotal(account, kind):
            return ir.WeightedSum(((account, Fraction(1)),), kind=kind)
        case ir.Const(_, value):
            return _in_range(ir.WeightedSum((), Fraction(value)), span)
        case ir.Local() if expr in bound:
            return bound[expr]
        case ir.Bind(_, local, value, body):
            return arithmetic_of(body, span, {**bound, local: arithmetic_of(value, span, bound)})
        case ir.Choose(_, condition, then, otherwise):
            return ir.Calculation(
                "if", tuple([arithmetic_of(each, span, bound) for each in (condition, then, otherwise)])
            )
        case ir.Apply(_, operator, operands):
            parts = tuple([arithmetic_of(each, span, bound) for each in operands])
            if operator not in get_args(ir.OfTotals):
                hint = "use `+ - * / **`, `min`, `max`, `abs`, `sqrt`, `exp`, `log` or `if`"
                raise fault(f"`{operator}` cannot be applied to a total or an average", span, hint)
            linear = _linear(operator, parts)
            return _in_range(linear, span) if linear else ir.Calculation(cast("ir.OfTotals", operator), parts)
    hint = "a total or an average is over whole runs, so it goes only with others, and with numbers and params"
    cause = why_not_constant(Term(cast("ir.Expr", expr)))
    raise fault(f"a part of this arithmetic of totals is not a constant: {cause}", span, hint)


def limit_of(left: ir.Arithmetic, relation: str, right: ir.Arithmetic, span: Span) -> tuple[ir.WeightedSum, Fraction]:
    """The totals, all moved to the left, and the constant, moved to the right."""
    if not (difference := _linear("-", [left, right])):
        raise _not_linear(left, relation, right, span)
    return _in_range(difference, span).without_constant, -difference.constant


def _in_range(form: ir.WeightedSum, span: Span) -> ir.WeightedSum:
    if abs(form.constant) > LARGEST_FLOAT:
        raise fault("a number here is too large for a 64-bit float", span, "keep it below 1e308")
    if not all(Fraction(1, _HEAVIEST) <= abs(weight) <= _HEAVIEST for _, weight in form.weights):
        raise fault("a total is multiplied by too large or too small a number", span, "keep it within 1e-100 to 1e100")
    return form


def _combined(terms: Iterable[tuple[Fraction | int, ir.WeightedSum]]) -> ir.WeightedSum:
    weights, constant = defaultdict[str, Fraction](Fraction), Fraction(0)
    kind: ir.SumKind = "total"
    for factor, form in terms:
        constant += factor * form.constant
        kind = form.kind if form.weights else kind
        for account, weight in form.weights:
            weights[account] += factor * weight
    return ir.WeightedSum(tuple(each for each in weights.items() if each[1]), constant, kind)


def _linear(operator: str, operands: Iterable[ir.Arithmetic]) -> ir.WeightedSum | None:
    forms = [each for each in operands if isinstance(each, ir.WeightedSum)]
    if forms != list(operands) or len({each.kind for each in forms if each.weights}) > 1:
        return None
    match operator, forms:
        case "+", _:
            return _combined((1, each) for each in forms)
        case "-", [left, right]:
            return _combined([(1, left), (-1, right)])
        case "neg", [form]:
            return _combined([(-1, form)])
        case "*", [form, ir.WeightedSum((), factor)] | [ir.WeightedSum((), factor), form]:
            return _combined([(factor, form)])
        case "/", [form, ir.WeightedSum((), divisor)] if divisor:
            return _combined([(1 / divisor, form)])
        case "**", [form, ir.WeightedSum((), 1)]:
            return form
    return None


def _not_linear(left: ir.Arithmetic, relation: str, right: ir.Arithmetic, span: Span) -> SpecError:
    hint = (
        "compare sums of totals times constants, with one requirement for each limit; a `measure` may be any arithmetic"
    )
    if ratio := _as_ratio(ir.Calculation("-", (left, right))):
        top, bottom = ratio
        ours, theirs = (
            ir.WeightedSum(
                tuple((account, sign * weight) for account, weight in top.weights if sign * weight > 0),
                max(sign * top.constant, Fraction(0)),
                top.kind,
            )
            for sign in (1, -1)
        )
        hint = f"multiply by the divisor: `{ours} {relation} {theirs}` says the same while `{bottom}` is positive"
    return fault("a requirement must be linear in its totals, and this one is not", span, hint)


def _as_ratio(arithmetic: ir.Arithmetic) -> tuple[ir.WeightedSum, ir.WeightedSum] | None:
    """As one weighted sum over another, if it can be written so."""
    if isinstance(arithmetic, ir.WeightedSum):
        return arithmetic, _ONE
    if arithmetic.operator == "neg":
        arithmetic = replace(arithmetic, operator="-", operands=(ir.WeightedSum(()), *arithmetic.operands))
    operator, (found, *others) = arithmetic.operator, map(_as_ratio, arithmetic.operands)
    if operator not in ("+", "-", "*", "/"):
        return None
    for other in others:
        if not found or not other:
            return None
        (a, b), (c, d) = found, other[::-1] if operator == "/" else other
        if operator in ("*", "/"):
            top, bottom = _linear("*", [a, c]), _linear("*", [b, d])
        elif b == d:
            top, bottom = _linear(operator, [a, c]), b
        else:
            first, second = _linear("*", [a, d]), _linear("*", [c, b])
            top, bottom = first and second and _linear(operator, [first, second]), _linear("*", [b, d])
        found = (top, bottom) if top and bottom else None
    return found

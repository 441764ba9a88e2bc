"""The value of each kind of expression."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Literal, assert_never, cast

from mdplang.diagnostics import Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.check import calls, draws, formulas, lists
from mdplang.language.check.formulas import Truth, as_formula, joined, spelling
from mdplang.language.check.terms import Binder, Term, add_up, apply, choose, connect, constant
from mdplang.language.check.values import (
    Formula,
    Items,
    Scope,
    Symbol,
    Value,
    compare_symbols,
    describe,
    map_terms,
    merge,
)
from mdplang.language.limits import DEADLINE
from mdplang.language.numbers import COMPARISONS, read_number
from mdplang.language.text import syntax as s
from mdplang.language.text.mistakes import percentage

if TYPE_CHECKING:
    from mdplang.language.check.checker import Checker

_LONG_SUM = 20  # past this many operands, a difference is a sum of negations, which does not nest


def value_of(checker: Checker, expr: s.Expr, scope: Scope) -> Value:
    match expr:
        case s.Name():
            return checker.named(expr, scope)
        case s.Number():
            return constant(read_number(expr.digits, expr.span), expr.span)
        case s.Literal(value):
            return Symbol.of(value, expr.span) if isinstance(value, str) else constant(value, expr.span)
        case s.Group():
            return checker.value(expr.inner, scope)
        case s.ListOf():
            return Items(tuple([checker.value(item, scope) for item in expr.items]))
        case s.Index():
            base, index = checker.value(expr.base, scope), checker.number(expr.index, scope)
            return lists.element(checker, base, index, expr.base.text.partition("[")[0] or "the list", expr.span)
        case s.Call():
            return calls.call(checker, expr, scope)
        case s.Comprehension():
            return calls.comprehension(checker, expr, scope)
        case s.Weighted():
            return draws.weighted(checker, expr, scope)
        case s.Prefix():
            return _prefix(checker, expr, scope)
        case s.Chain():
            return _chain(checker, expr, scope)
        case s.Conditional():
            return _conditional(checker, expr, scope)
        case _:
            assert_never(expr)


def _formula(checker: Checker, expr: s.Expr, scope: Scope) -> Formula:
    return as_formula(checker.truth(expr, scope), spelling(expr, scope), expr.span)


def _prefix(checker: Checker, expr: s.Prefix, scope: Scope) -> Value:
    match expr.operator.word:
        case "not":
            return formulas.opposite(checker.truth(expr.operand, scope), expr.span)
        case "-":
            return apply("neg", [checker.number(expr.operand, scope)], expr.span)
        case "+":
            return add_up([checker.number(expr.operand, scope)], expr.span)
    return _temporal(checker, expr.operator, (expr.operand,), expr.bounds, scope)


def _temporal(
    checker: Checker, operator: s.Word, operands: tuple[s.Expr, ...], bounds: s.Range | None, scope: Scope
) -> Formula:
    low, high = 0, None
    if bounds:
        low, high = (checker.whole(end, "a bound in time", scope, least=0) for end in (bounds.low, bounds.high))
        if low > high:
            raise fault(
                f"the interval [{low},{high}] is empty", bounds.span, f"put the earlier step first: [{high},{low}]"
            )
        DEADLINE.verify(high, "this deadline", bounds.span, "leave out the bounds to mean no deadline")
    parts = [_formula(checker, operand, scope) for operand in operands]
    name = cast("Literal['X', 'F', 'G', 'U', 'W']", operator.word)
    span = operator.extent.through(bounds.extent).span if bounds else operator.span
    return formulas.over(ir.Temporal(name, tuple(part.node for part in parts), low, high, span=span), parts)


def _chain(checker: Checker, chain: s.Chain, scope: Scope) -> Value:
    word = chain.operators[0].word
    if word in COMPARISONS:
        return _comparison(checker, chain, [checker.value(operand, scope) for operand in chain.operands], 0)
    if word not in ("and", "or", "->", "<->", "U", "W"):
        return _arithmetic(checker, chain, scope)
    formulas.verify_reach(chain)
    if word in ("U", "W"):
        return _temporal(checker, chain.operators[0], chain.operands, chain.bounds, scope)
    operands = [checker.truth(operand, scope) for operand in chain.operands]
    if word in ("and", "or"):
        written = [(operand, scope) for operand in chain.operands]
        return formulas.junction("and" if word == "and" else "or", operands, written, chain.span)
    result, text, span = operands[0], spelling(chain.operands[0], scope), chain.span
    for operand, source in zip(operands[1:], chain.operands[1:], strict=True):
        following = spelling(source, scope)
        if isinstance(result, Term) and isinstance(operand, Term):
            result = (
                connect("implies", [result, operand], span) if word == "->" else apply("==", [result, operand], span)
            )
            text = f"{text} {word} {following}"
        else:
            parts = [as_formula(result, text, chain.operands[0].span), as_formula(operand, following, source.span)]
            result = joined("implies" if word == "->" else "iff", parts, span)
        checker.verify_size(result, chain)
    return result


def _arithmetic(checker: Checker, chain: s.Chain, scope: Scope) -> Term:
    for operator in chain.operators:
        if operator.word == "%" and (slip := percentage(operator.extent.source, operator.extent.start)):
            raise SpecError(slip)
    first, *others = [checker.number(operand, scope) for operand in chain.operands]
    words, span = [cast("ir.Operator", operator.word) for operator in chain.operators], chain.span
    if set(words) == {"+"} or (len(words) > _LONG_SUM and words[0] in "+-"):
        signed = [term if word == "+" else apply("neg", [term], span) for word, term in zip(words, others, strict=True)]
        return add_up([first, *signed], span)
    for word, term in zip(words, others, strict=True):
        first = apply(word, [first, term], span)
    return first


def _comparison(checker: Checker, chain: s.Chain, values: list[Value], link: int) -> Term:
    """The links from `link` on. A draw between two of them is made once, and only if it is reached."""
    checker.verify_depth(link, chain)
    left, right, operator = values[link], values[link + 1], chain.operators[link]
    if link + 1 == len(chain.operators):
        return compare(cast("ir.Operator", operator.word), left, right, chain.span)
    binder = Binder(checker.new_local)
    values[link + 1] = right = map_terms(right, binder.once)
    holds = compare(cast("ir.Operator", operator.word), left, right, chain.span)
    return binder.around(connect("and", [holds, _comparison(checker, chain, values, link + 1)], chain.span))


def compare(operator: ir.Operator, left: Value, right: Value, span: Span) -> Term:
    if isinstance(left, Term) and isinstance(right, Term):
        return apply(operator, [left, right], span)
    for value in (left, right):
        if isinstance(value, Formula):
            raise formulas.misplaced(value, span)
    if isinstance(left, Symbol | Items) and type(left) is type(right) and operator not in ("==", "!="):
        raise fault(f"`{operator}` compares numbers, not {describe(left)}", span, "use `==` or `!=`")
    if isinstance(left, Symbol) and isinstance(right, Symbol):
        return compare_symbols(operator, left, right, span)
    if isinstance(left, Items) and isinstance(right, Items):
        if len(left.items) != len(right.items):
            return constant(operator == "!=", span)
        pairs = [compare(operator, *pair, span) for pair in zip(left.items, right.items, strict=True)]
        return connect("and" if operator == "==" else "or", pairs, span)
    raise fault(f"cannot compare {describe(left)} with {describe(right)}", span, "compare values of the same kind")


def _conditional(checker: Checker, expr: s.Conditional, scope: Scope) -> Value:
    condition, span = checker.truth(expr.condition, scope), expr.span
    arms = [checker.value(expr.then, scope), checker.value(expr.otherwise, scope)]
    if isinstance(condition, Term) and condition.constant is not None:
        return arms[0] if condition.constant else arms[1]
    if isinstance(condition, Term) and not any(isinstance(arm, Formula) for arm in arms):
        return _either(condition, arms[0], arms[1], span)
    holds = as_formula(condition, spelling(expr.condition, scope), expr.condition.span)
    cases = []
    for case, arm, source in zip((holds, joined("not", [holds], span)), arms, (expr.then, expr.otherwise), strict=True):
        truth: Truth = checker.as_truth(arm, source)
        cases.append(joined("and", [case, as_formula(truth, spelling(source, scope), source.span)], span))
    return joined("or", cases, span)


def _either(condition: Term, then: Value, otherwise: Value, span: Span) -> Value:
    if isinstance(then, Items) and isinstance(otherwise, Items) and not condition.random:
        if (then.first, len(then.items)) != (otherwise.first, len(otherwise.items)):
            raise fault("these two lists differ in length", span, "index each one inside its branch")
        pairs = zip(then.items, otherwise.items, strict=True)
        return replace(then, items=tuple([_either(condition, *pair, span) for pair in pairs]), variable=None)
    return merge([then, otherwise], lambda terms: choose(condition, terms[0], terms[1], span), span)

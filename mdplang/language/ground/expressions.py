"""The value of each kind of expression."""

from __future__ import annotations

from typing import Literal, assert_never, cast

from mdplang.diagnostics import Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.ground import aggregates, draws
from mdplang.language.ground.arrays import as_items, element
from mdplang.language.ground.calls import call
from mdplang.language.ground.comparison import compare
from mdplang.language.ground.formulas import Truth, as_formula, joined, junction, opposite, over, spelling, verify_reach
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.names import named
from mdplang.language.ground.terms import Binder, Term, add_up, apply, choose, connect, constant
from mdplang.language.ground.values import (
    Cell,
    Formula,
    Items,
    Scope,
    Sublist,
    Symbol,
    Value,
    is_random,
    map_terms,
    merge,
    side_by_side,
)
from mdplang.language.ground.world import as_cells, world_of
from mdplang.language.limits import DEADLINE
from mdplang.language.numbers import COMPARISONS, read_number
from mdplang.language.text import syntax as s
from mdplang.language.text.mistakes import percentage

_LONG_SUM = 20  # past this many operands, a difference is a sum of negations, which does not nest


def value_of(grounder: Grounder, expr: s.Expr, scope: Scope) -> Value:
    match expr:
        case s.Name():
            return named(grounder, expr, scope)
        case s.Number():
            return constant(read_number(expr.digits, expr.span), expr.span)
        case s.Literal(value):
            return Symbol.of(value, expr.span) if isinstance(value, str) else constant(value, expr.span)
        case s.Group():
            return grounder.value(expr.inner, scope)
        case s.Pair():
            return _pair(grounder, expr, scope)
        case s.ListOf() | s.SetOf():
            return Items(tuple([grounder.value(item, scope) for item in expr.items]))
        case s.Mapping():
            return aggregates.mapping(grounder, expr, scope)
        case s.Index():
            return _index(grounder, expr, scope)
        case s.Call():
            return call(grounder, expr, scope)
        case s.Comprehension(None):
            return aggregates.generated_list(grounder, expr, scope)
        case s.Comprehension():
            return aggregates.over_generator(grounder, expr.function.name if expr.function else "", expr, scope)
        case s.Weighted():
            return draws.among_outcomes(grounder, expr, scope)
        case s.Membership():
            return aggregates.membership(grounder, expr, scope)
        case s.Prefix():
            return _prefix(grounder, expr, scope)
        case s.Chain():
            return _chain(grounder, expr, scope)
        case s.Conditional():
            return _conditional(grounder, expr, scope)
        case _:
            assert_never(expr)


def _pair(grounder: Grounder, expr: s.Pair, scope: Scope) -> Value:
    """A cell, or a list of two. Constants stay a list, so that a param can hold a cell before the grid is known."""
    x, y = grounder.value(expr.x, scope), grounder.value(expr.y, scope)
    if not isinstance(x, Term) or not isinstance(y, Term) or "grid" not in grounder.settings:
        return Items((x, y))
    if x.constant is not None and y.constant is not None:
        return Items((x, y))
    world, binder = world_of(grounder, s.Name("a cell", extent=expr.extent)), Binder(grounder.new_local)
    return map_terms(Cell.at(binder.shared(x), binder.shared(y), world.width, world.height), binder.around)


def _index(grounder: Grounder, expr: s.Index, scope: Scope) -> Value:
    base, written = expr.base, expr.indices
    while isinstance(base, s.Index):
        written = (*base.indices, *written)
        base = base.base
    if isinstance(base, s.Name) and isinstance(table := grounder.definition(base), s.Table):
        from mdplang.language.ground import tables

        return tables.entry(grounder, table, written, scope, expr.span)
    value, indices = grounder.value(base, scope), [grounder.value(index, scope) for index in written]
    return element(grounder, value, indices, base.text.partition("[")[0] or "the list", expr.span)


def _formula(grounder: Grounder, expr: s.Expr, scope: Scope) -> Formula:
    return as_formula(grounder.truth(expr, scope), spelling(expr, scope), expr.span)


def _prefix(grounder: Grounder, expr: s.Prefix, scope: Scope) -> Value:
    match expr.operator.word:
        case "not":
            return opposite(grounder.truth(expr.operand, scope), expr.span)
        case "-":
            return apply("neg", [grounder.number(expr.operand, scope)], expr.span)
        case "+":
            return add_up([grounder.number(expr.operand, scope)], expr.span)
    return _temporal(grounder, expr.operator, (expr.operand,), expr.bounds, scope)


def _temporal(
    grounder: Grounder, operator: s.Word, operands: tuple[s.Expr, ...], bounds: s.Range | None, scope: Scope
) -> Formula:
    low, high = 0, None
    if bounds:
        low, high = (grounder.whole(end, "a bound in time", scope, least=0) for end in (bounds.low, bounds.high))
        if low > high:
            raise fault(
                f"the interval [{low},{high}] is empty", bounds.span, f"put the earlier step first: [{high},{low}]"
            )
        DEADLINE.verify(high, "this deadline", bounds.span, "leave out the bounds to mean no deadline")
    parts = [_formula(grounder, operand, scope) for operand in operands]
    name = cast("Literal['X', 'F', 'G', 'U', 'W']", operator.word)
    span = operator.extent.through(bounds.extent).span if bounds else operator.span
    return over(ir.Temporal(name, tuple(part.node for part in parts), low, high, span=span), parts)


def _chain(grounder: Grounder, chain: s.Chain, scope: Scope) -> Value:
    word = chain.operators[0].word
    if word in COMPARISONS:
        binder = Binder(grounder.new_local)
        values = [_written_out(grounder, grounder.value(each, scope), binder, each.span) for each in chain.operands]
        return binder.around(_comparison(grounder, chain, values, 0))
    if word not in ("and", "or", "->", "<->", "U", "W"):
        return _arithmetic(grounder, chain, scope)
    verify_reach(chain)
    if word in ("U", "W"):
        return _temporal(grounder, chain.operators[0], chain.operands, chain.bounds, scope)
    operands = [grounder.truth(operand, scope) for operand in chain.operands]
    if word in ("and", "or"):
        written = [(operand, scope) for operand in chain.operands]
        return junction("and" if word == "and" else "or", operands, written, chain.span)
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
        grounder.verify_size(result, chain)
    return result


def _arithmetic(grounder: Grounder, chain: s.Chain, scope: Scope) -> Term:
    for operator in chain.operators:
        if operator.word == "%" and (slip := percentage(operator.extent.source, operator.extent.start)):
            raise SpecError(slip)
    first, *others = [grounder.number(operand, scope) for operand in chain.operands]
    words, span = [cast("ir.Operator", operator.word) for operator in chain.operators], chain.span
    if set(words) == {"+"} or (len(words) > _LONG_SUM and words[0] in "+-"):
        signed = [term if word == "+" else apply("neg", [term], span) for word, term in zip(words, others, strict=True)]
        return add_up([first, *signed], span)
    for word, term in zip(words, others, strict=True):
        first = apply(word, [first, term], span)
    return first


def _written_out(grounder: Grounder, value: Value, binder: Binder, span: Span) -> Value:
    if not isinstance(value, Sublist):
        return value
    return as_items(grounder, cast("Sublist", map_terms(value, binder.once)), span)


def _comparison(grounder: Grounder, chain: s.Chain, values: list[Value], link: int) -> Term:
    """The links from `link` on. A draw between two of them is made once, and only if it is reached."""
    grounder.verify_depth(link, chain)
    left, right, operator = values[link], values[link + 1], chain.operators[link]
    if link + 1 == len(chain.operators):
        return compare(cast("ir.Operator", operator.word), left, right, chain.span)
    binder = Binder(grounder.new_local)
    values[link + 1] = right = map_terms(right, binder.once)
    holds = compare(cast("ir.Operator", operator.word), left, right, chain.span)
    return binder.around(connect("and", [holds, _comparison(grounder, chain, values, link + 1)], chain.span))


def _conditional(grounder: Grounder, expr: s.Conditional, scope: Scope) -> Value:
    condition, span = grounder.truth(expr.condition, scope), expr.span
    arms = [grounder.value(expr.then, scope), grounder.value(expr.otherwise, scope)]
    if isinstance(condition, Term) and condition.constant is not None:
        return arms[0] if condition.constant else arms[1]
    if isinstance(condition, Term) and not any(isinstance(arm, Formula) for arm in arms):
        then, otherwise = as_cells(grounder, arms, expr) if condition.random or any(map(is_random, arms)) else arms
        return _either(grounder, condition, then, otherwise, span)
    holds = as_formula(condition, spelling(expr.condition, scope), expr.condition.span)
    cases = []
    for case, arm, source in zip((holds, joined("not", [holds], span)), arms, (expr.then, expr.otherwise), strict=True):
        truth: Truth = grounder.as_truth(arm, source)
        cases.append(joined("and", [case, as_formula(truth, spelling(source, scope), source.span)], span))
    return joined("or", cases, span)


def _either(grounder: Grounder, condition: Term, then: Value, otherwise: Value, span: Span) -> Value:
    if isinstance(then, Items | Sublist) and isinstance(otherwise, Items | Sublist) and not condition.random:
        model, first, second = side_by_side(as_items(grounder, then, span), as_items(grounder, otherwise, span), span)
        if len(first) != len(second):
            raise fault("these two lists differ in length", span, "index each one inside its branch")
        return model.holding([_either(grounder, condition, *pair, span) for pair in zip(first, second, strict=True)])
    return merge([then, otherwise], lambda terms: choose(condition, terms[0], terms[1], span), span)

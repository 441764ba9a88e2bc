"""The value of each kind of expression."""

from __future__ import annotations

from dataclasses import replace
from typing import Literal, assert_never, cast

from mdplang.diagnostics import Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.ground.actions import doing
from mdplang.language.ground.arrays import element, length
from mdplang.language.ground.formulas import (
    Truth,
    as_formula,
    joined,
    junction,
    misplaced,
    opposite,
    over,
    spelling,
    verify_reach,
)
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.names import USAGE, named, unknown_function, verify_names
from mdplang.language.ground.terms import Binder, Term, add_up, apply, choose, connect, constant, draw, old, sample
from mdplang.language.ground.values import (
    Formula,
    Items,
    Scope,
    Sublist,
    Symbol,
    Value,
    compare_symbols,
    describe,
    map_terms,
    merge,
)
from mdplang.language.ground.world import world_of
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
        case s.ListOf():
            return Items(tuple([grounder.value(item, scope) for item in expr.items]))
        case s.Index():
            base, index = grounder.value(expr.base, scope), grounder.number(expr.index, scope)
            return element(grounder, base, index, expr.base.text.partition("[")[0] or "the list", expr.span)
        case s.Call():
            return _call(grounder, expr, scope)
        case s.Comprehension():
            return _comprehension(grounder, expr, scope)
        case s.Weighted():
            return _weighted(grounder, expr, scope)
        case s.Prefix():
            return _prefix(grounder, expr, scope)
        case s.Chain():
            return _chain(grounder, expr, scope)
        case s.Conditional():
            return _conditional(grounder, expr, scope)
        case _:
            assert_never(expr)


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
        return _comparison(grounder, chain, [grounder.value(operand, scope) for operand in chain.operands], 0)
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


def compare(operator: ir.Operator, left: Value, right: Value, span: Span) -> Term:
    if isinstance(left, Term) and isinstance(right, Term):
        return apply(operator, [left, right], span)
    for value in (left, right):
        if isinstance(value, Formula):
            raise misplaced(value, span)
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


def _conditional(grounder: Grounder, expr: s.Conditional, scope: Scope) -> Value:
    condition, span = grounder.truth(expr.condition, scope), expr.span
    arms = [grounder.value(expr.then, scope), grounder.value(expr.otherwise, scope)]
    if isinstance(condition, Term) and condition.constant is not None:
        return arms[0] if condition.constant else arms[1]
    if isinstance(condition, Term) and not any(isinstance(arm, Formula) for arm in arms):
        return _either(condition, arms[0], arms[1], span)
    holds = as_formula(condition, spelling(expr.condition, scope), expr.condition.span)
    cases = []
    for case, arm, source in zip((holds, joined("not", [holds], span)), arms, (expr.then, expr.otherwise), strict=True):
        truth: Truth = grounder.as_truth(arm, source)
        cases.append(joined("and", [case, as_formula(truth, spelling(source, scope), source.span)], span))
    return joined("or", cases, span)


def _either(condition: Term, then: Value, otherwise: Value, span: Span) -> Value:
    if isinstance(then, Items) and isinstance(otherwise, Items) and not condition.random:
        if (then.first, len(then.items)) != (otherwise.first, len(otherwise.items)):
            raise fault("these two lists differ in length", span, "index each one inside its branch")
        pairs = zip(then.items, otherwise.items, strict=True)
        return replace(then, items=tuple([_either(condition, *pair, span) for pair in pairs]), variable=None)
    return merge([then, otherwise], lambda terms: choose(condition, terms[0], terms[1], span), span)


def _call(grounder: Grounder, expr: s.Call, scope: Scope) -> Value:
    name, definition = expr.function.name, grounder.names.get(expr.function.name)
    if isinstance(definition, s.Function):
        return _expand(grounder, definition, expr, scope)
    if grounder.is_place(name) and (name not in USAGE or len(expr.arguments) == 2):
        verify_arguments(expr, f"{name}(a, b)")
        a, b = (grounder.number(argument, scope) for argument in expr.arguments)
        return world_of(grounder, expr.function).covers(expr.function, a, b, scope.bare)
    if name not in USAGE:
        raise unknown_function(grounder, expr.function, scope)
    if name in ("sum", "any", "all", "draw", "total"):
        raise fault(f"`{name}` cannot be used like this", expr.span, f"for example: `{USAGE[name]}`")
    verify_arguments(expr, USAGE[name])
    return _built_in(grounder, name, expr, scope)


def verify_arguments(expr: s.Call, usage: str) -> None:
    open_ended, given = usage.endswith("...)"), len(expr.arguments)
    wanted = 0 if usage.endswith("()") else usage.count(",") + (not open_ended)
    if given < wanted or (given > wanted and not open_ended):
        count = f"{wanted}{' or more' * open_ended} argument{'s' * (wanted != 1)}"
        raise fault(f"`{expr.function.name}` takes {count}, not {given}", expr.span, f"write `{usage}`")


def _built_in(grounder: Grounder, name: str, expr: s.Call, scope: Scope) -> Value:
    first, span = expr.arguments[0], expr.span
    match name:
        case "do":
            return doing(grounder, first, scope, span)
        case "old":
            return _old(grounder.value(first, scope), expr)
        case "has" | "count":
            return world_of(grounder, expr.function).collected(first, name == "has")
        case "len":
            value = grounder.value(first, scope)
            if not isinstance(value, Items | Sublist):
                raise fault(f"`len` needs a list or an array, not {describe(value)}", first.span, "write `len([1, 2])`")
            return length(grounder, value, span)
    numbers = [grounder.number(argument, scope) for argument in expr.arguments]
    match name:
        case "at":
            return world_of(grounder, expr.function).at(numbers[0], numbers[1], span)
        case "wall":
            return world_of(grounder, expr.function).is_wall(numbers[0], numbers[1], scope.bare, span)
        case "clamp":
            return apply("min", [apply("max", numbers[:2], span), numbers[2]], span)
        case "chance" | "uniform" | "binomial" | "poisson":
            return sample(name, numbers, span)
    return apply(cast("ir.Operator", name), numbers, span)


def _old(value: Value, expr: s.Call) -> Value:
    if isinstance(value, Formula):
        raise misplaced(value, expr.span)
    if isinstance(value, Term) and isinstance(value.expr, ir.Read):
        value = value._replace(expr=replace(value.expr, span=expr.span))
    return map_terms(value, old)


def _expand(grounder: Grounder, function: s.Function, expr: s.Call, scope: Scope) -> Value:
    names = [parameter.name for parameter in function.parameters]
    verify_arguments(expr, f"{function.name.name}({', '.join(names)})")
    binder = Binder(grounder.new_local)
    arguments = [map_terms(grounder.value(argument, scope), binder.once) for argument in expr.arguments]
    inner = Scope(dict(zip(names, arguments, strict=True)), scope.bare)
    # The scope is kept with the result, so that no other value can take the identity of an argument.
    key = function, scope.bare, *(_identity(argument) for argument in arguments)
    _, result = grounder.once(key, expr.function, lambda: (inner, grounder.value(function.body, inner)), function)
    if binder.bound and isinstance(result, Items | Sublist | Formula):
        message = f"`{function.name.name}` gives {describe(result)}, so its arguments cannot be random"
        raise fault(message, expr.span, "draw first, with a `let` in a block")
    return map_terms(result, binder.around) if binder.bound else result


def _identity(value: Value) -> object:
    return value.expr if isinstance(value, Term) and value.constant is not None and not value.broken else id(value)


def _comprehension(grounder: Grounder, expr: s.Comprehension, scope: Scope) -> Value:
    name = expr.function.name
    if name not in ("sum", "any", "all"):
        hint = "only `sum`, `any` and `all` do" + "; list the arguments instead" * (name in ("min", "max"))
        raise fault(f"`{name}` does not run over a range", expr.function.span, hint)
    scopes = [
        scope.plus(expr.counter.name, constant(each, expr.counter.span)) for each in grounder.passes(expr.range, scope)
    ]
    if not scopes:
        verify_names(grounder, expr, set(scope.locals))
    if name == "sum":
        return add_up([grounder.number(expr.body, inner) for inner in scopes], expr.span)
    truths = [grounder.truth(expr.body, inner) for inner in scopes]
    written = [(expr.body, inner) for inner in scopes]
    return junction("and" if name == "all" else "or", truths, written, expr.span)


def _weighted(grounder: Grounder, expr: s.Weighted, scope: Scope) -> Value:
    if expr.function.name != "draw":
        message = f"`{expr.function.name}` does not take `value: probability` pairs"
        raise fault(message, expr.function.span, "write `draw(1: 0.8, 0: else)`")
    rests = [value for value, weight in expr.outcomes if weight is None]
    if rests[1:]:
        raise fault("only one outcome can take the rest", rests[1].span, "give the others their probabilities")
    values = [grounder.value(value, scope) for value, _ in expr.outcomes]
    weights = [grounder.number(weight, scope) if weight else None for _, weight in expr.outcomes]
    if len(rests) == len(values):
        return values[0]
    return merge(values, lambda terms: draw(terms, weights, expr.span), expr.span)

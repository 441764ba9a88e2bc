"""The random functions."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import TYPE_CHECKING, Literal

from mdplang.diagnostics import Span, fault
from mdplang.language import ir
from mdplang.language.check.terms import Term, as_float_if_huge, broken, made_of, widest
from mdplang.language.check.values import Scope, Value, merge
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s

if TYPE_CHECKING:
    from mdplang.language.check.checker import Checker

Distribution = Literal["chance", "uniform", "binomial", "poisson"]

_SLACK = Fraction(1, 10**9)
_ROUNDING = Fraction(1, 10**12)


def sample(distribution: Distribution, parameters: Sequence[Term], span: Span | None) -> Term:
    exprs = tuple(parameter.expr for parameter in parameters)
    term = made_of(ir.Sample("bool" if distribution == "chance" else "int", distribution, exprs, span=span), parameters)
    if distribution in ("chance", "binomial"):
        term = _with_probabilities(term, parameters[-1:], span)
    counts = {"uniform": parameters, "binomial": parameters[:1], "poisson": parameters[1:]}.get(distribution, ())
    known = [count.constant for count in counts if count.constant is not None]
    for number in known:
        if number % 1:
            message = f"`{distribution}` needs a whole number, not {show(number)}"
            term = broken(term, message, span, "round it with `floor` or `ceil`")
    if len(known) == 2 and known[0] > known[1]:
        message = f"uniform({show(known[0])}, {show(known[1])}) has no values"
        term = broken(term, message, span, "put the smaller end first")
    return term._replace(low=parameters[0].low if distribution == "uniform" else 0)


def draw(values: Sequence[Term], weights: Sequence[Term | None], span: Span | None) -> Term:
    values = [as_float_if_huge(value) for value in values]
    given = [weight for weight in weights if weight]
    parts = tuple(value.expr for value in values), tuple(weight and weight.expr for weight in weights)
    term = _with_probabilities(made_of(ir.Draw(widest(values), *parts, span=span), given, values), given, span)
    known = [weight.constant for weight in given if weight.constant is not None]
    total, has_rest = sum(known), len(given) < len(weights)
    if len(known) == len(given) and (total - 1 if has_rest else abs(total - 1)) > _SLACK:
        hint = "lower one of them" if has_rest else "make them add up to 1, or give the last one as `else`"
        term = broken(term, f"the probabilities add up to {show(total)}, not 1", span, hint)
    return term._replace(low=min(value.low for value in values), high=max(value.high for value in values))


def _with_probabilities(term: Term, probabilities: Sequence[Term], span: Span | None) -> Term:
    for probability in probabilities:
        if probability.constant is not None and not -_ROUNDING <= probability.constant <= 1 + _ROUNDING:
            message = f"{show(probability.constant)} is not a probability"
            return broken(term, message, span, "probabilities lie in [0, 1]")
    return term


def weighted(checker: Checker, expr: s.Weighted, scope: Scope) -> Value:
    if expr.function.name != "draw":
        message = f"`{expr.function.name}` does not take `value: probability` pairs"
        raise fault(message, expr.function.span, "write `draw(1: 0.8, 0: else)`")
    rests = [value for value, weight in expr.outcomes if weight is None]
    if rests[1:]:
        raise fault("only one outcome can take the rest", rests[1].span, "give the others their probabilities")
    values = [checker.value(value, scope) for value, _ in expr.outcomes]
    weights = [checker.number(weight, scope) if weight else None for _, weight in expr.outcomes]
    if len(rests) == len(values):
        return values[0]
    return merge(values, lambda terms: draw(terms, weights, expr.span), expr.span)

"""Draws from a named distribution.

A continuous draw has a meaning only once it is rounded. `rounded` brings it to the form shift + scale * X, for X of a
standard distribution and a positive scale, and works out exactly which whole numbers it can give.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple, cast

from mdplang.diagnostics import Span, fault
from mdplang.language import ir
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import (
    TRUE,
    Binder,
    Term,
    apply,
    choose,
    clamp,
    connect,
    constant,
    continuous_draw,
    draw,
    guarded,
    is_within,
    made_of,
    nearest_whole,
    sample,
    term_of,
)
from mdplang.language.ground.values import Scope
from mdplang.language.resolve.builtins import CONTINUOUS, DRAWS
from mdplang.language.text import syntax as s

_ZERO, _HALF, _ONE = constant(0), constant(Fraction(1, 2)), constant(1)


class _Allowed(NamedTuple):
    low: Fraction
    high: Fraction
    shown: str


# Beyond these, the distribution functions would lose their digits or take too long.
_SIGNED = _Allowed(Fraction(-(10**12)), Fraction(10**12), "-1e12 and 1e12")
_SIZE = _Allowed(Fraction(0), Fraction(10**12), "0 and 1e12")
_SHAPE = _Allowed(Fraction(1, 10**6), Fraction(10**9), "1e-6 and 1e9")
_PARAMETERS = {
    "normal": (_SIGNED, _SIZE),
    "lognormal": (_Allowed(Fraction(-700), Fraction(700), "-700 and 700"), _SIZE),
    "exponential": (_SIZE,),
    "gamma": (_SHAPE, _SIZE),
    "weibull": (_SHAPE, _SIZE),
    "beta": (_SHAPE, _SHAPE),
    "negative_binomial": (_SIZE, _SHAPE),
}


def from_distribution(grounder: Grounder, expr: s.Call, scope: Scope) -> Term:
    name, span, binder = expr.function.name, expr.span, Binder(grounder.new_local)
    given = [grounder.number(argument, scope) for argument in expr.arguments]
    if name == "rounded":
        low, high = (binder.shared(end) for end in given[1:])
        least, most = (binder.shared(end) for end in _whole_ends(low, high, span))
        whole = binder.around(_Ends(grounder, least, most, span).rounded(given[0].expr, _ZERO, _ONE))
        return whole._replace(low=low.low, high=high.high, broken=given[0].broken or whole.broken)
    roles = DRAWS[name].usage[len(name) + 1 : -1].split(", ")
    for position, allowed in enumerate(_PARAMETERS.get(name, ())):
        given[position] = _checked(grounder, given[position], f"the `{roles[position]}` of `{name}`", allowed, span)
    if name in CONTINUOUS:
        parameters = tuple(each.expr for each in given)
        return made_of(ir.Sample("float", cast("ir.Distribution", name), parameters, span=span), given)
    return sample(cast("ir.Distribution", name), given, span)


def _checked(grounder: Grounder, number: Term, role: str, allowed: _Allowed, span: Span) -> Term:
    binder = Binder(grounder.new_local)
    number = binder.shared(number)
    fits = _in_order(constant(allowed.low), number, constant(allowed.high))
    message = f"{role} is ", ir.Detail(number.expr)
    return binder.around(guarded(fits, number, message, f"keep it between {allowed.shown}", span))


def _in_order(*numbers: Term) -> Term:
    return connect("and", [apply("<=", numbers[first : first + 2]) for first in range(len(numbers) - 1)])


def _whole_ends(low: Term, high: Term, span: Span) -> tuple[Term, Term]:
    fit = connect("and", [*(is_within(end, -(2**62) + 1, 2**62 - 1) for end in (low, high)), _in_order(low, high)])
    message = "`rounded` cannot run from ", ir.Detail(low.expr), " to ", ir.Detail(high.expr)
    hint = "its ends are whole numbers, the smaller first"
    return guarded(fit, apply("floor", [low]), message, hint, span), apply("floor", [high])


class _Ends(NamedTuple):
    """Those of one call of `rounded`."""

    grounder: Grounder
    low: Term
    high: Term
    span: Span

    def rounded(self, expr: ir.Expr, shift: Term, scale: Term) -> Term:
        """Of shift + scale * expr."""
        if not continuous_draw(expr):
            return self.of_number(apply("+", [shift, apply("*", [scale, term_of(expr)], self.span)], self.span))
        binder = Binder(self.grounder.new_local)
        return binder.around(self._rounded(expr, binder.shared(shift), binder.shared(scale), binder))

    def of_number(self, number: Term) -> Term:
        return nearest_whole(clamp(number, self.low, self.high), self.grounder.new_local, self.span)

    def _rounded(self, expr: ir.Expr, shift: Term, scale: Term, binder: Binder) -> Term:
        match expr:
            case ir.Sample(parameters=parameters) if expr.type == "float" and not continuous_draw(parameters):
                return self._of_draw(expr, [binder.shared(term_of(each)) for each in parameters], shift, scale, binder)
            case ir.Choose(_, condition, then, otherwise) if not continuous_draw(condition):
                return choose(
                    term_of(condition), self.rounded(then, shift, scale), self.rounded(otherwise, shift, scale)
                )
            case ir.Draw(_, values, weights) if not continuous_draw(weights):
                outcomes = [self.rounded(value, shift, scale) for value in values]
                return draw(outcomes, [term_of(weight) if weight else None for weight in weights], expr.span)
            case ir.Bind(_, local, value, body) if not continuous_draw(value):
                binder.bound.append((Term(local), term_of(value)))
                return self.rounded(body, shift, scale)
            case ir.Apply(_, operator, operands) if sum(bool(continuous_draw(each)) for each in operands) == 1:
                inner = next(each for each in operands if continuous_draw(each))
                others = [term_of(each) for each in operands if each is not inner]
                if found := self._of_operator(operator, inner, inner is operands[0], others, shift, scale):
                    return found
        hint = "one continuous draw may be shifted and scaled, as in `rounded(10 + 5 * gamma(2, 1), 0, 40)`"
        raise fault("`rounded` cannot work out the distribution of this", self.span, f"{hint}; round others apart")

    def _of_operator(
        self, operator: str, inner: ir.Expr, is_first: bool, others: Sequence[Term], shift: Term, scale: Term
    ) -> Term | None:
        def moved_by(amount: Term) -> Term:
            return apply("+", [shift, apply("*", [scale, amount])])

        match operator:
            case "+":
                return self.rounded(inner, moved_by(apply("+", [_ZERO, *others])), scale)
            case "-" if is_first:
                return self.rounded(inner, moved_by(apply("neg", others)), scale)
            case "-" | "neg":
                return self.rounded(inner, moved_by(others[0]) if others else shift, apply("neg", [scale]))
            case "*" | "/" if is_first or operator == "*":
                return self.rounded(inner, shift, apply(cast("ir.Operator", operator), [scale, *others], self.span))
            case "min" | "max":  # rounding keeps the order, and a negative scale turns it round
                binder = Binder(self.grounder.new_local)
                parts = [self.rounded(each, shift, scale) for each in (inner, *(other.expr for other in others))]
                parts = [binder.shared(part) for part in parts]
                is_least = apply(">=" if operator == "min" else "<", [scale, _ZERO])
                return binder.around(choose(is_least, apply("min", parts), apply("max", parts)))
        return None

    def _of_draw(self, expr: ir.Sample, given: list[Term], shift: Term, scale: Term, binder: Binder) -> Term:
        name, (first, second) = expr.distribution, (given[0], given[-1])
        # The draw's own shift and scale, and the shapes that are left
        match name:
            case "between":
                message = "between(", ir.Detail(first.expr), ", ", ir.Detail(second.expr), ") has no values"
                width, hint = apply("-", [second, first]), "put the smaller end first"
                location, spread, shapes = first, guarded(_in_order(first, second), width, message, hint, expr.span), []
            case "normal":
                location, spread, shapes = first, second, [_ZERO, _ZERO]
            case "exponential":
                name, location, spread, shapes = "weibull", _ZERO, first, [_ONE, _ZERO]
            case "gamma" | "weibull":
                location, spread, shapes = _ZERO, second, [first, _ZERO]
            case "lognormal":
                varies = apply(">", [second, _ZERO])
                location, spread, shapes = choose(varies, _ZERO, apply("exp", [first], expr.span)), varies, given
            case _:
                location, spread, shapes = _ZERO, _ONE, given
        shift = binder.shared(apply("+", [shift, apply("*", [scale, location])]))
        scale = binder.shared(apply("*", [scale, spread]))
        # Rounding is symmetric about 0, so a negative scale is the mirror image of a positive one.
        rises = TRUE if name == "normal" else apply(">", [scale, _ZERO])
        sign = binder.shared(choose(rises, _ONE, constant(-1)))
        low, high = (choose(rises, a, apply("neg", [b])) for a, b in ((self.low, self.high), (self.high, self.low)))
        mirror = self._replace(low=binder.shared(low), high=binder.shared(high))
        drawn = mirror._of_standard(name, shapes, apply("*", [sign, shift]), apply("abs", [scale]))
        return choose(
            apply("==", [scale, _ZERO]), self.of_number(shift), drawn if sign is _ONE else apply("*", [sign, drawn])
        )

    def _of_standard(self, name: ir.Distribution, shapes: list[Term], shift: Term, scale: Term) -> Term:
        binder = Binder(self.grounder.new_local)
        shift, scale = binder.shared(shift), binder.shared(scale)
        top, least, most = apply("+", [shift, scale]), self.low, self.high
        if name != "normal":
            least = binder.shared(apply("floor", [clamp(apply("+", [shift, _HALF]), self.low, self.high)]))
        if name in ("beta", "between"):
            most = binder.shared(apply("ceil", [clamp(apply("-", [top, _HALF]), self.low, self.high)]))
        if name != "between":
            role = "what `rounded` adds to its draw", "what `rounded` multiplies its draw by"
            shift, scale = (
                binder.shared(_checked(self.grounder, *each, _SIGNED, self.span))
                for each in zip((shift, scale), role, strict=True)
            )
            # Measured from the nearest edge between two values, the shift loses no digits by becoming a float.
            whole = binder.shared(apply("floor", [shift]))
            ends = (apply("-", [end, whole]) for end in (least, most))
            rest = apply("-", [apply("-", [shift, whole]), _HALF])
            return binder.around(apply("+", [whole, sample(name, [*shapes, rest, scale, *ends], self.span)]))
        shares = apply("-", [apply("+", [least, _HALF]), shift]), apply("-", [top, apply("-", [most, _HALF])])
        inside = sample("uniform", [apply("+", [least, _ONE]), apply("-", [most, _ONE])], self.span)
        drawn = draw([least, most, inside], [*(apply("/", [share, scale]) for share in shares), None], self.span)
        return binder.around(choose(apply("<", [least, most]), drawn, least))

"""Interval arithmetic (Moore, 1966) for a measure that is calculated from totals. Every bound is rounded outwards."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import reduce
from itertools import product
from typing import Any, NamedTuple

from mdplang.interval import Interval
from mdplang.language import ir
from mdplang.language.numbers import COMPARISONS, EXACT, nearest_float

_RISING: dict[str, Callable[[float], float]] = {"sqrt": math.sqrt, "exp": math.exp, "log": math.log, "tanh": math.tanh}
_LIBRARY_ULPS = 4  # by which a function of the C library may be off
_TRUE, _FALSE = Interval.exactly(1.0), Interval.exactly(0.0)


class NoFigureError(Exception):
    """With the reason, for the user."""


class Calculated(NamedTuple):
    figure: Interval
    gross: float  # its size if nothing in it cancelled


def sums_in(arithmetic: ir.Arithmetic) -> Iterator[ir.WeightedSum]:
    if isinstance(arithmetic, ir.WeightedSum):
        yield arithmetic
    else:
        for operand in arithmetic.operands:
            yield from sums_in(operand)


def calculate(arithmetic: ir.Arithmetic, totals: Mapping[ir.WeightedSum, Calculated]) -> Calculated:
    """`totals` has each of its weighted sums, without the constant."""
    if isinstance(arithmetic, ir.WeightedSum):
        near = nearest_float(arithmetic.constant)
        constant = Calculated(_enclosing(near, [arithmetic.constant]), abs(near))
        if not arithmetic.weights:
            return constant
        total = totals[arithmetic.without_constant]
        if math.isnan(total.figure.estimate):
            raise NoFigureError(f"`{arithmetic}` may have no limit, as an endless run pays amounts of both signs")
        return Calculated(_at_corners("+", total.figure, constant.figure), total.gross + constant.gross)
    operator, operands = arithmetic.operator, arithmetic.operands
    if operator == "if":
        return _choice(operands, totals)
    if operator in ("and", "or"):
        return _junction(operator == "or", operands, totals)
    parts = [calculate(each, totals) for each in operands]
    try:
        figure = _applied(operator, [each.figure for each in parts], operands)
    except OverflowError:
        raise NoFigureError("it is too large for a 64-bit float") from None
    return Calculated(figure, max(_gross(operator, parts), abs(figure.estimate)))


def _choice(operands: Sequence[ir.Arithmetic], totals: Mapping[ir.WeightedSum, Calculated]) -> Calculated:
    """An arm that is ruled out needs no value."""
    condition, then, otherwise = operands
    holds = calculate(condition, totals).figure
    arms = [calculate(then if truth else otherwise, totals) for truth in dict.fromkeys((holds.estimate, *holds.bounds))]
    ends = [end for arm in arms for end in arm.figure.bounds]
    return Calculated(Interval(arms[0].figure.estimate, min(ends), max(ends)), arms[0].gross)


def _junction(
    deciding: bool, operands: Sequence[ir.Arithmetic], totals: Mapping[ir.WeightedSum, Calculated]
) -> Calculated:
    found = Interval.exactly(float(not deciding))
    for operand in operands:
        if found != Interval.exactly(float(deciding)):
            found = _at_corners("max" if deciding else "min", found, calculate(operand, totals).figure)
    return Calculated(found, 1.0)


def _applied(operator: str, figures: Sequence[Interval], written: Sequence[ir.Arithmetic]) -> Interval:
    first, last = figures[0], figures[-1]
    if operator in COMPARISONS:
        apart = _at_corners("-", first, last) if first.bounds != last.bounds or first.width else _FALSE
        cases = [*apart.bounds, *[0.0] * (apart.lower < 0 < apart.upper)]
        compare = COMPARISONS[operator]
        return _enclosing(float(compare(apart.estimate, 0)), [int(compare(each, 0)) for each in cases])
    if operator in ("/", "//"):
        _verify_divisor(last, written[-1])
        quotient = _at_corners("/", first, last)
        return quotient if operator == "/" else _applied("floor", [quotient], written)
    if operator == "**":
        return _power(first, last, written[0])
    if operator in _RISING:
        if operator in ("sqrt", "log"):
            _verify_positive(first, written[0], f"`{operator}`", zero=operator == "sqrt")
        function = _RISING[operator]
        return _widened(function(first.estimate), [function(end) for end in first.bounds], operator == "exp")
    if operator == "abs":
        return Interval(abs(first.estimate), first.least_size, max(map(abs, first.bounds)))
    if operator == "not":
        return _at_corners("-", _TRUE, first)
    if len(figures) == 1:
        return _at_corners(operator, first)
    return reduce(lambda left, right: _at_corners(operator, left, right), figures)


def _at_corners(operator: str, *figures: Interval) -> Interval:
    """For an operation that is monotone in each operand, while the other is held."""

    def at(*numbers: float) -> Any:
        if all(map(math.isfinite, numbers)):
            return EXACT[operator](*map(Fraction, numbers))
        if operator in ("floor", "ceil"):
            return numbers[0]
        result = numbers[0] / numbers[1] if operator == "/" else EXACT[operator](*numbers)
        if math.isnan(result):
            raise NoFigureError("a total in it is infinite")
        return result

    ends = [at(*corner) for corner in product(*(each.bounds for each in figures))]
    return _enclosing(_as_float(at(*(each.estimate for each in figures))), ends)


def _power(base: Interval, exponent: Interval, written: ir.Arithmetic) -> Interval:
    if exponent.width or exponent.estimate % 1:
        _verify_positive(base, written, "a power that is not whole", zero=exponent.lower > 0)
    elif exponent.estimate < 0:
        _verify_divisor(base, written)
    bases = [*base.bounds, *[0.0] * (base.lower < 0 < base.upper)]
    ends = [math.pow(each, power) for each in bases for power in exponent.bounds]
    return _widened(math.pow(base.estimate, exponent.estimate), ends, base.bounds != (0, 0))


def _gross(operator: str, parts: Sequence[Calculated]) -> float:
    first, last = parts[0], parts[-1]
    match operator:
        case "+" | "-" | "neg" | "abs":
            return sum(each.gross for each in parts)
        case "min" | "max":
            return max(each.gross for each in parts)
        case "*":
            return first.gross * last.gross
        case "/":
            return first.gross / last.figure.least_size
        case "**" | "sqrt":
            return min(first.gross, 1.0) ** (max(last.figure.estimate, 0.0) if operator == "**" else 0.5)
    return 1.0 if operator == "log" else 0.0


def _verify_divisor(divisor: Interval, written: ir.Arithmetic) -> None:
    if not divisor.least_size:
        raise NoFigureError(f"it divides by `{written}`, which {'may be' if divisor.width else 'is'} 0")


def _verify_positive(figure: Interval, written: ir.Arithmetic, use: str, zero: bool) -> None:
    """`zero` says whether that will do too."""
    lower, upper = (end > 0 or (zero and end == 0) for end in figure.bounds)
    if not lower:
        state = "negative" if zero else "0 or negative"
        raise NoFigureError(f"{use} has no value for `{written}`, which {'may be' if upper else 'is'} {state}")


def _as_float(number: Any) -> float:
    return number if isinstance(number, float) else nearest_float(number)


def _enclosing(estimate: float, exact: Sequence[Any]) -> Interval:
    least, most = min(exact), max(exact)
    lower, upper = _as_float(least), _as_float(most)
    lower = lower if lower <= least else math.nextafter(lower, -math.inf)
    upper = upper if upper >= most else math.nextafter(upper, math.inf)
    return Interval(estimate + 0.0, lower + 0.0, upper + 0.0).clipped(-math.inf, math.inf)


def _widened(estimate: float, ends: Sequence[float], may_underflow: bool) -> Interval:
    def margin(end: float) -> float:
        return _LIBRARY_ULPS * math.ulp(end) if math.isfinite(end) and (end or may_underflow) else 0.0

    lower, upper = min(ends), max(ends)
    return Interval(estimate, lower - margin(lower), upper + margin(upper)).clipped(-math.inf, math.inf)

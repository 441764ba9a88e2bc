"""Exact arithmetic on fractions, and the few functions that must round. Constants, the step and labels all use it."""

import math
import operator
from collections.abc import Callable
from decimal import MAX_EMAX, MIN_EMIN, Context
from fractions import Fraction
from math import atan2, cos, exp, expm1, log, log1p, sin, sqrt, tan, tanh
from typing import Any

from mdplang.diagnostics import Span
from mdplang.language.limits import DIGITS

Number = Any  # a bool, an int or a Fraction, which stands for a float even when it is whole

COMPARISONS: dict[str, Callable[..., Any]] = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
EXACT: dict[str, Callable[..., Any]] = COMPARISONS | {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv, "%": operator.mod,
    "/": lambda a, b: Fraction(a) / b, "neg": operator.neg, "abs": abs, "min": min, "max": max,
    "sign": lambda a: (a > 0) - (a < 0), "floor": math.floor, "ceil": math.ceil, "not": operator.not_,
}  # fmt: skip

# Compiled code names an operator by a number.
SQRT, EXP, LOG, POWER, PRODUCT, QUOTIENT, SUM, SIN, COS, TAN, TANH, ATAN2 = range(12)
FUNCTIONS = {"sqrt": SQRT, "exp": EXP, "log": LOG, "sin": SIN, "cos": COS, "tan": TAN, "tanh": TANH, "atan2": ATAN2}
OPERATOR_NUMBERS = FUNCTIONS | {"**": POWER, "*": PRODUCT, "/": QUOTIENT}

TIE_BITS = 90
_LONGEST_POWER = 10_000  # bits
_KEPT_DIGITS = 60  # of a fraction that is too long to keep
_NEAR_ONE = 0.125
TINY = 1e-300  # stands for a smaller result of an irrational function, which is then wholly uncertain
_TINY_POWER = Fraction(1, 10**3000)  # stands for a smaller power
TINY_DIVISOR = _TINY_POWER * 10**400  # dividing by less could bring that stand-in to light
_ROUNDING = 2.0**-50
_LARGEST_LOGARITHM = 709.782712893384  # of a float
_SMALLEST_ARGUMENT = 1e-308  # a smaller float has lost digits, which a root or a logarithm would bring to light
_LARGEST_ANGLE = 1e9  # the rounding of a larger one would show in its sine
_STEEPEST = 1e13  # a larger tangent, times its angle, may be a pole that rounding has missed

SLACK = Fraction(1, 10**9)  # how far from 1 the weights of a draw may add up to
OVERSHOOT = Fraction(1, 10**12)  # how far outside [0, 1] a probability may be written


class UndefinedError(Exception):
    """An operation has no value. That is a fault only if the value is needed."""


def read_number(digits: str, span: Span) -> Number:
    DIGITS.verify(len(digits), "this number", span)
    if digits.isdigit():
        return int(digits)
    DIGITS.verify(abs(int(digits.lower().partition("e")[2] or 0)), "this number", span)
    return Fraction(digits)


def show(number: Number | float) -> str:
    exact = Fraction(number)
    if exact.denominator == 1 and abs(exact) < 10**21:
        return str(exact)
    rounded = Context(prec=15).divide(exact.numerator, exact.denominator).normalize()
    return f"{rounded:g}"


def nearest_float(number: Number) -> float:
    return nearest_quotient(number.numerator, number.denominator)


def nearest_quotient(top: int, bottom: int) -> float:
    """Only 0 gives 0. A tie goes away from 0, by a margin that compiled code can resolve."""
    try:
        return ((top << TIE_BITS) + top) / (bottom << TIE_BITS) or math.ulp(0.0) * ((top > 0) - (top < 0))
    except OverflowError:
        return math.inf if top > 0 else -math.inf


def has_value(function: int, x: float, exponent: float) -> bool:
    """Whether `irrational` can give one. Only a power reads the exponent, and `atan2` as its second operand."""
    if function >= SIN and (0 < abs(x) < _SMALLEST_ARGUMENT or 0 < abs(exponent) < _SMALLEST_ARGUMENT):
        return False
    if function >= TANH:
        return function == TANH or max(abs(x), abs(exponent)) < math.inf
    if function >= SIN:
        return abs(x) <= _LARGEST_ANGLE and (function != TAN or abs(tan(x) * x) < _STEEPEST)
    if function == EXP:
        return x <= _LARGEST_LOGARITHM
    if function != POWER:
        return _SMALLEST_ARGUMENT <= x < math.inf or (x == 0 and function == SQRT)
    if x == 0:
        return exponent >= 0
    is_known = _SMALLEST_ARGUMENT <= x < math.inf or exponent % 1 == 0 or (x > 0 and exponent > 1)
    return is_known and exponent * log(abs(x)) <= _LARGEST_LOGARITHM - 1e-9


def without_value(name: str, *operands: Number) -> str:
    x, exponent = operands[0], operands[-1]
    shown = f"{show(x)} ** {show(exponent)}" if name == "**" else f"{name}({', '.join(map(show, operands))})"
    if name in ("sin", "cos", "tan") and abs(x) > _LARGEST_ANGLE:
        return f"the angle in {shown} is too large"
    if name == "exp" or (name == "**" and (exponent % 1 == 0 or (x > 1 and exponent > 1)) and x):
        return f"{shown} is too large"
    return f"{shown} is not defined{' in floating point' * (x > 0 and (name != 'tan' or x < 1))}"


def irrational(function: int, x: float, x_minus_one: float, exponent: float) -> tuple[float, float]:
    """Two floats whose exact sum is the result. Near 1 they are 1 and the rest, so a complement keeps its digits."""
    if function >= SIN:
        return _trigonometric(function, x, exponent)
    near_one = abs(x_minus_one) < 0.5
    if function == LOG:
        return 0.0, log1p(x_minus_one) if near_one else log(x)
    result = exp(x) if function == EXP else sqrt(x) if function == SQRT else x**exponent
    if abs(result - 1) >= _NEAR_ONE or (function == POWER and x <= 0):
        return 0.0, math.copysign(TINY, result) if x != 0 and abs(result) < TINY else result
    if function == SQRT:
        return 1.0, x_minus_one / (1 + result)
    return 1.0, expm1(x if function == EXP else exponent * (log1p(x_minus_one) if near_one else log(x)))


def _trigonometric(function: int, x: float, other: float) -> tuple[float, float]:
    if function == TANH and abs(x) > 1:
        rest = exp(-2 * abs(x))
        return math.copysign(1.0, x), math.copysign(max(2 * rest / (1 + rest), TINY), -x)
    if function == COS and cos(x) > 1 - _NEAR_ONE:
        return 1.0, -2 * sin(x / 2) * sin(x / 2)
    if function >= TANH:
        return 0.0, tanh(x) if function == TANH else atan2(x + 0.0, other + 0.0)  # the sums leave no negative zero
    return 0.0, sin(x) if function == SIN else cos(x) if function == COS else tan(x)


def rounding_error(parts: tuple[float, float]) -> float:
    """Of a result of `irrational`."""
    return TINY if abs(parts[1]) == TINY and not parts[0] else _ROUNDING * abs(parts[1])


def is_rounding(size: float, error: float) -> bool:
    """Whether a number is lost in its error, and so counts as 0. One that has only underflowed is not."""
    return size <= error < math.inf and (error > 1e20 * TINY or size < 1e-6 * error)


def propagated_error(function: int, a: float, b: float, result: float, a_error: float, b_error: float) -> float:
    """To first order. `a`, `b` and `result` are magnitudes."""
    if function == PRODUCT:
        return a * b_error + b * a_error
    if function == EXP:
        return result * a_error
    if function == SUM:
        return a_error + b_error
    if function == QUOTIENT:
        return (a_error + result * b_error) / b if b else 0.0
    if function == ATAN2:
        return (a_error + b_error) / max(a, b) if max(a, b) else 0.0
    if function == TANH:
        return a_error * min(1.0, 4 * exp(-2 * a))
    if function >= SIN:
        slope = 1 + result * result if function == TAN else abs(cos(a) if function == SIN else sin(a))
        return a_error * (slope + a_error)
    if a == 0:
        return 0.0
    if function == POWER:
        return result * (b * a_error / a + abs(log(a)) * b_error)
    return a_error / a * (result if function == SQRT else 1.0)


def power(base: Number, exponent: int) -> Fraction:
    """Exact, unless it would take thousands of digits."""
    bits = (max(abs(base.numerator), base.denominator) - 1).bit_length()
    if bits * abs(exponent) <= _LONGEST_POWER:
        return Fraction(base) ** (exponent if bits else exponent and (2 + exponent % 2) * (1 if exponent > 0 else -1))
    context = Context(_KEPT_DIGITS + bits // 3, Emin=MIN_EMIN, Emax=MAX_EMAX, traps=[])
    size = context.power(context.divide(abs(base.numerator), base.denominator), exponent)
    if size > 10**DIGITS.default:
        raise OverflowError
    return Fraction(max(size, context.scaleb(1, -3000))) * (-1 if base < 0 and exponent % 2 else 1)


def calculate(
    name: str, operands: list[Number], errors: list[float], span: Span | None, rounds: bool = False
) -> tuple[Number, float]:
    """The result, and how far rounding may have moved it. The operands come with theirs.

    A root or a power that `rounds` does so even where it has an exact value, as in the step.
    """
    if any(errors) and (name in COMPARISONS or name in ("floor", "ceil")):
        operands = [Fraction(near) if math.isfinite(near := nearest_float(each)) else each for each in operands]
    if name in ("/", "log") and operands[-1] and abs(operands[-1]) <= max(errors[-1], TINY_DIVISOR):
        operands = [*operands[:-1], 0]
    try:
        result, error = (
            (EXACT[name](*operands), 0.0) if name in EXACT else _power_or_function(name, operands, span, rounds)
        )
    except ZeroDivisionError:
        raise UndefinedError("division by zero") from None
    except (ValueError, OverflowError):
        raise UndefinedError(without_value(name, *operands)) from None
    if any(errors) and name in ("min", "max"):
        error = errors[operands.index(result)]
    elif any(errors) and isinstance(result, Fraction):
        a, b, size = (abs(nearest_float(each)) for each in (operands[0], operands[-1], result))
        error += propagated_error(OPERATOR_NUMBERS.get(name, SUM), a, b, size, errors[0], sum(errors[1:]))
    largest = max(abs(result.numerator), result.denominator)
    if largest.bit_length() > 256 and math.log10(largest) > DIGITS.value:
        if abs(result) > 1e308:
            raise DIGITS.error("this number", span)
        short = Context(_KEPT_DIGITS, Emin=-DIGITS.value).divide(result.numerator, result.denominator)
        result = Fraction(short) or Fraction(EXACT["sign"](result), 10**DIGITS.value)
    return result, error


def _power_or_function(name: str, operands: list[Number], span: Span | None, rounds: bool) -> tuple[Fraction, float]:
    x, exponent = Fraction(operands[0]), operands[-1]
    if name == "**" and exponent.denominator == 1 and not rounds:
        if x.denominator == 1 and x and exponent > 0:  # a whole number is never rounded
            DIGITS.verify(min(exponent, 10**18) * math.log10(abs(x.numerator)), "this number", span)
            return x ** (int(exponent) if abs(x) > 1 else 2 + int(exponent) % 2), 0.0
        return power(x, int(exponent)), 0.0
    if (
        name == "sqrt"
        and not rounds
        and (root := Fraction(math.isqrt(x.numerator), math.isqrt(x.denominator))) ** 2 == x
    ):
        return root, 0.0
    if (name == "**" and x < 0 and exponent.denominator != 1) or not has_value(
        OPERATOR_NUMBERS[name], nearest_float(x), nearest_float(exponent)
    ):
        raise ValueError
    parts = irrational(OPERATOR_NUMBERS[name], nearest_float(x), nearest_float(x - 1), nearest_float(exponent))
    return Fraction(parts[0]) + Fraction(parts[1]), rounding_error(parts)

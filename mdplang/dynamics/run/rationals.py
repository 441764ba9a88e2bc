"""Rational numbers for compiled code: a filter that gives the exact answer or none.

A number is four floats. `(n, 0, 0, d)` is the fraction n / d, for whole n and d below 2**53. Past that it becomes a
ball `(high, low, radius, 0)`, which holds the true value within `radius` of the double-double `high + low` (Dekker,
1971). A question that a ball cannot answer sets `ints[UNDECIDED]`, and the step is run again on Python's fractions.
"""

import math
from fractions import Fraction

from mdplang.dynamics.memory import UNDECIDED, Cells
from mdplang.kernels import kernel
from mdplang.language.numbers import TIE_BITS, TINY, nearest_float

Rational = tuple[float, float, float, float]

_EXACT = 2.0**53
_EPSILON = 2.0**-52
_OUTWARD = 1 + 2.0**-48  # covers the rounding of a radius itself
_UNDERFLOW = 1e-320
_TIE = 2.0**-TIE_BITS
_FITS = 9e18


def from_fraction(number: Fraction) -> Rational:
    if max(abs(number.numerator), number.denominator) < _EXACT:
        return float(number.numerator), 0.0, 0.0, float(number.denominator)
    if math.isinf(high := nearest_float(number)):
        return math.nan, 0.0, math.inf, 0.0
    rest = number - Fraction(high)
    low = float(rest)
    return high, low, 2 * abs(nearest_float(rest - Fraction(low))), 0.0


@kernel
def whole(number: int) -> Rational:
    if -_EXACT < number < _EXACT:
        return float(number), 0.0, 0.0, 1.0
    last_bits = number & 0xFFFFFFFF
    return exact_sum((float(number - last_bits), float(last_bits)))


@kernel
def exact_sum(parts: tuple[float, float]) -> Rational:
    high, low = _two_sum(parts[0], parts[1])
    is_whole = not low and abs(high) < _EXACT and high == int(high)
    return high + 0.0, low, 0.0, 1.0 if is_whole else 0.0


@kernel
def load(reals: Cells, at: int) -> Rational:
    return reals[at], reals[at + 1], reals[at + 2], reals[at + 3]


@kernel
def store(reals: Cells, at: int, x: Rational) -> None:
    """In lowest terms, or with a radius of five bits, so that paths with equal numbers merge."""
    radius = x[2] * 1.04
    shifted = radius * (2.0**48 + 1)
    x = _reduced(x) if x[3] else (x[0], x[1], shifted - (shifted - radius), 0.0)
    reals[at], reals[at + 1], reals[at + 2], reals[at + 3] = x


@kernel
def negate(x: Rational) -> Rational:
    return 0.0 - x[0], 0.0 - x[1], x[2], x[3]


@kernel
def add(x: Rational, y: Rational) -> Rational:
    left, right, bottom = (x[0], y[0], x[3]) if x[3] == y[3] else (x[0] * y[3], y[0] * x[3], x[3] * y[3])
    if 0 < bottom < _EXACT and abs(left) + abs(right) < _EXACT:
        return left + right, 0.0, 0.0, bottom
    return _add_large(x, y)


@kernel
def _add_large(x: Rational, y: Rational) -> Rational:
    if x[3] and y[3]:
        x, y = _reduced(x), _reduced(y)
        common = math.gcd(int(x[3]), int(y[3]))
        left, right, bottom = x[0] * (y[3] / common), y[0] * (x[3] / common), x[3] * (y[3] / common)
        if bottom < _EXACT and abs(left) + abs(right) < _EXACT:
            return left + right, 0.0, 0.0, bottom
    x, y = _ball(x), _ball(y)
    high, carry = _two_sum(x[0], y[0])
    low, lost = _two_sum(x[1], y[1])
    low, also_lost = _two_sum(low, carry)
    high, low = _two_sum(high, low)
    return high, low, (x[2] + y[2] + abs(lost) + abs(also_lost)) * _OUTWARD, 0.0


@kernel
def subtract(x: Rational, y: Rational) -> Rational:
    return add(x, negate(y))


@kernel
def multiply(x: Rational, y: Rational) -> Rational:
    top, bottom = x[0] * y[0], x[3] * y[3]
    if 0 < bottom < _EXACT and abs(top) < _EXACT:
        return top + 0.0, 0.0, 0.0, bottom
    return _multiply_large(x, y)


@kernel
def _multiply_large(x: Rational, y: Rational) -> Rational:
    if x[0] == x[2] == 0 or y[0] == y[2] == 0:
        return 0.0, 0.0, 0.0, 1.0
    if x[3] and y[3]:
        x, y = _reduced(x), _reduced(y)
        x, y = _reduced((x[0], 0.0, 0.0, y[3])), _reduced((y[0], 0.0, 0.0, x[3]))
        if x[3] * y[3] < _EXACT and abs(x[0] * y[0]) < _EXACT:
            return x[0] * y[0], 0.0, 0.0, x[3] * y[3]
    x, y = _ball(x), _ball(y)
    high, low = _two_product(x[0], y[0])
    radius = abs(x[0]) * y[2] + abs(y[0]) * x[2] + x[2] * y[2]
    if x[1] or y[1]:
        low += x[0] * y[1] + x[1] * y[0]
        radius += 2 * _EPSILON * (abs(x[0] * y[1]) + abs(x[1] * y[0]) + abs(low))
    if radius < 1e-300 and (abs(high) < 1e-250 or x[1] or y[1] or x[2] or y[2]):
        radius += _UNDERFLOW
    high, low = _two_sum(high, low)
    return high, low, radius * _OUTWARD, 0.0


@kernel
def divide(x: Rational, y: Rational) -> Rational:
    if y[3] and y[0]:
        return multiply(x, (math.copysign(y[3], y[0]), 0.0, 0.0, abs(y[0])))
    # With r = 1 - q y for a guess q, 1 / y = q (1 + r + r**2 / (1 - r)).
    guess = 1 / y[0] if y[0] else math.nan
    residual = _ball(subtract(whole(1), multiply((guess, 0.0, 0.0, 0.0), y)))
    size = abs(residual[0]) + residual[2]
    high, low = _two_sum(guess, guess * residual[0])
    radius = abs(guess) * (residual[2] + 2 * _EPSILON * size + 2 * size * size) + _UNDERFLOW * (size > 0)
    return multiply(x, (high, low, radius * _OUTWARD if size < 0.25 else math.inf, 0.0))


@kernel
def power(x: Rational, exponent: int) -> Rational:
    result = whole(1)
    if exponent < 0:
        x = result = divide(result, x)
        exponent = -(exponent + 1)
    while exponent:
        if exponent & 1:
            result = multiply(result, x)
        exponent >>= 1
        if exponent:
            x = multiply(x, x)
    return result


@kernel
def sign(x: Rational, ints: Cells) -> int:
    if not (2 * x[2] < abs(x[0]) or x[0] == x[2] == 0):
        ints[UNDECIDED] = 1
    return int(x[0] > 0) - int(x[0] < 0)


@kernel
def compare(x: Rational, y: Rational, ints: Cells) -> int:
    return sign(subtract(x, y), ints)


@kernel
def floor(x: Rational, ints: Cells) -> Rational:
    if x[3]:
        return float(int(x[0]) // int(x[3])), 0.0, 0.0, 1.0
    if not fits(x, ints):
        return whole(0)
    guess = math.floor(x[0])
    guess += math.floor(x[1]) if x[0] == float(guess) else 0
    if compare(x, whole(guess), ints) < 0 or compare(x, whole(guess + 1), ints) >= 0:
        ints[UNDECIDED] = 1
    return whole(guess)


@kernel
def fits(x: Rational, ints: Cells) -> bool:
    """Whether it lies in the range of 64-bit integers."""
    if abs(x[0]) + x[2] < _FITS:
        return True
    ints[UNDECIDED] = 1
    return False


@kernel
def as_int(x: Rational) -> int:
    """Of a result of `floor` that fits."""
    return int(x[0]) + int(x[1])


@kernel
def rounded(x: Rational, ints: Cells) -> float:
    """As `nearest_float`."""
    if x[3]:
        return x[0] / x[3]
    low, radius = x[1] + x[0] * _TIE, x[2] + abs(x[0]) * _EPSILON * _EPSILON
    if x[0] + (low - radius) != x[0] + (low + radius):
        ints[UNDECIDED] = 1
    return x[0] + low


@kernel
def nearest(x: Rational, ints: Cells) -> Rational:
    return rounded(x, ints), 0.0, 0.0, 0.0


@kernel
def magnitude(x: Rational) -> float:
    return abs(x[0] / x[3] if x[3] else x[0])


@kernel
def drop_below(x: Rational, error: float) -> Rational:
    """As `is_rounding`."""
    size = magnitude(x) + x[2]
    return whole(0) if size <= error < math.inf and (error > 1e20 * TINY or size < 1e-6 * error) else x


@kernel
def at_least_tiny(x: Rational, a: Rational, b: Rational) -> Rational:
    """For the product or the quotient `x` of `a` and `b`."""
    if magnitude(x) < TINY and 2 * a[2] < abs(a[0]) and 2 * b[2] < abs(b[0]):
        return TINY if (a[0] > 0) == (b[0] > 0) else -TINY, 0.0, 0.0, 0.0
    return x


@kernel
def is_zero(x: Rational, ints: Cells) -> bool:
    return sign(x, ints) == 0


@kernel
def _reduced(x: Rational) -> Rational:
    common = math.gcd(int(x[0]), int(x[3]))
    return x[0] / common, 0.0, 0.0, x[3] / common


@kernel
def _ball(x: Rational) -> Rational:
    if not x[3]:
        return x
    high = x[0] / x[3]
    product, error = _two_product(high, x[3])
    low = (x[0] - product - error) / x[3]
    return high, low, abs(low) * _EPSILON, 0.0


@kernel
def _two_sum(a: float, b: float) -> tuple[float, float]:
    total = a + b
    share = total - a
    return total, (a - (total - share)) + (b - share)


@kernel
def _two_product(a: float, b: float) -> tuple[float, float]:
    a_high, b_high = a * (2.0**27 + 1), b * (2.0**27 + 1)
    a_high, b_high = a_high - (a_high - a), b_high - (b_high - b)
    a_low, b_low, product = a - a_high, b - b_high, a * b
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low

"""The functions that generated code may call. Those on rational numbers have compiled twins in `run/rationals.py`."""

import math
import operator
from fractions import Fraction
from typing import Any

from mdplang.dynamics.memory import LARGEST, SMALLEST, STATE, Cells
from mdplang.language.numbers import (
    TINY,
    TINY_DIVISOR,
    Number,
    has_value,
    irrational,
    is_rounding,
    nearest_float,
    power,
    propagated_error,
    rounding_error,
)


def product_fits(a: int, b: int) -> bool:
    if a < b:
        a, b = b, a
    if a == 0 or b == 0:
        return True
    if b > 0:
        return a <= LARGEST // b
    if a > 0:
        return b >= (SMALLEST + (a - 1)) // a
    return b != SMALLEST and -a <= LARGEST // -b


def power_fits(base: int, exponent: int) -> bool:
    if -1 <= base <= 1:
        return True
    power = 1
    while exponent > 0 and product_fits(power, base):
        power *= base
        exponent -= 1
    return exponent == 0


def whole_power(base: int, exponent: int) -> int:
    if exponent > 64:  # the base is -1, 0 or 1
        exponent = 2 + exponent % 2
    power = 1
    for _ in range(exponent):
        power *= base
    return power


def rebalance(weights: Cells, first: int, count: int, excess: Number) -> None:
    """Take what the weights have over 1 from the large ones, in proportion, so that the small ones stay as written."""
    large = 0 * excess
    for position in range(first, first + count):
        if 2 * count * weights[position] >= 1:
            large += weights[position]
    for position in range(first, first + count):
        if 2 * count * weights[position] >= 1:
            weights[position] -= weights[position] * excess / large


def search(ints: Cells, first: int, count: int, key: int) -> int:
    """The key's position among the rising numbers that begin at `first`, or -1."""
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        if ints[first + middle] < key:
            low = middle + 1
        else:
            high = middle
    return low if low < count and ints[first + low] == key else -1


def sort_members(ints: Cells, first: int, count: int, width: int) -> None:
    """By insertion. The table that begins at `first` has a row of slots for each member."""
    for member in range(1, count):
        row = first + member * width
        while row > first:
            column = 0
            while column < width - 1 and ints[STATE + ints[row + column]] == ints[STATE + ints[row - width + column]]:
                column += 1
            if ints[STATE + ints[row + column]] >= ints[STATE + ints[row - width + column]]:
                break
            for at in range(row, row + width):
                own, other = STATE + ints[at], STATE + ints[at - width]
                ints[own], ints[other] = ints[other], ints[own]
            row -= width


def _sign(number: Number) -> int:
    return (number > 0) - (number < 0)


ON_FLOATS = {
    function.__name__: function
    for function in (
        *(product_fits, power_fits, whole_power, has_value, rebalance, search, sort_members),
        *(irrational, rounding_error, propagated_error),
    )
}
ON_FRACTIONS: dict[str, Any] = {
    "whole": int,
    "as_int": int,
    "exact_sum": lambda parts: Fraction(parts[1]) + int(parts[0]) if parts[0] else Fraction(parts[1]),
    "load": operator.getitem,
    "store": operator.setitem,
    "negate": operator.neg,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": lambda x, y: Fraction(x.numerator * y.denominator, x.denominator * y.numerator),
    "power": power,
    "sign": lambda x, ints: _sign(x.numerator),
    "compare": lambda x, y, ints: _sign(x.numerator * y.denominator - y.numerator * x.denominator),
    "floor": lambda x, ints: x.numerator // x.denominator,
    "fits": lambda x, ints: SMALLEST <= x <= LARGEST,
    "rounded": lambda x, ints: nearest_float(x),
    "nearest": lambda x, ints: Fraction(near) if math.isfinite(near := nearest_float(x)) else x,
    "magnitude": lambda x: abs(nearest_float(x)),
    "drop_below": lambda x, error: 0 if is_rounding(abs(nearest_float(x)), error) else x,
    "is_zero": lambda x, ints: not x or (x.denominator.bit_length() > 8000 and abs(x) <= TINY_DIVISOR),
    "at_least_tiny": lambda x, a, b: Fraction(TINY) * _sign(x) if abs(nearest_float(x)) < TINY else x,
}

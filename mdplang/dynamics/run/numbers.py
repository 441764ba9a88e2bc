"""The functions that generated code may call."""

from math import ceil, exp, floor, log, sqrt

from mdplang.dynamics.memory import LARGEST, SMALLEST

_LARGEST_LOGARITHM = 709.78  # of a float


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


def power_exists(base: float, exponent: float) -> bool:
    if base == 0:
        return exponent >= 0
    return (base > 0 or exponent % 1 == 0) and exponent * log(abs(base)) <= _LARGEST_LOGARITHM


CALLABLE = {
    function.__name__: function
    for function in (product_fits, power_fits, whole_power, power_exists, ceil, exp, floor, log, sqrt)
}

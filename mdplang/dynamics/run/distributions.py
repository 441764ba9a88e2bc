"""The probabilities of the values of a pending draw.

Binomial and Poisson terms grow outward from the mode by their ratios and are then scaled to add up to 1. That needs
no special function, so it is exact on fractions and the same under CPython and Numba. A negative binomial or a rounded
draw gets differences of its distribution function, taken in the nearer tail.
"""

from math import exp, log, log1p, sqrt

from mdplang.dynamics.memory import (
    BINOMIAL,
    GAMMA,
    GEOMETRIC,
    LEAST,
    LISTED,
    LOGNORMAL,
    MOST,
    NEGATIVE_BINOMIAL,
    NORMAL,
    ONE,
    PARAMETER,
    POISSON,
    SCALE,
    SECOND_PARAMETER,
    SHIFT,
    TINY,
    UNIFORM,
    WEIBULL,
)
from mdplang.dynamics.run.machine import FIRST_WEIGHT, KIND, WEIGHT_COUNT, Cells, Machine
from mdplang.dynamics.run.special import Tails, beta_tails, exponential_tails, gamma_tails, normal_tails


def support(machine: Machine, record: int) -> tuple[int, int]:
    """The least and the most that the draw can be."""
    kind, ints, parameter = machine.sites[record + KIND], machine.ints, machine.reals[PARAMETER]
    if kind == LISTED:
        return 0, machine.sites[record + WEIGHT_COUNT] - 1
    if kind != UNIFORM and kind < NORMAL:
        if parameter == 0:
            return (ints[MOST], ints[MOST]) if kind == GEOMETRIC else (0, 0)
        if (kind == BINOMIAL or kind == GEOMETRIC) and machine.reals[SECOND_PARAMETER] == 0:  # noqa: SIM109
            return (0, 0) if kind == GEOMETRIC else (ints[MOST], ints[MOST])
    return ints[LEAST], ints[MOST]


def weigh(machine: Machine, record: int, least: int, most: int, chances: Cells) -> None:
    """Fill `chances` for the values from least to most, which must include the likeliest."""
    kind, reals = machine.sites[record + KIND], machine.reals
    count = most - least + 1
    if kind == LISTED:
        first = machine.sites[record + FIRST_WEIGHT]
        for position in range(count):
            chances[position] = reals[first + position]
    elif kind == UNIFORM or count == 1:
        for position in range(count):
            chances[position] = reals[ONE] / count
    elif kind == GEOMETRIC:
        failing = reals[ONE]
        for position in range(count):
            chances[position] = max(failing * reals[PARAMETER] if position < count - 1 else failing, reals[TINY])
            # In floats, a product would repeat the rounding of the complement in every factor.
            failing = tails(kind, reals, position)[1] if reals[TINY] else failing * reals[SECOND_PARAMETER]
    elif kind >= NEGATIVE_BINOMIAL:
        before = 0.0, 1.0
        for position in range(count):
            upto = tails(kind, reals, least + position) if position < count - 1 else (1.0, 0.0)
            chances[position] = max(upto[0] - before[0] if upto[0] < 0.5 else before[1] - upto[1], reals[TINY])
            before = upto
    else:
        for position in range(count):
            chances[position] = 0 * reals[ONE]
        if kind == POISSON:
            _poisson(reals[PARAMETER], least, most, reals[TINY], chances)
        else:
            _binomial(machine.ints[MOST], reals, least, most, chances)
        _normalise(chances, count, reals[TINY])


def tails(kind: int, reals: Cells, value: int) -> Tails:
    """The probability that the draw is at most this, and that it is more, were it not held between its ends."""
    first, second = reals[PARAMETER], reals[SECOND_PARAMETER]
    if kind == GEOMETRIC:
        return exponential_tails(-(value + 1.0) * (log1p(-first) if first < 0.5 else log(second)))
    if kind == NEGATIVE_BINOMIAL:
        first, second, x, y = second, value + 1.0, second / (first + second), first / (first + second)
    else:
        distance, scale = value - reals[SHIFT], reals[SCALE]
        x, y = min(distance / scale, 1e290), (scale - distance) / scale
    if kind != NORMAL and x <= 0:
        return 0.0, 1.0
    if kind == NORMAL or kind == LOGNORMAL:  # noqa: SIM109
        return normal_tails(x if kind == NORMAL else (log(x) - first) / second)
    if kind == WEIBULL:
        return exponential_tails(x if first == 1 else exp(min(first * log(x), 700.0)))
    if kind == GAMMA:
        return gamma_tails(first, x)
    return beta_tails(first, second, x, y) if y > 0 else (1.0, 0.0)


def _binomial(trials: int, reals: Cells, least: int, most: int, chances: Cells) -> None:
    success = reals[PARAMETER]
    mode = max(least, min(most, int(trials * success + success)))
    odds = success / reals[SECOND_PARAMETER]
    chances[mode - least] = reals[ONE]
    for value in range(mode, most):
        chances[value + 1 - least] = chances[value - least] * odds * (trials - value) / (value + 1)
    for value in range(mode, least, -1):
        chances[value - 1 - least] = chances[value - least] / odds * value / (trials - value + 1)


def _poisson(mean: float, least: int, most: int, tiny: float, chances: Cells) -> None:
    """The whole tail goes to the last value."""
    last = most - least
    if most < mean - 40 * sqrt(mean):  # the rest is too small for a float
        chances[last] = 1.0
        return
    value, term = int(mean), 1.0
    while value >= least and term > tiny:
        chances[min(value - least, last)] += term
        term *= value / mean
        value -= 1
    value = int(mean) + 1
    term = mean / value
    while term > tiny and term > 1e-20 * chances[last]:
        chances[min(value - least, last)] += term
        value += 1
        term *= mean / value


def _normalise(chances: Cells, count: int, tiny: float) -> None:
    total = chances[0]
    for position in range(1, count):
        total += chances[position]
    for position in range(count):
        chances[position] = max(chances[position] / total, tiny)

"""The probabilities of the values of a pending draw.

Binomial and Poisson terms grow outward from the mode by their ratios and are then scaled to add up to 1. That needs
no special function, so it is exact on fractions and the same under CPython and Numba.
"""

from math import sqrt

from mdplang.dynamics.memory import BINOMIAL, COMPLEMENT, LEAST, LISTED, MOST, ONE, PARAMETER, POISSON, TINY, UNIFORM
from mdplang.dynamics.run.machine import FIRST_WEIGHT, KIND, WEIGHT_COUNT, Cells, Machine


def support(machine: Machine, record: int) -> tuple[int, int]:
    """The least and the most that the draw can be."""
    kind, ints, parameter = machine.sites[record + KIND], machine.ints, machine.reals[PARAMETER]
    if kind == LISTED:
        return 0, machine.sites[record + WEIGHT_COUNT] - 1
    if kind != UNIFORM and parameter == 0:
        return 0, 0
    if kind == BINOMIAL and machine.reals[COMPLEMENT] == 0:
        return ints[MOST], ints[MOST]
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
    else:
        for position in range(count):
            chances[position] = 0 * reals[ONE]
        if kind == POISSON:
            _poisson(reals[PARAMETER], least, most, reals[TINY], chances)
        else:
            _binomial(machine.ints[MOST], reals, least, most, chances)
        _normalise(chances, count, reals[TINY])


def _binomial(trials: int, reals: Cells, least: int, most: int, chances: Cells) -> None:
    success = reals[PARAMETER]
    mode = max(least, min(most, int(trials * success + success)))
    odds = success / reals[COMPLEMENT]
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

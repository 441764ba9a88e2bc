"""The distribution of one draw, given the values of its parameters. It is checked as the step checks it."""

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from mdplang.dynamics import memory
from mdplang.dynamics.functions import rebalance
from mdplang.dynamics.generate.draws import KINDS
from mdplang.dynamics.run.distributions import support, weigh
from mdplang.dynamics.run.machine import Machine
from mdplang.language.numbers import OVERSHOOT, SLACK, TINY, Number, UndefinedError, nearest_float
from mdplang.symbolic.encoding import MOST_BITS, UnsupportedError
from mdplang.symbolic.terms import Exact, amount


class Distribution(NamedTuple):
    least: int
    chances: Sequence[Number]  # of that value and the following ones. They add up to exactly 1


def listed(weights: Sequence[Exact | None]) -> Distribution:
    """Of a position among them. None takes the rest. Raises UndefinedError for weights that are no distribution."""
    given = [each for each in weights if each]
    rest = amount((1 - sum(number for number, _ in given), sum(error for _, error in given)))
    chances = [Fraction(_probability(each) if each else max(rest, 0)) for each in weights]
    if (-rest if None in weights else abs(rest)) > SLACK:
        raise UndefinedError
    rebalance(chances, 0, len(chances), sum(chances) - 1)
    return Distribution(0, chances)


def sampled(name: str, parameters: Sequence[Exact]) -> Distribution:
    if name == "chance":
        return Distribution(0, listed([parameters[0], None]).chances[::-1])
    if name == "uniform":
        least, most = map(whole, parameters)
        return Distribution(least, [Fraction(1, width := _width(least, most))] * width)
    kind, (*shapes, last) = KINDS[name], parameters
    if kind == memory.BINOMIAL:
        shapes, last = [last], shapes[0]
    least, most = whole(shapes.pop()) if kind >= memory.NORMAL else 0, whole(last)
    numbers = list(map(amount, shapes))
    if kind in (memory.BINOMIAL, memory.GEOMETRIC):
        numbers = [_probability(shapes[0]), max(amount((1 - shapes[0][0], shapes[0][1])), 0)]
    elif kind < memory.NORMAL and not 0 <= numbers[0] <= 1e18:
        raise UndefinedError
    if most < least:
        raise UndefinedError
    machine = _pending(kind, least, most, list(map(nearest_float, numbers)))
    least, most = support(machine, 0)
    weigh(machine, 0, least, most, chances := [0.0] * _width(least, most))
    total = sum(exact := list(map(Fraction, chances)))
    return Distribution(least, [each / total for each in exact])


def whole(value: Exact) -> int:
    number = Fraction(nearest_float(value[0])) if value[1] and abs(value[0]) < 2**63 else value[0]
    if number.denominator != 1 or not memory.SMALLEST <= number <= memory.LARGEST:
        raise UndefinedError
    return int(number)


def _probability(value: Exact) -> Number:
    if not -OVERSHOOT <= (number := amount(value)) <= 1 + OVERSHOOT:
        raise UndefinedError
    return min(max(number, 0), 1)


def _width(least: int, most: int) -> int:
    if most < least:
        raise UndefinedError
    if most - least >= 2**MOST_BITS:
        raise UnsupportedError.of(f"a draw from more than {2**MOST_BITS:,} values", None)
    return most - least + 1


def _pending(kind: int, least: int, most: int, parameters: Sequence[float]) -> Machine:
    """A machine that has paused at such a draw."""
    ints, reals = [0] * memory.STATE, [0.0] * memory.PAID
    ints[memory.LEAST], ints[memory.MOST], reals[memory.ONE], reals[memory.TINY] = least, most, 1.0, TINY
    reals[memory.PARAMETER : memory.PARAMETER + len(parameters)] = parameters
    return Machine([], ints, reals, [], [], [], [kind], 0, 0, 0, 0, 0)

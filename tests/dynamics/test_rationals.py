"""The rational numbers of compiled code never give a wrong answer, and seldom none."""

import math
import random
from fractions import Fraction

import numpy as np

from mdplang.dynamics.memory import UNDECIDED
from mdplang.dynamics.run import rationals as r
from mdplang.language.numbers import nearest_float


def leaf(rng):
    """A number as a fraction, and as compiled code holds it."""
    kind = rng.randrange(6)
    if kind == 0:
        number = rng.choice([rng.randint(-9, 9), rng.randint(-(2**63), 2**63 - 1), 2**53 + rng.randint(-2, 2)])
        return Fraction(number), r.whole(number)
    if kind == 1:
        parts = rng.choice([0.0, 1.0]), rng.uniform(-1, 1) * 10.0 ** -rng.randrange(30)
        return sum(map(Fraction, parts)), r.exact_sum(parts)
    top, scale = rng.randint(-(10 ** rng.choice([1, 7, 17])), 99), rng.choice([0, 1, 1, 2, 7, 8, 15, 40, 160, -160])
    number = Fraction(top, rng.choice([1, 3, 7])) / Fraction(10) ** scale
    return number, r.from_fraction(number)


def expression(rng, depth):
    if not depth:
        return leaf(rng)
    (a, x), (b, y) = expression(rng, depth - 1), expression(rng, rng.randrange(depth))
    exponent, cells = rng.randint(-3 * (a != 0), 4), np.zeros(4)
    match rng.randrange(7):
        case 0:
            return a + b, r.add(x, y)
        case 1:
            return a * b, r.multiply(x, y)
        case 2 if b:
            return a / b, r.divide(x, y)
        case 3:
            return a**exponent, r.power(x, exponent)
        case 4:
            return a, r.subtract(r.add(x, y), y)
        case 5:
            r.store(cells, 0, x)
            return -a, r.negate(tuple(map(float, r.load(cells, 0))))
    return a - b, r.subtract(x, y)


def check_expressions(count):
    """The share of the questions that were answered."""
    rng, answered = random.Random(0), []
    for _ in range(count):
        (a, x), (b, y) = expression(rng, 3), leaf(rng)
        if x[3]:
            assert Fraction(x[0]) / Fraction(x[3]) == a
        elif all(map(math.isfinite, x)):
            assert abs(Fraction(x[0]) + Fraction(x[1]) - a) <= x[2]
        assert r.drop_below(x, 1e-9)[3] == x[3] or abs(a) <= 1.1e-9
        assert r.at_least_tiny(x, x, r.whole(1))[0] != 1e-300 or abs(a) < 1e-299
        questions = [
            (lambda ints, x=x: r.is_zero(x, ints), a == 0),
            (lambda ints, x=x: r.sign(x, ints), (a > 0) - (a < 0)),
            (lambda ints, x=x, y=y: r.compare(x, y, ints), (a > b) - (a < b)),
            (lambda ints, x=x: r.as_int(r.floor(x, ints)), math.floor(a)),
            (lambda ints, x=x: r.nearest(x, ints)[0], nearest_float(a)),
        ]
        for ask, truth in questions:
            ints = np.zeros(UNDECIDED + 1, np.int64)
            assert ask(ints) == truth or ints[UNDECIDED]
            answered.append(not ints[UNDECIDED])
    return np.mean(answered)


def test_answers_are_exact():
    assert check_expressions(3000) > 0.7

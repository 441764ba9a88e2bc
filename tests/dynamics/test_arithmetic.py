"""Each operator, at the edges of 64 bits, under CPython and under Numba, against Python's own numbers."""

import math
from fractions import Fraction
from itertools import product

import numpy as np
import pytest
from pytest import approx

from mdplang.diagnostics import SpecError
from mdplang.dynamics.generative import StepFunctionModel
from mdplang.language import parse_program
from mdplang.language.numbers import nearest_float

LARGEST = 2**63 - 1
EDGES = [-LARGEST - 1, -LARGEST, -(2**32), -3037000500, -7, -2, -1, 0, 1, 2, 3, 63, 3037000499, 2**53 + 1, LARGEST]

WHOLE = {
    "a + b": lambda a, b: a + b,
    "a - b": lambda a, b: a - b,
    "a * b": lambda a, b: a * b,
    "a // b": lambda a, b: a // b,
    "a % b": lambda a, b: a % b,
    "-a": lambda a, b: -a,
    "abs(a)": lambda a, b: abs(a),
    "a ** 3": lambda a, b: a**3,
    "floor(a / b)": lambda a, b: a // b,
    "ceil(a * 0.5)": lambda a, b: math.ceil(Fraction(a, 2)),
    "a < b * 0.5": lambda a, b: 2 * a < b,
}
REAL = {
    "a / b": lambda a, b: Fraction(a, b),
    "(a * 0.5) // b": lambda a, b: Fraction(a, 2) // b,
    "(a * 0.5) % b": lambda a, b: Fraction(a, 2) % b,
    "2 ** b": lambda a, b: 2.0**b,
    "(a * 0.5) ** (b * 0.5)": lambda a, b: math.pow(*(nearest_float(Fraction(n, 2)) for n in (a, b))),
    "sqrt(a) + log(b)": lambda a, b: math.sqrt(a) + math.log(b),
    "exp(a)": lambda a, b: math.exp(a),
}
BODIES = [f"a = 0 + ({text})" for text in WHOLE] + [f"reward {text}" for text in REAL]
SPEC = f"discount 0.5\nvar a: {-LARGEST} - 1..{LARGEST} = 0\nvar b: {-LARGEST} - 1..{LARGEST} = 0\n" + "\n".join(
    f"action op{number} {{ {body} }}" for number, body in enumerate(BODIES)
)


@pytest.fixture(scope="module", params=[False, True], ids=["CPython", "Numba"])
def simulator(request):
    return StepFunctionModel(parse_program(SPEC), compiled=request.param)


def expected(text, a, b):
    try:
        value = (WHOLE | REAL)[text](a, b)
    except (ArithmeticError, ValueError):
        return None
    return value if (-LARGEST - 1 <= value <= LARGEST if text in WHOLE else abs(value) <= 1e300) else None


@pytest.mark.parametrize(("action", "text"), list(enumerate(WHOLE | REAL)))
def test_operator(simulator, action, text):
    rng = np.random.default_rng(0)
    for a, b in product(EDGES, repeat=2):
        try:
            row, (reward,) = simulator.step((a, b), action, rng)
            found = row[0] if text in WHOLE else reward
        except SpecError:
            found = None
        wanted = expected(text, a, b)
        assert found == (wanted if text in WHOLE or wanted is None else approx(float(wanted), rel=3e-16, abs=1e-299)), (
            a,
            b,
        )

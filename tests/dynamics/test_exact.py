"""Decisions are exact and small probabilities accurate, in the step (interpreted and compiled) and in labels."""

import random
from decimal import Context, Decimal
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

from mdplang.diagnostics import SpecError
from mdplang.dynamics import Dynamics, build, label
from mdplang.language import parse_program
from mdplang.limits import limits_moved
from tests.dynamics.oracle import Path
from tests.dynamics.test_against_oracle import assert_identical

ULPS = 32 * 2.0**-53
CONSTANTS = ["0.1", "0.3", "0.7", "(1/3)", "2.5", "1e-13", "1e-40", "1e25", "0.30000000000000004", "3"]
STATE = "horizon 1\nparam real = [0.1, 0.2, 0.3, 1e-30]\nvar a: -3..3 = 0\nvar b: 0..3 = 0\n"
STATE += "start { a = uniform(-3, 3); b = uniform(0, 3) }\n"
TRUE_AT_THREE = [
    "k * 0.1 <= 0.3",
    "k * 0.1 == 0.3",
    "floor(k * 0.1 / 0.1) == k",
    "ceil(k * 0.1 * 10) == 3",
    "(k * 0.1) // 0.1 == 3 and (k * 0.1) % 0.1 == 0",
    "[0, 0.1, 0.2, 0.3][k] == 0.1 * k",
    "[5, 6, 7, 8][k * 0.1 * 10] == 8",
    "max(k * 0.1, 0.2) - abs(-0.1 * k) == 0",
    "(if k > 2 then k * 0.1 else sqrt(k)) <= 0.3",
    "0.1 ** k == 0.001",
    "0.1 + k * 1e-60 > 0.1",
    "k * 1e-200 * 1e-200 > 0",
    "k * 1e200 * 1e200 / 1e300 == 3e100",
    "k * 0.30000000000000004 / 0.30000000000000004 == k",
    "(k + 2 ** 60) * 0.1 - 2 ** 60 * 0.1 == 0.3",
    "0.5 ** (k * 1000) > 0",
    "floor(log(k + 5) / log(2)) == 3 and k == log(8) / log(2)",
    "sqrt(k * 0.03) == 0.3",
    "floor(sqrt(k + 1)) == 2 and ceil(2 ** (k / 3)) == 2",
    "0.1 * sqrt(k) - sqrt(k) / 10 == 0 and sqrt(k) ** 2 - k != 0",
]


def random_number(rng, depth):
    if not depth:
        return rng.choice(["a", "b", "real[b]", rng.choice(CONSTANTS), f"(a * {rng.choice(CONSTANTS)})"])
    x, y = random_number(rng, depth - 1), random_number(rng, rng.randrange(depth))
    divisor = f"(0.1 + abs({y}))"
    return rng.choice(
        [f"({x} {operator} {y})" for operator in "+-*"]
        + [f"({x} {operator} {divisor})" for operator in ("/", "//", "%")]
        + [f"min({x}, {y})", f"({divisor} ** a)", f"(if a > b then {x} else {y})", f"(({x} + {y}) - {y})"]
    )


def rewards_by_state(built):
    """The reward of each action, in each state."""
    rows = map(tuple, built.states.rows.tolist())
    return {row: built.mdp.rewards[built.mdp.choices_of(state)].tolist() for state, row in enumerate(rows)}


@pytest.mark.parametrize("compiled", [False, True])
def test_decisions_at_the_edge(compiled):
    text = "horizon 1\nvar k: 0..5 = 3\n"
    for number, condition in enumerate(TRUE_AT_THREE):
        text += f"let c{number} = {condition}\naction a{number} when c{number} {{ reward c{number} }}\n"
    program = parse_program(text)
    built = build(program, compiled=compiled)
    assert built.mdp.rewards.tolist() == [1] * len(TRUE_AT_THREE)
    assert [name for name, expr in program.labels.items() if not label(expr, built).at_rest[0]] == []


@pytest.mark.parametrize("compiled", [False, True])
def test_fractions_stay_exact_in_lets_and_variables_and_across_draws(compiled):
    body = "let t = k * 0.1; k = t; v[1] += 0.1; if chance(0.5) { v[1] += 0.2 } else { v[1] = v[1] * 3 }"
    body += "; reward t == v[1]; k = k * 10; v[1] = v[1] / t - 1"
    text = f"horizon 1\nvar k: 0..5 = 3\nvar v[0..1]: 0..1 = 0\naction go {{ {body} }}"
    assert rewards_by_state(build(parse_program(text), compiled=compiled)) == {(3, 0, 0): [1]}


def test_where_is_exact():
    program = parse_program("grid 9 x 1\nstart at (0, 0)\ngoal where x * 0.1 == 0.3 or x * 0.1 >= 0.7")
    assert np.flatnonzero(program.grid.places[1].cells.values).tolist() == [3, 7, 8]


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions_against_fractions(seed):
    rng = random.Random(seed)
    numbers = [random_number(rng, 3) for _ in range(3)]
    pairs = [(each, f"({each} + {(c := rng.choice(CONSTANTS))} * b) - b * {c}") for each in numbers]
    pairs += [(numbers[0], numbers[1])]
    conditions = [f"{x} {rng.choice(['<', '<=', '==', '>='])} {y}" for x, y in pairs]
    text = STATE + "".join(f"let c{n} = {each}\naction c{n} {{ reward c{n} }}\n" for n, each in enumerate(conditions))
    text += "".join(f"action n{n} {{ reward clamp({each}, -1e200, 1e200) }}\n" for n, each in enumerate(numbers))
    program = parse_program(text)
    built = build(program, compiled=False)
    amounts = [rule.body[0].amount if rule.body else None for rule in program.rules]
    for row, rewards in rewards_by_state(built).items():
        exact = [Path(program, row, -1).value(each) if each else 0 for each in amounts]
        assert rewards == approx(list(map(float, exact)), rel=2.0**-52, abs=1e-320)
    for name, expr in program.labels.items():
        assert label(expr, built).at_rest.tolist() == [
            Path(program, row, -1).value(expr) for row in built.states.rows.tolist()
        ], name
    if seed < 3:
        assert_identical(built, build(program, compiled=True))


def one_minus_exp(x):
    return 1 - Fraction(Context(60).exp(Decimal(x)))


RARE = {
    "o = if chance(1 - 1e-13 * k) then 1 else 2": Fraction(3, 10**13),
    "o = if chance(1 - 1e-40 * k) then 1 else 2": Fraction(3, 10**40),
    "let p = 1 - 1e-20 * k; let coin = chance(0.5); o = if chance(p) then 1 else 2": Fraction(3, 10**20),
    "o = if chance([1, 1, 1, 1 - 1e-25][k]) then 1 else 2": Fraction(1, 10**25),
    "o = if chance(1 - 1e-30) then 1 else 2": Fraction(1, 10**30),
    "o = draw(1: 1 - 1e-13 * k, 2: else)": Fraction(3, 10**13),
    "o = draw(1: 0.1 * k, 1: 0.7 - 1e-19, 2: else)": Fraction(1, 10**19),
    "o = draw(1: 1 - 1e-10 * k, 2: 1e-15 * k)": Fraction(3, 10**15),
    "o = draw(1: 0.9999999995, 2: 1e-15)": Fraction(1, 10**15),
    "o = 2 - binomial(1, 1 - 1e-21 * k)": Fraction(3, 10**21),
    "o = 1 + (binomial(2, 1 - 1e-21 * k) == 0)": Fraction(9, 10**42),
    "o = 1 + poisson(1e-14 * k, 1)": one_minus_exp("-3e-14"),
    "o = 1 + chance(1 - exp(-1e-15 * k))": one_minus_exp("-3e-15"),
    "o = 2 - chance(exp(-1e-22 * k))": one_minus_exp("-3e-22"),
    "o = 2 - chance(exp(-3e-22))": one_minus_exp("-3e-22"),
    "o = 2 - chance(1 - exp(-10 * k))": 1 - one_minus_exp("-30"),
    "o = 2 - chance(1 - 1e-20 * sqrt(k + 1))": Fraction(2, 10**20),
    "o = 2 - chance((1 - 1e-18) ** k)": 1 - (1 - Fraction(1, 10**18)) ** 3,
    "o = 2 - chance((1 - 1e-25) ** (k * 100000))": Fraction(3, 10**20),
    "o = 2 - chance((1 - 1e-25) ** (k / 2))": Fraction(15, 10**26),
    "o = 2 - chance((1 - 1e-25) ** 300000)": Fraction(3, 10**20),
    "o = draw(1: 0.1 * k, 1: 0.7, 2: else)": 0,
    "o = draw(1: sqrt(k / 10) ** 2, 1: 0.7, 2: else)": 0,
    "o = draw(1: sqrt(0.3) ** 2, 1: 0.7, 2: else)": 0,
    "o = draw(1: exp(-k) * exp(k), 2: else)": 0,
    "o = draw(1: exp(k) / (exp(k) + 1), 1: 1 / (exp(k) + 1), 2: else)": 0,
}


@pytest.mark.parametrize("compiled", [False, True])
def test_small_probabilities(compiled):
    text = "var k: 0..5 = 3\nvar o: 0..2 = 0\nterminal when o > 0\n"
    built = build(
        parse_program(text + "".join(f"action a{n} {{ {body} }}\n" for n, body in enumerate(RARE))), compiled=compiled
    )
    mdp = built.mdp
    fails = mdp.probabilities * (built.states.rows[mdp.successors, 1] == 2)
    found = {body: fails[mdp.outcomes_of(choice)].sum() for choice, body in enumerate(RARE)}
    assert found == approx({body: float(chance) for body, chance in RARE.items()}, rel=ULPS, abs=0)


def test_the_rest_of_a_slip_is_accurate():
    mdp = build(
        parse_program("grid 2 x 1\nmoves right\nslip 1 - 1e-20 * (x + 1) in place\nstart at (0, 0)\ngoal at (1, 0)")
    ).mdp
    assert sorted(mdp.probabilities) == approx([1e-20, 1], rel=ULPS, abs=0)


def test_an_outcome_too_rare_for_a_float_stays_possible():
    body = "a = chance(1e-200) and chance(1e-200); b = chance(1e-200 * k * 1e-200); c = chance(exp(-900 * k))"
    text = "var k: 1..2 = 1\nvar n: 0..1 = 0\nterminal when n == 1\n" + "".join(
        f"var {v}: bool = false\n" for v in "abc"
    )
    mdp = build(parse_program(f"{text}action go {{ {body}; n = 1 }}")).mdp
    assert (len(mdp.probabilities), mdp.probabilities.min() > 0) == (8, True)


@pytest.mark.parametrize("k", ["k", "1"])
@pytest.mark.parametrize(
    "number",
    [
        "exp(-800 * @) / (exp(-800) + exp(-900 * @))",
        "log(exp(-800 * @))",
        "0.5 ** (20000 * @) / 0.5 ** (19999 * @)",
        "log(0.5 ** (2000 * @))",
        "(0.5 ** (2000 * @)) ** 0.001",
        "1e200 * sqrt(2e-400 * @)",
        "(2e200 * k * 1e200) ** -0.001",
        "log([exp(-800), exp(-900)][@])",
    ],
)
def test_what_underflowed_cannot_be_brought_back(number, k):
    number = number.replace("@", k)
    with pytest.raises(SpecError, match=r"division by zero|not defined"):
        build(parse_program(f"horizon 1\nvar k: 1..2 = 1\nreward {number}"))
    program = parse_program(f"horizon 1\nvar k: 1..2 = 1\nlet big = k > 0 and {number} > 0.7")
    with pytest.raises(SpecError, match=r"division by zero|not defined"):
        label(program.labels["big"], build(program))


def test_underflow_is_not_magnified():
    mdp = build(parse_program("horizon 1\nvar k: 1..2 = 1\nreward exp(-2000 * k) / exp(-680 * k)")).mdp
    assert mdp.rewards.tolist() == approx([0], abs=1e-280)


@pytest.mark.parametrize(
    "number",
    [
        "k * 0.1 - 0.3",
        "floor(k / 2)",
        "3 * exp(-k * k) * exp(-k) / 1e20",
        "0.1 * sqrt(k) - 0.1 * sqrt(k)",
        "2 * (sqrt(k) + log(k + 1))",
        "1 - 0.99 ** k",
    ],
)
def test_common_arithmetic_stays_in_compiled_code(number, monkeypatch):
    from mdplang.dynamics.run import native

    program = parse_program(f"horizon 1\nvar k: 0..999 = 0\naction go {{ k = (k + 1) % 1000; reward {number} }}")
    monkeypatch.setattr(native, "interpret", None)
    assert_identical(build(program, compiled=True), build(program, compiled=False))


def test_a_sweep_over_fractions_leaves_the_source_as_it_is():
    text = (
        "param h = 0.1\nhorizon 1\nvar k: 0..999 = 3\naction go when k * h < 7 { k = floor(k * h) + chance(1 - h / k) }"
    )
    values = [0.1, 0.1 + 0.2, 1e-30, 2.0, Fraction(1, 3), -0.5]
    assert len({Dynamics(parse_program(text, {"h": h})).code.source for h in values}) == 1


DICE = " ".join(["uniform(1, 6)"] * 9).replace(") ", ") OP ")


@pytest.mark.parametrize(
    ("number", "mean"),
    [
        ("sum(uniform(1, 6) for i in 1..9)", 31.5),
        ("sum(0.1 * uniform(1, 6) for i in 1..9)", 3.15),
        ("sum(if chance(0.5) then uniform(1, 3) else 0 for i in 1..9)", 9),
        (DICE.replace("OP", "+"), 31.5),
        (DICE.replace("OP", "-"), -24.5),
        (f"max({DICE.replace('OP', ',')})", 6 - sum((face / 6) ** 9 for face in range(6))),
        (f"min({DICE.replace('OP', ',')})", sum((face / 6) ** 9 for face in range(1, 7))),
        ("any(uniform(1, 6) == 6 for i in 1..9)", 1 - (5 / 6) ** 9),
        ("all(uniform(1, 6) + uniform(1, 6) > 2 for i in 1..9)", (35 / 36) ** 9),
    ],
)
def test_equal_partial_results_merge(number, mean):
    with limits_moved(outcomes=3000):
        mdp = build(parse_program(f"horizon 1\naction roll {{ reward {number} }}"), compiled=False).mdp
    assert mdp.rewards.tolist() == approx([mean], rel=1e-13)

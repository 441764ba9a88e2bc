"""Named distributions and trigonometry, against SciPy and closed forms."""

import math
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mdplang
from mdplang.diagnostics import SpecError
from mdplang.dynamics import Dynamics, build
from mdplang.dynamics.generative import StepFunctionModel
from mdplang.language import parse_program


def drawing(expression):
    """`k` is 1, but only the step knows it."""
    return parse_program(f"discount 0.9\nvar n: int = 0\nvar k: -5..5 = 1\naction go {{ n = {expression} }}")


def outcomes(expression):
    return {row[0]: chance for row, chance in Dynamics(drawing(expression)).outcomes((0, 1), 0).items()}


def cells(law, low, high, sign=1):
    edges = [-np.inf, *(np.arange(low, high) + 0.5), np.inf]
    below, above = law.cdf(edges), law.sf(edges)
    chances = np.where(below[1:] < 0.5, np.diff(below), -np.diff(above))
    return {sign * value: chance for value, chance in enumerate(chances, low) if chance > 1e-290}


CONTINUOUS = "normal(2, 1)", "lognormal(0, 1)", "gamma(2, 1)", "weibull(2, 1)", "beta(2, 3)"
LAWS = [
    ("rounded(normal(20 * k, 4), 0, 40)", stats.norm(20, 4), 0, 40),
    ("rounded(normal(-0.3, 0.2 * k), -5, 5)", stats.norm(-0.3, 0.2), -5, 5),
    ("rounded(3 - normal(1, 2) * k / 2, -9, 9)", stats.norm(2.5, 1), -9, 9),
    ("rounded(lognormal(log(20), 0.5 * k), -3, 90)", stats.lognorm(0.5, scale=20), -3, 90),
    ("rounded(exponential(3 * k), 0, 200)", stats.expon(scale=3), 0, 200),
    ("rounded(2.5 + exponential(3) * k, 0, 30)", stats.expon(2.5, 3), 0, 30),
    ("rounded(gamma(2.5 * k, 3), 2, 150)", stats.gamma(2.5, scale=3), 2, 150),
    ("rounded(gamma(0.01, 30), 0, 150)", stats.gamma(0.01, scale=30), 0, 150),
    ("rounded(gamma(2000, 0.01), 0, 40)", stats.gamma(2000, scale=0.01), 0, 40),
    ("rounded(weibull(1.7, 9 * k), 0, 60)", stats.weibull_min(1.7, scale=9), 0, 60),
    ("rounded(beta(2, 5 * k), 0, 1)", stats.beta(2, 5), 0, 1),
    ("rounded(100 * beta(0.5, 0.3), -9, 120)", stats.beta(0.5, 0.3, scale=100), -9, 120),
    ("rounded(40 * k * beta(300, 70) - 7, -9, 120)", stats.beta(300, 70, -7, 40), -9, 120),
    ("rounded(between(0.2, 6.75 * k), 0, 9)", stats.uniform(0.2, 6.55), 0, 9),
    ("rounded(between(-4, 12), 0, 9)", stats.uniform(-4, 16), 0, 9),
    ("rounded(between(0.5, 2.5), 0, 9)", stats.uniform(0.5, 2), 0, 9),
    ("rounded(max(2, min(normal(5, 3), 7.4 * k)), 0, 9)", stats.norm(5, 3), 2, 7),
    ("rounded(if k > 0 then gamma(3, 1) else normal(0, 1), 0, 9)", stats.gamma(3), 0, 9),
    ("geometric(0.3 * k, 12)", stats.geom(0.3, -1), 0, 12),
    ("geometric(1e-9, 3)", stats.geom(1e-9, -1), 0, 3),
    ("negative_binomial(6 * k, 2.5, 80)", stats.nbinom(2.5, 2.5 / 8.5), 0, 80),
    ("negative_binomial(4, 0.05, 300)", stats.nbinom(0.05, 0.05 / 4.05), 0, 300),
    ("negative_binomial(500, 1000, 900)", stats.nbinom(1000, 2 / 3), 0, 900),
]


@pytest.mark.parametrize(("expression", "law", "low", "high"), LAWS, ids=[each[0] for each in LAWS])
def test_outcomes_and_samples_follow_the_law(expression, law, low, high):
    found, expected = outcomes(expression), cells(law, low, high)
    assert {value: each for value, each in found.items() if each > 1e-290} == approx(expected, rel=1e-10, abs=0)
    model, rng = StepFunctionModel(drawing(expression), compiled=False), np.random.default_rng(0)
    drawn = np.array([model.step((0, 1), 0, rng)[0][0] for _ in range(400)])
    assert set(drawn) <= found.keys()
    assert max(abs((drawn <= value).mean() - law.cdf(value + 0.5)) for value in range(min(found), max(found))) < 0.09


@pytest.mark.parametrize("scale", ["-2", "-2 * k"])
def test_a_negative_scale_mirrors_the_draw(scale):
    expected = cells(stats.gamma(3, -4, 2), -9, 20, sign=-1)
    assert outcomes(f"rounded(4 + {scale} * gamma(3, 1), -20, 9)") == approx(expected, rel=1e-11)
    assert outcomes(f"rounded({scale} * max(1, between(0, 2)), -9, 9)") == approx({-2: 5 / 8, -3: 1 / 4, -4: 1 / 8})


def test_a_shift_loses_no_digits_however_large_or_close_to_an_edge():
    far = outcomes("rounded(normal(1e9 + 0.3 * k, 1), 1e9 - 5, 1e9 + 5) - 10 ** 9")
    assert far == approx(cells(stats.norm(0.3), -5, 5), rel=1e-12, abs=0)
    assert outcomes("rounded(normal(0.5 + 1e-13 * k, 1e-13), 0, 1)")[0] == approx(stats.norm.cdf(-1), rel=1e-14)
    assert outcomes("rounded(0.5 - 1e-20 + gamma(0.1, k), 0, 1)")[0] == approx(stats.gamma(0.1).cdf(1e-20), rel=1e-12)


def test_a_long_geometric_draw_gathers_no_rounding():
    last = outcomes("geometric(1e-9 * k, 5000)")[5000]
    assert last == approx(float((1 - Fraction(1, 10**9)) ** 5000), rel=4e-15, abs=0)


def test_a_mixture_of_continuous_draws():
    first, second = cells(stats.norm(2, 1), 0, 9), cells(stats.expon(scale=4), 0, 9)
    expected = {value: 0.25 * first[value] + 0.75 * second[value] for value in range(10)}
    assert outcomes("rounded(draw(normal(2, 1): 0.25, exponential(4): else), 0, 9)") == approx(expected)


def test_a_large_size_comes_close_to_poisson():
    assert outcomes("negative_binomial(4, 1e9, 12)") == approx(cells(stats.poisson(4), 0, 12), rel=1e-7)


@pytest.mark.parametrize(
    ("expression", "possible"),
    [
        ("rounded(normal(0, 0.001), -2, 2)", range(-2, 3)),  # however rare
        ("rounded(normal(-2.5, 1 - k), -9, 9)", [-3]),
        ("rounded(lognormal(2, 1 - k), 0, 9)", [7]),
        ("rounded(exponential(0), -3, 3)", [0]),
        ("rounded(between(1.5, 1.5 * k), 0, 9)", [2]),
        ("rounded(between(20, 30), 0, 9)", [9]),
        ("rounded(0.5 + weibull(2, 1), -3, 3)", [1, 2, 3]),
        ("rounded(2.5 * beta(2, 2), -3, 9)", [0, 1, 2]),
        ("rounded(7.5 * k, 0, 9)", [8]),
        ("geometric(k, 5)", [0]),
        ("geometric(1 - k, 5)", [5]),
        ("negative_binomial(1 - k, 2, 5)", [0]),
    ],
)
def test_only_what_can_happen_is_an_outcome(expression, possible):
    assert sorted(outcomes(expression)) == list(possible)


def test_geometric_and_between_are_exact_fractions():
    text = """horizon 1
    var n: 0..9 = 0
    action a { n = geometric(1 / 3, 2) }
    action b { n = rounded(between(0, 1.2), 0, 9) }"""
    found = build(parse_program(text), exact=True).exact_probabilities[:5]
    assert list(found) == [Fraction(1, 3), Fraction(2, 9), Fraction(4, 9), Fraction(5, 12), Fraction(7, 12)]


def test_a_range_too_wide_to_list_is_sampled():
    model = StepFunctionModel(drawing("rounded(gamma(2, 1e9), 0, 10 ** 15)"), compiled=False)
    rng = np.random.default_rng(0)
    assert (
        stats.kstest([model.step((0, 1), 0, rng)[0][0] for _ in range(200)], stats.gamma(2, scale=1e9).cdf)[1] > 0.001
    )


def test_draws_that_differ_from_state_to_state_are_not_mistaken_for_each_other():
    program = parse_program(
        """horizon 1
        var k: 1..1500 = 1
        start { k = uniform(1, 1500) }
        action go {
          reward poisson(k / 1000, 2) + 10 * rounded(normal(k / 1000, 1), 0, 1)
          reward 100 * rounded(gamma(2, 1), 0, 1 + k % 2) + sin(k) + cos(k) + tan(k) + tanh(-k) + atan2(k, -3)
        }
        """
    )
    for compiled in (False, True):
        built = build(program, compiled=compiled)
        k = built.states.rows[:, 0]
        poisson, gamma = stats.poisson(k / 1000), stats.gamma(2)
        expected = poisson.sf(0) + poisson.sf(1) + 10 * stats.norm(k / 1000).sf(0.5)
        expected += np.sin(k := k.astype(float)) + np.cos(k) + np.tan(k) - np.tanh(k) + np.arctan2(k, -3)
        assert built.mdp.rewards == approx(expected + 100 * (gamma.sf(0.5) + k % 2 * gamma.sf(1.5)), rel=1e-12)


def test_a_seed_gives_the_same_draws_compiled_or_not():
    draws = "geometric(0.3, 9)", "negative_binomial(6, 2, 80)", *(f"rounded(9 * {law}, 0, 50)" for law in CONTINUOUS)

    def run(compiled):
        model, rng = StepFunctionModel(drawing(" + ".join(draws)), compiled=compiled), np.random.default_rng(1)
        return [model.step((0, 1), 0, rng) for _ in range(200)]

    assert run(True) == run(False)


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("normal(20, 4)", "`normal` is continuous"),
        ("round(gamma(2, 1))", "`gamma` is continuous"),
        ("rounded(normal(0, 1) + normal(0, 1), 0, 9)", "cannot work out the distribution"),
        ("rounded(1 / gamma(2, 1), 0, 9)", "cannot work out the distribution"),
        ("rounded(normal(normal(0, 1), 1), 0, 9)", "cannot work out the distribution"),
        ("rounded(normal(0, -k), 0, 9)", "the `sd` of `normal` is -1"),
        ("rounded(beta(0, 1), 0, 9)", "the `a` of `beta` is 0"),
        ("rounded(between(2, k), 0, 9)", r"between\(2, 1\) has no values"),
        ("rounded(normal(0, 1), 9, k)", "cannot run from 9 to 1"),
        ("rounded(normal(0, 1), 0, 2.5)", "cannot run from 0 to 2.5"),
        ("geometric(1.5 * k, 3)", "1.5 is not a probability"),
        ("negative_binomial(3, 0, 9)", "the `size` of `negative_binomial` is 0"),
        ("negative_binomial(3, 1, -k)", "the cap of `negative_binomial` is -1"),
        ("floor(tan(k * pi / 2))", r"tan\(1.5707\d*\) is not defined"),
        ("floor(sin(k * 1e-200 * 1e-200))", "not defined in floating point"),
        ("floor(sin(k * 1e20))", "is too large"),
    ],
)
def test_faults_are_named(expression, message):
    with pytest.raises(SpecError, match=message):
        outcomes(expression)


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("sin(k * 2)", math.sin(2)),
        ("cos(-k * 2)", math.cos(2)),
        ("tan(k)", math.tan(1)),
        ("tanh(k / 2) + tanh(-3 * k)", math.tanh(0.5) - math.tanh(3)),
        ("atan2(k, -2)", math.atan2(1, -2)),
        ("atan2(1 - k, -1)", math.pi),
        ("1e20 * (1 - cos(k * 1e-10))", 0.5),
        ("exp(60) * (1 + tanh(-30 * k))", 2),
        ("sin(k * pi)", 0),
        ("round(10 * cos(k * pi / 3))", 5),
    ],
)
def test_trigonometry_is_the_same_in_constants_steps_and_formulas(expression, expected):
    for definition in ("param k = 1", "var k: -1..1 = 1"):
        text = f"horizon 1\n{definition}\naction go {{ reward {expression} }}\n"
        solution = mdplang.loads(f"{text}measure near: abs({expression} - {expected}) < 1e-9").solve()
        assert solution.value == approx(expected, rel=1e-12, abs=0)
        assert solution.measures["near"].probability == 1

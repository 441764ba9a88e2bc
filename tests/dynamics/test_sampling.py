from collections import Counter

import numpy as np
import pytest
from pytest import approx
from scipy import stats

from mdplang.dynamics import RESTART, Dynamics
from mdplang.dynamics.generative import StepFunctionModel
from mdplang.language import parse_program
from tests.dynamics.random_specs import random_spec


def drawing(expression):
    return parse_program(f"discount 0.9\nvar n: 0..10 ** 18 = 0\naction go {{ n = {expression} }}")


@pytest.mark.parametrize(
    ("expression", "chances"),
    [
        ("binomial(2000, 0.3)", stats.binom.pmf(range(2001), 2000, 0.3)),
        ("poisson(4, 6)", [*stats.poisson.pmf(range(6), 4), stats.poisson.sf(5, 4)]),
        ("poisson(900, 1000)", [*stats.poisson.pmf(range(1000), 900), stats.poisson.sf(999, 900)]),
        ("poisson(1e6, 2)", [0, 0, 1]),
        ("uniform(0, 6)", [1 / 7] * 7),
    ],
)
def test_distributions(expression, chances):
    outcomes = Dynamics(drawing(expression)).outcomes((0,), 0)
    assert [outcomes[(value,)] for value in range(len(chances))] == approx(chances, rel=1e-9, abs=1e-250)
    assert min(outcomes.values()) > 0  # what can happen stays possible, however rare


@pytest.mark.parametrize(
    ("expression", "law"),
    [
        ("binomial(20000, 0.3)", stats.binom(20000, 0.3)),
        ("poisson(900, 10 ** 15)", stats.poisson(900)),
        ("uniform(0, 10 ** 18)", stats.uniform(0, 1e18)),
    ],
)
def test_draws_too_wide_to_list_are_sampled(expression, law):
    simulator, rng = StepFunctionModel(drawing(expression), compiled=False), np.random.default_rng(0)
    values = [float(simulator.step((0,), 0, rng)[0][0]) for _ in range(200)]
    assert stats.kstest(values, law.cdf).pvalue > 0.001


@pytest.mark.parametrize("seed", range(6))
def test_samples_follow_the_listed_outcomes(seed):
    dynamics, rng, count = Dynamics(parse_program(random_spec(seed))), np.random.default_rng(seed), 600
    model = StepFunctionModel(dynamics.program, compiled=False)
    row, _ = model.step((), RESTART, rng)
    assert row in dynamics.starts()
    steps = [model.step(row, 0, rng)[0] for _ in range(count)]
    seen, outcomes = Counter(steps), dynamics.outcomes(row, 0)
    assert seen.keys() <= outcomes.keys()
    assert {each: seen[each] / count for each in outcomes} == approx(outcomes, abs=0.07)


def test_draws_in_a_row_cost_their_sum_and_not_their_product():
    outcomes = Dynamics(drawing("sum(chance(0.5) for i in 1..60)")).outcomes((0,), 0)
    assert [outcomes[(heads,)] for heads in range(61)] == approx(stats.binom.pmf(range(61), 60, 0.5), rel=1e-9)


def test_a_seed_gives_the_same_run_compiled_or_not():
    def run(compiled):
        simulator, rng = StepFunctionModel(parse_program(random_spec(3)), compiled=compiled), np.random.default_rng(1)
        row, steps = (), []
        for time in range(500):
            row, paid = simulator.step(row, 0 if time % 10 else RESTART, rng)
            steps.append((row, paid, simulator.observe(row)))
        return steps

    assert run(True) == run(False)

from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from mdplang.diagnostics import SpecError
from mdplang.dynamics import build
from mdplang.language import parse_program, read_program
from tests.dynamics.oracle import Refused, enumerate_model
from tests.dynamics.random_specs import random_spec

CASES = Path(__file__).parents[1] / "cases"


def nearly(expected):
    """Each probability relative to its own size. A reward's outcomes may cancel."""
    if isinstance(expected, dict):
        return approx({key: float(value) for key, value in expected.items()}, rel=1e-13, abs=0)
    return approx(float(expected), rel=1e-9, abs=1e-12)


def assert_matches(built, start, table, same=nearly):
    mdp, rows = built.mdp, list(map(tuple, built.states.rows.tolist()))
    probabilities, rewards = built.exact_probabilities or mdp.probabilities, built.exact_rewards or mdp.rewards
    assert sorted(rows) == sorted(table)
    weights = built.exact_start or mdp.start
    assert {row: weight for row, weight in zip(rows, weights, strict=True) if weight} == same(start)
    for state, row in enumerate(rows):
        assert mdp.actions[mdp.choices_of(state)].tolist() == list(table[row])
        for choice in mdp.choices_of(state):
            successors, paid = table[row][mdp.actions[choice]]
            outcomes = mdp.outcomes_of(choice)
            found = zip(mdp.successors[outcomes], probabilities[outcomes], strict=True)
            assert {rows[successor]: probability for successor, probability in found} == same(successors)
            assert rewards[choice] == same(paid[None])
            assert [amounts[choice] for amounts in mdp.costs.values()] == approx(
                [float(paid[name]) for name in mdp.costs]
            )


def check_random(seed, careless=False, compiled=False):
    """Whether the spec has a model."""
    try:
        program = parse_program(random_spec(seed, careless=careless))
    except SpecError:
        assert careless
        return False
    try:
        expected = enumerate_model(program)
    except Refused:
        with pytest.raises(SpecError) as caught:
            build(program, compiled=compiled)
        assert caught.value.diagnostics[0].span is not None
        return False
    assert_matches(build(program, compiled=compiled), *expected)
    return True


@pytest.mark.parametrize("seed", range(30))
def test_random_specs(seed):
    assert check_random(seed)


def test_careless_specs_fail_when_the_oracle_does():
    assert {check_random(seed, careless=True) for seed in range(40)} == {True, False}


@pytest.mark.parametrize("seed", range(8))
def test_exact_models_hold_the_very_fractions(seed):
    program = parse_program(random_spec(seed, exact=True))
    assert_matches(build(program, exact=True), *enumerate_model(program, Fraction), same=lambda number: number)


@pytest.mark.parametrize("name", ["basics/flags", "basics/forest", "published/aima_4x3", "published/frozen_lake_4x4"])
def test_cases(name):
    program = read_program(CASES / f"{name}.mdp")
    assert_matches(build(program, compiled=False), *enumerate_model(program))


def assert_identical(first, second):
    np.testing.assert_array_equal(first.states.rows, second.states.rows)
    np.testing.assert_array_equal(first.paid, second.paid)
    for name in ("first_choice", "first_outcome", "successors", "probabilities", "rewards", "actions", "start"):
        np.testing.assert_array_equal(getattr(first.mdp, name), getattr(second.mdp, name), name, strict=True)
    np.testing.assert_equal(first.mdp.costs, second.mdp.costs)


@pytest.mark.parametrize("seed", [3, 4])
def test_numba_gives_the_same_bits(seed):
    program = parse_program(random_spec(seed))
    assert_identical(build(program, compiled=False), build(program, compiled=True))

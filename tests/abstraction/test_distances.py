"""Bisimilarity distances against fixed-point iteration with POT, and the laws that they obey."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.abstraction import ExactModel, disjoint_union, distances, exact_distances
from tests.abstraction.examples import plain_distances, plain_values, random_table
from tests.models import mdp_from_dict

SEEDS = range(12)


@pytest.mark.parametrize("seed", SEEDS)
def test_distances_are_the_fixed_point_and_a_pseudometric_that_bounds_values(seed):
    mdp = mdp_from_dict(random_table(seed, all_actions=seed % 2), discount=0.5)
    table = distances(mdp).matrix()
    assert table == approx(plain_distances(mdp, 0.5), abs=1e-8)
    if seed % 2:  # otherwise a terminal state can be near two states that differ in their actions
        assert (table[:, None, :] <= table[:, :, None] + table[None, :, :] + 1e-8).all()
    values = plain_values(mdp)[0]
    assert (np.abs(values[:, None] - values) <= table + 1e-8).all()
    assert distances(mdp, [(0, 1)]).values == approx([table[0, 1]], abs=1e-8)


@pytest.mark.parametrize("seed", SEEDS)
def test_exact_and_float_distances_agree(seed):
    table = random_table(seed)
    choices = [table[state][action] for state in range(len(table)) for action in sorted(table[state])]
    chances = [Fraction(chance) for _, outcomes in choices for chance in outcomes.values()]
    mdp = mdp_from_dict(table)
    found = exact_distances(ExactModel(mdp, chances, [Fraction(reward) for reward, _ in choices], Fraction(1)))
    assert [float(each) for each in found.exact] == approx(distances(mdp, None, 0.9).values, abs=1e-8)


@pytest.mark.parametrize("unit", [1e-13, 1e-9])
@pytest.mark.parametrize("seed", range(3))
def test_small_rewards_give_small_distances_with_all_their_digits(seed, unit):
    mdp = mdp_from_dict(random_table(seed), discount=0.5)
    found = distances(replace(mdp, rewards=mdp.rewards * unit))
    assert found.matrix() / unit == approx(plain_distances(mdp, 0.5), abs=1e-8)
    assert found.error < 1e-8 * unit


def test_exact_distances_take_the_specs_exact_discount_by_default():
    model = mdplang.loads("var n: 0..1 = 0\nstart { n = uniform(0, 1) }\naction stay { reward n }\ndiscount 1 / 3")
    assert [model.distance(0, 1, discount, exact=True) for discount in (None, 0.1)] == [Fraction(3, 2), Fraction(10, 9)]


def test_a_trace_shows_a_tiny_move():
    table = {0: {"a": (0, {2: 1.0, 3: 1e-18})}, 1: {"a": (0, {2: 1.0, 4: 1e-18})}}
    table |= {state: {"a": (state, {state: 1.0})} for state in (2, 3, 4)}
    couplings = []
    distances(mdp_from_dict(table), [(0, 1)], trace=couplings.append)
    assert couplings[0].moves == ((2, 2, 1.0), (3, 4, 1e-18))


def test_a_model_is_at_no_distance_from_its_copy():
    mdp = mdp_from_dict(random_table(3))
    twins = [(state, state + mdp.state_count) for state in range(mdp.state_count)]
    assert distances(disjoint_union(mdp, mdp), twins).values == approx(0, abs=1e-9)


def test_an_estimate_cuts_the_search_short():
    model = mdplang.loads("var n: 0..9 = 0\naction on { n = min(n + 1, 9); reward n }\ndiscount 0.5")
    found = model.distances([("n=0", "n=1")], estimates={("n=1", "n=2"): 10})
    assert (found.values[0], found.explored) == (approx(1 + 0.5 * 10), 1)


@pytest.mark.parametrize("line", ["clusters 6 by distance", "minimize within 0.45"])
def test_the_loss_of_a_lifted_policy_is_measured_and_within_any_bound(line):
    text = "grid 5 x 4\nslip 0.6\nstart at (0, 0)\ngoal at (4, 3)\nreward -1 - x / 20\ndiscount 0.8\n"
    solution = mdplang.loads(text + line).solve()
    small = solution.abstraction
    assert solution.value == approx(mdplang.loads(text).solve().value)
    assert small.blocks < 20
    assert small.loss == approx(solution.value - solution.model.solve(refine=False).value, abs=1e-6)
    assert small.method != "distance" or small.loss <= small.loss_bound

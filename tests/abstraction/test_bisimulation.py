from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.abstraction import minimize
from mdplang.mdp import Label
from tests.abstraction.examples import plain_classes, plain_values, random_table, slip_grid, with_copies
from tests.models import mdp_from_dict


@pytest.mark.parametrize("seed", range(60))
def test_blocks_are_those_of_exact_rounds(seed):
    table = with_copies(random_table(seed), seed)
    marked = {1} if seed % 3 == 0 else set()
    label = Label(np.array([state in marked for state in table]))
    assert minimize(mdp_from_dict(table), [label]).block_of_state.tolist() == plain_classes(table, marked)


@pytest.mark.parametrize("seed", range(20))
def test_lifted_policy_and_values_are_optimal(seed):
    mdp = mdp_from_dict(with_copies(random_table(seed), seed), discount=0.9)
    quotient = minimize(mdp)
    values, policy = plain_values(quotient.mdp)
    best = plain_values(mdp)[0]
    assert quotient.lift_values(values) == approx(best, abs=1e-9)
    assert plain_values(mdp, quotient.lift_policy(policy))[0] == approx(best, abs=1e-9)


@pytest.mark.parametrize("seed", range(10))
def test_quotient_keeps_the_best_chance_of_reaching_a_label(seed):
    def chances(mdp, label):
        entering = mdp.transitions @ label.at_rest.astype(float)
        return plain_values(replace(mdp, rewards=entering).restrict(~label.by_choice(mdp)), sweeps=12)[0]

    table = random_table(seed)
    mdp = mdp_from_dict(with_copies(table, seed))
    label = Label(np.arange(mdp.state_count) % len(table) == 1)
    quotient = minimize(mdp, [label])
    assert quotient.lift_values(chances(quotient.mdp, quotient.labels[0])) == approx(chances(mdp, label))


@pytest.mark.parametrize("side", [9, 101])
def test_mirror_images_merge(side):
    half = side // 2 + 1
    assert minimize(slip_grid(side, side * side // 2)).mdp.state_count == half * (half + 1) // 2


def merges(first, second, **options):
    table = {0: {"a": first}, 1: {"a": second}, 2: {}, 3: {}, 4: {"a": (7, {2: 1.0})}}
    blocks = minimize(mdp_from_dict(table), **options).block_of_state
    return blocks[0] == blocks[1]


def test_rounding_keeps_no_states_apart():
    assert merges((0.1 + 0.2, {2: 0.1, 3: 0.2, 4: 0.7}), (0.3, {2: 0.3, 4: 0.7}))
    assert merges((1.001 - 1, {2: 1.0}), (0.001, {2: 1.0}))
    text = """
        var n: 0..1 = 0
        start { n = uniform(0, 1) }
        discount 0.5
        action bet { if chance(0.3) { reward 0.7 * n } else { reward -0.3 * n } }
        action add { reward 0.1 * n; reward 0.2 * n; reward -0.3 * n }
    """
    assert mdplang.loads(text).minimize().mdp.state_count == 1


@pytest.mark.parametrize(("first", "second"), [(0, 1e-13), (1e-13, 2e-13), (-1e-15, 1e-15), (1e-9, 1.0001e-9)])
def test_a_large_reward_hides_no_small_one(first, second):
    table = {0: {"a": (first, {2: 1.0})}, 1: {"a": (second, {2: 1.0})}, 2: {"a": (-1e9, {2: 1.0})}}
    mdp = mdp_from_dict(table)
    as_costs = replace(mdp, rewards=np.zeros(3), costs={"risk": mdp.rewards})
    assert [minimize(each).mdp.state_count for each in (mdp, as_costs)] == [3, 3]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((0, {2: 0.5, 4: 0.5}), (0, {2: 0.5 + 1e-12, 4: 0.5 - 1e-12})),
        ((0, {2: 1e-30, 4: 1.0}), (0, {4: 1.0})),
        ((0, {2: 1.0, 4: 1e-30}), (0, {2: 1.0, 4: 2e-30})),
        ((1, {2: 1.0}), (1 + 1e-12, {2: 1.0})),
        ((0, {2: 1.0}), (1e-13, {2: 1.0})),
    ],
)
def test_small_differences_keep_states_apart(first, second):
    assert not merges(first, second)


def test_costs_and_labels_on_actions_keep_states_apart():
    mdp = mdp_from_dict({0: {"a": (0, {2: 1})}, 1: {"b": (0, {2: 1})}, 2: {}})
    assert minimize(mdp).mdp.state_count == 2
    assert minimize(replace(mdp, costs={"fuel": np.array([1.0, 2.0])})).mdp.state_count == 3
    assert minimize(mdp, [Label(np.zeros(3, bool), np.array([True, False]))]).mdp.state_count == 3


def test_model_that_ends_at_once():
    quotient = minimize(mdp_from_dict({0: {}}))
    assert quotient.lift_policy(np.array([-1], np.int32)).tolist() == [-1]


def test_within_includes_its_end():
    assert merges((1, {2: 0.5, 4: 0.5}), (1.05, {2: 0.55, 4: 0.45}), within=0.05)
    assert not merges((1, {2: 0.5, 4: 0.5}), (1, {2: 0.56, 4: 0.44}), within=0.05)
    assert not merges((1, {2: 1}), (1.06, {2: 1}), within=0.05)


@pytest.mark.parametrize("seed", range(20))
def test_within_bounds_every_difference_inside_a_block(seed):
    rng = np.random.default_rng(seed)
    mdp = mdp_from_dict(with_copies(random_table(seed), seed, copies=5))
    shaken = mdp.probabilities * rng.uniform(0.9, 1.1, len(mdp.probabilities))
    shaken /= np.repeat(np.add.reduceat(shaken, mdp.first_outcome[:-1]), np.diff(mdp.first_outcome))
    mdp = replace(mdp, probabilities=shaken, rewards=mdp.rewards + rng.uniform(0, 0.05, mdp.choice_count))
    quotient = minimize(mdp, within=0.15)
    assert not quotient.exact
    assert quotient.mdp.state_count < minimize(mdp).mdp.state_count
    effects = np.column_stack(
        [mdp.rewards, mdp.transitions @ np.eye(quotient.mdp.state_count)[quotient.block_of_state]]
    )
    for small, block in enumerate(quotient.mdp.owners):
        matched = quotient.small_choice == small
        assert set(mdp.owners[matched]) == set(quotient.classes()[block])
        assert np.ptp(effects[matched], axis=0).max() <= 0.15 + 1e-9

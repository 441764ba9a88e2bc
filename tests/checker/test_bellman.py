"""The Bellman inequalities must refuse wrong vectors and wrong policies."""

from dataclasses import replace

import numpy as np
import pytest

from mdplang.checker.bellman import BellmanBound, proven_lower, proven_upper
from mdplang.checker.elimination import Elimination, EliminationBound
from mdplang.solve import optimise
from tests.models import mdp_from_dict
from tests.solve.worlds import open_grid

WAIT_OR_GO = {0: {"go": (-1, {1: 1.0}), "wait": (0, {0: 1.0})}, 1: {}}


def is_upper_bound(mdp, final, values):
    return np.isfinite(proven_upper(BellmanBound(mdp, values), mdp, final)).all()


def is_lower_bound(mdp, final, values, policy):
    return np.isfinite(proven_lower(BellmanBound(mdp, values, policy), mdp, final)).all()


@pytest.fixture(params=[1.0, 0.9])
def solved(request):
    mdp = open_grid(6, discount=request.param)
    return mdp, np.zeros(mdp.state_count), optimise(mdp, 1e-9)


def test_true_bounds_pass(solved):
    mdp, final, best = solved
    assert is_upper_bound(mdp, final, best.upper)
    assert is_lower_bound(mdp, final, best.lower, best.policy)


@pytest.mark.parametrize("error", [1e-6, 1.0, np.inf, np.nan])
def test_a_vector_that_is_wrong_in_any_one_state_is_refused(solved, error):
    mdp, final, best = solved
    for state in range(mdp.state_count):
        wrong = np.where(np.arange(mdp.state_count) == state, error, 0.0)
        assert not is_upper_bound(mdp, final, best.upper - wrong)
        assert not is_lower_bound(mdp, final, best.lower + wrong, best.policy)


def test_a_policy_that_is_wrong_in_any_one_state_is_refused(solved):
    mdp, final, best = solved
    for state in np.flatnonzero(~mdp.terminal):
        away = mdp.first_choice[state]  # up, and the goal is at the bottom
        for choice in (away, -1, (away + 7) % mdp.choice_count):
            policy = best.policy.copy()
            policy[state] = choice
            assert not is_lower_bound(mdp, final, best.lower, policy)


def test_a_policy_that_never_ends_proves_nothing():
    assert not is_lower_bound(mdp_from_dict(WAIT_OR_GO), np.zeros(2), np.zeros(2), np.array([1, -1], np.int32))


def test_a_bound_that_only_rounding_meets_is_refused():
    mdp = mdp_from_dict({0: {"go": (0.1, {1: 1.0})}, 1: {"go": (0.7, {2: 1.0})}, 2: {}})
    assert not is_upper_bound(mdp, np.zeros(3), np.array([0.1 + 0.7, 0.7, 0]))  # which is just below 0.8


def test_a_true_bound_proves_nothing_about_another_model(solved):
    mdp, final, best = solved
    richer = replace(mdp, rewards=mdp.rewards + 0.5)
    assert np.isinf(proven_upper(best.upper_proof, richer, final)[~mdp.terminal]).all()
    assert np.isinf(proven_upper(best.lower_proof, mdp, final)[~mdp.terminal]).all()


def test_elimination_bounds_the_optimum_only_for_the_best_policy():
    mdp = mdp_from_dict({0: {"cheap": (-1, {1: 1.0}), "dear": (-2, {1: 1.0})}, 1: {}})
    bounds = [EliminationBound(Elimination(mdp, np.zeros(2), np.array([choice, -1])), True) for choice in (0, 1)]
    assert [bound.holds for bound in bounds] == [True, False]

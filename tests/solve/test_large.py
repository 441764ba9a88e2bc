"""Models large enough for the accelerators, against plain policy iteration with direct solves."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from scipy.sparse import diags_array, eye_array, kron
from scipy.sparse.linalg import spsolve

from mdplang.mdp import fill, threads
from mdplang.solve import optimise
from tests.solve.worlds import corridor, lava_field, open_grid, random_sparse

HAZARDS = -50.0 * (np.random.default_rng(0).random((40, 40)) < 0.1)
WORLDS = {
    "open": lambda: open_grid(50),
    "discounted": lambda: open_grid(50, discount=0.999),
    "hazards": lambda: open_grid(40, slip=0.6, entering=HAZARDS),
    "paid at the goal only": lambda: lava_field(30, step=0.0, entering=np.eye(1, 900, 899).reshape(30, 30)),
    "mixing": lambda: random_sparse(800, 4, 8, discount=0.999),
    "dense, with an end": lambda: random_sparse(600, 5, 30, ending=0.01),
    "corridor": lambda: corridor(3000, [0.55, 0.7]),
}


def values_of(mdp, policy):
    moving = np.flatnonzero(~mdp.terminal)
    system = eye_array(len(moving)) - mdp.discount * mdp.transitions[policy[moving]][:, moving]
    values = np.zeros(mdp.state_count)
    values[moving] = spsolve(system.tocsc(), mdp.rewards[policy[moving]])
    return values


@pytest.mark.parametrize("name", WORLDS)
def test_the_bounds_hold_the_policy_and_every_improvement_of_it(name):
    mdp = WORLDS[name]()
    best = optimise(mdp)
    assert best.proven
    policy = best.policy.copy()
    for _ in range(4):
        values = values_of(mdp, policy)
        slack = 1e-9 * np.maximum(1, np.abs(values))
        assert (best.lower - slack <= values).all() and (values <= best.upper + slack).all()
        gains = mdp.rewards + mdp.discount * (mdp.transitions @ values) - values[mdp.owners]
        better = np.flatnonzero(gains > 1e-9)
        policy[mdp.owners[better]] = better


def test_threads_change_nothing(monkeypatch):
    alone = optimise(WORLDS["hazards"]())
    monkeypatch.setattr(threads, "FEWEST_OUTCOMES", 0)
    monkeypatch.setattr(threads, "THREADS", 3)
    together = optimise(WORLDS["hazards"]())
    assert np.array_equal(alone.values, together.values) and np.array_equal(alone.policy, together.policy)


def test_factors_are_freed_whichever_thread_drops_them():
    side = 150
    line = diags_array([-1.0, 2.1, -1.0], offsets=[-1, 0, 1], shape=(side, side))
    matrix = kron(line, eye_array(side)) + kron(eye_array(side), line)

    def resident_after(count):
        for _ in range(count):
            with ThreadPoolExecutor(1) as pool:
                factors = pool.submit(fill.Factors, matrix).result()
                solution = pool.submit(factors.solve, np.ones(side * side)).result()
            assert np.allclose(matrix @ solution, 1)
        return psutil.Process().memory_info().rss

    before = resident_after(4)
    assert resident_after(20) - before < 100e6  # a leak would be 20 MB each

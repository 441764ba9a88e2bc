"""Another engine's answer against that of the listed states."""

import random

import numpy as np
from pytest import approx

import mdplang

WISHES = [
    "",
    "require F[0,3] {0} with max probability",
    "require G[0,4] {0} with probability >= 0.3",
    "require F[1,2] {0} with probability <= 0.4\nmeasure ({1}) U[0,3] {0}",
    "require G[0,3]({0} -> F[0,1] {1}) with min probability",
]


def wishes(seed, atoms):
    rng = random.Random(seed)
    return rng.choice(WISHES).format(*(f"({each})" for each in rng.sample(atoms, 2)))


def overlap(first, second):
    return max(first[0], second[0]) <= min(first[1], second[1]) + 1e-9 * max(map(abs, (*first, *second)))


def assert_agrees(solution, text, folder):
    """Its saved policy must also earn its figures on the listed states."""
    model = mdplang.loads(text)
    listed = model.solve(explain=False, engine="explicit")
    assert (solution.status, solution.state_count) == (listed.status, listed.state_count)
    if listed.policy is None:
        return
    solution.policy.save(folder / "policy.npz")
    earned = model.evaluate(mdplang.load_policy(folder / "policy.npz"))
    assert overlap(solution.bounds, listed.bounds)
    assert overlap(solution.bounds, earned.bounds)
    for name, figure in {**solution.requirements, **solution.measures}.items():
        assert overlap(figure.bounds, {**earned.requirements, **earned.measures}[name].bounds)
        if figure.relation in ("max", "min"):
            assert figure.estimate == approx(listed.requirements[name].estimate, rel=3e-6, abs=1e-12)


def assert_earns_its_value(solution, episodes):
    """One `episode.act` at a time, on the step function."""

    class Plain:
        episode = solution.policy.episode

    sampled = solution.model.simulate(Plain(), episodes).value
    assert abs(sampled.mean - solution.value) <= np.ptp(sampled.interval)

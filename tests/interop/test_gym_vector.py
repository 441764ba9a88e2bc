from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from pytest import approx

import mdplang
import mdplang.gym

CASES = Path(__file__).parents[1] / "cases"
CERTAIN = """
grid 3 x 2
start at (0, 0)
goal at (2, 0) reward 10
region lava at (1, 1)
rock coin at (0, 1), (2, 1) reward 2
var debt: -2..0 = 0
action rest when x > 0 { cost fuel: 3 }
action owe(q: 0..2) when debt - q >= -2 { debt -= q }
reward -1
horizon 7
require safe: G !lava
require soon: F[2,5] goal with probability >= 0.5
measure idle: G(do(rest) -> X !do(rest))
"""

pytestmark = pytest.mark.filterwarnings("ignore:.*is taken instead")


def assert_same(ours, theirs):
    """Where Gymnasium has no entry for a run, it fills in 0."""
    if isinstance(theirs, dict):
        assert theirs.keys() <= ours.keys()
        for name in theirs:
            assert_same(ours[name], theirs[name])
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize(
    "options",
    [
        {"compiled": True},
        {"observation": "vector", "monitors": True},
        {"observation": "index", "max_episode_steps": 3},
        {"observation": "index", "monitors": True, "shield": True, "render_mode": "ansi"},
    ],
)
def test_it_matches_gymnasiums_own_vector_environment(options):
    model = mdplang.loads(CERTAIN)
    ours = model.to_gymnasium(num_envs=5, **options)
    theirs = SyncVectorEnv([lambda: model.to_gymnasium(**options | {"compiled": False})] * 5)
    assert (ours.observation_space, ours.action_space) == (theirs.observation_space, theirs.action_space)
    rng = np.random.default_rng(0)
    for time in range(60):
        if time % 13 == 0:
            chosen = {"reset_mask": np.arange(5) < 2} if time % 3 else {}
            chosen |= {"state": {"x": 1, "debt": -1}} if time % 2 else {}
            assert_same(ours.reset(options=dict(chosen))[0], theirs.reset(options=dict(chosen))[0])
        actions = rng.integers(8, size=5)
        for our_part, their_part in zip(ours.step(actions), theirs.step(actions), strict=True):
            assert_same(our_part, their_part)
    assert ours.render() == theirs.render()


def test_runs_are_independent_and_seeded():
    path = CASES / "published" / "frozen_lake_4x4.mdp"
    envs = gymnasium.make_vec("mdplang/Spec-v0", num_envs=6000, path=path, observation="vector")
    steps = [(envs.reset(seed=seed), envs.step(np.ones(6000, int)))[1][0] for seed in (1, 2, 1)]
    cells, counts = np.unique(steps[0], axis=0, return_counts=True)
    assert cells.tolist() == [[0, 0], [0, 1], [1, 0]]
    assert counts / 6000 == approx([1 / 3] * 3, abs=0.025)
    assert (steps[0] == steps[2]).all()
    assert (steps[0] != steps[1]).any()


def test_a_run_that_starts_in_a_terminal_state_ends_at_its_first_step():
    envs = mdplang.loads("var n: 0..1 = 0\nterminal when n == 0\nreward 1").to_gymnasium(num_envs=1)
    envs.reset()
    assert [[part[0] for part in envs.step([0])[1:3]] for _ in range(3)] == [[0, True], [0, False], [0, True]]


@pytest.mark.parametrize(
    ("actions", "message"),
    [([0], "give 2 whole numbers"), ([0.0, 1.0], "float64"), ([0, -1], "-1 is not"), ([0, 4], "`rest` is masked")],
)
def test_wrong_actions(actions, message):
    envs = mdplang.loads(CERTAIN).to_gymnasium(num_envs=2, strict=True)
    envs.reset()
    with pytest.raises(mdplang.SpecError, match=message):
        envs.step(actions)


def test_runs_begin_in_the_state_that_is_asked_for():
    P = np.roll(np.eye(3), 1, axis=1)[None]
    for model in (mdplang.from_arrays(P, np.ones(3), 0.9), mdplang.loads("discount 0.9\nvar state: 0..2 = 0")):
        envs = model.to_gymnasium(num_envs=3)
        assert envs.reset(options={"state": {"state": 2}})[0]["state"].tolist() == [2, 2, 2]
        some = {"state": {"state": 1}, "reset_mask": np.array([True, False, False])}
        assert envs.reset(options=some)[0]["state"].tolist() == [1, 2, 2]
    with pytest.raises(mdplang.SpecError, match="give 3 truth values"):
        envs.reset(options={"reset_mask": [0, 1]})


def test_a_fault_names_the_state_of_its_run():
    envs = mdplang.loads("discount 0.9\nvar n: 0..1 = 0\naction add(q: 0..1) { n += q }").to_gymnasium(num_envs=3)
    envs.reset()
    envs.step([0, 1, 0])
    with pytest.raises(mdplang.SpecError, match=r"reaches 2.*n = 1 under the action `add\(1\)`"):
        envs.step([1, 1, 1])

"""Environments of specs with cells, array arguments, unbounded numbers and time."""

import copy

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from pytest import approx

import mdplang

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*not having a spec", "ignore:.*is taken instead")

ROBOTS = """
grid \"\"\"
  ...
  #.#
\"\"\"
horizon 4
type robot = {red, blue}
var place[robot]: cell = {red: (0, 0), blue: (2, 0)}
var seen[robot, 1..3]: bool = false
var debt: int = -5
action rest when debt < -4 {}
action go(way[robot]: direction, fee: -1..1) when way[red] != way[blue] takes 1 + (fee == 1) {
  for r in robot { place[r] = moved(place[r], way[r]); seen[r, column(place[r]) + 1] = true }
  debt += fee
}
reward row(place[red]) + debt when ended
"""
MACHINES = """
param n = 40
param most = 2
type machine = 1..n
horizon 6
var up[machine]: bool = true
action idle when up[1] {}
action fix(chosen[machine]: bool) when sum(chosen[m] for m in machine) <= most and not (chosen[2] and up[2]) {
  for m in machine { if chosen[m] { up[m] = true } }
  reward sum(m * chosen[m] for m in machine)
}
"""
SIZES = [{"n": 5}, {"n": 40}, {"n": 40, "most": 7}]  # every guard is tested; they are listed; they are not


@pytest.mark.parametrize("observation", ["variables", "vector", "index"])
def test_one_run_and_many_conform_and_agree(observation):
    model = mdplang.loads(ROBOTS)
    env, envs = model.to_gymnasium(observation=observation), model.to_gymnasium(num_envs=2, observation=observation)
    check_env(env)
    space = env.observation_space
    for seed in range(10):
        env.reset(), envs.reset(), env.action_space.seed(seed)
        for _ in range(4):
            action = env.action_space.sample()
            (one, reward, ended, _, info), (many, rewards, endings, _, infos) = (
                env.step(action),
                envs.step([action] * 2),
            )
            assert space.contains(one) and envs.observation_space.contains(many)
            second = {name: each[1] for name, each in many.items()} if isinstance(many, dict) else many[1]
            np.testing.assert_equal(
                (one, reward, ended, info["action"]), (second, rewards[1], endings[1], infos["action"][1])
            )
            np.testing.assert_equal(info["action_mask"], infos["action_mask"][1])
        assert ended


def test_a_policy_reads_the_observations_and_earns_its_value():
    model = mdplang.loads(ROBOTS)
    solution, env = model.solve(), model.to_gymnasium(strict=True)
    assert env.action_space == spaces.MultiDiscrete([2, 4, 4, 3])
    assert env.action_components == ("action", "go.way[red]", "go.way[blue]", "go.fee")
    observation, _ = env.reset()
    assert (observation["place"].tolist(), observation["seen"].shape, observation["debt"]) == (
        [[0, 0], [2, 0]],
        (2, 3),
        -5,
    )
    episode, total = solution.policy.episode(), 0
    for step in range(4):
        observation, reward, terminated, truncated, _ = env.step(env.action_named(episode.act(observation)))
        assert (terminated, truncated, observation["clock:step"]) == (step == 3, False, step + 1)
        total += reward
    assert total == approx(solution.value) == -2  # two slow moves, which leave red in the lower row


def test_a_run_that_is_cut_short_has_not_ended_and_is_not_paid():
    env = mdplang.loads(ROBOTS).to_gymnasium(max_episode_steps=1)
    env.reset()
    assert env.step("rest")[1:4] == (0, False, True)


def test_an_action_under_way_is_no_choice_even_when_strict():
    model = mdplang.loads("discount 0.5\nvar n: 0..1 = 0\naction slow takes 3 { reward 1 }\naction quick { n = 1 }")
    env, envs = model.to_gymnasium(strict=True), model.to_gymnasium(num_envs=1, strict=True)
    env.reset(), envs.reset()
    assert (
        [env.step(action)[1] for action in (0, 1, 1)]
        == [envs.step([action])[1][0] for action in (0, 1, 1)]
        == [0, 0, 1]
    )
    assert env.state["n"] == 0


def test_a_start_must_put_every_cell_on_the_floor():
    env = mdplang.loads(ROBOTS).to_gymnasium()
    assert env.reset(options={"state": {"place": [(1, 1), (0, 0)]}})[0]["place"][0].tolist() == [1, 1]
    with pytest.raises(mdplang.SpecError, match=r"\(2, 1\) is inside a wall"):
        env.reset(options={"state": {"place": [(0, 0), (2, 1)]}})


@pytest.mark.parametrize("params", SIZES, ids=str)
def test_a_forbidden_combination_keeps_its_earlier_elements(params):
    model, n, most = mdplang.loads(MACHINES, **params), params["n"], params.get("most", 2)
    env, envs, strict = model.to_gymnasium(), model.to_gymnasium(num_envs=2), model.to_gymnasium(strict=True)
    assert env.action_space == spaces.MultiDiscrete([2] * (1 + n))
    _, info = env.reset(seed=0)
    assert [each.tolist() for each in info["action_mask"]] == [[1, 1]] * 2 + [[1, 0]] + [[1, 1]] * (n - 2)
    assert env.action_masks().sum() == 2 * n + 1 and env.action_space.sample(mask=info["action_mask"])[2] == 0
    kept, everything = [1, *range(3, most + 2)], np.ones(1 + n, int)
    with pytest.warns(UserWarning, match="is taken instead") as warned:
        _, reward, _, _, info = env.step(everything)
    assert (reward, info["action"].nonzero()[0].tolist(), warned[0].filename) == (sum(kept), [0, *kept], __file__)
    assert copy.deepcopy(env).step(everything)[1] == sum(kept)
    envs.reset()
    assert envs.step([everything, np.eye(1 + n, dtype=int)[n]])[1].tolist() == [sum(kept), 0]
    strict.reset()
    assert strict.step([1] + [0] * (n - 1) + [1])[1] == n
    with pytest.raises(mdplang.SpecError, match="is masked"):
        strict.step(everything)
    _, info = env.reset(options={"state": {"up": [False] * n}})
    assert info["action_mask"][0].tolist() == [0, 1] and env.action_name(env.step("idle")[-1]["action"]).startswith(
        "fix"
    )


@pytest.mark.parametrize("action", [3, [0, 0], [0, 0, 0, 3], [0, -1, 0, 0], [0.5] * 4, [[0], 1], "og", None])
def test_a_wrong_action_is_explained(action):
    env = mdplang.loads(ROBOTS).to_gymnasium()
    env.reset()
    with pytest.raises(mdplang.SpecError, match="action"):
        env.step(action)


def test_a_shield_masks_the_components():
    model = mdplang.loads(MACHINES.replace("up[m] = true", "up[m] = false") + "require safe: G up[3]", n=5)
    for env in (model.to_gymnasium(shield=True), model.to_gymnasium(shield=True, num_envs=1)):
        env.reset()
        assert env.action_masks().ravel()[4:10].tolist() == [1, 0, 1, 0, 1, 1]
        assert np.sum(env.step(np.reshape([1, 0, 0, 1, 1, 0], env.action_space.shape))[1]) == 4

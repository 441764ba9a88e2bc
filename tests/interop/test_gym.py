import copy
import pickle
import subprocess
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from pytest import approx

import mdplang
import mdplang.gym

CASES = Path(__file__).parents[1] / "cases"
ROCKS = CASES / "basics" / "rocks.mdp"
CORRIDOR = """
grid 4 x 2
moves right, left, down
start at (0, 0)
goal at (3, 0) reward 10
region lava at (1, 1)
flag key at (1, 0)
reward -1
cost fuel: 2 when do(right)
"""
SHOP = """
discount 0.9
var stock: -1..3 = 0
var mode: {calm, rush} = calm
action order(q: 1..2) when stock + q <= 3 { stock += q; mode = rush }
action sell when stock >= 0 { stock -= 1; reward uniform(1, 3) }
let cheap = 6 / stock < 4
"""
RIGHT, LEFT, DOWN = range(3)

pytestmark = pytest.mark.filterwarnings("error", "ignore:.*not having a spec", "ignore:.*is taken instead")


def begun(text, **options):
    env = mdplang.loads(text).to_gymnasium(**options)
    env.reset(seed=0)
    return env


@pytest.mark.parametrize("observation", ["variables", "vector", "index"])
@pytest.mark.parametrize("monitors", [False, True])
def test_check_env(observation, monitors):
    check_env(gymnasium.make("mdplang/Spec-v0", path=ROCKS, observation=observation, monitors=monitors).unwrapped)
    check_env(mdplang.loads(SHOP).to_gymnasium(observation=observation, monitors=monitors))


@pytest.mark.parametrize(
    "script",
    [
        "import gymnasium, mdplang; gymnasium.make('mdplang/Spec-v0', path=path)",
        "import mdplang, gymnasium; mdplang.load; gymnasium.make('mdplang/Spec-v0', path=path)",
        "import mdplang, gymnasium; gymnasium.make('mdplang.gym:mdplang/Spec-v0', path=path)",
        "import gymnasium; gymnasium.make('mdplang.gym:mdplang/Spec-v0', path=path)",
        "import mdplang.gym, gymnasium; mdplang.load; gymnasium.make_vec('mdplang/Spec-v0', path=path)",
        "import sys; hooks = [*sys.meta_path]; import mdplang; assert sys.meta_path == hooks",
        "import sys, mdplang; assert not {'numpy', 'gymnasium'} & sys.modules.keys()",
    ],
)
def test_the_environment_is_registered_without_an_import_hook(script):
    run = subprocess.run([sys.executable, "-W", "error", "-c", f"path = {str(ROCKS)!r}; {script}"], capture_output=True)
    assert (run.returncode, run.stderr) == (0, b"")


def test_params_go_through_make():
    for given in ({"n": 5}, {"params": {"n": 5}}):
        env = gymnasium.make("mdplang/Spec-v0", path=CASES / "published" / "cliff_walking.mdp", **given)
        assert env.observation_space["x"].n == 5


def test_a_step_says_what_happened():
    env = begun(CORRIDOR + "require arrive: F goal\nmeasure safe: G !lava\nmeasure used: total(fuel)")
    observation, reward, terminated, truncated, info = env.step("right")
    assert (observation, reward, terminated, truncated) == ({"x": 1, "y": 0, "key": 1}, -1, False, False)
    assert (info["costs"], info["formulas"]) == ({"fuel": 2}, {"arrive": "open", "safe": "open"})
    assert (info["labels"]["key"], info["labels"]["goal"], info["action"]) == (True, False, RIGHT)
    env.step(np.int64(RIGHT))
    _, reward, terminated, truncated, info = env.step(np.array(RIGHT))
    assert (reward, terminated, truncated, info["formulas"]) == (9, True, False, {"arrive": "met", "safe": "met"})
    assert info["action_mask"].tolist() == [0, 0, 0]
    assert env.step(LEFT)[:3] == ({"x": 3, "y": 0, "key": 1}, 0, True)


@pytest.mark.parametrize(
    ("formula", "statuses"),
    [
        ("G !lava", ["open", "failed", "failed", "failed"]),
        ("F[0,1] goal", ["failed"] * 4),
        ("F[3,3] at(0, 1)", ["open", "open", "met", "met"]),
        ("G !do(left)", ["open", "open", "failed", "failed"]),
        ("G(lava -> X do(left))", ["open", "open", "open", "met"]),
        ("!ended U goal", ["open", "open", "open", "failed"]),
    ],
)
def test_statuses(formula, statuses):
    env = begun(f"{CORRIDOR}horizon 4\nmeasure f: {formula}")
    steps = [env.step(action) for action in (RIGHT, DOWN, LEFT, LEFT)]
    assert [info["formulas"]["f"] for *_, info in steps] == statuses
    assert [step[2:4] for step in steps] == [(False, False)] * 3 + [(True, False)]


@pytest.mark.parametrize(
    ("observation", "last"),
    [
        ("variables", {"n": 1, "clock:step": 2}),
        ("vector", [1, 2]),
        ("index", {"state": 1, "clock:step": 2}),
    ],
)
def test_a_horizon_is_a_termination_whose_clock_is_observed(observation, last):
    env = begun("horizon 2\nvar n: 0..1 = 0\nevery step { n = 1 }", observation=observation)
    check_env(env)
    env.reset()
    steps = [env.step(0) for _ in range(2)]
    assert [step[2:4] for step in steps] == [(False, False), (True, False)]
    np.testing.assert_equal(steps[1][0], last)


RANGES = """
discount 0.9
var s: 1..3 = 3
var level: -2..1 = -2
var year: 2000..2003 = 2001
var debts[0..1]: -1..0 = [0, -1]
"""


def test_spaces_start_at_0_and_a_shifted_value_says_so():
    env = begun(RANGES)
    shown = {"s": 3, "level+2": 0, "year-2000": 1, "debts+1": [1, 0]}
    np.testing.assert_equal(env.step(0)[0], shown)
    spaces = gymnasium.spaces
    sizes = {name: spaces.Discrete(4) for name in ("s", "level+2", "year-2000")}
    assert dict(env.observation_space) == {**sizes, "debts+1": spaces.MultiDiscrete([2, 2])}
    assert env.state == {"s": 3, "level": -2, "year": 2001, "debts": (0, -1)}
    env = begun(RANGES, observation="vector")
    assert env.observation_space == spaces.MultiDiscrete([4, 4, 4, 2, 2])
    assert env.step(0)[0].tolist() == [3, 0, 1, 1, 0]
    envs = mdplang.loads(RANGES).to_gymnasium(observation="vector", num_envs=2)
    assert envs.reset()[0].tolist() == [[3, 0, 1, 1, 0]] * 2


MARKET = """
discount 0.9
var open: bool = true
action sell_all { }
action buy(q: 1..WIDEST) when q == 2 or q == 6 { }
action ship(q: 1..3, to: {north, south}, fast: bool) when (q == 1 and to == south) or (q == 3 and fast) { }
action lend(q: 1..2) when not open { }
"""
SUBSTITUTES = {
    "buy(1)": "buy(2)",
    "buy(4)": "buy(2)",
    "buy(5)": "buy(6)",
    "buy(9)": "buy(6)",
    "ship(3,south,false)": "ship(1,south,false)",
    "ship(1,north,true)": "ship(3,north,true)",
    "lend(2)": "sell_all",
}


@pytest.mark.parametrize("widest", ["9", "1100"])
def test_a_masked_action_gives_way_to_the_nearest_of_its_name_with_one_warning(widest):
    model = mdplang.loads(MARKET.replace("WIDEST", widest))
    env, envs = model.to_gymnasium(), model.to_gymnasium(num_envs=len(SUBSTITUTES))
    env.reset(), envs.reset()
    masked = [model.actions.index(name) for name in SUBSTITUTES]
    with pytest.warns(UserWarning, match=r"`buy\(1\)` is masked in the state open = true, so `buy\(2\)`") as warned:
        taken = [
            [env.step(action)[-1]["action"] for action in masked],
            *(envs.step(masked)[-1]["action"] for _ in "12"),
        ]
    assert [each.filename for each in warned] == [__file__] * 2
    assert [[model.actions[action] for action in row] for row in taken] == [list(SUBSTITUTES.values())] * 3


def test_an_unknown_option_of_reset_is_not_dropped_in_silence():
    with pytest.warns(UserWarning, match="ignores the option 'stock'"):
        begun(SHOP).reset(options={"stock": 2})


def test_an_outside_cut_settles_no_formula():
    *_, terminated, truncated, info = begun(CORRIDOR + "require f: F goal", max_episode_steps=1).step(LEFT)
    assert (terminated, truncated, info["formulas"]) == (False, True, {"f": "open"})


def test_monitors_tell_histories_apart_and_number_them_alike_in_every_copy():
    text = CORRIDOR + "require back: G(at(2, 0) -> F[0,3] at(0, 0))\nrequire soon: F[0,2] key"
    first, second = begun(text, monitors=True), begun(text, monitors=True)
    early = first.step(RIGHT)[0]
    late = [first.step(action)[0] for action in (RIGHT, LEFT)][-1]
    assert (early["x"], early["clock:step"], late["x"], late["clock:step"]) == (1, 1, 1, 2)
    assert early["monitor:back"] != late["monitor:back"]
    for _ in range(4):
        second.step(LEFT)
    second.reset()
    assert [second.step(action)[0] for action in (RIGHT, RIGHT, LEFT)][-1] == late


def test_a_masked_action_is_replaced_or_refused():
    env, strict = begun(SHOP), begun(SHOP, strict=True)
    for each in (env, strict):
        assert each.step("order(2)")[-1]["action_mask"].tolist() == each.action_masks().tolist() == [1, 0, 1]
    assert env.step("order(2)")[-1]["action"] == 0
    assert env.state == {"stock": 3, "mode": "rush"}
    with pytest.raises(mdplang.SpecError, match=r"`order\(2\)` is masked in the state stock = 2"):
        strict.step(1)


def test_rewards_are_sampled_and_a_label_without_a_value_is_false():
    env = begun(SHOP)
    assert env.reset()[1]["labels"] == {"cheap": False}
    assert env.reset(options={"state": {"stock": 2}})[1]["labels"] == {"cheap": True}
    assert {(env.reset(), env.step("sell"))[1][1] for _ in range(50)} == {1, 2, 3}


def test_the_shield_keeps_a_random_agent_safe():
    text = "grid 5 x 3\nslip 0.2 sideways\ndiscount 0.9\nstart at (0, 0)\nregion lava at (2, 2)\nrequire safe: G !lava"
    failures = {}
    for shield in (False, True):
        env, rng = begun(text, shield=shield), np.random.default_rng(0)
        failures[shield] = any(env.step(action)[-1]["labels"]["lava"] for action in rng.integers(4, size=1500))
    assert failures == {False: True, True: False}


@pytest.mark.parametrize("observation", ["variables", "index"])
def test_the_solved_policy_earns_its_value(observation):
    model = mdplang.load(CASES / "published" / "aima_4x3.mdp")
    solution, env, returns = model.solve(), model.to_gymnasium(observation=observation), []
    for seed in range(300):
        episode, (state, _), total, ended = solution.policy.episode(seed), env.reset(seed=seed), 0, False
        while not ended:
            state, reward, ended, _, _ = env.step(episode.act(state))
            total += reward
        returns.append(total)
    assert np.mean(returns) == approx(solution.value, abs=4 * np.std(returns) / 300**0.5)


def test_a_model_too_large_to_enumerate():
    env = begun(
        "discount 0.9\nvar bits[1..200]: bool = false\naction toss { for i in 1..200 { bits[i] = chance(0.5) } }"
    )
    assert 70 < env.step(0)[0]["bits"].sum() < 130


def test_a_model_from_arrays():
    P = np.array([[[0.1, 0.2, 0.3, 0.4], [0, 0, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]]])
    env = mdplang.from_arrays(P, np.array([5.0, 1, 1, 0]), labels={"last": [3]}).to_gymnasium(observation="index")
    check_env(env)
    env.reset(seed=0)
    steps = [(env.reset(), env.step(0))[1] for _ in range(3000)]
    assert np.bincount([step[0] for step in steps]) / 3000 == approx(P[0, 0], abs=0.03)
    assert all(step[1] == 5 and step[2] == step[4]["labels"]["last"] == (step[0] == 3) for step in steps)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_like_the_original(duplicate):
    env = begun(SHOP + "measure f: F stock == 3")
    twin = duplicate(env)
    assert [env.step(time % 3)[:2] for time in range(900)] == [twin.step(time % 3)[:2] for time in range(900)]


def test_rendering():
    text = CORRIDOR + "wall at (2, 0) when !has(key)\nwall at (3, 1)\nrock coin at (0, 1), (2, 1)"
    env = begun(text, render_mode="ansi")
    assert env.render().splitlines()[:2] == ["@k+G", "clc#"]
    for action in (RIGHT, LEFT, DOWN, RIGHT):
        env.step(action)
    assert env.render().splitlines()[:2] == ["S..G", ".@c#"]
    env = begun(text, render_mode="rgb_array")
    before, after = env.render(), (env.step(DOWN), env.render())[1]
    assert before.shape == (64, 128, 3)
    assert (before[16, 16] == after[48, 16]).all()
    assert (before[16, 16] != after[16, 16]).any()
    assert begun(SHOP, render_mode="ansi").render() == "stock = 0, mode = calm\n"
    assert begun(SHOP, render_mode="rgb_array").render().std() > 0
    assert begun(SHOP, render_mode="ansi", renderer=lambda state: state["mode"]).render() == "calm"


def test_a_large_map_is_shown_around_the_agent():
    lines = begun("grid 900 x 900\ndiscount 0.9\nstart at (899, 400)", render_mode="ansi").render().splitlines()
    assert (len(lines), lines[20]) == (41, "." * 77 + "@")


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: begun(SHOP, monitor=True), "did you mean `monitors`"),
        (lambda: begun(SHOP, observation="pixels"), "give one of"),
        (lambda: begun(SHOP).step(3), "3 is not an action"),
        (lambda: begun(SHOP).step(1.0), "1.0 is not an action"),
        (lambda: begun(SHOP).step("sel"), "did you mean `sell`"),
        (lambda: begun(SHOP).reset(options={"state": {"stock": 4}}), "its range is -1..3"),
        (lambda: begun(CORRIDOR + "wall at (3, 1)").reset(options={"state": {"x": 3, "y": 1}}), "inside a wall"),
        (lambda: gymnasium.make("mdplang/Spec-v0"), "needs a spec"),
    ],
)
def test_mistakes(mistake, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mistake()


def test_a_step_needs_a_reset():
    with pytest.raises(gymnasium.error.ResetNeeded):
        mdplang.loads(SHOP).to_gymnasium().step(0)


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium", None)
    with pytest.raises(mdplang.SpecError, match=r'pip install "\.\[gym\]"'):
        mdplang.loads(SHOP).to_gymnasium()

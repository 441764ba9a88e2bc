"""Running, sampling and scoring a policy, in every form that one can take."""

import pickle

import numpy as np
import pytest
from pytest import approx

import mdplang
from tests.cli.workspace import CORRIDOR, GAMBLE

KEY = """grid 4 x 1
start at (1, 0)
flag key at (0, 0)
wall at (2, 0) when !has(key)
goal at (3, 0)
reward -1
"""
# Odd stocks are never reached, and `sell` needs two in stock.
PAIRS = """param first = 6
var stock: 0..9 = first
var day: 0..1 = 0
action sell when stock >= 2 { stock -= 2; reward 1 }
action wait { day = 1 - day }
discount 0.5
"""
HUGE = "param n = 3\nvar at: 0..10**9 = 0\naction on when at < n { at += 1; reward 1 }\naction stay { }\nhorizon 2"


def test_a_variable_may_be_left_out_only_on_the_first_step():
    episode = mdplang.loads(KEY).solve().policy.episode()
    assert episode.act({"x": 1, "y": 0}) == "left"
    assert episode.act({"x": 0, "y": 0, "key": True}) == "right"
    with pytest.raises(mdplang.SpecError, match="leaves out `key`"):
        episode.act({"x": 1, "y": 0})
    assert (episode.act({"x": 1, "y": 0, "key": True}), episode.step, episode.on_plan) == ("right", 3, True)


def test_the_same_holds_for_a_route():
    route = mdplang.loads(KEY).hierarchy().route({"x": 1, "y": 0}, {"x": 3})
    episode = route.episode()
    assert episode.act({"x": 1, "y": 0}) == "left"
    for act in (episode.act, route.act):
        with pytest.raises(mdplang.SpecError, match="leaves out `key`"):
            act({"x": 1, "y": 0})
    assert (route.arrived({"x": 3, "y": 0}), route.arrived({"x": 1, "y": 0})) == (True, False)


def test_a_state_that_is_never_reached_gets_an_action_that_is_available(tmp_path):
    solved = mdplang.loads(PAIRS).solve().policy
    solved.save(tmp_path / "policy.npz")
    for policy in (solved, mdplang.load_policy(tmp_path / "policy.npz")):
        episode = policy.episode()
        assert (episode.act({"stock": 1, "day": 0}), episode.on_plan) == ("wait", False)
        assert episode.act({"stock": 4, "day": 0}) == "sell"
        with pytest.raises(mdplang.SpecError, match="no state stock = 10"):
            episode.act({"stock": 10, "day": 0})


def test_the_fallback_follows_the_nearest_state_and_is_what_gets_scored():
    text = "param first = 0\nvar n: 0..9 = first\naction back { n = max(n - 2, 0) }\naction on { n = min(n + 2, 9) }\n"
    text += "terminal when n >= 8\nreward -1\nrequire soon: F[0,9] n >= 4"
    policy, odd = mdplang.loads(text).solve().policy, mdplang.loads(text, first=1)
    assert odd.trace(policy).actions == ("on",) * 4
    assert odd.simulate(policy, 5).value.mean == -4
    assert odd.evaluate(policy).value == approx(-4)
    assert odd.simulate(policy, 5).requirements["soon"].mean == 1


FORMS = {
    "function": (lambda state: "right", 8),
    "numbers": (lambda state: 3, 8),
    "chances": (lambda state: {"right": 0.5, "up": 0.5}, 16),
    "list": (["right"] * 5, 8),
    "probabilities": (np.tile([0.75, 0, 0, 0.25], (5, 1)), 32),
    "one-hot": (np.tile([0, 0, 0, 1], (5, 1)), 8),
    "solution": (mdplang.loads(CORRIDOR).solve(), 8),
    "route": (mdplang.loads(CORRIDOR).hierarchy().route("x=0", "x=4"), 8),
}


@pytest.mark.parametrize(("policy", "steps"), FORMS.values(), ids=FORMS)
def test_every_form_is_sampled_and_scored_from_every_state(policy, steps):
    model = mdplang.loads(CORRIDOR, p=0.5)
    low, high = model.simulate(policy, 1000).value.interval
    assert abs((low + high) / 2 + steps) < high - low < 0.1 * steps
    assert model.trace(policy).states[-1] == {"x": 4, "y": 0}
    assert "built" not in vars(model) or isinstance(policy, list | np.ndarray)
    assert model.evaluate(policy).values == approx([-steps / 4 * (4 - state["x"]) for state in model.states])


def test_whole_numbers_that_could_be_either_form_are_refused():
    model = mdplang.loads("action a { reward 1 }\naction b { reward 10 }\nhorizon 2")
    with pytest.raises(mdplang.SpecError, match="as floats, or actions by name"):
        model.evaluate([[1, 0]])
    assert [model.evaluate(each).value for each in ([[1.0, 0.0]], [["b", "a"]])] == approx([2, 11])


def test_a_saved_policy_runs_on_a_model_too_large_to_list():
    policy, model = mdplang.loads(HUGE).solve().policy, mdplang.loads(HUGE, n=10**9)
    assert (model.simulate(policy, 10).value.mean, model.trace(policy).value) == (2, 2)
    assert "built" not in vars(model)


def test_a_route_is_sampled_and_scored_between_its_own_ends():
    model = mdplang.loads(CORRIDOR + "measure far: F x == 3", n=9)
    route = model.hierarchy().route("x=5", "x=2")
    assert [state["x"] for state in model.trace(route).states] == [5, 4, 3, 2]
    assert model.simulate(route, 3).value.mean == -3
    slow = mdplang.loads(CORRIDOR + "measure far: F x == 3", n=7, p=0.5).evaluate(route)
    assert (slow.value, slow.measures["far"].probability) == (approx(-6), 1)


@pytest.mark.parametrize("lines", ["horizon 4", "horizon 6\ndiscount 0.7", "discount 0.8", ""])
def test_each_states_value_is_that_of_the_same_policy_begun_there(lines):
    text = f"""param first = 0
    var n: 0..5 = first
    action slow {{ n = draw(min(n + 1, 5): 0.6, max(n - 1, 0): 0.1, n: else); reward -1 }}
    action fast {{ n = draw(min(n + 2, 5): 0.5, 0: else); reward -0.5 - n / 4 }}
    terminal when n == 5
    {lines}
    require soon: F[0,3] n >= 4 with probability >= 0.3"""
    model = mdplang.loads(text)
    policy = model.solve().policy
    assert len(policy.memory) > 1

    def expected(plan, first):
        """By following every branch of an episode, with its clock and its memory."""
        P, R, mass, total = model.P, model.R, {(first, 0): 1.0}, 0.0
        for step in range(model.horizon or 300):
            now, mass = mass, {}
            for (state, memory), share in now.items():
                if model.states[state]["n"] < 5:
                    episode = policy.episode()
                    episode.plan, episode.step, episode.memory = plan, step, memory
                    action = model.actions.index(episode.act(state))
                    total += share * model.discount**step * R[state, action]
                    for after, chance in enumerate(P[action].toarray()[state]):
                        if chance:
                            mass[after, episode.memory] = mass.get((after, episode.memory), 0) + share * chance
        return total

    wanted = [sum(weight * expected(plan, first) for plan, weight in enumerate(policy.weights)) for first in range(6)]
    assert model.evaluate(policy).values == approx(wanted, rel=1e-5)


def test_a_state_from_which_the_run_may_never_end_has_no_value():
    model = mdplang.loads(CORRIDOR)
    scored = model.evaluate(lambda state: "right" if state["x"] > 1 else "up")
    assert scored.values == approx([np.nan, np.nan, -2, -1, 0], nan_ok=True)
    assert pickle.loads(pickle.dumps(model.evaluate(["right"] * 5))).values[0] == approx(-4)


@pytest.mark.parametrize("method", ["evaluate", "simulate", "trace"])
def test_a_policy_for_other_variables_is_named_as_such(method):
    with pytest.raises(mdplang.SpecError, match=r"variables are not the model's: it reads `outcome`.* has `x`"):
        getattr(mdplang.loads(CORRIDOR), method)(mdplang.loads(GAMBLE).solve().policy)


def test_a_policy_acts_on_the_observations_of_its_environment():
    model = mdplang.loads(
        "var n: -3..3 = -2\naction down { n = max(n - 1, -3) }\naction up { n = min(n + 1, 3) }\nreward n\nhorizon 4"
    )
    env, episode, total = model.to_gymnasium(), model.solve().policy.episode(), 0
    observation, _ = env.reset(seed=0)
    for _ in range(4):
        observation, reward, *_ = env.step(episode.act(observation))
        total += reward
    assert (total, episode.on_plan) == (-2, True)

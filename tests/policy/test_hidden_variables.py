"""An episode that is given only the spec's own variables must act as one that sees the whole state."""

import random

import pytest
from pytest import approx

import mdplang

pytestmark = pytest.mark.filterwarnings("error")

WORKSHOP = """
horizon 12
var wear: 0..3 = 0
var stock: 0..3 = 0
action make(n: 1..2) when stock + n <= 3 takes MAKING { if chance(1 - wear / 4) { stock += n } }
action mend takes MENDING { wear = 0 }
action sell when stock > 0 { reward stock * (3 + time % 3); stock = 0 }
every step { if chance(0.3) { wear = min(3, wear + 1) } }
reward -wear when ended
policy rule: if stock > 1 then sell else if wear > 1 then mend else make(1 + time % 2)
"""
DURATIONS = [("n + 1", "3"), ("n + wear", "1 + wear"), ("uniform(1, n + 1)", "draw(1: 0.5, 4: else)")]
EXTRAS = [
    "",
    "require fresh: G[0,8] (wear == 3 -> F[0,4] wear < 3) with probability >= 0.6",
    "measure job: F(stock == 3 and F stock == 0)\nterminal when met(job)\npolicy late: if met(job) then mend else mend",
]


def workshop(making, mending, extra=""):
    return mdplang.loads(WORKSHOP.replace("MAKING", making).replace("MENDING", mending) + extra)


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize("durations", DURATIONS)
def test_every_decision_is_the_one_made_with_the_whole_state(durations, extra, tmp_path):
    model = workshop(*durations, extra)
    model.solve(explain=False).policy.save(tmp_path / "policy.npz")
    env, is_drawn = model.to_gymnasium(strict=True), "uniform" in durations[0]
    for policy, runs in ((mdplang.load_policy(tmp_path / "policy.npz"), 30), (model.policies["rule"], 6)):
        for seed in range(runs):
            informed, blind, ended = policy.episode(seed), policy.episode(seed), False
            observation, _ = env.reset(seed=seed)
            while not ended:
                state = env.state
                best, action = informed.act(observation), blind.act({name: state[name] for name in ("wear", "stock")})
                assert action == best or (is_drawn and state["action:under_way"] != "-")
                observation, _, ended, _, info = env.step(action)
                assert env.action_name(info["action"]) == best
            assert getattr(blind, "on_plan", True)


def test_a_world_written_by_hand_pays_the_proven_value():
    solution, rng, totals = workshop("uniform(1, n + 1)", "2").solve(), random.Random(0), []
    for _ in range(400):
        episode, wear, stock, left, total = solution.policy.episode(), 0, 0, 0, 0
        for time in range(12):
            offered = episode.act({"wear": wear, "stock": stock})
            if not left:
                action = offered
                left = rng.randint(1, action.arguments["n"] + 1) if action.name == "make" else 1 + (action == "mend")
            left -= 1
            if not left and action.name == "make":
                stock += action.arguments["n"] * (rng.random() < 1 - wear / 4)
            elif not left and action == "mend":
                wear = 0
            elif not left:
                total, stock = total + stock * (3 + time % 3), 0
            wear = min(3, wear + (rng.random() < 0.3))
        totals.append(total - wear)
    mean = sum(totals) / len(totals)
    spread = (sum((each - mean) ** 2 for each in totals) / len(totals) ** 2) ** 0.5
    assert mean == approx(solution.value, abs=3.5 * spread)


FERRY = """
discount 0.9
var side: {near, far} = near
var tide: 0..5 = 0
action ferry takes uniform(2, 3) + EXTRA { side = far; reward 10 }
action rest { reward -1 }
terminal when side == far
policy once: if tide == 0 then ferry else rest
every step { tide = min(tide + 1, 4) }
"""


def test_an_action_whose_end_would_show_is_known_to_go_on():
    episode = mdplang.loads(FERRY.replace("EXTRA", "0")).policies["once"].episode()
    assert [episode.act({"side": "near", "tide": tide}) for tide in range(3)] == ["ferry"] * 3


def test_an_action_goes_on_when_the_world_leaves_the_model():
    model = mdplang.loads(FERRY.replace("uniform(2, 3) + EXTRA", "4"))
    solved, named = model.solve().policy.episode(), model.policies["once"].episode()
    for episode in (solved, named):
        assert [episode.act({"side": "near", "tide": tide}) for tide in (0, 5, 5, 3)] == ["ferry"] * 4
    assert (solved.on_plan, named.act({"side": "near", "tide": 4})) == (False, "rest")


def test_time_is_counted_on_from_where_it_was_last_given():
    model = mdplang.loads("horizon 5\nvar n: 0..1 = 0\naction say(t: 0..4) { reward t == time }\npolicy p: say(time)")
    for policy in (model.solve().policy, model.policies["p"]):
        episode = policy.episode()
        said = [episode.act(state).arguments for state in ({"n": 0, "time": 2}, {"n": 0}, {"n": 0})]
        assert said == [{"t": 2}, {"t": 3}, {"t": 4}]
        with pytest.raises(mdplang.SpecError, match="horizon of 5"):
            episode.act({"n": 0})


def test_an_episode_says_so_when_it_cannot_know_what_a_formula_has_seen():
    model = mdplang.loads("""
        horizon 6
        var n: 0..1 = 0
        action nap takes uniform(1, 2) { reward 3 }
        action ring { reward 1 }
        require polite: G(do(nap) -> F[0,2] (do(ring) or ended))
    """)
    episode = model.solve().policy.episode(0)
    for _ in range(6):
        episode.act({"n": 0})
    assert not episode.on_plan

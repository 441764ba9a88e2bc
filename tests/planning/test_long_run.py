"""Endless runs whose answers are known by hand, and long replays of their policies."""

import json
from collections import Counter
from random import Random

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.solve import average
from tests.cli.running import ROOT
from tests.planning.multichain import Tables

HALL = """grid 5 x 1
moves left, right, stay
start at (4, 0)
region desk at (0, 0) reward 1
region gate at (4, 0)
"""
SERVICE = "var k: 0..1 = 0\naction serve { reward -1 }\naction refuse { cost lost: 1 }\n"


def replay(model, policy, steps, seed=0):
    """One run through `act`, on the model's arrays: the state, the action and the reward of each step."""
    mdp, states, episode, random = model.mdp, list(model.states), policy.episode(seed), Random(seed)
    state = int(mdp.start.argmax())
    for _ in range(steps):
        action = episode.act(states[state])
        (choice,) = (each for each in mdp.choices_of(state) if mdp.action_names[mdp.actions[each]] == action)
        yield states[state], action, mdp.rewards[choice]
        outcomes = mdp.outcomes_of(choice)
        (state,) = random.choices(mdp.successors[outcomes], mdp.probabilities[outcomes])
    assert episode.on_plan


def saved(solution, folder):
    solution.policy.save(folder / "policy.npz")
    return mdplang.load_policy(folder / "policy.npz")


def test_one_run_shows_the_claimed_averages(tmp_path):
    model = mdplang.load(ROOT / "specs/operations/admission.mdp")
    solution = model.solve(explain=False)
    states, actions, rewards = zip(*replay(model, saved(solution, tmp_path), 30_000), strict=True)
    assert len(solution.policy.plans) == 1
    assert actions.count("accept") / len(actions) == approx(solution.requirements["served"].average, abs=0.01)
    assert np.mean(rewards) == approx(solution.value, abs=0.05)
    assert np.mean([10 - each["free"] for each in states]) == approx(solution.measures["busy"].average, abs=0.1)
    assert solution.shares @ [10 - each["free"] for each in model.states] == approx(solution.measures["busy"].average)


@pytest.mark.parametrize(
    "lines",
    [
        "discount 0.99\nrequire total(lost) <= 10",
        "criterion average\nrequire average(lost) <= 0.1",
        "horizon 1000\nrequire total(lost) <= 100",
    ],
)
def test_every_run_is_ordinary_under_a_limit(lines, tmp_path):
    model = mdplang.loads(SERVICE + lines)
    policy = saved(model.solve(explain=False), tmp_path)
    for seed in range(5):
        assert 60 < Counter(action for _, action, _ in replay(model, policy, 1000, seed))["refuse"] < 140


def test_a_patrol_takes_its_goals_in_turn_at_the_stated_pace(tmp_path):
    model = mdplang.load(ROOT / "specs/robots/battery_patrol.mdp")
    solution = model.solve(explain=False)
    states = [state for state, _, _ in replay(model, saved(solution, tmp_path), 1200)]
    posts = [state["x"] for state in states if state["y"] == 0 and state["x"] in (0, 6)]
    assert posts == [0, 6] * 100 and min(state["battery"] for state in states) > 0
    assert {each.goal: each.steps for each in solution.requirements["rounds"].visits} == approx(
        {"west": 12, "east": 12}
    )


@pytest.mark.parametrize("setting", ["criterion average", "discount 0.9"])
def test_a_patrol_that_costs_nothing_is_not_put_off(setting):
    laps = "var at: 0..2 = 0\naction stay { reward 1 }\naction on { at = (at + 1) % 3; reward 1 }\n"
    model = mdplang.loads(f"{laps}action rest {{ }}\n{setting}\nrequire r: (G F at == 1) and (G F at == 2)")
    solution = model.solve()
    assert (solution.status, solution.requirements["r"].rare) == ("optimal", False)
    assert [state["at"] for state, _, _ in replay(model, solution.policy, 6)] == [0, 1, 2] * 2


def test_an_optimum_that_is_only_approached_comes_with_the_cost_of_a_frequency():
    model = mdplang.loads(HALL + "criterion average\nrequire watched: G F gate")
    solution = model.solve(explain=True)
    figure = solution.requirements["watched"]
    assert (solution.status, solution.value, figure.probability) == ("optimal", approx(1, abs=1e-6), 1)
    assert figure.rare and figure.visits[0].steps > 1e6
    # A round of n steps spends seven away from the desk.
    assert [(each.steps, each.value) for each in figure.frequencies] == [(10, approx(0.3)), (100, approx(0.93))]
    assert json.dumps(solution.to_json(), allow_nan=False)
    loose = model.solve(0.1, explain=False)
    seen = np.count_nonzero(np.diff([state["x"] == 4 for state, _, _ in replay(model, loose.policy, 20_000)])) / 2
    assert seen == approx(20_000 / loose.requirements["watched"].visits[0].steps, rel=0.4)
    steady = model.solve(deterministic=True, explain=False)
    assert (steady.status, steady.policy.plans[0].is_random) == ("approximate", False)


def test_a_run_alternates_between_groups_as_slowly_as_it_says():
    model = mdplang.loads(HALL + "criterion average\nrequire average(gate) >= 0.3")
    assert model.solve(explain=False).alternation > 1e6
    solution = model.solve(0.05, explain=False)
    ends = [state["x"] for state, _, _ in replay(model, solution.policy, 60_000)]
    assert (len(solution.policy.plans), ends.count(4) / len(ends)) == (1, approx(0.3, abs=0.06))
    rounds = np.count_nonzero(np.diff([each for each in ends if each in (0, 4)])) / 2
    assert len(ends) / rounds == approx(solution.alternation, rel=0.3)


@pytest.mark.parametrize(
    ("formula", "words"),
    [
        ("(G F at == 0) and (G F at == 2) and (F at == 1)", "`G (F (at == 0))` and `G (F (at == 2))` together"),
        ("G F at == 1", "can reach `at == 1`, but no policy can be sure to come back"),
        ("(G F at == 3) and (G F at == 0)", "reach `at == 3` even once"),
    ],
)
def test_an_impossible_patrol_is_explained(formula, words):
    slide = "var at: 0..3 = 0\naction stay when at != 1 { }\naction down when at < 2 { at += 1 }\n"
    formula = formula.replace(" and (F at == 1)", " and (G at < 3)")
    solution = mdplang.loads(f"{slide}require r: {formula}").solve(explain=True)
    assert solution.status == "infeasible" and words in solution.requirements["r"].obstacle


def test_a_formula_with_too_many_guesses_is_refused_by_name():
    goals = " or ".join(f"(F(n == {each}) and F G n != {each + 1})" for each in range(9))
    with pytest.raises(mdplang.LimitError, match="the monitor of `tangle`"):
        mdplang.loads(f"var n: 0..9 = 0\nevery step {{ n = uniform(0, 9) }}\nrequire tangle: F G({goals})").solve()


def test_a_rare_loss_has_its_digits():
    queue = "var n: 0..40 = 0\nevery step { n = clamp(n + draw(1: 1 / 3, -1: else), 0, 40) }\n"
    low, high = mdplang.loads(queue + "measure full: average(n == 40)").solve().measures["full"].bounds
    assert low <= 1 / (2**41 - 1) <= high <= low * (1 + 1e-6)


def test_an_expression_keeps_its_value_in_the_last_state_and_a_cost_stops():
    text = "var n: 0..2 = 0\nevery step { n = draw(1: 0.25, 2: else) }\nterminal when n > 0\ncost c: 5\n"
    measures = mdplang.loads(text + "measure level: average(n)\nmeasure paid: average(c)").solve().measures
    assert (measures["level"].average, measures["paid"].average) == (approx(1.75), 0)


def test_the_bias_decides_within_a_deadline_too():
    text = """var at: 0..2 = 0
    action poor when at == 0 { at = 2 }
    action rich when at == 0 { at = 1; reward 5 }
    action on when at > 0 { at = 2; reward 1 }
    criterion average
    require F[0,2] at == 2"""
    assert mdplang.loads(text).solve().policy.episode().act({"at": 0}) == "rich"


@pytest.mark.parametrize("seed", range(12))
def test_the_methods_for_large_components_agree_with_the_linear_program(seed, monkeypatch):
    monkeypatch.setattr(average, "LARGE", 1)
    tables = Tables(seed, 7)
    solution = mdplang.loads(tables.spec() + "criterion average").solve(explain=False)
    assert (solution.status, solution.value) == ("optimal", approx(tables.optimum(), abs=1e-6))


def test_a_grid_with_many_good_places_finds_the_best():
    """Away from the best cell, staying is nearly as good, and leaving by chance takes astronomically long."""
    model = mdplang.loads("""grid 40 x 40; slip 0.2; start at (0, 0); criterion average
        reward ((x * 7919 + y * 104729 + x * y * 31) % 1009) / 1009""")
    solution, mdp = model.solve(explain=False), model.mdp
    best = np.maximum.reduceat(mdp.rewards + mdp.transitions @ solution.relative_values, mdp.first_choice[:-1])
    assert solution.status == "optimal" and best - solution.relative_values == approx(solution.value, abs=1e-5)


def test_a_share_of_one_allows_no_lapse_however_rare():
    text = "criterion average\nvar down: bool = false\naction fast { down = chance(1e-12); reward 1 }\n"
    line = "require average(!down) >= 1"
    assert mdplang.loads(text + line).solve(explain=False).status == "infeasible"
    assert mdplang.loads(text + "action safe { down = false }\n" + line).solve(explain=False).value == 0


def test_a_policy_that_mixes_slowly_says_so():
    text = "var s: 0..1 = 0\naction stay { reward s; if chance(1e-9) { s = 1 - s } }\n"
    text += "action move { s = 1 - s; reward -1 }\n"
    solution = mdplang.loads(text + "criterion average\nrequire average(s) <= 0.3").solve(explain=False)
    assert solution.alternation > 1e8


def test_a_threshold_on_a_formula_does_not_bring_the_coin_back():
    lines = "criterion average\nrequire average(lost) <= 0.1\nrequire do(serve) with probability >= 0.9"
    model = mdplang.loads(SERVICE + lines)
    policy = model.solve(explain=False).policy
    for seed in range(20):
        assert 5 < Counter(action for _, action, _ in replay(model, policy, 200, seed))["refuse"] < 40


def test_groups_are_joined_by_the_way_that_costs_nothing():
    solution = mdplang.loads("""criterion average
    var s: 0..2 = 0
    action stay when s != 1 { reward s / 2 }
    action jump when s != 1 { s = 2 - s; reward -5 }
    action walk when s != 1 { reward s / 2; s = 1 }
    action on(t: 0..1) when s == 1 { s = 2 * t }
    require average(s == 2) <= 0.4""").solve(explain=False)
    assert solution.value == approx(0.4) and solution.alternation < 100


def test_runs_that_settle_apart_are_told_of():
    text = "var site: 0..1 = 0\nstart { site = uniform(0, 1) }\ncriterion average\nrequire r: average(site) <= 0.6"
    assert mdplang.loads(text).solve().requirements["r"].spread == approx((0, 1))


def test_the_bias_decides_after_a_max_line():
    solution = mdplang.loads("""criterion average
    var s: 0..2 = 0
    action poor when s == 0 { s = uniform(1, 2); reward 1 }
    action rich when s == 0 { s = uniform(1, 2); reward 5 }
    action wait when s > 0 { reward 1 }
    require G(s != 2) with max probability""").solve(explain=False)
    assert solution.policy.episode().act({"s": 0}) == "rich"


def test_a_total_can_be_paid_off_before_the_long_run():
    text = "criterion average\naction pay { reward 1; cost k: 1 }\naction work { reward 2 }\nrequire total(k) >= 10"
    solution = mdplang.loads(text).solve(explain=False)
    assert (solution.status, solution.value) == ("optimal", approx(2))


def test_a_patrol_that_only_a_budget_rules_out_is_not_blamed_alone():
    lines = (
        "cost e: 1 when do(left)\ncriterion average\nrequire w: (G F gate) and (G F desk)\nrequire b: total(e) <= 100"
    )
    solution = mdplang.loads(HALL + lines).solve(explain=True)
    assert (solution.conflict, solution.requirements["w"].obstacle) == (("w", "b"), None)


@pytest.mark.parametrize(("formula", "rare"), [("F G gate", True), ("G F gate", True), ("G F desk", False)])
def test_only_the_line_that_is_put_off_is_said_to_be(formula, rare):
    other = "" if rare else "\nrequire X X F gate"
    solution = mdplang.loads(f"{HALL}discount 0.9\nrequire r: {formula}{other}").solve(explain=False)
    assert solution.requirements["r"].rare == rare


def test_the_only_policy_is_not_said_to_put_anything_off():
    queue = "var n: 0..40 = 0\nevery step { n = clamp(n + draw(1: 1 / 3, -1: else), 0, 40) }\nreward -n\n"
    figure = mdplang.loads(queue + "criterion average\nrequire r: G F n == 40").solve(explain=False).requirements["r"]
    assert not figure.rare and figure.visits[0].steps == approx(1.5 * 2**41, rel=1e-3)

"""Every command on runs that never end, with specs whose answers can be worked out by hand."""

import csv
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.interop.cross_checks import audit
from tests.cli.running import mdplang as command
from tests.cli.workspace import save, scratch  # noqa: F401

# Running flat out, it is down a third of the time and earns 2. Each share of downtime that is allowed earns 3 more.
MACHINE = """param limit = 0.1
var down: bool = false
action push when !down { reward 3; cost wear: 2; down = chance(0.5) }
action idle when !down { reward 1 }
action mend when down { down = false }
criterion average
require uptime: average(down) <= limit
measure worn: average(wear)
"""

# A gamble earns 1.5 a step, which no prize that is paid once can match. Half of the runs end, at a height of 7.
FORK = """var height: 0..7 = 0
action settle when height == 0 { height = 1; reward 100 }
action gamble when height == 0 { height = draw(3: 0.5, 7: else); reward -2 }
action live when height > 0 { reward height }
terminal when height == 7
criterion average
measure level: average(height)
"""

# The two ends of the ledge look alike, unless something is asked of them.
LEDGE = """grid 5 x 1
moves left, right, stay
start at (2, 0)
region west at (0, 0)
region east at (4, 0)
"""
PATROL = LEDGE + "require rounds: (G F west) and (G F east)\n"


def holds(mean, number):
    low, high = mean.interval
    return abs(mean.mean - number) <= high - low


@pytest.mark.parametrize("on_arrays", [False, True])
def test_sampled_averages_are_those_of_the_stationary_distribution(on_arrays):
    solution = mdplang.loads(MACHINE).solve()
    sampled = (solution.model if on_arrays else mdplang.loads(MACHINE)).simulate(solution.policy, 20, steps=400)
    assert sampled.warm_up == 200
    assert holds(sampled.value, 1.3) and holds(sampled.requirements["uptime"], 0.1)
    assert holds(sampled.measures["worn"], 0.4)


def test_a_prize_is_left_out_and_a_run_that_ends_rests_in_its_last_state():
    model = mdplang.loads(FORK)
    assert model.simulate(lambda state: "live" if state["height"] else "settle", 2, steps=10).value.mean == 1
    traces = [model.trace(model.solve(), seed) for seed in range(6)]
    assert {(each.ended, each.value, each.averages["height"]) for each in traces} == {(False, 3, 3), (True, 0, 7)}


@pytest.mark.parametrize(("timing", "average"), [("discount 0.5", 0.5), ("horizon 3", 1), ("", 0.5)])
def test_an_average_is_sampled_under_any_criterion(timing, average):
    model = mdplang.loads(f"var odd: bool = false\naction go {{ odd = !odd }}\nmeasure m: average(odd)\n{timing}")
    solution = model.solve()
    assert model.trace(solution).averages["odd"] == average == approx(solution.measures["m"].average)


def test_a_cut_run_cannot_judge_a_recurring_goal():
    spec = save("patrol.mdp", PATROL + "measure lost: (G !west) and (G F east)")
    result = command("simulate", spec, "--episodes", 5, "--steps", 30, "--json").json
    assert result["inconclusive"] == {"rounds": 5, "lost": 0}
    assert result["requirements"]["rounds"] == {"mean": None, "interval": [0, 1], "exact": 1}
    assert result["measures"]["lost"]["mean"] == 0
    assert "cannot tell whether `rounds` holds" in command("simulate", spec, "--episodes", 5, "--steps", 30).out


def test_a_recorded_run_keeps_the_modes_of_its_plan():
    solution = mdplang.loads(PATROL).solve()
    run = solution.model.simulator().sample(solution.policy, 1, np.random.default_rng(0), 30, record=True).run(0)
    episode, modes = solution.policy.episode(), []
    for state in run.numbers.tolist():
        modes.append(episode.mode)
        episode.act(state)
    assert run.modes.tolist() == modes and len(set(modes)) == 2


def test_expectations_and_sweeps_read_averages():
    lines = ["average(uptime) <= 0.1", "average(worn) == 0.4", "best(uptime) == 0", "average(worn) >= 0.5"]
    spec = save("machine.mdp", MACHINE + "".join(f"expect {line}\n" for line in lines))
    assert [each["outcome"] for each in command("test", spec, "--json").json["checks"]] == ["passed"] * 3 + ["failed"]
    assert "average(worn)" in command("sweep", spec, "--vary", "limit=0.1,0.5", "-j", 1, "--no-report").out
    with next(Path("build").rglob("sweep.csv")).open() as file:
        rows = [[float(row[name]) for name in ("value", "average(uptime)")] for row in csv.DictReader(file)]
    assert rows == [approx([1.3, 0.1]), approx([2, 1 / 3])]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("criterion average", "", "the criterion was the long-run average and is the total reward"),
        ("average(height)", "average(2 * height)", "`height` is 1 in the old spec, but `2 * height` is 2 in the new"),
        ("height", "altitude", "equivalent"),
    ],
)
def test_diff_sees_the_criterion_and_what_is_averaged(old, new, said):
    assert said in command("diff", save("a.mdp", FORK), save("b.mdp", FORK.replace(old, new)), "--quick").out


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("require average(wear) <= 1", "require total(wear) <= 1"),
        ("let bad = down\nrequire average(bad) <= 1", "let bad = !down\nrequire average(bad) <= 1"),
        ("require G F down", "require F G down"),
    ],
)
def test_diff_tells_requirements_apart(old, new):
    assert command("diff", save("a.mdp", MACHINE + old), save("b.mdp", MACHINE + new), "--quick").code == 1


def test_diff_finds_a_switch_that_leaves_the_gain_of_one_step_alone():
    free = MACHINE.partition("require")[0]
    result = command("diff", save("a.mdp", free), save("b.mdp", free.replace("reward 1", "reward 2.5")), "--json").json
    assert result["changed_actions"]["states"] == [{"state": "down = false", "old": "push", "new": "idle"}]


def test_check_finds_an_averaged_expression_without_a_value():
    assert "division by zero" in command("check", save("a.mdp", FORK + "measure average(1 / height)")).err


def test_the_audit_checks_a_gain():
    assert audit(mdplang.loads(FORK).solve()).agrees
    solution = mdplang.loads(MACHINE.partition("require")[0]).solve()
    assert [audit(replace(solution, value=value)).agrees for value in (2, 2.01, 1.99)] == [True, False, False]


def test_the_audit_takes_more_actions_than_states():
    assert audit(mdplang.loads("discount 0.5\naction pay(n: 0..3) { reward n }").solve()).agrees


def test_a_quotient_keeps_what_is_averaged():
    assert mdplang.loads(LEDGE + "measure average(abs(x - 2))").minimize().mdp.state_count == 3
    assert mdplang.loads(LEDGE + "measure average(x)").minimize().mdp.state_count == 5
    command("minimize", save("fork.mdp", FORK), "-o", "small.npz")
    assert mdplang.load_model("small.npz").solve().value == approx(1.5)


@pytest.mark.parametrize("line", ["minimize", "minimize within 0.01", "clusters 2"])
def test_a_lifted_policy_keeps_to_a_limit_on_an_average(line):
    twins = "var coin: bool = false\nevery step { coin = chance(0.5) }\n"
    solution = mdplang.loads(MACHINE + twins + line).solve(refine=False)
    assert (solution.status, solution.value) == ("approximate", approx(1.3))


def test_last_states_merge_only_if_their_averages_agree():
    ends = "var n: 0..2 = 0\naction go(to: 1..2) { n = to }\nterminal when n > 0\ncriterion average\nminimize\n"
    solution = mdplang.loads(ends + "require high: average(n) >= 2").solve(refine=False)
    assert (solution.status, solution.requirements["high"].average) == ("approximate", 2)


@pytest.mark.parametrize(
    ("text", "value"), [(FORK, 1.5), (MACHINE, 2), (MACHINE + "reward -5", -3), (MACHINE + "reward -2.5", -0.5)]
)
def test_storm_and_a_saved_model_give_the_gain(text, value):
    stormpy, spec = pytest.importorskip("stormpy"), save("a.mdp", text)
    question = command("export", spec, "--to", "drn", "--json").json
    answer = stormpy.model_checking(stormpy.build_model_from_drn("a.drn"), stormpy.parse_property(question["property"]))
    assert question["offset"] + question["sign"] * answer.get_value(0) == approx(value, abs=1e-3)
    command("export", spec, "--to", "npz")
    assert mdplang.load_model("a.npz").solve().value == approx(value)


def test_arrays_and_tables_can_ask_for_the_average():
    model = mdplang.loads(MACHINE)
    again = mdplang.from_arrays(model.P, model.R, criterion=model.criterion, labels={"down": [1]})
    assert (again.solve().value, again.require("average(down)", at_most=0.1).solve().value) == approx((2, 1.3))
    for options in ({"criterion": "mean"}, {"criterion": "average", "discount": 0.9}):
        with pytest.raises(mdplang.SpecError, match="criterion"):
            mdplang.from_arrays(model.P, model.R, **options)
    table = save("t.csv", "state,action,next_state,probability,reward\na,go,b,1,1\nb,go,a,1,4\n")
    assert mdplang.loads(command("convert", table, "--criterion", "average").out).solve().value == approx(2.5)
    assert command("convert", table, "--criterion", "average", "--horizon", 5).code == 2


@pytest.mark.parametrize(
    ("formula", "masked"), [("G F (n == 0)", [1, 2]), ("F G (n == 1)", [2]), ("G F (n != 1)", [1])]
)
def test_the_shield_masks_the_traps_from_which_a_formula_cannot_be_met(formula, masked):
    pytest.importorskip("gymnasium")
    text = f"var n: 0..2 = 0\naction go(to: 0..2) {{ if n == 0 {{ n = to }} }}\nrequire f: {formula}"
    env = mdplang.loads(text).to_gymnasium(shield=True, monitors=True, max_episode_steps=3)
    env.reset(seed=0)
    for step in range(3):
        observation, _, terminated, truncated, info = env.step(0)
        assert np.flatnonzero(info["action_mask"] == 0).tolist() == masked
        assert (terminated, truncated, info["formulas"]) == (False, step == 2, {"f": "open"})
        assert observation in env.observation_space

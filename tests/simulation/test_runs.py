"""Sampling through the two protocols, against closed forms and the textbook meaning of formulas."""

import copy
import subprocess
import sys
from dataclasses import dataclass
from random import Random

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mdplang
from mdplang.dynamics import RESTART
from mdplang.dynamics.generative import ArrayModel, StepFunctionModel
from mdplang.logic.memory import JointMonitor, monitors_of
from mdplang.simulation.runs import OPEN, Simulator, pays_at_random
from tests.dynamics.random_specs import random_spec
from tests.logic.textbook import holds, random_formula, show

LAMPS = """
var on[1..60]: bool = false
action light(i: 1..60) when not on[i] { on[i] = chance(0.25); cost matches: 1 }
reward sum(on[i] for i in 1..60)
horizon 20
measure first: F[0,3] on[1]
measure matches: total(matches)
"""
BET = """
var done: bool = false
action bet { if chance(0.3) { reward 10 }; done = true }
action fold { reward 1; done = true }
terminal when done
"""


@dataclass
class Rule:
    """A policy that remembers nothing."""

    act: object

    def episode(self, seed=None):
        return self


class Coin:
    """Tosses once, at the start of each episode."""

    def episode(self, seed=None):
        action = Random(seed).choice(["bet", "fold"])
        return Rule(lambda state: action)


def covers(figure, truth):
    low, high = figure.interval
    return abs(figure.mean - truth) <= high - low


def test_tables_routes_and_anything_with_episodes_are_policies():
    model = mdplang.loads("grid 3 x 3\nstart where true\nreward -1\ndiscount 0.9")
    policies = [model.solve().policy, model.hierarchy().route(0, 8), Coin()]
    assert [isinstance(each, mdplang.Policy) for each in (*policies, len)] == [True, True, True, False]
    with pytest.raises(mdplang.SpecError, match="is not a policy"):
        model.simulate("right")


def test_a_rule_runs_on_a_model_too_large_to_enumerate():
    model, in_order = mdplang.loads(LAMPS), Rule(lambda state: f"light({state['on'].index(False) + 1})")
    sampled, trace = model.simulate(in_order, 400), model.trace(in_order, seed=1)
    assert covers(sampled.value, 0.25 * sum(range(20)))
    assert covers(sampled.measures["first"], 1 - 0.75**3)
    assert (sampled.measures["matches"].mean, sampled.steps.mean, sampled.cut_short) == (20, 20, 0)
    assert list(trace.rewards) == [sum(state["on"]) for state in trace.states[:-1]]
    assert "built" not in vars(model)


def test_each_episode_has_its_own_seed_and_the_same_seed_repeats():
    model = mdplang.loads(BET)
    assert covers(model.simulate(Coin(), 3000).value, 2)
    assert model.simulate(Coin(), 50, seed=1) == model.simulate(Coin(), 50, seed=1) != model.simulate(Coin(), 50)


def test_a_rule_runs_on_arrays():
    P = np.array([[[0.5, 0.5], [0, 1]], [[1, 0], [1, 0]]])
    model = mdplang.from_arrays(
        P, [[0, 0], [0, 1]], horizon=3, start=[1, 0], actions=["go", "back"], states_first=False
    )
    assert covers(model.simulate(Rule(lambda state: ["go", "back"][state["state"]]), 2000).value, 0.5 + 0.25)


@pytest.mark.parametrize(
    ("action", "message"),
    [("lihgt(1)", "'lihgt\\(1\\)', which is not an action"), (0, "0, which is not"), ("light(1)", "no available")],
)
def test_a_wrong_action_is_refused(action, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.loads(LAMPS).simulate(Rule(lambda state: action), 20)


def test_a_table_does_not_run_past_its_horizon():
    text = "param n = 2\nvar a: bool = false\naction go { reward 1 }\nhorizon n"
    with pytest.raises(mdplang.SpecError, match="horizon of 2"):
        mdplang.loads(text, n=3).simulate(mdplang.loads(text).solve().policy)


@pytest.mark.parametrize("seed", range(12))
def test_both_generative_models_agree_with_the_arrays(seed):
    model, rng, count = mdplang.loads(random_spec(seed)), np.random.default_rng(seed), 500
    mdp, table = model.mdp, model.states
    choice = int(np.diff(mdp.first_outcome).argmax())
    state, action, outcomes = int(mdp.owners[choice]), int(mdp.actions[choice]), mdp.outcomes_of(choice)
    wanted = np.bincount(mdp.successors[outcomes], mdp.probabilities[outcomes], len(table))
    steps = StepFunctionModel(model.program, compiled=False)
    for sampler, row in (
        (steps, table.rows[state].tolist()),
        (ArrayModel(mdp, table), [state]),
        (ArrayModel(mdp, table, step_function=steps), [state]),
    ):
        seen = sampler.observe(tuple(row))
        assert (
            np.flatnonzero(list(seen[sampler.columns.available])).tolist() == mdp.actions[mdp.owners == state].tolist()
        )
        for taken, chances in ((action, wanted), (RESTART, mdp.start)):
            together = np.tile(np.array(row, np.int64), (count, 1))
            paid = sampler.step_all(together, np.full(count, taken), rng)[0]
            alone = np.array([sampler.step(tuple(row), taken, rng)[0] for _ in range(count)])
            for states in (together, alone):
                counts = np.bincount(sampler.find(states, table), minlength=len(table))
                tails = np.minimum(
                    stats.binom.cdf(counts, count, chances.clip(0, 1)),
                    stats.binom.sf(counts - 1, count, chances.clip(0, 1)),
                )
                assert tails.min() > 1e-6
            if taken == action:
                assert paid.mean() == approx(mdp.rewards[choice], abs=1e-9 + 5 * paid.std() / count**0.5)
                assert pays_at_random(model.program) or paid == approx(mdp.rewards[choice])


@pytest.mark.parametrize(
    ("body", "random"),
    [
        ("a = chance(0.5); reward 1", False),
        ("reward a; a = chance(0.5)", False),
        ("a = chance(0.5); reward old(a)", False),
        ("a = chance(0.5); reward a", True),
        ("if chance(0.5) { b = true }; cost fuel: b", True),
        ("let c = chance(0.5); b = c; if b { reward 1 }", True),
        ("reward uniform(1, 2)", True),
    ],
)
def test_payments_that_depend_on_a_draw_are_found(body, random):
    text = f"var a: bool = false\nvar b: bool = false\ndiscount 0.9\naction go {{ {body} }}"
    assert pays_at_random(mdplang.loads(text).program) == random


def test_runs_on_arrays_can_carry_the_rewards_as_drawn():
    model = mdplang.loads(BET)
    policy = model.solve().policy
    totals = [model.simulator(drawn=drawn).sample(policy, 99, np.random.default_rng(0), 5) for drawn in (True, False)]
    assert [sorted(set(runs.rewards)) for runs in totals] == [[0, 10], [approx(3)]]


@pytest.mark.parametrize("seed", range(25))
def test_verdicts_are_those_of_the_textbook(seed):
    atoms = ["a", "b", "do(flip)"]
    formula = random_formula(Random(seed), atoms, 3)
    model = mdplang.loads(f"""
        var a: bool = false
        var b: bool = false
        var over: bool = false
        action flip {{ a = chance(0.5); b = chance(0.5); over = chance(0.2) }}
        action swap {{ a = b; b = old(a) }}
        terminal when over
        horizon 6
        measure f: {show(formula)}
    """)
    policy = Rule(lambda state: "swap" if state["a"] and not state["b"] else "flip")
    for simulator in (model.simulator(), Simulator.of_step_function(model.program)):
        runs = simulator.sample(policy, 30, np.random.default_rng(seed), 6, record=True)
        for run in map(runs.run, range(30)):
            rows = zip(simulator.model.values(run.states), [*run.actions, None], strict=True)
            word = [
                {name for name, true in (state | {"do(flip)": action == 0}).items() if true} for state, action in rows
            ]
            verdict, step = run.verdicts["f"]
            assert (verdict, step != OPEN) == (holds(formula, word), True)
            assert holds(formula, word[: step + 1] + [set()] * (step + 1 < len(word))) == verdict


def test_many_runs_at_once_match_one_at_a_time_with_more_atoms_than_bits():
    text = "var n: 0..70 = 0\naction go { n = uniform(0, 70) }\nhorizon 9\n"
    program = mdplang.loads(text + "".join(f"measure m{i}: F[1,{1 + i % 3}] n == {i}\n" for i in range(70))).program
    together, rng = JointMonitor(monitors_of(program)), np.random.default_rng(0)
    alone = copy.deepcopy(together)
    truths, times = rng.random((40, 70)) < 0.5, rng.integers(4, size=40)
    memories = together.step_all(np.zeros(40, np.int64), truths, times)
    for run, verdicts in enumerate(together.verdicts_all(memories, truths, times + 1, times == 2)):
        read, time = truths[run].tobytes(), int(times[run])
        assert tuple(verdicts) == alone.verdicts(alone.step(0, read, time), read, time + 1, time == 2)


def test_runs_that_never_end_are_cut_soon_and_said_to_be_open():
    model = mdplang.loads("grid 3 x 1\nstart at (0, 0)\nregion hole at (2, 0) terminal\nmeasure safe: G !hole")
    sampled = model.simulate(Rule(lambda state: "left"), 20)
    assert (sampled.measures["safe"].mean, sampled.cut_short, sampled.undecided) == (1, 20, {"safe": 20})
    assert sampled.steps.mean == 1000


@pytest.mark.parametrize("measure", ["F n == 1500", "G[0,1499] n < 1500"])
def test_a_long_way_to_a_verdict_is_not_cut(measure):
    model = mdplang.loads(f"var n: 0..1500 = 0\naction go {{ n = min(n + 1, 1500) }}\nmeasure m: {measure}")
    runs = model.simulator().sample(Rule(lambda state: "go"), 1, np.random.default_rng(0), 1600, patience=10)
    assert (runs.holds["m"][0], runs.decided["m"][0] in (1499, 1500)) == (True, True)


def test_a_small_report_shows_drawn_rewards_without_numba(tmp_path):
    script = """if True:
        import sys, mdplang
        from mdplang.report.samples import sample_runs
        text = "grid 5 x 5\\nslip 0.2\\nstart at (0, 0)\\ngoal at (4, 4) reward 10\\nreward -1"
        solution = mdplang.loads(text).solve()
        solution.report(sys.argv[1])
        assert all(set(run.paid[0]) == {-1, 9} for run in sample_runs(solution).sampled.values())
        assert "numba" not in sys.modules
    """
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "report.html"]).returncode == 0

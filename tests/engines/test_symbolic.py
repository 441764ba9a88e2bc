"""Decision diagrams, by minimising and by structured dynamic programming, against the listed states."""

import os
import signal
import threading
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.diagrams import PRIME
from mdplang.engines import symbolic
from mdplang.limits import limits_moved
from mdplang.planning.structured import StructuredSolver
from tests.cli.running import CASES
from tests.cli.running import mdplang as run
from tests.dynamics.random_specs import random_spec
from tests.engines.comparing import assert_agrees, assert_earns_its_value, wishes

# Each lock opens only once those before it have, so a state's worth depends on the first that is shut.
LOCKS = """
param n = 30
param luck = 0.8
type lock = 1..n
var open[lock]: bool = false
start { for k in lock { open[k] = chance(0.5) } }
action pick(k: lock) when not open[k] and all(open[j] for j in lock if j < k) {
  for j in lock { if j > k { open[j] = false } }
  open[k] = chance(luck)
}
terminal when all(open[k] for k in lock)
reward -1
"""
TANGLE = """
discount 0.9
type cell = 0..39
var on[cell]: bool = false
start { for c in cell { on[c] = chance(0.5) } }
action flip(k: 0..1) {
  for c in cell { on[c] = chance(if old(on[(7 * c + k) % 40] != on[c * c % 40]) then 0.9 else 0.2) }
}
reward sum(on[c] * (c + 1) for c in cell)
"""
SOLVED = ["requirements/coin_toss", "requirements/energy_budget", "requirements/door_and_horizon"]
SOLVED += ["requirements/tiny_unavoidable_risk", "answers/free_loop", "answers/no_step_cost", "published/aima_4x3"]


def expected_picks(n, luck):
    return sum(0.5**first * (n - first + 1) for first in range(1, n + 1)) / luck


@pytest.fixture(params=["blocks", "diagrams"])
def way(request, monkeypatch):
    if request.param == "diagrams":
        monkeypatch.setattr(symbolic, "_minimised", lambda *_: None)
    return request.param


@pytest.mark.parametrize("seed", range(24))
def test_random_specs_agree_with_the_listed_states(seed, way, tmp_path):
    text = random_spec(seed).replace("discount 0.9", "horizon 4" if seed % 3 else "discount 0.6")
    text += "\n" + wishes(seed, ["lit", "a == 1", "b < 0", "do(stop)", "row[1] == 0"])
    solution = mdplang.loads(text).solve(engine="symbolic")
    assert ("block" in solution.engine_note) == (way == "blocks")
    assert_agrees(solution, text, tmp_path)


@pytest.mark.parametrize("seed", range(100, 130))
def test_just_the_faults_that_a_run_can_meet_are_found(seed):
    def is_faulty(engine):
        try:
            mdplang.loads(random_spec(seed, careless=True)).state_count(engine)
        except mdplang.SpecError:
            return True
        return False

    assert is_faulty("symbolic") == is_faulty("explicit")


@pytest.mark.parametrize("name", SOLVED)
def test_known_cases_give_the_same_figures(name, way, tmp_path):
    text = (CASES / f"{name}.mdp").read_text("utf-8")
    assert_agrees(mdplang.loads(text).solve(engine="symbolic"), text, tmp_path)


def test_a_billion_states_have_their_known_value_and_a_policy_that_earns_it(way):
    solution = mdplang.loads(LOCKS).solve(engine="symbolic")
    assert (solution.status, solution.state_count) == ("optimal", 2**30)
    assert solution.bounds[0] <= -expected_picks(30, 0.8) + 1e-9 <= solution.bounds[1] + 2e-9
    assert_earns_its_value(solution, 60)
    unlucky = mdplang.loads(LOCKS, luck=0.5).evaluate(solution.policy, engine="symbolic")
    assert unlucky.value == approx(-expected_picks(30, 0.5))


@pytest.mark.parametrize("setting", ["discount 0.9", ""])
def test_the_checker_refuses_false_values(setting, monkeypatch):
    solve, text = StructuredSolver.__call__, LOCKS + setting
    truth = mdplang.loads(text, n=4).solve(engine="explicit").value
    monkeypatch.setattr(symbolic, "_minimised", lambda *_: None)
    monkeypatch.setattr(StructuredSolver, "__call__", lambda *given: solve(*given) - given[1].acting * 1e-3)
    solution = mdplang.loads(text, n=4).solve(engine="symbolic")
    assert solution.status == "unproven"
    assert solution.bounds[0] <= truth <= solution.bounds[1]


@pytest.mark.parametrize("limit", [{"diagram_nodes": 100_000}, {"diagram_work": 30_000_000}])
def test_diagrams_past_a_limit_are_refused(limit):
    with limits_moved(**limit), pytest.raises(mdplang.LimitError, match="mdplang plan"):
        mdplang.loads(TANGLE).solve(engine="symbolic")


def test_ctrl_c_stops_a_long_operation():
    model = mdplang.loads(TANGLE)
    threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
    with pytest.raises(KeyboardInterrupt):
        model.solve(engine="symbolic")


def test_the_commands_take_a_model_that_cannot_be_listed(tmp_path):
    spec = tmp_path / "locks.mdp"
    spec.write_text(f"{LOCKS}expect value == {-expected_picks(30, 0.8)}\n")
    compiled = run("compile", spec, "--json", "-o", tmp_path).json
    assert (compiled["engine"], compiled["states"]) == ("symbolic", 2**30)
    page = (tmp_path / "locks/report.html").read_text("utf-8")
    assert all(each in page for each in ("A typical run", "<text>open[30]</text>", "<text>pick(30)</text>", "-37.5"))
    policy, symbolically = tmp_path / "locks/policy.npz", ("--engine", "symbolic")
    sampled = run("simulate", spec, "--policy", policy, "--episodes", 50, "--json", *symbolically).json
    assert sampled["value"]["exact"] == approx(compiled["value"])
    assert run("test", spec, *symbolically).code == 0
    assert run("sweep", spec, "--vary", "luck=0.5,1", "-o", tmp_path, "-j", 1, *symbolically).code == 0
    minimised = run("minimize", spec, "--json", "-o", tmp_path / "small.npz", *symbolically).json
    assert (minimised["blocks"], sum(minimised["sizes"])) == (31, 2**30)
    assert "open[1] and open[2] and not open[3]" in minimised["formulas"]
    assert mdplang.load_model(tmp_path / "small.npz").solve().value == approx(compiled["value"])


def with_members(seed):
    text = random_spec(seed) + "\nvar mood: {calm, tense, wild} = calm\nmeasure F[0,2] mood == wild\n"
    return text.replace("every step {", "every step {\nmood = draw(calm: 0.5, tense: 0.25, wild: else)", 1)


COLLECTED = "grid 4 x 1\nstart at (1, 0)\nflag key at (0, 0) reward 1\nrock gem at (2, 0) reward 2\ngoal at (3, 0)\n"
NAMED = """param names = ["new york", "a-b", "max"]; type town = names; discount 0.5
var home: town = "max"; var seen[town, 0..1]: bool = false
action move(to: town) { home = to; seen[to, 1] = true }
reward (home == "a-b") + 2 * seen["new york", 1]
"""


def test_a_block_that_no_expression_describes_has_no_formula():
    quotient = mdplang.loads(COLLECTED.replace("(2, 0) reward", "(1, 0), (2, 0) reward")).minimize(engine="symbolic")
    formulas = {quotient.formula(block) for block in range(quotient.mdp.state_count)}
    assert None in formulas
    assert not any("gem" in each for each in formulas if each)


def test_the_report_shows_the_loop_that_it_points_to(tmp_path):
    text = "var k: 0..1 = 0\naction stay { reward 1 }\naction go { k = 1 }\nterminal when k == 1"
    mdplang.loads(text).solve(engine="symbolic").report(tmp_path / "report.html")
    assert "<summary>The paying loop" in (tmp_path / "report.html").read_text("utf-8")


@pytest.mark.parametrize("text", [*map(with_members, range(20)), COLLECTED, NAMED], ids=range(22))
def test_each_formula_holds_in_just_the_states_of_its_block(text):
    quotient = mdplang.loads(text).minimize(engine="symbolic")
    formulas = [quotient.formula(block) for block in range(quotient.mdp.state_count)]
    listed = mdplang.loads(text + "".join(f"let block{n} = {each}\n" for n, each in enumerate(formulas)))
    held = [np.flatnonzero(listed.labels[f"block{n}"]).tolist() for n in range(len(formulas))]
    assert sorted(held) == sorted(each.tolist() for each in listed.minimize().classes())
    assert list(map(len, held)) == quotient.sizes


@pytest.mark.parametrize(
    ("line", "best"),
    [("measure m: total(c) + 5", 7), ("require m: 3 - total(c) with max", 1), ("measure m: 2 * total(c)", 4)],
)
def test_the_best_of_a_total_keeps_its_constant(line, best, way):
    model = mdplang.loads(
        f"horizon 2\nvar n: 0..1 = 0\naction pay {{ cost c: 1 }}\naction waste {{ cost c: 3 }}\n{line}"
    )
    assert model.best("m", engine="symbolic").estimate == approx(best)


def test_numbers_that_look_alike_in_the_field_are_not_merged():
    text = "horizon 1\nvar k: 0..1 = 0\nvar won: bool = false\nstart { k = chance(0.5) }\n"
    rare = text + "action go { won = chance(if k == 0 then 2 ** -52 else 1 / 47) }\nmeasure m: F won"
    assert mdplang.loads(rare).solve(engine="symbolic").measures["m"].probability == approx(1 / 94)
    with pytest.raises(mdplang.LimitError, match="--engine explicit"):
        mdplang.loads(f"{text}reward 1 + k * {PRIME}").solve(engine="symbolic")


def test_runs_that_never_end_are_found_without_sweeping_on(way):
    text = "var k: 0..2 = 0\naction wait { reward GAIN }\naction go { k += 1 }\nterminal when k == 2\npolicy lazy: wait"
    with limits_moved(diagram_work=500_000_000):
        assert mdplang.loads(text.replace("GAIN", "-1")).solve(engine="symbolic").policies["lazy"].value is None
        paying = mdplang.loads(text.replace("GAIN", "1"))
        if way == "blocks":
            assert paying.solve(engine="symbolic").status == "unbounded"
        else:
            with pytest.raises(mdplang.LimitError, match="do not settle"):
                paying.solve(engine="symbolic")


def test_a_policy_over_blocks_follows_a_drawn_duration_from_the_variables_alone():
    model = mdplang.loads(
        "discount 0.9\nvar k: 0..2 = 0\nvar noise: bool = false\nevery step { noise = chance(0.5) }\n"
        "action go when k < 2 takes uniform(1, 3) { k += 1 }\naction cash { reward k * k; k = 0 }"
    )
    policies = [model.solve(engine=each).policy for each in ("symbolic", "explicit")]
    for seed in range(5):
        seen = [{name: state[name] for name in ("k", "noise")} for state in model.trace(policies[1], seed, 30).states]
        ours, listed = (list(map(each.episode().act, seen)) for each in policies)
        assert ours == listed


def test_a_damaged_diagram_in_a_policy_file_is_refused(tmp_path):
    policy = mdplang.loads(LOCKS, n=4).solve(engine="symbolic").policy
    looping = policy.classes.blocks._replace(lows=np.full_like(policy.classes.blocks.lows, 10**6))
    replace(policy, classes=replace(policy.classes, blocks=looping)).save(tmp_path / "policy.npz")
    with pytest.raises(mdplang.SpecError, match="damaged"):
        mdplang.load_policy(tmp_path / "policy.npz")

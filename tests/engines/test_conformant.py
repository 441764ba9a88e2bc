"""The shortest fixed sequence that is sure to end, against a search of the listed states."""

import random

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.limits import limits_moved
from tests.cli.running import mdplang as run

HALL = 'grid """\n  ...\n  .L.\n  ..G\n"""\nstart at (0, 0)\ngoal at \'G\'\nreward -1\n'
DARK = "grid 4 x 3\nstart where true\ngoal at (3, 1)\nreward -1\n"


def random_spec(rng):
    lines = ["discount 0.9", "var s: 0..7 = 0", f"start {{ s = uniform(0, {rng.randint(1, 5)}) }}", "reward s"]
    for action in range(3):
        first = [rng.randrange(8) for _ in range(8)]
        second = [each if rng.random() < 0.85 else rng.randrange(8) for each in first]
        lines += [f"param to{action} = {[first, second]}"]
        lines += [
            f"action a{action} when s != {rng.randrange(14) if action else 9} {{ s = to{action}[chance(0.5)][s] }}"
        ]
    return "\n".join([*lines, "terminal when s == 7"])


def fewest_steps(model, barred=()):
    def going(states):
        return frozenset(each for each in states if not model.mdp.terminal[each])

    layer = seen = {going(np.flatnonzero(model.start))}
    for steps in range(200):
        if frozenset() in layer:
            return steps
        layer = {
            going(matrix[list(belief)].indices)
            for belief in layer
            for action, matrix in enumerate(model.P)
            if model.available[list(belief), action].all() and not any(model.states[s]["s"] in barred for s in belief)
        } - seen
        seen = seen | layer
    return None


@pytest.mark.parametrize("seed", range(40))
def test_random_specs_need_as_many_steps_as_a_plain_search_finds(seed):
    model = mdplang.loads(random_spec(random.Random(seed)) + "\nrequire G s != 6" * (seed % 2))
    solution, steps = model.plan("conformant"), fewest_steps(model, [6] * (seed % 2))
    assert (solution.status, solution.sequence and len(solution.sequence)) == (
        "optimal" if steps else "infeasible",
        steps,
    )
    if steps:
        earned = model.evaluate(solution.policy)
        assert (earned.value, earned.meets_requirements) == (approx(solution.value), True)
        assert model.simulate(solution.policy, 50, steps=steps).cut_short == 0


@pytest.mark.parametrize(
    ("lines", "status", "steps"),
    [
        ("", "optimal", 4),
        ("horizon 4", "optimal", 4),
        ("horizon 3", "infeasible", None),
        ("slip 0.1 in place", "infeasible", None),
        ("require (F at(0, 2)) and (F at(2, 0))", "optimal", 8),
        ("require F[0,3] goal", "infeasible", None),
        ("require G[0,4] not goal", "optimal", 5),
        ("require F[0,3] goal with probability >= 0.5", "violated", 4),
    ],
)
def test_a_horizon_and_sure_requirements_bind_the_sequence(lines, status, steps):
    solution = mdplang.loads(HALL + lines).plan("conformant")
    assert (solution.status, solution.sequence and len(solution.sequence)) == (status, steps)


def test_a_run_that_has_ended_from_the_start_needs_no_action():
    solution = mdplang.loads(HALL.replace("(0, 0)", "'G'") + "reward 5 when ended").plan("conformant")
    assert (solution.sequence, solution.value) == ((), approx(5))


def test_a_search_past_its_limit_is_refused():
    with limits_moved(beliefs=3), pytest.raises(mdplang.LimitError, match="sets of states"):
        mdplang.loads(DARK).plan("conformant")


def test_the_command_writes_a_policy_that_plays_the_sequence(tmp_path):
    (spec := tmp_path / "dark.mdp").write_text(DARK)
    result = run("plan", spec, "--method", "conformant", "--json", "-o", tmp_path).json
    assert (result["status"], result["method"], len(result["sequence"])) == ("optimal", "conformant", 5)
    episode = mdplang.load_policy(tmp_path / "dark/policy.npz").episode()
    assert [episode.act({"x": 0, "y": 0}) for _ in range(5)] == result["sequence"]
    assert "The shortest fixed sequence" in (tmp_path / "dark/report.html").read_text("utf-8")
    assert "sequence" not in run("compile", spec, "--json", "-o", tmp_path).json

"""One probability under a bound on a cost, solved for each count and not on the listed states."""

import json
import random
from dataclasses import replace
from math import comb

import pytest
from pytest import approx

import mdplang
from mdplang.checker.epochs import EpochBounds
from mdplang.cli.main import main
from mdplang.dynamics import build
from mdplang.engines.engine import Wishes
from mdplang.engines.epochs import EpochEngine
from mdplang.language.counters import CostCounter
from mdplang.limits import limits_moved
from mdplang.problem.epochs import Epochs, lone_probability

WALK = """
param bound = 60
var n: 0..20 = 0
var spent: 0..bound + 1 = 0
action walk { if chance(1 / 2) { n += 1 } }
action run { if chance(3 / 4) { n += 1 } }
every step { spent = min(spent + (if do(run) then 2 else 1), bound + 1) }
terminal when n == 20 or spent > bound
require soon: F(n == 20 and spent <= bound) with max probability
"""


def epochs_of(program):
    counter = CostCounter.find(program)
    return Epochs(counter, lone_probability(program), build(counter.uncounted))


def random_spec(rng):
    size, bound, actions = rng.randint(3, 7), rng.randint(1, 12), rng.randint(1, 3)
    lines = [f"var s: 0..{size} = 0", f"var c: 0..{bound + 3} = {rng.randint(0, 1)}"]
    for action in range(actions):
        arms = []
        for _ in range(size + 1):
            first, second = (rng.randint(0, size) for _ in range(2))
            odds = rng.choice(["0.5", "0.1", "1e-7"])
            arms.append(str(first) if rng.random() < 0.4 else f"draw({first}: {odds}, {second}: else)")
        body = " else ".join(f"if s == {state} {{ s = {arm} }}" for state, arm in enumerate(arms))
        lines.append(f"action a{action} {{ {body} }}")
    costs = [rng.choice([0, 0, 1, 2, 5]) for _ in range(size + 1)]
    lines += [f"param price = {costs}", f"every step {{ c = min(c + old(price[s]) * do(a0), {bound + 1}) }}"]
    goal = f"(s == {size} and c {rng.choice(['<=', '<', '>=', '==', '>'])} {bound})"
    lost = rng.choice(["false", "s == 1", f"c > {bound}"])
    formula = rng.choice([f"F {goal}", f"G not {goal}", f"(not ({lost})) U {goal}", f"(not ({lost})) W {goal}"])
    wish = f"require p: {formula} with {rng.choice(['max', 'min'])} probability"
    return "\n".join([*lines, f"terminal when {goal} or {lost}", wish if actions > 1 else f"measure p: {formula}"])


@pytest.mark.parametrize("seed", range(60))
def test_random_specs_agree_with_the_listed_states(seed):
    model = mdplang.loads(random_spec(random.Random(seed)))
    epochs = epochs_of(model.program)
    ours, listed = EpochEngine(epochs).solve(Wishes(1e-6)), model.solve(explain=False, engine="explicit")
    figure, expected, earned = (
        {**each.requirements, **each.measures}["p"] for each in (ours, listed, model.evaluate(ours.policy))
    )
    assert epochs.state_count == len(model.states)
    assert max(figure.bounds[0], expected.bounds[0]) <= min(figure.bounds[1], expected.bounds[1])
    assert max(figure.bounds[0], earned.bounds[0]) <= min(figure.bounds[1], earned.bounds[1])
    assert ours.status == "optimal"
    assert figure.estimate == approx(expected.estimate, rel=2e-6, abs=1e-100)


@pytest.mark.parametrize("bound", [20, 60, 400])
def test_a_tiny_probability_and_a_tiny_risk_keep_their_digits(bound):
    with limits_moved(states=200):
        solution = mdplang.loads(WALK.replace("action run", "action run when false"), bound=bound).solve()
    risk = sum(comb(bound, heads) for heads in range(20)) / 2**bound
    figure = solution.requirements["soon"]
    assert (solution.engine, solution.status) == ("epochs", "optimal")
    assert figure.probability == approx(1 - risk, rel=1e-9)
    assert figure.complement_bounds == approx((risk, risk), rel=1e-6, abs=0)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("action run {", "action run when spent < 30 {"),
        ("(if do(run) then 2 else 1)", "uniform(1, 2)"),
        ("(if do(run) then 2 else 1)", "n % 3"),
        ("(if do(run) then 2 else 1)", "(if do(run) and old(n) == 25 - 6 then -1 else 1)"),
        ("spent <= bound)", "spent + n <= bound)"),
        ("n == 20 and spent", "n == 19 and spent"),
        ("F(n", "F[0,30](n"),
        ("with max probability", "with probability >= 0.5"),
        ("require soon", "reward -1\nrequire soon"),
        ("require soon", "measure F n == 3\nrequire soon"),
        ("require soon: F(n == 20 and spent <= bound) with max probability", "measure F(n == 20 and spent <= bound)"),
    ],
)
def test_any_other_spec_is_listed(old, new):
    assert old in WALK
    with limits_moved(states=200), pytest.raises(mdplang.LimitError, match="more than 200 states"):
        mdplang.loads(WALK.replace(old, new)).solve()


def test_a_fault_beyond_the_bound_is_no_fault():
    text = WALK.replace("terminal when n == 20 or", "terminal when").replace("n == 20 and", "false and")
    assert EpochEngine.of(mdplang.loads(text, bound=15).program) is None
    assert mdplang.loads(text, bound=15).solve().status == "optimal"


@pytest.mark.parametrize("side", [0, 1])
def test_a_false_bound_in_one_epoch_is_refused(side, monkeypatch):
    solve = EpochBounds.solve

    def cheating(self, count, propose):
        def tampered(finals):
            claims = list(propose(finals))
            values = claims[side].values.copy()
            values[:20] += 1e-3 * (1 - 2 * side)
            claims[side] = replace(claims[side], values=values)
            return claims

        return solve(self, count, tampered if count == 5 else propose)

    epochs = epochs_of(mdplang.loads(WALK, bound=40).program)
    truth = EpochEngine(epochs).solve(Wishes(1e-6)).requirements["soon"].probability
    monkeypatch.setattr(EpochBounds, "solve", cheating)
    answer = EpochEngine(epochs).solve(Wishes(1e-6))
    assert answer.status == "unproven"
    assert answer.requirements["soon"].bounds[0] <= truth <= answer.requirements["soon"].bounds[1]


def test_its_episodes_are_like_any_others():
    with limits_moved(states=200):
        episode = mdplang.loads(WALK).solve().policy.episode()
    assert (episode.act({"n": 3, "spent": 5}), episode.on_plan, dict(episode.progress)) in [
        (action, True, {}) for action in ("walk", "run")
    ]
    with pytest.raises(mdplang.SpecError, match="is not a state"):
        episode.act([1])


def test_the_commands_take_such_a_model(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "walk.mdp").write_text(WALK + "expect states == 1092\n")

    def run(*words):
        assert main([*words, "walk.mdp", "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    listed = run("compile", "--engine", "explicit")
    ours = run("compile", "--max-states", "200")
    assert (listed["engine"], ours["engine"], ours["states"]) == ("explicit", "epochs", listed["states"])
    assert ours["requirements"]["soon"]["probability"] == approx(listed["requirements"]["soon"]["probability"])
    folder = tmp_path / "build/walk"
    assert sorted(each.name for each in folder.iterdir()) == ["policy.npz", "report.html", "result.json"]
    assert "for each value of <code>spent</code>" in (folder / "report.html").read_text("utf-8")
    sampled = run("simulate", "--policy", str(folder / "policy.npz"), "--episodes", "300")["requirements"]["soon"]
    assert sampled["exact"] == approx(ours["requirements"]["soon"]["probability"])
    assert main(["test", "walk.mdp", "--max-states", "200"]) == 0

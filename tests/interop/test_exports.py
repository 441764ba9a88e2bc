"""Exports, read back by the tools that they are for."""

import csv
from dataclasses import replace
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from pytest import approx
from scipy.sparse import csr_array

import mdplang
from tests.cli.running import CASES
from tests.cli.running import mdplang as command
from tests.cli.workspace import CORRIDOR, GAMBLE, save, scratch  # noqa: F401

LOOP_MAY_PAY = {"loop_that_does_not_pay", "paying_loop", "random_10", "deadline_stops_farming", "shortcut_not_taken"}
FOLDERS = ("answers", "basics", "published", "random", "requirements")
FOR_STORM = [spec for folder in FOLDERS for spec in sorted((CASES / folder).glob("*.mdp"))]
MAZE = CASES / "published" / "aima_4x3.mdp"


def storms_answer(text):
    stormpy = pytest.importorskip("stormpy")
    model = stormpy.build_model_from_drn("model.drn")
    (start,) = model.initial_states
    return stormpy.model_checking(model, stormpy.parse_property(text)).get_value(start)


def storms_value(spec):
    question = command("export", spec, "--to", "drn", "-o", "model.drn", "--json").json
    assert Path("model.drn").read_text("utf-8").startswith(f"// The value is {question['value_is']}\n")
    return question["offset"] + question["sign"] * storms_answer(question["property"])


@pytest.mark.parametrize("spec", FOR_STORM, ids=lambda spec: spec.stem)
def test_storm_solves_a_drn_file_to_our_value(spec):
    model = mdplang.load(spec)
    if spec.stem in LOOP_MAY_PAY:
        assert command("export", spec, "--to", "drn", "--json").json["property"] is None
        return
    free = mdplang.Model(replace(model.program, requirements=(), measures=(), abstractions=()), model.built)
    assert storms_value(spec) == approx(free.solve(explain=False).value, rel=1e-4, abs=1e-4)
    assert f"action {model.actions[model.mdp.actions[-1]]} " in Path("model.drn").read_text("utf-8")


@pytest.mark.parametrize("start", ["", "start { n = draw(0: 0.2, 1: 0.7, 3: else) }"])
@pytest.mark.parametrize("reward", ["", "reward n + 1", "reward -n - 1", "reward 3 * n - 4", "reward 1 when n > 5"])
@pytest.mark.parametrize("ending", ["", "terminal when n == 3"])
@pytest.mark.parametrize("criterion", ["", "discount 0.5", "discount 1e-5", "horizon 2", "horizon 3\ndiscount 2 / 3"])
def test_the_property_gives_our_value_under_every_criterion(start, reward, ending, criterion):
    if reward and not ending and not criterion:
        ending = "terminal when n == 3\naction wait { reward -9 }"
    steps = "var n: 0..3 = 0\naction walk { n = min(n + 1, 3) }\naction leap { if chance(0.4) { n = 3 } }"
    spec = save("walk.mdp", "\n".join([steps, start, reward, ending, criterion]))
    assert storms_value(spec) == approx(mdplang.load(spec).solve().value, abs=1e-4)


def test_storm_knows_the_labels_that_never_hold_and_the_accounts_that_are_never_paid():
    text = "discount 0.5\nvar n: 0..1 = 0\nevery step { n = 1 }\nlet high = n > 1\ncost fuel: 1 when high\nreward n"
    assert storms_value(save("flat.mdp", text)) == approx(1, abs=1e-4)
    questions = ['Pmax=? [F "high"]', 'Pmax=? [F "terminal"]', 'R{"fuel"}max=? [C]']
    assert list(map(storms_answer, questions)) == [0, 0, 0]


def test_csv_holds_the_policy_and_value_of_every_state():
    command("export", save("hall.mdp", CORRIDOR), "--to", "csv", "-o", "hall.csv")
    rows = list(csv.DictReader(Path("hall.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["x"], row["action"]) for row in rows] == [*((str(x), "right") for x in range(4)), ("4", "")]
    assert [float(row["value"]) for row in rows] == approx([-4, -3, -2, -1, 0])


def test_csv_tells_the_plans_of_a_mixture_apart():
    command("export", save("gamble.mdp", GAMBLE), "--to", "csv", "-o", "gamble.csv")
    rows = csv.DictReader(Path("gamble.csv").read_text("utf-8-sig").splitlines())
    opening = {row["plan"]: row["action"] for row in rows if row["outcome"] == "open"}
    assert (list(opening), len(set(opening.values()))) == (["1", "2"], 2)


def test_npz_needs_only_numpy_and_scipy():
    command("export", MAZE, "--to", "npz", "-o", "maze.npz")
    model = mdplang.load(MAZE)
    with np.load("maze.npz") as stored:
        P = csr_array((stored["P_data"], stored["P_indices"], stored["P_indptr"]), tuple(stored["P_shape"]))
        for row, (state, action) in enumerate(zip(stored["s_indices"], stored["a_indices"], strict=True)):
            assert P[[row]].toarray() == approx(model.P[action][[state]].toarray())
            assert stored["R"][row] == model.R[state, action]


def test_the_graph_and_dot_have_every_transition():
    model = mdplang.loads(CORRIDOR, p=0.5)
    graph = model.to_networkx()
    assert nx.shortest_path_length(graph, model.index(x=0), model.index(x=4)) == 4
    assert graph[model.index(x=0)][model.index(x=1)]["right"]["probability"] == 0.5
    command("export", save("hall.mdp", CORRIDOR), "--set", "p=0.5", "--to", "dot", "-o", "hall.dot")
    text = Path("hall.dot").read_text("utf-8")
    assert text.startswith("digraph") and text.count("->") >= graph.number_of_edges()

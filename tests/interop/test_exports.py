"""Exports, read back by the tools that they are for."""

import csv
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

FOR_STORM = ["aima_4x3", "gambler", "cliff_walking", "frozen_lake_4x4", "toolbox_forest", "taxi", "consensus"]
MAZE = CASES / "published" / "aima_4x3.mdp"


@pytest.mark.parametrize("case", [*(f"published/{name}" for name in FOR_STORM), "basics/flags", "basics/simple_5x5"])
def test_storm_solves_a_drn_file_to_our_value(case):
    stormpy, spec = pytest.importorskip("stormpy"), CASES / f"{case}.mdp"
    question = command("export", spec, "--to", "drn", "-o", "model.drn", "--json").json
    model, theirs = mdplang.load(spec), stormpy.build_model_from_drn("model.drn")
    found = stormpy.model_checking(theirs, stormpy.parse_property(question["property"]))
    value = sum(model.start[state] * found.get_value(state) for state in theirs.initial_states)
    assert question["offset"] + question["sign"] * value == approx(model.start @ model.solve().values, abs=1e-3)
    assert {name for name, mask in model.labels.items() if mask.any()} <= set(theirs.labeling.get_labels())
    assert f"action {model.actions[-1]} " in Path("model.drn").read_text("utf-8")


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

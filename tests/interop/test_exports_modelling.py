"""Exports of a spec with cells, an array argument, a clock and hidden variables."""

import csv
from pathlib import Path

import pytest
from pytest import approx

from tests.cli.running import ROOT, mdplang
from tests.cli.workspace import save, scratch  # noqa: F401

SPEC = ROOT / "tests" / "stored" / "v2" / "sample.mdp"


def test_the_csv_is_in_the_words_of_the_spec():
    assert mdplang("export", SPEC, "-o", "policy.csv").code == 0
    first, second, third, *_ = csv.DictReader(Path("policy.csv").read_text("utf-8").splitlines())
    shown = "place[red]", "place[blue]", "time", "action:under_way", "action"
    assert [first[name] for name in shown] == ["(0, 0)", "(2, 0)", "0", "", "charge"]
    assert [second[name] for name in shown[2:]] == ["1", "charge", "charge"]
    assert third["action"].startswith("go([right,")


def test_storm_finds_the_same_value_with_the_horizon_in_the_states():
    stormpy = pytest.importorskip("stormpy")
    facts = mdplang("export", SPEC, "-o", "model.drn", "--json").json
    model = stormpy.build_model_from_drn("model.drn")
    found = stormpy.model_checking(model, stormpy.parse_property(facts["property"])).get_value(model.initial_states[0])
    assert facts["offset"] + facts["sign"] * found == approx(
        mdplang("compile", SPEC, "--no-report", "--json").json["value"], rel=1e-5
    )
    assert "action go((right,left))" in Path("model.drn").read_text("utf-8")


def test_a_state_that_minimize_prints_is_one_that_distance_reads():
    spec = save(
        "vans.mdp",
        'param names = ["New York", "7"]\ntype city = names\nhorizon 2\nvar at: city = "7"\n'
        "action go(to[1..1]: city) takes 2 { at = to[1]; reward time }",
    )
    states = [state for members in mdplang("minimize", spec, "--json").json["classes"] for state in members]
    assert "at=New York,time=2" in states
    for state in states:
        assert mdplang("distance", spec, "--pair", state, states[0], "--json").json["distances"][0]["left"] == state

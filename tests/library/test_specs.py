"""The example library passes its own `expect` lines, and those lines are right."""

from pathlib import Path

import pytest
from pytest import approx

from mdplang.language import read_program
from mdplang.workspace.sources import catalogue
from tests.cli.running import ROOT, mdplang
from tests.library import reference_models as reference

SPECS = ROOT / "specs"
REFERENCES = {
    "rocks": reference.rocks,
    "basics/simple": reference.simple,
    "basics/flags": reference.flags,
    "basics/forest": reference.forest,
    "robots/warehouse": lambda **params: reference.warehouse(0.999, 0.9, **params),
    "robots/warehouse_rush": lambda: reference.warehouse(0.95, 0.7, capacity=17, deadline=17),
    "robots/patrol": reference.patrol,
    "operations/inventory": reference.inventory,
    "operations/inventory_premium": lambda **params: reference.inventory(0.99, **params),
    "operations/admission": reference.admission,
    "operations/ordering": reference.ordering,
    "operations/maintenance": reference.maintenance,
    "operations/perishable": reference.perishable,
    "operations/network_ring": lambda: reference.network("ring.csv", 1),
    "operations/network_star": lambda: reference.network("star.csv", 2),
    "robots/two_robots": reference.two_robots,
    "robots/courier": reference.courier,
    "robots/office": reference.office,
    "health/cohort": reference.cohort,
}


@pytest.mark.parametrize("name", catalogue())
def test_an_example_meets_its_expectations(name):
    run = mdplang("test", SPECS / f"{name}.mdp", "--json")
    assert (run.code, "warning" in run.err) == (0, False), run.out + run.err
    assert all(check["name"].startswith("expect") for check in run.json["checks"])


def test_the_library_is_formatted_and_sound():
    assert mdplang("fmt", "--check", SPECS).code == 0
    assert mdplang("check", SPECS).code == 0
    bases = {path.relative_to(SPECS).with_suffix("").as_posix() for path in SPECS.rglob("*.mdp")} - catalogue().keys()
    assert all(name.endswith("_base") for name in bases)


@pytest.mark.parametrize("name", REFERENCES)
def test_expected_values_match_a_linear_program(name):
    lines = [
        line for line in read_program(SPECS / f"{name}.mdp").expectations if line.figure in ("value", "infeasible")
    ]
    assert lines
    for line in lines:
        params = {key: value if isinstance(value, int) else float(value) for key, value in line.params}
        wanted = None if line.number is None else approx(float(line.number), abs=1e-6)
        assert REFERENCES[name](**params) == wanted


def test_only_the_hacked_race_is_warned_about(tmp_path):
    run = mdplang("compile", SPECS / "reward_hacking", "--json", "--no-report", "-j1", "-o", tmp_path)
    warned = {Path(result["spec"]).stem: len(result["warnings"]) for result in run.json_lines}
    assert (warned["race_cured"], warned["race_hacked"]) == (0, 1)

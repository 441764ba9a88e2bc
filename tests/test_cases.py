"""Specs with known answers, and faulty ones with the message that each must get.

The `expect` lines are read here and compared with the JSON, so `mdplang test` is not trusted.
"""

import re
from fractions import Fraction

import pytest
from pytest import approx

from tests.cli.running import CASES, mdplang

FIGURE = re.compile(r"^expect (\w+)(?:\((\w+)\))? (==|>=|<=) (\S+)(?: within (\S+))?", re.M)
STATUS = re.compile(r"^expect (infeasible|unbounded)", re.M)
SOUND = sorted(path for path in CASES.rglob("*.mdp") if path.parent.name != "rejected")
MESSAGES = {
    "average_against_total": "cannot compare a total with an average",
    "average_in_block": "an average is over whole runs",
    "average_needs_criterion": "needs `criterion average`",
    "average_of_two_things": "both a cost account and a value",
    "average_with_discount": "so it cannot have a discount",
    "average_with_horizon": "so it cannot have a horizon",
    "backward_interval": "the interval [5,2] is empty",
    "decimal_comma": "write 0.3",
    "divides_by_zero": "division by zero, in the state n = 0",
    "doubtful_reach": "`(G at(1, 0)) -> F goal` or `G(at(1, 0) -> F goal)`",
    "imports_itself": "imports_itself.mdp -> ",
    "initial_out_of_range": "outside 0..10",
    "missing_map": "nowhere.map",
    "misspelt_name": "did you mean `goal`?",
    "misspelt_statement": "did you mean `discount`?",
    "negative_weight": "is not a probability",
    "never_ends": "a `discount` or a `horizon`",
    "no_action_left": "no action is available in the state n = 2",
    "reserved_name": '`F` is reserved for "eventually"',
    "runs_out_of_range": "reaches 3, outside its range 0..2, in the state stock = 2 under the action `buy`",
    "setting_twice": "`slip` is set twice",
    "slip_above_one": "a probability lies in [0, 1]",
    "start_in_wall": "the cell (0, 0) is a wall",
    "swapped_cell": "off the map, which is 4 x 2",
    "temporal_in_reward": "belong in formulas",
    "unknown_criterion": "unknown criterion `mean`",
    "weights_short": "add up to 0.99",
}


@pytest.mark.parametrize("spec", SOUND, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_case_gives_its_known_answer(spec, tmp_path):
    text = spec.read_text("utf-8-sig")
    run = mdplang("compile", spec, "--json", "-o", tmp_path)
    result, status = run.json, next(iter(STATUS.findall(text)), "optimal")
    assert (result["status"], run.code) == (status, int(status != "optimal"))
    for kind, name, relation, number, within in FIGURE.findall(text):
        found = (result["measures"] | result["requirements"])[name][kind] if name else result[kind]
        wanted = float(Fraction(number))
        slack = float(within or (kind != "states") * 1e-6 * max(1, abs(wanted)))
        assert {"==": found == approx(wanted, abs=slack), ">=": found >= wanted, "<=": found <= wanted}[relation]
    if status == "optimal":
        low, high = result["bounds"]
        assert low <= result["value"] <= high <= low + 1e-6 * max(1, abs(result["value"]))
    assert (tmp_path / spec.stem / "report.html").exists()
    assert (tmp_path / spec.stem / "policy.npz").exists() == (status == "optimal")
    if spec.parent.name == "published":
        assert result["warnings"] == []


@pytest.mark.parametrize("spec", sorted((CASES / "rejected").glob("*.mdp")), ids=lambda path: path.stem)
def test_a_faulty_case_is_placed_and_explained(spec, tmp_path):
    run = mdplang("compile", spec, "--json", "-o", tmp_path)
    assert (run.code, run.json["status"]) == (2, "error")
    assert MESSAGES[spec.stem] in run.err
    marked = {number for number, line in enumerate(spec.read_text("utf-8").splitlines(), 1) if "# error:" in line}
    assert marked <= {error["line"] for error in run.json["errors"]}
    assert all(error["hint"] for error in run.json["errors"])


def test_a_chain_too_slow_to_iterate_is_eliminated(tmp_path):
    result = mdplang("compile", CASES / "published" / "haddad_monmege.mdp", "--set", "N=100", "--json", "-o", tmp_path)
    (measure,) = result.json["measures"].values()
    assert (result.json["status"], measure["probability"]) == ("optimal", approx(0.7, abs=1e-6))
    assert abs(result.json["value"]) == approx(3 * 2**99 - 2, rel=1e-6)

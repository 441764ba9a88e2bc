from fractions import Fraction
from xml.etree import ElementTree

import pytest

from mdplang.testing import decide
from tests.cli.running import mdplang
from tests.cli.workspace import CORRIDOR, GAMBLE, TOO_LATE, save, scratch  # noqa: F401

SLOW = CORRIDOR.replace("p = 0", "p = 0.5")  # worth -8
TINY = "action stay { reward 1e-9 }\ndiscount 0.5\n"  # worth 2e-9
RARE = """param p = 5e-10
var s: {open, safe, lost} = open
action go { s = draw(lost: p, safe: else) }
terminal when s != open
reward 1
measure risk: F(s == lost)
measure fine: G(s != lost)
"""
CANCELLING = """var n: 0..2 = 0
action go { if n == 0 { reward 0.1; n = 1 } else { reward -0.03; n = draw(2: 0.3, 1: else) } }
terminal when n == 2
"""


@pytest.mark.parametrize(
    ("spec", "line", "outcome"),
    [
        (SLOW, "value == -8", "passed"),
        (SLOW, "value == -8.0001", "failed"),
        (SLOW, "value == -8.0001 within 0.001", "passed"),
        (SLOW, "value == -8.0000001 within 0.00000001", "failed"),
        (SLOW, "value != -8", "failed"),
        (SLOW, "value >= -8", "passed"),
        (SLOW, "value <= -8", "passed"),
        (SLOW, "value > -8", "failed"),
        (SLOW, "value >= -7.9999999", "failed"),
        (SLOW, "value < -7.9999999", "passed"),
        (SLOW, "value == -16 with n = 9", "passed"),
        (SLOW, "states == 9 with n = 9", "passed"),
        (SLOW, "states > 5", "failed"),
        (SLOW, "value == 0 with n = 0", "error"),
        (SLOW, "infeasible", "failed"),
        (SLOW + TOO_LATE, "infeasible", "passed"),
        (SLOW + TOO_LATE, "unbounded", "failed"),
        (SLOW + TOO_LATE, "value <= 0", "failed"),
        (SLOW + TOO_LATE, "best(soon) == 0.25 with n = 3", "passed"),
        (SLOW + "measure soon: F[0,4] goal\n", "probability(soon) == 1/16", "passed"),
        (SLOW + "cost fuel: 2\nmeasure used: total(fuel)\n", "total(used) == 16", "passed"),
        (GAMBLE, "probability(crash) <= 0.1", "passed"),
        (GAMBLE, "probability(crash) <= 0.09", "failed"),
        (GAMBLE, "probability(crash) >= 0.2", "failed"),
        (TINY, "value == 2e-9", "passed"),
        (TINY, "value == 1e-9", "failed"),
        (TINY, "value == 0", "failed"),
        (TINY, "value > 0", "passed"),
        (TINY, "value <= 1.5e-9", "failed"),
        (RARE, "probability(risk) <= 1e-10", "failed"),
        (RARE, "probability(risk) <= 5e-10", "passed"),
        (RARE, "probability(risk) == 0", "failed"),
        (RARE, "probability(fine) == 1", "failed"),
        (RARE, "probability(fine) == 1 - 5e-10", "passed"),
        (RARE, "probability(fine) >= 1 - 1e-12 with p = 1e-10", "failed"),
        (RARE, "best(fine) >= 1 - 1e-12 with p = 1e-10", "failed"),
        (CANCELLING, "value == 0", "passed"),
        (CANCELLING, "value >= 0", "passed"),
        (CANCELLING, "value > 0", "failed"),
    ],
    ids=lambda value: "spec" if "\n" in value else value,
)
def test_an_expect_line(spec, line, outcome):
    run = mdplang("test", save("a.mdp", f"{spec}expect {line}"), "--json")
    (check,) = run.json["checks"]
    assert (check["name"], check["outcome"]) == (f"expect {line}", outcome)
    assert run.code == {"passed": 0, "failed": 1, "error": 2}[outcome]


@pytest.mark.parametrize("relation", ["==", "!=", "<", "<=", ">", ">="])
def test_bounds_that_lie_on_both_sides_decide_nothing(relation):
    assert decide((0.9, 1.1), relation, Fraction(1), Fraction(1, 100)) is None
    assert decide((0.9, float("inf")), relation, Fraction(1), Fraction(0)) is None


def test_a_line_that_the_bounds_cannot_settle_does_not_pass():
    run = mdplang("test", save("a.mdp", CORRIDOR + "expect value == -40/7 within 0 with p = 0.3"))
    assert run.code == 3
    assert "too wide to tell" in run.out


def test_a_library_is_reported_in_full_though_some_of_it_fails():
    save("specs/a_broken.mdp", "grid 3 x \x01")
    save("specs/base.mdp", "grid 3 x 1\nreward -1")
    save("specs/hall.mdp", 'import "base.mdp"\nstart at (0, 0)\ngoal at (2, 0)\nexpect value == -2\nexpect value < -2')
    save("specs/late.mdp", CORRIDOR + TOO_LATE)
    save("specs/silent.mdp", CORRIDOR)
    run = mdplang("test", "specs", "--junit", "out/junit.xml", "-j2")
    assert run.code == 2
    assert [line.split()[1] for line in run.out.splitlines()[:5]] == ["E", "s", ".F", "F", "."]
    assert "hall.mdp:5:1 | expect value < -2" in run.out
    assert "2 failed, 1 error, 2 passed, 1 skipped in " in run.out

    suite = ElementTree.parse("out/junit.xml").find("testsuite")
    assert [suite.get(total) for total in ("tests", "failures", "errors", "skipped")] == ["6", "2", "1", "1"]
    assert [fault.get("message") for fault in suite.iter("failure")] == ["value is -2", "the status is infeasible"]


def test_files_that_only_import_each_other_are_not_taken_for_bases():
    save("a.mdp", 'import "b.mdp"')
    save("b.mdp", 'import "a.mdp"')
    assert (mdplang("test", ".", "-j1").code, mdplang("check", ".").code) == (2, 2)

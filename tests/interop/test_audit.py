"""Cross-checks agree with right answers, and must be able to disagree with wrong ones."""

from dataclasses import replace

import pytest

import mdplang
from mdplang.interop.cross_checks import audit
from mdplang.logic import Monitor
from tests.cli.running import CASES

AUDITED = ["basics/forest", "published/aima_4x3", "requirements/closed_intervals", "requirements/until"]


@pytest.mark.parametrize("case", AUDITED)
def test_right_answers_are_agreed(case):
    found = audit(mdplang.load(CASES / f"{case}.mdp").solve(explain=False))
    assert found.agrees and "agrees" in [check.verdict for check in found.checks]


def test_a_wrong_value_is_disputed():
    solution = mdplang.load(CASES / "published" / "toolbox_forest.mdp").solve()
    wrong = replace(solution, value=solution.value + 0.1)
    vars(wrong)["values"] = solution.values + 0.1
    assert audit(wrong).agrees is False


def test_a_wrong_monitor_is_disputed(monkeypatch):
    model = mdplang.loads(
        "grid 3 x 1\nslip 0.5 in place\nstart at (0, 0)\ngoal at (2, 0)\nreward -1\nmeasure F[0,3] goal"
    )
    monkeypatch.setattr(Monitor, "at_rest", lambda *_: True)
    assert audit(model.solve()).agrees is False


def test_a_tiny_value_that_is_twice_too_large_is_disputed():
    solution = mdplang.loads("action stay { reward 1e-9 }\nhorizon 2").solve()
    assert audit(solution).agrees is True
    assert audit(replace(solution, value=4e-9)).agrees is False


def test_an_audit_that_checks_nothing_does_not_agree():
    found = audit(mdplang.loads("grid 120 x 120\nstart at (0, 0)\ngoal at (1, 1)\nreward -1").solve())
    assert found.to_json()["agrees"] is None
    assert [check.verdict for check in found.checks] == ["unchecked"]
    assert "too many for it" in found.lines[0]
    assert found.lines[-1] == "nothing was checked"

"""Second opinions agree with right answers, and must be able to disagree with wrong ones."""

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
    assert not audit(wrong).agrees


def test_a_wrong_monitor_is_disputed(monkeypatch):
    model = mdplang.loads(
        "grid 3 x 1\nslip 0.5 in place\nstart at (0, 0)\ngoal at (2, 0)\nreward -1\nmeasure F[0,3] goal"
    )
    monkeypatch.setattr(Monitor, "at_rest", lambda *_: True)
    assert not audit(model.solve()).agrees


def test_what_is_too_large_to_check_is_said():
    found = audit(mdplang.loads("grid 120 x 120\nstart at (0, 0)\ngoal at (1, 1)\nreward -1").solve())
    assert found.agrees and "could not" in str(found)

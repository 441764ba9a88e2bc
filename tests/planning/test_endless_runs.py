"""With no reward every policy counts. With rewards only those that end do, and the verdict says when that matters."""

import numpy as np
import pytest
from pytest import approx

import mdplang

LAKE = '''grid """
  S...
  .H.H
  ...H
  H..G
"""
slip 2 / 3 sideways
start at 'S'
goal at 'G'
region hole at 'H' terminal
cost steps: 1
'''


def test_with_no_reward_a_policy_may_stay_safe_for_ever():
    model = mdplang.loads(LAKE + "require dry: G !hole\nmeasure length: total(steps)")
    solution = model.solve()
    assert (solution.status, solution.value, solution.note) == ("optimal", 0, None)
    assert solution.measures["length"].total == float("inf")
    assert model.evaluate(solution.policy).requirements["dry"].probability == 1
    assert model.simulate(solution.policy, 50).requirements["dry"].mean == 1


def test_among_the_best_policies_one_that_ends_is_taken():
    solution = mdplang.loads(LAKE + "require F goal with max probability\nmeasure ends: F ended").solve()
    assert next(iter(solution.requirements.values())).probability == approx(14 / 17)
    assert solution.measures["ends"].probability == 1


def test_an_endless_run_cannot_keep_a_budget_that_it_pays_into():
    solution = mdplang.loads(LAKE + "require dry: G !hole with max probability\nrequire total(steps) <= 1e6").solve()
    assert (solution.status, solution.requirements["dry"].probability) == ("optimal", approx(14 / 17))


@pytest.mark.parametrize(
    ("line", "status", "change"),
    [
        ("G !hole", "infeasible", "could be met"),
        ("G !hole with max probability", "optimal", "`r` would be 1"),
        ("G !hole with probability >= 0.5", "optimal", "the best for `r` would be 1"),
    ],
)
def test_with_rewards_the_verdict_says_what_the_rule_changes(line, status, change):
    solution = mdplang.loads(f"{LAKE}reward -1\nrequire r: {line}").solve()
    assert (solution.status, solution.requirements["r"].best) == (status, approx(14 / 17))
    assert change in solution.note and "`discount`" in solution.note
    lifted = mdplang.loads(f"{LAKE}reward -1\ndiscount 0.9\nrequire r: {line}").solve()
    assert (lifted.status, lifted.requirements["r"].best, lifted.note) == ("optimal", 1, None)


def test_it_says_nothing_where_the_rule_changes_nothing():
    assert mdplang.loads(f"{LAKE}reward -1\nrequire F goal with probability >= 0.5").solve().note is None


def test_with_no_reward_any_formula_counts_endless_runs():
    solution = mdplang.loads(LAKE + "require again: G F start").solve()
    assert (solution.status, solution.note) == ("optimal", None)
    hurried = mdplang.loads(LAKE + "reward -1\nrequire again: G F start").solve()
    assert hurried.status == "infeasible" and "could be met" in hurried.note


def test_a_chain_needs_no_terminal_state():
    solution = mdplang.loads("""var s: 0..2 = 0
        every step { if s == 0 { s = draw(0: 0.5, 1: 0.125, 2: else) } }
        measure one: F(s == 1)""").solve()
    assert (solution.status, solution.measures["one"].probability) == ("optimal", approx(0.25))


def test_arrays_of_zeros_are_no_reward():
    stay, jump = [[1, 0], [0, 1]], [[0, 1], [0, 1]]
    model = mdplang.from_arrays(np.array([stay, jump], float), np.zeros((2, 2)), discount=1, start=0)
    assert model.require("G(state == 0)").solve().status == "optimal"

"""A sum of accounts is rounded in its limit's favour. No verdict may rest on that favour."""

from fractions import Fraction

import pytest
from pytest import approx

import mdplang
from tests.planning.ledgers import Ledger

# A cycle costs each account exactly 61.
EVEN_LOOP = """
var s: 0..2 = 0
action lend when s == 0 { s = 1; cost a: 31; cost b: 30 }
action repay when s == 1 { s = 0; cost a: 30; cost b: 31 }
"""
STOP = "terminal when s == 2\naction stop when s == 0 { s = 2 }\n"


def solved(text):
    return mdplang.loads(text).solve(explain=False)


def test_a_loop_that_comes_out_even_refunds_nothing():
    spin = "action spin when s == 0 { reward 1; cost a: 1 }\nrequire r: total(a) <= total(b) + 5"
    model = mdplang.loads(EVEN_LOOP + STOP + spin)
    solution, best = model.solve(explain=False), model.best("r")
    assert solution.status in ("optimal", "unproven")
    assert solution.bounds[0] <= 5 <= solution.bounds[1]
    assert best.lower <= 0 <= best.upper


def test_an_endless_run_that_comes_out_even_does_not_drift():
    assert solved(EVEN_LOOP + "require total(a) <= total(b) - 5").status in ("infeasible", "unproven")


@pytest.mark.parametrize("shared", [1, 1000, 10**9])
def test_a_limit_that_leaves_no_room_opens_no_paying_loop(shared):
    solution = solved(f"""
    var s: 0..2 = 0
    terminal when s == 2
    action stop when s == 0 {{ s = 2; cost a: {shared} + 1; cost b: {shared} }}
    action enter(i: 1..5) when s == 0 {{ s = 1; cost a: 1 + i }}
    action leave when s == 1 {{ s = 2 }}
    action spin when s == 1 {{ reward 1 }}
    require total(a) <= total(b) + 1
    """)
    assert solution.status in ("optimal", "unproven")
    assert solution.bounds[0] <= 0 <= solution.bounds[1]


@pytest.mark.parametrize(("shared", "status"), [(1000, "optimal"), (10**9, "unproven")])
def test_the_bounds_hold_the_optimum_however_much_cancels(shared, status):
    solution = solved(f"""
    horizon 1
    action earn {{ reward 1; cost a: {shared} + 2; cost b: {shared} }}
    action pay {{ cost a: {shared}; cost b: {shared} + 1 }}
    require total(a) <= total(b)
    """)
    assert solution.status == status
    assert solution.bounds[0] <= Fraction(1, 3) <= solution.bounds[1]


@pytest.mark.parametrize("setting", ["discounted", "horizon", "ending"])
@pytest.mark.parametrize("seed", range(8))
def test_totals_that_are_made_equal_stay_so_when_the_policy_is_scored(seed, setting):
    ledger = Ledger(seed, setting)
    weights, _, _ = ledger.limits[0]
    ledger.limits = [(weights, "<=", 0), (weights, ">=", 0)]
    ledger._pose()
    model, optimum = mdplang.loads(ledger.text), ledger.maximum(ledger.reward)
    solution = model.solve(explain=False)
    assert solution.status == ("infeasible" if optimum is None else "optimal")
    if optimum is not None:
        assert solution.value == approx(optimum, rel=2e-6, abs=2e-6)
        assert model.evaluate(solution).meets_requirements


def test_a_limit_of_0_rules_out_a_cost_whose_share_underflows():
    text = "horizon 1\naction go { cost a: 1e-250; reward 1 }\naction wait { }\nrequire 1e-100 * total(a) <= 0"
    assert solved(text).value == 0


def test_a_measure_at_a_jump_is_named():
    solution = solved("horizon 3\naction go { cost a: 1; reward 1 }\nmeasure whole: floor(total(a))")
    assert (solution.status, solution.measures["whole"].bounds) == ("unproven", (2, 3))
    assert "`whole`" in solution.note

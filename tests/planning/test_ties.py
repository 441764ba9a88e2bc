"""Thresholds that leave no room, worked by hand."""

import pytest
from pytest import approx

import mdplang

FORK = """var s: 0..4 = 0
terminal when s >= 3
action a when s == 0 { s = 3 }
action b when s == 0 { s = 4 }
action c when s == 0 { s = draw(1: 0.5, 4: else); cost fare: 1 }
action spin when s == 1 { reward 1 }
action out when s == 1 { s = 3 }
"""


@pytest.mark.parametrize(
    "lines",
    [
        "F(s == 4) with probability <= 0.3; require F(s == 3) with probability <= 0.7",
        "F(s == 4) with probability >= 0.3; require F(s == 3) with probability >= 0.7",
        "F(s == 4) with probability >= 0.3; require F(s == 4) with probability <= 0.3",
        "total(fare) <= 0.5; require total(fare) >= 0.5",
        "F ended with min probability",
        "F(s == 4) with probability >= 0.3; require F(s == 3) with max probability",
    ],
)
def test_a_loop_that_a_tying_policy_enters_is_unbounded(lines):
    assert mdplang.loads(f"{FORK}require {lines}").solve(explain=False).status == "unbounded"


SPLIT = """var s: 0..5 = 0
terminal when s >= 3
action x when s == 0 {{ s = draw(3: 0.3, 5: else); reward 1 }}
action y when s == 0 {{ s = draw(3: 0.3, 4: {}, 5: else) }}
action z when s == 0 {{ s = 4 }}
require r: F(s == 3) with probability >= 0.3
require q: F(s == 4) with max probability
"""


@pytest.mark.parametrize("setting", ["", "horizon 2", "discount 0.9"])
def test_a_probability_is_forced_to_zero_only_if_no_tying_policy_raises_it(setting):
    forced = mdplang.loads(SPLIT.format(0) + setting).solve(explain=False)
    assert (forced.status, forced.value, forced.requirements["q"].probability) == ("optimal", approx(1), 0)
    for chance in (1e-3, 1e-15):
        solution = mdplang.loads(SPLIT.format(chance) + setting).solve(explain=False)
        found = solution.requirements["q"].probability == approx(chance, rel=1e-6, abs=0)
        assert (solution.status, found) in [("optimal", True), *[("unproven", False)] * (chance < 1e-9)]


LINGER = """var gone: bool = false
action linger { }
action leave { gone = true; reward -1; cost fare: 1 }
terminal when gone
require F gone
"""


@pytest.mark.parametrize("discount", [0.5, 0.99, 0.99999])
def test_a_value_of_zero_that_is_only_approached(discount):
    solution = mdplang.loads(f"{LINGER}discount {discount}").solve()
    assert solution.status == "optimal" and -1e-6 < solution.bounds[0] < 0 == solution.bounds[1]
    assert "putting it off" in solution.warnings[0].message


def test_a_budget_of_zero_cannot_be_met_by_putting_the_cost_off():
    assert mdplang.loads(f"{LINGER}discount 0.5\nrequire total(fare) <= 0").solve().status == "infeasible"


def test_a_free_way_out_that_is_rare_does_not_spoil_the_bound():
    solution = mdplang.loads("""var s: 0..2 = 0
        action pay when s == 0 { s = draw(2: 0.5, 1: else); cost fare: 1 }
        action back when s == 1 { s = draw(2: 2e-15, 0: else) }
        action wait when s == 1 { cost fare: 1 }
        terminal when s == 2
        require r: total(fare) <= 1""").solve()
    assert (solution.status, solution.requirements["r"].best) == ("infeasible", approx(2))

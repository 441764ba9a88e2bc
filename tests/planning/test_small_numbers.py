"""Figures far below the tolerance, against closed forms."""

from fractions import Fraction

import pytest
from pytest import approx

import mdplang

RUIN = """var w: 0..n = n - 40
action play { w += draw(1: 2 / 3, -1: else) }
terminal when w == 0 or w == n
measure ruined: F(w == 0)
measure survives: G(w > 0)
"""


def relative(number):
    return approx(float(number), rel=1e-6, abs=0)


@pytest.mark.parametrize("n", [81, 240, 360])
@pytest.mark.parametrize("setting", ["", "reward -1", "discount 0.9"])
def test_a_tiny_probability_and_its_complement(n, setting):
    solution = mdplang.loads(f"param n = {n}\n{RUIN}{setting}").solve()
    ruin = Fraction(2**40 - 1, 2**n - 1)
    assert solution.status == "optimal"
    assert (*solution.measures["ruined"].bounds, *solution.measures["survives"].complement_bounds) == (
        relative(ruin),
    ) * 4


def test_a_tiny_value_beside_ordinary_rewards():
    solution = mdplang.loads(f"param n = 81\n{RUIN}every step {{ if w == 0 {{ reward -1 }} }}").solve()
    assert (solution.status, *solution.bounds) == ("optimal", *[relative(-Fraction(2**40 - 1, 2**81 - 1))] * 2)


def test_a_value_that_cancels_is_still_proven():
    solution = mdplang.loads(
        "var s: 0..2 = 0\naction go { reward 0.1 - 0.2 * s; s += 1 }\nterminal when s == 2"
    ).solve()
    assert solution.status == "optimal" and -1e-7 < solution.bounds[0] <= 0 <= solution.bounds[1] < 1e-7


CHOICE = """var o: {{open, fine, dead}} = open
action safe {{ o = draw(dead: {0}, fine: else); reward 1 }}
action risky {{ o = draw(dead: 500 * {0}, fine: else); reward 100 }}
terminal when o != open
"""


@pytest.mark.parametrize("risk", ["1e-4", "1e-9", "1e-15", "1e-40"])
@pytest.mark.parametrize("setting", ["", "horizon 3", "discount 0.9"])
def test_the_size_of_a_risk_changes_nothing(risk, setting):
    def solve(line):
        return mdplang.loads(f"{CHOICE.format(risk)}{setting}\nrequire r: {line}").solve()

    for line in ("F(o == dead) with min probability", "G(o != dead) with max probability"):
        assert solve(line).value == relative(1)
    for line in ("F(o == dead) with probability <= {}", "G(o != dead) with probability >= 1 - {}"):
        assert solve(line.format(risk)).value == relative(1)
        assert solve(line.format(f"250.5 * {risk}")).value == relative(50.5)
        infeasible = solve(line.format(f"0.99999 * {risk}"))
        assert infeasible.status == "infeasible"
        figure = infeasible.requirements["r"]
        assert solve(f"{figure.text} with probability {figure.relation} {figure.nearest!r}").status == "optimal"
    assert solve(f"F(o == dead) with probability >= 501 * {risk}").status == "infeasible"


@pytest.mark.parametrize("room", ["1e-3", "5e-8", "1e-20"])
def test_any_room_to_enter_a_paying_loop_is_unbounded(room):
    solution = mdplang.loads(f"""var s: {{home, mine, done}} = home
        action leave when s != done {{ s = done; reward 1 }}
        action enter when s == home {{ s = mine }}
        action dig when s == mine {{ reward 1 }}
        terminal when s == done
        require safe: G(s != mine) with probability >= 1 - {room}""").solve()
    assert solution.status == "unbounded"


def test_a_budget_of_nothing_rules_out_the_way_to_a_paying_loop():
    solution = mdplang.loads("""var s: {home, mine, done} = home
        action leave when s != done { s = done; reward 1 }
        action enter when s == home { s = mine; cost fare: 1e-9 }
        action dig when s == mine { reward 1 }
        terminal when s == done
        require total(fare) <= 0""").solve()
    assert (solution.status, solution.value) == ("optimal", approx(1))

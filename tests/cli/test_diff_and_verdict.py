"""`diff` and the verdict on specs with totals, named policies, mappings, thin walls and a clock."""

import pytest

import mdplang
from mdplang.cli.verdict import details
from mdplang.diff import wording
from mdplang.diff.comparison import Comparison

STOCK = """
discount 0.9
param most = 0.1
var stock: 0..2 = 0
action order(amount: 0..2) when stock + amount <= 2 { stock += amount; reward -amount }
every step {
  let demand = uniform(0, 1)
  cost asked: demand
  cost lost: max(0, demand - stock)
  stock = max(0, stock - demand)
}
require served: total(lost) <= most * total(asked)
policy refill: order(1 - min(stock, 1))
"""
YARD = """
grid 3 x 2
type robot = {red, blue}
param pay = {red: 1, blue: 2}
wall between (0, 0) and (1, 0)
var place[robot]: cell = {red: (0, 0), blue: (2, 1)}
action go(r: robot, way: direction) { place[r] = moved(place[r], way); reward -pay[r] }
terminal when place[red] == place[blue]
"""
POOL = "horizon 30\ngrid 4 x 1\nstart at (0, 0)\ngoal at (3, 0)\nregion pool at (1, 0) reward 3\nreward -1\n"


def compared(text, old, new):
    assert old in text
    return wording.verdict(Comparison(mdplang.loads(text), mdplang.loads(text.replace(old, new))))


@pytest.mark.parametrize(
    ("text", "old", "new", "said"),
    [
        (STOCK, "most = 0.1", "most = 0.2", "became `total(lost) <= 0.2 * total(asked)`"),
        (STOCK, "1 - min(stock, 1)", "2 - stock", "the policy `refill` took `order(1)` and takes `order(2)`"),
        (STOCK, "policy refill", "# policy refill", "the policy `refill` was removed"),
        (YARD, "blue: 2}", "blue: 3}", "`pay[blue]` was 2 and is 3"),
        (YARD, "(0, 0) and (1, 0)", "(0, 0) and (0, 1)", "the wall between (0, 0) and (0, 1) was added"),
        (YARD, "blue: (2, 1)", "blue: (2, 0)", "begins as {red: (0, 0), blue: (2, 0)}"),
    ],
)
def test_diff_names_a_change(text, old, new, said):
    result = compared(text, old, new)
    assert not result["equivalent"]
    assert said in "\n".join(result["changes"] + result["declared"])


@pytest.mark.parametrize(
    ("text", "old", "new"),
    [
        (STOCK, "total(lost) <= most * total(asked)", "total(asked) >= 10 * total(lost)"),
        (STOCK, "order(1 - min(stock, 1))", "if stock == 1 then order(0) else order(1)"),  # it never has 2
        (POOL, "reward -1", "reward -1 + 0 * time"),
    ],
)
def test_diff_sees_through_a_rewording(text, old, new):
    assert compared(text, old, new)["equivalent"]


def test_the_verdict_gives_both_sides_and_each_named_policy():
    text = details(mdplang.loads(STOCK).solve(), None, True)
    assert "`served` compares `total(lost)` = 0.5 with `most * total(asked)` = 0.5." in text
    assert "policy refill  value -5.5  served -0.5" in text


def test_a_paying_loop_is_seen_although_the_state_counts_the_steps():
    solution = mdplang.loads(POOL + "reward 0 * time").solve()
    assert solution.loop.reward_per_step == pytest.approx(2)
    assert not mdplang.loads("horizon 5\naction work { reward 1 + 0 * time }").solve().loop

import csv
import shutil

import numpy as np
import pytest
from pytest import approx

import mdplang
from tests.cli.running import mdplang as run
from tests.cli.workspace import save, scratch  # noqa: F401

SHOP = """
param s = 1
param S = 3
param share = [0.25, 0.75]
horizon 3
var stock: 0..4 = 0
action wait {}
action order(n: 1..4) when stock + n <= 4 { stock += n; reward -1 - n }
every step { let sold = min(stock, draw(share)); reward 5 * sold; stock -= sold; cost held: stock }
measure shelf: total(held)
policy reorder: if stock <= s then order(S - stock) else wait
"""
CITIES = """
param names = ["rome", "oslo"]
type city = names
type van = {red, blue}
param depot = {red: "rome", blue: "oslo"}
horizon 1
var at[van]: city = depot
action go(to[van]: city) { for v in van { at[v] = to[v] }; reward to[red] == old(at[blue]) }
"""


def value_of_rule(s, S, stock=0, steps=3):
    if not steps:
        return 0
    paid, stock = (1 + S - stock, S) if stock <= s else (0, stock)
    outcomes = (0.25, 0), (0.75, min(stock, 1))
    return sum(p * (5 * sold + value_of_rule(s, S, stock - sold, steps - 1)) for p, sold in outcomes) - paid


def test_a_sweep_tunes_a_rule():
    assert run("sweep", save("shop.mdp", SHOP), "--vary", "s=0:1", "--vary", "S=2:4", "-j1", "--no-report").code == 0
    with open("build/shop/sweep.csv", encoding="utf-8") as file:  # noqa: PTH123
        rows = list(csv.DictReader(file))
    assert len(rows) == 6 and all(float(row["policy.reorder.total(shelf)"]) > 0 for row in rows)
    for row in rows:
        assert float(row["policy.reorder.value"]) == approx(value_of_rule(int(row["s"]), int(row["S"])))


def test_lists_and_mappings_are_set_and_varied_with_bare_names():
    spec = save("vans.mdp", CITIES)
    words = "--set", "names=[oslo,New York]", "--vary", "depot={red: oslo, blue: New York},{red: oslo, blue: oslo}"
    assert [row["value"] for row in run("sweep", spec, *words, "-j1", "--json").json_lines] == [approx(1)] * 2


@pytest.mark.parametrize("names", [["1", "0"], ["true", "New York"]])
def test_a_member_is_read_back_by_name_whatever_it_looks_like(names):
    model = mdplang.loads(CITIES, names=names, depot={"red": names[0], "blue": names[1]})
    assert model.solve().policy.episode().act({}).arguments["to"]["red"] == names[1]
    assert [model.states.parse(model.states.show(state)) for state in range(4)] == list(range(4))


def test_a_name_that_is_also_a_policy_file_is_refused():
    spec = save("shop.mdp", SHOP)

    def exact(policy):
        return run("simulate", spec, "--policy", policy, "--episodes", 2, "--json").json["value"]["exact"]

    assert exact("reorder") == approx(value_of_rule(1, 3))
    assert "did you mean `reorder`" in run("simulate", spec, "--policy", "reordr").err
    solution = mdplang.load(spec).solve()
    solution.policy.save("best"), shutil.copy("best", "reorder")
    assert "--policy ./reorder" in run("simulate", spec, "--policy", "reorder").err
    assert exact("./reorder") == exact("best") == approx(solution.value)


def test_a_forbidden_choice_is_a_fault_only_where_the_policy_goes():
    model = mdplang.loads(
        SHOP + "policy greedy: order(3)\npolicy idle: if stock == 0 then wait else order(9 // (4 - stock))"
    )
    episode = model.policies["greedy"].episode()
    for attempt in (model.evaluate, model.simulate, lambda _: episode.act({"stock": 2})):
        with pytest.raises(mdplang.SpecError, match=r"`greedy` chooses `order\(3\)`, which is not available"):
            attempt("greedy")
    assert (model.evaluate("idle").value, model.simulate("idle", 5).value.mean) == (0, 0)
    with pytest.raises(mdplang.SpecError, match="cannot be 7"):
        episode.act({"stock": 7})


def test_a_named_policy_is_scored_on_another_model():
    rule = mdplang.loads(SHOP, s=0, S=2).policies["reorder"]
    assert mdplang.loads(SHOP).evaluate(rule).value == approx(value_of_rule(0, 2))


def test_the_random_policy_is_uniform_over_what_is_available():
    model = mdplang.loads("horizon 1\nvar n: 0..1 = 0\naction take(k: 0..9) when k % 4 == 1 { reward k }")
    assert model.evaluate("random").value == approx(5)
    low, high = model.simulate("random", 4000).value.interval
    assert low < 5 < high < 5.3


def test_a_clock_leaves_a_column_for_each_step_and_the_end_of_a_policy_as_they_are():
    text = "param h = 3\nhorizon h\naction rest {}\naction work { reward 1 + time }"
    model = mdplang.loads(text)
    assert model.evaluate(np.tile([1, 0, 1], (len(model.states), 1))).value == approx(4)
    with pytest.raises(mdplang.SpecError, match="stops after 3 steps"):
        mdplang.loads(text, h=4).evaluate(model.solve())

"""Costs of both signs, limits on their sums, and measures that are arithmetic of totals."""

import json
import math
import random
import re
from fractions import Fraction

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.interval import Interval
from mdplang.problem.arithmetic import Calculated, calculate, sums_in
from mdplang.report import verdict
from mdplang.results import result_json
from tests.planning.ledgers import ACCOUNTS, Ledger

SHOP = """
discount 0.95
var stock: 0..4 = 0
action order(amount: 0..4) when stock + amount <= 4 { stock += amount; reward -amount }
every step {
  let demand = uniform(0, 2)
  cost asked: demand
  cost lost: max(0, demand - stock)
  cost never: 0
  stock = max(0, stock - demand)
  reward -0.5 * stock
}
"""
SERVED = "require served: total(lost) <= 0.1 * total(asked)\n"
ONCE = "var done: bool = false\nterminal when done\naction leave { done = true }\n"


def solved(text, **options):
    return mdplang.loads(text).solve(**options)


@pytest.mark.parametrize("setting", ["discounted", "horizon", "ending", "looping"])
@pytest.mark.parametrize("seed", range(9))
def test_the_answer_is_the_linear_programs_in_any_unit(seed, setting):
    unit = ["1", "1e-9", "1e9"][seed % 3]
    ledger = Ledger(seed, setting, unit)
    model = mdplang.loads(ledger.text)
    solution, optimum = model.solve(explain=False), ledger.maximum(ledger.reward)
    best = ledger.signs[0] * ledger.maximum(ledger.signs[0] * ledger.sums[0], limited=False)
    assert model.best("r0").estimate / float(unit) == approx(best, abs=1e-6)
    assert solution.status == {None: "infeasible", np.inf: "unbounded"}.get(optimum, "optimal")
    if solution.status == "optimal":
        assert solution.value == approx(optimum, rel=2e-6, abs=2e-6)
        totals = [solution.measures[name].total / float(unit) for name in ACCOUNTS]
        for number, (sign, (weights, _, level)) in enumerate(zip(ledger.signs, ledger.limits, strict=True)):
            assert solution.requirements[f"r{number}"].total / float(unit) == approx(np.dot(weights, totals), abs=1e-5)
            assert sign * (np.dot(weights, totals) - level) >= -1e-5


def test_a_fill_rate_has_its_two_sides_everywhere():
    model = mdplang.loads(SHOP + SERVED + "measure fill: 1 - total(lost) / total(asked)")
    solution = model.solve()
    served = solution.requirements["served"]
    assert (solution.status, solution.value, served.met) == ("optimal", approx(-26.8), True)
    assert [(side.text, side.total) for side in served.sides] == [
        ("total(lost)", approx(2)),
        ("0.1 * total(asked)", approx(2)),
    ]
    assert verdict.achieved(served) == verdict.slack(solution, served) == "0"
    assert served.price == approx((31 - 17) / (2 + 14 / 3))
    assert result_json(solution)["requirements"]["served"]["sides"][1]["total"] == approx(2)
    assert solution.measures["fill"].total == approx(0.9)
    sampled = model.simulate(solution, episodes=400, seed=1)
    for mean, exact in ((sampled.measures["fill"], 0.9), (sampled.sides["served"]["total(lost)"], 2)):
        assert mean.interval[0] < exact < mean.interval[1] < mean.interval[0] + exact / 2


@pytest.mark.parametrize(
    "lines",
    [
        "require total(asked) / 10 + 3 >= 3 + total(lost)",
        "let spare(a, b) = a - 10 * b\nlet enough = spare(total(asked), total(lost)) >= 0\nrequire enough",
        "type kind = {lost, asked}\nparam w = {lost: 10, asked: -1}\nrequire 0 >= sum(w[k] * total(k) for k in kind)",
        "cost credit: -0.1\nrequire sum([total(lost), total(credit)]) <= 0",
    ],
)
def test_a_limit_may_be_spelled_in_many_ways(lines):
    assert solved(SHOP + lines, explain=False).value == approx(-26.8)


def test_a_limit_may_be_added_from_python():
    model = mdplang.loads(SHOP).require("total(lost) - 0.1 * total(asked) + 1", at_most=1)
    assert model.solve(explain=False).value == approx(-26.8)


@pytest.mark.parametrize("line", ["total(lost) / total(asked) <= 0.1", "1 - total(lost) / total(asked) >= 0.9"])
def test_a_ratio_is_refused_with_a_linear_form_that_works(line):
    with pytest.raises(mdplang.SpecError, match="must be linear") as refusal:
        mdplang.loads(f"{SHOP}require {line}")
    linear = refusal.value.diagnostics[0].hint.split("`")[1]
    assert solved(f"{SHOP}require {linear}", explain=False).value == approx(-26.8)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("require total(lost) <= stock", "reads the variable `stock`"),
        ("require 1 <= total(lost) <= 2", "one comparison"),
        ("require total(lost) < total(asked)", "cannot use `<`"),
        ("require G(total(lost) <= 2)", "`total` cannot be used in a formula"),
        ("reward total(lost)", "`total` cannot be used in"),
        ("measure total(lost) <= 2", "limited, optimised or measured"),
        ("measure total(lost) / 0", "division by zero"),
        ("measure total(lost) % 2", "cannot be applied to a total"),
        ("measure total(lots)", "unknown cost account"),
    ],
)
def test_a_misplaced_total_is_refused(line, message):
    with pytest.raises(mdplang.SpecError, match=re.escape(message)):
        mdplang.loads(SHOP + line)


def test_the_nearest_threshold_works_when_pasted_in():
    solution = solved(SHOP + "require tight: total(lost) + 3 <= total(asked) / 30", explain=True)
    tight = solution.requirements["tight"]
    assert (solution.status, tight.best) == ("infeasible", approx(-2 / 3))
    assert solved(f"{SHOP}require {verdict.nearest(solution, tight)}", explain=False).status == "optimal"


def test_a_large_cost_that_is_avoided_excuses_no_miss():
    text = "horizon 1\naction cheat { cost a: 1.0000001; cost b: 1 }\naction splurge { cost a: 1e12; cost b: 1e3 }\n"
    solution = solved(text + "require fair: total(a) <= total(b)\npolicy p: cheat")
    assert solution.status == "infeasible"
    assert solution.policies["p"].requirements["fair"].met is False


@pytest.mark.parametrize("extra", ["0.001", "0.000001", "0.000000003", "0"])
def test_a_limit_that_is_just_met_by_accounts_that_nearly_cancel_is_met(extra):
    text = f"horizon 7\naction go {{ cost a: 1 + {extra}; cost b: 1; reward 1 }}\n"
    for relation in ("<=", ">="):
        solution = solved(text + f"require r: total(a) {relation} total(b) + 7 * {extra}", explain=False)
        low, high = solution.requirements["r"].bounds
        assert solution.status == "optimal"
        assert low <= 7 * Fraction(extra) <= high


def test_two_limits_can_make_totals_equal():
    text = "discount 0.9\naction earn { cost a: 3; reward 1 }\naction pay { cost b: 1 }\n"
    solution = solved(text + "require total(a) <= total(b)\nrequire total(a) >= total(b)", explain=False)
    assert (solution.status, solution.value) == ("optimal", approx(2.5))


def test_payments_to_one_account_that_cancel_pay_nothing():
    text = ONCE + "action spin { cost c: 0.1; cost c: 0.2; cost c: -0.3; reward 1 }\nrequire total(c) <= 0"
    assert solved(text).status == "unbounded"


@pytest.mark.parametrize(("refund", "status"), [("-0.5", "unbounded"), ("-2", "optimal")])
def test_a_loop_may_pay_for_the_cost_of_another(refund, status):
    text = ONCE + f"action sell {{ cost c: 1; reward 1 }}\naction buy {{ cost c: -1; reward {refund} }}\n"
    solution = solved(text + "require budget: total(c) <= 3")
    assert (solution.status, solution.value) == (status, approx(3) if status == "optimal" else None)
    assert solution.requirements["budget"].best_bounds == (-math.inf, -math.inf)


def test_a_loop_that_lowers_a_total_is_limited_from_below():
    solution = solved(ONCE + "action spend { cost cash: -1; reward 1 }\nrequire total(cash) >= -4")
    assert (solution.status, solution.value) == ("optimal", approx(4))


@pytest.mark.parametrize(("back", "total"), [(-2, -math.inf), (0, math.inf), (-1, None)])
def test_an_endless_run_has_the_total_that_it_drifts_to(back, total):
    text = f"var on: bool = false\naction flip {{ on = not on; cost c: if on then 1 else {back} }}\n"
    solution = solved(text + "measure m: total(c)")
    assert (solution.measures["m"].total, bool(solution.measures["m"].undefined)) == (total, total is None)
    limited = solved(text + "require total(c) <= 5", explain=False).status
    assert limited == {-2: "optimal", 0: "infeasible", -1: "unproven"}[back]


def test_a_division_by_zero_is_said_plainly():
    model = mdplang.loads(SHOP + "measure odd: 1 / total(never)\npolicy idle: order(0)")
    solution = model.solve()
    result = json.loads(json.dumps(result_json(solution), allow_nan=False))
    assert solution.status == "optimal"
    for entry in (result["measures"]["odd"], result["policies"]["idle"]["measures"]["odd"]):
        assert (entry["total"], entry["undefined"]) == (None, "it divides by `total(never)`, which is 0")
    assert math.isnan(model.simulate(solution, episodes=3).measures["odd"].mean)


def random_arithmetic(rng, depth):
    if not depth:
        return rng.choice(["total(lost)", "total(asked)", "total(lost)", "0.3", "2"])
    left, right = (random_arithmetic(rng, rng.randrange(depth)) for _ in range(2))
    forms = [
        "({} + {})",
        "({} - {})",
        "({} * {})",
        "({} / (abs({}) + 1))",
        "min({}, {})",
        "max({}, {})",
        "({} ** 2 - {} ** 3)",
    ]
    return rng.choice(forms).format(left, right)


def test_interval_arithmetic_holds_the_exact_figure():
    rng = random.Random(0)
    texts = [f"total(lost) * total(asked) + {random_arithmetic(rng, 4)}" for _ in range(60)]
    program = mdplang.loads(SHOP + "".join(f"measure m{number}: {text}\n" for number, text in enumerate(texts))).program
    for text, line in zip(texts, program.measures, strict=True):
        exact = {name: Fraction(rng.randint(-300, 300), 70) for name in ("lost", "asked")}
        spread, totals = rng.choice([1e-15, 0.3]), {}
        for form in sums_in(line.subject.arithmetic):
            near = float(sum(weight * exact[name] for name, weight in form.weights))
            totals[form.without_constant] = Calculated(
                Interval(near, near - spread * (1 + abs(near)), near + spread * (1 + abs(near))), 0
            )
        figure = calculate(line.subject.arithmetic, totals).figure
        source = re.sub(r"total\((\w+)\)", r"\1", text).replace("0.3", "(one * 3 / 10)").replace("+ 1)", "+ one)")
        truth = eval(source, {**exact, "one": Fraction(1)})
        assert figure.lower <= truth <= figure.upper
        assert spread > 1e-15 or figure.width < 1e-9 * (1 + abs(truth))


def test_a_negative_cost_may_come_as_an_array():
    model = mdplang.from_arrays(np.ones((2, 1, 1)), np.array([[1.0, 0.0]]), discount=0.5, costs={"c": [[1.0, -3.0]]})
    assert model.require("total(c) <= 0").solve().value == approx(1.5)


def test_a_cost_that_is_paid_at_the_end_counts_in_a_limit():
    text = "horizon 3\ndiscount 0.5\nvar n: 0..3 = 0\naction add { n += 1; cost c: 1 }\naction skip { reward 1 }\n"
    solution = solved(text + "cost c: -4 * n when ended\nrequire total(c) <= -0.125")
    assert solution.value == approx(1.75 - 0.25 / 2)

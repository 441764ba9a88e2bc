"""Explanations tell the truth, and their advice works when it is applied to the spec."""

import html
import re
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats

import mdplang as library
from tests.cli.running import mdplang
from tests.cli.workspace import CORRIDOR, GAMBLE, save, scratch  # noqa: F401

ROOM = "grid 6 x 6\nslip 0.1\nstart at (0, 0)\ngoal at (5, 5) reward 10\nreward -1\n"
RISKY = """var o: {open, fine, dead} = open
action safe { o = draw(dead: 1e-7, fine: else); reward 1 }
action reckless { o = draw(dead: 0.9, fine: else) }
terminal when o != open
"""
LAVA = """grid 5 x 3
slip 0.1
start at (0, 0)
goal at (4, 0) reward 10
region lava at (2, 0) reward -10 terminal
reward -1
"""
DOOR = """param limit = 0.9
grid 9 x 4
slip 0.1 sideways
start at (0, 2)
goal at (8, 2) reward 10
region lava at (1..4, 3), (6..7, 1), (6..7, 3) reward -10 terminal
reward -1
require safe: G !lava with probability >= limit
"""


def compiled(text, *options):
    """What the terminal and the page say, as plain text."""
    run = mdplang("compile", save("spec.mdp", text), *options)
    page = Path("build/spec/report.html").read_text("utf-8")
    return run, html.unescape(re.sub(r"</?code>", "`", page.partition("<body>")[2].partition("<script")[0]))


def status(text):
    return library.loads(text).solve(explain=False).status


@pytest.mark.parametrize(
    ("base", "lines"),
    [
        (ROOM + "cost energy: 250\n", {"budget": ("total(energy)", "<= 1000")}),
        (ROOM + "cost energy: 1e-9\n", {"budget": ("total(energy)", "<= 1e-9")}),
        (RISKY, {"risk": ("F(o == dead) with probability", "<= 0")}),
        (LAVA, {"safe": ("G !lava with probability", ">= 1"), "soon": ("F[0,20] goal with probability", ">= 1")}),
    ],
)
def test_the_nearest_thresholds_can_be_pasted_from_the_terminal_or_the_page(base, lines):
    def spec(limits):
        return base + "".join(
            f"require {name}: {lines[name][0]} {limit}\n" for name, limit in zip(lines, limits, strict=True)
        )

    run, page = compiled(spec(limit for _, limit in lines.values()))
    told = re.search("nearest thresholds that work: (.*)", run.out)[1].split(", ")
    shown = re.findall(r'class="num nearest"[^>]*>(.*?)</td>', page)
    assert [status(spec(limits)) for limits in ([each.split(" ", 1)[1] for each in told], shown)] == ["optimal"] * 2


@pytest.mark.parametrize("line", ["F(o == dead) with probability <= 0", "G(o != dead) with probability >= 1"])
def test_accepting_a_tiny_risk_keeps_it_tiny(line):
    run, page = compiled(f"{RISKY}require risk: {line}")
    (way,) = {re.search("`(with m.. probability)` accepts", text)[1] for text in (run.out, page)}
    followed = library.loads(f"{RISKY}require risk: {line.partition(' with')[0]} {way}\nmeasure dies: F(o == dead)")
    assert followed.solve().measures["dies"].probability == approx(1e-7)


@pytest.mark.parametrize(
    ("line", "p", "wanted"),
    [
        ("F[0,{}] goal", 0, 4),
        ("x < 9 U[0,{}] goal", 0, 4),
        ("G(x == 1 -> F[0,{}] goal)", 0, 3),
        ("F[0,{}] goal with probability >= 0.9", 0.5, 4 + stats.nbinom.ppf(0.9, 4, 0.5)),
        ("G[0,{}] !goal with probability <= 0.1", 0.5, 4 + stats.nbinom.ppf(0.9, 4, 0.5)),
    ],
)
def test_the_deadline_that_is_named_is_the_shortest_that_works(line, p, wanted):
    base = CORRIDOR.replace("p = 0", f"p = {p}") + "require soon: "
    run, page = compiled(base + line.format(2))
    assert [f"if `soon` has a deadline of {wanted:g} in place of 2." in text for text in (run.out, page)] == [
        True,
        True,
    ]
    assert [status(base + line.format(int(steps))) for steps in (wanted - 1, wanted)] == ["infeasible", "optimal"]


def test_where_no_deadline_is_certain_both_ways_out_work():
    run, _ = compiled(ROOM + "require soon: F[0,5] goal")
    steps, odds = re.search(
        r"a deadline of (\d+) in place of 5 and `(.*)`, or if `soon` has no deadline", run.out
    ).groups()
    lines = f"F[0,{int(steps) - 1}] goal {odds}", f"F[0,{steps}] goal {odds}", "F goal"
    assert [status(f"{ROOM}require {line}") for line in lines] == ["infeasible", "optimal", "optimal"]
    assert "at best 0\n" in run.out
    assert "soon >= 0" not in run.out


def test_a_deadline_is_advised_only_if_it_works_beside_the_other_lines():
    found = library.loads(CORRIDOR + "require soon: F[0,2] goal\nrequire slow: G[0,6] !goal").solve(explain=True)
    assert [each.steps for each in found.requirements["soon"].deadlines] == [7]
    found = library.loads(CORRIDOR + "horizon 3\nrequire soon: F[0,2] goal").solve(explain=True)
    assert found.requirements["soon"].deadlines == ()


def test_every_requirement_that_is_impossible_alone_is_marked():
    run, page = compiled(
        LAVA + "require fine: F[0,9] y == 1 with probability >= 0.5\nrequire safe: G !lava\nrequire soon: F[0,20] goal"
    )
    assert "No policy meets `safe` or `soon`, even alone." in run.out
    assert "A run that fails `safe`" in run.out
    assert re.findall(r'data-name="(\w+)" class="bad"', page) == ["safe", "soon"]
    assert page.count("out of reach") == 2


@pytest.mark.parametrize("more", ["", "discount 0.95", "horizon 80"])
def test_a_paying_loop_is_named_though_a_slip_may_end_it(more):
    farm = f"region coin at (2, 1) reward 5\n{more}\n" + ROOM.replace("6 x 6", "6 x 4").replace("5, 5", "5, 3")
    solution = library.loads(farm).solve()
    (warning,) = solution.warnings
    assert (warning.message.startswith("reward hacking"), warning.span.line) == (True, 1)
    assert 1 < solution.loop.reward_per_step < 1.5  # 5 on every other step, less 1 on each, less the slips
    assert library.loads(farm.replace("region coin", "flag coin")).solve().warnings == ()


@pytest.mark.parametrize(
    "text",
    [
        "grid 3 x 2\nslip 0.04\nstart at (1, 0)\ngoal at (2, 0) reward 100\n"
        "region pit at (1, 1) reward -9000 terminal\nreward -0.01",
        "var on: bool = true\naction dare { on = chance(0.9); reward 1 }\n"
        "action quit { on = false; reward 2 }\nterminal when !on",
        "var on: bool = true\ndiscount 0.99\naction run { on = chance(0.9995); reward 3 }\n"
        "action sell { on = false; reward 50 }\nterminal when !on",
    ],
    ids=["waiting for a slip", "pressing one's luck", "running a machine"],
)
def test_honest_lingering_is_not_called_a_hack(text):
    assert library.loads(text).solve().warnings == ()


def test_the_curve_is_close_to_the_optimum_between_its_points():
    points = library.loads(DOOR).solve(explain=True).requirements["safe"].curve
    thresholds, values = zip(*((point.threshold, point.value) for point in points), strict=True)
    for limit in np.linspace(thresholds[0], thresholds[-1], 14)[1:-1].round(4).tolist():
        direct = library.loads(DOOR, limit=limit).solve(explain=False).value
        assert np.interp(limit, thresholds, values) == approx(direct, rel=0.03, abs=np.ptp(values) / 500)


def test_each_plan_of_a_mixture_has_its_own_figures():
    run, page = compiled(GAMBLE)
    assert re.search(r"plan 1 +value 1 +crash 0\n +plan 2 +value 10 +crash 0.5 \(not met\)", run.out)
    assert re.findall(r">([^<>\n]+)</td>", page.partition('id="plans"')[2].partition("</table>")[0]) == [
        "0.8",
        "1",
        "0",
        "0.2",
        "10",
        "✗ 0.5",
    ]
    result = mdplang("compile", "spec.mdp", "--json").json
    assert [plan["value"] for plan in result["plan_figures"]] == approx([1, 10])


def test_the_json_has_every_row_of_the_comparison():
    text = CORRIDOR + "clusters 2\nrequire slow: G[0,5] !goal"
    small = mdplang("compile", save("spec.mdp", text), "--json", "--no-report").json["abstraction"]
    assert small["lifted_unconstrained"]["value"] == approx(-4)
    assert small["lifted_unconstrained"]["requirements"]["slow"]["met"] is False


@pytest.mark.parametrize(
    "lines", ["require F[0,{}] x == 2\nrequire F[0,{}] goal", "require F[0,{}] x == 2 and F[0,{}] goal"]
)
def test_several_deadlines_are_lengthened_together(lines):
    run, _ = compiled(CORRIDOR + lines.format(1, 3))
    assert re.findall(r"a deadline of (\d) in place of (\d)", run.out) == [("2", "1"), ("4", "3")]
    assert status(CORRIDOR + lines.format(2, 4)) == "optimal"


def test_a_coin_beside_the_goal_is_a_paying_loop_too():
    text = "grid 5 x 1\nslip 0.3\nstart at (0, 0)\ngoal at (4, 0) reward 10\nregion coin at (3, 0) reward 5\nreward -1"
    assert [warning.span.line for warning in library.loads(text).solve().warnings] == [5]


def test_a_curve_that_is_not_concave_is_followed_too():
    text = """param limit = 0.6
    grid 3 x 2
    slip 0.2 sideways
    start at (2, 1)
    goal at (1, 1) reward 5
    region a at (2, 0)
    region mud at (0, 1) reward 0.5
    reward -1
    discount 0.9
    require dry: F[0,4] a and G !mud with probability >= limit
    require F a with max probability"""
    points = library.loads(text).solve(explain=True).requirements["dry"].curve
    thresholds, values = zip(*((point.threshold, point.value) for point in points), strict=True)
    for limit in (0.2, 0.308, 0.45, 0.7):
        direct = library.loads(text, limit=limit).solve(explain=False).value
        assert np.interp(limit, thresholds, values) == approx(direct, abs=0.03 * np.ptp(values))

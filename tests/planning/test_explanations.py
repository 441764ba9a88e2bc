"""Prices, curves, conflicts, loops and warnings, on specs that can be worked by hand."""

import pytest
from pytest import approx

import mdplang
from mdplang.engines import explicit
from tests.cli.running import CASES
from tests.cli.workspace import GAMBLE

HALL = "grid 5 x 1\nstart at (0, 0)\ngoal at (3, 0)\nreward -1\n"
FORK = """var side: {none, west, east} = none
action left { side = west }
action right { side = east }
terminal when side != none
"""


def test_the_price_and_the_curve_follow_the_line():
    solution = mdplang.loads(GAMBLE).solve()
    crash = solution.requirements["crash"]
    assert (solution.value, crash.probability, crash.price) == approx((2.8, 0.1, 18))
    assert (crash.best, crash.unconstrained, solution.unconstrained.value) == approx((0, 0.5, 10))
    assert len(crash.curve) > 3
    assert [point.value for point in crash.curve] == approx([1 + 18 * p.threshold for p in crash.curve], abs=1e-2)


def test_a_single_plan_states_its_gap():
    solution = mdplang.loads(GAMBLE).solve(deterministic=True)
    assert (solution.status, len(solution.policy.plans)) == ("approximate", 1)
    assert (solution.value, solution.gap) == approx((1, 1.8), abs=1e-5)


def test_a_conflict_leaves_out_the_innocent_and_its_nearest_thresholds_work():
    def spec(west, east):
        return f"""{FORK}require w: F(side == west) with probability >= {west}
            require done: F ended
            require e: F(side == east) with probability >= {east}"""

    solution = mdplang.loads(spec(0.7, 0.6)).solve()
    assert (solution.status, set(solution.conflict)) == ("infeasible", {"w", "e"})
    west, east = (solution.requirements[name] for name in "we")
    assert (west.best, east.best, west.nearest + east.nearest) == approx((1, 1, 1), abs=3e-6)
    assert mdplang.loads(spec(west.nearest, east.nearest)).solve().status == "optimal"


def test_a_tiny_risk_is_stated_with_a_run_that_fails():
    model = mdplang.loads("""var n: 0..30 = 0; var safe: bool = false
        every step { if chance(0.1) { n += 1 } else { safe = true } }
        terminal when safe or n == 30
        require never: G(n < 30)""")
    figure = model.solve().requirements["never"]
    assert (figure.risk, figure.failing_run.probability) == approx((1e-30, 1e-30), rel=1e-6, abs=0)
    assert [model.states[moment.state]["n"] for moment in figure.failing_run.moments] == list(range(31))


def test_a_paying_loop_names_the_line_that_pays():
    solution = mdplang.loads(HALL + "region pool at (1, 0) reward 3").solve()
    assert (solution.status, solution.loop.paid_by.line) == ("unbounded", 5)
    assert solution.loop.reward_per_step > 0
    assert "x = 1, y = 0" in [moment.text for moment in solution.loop.moments]


def test_the_best_chance_of_a_deadline_is_binomial():
    text = HALL + "slip 0.5 in place\nrequire soon: F[0,5] goal with max probability"
    solution = mdplang.loads(text).solve()
    assert (solution.status, solution.value, solution.requirements["soon"].probability) == (
        "optimal",
        approx(-6),
        approx(0.5),
    )


def test_a_small_model_that_falls_short_still_lifts_a_policy():
    solution = mdplang.load(CASES / "basics" / "forest.mdp").solve()
    assert solution.abstraction.lifted_value == approx(solution.value)


def test_an_unrefined_policy_is_scored_on_the_full_model():
    model = mdplang.load(CASES / "basics" / "simple_5x5.mdp")
    lifted, best = model.solve(refine=False), model.solve()
    assert lifted.status == "approximate"
    assert lifted.value == approx(model.evaluate(lifted.policy.table()).value) == approx(best.abstraction.lifted_value)
    assert lifted.value <= best.bounds[1] <= lifted.bounds[1] + 1e-5


@pytest.mark.parametrize(
    ("lines", "warning"),
    [
        ("reward 10 when goal", "never paid"),
        ("region beyond at (4, 0)", "cannot be reached"),
        ("horizon 5\nrequire F[0,9] goal", "horizon"),
        ("let never = y == 3\nrequire G(never -> F goal)", "never happens"),
        ("discount 0.9\nregion pool at (1, 0) reward 5", "reward hacking"),
        ("discount 0.9\nregion pool at (1, 0) reward 5\nrequire F goal", "putting it off"),
        ("require G(goal -> X !goal) with max probability", "ended"),
        ("var a[0..2]: 0..9 = 0\nevery step { for i in 1..2 { a[i] = a[i - 1] } }", "old"),
        ("clusters 40", "more clusters"),
    ],
)
def test_a_doubtful_spec_is_warned_about(lines, warning):
    found = [each for each in mdplang.loads(HALL + lines).solve().warnings if warning in f"{each.message} {each.hint}"]
    assert found and found[0].span.line >= 5 and found[0].hint


def test_a_sound_spec_is_not():
    assert mdplang.loads(HALL + "require F[0,5] goal").solve().warnings == ()


def test_explanations_keep_to_a_budget_and_say_what_they_left_out(monkeypatch):
    monkeypatch.setattr(explicit, "LEAST_EXPLAINING", 0)
    model = mdplang.loads(GAMBLE)
    short, full = model.solve(), model.solve(explain=True)
    assert not short.explained and not short.requirements["crash"].curve
    assert "the trade-off curves" in short.unexplained
    assert (full.explained, full.unexplained, full.value) == (True, (), short.value)
    assert len(full.requirements["crash"].curve) > 3


def test_the_horizon_of_an_unbounded_counter_is_no_goal():
    text = """horizon 4
    var n: int = 0
    action up { n += draw(1: 0.7, 0: else); reward n }
    action down { n -= 1; reward 1 }"""
    assert not mdplang.loads(text).solve().warnings

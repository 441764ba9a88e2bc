"""The page of a sweep shows every label and every turn, or says what it leaves out."""

from itertools import product

import pytest

import mdplang
from mdplang.report.sweep import write_sweep_report
from tests.cli.running import mdplang as command
from tests.cli.workspace import GAMBLE, save, scratch  # noqa: F401
from tests.report.measuring import DESKTOP, PHONE, as_number, scrolls_sideways, unreadable

LONG = "the_share_of_customers_who_walk_away_before_anyone_has_served_them"
SHOP = """param price = 5
var s: 0..3 = 0
horizon 52
action sell { reward 40000 * price; s = uniform(0, 3) }
measure full: F[0,3] s == 3
"""


@pytest.fixture(scope="module")
def results():
    """One that is optimal, one that is infeasible and one that failed."""
    optimal = mdplang.loads(GAMBLE).solve().to_json()
    infeasible = mdplang.loads(f"{GAMBLE}require never: F false with probability >= 0.5").solve().to_json()
    faults = [{"message": "the first fault"}, {"message": "the second fault"}]
    failed = {**optimal, "status": "error", "value": None, "requirements": {}, "errors": faults}
    return optimal, infeasible, failed


def swept(visit, values, result_at):
    points = product(*values.values())
    rows = [{**result_at(*point), "params": dict(zip(values, point, strict=True))} for point in points]
    write_sweep_report(rows, list(values), "A sweep", "sweep.html")
    return readable(visit("sweep.html"))


def readable(page):
    for viewport in (DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        assert not scrolls_sideways(page)
        assert [fault for card in page.locator("figure:visible, #turns").all() for fault in unreadable(card)] == []
    return page


def ticks(page, axis, plot=0):
    return [as_number(text) for text in page.locator(".chart").nth(plot).locator(f".tick.{axis}").all_text_contents()]


def test_millions_are_read_in_full(visit):
    command("sweep", save("shop.mdp", SHOP), "--vary", "price=5:6:0.25", "-j1")
    page = readable(visit("build/shop/sweep.html"))
    assert ticks(page, "y")[-1] == "12500000"
    assert ticks(page, "y", plot=1) == ["0.578125"]


def test_probabilities_near_1_are_drawn_by_their_complements(visit):
    text = (
        "param risk = 0.1\nvar ok: bool = true\nhorizon 1\naction go { ok = draw(false: risk, true: else); reward 1 }"
    )
    command("sweep", save("sure.mdp", f"{text}\nmeasure safe: G ok"), "--vary", "risk=1e-20,5e-20", "-j1")
    page = readable(visit("build/sure/sweep.html"))
    assert page.locator("figure h3").last.inner_text() == "1 - probability of safe"
    assert ticks(page, "y", plot=1) == [f"{digit}e-20" for digit in range(1, 6)]


def test_long_names_text_and_truth_values_are_shown_in_full(visit, results):
    maps = [f"maps/{floor}/of_the_warehouse_by_the_river.map" for floor in ("ground", "first", "top")]
    values = {LONG: maps, f"{LONG}_too": [True, False]}
    page = swept(visit, values, lambda path, flag: results[maps.index(path) * flag])
    assert ticks(page, "x") == ["#1", "#2", "#3"]
    assert page.locator(".chart ol").first.locator("li").all_inner_texts() == maps
    assert page.locator("#turns tr").count() == 2
    assert "the first fault; the second fault" in page.inner_text("#points")
    assert ticks(swept(visit, {"open": [False, True]}, lambda _: results[0]), "x") == ["false", "true"]


def test_lists_that_differ_only_at_the_end_are_different_points(visit, results):
    page = swept(visit, {"demand": [[0] * 9 + [last] for last in (1, 2)]}, lambda _: results[0])
    assert [text[-2:] for text in page.locator("#points tbody th").all_inner_texts()] == ["1]", "2]"]
    assert ticks(page, "x") == ["#1", "#2"]


def test_every_setting_and_every_turn_can_be_seen(visit, results):
    page = swept(visit, {"a": range(5), "b": range(6), "n": range(20)}, lambda a, b, n: results[(n + a) // 4 % 2])
    turns = sum((n + a) % 4 == 0 for a in range(5) for n in range(1, 20)) * 6
    assert f"{turns} turns" in page.inner_text("#turns")
    assert "10 of the 30 settings" in page.inner_text("#plots")
    for summary in page.locator("summary").all():
        summary.click()
    assert page.locator("#turns tr:visible").count() == turns
    assert len(set(page.locator(".legend li:visible").all_inner_texts())) == 30


def test_a_stretch_is_not_shaded_while_a_folded_line_has_an_answer_there(visit, results):
    page = swept(visit, {"a": range(13), "n": range(14)}, lambda a, n: results[n > 5 and a != 1])
    assert page.locator(".cross").count() > 0
    assert page.locator(".band").count() == 0


def test_what_is_left_out_is_counted(results, tmp_path):
    rows = [{**results[n % 2], "params": {"a": a, "n": n}} for a in range(130) for n in range(131)]
    write_sweep_report(rows, ["n", "a"], "A sweep", tmp_path / "sweep.html")
    page = (tmp_path / "sweep.html").read_text("utf-8")
    assert "16,900 turns" in page
    assert "These are the first 2,000; sweep.csv has the status" in page
    assert "Another 107 are folded below them, and sweep.csv has them all" in page


def test_a_sweep_in_which_every_point_fails_says_why_it_has_no_plot(visit, results):
    assert "Nothing is plotted" in swept(visit, {"n": range(3)}, lambda _: results[2]).inner_text("#plots")

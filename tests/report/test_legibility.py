"""What a report prints can be read, and means what it seems to, at any size of number, name or screen."""

import pytest

import mdplang
from tests.report.measuring import DESKTOP, PHONE, as_number, inside, overlap, scrolls_sideways, unreadable

LONG_NAMES = """
discount 0.5
var machine_condition: {running, badly_worn, broken_down} = running
action order_parts_by_air { machine_condition = draw(running: 0.999, broken_down: else); reward 2 }
action order_parts_by_sea { machine_condition = draw(running: 1 - 1e-13, badly_worn: else); reward 1 }
"""

# Waiting pays, but the last of the three steps must be spent on leaving.
DEADLINE = """
discount 0.5
var out: bool = false
action wait { reward 8 }
action leave { out = true }
terminal when out
require soon: F[0,3] out
"""


@pytest.fixture
def report(visit, tmp_path):
    def open_report(text, viewport=DESKTOP):
        mdplang.loads(text).solve().report(tmp_path / "report.html")
        return visit(tmp_path / "report.html", viewport=viewport)

    return open_report


def edges(element):
    return element.evaluate("element => element.getBoundingClientRect().toJSON()")


def texts(page, selector):
    return [as_number(text) for text in page.locator(selector).all_text_contents()]


def test_no_zero_stands_in_for_a_digit(report):
    page = report("var n: 0..2 = 0\naction pay { n += 1; reward -1234567 }\nterminal when n == 2")
    assert texts(page, "#state-value") == ["-2.46913e6"]
    assert texts(page, ".choice li:last-child span") == ["mean reward", "-1234567"]
    assert texts(page, "#totals b") == ["-2469134"]
    page.fill("#search", f"value = {page.inner_text('#state-value')}")
    assert page.inner_text("#matches") == "1 to 1 of 1"
    assert not overlap(*(edges(page.locator(f".choice .{part}")) for part in ("gauge", "num")))


def test_the_ends_of_a_colour_scale_differ_if_the_values_do(report):
    lines = "horizon 1\nvar a: 0..1 = 0\nvar b: 0..1 = 0\nstart { a = uniform(0, 1); b = uniform(0, 1) }\n"
    page = report(lines + "action go { reward 1000.01 + 0.02 * a }")
    page.get_by_role("button", name="Value", exact=True).click()
    assert page.inner_text("#scale").split() == ["Value", "1000.01", "1000.03"]


def test_a_level_line_has_its_own_value(report):
    page = report("horizon 1\nvar s: 0..1 = 0\naction go { reward 1234.56 }")
    assert "1234.56" in texts(page, "#lines .tick")


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP])
def test_large_ticks_are_whole(report, viewport):
    page = report("var s: 0..9 = 0\naction go { s += 1; reward -12500000000 }\nterminal when s == 9", viewport)
    assert "-100000000000" in texts(page, "#lines .tick")
    assert unreadable(page.locator("#lines svg")) == []


@pytest.mark.parametrize("viewport", [PHONE, DESKTOP])
def test_the_next_step_has_whole_names_and_no_false_certainty(report, viewport):
    page = report(LONG_NAMES, viewport)
    assert sorted(texts(page, "#neighbourhood .chance")) == ["0.001", "0.999", "1 - 1e-13", "1e-13"]
    assert "1 - 1e-13" in texts(page, ".choice li span")
    assert unreadable(page.locator("#neighbourhood svg")) == []
    assert inside(edges(page.locator("#neighbourhood svg")), edges(page.locator("#neighbourhood")))
    assert [tick[-3:] for tick in texts(page, "#lines .tick")[:2]] == ["air", "sea"]
    assert not scrolls_sideways(page)


def test_visits_say_when_the_runs_were_cut_off(report):
    assert "Visits in the first 60 steps" in report(LONG_NAMES).inner_text("#summary")
    assert "Visits per run" in report(DEADLINE).inner_text("#summary")


def test_under_a_deadline_the_value_is_what_there_is_time_for(report):
    page = report(DEADLINE)
    for step, action, value in ((0, "wait", "12"), (1, "wait", "8"), (2, "leave", "0")):
        page.get_by_label("step", exact=True).fill(str(step))
        assert texts(page, "#action, #state-value") == [action, value]


@pytest.mark.parametrize("threshold", ["0.123456", "1"], ids=["met", "infeasible"])
def test_a_phone_shows_every_figure_of_a_requirement(report, threshold):
    lines = "grid 3 x 1\nslip 0.3\nstart at (0, 0)\ngoal at (2, 0)\nreward -1\n"
    page = report(f"{lines}require on_time: F[0,4] goal with probability >= {threshold}", PHONE)
    cells = page.locator("#figures td.num").all()
    assert len(cells) >= 3
    assert all(inside(edges(cell), edges(page.locator(".scroll:has(#figures)"))) for cell in cells)


def test_a_threshold_that_asks_nothing_is_not_advised(report):
    page = report("var n: 0..4 = 0\naction go { n += 1 }\nterminal when n == 4\nrequire soon: F[0,2] n == 4")
    assert "a deadline of 4" in page.inner_text("#obstacle")
    assert "earest" not in page.inner_text("#obstacle")


def test_a_failing_run_that_is_nearly_certain_is_not_called_certain(report):
    lines = "var s: 0..2 = 0\naction go { s = draw(1: 0.999, 2: else) }\nterminal when s > 0\n"
    assert "with probability 0.999." in report(f"{lines}require safe: G s != 1").inner_text("#obstacle")

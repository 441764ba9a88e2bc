"""Only proven digits are printed, wherever a figure is shown."""

import math
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

import mdplang
from mdplang import digits
from mdplang.answer import CurvePoint
from mdplang.cli.verdict import details, headline
from mdplang.report import verdict
from mdplang.report.document import trade_offs
from mdplang.report.index import IndexEntry, write_index
from mdplang.report.page import typeset
from mdplang.report.sweep import write_sweep_report
from mdplang.sweep import flatten
from tests.cli.workspace import GAMBLE

NEARLY_SURE = {"estimate": 1.0, "bounds": (1 - 1e-9, 1.0), "complement_bounds": (4.546e-13, 4.549e-13)}
SIZES = st.builds(lambda part, power: part * 10.0**power, st.floats(-10, 10), st.integers(-30, 30))


@given(SIZES, st.integers(-17, 1), st.floats(0, 1), st.integers(1, 12))
def test_every_number_in_the_bounds_is_within_one_unit_of_the_last_digit(low, spread, share, most):
    high = low + abs(low) * 10.0**spread
    for estimate in (None, min(high, low + share * (high - low))):
        if shown := digits.proven_digits((low, high), most, estimate):
            unit = Fraction(10) ** Decimal(shown).as_tuple().exponent
            assert Fraction(shown) - unit <= low <= high <= Fraction(shown) + unit
        else:
            assert spread >= -1
    least, greatest = map(float, digits.interval((low, high), most)[1:-1].split(", "))
    assert least <= low <= high <= greatest


@pytest.mark.parametrize(
    ("bounds", "text"),
    [
        ((4.546e-13, 4.549e-13), "4.55e-13"),
        ((0.12341, 0.12347), "0.1234"),
        ((1_200_400, 1_200_900), "1.201e6"),
        ((12_345_678, 12_345_678), "12345678"),
        ((-8.0000001, -7.9999999), "-8"),
        ((0, 0), "0"),
        ((0, 6.25e-13), "[0, 6.25e-13]"),
        ((1e-13, 9e-13), "[1e-13, 9e-13]"),
        ((3, None), "[3, inf]"),
        ((math.inf, math.inf), "inf"),
    ],
)
def test_a_figure(bounds, text):
    assert digits.proven(bounds) == text


@pytest.mark.parametrize(
    ("bounds", "complement", "text"),
    [
        ((1 - 1e-9, 1), (4.546e-13, 4.549e-13), "1 - 4.55e-13"),
        ((1, 1), (3e-40, 3e-40), "1 - 3e-40"),
        ((1 - 1e-9, 1), (0, 0), "1"),
        ((1, 1), None, "1"),
        ((1 - 2**-30, 1), None, "1 - [0, 9.32e-10]"),
        ((0.96875, 1), None, "[0.96875, 1]"),
        ((1e-20, 1e-20), (1 - 1e-16, 1), "1e-20"),
    ],
)
def test_a_probability_is_never_rounded_to_a_certainty(bounds, complement, text):
    assert digits.probability(bounds, complement) == text


@pytest.mark.parametrize(
    ("given", "text"),
    [
        (1 - Fraction(1, 10**20), "1 - 1e-20"),
        (0.99999999999954, "1 - 4.6e-13"),
        (4.54748e-13, "4.54748e-13"),
        (0.1234567890123456, "0.1234567890123456"),
        (Fraction(1, 3), "1/3"),
        (1.0, "1"),
    ],
)
def test_a_threshold_can_be_pasted_into_a_spec(given, text):
    assert digits.threshold("probability", given) == text
    (requirement,) = mdplang.loads(GAMBLE.replace("<= limit", f"<= {text}")).program.requirements
    assert requirement.threshold == Fraction(str(given))


@pytest.mark.parametrize(
    ("value", "error", "text"), [(0.123456789, 1e-3, "0.12"), (0.5, 0, "0.500000000"), (3e-12, 1e-20, "3e-12")]
)
def test_a_distance(value, error, text):
    assert digits.decimals(value, error) == text


def test_pages_typeset_signs_and_thousands():
    assert typeset(">= 12345.67891") == "≥ 12,345.67891"
    assert typeset("[-inf, 1e-9]") == "[\N{MINUS SIGN}∞, 1e\N{MINUS SIGN}9]"


def doctored(threshold="<= 0.1", figure=None, **changes):
    """A solution whose numbers the test chooses."""
    solution = mdplang.loads(GAMBLE.replace("<= limit", threshold)).solve(explain=False)
    return replace(solution, requirements={"crash": replace(solution.requirements["crash"], **figure or {})}, **changes)


def everywhere(solution, folder):
    """The terminal, the notebook, the report, the index, and a sweep's table and page."""
    row = {**solution.to_json(), "spec": "a.mdp", "params": {"n": 1}}
    solution.report(folder / "report.html")
    write_index([IndexEntry("a", row, None, None, outdated=False)], folder / "index.html")
    write_sweep_report([row], ["n"], "a", folder / "sweep.html")
    pages = [(folder / f"{name}.html").read_text("utf-8") for name in ("report", "index", "sweep")]
    texts = [headline(row) + details(solution, None, True), solution._repr_html_(), *pages, str(flatten([row], True))]
    return [text.replace("\N{MINUS SIGN}", "-") for text in texts]


def test_every_view_shows_the_proven_digits(tmp_path):
    bounds = 2.7176, 2.7191
    for text in everywhere(doctored(figure=NEARLY_SURE, value=2.7182818, bounds=bounds, unconstrained=None), tmp_path):
        assert "1 - 4.55e-13" in text
        assert "2.72" in text
        assert "2.71828" not in text


@pytest.mark.parametrize(
    ("threshold", "figure", "slack"),
    [
        ("<= 1e-10", {"bounds": (4e-11, 4e-11), "complement_bounds": None}, "6e-11"),
        ("<= 1e-10", {"bounds": (5e-10, 5e-10), "complement_bounds": None, "met": False}, "-4e-10"),
        ("<= 0.1", {"bounds": (0.1 - 1e-9, 0.1 + 1e-12), "complement_bounds": None}, "0"),
        (">= 1 - 1e-12", NEARLY_SURE, "5.45e-13"),
    ],
)
def test_slack_is_relative_to_its_threshold(threshold, figure, slack):
    solution = doctored(threshold, {"met": True, **figure})
    assert verdict.slack(solution, solution.requirements["crash"]) == slack
    assert verdict.demand(solution, solution.requirements["crash"]) == threshold


def test_a_curve_near_certainty_is_drawn_against_the_complement():
    curve = tuple(CurvePoint(1 - risk, 1 + risk * 1e9, (1 + risk * 1e9,) * 2) for risk in (1e-9, 2e-9, 3e-9))
    ((_, plot),) = trade_offs(doctored(figure={"curve": curve, "relation": ">=", "threshold": 1 - 2e-9, "best": 1.0}))
    assert plot.x.title == "1 - threshold of crash"
    assert {"1e\N{MINUS SIGN}9", "3e\N{MINUS SIGN}9"} <= {label for _, label in plot.x.ticks}


def test_a_tiny_cost_is_a_cost():
    solution = doctored(value=2.8e-9, bounds=(2.8e-9, 2.8e-9), unconstrained=mdplang.Score(1e-8, (1e-8, 1e-8)))
    assert verdict.cost(solution) == "The requirements cost 7.2e-9: without them the value is 1e-8."


def test_a_single_plan_shows_its_own_value_however_far_the_optimum_is():
    result = mdplang.loads(GAMBLE).solve(deterministic=True).to_json()
    assert headline({**result, "spec": "a"}).startswith("a: approximate, value 1 in [")


def test_the_note_and_what_is_unexplained_are_shown_whatever_the_status(tmp_path):
    solution = doctored(note="endless policies are left out", unexplained=("the curve of `crash`", "its best figure"))
    terminal, notebook, report, *_ = everywhere(solution, tmp_path)
    assert solution.status == "optimal"
    assert all("Endless policies are left out." in text for text in (terminal, notebook, report))
    assert "`--explain` would add the curve of `crash` and its best figure." in terminal
    assert "would add the curve of <code>crash</code> and its best figure." in report
    assert solution.to_json()["unexplained"] == ["the curve of `crash`", "its best figure"]

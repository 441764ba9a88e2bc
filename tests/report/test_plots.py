"""Line plots at every scale, and thumbnails of every shape."""

import math
from decimal import Decimal
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pytest import approx

import mdplang
from mdplang.report.page import _environment, render
from mdplang.report.plots import Band, Series, line_plot
from tests.cli.running import mdplang as command
from tests.cli.workspace import save, scratch  # noqa: F401
from tests.report.measuring import DESKTOP, PHONE, as_number, scrolls_sideways, unreadable

LONG = "the_WWW_probability_that_a_customer_walks_away_before_anyone_has_served_them_at_all"
SPANS = [
    (10_400_000, 12_480_000),
    (1e-12, 7e-12),
    (-3e15, 1e15),
    (-987_654_321, -987_000_000),
    (1 - 3e-9, 1 - 1e-9),
    (1 - 2e-16, 1),
    (1e15, 1e15 + 4),
    (-1.7e308, 1.7e308),
    (0.00011, 0.00019),
    (0, 0),
    (-1 / 3e200, -1 / 3e200),
]
MIDDLE = "it => { const box = it.getBoundingClientRect(); return [box.x + box.width / 2, box.y + box.height / 2] }"
FLOATS = st.floats(allow_nan=False, allow_infinity=False)


def line(xs, ys=None, **options):
    return [Series("", list(zip(xs, ys or xs, strict=True)), **options)]


def labels(axis):
    return [as_number(label) for _, label in axis.ticks]


def page_of(visit, plots):
    draw = _environment().get_template("plot.html").module.draw
    cards = "".join(f'<figure class="card">{draw(plot)}</figure>' for plot in plots)
    page = str(render("base.html", title="")).replace("<main>", f'<main class="columns halves">{cards}')
    return visit(save("plots.html", page))


def test_no_label_is_small_cut_or_on_another_at_any_scale_or_width(visit):
    many = [Series(f"{LONG} = {number}", [(0, number), (1, None)], {1: "error"}) for number in range(12)]
    slivers = [Band(at, at + 0.01, f"infeasible or {at}") for at in (0.1, 0.11, 0.12)]
    plots = [
        *(line_plot("x", "y", line(span), marker=(span[1], "asked for")) for span in SPANS),
        *(line_plot("x", "y", line((0, 1), span)) for span in SPANS),
        line_plot(LONG, LONG, many, marker=(0, LONG)),
        line_plot("x", "y", line((0, 1)), bands=[*slivers, Band(0.3, 0.5, "error"), Band(0.5, math.inf, LONG)]),
        line_plot("x", "y", line((5,))),
        line_plot("x", "y", line((0, 1), (None, None))),
        *(
            line_plot("x", "y", line(range(len(names))), categories=names)
            for names in (["false", "true"], ["careful", "reckless", "cautious", "hurried"], [LONG], [LONG] * 300)
        ),
    ]
    page = page_of(visit, plots)
    for viewport in (DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        assert [unreadable(chart) for chart in page.locator(".chart").all()] == [[]] * len(plots)
        assert not scrolls_sideways(page)
    assert all(band.label in page.inner_text("main") for plot in plots for band in plot.bands)


def test_a_point_is_drawn_at_its_ticks_and_on_its_line(visit):
    page = page_of(visit, [line_plot("x", "y", line((0, 2, 5), (10, 40, 20)))])
    for viewport in (DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        x, y = page.locator("circle").nth(1).evaluate(MIDDLE)
        assert page.locator(".tick.x", has_text="2").evaluate(MIDDLE)[0] == approx(x, abs=1)
        assert page.locator(".tick.y", has_text="40").evaluate(MIDDLE)[1] == approx(y, abs=1.5)
        corner = "line => { const { x, y } = line.points[1].matrixTransform(line.getScreenCTM()); return [x, y] }"
        assert page.locator("polyline").evaluate(corner) == approx([x, y], abs=1)


@given(FLOATS, FLOATS, st.integers(0, 50))
def test_a_tick_says_exactly_where_it_is(one, other, ulps):
    for xs in ((one, other), (one, one - ulps * (one - math.nextafter(one, 0)))):
        axis = line_plot("x", "y", line(xs)).x
        if xs[0] == xs[1]:
            assert list(map(float, labels(axis))) == [one]
        else:
            assert list(map(Decimal, labels(axis))) == [value for value, _ in axis.ticks]
            assert len(set(labels(axis))) == len(axis.ticks) >= 2


@pytest.mark.parametrize(
    ("ys", "proven", "label"),
    [
        ((0.9996, 0.9996), (), "0.9996"),
        ((1 - 2**-30, 1 - 2**-30), (), "1 - 9.31323e-10"),
        ((12_345, 12_345), (), "12345"),
        ((99.99999, 100.00001), ("99.99999", "100"), "100"),
        ((2.7182818, 2.7182818), ("2.72", "2.72"), "2.72"),
    ],
)
def test_a_level_line_is_labelled_with_its_own_figure(ys, proven, label):
    assert labels(line_plot("x", "y", line((0, 1), ys, labels=dict(enumerate(proven)))).y) == [label]


def test_figures_near_1_are_told_apart_and_whole_params_get_whole_ticks():
    plot = line_plot("x", "y", line((1, 2), (1 - 3e-9, 1 - 1e-9)))
    assert labels(plot.x) == ["1", "2"]
    assert {"0.999999997", "0.999999999"} <= set(labels(plot.y))


def test_a_map_of_any_shape_has_a_thumbnail_that_shows_its_start_and_goal(visit):
    shapes = [(200, 1), (1, 400), (1, 1), (2000, 3), (3, 2000), (16, 1)]
    cards = []
    for width, height in shapes:
        text = f"grid {width} x {height}\nstart at (0, 0)\ngoal at ({width - 1}, {height - 1})\nreward -1"
        model = mdplang.load(save(f"maps/{width}x{height}.mdp", f'title "{LONG}"\n{text}'))
        cards += [model._repr_html_(), model.solve()._repr_html_()]
    assert command("compile", "maps", "-j1").code == 0
    assert visit(Path("build/index.html")).locator(".scenario img").count() == len(shapes)

    page = visit(save("cards.html", f'<!doctype html><meta charset="utf-8">{"".join(cards)}'), viewport=PHONE)
    assert not scrolls_sideways(page)
    screen = np.asarray(Image.open(BytesIO(page.screenshot(full_page=True))).convert("L"))
    boxes = page.locator("img").evaluate_all("images => images.map((image) => image.getBoundingClientRect().toJSON())")
    assert len(boxes) == len(cards)
    for box in boxes:
        dark = screen[int(box["top"]) : int(box["bottom"]), int(box["left"]) : int(box["right"])] < 80
        assert min(dark.any(axis=0).sum(), dark.any(axis=1).sum()) >= 7

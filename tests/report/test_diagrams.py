"""The graphs of a report in a real Chromium: true, readable as they open, and easy to zoom."""

import time

import pytest
from pytest import approx

import mdplang
from mdplang.report.diagrams import model_diagrams
from tests.cli.workspace import scratch  # noqa: F401
from tests.report.measuring import DESKTOP, PHONE, as_number, inside, overlap, scrolls_sideways, unreadable

QUEUE = """param n = 40
discount 0.95
var q: 0..n = 0
action slow { reward -q; q = clamp(q + draw(1: 0.5, -1: 0.3, 0: else), 0, n) }
action fast { reward -q - 8; q = clamp(q + draw(1: 0.3, -1: 0.6, 0: else), 0, n) }
clusters 5
"""
BUSY = """discount 0.9
var s: 0..3 = 0
action up { reward 1; s = draw(min(s + 1, 3): 0.7, 0: else) }
action down { s = draw(max(s - 1, 0): 0.99999, 3: else) }
action stay { reward -1234.5 }
action jump_to_somewhere_else_altogether { reward 1 / 3; s = uniform(0, 3) }
"""
DENSE = "discount 0.9\nvar s: 0..13 = 0\naction go { reward s; s = uniform(0, 13) }"
WORDY = """discount 0.9
var WHAT_THE_MACHINE_WAS_DOING_BEFORE: {WAITING_FOR_WORKMEN, WAITING_FOR_WORK} = WAITING_FOR_WORK
var WHAT_THE_MACHINE_WAS_DOING_AFTER: 0..5 = 0
action go {
  WHAT_THE_MACHINE_WAS_DOING_BEFORE = draw(WAITING_FOR_WORKMEN: 0.5, WAITING_FOR_WORK: else)
  WHAT_THE_MACHINE_WAS_DOING_AFTER = min(WHAT_THE_MACHINE_WAS_DOING_AFTER + 1, 5)
  reward 1
}
"""
BOXES = "all => all.map((each) => each.getBoundingClientRect().toJSON())"


def report(text):
    mdplang.loads(text).solve().report("report.html")
    return "report.html"


def wait_until(holds):
    """Playwright's own polling needs `eval`, which the page's security policy forbids."""
    deadline = time.monotonic() + 10
    while not holds():
        assert time.monotonic() < deadline


def width(frame):
    return frame.locator("svg").bounding_box()["width"]


@pytest.mark.parametrize("text", [QUEUE, BUSY, DENSE, WORDY], ids=["queue", "busy", "dense", "wordy"])
def test_a_diagram_is_readable_as_it_opens(visit, text):
    page = visit(report(text), java_script_enabled=False)
    drawings = page.locator("#structure svg").all()
    assert len(drawings) == 2 + (text is QUEUE)
    for viewport in (DESKTOP, PHONE):
        page.set_viewport_size(viewport)
        assert not scrolls_sideways(page)
        assert [unreadable(drawing) for drawing in drawings] == [[]] * len(drawings)
    for drawing in drawings:
        nodes = drawing.locator(".node:not(.heading)")
        texts, boxes = (nodes.locator(part).evaluate_all(BOXES) for part in ("text", "rect"))
        assert all(map(inside, texts, boxes))
        assert not any(overlap(box, other) for at, box in enumerate(boxes) for other in boxes[:at])
        states = drawing.locator(".state text").all_text_contents()
        assert len(set(states)) == len(states)


def test_a_long_chain_is_folded_to_fit_and_its_two_way_arrows_are_apart(visit):
    frame = visit(report(QUEUE), viewport=DESKTOP).locator(".diagram-frame").first
    assert frame.evaluate("frame => frame.scrollWidth == frame.clientWidth")
    # Each arrow is what the pointer finds at its own middle.
    frame.scroll_into_view_if_needed()
    found = frame.locator(".link").evaluate_all(
        """links => links.map((link) => {
          const path = link.querySelector("path");
          const { x, y } = path.getPointAtLength(path.getTotalLength() / 2).matrixTransform(path.getScreenCTM());
          return document.elementFromPoint(x, y).closest("g") == link;
        })"""
    )
    assert found == [True] * (2 * 40 + 41)


@pytest.mark.parametrize("states", [2, 12])
@pytest.mark.parametrize(
    ("risk", "printed"),
    [("0.001", "0.999"), ("0.0001", "0.9999"), ("0.00049", "0.99951"), ("1e-7", "1 - 1e-7"), ("1e-20", "1 - 1e-20")],
)
def test_only_a_certainty_is_printed_as_1(states, risk, printed):
    text = (
        f"discount 0.9\nvar s: 1..{states} = 1\naction go {{ s = draw(s % {states} + 1: {risk}, s: else); reward s }}"
    )
    diagram = model_diagrams(mdplang.loads(text).solve())[0].diagram
    assert {as_number(link.tooltip).split("go: ")[1] for link in diagram.links if link.tooltip} == {risk, printed}
    written = {as_number(node.label) for node in diagram.nodes if node.kind == "odds"}
    assert written == ({risk, printed} if states == 2 else set())


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (QUEUE.replace("n = 40", "n = 100"), ["The full model 101 states", "more than 64 states", "The small model"]),
        (DENSE.replace("13", "19"), ["The model 20 states", "more than 220 arrows"]),
        ("".join(f"var v{n}: 0..1 = 0\n" for n in range(25)) + "horizon 1\naction go { reward 1 }", ["24 variables"]),
    ],
    ids=["states", "arrows", "variables"],
)
def test_a_diagram_that_is_left_out_says_so(visit, text, words):
    shown = visit(report(text), java_script_enabled=False).inner_text("#structure")
    assert [each for each in words if each not in shown] == []


def test_mouse_and_keyboard_zoom_and_the_wheel_still_scrolls_the_page(visit):
    page = visit(report(QUEUE), viewport=DESKTOP)
    frame = page.locator(".diagram-frame").first
    opening, state = width(frame), frame.locator(".state").nth(17)

    def middle():
        box = state.bounding_box()
        return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2

    frame.press("+")
    page.get_by_label("Enlarge the diagram").first.click()
    assert width(frame) == approx(1.4**2 * opening, abs=1)
    state.hover()
    (x, y), before = middle(), width(frame)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    wait_until(lambda: width(frame) > before + 1)
    assert middle() == approx((x, y), abs=2)
    page.mouse.down()
    page.mouse.move(x - 60, y, steps=3)
    page.mouse.up()
    assert middle() == approx((x - 60, y), abs=2)
    frame.press("0")
    assert width(frame) == approx(opening, abs=1)

    state.hover()
    before = page.evaluate("scrollY")
    page.mouse.wheel(0, -100)
    wait_until(lambda: page.evaluate("scrollY") < before)
    assert width(frame) == approx(opening, abs=1)


def test_fingers_zoom_ask_and_still_scroll_the_page(visit):
    page = visit(report(QUEUE), viewport=PHONE, has_touch=True, is_mobile=True)
    frame, screen = page.locator(".diagram-frame").first, page.context.new_cdp_session(page)
    frame.locator(".state").nth(1).tap()
    assert "q = 1" in page.locator(".diagram-detail").first.inner_text()
    assert page.get_by_text("Drag or scroll to see the rest").first.is_visible()

    def swipe(*moments):
        top = frame.bounding_box()["y"]
        for at, fingers in enumerate([*moments, []]):
            kind = "touchStart" if at == 0 else "touchMove" if fingers else "touchEnd"
            points = [{"x": x, "y": top + y} for x, y in fingers]
            screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

    opening = width(frame)
    swipe(*([(160 - half, 100), (160 + half, 100)] for half in range(100, 49, -10)))
    assert (width(frame), page.evaluate("visualViewport.scale")) == (approx(opening / 2, rel=0.02), 1)
    before = page.evaluate("scrollY")
    swipe(*([(160, y)] for y in range(100, 0, -10)))
    wait_until(lambda: page.evaluate("scrollY") > before)

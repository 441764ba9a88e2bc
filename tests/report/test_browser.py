"""The pages in a real Chromium: what they show is the result and the policy, and they ask the network for nothing."""

from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdplang
from tests.cli.running import CASES, ROOT
from tests.cli.running import mdplang as command
from tests.cli.workspace import CORRIDOR, save, scratch  # noqa: F401

ROCKS = CASES / "basics" / "rocks.mdp"
HOSTILE = "</script><img src=x onerror=alert(1)>"


def compiled(spec, into="build"):
    result = command("compile", spec, "--json", "-o", into).json
    return result, Path(into, Path(spec).stem)


@pytest.fixture(scope="module")
def rocks(tmp_path_factory):
    return compiled(ROCKS, tmp_path_factory.mktemp("build"))


def number(locator):
    return float(locator.inner_text().replace("\N{MINUS SIGN}", "-").replace(",", ""))


def selected(page, model):
    return model.states.parse(page.inner_text("#selected"))


def test_the_verdict_is_the_result_and_needs_no_script(visit, rocks):
    result, folder = rocks
    page = visit(folder / "report.html", java_script_enabled=False)
    assert (page.inner_text("#status"), number(page.locator("#value"))) == (
        "optimal",
        approx(result["value"], rel=1e-5),
    )
    for name, figure in result["requirements"].items():
        row = page.locator(f'#figures tr[data-name="{name}"]')
        shown = [number(row.locator(f".{key}")) for key in ("achieved", "price", "best")]
        assert shown == approx([figure["probability"], figure["price"], figure["best"]], rel=1e-3)
    assert page.locator("#approaches tbody tr").count() == 4


def test_every_cell_shows_the_policys_action_and_value(visit):
    spec = CASES / "published" / "aima_4x3.mdp"
    model, (_, folder) = mdplang.load(spec), compiled(spec)
    policy, solution, seen = mdplang.load_policy(folder / "policy.npz"), model.solve(), set()
    page = visit(folder / "report.html")
    box = page.locator("#board").bounding_box()
    for across, down in np.ndindex(8, 6):
        page.mouse.click(box["x"] + (across + 0.5) / 8 * box["width"], box["y"] + (down + 0.5) / 6 * box["height"])
        if page.locator("#vacancy").count():
            continue
        seen.add(state := selected(page, model))
        if not model.mdp.terminal[state]:
            assert page.inner_text("#action") == policy.episode().act(state)
            assert number(page.locator("#state-value")) == approx(solution.values[state], abs=1e-4)
    assert len(seen) == len(model.states)
    page.locator("#board").press("ArrowUp")
    assert selected(page, model) != state


def test_a_played_run_follows_the_delivered_policy(visit, rocks):
    model, (_, folder) = mdplang.load(ROCKS), rocks
    policy, page = mdplang.load_policy(folder / "policy.npz"), visit(folder / "report.html")
    captions = page.locator("#run option").all_inner_texts()
    assert "A run that fails clean" in captions
    for caption in captions:
        page.select_option("#run", label=caption)
        page.click("#step-on")
        episode = policy.episode()
        episode.plan = page.get_by_label("plan", exact=True).evaluate("menu => menu.selectedIndex")
        while not model.mdp.terminal[state := selected(page, model)]:
            assert page.inner_text("#action") == episode.act(state)
            page.locator("#step-on").dispatch_event("click")
    page.clock.install(time=0)  # in real time, a busy machine can miss the step
    page.clock.pause_at(3600)
    page.click("#play")
    page.clock.run_for(450)
    page.get_by_text("Step 1 of").wait_for()
    page.click("#play")
    assert page.inner_text("#play") == "Play"


def test_layers_and_controls_redraw_the_map(visit, rocks):
    page = visit(rocks[1] / "report.html", color_scheme="dark")
    pictures = []
    for control in [*page.locator("#layers button").all(), page.locator("#controls input[type=checkbox]").first]:
        control.click()
        pictures.append(page.locator("#board").evaluate("board => board.toDataURL()"))
    assert len(set(pictures)) == len(pictures) >= 5


def test_a_large_map_zooms_and_fits_a_narrow_screen(visit):
    spec = save("wide.mdp", "grid 120 x 90\nslip 0.2\nstart at (0, 0)\ngoal at (119, 89)\nreward -1")
    page = visit(compiled(spec)[1] / "report.html", viewport={"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    pictures = [page.locator("#board").evaluate("board => board.toDataURL()")]
    for button in ("#zoom-in", "#zoom-fit"):
        page.click(button)
        pictures.append(page.locator("#board").evaluate("board => board.toDataURL()"))
    assert pictures[0] == pictures[2] != pictures[1]


def test_a_model_with_no_grid_has_a_searchable_table(visit):
    page = visit(compiled(CASES / "basics" / "forest.mdp")[1] / "report.html")
    assert page.locator("#table tbody tr").count() == 5
    page.fill("#search", "age>2")
    assert page.locator("#table tbody tr").count() == 2
    page.locator("#table tbody tr").last.click()
    assert page.inner_text("#selected") == "age = 4"


@pytest.mark.parametrize(
    ("case", "shown"),
    [("requirements/tiny_unavoidable_risk", "A run that fails safe"), ("answers/paying_loop", "The paying loop")],
)
def test_a_spec_with_no_answer_draws_its_explanation(visit, case, shown):
    page = visit(compiled(CASES / f"{case}.mdp")[1] / "report.html")
    assert shown in page.locator("#run option").all_inner_texts()


def test_hostile_text_stays_text_on_every_page(visit):
    spec = save("lib/hall.mdp", f'{CORRIDOR}title "{HOSTILE}"\nparam note = "{HOSTILE}"\n# {HOSTILE}')
    command("compile", "lib")
    command("sweep", spec, "--vary", f'note="{HOSTILE}","b"', "-j1")
    command("route", spec, "--from", "x=0", "--to", "x=4", "--score")
    for name in ("hall/report.html", "hall/sweep.html", "hall/routes.html", "index.html"):
        page = visit(Path("build", name))
        assert HOSTILE in page.inner_text("body")
        assert page.locator('img[src="x"]').count() == 0


def test_every_example_opens_without_a_fault(visit):
    for name in ("robots/patrol", "operations/maintenance", "textbook/taxi", "textbook/gambler"):
        page = visit(compiled(ROOT / "specs" / f"{name}.mdp")[1] / "report.html")
        page.click("#step-on")
        assert "Step 0" in page.inner_text("#moment-text")

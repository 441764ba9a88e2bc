"""What a real Chromium draws and says of markers, thin walls, arrays, time and named policies."""

import re
from functools import cache
from io import BytesIO

import numpy as np
import pytest
from PIL import Image
from pytest import approx

import mdplang
from mdplang import colours
from mdplang.cli.main import main
from mdplang.scene.markers import Scene
from tests.report.test_explorer import control, find, number, value
from tests.report.test_scene import model, solved, where

DEADLINE = """
horizon 5
var stock: 0..3 = 0
action order(n: 0..1) when stock + n <= 3 { stock = max(0, stock + n - chance(0.3)); reward -n * (5 - time) }
reward stock when ended
require full: F[0,2] stock >= 1 with probability >= 0.6
"""

TUNED = """
horizon 2
param effort = 1
var done: bool = false
action work(n: 0..3) { reward n * (4 - n); cost hours: n }
measure spent: total(hours)
require short: total(hours) <= 5
policy steady: work(effort)
policy frantic: work(3)
"""


@pytest.fixture
def explore(visit, tmp_path):
    def open_report(solution, **options):
        solution.report(tmp_path / "report.html")
        return visit(tmp_path / "report.html", **options)

    return open_report


class Board:
    def __init__(self, page, name):
        program = model(name).program
        self.inks = {each.name: each.colour for each in Scene(program, program.grid).markers}
        self.pixels = np.array(Image.open(BytesIO(page.locator("#board").screenshot())))
        height, width, _ = self.pixels.shape
        self.side = (height - 48) / program.grid.height  # less the margins for the axes
        self.corner = width - 12 - self.side * program.grid.width, 10

    def points(self, colour):
        """In cells. Lines of a run are translucent, so they never have a marker's very colour."""
        return (where(self.pixels, self.inks.get(colour, colour)) - self.corner) / self.side

    def cell(self, name):
        return tuple(np.median(self.points(name), axis=0).astype(int).tolist())

    def heading(self, name):
        points = self.points(name)
        reach = points - np.median(points, axis=0)
        tip = reach[np.hypot(*reach.T).argmax()]
        return tuple(np.round(tip / np.hypot(*tip)).astype(int).tolist())


def cells_in(text):
    return [(int(x), int(y)) for x, y in re.findall(r"\((\d+), (\d+)\)", text)]


def test_a_run_moves_the_robot_its_heading_and_its_parcel(explore):
    page, ways = explore(solved("courier")), {"up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0)}
    assert page.locator("#places li").all_inner_texts() == [
        "robot, pointing along heading",
        "parcel",
        "desk",
        "thin wall",
    ]
    seen = []
    for moment in (0, 4, 8, int(page.get_attribute("#moment", "max"))):
        page.fill("#moment", str(moment))
        board, state = Board(page, "courier"), page.inner_text("#selected")
        assert [board.cell("robot"), board.cell("parcel")] == cells_in(state)
        assert board.heading("robot") == ways[re.search(r"heading = (\w+)", state)[1]]
        seen.append(cells_in(state))
    assert seen[0] == [(0, 0), (1, 1)] and seen[-1] == [(3, 0), (3, 0)]
    wall = board.points(colours.WALL)
    assert [*wall.min(axis=0), *wall.max(axis=0)] == approx([2, 0, 2, 2], abs=0.1)


def test_the_reader_chooses_the_robot_that_the_map_is_over(explore):
    solution = solved("two_robots")
    page = explore(solution, viewport={"width": 360, "height": 740}, color_scheme="dark")
    control(page, "map over").select_option("place[blue]")
    assert control(page, "place[red]").input_value() == "(0, 0)"
    page.press("#board", "ArrowLeft")
    assert page.inner_text("#selected") == "place = {red: (0, 0), blue: (3, 0)}, crashed = false"
    board = Board(page, "two_robots")
    assert (board.cell("place[red]"), board.cell("place[blue]")) == ((0, 0), (3, 0))
    assert page.inner_text("#action") == solution.policy.episode().act({"place": [(0, 0), (3, 0)]})
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_thin_door_is_open_or_shut_as_the_state_says(explore):
    page = explore(solved("doors"))
    shut = Board(page, "doors").points(colours.DOOR)
    assert shut.mean(axis=0) == approx((3, 3.5), abs=0.06)
    assert "wind = left" in page.inner_text("#places")
    find(page, "x = 1, y = 3, key")
    assert 0 < len(Board(page, "doors").points(colours.DOOR)) < len(shut) / 3


@pytest.mark.parametrize("name", ["turns", "machines", "doors"])
def test_a_state_is_found_as_the_page_writes_it(explore, name):
    page, states = explore(solved(name)), model(name).states
    first = page.inner_text("#selected")
    assert first == states.show(0)
    page.fill("#moment", "5")
    later = page.inner_text("#selected")
    for text in (first, later):
        find(page, text)
        assert page.inner_text("#selected") == text
    assert later != first


def test_arrays_are_named_by_their_members(explore):
    page = explore(solved("machines"), viewport={"width": 360, "height": 740})
    find(page, "!running[beta] link[a,2] = 1 running = {zeta: 1, alpha: 1, beta: 0, gamma: 1, delta: 1, epsilon: 1}")
    assert page.inner_text("#matches") == "1 to 1 of 1"
    assert page.inner_text(".choice.taken .name") == "reboot({beta})"
    assert page.inner_text("#action") == "reboot([false,true,false,false,false,false])"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_hidden_variables_are_put_in_words(explore):
    page = explore(solved("slow_ferry"))
    for query in ("ferry under way, 3 steps left", "steps left = 3"):
        find(page, "side = sunk")
        find(page, query)
        assert page.inner_text("#selected") == "side = near, ferry under way, 3 steps left"
    assert not re.search("action:(under|steps)", page.content())


def test_with_time_in_the_state_each_state_is_shown_at_its_own_step(explore):
    solution = mdplang.loads(DEADLINE).solve(explain=False)
    policy, page = solution.policy, explore(solution)
    assert control(page, "step").count() == 0

    def decide(plan, stock, time, memory):
        episode = policy.episode()
        episode.plan, episode.step, episode.memory = plan, time, memory
        return episode.act({"stock": stock, "time": time}), episode.memory

    @cache
    def earns(plan, stock, time, memory):
        if time == 5:
            return stock
        action, after = decide(plan, stock, time, memory)
        n = action.arguments["n"]
        outcomes = ((0.7, stock + n), (0.3, max(0, stock + n - 1)))
        return -n * (5 - time) + sum(chance * earns(plan, left, time + 1, after) for chance, left in outcomes)

    for plan in range(len(policy.plans)):
        control(page, "plan").select_option(index=plan)
        control(page, "progress").select_option(index=0)
        for time in range(3):
            find(page, f"stock = 0, time = {time}")
            assert page.inner_text("#action") == decide(plan, 0, time, 0)[0]
            assert value(page) == approx(earns(plan, 0, time, 0), abs=1e-4)
    find(page, "time = 5")
    assert "at its horizon" in page.inner_text("#details")


def test_named_policies_stand_beside_the_optimum(explore):
    page = explore(mdplang.loads(TUNED).solve(explain=False))
    rows = [row.locator("th, td").all_inner_texts() for row in page.locator("#policies tbody tr").all()]
    assert rows == [
        ["The optimum", "8", "\N{EN DASH}", "4", "4"],
        ["steady", "6", "2", "2", "2"],
        ["frantic", "6", "2", "✗ 6", "6"],
    ]


def test_a_sweep_draws_each_named_policys_curve(visit, tmp_path):
    (tmp_path / "tuned.mdp").write_text(TUNED, encoding="utf-8")
    assert main(["sweep", str(tmp_path / "tuned.mdp"), "--vary", "effort=0..3", "-j", "1", "-o", str(tmp_path)]) == 0
    page = visit(next(tmp_path.glob("**/sweep.html")))
    labels = page.locator("#plots figure").first.locator("circle title").all_text_contents()
    curves = {}
    for name, _, figure in (label.partition(": ") for label in labels):
        curves.setdefault(name, []).append(number(figure))
    assert curves == {"the optimum": [8] * 4, "policy steady": [0, 6, 8, 6], "policy frantic": [6] * 4}
    assert page.locator("#points tbody tr").last.locator("td.bad").all_inner_texts() == ["✗ 6", "✗ 6"]


def test_the_files_that_a_spec_reads_are_listed_as_text(explore, tmp_path):
    (tmp_path / "a&amp;b.map").write_text("type octile\nheight 1\nwidth 2\nmap\n..\n", encoding="utf-8")
    (tmp_path / "spec.mdp").write_text(
        'grid from "a&amp;b.map"\nstart at (0, 0)\ngoal at (1, 0)\nreward -1', encoding="utf-8"
    )
    page = explore(mdplang.load(tmp_path / "spec.mdp").solve())
    assert page.locator("#inputs code").all_inner_texts() == ["a&amp;b.map"]

"""The explorer in a real Chromium. Its figures are checked against closed forms and a plain policy evaluation."""

import re
from functools import cache

import numpy as np
import pytest
from PIL import Image
from pytest import approx

import mdplang
from mdplang import colours
from mdplang.report import payload
from mdplang.report.maps import policy_arrows
from tests.cli.running import CASES, ROOT

ROCKS = (ROOT / "specs" / "rocks.mdp").read_text(encoding="utf-8")

KEY_AND_DOOR = '''
grid """
  .......#.....
  .#####.#.....
  S.....K#.LLL.
  .LLLL..D....G
  .......#.LLL.
"""
slip 0.1 sideways
start at 'S'
goal at 'G' reward 10
flag key at 'K'
wall at 'D' when !has(key)
region lava at 'L' reward -10 terminal
reward -1
require safe: G !lava with probability >= 0.9
'''

# Lingering pays, but the policy must get out in time and mostly keep off the ice. That takes a coin and a memory.
LINGER = """
discount 0.9
grid 4 x 2
slip 0.2
start at (0, 0)
goal at (3, 0)
region sun at (0, 1) reward 2
region ice at (2, 0) reward 1
require soon: F[0,9] goal with probability >= 0.6
require dry: G !ice with probability >= 0.4
"""

# The monitor reads the action.
RATIONED = """
horizon 6
var s: 0..2 = 0
action work { s = uniform(0, 2); reward s }
action cheat { s = 0; reward 4 }
require honest: G(do(cheat) -> X G !do(cheat))
"""

LIFTED = """
discount 0.95
grid 5 x 3
slip 0.2
start at (0, 0)
goal at (4, 2) reward 10
region mud at (2, 0..1) reward -3
reward -1
clusters 4
require clean: G !mud with probability >= 0.1
"""

LAVA = """
grid 5 x 3
slip 0.1
start at (0, 0)
goal at (4, 0) reward 10
region lava at (2, 0) reward -10 terminal
reward -1
"""

SELDOM_SELLS = """
discount 0.9
var s: 0..2000 = 0
start { s = uniform(0, 2000) }
action keep { reward 0 }
action sell when s > 0 { reward (if s % 100 == 1 then 5 else -1); s = 0 }
"""

SHOP = """
discount 0.5
var level: -2..2 = 0
var mood: {calm, cross} = calm
var lit[0..1]: bool = false
action move(by: -1..1) { level = max(-2, min(2, level + by)); reward level / 3 }
action flip(which: 0..1) { lit[which] = !lit[which]; mood = draw(calm: 1 / 2, cross: else) }
"""

ALL_ROWS = """() => {
  const rows = [], next = document.getElementById("page-on");
  for (;; next.click()) {
    for (const row of document.querySelectorAll("#table tbody tr")) rows.push(row.innerText.split("\\t"));
    if (next.getAttribute("aria-disabled") === "true") return rows;
  }
}"""


@cache
def solved(text, **options):
    return mdplang.loads(text).solve(**options)


@pytest.fixture
def explore(visit, tmp_path):
    def open_report(solution, **options):
        solution.report(tmp_path / "report.html")
        return visit(tmp_path / "report.html", **options)

    return open_report


def number(text):
    return float(text.replace("\N{MINUS SIGN}", "-"))


def value(page):
    page.wait_for_selector("#inspector[aria-busy=false]")
    return number(page.inner_text("#state-value"))


def choice_values(page):
    names, values = (page.locator(f"#choices .{part}").all_inner_texts() for part in ("name", "num"))
    return dict(zip(names, map(number, values), strict=True))


def control(page, name):
    return page.get_by_label(name, exact=True)


def find(page, query):
    page.fill("#search", query)
    page.press("#search", "Enter")


def click_cell(page, solution, x, y):
    grid, box = solution.model.program.grid, page.locator("#board").bounding_box()
    side = (box["height"] - 48) / grid.height  # less the margins for the axes
    left = box["width"] - 12 - side * grid.width
    page.mouse.click(box["x"] + left + (x + 0.5) * side, box["y"] + 10 + (y + 0.5) * side)


def plain_evaluation(solution, plan):
    """Values [step, memory, state] of a plan, as its episodes run it."""
    model, policy = solution.model, solution.policy
    moves, rewards = np.array([each.toarray() for each in model.P]), model.R
    going = np.flatnonzero(~model.mdp.terminal)

    @cache
    def decisions(step):
        found = np.zeros((2, len(policy.memory), len(going)), int)
        for memory, at in np.ndindex(found.shape[1:]):
            episode = policy.episode()
            episode.plan, episode.step, episode.memory = plan, step, memory
            found[:, memory, at] = episode.choose(going[at]), episode.memory
        return found

    steps, settled = policy.horizon or 1500, max(20, policy.plans[plan].settles)
    values = np.zeros((steps + 1, len(policy.memory), len(model.states)))
    for step in reversed(range(steps)):
        actions, after = decisions(min(step, settled))
        later = (moves[actions, going] * values[step + 1][after]).sum(axis=-1)
        values[step][:, going] = rewards[going, actions] + model.mdp.discount * later
    return values


def play(page, model):
    """The states of the chosen run, and the reward that the page gives for each step."""
    states, rewards = [], []
    while True:
        page.locator("#step-on").dispatch_event("click")
        states.append(model.states[model.states.parse(page.inner_text("#selected"))])
        if not (paid := re.search(r"reward (\S+)$", page.inner_text("#moment-text"))):
            return states, rewards
        rewards.append(number(paid[1]))


def total(page):
    return number(page.inner_text("#totals b"))


def test_a_run_shows_what_each_step_earned_and_the_total(explore):
    solution, totals = solved(ROCKS), {}
    page = explore(solution)
    for caption in ("A typical run", "The worst of 400", "The best of 400"):
        page.select_option("#run", label=caption)
        states, rewards = play(page, solution.model)
        held = [5 * sum(each["good"]) - 5 * sum(each["bad"]) + 10 * (each["x"] == each["y"] == 4) for each in states]
        assert rewards == (np.diff(held) - 1).tolist()
        totals[caption] = total(page)
        assert totals[caption] == sum(rewards)
    assert totals["The worst of 400"] < totals["A typical run"] <= totals["The best of 400"] <= 12


def test_a_discounted_total_says_so(explore):
    page = explore(solved("discount 0.5\nvar n: 0..3 = 0\naction go { n += 1; reward 8 }\nterminal when n == 3"))
    assert page.inner_text("#totals").strip() == "Total discounted reward: 14, or 24 without the discount."


def test_a_failing_run_earns_what_its_own_path_pays(explore):
    solution = solved(LAVA + "require safe: G !lava")
    page = explore(solution)
    assert play(page, solution.model)[1] == [-1, -11]
    assert (total(page), "expect" in page.inner_text("#player")) == (-12, False)


def test_a_paying_loop_earns_what_its_own_path_pays(explore):
    text = """
        var s: 0..2 = 0
        action spin { s = draw(0: 1 / 4, 1: else); reward 3 * s + 1 }
        action stop { s = 2 }
        terminal when s == 2
    """
    page = explore(solved(text))
    assert page.input_value("#run") == "The paying loop"
    states, rewards = play(page, solved(text).model)
    assert rewards == [3 * each["s"] + 1 for each in states[1:]] != []


def test_a_reward_that_the_path_does_not_determine_is_called_an_expectation(explore):
    text = """
        var s: {open, won, lost} = open
        action bet { s = draw(won: 0.9, lost: else); reward (if s == lost then -uniform(1, 3) else 100) }
        terminal when s != open
        require lucky: G s != lost
    """
    page = explore(solved(text))
    assert total(page) == -2  # given that it is lost
    assert "Total expected reward" in page.inner_text("#totals")


def test_the_runs_of_arrays_say_that_their_rewards_are_means(explore):
    moves = np.full((1, 2, 2), 0.5)
    page = explore(mdplang.from_arrays(moves, np.array([[[0.0, 2.0], [0.0, 2.0]]]), 0.5).solve())
    assert "Total expected discounted reward" in page.inner_text("#totals")


def test_the_map_opens_as_the_terminals_does_and_before_any_bad_rock(explore):
    solution = solved(ROCKS)
    page, rows = explore(solution), [row.split() for row in policy_arrows(solution).splitlines()[1:]]
    arrows = {"up": "↑", "down": "↓", "left": "←", "right": "→"}
    for x, y in np.ndindex(5, 5):
        click_cell(page, solution, x, y)
        state = solution.model.states.parse_values(page.inner_text("#selected"))
        assert (state["x"], state["y"]) == (x, y)
        assert state["bad"] == [(x, y) == rock for rock in ((0, 1), (2, 2), (3, 4))]
        assert rows[y][x] == ("G" if x == y == 4 else arrows[page.inner_text("#action")])


def test_a_cell_with_no_state_says_why(explore):
    solution = solved(KEY_AND_DOOR)
    page = explore(solution)
    control(page, "key").check()
    control(page, "key").uncheck()
    for x, y, reason in (
        (7, 0, "is a wall"),
        (12, 4, "No run can come here"),
        (9, 0, "No run is here with key = false"),
    ):
        click_cell(page, solution, x, y)
        assert page.inner_text("#selected") == f"x = {x}, y = {y}"
        assert reason in page.inner_text("#vacancy")
    page.click("#vacancy button")
    assert page.inner_text("#selected") == "x = 9, y = 0, key = true"
    page.click("#reset")
    assert page.inner_text("#selected") == "x = 0, y = 2, key = false"


def test_under_a_horizon_the_value_is_that_of_the_step(explore):
    page = explore(solved("horizon 10\nvar s: 0..1 = 0\naction earn { reward 1.79 }\naction idle { s = 1 - s }"))
    for step in (0, 9, 4):
        control(page, "step").fill(str(step))
        left = 10 - step
        assert value(page) == approx(1.79 * left)
        assert choice_values(page) == approx({"earn": 1.79 * left, "idle": 1.79 * (left - 1)})
        assert [number(row[2]) for row in page.evaluate(ALL_ROWS)] == approx([1.79 * left] * 2)
    page.locator(".choice.taken button").click()
    assert value(page) == approx(1.79 * 5)
    control(page, "step").fill("10")
    assert "at its horizon" in page.inner_text("#inspector")
    assert page.locator("#action").count() == 0


@pytest.mark.parametrize(
    ("text", "options", "steps"),
    [(KEY_AND_DOOR, {}, [0]), (LINGER, {}, [0, 6, 10]), (RATIONED, {}, [0, 3, 5]), (LIFTED, {"refine": False}, [0])],
    ids=["mixture", "deadline", "memory of actions", "lifted"],
)
def test_values_are_those_of_the_plan_step_and_progress_in_view(explore, text, options, steps):
    solution = solved(text, **options)
    policy, model, page = solution.policy, solution.model, explore(solution)
    width, mean = model.states.rows.shape[1], 0
    assert solution.value != approx(solution.values[0], rel=1e-3)
    page.fill("#search", "visits >= 0")
    for plan, weight in enumerate(policy.weights):
        expected = plain_evaluation(solution, plan)
        mean += weight * expected[0, 0, 0]
        if len(policy.plans) > 1:
            control(page, "plan").select_option(index=plan)
        for memory, step in np.ndindex(len(policy.memory), len(steps)):
            if len(policy.memory) > 1:
                control(page, "progress").select_option(index=memory)
            if len(steps) > 1:
                control(page, "step").fill(str(steps[step]))
            shown = {tuple(row[:width]): row[-2] for row in page.evaluate(ALL_ROWS)}
            for state in policy.product_states[0][policy.product_states[1] == memory]:
                found = shown[tuple(re.findall(r"= (\w+)", model.states.show(state)))]
                assert number(found) == approx(expected[steps[step], memory, state], rel=2e-5, abs=1e-9)
    assert mean == approx(solution.value)


def test_the_inspector_and_the_colours_are_the_plans_and_the_optimum_is_named(explore):
    solution = solved(KEY_AND_DOOR)
    page, model = explore(solution), solution.model
    for plan in range(2):
        control(page, "plan").select_option(index=plan)
        expected = plain_evaluation(solution, plan)[0, 0]
        assert value(page) == approx(expected[0], rel=1e-5)
        after = {name: model.R[0, at] + (model.P[at] @ expected)[0] for at, name in enumerate(model.actions)}
        assert choice_values(page) == approx(after, rel=1e-5)
        assert number(page.inner_text("#optimum")) == approx(solution.unconstrained.value, rel=1e-5)
    control(page, "key").check()
    with_key = expected[(model.states.column("key") == 1) & ~model.mdp.terminal]
    low, high = re.findall(r"\S*\d", page.inner_text("#scale"))
    assert (number(low), number(high)) == approx((with_key.min(), with_key.max()), rel=1e-3)


def test_a_page_too_small_for_the_policys_values_calls_no_other_figure_its_value(explore, monkeypatch):
    monkeypatch.setattr(payload, "MOST_OUTCOMES", 10)
    page = explore(solved(LINGER))
    assert page.locator("#state-value").count() == 0
    assert number(page.inner_text("#optimum")) == approx(solved(LINGER).values[0], rel=1e-5)
    assert "Best value" in page.inner_text("#scale")
    assert "What the policy earns" in page.inner_text("#left-out")


def test_the_inspector_works_on_every_cell_of_a_large_map(explore, tmp_path):
    solution = solved("horizon 620\ngrid 300 x 300\nstart at (0, 0)\ngoal at (299, 299)\nreward -1")
    page = explore(solution)
    assert (tmp_path / "report.html").stat().st_size < 500_000
    for x, y, step in ((299, 0, 0), (17, 283, 0), (250, 260, 500), (200, 290, 600)):
        control(page, "step").fill(str(step))
        find(page, f"x={x},y={y}")
        steps_needed = 598 - x - y
        assert value(page) == -min(steps_needed, 620 - step)
        assert choice_values(page)["left"] == -min(steps_needed + 2, 620 - step)
        assert page.locator("#choices button").count() == 4


def test_a_model_too_large_to_hold_whole_still_has_the_choices_of_every_cell(explore, monkeypatch):
    monkeypatch.setattr(payload, "MOST_OUTCOMES", 10)
    monkeypatch.setattr(payload, "MOST_CHOICES", 4)
    solution = solved("grid 30 x 3\nstart at (0, 0)\ngoal at (1, 0)\nflag key at (0, 2)\nreward -1")
    page = explore(solution)
    click_cell(page, solution, 29, 1)
    assert choice_values(page) == {"up": -29, "left": -29, "down": -31, "right": -30}


def test_a_plan_that_may_never_end_has_no_value(explore):
    solution = mdplang.load(CASES / "abstraction" / "clusters_without_slip.mdp").solve(refine=False)
    assert (solution.value, explore(solution).inner_text("#state-value")) == (None, "no end")


@pytest.mark.parametrize("lines", [("mostly", "soon"), ("soon", "mostly")])
def test_an_infeasible_page_draws_the_run_of_the_requirement_at_fault(explore, lines):
    asked = {"mostly": "G !lava with probability >= 0.5", "soon": "F[0,3] goal"}
    page = explore(solved(LAVA + "".join(f"require {name}: {asked[name]}\n" for name in lines)))
    assert (page.input_value("#run"), page.is_checked("#show-run")) == ("A run that fails soon", True)
    assert "fails at step" in page.inner_text("[data-formula=soon]")


def test_an_infeasible_page_draws_no_run_of_a_requirement_that_is_not_at_fault(explore):
    lines = (
        "every step { cost fuel: 1 }\nrequire mostly: G !lava with probability >= 0.5\nrequire cheap: total(fuel) <= 1"
    )
    page = explore(solved(LAVA + lines))
    assert page.locator("#run").count() == 0


@pytest.mark.parametrize("width", [1200, 380])
def test_a_plot_shows_every_state_of_a_rare_action(explore, width):
    page = explore(solved(SELDOM_SELLS), viewport={"width": width, "height": 900})
    dots = page.locator("[data-panel=Action] circle")
    assert dots.count() == 20
    heights = np.array(page.get_attribute("[data-panel=Value] polyline", "points").split(), float)[1::2]
    assert np.count_nonzero(heights == heights.min()) == 20
    dots.nth(7).click(force=True)
    assert (page.inner_text("#selected"), page.inner_text("#action")) == ("s = 701", "sell")


def board_pixels(page, tmp_path):
    page.locator("#board").screenshot(path=tmp_path / "board.png")
    return np.array(Image.open(tmp_path / "board.png").convert("RGB"))


def has_colour(pixels, colour):
    return (pixels == tuple(bytes.fromhex(colour[1:]))).all(axis=-1)


def test_a_crowded_or_thinned_chart_keeps_a_rare_action(explore, tmp_path, monkeypatch):
    text = SELDOM_SELLS.replace("s % 100 == 1", "s == 1999 and t == 3").replace(
        "start {", "var t: 0..3 = 0\nstart { t = uniform(0, 3);"
    )
    solution = solved(text)
    page = explore(solution)
    assert "sell \N{MULTIPLICATION SIGN} 1" in page.inner_text("#scale")
    assert has_colour(board_pixels(page, tmp_path), colours.ACTIONS[1]).any()
    monkeypatch.setattr(payload, "MOST_STATES", 100)
    page = explore(solution)
    find(page, "sell")
    assert page.inner_text("#selected") == "s = 1999, t = 3"
    assert "that this page holds" in page.inner_text("#matches")


def test_a_map_with_no_room_for_every_arrow_marks_a_rare_action(explore):
    text = """
        grid 120 x 40
        start at (0, 0)
        goal at (119, 39)
        region spot at (33, 17), (101, 2)
        action dig when spot { reward 500; move to goal }
        reward -1
    """
    texts_drawn = """() => {
      const texts = [];
      document.getElementById("board").getContext("2d").fillText = (text) => texts.push(text);
      document.querySelector("#layers button").click();
      return texts;
    }"""
    assert explore(solved(text)).evaluate(texts_drawn).count("dig") == 2


def test_an_action_that_a_map_does_not_show_is_named(explore):
    solution = solved(
        "grid 3 x 1\nstart at (0, 0)\nflag key at (2, 0)\nvar out: bool = false\nreward -1\n"
        "action leave when x == 0 and has(key) { out = true }\nterminal when out"
    )
    assert policy_arrows(solution).endswith("it also takes leave")
    assert "also takes leave" in explore(solution).inner_text("#caption")


def test_doors_are_in_the_legend_and_the_legend_is_in_the_picture(explore, tmp_path):
    page = explore(solved(KEY_AND_DOOR))
    assert {"shut door", "open door", "wall"} <= set(page.locator("#places li").all_inner_texts())
    with page.expect_download() as download:
        page.click("#save-picture")
    pixels = np.array(Image.open(download.value.path()).convert("RGB"))
    below = pixels[page.locator("#board").evaluate("board => board.height") :]
    for colour in (colours.WALL, *colours.place_colours(solved(KEY_AND_DOOR).model.program.grid).values()):
        assert has_colour(below, colour).any()


def test_the_search_reads_what_the_page_and_the_command_line_write(explore):
    solution = solved(SHOP)
    page, states = explore(solution), solution.model.states
    for state in (0, 7, len(states) - 1):
        for query in (states.show(state), states.show(state).replace(" ", "").replace("-", "\N{MINUS SIGN}")):
            find(page, query)
            assert (page.inner_text("#selected"), page.inner_text("#matches")) == (states.show(state), "1 to 1 of 1")
    printed = page.inner_text("#state-value")
    counts = {
        "lit[1] = true, mood = cross": 10,
        "lit=(True,False) and level ≥ 1": 4,
        "!lit[0] calm": 10,
        "move(1)": int((solution.q.argmax(axis=1) == solution.model.actions.index("move(1)")).sum()),
        f"value = {printed}": int(np.isclose(solution.values, solution.values[-1]).sum()),
    }
    for query, count in counts.items():
        page.fill("#search", query)
        assert page.inner_text("#matches").endswith(f" of {count}"), query
    remarks = {
        "level = 7": "No state matches.",
        "height = 1": "There is no “height”",
        "mood = glad": "It is one of calm, cross.",
        "level = high": "level is a number",
        "lit = [true]": "a list of 2 values",
        "level =": "Give a value",
        "level = 1,000": "without commas",
        "<b>what</b>": "is not understood",
    }
    for query, remark in remarks.items():
        page.fill("#search", query)
        assert remark in page.inner_text("#matches")
        assert page.locator("#table tbody tr").count() == 0


def test_on_a_phone_the_controls_and_the_inspector_come_straight_after_the_map(explore):
    page = explore(solved(ROCKS), viewport={"width": 380, "height": 700})
    board = page.locator("#board").bounding_box()
    for part in (page.locator("#moment"), page.locator("#state-value"), control(page, "step")):
        box = part.bounding_box()
        assert board["y"] + board["height"] <= box["y"] < board["y"] + 700 - box["height"]
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    assert explore(solved(SHOP), viewport={"width": 380, "height": 700}).locator("#run").bounding_box()["width"] > 100


@pytest.mark.parametrize(
    ("first", "part"), [(".choice.taken button", "#inspector"), ("[role=button]", "#neighbourhood")]
)
def test_the_keyboard_keeps_its_place_on_the_way_to_the_end(explore, first, part):
    text = "var n: 0..3 = 0\naction rush { n = 3; reward 9 }\naction walk { n += 1; reward -1 }\nterminal when n == 3"
    page = explore(solved(text + "\nrequire slow: G !do(rush)"))
    page.locator(f"{part} {first}").first.focus()
    for n in (1, 2, 3):
        page.keyboard.press("Enter")
        assert page.inner_text("#selected") == f"n = {n}"
        assert page.locator(f"{part} :focus").count() == 1

"""Markers, headings and thin walls as text, as pixels and on routes. No browser is needed."""

from base64 import b64decode
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import mdplang
from mdplang import colours
from mdplang.cli.main import main
from mdplang.interop.picture import Picture
from mdplang.mdp.states import encode
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy
from mdplang.report.clock import at_own_times
from mdplang.report.maps import policy_arrows
from mdplang.report.page import param
from mdplang.report.thumbnails import thumbnail
from mdplang.scene.markers import ALONG_HEADING, NO_ARROW, Scene, offset_of

SPECS = Path(__file__).parent / "specs"

PAIR = """
grid 4 x 3
var box: cell = (1, 1)
var robot: cell = (0, 0)
var heading: direction = right
var wind: direction = up
reward -1
discount 0.5
"""
DOOR = "wall between (2, 0) and (3, 0) when box == (0, 0)\n"  # with a door, moves are worked out and not looked up


@cache
def model(name):
    return mdplang.load(SPECS / f"{name}.mdp")


@cache
def solved(name):
    return model(name).solve(explain=False)


def scene_of(text):
    program = mdplang.loads(text).program
    return Scene(program, program.grid)


def drawn(name, form, **state):
    program = model(name).program
    return getattr(Picture(program), form)(tuple(encode(program.variables, state)))


def where(pixels, colour):
    """The x and y of each pixel that has it."""
    return np.argwhere((pixels[..., :3] == list(bytes.fromhex(colour[1:]))).all(axis=2))[:, ::-1]


@pytest.mark.parametrize("door", ["", DOOR])
@pytest.mark.parametrize(
    ("lines", "headings"),
    [
        ("action go { robot = moved(robot, heading) }", {"robot": "heading"}),
        ("action back { robot = ahead(robot, turned(heading, 2)) }", {"robot": "heading"}),
        ("action go { robot = moved(robot, up); heading = down }", {}),
        ("action go { robot = moved(robot, wind); box = moved(box, wind) }", {}),
        (
            "action go { if ahead(robot, heading) == box { box = ahead(box, heading) }\n"
            "robot = moved(robot, heading) }",
            {"robot": "heading"},
        ),
        (
            "action go { heading = turned(heading, 1); robot = moved(robot, heading) }\n"
            "every step { robot = moved(robot, wind) }",
            {"robot": "heading"},
        ),
    ],
)
def test_a_heading_belongs_to_the_cell_that_goes_by_it(lines, headings, door):
    markers = scene_of(PAIR + door + lines).markers
    assert {each.name: each.heading.name for each in markers if each.heading} == headings


@pytest.mark.parametrize("name", ["courier", "two_robots", "doors", "turns"])
def test_every_arrow_is_the_way_that_the_model_moves_its_marker(name):
    mdp, rows, program = model(name).mdp, model(name).states.rows, model(name).program
    scene, choices = Scene(program, program.grid), np.repeat(np.arange(mdp.choice_count), np.diff(mdp.first_outcome))
    before, after = rows[mdp.owners[choices]], rows[mdp.successors]
    for marker in (each for each in scene.markers if each.travels):
        arrows = scene.arrows_in(marker, before, mdp.actions[choices])
        dx, dy = offset_of(arrows)
        shifts = marker.cells(after) - marker.cells(before)
        assert shifts.any() and (arrows[shifts != 0] != NO_ARROW).all()
        assert (shifts == dy * program.grid.width + dx)[shifts != 0].all()


@pytest.mark.parametrize("door", ["", DOOR])
@pytest.mark.parametrize(
    ("lines", "arrows"),
    [
        ("action go(d: {up, right}) { let to = moved(robot, d); if to != box { robot = to } }", [1, 5]),
        ("action go { robot = moved(robot, heading) }", [ALONG_HEADING]),
        ("action left { robot = moved(robot, left) }\naction right { box = moved(box, right) }", [3, NO_ARROW]),
        ("action go(d: {up, right}) { robot = moved(robot, turned(d, 2)) }", [NO_ARROW] * 2),
        ("action go { heading = turned(heading, 1); robot = moved(robot, heading) }", [NO_ARROW]),
        ("action go(d: {up, right}) { box = ahead(robot, d) }", [NO_ARROW] * 2),
        (
            "action go(d: {up, right}) { if wind == up { box = moved(box, d) } else { robot = moved(robot, d) } }",
            [-1] * 2,
        ),
        (
            "action walk(d: {up, right}) { robot = moved(robot, d) }\n"
            "action run(d: {up, right}) { robot = ahead(robot, d) }",
            [1, 5, NO_ARROW, NO_ARROW],
        ),
    ],
)
def test_an_action_has_an_arrow_only_where_that_leaves_no_doubt(lines, arrows, door):
    scene = scene_of(PAIR + door + lines)
    assert scene.arrows(next(each for each in scene.markers if each.name == "robot")).tolist() == arrows


def test_markers_differ_in_sign_and_colour():
    scene = scene_of(
        "grid 3 x 3\nstart at (0, 0)\ntype who = {rex, red, ruby}\nvar at_[who]: cell = (0, 0)\n"
        "var shelf: cell = (1, 1)\nvar crate[1..2]: cell = (2, 2)\nvar van[1..2]: cell = (2, 2)\nreward -1\nhorizon 1"
    )
    signs, inks = ({each.name: getattr(each, part) for each in scene.markers} for part in ("sign", "colour"))
    assert len(set(signs.values())) == len(set(inks.values())) == 9
    assert (signs["at_[rex]"], signs["shelf"], signs["crate[2]"], signs["van[2]"]) == ("R", "Sh", "2", "V2")
    red, green, blue = bytes.fromhex(inks["at_[red]"][1:])
    assert red > 3 * max(green, blue)


def test_the_terminal_map_has_thin_walls_and_follows_turns():
    caption, *rows, others = policy_arrows(solved("doors"), ascii_only=True).splitlines()
    assert "the agent" in caption and "cat at (4, 3)" in others
    assert [row[5] for row in rows] == [*"||||:"]
    assert rows[2] == "     |  -----"
    assert [row[0] for row in rows] == [*"vv v>"] and rows[0].endswith("> > > G")


def test_the_terminal_map_shows_one_robots_part_of_a_joint_action():
    caption, aisle, _, others = policy_arrows(solved("two_robots"), ascii_only=True).splitlines()
    assert "place[red]" in caption and "place[blue] at (4, 0)" in others
    assert aisle.startswith("> > v")


def test_a_state_as_text():
    assert drawn("courier", "text", robot=(2, 1), heading="up").splitlines()[:4] == [
        ".  . |.  d",
        "     |",
        ".  P |R^ .",
        "",
    ]
    assert drawn("courier", "text", robot=(1, 1)).splitlines()[2].startswith(".  & |")
    shut, opened = (drawn("doors", "text", key=key).splitlines()[6] for key in (False, True))
    assert "+" in shut and "+" not in opened
    under_way = {"action:under_way": "ferry", "action:steps_left": 3}
    assert drawn("slow_ferry", "text", **under_way) == "side = near, ferry under way, 3 steps left\n"
    assert drawn("slow_ferry", "text") == "side = near\n"


@pytest.mark.parametrize(("heading", "way"), [("up", (0, -1)), ("right", (1, 0)), ("down", (0, 1))])
def test_a_state_as_pixels(heading, way):
    program = model("doors").program
    cat = Scene(program, program.grid).markers[1]
    pixels = drawn("doors", "pixels", x=1, y=2, heading=heading, cat=(5, 3))
    side = pixels.shape[1] // 7
    pixels = pixels[: 4 * side]  # without the key
    assert (where(pixels, cat.colour).mean(axis=0) // side == (5, 3)).all()
    agent = where(pixels, colours.INK) / side - (1.5, 2.5)
    assert tuple(np.round(2 * agent[np.hypot(*agent.T).argmax()])) == way
    door = where(pixels, colours.DOOR)
    assert abs(door.mean(axis=0) / side - (3, 3.5)).max() < 0.05
    assert len(where(drawn("doors", "pixels", key=True), colours.DOOR)) < len(door) / 4


def test_two_in_one_cell_are_both_drawn():
    program = model("courier").program
    pixels = drawn("courier", "pixels", robot=(1, 1))[: 3 * 56]
    assert all(len(where(pixels, each.colour)) > 200 for each in Scene(program, program.grid).markers)


def test_a_thumbnail_has_the_markers_and_the_thin_wall():
    markup = b64decode(thumbnail(solved("courier")).partition(",")[2]).decode()
    assert 'd="M2 0L2 2"' in markup and 'cx="0.50" cy="0.50"' in markup and 'cx="1.50" cy="1.50"' in markup


def test_a_notebook_shows_a_model_whose_actions_cannot_be_listed():
    text = "var on[1..40]: bool = false\naction set(to[1..40]: bool) { for k in 1..40 { on[k] = to[k] } }\nhorizon 2"
    assert ">set<" in mdplang.loads(text)._repr_html_()
    assert "action:" not in model("slow_ferry")._repr_html_()


def test_a_mapping_param_is_written_with_its_values():
    assert param({"low": 1, "high": (2, True)}) == "{low: 1, high: [2, true]}"
    assert param(dict.fromkeys(range(9), 0)).endswith("7: 0, ...}")


def route(tmp_path, capsys, text, *arguments):
    (tmp_path / "spec.mdp").write_text(text, encoding="utf-8")
    code = main(["route", str(tmp_path / "spec.mdp"), "-o", str(tmp_path / "out"), "--score", *arguments])
    return code, "".join(capsys.readouterr())


LONE = """
grid 4 x 2
wall between (1, 0) and (2, 0)
var robot: cell = (0, 0)
action go(d: direction) { robot = moved(robot, d) }
reward -1
"""


def test_a_route_takes_a_cell_variable_round_a_thin_wall(tmp_path, capsys):
    (tmp_path / "one.scen").write_text("version 1\n0 map 4 2 0 0 3 0 3\n", encoding="utf-8")
    for arguments in (("--to", "robot=(3,0)"), ("--queries", str(tmp_path / "one.scen"))):
        code, printed = route(tmp_path, capsys, LONE, *arguments)
        assert code == 0 and "robot=(3, 0)" in printed and " 5     5 " in printed
        page = next(tmp_path.glob("out/**/routes.html")).read_text(encoding="utf-8")
        assert 'd="M2 0L2 1"' in page and "1,1 2,1 " in page


@pytest.mark.parametrize(
    ("more", "arguments", "cause"),
    [
        ("action nap takes 3 { }", ("--to", "robot=(3,0)"), "`takes`"),
        ("measure job: F(robot == (3, 1))\nterminal when met(job)", ("--to", "robot=(3,0)"), "`met`"),
        ("horizon 9\nreward -time", ("--to", "robot=(3,0)"), "horizon of 9"),
        ("var box: cell = (1, 1)", ("--queries", "none.scen"), "`robot`, `box`"),
        ("", (), "'robot=(0,0)'"),
    ],
)
def test_a_route_that_cannot_be_is_refused_with_the_cause(tmp_path, capsys, more, arguments, cause):
    code, printed = route(tmp_path, capsys, LONE + more, *arguments)
    assert code == 2 and cause in printed


def test_a_plan_that_changes_is_read_at_each_states_own_time():
    timed = mdplang.loads("horizon 3\naction a { reward time }\naction b { }")
    assert [state["time"] for state in timed.states] == [0, 1, 2, 3]
    changes = np.array([[1, 1, 1, 2, 2], [0, 1, 2, 1, 2], [1, 1, 1, 0, 0]], np.int32)  # b from step 1, and a from 2
    policy = TablePolicy.of_plan(timed.states, ("a", "b"), Plan(np.array([0, 0, 0, -1], np.int32), changes))
    (plan,) = at_own_times(policy).plans
    assert (plan.first.tolist(), plan.settles) == ([0, 1, 0, -1], 0)

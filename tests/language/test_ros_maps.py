"""Which pixels of a ROS map are walls."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from pygments.token import Keyword

import mdplang
from mdplang.language import format_source, parse_program
from mdplang.language.highlight import MdpLexer
from tests.cli.workspace import save, scratch  # noqa: F401

YAML = "image: map\nresolution: 1\norigin: [-1.5, 2, 0]\nnegate: 0\noccupied_thresh: 0.65\nfree_thresh: 0.25\n"
SAVED = np.array([[254, 205, 0, 128, 230]], np.uint8)  # free, unexplored, occupied, between the thresholds, free


def walls(option="", yaml=YAML):
    save("map.yaml", yaml)
    grid = parse_program(f'grid from "map.yaml" {option}\nstart where true').grid
    return "".join(".#"[wall] for wall in grid.walls.values[0].tolist())


def png(pixels, mode=None, **options):
    image = Image.fromarray(pixels)
    (image.convert(mode) if mode else image).save("map", "PNG", **options)


def pgm(maxval, magic="P2"):
    levels = np.round(SAVED[0] / 255 * maxval).astype(int)
    body = " ".join(map(str, levels)).encode() if magic == "P2" else levels.astype(">u2" if maxval > 255 else "u1").data
    Path("map").write_bytes(f"{magic}\n# saved\n5 1\n{maxval}\n".encode() + bytes(body))


@pytest.mark.parametrize(
    "write",
    [
        *(lambda mode=mode: png(SAVED, mode) for mode in ("L", "LA", "P", "RGB", "RGBA")),
        *(lambda factor=factor: png(SAVED.astype(np.uint16) * factor) for factor in (256, 257)),
        *(lambda m=m, magic=magic: pgm(m, magic) for m in (15, 100, 255, 1000, 65535) for magic in ("P2", "P5")),
        lambda: Image.fromarray(SAVED).save("map", "BMP"),
    ],
)
def test_unexplored_grey_is_a_wall_unless_the_spec_frees_it(write):
    write()
    assert (walls(), walls("unknown free")) == (".###.", "..#..")


def test_only_that_grey_overrides_the_thresholds():
    png(np.array([[204, 205, 206, 49, 50, 51]], np.uint8))
    assert (walls(), walls(yaml=YAML.replace("negate: 0", "negate: 1"))) == (".#.###", "###.#.")
    pgm(1)
    assert walls() == "..#.."


def test_the_other_modes_have_their_own_unknown():
    png(np.array([[[205, 255], [128, 255], [254, 0], [0, 0], [0, 255]]], np.uint8))
    scale = YAML + "mode: scale"
    assert (walls(yaml=scale), walls("unknown free", scale)) == (".####", ".#..#")
    png(np.array([[0, 24, 25, 100, 101, 255]], np.uint8))
    raw = YAML + "mode: raw"
    assert (walls(yaml=raw), walls("unknown free", raw)) == ("..####", "..##..")


def test_a_transparent_shade_of_sixteen_bits_is_unknown():
    png(np.array([[65535, 60000]], np.uint16), transparency=60000)
    assert (walls(), walls("unknown free")) == (".#", "..")


def test_the_policy_goes_round_what_is_unexplored():
    png(np.array([[254, 205, 254], [254, 254, 254]], np.uint8))
    save("map.yaml", YAML)
    spec = 'grid from "map.yaml" {}\nstart at (0, 0)\ngoal at (2, 0)\nreward -1'
    values = [mdplang.loads(spec.format(option)).solve().value for option in ("", "unknown free cell 1")]
    assert values == pytest.approx([-4, -2])


def test_naming_an_unknown_cell_says_how_to_open_it():
    png(SAVED)
    save("map.yaml", YAML)
    for x, hint in ((1, "add `unknown free`"), (2, "choose an open one")):
        with pytest.raises(mdplang.SpecError, match=hint):
            mdplang.loads(f'grid from "map.yaml"\nstart at ({x}, 0)')


@pytest.mark.parametrize("yaw", ["nan", "-nan", ".nan", ".NaN", "-nan(ind)"])
def test_a_yaw_of_nan_gets_the_line_to_write(yaw):
    png(SAVED)
    with pytest.raises(mdplang.SpecError, match=r"set the yaw to 0: `origin: \[-1.5, 2, 0\]`") as error:
        walls(yaml=YAML.replace("2, 0]", f"2, {yaw}]"))
    assert error.value.diagnostics[0].span.line == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('"map.yaml" unknown free unknown free', "`unknown free` is given twice"),
        ('"map.txt" unknown free', "`unknown free` is for ROS maps only"),
        ('"map.yaml" unknown open', "expected `free`"),
    ],
)
def test_mistakes_in_the_option(line, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.loads(f"grid from {line}\nstart where true")


def test_the_option_is_formatted_and_highlighted():
    text = format_source("grid from x   unknown   free cell 1\n")
    assert text == "grid from x unknown free cell 1\n"
    assert (Keyword, "unknown free") in list(MdpLexer().get_tokens(text))


@pytest.mark.parametrize(("mode", "shades"), [("scale", [255, 254, 230, 128, 0]), ("raw", [0, 0, 10, 50, 100])])
def test_a_speed_mask_is_free_where_its_occupancy_is_0(mode, shades):
    png(np.array([shades], np.uint8))
    assert walls(yaml=YAML.replace("0.65", "1.0").replace("0.25", "0.0") + f"mode: {mode}\n") == "..###"


def test_fractions_point_at_metres_and_the_hints_work():
    png(np.full((3, 5), 254, np.uint8))
    save("map.yaml", YAML)
    head = 'grid from "map.yaml"; horizon 1; param home = (0.7, 2.2); var robot: cell = '
    with pytest.raises(mdplang.SpecError, match=r"write `metres \(0.7, 2.2\)`"):
        mdplang.loads(head + "home")
    with pytest.raises(mdplang.SpecError, match=(area := "where 0.5 <= map_x <= 1.5 and 2 <= map_y <= 3")):
        mdplang.loads(head + "(0, 0); region dock at (0.5..1.5, 2..3)")
    model = mdplang.loads(f"{head} metres(home); region dock {area}; reward dock(robot)")
    assert (model.states[0]["robot"], model.solve().value) == ((2, 2), pytest.approx(1))

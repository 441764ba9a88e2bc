"""A state as text or as pixels, and a run as an animated GIF."""

import textwrap
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mdplang import colours
from mdplang.dynamics import Dynamics, Row
from mdplang.language import ir
from mdplang.scene.markers import NO_ARROW, Marker, Scene, layout, offset_of
from mdplang.scene.walls import segments
from mdplang.scene.wording import describe
from mdplang.storage import PathLike, replacing
from mdplang.variables import Value

Renderer = Callable[[dict[str, Value]], Any]

MODES = ("ansi", "rgb_array")

_TEXT_WINDOW = 40, 78  # the most rows and columns shown
_PIXEL_WINDOW = 128, 128
_LONGEST_SIDE, _LARGEST_CELL = 512, 32  # in pixels
_LARGEST_SHARED_CELL = 56
_PANEL = 480, 160  # for a state without a grid
_SIGNS = {"start": "S", "goal": "G", "door": "+"}
_HEADINGS = "7^9<@>1v3"  # digits stand for diagonals as on a numeric keypad
_SEVERAL = "&"
_LEAST_RADIUS, _LEAST_LETTERED_RADIUS = 2, 6
_KEY_ROW, _KEY_COLUMN, _MOST_KEYS = 20, 130, 24

MOST_FRAMES = 300  # a longer run skips steps evenly
_CAPTION_HEIGHT, _CAPTION_SIZE = 26, 14
_NARROWEST, _WIDEST_CAPTION = 260, 900
_FRAME_MILLISECONDS, _SHORTEST_FRAME, _LAST_FRAME = 400, 50, 1500
_WHOLE_MILLISECONDS = 15_000


class _View(NamedTuple):
    layers: NDArray[np.intp]  # of the cells in sight: 0 for floor, 1 for a wall, then the places
    corner: complex  # the first of those cells
    lines: list[tuple[list[int], bool, bool]]  # of thin walls: both ends, whether it is a door, and whether it is shut


class Picture:
    def __init__(self, program: ir.Program) -> None:
        self._program, grid = program, program.grid
        self._scene = Scene(program, grid) if grid else None
        self._variables = {variable.name: variable for variable in program.variables}
        self._places = sorted(grid.places, key=lambda place: place.kind != "start") if grid else []
        thin_walls = sorted(grid.thin_walls, key=lambda wall: wall.shut is None) if grid else []
        self._thin_walls = [(wall, segments(wall)) for wall in thin_walls]
        conditions = [*(place.shut for place in self._places), *(wall.shut for wall in thin_walls)]
        self._doors = Dynamics(program, list(filter(None, conditions)))

    def text(self, row: Row) -> str:
        caption, scene = describe(self._program.variables, row), self._scene
        if scene is None:
            return caption + "\n"
        view = self._view(scene, row, _TEXT_WINDOW)
        signs = [".", "#", *(_SIGNS.get(place.kind, place.name[0].lower()) for place in self._places)]
        cells, named = np.array(signs, object)[view.layers], not scene.has_only_agent
        crowds = Counter(marker.position(row) for marker in scene.markers)
        for marker, centre, _ in _in_sight(scene, view, row):
            at, sign = (int(centre.imag), int(centre.real)), marker.sign
            if marker.heading:
                sign = sign * named + _HEADINGS[marker.facing(row)]
            cells[at] = _SEVERAL if crowds[marker.position(row)] > 1 else sign
        key = [", ".join([*(f"{each.sign} {each.name}" for each in scene.markers), f"{_SEVERAL} several"])] * named
        # The width of a cell is the same in every state, so that a run does not jitter.
        width = max(len(each.sign) + (named and each.heading is not None) for each in scene.markers)
        return "\n".join([*_text_rows(cells, width, view if self._thin_walls else None), *key, caption, ""])

    def pixels(self, row: Row) -> NDArray[np.uint8]:
        scene = self._scene
        if scene is None:
            image = Image.new("RGB", _PANEL, colours.FLOOR)
            lines = textwrap.fill(describe(self._program.variables, row), 56)
            ImageDraw.Draw(image).multiline_text((12, 12), lines, colours.INK, font_size=16)
            return np.array(image)
        view = self._view(scene, row, _PIXEL_WINDOW)
        largest = _LARGEST_CELL if scene.has_only_agent else _LARGEST_SHARED_CELL
        side = min(largest, _LONGEST_SIDE // max(view.layers.shape))
        colour_of, ends = colours.place_colours(scene.grid), {"start": colours.START, "goal": colours.GOAL}
        places = [
            (view.layers == number, ends.get(place.kind, colour_of[place.name]))
            for number, place in enumerate(self._places, 2)
        ]
        pixels = colours.paint(view.layers == 1, places).repeat(side, axis=0).repeat(side, axis=1)
        if side >= 8:
            pixels[::side] = pixels[:, ::side] = 255  # white lines between the cells
        image = Image.fromarray(pixels)
        pen = ImageDraw.Draw(image)
        for line, is_door, is_shut in view.lines:
            thickness = max(2, side // 7) if is_shut else 1
            pen.line([side * each for each in line], colours.DOOR if is_door else colours.WALL, thickness)
        for marker, centre, radius in _in_sight(scene, view, row):
            sign = "" if marker.is_agent else marker.sign
            _draw_marker(pen, marker, side * centre, max(side * radius, _LEAST_RADIUS), sign, marker.facing(row))
        return np.array(image if scene.has_only_agent else _with_key(image, scene.markers[:_MOST_KEYS]))

    def _view(self, scene: Scene, row: Row, most: tuple[int, int]) -> _View:
        """A map that is too large shows the cells around the first marker."""
        grid, (x, y) = scene.grid, scene.markers[0].position(row)
        top = max(0, min(y - most[0] // 2, grid.height - most[0]))
        left = max(0, min(x - most[1] // 2, grid.width - most[1]))
        window = slice(top, top + most[0]), slice(left, left + most[1])
        layers, shut = grid.walls.values[window].astype(np.intp), iter(self._doors.watch(row))
        for number, place in enumerate(self._places, 2):
            cells = place.cells.values
            if place.kind in ("flag", "rock"):
                cells = cells.copy()
                cells[place.cells.values] = np.logical_not(self._variables[place.name].read(row))
            if place.shut is None or next(shut):
                layers[cells[window]] = number
        lines = []
        for wall, ends in self._thin_walls:
            is_shut = wall.shut is None or bool(next(shut))
            lines += [(line, wall.shut is not None, is_shut) for line in (ends - [left, top, left, top]).tolist()]
        return _View(layers, complex(left, top), sorted(lines, key=lambda line: line[2]))


def _in_sight(scene: Scene, view: _View, row: Row) -> Iterator[tuple[Marker, complex, float]]:
    height, width = view.layers.shape
    for marker, centre, radius in layout(scene.markers, row):
        centre -= view.corner
        if 0 < centre.real < width and 0 < centre.imag < height:
            yield marker, centre, radius


def _text_rows(cells: NDArray[Any], width: int, walled: _View | None) -> list[str]:
    """A map with thin walls has room for them between its cells. A shut door is a `+`, as one in a cell is."""
    padded = np.array([[cell * width if cell == "#" else cell.ljust(width) for cell in each] for each in cells], object)
    if walled is None:
        return ["".join(each).rstrip() for each in padded]
    text = np.full((2 * len(cells) - 1, 2 * cells.shape[1] - 1), " ", object)
    text[1::2, ::2], text[::2, ::2] = " " * width, padded
    for (left, top, right, bottom), is_door, _ in (line for line in walled.lines if line[2]):
        if left == right and 0 < left < cells.shape[1]:
            text[max(2 * top, 0) : max(2 * bottom - 1, 0), 2 * left - 1] = "+" if is_door else "|"
        elif top == bottom and 0 < top < len(cells):
            part = text[2 * top - 1, max(2 * left, 0) : max(2 * right - 1, 0)]
            part[:] = [("+" if is_door else "-") * len(each) for each in part]
    return ["".join(each).rstrip() for each in text]


def _draw_marker(
    pen: ImageDraw.ImageDraw, marker: Marker, centre: complex, radius: float, sign: str, facing: int = NO_ARROW
) -> None:
    """A disc if it travels, or else a square. Its heading is a point on its edge."""
    x, y, way = centre.real, centre.imag, 0j if facing == NO_ARROW else complex(*offset_of(facing))
    if way:
        corners = [centre + radius * way / abs(way) * corner for corner in (1.55, 0.6 + 0.75j, 0.6 - 0.75j)]
        pen.polygon([(each.real, each.imag) for each in corners], marker.colour)
    if marker.travels:
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), marker.colour, None if way else "white")
    else:
        half = 0.85 * radius
        pen.rectangle((x - half, y - half, x + half, y + half), marker.colour, "white")
    if radius >= _LEAST_LETTERED_RADIUS:
        pen.text((x, y), sign, "white", anchor="mm", font_size=round(radius * (1.3 if len(sign) == 1 else 1)))


def _with_key(image: Image.Image, markers: Sequence[Marker]) -> Image.Image:
    width = max(image.width, 2 * _KEY_COLUMN)
    columns = width // _KEY_COLUMN
    whole = Image.new("RGB", (width, image.height + 4 + _KEY_ROW * -(-len(markers) // columns)), "white")
    whole.paste(image, ((width - image.width) // 2, 0))
    pen = ImageDraw.Draw(whole)
    for number, marker in enumerate(markers):
        x, y = number % columns * _KEY_COLUMN + 14, image.height + 4 + (number // columns + 0.5) * _KEY_ROW
        _draw_marker(pen, marker, complex(x, y), 8, "" if marker.is_agent else marker.sign)
        name = marker.name if len(marker.name) <= 16 else f"{marker.name[:6]}...{marker.name[-8:]}"
        pen.text((x + 13, y), name, colours.INK, anchor="lm", font_size=12)
    return whole


def write_gif(path: PathLike, program: ir.Program, rows: Sequence[Row], captions: Sequence[str]) -> None:
    picture, last = Picture(program), len(rows) - 1
    count = min(len(rows), MOST_FRAMES)
    steps = [round(last * frame / max(count - 1, 1)) for frame in range(count)]
    pen = ImageDraw.Draw(Image.new("RGB", (1, 1)))
    longest = max(pen.textlength(captions[step], font_size=_CAPTION_SIZE) for step in steps)
    width = min(max(int(longest) + 16, _NARROWEST), _WIDEST_CAPTION)
    first, *others = (_captioned(Image.fromarray(picture.pixels(rows[step])), captions[step], width) for step in steps)
    pace = max(_SHORTEST_FRAME, min(_FRAME_MILLISECONDS, _WHOLE_MILLISECONDS // count))
    durations = [pace] * len(others) + [_LAST_FRAME]
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=others, duration=durations, loop=0, comment="mdplang")


def _captioned(image: Image.Image, caption: str, width: int) -> Image.Image:
    frame = Image.new("RGB", (max(image.width, width), image.height + _CAPTION_HEIGHT), "white")
    frame.paste(image, ((frame.width - image.width) // 2, 0))
    ImageDraw.Draw(frame).text((8, image.height + 5), caption, "black", font_size=_CAPTION_SIZE)
    return frame

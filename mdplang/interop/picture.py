"""A state as text or as pixels, and a run as an animated GIF."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

from mdplang import colours
from mdplang.dynamics import Dynamics, Row
from mdplang.language import ir
from mdplang.storage import PathLike, replacing
from mdplang.variables import Value, show_state

Renderer = Callable[[dict[str, Value]], Any]

MODES = ("ansi", "rgb_array")

_TEXT_WINDOW = 40, 78  # the most rows and columns shown
_PIXEL_WINDOW = 128, 128
_LONGEST_SIDE, _LARGEST_CELL = 512, 32  # in pixels
_PANEL = 480, 160  # for a state without a grid
_SIGNS = {"start": "S", "goal": "G", "door": "+"}

MOST_FRAMES = 300  # a longer run skips steps evenly
_CAPTION_HEIGHT = 26
_NARROWEST = 260
_FRAME_MILLISECONDS, _SHORTEST_FRAME, _LAST_FRAME = 400, 50, 1500
_WHOLE_MILLISECONDS = 15_000


class Picture:
    def __init__(self, program: ir.Program) -> None:
        self._program, self._grid = program, program.grid
        self._variables = {variable.name: variable for variable in program.variables}
        self._places = sorted(self._grid.places, key=lambda place: place.kind != "start") if self._grid else []
        self._doors = Dynamics(program, [place.shut for place in self._places if place.shut])

    def text(self, row: Row) -> str:
        caption = show_state(self._program.variables, row)
        if self._grid is None:
            return caption + "\n"
        layers, agent = self._layers(self._grid, row, _TEXT_WINDOW)
        signs = [".", "#", *(_SIGNS.get(place.kind, place.name[0].lower()) for place in self._places)]
        cells = np.array(signs)[layers]
        cells[agent] = "@"
        return "\n".join([*map("".join, cells), caption, ""])

    def pixels(self, row: Row) -> NDArray[np.uint8]:
        if self._grid is None:
            image = Image.new("RGB", _PANEL, colours.FLOOR)
            lines = textwrap.fill(show_state(self._program.variables, row), 56)
            ImageDraw.Draw(image).multiline_text((12, 12), lines, colours.INK, font_size=16)
            return np.array(image)
        layers, (y, x) = self._layers(self._grid, row, _PIXEL_WINDOW)
        side = min(_LARGEST_CELL, _LONGEST_SIDE // max(layers.shape))
        colour_of, ends = colours.place_colours(self._grid), {"start": colours.START, "goal": colours.GOAL}
        places = [
            (layers == number, ends.get(place.kind, colour_of[place.name]))
            for number, place in enumerate(self._places, 2)
        ]
        pixels = colours.paint(layers == 1, places).repeat(side, axis=0).repeat(side, axis=1)
        if side >= 8:
            pixels[::side] = pixels[:, ::side] = 255  # white lines between the cells
        image, margin = Image.fromarray(pixels), side // 6
        corners = x * side + margin, y * side + margin, (x + 1) * side - margin, (y + 1) * side - margin
        ImageDraw.Draw(image).ellipse(corners, colours.INK, "white")
        return np.array(image)

    def _layers(self, grid: ir.Grid, row: Row, most: tuple[int, int]) -> tuple[NDArray[np.intp], tuple[int, int]]:
        """The cells around the agent: 0 for floor, 1 for a wall, then the places. And where the agent is among them."""
        y, x = (row[self._variables[name].slot] for name in "yx")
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
        return layers, (y - top, x - left)


def write_gif(path: PathLike, program: ir.Program, rows: Sequence[Row], captions: Sequence[str]) -> None:
    picture, last = Picture(program), len(rows) - 1
    count = min(len(rows), MOST_FRAMES)
    steps = [round(last * frame / max(count - 1, 1)) for frame in range(count)]
    first, *others = (_captioned(Image.fromarray(picture.pixels(rows[step])), captions[step]) for step in steps)
    pace = max(_SHORTEST_FRAME, min(_FRAME_MILLISECONDS, _WHOLE_MILLISECONDS // count))
    durations = [pace] * len(others) + [_LAST_FRAME]
    with replacing(path) as file:
        first.save(file, "GIF", save_all=True, append_images=others, duration=durations, loop=0, comment="mdplang")


def _captioned(image: Image.Image, caption: str) -> Image.Image:
    frame = Image.new("RGB", (max(image.width, _NARROWEST), image.height + _CAPTION_HEIGHT), "white")
    frame.paste(image, ((frame.width - image.width) // 2, 0))
    ImageDraw.Draw(frame).text((8, image.height + 5), caption, "black", font_size=14)
    return frame

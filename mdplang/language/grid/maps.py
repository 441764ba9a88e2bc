"""Maps as text: drawn ones, and the Moving AI format."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, floor
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import Span, fault
from mdplang.language.limits import CELLS

Layer = NDArray[np.bool_]  # [y, x]
Line = tuple[int, str]  # its number in the file, and its text

_MOVING_AI_WALLS = "@OTW"
_HEADER = re.compile(r"\s*(type|height|width)\s+(\S+)\s*", re.IGNORECASE)


@dataclass(frozen=True)
class Map:
    walls: Layer
    characters: NDArray[Any] | None = None  # code points, [y, x]
    frame: tuple[Fraction, Fraction, Fraction] | None = None  # metres at the lower left corner, and a cell's side
    unknown: Callable[[], Layer] | None = None  # finds the walls that `unknown free` would open


def cell_at(
    frame: Sequence[Any], width: int, height: int, across: Any, up: Any, span: Span | None = None
) -> tuple[int, int]:
    """The (x, y) of the cell that holds a point of a ROS map's frame, given in metres."""
    left, bottom, side = frame
    x, y = (across - left) / side, (up - bottom) / side
    if not (0 <= x < width and 0 <= y < height):
        ends = [f"{float(each):g}" for each in (left, left + side * width, bottom, bottom + side * height)]
        hint = "the map covers x from {} to {} and y from {} to {}".format(*ends)
        raise fault(f"the point ({float(across):g}, {float(up):g}) is off the map", span, hint)
    return int(x), height - 1 - int(y)


def masked_cells(mask: Map, grid: Map, span: Span) -> Layer:
    """The cells that a wall of the mask overlaps. Two ROS maps are laid over each other by their frames."""
    if mask.frame is None or grid.frame is None:
        if mask.walls.shape != grid.walls.shape:
            sizes = [f"{each.walls.shape[1]} x {each.walls.shape[0]}" for each in (mask, grid)]
            raise fault(f"this mask is {sizes[0]}, but the grid is {sizes[1]}", span, "make them the same size")
        return mask.walls
    covered = mask.walls[::-1]  # rows upwards, as the frames have them
    for axis, origin in ((1, 0), (0, 1)):
        count, length = grid.walls.shape[axis], covered.shape[axis]
        edges = [
            (grid.frame[origin] + grid.frame[2] * each - mask.frame[origin]) / mask.frame[2]
            for each in range(count + 1)
        ]
        firsts, ends = (
            np.clip([*map(rounded, part)], 0, length) for rounded, part in ((floor, edges[:-1]), (ceil, edges[1:]))
        )
        if not (ends > firsts).any():
            raise fault("this mask lies outside the map", span, "check the `origin` of each")
        totals = np.insert(covered.cumsum(axis, np.int32), 0, 0, axis)
        covered = totals.take(ends, axis) > totals.take(firsts, axis)
    return covered[::-1]


def _lines(text: str, first: Span) -> list[Line]:
    return list(enumerate(normalize("NFC", text).split("\n"), first.line))


def _span(first: Span, line: Line) -> Span:
    return Span(first.file, line[0], 1, len(line[1]), line[1])


def drawn_map(text: str, first: Span) -> Map:
    """`first` is where the text begins."""
    lines = _lines(text, first)
    filled = [position for position, (_, row) in enumerate(lines) if row.strip()]
    if not filled:
        raise fault("this map has no rows", first, "draw it with a character for each cell, and `#` for walls")
    lines = lines[filled[0] : filled[-1] + 1]
    # Tabs and spaces may both indent, so long as they line up.
    spaced = [row.expandtabs(4) if "\t" not in row.strip() else row for _, row in lines]
    indent = min(len(row) - len(row.lstrip()) for row in spaced if row.strip())
    rows = [row[indent:].rstrip() for row in spaced]
    if len(set(map(len, rows))) > 1 and len(set(map(len, spaced))) == 1:  # the spaces at the ends are floor
        rows = [row[indent:] for row in spaced]
    for line, row in zip(lines, rows, strict=True):
        if "\t" in row:
            raise fault("a tab in a map has no clear width", _span(first, line), "use one character for each cell")
        if len(row) != len(rows[0]):
            message = f"the map is ragged: this row has {len(row)} cells, and the first has {len(rows[0])}"
            hint = "make every row the same length; `.` is floor" if row else "remove the blank line"
            raise fault(message, _span(first, line), hint)
    return _from_rows(rows, "#", first)


def moving_ai_map(text: str, first: Span) -> Map:
    lines = [(number, row.strip()) for number, row in _lines(text, first) if row.strip()]
    header: dict[str, str] = {}
    while lines and len(header) < 3 and (found := _HEADER.fullmatch(lines[0][1])):
        header[found[1].lower()] = found[2]
        del lines[0]
    sides = [header.get(side, "") for side in ("width", "height")]
    if (
        not all(re.fullmatch(r"0*[1-9][0-9]{0,17}", side[:99]) for side in sides)
        or not lines
        or lines[0][1].lower() != "map"
    ):
        hint = "it starts with `type octile`, `height H`, `width W` and `map`; give a drawn map another extension"
        raise fault(f"{first.file} has no Moving AI header", _span(first, lines[0]) if lines else first, hint)
    (width, height), lines = (int(side[:99]) for side in sides), lines[1:]
    CELLS.verify(width * height, "the map", first)
    for line in lines:
        if len(line[1]) != width:
            message = f"this row has {len(line[1])} cells, but the header says {width}"
            raise fault(message, _span(first, line), "mend the row, or the header's `width`")
    if len(lines) != height:
        message = f"the map has {len(lines)} rows, but its header says {height}"
        raise fault(message, first, "check that the file is whole, or mend the header's `height`")
    return _from_rows([row for _, row in lines], _MOVING_AI_WALLS, first)


def _from_rows(rows: list[str], wall_characters: str, first: Span) -> Map:
    CELLS.verify(len(rows) * len(rows[0]), "the map", first)
    text = "".join(rows)
    encoding, dtype = ("ascii", "u1") if text.isascii() else ("utf-32-le", "<u4")
    characters = np.frombuffer(text.encode(encoding, "surrogatepass"), dtype).reshape(len(rows), -1)
    return Map(np.logical_or.reduce([characters == ord(wall) for wall in wall_characters]), characters)

"""The one palette of pages and pictures, which suits light and dark alike, and the painting of a grid with it."""

from collections.abc import Iterable, Sequence
from itertools import cycle

import numpy as np
from numpy.typing import NDArray

from mdplang.language import ir
from mdplang.mdp import Bools, Floats, Indices

Pixels = NDArray[np.uint8]  # [y, x, channel]

# Lightness falls steadily, so the scales read in grey and under colour blindness.
VALUE_SCALE = ("#fdf7dc", "#d3ebc0", "#92d0bf", "#58a9c6", "#3a74b4")
TIME_SCALE = ("#fdf3e1", "#fbcf94", "#f29a62", "#cf5c63", "#87357c")
PLACES = ("#c8410b", "#7a3fa0", "#b97a00", "#b83280", "#00785a", "#0b4f9e")
ACTIONS = ("#8ec4e8", "#f5b971", "#7ccdb3", "#e3a6c8", "#f1e58a", "#b3a9e0", "#e8927c", "#c3c8cf")
BLOCKS = (*ACTIONS[:7], "#c5e3a0", "#d9c3a5", "#b5e4ea", "#f8d3d8", "#9fb1d1")

FLOOR = "#f1efe9"
WALL = "#3b4252"
DOOR = "#a3520a"
INK = "#1c2330"
RUN = "#e8590c"
START = "#8ec4e8"
GOAL = "#00a36c"

_TINT = 0.55
# All dark enough for white letters.
_MARKERS = {
    "blue": "#1a5fc8", "red": "#cf2e2e", "green": "#167d45", "purple": "#7d3cb5", "orange": "#c95c00",
    "teal": "#087a85", "pink": "#c22a82", "brown": "#80522a", "yellow": "#9a7b00", "grey": "#5d6675",
}  # fmt: skip


def marker_colours(names: Sequence[str]) -> list[str]:
    """A robot that is called `red` is red, and then no other is."""
    spare = cycle([colour for name, colour in _MARKERS.items() if name not in names] or [INK])
    return [_MARKERS.get(name) or next(spare) for name in names]


def place_colours(grid: ir.Grid) -> dict[str, str]:
    """A place keeps one colour, however many lines add cells to it. Those that cost get the warning colour first."""
    places = [place for place in grid.places if place.kind not in ("start", "goal")]
    harmful = [place.name for place in places if (place.reward or 0) < 0 or place.terminal]
    names = dict.fromkeys([*harmful, *(place.name for place in places)])
    chosen = {name: PLACES[number % len(PLACES)] for number, name in enumerate(names, not harmful)}
    return {place.name: chosen.get(place.name, INK) for place in grid.places}


def paint(walls: Bools, places: Iterable[tuple[Bools, str]] = (), floor: Pixels | None = None) -> Pixels:
    """One pixel for each cell: the floor, tinted where a place's mask holds, and the walls."""
    pixels = np.full((*walls.shape, 3), _rgb(FLOOR) if floor is None else floor, np.float32)
    for cells, colour in places:
        pixels[cells] += _TINT * (_rgb(colour) - pixels[cells])
    pixels[walls] = _rgb(WALL)
    return pixels.astype(np.uint8)


def paint_map(grid: ir.Grid, cell_values: Floats | None = None) -> Pixels:
    """The regions and doors of a map, over each cell's value where that is finite."""
    walls, colour_of = grid.walls.values, place_colours(grid)
    floor = np.full((*walls.shape, 3), _rgb(FLOOR))
    if cell_values is not None and (known := np.isfinite(cell_values)).any():
        floor[known.reshape(walls.shape)] = _shades(cell_values[known])
    areas = [place for place in grid.places if place.kind in ("region", "door")]
    return paint(walls, [(place.cells.values, colour_of[place.name]) for place in areas], floor)


def paint_clusters(grid: ir.Grid, clusters: Indices) -> Pixels:
    """`clusters` is [y, x], and -1 for none."""
    palette = np.array([_rgb(colour) for colour in (*BLOCKS, FLOOR)])
    return paint(grid.walls.values, floor=palette[np.where(clusters < 0, -1, clusters % len(BLOCKS))])


def _shades(values: Floats) -> Floats:
    stops = np.array([_rgb(colour) for colour in VALUE_SCALE])
    ramp = np.column_stack([np.interp(np.linspace(0, len(stops) - 1, 64), range(len(stops)), part) for part in stops.T])
    spread = max(np.ptp(values), 1e-3 * np.abs(values).max(), 1e-300)
    return ramp[((values - values.min()) / spread * 63).astype(np.intp)]


def _rgb(colour: str) -> NDArray[np.uint8]:
    return np.frombuffer(bytes.fromhex(colour[1:]), np.uint8)

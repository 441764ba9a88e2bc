"""A model or a solution in small: a thumbnail for the index, and a card for Jupyter."""

from __future__ import annotations

import math
from base64 import b64encode
from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray
from PIL import Image

from mdplang import colours
from mdplang.language import ir
from mdplang.mdp import Floats, Indices
from mdplang.mdp.states import initial_row
from mdplang.report.maps import likeliest_start, opening_actions, opening_states, values_of
from mdplang.report.page import fragment
from mdplang.scene.markers import NO_ARROW, Scene, layout, offset_of
from mdplang.scene.walls import segments
from mdplang.scene.wording import wording
from mdplang.solved import BaseModel, BaseSolution

_MOST_PIXELS = 160
_WIDEST_WITH_ARROWS = 16
_MOST_ELONGATED = 16  # a thinner map is stretched, or it would be a hairline with no room for its markers
_MOST_MARKERS = 60
_MOST_BARS = 32


def notebook_html(subject: BaseModel | BaseSolution) -> str:
    """Showing a model neither solves it nor enumerates its states."""
    if isinstance(subject, BaseSolution):
        solution, model, picture = subject, subject.model, thumbnail(subject) if subject.is_listed else ""
    else:
        solution, model, grid = None, subject, subject.program.grid
        picture = map_picture(Scene(model.program, grid), initial_row(model.program.variables)) if grid else ""
    states = solution.state_count if solution else len(model.states) if "built" in vars(model) else None
    context = {"solution": solution, "program": model.program, "states": states, "picture": picture}
    names = [wording(each).label for each in model.program.variables if each.role != "hidden"]
    return str(fragment("notebook.html", variables=names, **context))


def thumbnail(solution: BaseSolution) -> str:
    """A `data:` URI for an `<img>`. It holds no text from the spec."""
    model, values = solution.model, values_of(solution)
    values = np.full(len(model.states), np.nan) if values is None else np.where(model.mdp.terminal, np.nan, values)
    actions = opening_actions(solution.table) if solution.table else np.full(len(model.states), -1, np.int32)
    if grid := model.program.grid:
        scene, rows = Scene(model.program, grid), model.states.rows
        states = opening_states(solution, scene, scene.markers[0])
        arrows = scene.arrows_in(scene.markers[0], rows[states], np.append(actions, -1)[states])
        return map_picture(scene, rows[likeliest_start(model)].tolist(), np.append(values, np.nan)[states], arrows)
    return _svg(160, 110, _bars(model, values, actions))


def map_picture(
    scene: Scene, start: Sequence[int], cell_values: Floats | None = None, arrows: NDArray[np.int8] | None = None
) -> str:
    grid = scene.grid
    longest = max(grid.width, grid.height)
    width, height = (max(side, math.ceil(longest / _MOST_ELONGATED)) for side in (grid.width, grid.height))
    size = (
        min(grid.width, math.ceil(_MOST_PIXELS * width / longest)),
        min(grid.height, math.ceil(_MOST_PIXELS * height / longest)),
    )
    image = png_uri(colours.paint_map(grid, cell_values), size)
    rendering = "pixelated" if longest <= _MOST_PIXELS else "auto"
    shapes = [
        f'<image width="{width}" height="{height}" preserveAspectRatio="none" '
        f'style="image-rendering:{rendering}" href="{image}"/>'
    ]
    if longest <= _WIDEST_WITH_ARROWS and arrows is not None:
        shapes += _arrows(grid, arrows)
    stretch = f'transform="scale({width / grid.width:.4g} {height / grid.height:.4g})"'
    shapes += [f"<g {stretch}>{thin_walls_svg(grid)}</g>"] * bool(grid.thin_walls)
    return _svg(width, height, [*shapes, *_symbols(grid, width, height), *_markers(scene, start, width, height)])


def thin_walls_svg(grid: ir.Grid) -> Markup:
    """In units of a cell. A door is dashed."""
    thickness = max(0.12, max(grid.width, grid.height) / 250)
    return Markup().join(
        Markup('<path class="{}" fill="none" stroke="{}" stroke-width="{:.2f}" stroke-dasharray="{}" d="{}"/>').format(
            "thin-door" if wall.shut else "thin-wall",
            colours.DOOR if wall.shut else colours.WALL,
            thickness,
            ".2" if wall.shut else "none",
            "".join("M{} {}L{} {}".format(*line) for line in segments(wall).tolist()),
        )
        for wall in grid.thin_walls
    )


def _arrows(grid: ir.Grid, arrows: NDArray[np.int8]) -> Iterator[str]:
    yield f'<defs><path id="a" fill="{colours.INK}" opacity=".8" d="M-.26-.04H.04V-.15L.28 0 .04.15V.04H-.26Z"/></defs>'
    for cell in np.flatnonzero(arrows != NO_ARROW):
        (y, x), (dx, dy) = divmod(cell, grid.width), offset_of(int(arrows[cell]))
        if dx or dy:
            yield f'<use href="#a" transform="translate({x}.5 {y}.5)rotate({math.degrees(math.atan2(dy, dx)):.0f})"/>'


def _symbols(grid: ir.Grid, width: int, height: int) -> Iterator[str]:
    radius, colour_of = max(0.27, max(width, height) / 36), colours.place_colours(grid)
    for place in grid.places:
        cells = np.argwhere(place.cells.values)
        if place.kind not in ("region", "door") and len(cells) <= _MOST_MARKERS:
            fill, stroke = ("white", colours.INK) if place.kind == "start" else (colour_of[place.name], "white")
            for y, x in (cells + 0.5) * (height / grid.height, width / grid.width):
                x, y = (max(radius, min(at, size - radius)) for at, size in ((x, width), (y, height)))
                yield (
                    f'<circle cx="{x:.2f}" cy="{y:.2f}" r="{0.87 * radius:.2f}" fill="{fill}" stroke="{stroke}" '
                    f'stroke-width="{radius / 4:.2f}"/>'
                )


def _markers(scene: Scene, row: Sequence[int], width: int, height: int) -> Iterator[str]:
    """The built-in agent has the ring of its start."""
    scale, across, down = max(0.8, max(width, height) / 12), width / scene.grid.width, height / scene.grid.height
    markers = [each for each in scene.markers if not each.is_agent][:_MOST_MARKERS]
    for marker, centre, radius in layout(markers, row):
        yield (
            f'<circle cx="{centre.real * across:.2f}" cy="{centre.imag * down:.2f}" r="{scale * radius:.2f}" '
            f'fill="{marker.colour}" stroke="white" stroke-width="{scale * radius / 4:.2f}"/>'
        )


def _bars(model: BaseModel, values: Floats, actions: Indices) -> Iterator[str]:
    columns = list(model.states.rows.T) or [np.zeros(1, np.int8)]
    states = np.unique(max(columns, key=lambda column: int(column.max()) - int(column.min())), return_index=True)[1]
    one_of_each_action = np.unique(actions[states], return_index=True)[1][:_MOST_BARS]
    states = states[np.union1d(np.arange(0, len(states), math.ceil(len(states) / _MOST_BARS)), one_of_each_action)]
    shown, known = values[states], np.isfinite(values[states])
    low, spread = (shown[known].min(), np.ptp(shown[known])) if known.any() else (0, 0)
    width = 160 / max(len(states), 4)
    for position, state in enumerate(states):
        height = (30 + 76 * (values[state] - low) / spread if spread else 70) if known[position] else 10
        colour = colours.ACTIONS[actions[state] % (len(colours.ACTIONS) - 1) if actions[state] >= 0 else -1]
        left = 80 + (position - len(states) / 2 + 0.08) * width
        box = f'x="{left:.1f}" y="{110 - height:.1f}" width="{0.84 * width:.1f}" height="{height:.1f}"'
        yield f'<rect {box} rx="1.5" fill="{colour}"/>'


def _svg(width: int, height: int, shapes: Iterable[str]) -> str:
    markup = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}">{"".join(shapes)}</svg>'
    return f"data:image/svg+xml;base64,{b64encode(markup.encode()).decode()}"


def png_uri(pixels: colours.Pixels, size: tuple[int, int] | None = None) -> str:
    image, png = Image.fromarray(pixels), BytesIO()
    image.resize(size or image.size, reducing_gap=2).quantize(64).save(png, "PNG")
    return f"data:image/png;base64,{b64encode(png.getvalue()).decode()}"

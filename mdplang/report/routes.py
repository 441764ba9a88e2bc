"""The report of a hierarchy: its levels and a sample route on the map, and speed-up against loss."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import mean, median
from typing import TYPE_CHECKING

import numpy as np

from mdplang.colours import paint_clusters, paint_map
from mdplang.language import ir
from mdplang.mdp import Indices
from mdplang.report.maps import first_in_each
from mdplang.report.page import render
from mdplang.report.plots import Series, line_plot
from mdplang.report.thumbnails import png_uri, thin_walls_svg
from mdplang.scene.markers import Marker, Scene
from mdplang.storage import PathLike, write_text

if TYPE_CHECKING:
    from mdplang.routing import Hierarchy
    from mdplang.routing.queries import QueryResult

_MOST_ROWS = 500
_MOST_CENTRES = 1_500
_MOST_CORNERS = 4_000


@dataclass(frozen=True)
class Drawing:
    title: str
    image: str
    caption: str
    dots: Sequence[tuple[int, int]] = ()
    paths: Sequence[tuple[Marker, Sequence[tuple[int, int]]]] = ()


def write_route_report(
    program: ir.Program,
    hierarchy: Hierarchy,
    prepare_seconds: float,
    trips: Sequence[QueryResult],
    example: Sequence[int],
    path: PathLike,
) -> None:
    """`example` holds the states of one sampled run."""
    points = [(100 * trip.loss, trip.speed_up) for trip in trips if trip.loss is not None]
    saved = [trip.flat_seconds - trip.seconds for trip in trips if trip.flat_seconds is not None]
    dots = Series("", points[:: 1 + len(points) // _MOST_ROWS], joined=False)
    page = render(
        "routes.html",
        styles=("library",),
        title=program.title,
        grid=program.grid,
        sizes=hierarchy.sizes,
        prepare_seconds=prepare_seconds,
        trips=trips,
        rows=trips[:_MOST_ROWS],
        typical_seconds=median(trip.seconds for trip in trips) if trips else None,
        mean_loss=mean(loss for loss, _ in points) if points else None,
        break_even=int(np.ceil(prepare_seconds / mean(saved))) if saved and mean(saved) > 0 else None,
        plot=line_plot("extra cost (%)", "speed-up over a flat solve", [dots]) if points else None,
        drawings=list(_drawings(Scene(program, program.grid), hierarchy, example)) if program.grid else [],
        thin_walls=thin_walls_svg(program.grid) if program.grid else "",
    )
    write_text(path, page)


def _drawings(scene: Scene, hierarchy: Hierarchy, example: Sequence[int]) -> Iterator[Drawing]:
    grid, rows, first = scene.grid, hierarchy.states.rows, scene.markers[0]

    def cells(marker: Marker, states: Indices | Sequence[int]) -> list[tuple[int, int]]:
        return [(cell % grid.width, cell // grid.width) for cell in marker.cells(rows[states]).tolist()]

    if example:
        corners = [*example[:: 1 + len(example) // _MOST_CORNERS], example[-1]]
        paths = [(marker, cells(marker, corners)) for marker in scene.markers]
        title = f"A sampled route of {len(example) - 1:,} steps"
        yield Drawing(title, png_uri(paint_map(grid)), "From the ring to the dot.", paths=paths)
    shown = first_in_each(first.cells(rows), grid.width * grid.height)
    caption = "Each cluster has an option that leads to its centre."
    if np.count_nonzero(shown >= 0) < len(rows):
        caption += f" A cell shows the cluster of the first state in which {first.name} reaches it."
    for height, (cluster_of, centres) in enumerate(hierarchy.clusterings(), 1):
        clusters = np.append(cluster_of, -1)[shown].reshape(grid.height, grid.width)
        dots = cells(first, centres[np.isin(centres, shown)]) if len(centres) <= _MOST_CENTRES else []
        title = f"Level {height}: {len(centres):,} clusters"
        yield Drawing(title, png_uri(paint_clusters(grid, clusters)), caption, dots)

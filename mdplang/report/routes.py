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
from mdplang.report.page import render
from mdplang.report.plots import Series, line_plot
from mdplang.report.thumbnails import png_uri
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
    dots: Sequence[tuple[int, int]] = ()
    path: Sequence[tuple[int, int]] = ()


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
        drawings=list(_drawings(program.grid, hierarchy, example)) if program.grid else [],
    )
    write_text(path, page)


def _drawings(grid: ir.Grid, hierarchy: Hierarchy, example: Sequence[int]) -> Iterator[Drawing]:
    x, y = hierarchy.states.column("x"), hierarchy.states.column("y")

    def cells(states: Indices | Sequence[int]) -> list[tuple[int, int]]:
        return list(zip(x[states].tolist(), y[states].tolist(), strict=True))

    if example:
        corners = cells([*example[:: 1 + len(example) // _MOST_CORNERS], example[-1]])
        yield Drawing(f"A sampled route of {len(example) - 1:,} steps", png_uri(paint_map(grid)), path=corners)
    for height, (cluster_of, centres) in enumerate(hierarchy.clusterings(), 1):
        clusters = np.full((grid.height, grid.width), -1, np.int32)
        clusters[y, x] = cluster_of
        dots = cells(centres) if len(centres) <= _MOST_CENTRES else []
        yield Drawing(f"Level {height}: {len(centres):,} clusters", png_uri(paint_clusters(grid, clusters)), dots)

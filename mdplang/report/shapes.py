"""The nodes and links of a diagram, in pixels. `templates/diagram.html` draws them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mdplang.report.lettering import text_width

Point = complex  # x + y j, with y growing downwards
Points = NDArray[np.complex128]
Curve = tuple[Point, Point, Point, Point]  # a cubic Bezier curve
Kind = Literal["state", "terminal", "action", "variable", "random", "payment", "heading", "odds"]

_FONT_SIZE = 12
_HEAD_LENGTH, _HEAD_WIDTH = 7, 3
_MARGIN = 8


@dataclass(frozen=True)
class Node:
    centre: Point
    label: str
    kind: Kind
    size: Point  # half its width and height
    fill: str | None = None
    tooltip: str = ""
    tone: int | None = None  # one of the page's series colours

    @property
    def corner_radius(self) -> float:
        return 4 if self.kind in ("action", "payment") else self.size.imag

    def edge_towards(self, point: Point) -> Point:
        way = point - self.centre or 1
        way /= abs(way)
        # The outline is every point at the corners' radius from a smaller box.
        core = self.size - self.corner_radius * (1 + 1j)
        inner, outer = 0.0, abs(self.size)
        while outer - inner > 0.25:
            middle = (inner + outer) / 2
            beyond = complex(abs(way.real), abs(way.imag)) * middle - core
            is_outside = abs(complex(max(beyond.real, 0), max(beyond.imag, 0))) > self.corner_radius
            inner, outer = (inner, middle) if is_outside else (middle, outer)
        return self.centre + outer * way


@dataclass(frozen=True)
class Link:
    curve: Curve
    tooltip: str = ""
    pointed: bool = True
    tone: int | None = None

    @property
    def path(self) -> str:
        return "M{} C{} {} {}".format(*map(_pair, self.curve))

    @property
    def head(self) -> str:
        tip, way = self.curve[3], self.curve[3] - self.curve[2] or 1
        corners = (tip - way / abs(way) * complex(_HEAD_LENGTH, side * _HEAD_WIDTH) for side in (-1, 1))
        return " ".join(map(_pair, (tip, *corners)))


@dataclass(frozen=True)
class Diagram:
    nodes: list[Node] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    @cached_property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, width and height."""
        corners = [node.centre + side * node.size for node in self.nodes for side in (-1, 1)]
        points = np.concatenate([corners, *(along(link.curve, np.linspace(0, 1, 17)) for link in self.links)])
        left, top = int(points.real.min()) - _MARGIN, int(points.imag.min()) - _MARGIN
        return left, top, int(points.real.max()) + _MARGIN - left, int(points.imag.max()) + _MARGIN - top


@dataclass(frozen=True)
class Drawing:
    """A card of the report. Without a diagram, the caption says why there is none."""

    heading: str
    diagram: Diagram | None
    caption: Sequence[str]
    note: str = ""


def along(curve: Curve, shares: NDArray[np.floating]) -> Points:
    rest = 1 - shares
    return np.array(curve, complex) @ np.array([rest**3, 3 * rest**2 * shares, 3 * rest * shares**2, shares**3])


def text_size(label: str, half_height: float, padding: float = 7) -> Point:
    return complex(max(half_height, padding + text_width(label, _FONT_SIZE) / 2), half_height)


def _pair(point: Point) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"

"""The geometry of line plots. `templates/plot.html` draws them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from mdplang.report.page import number

LEFT, RIGHT, TOP, BOTTOM = 62, 502, 22, 236
_CROSS_ROW = 10
_TICKS = 5
_MOST_DOTS = 60

Point = tuple[float, float | None]  # a missing y breaks the line


@dataclass(frozen=True)
class Axis:
    title: str
    low: float
    high: float
    ticks: tuple[tuple[float, str], ...]
    pixels: tuple[float, float]

    def at(self, value: float) -> float:
        share = min(max((value - self.low) / (self.high - self.low), 0), 1)
        return round(self.pixels[0] + share * (self.pixels[1] - self.pixels[0]), 1)


@dataclass(frozen=True)
class Series:
    name: str
    points: Sequence[Point]
    lapses: Mapping[float, str] = field(default_factory=dict)  # why there is no answer at an x
    joined: bool = True
    labels: Mapping[float, str] = field(default_factory=dict)  # the proven digits of the y at an x

    @property
    def stretches(self) -> list[list[Point]]:
        return [list(part) for known, part in groupby(self.points, lambda point: point[1] is not None) if known]

    @property
    def dotted(self) -> bool:
        return len(self.points) <= _MOST_DOTS or not self.joined


@dataclass(frozen=True)
class Band:
    """A stretch of the x axis without an answer."""

    low: float
    high: float
    label: str


@dataclass(frozen=True)
class Plot:
    x: Axis
    y: Axis
    series: Sequence[Series]
    bands: Sequence[Band]
    marker: tuple[float, str] | None
    floor: int  # of the x axis. Between it and the y axis's foot, each series with lapses has a row of crosses
    cross_row: int


def line_plot(
    x_title: str,
    y_title: str,
    series: Sequence[Series],
    *,
    bands: Sequence[Band] = (),
    marker: tuple[float, str] | None = None,
    categories: Sequence[str] = (),
) -> Plot:
    """With `categories`, each x is a position among them."""
    xs = [x for line in series for x, _ in line.points] + ([marker[0]] if marker else [])
    ys = [y for line in series for _, y in line.points if y is not None]
    if categories:
        ticks = tuple(enumerate(name[-14:] for name in categories))[:: math.ceil(len(categories) / 6)]
        x_axis = Axis(x_title, -0.5, len(categories) - 0.5, ticks, (LEFT, RIGHT))
    else:
        x_axis = _axis(x_title, xs, (LEFT, RIGHT))
    room_for_crosses = _CROSS_ROW * sum(bool(line.lapses) for line in series)
    y_axis = _axis(y_title, ys, (BOTTOM, TOP))
    return Plot(x_axis, y_axis, series, bands, marker, BOTTOM + room_for_crosses, _CROSS_ROW)


def _axis(title: str, values: Sequence[float], pixels: tuple[float, float]) -> Axis:
    low, high = min(values, default=0.0), max(values, default=1.0)
    size = max(abs(low), abs(high))
    if high - low <= 2e-6 * size:  # flat, but for the solver's tolerance
        middle, margin = float(f"{low:.3g}"), (size or 1) / 20
        return Axis(title, middle - margin, middle + margin, ((middle, number(middle)),), pixels)
    power = 10 ** math.floor(math.log10((high - low) / _TICKS))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (power * factor) <= _TICKS + 1)
    low, high = low - (high - low) / 25, high + (high - low) / 25
    multiples = range(math.ceil(low / step), math.floor(high / step) + 1)
    return Axis(title, low, high, tuple((k * step, number(k * step, 8)) for k in multiples), pixels)

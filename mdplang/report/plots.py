"""The geometry of line plots. `templates/plot.html` draws them.

A plot stretches to its card while its text keeps its size. Labels are laid out for the narrowest card, so they stay
apart in every other.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby

from mdplang import digits
from mdplang.report.axes import FONT_SIZE, Axis, category_axis, constant_axis, number_axes, numbered_axes
from mdplang.report.lettering import text_width

_NARROWEST = 270  # the inside of a card on a screen of 320 pixels
_HEIGHT = 220
_CROSS_ROW = 10
_TICK_GAP = 8
_MOST_DOTS = 60
_MOST_ROWS_OF_NAMES = 2
_NOISE = 2e-6  # twice the default tolerance

Point = tuple[float, float | None]  # a missing y breaks the line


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

    def label(self, x: float, y: float) -> str:
        return self.labels.get(x) or _shared_digits(y, y)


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
    key: Sequence[str]  # the categories, if the x axis has room only for their numbers

    height = _HEIGHT
    cross_row = _CROSS_ROW
    tick_gap = _TICK_GAP

    @property
    def floor(self) -> int:
        """Of the x axis. Between it and the y axis's foot, each series with lapses has a row of crosses."""
        return _HEIGHT + _CROSS_ROW * sum(bool(line.lapses) for line in self.series)

    @cached_property
    def margins(self) -> tuple[int, int]:
        return _margins(self.x, self.y)

    @property
    def tick_rows(self) -> list[int]:
        return _tick_rows(self.x, self.y)

    @cached_property
    def has_narrow_band(self) -> bool:
        return any(self.label_angle(band) is None for band in self.bands)

    def across(self, x: float) -> float:
        """In per cent of the width."""
        return round(100 * self.x.share(x), 2)

    def down(self, y: float) -> float:
        """In pixels."""
        return round(_HEIGHT * (1 - self.y.share(y)), 1)

    def label_angle(self, band: Band) -> int | None:
        """How to turn a band's label so that it stays inside. None if there is no way, and the legend must name it."""
        room = (self.x.share(band.high) - self.x.share(band.low)) * (_NARROWEST - sum(self.margins))
        length = text_width(band.label, FONT_SIZE)
        return 0 if length <= room else -90 if length <= _HEIGHT and room >= 1.5 * FONT_SIZE else None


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
    y = _y_axis(y_title, series)
    key: Sequence[str] = ()
    if categories:
        x = category_axis(x_title, categories)
        if x.widest_label > _NARROWEST / 3 or max(_tick_rows(x, y)) >= _MOST_ROWS_OF_NAMES:
            x, key = _finest_that_fits(numbered_axes(x_title, len(categories)), y), categories
    else:
        xs = [x for line in series for x, _ in line.points] + ([marker[0]] if marker else [])
        x = _x_axis(x_title, xs or [0], y)
    return Plot(x, y, series, [band for band in bands if x.share(band.low) < x.share(band.high)], marker, key)


def _x_axis(title: str, xs: Sequence[float], y: Axis) -> Axis:
    low, high = float(min(xs)), float(max(xs))
    if low == high:
        return constant_axis(title, low, digits.number(low, 17))
    return _finest_that_fits(number_axes(title, low, high, whole=all(x == int(x) for x in xs)), y)


def _y_axis(title: str, series: Sequence[Series]) -> Axis:
    """Figures that differ only by the solver's error are drawn level, since a slope would pass for a finding."""
    known = [(y, line.labels.get(x)) for line in series for x, y in line.points if y is not None]
    if not known:
        return constant_axis(title, 0, digits.MISSING)
    ys, labels = [y for y, _ in known], {label for _, label in known}
    low, high = float(min(ys)), float(max(ys))
    if len(labels) == 1 and (label := labels.pop()):
        return constant_axis(title, low / 2 + high / 2, label)
    # Just below 1, what counts is the distance from it.
    size = 1 - low if 0.5 < low <= high <= 1 else max(abs(low), abs(high))
    if high - low <= _NOISE * size:
        return constant_axis(title, low / 2 + high / 2, _shared_digits(low, high))
    return next(number_axes(title, low, high))


def _shared_digits(low: float, high: float) -> str:
    """Nothing just below 1 is rounded up to it, since it may be a probability."""
    return digits.probability((low, high)) if 0.5 < low <= high < 1 else digits.proven((low, high))


def _finest_that_fits(axes: Iterable[Axis], y: Axis) -> Axis:
    return min(axes, key=lambda x: max(_tick_rows(x, y)))


def _margins(x: Axis, y: Axis) -> tuple[int, int]:
    """Left and right, for the labels of the y axis and those that hang over the ends of the x axis."""
    overhang = x.widest_label / 2
    return math.ceil(max(y.widest_label + _TICK_GAP, overhang)), math.ceil(overhang)


def _tick_rows(x: Axis, y: Axis) -> list[int]:
    return x.rows(_NARROWEST - sum(_margins(x, y)))

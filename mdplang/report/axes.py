"""Axes and their ticks. A plot is as wide as its card, so a position is a share of the axis and never a pixel."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal

from mdplang.report.lettering import text_width
from mdplang.report.page import typeset

FONT_SIZE = 11
_GAP = 8  # between two labels
_MOST_TICKS = 7
_PLAIN_POWERS = range(-4, 9)  # beyond these, zeros are hard to count


@dataclass(frozen=True)
class Axis:
    """In decimals, so that a tick is exactly what its label says at every scale."""

    title: str
    low: Decimal
    high: Decimal
    ticks: tuple[tuple[Decimal, str], ...] = ()

    def share(self, value: float | Decimal) -> float:
        exact = value if isinstance(value, Decimal) else Decimal(float(value))
        return min(max(float((exact - self.low) / (self.high - self.low)), 0), 1)

    @property
    def widest_label(self) -> float:
        return max((text_width(label, FONT_SIZE) for _, label in self.ticks), default=0)

    def rows(self, length: float) -> list[int]:
        """For each label the first row in which it touches no other, on a level axis of this many pixels."""
        ends: dict[int, float] = {}
        rows = []
        for value, label in self.ticks:
            middle, half = self.share(value) * length, (text_width(label, FONT_SIZE) + _GAP) / 2
            rows.append(next((row for row, end in ends.items() if end <= middle - half), len(ends)))
            ends[rows[-1]] = middle + half
        return rows


def constant_axis(title: str, value: float, label: str) -> Axis:
    middle = Decimal(float(value))
    margin = abs(middle) / 20 or 1
    return Axis(title, middle - margin, middle + margin, ((middle, typeset(label)),))


def category_axis(title: str, names: Sequence[str]) -> Axis:
    """The first name is at 0."""
    ticks = tuple((Decimal(position), name) for position, name in enumerate(names))
    return Axis(title, Decimal("-0.5"), len(names) - Decimal("0.5"), ticks)


def numbered_axes(title: str, count: int) -> Iterator[Axis]:
    """Categories that are labelled #1, #2 and so on, so as not to pass for values. The finest comes first."""
    axis = category_axis(title, ["1"] * count)
    for every in (int(step) for step in _round_steps(Decimal(1), Decimal(count))):
        numbers = range(every, count + 1, every)
        yield replace(axis, ticks=tuple((Decimal(number - 1), f"#{number}") for number in numbers))


def number_axes(title: str, low: float, high: float, whole: bool = False) -> Iterator[Axis]:
    """One for each round step that gives at least two ticks, and the finest first. `low` is below `high`."""
    first, last = Decimal(float(low)), Decimal(float(high))
    first, last = first - (last - first) / 25, last + (last - first) / 25
    for step in _round_steps(max((last - first) / _MOST_TICKS, Decimal(whole)), last - first):
        values = [multiple * step for multiple in range(math.ceil(first / step), math.floor(last / step) + 1)]
        if len(values) > 1:
            yield Axis(title, first, last, tuple(zip(values, _labels(values), strict=True)))


def _round_steps(least: Decimal, most: Decimal) -> list[Decimal]:
    powers = range(least.adjusted(), most.adjusted() + 1)
    return [
        step for power in powers for factor in (1, 2, 5) if least <= (step := Decimal(factor).scaleb(power)) <= most
    ]


def _labels(values: Sequence[Decimal]) -> list[str]:
    """With every digit, and all in one notation."""
    notation = "f" if max(map(abs, values)).adjusted() in _PLAIN_POWERS else "e"
    return [typeset(f"{value.normalize():{notation}}".replace("e+", "e")) if value else "0" for value in values]

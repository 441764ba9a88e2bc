"""Figures with proven bounds."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

EPSILON = sys.float_info.epsilon


@dataclass(frozen=True)
class Interval:
    """An estimate, and bounds that are proven to hold the true figure."""

    estimate: float
    lower: float
    upper: float

    @staticmethod
    def exactly(value: float) -> Interval:
        return Interval(value, value, value)

    @staticmethod
    def combine(terms: Iterable[tuple[float, Interval]]) -> Interval:
        """A weighted sum, rounded outwards."""
        parts = [figure.times(weight) for weight, figure in terms if weight]
        if len(parts) == 1 and parts[0].width == 0:
            return parts[0]
        lower = sum(part.lower - 4 * EPSILON * abs(part.lower) for part in parts)
        upper = sum(part.upper + 4 * EPSILON * abs(part.upper) for part in parts)
        return Interval(sum(part.estimate for part in parts), lower, upper)

    @staticmethod
    def mix(terms: Sequence[tuple[float, Interval]]) -> Interval:
        """The figure of a mixture, whose weights add up to 1. What is exact in every plan stays exact."""
        figures = {figure for _, figure in terms}
        return figures.pop() if len(figures) == 1 else Interval.combine(terms)

    @property
    def width(self) -> float:
        return self.upper - self.lower

    @property
    def bounds(self) -> tuple[float, float]:
        return self.lower, self.upper

    def within(self, tolerance: float) -> bool:
        return math.isfinite(self.width) and self.width <= tolerance * max(1, abs(self.estimate))

    def times(self, weight: float) -> Interval:
        return Interval(weight * self.estimate + 0.0, *sorted((weight * self.lower + 0.0, weight * self.upper + 0.0)))

    def complement(self) -> Interval:
        """One less this probability."""
        if self.width == 0 and self.estimate in (0, 1):
            return Interval.exactly(1 - self.estimate)
        return Interval(1 - self.estimate, max(0.0, 1 - self.upper - EPSILON), min(1.0, 1 - self.lower + EPSILON))

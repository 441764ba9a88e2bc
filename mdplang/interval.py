"""Figures with proven bounds, and how closely they are asked for."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from numpy import floating
    from numpy.typing import NDArray

ULP = sys.float_info.epsilon
CANCELLED = 2.0**-48  # of their sizes: amounts of one step that add up to less than this count as 0
NEGLIGIBLE = 1e-100  # a smaller figure is only proven to be that small

_REFINEMENTS = 8


class Accuracy(NamedTuple):
    """Bounds may be as far apart as either of these allows."""

    absolute: float
    relative: float = 0.0

    def allowance(self, figure: float) -> float:
        return max(self.absolute, self.relative * abs(figure))

    def allowances(self, figures: NDArray[floating]) -> NDArray[floating]:
        return (self.relative * abs(figures)).clip(self.absolute)

    def times(self, factor: float) -> Accuracy:
        return Accuracy(factor * self.absolute, factor * self.relative)

    def per(self, weight: float) -> Accuracy:
        """For a figure that will be multiplied by this weight."""
        return Accuracy(min(self.absolute / max(weight, 1e-300), 1e300), self.relative)

    def implies(self, other: Accuracy) -> bool:
        return self.absolute <= other.absolute and self.relative <= other.relative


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
        weighted = [(weight, figure) for weight, figure in terms if weight and figure.bounds != (0, 0)]
        parts = [figure.times(weight) for weight, figure in weighted]
        if len(parts) == 1 and abs(weighted[0][0]) == 1:
            return parts[0]
        error = (len(parts) + 3) * ULP
        lower = sum(part.lower * (1 - math.copysign(error, part.lower)) for part in parts)
        upper = sum(part.upper * (1 + math.copysign(error, part.upper)) for part in parts)
        if math.isnan(lower) or math.isnan(upper):  # infinities of both signs
            return UNKNOWN
        return Interval(float(sum(part.estimate for part in parts)), float(lower), float(upper))

    @property
    def width(self) -> float:
        return 0.0 if self.lower == self.upper else self.upper - self.lower

    @property
    def bounds(self) -> tuple[float, float]:
        return self.lower, self.upper

    @property
    def least_size(self) -> float:
        return max(self.lower, -self.upper, 0.0)

    def meets(self, accuracy: Accuracy) -> bool:
        return 0 <= self.width < math.inf and self.width <= accuracy.allowance(self.least_size)

    def within(self, tolerance: float, floor: float = NEGLIGIBLE) -> bool:
        """Relative to its own size, or to the floor if it is smaller."""
        return self.meets(Accuracy(tolerance * floor, tolerance))

    def times(self, weight: float) -> Interval:
        ends = weight * self.lower + 0.0, weight * self.upper + 0.0
        return Interval(weight * self.estimate + 0.0, *(ends if weight > 0 else ends[::-1]))

    def clipped(self, least: float, most: float) -> Interval:
        """For a figure that is known to lie in this range."""
        lower, upper = max(self.lower, least), min(self.upper, most)
        return Interval(min(max(self.estimate, lower), upper), lower, upper)

    def complement(self) -> Interval:
        """One less this probability."""
        if self.width == 0 and self.estimate in (0, 1):
            return Interval.exactly(1 - self.estimate)
        lower, upper = math.nextafter(1 - self.upper, -math.inf), math.nextafter(1 - self.lower, math.inf)
        return Interval(1 - self.estimate, max(0.0, lower), min(1.0, upper))


UNKNOWN = Interval(math.nan, -math.inf, math.inf)


def refine(
    compute: Callable[[Accuracy], Interval],
    first: Accuracy,
    suffices: Callable[[Interval], bool] = lambda figure: False,
) -> Interval:
    """Ask ever more closely, until the bounds are close relative to the figure itself or stop improving."""
    tolerance, accuracy, best = first.relative, first, compute(first)
    for attempt in range(_REFINEMENTS):
        if best.within(tolerance) or not 0 < best.width < math.inf or suffices(best):
            break
        # While the bounds hold 0 the figure's size is unknown, so each guess at it is bolder than the last.
        size = max(best.least_size or best.width * 1e-3**2**attempt, NEGLIGIBLE)
        absolute = tolerance * size / 2
        accuracy = Accuracy(absolute, accuracy.relative * max(min(1.0, absolute / best.width), 1e-3))
        earlier, found = best, compute(accuracy)
        best = found if found.width < best.width else best
        if best.width > earlier.width / 2:
            break
    return best

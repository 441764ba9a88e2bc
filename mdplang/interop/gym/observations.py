"""What an agent sees: a row of whole numbers, cut up as a Gymnasium space."""

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mdplang.diagnostics import fault
from mdplang.dynamics import Row
from mdplang.variables import WHOLE, Variable

Form = Literal["variables", "vector", "index"]

CLOCK = "clock:step"

_MOST_RECENT = 10_000
_MOST_UNUSED = 100  # values of a space below its variable's range


class Part(NamedTuple):
    """Its space counts from 0, as most learners require."""

    name: str
    sizes: tuple[int, ...]  # of one element: a number's values, a cell's columns and rows, or none if it is unbounded
    axes: tuple[int, ...] = ()  # of an array
    shift: int = 0  # added to the value

    @staticmethod
    def of(variable: Variable) -> "Part":
        """A value is shown as it is if it can be. Otherwise the name has the shift, so that none is taken for it."""
        axes = tuple(axis.size for axis in variable.shape)
        if variable.kind == "cell":
            return Part(variable.name, (variable.width, variable.high // variable.width + 1), axes)
        if variable.domain == WHOLE:
            return Part(variable.name, (), axes)
        if variable.high - variable.low >= 2**63 - 1 - _MOST_UNUSED or variable.low == -(2**63):
            message = f"`{variable.name}` has too many values for a Gymnasium space"
            raise fault(message, variable.span, "narrow its range, or declare it as `int`")
        shift = 0 if 0 <= variable.low <= _MOST_UNUSED else -variable.low
        return Part(variable.name + f"{shift:+}" * bool(shift), (variable.high + shift + 1,), axes, shift)

    @property
    def width(self) -> int:
        """Of the map, for a cell, and otherwise 0."""
        return self.sizes[0] if len(self.sizes) == 2 else 0

    @property
    def shape(self) -> tuple[int, ...]:
        return (*self.axes, 2) if self.width else self.axes

    @property
    def is_scalar(self) -> bool:
        """Whether it is shown as a plain number, and not as an array."""
        return bool(self.sizes) and not self.shape

    @property
    def bounds(self) -> list[tuple[int, int]]:
        """Of each of its numbers."""
        return ([(0, size - 1) for size in self.sizes] or [(WHOLE.low, WHOLE.high)]) * math.prod(self.axes)


def _space(bounds: Sequence[tuple[int, int]], shape: tuple[int, ...]) -> spaces.Space[Any]:
    low, high = (np.array(ends, np.int64).reshape(shape) for ends in zip(*bounds, strict=True))
    if low.any():
        return spaces.Box(low, high, shape, np.int64)
    return spaces.MultiDiscrete(high + 1) if shape else spaces.Discrete(int(high) + 1)


class Observer:
    """The parts follow one another in the row. The clock, if there is one, comes last."""

    def __init__(self, form: Form, parts: Sequence[Part], last_clock: int) -> None:
        self._names = [part.name for part in parts]
        self._shifts = [part.shift for part in parts for _ in range(math.prod(part.axes))]
        self._offsets, self._is_shifted = np.array(self._shifts, np.int64), any(self._shifts)
        self._widths = [part.width for part in parts for _ in range(math.prod(part.axes))]
        self._cells = np.flatnonzero(self._widths)
        self._last_clock = last_clock
        parts = [*parts, *[Part(CLOCK, (last_clock + 1,))] * bool(last_clock)]
        ends = pairwise(accumulate((len(part.bounds) for part in parts), initial=0))
        self._cuts: list[tuple[str, Any, tuple[int, ...] | None]] = [
            (part.name, first, None) if part.is_scalar else (part.name, slice(first, end), part.shape)
            for part, (first, end) in zip(parts, ends, strict=True)
        ]
        self._recent: dict[tuple[int, ...], dict[str, int]] = {}  # copying a dict is quicker than making one
        self._has_arrays = not all(part.is_scalar for part in parts)
        self._form = "variables" if form == "index" and len(parts) > 1 else form
        self.space: spaces.Space[Any]
        if self._form == "variables":
            self.space = spaces.Dict([(part.name, _space(part.bounds, part.shape)) for part in parts])
        else:
            bounds = [each for part in parts for each in part.bounds]
            self.space = _space(bounds, (len(bounds),) if form == "vector" else ())

    def shown(self, slots: Row) -> Row:
        """The variables as they are shown. This depends on the state alone, so `one` leaves it to the caller."""
        slots = tuple(map(add, slots, self._shifts)) if self._is_shifted else slots
        if not len(self._cells):
            return slots
        pairs = zip(slots, self._widths, strict=False)
        return tuple(each for slot, width in pairs for each in (divmod(slot, width)[::-1] if width else (slot,)))

    def one(self, row: Row, time: int) -> Any:
        last = self._last_clock
        if self._form == "variables" and not self._has_arrays:
            shown = (self._recent.get(row) or self._by_name(row)).copy()
            if last:
                shown[CLOCK] = time if time < last else last
            return shown
        if last:
            row += (time if time < last else last,)
        if self._form != "variables":
            return row[0] if self._form == "index" else np.array(row, np.int64)
        return {
            name: row[cut] if shape is None else np.array(row[cut], np.int64).reshape(shape)
            for name, cut, shape in self._cuts
        }

    def _by_name(self, row: Row) -> dict[str, int]:
        if len(self._recent) > _MOST_RECENT:
            self._recent.clear()
        return self._recent.setdefault(row, dict(zip(self._names, row, strict=False)))

    def many(self, rows: NDArray[np.int64], times: NDArray[np.int64]) -> Any:
        """The variables in `rows` are as they are stored."""
        if self._form == "index":
            return rows[:, 0].copy()
        rows = rows + self._offsets
        if len(cells := self._cells):
            ys, rows[:, cells] = np.divmod(rows[:, cells], np.take(self._widths, cells))
            rows = np.insert(rows, cells + 1, ys, axis=1)
        if self._last_clock:
            rows = np.column_stack([rows, np.minimum(times, self._last_clock)])
        if self._form == "vector":
            return rows
        return {name: rows[:, cut].reshape(len(rows), *shape or ()).copy() for name, cut, shape in self._cuts}

"""What an agent sees: a row of whole numbers, cut up as a Gymnasium space."""

from collections.abc import Sequence
from operator import add
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import spaces
from numpy.typing import NDArray

from mdplang.diagnostics import fault
from mdplang.dynamics import Row
from mdplang.variables import Variable

Form = Literal["variables", "vector", "index"]

CLOCK = "clock:step"

_MOST_RECENT = 10_000
_MOST_UNUSED = 100  # values of a space below its variable's range


class Part(NamedTuple):
    """Its space counts from 0, as most learners require."""

    name: str
    size: int
    length: int | None = None  # None for one number
    shift: int = 0  # added to the value

    @staticmethod
    def of(variable: Variable) -> "Part":
        """A value is shown as it is if it can be. Otherwise the name has the shift, so that none is taken for it."""
        if variable.high - variable.low >= 2**63 - 1 - _MOST_UNUSED or variable.low == -(2**63):
            raise fault(
                f"`{variable.name}` has too many values for a Gymnasium space", variable.span, "narrow its range"
            )
        length = None if variable.first_index is None else len(variable.initial)
        shift = 0 if 0 <= variable.low <= _MOST_UNUSED else -variable.low
        return Part(variable.name + f"{shift:+}" * bool(shift), variable.high + shift + 1, length, shift)


class Observer:
    """The parts follow one another in the row. The clock, if there is one, comes last."""

    def __init__(self, form: Form, parts: Sequence[Part], last_clock: int) -> None:
        self._names = [part.name for part in parts]
        self._shifts = [part.shift for part in parts for _ in range(part.length or 1)]
        self._offsets, self._is_shifted = np.array(self._shifts, np.int64), any(self._shifts)
        self._last_clock = last_clock
        parts = [*parts, *[Part(CLOCK, last_clock + 1)] * bool(last_clock)]
        self._cuts: list[tuple[str, int | slice]] = []
        sizes: list[int] = []
        by_name: list[tuple[str, spaces.Space[Any]]] = []
        for name, size, length, _ in parts:
            if length is None:
                self._cuts.append((name, len(sizes)))
                by_name.append((name, spaces.Discrete(size)))
            else:
                self._cuts.append((name, slice(len(sizes), len(sizes) + length)))
                by_name.append((name, spaces.MultiDiscrete([size] * length)))
            sizes += [size] * (length or 1)
        self._columns = [(*cut, part.shift) for cut, part in zip(self._cuts, parts, strict=True) if part.name != CLOCK]
        self._recent: dict[tuple[int, ...], dict[str, int]] = {}  # copying a dict is quicker than making one
        self._has_arrays = any(part.length for part in parts)
        self._form = "variables" if form == "index" and len(parts) > 1 else form
        self.space: spaces.Space[Any] = spaces.Dict(by_name)
        if self._form != "variables":
            self.space = spaces.MultiDiscrete(sizes) if form == "vector" else by_name[0][1]

    def shifted(self, slots: Row) -> Row:
        """The variables as they are shown. This depends on the state alone, so `one` leaves it to the caller."""
        return tuple(map(add, slots, self._shifts)) if self._is_shifted else slots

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
        return {name: row[cut] if isinstance(cut, int) else np.array(row[cut], np.int64) for name, cut in self._cuts}

    def _by_name(self, row: Row) -> dict[str, int]:
        if len(self._recent) > _MOST_RECENT:
            self._recent.clear()
        return self._recent.setdefault(row, dict(zip(self._names, row, strict=False)))

    def many(self, rows: NDArray[np.int64], times: NDArray[np.int64]) -> Any:
        """The variables in `rows` are not yet shifted."""
        if self._form == "index":
            return rows[:, 0].copy()
        if self._form == "vector":
            rows = rows + self._offsets
            return np.column_stack([rows, np.minimum(times, self._last_clock)]) if self._last_clock else rows
        shown = {name: rows[:, cut] + shift if shift else rows[:, cut].copy() for name, cut, shift in self._columns}
        if self._last_clock:
            shown[CLOCK] = np.minimum(times, self._last_clock)
        return shown

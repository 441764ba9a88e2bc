"""The report of a sweep: each figure against one param, with a line for each setting of the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from numbers import Real
from typing import Any

from mdplang import digits
from mdplang.report.page import param, render
from mdplang.report.plots import Band, Plot, Series, line_plot
from mdplang.storage import PathLike, write_text

Row = Mapping[str, Any]  # as in result.json, with "params"

_MOST_LINES = 12
_MOST_ROWS = 2_000


@dataclass(frozen=True)
class Column:
    name: str
    group: str | None = None  # "requirements" or "measures"
    kind: str = "value"

    @property
    def title(self) -> str:
        return f"{self.kind} of {self.name}" if self.group else self.name

    def read(self, row: Row, key: str | None = None) -> float | None:
        found = row[self.group].get(self.name, {}).get(key or self.kind) if self.group else row["value"]
        return found if found is not None and math.isfinite(found) else None

    def text(self, row: Row, prefix: str = "") -> str:
        if self.group is None:
            return digits.stored_value(row)
        return digits.stored_figure(row[self.group].get(self.name, {}), prefix)


@dataclass(frozen=True)
class Turn:
    """Two neighbouring points with different statuses."""

    setting: str
    before: Row
    after: Row


def write_sweep_report(rows: Sequence[Row], varied: Sequence[str], title: str, path: PathLike) -> None:
    sweep = _Sweep(rows, varied)
    page = render(
        "sweep.html",
        styles=("library",),
        title=title,
        varied=varied,
        across=sweep.across,
        rows=rows[:_MOST_ROWS],
        counts=Counter(row["status"] for row in rows),
        columns=sweep.columns,
        plots=[sweep.plot(column) for column in sweep.columns if any(column.read(row) is not None for row in rows)],
        lines=(len(sweep.drawn), len(sweep.lines)),
        turns=list(sweep.turns()),
    )
    write_text(path, page)


class _Sweep:
    def __init__(self, rows: Sequence[Row], varied: Sequence[str]) -> None:
        values = {name: dict.fromkeys(param(row["params"][name]) for row in rows) for name in varied}
        numeric = {name for name in varied if all(_is_number(row["params"][name]) for row in rows)}
        self.across = max(varied, key=lambda name: len(values[name]) * (1.5 if name in numeric else 1))
        self.categories = {} if self.across in numeric else {text: at for at, text in enumerate(values[self.across])}
        self.lines: dict[str, list[Row]] = defaultdict(list)
        others = [name for name in varied if name != self.across]
        for row in sorted(rows, key=self._x):
            self.lines[", ".join(f"{name} = {param(row['params'][name])}" for name in others)].append(row)
        self.drawn = dict(list(self.lines.items())[:: math.ceil(len(self.lines) / _MOST_LINES) or 1])
        figures = (
            Column(name, group, "total" if "total" in figure else "probability")
            for row in rows
            for group in ("requirements", "measures")
            for name, figure in row[group].items()
        )
        self.columns = [Column("value"), *dict.fromkeys(figures)]

    def plot(self, column: Column) -> Plot:
        series = [
            Series(
                setting,
                [(self._x(row), column.read(row)) for row in rows],
                self._lapses(rows),
                labels={self._x(row): column.text(row) for row in rows},
            )
            for setting, rows in self.drawn.items()
        ]
        categories = [text.strip('"') for text in self.categories]
        return line_plot(self.across, column.title, series, bands=list(self._bands()), categories=categories)

    def turns(self) -> Iterator[Turn]:
        for setting, rows in self.drawn.items():
            for before, after in pairwise(rows):
                if before["status"] != after["status"]:
                    yield Turn(setting, before, after)

    def _x(self, row: Row) -> float:
        value = row["params"][self.across]
        return self.categories[param(value)] if self.categories else float(value)

    def _lapses(self, rows: Sequence[Row]) -> dict[float, str]:
        return {self._x(row): row["status"] for row in rows if row["value"] is None}

    def _bands(self) -> Iterator[Band]:
        """Where no line has an answer, from halfway to the points on either side."""
        statuses = defaultdict(set)
        for rows in self.drawn.values():
            for row in rows:
                statuses[self._x(row)].add(row["status"] if row["value"] is None else None)
        xs = sorted(statuses)
        edges = [-math.inf, *((left + right) / 2 for left, right in pairwise(xs)), math.inf]
        for found, group in groupby(range(len(xs)), lambda at: statuses[xs[at]]):
            stretch = list(group)
            if None not in found:
                yield Band(edges[stretch[0]], edges[stretch[-1] + 1], " or ".join(sorted(map(str, found))))


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)

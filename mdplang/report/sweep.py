"""The report of a sweep: each figure against one param, with a line for each setting of the others."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, pairwise
from numbers import Real
from typing import Any

from mdplang import digits
from mdplang.report.page import param, render
from mdplang.report.plots import Band, Plot, Series, line_plot
from mdplang.storage import PathLike, write_text

Row = Mapping[str, Any]  # as in result.json, with "params"
Lines = Mapping[str, Sequence[Row]]  # by the setting of the other params

_MOST_LINES = 12  # in one plot
_MOST_GROUPS = 10  # of that many lines
_MOST_ROWS = 2_000


@dataclass(frozen=True)
class Column:
    name: str
    group: str | None = None  # "requirements" or "measures"
    kind: str = "value"
    policy: str | None = None  # one that the spec names, in place of the optimum

    @property
    def title(self) -> str:
        return (f"{self.kind} of {self.name}" if self.group else self.name) + f" under {self.policy}" * bool(
            self.policy
        )

    def _score(self, row: Row) -> Row | None:
        return row["policies"].get(self.policy) if self.policy else row

    def figure(self, row: Row) -> Row:
        score = self._score(row) or {}
        return score.get(self.group, {}).get(self.name, {}) if self.group else score

    def read(self, row: Row, key: str | None = None) -> float | None:
        found = self.figure(row).get(key or self.kind)
        return found if found is not None and math.isfinite(found) else None

    def complement_bounds(self, row: Row) -> Sequence[float] | None:
        found = self.figure(row).get("complement_bounds")
        return None if found is None or None in found else found

    def text(self, row: Row, prefix: str = "") -> str:
        if not (figure := self.figure(row)):
            return digits.MISSING
        return digits.stored_figure(figure, prefix) if self.group else digits.stored_value(figure)

    def lapse(self, row: Row) -> str | None:
        """Why it has no value, if it has none."""
        score = self._score(row)
        if score is None or not self.policy:
            return row["status"] if row["value"] is None else None
        return "may never end" if score["value"] is None else None


@dataclass(frozen=True)
class Turn:
    """Two neighbouring points with different statuses."""

    setting: str
    before: Row
    after: Row


def write_sweep_report(rows: Sequence[Row], varied: Sequence[str], title: str, path: PathLike) -> None:
    sweep = _Sweep(rows, varied)
    groups, turns = sweep.groups(), list(sweep.turns())
    page = render(
        "sweep.html",
        styles=("library",),
        title=title,
        varied=varied,
        across=sweep.across,
        rows=rows[:_MOST_ROWS],
        counts=Counter(row["status"] for row in rows),
        columns=[replace(column, policy=policy) for policy in (None, *sweep.policies) for column in sweep.columns],
        policies=sweep.policies,
        groups=[(len(lines), sweep.plots(lines)) for lines in groups],
        settings=len(sweep.lines),
        turns=turns[:_MOST_ROWS],
        turn_count=len(turns),
        in_full=_in_full,
    )
    write_text(path, page)


class _Sweep:
    def __init__(self, rows: Sequence[Row], varied: Sequence[str]) -> None:
        values = {name: dict.fromkeys(_in_full(row["params"][name]) for row in rows) for name in varied}
        numeric = {name for name in varied if all(_is_number(row["params"][name]) for row in rows)}
        self.across = max(varied, key=lambda name: len(values[name]) * (1.5 if name in numeric else 1))
        self.categories = {} if self.across in numeric else {text: at for at, text in enumerate(values[self.across])}
        self.lines: dict[str, list[Row]] = defaultdict(list)
        others = [name for name in varied if name != self.across]
        for row in sorted(rows, key=self._x):
            self.lines[", ".join(f"{name} = {_in_full(row['params'][name])}" for name in others)].append(row)
        figures = (
            Column(name, group, next((kind for kind in ("total", "average") if kind in figure), "probability"))
            for row in rows
            for score in (row, *row["policies"].values())
            for group in ("requirements", "measures")
            for name, figure in score[group].items()
        )
        self.columns = [Column("value"), *dict.fromkeys(figures)]
        self.policies = list(dict.fromkeys(name for row in rows for name in row["policies"]))

    def groups(self) -> list[Lines]:
        """The lines, dealt out so that each group spans the settings."""
        count = math.ceil(len(self.lines) / _MOST_LINES)
        return [dict(list(self.lines.items())[first::count]) for first in range(min(count, _MOST_GROUPS))]

    def plots(self, lines: Lines) -> list[Plot]:
        bands, plots = list(self._bands()), []
        all_text = all(text.startswith('"') for text in self.categories)
        categories = [text[1:-1] or text if all_text else text for text in self.categories]
        for columns in self._compared(len(lines)):
            figures = [(column, row) for column in columns for rows in lines.values() for row in rows]
            if known := [(column, row) for column, row in figures if column.read(row) is not None]:
                # Probabilities that are all near 1 would share one spot on the axis, so their complements are drawn.
                risks = [(column.complement_bounds(row) or (0, 1))[1] for column, row in known]
                flipped = 0 < max(risks) < digits.NEAR_ONE
                series = [
                    self._series(_line_name(setting, column, len(columns) > 1), rows, column, flipped)
                    for column in columns
                    for setting, rows in lines.items()
                ]
                title, shaded = f"{'1 - ' * flipped}{columns[0].title}", [] if columns[0].policy else bands
                plots.append(line_plot(self.across, title, series, bands=shaded, categories=categories))
        return plots

    def _compared(self, settings: int) -> Iterator[list[Column]]:
        """The columns of each plot. Named policies share the optimum's, unless the lines would be too many."""
        for column in self.columns:
            alike = [replace(column, policy=policy) for policy in (None, *self.policies)]
            yield from [alike] if settings * len(alike) <= _MOST_LINES else ([each] for each in alike)

    def turns(self) -> Iterator[Turn]:
        for setting, rows in self.lines.items():
            for before, after in pairwise(rows):
                if before["status"] != after["status"]:
                    yield Turn(setting, before, after)

    def _x(self, row: Row) -> float:
        value = row["params"][self.across]
        return self.categories[_in_full(value)] if self.categories else float(value)

    def _series(self, setting: str, rows: Sequence[Row], column: Column, flipped: bool) -> Series:
        points, labels = [], {}
        for row in rows:
            x, y = self._x(row), column.read(row)
            if flipped and y is not None and (bounds := column.complement_bounds(row)):
                y, labels[x] = sum(bounds) / 2, digits.proven(bounds)
            else:
                labels[x] = column.text(row)
            points.append((x, y))
        lapses = {self._x(row): why for row in rows if (why := column.lapse(row))}
        return Series(setting, points, lapses, labels=labels)

    def _bands(self) -> Iterator[Band]:
        """Where no line has an answer, from halfway to the points on either side."""
        statuses = defaultdict(set)
        for rows in self.lines.values():
            for row in rows:
                statuses[self._x(row)].add(row["status"] if row["value"] is None else None)
        xs = sorted(statuses)
        edges = [-math.inf, *((left + right) / 2 for left, right in pairwise(xs)), math.inf]
        for found, group in groupby(range(len(xs)), lambda at: statuses[xs[at]]):
            stretch = list(group)
            if None not in found:
                yield Band(edges[stretch[0]], edges[stretch[-1] + 1], " or ".join(sorted(map(str, found))))


def _line_name(setting: str, column: Column, among_policies: bool) -> str:
    policy = f"policy {column.policy}" if column.policy else "the optimum"
    return ", ".join(filter(None, [policy * among_policies, setting]))


def _in_full(value: object) -> str:
    """Lists that were cut short could read the same, and would then be taken for one setting."""
    return param(value, most=None)


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)

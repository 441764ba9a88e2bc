"""Queries: read from a Moving AI `.scen` file, answered and timed, and scored against a flat solve."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from mdplang.diagnostics import Span, fault
from mdplang.language.files import Files
from mdplang.routing.hierarchy import Hierarchy
from mdplang.routing.route import Route, Unreachable
from mdplang.variables import Cell, show_value

_COLUMNS = "bucket, map, map width, map height, start x, start y, goal x, goal y, length"


class Query(NamedTuple):
    start: Mapping[str, Any]
    goal: Mapping[str, Any] | list[Any]  # a list asks for any one of its goals

    def shown(self) -> list[str]:
        """Both ends, as `--from` and `--to` take them."""
        ends = (end if isinstance(end, list) else [end] for end in self)
        return [
            ",".join(f"{name}={show_value(value)}" for name, value in first.items())
            + f" or {len(rest)} more" * bool(rest)
            for first, *rest in ends
        ]


def read_queries(path: Path, width: int, height: int, cell: str | None = None) -> list[Query]:
    """The queries for a map of this size, about a `cell` variable or else the built-in agent.

    The map's name is not read, as it is often wrong.
    """
    queries: list[Query] = []
    for number, line in enumerate(Files().text(path).split("\n"), 1):
        words, span = line.split(), Span(str(path), number, 1, len(line), line)
        if not words or (words[0].lower() == "version" and not queries):
            continue
        numbers = words[-7:-1]  # from the right, since a map's name may hold spaces
        if len(words) < 9 or not all(word.isdecimal() and len(word) < 19 for word in numbers):
            raise fault("this is not a row of a .scen file", span, f"a row holds: {_COLUMNS}")
        across, down, start_x, start_y, goal_x, goal_y = map(int, numbers)
        if (across, down) != (width, height):
            message = f"this query is for a {across} x {down} map, but the spec's grid is {width} x {height}"
            raise fault(message, span, "use the .scen file that belongs to the spec's map")
        if max(start_x, goal_x) >= width or max(start_y, goal_y) >= height:
            raise fault(f"this query is off the {width} x {height} map", span, f"a row holds: {_COLUMNS}")
        start, goal = Cell(start_x, start_y), Cell(goal_x, goal_y)
        queries.append(Query({cell: start}, {cell: goal}) if cell else Query(start._asdict(), goal._asdict()))
    if not queries:
        raise fault(f"{path} has no queries", hint=f"after `version 1`, each row holds: {_COLUMNS}")
    return queries


def evenly(queries: list[Query], count: int | None) -> list[Query]:
    """That many, from the first to the last. A `.scen` file is sorted by length, so its first few would mislead."""
    if count is None or count >= len(queries):
        return queries
    return [queries[round(taken * (len(queries) - 1) / max(count - 1, 1))] for taken in range(count)]


@dataclass(frozen=True)
class QueryResult:
    query: Query
    seconds: float  # all the planning: following the route only looks up the cheapest of a few options
    route: Route | None = None
    obstacle: str | None = None  # why there is no route
    cost: float | None = None
    optimal: float | None = None
    flat_seconds: float | None = None

    @property
    def loss(self) -> float | None:
        """The extra cost, as a share of the optimum."""
        if self.cost is None or self.optimal is None:
            return None
        return max(0.0, self.cost / self.optimal - 1) if self.optimal else 0.0

    @property
    def speed_up(self) -> float | None:
        return None if self.flat_seconds is None else self.flat_seconds / self.seconds


def answer(hierarchy: Hierarchy, query: Query) -> QueryResult:
    if query.start not in hierarchy.states:
        shown = ", ".join(f"{name} = {show_value(value)}" for name, value in query.start.items())
        return QueryResult(query, 0.0, obstacle=f"the model has no state with {shown} to start from")
    began = perf_counter()
    try:
        route = hierarchy.route(*query)
    except Unreachable as error:
        return QueryResult(query, perf_counter() - began, obstacle=error.diagnostics[0].message)
    return QueryResult(query, perf_counter() - began, route)


def scored(result: QueryResult) -> QueryResult:
    if result.route is None:
        return result
    optimal, seconds = result.route.solve_flat()
    return replace(result, cost=result.route.cost(), optimal=optimal, flat_seconds=seconds)

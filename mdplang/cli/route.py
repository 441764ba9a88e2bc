"""`mdplang route`: many start and goal pairs on one prepared hierarchy."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import mean, median
from time import perf_counter
from typing import TYPE_CHECKING

from mdplang import digits, progress
from mdplang.cli import options
from mdplang.cli.output import Exit, counted, print_result, say, table, tell
from mdplang.diagnostics import fault
from mdplang.results import Result
from mdplang.workspace.finding import output_names

if TYPE_CHECKING:
    from mdplang.api import Model
    from mdplang.routing import Hierarchy
    from mdplang.routing.queries import Query
    from mdplang.routing.trips import Trip

_ROWS_SHOWN = 20


def declare_route(parser: ArgumentParser) -> None:
    options.add(parser, "spec", *options.MODEL, *options.REPORTING)
    parser.add_argument("--queries", type=Path, metavar="FILE.scen", help="starts and goals, in Moving AI's format")
    parser.add_argument("--from", dest="start", metavar="STATE", help="one start, such as x=1,y=2")
    parser.add_argument("--to", dest="goal", metavar="STATE", help="its goal; a variable left out may have any value")
    parser.add_argument("--limit", type=options.whole_number(), metavar="N", help="take N queries evenly from the file")
    parser.add_argument("--score", action="store_true", help="add each route's exact expected cost, and the optimum")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the prepared hierarchy as an .npz file")
    parser.add_argument("--hierarchy", type=Path, metavar="FILE", help="use one that was saved for this model")


def run_route(arguments: Namespace) -> Exit:
    if arguments.save and arguments.save.suffix != ".npz":
        raise fault(f"cannot write the hierarchy to {arguments.save}", hint="give a name that ends in .npz")
    model = options.load_model(arguments)
    queries = _queries(model, arguments)
    model.mdp.state_count  # noqa: B018 (building is not part of preparing)
    began = perf_counter()
    hierarchy = model.hierarchy(arguments.hierarchy)
    prepare_seconds = perf_counter() - began
    if arguments.save:
        hierarchy.save(arguments.save)
    trips, example = _travel(hierarchy, queries, arguments.score)
    page = arguments.output / output_names([arguments.spec])[arguments.spec] / "routes.html"
    if arguments.report:
        from mdplang.report.routes import write_route_report

        write_route_report(model.program, hierarchy, prepare_seconds, trips, example, page)
    if arguments.json:
        facts = {"states": len(model.states), "levels": hierarchy.sizes, "prepare_seconds": prepare_seconds}
        print_result(arguments, {**facts, "queries": [_trip_json(trip, arguments.score) for trip in trips]})
    else:
        say(f"prepared {' -> '.join(f'{size:,}' for size in hierarchy.sizes)} states in {prepare_seconds:.2f} s")
        say("\n".join(_trip_lines(trips)) + (f"\nsee {page}" if arguments.report else ""))
    if stranded := [trip for trip in trips if trip.obstacle]:
        tell(f"{counted(len(stranded), 'query has', 'queries have')} no route; the first: {stranded[0].obstacle}")
    if arguments.open and arguments.report:
        options.open_page(page)
    return Exit.NO if stranded else Exit.OK


def _queries(model: Model, arguments: Namespace) -> list[Query]:
    from mdplang.routing.queries import Query, evenly, read_queries

    single = (arguments.start, arguments.goal)
    if arguments.queries and not any(single):
        if not (grid := model.program.grid):
            raise fault("a .scen file names cells, and this spec has no grid", hint="give states with --from and --to")
        return evenly(read_queries(arguments.queries, grid.width, grid.height), arguments.limit)
    if all(single) and not arguments.queries:
        query = Query(*map(model.states.parse_values, single))
        model.states.parse(arguments.start)  # a mistyped start is an error, which lists the nearest states
        return [query]
    if arguments.save and not any(single):
        return []
    raise fault("say which routes to find", hint="give either `--queries FILE.scen`, or `--from x=1,y=2 --to x=9,y=9`")


def _travel(hierarchy: Hierarchy, queries: Sequence[Query], score: bool) -> tuple[list[Trip], list[int]]:
    """Every trip without its plan, since thousands would fill the memory, and a run of the last route found."""
    from mdplang.routing.trips import answer, scored

    trips, last = [], None
    with progress.task("Routing", len(queries)) as update:
        for query in queries:
            trip = answer(hierarchy, query)
            last = trip.route or last
            trips.append(replace(scored(trip) if score else trip, route=None))
            update(len(trips))
    return trips, last.sample(seed=0) if last else []


def _trip_json(trip: Trip, score: bool) -> Result:
    result = {**trip.query._asdict(), "seconds": trip.seconds, "reachable": trip.obstacle is None}
    if trip.obstacle:
        result["reason"] = trip.obstacle
    return result | ({"cost": trip.cost, "optimal": trip.optimal, "flat_seconds": trip.flat_seconds} if score else {})


def _trip_lines(trips: Sequence[Trip]) -> Iterator[str]:
    if not trips:
        return
    losses = [trip.loss for trip in trips if trip.loss is not None]
    rows = [["from", "to", "time", *(("cost", "optimal", "loss") if losses else ("", "", ""))]]
    for trip in trips[:_ROWS_SHOWN]:
        figures = ["unreachable" if trip.obstacle else "", "", ""]
        if trip.loss is not None:
            figures = [digits.number(trip.cost, 6), digits.number(trip.optimal, 6), f"{trip.loss:.1%}"]
        ends = [",".join(f"{name}={value}" for name, value in end.items()) for end in trip.query]
        rows.append([*ends, f"{1000 * trip.seconds:.2f} ms", *figures])
    yield table(rows + [["...", *[""] * 5]] * (len(trips) > _ROWS_SHOWN))
    if len(trips) > 1:
        typical = (
            f"{counted(len(trips), 'query', 'queries')}, typically {1000 * median(t.seconds for t in trips):.2f} ms"
        )
        yield typical + (f"; loss {mean(losses):.1%} on average, {max(losses):.1%} at worst" if losses else "")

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
from mdplang.cli.output import Exit, counted, print_result, say, table, tell, warn
from mdplang.diagnostics import fault
from mdplang.results import Result
from mdplang.variables import Value, compact
from mdplang.workspace.outputs import ROUTE, ROUTES_PAGE
from mdplang.workspace.settings import digests_of

if TYPE_CHECKING:
    from mdplang.api import Model
    from mdplang.routing import Hierarchy
    from mdplang.routing.queries import Query, QueryResult

_ROWS_SHOWN = 20


def declare_route(parser: ArgumentParser) -> None:
    options.add(parser, "spec", *options.MODEL, *options.REPORTING)
    parser.add_argument("--queries", type=Path, metavar="FILE.scen", help="starts and goals, in Moving AI's format")
    parser.add_argument(
        "--from", dest="start", metavar="STATE", help="one start, such as x=1,y=2 (default: the spec's)"
    )
    parser.add_argument(
        "--to",
        dest="goal",
        metavar="STATE",
        help="its goal; a variable left out may have any value (default: the spec's `goal`)",
    )
    parser.add_argument("--limit", type=options.whole_number(), metavar="N", help="take N queries evenly from the file")
    parser.add_argument("--score", action="store_true", help="add each route's exact expected cost, and the optimum")
    parser.add_argument("--save", type=Path, metavar="FILE", help="keep the prepared hierarchy as an .npz file")
    parser.add_argument("--hierarchy", type=Path, metavar="FILE", help="use one that was saved for this model")


def run_route(arguments: Namespace) -> Exit:
    options.verify_output(arguments.save, "the hierarchy", ".npz")
    outputs = options.outputs_of(arguments, ROUTE)
    outputs.verify_room_for([ROUTES_PAGE] * arguments.report)
    model = options.load_model(arguments)
    queries = _queries(model, arguments)
    states = model.route_model.states  # building is not part of preparing
    began = perf_counter()
    hierarchy = model.hierarchy(arguments.hierarchy)
    prepare_seconds = perf_counter() - began
    if arguments.save:
        hierarchy.save(arguments.save)
    results, example = _answer_all(hierarchy, queries, arguments.score)
    page = outputs.folder / ROUTES_PAGE
    if arguments.report:
        from mdplang.report.routes import write_route_report

        with outputs.drafting() as draft:
            write_route_report(model.program, hierarchy, prepare_seconds, results, example, draft / ROUTES_PAGE)
            warn(outputs.publish(draft, outputs.new_record(arguments.spec, digests_of(model.program))))
    elif outputs.intact():
        with outputs.locked():
            outputs.withdraw()
    options.warn_of_outdated(outputs)
    if arguments.json:
        facts = {"states": len(states), "levels": hierarchy.sizes, "prepare_seconds": prepare_seconds}
        print_result(arguments, {**facts, "queries": [_result_json(answered, arguments.score) for answered in results]})
    else:
        say(f"prepared {' -> '.join(f'{size:,}' for size in hierarchy.sizes)} states in {prepare_seconds:.2f} s")
        say("\n".join(_result_lines(results)) + (f"\nsee {page}" if arguments.report else ""))
    if unreachable := [answered for answered in results if answered.obstacle]:
        tell(f"{counted(len(unreachable), 'query has', 'queries have')} no route; the first: {unreachable[0].obstacle}")
    if arguments.open and arguments.report:
        options.open_page(page)
    return Exit.NO if unreachable else Exit.OK


def _queries(model: Model, arguments: Namespace) -> list[Query]:
    import numpy as np

    from mdplang.mdp.states import encode
    from mdplang.routing.queries import Query, evenly, read_queries

    single = (arguments.start, arguments.goal)
    if arguments.queries and not any(single):
        if not (grid := model.program.grid):
            raise fault("a .scen file names cells, and this spec has no grid", hint="give states with --from and --to")
        return evenly(read_queries(arguments.queries, grid.width, grid.height, _routed_cell(model)), arguments.limit)
    if arguments.save and not any(single):
        return []
    hint = _usage(model)
    places = model.program.grid.places if model.program.grid else ()
    cells = [
        {"x": x, "y": y} for each in places if each.kind == "goal" for y, x in np.argwhere(each.cells.values).tolist()
    ]
    if arguments.queries or not (arguments.goal or cells):
        raise fault("say which routes to find", hint=hint)
    mdp, states, _ = model.route_model
    if arguments.start:
        states.parse(arguments.start)  # a mistyped start is an error, which lists the nearest states
    elif np.count_nonzero(mdp.start) > 1:
        raise fault("the spec has several starts, so say which one the route has", hint=hint)

    def values(text: str) -> dict[str, Value]:
        """In the form that the model's own states have, so that a cell is shown as one."""
        given = states.parse_values(text)
        row = encode(states.variables, given)
        variables = {each.name: each for each in states.variables}
        structured = {name for name in given if variables[name].kind == "cell" or variables[name].axes}
        return {name: variables[name].read(row) if name in structured else value for name, value in given.items()}

    own = {each.name for each in states.variables if each.role == "own"}
    usual = {name: value for name, value in states[int(mdp.start.argmax())].items() if name in own}
    start = values(arguments.start) if arguments.start else usual
    return [Query(start, values(arguments.goal) if arguments.goal else cells if cells[1:] else cells[0])]


def _routed_cell(model: Model) -> str | None:
    """The variable that a .scen file is about, or None for the built-in agent."""
    if model.program.grid and model.program.grid.has_agent:
        return None
    first, *others = (each for each in model.program.variables if each.kind == "cell")
    if others or first.shape:
        names = ", ".join(f"`{each.name}`" for each in (first, *others))
        message = f"a .scen file gives one cell for each end of a route, but this spec has several on its map ({names})"
        raise fault(message, hint=_usage(model))
    return first.name


def _usage(model: Model) -> str:
    from mdplang.mdp.states import initial_row

    program = model.program
    if program.grid is None or program.grid.has_agent:
        return "give either `--queries FILE.scen`, or `--from x=1,y=2 --to x=9,y=9`"
    cell = next(each for each in program.variables if each.kind == "cell")
    example = f"{cell.name}={compact(cell.read(initial_row(program.variables)))}"
    return f"give the goal with `--to`, and any start with `--from`, each written as `'{example}'`"


def _answer_all(hierarchy: Hierarchy, queries: Sequence[Query], score: bool) -> tuple[list[QueryResult], list[int]]:
    """Every result without its plan, since thousands would fill the memory, and a run of the last route found."""
    from mdplang.routing.queries import answer, scored

    results, last = [], None
    with progress.task("Routing", len(queries)) as update:
        for query in queries:
            answered = answer(hierarchy, query)
            last = answered.route or last
            results.append(replace(scored(answered) if score else answered, route=None))
            update(len(results))
    return results, last.sample(seed=0) if last else []


def _result_json(answered: QueryResult, score: bool) -> Result:
    result = {**answered.query._asdict(), "seconds": answered.seconds, "reachable": answered.obstacle is None}
    if answered.obstacle:
        result["reason"] = answered.obstacle
    if score:
        result |= {"cost": answered.cost, "optimal": answered.optimal, "flat_seconds": answered.flat_seconds}
    return result


def _result_lines(results: Sequence[QueryResult]) -> Iterator[str]:
    if not results:
        return
    losses = [answered.loss for answered in results if answered.loss is not None]
    rows = [["from", "to", "time", *(("cost", "optimal", "loss") if losses else ("", "", ""))]]
    for answered in results[:_ROWS_SHOWN]:
        figures = ["unreachable" if answered.obstacle else "", "", ""]
        if answered.loss is not None:
            figures = [digits.number(answered.cost, 6), digits.number(answered.optimal, 6), f"{answered.loss:.1%}"]
        rows.append([*answered.query.shown(), f"{1000 * answered.seconds:.2f} ms", *figures])
    yield table(rows + [["...", *[""] * 5]] * (len(results) > _ROWS_SHOWN))
    if len(results) > 1:
        milliseconds = 1000 * median(answered.seconds for answered in results)
        typical = f"{counted(len(results), 'query', 'queries')}, typically {milliseconds:.2f} ms"
        yield typical + (f"; loss {mean(losses):.1%} on average, {max(losses):.1%} at worst" if losses else "")

"""`mdplang sweep`: one spec over lists and ranges of params."""

from argparse import ArgumentParser, Namespace
from collections.abc import Sequence
from typing import Any

from mdplang import digits
from mdplang.cli import options
from mdplang.cli.output import Exit, abridged, counted, exit_code, print_json, say, table, tell, warn, worst
from mdplang.cli.verdict import tally
from mdplang.diagnostics import fault
from mdplang.results import Result
from mdplang.sweep import Journal, all_points, flatten, read_values, sweep, write_csv
from mdplang.variables import show_value
from mdplang.workspace.outputs import SWEEP, SWEEP_PAGE, SWEEP_TABLE

MOST_ROWS_SHOWN = 30


def declare_sweep(parser: ArgumentParser) -> None:
    options.add(parser, "spec", *options.MODEL, *options.REPORTING, *options.SOLVING, "-j --jobs")
    help = "a list (n=5,10) or a range with both ends (slip=0:0.4:0.1); repeat it for every combination"
    parser.add_argument("--vary", action="append", required=True, metavar="NAME=VALUES", help=help)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    parser.add_argument("--force", action="store_true", help="solve again the points that an earlier run finished")


def run_sweep(arguments: Namespace) -> Exit:
    values = _varied(arguments)
    points = all_points(values)
    settings = options.settings_of(arguments)
    outputs = options.outputs_of(arguments, SWEEP)
    sheet, page = outputs.folder / SWEEP_TABLE, outputs.folder / SWEEP_PAGE
    with outputs.drafting() as draft:
        outputs.verify_room_for([SWEEP_TABLE, *[SWEEP_PAGE] * arguments.report])
        journal = Journal(outputs.hidden("sweep.jsonl"), fresh=arguments.force)
        rows, resumed, title, inputs = sweep(
            arguments.spec, points, settings, journal, arguments.jobs, arguments.scheduler
        )
        failed = [row for row in rows if row["errors"]]
        kept = len(failed) == len(rows) and outputs.is_of(inputs)
        if not kept:
            write_csv(rows, draft / SWEEP_TABLE)
            if arguments.report:
                from mdplang.report.sweep import write_sweep_report

                write_sweep_report(rows, list(values), title, draft / SWEEP_PAGE)
            warn(outputs.publish(draft, outputs.new_record(arguments.spec, {} if len(failed) == len(rows) else inputs)))
    options.warn_of_outdated(outputs)
    if resumed:
        tell(f"{counted(resumed, 'point')} kept from an earlier run")
    if failed:
        tell(f"warning: {counted(len(failed), 'point')} failed; the first: {failed[0]['errors'][0]['message']}")
    if arguments.json:
        for row in rows:
            print_json(row)
    else:
        say(f"{_summary(rows)}\n\n{counted(len(rows), 'point')}: {tally(row['status'] for row in rows)}")
        say(f"{sheet} stays as it was" if kept else f"see {sheet}{f' and {page}' if arguments.report else ''}")
    if arguments.open and arguments.report and not kept:
        options.open_page(page)
    return worst(exit_code(row["status"]) for row in rows) if len(failed) == len(rows) else Exit.OK


def _varied(arguments: Namespace) -> dict[str, list[Any]]:
    values: dict[str, list[Any]] = {}
    for text in arguments.vary:
        name, listed = options.split_assignment(text, "--vary", "slip=0:0.4:0.1")
        if name in values or name in arguments.params:
            raise fault(f"`{name}` is given twice", hint=f"put all its values in one `--vary {name}=...`")
        values[name] = read_values(name, listed)
    return values


def _summary(rows: Sequence[Result]) -> str:
    flat = flatten(rows, as_text=True)
    names = [name for name in flat[0] if any(row[name] is not None for row in flat)]
    lines = [[_shown(row[name]) for name in names] for row in flat]
    return table([names, *abridged(lines, MOST_ROWS_SHOWN)], indent=0)


def _shown(cell: Any) -> str:
    if isinstance(cell, float):
        return digits.threshold("param", cell)
    return "" if cell is None else show_value(cell)

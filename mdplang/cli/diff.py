"""`diff`: how two specs differ in behaviour."""

from __future__ import annotations

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from mdplang import digits
from mdplang.cli import options
from mdplang.cli.output import Exit, abridged, counted, print_json, printable, say, styled, table, warn
from mdplang.results import Result

if TYPE_CHECKING:
    from mdplang.api import Model

ROWS_SHOWN = 20


def declare_diff(parser: ArgumentParser) -> None:
    options.add(parser, *options.MODEL, "--discount")
    parser.add_argument("old", type=Path, metavar="OLD", help="a .mdp file")
    parser.add_argument("new", type=Path, metavar="NEW", help="the file to compare it with")
    effort = parser.add_mutually_exclusive_group()
    effort.add_argument("--quick", action="store_true", help="give only the verdict and the run that shows it")
    effort.add_argument("--thorough", action="store_true", help="find the distance even if that takes long")
    help = "find imports and maps as if both files were at this path, as `git difftool` needs"
    parser.add_argument("--at", type=Path, metavar="PATH", help=help)


def run_diff(arguments: Namespace) -> Exit:
    from mdplang.diff import wording
    from mdplang.diff.comparison import Comparison

    heading = printable(str(arguments.at or f"{arguments.old} -> {arguments.new}"))
    if os.devnull in (str(arguments.old), str(arguments.new)):  # how git names the missing side
        change = f"the spec was {'added' if str(arguments.old) == os.devnull else 'removed'}"
        if arguments.json:
            print_json({"equivalent": False, "distance": None, "changes": [change]})
        else:
            say(f"{heading}: {change}")
        return Exit.NO
    models = _load_version(arguments, arguments.old), _load_version(arguments, arguments.new)
    comparison = Comparison(*models, arguments.discount, arguments.thorough)
    stages: list[tuple[Callable[[Comparison], Result], Callable[[Result], Iterator[str]]]] = [
        (wording.verdict, partial(_verdict_lines, heading))
    ]
    if comparison.equivalent or not arguments.quick:
        stages.append((wording.distance, _distance_lines))
    if not (comparison.equivalent or arguments.quick):
        stages.append((wording.figures, _figure_lines))
    result: Result = {"distance": None}
    for find, lines in stages:  # each is printed at once, so the verdict waits for nothing
        result |= find(comparison)
        for line in () if arguments.json else lines(result):
            say(line)
    if arguments.json:
        print_json(result)
    return Exit.OK if comparison.equivalent else Exit.NO


def _load_version(arguments: Namespace, path: Path) -> Model:
    if arguments.at is None:
        return options.load_model(arguments, path)
    from mdplang.api import Model
    from mdplang.language import parse_program
    from mdplang.language.files import Files

    program = parse_program(Files().text(path), arguments.params, name=str(path), folder=arguments.at.parent)
    warn(program.warnings)
    return Model(program, spec=str(path))


def _verdict_lines(heading: str, result: Result) -> Iterator[str]:
    yield f"{heading}: {styled('equivalent', 'green') if result['equivalent'] else styled('different', 'red')}"
    yield from (f"  {printable(change)}" for change in result["changes"])
    if (run := result["run"]) is None:
        return
    rows = [[str(step), visit["action"] or "start", visit["old"], visit["new"]] for step, visit in enumerate(run)]
    if rows:
        yield "\na shortest run that tells them apart:"
        yield table([["step", "after", "old", "new"], *abridged(rows, ROWS_SHOWN)])
    yield f"  {'there, ' * bool(rows)}{printable(result['difference'])}"


def _distance_lines(result: Result) -> Iterator[str]:
    if result["only_action_names_differ"]:
        yield "\nonly the names of actions differ"
    if result["distance"] is None:
        yield f"\ndistance skipped: {result['distance_skipped']} (see --thorough)"
    elif result["difference"]:
        amount = digits.decimals(result["distance"], result["distance_error"], 6)
        yield f"\ndistance between the starts: {amount} at discount {result['distance_discount']:.15g}"


def _figure_lines(result: Result) -> Iterator[str]:
    named = [("value", result["value"]), *result["requirements"].items(), *result["measures"].items()]
    rows = [["", "old", "new", "change"], ["status", result["status"]["old"], result["status"]["new"], ""]]
    for name, figure in (*named, *((f"policy {name}", each) for name, each in result["policies"].items())):
        rows.append([name, *figure["shown"].values()])
        rows += [[f"  {side['text']}", *side["shown"].values()] for side in figure.get("sides", ())]
    yield "\n" + table(rows)
    if not (switches := result["changed_actions"]):
        return
    if not switches["compared"]:
        yield "\nthe policies cannot be compared, as they act in no state with the same values"
        return
    yield f"\nthe best action changed in {switches['count']:,} of {counted(switches['compared'], 'shared state')}"
    if rows := [[each["state"], f"{each['old']} -> {each['new']}"] for each in switches["states"][:ROWS_SHOWN]]:
        yield table(rows + [["...", ""]] * (switches["count"] > ROWS_SHOWN))

"""`mdplang compile`, the main job, and `plan`, which writes the same files."""

import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path

from mdplang.cli import options
from mdplang.cli.output import Exit, counted, exit_code, print_json, say, styled, tell, warn, worst
from mdplang.cli.verdict import details, headline, tally
from mdplang.compiling import Compiled, Request, compile_all, has_index, write_index
from mdplang.diagnostics import fault
from mdplang.storage import is_vacant, kind_of
from mdplang.workspace.finding import INDEX, find_bases, find_specs
from mdplang.workspace.outputs import REPORT, Outputs


def declare_compile(parser: ArgumentParser) -> None:
    options.add(parser, "paths", *options.REPORTING, *options.MODEL, *options.SOLVING, "-j --jobs")
    help = "work out every explanation, however long that takes (default: at most double the time)"
    parser.add_argument("--explain", action="store_true", default=None, help=help)
    parser.add_argument("--audit", action="store_true", help="cross-check the answer with other libraries")
    parser.add_argument("--force", action="store_true", help="compile even what has not changed")
    parser.add_argument("--watch", action="store_true", help="compile again on every save, until Ctrl-C")
    parser.set_defaults(method=None)


def declare_plan(parser: ArgumentParser) -> None:
    options.add(parser, "paths", *options.REPORTING, *options.MODEL, "--tolerance", "-j --jobs")
    help = "`conformant` finds the shortest fixed sequence of actions that is sure to end from every start"
    parser.add_argument("--method", choices=("conformant",), required=True, help=help)
    parser.add_argument("--force", action="store_true", help="plan even for what has not changed")
    parser.set_defaults(refine=True, deterministic=False, engine="auto", explain=False, audit=False, watch=False)


def run_plan(arguments: Namespace) -> Exit:
    return run_compile(arguments)


def run_compile(arguments: Namespace) -> Exit:
    if arguments.open and not arguments.report:
        raise fault("`--open` has no report to open", hint="leave out `--no-report`")
    if arguments.audit:
        arguments.engine = "explicit"  # the other libraries read arrays
    several = len(arguments.paths) > 1 or arguments.paths[0].is_dir()
    request = Request(
        root=arguments.output,
        settings=replace(options.settings_of(arguments), explain=arguments.explain, method=arguments.method),
        describe=details,
        ascii_only="utf" not in (sys.stdout.encoding or "utf-8").lower(),
        report=arguments.report,
        audit=arguments.audit,
        index=has_index(arguments.output) or (several and arguments.report and _has_room_for_index(arguments.output)),
        force=arguments.force,
    )
    if arguments.watch:
        _watch(request, arguments, several)
    specs = find_specs(arguments.paths)
    return _compile(specs, options.folders_for(request.root, specs), request, arguments, several)


def _has_room_for_index(root: Path) -> bool:
    if is_vacant(root / INDEX) or kind_of(root / INDEX) == "page":
        return True
    tell(f"warning: no index is written, since mdplang did not write {root / INDEX}\nhint: name another folder with -o")
    return False


def _watch(request: Request, arguments: Namespace, several: bool) -> None:
    from mdplang.workspace.watching import changes

    names: Mapping[Path, str] = {}
    for specs, changed in changes(arguments.paths, request.settings):
        earlier, names = names, options.folders_for(request.root, specs)
        due = {spec: name for spec, name in names.items() if spec in changed or earlier.get(spec) != name}
        _compile(specs, due, request, arguments, several)
        arguments.open = False
        tell(f"watching {counted(len(specs), 'spec')}; Ctrl-C stops")


def _compile(
    specs: list[Path], names: Mapping[Path, str], request: Request, arguments: Namespace, several: bool
) -> Exit:
    bases = cache(lambda: find_bases(specs) - set(arguments.paths))
    shown = []
    for compiled in compile_all(names, request, arguments.jobs):
        outputs = Outputs(request.root, names[compiled.spec])
        if compiled.record.result["status"] == "error" and not compiled.kept and compiled.spec in bases():
            outputs.withdraw()
            tell(f"{compiled.spec} is only a base for other specs")
        else:
            _show(compiled, arguments, brief=several)
            options.warn_of_outdated(outputs)
            shown.append(compiled)
    index = write_index(request.root) if request.index else None
    if several and not arguments.json:
        unchanged = sum(compiled.unchanged for compiled in shown)
        summary = tally(compiled.record.result["status"] for compiled in shown)
        say(f"\n{summary}{f' ({unchanged:,} unchanged)' if unchanged else ''}: see {index or request.root}")
    page = index if several else shown[0].folder and shown[0].folder / REPORT
    if arguments.open and page and page.exists():
        options.open_page(page)
    return worst(map(_exit_code, shown))


def _show(compiled: Compiled, arguments: Namespace, brief: bool) -> None:
    record = compiled.record
    if record.diagnostics:
        tell(f"{record.diagnostics}\n")
    if compiled.kept:
        tell(f"{compiled.spec} has not changed, so its earlier outputs are kept")
    warn(compiled.warnings)
    if arguments.json:
        print_json(record.result)
    elif brief or not record.result["errors"]:
        say(headline(record.result) + (styled("  (unchanged)", "faint") if compiled.unchanged else ""))
        if record.details and (
            not brief or arguments.explain or arguments.method or arguments.audit or _exit_code(compiled)
        ):
            say(f"\n{record.details}\n")
        if not brief and compiled.folder:
            say(f"see {compiled.folder / REPORT if arguments.report else compiled.folder}")


def _exit_code(compiled: Compiled) -> Exit:
    result = compiled.record.result
    disputed = "audit" in result and result["audit"]["agrees"] is False
    return Exit.NO if disputed else exit_code(result["status"])

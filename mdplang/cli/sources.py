"""`mdplang fmt` and `new`: commands that write the text of specs."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from mdplang.cli import options
from mdplang.cli.output import Exit, counted, exit_code, say, table, tell, worst
from mdplang.diagnostics import fault
from mdplang.results import as_spec_error, status_of
from mdplang.workspace.finding import find_specs


def declare_fmt(parser: ArgumentParser) -> None:
    options.add(parser, "paths")
    parser.add_argument("--check", action="store_true", help="change nothing; exit 1 if a file would change")
    parser.add_argument("--diff", action="store_true", help="like --check, and show the changes")


def run_fmt(arguments: Namespace) -> Exit:
    from mdplang.workspace.sources import reformat

    dry = arguments.check or arguments.diff
    specs, changed, codes = find_specs(arguments.paths), 0, []
    for spec in specs:
        try:
            change = reformat(spec)
            if change and not dry:
                change.save()
        except Exception as exception:
            error = as_spec_error(exception)
            codes.append(exit_code(status_of(error)))
            tell(f"{error}\n")
            continue
        if change:
            changed += 1
            say(change.diff() if arguments.diff else f"{'would reformat' if dry else 'reformatted'} {spec}")
    counts = {
        "to reformat" if dry else "reformatted": changed,
        "already formatted": len(specs) - changed - len(codes),
        "with faults, left untouched": len(codes),
    }
    tell(", ".join(f"{counted(count, 'file')} {what}" for what, count in counts.items() if count))
    return worst([*codes, Exit.NO if dry and changed else Exit.OK])


def declare_new(parser: ArgumentParser) -> None:
    parser.add_argument("name", type=Path, nargs="?", metavar="NAME", help="the file to write; .mdp is added")
    help = "the example to copy (default: simple)"
    parser.add_argument("--from", dest="example", default="simple", metavar="EXAMPLE", help=help)
    parser.add_argument("--list", action="store_true", help="list the examples")


def run_new(arguments: Namespace) -> Exit:
    from mdplang.workspace.sources import catalogue, start_from

    if arguments.list:
        say(table(list(catalogue().items()), indent=0))
        return Exit.OK
    if arguments.name is None or not arguments.name.name:
        raise fault("the new spec needs a name", hint="try `mdplang new first`, or `mdplang new --list`")
    spec, *bases = start_from(arguments.example, arguments.name)
    say(f"wrote {spec}" + "".join(f"\nwrote {base}, which it reads" for base in bases))
    tell(f"next: mdplang compile {spec}")
    return Exit.OK

"""`mdplang check`: the faults and the size of a spec, without solving it."""

import math
from argparse import ArgumentParser, Namespace
from functools import cache
from pathlib import Path

from mdplang.cli import options
from mdplang.cli.output import Exit, counted, exit_code, print_json, printable, say, styled, tell, warn, worst
from mdplang.results import as_spec_error, failure_json, status_of
from mdplang.storage import RESULT_FORMAT_VERSION
from mdplang.workspace.finding import find_bases, find_specs

LARGEST_SPELT_OUT = 10**15


def declare_check(parser: ArgumentParser) -> None:
    options.add(parser, "paths", "--set", "--json")


def run_check(arguments: Namespace) -> Exit:
    specs = find_specs(arguments.paths)
    bases = cache(lambda: find_bases(specs))
    codes = []
    for spec in specs:
        try:
            _check(spec, arguments)
        except BrokenPipeError:
            raise
        except Exception as exception:
            error = as_spec_error(exception)
            if spec in bases():
                tell(f"{spec} is only a base for other specs")
                continue
            codes.append(exit_code(status_of(error)))
            tell(f"{error}\n")
            if arguments.json:
                print_json(failure_json(str(spec), error))
    return worst(codes)


def _check(spec: Path, arguments: Namespace) -> None:
    from mdplang.language import estimate_size, read_program

    program = read_program(spec, arguments.params)
    size = estimate_size(program)
    warn(program.warnings)
    if arguments.json:
        print_json(
            {
                "format_version": RESULT_FORMAT_VERSION,
                "spec": str(spec),
                "status": "ok",
                "states_at_most": size if size < LARGEST_SPELT_OUT else None,
                "actions": len(program.actions),
                "warnings": [found.to_json() for found in program.warnings],
                "errors": [],
            }
        )
        return
    states = counted(size, "state") if size < LARGEST_SPELT_OUT else f"1e{math.ceil(math.log10(size))} states"
    facts = [styled("ok", "green"), f"at most {states}", counted(len(program.actions), "action")]
    facts += [counted(len(program.requirements), "requirement")] if program.requirements else []
    say(f"{styled(printable(str(spec)), 'bold')}: {', '.join(facts)}")

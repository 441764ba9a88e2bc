"""Runs one command, and turns whatever stops it into a message and an exit code.

Only the command that runs is imported, which keeps the start quick. The module of a command NAME holds
`declare_NAME(parser)` and `run_NAME(arguments)`, which returns the exit code.
"""

import atexit
import gc
import os
import sys
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from importlib import import_module
from io import TextIOWrapper
from typing import NamedTuple, NoReturn

from mdplang import progress
from mdplang.cli.bars import Bars
from mdplang.cli.output import Exit, exit_code, print_json, tell
from mdplang.diagnostics import did_you_mean, fault
from mdplang.limits import limits_moved
from mdplang.results import as_spec_error, failure_json, status_of
from mdplang.version import __version__

_ALLOCATIONS_BETWEEN_COLLECTIONS = 100_000


class Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "compile": Command("compile", "solve specs, and write each one's policy and report"),
    "plan": Command("compile", "find a fixed sequence of actions that works without seeing the state"),
    "check": Command("check", "find faults and estimate the size, without solving"),
    "test": Command("test", "solve specs and check their `expect` lines"),
    "fmt": Command("sources", "give specs the one standard layout"),
    "new": Command("sources", "start a spec from an example"),
    "sweep": Command("sweep", "solve a spec over lists and ranges of params"),
    "simulate": Command("simulate", "sample runs of the solved or a saved policy"),
    "route": Command("route", "answer many start and goal pairs on one map"),
    "minimize": Command("bisimulation", "merge the states that behave alike"),
    "distance": Command("bisimulation", "measure how differently states behave"),
    "diff": Command("diff", "show how two specs differ in behaviour"),
    "export": Command("exchange", "write a model or its policy for other tools"),
    "convert": Command("exchange", "turn a PRISM model, an RDDL problem or a CSV table into a spec"),
}


class Parser(ArgumentParser):
    """A fault on the command line is reported like any other."""

    def error(self, message: str) -> NoReturn:
        unknown = message.partition("unrecognized arguments: ")[2].split(" ")[0].split("=")[0]
        suggestion = did_you_mean(unknown, self._option_string_actions) if unknown.startswith("-") else None
        raise fault(message, hint=suggestion or f"see `{self.prog} --help`")


def command_parser(name: str) -> Parser:
    if name not in COMMANDS:
        suggestion = f"did you mean `mdplang compile {name}`?" if name.endswith(".mdp") else None
        hint = suggestion or did_you_mean(name, COMMANDS) or "see `mdplang --help`"
        raise fault(f"there is no command `{name}`", hint=hint)
    summary = COMMANDS[name].summary
    module = import_module(f"mdplang.cli.{COMMANDS[name].module}")
    parser = Parser(prog=f"mdplang {name}", description=f"{summary[0].upper()}{summary[1:]}.", allow_abbrev=False)
    parser.set_defaults(run=getattr(module, f"run_{name}"), max_states=None)
    getattr(module, f"declare_{name}")(parser)
    return parser


def top_parser() -> Parser:
    listing = "\n".join(f"  {name:<10}{command.summary}" for name, command in COMMANDS.items())
    parser = Parser(
        prog="mdplang",
        usage="mdplang COMMAND [ARGUMENTS]",
        description=f"Compile a Markov decision process into a policy with proven figures.\n\ncommands:\n{listing}",
        epilog="`mdplang COMMAND --help` says more. To begin: mdplang new first && mdplang compile first.mdp",
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"mdplang {__version__}")
    return parser


def main(words: Sequence[str] | None = None) -> int:
    if words is None:  # the process is ours, and looking for cycles would take a tenth of a short run
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    try:
        return _run_guarded(list(sys.argv[1:] if words is None else words))
    except KeyboardInterrupt:
        tell("interrupted")
        return Exit.INTERRUPTED
    except OSError as error:  # from printing: every other one is reported by now
        if not isinstance(error, BrokenPipeError):
            tell(f"error: cannot print the results: {error.strerror}")
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again as it exits
        return Exit.CLOSED_PIPE if isinstance(error, BrokenPipeError) else Exit.ERROR


def _run_guarded(words: list[str]) -> int:
    try:
        return _run(words)
    except BrokenPipeError:
        raise
    except Exception as exception:
        error = as_spec_error(exception)
        if "--json" in words:
            print_json(failure_json(None, error))
        tell(str(error))
        return exit_code(status_of(error))
    finally:
        sys.stdout.flush()


def _run(words: list[str]) -> int:
    if not words or words[0].startswith("-"):
        top_parser().parse_args(words)
        tell(top_parser().format_help())
        return Exit.ERROR
    arguments = command_parser(words[0]).parse_intermixed_args(words[1:])
    with limits_moved(states=arguments.max_states), progress.listening(Bars().listen):
        return int(arguments.run(arguments))

"""The table of commands. Only the one that runs is imported, which keeps the start quick.

The module of a command NAME holds `declare_NAME(parser)` and `run_NAME(arguments)`, which returns the exit code.
"""

from argparse import ArgumentParser, RawDescriptionHelpFormatter
from importlib import import_module
from typing import NamedTuple, NoReturn

from mdplang import __version__
from mdplang.diagnostics import did_you_mean, fault


class Command(NamedTuple):
    module: str
    summary: str


COMMANDS = {
    "compile": Command("compile", "solve specs, and write each one's policy and report"),
    "check": Command("check", "find faults and estimate the size, without solving"),
    "test": Command("test", "solve specs and check their `expect` lines"),
    "fmt": Command("sources", "give specs the one standard layout"),
    "new": Command("sources", "start a spec from an example"),
    "sweep": Command("sweep", "solve a spec over lists and ranges of params"),
    "simulate": Command("simulate", "sample runs of the solved or a saved policy"),
    "route": Command("route", "answer many start and goal pairs on one map"),
    "minimize": Command("behaviour", "merge the states that behave alike"),
    "distance": Command("behaviour", "measure how differently states behave"),
    "diff": Command("behaviour", "show how two specs differ in behaviour"),
    "export": Command("exchange", "write a model or its policy for other tools"),
    "convert": Command("exchange", "turn an RDDL problem into a spec"),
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

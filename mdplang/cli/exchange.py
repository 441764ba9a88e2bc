"""`export` and `convert`: models to and from other tools."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdplang.cli import options
from mdplang.cli.output import Exit, counted, exit_code, print_json, say, tell
from mdplang.diagnostics import SpecError, fault
from mdplang.storage import kind_of, set_aside, verify_replaceable

if TYPE_CHECKING:
    from mdplang.api import Model

FORMATS = ("drn", "dot", "npz", "csv")


def declare_export(parser: ArgumentParser) -> None:
    options.add(parser, "spec", *options.MODEL, *options.SOLVING)
    help = "drn for Storm, dot for Graphviz, npz for NumPy, csv for the policy and values (default: FILE's extension)"
    parser.add_argument("--to", choices=FORMATS, help=help)
    help = "the file to write (default: the spec's name with the format's extension, in this folder)"
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help=help)


def run_export(arguments: Namespace) -> Exit:
    kind = arguments.to or (arguments.output and arguments.output.suffix[1:].lower())
    if kind not in FORMATS:
        raise fault("the format is not given", hint=f"add `--to` with one of {', '.join(FORMATS)}")
    path = arguments.output or Path(f"{arguments.spec.stem}.{kind}")
    verify_replaceable(path)
    try:
        model = options.load_model(arguments)
        facts = _export_policy(model, path, arguments) if kind == "csv" else _export_model(model, path, kind)
    except SpecError:
        if kind_of(path):
            tell(f"warning: {path} stays as an earlier export left it")
        raise
    result = {"spec": str(arguments.spec), "format": kind, "file": str(path), "states": model.mdp.state_count, **facts}
    if arguments.json:
        print_json(result)
    elif result["file"]:
        say(f"wrote {path}: {counted(model.mdp.state_count, 'state')}")
        if facts.get("value_is"):
            say(f"its value without requirements is {facts['value_is']}")
    return exit_code(facts.get("status") or "optimal")


def _export_model(model: Model, path: Path, kind: str) -> dict[str, Any]:
    from mdplang.interop.export import write_dot, write_drn

    if kind == "drn":
        question = write_drn(path, model.mdp, model.labels)
        return {**question._asdict(), "value_is": str(question)} if question else {"property": None}
    if kind == "dot":
        write_dot(path, model.mdp, model.states, model.labels)
    else:
        model.save(path)
    return {}


def _export_policy(model: Model, path: Path, arguments: Namespace) -> dict[str, Any]:
    from mdplang.interop.export import write_csv

    solution = options.solve_model(model, arguments)
    if exit_code(solution.status) != Exit.OK:
        lack = "there is no policy to write" if solution.policy is None else "the policy comes with no guarantee"
        tell(f"{arguments.spec} is {solution.status}, so {lack}\nhint: `mdplang compile {arguments.spec}` says why")
    if solution.policy is None:
        if kind_of(path) == "csv":
            tell(f"{path} held an earlier policy, and is now {set_aside(path, 'outdated')}")
        return {"status": solution.status, "file": None}
    write_csv(path, solution)
    return {"status": solution.status}


def declare_convert(parser: ArgumentParser) -> None:
    options.add(parser, "--json")
    parser.add_argument("domain", type=Path, metavar="DOMAIN.rddl")
    parser.add_argument("instance", type=Path, metavar="INSTANCE.rddl")
    parser.add_argument("-o", "--output", type=Path, metavar="SPEC", help="the file to write (default: print the spec)")


def run_convert(arguments: Namespace) -> Exit:
    from mdplang.interop.rddl import convert
    from mdplang.workspace.sources import save_converted

    path = arguments.output
    conversion = convert(arguments.domain, arguments.instance)
    if path:
        save_converted(path, conversion.text)
    if arguments.json:
        written = {"spec": str(path)} if path else {"text": conversion.text}
        print_json({**written, "variables": conversion.variables, "actions": conversion.actions})
    elif path:
        sizes = counted(len(conversion.variables), "variable"), counted(len(conversion.actions), "action")
        say(f"wrote {path}: {', '.join(sizes)}")
    else:
        say(conversion.text, end="")
    return Exit.OK

"""`export` and `convert`: models to and from other tools."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdplang.cli import options
from mdplang.cli.output import Exit, counted, exit_code, print_json, say, tell, warn
from mdplang.diagnostics import SpecError, fault
from mdplang.storage import kind_of, set_aside, verify_replaceable

if TYPE_CHECKING:
    from mdplang.api import Model

FORMATS = ("drn", "dot", "npz", "csv")

_PRISM_SUFFIXES = {".prism", ".nm", ".pm", ".sm", ".props", ".pctl", ".csl"}
_APPLIES_TO = {
    **dict.fromkeys(("start", "discount", "horizon", "normalize"), ("a table of transitions",)),
    **dict.fromkeys(("property", "set"), ("PRISM",)),
    "criterion": ("a table of transitions", "RDDL"),
}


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
    with _noting_earlier_export(path):
        model = options.load_model(arguments)
    if path.exists() and any(map(path.samefile, model.program.inputs)):  # a table may look like an export
        raise fault(f"{path} is read by {arguments.spec}, so it is left alone", hint="name another file with -o")
    with _noting_earlier_export(path):
        facts = _export_policy(model, path, arguments) if kind == "csv" else _export_model(model, path, kind)
    result = {"spec": str(arguments.spec), "format": kind, "file": str(path), "states": model.mdp.state_count, **facts}
    if arguments.json:
        print_json(result)
    elif result["file"]:
        say(f"wrote {path}: {counted(model.mdp.state_count, 'state')}")
        if facts.get("value_is"):
            say(f"its value without requirements is {facts['value_is']}")
    return exit_code(facts.get("status") or "optimal")


@contextmanager
def _noting_earlier_export(path: Path) -> Iterator[None]:
    try:
        yield
    except SpecError:
        if kind_of(path):
            tell(f"warning: {path} stays as an earlier export left it")
        raise


def _export_model(model: Model, path: Path, kind: str) -> dict[str, Any]:
    from mdplang.interop.export import write_dot, write_drn

    if kind == "drn":
        question = write_drn(path, model.mdp, model.labels, model.program.is_average)
        return {**question._asdict(), "value_is": str(question)} if question else {"property": None}
    if kind == "dot":
        write_dot(path, model.mdp, model.states, model.labels)
    else:
        model.save(path)
    return {}


def _export_policy(model: Model, path: Path, arguments: Namespace) -> dict[str, Any]:
    from mdplang.interop.policy_csv import write_csv

    arguments.engine = "explicit"  # the file has a row for each state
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
    help = "a PRISM model; an RDDL domain; or a CSV table of states, actions, next states, probabilities and rewards"
    parser.add_argument("source", type=Path, metavar="FILE", help=help)
    help = "the PRISM model's properties, or the RDDL domain's instance"
    parser.add_argument("second", type=Path, nargs="?", metavar="FILE", help=help)
    parser.add_argument("-o", "--output", type=Path, metavar="SPEC", help="the file to write (default: print the spec)")
    help = "ask for the long-run average reward per step, in place of any discount or horizon"
    parser.add_argument("--criterion", choices=["average"], help=help)
    prism = parser.add_argument_group("for a PRISM model (.prism, .nm or .pm)")
    help = "the property to answer: its name or number in the file, or its text (default: the file's first)"
    prism.add_argument("--property", metavar="NAME|TEXT", help=help)
    help = "give a constant; may be repeated, or list several, as in N=16,MAX=2"
    prism.add_argument("--set", action="append", metavar="NAME=VALUE", help=help)
    table = parser.add_argument_group("for a table")
    table.add_argument("--start", metavar="STATE", help="where a run starts (default: the first state with actions)")
    help = "above 0 and at most 1 (default: 0.95 if no policy is sure to end or a loop can pay, else none)"
    table.add_argument("--discount", type=options.ratio, metavar="D", help=help)
    table.add_argument("--horizon", type=options.whole_number(), metavar="N", help="end runs after this many steps")
    help = "scale each action's probabilities to add up to 1: for rounded figures, percentages or counts"
    table.add_argument("--normalize", action="store_true", default=None, help=help)


def run_convert(arguments: Namespace) -> Exit:
    suffixes = {path.suffix.lower() for path in (arguments.source, arguments.second) if path}
    is_rddl = ".rddl" in suffixes or arguments.second
    kind = "PRISM" if suffixes & _PRISM_SUFFIXES else "RDDL" if is_rddl else "a table of transitions"
    for name, kinds in _APPLIES_TO.items():
        if getattr(arguments, name) is not None and kind not in kinds:
            raise fault(f"`--{name}` is for {' or '.join(kinds)}, not for {kind}", hint="leave it out")
    text, facts, summary = {"PRISM": _convert_prism, "RDDL": _convert_rddl}.get(kind, _convert_table)(arguments)
    if arguments.json:
        print_json({**({"spec": str(arguments.output)} if arguments.output else {"text": text}), **facts})
    elif arguments.output:
        say(f"wrote {arguments.output}: {summary}")
    else:
        say(text, end="")
    return Exit.OK


def _convert_prism(arguments: Namespace) -> tuple[str, dict[str, Any], str]:
    from mdplang.interop.prism import convert
    from mdplang.language import parse_value
    from mdplang.workspace.sources import save_converted

    pairs = (options.split_assignment(each, "--set", "N=3") for text in arguments.set or () for each in text.split(","))
    constants = {name: parse_value(value) for name, value in pairs}
    conversion = convert(arguments.source, arguments.second, arguments.property, constants)
    lines = [counted(len(conversion.variables), "variable")]
    lines += [f"the answer is the {conversion.kind} of `{conversion.name}`"] * bool(conversion.name)
    assumed = [f"assumed: {each}" for each in conversion.assumptions]
    if arguments.output:
        save_converted(arguments.output, conversion.text)
    elif assumed and not arguments.json:
        tell("\n".join(assumed))
    facts = {"variables": conversion.variables, "property": conversion.name, "assumptions": conversion.assumptions}
    return conversion.text, facts, "\n".join(lines + assumed)


def _convert_rddl(arguments: Namespace) -> tuple[str, dict[str, Any], str]:
    if not arguments.second:
        hint = "name both files: `mdplang convert domain.rddl instance.rddl`"
        raise fault("an RDDL domain needs its instance", hint=hint)
    if arguments.source.suffix.lower() == ".csv":
        raise fault("a table is converted by itself", hint=f"to name the spec, write `-o {arguments.second}`")
    from mdplang.interop.rddl import convert
    from mdplang.workspace.sources import save_converted

    conversion = convert(arguments.source, arguments.second, is_average=bool(arguments.criterion))
    if arguments.output:
        save_converted(arguments.output, conversion.text)
    summary = f"{counted(len(conversion.variables), 'variable')}, {counted(len(conversion.actions), 'action')}"
    return conversion.text, {"variables": conversion.variables, "actions": conversion.actions}, summary


def _convert_table(arguments: Namespace) -> tuple[str, dict[str, Any], str]:
    from mdplang.interop.transitions import read_transitions, write_spec
    from mdplang.language.limits import HORIZON
    from mdplang.workspace.sources import save_converted, table_beside

    if arguments.discount is not None and not 0 < arguments.discount <= 1:
        raise fault("the discount must be above 0 and at most 1", hint="write one such as `--discount 0.95`")
    if arguments.criterion and (arguments.horizon or arguments.discount not in (None, 1)):
        other = "--horizon" if arguments.horizon else "--discount"
        raise fault(f"`--criterion average` cannot stand with `{other}`", hint="leave out one of the two")
    HORIZON.verify(arguments.horizon or 0, "the horizon")
    transitions, path = read_transitions(arguments.source, bool(arguments.normalize)), arguments.output
    warn(transitions.warnings)
    table = table_beside(path) if path else None
    name = table.name if table else None
    conversion = write_spec(
        transitions, name, arguments.start, arguments.discount, arguments.horizon, bool(arguments.criterion)
    )
    if path:
        save_converted(path, conversion.text, conversion.table)
    terminal = f" ({len(transitions.terminal):,} terminal)"
    lines = [f"{counted(len(conversion.states), 'state')}{terminal}, {counted(len(conversion.actions), 'action')}"]
    lines += [f"it reads its outcomes from {table}"] * bool(conversion.table)
    lines += [f"assumed: {each}" for each in conversion.assumptions]
    facts = {name: getattr(conversion, name) for name in ("states", "actions", "assumptions")}
    return conversion.text, {**facts, "table": conversion.table and str(table)}, "\n".join(lines)

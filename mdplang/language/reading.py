"""The ways in: a file, a text, one more formula, or a value from the command line."""

import os
from collections.abc import Collection, Mapping
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from typing import Any, Literal

from mdplang.diagnostics import LimitError, SpecError, fault
from mdplang.language import ir
from mdplang.language.files import Files, plain_lines
from mdplang.language.ground.claims import ground_claim, unused_name
from mdplang.language.ground.declarations import Plain, plain_constant, replacements
from mdplang.language.ground.expressions import value_of
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.program import ground_program, verify_sound
from mdplang.language.limits import FILE_SIZE
from mdplang.language.resolve.resolver import resolve
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import Module, gather
from mdplang.language.text.parser import parse
from mdplang.language.text.source import Source
from mdplang.language.types.inference import Typed, infer


def read_program(
    path: str | os.PathLike[str], params: Mapping[str, Any] | None = None, *, files: Mapping[str, bytes] | None = None
) -> ir.Program:
    """`files` stands in for the disk: pass another program's `inputs`."""
    path, reader = Path(path), Files(files)
    return _check(Source(str(path), reader.text(path), path.parent), params or {}, reader)


def parse_program(
    text: str,
    params: Mapping[str, Any] | None = None,
    *,
    name: str = "<text>",
    folder: str | os.PathLike[str] | None = None,
    files: Mapping[str, bytes] | None = None,
) -> ir.Program:
    """Paths in the text are relative to `folder`, or else to the working directory."""
    FILE_SIZE.verify(len(text), name)
    return _check(Source(name, plain_lines(text), Path(folder or "")), params or {}, Files(files))


def analyse(module: Module, replaced: Collection[str] = (), adopted: Collection[str] = ()) -> Typed:
    """The stages that evaluate nothing. They raise no fault, and make what they can of a faulty spec."""
    rebound = [name for name, routes in module.params.items() if not routes.keys() <= module.statements.keys()]
    bindings = [binding for routes in module.params.values() for binding in routes if binding not in module.statements]
    return infer(resolve(module.in_force(), bindings, adopted), {*replaced, *rebound})


def _grounder(module: Module, files: Files, params: Mapping[str, Any], adopted: Collection[str] = ()) -> Grounder:
    if module.errors:  # what is missing would only bring on more faults
        raise SpecError(*module.errors)
    return Grounder(module, analyse(module, params, adopted), files, replacements(module, params), value_of)


def _check(source: Source, params: Mapping[str, Any], files: Files) -> ir.Program:
    grounder = _grounder(gather(source, files), files, params)
    origin = ir.Origin(source.name, source.text, str(source.folder), grounder.replaced)
    return replace(ground_program(grounder), origin=origin)


def _module_of(program: ir.Program) -> tuple[Module, Files]:
    files, origin = Files(program.inputs), program.origin
    return gather(Source(origin.name, origin.text, Path(origin.folder)), files) if origin else Module(), files


def parse_value(text: str) -> Plain:
    """What follows `--set NAME=`: a constant as a spec would write it, or else the text itself."""
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    try:
        match parse(Source("<value>", f"param value = {text}", Path())).statements:
            case (s.Param(value=value) as line,) if "#" not in text or text.lstrip()[0] in "\"'[":
                return plain_constant(
                    _grounder(
                        Module({s.Let(replace(line.name, name=""), value, extent=line.extent): None}), Files({}), {}
                    ),
                    value,
                    "a param",
                )
    except LimitError:
        raise
    except SpecError:
        pass
    return text


def add_requirement(
    program: ir.Program,
    formula_text: str,
    *,
    relation: Literal[">=", "<=", "max", "min"] = ">=",
    threshold: Fraction | None = Fraction(1),
    name: str | None = None,
) -> ir.Program:
    """The text is whatever may follow `require`, or a sum of totals. What it says wins over the other arguments."""
    line = _claim_in(formula_text)
    module, files = _module_of(program)
    module.statements[replace(line, name=None)] = None
    adopted = () if program.origin else [*program.labels, *(variable.name for variable in program.variables)]
    grounder = _grounder(module, files, program.origin.params if program.origin else {}, adopted)
    grounder.extending, grounder.accounts = program, list(program.accounts)
    grounder.averaged = program.averaged
    taken = [claim.name for claim in program.requirements] + [claim.name for claim in program.measures]
    name = line.name.name if line.name else name
    if name in taken:
        raise fault(f"there is already a formula named `{name}`", hint="choose another name")
    goal = relation, None if relation in ("max", "min") else threshold
    added = ground_claim(grounder, line, name or unused_name(line.subject.text, taken), program, goal)
    verify_sound(grounder)
    assert isinstance(added, ir.Requirement)
    return replace(
        program, requirements=(*program.requirements, added), warnings=(*program.warnings, *grounder.warnings)
    )


def without_goals(program: ir.Program) -> ir.Program:
    """The spec with each `goal` as a plain region of that name, which neither pays nor ends the run."""
    assert program.origin
    module, files = _module_of(program)
    module.statements = dict.fromkeys(
        replace(line, kind="region", options=()) if isinstance(line, s.Place) and line.kind == "goal" else line
        for line in module.statements
    )
    return ground_program(_grounder(module, files, program.origin.params))


def _claim_in(text: str) -> s.Claim:
    source = Source("<formula>", f"require {plain_lines(text).strip()}", Path())
    first, *others = parse(source).statements
    if others:
        raise fault("a formula is one statement", others[0].span, "add each requirement by itself")
    assert isinstance(first, s.Claim)
    return first

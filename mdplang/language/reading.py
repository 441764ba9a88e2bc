"""The ways in: a file, a text, one more formula, or a value from the command line."""

import os
from collections.abc import Mapping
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
from mdplang.language.ground.program import ground_program
from mdplang.language.limits import FILE_SIZE
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import Module, gather
from mdplang.language.text.parser import parse
from mdplang.language.text.source import Source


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


def _grounder(module: Module, files: Files, params: Mapping[str, Any]) -> Grounder:
    return Grounder(module, files, replacements(module, params), value_of)


def _check(source: Source, params: Mapping[str, Any], files: Files) -> ir.Program:
    grounder = _grounder(gather(source, files), files, params)
    program = ground_program(grounder)
    origin = ir.Origin(source.name, source.text, str(source.folder), grounder.replaced)
    return replace(program, origin=origin)


def parse_value(text: str) -> Plain:
    """What follows `--set NAME=`: a constant as a spec would write it, or else the text itself."""
    if text.strip().lower() in ("true", "false"):
        return text.strip().lower() == "true"
    try:
        match parse(Source("<value>", f"param value = {text}", Path())).statements:
            case (s.Param(value=value),) if "#" not in text or text.lstrip()[0] in "\"'[":
                return plain_constant(_grounder(Module(), Files({}), {}), value, "a param")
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
    """The text is whatever may follow `require`, or `total(account)`. What it says wins over the other arguments."""
    line = _claim_in(formula_text)
    grounder = _grounder_of(program)
    taken = [claim.name for claim in program.requirements] + [claim.name for claim in program.measures]
    name = line.name.name if line.name else name
    if name in taken:
        raise fault(f"there is already a formula named `{name}`", hint="choose another name")
    goal = relation, None if relation in ("max", "min") else threshold
    added = ground_claim(grounder, line, name or unused_name(line.subject.text, taken), program, goal)
    assert isinstance(added, ir.Requirement)
    return replace(
        program, requirements=(*program.requirements, added), warnings=(*program.warnings, *grounder.warnings)
    )


def without_goals(program: ir.Program) -> ir.Program:
    """The spec with each `goal` as a plain region of that name, which neither pays nor ends the run."""
    assert program.origin
    files, origin = Files(program.inputs), program.origin
    module = gather(Source(origin.name, origin.text, Path(origin.folder)), files)
    module.statements = dict.fromkeys(
        replace(line, kind="region", options=()) if isinstance(line, s.Place) and line.kind == "goal" else line
        for line in module.statements
    )
    return ground_program(_grounder(module, files, origin.params))


def _claim_in(text: str) -> s.Claim:
    source = Source("<formula>", f"require {plain_lines(text).strip()}", Path())
    first, *others = parse(source).statements
    if others:
        raise fault("a formula is one statement", others[0].span, "add each requirement by itself")
    assert isinstance(first, s.Claim)
    return first


def _grounder_of(program: ir.Program) -> Grounder:
    if origin := program.origin:
        files = Files(program.inputs)
        return _grounder(gather(Source(origin.name, origin.text, Path(origin.folder)), files), files, origin.params)
    grounder = _grounder(Module(), Files({}), {})
    grounder.adopt_names(program)
    return grounder

"""Gathers a spec and the files that it imports into one list of statements."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

from mdplang.diagnostics import Diagnostic, LimitError, SpecError, did_you_mean, fault
from mdplang.language.files import Files
from mdplang.language.limits import verify_depth
from mdplang.language.text import syntax as s
from mdplang.language.text.parser import parse_around_mistakes
from mdplang.language.text.source import Source


@dataclass
class Module:
    """One file with all that it imports. The dictionaries with no values are ordered sets."""

    statements: dict[s.Statement, None] = field(default_factory=dict)
    replaced: set[s.Setting] = field(default_factory=set)  # settings that an importing file made again
    params: dict[str, dict[s.Param, None]] = field(default_factory=dict)  # what each route here gives a param
    sources: dict[str, Source] = field(default_factory=dict)
    errors: dict[Diagnostic, None] = field(default_factory=dict)  # of the statements that had to be left out

    def in_force(self) -> list[s.Statement]:
        return [statement for statement in self.statements if statement not in self.replaced]


def gather(source: Source, files: Files) -> Module:
    return _Gatherer(files).module(source, {files.identity(Path(source.name)): source.name})


def unknown_param(name: str, known: list[str], owner: str, binding: s.Param | None = None) -> Diagnostic:
    listed = f"its params are {', '.join(known)}" if known else f"declare it there with `param {name} = ...`"
    span = binding.name.span if binding else None
    return Diagnostic(f"{owner} has no param `{name}`", span, did_you_mean(name, known) or listed)


def verify_bindings(bindings: tuple[s.Param, ...], known: list[str], owner: str) -> None:
    seen = set()
    for binding in bindings:
        name = binding.name.name
        if name not in known:
            raise SpecError(unknown_param(name, known, owner, binding))
        if name in seen:
            raise fault(f"`{name}` is given twice", binding.name.span, "keep one of them")
        seen.add(name)


class _Gatherer:
    def __init__(self, files: Files) -> None:
        self.files = files
        self.done: dict[str, Module] = {}

    def module(self, source: Source, importers: dict[str, str]) -> Module:
        own, _, errors = parse_around_mistakes(source)
        module = Module(sources={source.name: source}, errors=dict.fromkeys(errors))
        for statement in own:
            if isinstance(statement, s.Import):
                try:
                    self._merge(module, statement, self._imported(statement, importers))
                except LimitError:
                    raise
                except SpecError as error:
                    module.errors |= dict.fromkeys(error.diagnostics)
            else:
                module.statements[statement] = None
            if isinstance(statement, s.Param):
                module.params.setdefault(statement.name.name, {statement: None})
        made_here = {statement.kind for statement in own if isinstance(statement, s.Setting)}
        for statement in module.statements.keys() - set(own):
            if isinstance(statement, s.Setting) and statement.kind in made_here:
                module.replaced.add(statement)
        return module

    def _imported(self, line: s.Import, importers: dict[str, str]) -> Module:
        path = line.extent.source.folder / str(line.path.value)
        identity = self.files.identity(path)
        if identity in importers:
            circle = [*list(importers.values())[list(importers).index(identity) :], importers[identity]]
            hint = "move what the files share into one that imports none of them"
            raise fault(f"these imports go round in a circle: {' -> '.join(circle)}", line.path.span, hint)
        verify_depth(len(importers), line.span)
        if identity not in self.done:
            source = Source(str(path), self.files.text(path, line.path.span), path.parent)
            self.done[identity] = self.module(source, {**importers, identity: source.name})
        return self.done[identity]

    @staticmethod
    def _merge(module: Module, line: s.Import, imported: Module) -> None:
        module.errors |= imported.errors
        if not imported.errors:
            verify_bindings(line.bindings, list(imported.params), str(line.path.value))
        replacements = {binding.name.name: {binding: None} for binding in line.bindings}
        for name, routes in (imported.params | replacements).items():
            module.params.setdefault(name, {}).update(routes)
        module.statements |= {kept: None for kept in imported.statements if not isinstance(kept, s.Expect)}
        module.replaced |= imported.replaced
        module.sources |= imported.sources

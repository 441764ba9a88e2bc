"""Gives every expression a type, and notes where one cannot stand."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from mdplang.diagnostics import Diagnostic
from mdplang.language.limits import SHALLOW
from mdplang.language.numbers import COMPARISONS
from mdplang.language.resolve.builtins import FUNCTIONS, GRID_VALUES, TYPES, VALUES
from mdplang.language.resolve.resolver import Resolved
from mdplang.language.resolve.symbols import BuiltIn, Definition, Local, Supplied
from mdplang.language.text import syntax as s
from mdplang.language.types.model import (
    CELL,
    DESCRIPTIONS,
    FORMULA,
    MEMBER,
    NUMBER,
    TRUTH,
    UNKNOWN,
    WANTED,
    Type,
    common,
    mismatch,
)


@dataclass(frozen=True)
class Typed:
    """The statements as they were written, with the definition of each name and the type of each expression."""

    resolved: Resolved
    types: Mapping[s.Node, Type]
    errors: Sequence[Diagnostic]  # of the types alone


def infer(resolved: Resolved, replaced: Collection[str]) -> Typed:
    """A param that is replaced, here or by an import, may have any type."""
    inference = _Inference(resolved, replaced)
    for statement in resolved.symbols.statements:
        inference.statement(statement)
    return Typed(resolved, inference.types, inference.errors)


class _Inference:
    def __init__(self, resolved: Resolved, replaced: Collection[str]) -> None:
        self._definitions, self._faults, self._replaced = resolved.definitions, resolved.faults, replaced
        self.types: dict[s.Node, Type] = {}
        self.errors: list[Diagnostic] = []
        self._depth = 0

    def statement(self, line: s.Node) -> None:
        match line:
            case s.Param() | s.Let() | s.Function() | s.Var() | s.Argument():
                for part in s.parts(line):
                    self.of(part)
            case s.Action(_, arguments, guard, duration, body):
                self._expect(guard, "truth")
                self._expect(duration, "number")
                self._statements(*arguments, *body)
            case s.Pay(_, amount, condition):
                self._expect(amount, "number")
                self._expect(condition, "truth")
            case s.Terminal(condition) | s.Where(condition) | s.ThinWall(_, condition):
                self._expect(condition, "truth")
            case s.Branch(condition, then, otherwise):
                self._expect(condition, "truth")
                self._statements(*then, *otherwise)
            case s.Assign(target, indices, _, value):
                held = self.of(target).innermost
                for index in indices:
                    self.of(index)
                if self.of(value).kind != "array" and held.kind in ("truth", "number"):
                    self._expect(value, held.kind, f" for `{target.name}`")
            case s.Hook() | s.Loop() | s.Place():
                self._statements(*s.parts(line))
            case s.Claim(_, _, subject):
                self.of(subject)
            case _:
                self.of(line)

    def _statements(self, *lines: s.Node) -> None:
        for line in lines:
            self.statement(line)

    def _expect(self, expr: s.Expr | None, kind: str, purpose: str = "") -> Type:
        found = self.of(expr) if expr else UNKNOWN
        if expr and not found.fits(kind):
            self.errors += mismatch(found.kind, DESCRIPTIONS[found.kind], expr, WANTED[kind] + purpose).diagnostics
        return found

    def of(self, node: s.Node) -> Type:
        if node not in self.types:
            self.types[node] = UNKNOWN  # which a circular definition then finds
            self._depth += 1
            if node not in self._faults:
                self.types[node] = self._infer(node)
            self._depth -= 1
        return self.types[node]

    def _infer(self, node: s.Node) -> Type:
        match node:
            case s.Name():
                return self._defined(self._definitions.get(node))
            case s.Number():
                return NUMBER
            case s.Literal(value):
                return TRUTH if isinstance(value, bool) else MEMBER
            case s.Group(inner):
                return self.of(inner)
            case s.Pair(x, y) if not (self.of(x).fits("number") and self.of(y).fits("number")):
                return Type("array", common([self.of(x), self.of(y)]))
            case s.Pair(x, y) | s.Range(x, y):
                self._expect(x, "number")
                self._expect(y, "number")
                return CELL if isinstance(node, s.Pair) else Type("array", replace(NUMBER, domain=node))
            case s.Members():
                return Type("array", replace(MEMBER, domain=node))
            case s.ListOf(items) | s.SetOf(items):
                return Type("array", common(map(self.of, items)))
            case s.Filter(condition):
                return self._expect(condition, "truth")
            case s.Prefix(operator, operand):
                found = self._expect(operand, "number" if operator.word in "+-" else "truth")
                return NUMBER if operator.word in "+-" else _truth_of(found) if operator.word == "not" else FORMULA
            case s.Chain():
                return self._chain(node)
            case s.Conditional(condition, then, otherwise):
                self._expect(condition, "truth")
                return common([self.of(then), self.of(otherwise)])
            case s.Call():
                return self._call(node)
        for part in s.parts(node):
            self.of(part)
        return self._of_parts(node)

    def _of_parts(self, node: s.Node) -> Type:
        match node:
            case s.Index(base, indices):
                found = self.of(base)
                for _ in indices if found.kind != "table" else ():
                    found = found.element or UNKNOWN
                return NUMBER if found.kind == "table" else found
            case s.Mapping(entries):
                return Type("array", common(self.of(value) for _, value in entries if value))
            case s.Weighted(_, outcomes):
                for _, weight in outcomes:
                    self._expect(weight, "number")
                return common(self.of(value) for value, _ in outcomes)
            case s.Comprehension(None, body):
                return Type("array", self.of(body))
            case s.Comprehension(s.Name(function) as name, body) if name in self._definitions:
                found = self._expect(body, FUNCTIONS[function].gives)
                return _truth_of(found) if function in ("any", "all") else NUMBER
        return TRUTH if isinstance(node, s.Membership) else UNKNOWN

    def _chain(self, chain: s.Chain) -> Type:
        word = chain.operators[0].word
        if word in COMPARISONS:
            for operand in chain.operands:
                self.of(operand)
            return TRUTH
        logical = word in ("and", "or", "->", "<->", "U", "W")
        found = [self._expect(operand, "truth" if logical else "number") for operand in chain.operands]
        return FORMULA if word in ("U", "W") else _truth_of(*found) if logical else NUMBER

    def _call(self, call: s.Call) -> Type:
        definition = self._definitions.get(call.function)
        function = FUNCTIONS.get(definition.name) if isinstance(definition, BuiltIn) else None
        for position, argument in enumerate(call.arguments):
            whole = function and len(call.arguments) >= len(function.takes)
            kind = function.takes[min(position, len(function.takes) - 1)] if function and whole else "unknown"
            self._expect(argument, kind if kind in DESCRIPTIONS else "unknown")
        if definition == BuiltIn("old"):
            return self.of(call.arguments[0])
        return Type(function.gives) if function else self._defined(definition)

    def _defined(self, definition: Definition | None) -> Type:
        match definition:
            case Local(_, s.Argument() as argument):
                return self._declared(argument)
            case s.Var():
                return self._declared(definition)
            case Local(_, s.Clause(_, source)):
                return self._values_of(source)
            case s.Param(name) if name.name in self._replaced:
                return UNKNOWN
            case s.Param(_, value) | s.Let(_, value) | s.Function(body=value) | Local(_, s.Let(_, value)):
                return self._if_near(value)
            case s.TypeDefinition(_, domain):
                return Type("array", self._values_of(domain))
            case s.Members() | Supplied():
                return MEMBER if isinstance(definition, s.Members) else UNKNOWN
            case s.Place() | s.Table():
                return TRUTH if isinstance(definition, s.Place) else Type("table")
            case BuiltIn(name):
                return Type((VALUES | GRID_VALUES).get(name, "unknown"))
        return UNKNOWN

    def _declared(self, line: s.Var | s.Argument) -> Type:
        found = self._values_of(line.domain)
        for axis in reversed(line.axes):
            found = Type("array", found, axis)
        return found

    def _values_of(self, source: s.Domain) -> Type:
        definition = self._definitions.get(source) if isinstance(source, s.Name) else None
        if isinstance(definition, BuiltIn) and definition.name in TYPES:
            return Type(TYPES[definition.name], domain=source)
        return self._if_near(source).element or UNKNOWN

    def _if_near(self, node: s.Node) -> Type:
        """A long chain of definitions is not followed, which bounds the stack."""
        return self.of(node) if node in self.types or self._depth < SHALLOW else UNKNOWN


def _truth_of(*operands: Type) -> Type:
    kinds = {each.kind for each in operands}
    return FORMULA if "formula" in kinds else TRUTH if kinds == {"truth"} else UNKNOWN

"""The state that grounding shares: the values of a spec's names as they are worked out, and the faults found.

Statements come in any order, so each name is worked out when it is first needed, once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any, Self, TypeVar, cast

from mdplang.diagnostics import Diagnostic, LimitError, Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.files import Files
from mdplang.language.ground.contexts import WHERE, Context, verify_fits, why_not_constant
from mdplang.language.ground.formulas import Truth, misplaced
from mdplang.language.ground.terms import Term
from mdplang.language.ground.values import TOP, Cell, Formula, Scope, Sublist, Symbol, Value, describe, kind_of
from mdplang.language.limits import SHALLOW, SLOTS, UNROLLED, verify_depth
from mdplang.language.numbers import show
from mdplang.language.resolve.symbols import Definition
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import Module
from mdplang.language.traversal import walk
from mdplang.language.types import model as types
from mdplang.language.types.inference import Typed
from mdplang.variables import LARGEST_WHOLE, Variable

Evaluator = Callable[["Grounder", s.Expr, Scope], Value]
T = TypeVar("T")
U = TypeVar("U")

_SHORTEN = "shorten the loops, or keep a part that is used many times in a block's `let`"


class Grounder:
    def __init__(
        self, module: Module, typed: Typed, files: Files, replaced: Mapping[str, Any], evaluate: Evaluator
    ) -> None:
        """`evaluate` gives an expression its value. It is handed in, because it builds on everything here."""
        self.module, self.typed, self.files, self.replaced, self._evaluate = module, typed, files, replaced, evaluate
        self.resolved, self.symbols = typed.resolved, typed.resolved.symbols
        self.statements, self.settings, self.names = self.symbols.statements, self.symbols.settings, self.symbols.values
        self.accounts = self.symbols.accounts
        self.errors: dict[Diagnostic, None] = dict.fromkeys(self.resolved.errors)  # these two are ordered sets
        self.warnings: dict[Diagnostic, None] = {}
        self.variables: list[Variable] = []
        self.extending: ir.Program | None = None  # which a formula is being added to, so no variable can be
        self.averaged: dict[str, ir.Expr] = {}  # what each `average` is of, by the name of its account
        self.payments: dict[s.Node, int] = {}
        self._done: dict[Hashable, Any] = {}
        self._under_way: dict[Hashable, s.Name] = {}
        self._locals = count()
        self._depth, self._spent, self._written, self._budget = 0, 0, 0, UNROLLED.value

    @cached_property
    def has_agent(self) -> bool:
        """A grid has its built-in agent, unless it has no start and some variable is a cell."""
        has_cells = any(self.typed.types[line.name].innermost.kind == "cell" for line in self.lines(s.Var))
        return "grid" in self.settings and (not has_cells or any(line.kind == "start" for line in self.lines(s.Place)))

    def definition(self, name: s.Name) -> Definition | None:
        self.verify_resolved(name)
        return self.resolved.definitions.get(name)

    def verify_resolved(self, node: s.Node) -> None:
        if error := self.resolved.faults.get(node):
            raise error.with_traceback(None)

    def lines(self, kind: type[T]) -> list[T]:
        return [statement for statement in self.statements if isinstance(statement, kind)]

    @contextmanager
    def noting_faults(self) -> Iterator[None]:
        """Note a fault and go on, so that independent ones are reported together. A limit stops everything."""
        try:
            yield
        except LimitError:
            raise
        except SpecError as error:
            self.errors |= dict.fromkeys(error.diagnostics)

    def attempt(self, compute: Callable[[], T], fallback: U) -> T | U:
        with self.noting_faults():
            return compute()
        return fallback

    def once(self, key: Hashable, name: s.Name, compute: Callable[[], T], definition: Hashable = None) -> T:
        """Remember a result or a fault. `definition`, or else the key, must not be met again on the way."""
        if key not in self._done:
            definition = definition or key
            if definition in self._under_way:
                circle = [*list(self._under_way.values())[list(self._under_way).index(definition) :], name]
                path = " -> ".join(each.name for each in circle)
                hint = "break the circle: nothing may be defined in terms of itself"
                related = tuple(each.span for each in circle[1:-1][:5])
                raise SpecError(Diagnostic(f"this definition is circular: {path}", name.span, hint, related=related))
            self._under_way[definition] = name
            try:
                self.verify_depth(len(self._under_way), name)
                self._done[key] = compute()
            except SpecError as error:
                self._done[key] = error
            finally:
                del self._under_way[definition]
        if isinstance(self._done[key], SpecError):
            raise self._done[key].with_traceback(None)
        return self._done[key]

    def done(self, key: Hashable) -> Any:
        """The result of `once`, if it has one by now."""
        return None if isinstance(self._done.get(key), SpecError) else self._done.get(key)

    def is_under_way(self, key: Hashable) -> bool:
        return key in self._under_way

    # Limits

    def spend(self, operations: int, span: Span) -> None:
        self._spent += operations
        if self._spent > self._budget:
            raise UNROLLED.error("the spec", span, _SHORTEN)

    def verify_depth(self, depth: int, node: s.Node) -> None:
        if depth > SHALLOW:
            verify_depth(depth, node.span)

    def verify_size(self, value: Value, expr: s.Expr) -> None:
        sized = value.position if isinstance(value, Symbol) else value.number if isinstance(value, Cell) else value
        sized = sized.outer if isinstance(sized, Sublist) else sized
        if sized.size > self._budget:
            raise UNROLLED.error("this expression", expr.span, _SHORTEN)
        self.verify_depth(sized.depth, expr)

    # Variables

    def place(self, variable: Variable) -> Variable:
        """Give it the next slots. A grid's `x` and `y` take the first two."""
        if self.extending:
            if found := next((each for each in self.extending.variables if each.name == variable.name), None):
                return found
            message = f"`{variable.name}` is not part of this model's state, so an added formula cannot read it"
            raise fault(message, variable.span, "write the requirement in the spec")
        slot = self.variables[-1].slots.stop if self.variables else 2 * self.has_agent
        SLOTS.verify(slot + len(variable.initial), "the spec", variable.span)
        self.variables.append(replace(variable, slot=slot))
        return self.variables[-1]

    def new_local(self, like: Term) -> Term:
        return Term(ir.Local(like.type, next(self._locals)), low=like.low, high=like.high)

    # Expressions, by the kind of value that is wanted

    def value(self, expr: s.Expr, scope: Scope = TOP) -> Value:
        self.verify_resolved(expr)
        self._spent += 1
        self._depth += 1
        try:
            if self._spent > self._budget or self._depth > SHALLOW:
                self.spend(0, expr.span)
                self.verify_depth(self._depth, expr)
            value = self._evaluate(self, expr, scope)
        finally:
            self._depth -= 1
        self.verify_size(value, expr)
        return value

    def number(self, expr: s.Expr, scope: Scope = TOP) -> Term:
        value = self.value(expr, scope)
        if not isinstance(value, Term):
            raise mismatch(value, expr, "a number")
        return value

    def truth(self, expr: s.Expr, scope: Scope = TOP) -> Truth:
        return self.as_truth(self.value(expr, scope), expr)

    @staticmethod
    def as_truth(value: Value, expr: s.Expr) -> Truth:
        if isinstance(value, Formula) or (isinstance(value, Term) and value.type == "bool"):
            return value
        raise mismatch(value, expr, "true or false")

    def condition(self, expr: s.Expr, context: Context, scope: Scope = TOP, certain: bool = True) -> Term:
        truth = self.truth(expr, scope)
        if isinstance(truth, Formula):
            raise misplaced(truth, expr.span)
        return self.finished(truth, expr, context, certain)

    def finished(self, term: Term, node: s.Node, context: Context, certain: bool = True) -> Term:
        """A term on its way into the program. `certain` says that nothing keeps it from being evaluated."""
        verify_fits(term, context, node.span)
        if context is not WHERE:
            self.verify_agent(term.expr, node.span)
        if certain and term.broken:
            raise SpecError(term.broken)
        self._written += term.size
        UNROLLED.verify(self._written, "the spec", node.span, _SHORTEN)
        return term

    def verify_agent(self, root: object, span: Span) -> None:
        if "grid" in self.settings and not self.has_agent and reads_position(root):
            hint = "name a cell, as in `lava(robot)` or `column(robot)`; or add `start at`, which brings the agent"
            raise fault("this reads the built-in agent's position, but the spec has no `start at`", span, hint)

    def constant(self, expr: s.Expr, role: str, scope: Scope = TOP) -> Fraction:
        term = self.number(expr, scope)
        if term.type == "bool":
            raise fault(f"{role} must be a number, not a truth value", expr.span, "write a number")
        return Fraction(known(term, expr, role))

    def whole(self, expr: s.Expr, role: str, scope: Scope = TOP, least: int = -LARGEST_WHOLE - 1) -> int:
        number = self.constant(expr, role, scope)
        if number.denominator != 1:
            hint = "divide with `//`, or round with `floor` or `ceil`"
            raise fault(f"{role} must be a whole number, not {show(number)}", expr.span, hint)
        if not -LARGEST_WHOLE - 1 <= number <= LARGEST_WHOLE:
            raise fault(f"{role} does not fit in 64 bits: {show(number)}", expr.span, "keep it within 9.2e18")
        if number < least:
            raise fault(f"{role} must be at least {least}, not {number}", expr.span, f"write {least} or more")
        return int(number)

    def text(self, expr: s.Expr, role: str) -> Symbol:
        value = self.value(expr)
        if not isinstance(value, Symbol) or value.text is None:
            raise fault(f"{role} must be text, not {describe(value)}", expr.span, 'write it "in quotes"')
        return value

    def locate(self, expr: s.Expr, role: str) -> Path:
        """A file's path: from the file in which the text is written, or else the one that uses it."""
        symbol = self.text(expr, role)
        written, sources = symbol.position.expr.span, self.module.sources
        folders = [expr.extent.source.folder]
        if written and written.file in sources:
            folders.insert(0, sources[written.file].folder)
        else:  # it came from the command line or from Python
            folders = [next(iter(sources.values())).folder, *folders, Path()]
        paths = [folder / (symbol.text or "") for folder in folders]
        return next(filter(self.files.has, paths), paths[0])


def reads_position(root: object) -> bool:
    return any(isinstance(node, ir.Read) and node.variable.name in ("x", "y") for node in walk(root))


@dataclass(frozen=True)
class BlockBuilder:
    """Collects the IR of one block."""

    grounder: Grounder
    context: Context
    out: list[ir.Statement]
    certain: bool = True  # no guard or condition stands before it
    live: bool = True  # no condition before it is constantly false

    def under(self, condition: Term) -> Self:
        live = self.live and condition.constant is not False
        return replace(self, out=[], certain=self.certain and condition.constant is True, live=live)

    def write_if(
        self, condition: Term, then: BlockBuilder, otherwise: BlockBuilder | None = None, node: s.Node | None = None
    ) -> None:
        arms = then.out, otherwise.out if otherwise else []
        if condition.constant is not None:
            self.out.extend(arms[0] if condition.constant else arms[1])
        elif arms[0] or arms[1]:
            self.out.append(ir.If(condition.expr, tuple(arms[0]), tuple(arms[1]), span=node.span if node else None))

    def keep(self, term: Term) -> Term:
        """The term's value as of now."""
        if term.constant is not None or isinstance(term.expr, ir.Local):
            return term
        local = self.grounder.new_local(term)
        self.out.append(ir.Let(cast("ir.Local", local.expr), term.expr, span=term.expr.span))
        return local

    def finished(self, term: Term, node: s.Node) -> Term:
        return self.grounder.finished(term, node, self.context, self.certain)


def known(term: Term, expr: s.Expr, role: str) -> bool | int | Fraction:
    if term.broken:
        raise SpecError(term.broken)
    if term.constant is None:
        hint = "use only numbers, params and what is computed from them"
        raise fault(f"{role} must be a constant, but {why_not_constant(term)}", expr.span, hint)
    return term.constant


def mismatch(value: Value, expr: s.Node, wanted: str) -> SpecError:
    """For what the types left unknown."""
    if isinstance(value, Formula):
        return misplaced(value, expr.span)
    return types.mismatch(kind_of(value), describe(value), expr, wanted)

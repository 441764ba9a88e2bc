"""The state that checking shares: the names of a spec, their values as they are worked out, and the faults found.

Statements come in any order, so each name is worked out when it is first needed, once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import count
from typing import Any, Self, TypeVar, cast

from mdplang.diagnostics import Diagnostic, LimitError, Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.files import Files
from mdplang.language.ground.contexts import Context, verify_fits, why_not_constant
from mdplang.language.ground.formulas import Truth, misplaced
from mdplang.language.ground.terms import LARGEST_WHOLE, Term, made_of, read
from mdplang.language.ground.values import TOP, Formula, Items, Scope, Sublist, Symbol, Value, describe
from mdplang.language.limits import SHALLOW, SLOTS, UNROLLED, verify_depth
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import Module
from mdplang.variables import Variable

Definition = s.Param | s.Let | s.Function | s.Var | s.Place | s.Members
Evaluator = Callable[["Grounder", s.Expr, Scope], Value]
T = TypeVar("T")
U = TypeVar("U")

_SHORTEN = "shorten the loops, or keep a part that is used many times in a block's `let`"


class Grounder:
    def __init__(self, module: Module, files: Files, replaced: Mapping[str, Any], evaluate: Evaluator) -> None:
        """`evaluate` gives an expression its value. It is handed in, because it builds on everything here."""
        self.module, self.files, self.replaced, self._evaluate = module, files, replaced, evaluate
        self.statements = module.in_force()
        self.errors: dict[Diagnostic, None] = {}  # these two are ordered sets
        self.warnings: dict[Diagnostic, None] = {}
        self.settings: dict[str, s.Setting] = {}
        self.names: dict[str, Definition] = {}
        self.actions: dict[str, s.Action] = {}
        self.variables: list[Variable] = []
        self.adopted: dict[str, Value] = {}
        self.adopted_actions: list[str] = []
        self.payments: dict[s.Node, int] = {}
        paid_into = dict.fromkeys(_accounts(tuple(self.statements)))
        self.accounts, self.has_rewards = [name for name in paid_into if name], None in paid_into
        self._done: dict[Hashable, Any] = {}
        self._under_way: dict[Hashable, s.Name] = {}
        self._locals = count()
        self._depth, self._spent, self._written, self._budget = 0, 0, 0, UNROLLED.value
        self._declare()

    def _declare(self) -> None:
        first_named: dict[str, s.Name] = {}
        for statement in self.statements:
            with self.noting_faults():
                if isinstance(statement, s.Setting):
                    first = self.settings.setdefault(statement.kind, statement)
                    if first is not statement:
                        same_file = first.extent.source is statement.extent.source
                        hint = "keep one of them" if same_file else "set it in the importing file, which replaces both"
                        raise defined_twice(f"`{statement.kind}` is set", statement, first, hint)
                if isinstance(statement, s.Action):
                    name, other = statement.name, self.actions.setdefault(statement.name.name, statement)
                    if other is not statement:
                        self.errors |= dict.fromkeys(
                            defined_twice(f"the action `{name.name}` is defined", name, other.name).diagnostics
                        )
                for name, definition in definitions(statement):
                    earlier = self.names.setdefault(name.name, definition)
                    first_named.setdefault(name.name, name)
                    if earlier is not definition and not may_share_a_name(earlier, definition):
                        raise defined_twice(f"`{name.name}` is defined", name, first_named[name.name])
        for axis in ("x", "y"):
            if "grid" in self.settings and axis in self.names:
                del self.names[axis]
                hint = "choose another name; the grid declares `x` and `y`"
                error = defined_twice(f"`{axis}` is defined", first_named[axis], self.settings["grid"], hint)
                self.errors |= dict.fromkeys(error.diagnostics)

    def adopt_names(self, program: ir.Program) -> None:
        """Take the names of a model that came as arrays."""
        self.adopted = {variable.name: read(variable) for variable in program.variables}
        self.adopted |= {name: made_of(expr, []) for name, expr in program.labels.items()}
        self.accounts = list(program.accounts)
        self.adopted_actions = [action.name for action in program.actions]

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

    # Limits

    def spend(self, operations: int, span: Span) -> None:
        self._spent += operations
        if self._spent > self._budget:
            raise UNROLLED.error("the spec", span, _SHORTEN)

    def verify_depth(self, depth: int, node: s.Node) -> None:
        if depth > SHALLOW:
            verify_depth(depth, node.span)

    def verify_size(self, value: Value, expr: s.Expr) -> None:
        sized = value.position if isinstance(value, Symbol) else value.outer if isinstance(value, Sublist) else value
        if sized.size > self._budget:
            raise UNROLLED.error("this expression", expr.span, _SHORTEN)
        self.verify_depth(sized.depth, expr)

    def passes(self, bounds: s.Range, scope: Scope) -> range:
        low, high = (self.whole(end, "the end of a loop's range", scope) for end in (bounds.low, bounds.high))
        self.spend(max(0, high - low + 1), bounds.span)
        return range(low, high + 1)

    # Names

    def is_place(self, word: str) -> bool:
        return isinstance(self.names.get(word), s.Place) or (word == "start" and "grid" in self.settings)

    def place(self, variable: Variable) -> Variable:
        """Give it the next slots. A grid's `x` and `y` take the first two."""
        slot = self.variables[-1].slots.stop if self.variables else 2 * ("grid" in self.settings)
        SLOTS.verify(slot + len(variable.initial), "the spec", variable.span)
        self.variables.append(replace(variable, slot=slot))
        return self.variables[-1]

    def new_local(self, like: Term) -> Term:
        return Term(ir.Local(like.type, next(self._locals)), low=like.low, high=like.high)

    # Expressions, by the kind of value that is wanted

    def value(self, expr: s.Expr, scope: Scope = TOP) -> Value:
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
        if certain and term.broken:
            raise SpecError(term.broken)
        self._written += term.size
        UNROLLED.verify(self._written, "the spec", node.span, _SHORTEN)
        return term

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


def _accounts(block: tuple[s.Node, ...]) -> Iterator[str | None]:
    """What each line pays into. None is the reward."""
    for line in block:
        match line:
            case s.Pay(account):
                yield account.name if account else None
            case s.Place() if line.option("reward"):
                yield None
            case s.Action(body=body) | s.Hook(body=body) | s.Loop(body=body):
                yield from _accounts(body)
            case s.Branch():
                yield from _accounts(line.then + line.otherwise)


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


def defined_twice(what: str, second: s.Node, first: s.Node, hint: str = "rename one of them") -> SpecError:
    return SpecError(Diagnostic(f"{what} twice", second.span, hint, related=(first.span,)))


def verify_distinct(names: Sequence[s.Name]) -> None:
    seen: dict[str, s.Name] = {}
    for name in names:
        if seen.setdefault(name.name, name) is not name:
            raise defined_twice(f"`{name.name}` is listed", name, seen[name.name], "rename or remove one of them")


def definitions(statement: s.Statement) -> Iterator[tuple[s.Name, Definition]]:
    domains = []
    match statement:
        case s.Param() | s.Let() | s.Function() | s.Place(kind="goal" | "region" | "flag" | "rock"):
            yield statement.name, statement
        case s.Var():
            yield statement.name, statement
            domains = [statement.domain]
        case s.Action():
            domains = [domain for _, domain in statement.arguments]
    for domain in domains:
        if isinstance(domain, s.Members):
            yield from ((member, domain) for member in domain.names)


def may_share_a_name(first: Definition, second: Definition) -> bool:
    """Enumerations may have members in common, and a region may take several lines."""
    if isinstance(first, s.Place) and isinstance(second, s.Place):
        return {first.kind, second.kind} <= {"goal", "region"}
    return isinstance(first, s.Members) and isinstance(second, s.Members)


def known(term: Term, expr: s.Expr, role: str) -> bool | int | Fraction:
    if term.broken:
        raise SpecError(term.broken)
    if term.constant is None:
        hint = "use only numbers, params and what is computed from them"
        raise fault(f"{role} must be a constant, but {why_not_constant(term)}", expr.span, hint)
    return term.constant


def mismatch(value: Value, expr: s.Expr, wanted: str) -> SpecError:
    if isinstance(value, Formula):
        return misplaced(value, expr.span)
    text = expr.text if len(expr.text) <= 40 else f"{expr.text[:37]}..."
    hint = f"a number is never a truth value; compare it, as in `{text} > 0`"
    if isinstance(value, Items | Sublist):
        hint = f"pick one element, as in `{text}[i]`"
    elif isinstance(value, Symbol):
        hint = "text and members of enumerations can only be compared, with `==` or `!=`"
    return fault(f"expected {wanted}, but `{text}` is {describe(value)}", expr.span, hint)

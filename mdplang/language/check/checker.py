"""The state that checking shares: the names of a spec, their values as they are worked out, and the faults found.

Statements come in any order, so each name is worked out when it is first needed, once.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from fractions import Fraction
from itertools import count
from typing import TYPE_CHECKING, Any, TypeVar

from mdplang.diagnostics import Diagnostic, LimitError, Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.check import formulas, names, params
from mdplang.language.check.actions import Actions
from mdplang.language.check.expressions import value_of
from mdplang.language.check.kinds import known, mismatch
from mdplang.language.check.lists import variable_value
from mdplang.language.check.purposes import Purpose, verify_fits
from mdplang.language.check.terms import LARGEST_WHOLE, Term, made_of, read
from mdplang.language.check.values import TOP, Formula, Row, Scope, Symbol, Value, describe
from mdplang.language.check.variables import Variables
from mdplang.language.files import Files
from mdplang.language.limits import SHALLOW, UNROLLED, verify_depth
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import Module

if TYPE_CHECKING:
    from mdplang.language.grid.world import World

T = TypeVar("T")
U = TypeVar("U")

_SHORTEN = "shorten the loops, or keep a part that is used many times in a block's `let`"


class Checker:
    def __init__(self, module: Module, files: Files, replaced: Mapping[str, Any]) -> None:
        self.module, self.files = module, files
        self.statements = module.in_force()
        self.errors: dict[Diagnostic, None] = {}  # these two are ordered sets
        self.warnings: dict[Diagnostic, None] = {}
        self.settings: dict[str, s.Setting] = {}
        self.names: dict[str, names.Definition] = {}
        self.adopted: dict[str, Value] = {}
        self.payments: dict[s.Node, int] = {}
        paid_into = dict.fromkeys(_accounts(tuple(self.statements)))
        self.accounts, self.has_rewards = [name for name in paid_into if name], None in paid_into
        self._done: dict[Hashable, Any] = {}
        self._under_way: dict[Hashable, s.Name] = {}
        self._locals = count()
        self._depth, self._spent, self._written, self._budget = 0, 0, 0, UNROLLED.value
        self._declare()
        self.replaced = params.replacements(self, replaced)
        self.variables = Variables(self)
        self.actions = Actions(self)

    def _declare(self) -> None:
        first_named: dict[str, s.Name] = {}
        for statement in self.statements:
            with self.noting_faults():
                if isinstance(statement, s.Setting):
                    first = self.settings.setdefault(statement.kind, statement)
                    if first is not statement:
                        same_file = first.extent.source is statement.extent.source
                        hint = "keep one of them" if same_file else "set it in the importing file, which replaces both"
                        raise names.defined_twice(f"`{statement.kind}` is set", statement, first, hint)
                for name, definition in names.definitions(statement):
                    earlier = self.names.setdefault(name.name, definition)
                    first_named.setdefault(name.name, name)
                    if earlier is not definition and not names.may_share_a_name(earlier, definition):
                        raise names.defined_twice(f"`{name.name}` is defined", name, first_named[name.name])
        for axis in ("x", "y"):
            if "grid" in self.settings and axis in self.names:
                del self.names[axis]
                hint = "choose another name; the grid declares `x` and `y`"
                error = names.defined_twice(f"`{axis}` is defined", first_named[axis], self.settings["grid"], hint)
                self.errors |= dict.fromkeys(error.diagnostics)

    def adopt_names(self, program: ir.Program) -> None:
        """Take the names of a model that came as arrays."""
        self.adopted = {variable.name: read(variable) for variable in program.variables}
        self.adopted |= {name: made_of(expr, []) for name, expr in program.labels.items()}
        self.accounts = list(program.accounts)
        self.actions.adopt(program.actions)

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
        sized = value.position if isinstance(value, Symbol) else value.outer if isinstance(value, Row) else value
        if sized.size > self._budget:
            raise UNROLLED.error("this expression", expr.span, _SHORTEN)
        self.verify_depth(sized.depth, expr)

    def passes(self, bounds: s.Range, scope: Scope) -> range:
        low, high = (self.whole(end, "the end of a loop's range", scope) for end in (bounds.low, bounds.high))
        self.spend(max(0, high - low + 1), bounds.span)
        return range(low, high + 1)

    # Names

    def named(self, name: s.Name, scope: Scope) -> Value:
        word = name.name
        if word in scope.locals or word in self.adopted:
            local = scope.locals[word] if word in scope.locals else self.adopted[word]
            if isinstance(local, SpecError):
                raise local
            return local
        match self.names.get(word):
            case s.Param() as param:
                return self.once(param, name, lambda: params.param_value(self, param))
            case s.Let() as let:
                return self.once((let, scope.bare), name, lambda: self.value(let.value, Scope(bare=scope.bare)))
            case s.Var() as line:
                variable = self.variables.declared(line, name)
                if variable.first_index is None:
                    return variable_value(variable, span=name.span)
                return self.once(variable, name, lambda: variable_value(variable))
            case s.Members():
                return Symbol.of(word, name.span)
            case s.Function(parameters=parameters):
                usage = f"{word}({', '.join(parameter.name for parameter in parameters)})"
                raise fault(f"`{word}` needs its arguments", name.span, f"write `{usage}`")
            case None if word == "ended":
                return made_of(ir.Doing(frozenset({ir.NO_ACTION}), span=name.span), [])
            case None if word not in names.GRID_NAMES or "grid" not in self.settings:
                raise names.unknown_name(self, name, list(scope.locals))
        return self.world(name).named(name, scope.bare)

    def verify_names(self, node: object, bound: set[str]) -> None:
        names.verify_names(self, node, bound)

    def is_place(self, word: str) -> bool:
        return isinstance(self.names.get(word), s.Place) or (word == "start" and "grid" in self.settings)

    def world(self, needed_by: s.Name) -> World:
        if "grid" not in self.settings:
            raise fault(f"`{needed_by.name}` needs a grid", needed_by.span, "add a line such as `grid 8 x 5`")
        from mdplang.language.grid.world import World  # which loads NumPy

        return self.once("grid", needed_by, lambda: World(self, self.settings["grid"]))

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
            value = value_of(self, expr, scope)
        finally:
            self._depth -= 1
        self.verify_size(value, expr)
        return value

    def number(self, expr: s.Expr, scope: Scope = TOP) -> Term:
        value = self.value(expr, scope)
        if not isinstance(value, Term):
            raise mismatch(value, expr, "a number")
        return value

    def truth(self, expr: s.Expr, scope: Scope = TOP) -> formulas.Truth:
        return self.as_truth(self.value(expr, scope), expr)

    @staticmethod
    def as_truth(value: Value, expr: s.Expr) -> formulas.Truth:
        if isinstance(value, Formula) or (isinstance(value, Term) and value.type == "bool"):
            return value
        raise mismatch(value, expr, "true or false")

    def condition(self, expr: s.Expr, purpose: Purpose, scope: Scope = TOP, certain: bool = True) -> Term:
        truth = self.truth(expr, scope)
        if isinstance(truth, Formula):
            raise formulas.misplaced(truth, expr.span)
        return self.finished(truth, expr, purpose, certain)

    def finished(self, term: Term, node: s.Node, purpose: Purpose, certain: bool = True) -> Term:
        """A term on its way into the program. `certain` says that nothing keeps it from being evaluated."""
        verify_fits(term, purpose, node.span)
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

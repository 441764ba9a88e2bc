"""State variables, and the domains of variables and arguments."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from mdplang.diagnostics import fault
from mdplang.language.check.kinds import known, mismatch
from mdplang.language.check.names import verify_distinct
from mdplang.language.check.terms import Term
from mdplang.language.check.values import Items, Symbol, Value, show_members, verify_members
from mdplang.language.limits import SLOTS
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.variables import Variable

if TYPE_CHECKING:
    from mdplang.language.check.checker import Checker


def over_domain(checker: Checker, name: s.Name, domain: s.Domain) -> Variable:
    """A variable that has no slots yet."""
    match domain:
        case s.Range():
            low, high = _ends(checker, domain, f"the range of `{name.name}`")
            return Variable(name.name, "int", low, high, 0, (), span=name.span)
        case s.Members(names):
            verify_distinct(names)
            members = tuple(member.name for member in names)
            return Variable(name.name, "enum", 0, len(members) - 1, 0, (), members=members, span=name.span)
        case s.Name("bool"):
            return Variable(name.name, "bool", 0, 1, 0, (), span=name.span)
    hint = "write a range such as `0..9`, `bool`, or an enumeration such as `{low, high}`"
    raise fault(f"`{domain.text}` does not say which values `{name.name}` can have", domain.span, hint)


def _ends(checker: Checker, bounds: s.Range, role: str) -> tuple[int, int]:
    low, high = (checker.whole(end, f"an end of {role}") for end in (bounds.low, bounds.high))
    if low > high:
        raise fault(f"{role} is empty: {low}..{high}", bounds.span, "put the smaller end first")
    return low, high


def storable(variable: Variable, value: Value, expr: s.Expr) -> Term:
    """The number that stands for a value in one of the variable's slots."""
    if variable.kind == "enum":
        if not isinstance(value, Symbol):
            message = (
                f"`{variable.name}` holds one of {show_members(variable.members)}, which `{expr.text[:40]}` is not"
            )
            raise fault(message, expr.span, "use one of those names")
        verify_members(value, variable.members, expr.span)
        return value.among(variable.members)
    if not isinstance(value, Term) or (variable.kind == "bool" and value.type != "bool"):
        raise mismatch(
            value, expr, f"{'true or false' if variable.kind == 'bool' else 'a number'} for `{variable.name}`"
        )
    return value


def for_each_slot(variable: Variable, length: int, value: Value, expr: s.Expr) -> list[Term]:
    """An array takes a list, or one value for all its elements."""
    if variable.first_index is None or not isinstance(value, Items):
        return [storable(variable, value, expr)] * length
    if len(value.items) != length:
        message = f"`{variable.name}` has {length} elements, but this list has {len(value.items)}"
        raise fault(message, expr.span, "a range includes both its ends")
    return [storable(variable, item, expr) for item in value.items]


class Variables:
    """Hands out the slots. A grid's `x` and `y` take the first two."""

    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._next_slot = 2 * ("grid" in checker.settings)
        self.placed: list[Variable] = []

    def place(self, variable: Variable) -> Variable:
        SLOTS.verify(self._next_slot + len(variable.initial), "the spec", variable.span)
        self.placed.append(replace(variable, slot=self._next_slot))
        self._next_slot += len(variable.initial)
        return self.placed[-1]

    def declared(self, line: s.Var, needed_by: s.Name) -> Variable:
        return self._checker.once(line, needed_by, lambda: self._declare(line))

    def _declare(self, line: s.Var) -> Variable:
        checker, length = self._checker, 1
        variable = over_domain(checker, line.name, line.domain)
        if line.indices:
            first, last = _ends(checker, line.indices, f"the indices of `{variable.name}`")
            variable, length = replace(variable, first_index=first), last - first + 1
            SLOTS.verify(length, f"`{variable.name}`", line.indices.span)
        terms = for_each_slot(variable, length, checker.value(line.initial), line.initial)
        return self.place(replace(variable, initial=tuple(_initial(variable, term, line.initial) for term in terms)))


def _initial(variable: Variable, term: Term, expr: s.Expr) -> int:
    if term.random:
        raise fault("an initial value cannot be random", expr.span, "draw it in a `start { ... }` block")
    number = known(term, expr, "an initial value")
    subject = f"`{variable.name}` starts at {show(number)}"
    if term.type == "bool" and variable.kind != "bool":
        raise fault(f"`{variable.name}` holds numbers, not truth values", expr.span, "declare it as `bool`")
    if number % 1:
        raise fault(f"{subject}, which is not a whole number", expr.span, "variables hold whole numbers; scale it up")
    if not variable.low <= number <= variable.high:
        hint = "start it within the range, or widen the range"
        raise fault(f"{subject}, outside {variable.low}..{variable.high}", expr.span, hint)
    return int(number)

"""The list of a spec's actions, and `do(...)`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import TYPE_CHECKING

from mdplang.diagnostics import Span, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.check.names import defined_twice, verify_distinct
from mdplang.language.check.terms import FALSE, Binder, Term, apply, connect, constant, made_of
from mdplang.language.check.values import Scope
from mdplang.language.check.variables import over_domain, storable
from mdplang.language.grid.directions import listed_moves
from mdplang.language.limits import ACTIONS
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.variables import Variable, show_value

if TYPE_CHECKING:
    from mdplang.language.check.checker import Checker


@dataclass(frozen=True)
class Family:
    """The actions that share a name: one for each combination of arguments, the last changing fastest."""

    name: str
    first: int
    line: s.Action | None = None  # None for a built-in move, and for a Markov chain's `step`
    domains: tuple[Variable, ...] = ()

    @property
    def size(self) -> int:
        return math.prod(domain.high - domain.low + 1 for domain in self.domains)

    def combinations(self) -> list[tuple[int, ...]]:
        return list(product(*(range(domain.low, domain.high + 1) for domain in self.domains)))

    def full_name(self, arguments: Sequence[int]) -> str:
        shown = [show_value(domain.decode(each)) for domain, each in zip(self.domains, arguments, strict=True)]
        return f"{self.name}({','.join(shown)})" if shown else self.name


class Actions:
    def __init__(self, checker: Checker) -> None:
        self._checker = checker
        self._adopted: dict[str, Family] = {}
        self.declared: dict[str, s.Action] = {}
        for line in checker.lines(s.Action):
            with checker.noting_faults():
                first = self.declared.setdefault(line.name.name, line)
                if first is not line:
                    raise defined_twice(f"the action `{line.name.name}` is defined", line.name, first.name)

    def adopt(self, actions: Sequence[ir.Action]) -> None:
        self._adopted = {action.name: Family(action.name, number) for number, action in enumerate(actions)}

    def families(self, needed_by: s.Name) -> dict[str, Family]:
        return self._adopted or self._checker.once("actions", needed_by, self._list)

    def _list(self) -> dict[str, Family]:
        """In the order written. The moves come where `moves` stands, or else first."""
        checker = self._checker
        moves, moves_line = listed_moves(checker), checker.settings.get("moves")
        names = [] if moves_line else list(moves)
        for statement in checker.statements:
            if statement is moves_line:
                names += moves
            elif isinstance(statement, s.Action) and statement.name.name not in moves:
                names.append(statement.name.name)
        families, count = {}, 0
        for name in dict.fromkeys(names or ["step"]):
            line = self.declared.get(name)
            arguments = line.arguments if line else ()
            verify_distinct([argument for argument, _ in arguments])
            families[name] = Family(name, count, line, tuple(over_domain(checker, *each) for each in arguments))
            count += families[name].size
            ACTIONS.verify(count, "the spec", line.name.span if line else None, "split one choice into several steps")
        return families

    def doing(self, expr: s.Expr, scope: Scope, span: Span) -> Term:
        name = expr.function if isinstance(expr, s.Call) else expr
        if not isinstance(name, s.Name):  # the actions of a model from arrays may have any names
            name = s.Name(str(expr.value) if isinstance(expr, s.Literal) else expr.text, extent=expr.extent)
        families = self.families(name)
        family = families.get(expr.text.replace(" ", "")) if self._adopted else None
        if family or not isinstance(expr, s.Call):
            expr = name
        family = family or families.get(name.name)
        if family is None:
            hint = did_you_mean(name.name, families) or f"the actions are {', '.join(list(families)[:12])}"
            raise fault(f"unknown action `{name.name}`", name.span, hint)
        if not isinstance(expr, s.Call):
            return _one_of(range(family.first, family.first + family.size), span)
        if len(expr.arguments) != len(family.domains):
            usage = f"({', '.join(domain.name for domain in family.domains)})" * bool(family.domains)
            message = f"the action `{family.name}` has {len(family.domains)} arguments, not {len(expr.arguments)}"
            raise fault(message, expr.span, f"write `do({family.name}{usage})`")
        given = [self._argument(*pair, scope) for pair in zip(family.domains, expr.arguments, strict=True)]
        return self._matching(family, given, span)

    def _argument(self, domain: Variable, expr: s.Expr, scope: Scope) -> Term:
        term = storable(domain, self._checker.value(expr, scope), expr)
        number = term.constant
        # One that is computed from a counter may run past the end, and then matches nothing.
        if number is not None and not scope.locals and (number % 1 or not domain.low <= number <= domain.high):
            message = f"the argument `{domain.name}` is never {show(number)}"
            raise fault(message, expr.span, f"its range is {domain.low}..{domain.high}")
        return term

    def _matching(self, family: Family, given: list[Term], span: Span) -> Term:
        binder = Binder(self._checker.new_local)
        given = [binder.once(term) for term in given]
        options = []
        for term, domain in zip(given, family.domains, strict=True):
            values = range(domain.low, domain.high + 1)
            known = term.constant
            options.append(values if known is None else [int(known)] * (known % 1 == 0 and int(known) in values))
        self._checker.spend(math.prod(map(len, options)), span)
        cases = []
        for arguments in product(*options):
            offset = 0
            for argument, domain in zip(arguments, family.domains, strict=True):
                offset = offset * (domain.high - domain.low + 1) + argument - domain.low
            same = [apply("==", [term, constant(each)], span) for term, each in zip(given, arguments, strict=True)]
            cases.append(connect("and", [_one_of([family.first + offset], span), *same], span))
        return binder.around(connect("or", cases or [FALSE], span))


def _one_of(actions: Sequence[int], span: Span) -> Term:
    return made_of(ir.Doing(frozenset(actions), span=span), [])

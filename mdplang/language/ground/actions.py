"""The list of a spec's actions, the built-in moves among them, and `do(...)`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

from mdplang.diagnostics import Span, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.ground.declarations import over_domain, storable
from mdplang.language.ground.grounder import Grounder, verify_distinct
from mdplang.language.ground.terms import FALSE, Binder, Term, apply, connect, constant, made_of
from mdplang.language.ground.values import Scope
from mdplang.language.limits import ACTIONS
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.variables import Variable, show_value

DIRECTIONS = {
    "up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0),
    "up_left": (-1, -1), "up_right": (1, -1), "down_left": (-1, 1), "down_right": (1, 1), "stay": (0, 0),
}  # fmt: skip

_USAGE = "write `moves 4`, `moves 8`, `moves none`, or a list such as `moves up, left, stay`"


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


def action_families(grounder: Grounder, needed_by: s.Name) -> dict[str, Family]:
    return grounder.once("actions", needed_by, lambda: _list(grounder))


def _list(grounder: Grounder) -> dict[str, Family]:
    """In the order written. The moves come where `moves` stands, or else first."""
    if grounder.adopted_actions:
        return {name: Family(name, number) for number, name in enumerate(grounder.adopted_actions)}
    moves, moves_line = listed_moves(grounder), grounder.settings.get("moves")
    names = [] if moves_line else list(moves)
    for statement in grounder.statements:
        if statement is moves_line:
            names += moves
        elif isinstance(statement, s.Action) and statement.name.name not in moves:
            names.append(statement.name.name)
    families, count = {}, 0
    for name in dict.fromkeys(names or ["step"]):
        line = grounder.actions.get(name)
        arguments = line.arguments if line else ()
        verify_distinct([argument for argument, _ in arguments])
        families[name] = Family(name, count, line, tuple(over_domain(grounder, *each) for each in arguments))
        count += families[name].size
        ACTIONS.verify(count, "the spec", line.name.span if line else None, "split one choice into several steps")
    return families


def doing(grounder: Grounder, expr: s.Expr, scope: Scope, span: Span) -> Term:
    name = expr.function if isinstance(expr, s.Call) else expr
    if not isinstance(name, s.Name):  # the actions of a model from arrays may have any names
        name = s.Name(str(expr.value) if isinstance(expr, s.Literal) else expr.text, extent=expr.extent)
    families = action_families(grounder, name)
    family = families.get(expr.text.replace(" ", "")) if grounder.adopted_actions else None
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
    given = [_argument(grounder, *pair, scope) for pair in zip(family.domains, expr.arguments, strict=True)]
    return _matching(grounder, family, given, span)


def _argument(grounder: Grounder, domain: Variable, expr: s.Expr, scope: Scope) -> Term:
    term = storable(domain, grounder.value(expr, scope), expr)
    number = term.constant
    # One that is computed from a counter may run past the end, and then matches nothing.
    if number is not None and not scope.locals and (number % 1 or not domain.low <= number <= domain.high):
        message = f"the argument `{domain.name}` is never {show(number)}"
        raise fault(message, expr.span, f"its range is {domain.low}..{domain.high}")
    return term


def _matching(grounder: Grounder, family: Family, given: list[Term], span: Span) -> Term:
    binder = Binder(grounder.new_local)
    given = [binder.once(term) for term in given]
    options = []
    for term, domain in zip(given, family.domains, strict=True):
        values = range(domain.low, domain.high + 1)
        known = term.constant
        options.append(values if known is None else [int(known)] * (known % 1 == 0 and int(known) in values))
    grounder.spend(math.prod(map(len, options)), span)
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


def listed_moves(grounder: Grounder) -> list[str]:
    line = grounder.settings.get("moves")
    if line is None or "grid" not in grounder.settings:
        return list(DIRECTIONS)[:4] * ("grid" in grounder.settings)
    if [value.text for value in line.values] == ["none"]:
        return []
    moves: list[str] = []
    for value in line.values:
        for move in _moves_in(grounder, value):
            if move in moves:
                raise fault(f"the move `{move}` is listed twice", value.span, "remove one of them")
            moves.append(move)
    return moves


def _moves_in(grounder: Grounder, value: s.Expr) -> list[str]:
    if isinstance(value, s.Name) and (value.name in DIRECTIONS or value.name not in grounder.names):
        return [direction(value)]
    count = grounder.whole(value, "the number of moves")
    if count not in (4, 8):
        raise fault(f"there is no set of {count} moves", value.span, _USAGE)
    return list(DIRECTIONS)[:count]


def direction(name: s.Name) -> str:
    if name.name not in DIRECTIONS:
        hint = did_you_mean(name.name, DIRECTIONS) or f"the directions are {', '.join(DIRECTIONS)}"
        raise fault(f"unknown direction `{name.name}`", name.span, hint)
    return name.name

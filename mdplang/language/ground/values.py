"""What an expression can stand for while it is checked. Only terms and formulas reach the IR."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import cached_property
from typing import Any, cast

from mdplang.diagnostics import Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.ground.terms import (
    LARGEST_FLOAT,
    Term,
    apply,
    choose,
    connect,
    constant,
    is_within,
    look_up,
    table_of,
    widest,
)
from mdplang.language.types.model import DESCRIPTIONS
from mdplang.variables import LARGEST_WHOLE, Domain, Variable, compact

_FAR = 2**30  # cells off the map are told apart up to this distance


@dataclass(frozen=True, eq=False)
class Symbol:
    """A member of an enumeration, or a string: a position among the names that it may have."""

    position: Term
    members: tuple[str, ...]
    spelled: frozenset[str] = frozenset()  # the members that were written out, not read from a variable
    type_members: tuple[str, ...] = ()  # if it is a counter: all that it runs through

    @staticmethod
    def of(text: str, span: Span | None = None) -> Symbol:
        return Symbol(constant(0, span), (text,), frozenset([text]))

    @property
    def text(self) -> str | None:
        return None if self.position.constant is None else self.members[int(self.position.constant)]

    def among(self, members: tuple[str, ...]) -> Term:
        """Its position among other names, or -1."""
        if members[: len(self.members)] == self.members:
            return self.position
        if self.text is not None:
            return constant(members.index(self.text) if self.text in members else -1)
        positions = {member: position for position, member in enumerate(members)}
        return look_up(table_of("members", [positions.get(member, -1) for member in self.members]), [self.position])


@dataclass(frozen=True, eq=False)
class Cell:
    """Its number in reading order. Off the map that is negative, and still tells one cell from another."""

    number: Term
    width: int
    height: int
    is_open: bool = False  # it is known to be on the map, and no wall

    @staticmethod
    def at(x: Term, y: Term, width: int, height: int) -> Cell:
        """The coordinates are mentioned several times."""
        inside = connect("and", [is_within(x, 0, width - 1), is_within(y, 0, height - 1)])
        number = apply("floor", [apply("+", [apply("*", [y, constant(width)]), x])])
        if inside.constant is True:
            return Cell(number, width, height)
        across, down = (apply("%", [apply("floor", [each]), constant(_FAR)]) for each in (x, y))
        outside = apply("-", [constant(-1), apply("+", [apply("*", [down, constant(_FAR)]), across])])
        return Cell(choose(inside, number, outside), width, height)


@dataclass(frozen=True, eq=False)
class Items:
    """A list, a mapping, or an array variable or a part of one."""

    items: tuple[Value, ...]
    indices: Domain | None = None  # by default, positions from 0
    is_list: bool = False  # it takes positions from 0 as well as `indices`
    is_mapping: bool = False  # its keys were written out, so their order means nothing
    variable: Variable | None = None
    given: tuple[Term, ...] = ()  # the variable's leading indices

    @property
    def axis(self) -> Domain:
        return self.indices or Domain("int", 0, len(self.items) - 1)

    def holding(self, items: Iterable[Value]) -> Items:
        """With the same indices."""
        return Items(tuple(items), self.indices, self.is_list, self.is_mapping)

    @cached_property
    def size(self) -> int:
        return 1 + sum(item.size if isinstance(item, Items | Term | Formula) else 1 for item in self.items)

    @cached_property
    def depth(self) -> int:
        return 1 + max((item.depth for item in self.items if isinstance(item, Items)), default=0)

    @cached_property
    def leaves(self) -> tuple[tuple[Domain, ...], list[Term]] | None:
        """Its axes and entries, if it is a rectangular block of constants."""
        terms = [item for item in self.items if isinstance(item, Term) and _fits_table(item.expr)]
        if len(terms) == len(self.items):
            return (self.axis,), terms
        rows = [item.leaves for item in self.items if isinstance(item, Items) and item.leaves]
        if len(rows) < len(self.items) or len({shape for shape, _ in rows}) != 1 or self.depth > 30:
            return None
        return (self.axis, *rows[0][0]), [term for _, entries in rows for term in entries]

    @cached_property
    def array(self) -> Any:
        """A table's values, if it is such a block."""
        if not self.leaves:
            return None
        axes, terms = self.leaves
        shape = [axis.size for axis in axes]
        numbers = [term.constant or 0 for term in terms]
        type = "float" if any(abs(number) > LARGEST_WHOLE for number in numbers) else widest(terms)
        return table_of("", list(map(Fraction, numbers)) if type == "float" else numbers, type).values.reshape(shape)


def _fits_table(expr: ir.Expr) -> bool:
    """A table keeps no errors, so it would pass off the stand-in for an underflow as the true number."""
    if not isinstance(expr, ir.Const):
        return False
    size: Any = abs(expr.value)
    return size <= LARGEST_FLOAT and not (expr.error and 0 < size < 2 * expr.error)


@dataclass(frozen=True, eq=False)
class Sublist:
    """A list inside a list, picked by indices that are not known until the run."""

    outer: Items
    indices: tuple[Value, ...]  # positions from 0, if the outer list is a table
    name: str


@dataclass(frozen=True, eq=False)
class Selection:
    """A list whose filter reads the state, so that its length is not known until the run."""

    outer: Items  # all that it may hold. Reading an item that is left out cannot fail
    kept: tuple[Term, ...]  # for each of those; none is random

    @property
    def size(self) -> int:
        return self.outer.size + sum(each.size for each in self.kept)

    @property
    def depth(self) -> int:
        return self.outer.depth


@dataclass(frozen=True, eq=False)
class Formula:
    """Holds at least one temporal operator."""

    node: ir.Formula
    size: int
    depth: int


Value = Term | Symbol | Cell | Items | Sublist | Selection | Formula


@dataclass(frozen=True)
class Scope:
    locals: Mapping[str, Value | SpecError] = field(default_factory=dict)  # a faulty `let` stands for its fault
    bare: bool = False  # in `wall where`: the map has only the walls that were drawn
    in_step: bool = False  # in an action's block or in `every step`

    def plus(self, name: str, value: Value | SpecError) -> Scope:
        return Scope({**self.locals, name: value}, self.bare, self.in_step)


TOP = Scope()


def kind_of(value: Value) -> str:
    """As the types name it."""
    match value:
        case Term():
            return "truth" if value.type == "bool" else "number"
        case Symbol():
            return "member"
        case Cell():
            return "cell"
    return "formula" if isinstance(value, Formula) else "array"


def describe(value: Value) -> str:
    if isinstance(value, Symbol):
        return f'the text "{value.text}"' if value.text is not None else f"one of {show_members(value.members)}"
    return "a list whose filter reads the state" if isinstance(value, Selection) else DESCRIPTIONS[kind_of(value)]


def value_at(domain: Domain, stored: Term) -> Value:
    """What a stored number stands for."""
    match domain.kind:
        case "enum" if stored.constant is not None:
            member = Symbol.of(domain.members[int(stored.constant)], stored.expr.span)
            return replace(member, type_members=domain.members)
        case "enum":
            return Symbol(stored, domain.members)
        case "cell":
            return Cell(stored, domain.width, domain.size // domain.width, is_open=True)
        case "bool" if stored.type != "bool":
            return apply("!=", [stored, constant(0)])
    return stored


def coordinates(value: Value) -> tuple[Term, Term] | None:
    """If it is a list of two numbers, which may stand for a cell."""
    match value:
        case Items((Term() as x, Term() as y), None) if "bool" not in (x.type, y.type) and not (x.random or y.random):
            return x, y
        case Sublist(outer, indices, name) if outer.array is not None and outer.array.shape[len(indices) :] == (2,):
            positions = cast("tuple[Term, ...]", indices)
            if not any(position.random for position in positions):
                x, y = (look_up(ir.Table(name, outer.array), [*positions, constant(axis)]) for axis in (0, 1))
                return x, y
    return None


def as_cell(value: Value, width: int, height: int) -> Cell | None:
    if pair := coordinates(value):
        return Cell.at(*pair, width, height)
    match value:
        case Sublist(outer, indices, name) if outer.leaves and outer.array.shape[len(indices) :] == (2,):
            entries = outer.leaves[1]  # an index is a draw, which one look-up must serve
            cells = (Cell.at(x, y, width, height) for x, y in zip(entries[::2], entries[1::2], strict=True))
            numbers = table_of(name, [cell.number.constant for cell in cells]).values.reshape(outer.array.shape[:-1])
            return Cell(look_up(ir.Table(name, numbers), cast("tuple[Term, ...]", indices)), width, height)
    return value if isinstance(value, Cell) else None


def aligned(items: Items, axis: Domain, name: str, span: Span) -> Sequence[Value]:
    """Its items for these indices: by key for a mapping or an array over members, and otherwise in order."""
    own = items.axis
    if own == axis or not (items.is_mapping or own.kind == axis.kind == "enum"):
        return items.items
    keys, wanted = ([compact(each.decode(stored)) for stored in each.stored] for each in (own, axis))
    odd = sorted(set(keys) ^ set(wanted))
    if items.is_list and not odd:
        message = f"this list runs through {show_members(keys)}, but {name} has them in another order"
        raise fault(message, span, "write a mapping, as in `{m: e for m in T}`, or run through the same type")
    if items.is_list:
        return items.items
    by_key = dict(zip(keys, items.items, strict=True))
    if odd:
        problem = "is not one of its indices" if odd[0] in by_key else "is given no value"
        raise fault(f"for {name}, `{odd[0]}` {problem}", span, f"its indices are {show_members(wanted)}")
    return [by_key[key] for key in wanted]


def side_by_side(left: Items, right: Items, span: Span) -> tuple[Items, Sequence[Value], Sequence[Value]]:
    """The one that says more about its indices, and then the items of each for those. Two lists keep their order."""
    model = min(left, right, key=lambda each: (each.indices is None, each.is_list))
    first, second = (
        each.items if model.is_list else aligned(each, model.axis, "the other side", span) for each in (left, right)
    )
    return model, first, second


def show_members(members: Sequence[str]) -> str:
    return f"{{{', '.join(members[:12])}{', ...' * (len(members) > 12)}}}"


def map_terms(value: Value, change: Callable[[Term], Term]) -> Value:
    """`change` must leave constants as they are."""
    match value:
        case Term():
            return change(value)
        case Symbol():
            position = change(value.position)
            return value if position is value.position else replace(value, position=position)
        case Cell():
            number = change(value.number)
            return value if number is value.number else replace(value, number=number)
        case Items() if not value.leaves:
            items = tuple([map_terms(item, change) for item in value.items])
            same = all(new is old for new, old in zip(items, value.items, strict=True))
            return value if same else value.holding(items)
        case Sublist():
            outer = map_terms(value.outer, change)
            assert isinstance(outer, Items)
            return Sublist(outer, tuple(map_terms(index, change) for index in value.indices), value.name)
        case Selection():
            return Selection(cast("Items", map_terms(value.outer, change)), tuple(map(change, value.kept)))
    return value


def is_random(value: Value) -> bool:
    draws: list[bool] = []
    map_terms(value, lambda term: draws.append(term.random) or term)  # type: ignore[func-returns-value]
    return any(draws)


def merge(alternatives: Sequence[Value], pick: Callable[[list[Term]], Term], span: Span) -> Term | Symbol | Cell:
    """One of several values of the same kind, where `pick` chooses among terms."""
    terms = [value for value in alternatives if isinstance(value, Term)]
    if len(terms) == len(alternatives):
        return pick(terms)
    if example := next((value for value in alternatives if isinstance(value, Cell)), None):
        cells = [cell for value in alternatives if (cell := as_cell(value, example.width, example.height))]
        if len(cells) == len(alternatives):
            return replace(
                example, number=pick([cell.number for cell in cells]), is_open=all(each.is_open for each in cells)
            )
    symbols = [value for value in alternatives if isinstance(value, Symbol)]
    if len(symbols) < len(alternatives):
        kinds = " and ".join(list(dict.fromkeys(map(describe, alternatives)))[:3])
        hint = "make them all numbers, all truth values, all cells, or all members of an enumeration"
        raise fault(f"cannot choose between these during the run: {kinds}", span, hint)
    longest_first = sorted(symbols, key=lambda symbol: -len(symbol.members))
    members = tuple(dict.fromkeys(member for symbol in longest_first for member in symbol.members))
    spelled = frozenset().union(*(symbol.spelled for symbol in symbols))
    type_members = max((symbol.type_members for symbol in symbols), key=len)
    return Symbol(pick([symbol.among(members) for symbol in symbols]), members, spelled, type_members)


def compare_symbols(operator: ir.Operator, left: Symbol, right: Symbol, span: Span) -> Term:
    if left.text is not None:
        left, right = right, left
    for declared, other in ((left, right), (right, left)):
        if declared.spelled != set(declared.members):
            verify_members(other, declared.members, span)
    return apply(operator, [left.position, right.among(left.members)], span)


def verify_members(symbol: Symbol, members: tuple[str, ...], span: Span) -> None:
    """Refuse a symbol that spells out, or can only be, something else. A counter may run through a wider type."""
    known = set(members)
    if not known.isdisjoint(symbol.type_members):
        return
    strangers = [member for member in symbol.members if member not in known]
    spelled = [member for member in strangers if member in symbol.spelled]
    if spelled or len(strangers) == len(symbol.members):
        message = f"`{(spelled or strangers)[0]}` is not one of {show_members(members)}"
        raise fault(message, span, "use one of those, or add it to the enumeration")

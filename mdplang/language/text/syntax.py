"""A spec as it was written. Nothing here is resolved or checked."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

from mdplang.diagnostics import Span
from mdplang.language.text.source import Extent

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def node(cls: type[T]) -> type[T]:
    """Nodes are told apart by identity: the same words on two lines are two statements.

    Only the type checker holds them frozen, since generating that code would slow every start.
    """
    return dataclass(eq=False, repr=False)(cls)


@node
class Node:
    extent: Extent = field(kw_only=True)

    @property
    def span(self) -> Span:
        return self.extent.span

    @property
    def text(self) -> str:
        return self.extent.text


@node
class Word(Node):
    """An operator or a keyword, in its usual spelling."""

    word: str


# Expressions


@node
class Name(Node):
    name: str


@node
class Number(Node):
    digits: str


@node
class Literal(Node):
    value: bool | str


@node
class Group(Node):
    inner: Expr


@node
class ListOf(Node):
    items: tuple[Expr, ...]


@node
class Pair(Node):
    """A cell."""

    x: Expr
    y: Expr


@node
class SetOf(Node):
    items: tuple[Expr, ...]


@node
class Mapping(Node):
    """With a generator, it has one entry, which is repeated."""

    entries: tuple[tuple[Expr, Expr | None], ...]
    generator: Generator = ()


@node
class Index(Node):
    base: Expr
    indices: tuple[Expr, ...]


@node
class Range(Node):
    low: Expr
    high: Expr


@node
class Call(Node):
    function: Name
    arguments: tuple[Expr, ...]


@node
class Clause(Node):
    """`for counter in source`."""

    counter: Name
    source: Range | Expr


@node
class Filter(Node):
    condition: Expr


Generator = tuple[Clause | Filter, ...]


@node
class Comprehension(Node):
    function: Name | None  # None makes a list
    body: Expr
    generator: Generator


@node
class Weighted(Node):
    """With a generator, it has one outcome, which is repeated."""

    function: Name
    outcomes: tuple[tuple[Expr, Expr | None], ...]  # a weight of None is `else`
    generator: Generator = ()


@node
class Membership(Node):
    item: Expr
    source: Range | Expr


@node
class Prefix(Node):
    operator: Word
    operand: Expr
    bounds: Range | None = None


@node
class Chain(Node):
    """Operands joined by operators that bind equally tightly."""

    operands: tuple[Expr, ...]
    operators: tuple[Word, ...]
    bounds: Range | None = None  # of a `U`


@node
class Conditional(Node):
    condition: Expr
    then: Expr
    otherwise: Expr


Expr = (
    Name | Number | Literal | Group | Pair | ListOf | SetOf | Mapping | Index | Call | Comprehension | Weighted
    | Membership | Prefix | Chain | Conditional
)  # fmt: skip


# Statements in blocks


@node
class Assign(Node):
    target: Name
    indices: tuple[Expr, ...]
    operator: Word
    value: Expr


@node
class Let(Node):
    name: Name
    value: Expr


@node
class Pay(Node):
    account: Name | None
    amount: Expr
    condition: Expr | None


@node
class Branch(Node):
    condition: Expr
    then: Block
    otherwise: Block


@node
class Loop(Node):
    clause: Clause
    body: Block


@node
class Move(Node):
    where: Name
    to_place: bool


Block = tuple[Assign | Let | Pay | Branch | Loop | Move, ...]


# Top-level statements


@node
class Setting(Node):
    """`kind` is the keyword. `form` tells its variants apart, and `options` are the named parts that follow."""

    kind: str
    values: tuple[Expr, ...]
    form: str = ""
    options: tuple[Option, ...] = ()


@node
class Option(Node):
    key: str
    values: tuple[Expr, ...]


@node
class Param(Node):
    """Also one `name = value` after `with`."""

    name: Name
    value: Expr


@node
class Import(Node):
    path: Literal
    bindings: tuple[Param, ...]


@node
class Function(Node):
    name: Name
    parameters: tuple[Name, ...]
    body: Expr


@node
class Members(Node):
    names: tuple[Name, ...]


Domain = Range | Members | Expr  # an expression names a type or, after `type`, gives a list


@node
class TypeDefinition(Node):
    name: Name
    domain: Domain


@node
class Table(Node):
    name: Name
    path: Expr
    keys: tuple[Name | Literal, ...]
    default: Expr | None


@node
class Var(Node):
    name: Name
    axes: tuple[Domain, ...]
    domain: Domain
    initial: Expr


@node
class Argument(Node):
    name: Name
    axes: tuple[Domain, ...]
    domain: Domain


@node
class Action(Node):
    name: Name
    arguments: tuple[Argument, ...]
    guard: Expr | None
    duration: Expr | None
    body: Block


@node
class Hook(Node):
    """`start { }` or `every step { }`."""

    at_start: bool
    body: Block


@node
class Terminal(Node):
    condition: Expr


@node
class Rectangle(Node):
    x: Range | Expr
    y: Range | Expr


@node
class Where(Node):
    condition: Expr


@node
class Mask(Node):
    path: Expr


@node
class ThinWall(Node):
    sides: tuple[Rectangle, Rectangle]
    condition: Expr | None


@node
class Place(Node):
    kind: str  # wall, door, start, goal, region, flag or rock
    name: Name
    cells: tuple[Rectangle | Where | Mask | Expr, ...]  # an expression is a character of the map, or a cell
    options: tuple[Option, ...] = ()  # reward, terminal, after, when

    def option(self, key: str) -> Option | None:
        return next((option for option in self.options if option.key == key), None)


@node
class Claim(Node):
    """A `require` or a `measure` line."""

    required: bool
    name: Name | None
    subject: Expr
    relation: Word | None = None
    threshold: Expr | None = None


@node
class Policy(Node):
    name: Name
    rule: Expr


@node
class Expect(Node):
    figure: Name
    subject: Expr | None
    relation: Word | None
    number: Expr | None
    within: Expr | None
    bindings: tuple[Param, ...]


Statement = (
    Setting | Param | Import | Let | Function | TypeDefinition | Table | Var | Action | Hook | Pay | Terminal | Place
    | ThinWall | Claim | Policy | Expect
)  # fmt: skip


def parts(node: Node) -> Iterator[Node]:
    """The nodes directly inside this one, in the order of its fields."""
    pending = [part for key, part in reversed(vars(node).items()) if key != "extent"]
    while pending:
        if isinstance(part := pending.pop(), Node):
            yield part
        elif isinstance(part, tuple):
            pending += reversed(part)


def walk(node: Node) -> Iterator[Node]:
    pending = [node]
    while pending:
        yield (last := pending.pop())
        pending += parts(last)

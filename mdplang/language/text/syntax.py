"""A spec as it was written. Nothing here is resolved or checked."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

from mdplang.diagnostics import Span
from mdplang.language.text.source import Extent

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def node(cls: type[T]) -> type[T]:
    """Nodes are told apart by identity: the same words on two lines are two statements."""
    return dataclass(frozen=True, eq=False, repr=False)(cls)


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
class Index(Node):
    base: Expr
    index: Expr


@node
class Range(Node):
    low: Expr
    high: Expr


@node
class Call(Node):
    function: Name
    arguments: tuple[Expr, ...]


@node
class Comprehension(Node):
    function: Name
    body: Expr
    counter: Name
    range: Range


@node
class Weighted(Node):
    function: Name
    outcomes: tuple[tuple[Expr, Expr | None], ...]  # a weight of None is `else`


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


Expr = Name | Number | Literal | Group | ListOf | Index | Call | Comprehension | Weighted | Prefix | Chain | Conditional


# Statements in blocks


@node
class Assign(Node):
    target: Name
    index: Expr | None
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
    counter: Name
    range: Range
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


Domain = Range | Members | Expr  # the only expression that makes sense is `bool`


@node
class Var(Node):
    name: Name
    indices: Range | None
    domain: Domain
    initial: Expr


@node
class Action(Node):
    name: Name
    arguments: tuple[tuple[Name, Domain], ...]
    guard: Expr | None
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
class Place(Node):
    kind: str  # wall, door, start, goal, region, flag or rock
    name: Name
    cells: tuple[Rectangle | Literal | Where, ...]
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
class Expect(Node):
    figure: Name
    subject: Expr | None
    relation: Word | None
    number: Expr | None
    within: Expr | None
    bindings: tuple[Param, ...]


Statement = Setting | Param | Import | Let | Function | Var | Action | Hook | Pay | Terminal | Place | Claim | Expect

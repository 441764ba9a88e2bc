"""The syntax tree of a PRISM model and its properties."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import Literal

from mdplang.diagnostics import Span
from mdplang.language.text.source import Extent

Type = Literal["bool", "int", "double"]
Direction = Literal["min", "max"]


@dataclass(frozen=True)
class Node:
    extent: Extent | None = field(default=None, compare=False, kw_only=True, repr=False)  # None if we made it

    @property
    def span(self) -> Span | None:
        return self.extent.span if self.extent else None


# Expressions


@dataclass(frozen=True)
class Value(Node):
    value: bool | int | Fraction  # a `Fraction` is a double
    type: Type


@dataclass(frozen=True)
class Name(Node):
    name: str  # a label's has its quotes


@dataclass(frozen=True)
class Text(Node):
    """A part that is already written as a spec has it, such as a variable that the conversion adds."""

    text: str
    type: Type


@dataclass(frozen=True)
class Unsupported(Node):
    """It is refused only if it is asked for, so that the other properties of its file can be converted."""

    what: str
    hint: str


@dataclass(frozen=True)
class Apply(Node):
    """An operator or a function. `&`, `|`, `+` and `*` take any number of operands, and `a - b` is `a + neg(b)`."""

    operator: str
    operands: tuple[Expr, ...]


@dataclass(frozen=True)
class Bound(Node):
    """On the steps taken, or on what a reward structure has paid."""

    relation: str
    limit: Expr
    structure: Expr | None = None


@dataclass(frozen=True)
class Temporal(Node):
    operator: str
    operands: tuple[Expr, ...]
    bounds: tuple[Bound, ...] = ()


@dataclass(frozen=True)
class Query(Node):
    """`P`, `R`, `S` or `T`. A reward's `path` is an `Apply` of `C` or `S`, or a formula."""

    operator: str
    structure: Expr | None
    direction: Direction | None
    threshold: Bound | None
    path: Expr


@dataclass(frozen=True)
class Multi(Node):
    queries: tuple[Expr, ...]


@dataclass(frozen=True)
class Filter(Node):
    operator: Name
    operand: Expr
    states: Expr | None


Expr = Value | Name | Text | Unsupported | Apply | Temporal | Query | Multi | Filter

TRUE, FALSE = Value(True, "bool"), Value(False, "bool")


# Declarations


@dataclass(frozen=True)
class Definition(Node):
    kind: Literal["constant", "formula", "label"]
    name: Name
    value: Expr | None
    type: Type | None = None  # of a constant


@dataclass(frozen=True)
class Variable(Node):
    name: Name
    type: Type
    range: tuple[Expr, Expr] | None
    initial: Expr | None


@dataclass(frozen=True)
class Branch(Node):
    probability: Expr
    assignments: tuple[tuple[Name, Expr], ...]


@dataclass(frozen=True)
class Command(Node):
    action: str  # empty if it has no label
    guard: Expr
    branches: tuple[Branch, ...]


@dataclass(frozen=True)
class Module(Node):
    name: Name
    variables: tuple[Variable, ...]
    commands: tuple[Command, ...]


@dataclass(frozen=True)
class Renamed(Node):
    name: Name
    base: Name
    renamings: tuple[tuple[Name, Name], ...]


@dataclass(frozen=True)
class Reward(Node):
    action: str | None  # None for a state's reward
    guard: Expr
    amount: Expr


@dataclass(frozen=True)
class Rewards(Node):
    name: str | None
    items: tuple[Reward, ...]


@dataclass(frozen=True)
class Init(Node):
    condition: Expr


@dataclass(frozen=True)
class ModelType(Node):
    is_chain: bool


@dataclass(frozen=True)
class Property(Node):
    name: str | None
    expr: Expr


Declaration = ModelType | Definition | Variable | Module | Renamed | Rewards | Init | Property


def whole(number: int) -> Value:
    return Value(number, "int")


def apply(operator: str, *operands: Expr) -> Apply:
    return Apply(operator, operands)


def connect(operator: Literal["&", "|"], operands: Iterable[Expr]) -> Expr:
    neutral, decisive = (TRUE, FALSE) if operator == "&" else (FALSE, TRUE)
    parts = [part for each in operands for part in parts_of(operator, each) if part != neutral]
    if decisive in parts:
        return decisive
    return Apply(operator, tuple(parts)) if len(parts) > 1 else parts[0] if parts else neutral


def negate(expr: Expr) -> Expr:
    match expr:
        case Value(value):
            return FALSE if value else TRUE
        case Apply("!", (operand,)):
            return operand
    return Apply("!", (expr,))


def parts_of(operator: str, expr: Expr) -> Iterator[Expr]:
    """The conjuncts, say, however they are bracketed."""
    if isinstance(expr, Apply) and expr.operator == operator:
        for operand in expr.operands:
            yield from parts_of(operator, operand)
    else:
        yield expr


def walk(expr: Expr) -> Iterator[Expr]:
    """Of a state formula or a path formula, without its bounds."""
    pending = [expr]
    while pending:
        yield (node := pending.pop())
        pending += reversed(node.operands) if isinstance(node, Apply | Temporal) else ()


def substitute(expr: Expr, replacement: Callable[[Name], Expr]) -> Expr:
    if isinstance(expr, Apply | Temporal):
        return replace(expr, operands=tuple([substitute(each, replacement) for each in expr.operands]))
    return replacement(expr) if isinstance(expr, Name) else expr


def replaced(expr: Expr, values: Mapping[str, Expr]) -> Expr:
    return substitute(expr, lambda name: values.get(name.name, name))

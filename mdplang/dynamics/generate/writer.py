"""Collects the statements of a step, and the contents of the memories that they read."""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from fractions import Fraction
from itertools import count
from typing import Any

from numpy.typing import NDArray

from mdplang.diagnostics import Span
from mdplang.dynamics.generate.flow import Branch, Node
from mdplang.dynamics.memory import FAILED, LARGEST, PAID, RATIONAL_CELLS, SMALLEST, STATE, CellType, cell, stored_in
from mdplang.language.ir import Program
from mdplang.variables import Variable

_LONGEST_TEXT = 200
_CHEAP = re.compile(r"\w+(\[[^[(]*])?|load\(reals, \d+\)")
_TEMPORARIES = {"bool": "i", "int": "i", "float": "r", "rounded": "f"}


@dataclass(frozen=True)
class Operand:
    """Source for a value, which cannot fail and changes nothing. Its bounds let needless checks be left out."""

    text: str
    type: CellType
    low: Any = -math.inf
    high: Any = math.inf
    error: str | None = None  # source for how far an irrational function's rounding may have moved it

    def __str__(self) -> str:
        return self.text

    def within(self, low: Any, high: Any) -> bool:
        return low <= self.low and self.high <= high

    def may_be(self, number: int) -> bool:
        return self.low <= number <= self.high


def truth(text: str) -> Operand:
    return Operand(text, "bool", 0, 1)


@dataclass(frozen=True)
class Fault:
    message: Callable[..., str]  # takes the details
    span: Span | None
    hint: str | None
    details: tuple[tuple[CellType, int], ...]  # the cells in which explaining code leaves them
    blames: bool  # the last detail says which assignment was at fault


@dataclass
class Site:
    """A draw, and the cells that a path must keep while it waits there."""

    kind: int
    span: Span | None
    int_cells: list[int]
    real_cells: list[int]
    weights: range = range(0)  # the cells of a listed draw's probabilities
    resume: int = 0

    def __post_init__(self) -> None:
        """The cells that it begins with describe the draw, and the rest of the step does not read them."""
        self.own_cells = len(self.int_cells), len(self.real_cells)


@dataclass
class Writer:
    program: Program
    explaining: bool  # slower code, which leaves the details of a fault and what each line paid
    exact: bool
    span: Span | None = None  # of what is being written
    nodes: list[Node] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    sites: list[Site] = field(default_factory=list)
    locals: dict[int, Operand] = field(default_factory=dict)
    changed: dict[Variable, Operand] = field(default_factory=dict)  # the type and bounds of what a variable now holds

    def __post_init__(self) -> None:
        self.slot_count = sum(len(variable.initial) for variable in self.program.variables)
        self.ints: list[int] = [0] * (STATE + 2 * self.slot_count)
        self.reals: list[Fraction | int] = [0] * (PAID + 2 * (1 + len(self.program.accounts)))
        self.rationals: dict[int, Fraction] = {}  # the constants among the reals that stay exact, by position
        self.rounded_constants: dict[str | None, Fraction] = {}  # by their source
        # A variable may hold a fraction for part of a step. It then lives among the reals.
        self.fractional = self.reserve("float", [0] * self.slot_count)
        self.assigned_by = self.reserve("int", [0] * self.slot_count * self.explaining)
        self.ever_paid = self.reserve("int", [0] * len(self.program.payments))
        self.paid_by_line = self.reserve("rounded", [0] * len(self.program.payments))
        self.assignments: list[Span | None] = [None]
        self.tables: dict[int, tuple[int, NDArray[Any]]] = {}  # by identity: the cell that says where it begins
        self._numbers = count()

    def reserve(self, type: CellType, values: Sequence[Any]) -> range:
        memory: list[Any] = self.reals if type in ("float", "rounded") else self.ints
        first, width = len(memory), RATIONAL_CELLS if type == "float" else 1
        memory += [0] * width * len(values) if type == "float" else values
        cells = range(first, len(memory), width)
        if type == "float":
            self.rationals.update(zip(cells, values, strict=True))
        return cells

    def constant(self, type: CellType, value: Any) -> Operand:
        if type == "bool":
            return Operand(str(bool(value)), type, int(value), int(value))
        if type == "int" and not SMALLEST <= value <= LARGEST:
            self.refuse("True", "a number does not fit in 64 bits", "write it with a decimal point")
            value = 0
        text = cell(type, self.reserve(type, [value]).start)
        if type == "rounded":
            self.rounded_constants[text] = value
        return Operand(text, type, value, value)

    def table(self, values: NDArray[Any]) -> str:
        """Source for the position at which this table begins."""
        if id(values) not in self.tables:
            self.tables[id(values)] = self.reserve("int", [0]).start, values
        return cell("int", self.tables[id(values)][0])

    def temporary(self, type: CellType) -> str:
        return f"{_TEMPORARIES[type]}{next(self._numbers)}"

    def keep(self, term: Operand) -> Operand:
        """The term's value as of now."""
        if term.text.isidentifier():
            return term
        name = self.temporary(term.type)
        self.write(f"{name} = {term}")
        return replace(term, text=name)

    def simple(self, term: Operand) -> Operand:
        """A term that is cheap to mention twice."""
        return term if _CHEAP.fullmatch(term.text) else self.keep(term)

    def short(self, term: Operand) -> Operand:
        return self.keep(term) if len(term.text) > _LONGEST_TEXT else term

    def write(self, *nodes: Node) -> None:
        self.nodes += nodes

    @contextmanager
    def inside(self, nodes: list[Node] | None = None) -> Iterator[list[Node]]:
        """Write to another list for a while."""
        outer, self.nodes = self.nodes, [] if nodes is None else nodes
        yield self.nodes
        self.nodes = outer

    def failure(
        self, message: str | Callable[..., str], hint: str | None, *details: Operand, blames: bool = False
    ) -> list[str]:
        """The lines that stop the step with a fault."""
        shown = details if self.explaining else ()
        cells = tuple((detail.type, self.reserve(detail.type, [0]).start) for detail in shown)
        wording = message if callable(message) else lambda: message
        self.faults.append(Fault(wording, self.span, hint, cells, blames))
        stores = [stored_in(*place, detail) for place, detail in zip(cells, shown, strict=True)]
        return [*stores, f"return {FAILED - (len(self.faults) - 1)}"]

    def refuse(self, condition: str, message: str | Callable[..., str], hint: str | None, *details: Operand) -> None:
        self.write(Branch(condition, self.failure(message, hint, *details)))

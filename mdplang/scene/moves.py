"""Which cell is moved in which direction, read off a program's uses of `moved` and `ahead`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from mdplang.language import ir, walk
from mdplang.language.resolve.builtins import DIRECTIONS
from mdplang.variables import Domain, Variable


@dataclass(frozen=True)
class Element:
    """A variable, or one element of an array. `x` stands for the built-in agent's cell."""

    variable: Variable
    index: ir.Expr | None

    def slot(self, arguments: Mapping[int, int]) -> int | None:
        """Given the values of some locals, by number. None if the index needs more."""
        match self.index:
            case None:
                return self.variable.slot
            case ir.Const(value=index):
                pass
            case ir.Local(number=number) if number in arguments:
                index = arguments[number]
            case _:
                return None
        return self.variable.slot + int(index) - (self.variable.first_index or 0)


@dataclass(frozen=True)
class Move:
    cell: Element
    way: Element | ir.Local  # a variable, or an argument of the action


def is_direction(domain: Domain) -> bool:
    return bool(domain.members) and all(member in DIRECTIONS for member in domain.members)


class Moves:
    def __init__(self, program: ir.Program) -> None:
        self._program = program
        self._nodes = list(walk(program))
        self._bound = {node.local.number: node.value for node in self._nodes if isinstance(node, ir.Let | ir.Bind)}
        self._agent = program.variables[:2] if program.grid and program.grid.has_agent else ()

    def headings(self) -> Iterator[tuple[int, int]]:
        """For each use, the slots of a cell and of the direction variable that it goes by, turned or not."""
        for cell_expr, way_expr in filter(None, map(_operands, self._nodes)):
            cells, ways = self._cells(cell_expr), self._read(way_expr)
            ways = {each for each in ways if is_direction(each.variable.domain)}
            if len(cells) == len(ways) == 1:
                (cell,), (way,) = cells, ways
                first, second = cell.slot({}), way.slot({})
                if first is not None and second is not None:
                    yield first, second
                elif cell.index == way.index and cell.variable.shape == way.variable.shape:
                    yield from zip(cell.variable.slots, way.variable.slots, strict=True)

    def of_rule(self, rule: ir.Rule) -> list[Move]:
        """Only those that leave no doubt: the cell takes its own move, and no other cell shares the direction."""
        assignments = [node for node in walk(rule.body) if isinstance(node, ir.Assign)]
        ways: dict[Element, set[Element | ir.Local | None]] = {}
        for assignment in assignments:
            target = self._element(assignment.variable, assignment.index)
            for cell, way in filter(None, map(_operands, self._parts(assignment.value))):
                if self._cells(cell) == {target}:
                    ways.setdefault(target, set()).add(self._way(way, rule, assignments))
        moves = [Move(cell, way) for cell, (way, *others) in ways.items() if way and not others]
        certain = {self._element(node.variable, node.index) for node in rule.body if isinstance(node, ir.Assign)}
        return [move for move in moves if move.cell in certain or sum(move.way == each.way for each in moves) == 1]

    def _way(self, expr: ir.Expr, rule: ir.Rule, assignments: list[ir.Assign]) -> Element | ir.Local | None:
        match self._plain(expr):
            case ir.Local() as local if local in rule.arguments:
                return local
            case ir.Read(_, variable, index, old) if old or all(each.variable != variable for each in assignments):
                return self._element(variable, index)
        return None

    def _element(self, variable: Variable, index: ir.Expr | None) -> Element:
        return Element(self._agent[0] if variable in self._agent else variable, index and self._plain(index))

    def _cells(self, expr: ir.Expr) -> set[Element]:
        return {each for each in self._read(expr) if each.variable.kind == "cell" or each.variable in self._agent}

    def _read(self, expr: ir.Expr) -> set[Element]:
        return {self._element(node.variable, node.index) for node in self._parts(expr) if isinstance(node, ir.Read)}

    def _parts(self, expr: ir.Expr) -> Iterator[ir.Node]:
        """With those of the locals that it reads."""
        pending, seen = [expr], set()
        while pending:
            for node in walk(pending.pop()):
                yield node
                if isinstance(node, ir.Local) and node.number in self._bound and node.number not in seen:
                    seen.add(node.number)
                    pending.append(self._bound[node.number])

    def _plain(self, expr: ir.Expr) -> ir.Expr:
        match expr:
            case ir.Bind(body=inner) | ir.Guarded(value=inner):
                return self._plain(inner)
            case ir.Local(number=number) if number in self._bound:
                return self._plain(self._bound[number])
        return expr


def _operands(node: ir.Node) -> tuple[ir.Expr, ir.Expr] | None:
    """The cell and the direction, if this is either of the forms in which `ground/moves.py` writes a move."""
    match node:
        case ir.Lookup(table=ir.Table(name="moved"), indices=(way, _, cell)):
            return cell, way
        case ir.Apply(operator="+", operands=(cell, ir.Lookup(table=ir.Table(name="moves"), indices=(way, _)))):
            return cell, way
    return None

"""A grid as expressions see it: its map, the position, the cells of each place, and what has been collected."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property, reduce
from typing import Any
from unicodedata import normalize

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import Span, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.evaluate import evaluate
from mdplang.language.grid.maps import Layer, cell_at
from mdplang.language.ground.contexts import WHERE
from mdplang.language.ground.directions import listed_moves
from mdplang.language.ground.grounder import Grounder, known, mismatch
from mdplang.language.ground.map_files import read_map, read_mask
from mdplang.language.ground.terms import (
    FALSE,
    TRUE,
    Binder,
    Term,
    add_up,
    apply,
    connect,
    constant,
    guarded,
    look_up,
    negate,
    read,
    table_of,
)
from mdplang.language.ground.values import Cell, Items, Scope, Value, as_cell, coordinates
from mdplang.language.limits import PLACE_CELLS, SLOTS, WHERE_WORK
from mdplang.language.numbers import show
from mdplang.language.resolve.builtins import DIRECTIONS
from mdplang.language.text import syntax as s
from mdplang.language.traversal import walk
from mdplang.variables import Variable

_CELLS_AT_ONCE = 1 << 16


class World:
    """`bare` asks for something as it would be without the `wall` lines, which is how they themselves see it."""

    def __init__(self, grounder: Grounder, line: s.Setting) -> None:
        self.grounder, self.line = grounder, line
        self.map = read_map(grounder, line)
        self.height, self.width = self.map.walls.shape
        self.lines = grounder.lines(s.Place)
        PLACE_CELLS.verify(self.map.walls.size * len(self.lines), "the grid", line.span, "list more cells on one line")

    @cached_property
    def axes(self) -> tuple[Variable, Variable]:
        """They hold a start cell from the outset, unless finding one takes a `where`, which reads them."""
        listed = (line for line in self.lines if line.kind == "start" and not isinstance(line.cells[0], s.Where))
        first = self.grounder.attempt(lambda: next((self.layer(line, True).values.argmax() for line in listed), 0), 0)
        y, x = divmod(int(first), self.width)
        return (
            Variable("x", "int", 0, self.width - 1, 0, (x,), span=self.line.span),
            Variable("y", "int", 0, self.height - 1, 1, (y,), span=self.line.span),
        )

    @cached_property
    def directions(self) -> list[str]:
        """The members of the type `direction`."""
        return listed_moves(self.grounder) or list(DIRECTIONS)[:4]

    @property
    def position(self) -> tuple[Term, Term]:
        return read(self.axes[0]), read(self.axes[1])

    # Layers

    def walls(self, bare: bool = False) -> ir.Table:
        def add_lines() -> ir.Table:
            layers = (self.layer(line, bare=True).values for line in self.lines if line.kind == "wall" and not bare)
            return ir.Table("wall", reduce(np.logical_or, layers, self.map.walls))

        return self.grounder.once(("walls", bare), s.Name("wall", extent=self.line.extent), add_lines)

    def layer(self, line: s.Place, bare: bool = False, needed_by: s.Name | None = None) -> ir.Table:
        def find() -> ir.Table:
            return ir.Table(line.name.name, _cells_of(self, line, self.walls(bare).values, bare))

        return self.grounder.once((line, bare), needed_by or line.name, find)

    def lines_of(self, name: str) -> list[s.Place]:
        named = [line for line in self.lines if line.name.name == name and line.kind not in ("wall", "door")]
        return [line for line in named if line.kind != "start"] or named

    def union(self, lines: list[s.Place], name: s.Name, bare: bool = False) -> ir.Table:
        layers = [self.layer(line, bare, name) for line in lines]
        if len(layers) == 1:
            return layers[0]

        def unite() -> ir.Table:
            nowhere = np.zeros(self.map.walls.shape, np.bool_)
            return ir.Table(name.name, reduce(np.logical_or, (layer.values for layer in layers), nowhere))

        return self.grounder.once((*lines, "union", bare), name, unite)

    def rectangle(self, rectangle: s.Rectangle, scope: Scope) -> tuple[slice, slice]:
        height, width = self.map.walls.shape
        written = [
            (each.low, each.high) if isinstance(each, s.Range) else (each, each) for each in (rectangle.x, rectangle.y)
        ]
        numbers = [[self.grounder.number(end, scope).constant for end in ends] for ends in written]
        self.verify_not_metres(numbers, rectangle)
        sides = []
        for side, ends in zip((rectangle.x, rectangle.y), written, strict=True):
            low, high = (self.grounder.whole(end, "a coordinate", scope) for end in ends)
            if low > high + 1:  # a range such as 1..n - 2 may shrink to nothing
                raise fault(f"the range {low}..{high} runs backward", side.span, "put the smaller end first")
            sides.append(range(low, high + 1))
        xs, ys = sides
        if not xs or not ys:
            return slice(0), slice(0)
        if xs[0] < 0 or ys[0] < 0 or xs[-1] >= width or ys[-1] >= height:
            shown = ", ".join(f"{side[0]}..{side[-1]}" if side[0] < side[-1] else str(side[0]) for side in sides)
            raise fault(f"({shown}) is off the map, which is {width} x {height}", rectangle.span, self.extent)
        return slice(ys.start, ys.stop), slice(xs.start, xs.stop)

    # Expressions

    def named(self, name: s.Name, bare: bool) -> Term | Cell:
        if name.name in ("width", "height") and not self.grounder.symbols.is_place(name.name):
            return constant(self.width if name.name == "width" else self.height, name.span)
        x, y = (read(axis, span=name.span) for axis in self.axes)
        if self.grounder.symbols.is_place(name.name):
            return self.covers(name, x, y, bare)
        if name.name == "here":
            return Cell.at(x, y, self.width, self.height)
        if name.name == "wall":
            return self.is_wall(x, y, bare, name.span)
        if name.name in ("map_x", "map_y"):
            if self.map.frame is None:
                raise fault(f"`{name.name}` is for ROS maps only", name.span, f"use `{name.name[-1]}`, in cells")
            return look_up(self._centres[name.name], [x if name.name == "map_x" else y], span=name.span)
        return x if name.name == "x" else y

    @cached_property
    def _centres(self) -> dict[str, ir.Table]:
        """Tables, so that each is the float nearest to the exact figure and `map_x <= 1.15` means what it says."""
        assert self.map.frame
        left, bottom, side = self.map.frame
        xs = [left + side * Fraction(2 * x + 1, 2) for x in range(self.width)]
        ys = [bottom + side * Fraction(2 * y + 1, 2) for y in reversed(range(self.height))]
        return {"map_x": table_of("map_x", xs, "float"), "map_y": table_of("map_y", ys, "float")}

    def covers(self, place: s.Name, x: Term, y: Term, bare: bool = False) -> Term:
        return look_up(self.union(self.lines_of(place.name), place, bare), [y, x], FALSE, place.span)

    def is_wall(self, x: Term, y: Term, bare: bool = False, span: Span | None = None) -> Term:
        return look_up(self.walls(bare), [y, x], TRUE, span)

    def test(self, call: s.Call, scope: Scope, is_place: bool) -> Term:
        """`at`, `wall` or a place, of two coordinates or of a cell."""
        name, span = call.function, call.span
        if len(call.arguments) == 2:
            x, y = (self.grounder.number(argument, scope) for argument in call.arguments)
            if is_place or name.name == "wall":
                return self.covers(name, x, y, scope.bare) if is_place else self.is_wall(x, y, scope.bare, span)
            self.verify_not_metres([[x.constant], [y.constant]], call)
            pairs = zip(self.axes, (x, y), strict=True)
            return connect("and", [apply("==", [read(axis, span=span), term], span) for axis, term in pairs], span)
        number = self.as_cell(self.grounder.value(call.arguments[0], scope), call.arguments[0]).number
        if not is_place and name.name == "at":
            return apply("==", [Cell.at(*self.position, self.width, self.height).number, number], span)
        layer = self.union(self.lines_of(name.name), name, scope.bare) if is_place else self.walls(scope.bare)
        return look_up(self._flat(layer), [number], FALSE if is_place else TRUE, span)

    # Cells

    def as_cell(self, value: Value, expr: s.Expr) -> Cell:
        if pair := coordinates(value):
            self.verify_not_metres([[each.constant] for each in pair], expr)
        if cell := as_cell(value, self.width, self.height):
            return cell
        raise mismatch(value, expr, "a cell, such as (0, 0)")

    def cells_named(self, expr: s.Expr) -> NDArray[np.intp] | None:
        """(cells, 2) as y and x, if it is a character of the map or the name of a place."""
        if isinstance(expr, s.Literal) and isinstance(expr.value, str):
            return np.argwhere(_marked(self, expr))
        if isinstance(expr, s.Name) and self.grounder.symbols.is_place(expr.name):
            return np.argwhere(self.union(self.lines_of(expr.name), expr).values)
        return None

    def is_open(self, number: Term) -> Term:
        return negate(look_up(self._flat(self.walls()), [number], TRUE))

    def verify_open(self, number: int, node: s.Node, bare: bool = False) -> None:
        if number < 0:
            raise fault(
                f"`{node.text:.40}` is off the map, which is {self.width} x {self.height}", node.span, self.extent
            )
        y, x = divmod(number, self.width)
        if self.walls(bare).values[y, x]:
            hint = "cells are (x, y), with (0, 0) at the top left; choose an open one"
            if self.map.unknown and self.map.unknown()[y, x]:
                hint = "the map has it as unknown; choose an open cell, or add `unknown free` to the grid line"
            raise fault(f"the cell ({x}, {y}) is a wall", node.span, hint)

    @property
    def extent(self) -> str:
        return (
            f"cells are (x, y), with x in 0..{self.width - 1} from the left and y in 0..{self.height - 1} from the top"
        )

    def coordinate(self, expr: s.Expr, scope: Scope, is_row: bool) -> Term:
        value = self.grounder.value(expr, scope)
        if pair := coordinates(value):
            return pair[is_row]
        cell, binder = self.as_cell(value, expr), Binder(self.grounder.new_local)
        number = cell.number if cell.is_open else binder.shared(cell.number)
        found = apply("//" if is_row else "%", [number, constant(self.width)], expr.span)
        is_on_map = TRUE if cell.is_open else apply(">=", [number, constant(0)])
        return binder.around(guarded(is_on_map, found, ["this cell is off the map"], self.extent, expr.span))

    def at_metres(self, call: s.Call, scope: Scope) -> Items:
        if self.map.frame is None:
            raise fault("`metres` is for ROS maps only", call.span, "give the cell as (x, y)")
        first, role = call.arguments[0], "a length in metres"
        if call.arguments[1:]:
            across, up = (self.grounder.constant(argument, role, scope) for argument in call.arguments)
        elif pair := coordinates(value := self.grounder.value(first, scope)):
            across, up = (Fraction(known(each, first, role)) for each in pair)
        else:
            raise mismatch(value, first, "a point, such as (1.2, 3.4)")
        x, y = cell_at(self.map.frame, self.width, self.height, across, up, call.span)
        return Items((constant(x, call.span), constant(y, call.span)))

    def verify_not_metres(self, sides: Sequence[Sequence[Any]], node: s.Node) -> None:
        """`sides` has the ends of x and of y, with None for one that is not constant."""
        numbers = [number for ends in sides for number in ends]
        if not self.map.frame or None in numbers or not any(number % 1 for number in numbers):
            return
        shown = ", ".join("..".join(dict.fromkeys(map(show, ends))) for ends in sides)
        hint = f"for a point in the map's frame, write `metres ({shown})`"
        if ".." in shown:
            tests = (
                f"{show(ends[0])} <= map_{axis} <= {show(ends[-1])}" for axis, ends in zip("xy", sides, strict=True)
            )
            hint = f"for an area in metres, write `where {' and '.join(tests)}` in place of `at ...`"
        raise fault(f"({shown}) is not a cell", node.span, hint)

    def _flat(self, layer: ir.Table) -> ir.Table:
        """By a cell's number."""
        key, name = ("flat", id(layer)), s.Name(layer.name, extent=self.line.extent)
        return self.grounder.once(key, name, lambda: (layer, ir.Table(layer.name, layer.values.ravel())))[1]

    # What is collected

    def collectable(self, expr: s.Expr) -> s.Place:
        line = self.grounder.names.get(expr.name) if isinstance(expr, s.Name) else None
        if isinstance(line, s.Place) and line.kind in ("flag", "rock"):
            return line
        known = [line.name.name for line in self.lines if line.kind in ("flag", "rock")]
        hint = did_you_mean(expr.text, known) or "only flags and rocks are collected; see `flag key at (1, 0)`"
        raise fault(f"`{expr.text[:40]}` is not a flag or a rock", expr.span, hint)

    def holder(self, line: s.Place, needed_by: s.Name) -> Variable | None:
        """The variable that says what has been collected. Rocks without cells have none."""

        def declare() -> Variable | None:
            count = int(self.layer(line).values.sum()) if line.kind == "rock" else 1
            SLOTS.verify(
                count, f"`{line.name.name}`", line.span, "a `region` or a `flag` needs no variable for each cell"
            )
            first = 0 if line.kind == "rock" else None
            variable = Variable(line.name.name, "bool", 0, 1, 0, (0,) * count, first, span=line.name.span)
            return self.grounder.place(variable) if count else None

        return self.grounder.once((line, "holder"), needed_by, declare)

    def collected(self, expr: s.Expr, all_of_it: bool) -> Term:
        """`has(expr)`, or else `count(expr)`."""
        line = self.collectable(expr)
        holder = self.holder(line, s.Name(line.name.name, extent=expr.extent))
        indices = [constant(index) for index in range(len(holder.initial))] if holder else []
        parts = [read(holder, index if line.kind == "rock" else None, expr.span) for index in indices if holder]
        self.grounder.spend(len(parts), expr.span)
        return connect("and", parts, expr.span) if all_of_it else add_up(parts, expr.span)


def world_of(grounder: Grounder, needed_by: s.Name) -> World:
    if "grid" not in grounder.settings:
        raise fault(f"`{needed_by.name}` needs a grid", needed_by.span, "add a line such as `grid 8 x 5`")
    return grounder.once("grid", needed_by, lambda: World(grounder, grounder.settings["grid"]))


def as_cells(grounder: Grounder, values: Sequence[Value], node: s.Node) -> Sequence[Value]:
    """Only one number can be drawn at a time, so where all the values are pairs, they are taken for cells."""
    if "grid" not in grounder.settings or not values or not all(map(coordinates, values)):
        return values
    world = world_of(grounder, s.Name("a cell", extent=node.extent))
    return [as_cell(value, world.width, world.height) or value for value in values]


def _cells_of(world: World, line: s.Place, walls: Layer, bare: bool) -> Layer:
    """Without the fixed `walls`."""
    cells = np.zeros(walls.shape, np.bool_)
    for part in line.cells:
        match part:
            case s.Rectangle():
                rows, columns = world.rectangle(part, Scope(bare=bare))
                if not isinstance(part.x, s.Range) and not isinstance(part.y, s.Range) and line.kind != "wall":
                    world.verify_open(rows.start * world.width + columns.start, part, bare)
                cells[rows, columns] = True
            case s.Literal():
                cells |= _marked(world, part)
            case s.Where():
                cells = _where(world, part.condition, walls, bare or line.kind == "door")
            case s.Mask():
                cells = read_mask(world.grounder, part, world.map)
            case _:
                value = world.grounder.value(part, Scope(bare=bare))
                for each in value.items if isinstance(value, Items) and not coordinates(value) else [value]:
                    number = int(known(world.as_cell(each, part).number, part, "a place's cell"))
                    if line.kind != "wall" or number < 0:
                        world.verify_open(number, part, bare)
                    cells.flat[number] = True
    return cells & ~walls


def _marked(world: World, mark: s.Literal) -> Layer:
    character, characters = normalize("NFC", str(mark.value)), world.map.characters
    if len(character) != 1:
        raise fault(f"{mark.text} is not one character", mark.span, "list them one by one, as in `'A', 'B'`")
    message = f"the character {mark.text} is not on the map"
    if characters is None:
        raise fault(message, mark.span, "only a drawn or Moving AI map has characters; give cells such as `(0, 0)`")
    cells = characters == np.uint32(ord(character))
    if not cells.any():
        raise fault(message, mark.span, f"the map has: {' '.join(map(chr, np.unique(characters)[:40].tolist()))}")
    return cells


def _where(world: World, expr: s.Expr, walls: Layer, bare: bool) -> Layer:
    condition = world.grounder.condition(expr, WHERE, Scope(bare=bare))
    for node in walk(condition.expr):
        if isinstance(node, ir.Read) and node.variable.name not in ("x", "y"):
            message = f"`where` may read only the position, constants and other places, not `{node.variable.name}`"
            raise fault(message, expr.span, "a place does not move; for one that does, use `let` and `every step`")
    WHERE_WORK.verify(condition.size * walls.size, "this `where`", expr.span, "draw the cells on a map")
    cells, width = np.zeros(walls.size, np.bool_), walls.shape[1]
    for first in range(0, walls.size, _CELLS_AT_ONCE):
        floor = first + np.flatnonzero(~walls.reshape(-1)[first : first + _CELLS_AT_ONCE])
        cells[floor] = evaluate(condition.expr, world.axes, np.stack([floor % width, floor // width]).T)
    return cells.reshape(walls.shape)

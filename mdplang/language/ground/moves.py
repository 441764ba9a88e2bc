"""Moving: the built-in actions with their slip, and `move` in a block."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import cache, cached_property, partial
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import Span, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.evaluate import evaluate
from mdplang.language.grid.maps import Layer
from mdplang.language.ground.claims import not_a_probability
from mdplang.language.ground.contexts import DOOR, SLIP, START_BLOCK, STEP_BLOCK
from mdplang.language.ground.directions import direction
from mdplang.language.ground.grounder import BlockBuilder, mismatch
from mdplang.language.ground.terms import (
    FALSE,
    TRUE,
    Binder,
    Term,
    apply,
    choose,
    connect,
    constant,
    draw,
    guarded,
    look_up,
    negate,
    old,
    read,
    sample,
    table_of,
)
from mdplang.language.ground.values import TOP, Cell, Scope, Symbol, Value, verify_members
from mdplang.language.ground.world import World
from mdplang.language.limits import PLACE_CELLS
from mdplang.language.numbers import OVERSHOOT
from mdplang.language.resolve.builtins import DIRECTIONS
from mdplang.language.resolve.symbols import Local
from mdplang.language.text import syntax as s
from mdplang.variables import Domain, Variable

_LARGEST_TABLE = 4_000_000  # beyond it, a move is worked out on each step

Point = tuple[Term, Term]
Offset = tuple[int, int]


class Mover:
    def __init__(self, world: World) -> None:
        self._world, self._grounder = world, world.grounder

    @cached_property
    def doors(self) -> dict[s.Place, Term]:
        """When each one is shut."""
        lines = [line for line in self._world.lines if line.kind == "door"]
        return {line: self._is_shut(line.options[0].values[0]) for line in lines}

    @cached_property
    def thin_walls(self) -> list[tuple[ir.ThinWall, Term]]:
        """With when each is shut. Those that always are make one."""
        lines = self._grounder.lines(s.ThinWall)
        PLACE_CELLS.verify(2 * self._world.map.walls.size * sum(bool(line.condition) for line in lines), "the grid")
        groups = [[line for line in lines if not line.condition], *([line] for line in lines if line.condition)]
        found = []
        for group in filter(None, groups):
            layers = np.zeros((2, *self._world.map.walls.shape), np.bool_)
            for line in group:
                self._grounder.attempt(partial(self._mark, line, layers), None)
            shut = self._is_shut(group[0].condition) if group[0].condition else TRUE
            east, south = (ir.Table("wall", layer) for layer in layers)
            found.append(
                (ir.ThinWall(east, south, shut.expr if group[0].condition else None, span=group[0].span), shut)
            )
        return found

    def _is_shut(self, condition: s.Expr) -> Term:
        """A door that reads where a move ends would depend on itself."""
        name = s.Name("wall", extent=condition.extent)
        return self._grounder.once(("door", condition), name, partial(self._grounder.condition, condition, DOOR))

    def _mark(self, line: s.ThinWall, layers: Layer) -> None:
        (rows, columns), (other_rows, other_columns) = sorted(
            (self._world.rectangle(side, TOP) for side in line.sides),
            key=lambda side: (side[0].start or 0, side[1].start or 0),
        )
        if not rows.stop and not other_rows.stop:  # both ranges have shrunk to nothing
            return
        for layer, along, across in (
            (0, (rows, other_rows), (columns, other_columns)),
            (1, (columns, other_columns), (rows, other_rows)),
        ):
            if along[0] == along[1] and across[0].start + 1 == across[0].stop == across[1].start == across[1].stop - 1:
                layers[layer, rows, columns] = True
                return
        hint = "name two rows or two columns that lie side by side, as in `wall between (1, 0..3) and (2, 0..3)`"
        raise fault("these cells are not neighbours, one for one", line.span, hint)

    def rule(self, moves: list[str]) -> ir.Rule | None:
        """One rule for all the built-in `moves`. Its argument, and what the slip draws, pick an offset from a table."""
        ways = self._ways(moves)
        line, can_slip = self._grounder.settings.get("slip"), ways.shape[1] > 1 or self._grounder.resolved.uses("moved")
        if line and self._slip.constant != 0 and not can_slip:
            hint = "a slip needs `moved` or a built-in move, and somewhere else to go; try `in place`, or `chance`"
            raise fault("no move can suffer this slip", line.span, hint)
        if not moves:
            return None
        body = BlockBuilder(self._grounder, STEP_BLOCK, [])
        argument = self._grounder.new_local(constant(0))
        moving = TRUE if "stay" not in moves else apply("!=", [argument, constant(moves.index("stay"))])
        inner = body.under(moving)
        way = inner.keep(self._draw_way(ways.shape[1], lambda term: term))
        dx, dy = (inner.keep(look_up(table_of("moves", ways[..., axis]), [argument, way])) for axis in (0, 1))
        self._shift(inner, dx, dy, bool(ways.all(axis=2).any()))
        body.write_if(moving, inner)
        span = self._grounder.settings.get("moves", self._world.line).span
        return ir.Rule((cast("ir.Local", argument.expr),), TRUE.expr, tuple(body.out), span=span)

    def _ways(self, moves: Sequence[str], slipping: bool = True) -> NDArray[np.int64]:
        """(moves, ways, 2) the offset that each was meant to have, and then those that it may slip to."""
        line = self._grounder.settings.get("slip") if slipping else None
        ways = [[DIRECTIONS[move], *self._slips(move, line)] for move in moves]
        count = max(map(len, ways), default=1)
        return np.array([each if len(each) == count else each * count for each in ways], np.int64).reshape(-1, count, 2)

    def _slips(self, move: str, line: s.Setting | None) -> list[Offset]:
        if line is None or move == "stay":
            return []
        dx, dy = DIRECTIONS[move]
        others = [DIRECTIONS[other] for other in self._world.directions if other not in (move, "stay")]
        return {"sideways": [(dy, -dx), (-dy, dx)], "in place": [(0, 0)]}.get(line.form, others)

    @cached_property
    def _slip(self) -> Term:
        expr = self._grounder.settings["slip"].values[0]
        number = self._grounder.once("slip", s.Name("slip", extent=expr.extent), partial(self._grounder.number, expr))
        amount = self._grounder.finished(number, expr, SLIP)
        if amount.constant is not None and not 0 <= amount.constant <= 1:
            raise not_a_probability(Fraction(amount.constant), expr.span)
        return amount

    def _draw_way(self, count: int, as_of: Callable[[Term], Term]) -> Term:
        """0 is the way that was meant."""
        if count == 1:
            return constant(0)
        binder, span = Binder(self._grounder.new_local), self._grounder.settings["slip"].values[0].span
        amount = binder.shared(as_of(self._slip))
        ends = [apply(">=", [amount, constant(-OVERSHOOT)]), apply("<=", [amount, constant(1 + OVERSHOOT)])]
        amount = guarded(
            connect("and", ends), amount, ["the slip is not a probability"], "a probability lies in [0, 1]", span
        )
        share = binder.shared(apply("/", [amount, constant(count - 1)], span))
        return binder.around(draw([constant(way) for way in range(count)], [None, *[share] * (count - 1)], span))

    def _shift(self, builder: BlockBuilder, dx: Term, dy: Term, maybe_diagonal: bool) -> None:
        x, y = self._world.position
        to = builder.keep(apply("+", [x, dx])), builder.keep(apply("+", [y, dy]))
        blocked = self._blocked(
            (x, y), to, maybe_diagonal, (lambda term: term) if builder.context is START_BLOCK else old
        )
        self._grounder.spend(blocked.size, self._world.line.span)
        builder.out.append(ir.If(negate(blocked).expr, self._go(*to)))

    def _blocked(self, start: Point, end: Point, maybe_diagonal: bool, as_of: Callable[[Term], Term]) -> Term:
        """`as_of` reads a door's condition. A diagonal move needs both ways round the corner to be free."""
        (x, y), (to_x, to_y) = start, end

        def is_shut(x: Term, y: Term) -> Term:
            doors = (
                [look_up(self._world.layer(line), [y, x], FALSE), as_of(shut)] for line, shut in self.doors.items()
            )
            return connect("or", [self._world.is_wall(x, y), *(connect("and", door) for door in doors)])

        across, down = apply("!=", [to_x, x]), apply("!=", [to_y, y])
        reasons = [is_shut(to_x, to_y)]
        if maybe_diagonal:
            reasons.append(connect("and", [across, down, connect("or", [is_shut(to_x, y), is_shut(x, to_y)])]))
        left, top = apply("min", [x, to_x]), apply("min", [y, to_y])
        for wall, shut in self.thin_walls:
            east = [look_up(wall.east, [row, left], FALSE) for row in (y, to_y)[: 1 + maybe_diagonal]]
            south = [look_up(wall.south, [top, column], FALSE) for column in (x, to_x)[: 1 + maybe_diagonal]]
            crossings = [
                connect("and", [moves, connect("or", walls)]) for moves, walls in ((across, east), (down, south))
            ]
            reasons.append(connect("and", [connect("or", crossings), as_of(shut)]))
        return connect("or", reasons)

    # Cells and directions as values

    def call(self, expr: s.Call, scope: Scope) -> Value:
        first, second = (self._grounder.value(argument, scope) for argument in expr.arguments)
        if expr.function.name == "turned":
            return self._turned(
                self._direction(first, expr.arguments[0]), self._grounder.number(expr.arguments[1], scope), expr
            )
        cell, way = self._world.as_cell(first, expr.arguments[0]), self._direction(second, expr.arguments[1])
        slips = expr.function.name == "moved" and "slip" in self._grounder.settings
        if slips and self._grounder.settings["slip"].form == "evenly":
            verify_members(way, (*self._world.directions, "stay"), expr.arguments[1].span)
        return self._moved(cell, way, self._ways(way.members, slips), scope, expr.span)

    def _direction(self, value: Value, expr: s.Expr) -> Symbol:
        if not isinstance(value, Symbol):
            raise mismatch(value, expr, "a direction")
        if odd := next((member for member in value.members if member not in DIRECTIONS), None):
            raise fault(f"`{odd}` is not a direction", expr.span, f"the directions are {', '.join(DIRECTIONS)}")
        return value

    def _moved(self, cell: Cell, meant: Symbol, ways: NDArray[np.int64], scope: Scope, span: Span) -> Cell:
        """In a step, doors and the slip are read as they were before it."""
        as_of, binder = old if scope.in_step else (lambda term: term), Binder(self._grounder.new_local)
        number, position = binder.shared(cell.number), binder.shared(meant.position)
        way, has_doors = (
            self._draw_way(ways.shape[1], as_of),
            self.doors or any(wall.shut for wall, _ in self.thin_walls),
        )
        if not has_doors and cell.width * cell.height * ways.size <= _LARGEST_TABLE:
            ends, slip_matters = self._grounder.once(
                ("moved", ways.tobytes(), ways.shape),
                s.Name("moved", extent=self._world.line.extent),
                partial(self._tabulated, ways),
            )
            if ways.shape[1] > 1:  # a draw that changes nothing would only double the work
                way = choose(look_up(slip_matters, [position, number], span=span), way, constant(0))
            found = look_up(ends, [position, way, number], span=span)
        else:
            way = binder.shared(way)
            offsets = [look_up(table_of("moves", ways[..., axis]), [position, way]) for axis in (0, 1)]
            found = self._end(number, offsets, bool(ways.all(axis=2).any()), as_of, binder)
            found = guarded(
                apply(">=", [number, constant(0)]), found, ["this cell is off the map"], self._world.extent, span
            )
        return replace(cell, number=binder.around(found))

    def _end(
        self, number: Term, offsets: Sequence[Term], maybe_diagonal: bool, as_of: Callable[[Term], Term], binder: Binder
    ) -> Term:
        width = constant(self._world.width)
        x, y = (binder.shared(apply(operator, [number, width])) for operator in ("%", "//"))
        to_x, to_y = (binder.shared(apply("+", pair)) for pair in zip((x, y), offsets, strict=True))
        blocked = self._blocked((x, y), (to_x, to_y), maybe_diagonal, as_of)
        return choose(blocked, number, apply("+", [apply("*", [to_y, width]), to_x]))

    def _tabulated(self, ways: NDArray[np.int64]) -> tuple[ir.Table, ir.Table]:
        """(moves, ways, cells) where each move ends, and (moves, cells) whether that depends on the way."""
        cells = Variable.over("cell", Domain("int", 0, self._world.map.walls.size - 1))

        @cache
        def ends(dx: int, dy: int) -> NDArray[Any]:
            binder = Binder(self._grounder.new_local)
            end = binder.around(self._end(read(cells), [constant(dx), constant(dy)], bool(dx and dy), old, binder))
            return evaluate(end.expr, [cells], np.arange(cells.high + 1)[:, None])

        found = np.array([[ends(*offset) for offset in each] for each in ways.tolist()])
        return ir.Table("moved", found), ir.Table("moved", (found != found[:, :1]).any(axis=1))

    def _turned(self, way: Symbol, quarters: Term, expr: s.Call) -> Symbol:
        """Clockwise, with y running down."""
        names, offsets = (
            {offset: name for name, offset in DIRECTIONS.items()},
            [DIRECTIONS[each] for each in way.members],
        )
        turns = [[names[offset] for offset in ((dx, dy), (-dy, dx), (-dx, -dy), (dy, -dx))] for dx, dy in offsets]
        members = tuple(dict.fromkeys([*self._world.directions, *(name for each in turns for name in each)]))
        table = table_of("turned", [list(map(members.index, each)) for each in turns])
        position = look_up(table, [way.position, apply("%", [quarters, constant(4)], expr.span)], span=expr.span)
        return (
            Symbol(position, members)
            if position.constant is None
            else Symbol.of(members[int(position.constant)], expr.span)
        )

    # The built-in agent, in a block

    def put(self, builder: BlockBuilder, number: Term, span: Span) -> None:
        number, width = builder.keep(number), constant(self._world.width)
        builder.out.extend(self._go(apply("%", [number, width], span), apply("//", [number, width], span)))

    def _go(self, x: Term, y: Term) -> ir.Block:
        """These have no span, which tells them from the spec's own assignments: they never end in a wall."""
        return tuple(ir.Assign(axis, None, term.expr) for axis, term in zip(self._world.axes, (x, y), strict=True))

    def move(self, builder: BlockBuilder, step: s.Move, scope: Scope) -> None:
        name, world = step.where, self._world
        self._grounder.verify_agent(world.position[0].expr, step.span)
        if not step.to_place:
            is_value = isinstance(self._grounder.definition(name), s.Var | s.Param | s.Let | Local)
            way = self._direction(self._grounder.value(name, scope), name) if is_value else Symbol.of(direction(name))
            offsets, position = self._ways(way.members, False)[:, 0], builder.keep(builder.finished(way.position, name))
            dx, dy = (builder.keep(look_up(table_of("moves", offsets[:, axis]), [position])) for axis in (0, 1))
            self._shift(builder, dx, dy, bool(offsets.all(axis=1).any()))
            return
        if not self._grounder.symbols.is_place(name.name):
            places = [line.name.name for line in world.lines if line.kind not in ("wall", "door")]
            hint = did_you_mean(name.name, places) or "name `start`, `goal`, a region, a flag or a rock"
            hint += f"; for a cell, write `here = {name.name}`" * (self._grounder.definition(name) is not None)
            raise fault(f"`{name.name}` is not a place", name.span, hint)
        self.jump(builder, world.union(world.lines_of(name.name), name), name)

    def jump(self, builder: BlockBuilder, cells: ir.Table, name: s.Name) -> None:
        """To any of the cells, equally likely."""
        ys, xs = self._grounder.once(("cells", id(cells)), name, cells.values.nonzero)
        if not len(xs):
            message, hint = f"`{name.name}` has no open cell", "give it at least one that is not a wall"
            if builder.certain:
                raise fault(message, name.span, hint)
            builder.out.append(ir.Verify(FALSE.expr, message, hint, span=name.span))
            return
        which = constant(0)
        if len(xs) > 1:
            which = builder.keep(sample("uniform", [which, constant(len(xs) - 1)], name.span))
        builder.out.extend(self._go(*(look_up(ir.Table(name.name, axis), [which]) for axis in (xs, ys))))


def mover_of(world: World) -> Mover:
    return world.grounder.once("mover", s.Name("moves", extent=world.line.extent), lambda: Mover(world))

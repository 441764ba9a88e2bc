"""Moving: the built-in actions with their slip, and `move` in a block."""

from __future__ import annotations

from fractions import Fraction
from functools import cached_property
from typing import cast

import numpy as np

from mdplang.diagnostics import Span, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.ground.actions import DIRECTIONS, direction, listed_moves
from mdplang.language.ground.claims import not_a_probability
from mdplang.language.ground.contexts import DOOR, SLIP, START_BLOCK, STEP_BLOCK
from mdplang.language.ground.grounder import BlockBuilder
from mdplang.language.ground.terms import (
    FALSE,
    TRUE,
    Term,
    apply,
    connect,
    constant,
    draw,
    look_up,
    negate,
    old,
    sample,
    table_of,
)
from mdplang.language.ground.world import World
from mdplang.language.numbers import OVERSHOOT
from mdplang.language.text import syntax as s

Offset = tuple[int, int]


class Mover:
    def __init__(self, world: World) -> None:
        self._world, self._grounder = world, world.grounder

    @cached_property
    def doors(self) -> dict[s.Place, Term]:
        """When each one is shut."""
        lines = [line for line in self._world.lines if line.kind == "door"]
        return {line: self._grounder.condition(line.options[0].values[0], DOOR) for line in lines}

    def rule(self, moves: list[str]) -> ir.Rule | None:
        """One rule for all the built-in `moves`. Its argument, and what the slip draws, pick an offset from a table."""
        line = self._grounder.settings.get("slip")
        ways = [[DIRECTIONS[move], *self._slips(move, line)] for move in moves]
        count = max(map(len, ways), default=1)
        amount = self._slip_amount(line, count > 1) if line else FALSE
        if not moves:
            return None
        body = BlockBuilder(self._grounder, STEP_BLOCK, [])
        argument, way = self._grounder.new_local(constant(0)), constant(0)
        moving = TRUE if "stay" not in moves else apply("!=", [argument, constant(moves.index("stay"))])
        inner = body.under(moving)
        if line and count > 1:
            way = inner.keep(self._draw_way(inner, amount, count, line.values[0].span))
        offsets = np.array([each if len(each) == count else each * count for each in ways])
        dx, dy = (inner.keep(look_up(table_of("moves", offsets[..., axis]), [argument, way])) for axis in (0, 1))
        self._shift(inner, dx, dy, bool(offsets.all(axis=2).any()))
        body.write_if(moving, inner)
        span = self._grounder.settings.get("moves", self._world.line).span
        return ir.Rule((cast("ir.Local", argument.expr),), TRUE.expr, tuple(body.out), span=span)

    def _slips(self, move: str, line: s.Setting | None) -> list[Offset]:
        if line is None or move == "stay":
            return []
        dx, dy = DIRECTIONS[move]
        others = [DIRECTIONS[other] for other in listed_moves(self._grounder) if other not in (move, "stay")]
        return {"sideways": [(dy, -dx), (-dy, dx)], "in place": [(0, 0)]}.get(line.form, others)

    def _slip_amount(self, line: s.Setting, can_slip: bool) -> Term:
        expr = line.values[0]
        amount = self._grounder.finished(self._grounder.number(expr), expr, SLIP)
        if amount.constant is not None and not 0 <= amount.constant <= 1:
            raise not_a_probability(Fraction(amount.constant), expr.span)
        if not can_slip and amount.constant != 0:
            hint = "a slip needs a built-in move and somewhere else to go; try `in place`, or `chance` in your actions"
            raise fault("no move can suffer this slip", line.span, hint)
        return amount

    @staticmethod
    def _draw_way(builder: BlockBuilder, amount: Term, count: int, span: Span) -> Term:
        """0 is the way that was meant."""
        if amount.constant is None:
            amount = builder.keep(amount)
            ends = [apply(">=", [amount, constant(-OVERSHOOT)]), apply("<=", [amount, constant(1 + OVERSHOOT)])]
            message, hint = "the slip is not a probability", "a probability lies in [0, 1]"
            builder.out.append(ir.Verify(connect("and", ends).expr, message, hint, span=span))
        share = builder.keep(apply("/", [amount, constant(count - 1)], span))
        return draw([constant(way) for way in range(count)], [None, *[share] * (count - 1)], span)

    def _shift(self, builder: BlockBuilder, dx: Term, dy: Term, maybe_diagonal: bool) -> None:
        x, y = self._world.position
        to_x, to_y = builder.keep(apply("+", [x, dx])), builder.keep(apply("+", [y, dy]))
        blocked = self._blocked(builder, to_x, to_y)
        if maybe_diagonal:
            beside = connect("or", [self._blocked(builder, to_x, y), self._blocked(builder, x, to_y)])
            diagonal = [apply("!=", [offset, constant(0)]) for offset in (dx, dy)]
            blocked = connect("or", [blocked, connect("and", [*diagonal, beside])])
        self._grounder.spend(blocked.size, self._world.line.span)
        builder.out.append(ir.If(negate(blocked).expr, self._go(to_x, to_y)))

    def _blocked(self, builder: BlockBuilder, x: Term, y: Term) -> Term:
        reasons = [self._world.is_wall(x, y)]
        for line, shut in self.doors.items():
            in_door = look_up(self._world.layer(line), [y, x], FALSE)
            reasons.append(connect("and", [in_door, shut if builder.context is START_BLOCK else old(shut)]))
        return connect("or", reasons)

    def _go(self, x: Term, y: Term) -> ir.Block:
        """These have no span, which tells them from the spec's own assignments: they never end in a wall."""
        return tuple(ir.Assign(axis, None, term.expr) for axis, term in zip(self._world.axes, (x, y), strict=True))

    def move(self, builder: BlockBuilder, step: s.Move) -> None:
        name, world = step.where, self._world
        if not step.to_place:
            dx, dy = DIRECTIONS[direction(name)]
            self._shift(builder, constant(dx), constant(dy), bool(dx and dy))
            return
        if not self._grounder.is_place(name.name):
            places = [line.name.name for line in world.lines if line.kind not in ("wall", "door")]
            hint = did_you_mean(name.name, places) or "name `start`, `goal`, a region, a flag or a rock"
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

"""What places do: set the start, pay, get collected, and end the run."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from typing import Any, cast

import numpy as np

from mdplang.diagnostics import fault
from mdplang.language import ir
from mdplang.language.ground.contexts import PLACE_REWARD
from mdplang.language.ground.directions import listed_moves
from mdplang.language.ground.grounder import BlockBuilder
from mdplang.language.ground.moves import mover_of
from mdplang.language.ground.terms import FALSE, TRUE, Term, as_float_if_huge, connect, look_up, negate, read
from mdplang.language.ground.world import World
from mdplang.language.resolve.builtins import DIRECTIONS
from mdplang.language.resolve.symbols import defined_twice
from mdplang.language.text import syntax as s
from mdplang.language.traversal import walk

_OPTIONS = {
    "goal": ("reward", "terminal"),
    "region": ("reward", "terminal"),
    "flag": ("reward", "after"),
    "rock": ("reward", "after"),
}


class Places:
    def __init__(self, world: World) -> None:
        self._world, self._grounder = world, world.grounder
        self._rewards: dict[s.Place, Term] = {}

    def begin(self, start: BlockBuilder) -> None:
        """Check every line's cells, and put the agent on the start."""
        world, grounder = self._world, self._grounder
        for line in world.lines:
            grounder.attempt(partial(world.layer, line, line.kind == "wall"), None)
        for side, length in (("width", world.width), ("height", world.height)):
            grounder.attempt(partial(self._verify_side, side, length), None)
        lines = [line for line in world.lines if line.kind == "start"]
        if not grounder.has_agent:
            self._verify_no_agent_needed()
            return
        if not lines:
            hint = "add a line such as `start at (0, 0)`, or a variable such as `var robot: cell = (0, 0)`"
            raise fault("a grid needs a start", world.line.span, hint)
        mover_of(world).jump(start, world.union(lines, lines[0].name), lines[0].name)

    def _verify_no_agent_needed(self) -> None:
        for line in self._world.lines:
            if line.kind in ("goal", "flag", "rock") or (line.kind == "region" and line.options):
                what = f"`{line.kind}`" if line.kind != "region" else f"a region's `{line.options[0].key}`"
                hint = "write a plain `region`, and use it as in `terminal when NAME(robot)`; or add `start at`"
                raise fault(f"{what} is for the built-in agent, but the spec has no `start at`", line.span, hint)

    def _verify_side(self, side: str, length: int) -> None:
        """`grid width x height` may take these from params of the same names."""
        line = self._grounder.names.get(side)
        if line is None:
            return
        value = self._grounder.value(line.name) if isinstance(line, s.Param | s.Let) else None
        if not isinstance(value, Term) or value.constant != length:
            hint = f"choose another name; the grid declares `{side}`, as {length}"
            raise defined_twice(f"`{side}` is defined", line, self._world.line, hint)

    def finish(self, start: BlockBuilder, after: BlockBuilder, rules: tuple[ir.Rule, ...]) -> None:
        """The end of a step: the agent must be on the floor; places pay; then they are collected."""
        if not self._grounder.has_agent:
            return
        self._verify_on_floor(start, start.out)
        self._verify_on_floor(after, (rules, after.out))
        collecting = after.under(TRUE)
        for line in self._world.lines:
            if line.kind in _OPTIONS:
                self._grounder.attempt(partial(self._arrive, line, after, collecting), None)
        after.out.extend(collecting.out)

    def _verify_on_floor(self, builder: BlockBuilder, earlier: object) -> None:
        assignments = [node for node in walk(earlier) if isinstance(node, ir.Assign)]
        by_hand = [node.span for node in assignments if node.variable in self._world.axes and node.span]
        builder.out.append(ir.Settle())
        if by_hand:
            on_floor = negate(self._world.is_wall(*self._world.position))
            hint = "test `wall(x, y)` after changing `x` or `y`, or use `move`, which stops at walls"
            builder.out.append(ir.Verify(on_floor.expr, "the agent ends up inside a wall", hint, span=by_hand[-1]))

    def _arrive(self, line: s.Place, paying: BlockBuilder, collecting: BlockBuilder) -> None:
        world, grounder = self._world, self._grounder
        _verify_options(line)
        x, y = world.position
        layer = world.layer(line)
        arrives = look_up(layer, [y, x], span=line.span)
        holder = world.holder(line, line.name) if line.kind in ("flag", "rock") else None
        if holder:
            index = look_up(_numbered(layer), [y, x], span=line.span) if line.kind == "rock" else None
            earlier = [world.collected(name, True) for name in self._prerequisites(line, line.name)]
            arrives = paying.keep(connect("and", [arrives, negate(read(holder, index)), *earlier]))
            collect = ir.Assign(holder, index and index.expr, TRUE.expr, span=line.span)
            collecting.out.append(ir.If(arrives.expr, (collect,)))
        if option := line.option("reward"):
            amount = as_float_if_huge(grounder.number(option.values[0]))
            self._rewards[line] = grounder.finished(amount, option, PLACE_REWARD)
            if amount.constant != 0:
                source = grounder.payments.setdefault(line, len(grounder.payments))
                paying.out.append(ir.If(arrives.expr, (ir.Pay(amount.expr, None, source, span=line.span),)))

    def _prerequisites(self, line: s.Place, needed_by: s.Name) -> tuple[s.Expr, ...]:
        option = line.option("after")
        names = cast("tuple[s.Name, ...]", option.values if option else ())

        def follow() -> None:
            for name in names:
                self._prerequisites(self._world.collectable(name), name)

        self._grounder.once((line, "after"), needed_by, follow)  # which refuses a circle
        return names

    def terminal(self) -> Term:
        lines = [line for line in self._world.lines if _ends_run(line)]
        x, y = self._world.position
        return look_up(self._world.union(lines, lines[0].name), [y, x]) if lines else FALSE

    def picture(self) -> ir.Grid:
        world = self._world
        groups: dict[object, list[s.Place]] = {}
        for line in world.lines:
            if line.kind != "wall":
                key = line if line.kind == "door" else (line.name.name, line.kind == "start", _ends_run(line))
                groups.setdefault(key, []).append(line)
        directions = {move: DIRECTIONS[move] for move in listed_moves(self._grounder)}
        frame: Any = world.map.frame and tuple(map(float, world.map.frame))
        places = tuple(map(self._place, groups.values()))
        thin_walls = tuple(wall for wall, _ in mover_of(world).thin_walls)
        parts = world.walls(), places, directions, frame, thin_walls, self._grounder.has_agent
        return ir.Grid(world.width, world.height, *parts, span=world.line.span)

    def _place(self, lines: list[s.Place]) -> ir.Place:
        first, world = lines[0], self._world
        cells = world.union(lines, first.name)
        amounts = {self._rewards[line].constant if line in self._rewards else None for line in lines}
        overlap = lines[1:] and sum(world.layer(line).values.sum() for line in lines) > cells.values.sum()
        amount = None if overlap or len(amounts) > 1 else amounts.pop()
        reward = None if amount is None else Fraction(amount)
        shut = mover_of(world).doors[first].expr if first.kind == "door" else None
        return ir.Place(
            first.name.name, cast("Any", first.kind), cells, _ends_run(first), reward, shut, span=first.span
        )


def _ends_run(line: s.Place) -> bool:
    return line.kind == "goal" or line.option("terminal") is not None


def _verify_options(line: s.Place) -> None:
    for option in line.options:
        if option.key not in _OPTIONS[line.kind]:
            hint = (
                "`after` is for flags and rocks"
                if option.key == "after"
                else f"write `terminal when has({line.name.name})`"
            )
            raise fault(f"a {line.kind} cannot have `{option.key}`", option.span, hint)
        if option is not line.option(option.key):
            raise fault(f"`{option.key}` is given twice", option.span, "keep one of them")


def _numbered(layer: ir.Table) -> ir.Table:
    """Each cell's position in reading order, and 0 elsewhere."""
    numbers = np.zeros(layer.values.shape, np.int32)
    numbers[layer.values] = np.arange(np.count_nonzero(layer.values))
    return ir.Table(layer.name, numbers)

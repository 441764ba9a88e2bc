"""Diagrams as Python values. Equal functions are the same object, and unused nodes are collected now and then."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from enum import IntEnum
from functools import reduce
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import ArrayLike

from mdplang import work
from mdplang.diagrams import nodes
from mdplang.diagrams.frozen import LEAF, Frozen
from mdplang.diagrams.nodes import COUNT, CURSOR, DEPTH, FRAME, LAST_LEVEL, LINES, RESULT, STEPS, Tables
from mdplang.limits import Limit
from mdplang.mdp import Floats, Indices
from mdplang.mdp.layout import distinct

NODES = Limit("diagram_nodes", 32_000_000, "nodes")
ADVICE = "make the model smaller, score a `policy` line with `mdplang simulate --policy`, or see `mdplang plan`"

_FIRST_ROOM = 1 << 14
_LEAST_COLLECTED = 1 << 19  # nodes, below which keeping the cache is worth more than their room
_FIRST_LINES = 1 << 16
_STEP_WORK, _CALL_WORK = 10, 2_000


class Semiring(IntEnum):
    REALS = 0
    FIELD = 1  # whole numbers modulo PRIME
    BOOLEANS = 2
    MAXIMUM = 3  # a product keeps its second factor where the first is true, and is -inf elsewhere


class Diagram:
    __slots__ = ("__weakref__", "manager", "node")

    def __init__(self, manager: Manager, node: int) -> None:
        self.manager, self.node = manager, node

    def __bool__(self) -> bool:
        """Whether it is anything but 0 anywhere."""
        return self.node != nodes.ZERO

    def _with(self, operation: int, other: Diagram | float) -> Diagram:
        return self.manager.apply(operation, self, self.manager.diagram(other))

    def __add__(self, other: Diagram | float) -> Diagram:
        return self._with(nodes.PLUS, other)

    def __sub__(self, other: Diagram | float) -> Diagram:
        return self._with(nodes.MINUS, other)

    def __mul__(self, other: Diagram | float) -> Diagram:
        """0 times infinity is 0."""
        return self._with(nodes.TIMES, other)

    def __and__(self, other: Diagram) -> Diagram:
        return self._with(nodes.AND, other)

    def __or__(self, other: Diagram) -> Diagram:
        return self._with(nodes.OR, other)

    def __invert__(self) -> Diagram:
        return self.equals(0)

    def __lt__(self, other: Diagram | float) -> Diagram:
        return self._with(nodes.LESS, other)

    def __gt__(self, other: Diagram | float) -> Diagram:
        return self.manager.diagram(other) < self

    def __abs__(self) -> Diagram:
        return self.maximum(self.manager.zero - self)

    def rounded_up(self, bits: int) -> Diagram:
        """To so many of a float's 53, so that leaves which differ only by rounding mostly become one."""
        return self._with(nodes.ROUNDED_UP, 2.0 ** (53 - bits) - 1)

    def equals(self, other: Diagram | float) -> Diagram:
        return self._with(nodes.EQUAL, other)

    def maximum(self, other: Diagram | float) -> Diagram:
        return self._with(nodes.MAX, other)

    def minimum(self, other: Diagram | float) -> Diagram:
        return self._with(nodes.MIN, other)

    def without(self, other: Diagram) -> Diagram:
        """0 in that set."""
        return other.choose(0, self)

    def plus(self, other: Diagram | float, semiring: Semiring) -> Diagram:
        return self._with(nodes.PLUS + semiring, other)

    def times(self, other: Diagram | float, semiring: Semiring) -> Diagram:
        return self._with(nodes.TIMES + semiring, other)

    def choose(self, then: Diagram | float, otherwise: Diagram | float) -> Diagram:
        """The first in this set, and the second elsewhere."""
        manager = self.manager
        return manager.apply(nodes.IF_THEN_ELSE, self, manager.diagram(then), manager.diagram(otherwise))

    def sum_product(self, other: Diagram | float, levels: Iterable[int], semiring: Semiring) -> Diagram:
        """The product, summed over these variables."""
        manager = self.manager
        return manager.apply(nodes.SUM_OF_PRODUCTS + semiring, self, manager.diagram(other), manager.cube(levels))

    def expectation(self, other: Diagram, levels: Sequence[int], semiring: Semiring) -> Diagram:
        """The same, where this is a distribution over them. It is exact where the other does not read them."""
        self.manager.tables.counts[LAST_LEVEL] = max(levels, default=-1)
        return self.manager.apply(nodes.EXPECTATION + semiring, self, other, self.manager.cube(levels))

    def exists(self, levels: Iterable[int], within: Diagram | float = 1) -> Diagram:
        return self.sum_product(within, levels, Semiring.BOOLEANS)

    @property
    def constant(self) -> float | None:
        words = self.manager.tables.nodes[2 * self.node : 2 * self.node + 2]
        return float(words.view(np.float64)[0]) if words[1] >> 32 == LEAF else None

    @property
    def frozen(self) -> Frozen:
        return self.manager.freeze(self)

    @property
    def leaves(self) -> Floats:
        """Rising."""
        frozen = self.frozen
        return np.sort(frozen.values[frozen.is_leaf])

    def mapped(self, function: Callable[[Floats], Floats | Indices]) -> Diagram:
        """With all its leaves replaced at once."""
        frozen = self.frozen
        is_leaf = frozen.is_leaf
        frozen.values[is_leaf] = function(frozen.values[is_leaf])
        return self.manager.thaw(frozen)

    def looked_up(self, table: Floats | Indices) -> Diagram:
        """Its leaves are positions in the table."""
        return self.mapped(lambda leaves: table[leaves.astype(np.int64)])

    def numbered(self) -> tuple[Diagram, Floats]:
        """With the position of each leaf among them all, which rise."""
        leaves = self.leaves
        return self.mapped(leaves.searchsorted), leaves

    def composed(self, conditions: Mapping[int, Diagram]) -> Diagram:
        """With these in place of the variables at some levels, all at once."""
        return self.manager.compose(self.frozen, conditions)


class Manager:
    """One thread may use it. A call that raises an error leaves it sound."""

    def __init__(self, most_levels: int) -> None:
        self._live: WeakValueDictionary[int, Diagram] = WeakValueDictionary()
        self._cubes: dict[tuple[int, ...], Diagram] = {}
        self._constants: dict[float, Diagram] = {}
        self._next_collection, self._lines_used = _LEAST_COLLECTED, 0
        empty, stack = np.zeros(0, np.int32), np.zeros(FRAME * (most_levels + 3), np.int64)
        self.tables = Tables(np.zeros(0, np.int64), empty, stack[:0], empty, stack, np.zeros(STEPS + 1, np.int64))
        self._resize(_FIRST_ROOM)
        self.zero, self.one, self.minus_infinity = (self.diagram(each) for each in (0.0, 1.0, -np.inf))

    def allow_levels(self, more: int) -> None:
        self._use(self.tables._replace(stack=np.pad(self.tables.stack, (0, FRAME * more))))

    def diagram(self, value: Diagram | float) -> Diagram:
        if isinstance(value, Diagram):
            return value
        if value not in self._constants:
            self._constants[value] = self.table([], np.array([value], float))
        return self._constants[value]

    def table(self, levels: Sequence[int], values: ArrayLike) -> Diagram:
        """As `Frozen.of_table`."""
        return self.thaw(Frozen.of_table(levels, np.asarray(values, float)))

    def variable(self, level: int) -> Diagram:
        return self.cube([level])

    def cube(self, levels: Iterable[int]) -> Diagram:
        """The set in which all these variables are 1."""
        if (key := tuple(sorted(levels, reverse=True))) not in self._cubes:
            own = np.arange(len(key) + 2, dtype=np.int32)
            by_node, values = np.array([LEAF, LEAF, *key], np.int32), np.minimum(own, 1.0)
            self._cubes[key] = self.thaw(Frozen(by_node, own * (own < 2), own - (own > 1), values))
        return self._cubes[key]

    def union(self, sets: Iterable[Diagram]) -> Diagram:
        return reduce(Diagram.__or__, sets, self.zero)

    def intersection(self, sets: Iterable[Diagram]) -> Diagram:
        return reduce(Diagram.__and__, sets, self.one)

    def apply(self, operation: int, f: Diagram, g: Diagram, h: Diagram | None = None) -> Diagram:
        def begin() -> None:
            stack, self._counts[DEPTH] = self._stack, 1
            stack[0], stack[1], stack[2], stack[3], stack[4] = operation, f.node, g.node, h.node if h else nodes.ZERO, 0

        self._finish(begin, lambda: self._run())  # which changes as the tables grow
        return self._own(self._counts[RESULT])

    def compose(self, frozen: Frozen, conditions: Mapping[int, Diagram]) -> Diagram:
        levels, found = distinct(frozen.levels), np.empty(len(frozen.levels), np.int64)
        tests = [conditions[each] if each in conditions else self.variable(each) for each in levels[:-1].tolist()]

        by_node = np.empty_like(found)

        def begin() -> None:
            by_node[:] = np.array([*(each.node for each in tests), 0])[levels.searchsorted(frozen.levels)]
            self._counts[DEPTH] = self._counts[CURSOR] = 0

        self._finish(begin, lambda: nodes.compose(self.tables, frozen, by_node, found))
        return self._own(int(found[-1]))

    def thaw(self, frozen: Frozen) -> Diagram:
        """Its levels must rise along every path."""
        size = len(frozen.levels)
        self._collect_if(self.tables.counts[COUNT] + size > min(self._next_collection, self._most))
        self._make_room(size)
        nodes.thaw(self.tables, frozen, found := np.full(size, -1, np.int64))
        work.spend(3 * _STEP_WORK * size + 10 * _CALL_WORK)
        return self._own(int(found[-1]))

    def freeze(self, diagram: Diagram) -> Frozen:
        try:
            size = nodes.list_nodes(self.tables, diagram.node, self._listed)
            frozen = Frozen(
                np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size, np.int32), np.empty(size)
            )
            nodes.freeze(self.tables, self._listed, frozen)
        except BaseException:
            self.tables.marks[:] = 0
            raise
        work.spend(2 * _STEP_WORK * size + 20 * _CALL_WORK)
        return frozen

    @property
    def _most(self) -> int:
        return min(NODES.value, nodes.MOST_NODES)

    def _own(self, node: int) -> Diagram:
        if (found := self._live.get(node)) is None:
            found = self._live[node] = Diagram(self, node)
        return found

    def _finish(self, begin: Callable[[], None], go_on: Callable[[], bool]) -> None:
        """Nothing is collected in the middle of an operation, so one that meets the limit begins again."""
        counts = self._counts
        is_fresh = self._collect_if(counts[COUNT] > self._next_collection)
        lines, steps = _FIRST_LINES, 0
        begin()
        while True:
            counts[STEPS], counts[LINES] = 0, min(lines, len(self.tables.cache) // 2)
            self._lines_used = max(self._lines_used, lines)
            is_done = go_on()
            work.spend(_STEP_WORK * counts[STEPS] + _CALL_WORK)
            if is_done:
                return
            steps += counts[STEPS]
            lines *= 4 if steps >= 8 * lines else 1
            if counts[COUNT] >= self._most and not is_fresh:
                is_fresh = self._collect_if(True)
                begin()
            self._make_room(1)

    def _use(self, tables: Tables) -> None:
        self.tables, self._run = tables, nodes.run.partial(tables)
        self._stack, self._counts = tables.stack.data, tables.counts.data  # quicker, a cell at a time

    def _make_room(self, more: int) -> None:
        needed = int(self.tables.counts[COUNT]) + more
        if needed > len(self.tables.marks):
            if needed > self._most:
                raise NODES.error("the model's table of decision diagrams", advice=ADVICE)
            self._resize(min(1 << (needed - 1).bit_length(), self._most))

    def _resize(self, room: int) -> None:
        old, lines = self.tables, 1 << (room - 1).bit_length()
        old.nodes.resize(2 * room, refcheck=False)  # in place, since a copy would double the peak of memory
        buckets, cache = np.empty(lines, np.int32), np.zeros(min(2 * lines, 1 << 24), np.int64)
        self._use(old._replace(buckets=buckets, cache=cache, marks=np.zeros(room, np.int32)))
        self._listed = np.empty(room, np.int32)
        self._rehash()

    def _collect_if(self, is_due: bool) -> bool:
        if not is_due:
            return False
        live = list(self._live.values())
        roots = np.array([each.node for each in live], np.int64)
        nodes.compact(self.tables, roots)
        for diagram, node in zip(live, roots.tolist(), strict=True):
            diagram.node = node
        self._live = WeakValueDictionary({each.node: each for each in live})
        self.tables.cache[: 2 * self._lines_used] = 0
        self._lines_used = 0
        self._rehash()
        kept = int(self.tables.counts[COUNT])
        self._next_collection = max(3 * kept, _LEAST_COLLECTED, 3 * len(self.tables.marks) // 4)
        return True

    def _rehash(self) -> None:
        self.tables.buckets[:] = -1
        nodes.rehash(self.tables)

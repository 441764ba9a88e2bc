"""Which level of a diagram stands for which bit.

The bits of the action come first, and then those of any memory. Each slot then has a band of levels: room for the
draws that decide it, and its own bits from the highest, each followed by the same bit after the step, which is
*primed*. A slot's *code* is its value less the least that it can have.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np

from mdplang.diagnostics import Diagnostic, LimitError, Span
from mdplang.diagrams import LEAF, Classifier, Diagram, Frozen, Manager
from mdplang.language import ir, walk
from mdplang.mdp import Indices
from mdplang.mdp.states import initial_row

MOST_BITS = 20  # of a slot or a draw
ACTION_LEVELS = 32
MEMORY_LEVELS = range(ACTION_LEVELS, ACTION_LEVELS + 2 * MOST_BITS)  # of the monitors
BAND = 1 << 16
DRAW_LEVELS = BAND - 2 * MOST_BITS

_WIDEST_DEPENDENCY = 8  # slots. One that is wider says little about which of them belong together
_ROUNDS = 30


class UnsupportedError(LimitError):
    """The spec may be sound, but cannot be put in diagrams."""

    @staticmethod
    def of(what: str, span: Span | None, hint: str = "use `--engine explicit`") -> UnsupportedError:
        return UnsupportedError(Diagnostic(f"the symbolic engine does not take {what}", span, hint))


def bits_for(size: int) -> int:
    return (size - 1).bit_length()


class Encoding:
    def __init__(self, program: ir.Program) -> None:
        self.variables = program.variables
        self.owners = [each for each in sorted(self.variables, key=lambda each: each.slot) for _ in each.slots]
        for variable in self.variables:
            if bits_for(variable.domain.size) > MOST_BITS:
                what = f"`{variable.name}`, which has more than {2**MOST_BITS:,} values"
                raise UnsupportedError.of(what, variable.span, "give it a narrower range")
        self.lows = np.array([each.low for each in self.owners], np.int64)
        self.widths = np.array([bits_for(each.domain.size) for each in self.owners], np.int32)
        self.order = _order(program, len(self.owners))  # of the slots
        self._bands = (BAND * (np.argsort(self.order) + 1)).tolist()
        self.last_band = BAND * (len(self.order) + 1)  # for variables that come after all of these
        self.manager = Manager(2 * int(self.widths.sum()) + 2 * MEMORY_LEVELS.stop)

    @property
    def slots(self) -> range:
        return range(len(self.owners))

    def band(self, slot: int | None) -> int:
        """The first level for the draws that decide a slot, or that decide none."""
        return MEMORY_LEVELS.stop if slot is None else self._bands[slot]

    def levels(self, slots: Iterable[int], primed: bool = False) -> list[int]:
        return [each + primed for slot in slots for each in self._levels[slot]]

    @cached_property
    def _levels(self) -> list[range]:
        firsts = (band + DRAW_LEVELS for band in self._bands)
        return [range(first, first + 2 * width, 2) for first, width in zip(firsts, self.widths.tolist(), strict=True)]

    def value(self, slot: int) -> Diagram:
        """A code that stands for no value gives the greatest."""
        return self.manager.table(self._levels[slot], np.array(self.owners[slot].domain.stored))

    def slots_of(self, levels: Collection[int]) -> set[int]:
        columns = self._columns(np.array(list(levels), np.int32))[0]
        return set(columns[(columns >= 0) & (columns < len(self.owners))].tolist())

    def primed(self, frozen: Frozen, slots: Collection[int]) -> Diagram:
        is_chosen = np.zeros(len(self.owners) + 2, np.bool_)
        is_chosen[[self._bands[slot] // BAND for slot in slots]] = True
        return self.manager.thaw(
            frozen._replace(levels=frozen.levels + is_chosen.take(frozen.levels // BAND, mode="clip"))
        )

    def unprimed(self, diagram: Diagram) -> Diagram:
        frozen = diagram.frozen
        return self.manager.thaw(frozen._replace(levels=np.where(frozen.is_leaf, frozen.levels, frozen.levels & ~1)))

    def classifier(self, frozen: Frozen, action_bits: int = 0) -> Classifier:
        """It reads the codes of the slots, and then the action's position in its rule."""
        return Classifier._make((*self._columns(frozen.levels, action_bits), *frozen[1:]))

    def diagram(self, classifier: Classifier) -> Diagram:
        """Of one that reads no action, and whose slots may be in another order."""
        columns, shifts, *rest = classifier
        highest = np.array([each.start + 2 * len(each) - 2 for each in self._levels] + [0])
        levels = np.where(columns < 0, LEAF, highest[columns] - 2 * shifts).astype(np.int32)
        return self.manager.compose(Frozen._make((levels, *rest)), {})

    def examples(self, frozen: Frozen, nodes: Indices, slots: Collection[int], action_bits: int = 0) -> Indices:
        """A row that leads to each node, followed by the action's position. Other slots have their initial values."""
        rows = np.tile(np.array([*initial_row(self.variables), 0], np.int64), (len(nodes), 1))
        own = list({*slots, *self.slots_of(frozen.support)})
        rows[:, own] = self.lows[own]
        levels, places = frozen.paths_to(nodes)
        columns, shifts = self._columns(levels, action_bits)
        np.add.at(rows, (places, columns), 1 << shifts)
        return rows

    def _columns(self, levels: Indices, action_bits: int = 0) -> tuple[Indices, Indices]:
        """With the bit of that column. It is -1 for a leaf, a draw, or a level in the last band."""
        bands, within = np.divmod(levels, BAND)
        slots = np.array([-1, *self.order, -1], np.int32).take(bands, mode="clip")
        is_slot, is_action = (slots >= 0) & (within >= DRAW_LEVELS) & (levels != LEAF), levels < ACTION_LEVELS
        shifts = np.append(self.widths, 0)[slots] - 1 - (within - DRAW_LEVELS) // 2
        return (
            np.select([is_slot, is_action], [slots, len(self.owners)], -1).astype(np.int32),
            np.select([is_slot, is_action], [shifts, action_bits - 1 - levels], 0).astype(np.int32),
        )


def _order(program: ir.Program, count: int) -> list[int]:
    """As declared, with the elements of like arrays side by side, unless the spec's dependencies show a far better way.

    That is found by moving each slot to the middle of those that it meets (Aloul, Markov and Sakallah, 2003).
    """
    axes = sorted(dict.fromkeys(each.shape[0] for each in program.variables if each.shape), key=lambda axis: axis.size)
    keys = {
        slot: (axes.index(each.shape[0]), place * each.shape[0].size // len(each.slots)) if each.shape else (-1, 0)
        for each in program.variables
        for place, slot in enumerate(each.slots)
    }
    declared = sorted(range(count), key=keys.__getitem__)
    blocks = program.before, *(rule.body for rule in program.rules), program.after
    groups = {each for block in blocks for each in _dependencies(block, frozenset(), {})}
    edges = sorted(sorted(each) for each in groups if 1 < len(each) <= _WIDEST_DEPENDENCY)
    if not edges:
        return declared
    members, sizes = np.concatenate(edges), np.array([len(each) for each in edges])
    firsts, degrees = np.cumsum(sizes) - sizes, np.bincount(members, minlength=count)

    def span(places: Indices) -> int:
        return int((np.maximum.reduceat(places[members], firsts) - np.minimum.reduceat(places[members], firsts)).sum())

    candidates = [places := np.argsort(declared)]
    for _ in range(_ROUNDS):
        middles = np.repeat(np.add.reduceat(places[members], firsts) / sizes, sizes)
        wanted = np.where(degrees, np.bincount(members, middles, count) / np.maximum(degrees, 1), places)
        candidates.append(places := np.argsort(np.lexsort((places, wanted))))
    best = min(candidates, key=span)
    return np.argsort(best).tolist() if 2 * span(best) <= span(candidates[0]) else declared


def _dependencies(
    block: Sequence[ir.Statement], conditions: frozenset[int], locals: dict[int, frozenset[int]]
) -> Iterator[frozenset[int]]:
    """The slots that meet in each assignment."""

    def slots_in(root: object) -> frozenset[int]:
        nodes = list(walk(root))
        named = (locals.get(node.number, ()) for node in nodes if isinstance(node, ir.Local))
        return frozenset(slot for node in nodes if (slot := slot_of(node)) is not None).union(*named)

    for statement in block:
        if isinstance(statement, ir.Assign):
            yield conditions | slots_in(statement)
        elif isinstance(statement, ir.Let):
            locals[statement.local.number] = slots_in(statement.value)
        elif isinstance(statement, ir.If):
            yield from _dependencies(
                statement.then + statement.otherwise, conditions | slots_in(statement.condition), locals
            )


def slot_of(node: ir.Node) -> int | None:
    """The one that it reads or assigns, if that is known beforehand."""
    if not isinstance(node, ir.Read | ir.Assign):
        return None
    if node.index is None:
        return node.variable.slot
    offset = node.index.value - (node.variable.first_index or 0) if isinstance(node.index, ir.Const) else -1
    return node.variable.slot + int(offset) if 0 <= offset < len(node.variable.slots) and offset % 1 == 0 else None

"""One diagram as plain arrays, apart from its manager."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices
from mdplang.mdp.layout import distinct, offsets

LEAF = 2**31 - 1  # as a level


class Frozen(NamedTuple):
    """Children come before their parents, and the root last. A leaf is its own child."""

    levels: Indices
    lows: Indices
    highs: Indices
    values: Floats

    @staticmethod
    def of_table(levels: Sequence[int], values: Floats) -> Frozen:
        """The whole tree. The first level is the highest bit of a position, and the last value fills the table up."""
        size = 1 << len(levels)
        own, below = np.arange(size, dtype=np.int32), np.arange(0, 2 * size - 2, 2, dtype=np.int32)
        by_node = np.repeat(np.array([LEAF, *levels[::-1]], np.int32), size >> np.arange(len(levels) + 1))
        leaves = np.full(2 * size - 1, values[-1], float)
        leaves[: len(values)] = values
        return Frozen(by_node, np.concatenate([own, below]), np.concatenate([own, below + 1]), leaves)

    @property
    def is_leaf(self) -> Bools:
        return self.levels == LEAF

    @property
    def support(self) -> list[int]:
        """The levels that it tests."""
        return distinct(self.levels)[:-1].tolist()

    def counts(self, levels: Sequence[int]) -> dict[float, int]:
        """The assignments to these rising levels, which include its own, that lead to each leaf."""
        ranks, lows, highs = np.searchsorted(levels, self.levels).tolist(), self.lows.tolist(), self.highs.tolist()
        counts = [0] * (len(ranks) - 1) + [1 << ranks[-1]]
        for node in np.flatnonzero(~self.is_leaf)[::-1].tolist():
            for child in lows[node], highs[node]:
                counts[child] += counts[node] << ranks[child] - ranks[node] - 1
        return {float(self.values[leaf]): counts[leaf] for leaf in np.flatnonzero(self.is_leaf)}

    def paths_to(self, nodes: Indices) -> tuple[Indices, Indices]:
        """One way from the root to each node: the levels that must be 1, each with its node's place in `nodes`."""
        parents, inner = np.full(len(self.levels), -1, np.int32), np.flatnonzero(~self.is_leaf)[::-1]
        parents[self.highs[inner]] = inner
        parents[self.lows[inner]] = inner
        places, owners, levels = np.arange(len(nodes)), [nodes[:0]], [nodes[:0]]
        while (going := parents[nodes] >= 0).any():
            places, nodes = places[going], nodes[going]
            is_high, nodes = self.lows[parents[nodes]] != nodes, parents[nodes]
            owners.append(places[is_high])
            levels.append(self.levels[nodes[is_high]])
        return np.concatenate(levels), np.concatenate(owners)


class Classifier(NamedTuple):
    """A diagram whose variables are the bits of some columns of whole numbers."""

    columns: Indices  # negative at a node where the descent ends
    shifts: Indices
    lows: Indices
    highs: Indices
    values: Floats

    def __call__(self, rows: Indices) -> Floats:
        return self.values[self.descend(rows)]

    def descend(self, rows: Indices, roots: Indices | None = None) -> Indices:
        """The node at which each row ends. By default they begin at the last."""
        found = np.full(len(rows), len(self.columns) - 1, np.int32) if roots is None else roots.astype(np.int32)
        _descend(self, np.ascontiguousarray(rows, np.int32), found)
        return found

    def below(self, root: int) -> Classifier:
        """Only the nodes that a descent from there can meet."""
        is_met, layer = np.zeros(root + 1, np.bool_), np.array([root])
        while len(layer := distinct(layer[~is_met[layer]])):
            is_met[layer], layer = True, np.r_[self.lows[layer], self.highs[layer]]
        own, numbers = Classifier._make(each[: root + 1][is_met] for each in self), offsets(is_met)
        return own._replace(lows=numbers[own.lows], highs=numbers[own.highs])

    @staticmethod
    def joined(parts: Sequence[Classifier]) -> Classifier:
        """Their nodes one after another."""
        firsts = np.cumsum([0, *(len(each.values) for each in parts)]).tolist()
        moved = (
            each._replace(lows=each.lows + first, highs=each.highs + first)
            for each, first in zip(parts, firsts, strict=False)
        )
        return Classifier(*map(np.concatenate, zip(*moved, strict=True)))

    def verify(self, width: int) -> None:
        """Raises ValueError for arrays that would lead a descent astray, as those of a damaged file may."""
        inner = np.flatnonzero(self.columns >= 0)
        is_sound = (
            all(each.shape == (len(self.values),) and each.dtype == np.int32 for each in self[:-1])
            and self.values.shape[1:] == ()
            and self.values.dtype == np.float64
            and self.columns.max() < width
            and all(((each[inner] >= 0) & (each[inner] < inner)).all() for each in (self.lows, self.highs))
            and 0 <= self.shifts.min() <= self.shifts.max() < 31
        )
        if not is_sound:
            raise ValueError("the diagram is not well formed")


@kernel
def _descend(diagram: Classifier, rows: Indices, found: Indices) -> None:
    columns, shifts, lows, highs, _ = diagram
    for row in range(len(rows)):
        node = found[row]
        while columns[node] >= 0:
            node = highs[node] if rows[row, columns[node]] >> shifts[node] & 1 else lows[node]
        found[row] = node

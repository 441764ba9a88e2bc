"""Thin walls as straight lines."""

import numpy as np

from mdplang.language import ir
from mdplang.mdp import Bools, Indices


def segments(wall: ir.ThinWall) -> Indices:
    """(lines, 4) the x and y of both ends of each unbroken stretch. Cell (0, 0) reaches from (0, 0) to (1, 1)."""
    columns, tops, bottoms = _stretches(wall.east.values.T)
    rows, lefts, rights = _stretches(wall.south.values)
    upright, level = [columns + 1, tops, columns + 1, bottoms], [lefts, rows + 1, rights, rows + 1]
    return np.vstack([np.column_stack(upright), np.column_stack(level)])


def _stretches(layer: Bools) -> tuple[Indices, Indices, Indices]:
    rows, edges = np.nonzero(np.diff(layer, prepend=False, append=False))
    return rows[::2], edges[::2], edges[1::2]

"""Solving a linear system directly fills in its zeros. This guesses what that costs, before it is too late."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mdplang.mdp.digraph import Digraph
from mdplang.mdp.layout import Floats, Indices
from mdplang.mdp.threads import Confined

if TYPE_CHECKING:
    from scipy.sparse import csr_array, sparray

LARGEST_DENSE = 96  # up to here LAPACK uses one thread, and SciPy's sparse solvers need not be imported
MOST_WORK = 3e10
_HUB = 50  # neighbours
WIDEST_BAND = 16  # up to which a matrix is solved as banded, as those of queues and random walks are


def bandwidth(first: Indices, columns: Indices) -> int:
    """How far from the diagonal the entries of these compressed rows lie."""
    rows = np.repeat(np.arange(len(first) - 1, dtype=np.int32), np.diff(first))
    return int(np.abs(columns - rows).max(initial=0))


def work(moves: csr_array) -> float:
    """About how many outcomes a sweep could visit in the time that factorising this square matrix takes.

    The cost lies in the separators, and a layer of a breadth-first search is one. Hubs, such as a state that all
    others may fall back to, are set aside: they add one to every separator.
    """
    size = moves.shape[0]
    links = (moves + moves.T).tocsr()
    degrees = np.diff(links.indptr)
    plain = np.flatnonzero(degrees <= 20 + 10 * degrees.mean())
    links = links[plain][:, plain]
    edges = Digraph(links.indptr.astype(np.int32), links.indices.astype(np.int32))
    pieces = edges.components()
    roots = np.zeros(len(plain), np.bool_)
    roots[np.unique(pieces, return_index=True)[1]] = True
    layers, counts = np.unique(pieces.astype(np.int64) * size + edges.depths(roots), return_counts=True)
    widths = np.zeros(pieces.max() + 1)
    np.maximum.at(widths, layers // size, counts)
    hubs = size - len(plain)
    sparse_part = (np.bincount(pieces) * np.minimum(widths + hubs, 1000)).sum()
    return float(1000 * size + 30 * moves.nnz + 8 * sparse_part + 0.2 * ((widths**3).sum() + hubs**3))


class Factors:
    """SuperLU on a matrix whose diagonal dominates, so that it needs no pivoting.

    SciPy frees the factors only on the thread that made them, so they stay on a thread of their own.
    """

    def __init__(self, matrix: sparray) -> None:
        from scipy.sparse.linalg import splu

        options = {"diag_pivot_thresh": 0.0, "options": {"SymmetricMode": True}}
        columns = matrix.tocsc()
        # Minimum degree makes less fill, but takes quadratic time on a state that many others lead to or come from.
        has_hub = max(np.diff(columns.indptr).max(), np.bincount(columns.indices).max()) > _HUB
        self._owner = Confined(lambda: splu(columns, "COLAMD" if has_hub else "MMD_AT_PLUS_A", **options))

    def solve(self, right: Floats) -> Floats:
        return self._owner.call(lambda factors: factors.solve(right))

    def order_and_size(self) -> tuple[Indices, int]:
        return self._owner.call(lambda factors: (np.argsort(factors.perm_c).astype(np.int32), factors.nnz))


def elimination_order(moves: csr_array) -> tuple[Indices, int] | None:
    """An order of the states that makes little fill, and a bound on that fill; None if it would be too much."""
    from scipy.sparse import eye_array

    size = moves.shape[0]
    if size <= 3 * LARGEST_DENSE:
        return np.arange(size, dtype=np.int32), size * size
    if (band := bandwidth(moves.indptr, moves.indices)) <= WIDEST_BAND:
        return np.arange(size, dtype=np.int32), size * band
    if work(moves) > MOST_WORK:
        return None
    order, entries = Factors(2 * eye_array(size) - moves).order_and_size()
    return order, 2 * entries

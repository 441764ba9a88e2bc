"""Reads P, in any of its layouts, into checked rows for state-action pairs."""

from __future__ import annotations

from copy import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import fault
from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices
from mdplang.mdp.layout import offsets
from mdplang.mdp.threads import over_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Positions = NDArray[np.intp]
Layout = Literal["actions first", "states first", "pairs"]

_LAYOUTS = "give A matrices of (S, S), an (S, A, S) array, or an (L, S) matrix with `s_indices` and `a_indices`"


@dataclass(frozen=True, eq=False)
class Pairs:
    """Sorted by state, then action."""

    layout: Layout
    matrix: csr_array  # all the rows of P, in the order given; it may share the caller's memory
    rows: Positions  # each pair's row in `matrix`
    states: Positions
    actions: Positions
    action_count: int

    @property
    def state_count(self) -> int:
        return int(self.matrix.shape[1])

    def keep(self, kept: Bools) -> Pairs:
        return replace(self, rows=self.rows[kept], states=self.states[kept], actions=self.actions[kept])

    def mask(self, given: Any) -> Bools:
        table = numbers(given, "`available`")
        wanted = (self.state_count, self.action_count)
        if table.shape != wanted:
            raise fault(f"`available` has shape {table.shape}", hint=f"give (states, actions), here {wanted}")
        return table[self.states, self.actions] != 0

    def amounts(self, given: Any, name: str) -> Floats:
        """The expected reward or cost of each pair."""
        table = _read(given, name)
        count, width = self.state_count, self.action_count
        if self.layout == "pairs" and table.shape == self.matrix.shape[:1]:
            return numbers(table, name)[self.rows].astype(np.float64)
        if table.shape == (count, width):
            if self.layout == "pairs" and table.shape == self.matrix.shape:
                message = f"{name} could hold an amount for each state and action, or for each pair and next state"
                raise fault(message, hint=f"give the expected amount of each pair, with shape ({count},)")
            return numbers(table, name)[self.states, self.actions].astype(np.float64)
        if table.shape in ((count,), (count, 1)):
            return numbers(table, name).ravel()[self.states].astype(np.float64)
        shapes = {"actions first": (width, count, count), "states first": (count, width, count)}
        if table.shape == shapes.get(self.layout, self.matrix.shape):
            return self._expected(table.rows if isinstance(table, _Stack) else table.reshape(self.matrix.shape))
        wanted = f"({count},), ({count}, {width}) or that of P"
        hint = f"its shape must be {f'({self.matrix.shape[0]},), ' * (self.layout == 'pairs')}{wanted}"
        transposed = table.shape == (width, count)
        raise fault(f"{name} has shape {table.shape}", hint=f"transpose it: {hint}" if transposed else hint)

    def _expected(self, by_outcome: Any) -> Floats:
        """Entries where the probability is 0 are never read, so they may hold anything."""
        from scipy.sparse import csr_array, issparse

        outcomes = self.matrix[self.rows].tocoo()
        outcomes.eliminate_zeros()
        if not outcomes.nnz:
            return np.zeros(len(self.rows))
        table = csr_array(by_outcome, copy=True) if issparse(by_outcome) else by_outcome
        paid = np.asarray(table[self.rows[outcomes.row], outcomes.col], np.float64).ravel()
        return np.bincount(outcomes.row, outcomes.data * paid, len(self.rows)).astype(np.float64)

    def distributions(self) -> csr_array:
        """A checked copy of the pairs' rows."""
        rows, totals, is_canonical = _normalised(self.matrix, self.rows)
        if not is_canonical:
            rows = self.matrix[self.rows].astype(np.float64, copy=False)
            rows.sum_duplicates()
            rows.eliminate_zeros()
            if not (rows.data > 0).all():
                entry = np.argmin(rows.data > 0)
                place = self._place(int(np.searchsorted(rows.indptr, entry, "right")) - 1)
                message = f"{place} gives state {rows.indices[entry]} the probability {rows.data[entry]}"
                raise fault(message, hint="a probability is a number from 0 to 1")
            rows, totals, _ = _normalised(rows, np.arange(len(totals)))
        narrow = self.matrix.dtype.kind == "f" and self.matrix.dtype.itemsize < 8
        wrong = np.flatnonzero(np.abs(totals - 1) > (1e-5 if narrow else 1e-9))
        if len(wrong):
            total, others = totals[wrong[0]], f" (and {len(wrong) - 1:,} more rows are off)" * (len(wrong) > 1)
            hint = "each row must add up to 1" if total else "mask the action with `available`, or let the state loop"
            raise fault(f"{self._place(wrong[0])} adds up to {total:.12g}{others}", hint=hint)
        return rows

    def verify(self, sound: Bools, problem: str) -> None:
        if not sound.all():
            pair = np.argmin(sound)
            message = f"{problem} for state {self.states[pair]}, action {self.actions[pair]}"
            raise fault(message, hint="correct it, or mask the action with `available`")

    def _place(self, pair: int) -> str:
        state, action = self.states[pair], self.actions[pair]
        row = {
            "actions first": f"row {state} of P[{action}]",
            "states first": f"the row P[{state}, {action}]",
            "pairs": f"row {self.rows[pair]} of P",
        }[self.layout]
        return f"{row} (state {state}, action {action})"


def read_pairs(P: Any, s_indices: Any, a_indices: Any, states_first: bool | None) -> list[Pairs]:
    """Each reading that fits: there are two of a cube whose order is not given."""
    if states_first not in (None, True, False):
        raise fault(f"`states_first` is {states_first!r}", hint="give True or False")
    table = _read(P, "P")
    if 0 in table.shape[-1:]:
        raise fault("P has no states", hint=_LAYOUTS)
    if s_indices is not None or a_indices is not None:
        return [_listed_pairs(table, s_indices, a_indices)]
    if len(table.shape) != 3:
        raise fault(f"P has shape {table.shape}", hint=_LAYOUTS)
    outer, inner, count = table.shape
    # Only pymdptoolbox takes a list of sparse matrices.
    if states_first is None and outer == inner == count and not (isinstance(table, _Stack) and table.was_sparse):
        return [_all_pairs(table, by_state) for by_state in (False, True)]
    return [_all_pairs(table, inner != count if states_first is None else states_first)]


def _all_pairs(table: Any, by_state: bool) -> Pairs:
    outer, inner, count = table.shape
    if (outer if by_state else inner) != count or not outer * inner:
        raise fault(f"P has shape {table.shape}", hint=_LAYOUTS)
    width = inner if by_state else outer
    states, actions = np.divmod(np.arange(count * width), width)
    matrix = table.rows if isinstance(table, _Stack) else _sparse(table.reshape(outer * inner, count))
    if by_state:
        return Pairs("states first", matrix, states * width + actions, states, actions, width)
    return Pairs("actions first", matrix, actions * count + states, states, actions, width)


def _listed_pairs(table: Any, s_indices: Any, a_indices: Any) -> Pairs:
    if s_indices is None or a_indices is None or len(table.shape) != 2 or not table.shape[0]:
        raise fault("state-action pairs need `s_indices`, `a_indices` and a P of shape (L, S)", hint=_LAYOUTS)
    states, actions = (
        _positions(given, name, table.shape[0]) for given, name in ((s_indices, "s_indices"), (a_indices, "a_indices"))
    )
    if states.max() >= table.shape[1]:
        message = f"`s_indices` holds {states.max()}, but P has {table.shape[1]} columns"
        raise fault(message, hint="P needs one column for each state, numbered from 0")
    width = int(actions.max()) + 1
    keys = states * width + actions
    order = np.argsort(keys, kind="stable")
    repeats = np.flatnonzero(np.diff(keys[order]) == 0)
    if len(repeats):
        first, second = order[repeats[0] : repeats[0] + 2]
        message = f"rows {first} and {second} of P are both for state {states[first]}, action {actions[first]}"
        raise fault(message, hint="list each pair once")
    return Pairs("pairs", _sparse(table), order, states[order], actions[order], width)


def _positions(given: Any, name: str, length: int) -> Positions:
    values = numbers(given, f"`{name}`")
    if values.shape != (length,) or not ((values >= 0) & (values == np.floor(values)) & (values < 2**31 - 1)).all():
        raise fault(f"`{name}` does not fit P", hint=f"give {length} whole numbers from 0 up, one for each row of P")
    return values.astype(np.intp)


@dataclass(frozen=True, eq=False)
class _Stack:
    """Matrices of one shape, one below the other."""

    rows: csr_array
    shape: tuple[int, int, int]
    was_sparse: bool


def _read(given: Any, name: str) -> Any:
    """A dense array, a sparse one, or a stack of sparse matrices."""
    from scipy.sparse import issparse, vstack

    if issparse(given):
        return _well_formed(given, name)
    is_sequence = isinstance(given, list | tuple) or (getattr(given, "dtype", None) == np.object_ and given.ndim == 1)
    if not is_sequence or not any(issparse(part) or getattr(part, "ndim", 0) == 2 for part in given):
        return numbers(given, name)
    parts = [_well_formed(part, name) if issparse(part) else numbers(part, name) for part in given]
    for action, part in enumerate(parts):
        if part.shape != parts[0].shape or part.ndim != 2:
            message = f"matrix {action} of {name} has shape {part.shape}, and matrix 0 has {parts[0].shape}"
            raise fault(message, hint="give each action a matrix of (states, states)")
    stacked = vstack([_sparse(part) for part in parts], format="csr")
    rows, columns = parts[0].shape
    return _Stack(stacked, (len(parts), rows, columns), any(map(issparse, parts)))


def _well_formed(matrix: Any, name: str) -> Any:
    """SciPy builds a compressed matrix without looking at its indices."""
    if matrix.dtype.kind == "c":
        raise fault(f"{name} holds complex numbers", hint="pass its real part, if the rest is only rounding")
    if matrix.format in ("csr", "csc", "bsr"):
        try:
            copy(matrix).check_format()  # which may replace the arrays of the one that it checks
        except ValueError as error:
            raise fault(f"{name} is a damaged sparse matrix: {error}", hint="number the states from 0") from error
    return matrix


def _sparse(matrix: Any) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix)


def numbers(given: Any, name: str) -> NDArray[Any]:
    """A dense array of real numbers or truth values."""
    try:
        values = np.asarray(given.toarray() if hasattr(given, "toarray") else given)
        if values.dtype == np.object_:
            values = np.array(values.tolist(), np.float64)
        if values.dtype.kind in "biuf":
            return values
    except (ValueError, TypeError):
        pass
    raise fault(f"{name} is not an array of numbers", hint="check that it holds only numbers, in rows of equal length")


def _normalised(matrix: csr_array, chosen: Indices) -> tuple[csr_array, Floats, bool]:
    """A copy of these rows that adds up to 1, their sums, and whether their entries are positive and in order."""
    from scipy.sparse import csr_array

    first, totals = offsets(np.diff(matrix.indptr)[chosen]), np.empty(len(chosen))
    own = first, np.empty(first[-1], np.int32), np.empty(first[-1])
    given = matrix.indptr, matrix.indices, matrix.data.astype(np.float64, copy=False)
    is_canonical = all(over_rows(first, _copy_rows, given, chosen, own, totals))
    return csr_array(own[::-1], shape=(len(chosen), matrix.shape[1])), totals, is_canonical


@kernel
def _copy_rows(
    given: tuple[Indices, Indices, Floats],
    chosen: Indices,
    own: tuple[Indices, Indices, Floats],
    totals: Floats,
    begin: int,
    end: int,
) -> bool:
    (their_first, their_columns, their_entries), (first, columns, entries) = given, own
    is_canonical = True
    for row in range(begin, end):
        source, target, total, last = np.uint64(their_first[chosen[row]]), np.uint64(first[row]), 0.0, -1
        width = np.uint64(first[row + 1] - first[row])
        for at in range(width):
            column, entry = their_columns[source + at], their_entries[source + at]
            is_canonical &= (column > last) & (entry > 0)
            columns[target + at], entries[target + at], total, last = column, entry, total + entry, column
        totals[row] = total
        for at in range(width if abs(total - 1) > 2e-15 else np.uint64(0)):
            entries[target + at] /= total
    return is_canonical

"""To and from the P and R arrays of pymdptoolbox and QuantEcon. Every layout is read into state-action pairs."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from fractions import Fraction
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import SpecError, fault
from mdplang.dynamics import Built
from mdplang.kernels import kernel
from mdplang.language import ir, labelled_program
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import distinct, offsets
from mdplang.mdp.states import StateTable
from mdplang.mdp.threads import over_rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix

_ROW_ERROR = 1e-15  # pymdptoolbox refuses a row that is 2.2e-15 from 1

Positions = NDArray[np.intp]
Layout = Literal["actions first", "states first", "pairs"]

_LAYOUTS = "give A matrices of (S, S), an (S, A, S) array, or an (L, S) matrix with `s_indices` and `a_indices`"


def toolbox_arrays(mdp: Mdp) -> tuple[list[csr_matrix], Floats, Bools]:
    """P, R and the (states, actions) mask of what is available.

    A terminal state loops for no reward, and an unavailable action repeats the state's first available one.
    """
    from scipy.sparse import csr_matrix, eye_array, vstack

    count = mdp.state_count
    terminal = np.flatnonzero(mdp.terminal)
    rows = vstack([mdp.transitions, eye_array(count, format="csr")[terminal]], format="csr")
    stand_in = mdp.first_choice[:-1].copy()
    stand_in[terminal] = mdp.choice_count + np.arange(len(terminal))
    choices = np.repeat(stand_in[:, None], len(mdp.action_names), axis=1)
    choices[mdp.owners, mdp.actions] = np.arange(mdp.choice_count)
    available = np.zeros(choices.shape, np.bool_)
    available[mdp.owners, mdp.actions] = True
    matrices = [_rounded_to_one(csr_matrix(rows[column])) for column in choices.T]
    return matrices, np.append(mdp.rewards, np.zeros(len(terminal)))[choices], available


def _rounded_to_one(matrix: csr_matrix) -> csr_matrix:
    """Each row's largest entry takes up the rounding error of its sum."""
    matrix.sort_indices()
    for _ in range(4):
        shortfall = 1 - np.asarray(matrix.sum(axis=1)).ravel()
        off = np.abs(shortfall) > _ROW_ERROR
        if not off.any():
            break
        row_of_entry = np.repeat(np.arange(len(off)), np.diff(matrix.indptr))
        largest = np.maximum.reduceat(matrix.data, matrix.indptr[:-1])
        entries = np.flatnonzero(off[row_of_entry] & (matrix.data == largest[row_of_entry]))
        rows, first = np.unique(row_of_entry[entries], return_index=True)
        matrix.data[entries[first]] += shortfall[rows]
    return matrix


def read_arrays(
    P: Any,
    R: Any,
    discount: float = 1.0,
    horizon: int | None = None,
    start: Any = None,
    actions: Sequence[str] | None = None,
    labels: Mapping[str, Any] | None = None,
    costs: Mapping[str, Any] | None = None,
    available: Any = None,
    s_indices: Any = None,
    a_indices: Any = None,
    states_first: bool | None = None,
    criterion: str | None = None,
) -> tuple[ir.Program, Built]:
    """A model with one variable, `state`, from arrays that are left unchanged.

    P          A matrices of (S, S), dense or sparse; (S, A, S) if `states_first`; or (L, S), one row for each pair
               in `s_indices` and `a_indices`. `states_first` must be given if S = A and the two orders differ
    R          (S,), (S, A), or shaped like P; (L,) for pairs. A reward of -inf makes the action unavailable
    start      a state's number or a distribution; state 0 by default
    actions    their names; "0", "1", ... by default
    labels     for each name, a mask over the states or a list of their numbers
    costs      for each account, an array like R
    available  an (S, A) mask
    criterion  "average" for the long-run average reward per step, in place of a total

    A state is terminal if it has no action, or if all its actions stay there and pay and cost nothing.
    """
    _verify_settings(discount, horizon, criterion)

    def model_of(pairs: Pairs) -> Mdp:
        names, weights = _action_names(actions, pairs.action_count), start_distribution(start, pairs.state_count)
        mdp = _model(pairs, R, costs, available, names, weights)
        return replace(mdp, discount=float(discount), horizon=None if horizon is None else int(horizon))

    readings = read_pairs(P, s_indices, a_indices, states_first)
    mdp = model_of(*readings) if len(readings) == 1 else _in_both_orders(model_of, readings)
    masks = {name: _label(name, where, mdp.state_count) for name, where in _named(labels, "labels").items()}
    return numbered_model(mdp, masks, criterion)


def _in_both_orders(model_of: Callable[[Pairs], Mdp], readings: Sequence[Pairs]) -> Mdp:
    """The model, or the fault, that both orders of a cube give. That only one is sound does not show it was meant."""
    models, errors = [], []
    for pairs in readings:
        try:
            models.append(model_of(pairs))
        except SpecError as error:
            errors.append(error)
    if not models and str(errors[0]) == str(errors[1]):
        raise errors[0]
    if not errors and _same(*models):
        return models[0]
    raise fault(
        f"P has {readings[0].state_count} states and as many actions, so its shape does not say which come first",
        hint="pass states_first=True if it is P[state, action, next], as in QuantEcon, or states_first=False if it is "
        "P[action, state, next], as in pymdptoolbox; a two-dimensional R is R[state, action] in both",
    )


def _same(one: Mdp, other: Mdp) -> bool:
    def arrays(mdp: Mdp) -> list[NDArray[Any]]:
        return [mdp.first_choice, mdp.first_outcome, mdp.successors, mdp.probabilities, *mdp.accounts.values()]

    return np.array_equal(one.actions, other.actions) and all(map(np.array_equal, arrays(one), arrays(other)))


def _model(
    pairs: Pairs, R: Any, costs: Mapping[str, Any] | None, available: Any, names: tuple[str, ...], start: Floats
) -> Mdp:
    if available is not None:
        pairs = pairs.keep(pairs.mask(available))
    rewards = pairs.amounts(R, "R")
    offered = rewards != -np.inf
    _verify_offered(pairs, offered)
    pairs, rewards = pairs.keep(offered), rewards[offered]
    rows = pairs.distributions()
    pairs.verify(np.isfinite(rewards), "R is not a finite number")
    accounts = {name: pairs.amounts(cost, f"the cost `{name}`") for name, cost in _named(costs, "costs").items()}
    for name, cost in accounts.items():
        pairs.verify(np.isfinite(cost), f"the cost `{name}` is not a finite number")

    mdp = Mdp(
        first_choice=offsets(np.bincount(pairs.states, minlength=pairs.state_count)),
        first_outcome=rows.indptr.astype(np.int32, copy=False),
        successors=rows.indices.astype(np.int32, copy=False),
        probabilities=rows.data,
        rewards=rewards,
        actions=pairs.actions.astype(np.int32),
        action_names=names,
        start=start,
        costs=accounts,
    )
    return mdp.restrict(_has_effect(mdp, rows)[mdp.owners])


def numbered_model(mdp: Mdp, labels: Mapping[str, Bools], criterion: str | None = None) -> tuple[ir.Program, Built]:
    count, discount = mdp.state_count, Fraction(repr(mdp.discount))
    program = labelled_program(count, mdp.action_names, labels, tuple(mdp.costs), discount, mdp.horizon)
    program = replace(program, has_rewards=bool(mdp.rewards.any()), criterion=criterion)
    return program, Built(mdp, StateTable.numbered(count), np.zeros(0, np.bool_))


def _has_effect(mdp: Mdp, rows: csr_array) -> Bools:
    """For each state, whether some action leaves it, pays or costs."""
    idle = (np.diff(rows.indptr) == 1) & (rows.indices[rows.indptr[:-1]] == mdp.owners)
    for amounts in (mdp.rewards, *mdp.costs.values()):
        idle &= amounts == 0
    return np.bincount(mdp.owners[~idle], minlength=mdp.state_count) > 0


def _verify_settings(discount: Any, horizon: Any, criterion: Any) -> None:
    if not isinstance(discount, Real) or not 0 < float(discount) <= 1:
        raise fault(f"the discount is {discount!r}", hint="give a number above 0 and at most 1")
    if horizon is not None and (not isinstance(horizon, Integral) or int(horizon) < 1):
        raise fault(f"the horizon is {horizon!r}", hint="give a whole number of steps, at least 1, or None")
    if criterion not in (None, "average"):
        raise fault(f"the criterion is {criterion!r}", hint='give "average", or leave it out for a total reward')
    if criterion and (discount != 1 or horizon is not None):
        other = "horizon" if discount == 1 else "discount"
        message = f"the average criterion is for runs that go on for ever at full weight, so it cannot have a {other}"
        raise fault(message, hint=f"leave out `{other}` or `criterion`")


def _verify_offered(pairs: Pairs, offered: Bools) -> None:
    if offered.all():
        return
    stranded = distinct(pairs.states[~np.isin(pairs.states, pairs.states[offered], kind="table")])
    if len(stranded):
        hint = "to end the run there, let the state loop on itself with a reward of 0"
        raise fault(f"every action of state {stranded[0]} has a reward of -inf", hint=hint)


def _named(given: Mapping[str, Any] | None, what: str) -> Mapping[str, Any]:
    if given is not None and not (isinstance(given, Mapping) and all(isinstance(name, str) for name in given)):
        raise fault(f"`{what}` does not map names to arrays", hint=f'write {what}={{"name": ...}}')
    return given or {}


def _action_names(given: Sequence[str] | None, count: int) -> tuple[str, ...]:
    names = tuple(map(str, range(count) if given is None else given))
    if len(names) != count or len(set(names)) != count:
        raise fault(f"P has {count} actions, but `actions` is {list(names)}", hint=f"give {count} different names")
    return names


def start_distribution(given: Any, count: int) -> Floats:
    hint = f"give a state's number, below {count}, or {count} probabilities that add up to 1"
    weights = numbers(0 if given is None else given, "`start`")
    if weights.ndim == 0:
        chosen = np.arange(count) == weights
        if not chosen.any():
            raise fault(f"the start, {given}, is not a state", hint=hint)
        return chosen.astype(np.float64)
    if weights.shape != (count,) or not (weights >= 0).all() or not abs(weights.sum() - 1) <= 1e-6:
        raise fault("`start` is not a distribution over the states", hint=hint)
    weights = weights.astype(np.float64)
    return weights / weights.sum()


def _label(name: str, given: Any, count: int) -> Bools:
    hint = f"give {count} truth values, or a list of state numbers below {count}"
    where = np.atleast_1d(
        numbers(sorted(given) if isinstance(given, set | frozenset) else given, f"the label `{name}`")
    )
    if where.shape == (count,) and np.isin(where, (0, 1)).all():
        if where.dtype != np.bool_ and len(np.unique(where)) == count:
            raise fault(f"the label `{name}` could be a mask or a list of states", hint=f"give {count} truth values")
        return where.astype(np.bool_)
    mask = np.isin(np.arange(count), where)
    if where.dtype == np.bool_ or where.ndim != 1 or mask.sum() != len(np.unique(where)):
        raise fault(f"the label `{name}` is neither a mask over the states nor a list of them", hint=hint)
    return mask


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

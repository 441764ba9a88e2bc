"""To and from the P and R arrays of pymdptoolbox and QuantEcon."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import SpecError, fault
from mdplang.dynamics import Built
from mdplang.interop.pairs import Pairs, numbers, read_pairs
from mdplang.language import ir, labelled_program
from mdplang.mdp import Bools, Floats, Mdp
from mdplang.mdp.layout import distinct, offsets
from mdplang.mdp.states import StateTable

if TYPE_CHECKING:
    from scipy.sparse import csr_array, csr_matrix

_ROW_ERROR = 1e-15  # pymdptoolbox refuses a row that is 2.2e-15 from 1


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

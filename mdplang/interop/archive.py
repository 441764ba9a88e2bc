"""`model.npz` and `abstract.npz`: a model as plain arrays, in QuantEcon's form of state-action pairs.

P_data, P_indices, P_indptr, P_shape   P, a compressed sparse row for each of the L available pairs
R, s_indices, a_indices                (L,) each pair's reward, state and action; a terminal state has no pair
start, terminal                        (S,)
states, state_columns                  (S, slots) the variables' values, and the name of each column
labels, label_names                    (labels, S)
costs, cost_names                      (accounts, L)
actions                                their names
header                                 JSON: format version, title, discount, horizon, criterion, variables, arguments
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from mdplang.actions import Signatures, signatures_from_json, signatures_to_json
from mdplang.dynamics import Built
from mdplang.interop.arrays import numbered_model
from mdplang.language import ir
from mdplang.mdp import Bools, Indices, Mdp
from mdplang.mdp.layout import offsets
from mdplang.mdp.states import StateTable
from mdplang.storage import PathLike, reading_archive, write_archive
from mdplang.variables import Variable

FORMAT_VERSION = 3  # the newest; a file is marked with the least that can hold it

_BASE = 32  # of the digits in `state_number`; its tables have at most this many entries for each state


def save_model(path: PathLike, program: ir.Program, built: Built, labels: Mapping[str, Bools]) -> None:
    _save(path, program.title, built.mdp, built.states, labels, program.actions.signatures, program.criterion)


def save_abstraction(path: PathLike, mdp: Mdp, block_of_state: Indices, criterion: str | None = None) -> None:
    """A model whose states are the blocks, with the block of each state of the full model."""
    _save(
        path,
        "abstraction",
        mdp,
        StateTable.numbered(mdp.state_count),
        {},
        {},
        criterion,
        block_of_state=block_of_state,
    )


def _save(
    path: PathLike,
    title: str,
    mdp: Mdp,
    states: StateTable,
    labels: Mapping[str, Bools],
    signatures: Signatures,
    criterion: str | None,
    **more: Any,
) -> None:
    table_facts, table_arrays = states.to_archive()
    facts = {"title": title, "discount": mdp.discount, "horizon": mdp.horizon, **table_facts}
    facts["signatures"] = signatures_to_json(signatures)
    if criterion:
        facts["criterion"] = criterion
    version = FORMAT_VERSION if criterion else states.format_version  # an older reader would solve for the total
    arrays = {
        "P_data": mdp.probabilities,
        "P_indices": mdp.successors,
        "P_indptr": mdp.first_outcome,
        "P_shape": np.array([mdp.choice_count, mdp.state_count]),
        "R": mdp.rewards,
        "s_indices": mdp.owners,
        "a_indices": mdp.actions,
        "start": mdp.start,
        "terminal": mdp.terminal,
        "actions": np.array(mdp.action_names, np.str_),
        "state_columns": np.array(column_names(states.variables), np.str_),
        "labels": np.array(list(labels.values()), np.bool_).reshape(len(labels), mdp.state_count),
        "label_names": np.array(list(labels), np.str_),
        "costs": np.array(list(mdp.costs.values())).reshape(len(mdp.costs), mdp.choice_count),
        "cost_names": np.array(list(mdp.costs), np.str_),
    }
    write_archive(path, "model", version, facts, {**arrays, **table_arrays, **more})


def read_model(path: PathLike) -> tuple[ir.Program, Built]:
    """A model with the saved variables and labels, and no requirements."""
    with reading_archive(path, "model", FORMAT_VERSION) as (facts, arrays):
        mdp, states = _read_mdp(facts, arrays), StateTable.from_archive(facts, arrays)
        masks = dict(zip(arrays["label_names"].tolist(), arrays["labels"].astype(np.bool_, copy=False), strict=True))
        if any(len(by_state) != mdp.state_count for by_state in (states, *masks.values())):
            raise ValueError("the states or the labels do not fit P")
        title, signatures = str(facts["title"]), signatures_from_json(facts)
        if (criterion := facts.get("criterion")) and (criterion not in ir.CRITERIA or mdp.discount < 1 or mdp.horizon):
            raise ValueError("the criterion does not fit the model")
    program, built = numbered_model(mdp, {}, criterion)
    number = state_number(states) if masks else ir.Const("int", 0)
    labels = {name: ir.Lookup("bool", ir.Table(name, mask), (number,)) for name, mask in masks.items()}
    actions = replace(program.actions, saved_signatures=signatures)
    program = replace(program, title=title, variables=states.variables, labels=labels, actions=actions)
    return program, replace(built, states=states)


def _read_mdp(facts: Mapping[str, Any], arrays: Mapping[str, Any]) -> Mdp:
    """Raises ValueError for arrays that a solver must not be given."""

    def entry(name: str, dtype: type) -> Any:
        return arrays[name].astype(dtype, casting="safe", copy=False)

    owners, start = entry("s_indices", np.int32), entry("start", np.float64)
    if not (np.diff(owners, prepend=0, append=len(start) - 1) >= 0).all():
        raise ValueError("the pairs are not in order")
    mdp = Mdp(
        first_choice=offsets(np.bincount(owners, minlength=len(start))),
        first_outcome=entry("P_indptr", np.int32),
        successors=entry("P_indices", np.int32),
        probabilities=entry("P_data", np.float64),
        rewards=entry("R", np.float64),
        actions=entry("a_indices", np.int32),
        action_names=tuple(arrays["actions"].tolist()),
        start=start,
        discount=float(facts["discount"]),
        horizon=None if facts["horizon"] is None else int(facts["horizon"]),
        costs=dict(zip(arrays["cost_names"].tolist(), entry("costs", np.float64), strict=True)),
    )
    mdp.transitions.check_format()
    amounts: tuple[np.ndarray, ...] = (mdp.actions, *mdp.accounts.values())
    sound = (
        0 < mdp.discount <= 1
        and (mdp.horizon is None or mdp.horizon >= 0)
        and len(owners) == mdp.choice_count
        and all(by_choice.shape == owners.shape and np.isfinite(by_choice).all() for by_choice in amounts)
        and 0 <= mdp.actions.min(initial=0) <= mdp.actions.max(initial=0) < len(mdp.action_names)
        and mdp.probabilities.min(initial=1) > 0
        and np.allclose(mdp.transitions @ np.ones(len(start)), 1)
        and start.min() >= 0
        and np.isclose(start.sum(), 1)
    )
    if not sound:
        raise ValueError("the arrays are not a model")
    return mdp


def columns(variables: Sequence[Variable]) -> Iterator[tuple[Variable, int | None]]:
    """For each slot in turn, its variable and, in an array, its index."""
    for variable in sorted(variables, key=lambda variable: variable.slot):
        for position in range(len(variable.initial)):
            yield variable, None if variable.first_index is None else variable.first_index + position


def column_names(variables: Sequence[Variable]) -> list[str]:
    return [name for variable in sorted(variables, key=lambda each: each.slot) for name in variable.element_names()]


def state_number(states: StateTable) -> ir.Expr:
    """An expression over the variables that gives each state's number: a trie, with one table for each digit."""
    node: ir.Expr = ir.Const("int", 0)
    nodes, node_count = np.zeros(len(states), np.int64), 1
    for digit, digits in _digits(states):
        present = np.zeros((node_count, digits.max() + 1), np.bool_)
        present[nodes, digits] = True
        if present.sum() > node_count:
            children = (present.cumsum(dtype=np.int32) - 1).reshape(present.shape)
            node = ir.Lookup("int", ir.Table("states", children), (node, digit))
            nodes, node_count = children[nodes, digits], int(present.sum())
    return ir.Lookup("int", ir.Table("states", np.argsort(nodes)), (node,))


def _digits(states: StateTable) -> Iterator[tuple[ir.Expr, np.ndarray]]:
    for (variable, index), stored in zip(columns(states.variables), states.rows.T, strict=True):
        element = None if index is None else ir.Const("int", index)
        rest: ir.Expr = ir.Read("bool" if variable.kind == "bool" else "int", variable, element)
        base = ir.Const("int", _BASE)
        values, spread = stored.astype(np.int64), int(stored.max()) - int(stored.min())
        while spread:  # values that are this close differ in one of these digits
            values, digits = np.divmod(values, _BASE)
            yield ir.Apply("int", "%", (rest, base)), digits
            rest, spread = ir.Apply("int", "//", (rest, base)), spread // _BASE

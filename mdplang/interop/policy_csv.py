"""A policy as CSV."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.answer import Status
from mdplang.diagnostics import fault
from mdplang.interop.archive import column_names, columns
from mdplang.language import ir
from mdplang.mdp import Bools, Floats, Indices
from mdplang.policy.controller import MODE, STATE, STEP
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.policy.table import TablePolicy
from mdplang.solved import BaseSolution
from mdplang.storage import PathLike, replacing, spreadsheet_text
from mdplang.variables import show_value

_ROWS_AT_ONCE = 1 << 16


def write_csv(path: PathLike, solution: BaseSolution) -> None:
    """A row for each state and, where they matter, each plan (from 1, as in the report), memory, mode, step and draw.

    The values are the optimal ones at step 0. Where they are not the policy's own, their column says so.
    """
    policy = solution.table
    if policy is None:
        raise fault(f"the solution is {solution.status}, so it has no policy", hint="its report says why")
    (states, plans, memories, modes, steps, actions, next_modes), chances = _cases(policy)
    heading = "{}" if solution.status == Status.OPTIMAL else "optimal_{}"
    heading = "{}_without_requirements" if solution.requirements else heading
    values = solution.known_values()
    more: dict[str, NDArray[Any]] = {}
    if solution.model.program.is_average and solution.shares is not None:
        # Once for each state, so that the column adds up to 1.
        more["share_of_time"] = _figures(solution.shares[states], np.diff(states, prepend=-1) != 0)
        if not np.isnan(values).all() and solution.relative_values is not None:
            more[heading.format("relative_value")] = _figures(solution.relative_values[states], steps == 0)
    if len(policy.plans) > 1:
        more |= {"plan": plans + 1, "plan_probability": policy.weights[plans]}
    if memories.any():
        progress = ("; ".join(f"{name}: {asked}" for name, asked in each.items()) for each in policy.progress)
        more |= {"memory": memories, "progress": _cells(list(progress))[memories]}
    if modes.any():
        more["mode"] = modes
    if steps.any():
        more["from_step"] = steps
    if any(plan.is_random for plan in policy.plans):
        more["probability"] = chances
    if modes.any():
        more["next_mode"] = next_modes
    # `storage.kind_of` knows the file by these last two.
    more["action"] = _cells([*policy.actions, ""])[actions]
    more[heading.format("value")] = _figures(values[states], steps == 0)

    names = column_names(policy.states.variables)
    for name in more:
        while name in names:
            name += "_"
        names.append(name)
    with replacing(path) as file, io.TextIOWrapper(file, "utf-8", newline="") as text:
        writer = csv.writer(text)
        writer.writerow(names)
        for first in range(0, len(states), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            cells = [*_variables(policy, states[part]), *(column[part] for column in more.values())]
            writer.writerows(zip(*(column.tolist() for column in cells), strict=True))


def _figures(figures: Floats, wanted: Bools) -> NDArray[Any]:
    return np.where(wanted & ~np.isnan(figures), figures + 0.0, np.array(None))


def _cases(policy: TablePolicy) -> tuple[Indices, Floats]:
    """Rows: state, plan, memory, mode, first step, action and next mode. With the probability of each column.

    A state that no product state covers has its fallback.
    """
    uncovered = np.delete(np.arange(len(policy.fallback)), policy.product_states[0])
    parts, odds = [], []
    for number, plan in enumerate(policy.plans):
        (steps, modes, product_states, actions, next_modes), chances = _entries(plan, policy.horizon)
        states, memories = policy.product_states[:, product_states]
        parts.append(np.broadcast_arrays(states, number, memories, modes, steps, actions, next_modes))
        for mode in range(plan.mode_count):
            parts.append(np.broadcast_arrays(uncovered, number, 0, mode, 0, NO_ACTION, mode))
        odds += [chances, np.ones(plan.mode_count * len(uncovered))]
    cases = np.concatenate(parts, axis=1, dtype=np.int32)
    cases[5] = np.where(cases[5] == NO_ACTION, policy.fallback[cases[0]], cases[5])
    order = np.lexsort(cases[4::-1])
    return cases[:, order], np.concatenate(odds)[order]


def _entries(plan: Plan, horizon: int | None) -> tuple[Indices, Floats]:
    """In the form of a controller's draws, but each step's hold until the next that the mode and the state have."""
    count, controller = len(plan.first), plan.controller
    modes, states = np.divmod(np.arange(plan.mode_count * count), count)
    steps, changed, actions = plan.changes
    usual = np.hstack(
        [[0 * modes, modes, states, plan.in_modes(-1).ravel(), modes], [steps, 0 * steps, changed, actions, 0 * steps]]
    )
    if controller is None:
        return usual, np.ones(usual.shape[1])
    span = plan.settles + 1

    def keys(entries: Indices) -> NDArray[np.int64]:
        return (entries[MODE].astype(np.int64) * count + entries[STATE]) * span + entries[STEP]

    # The usual action comes back on the step after a draw, unless there is another or that one lasts.
    usual, draws = usual[:, np.argsort(keys(usual), kind="stable")], controller.draws
    turns = np.union1d(keys(usual), keys(draws[:, draws[STEP] < controller.lasting]) + 1)
    turns = turns[~np.isin(turns - np.maximum(turns % span - controller.lasting, 0), keys(draws))]
    resumed = usual[:, keys(usual).searchsorted(turns, "right") - 1]
    resumed[STEP] = turns % span
    entries, chances = np.hstack([draws, resumed]), np.append(controller.chances, np.ones(len(turns)))
    order = np.argsort(keys(entries), kind="stable")
    entries, chances = entries[:, order], chances[order]
    apart = np.diff(keys(entries), prepend=-1, append=-1) != 0
    alone = apart[:-1] & apart[1:]
    repeats = (np.diff(entries[MODE:]) == 0).all(axis=0) & alone[1:] & alone[:-1]
    kept = np.append(True, ~repeats) & (entries[STEP] < (horizon or span))
    return entries[:, kept], chances[kept]


def _variables(policy: TablePolicy, states: Indices) -> Iterator[NDArray[Any]]:
    for (variable, _), stored in zip(columns(policy.states.variables), policy.states.rows[states].T, strict=True):
        if variable.kind == "int":
            yield stored
        else:
            values, positions = np.unique(stored, return_inverse=True)
            texts = [show_value(variable.domain.decode(each)) for each in values.tolist()]
            if variable.name == ir.UNDER_WAY:
                texts = ["" if text == ir.IDLE else text for text in texts]
            yield _cells(texts)[positions]


def _cells(texts: Sequence[str]) -> NDArray[np.object_]:
    return np.array(list(map(spreadsheet_text, texts)), np.object_)

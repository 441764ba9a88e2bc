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
from mdplang.mdp import Indices
from mdplang.policy.plan import NO_ACTION
from mdplang.policy.table import TablePolicy
from mdplang.solved import BaseSolution
from mdplang.storage import PathLike, replacing, spreadsheet_text
from mdplang.variables import show_value

_ROWS_AT_ONCE = 1 << 16


def write_csv(path: PathLike, solution: BaseSolution) -> None:
    """A row for each state and, where they matter, each plan (from 1, as in the report), memory and step.

    The values are the optimal ones at step 0. Where they are not the policy's own, their column says so.
    """
    policy = solution.policy
    if policy is None:
        raise fault(f"the solution is {solution.status}, so it has no policy", hint="its report says why")
    states, plans, memories, steps, actions = _cases(policy)
    more: dict[str, NDArray[Any]] = {}
    if len(policy.plans) > 1:
        more |= {"plan": plans + 1, "plan_probability": policy.weights[plans]}
    if memories.any():
        progress = ("; ".join(f"{name}: {asked}" for name, asked in each.items()) for each in policy.progress)
        more |= {"memory": memories, "progress": _cells(list(progress))[memories]}
    if steps.any():
        more["from_step"] = steps
    more["action"] = _cells([*policy.actions, ""])[actions]
    values = solution.known_values()[states]
    heading = "value" if solution.status == Status.OPTIMAL else "optimal_value"
    heading = "value_without_requirements" if solution.requirements else heading
    more[heading] = np.where((steps == 0) & ~np.isnan(values), values + 0.0, np.array(None))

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


def _cases(policy: TablePolicy) -> Indices:
    """Rows: state, plan, memory, first step and action. A state that no situation covers has its fallback."""
    uncovered = np.setdiff1d(np.arange(len(policy.fallback)), policy.product_states[0])
    parts = []
    for number, plan in enumerate(policy.plans):
        situations, planned = plan.decisions()
        states, memories = policy.product_states[:, situations]
        steps = np.append(np.zeros(len(plan.first), np.int32), plan.changes[0])
        parts.append(np.broadcast_arrays(states, number, memories, steps, planned))
        parts.append(np.broadcast_arrays(uncovered, number, 0, 0, NO_ACTION))
    cases = np.concatenate(parts, axis=1, dtype=np.int32)
    cases[4] = np.where(cases[4] == NO_ACTION, policy.fallback[cases[0]], cases[4])
    return cases[:, np.lexsort(cases[3::-1])]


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

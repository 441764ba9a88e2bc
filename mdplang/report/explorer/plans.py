"""The delivered policy on the selected states: every plan, at every step and stage of progress that fits."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mdplang.mdp import Indices
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy
from mdplang.report.explorer.selection import Selection

_SNAPSHOTS = (64, 16, 4, 1)
_MOST_MEMORIES = 500


def policy_data(
    policy: TablePolicy, selection: Selection, memory_visits: Indices, most_situations: int, most_changes: int
) -> dict[str, Any]:
    states, memories = selection.position[policy.product_states[0]], policy.product_states[1]
    kept_memories = _busiest_memories(memories[states >= 0], memory_visits, most_situations // len(policy.plans))
    kept = np.flatnonzero((states >= 0) & np.isin(memories, kept_memories, kind="table"))
    kept = kept[np.argsort(memories[kept].astype(np.int64) * len(selection.states) + states[kept])]
    position = np.full(len(states), -1, np.int32)
    position[kept] = np.arange(len(kept), dtype=np.int32)

    plans = [_renumbered(plan, kept, position) for plan in policy.plans]
    settles = max(plan.settles for plan in policy.plans)
    steps = None
    for count in _SNAPSHOTS:
        if sum(plan.changes.shape[1] for plan in plans) <= most_changes:
            break
        if count <= settles:
            steps = np.arange(count) * (settles // count) if steps is None else steps[:: len(steps) // count]
            plans = [_only_at(plan, steps) for plan in plans]
    return {
        "states": states[kept],
        "memories": memories[kept],
        "progress": [{"memory": memory, "asks": list(policy.progress[memory].items())} for memory in kept_memories],
        "plans": [
            {"weight": weight, "first": plan.first, "changes": list(plan.changes)}
            for weight, plan in zip(policy.weights.tolist(), plans, strict=True)
        ],
        "fallback": policy.fallback[selection.states],
        "settles": settles,
        "steps": None if steps is None else steps.tolist(),
    }


def _busiest_memories(memories: Indices, visits: Indices, most_situations: int) -> list[int]:
    ranked = np.argsort(-visits, kind="stable")[:_MOST_MEMORIES]
    sizes = np.bincount(memories, minlength=len(visits))[ranked]
    return sorted({0, *ranked[np.cumsum(sizes) <= most_situations].tolist()})


def _renumbered(plan: Plan, kept: Indices, position: Indices) -> Plan:
    changes = plan.changes[:, position[plan.changes[1]] >= 0]
    changes[1] = position[changes[1]]
    return Plan(plan.first[kept], changes)


def _only_at(plan: Plan, steps: Indices) -> Plan:
    """A plan that agrees with this one at those steps and changes at no others."""

    def differences() -> Iterator[Indices]:
        before, done = plan.first, 0
        for step, end in zip(steps, plan.changes[0].searchsorted(steps, "right"), strict=True):
            after = before.copy()
            after[plan.changes[1, done:end]] = plan.changes[2, done:end]
            changed = np.flatnonzero(after != before)
            yield np.array([np.full(len(changed), step), changed, after[changed]], np.int32)
            before, done = after, end

    return Plan(plan.first, np.hstack(list(differences())))

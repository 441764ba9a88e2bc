"""Which states a page holds when a model is too large for it, and for which of them it lists the choices."""

import math
from dataclasses import dataclass

import numpy as np

from mdplang.mdp import Bools, Indices, Mdp
from mdplang.mdp.layout import distinct
from mdplang.policy.controller import STATE
from mdplang.policy.table import TablePolicy
from mdplang.scene.markers import Marker
from mdplang.solved import BaseModel

_OUTCOMES_READ_FOR_CHOICE = 60  # on average
_RARE = 1_000  # decisions


@dataclass(frozen=True, eq=False)
class Selection:
    states: Indices  # sorted by their variables, which makes every column compress well
    position: Indices  # of each of the model's states among them, or -1
    stride: int  # on a grid: one cell in so many is kept, each way


def select_states(model: BaseModel, marker: Marker | None, favoured: Bools, most: int) -> Selection:
    rows = model.states.rows
    position_slots = sorted(set(marker.slots)) if marker else []
    other_slots = [slot for slot in range(rows.shape[1]) if slot not in position_slots]
    kept, stride = np.arange(len(rows)) < most, 1
    if marker and not kept.all():
        kept, stride = _whole_maps(model, marker, other_slots, favoured, most)
    states = np.flatnonzero(kept | favoured).astype(np.int32)
    if rows.shape[1]:
        states = states[np.lexsort([rows[states, slot] for slot in (*position_slots, *reversed(other_slots))])]
    position = np.full(len(rows), -1, np.int32)
    position[states] = np.arange(len(states), dtype=np.int32)
    return Selection(states, position, stride)


def _whole_maps(
    model: BaseModel, marker: Marker, other_slots: list[int], favoured: Bools, most: int
) -> tuple[Bools, int]:
    """The most favoured settings of the other variables, each with all its cells, or thinned if one is too many."""
    keys = np.zeros(len(model.states), np.int64)
    for slot in other_slots:
        keys = keys * 1_000_003 + model.states.rows[:, slot]  # a collision only keeps or drops two settings together
    _, settings, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    stride = math.ceil(math.sqrt(sizes.max() / most))
    ranked = np.argsort(-np.bincount(settings[favoured], minlength=len(sizes)), kind="stable")
    fits = np.zeros(len(sizes), np.bool_)
    fits[ranked[np.cumsum(sizes[ranked]) <= most * stride**2]] = True
    y, x = np.divmod(marker.cells(model.states.rows), marker.width)
    on_lattice = (x % stride == 0) & (y % stride == 0)
    return fits[settings] & on_lattice, stride


def rare_decisions(policy: TablePolicy) -> Indices:
    """The states in which a plan takes an action that it seldom takes, or one of few draws.

    Thinning would lose them unseen.
    """
    found = []
    for plan in policy.plans:
        product_states, actions = plan.decisions()
        rare = np.append(np.bincount(actions + 1, minlength=len(policy.actions) + 1)[1:] <= _RARE, False)
        found.append(policy.product_states[0][product_states[rare[actions]]])
        if plan.controller and len(drawing := distinct(plan.controller.draws[STATE])) <= _RARE:
            found.append(policy.product_states[0][drawing])
    return np.concatenate(found)


def detailed_states(mdp: Mdp, selection: Selection, priority: Indices, most_choices: int) -> Indices:
    """Positions in the selection: the states of highest priority, then those nearest the start."""
    favoured = np.flatnonzero(priority)
    others = np.flatnonzero((priority == 0) & (selection.position >= 0))[:most_choices]
    states = np.concatenate([favoured[np.argsort(-priority[favoured], kind="stable")], others])
    first, end = mdp.first_choice[states], mdp.first_choice[states + 1]
    outcomes = np.cumsum(mdp.first_outcome[end] - mdp.first_outcome[first])
    fits = (np.cumsum(end - first) <= most_choices) & (outcomes <= most_choices * _OUTCOMES_READ_FOR_CHOICE)
    return np.sort(selection.position[states[fits]])

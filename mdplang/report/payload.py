"""The data behind the interactive part of a report: as much of the model and the policy as fits, compressed."""

from __future__ import annotations

import json
import math
import zlib
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from mdplang import colours
from mdplang.language import ir
from mdplang.logic.product import spread
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy
from mdplang.report.maps import likeliest_start
from mdplang.report.samples import Samples
from mdplang.simulation.runs import Run
from mdplang.solved import BaseModel, BaseSolution
from mdplang.variables import Variable

MOST_BYTES = 4_600_000
MOST_STATES = 1_100_000
MOST_SLOT_VALUES = 14_000_000
MOST_SITUATIONS = 4_500_000  # times plans
MOST_CHANGES = 500_000
MOST_CHOICES = 40_000
_MOST_STATES_IN_FULL_PRECISION = 200_000
_SHARES = (1, 2, 4, 16, 64)  # each try divides the allowances by one of these

_OUTCOMES_READ_FOR_CHOICE = 60  # on average
_OUTCOMES_ALWAYS_KEPT = 12
_LEAST_PROBABILITY = 0.005  # of the outcomes beyond those
_DIGITS = 7

_SNAPSHOTS = (64, 16, 4, 1)
_MOST_MEMORIES = 500

_MANTISSA_BITS = 52


@dataclass(frozen=True)
class Payload:
    json: Markup
    left_out: tuple[str, ...]


def make_payload(solution: BaseSolution, values: Floats | None, samples: Samples) -> Payload:
    for share in _SHARES:
        data = _data(solution, values, samples, share)
        text = to_script_json(data)
        if len(text) <= MOST_BYTES:
            break
    return Payload(text, tuple(_left_out(solution, data)))


def _data(solution: BaseSolution, values: Floats | None, samples: Samples, share: int) -> dict[str, Any]:
    model, policy = solution.model, solution.policy
    mdp, rows, grid = model.mdp, model.states.rows, model.program.grid
    priority = samples.state_visits.copy()
    for states in (np.array([likeliest_start(model)]), *(run.numbers for run in samples.shown.values())):
        priority[states] += samples.count + 1
    most_states = min(MOST_STATES, MOST_SLOT_VALUES // max(1, rows.shape[1])) // share
    selection = select_states(model, priority > 0, most_states)
    states = selection.states
    digits = min(6 if len(states) <= _MOST_STATES_IN_FULL_PRECISION else 4, int(-math.log10(solution.tolerance)) or 1)
    allowances = (MOST_SITUATIONS // share, MOST_CHANGES // share)
    return {
        "colours": {
            name.lower(): colour
            for name, colour in vars(colours).items()
            if name[0].isupper() and isinstance(colour, str | tuple)
        },
        "actions": mdp.action_names,
        "slots": [slot for variable in model.states.variables for slot in _slots(variable, model, states)],
        "terminal": mdp.terminal[states],
        "start": int(selection.position[likeliest_start(model)]),
        "values": None if values is None else rounded(values[states], digits),
        "digits": digits,
        "valuesIgnoreRequirements": bool(solution.requirements),
        "horizon": mdp.horizon,
        "visits": samples.state_visits[states],
        "sampled": samples.count,
        "blocks": solution.abstraction.block_of_state[states] if solution.abstraction else None,
        "choices": choices_data(
            solution, values, selection, detailed_states(mdp, selection, priority, MOST_CHOICES // share)
        ),
        "policy": policy_data(policy, selection, samples.memory_visits, *allowances) if policy else None,
        "grid": _grid(model, grid, selection) if grid else None,
        "runs": [
            {"caption": caption, "sampled": caption in samples.sampled, **_run(run, solution, selection)}
            for caption, run in samples.shown.items()
        ],
    }


def _slots(variable: Variable, model: BaseModel, states: Indices) -> Iterator[dict[str, Any]]:
    for element, slot in enumerate(variable.slots):
        index = "" if variable.first_index is None else f"[{variable.first_index + element}]"
        yield {
            "name": variable.name + index,
            "variable": variable.name,
            "kind": variable.kind,
            "words": ("false", "true") if variable.kind == "bool" else variable.members or None,
            "column": model.states.rows[states, slot],
        }


def _grid(model: BaseModel, grid: ir.Grid, selection: Selection) -> dict[str, Any]:
    colour_of = colours.place_colours(grid)
    places = [
        {
            "name": place.name,
            "kind": place.kind,
            "colour": colour_of[place.name],
            "terminal": place.terminal,
            "reward": float(place.reward or 0),
            "cells": np.flatnonzero(place.cells.values),
            "shut": model.label(place.shut).at_rest[selection.states] if place.shut else None,
        }
        for place in grid.places
    ]
    return {
        "width": grid.width,
        "height": grid.height,
        "stride": selection.stride,
        "walls": grid.walls.values.ravel(),
        "places": places,
        "directions": [grid.directions.get(name) for name in model.mdp.action_names],
        "frame": grid.frame,
    }


def _run(run: Run, solution: BaseSolution, selection: Selection) -> dict[str, Any]:
    mdp = solution.model.mdp
    paid = run.paid[0] * mdp.discount ** np.arange(len(run.actions))
    atoms = {atom.text: truths for atom, truths in run.atoms.items()}
    return {
        "plan": run.plan,
        "ended": run.ended,
        "states": selection.position[run.numbers],
        "memories": run.memories,
        "actions": run.actions,
        "earned": rounded(np.append(0.0, np.cumsum(paid)), 5),
        "atoms": [{"text": text, "truths": truths} for text, truths in atoms.items()],
        "verdicts": [{"name": name, "holds": holds, "step": step} for name, (holds, step) in run.verdicts.items()],
    }


def _left_out(solution: BaseSolution, data: dict[str, Any]) -> Iterator[str]:
    total, kept, detailed = len(solution.model.states), len(data["terminal"]), len(data["choices"]["states"])
    of_all = f"of the {total:,} states"
    if data["grid"] and data["grid"]["stride"] > 1:
        yield f"The map has one cell in every {data['grid']['stride']}, each way, and those that sampled runs visit."
    if kept < total:
        yield f"The page holds {kept:,} {of_all}, among them all that the sampled runs visit."
    if detailed < kept:
        yield (
            f"Each action's value and outcomes are given for {detailed:,} {of_all}: "
            "the most visited, then the nearest to the start."
        )
    if data["values"] is not None and data["digits"] < 6:
        yield f"The value of each state is rounded to {data['digits']} digits."
    if solution.policy and len(data["policy"]["progress"]) < len(solution.policy.progress):
        shown, stages = len(data["policy"]["progress"]), len(solution.policy.progress)
        yield f"The policy is drawn for {shown} of the {stages:,} stages of the formulas' progress."
    if solution.policy and (steps := data["policy"]["steps"]):
        yield f"The policy changes with the step count. It is drawn exactly, but only at {len(steps)} of the steps."


@dataclass(frozen=True, eq=False)
class Selection:
    states: Indices  # sorted by their variables, which makes every column compress well
    position: Indices  # of each of the model's states among them, or -1
    stride: int  # on a grid: one cell in so many is kept, each way


def select_states(model: BaseModel, visited: Bools, most: int) -> Selection:
    rows = model.states.rows
    position_slots = [_slot(model, "x"), _slot(model, "y")] if model.program.grid else []
    other_slots = [slot for slot in range(rows.shape[1]) if slot not in position_slots]
    kept, stride = np.arange(len(rows)) < most, 1
    if position_slots and not kept.all():
        kept, stride = _whole_maps(model, other_slots, visited, most)
    states = np.flatnonzero(kept | visited).astype(np.int32)
    if rows.shape[1]:
        states = states[np.lexsort([rows[states, slot] for slot in (*position_slots, *reversed(other_slots))])]
    position = np.full(len(rows), -1, np.int32)
    position[states] = np.arange(len(states), dtype=np.int32)
    return Selection(states, position, stride)


def _whole_maps(model: BaseModel, other_slots: list[int], visited: Bools, most: int) -> tuple[Bools, int]:
    """The most visited settings of the other variables, each with all its cells, or thinned if one is too many."""
    keys = np.zeros(len(model.states), np.int64)
    for slot in other_slots:
        keys = keys * 1_000_003 + model.states.rows[:, slot]  # a collision only keeps or drops two settings together
    _, settings, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    stride = math.ceil(math.sqrt(sizes.max() / most))
    ranked = np.argsort(-np.bincount(settings[visited], minlength=len(sizes)), kind="stable")
    fits = np.zeros(len(sizes), np.bool_)
    fits[ranked[np.cumsum(sizes[ranked]) <= most * stride**2]] = True
    on_lattice = (model.states.column("x") % stride == 0) & (model.states.column("y") % stride == 0)
    return fits[settings] & on_lattice, stride


def _slot(model: BaseModel, name: str) -> int:
    return next(variable.slot for variable in model.states.variables if variable.name == name)


def detailed_states(mdp: Mdp, selection: Selection, priority: Indices, most_choices: int) -> Indices:
    """Positions in the selection: the states of highest priority, then those nearest the start."""
    favoured = np.flatnonzero(priority)
    others = np.flatnonzero((priority == 0) & (selection.position >= 0))[:most_choices]
    states = np.concatenate([favoured[np.argsort(-priority[favoured], kind="stable")], others])
    first, end = mdp.first_choice[states], mdp.first_choice[states + 1]
    outcomes = np.cumsum(mdp.first_outcome[end] - mdp.first_outcome[first])
    fits = (np.cumsum(end - first) <= most_choices) & (outcomes <= most_choices * _OUTCOMES_READ_FOR_CHOICE)
    return np.sort(selection.position[states[fits]])


def choices_data(
    solution: BaseSolution, values: Floats | None, selection: Selection, detailed: Indices
) -> dict[str, Any]:
    mdp, states = solution.model.mdp, selection.states[detailed]
    owners, choices = spread(mdp.first_choice, states)
    of_choice, outcomes = spread(mdp.first_outcome, choices)
    successors, probabilities = mdp.successors[outcomes], mdp.probabilities[outcomes]
    if values is None:
        worth = np.full(len(choices), np.nan)
    elif mdp.horizon is not None:  # the values one step later are not those of step 0
        worth = solution.q[states[owners], mdp.actions[choices]]
    else:
        with np.errstate(invalid="ignore"):
            later = np.bincount(of_choice, probabilities * values[successors], len(choices))
        worth = mdp.rewards[choices] + mdp.discount * later
    early = outcomes - mdp.first_outcome[choices][of_choice] < _OUTCOMES_ALWAYS_KEPT
    kept = (early | (probabilities >= _LEAST_PROBABILITY)) & (selection.position[successors] >= 0)
    return {
        "states": detailed,
        "choiceCounts": np.bincount(owners, minlength=len(states)),
        "actions": mdp.actions[choices],
        "rewards": rounded(mdp.rewards[choices], _DIGITS),
        "values": rounded(worth, _DIGITS),
        "outcomeCounts": np.bincount(of_choice[kept], minlength=len(choices)),
        "successors": selection.position[successors[kept]],
        "probabilities": rounded(probabilities[kept], _DIGITS),
    }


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


def to_script_json(data: Any) -> Markup:
    """Without a `<`, no text in it can end the script element that holds it."""
    return Markup(json.dumps(data, default=_pack, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


def rounded(values: Floats, digits: int) -> Floats:
    """Without the bits beyond that many decimal digits, which are noise that does not compress."""
    dropped = _MANTISSA_BITS - int(digits * 10 / 3) - 3
    return (values.view(np.int64) + (1 << dropped - 1) >> dropped << dropped).view(np.float64)


def _pack(array: NDArray[Any]) -> dict[str, str]:
    """All the first bytes, then all the second, each as its change from the one before: smooth data becomes zeros."""
    dtype = _smallest_dtype(array)
    planes = np.ascontiguousarray(array, dtype.newbyteorder("<")).view(np.uint8).reshape(-1, dtype.itemsize).T.ravel()
    changes = np.diff(planes, prepend=np.uint8(0))
    return {"dtype": dtype.name, "packed": b64encode(zlib.compress(changes.data, 1)).decode()}


def _smallest_dtype(array: NDArray[Any]) -> np.dtype[Any]:
    if array.dtype.kind != "f":
        reach = max(int(array.max(initial=0)), -1 - int(array.min(initial=0)))
        if reach < 2**31:
            return np.min_scalar_type(-1 - reach)
    return np.dtype(np.float64)

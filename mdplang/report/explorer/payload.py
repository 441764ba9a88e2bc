"""Everything that the page's script reads, shrunk until it fits, with a list of what had to go."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup

from mdplang.language import ir
from mdplang.mdp import Floats, Indices
from mdplang.report import colours, numbers
from mdplang.report.explorer.choices import choices_data, detailed_states
from mdplang.report.explorer.packing import rounded, to_script_json
from mdplang.report.explorer.plans import policy_data
from mdplang.report.explorer.samples import Samples
from mdplang.report.explorer.selection import Selection, select_states
from mdplang.report.shown import likeliest_start, place_colours
from mdplang.simulation.runs import Run
from mdplang.variables import Variable

if TYPE_CHECKING:
    from mdplang.api import Model, Solution

MOST_BYTES = 4_600_000
MOST_STATES = 1_100_000
MOST_SLOT_VALUES = 14_000_000
MOST_SITUATIONS = 4_500_000  # times plans
MOST_CHANGES = 500_000
MOST_CHOICES = 40_000
_MOST_STATES_IN_FULL_PRECISION = 200_000
_SHARES = (1, 2, 4, 16, 64)  # each try divides the allowances by one of these


@dataclass(frozen=True)
class Payload:
    json: Markup
    left_out: tuple[str, ...]


def make_payload(solution: Solution, values: Floats | None, samples: Samples) -> Payload:
    for share in _SHARES:
        data = _data(solution, values, samples, share)
        text = to_script_json(data)
        if len(text) <= MOST_BYTES:
            break
    return Payload(text, tuple(_left_out(solution, data)))


def _data(solution: Solution, values: Floats | None, samples: Samples, share: int) -> dict[str, Any]:
    model, policy = solution.model, solution.policy
    mdp, rows, grid = model.mdp, model.states.rows, model.program.grid
    priority = samples.state_visits.copy()
    for states in (np.array([likeliest_start(model)]), *(run.states for run in samples.shown.values())):
        priority[states] += samples.count + 1
    most_states = min(MOST_STATES, MOST_SLOT_VALUES // max(1, rows.shape[1])) // share
    selection = select_states(model, priority > 0, most_states)
    states = selection.states
    digits = 6 if len(states) <= _MOST_STATES_IN_FULL_PRECISION else 4
    allowances = (MOST_SITUATIONS // share, MOST_CHANGES // share)
    return {
        "colours": {name.lower(): colour for name, colour in vars(colours).items() if name.isupper()},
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


def _slots(variable: Variable, model: Model, states: Indices) -> Iterator[dict[str, Any]]:
    for element, slot in enumerate(variable.slots):
        index = "" if variable.first_index is None else f"[{variable.first_index + element}]"
        yield {
            "name": variable.name + index,
            "variable": variable.name,
            "kind": variable.kind,
            "words": ("false", "true") if variable.kind == "bool" else variable.members or None,
            "column": model.states.rows[states, slot],
        }


def _grid(model: Model, grid: ir.Grid, selection: Selection) -> dict[str, Any]:
    colour_of = place_colours(grid)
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


def _run(run: Run, solution: Solution, selection: Selection) -> dict[str, Any]:
    mdp = solution.model.mdp
    paid = mdp.rewards[run.choices] * mdp.discount ** np.arange(len(run.choices))
    return {
        "plan": run.plan,
        "ended": run.ended,
        "states": selection.position[run.states],
        "memories": run.memories,
        "actions": mdp.actions[run.choices],
        "earned": rounded(np.append(0.0, np.cumsum(paid)), 5),
        "atoms": [{"text": text, "truths": truths} for text, truths in run.atoms.items()],
        "verdicts": [{"name": name, "holds": holds, "step": step} for name, (holds, step) in run.verdicts.items()],
    }


def _left_out(solution: Solution, data: dict[str, Any]) -> Iterator[str]:
    total, kept, detailed = len(solution.model.states), len(data["terminal"]), len(data["choices"]["states"])
    of_all = f"of the {numbers.thousands(total)} states"
    if data["grid"] and data["grid"]["stride"] > 1:
        yield f"The map has one cell in every {data['grid']['stride']}, each way, and those that sampled runs visit."
    if kept < total:
        yield f"The page holds {numbers.thousands(kept)} {of_all}, among them all that the sampled runs visit."
    if detailed < kept:
        yield (
            f"Each action's value and outcomes are given for {numbers.thousands(detailed)} {of_all}: "
            "the most visited, then the nearest to the start."
        )
    if data["values"] is not None and data["digits"] < 6:
        yield f"The value of each state is rounded to {data['digits']} digits."
    if solution.policy and len(data["policy"]["progress"]) < len(solution.policy.progress):
        shown, stages = len(data["policy"]["progress"]), len(solution.policy.progress)
        yield f"The policy is drawn for {shown} of the {numbers.thousands(stages)} stages of the formulas' progress."
    if solution.policy and (steps := data["policy"]["steps"]):
        yield f"The policy changes with the step count. It is drawn exactly, but only at {len(steps)} of the steps."

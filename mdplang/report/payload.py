"""The data behind the interactive part of a report: as much of the model and the policy as fits, compressed."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any

import numpy as np
from markupsafe import Markup

from mdplang import colours
from mdplang.actions import Action
from mdplang.dynamics.labels import cut_off
from mdplang.language import ir
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import distinct, spread
from mdplang.policy.controller import STEP, Controller
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy
from mdplang.report.clock import at_own_times
from mdplang.report.evaluation import Evaluation, attains_optimum
from mdplang.report.maps import likeliest_start, opening_states
from mdplang.report.packing import dictionary_coded, rounded, to_script_json
from mdplang.report.samples import Samples
from mdplang.report.selection import Selection, detailed_states, rare_decisions, select_states
from mdplang.scene.markers import Scene
from mdplang.scene.walls import segments
from mdplang.scene.wording import wording
from mdplang.simulation.runs import Run
from mdplang.solved import BaseModel, BaseSolution
from mdplang.variables import Variable, compact

MOST_BYTES = 4_600_000
MOST_STATES = 1_100_000
MOST_SLOT_VALUES = 14_000_000
MOST_SITUATIONS = 4_500_000  # times the modes of all plans
MOST_CHANGES = 500_000  # with draws
MOST_OUTCOMES = 6_000_000  # of a model that the page holds whole
MOST_CHOICES = 40_000  # of any other
MOST_OPENING_CHOICES = 750_000  # besides those, so that every cell of a map has its own
_MOST_BYTES_OF_WHOLE_MODEL = 2_500_000
_MOST_STATES_IN_FULL_PRECISION = 200_000
_SHARES = (1, 2, 4, 16, 64)  # each try divides the allowances by one of these

_OUTCOMES_TRIED = 100_000  # to tell how well a model compresses
_OUTCOMES_ALWAYS_KEPT = 12
_LEAST_PROBABILITY = 0.005  # of the outcomes beyond those
_ROUNDING = 1e-12  # of the largest reward, in a gain
_DIGITS = 7
_DIGITS_OF_ODDS = 4
_DIGITS_FOR_INDUCTION = 11  # since rounding adds up over its steps

_SNAPSHOTS = (64, 16, 4, 1)
_LEAST_SHARE = 1e-4  # of the time, for which a state is always held
_MOST_MEMORIES = 500
_MOST_OPENINGS = 8  # markers for which the page knows how a run first reaches each cell


@dataclass(frozen=True)
class Payload:
    json: Markup
    left_out: tuple[str, ...]


def make_payload(solution: BaseSolution, values: Floats | None, samples: Samples) -> Payload:
    evaluation = Evaluation.of(solution, MOST_OUTCOMES)
    values = values if solution.model.program.has_rewards else None
    for share in _SHARES:
        data = _data(solution, values, samples, evaluation, share)
        text = to_script_json(data)
        if len(text) <= MOST_BYTES:
            break
    return Payload(text, tuple(_left_out(solution, data)))


def _data(
    solution: BaseSolution, values: Floats | None, samples: Samples, evaluation: Evaluation | None, share: int
) -> dict[str, Any]:
    model, policy = solution.model, evaluation.policy if evaluation else solution.table
    policy = policy and at_own_times(policy)
    mdp, rows, grid = model.mdp, model.states.rows, model.program.grid
    scene, is_average = Scene(model.program, grid) if grid else None, model.program.is_average
    openings = [opening_states(solution, scene, each) for each in scene.markers[:_MOST_OPENINGS]] if scene else []
    opening = distinct(np.concatenate([np.zeros(0, np.int32), *(each[each >= 0] for each in openings)]))
    priority, most_choices = _priorities(solution, samples, opening, share)
    most_states = min(MOST_STATES, MOST_SLOT_VALUES // max(1, rows.shape[1])) // share
    selection = select_states(model, scene.markers[0] if scene else None, priority > 0, most_states)
    states = selection.states
    digits = min(6 if len(states) <= _MOST_STATES_IN_FULL_PRECISION else 4, int(-math.log10(solution.tolerance)) or 1)
    whole = _fits_whole(mdp, selection, share)
    detailed = np.arange(len(states)) if whole else detailed_states(mdp, selection, priority, most_choices)
    choices = _choices(mdp, selection, detailed, whole)
    odds_digits = _DIGITS_FOR_INDUCTION if evaluation and evaluation.steps else _DIGITS_OF_ODDS
    listed = policy and _policy(policy, selection, samples.memory_visits, share, odds_digits)
    plans, kept = listed or (None, np.zeros(0, np.int32))
    if evaluation and evaluation.steps:
        complete = whole and plans and not plans["steps"] and len(kept) == evaluation.policy.product_states.shape[1]
        evaluation = evaluation if complete else None
    # From every outcome, and the values one step later, the page works out each action's value for itself.
    needs_q = values is not None and (choices["abridged"].any() or (mdp.horizon is not None and not evaluation))
    return {
        "colours": {
            name.lower(): colour
            for name, colour in vars(colours).items()
            if name[0].isupper() and isinstance(colour, str | tuple)
        },
        "actions": mdp.action_names,
        "briefActions": _brief_actions(model),
        "variables": list(map(_variable, model.states.variables)),
        "accounts": model.program.accounts,
        "slots": [slot for variable in model.states.variables for slot in _slots(variable, model, states)],
        "terminal": mdp.terminal[states],
        "holdsAllStates": len(states) == mdp.state_count,
        "start": int(selection.position[likeliest_start(model)]),
        "optimum": None if values is None else rounded(values[states], digits),
        "longRun": _long_run(solution, values is not None, states, detailed, digits) if is_average else None,
        "attainsOptimum": values is not None and attains_optimum(solution),
        "evaluation": _evaluation(model, evaluation, states, kept, digits) if evaluation else None,
        "digits": digits,
        "hasRequirements": bool(solution.requirements),
        "hasRewards": model.program.has_rewards,
        "horizon": mdp.horizon,
        "lastTime": model.program.horizon,
        "discount": float(mdp.discount),
        "visits": samples.state_visits[states],
        "sampled": samples.count,
        "cutAfter": samples.cut_after,
        "blocks": solution.abstraction.block_of_state[states] if solution.abstraction else None,
        "choices": choices,
        "optimalQ": _optimal_q(solution, values, states[detailed]) if needs_q and values is not None else None,
        "policy": plans,
        "grid": _grid(model, scene, selection, openings) if scene else None,
        "runs": [_run(caption, run, samples, selection) for caption, run in samples.shown.items()],
    }


def _priorities(solution: BaseSolution, samples: Samples, opening: Indices, share: int) -> tuple[Indices, int]:
    """How much the page needs each state, and how many choices it may list if it cannot hold them all."""
    model, priority, most_choices = solution.model, samples.state_visits.copy(), MOST_CHOICES // share
    for states in (np.array([likeliest_start(model)]), *(run.numbers for run in samples.shown.values())):
        priority[states] += samples.count + 1
    if solution.table:
        priority[rare_decisions(solution.table)] += 1
    if model.program.is_average and solution.shares is not None:
        priority[solution.shares >= _LEAST_SHARE * share] += 1
    if (opening_choices := int(np.diff(model.mdp.first_choice)[opening].sum())) <= MOST_OPENING_CHOICES // share:
        priority[opening] += 1
        most_choices += opening_choices
    return priority, most_choices


def _brief_actions(model: BaseModel) -> list[str] | None:
    """For where there is little room: an array of truths is written as the indices at which it holds."""
    signatures = model.program.actions.signatures

    def is_subset(argument: Variable) -> bool:
        return argument.kind == "bool" and len(argument.shape) == 1

    def shown(argument: Variable, value: Any) -> str:
        if not is_subset(argument):
            return compact(value)
        (axis,) = argument.shape
        chosen = (compact(axis.decode(index)) for index, holds in zip(axis.stored, value, strict=True) if holds)
        return f"{{{','.join(chosen)}}}"

    def brief(text: str) -> str:
        action = Action.of(text, signatures)
        arguments = [shown(each, action.arguments[each.name]) for each in signatures.get(action.name, ())]
        return f"{action.name}({','.join(arguments)})" if arguments else text

    has_subsets = any(is_subset(each) for arguments in signatures.values() for each in arguments)
    return list(map(brief, model.mdp.action_names)) if has_subsets else None


def _variable(variable: Variable) -> dict[str, Any]:
    label, phrases = wording(variable)
    shape = [{"size": axis.size, "members": axis.members or None} for axis in variable.shape]
    return {"name": label, "phrases": phrases, "shape": shape}


def _slots(variable: Variable, model: BaseModel, states: Indices) -> Iterator[dict[str, Any]]:
    label = wording(variable).label
    for name, slot in zip(variable.element_names(), variable.slots, strict=True):
        yield {
            "name": name if variable.shape else label,
            "variable": label,
            "kind": variable.kind,
            "role": variable.role,
            "words": ("false", "true") if variable.kind == "bool" else variable.members or None,
            "column": model.states.rows[states, slot],
        }


def _grid(model: BaseModel, scene: Scene, selection: Selection, openings: list[Indices]) -> dict[str, Any]:
    def shut(door: ir.Place | ir.ThinWall) -> Bools | None:
        return model.label(door.shut).at_rest[selection.states] if door.shut else None

    grid, colour_of = scene.grid, colours.place_colours(scene.grid)
    markers = [
        {
            "name": marker.name,
            "sign": marker.sign,
            "colour": marker.colour,
            "axes": marker.slots,
            "travels": marker.travels,
            "heading": marker.heading and marker.heading.slot,
            "arrows": scene.arrows(marker),
            "opening": None if opening is None else np.isin(selection.states, opening, kind="table"),
        }
        for marker, opening in zip_longest(scene.markers, openings)
    ]
    places = [
        {
            "name": place.name,
            "kind": place.kind,
            "colour": colour_of[place.name],
            "terminal": place.terminal,
            "reward": float(place.reward or 0),
            "cells": np.flatnonzero(place.cells.values),
            "shut": shut(place),
        }
        for place in grid.places
    ]
    return {
        "width": grid.width,
        "height": grid.height,
        "stride": selection.stride,
        "walls": grid.walls.values.ravel(),
        "places": places,
        "thinWalls": [{"lines": segments(wall).ravel(), "shut": shut(wall)} for wall in grid.thin_walls],
        "markers": markers,
        "directions": [each._asdict() for each in scene.directions],
        "frame": grid.frame,
    }


def _run(caption: str, run: Run, samples: Samples, selection: Selection) -> dict[str, Any]:
    atoms = {atom.text: truths for atom, truths in run.atoms.items()}
    return {
        "caption": caption,
        "sampled": caption in samples.sampled,
        "plan": run.plan,
        "ended": run.ended,
        "states": selection.position[run.numbers],
        "memories": run.memories,
        "modes": run.modes,
        "actions": run.actions,
        "paid": list(run.paid),
        "expected": caption in samples.expected,
        "atoms": [{"text": text, "truths": truths} for text, truths in atoms.items()],
        "verdicts": [{"name": name, "holds": holds, "step": step} for name, (holds, step) in run.verdicts.items()],
    }


def _left_out(solution: BaseSolution, data: dict[str, Any]) -> Iterator[str]:
    total, kept, detailed = len(solution.model.states), len(data["terminal"]), len(data["choices"]["states"])
    of_all = f"of the {total:,} states"
    if data["grid"] and data["grid"]["stride"] > 1:
        yield f"The map has one cell in every {data['grid']['stride']}, each way."
    if kept < total:
        yield f"The page holds {kept:,} {of_all}, among them all that the sampled runs visit or with a rare action."
    if detailed < kept:
        yield (
            f"Each action's value and outcomes are given for {detailed:,} {of_all}: "
            "the most visited, those on which a map opens if they fit, and the nearest to the start."
        )
    if kept < total and data["longRun"] and (shares := data["longRun"]["shares"]) is not None:
        yield f"The states that it holds have {shares.sum():.1%} of the time in the long run."
    if data["optimum"] is not None and data["digits"] < 6:
        yield f"The value of each state is rounded to {data['digits']} digits."
    if solution.table and data["hasRewards"] and not data["evaluation"]:
        if not data["attainsOptimum"]:
            yield "What the policy earns from each state."
        elif data["horizon"]:
            yield "What the policy earns from each state after step 0."
    if solution.table and len(data["policy"]["progress"]) < len(solution.table.progress):
        shown, stages = len(data["policy"]["progress"]), len(solution.table.progress)
        yield f"The policy is drawn for {shown} of the {stages:,} stages of the formulas' progress."
    if solution.table and (steps := data["policy"]["steps"]):
        yield f"The policy changes with the step count. It is drawn exactly, but only at {len(steps)} of the steps."


def _fits_whole(mdp: Mdp, selection: Selection, share: int) -> bool:
    """Whether the page can list every outcome of every choice. A map's are so alike that they take little room."""
    count, outcomes = len(selection.states), len(mdp.successors)
    if count < mdp.state_count or outcomes > MOST_OUTCOMES // share:
        return False
    if outcomes <= _OUTCOMES_TRIED // share:
        return True
    length = math.ceil(count * _OUTCOMES_TRIED / share / outcomes)
    tried = _choices(mdp, selection, np.arange(length) + (count - length) // 2, whole=True)
    size = len(to_script_json(tried)) * outcomes / max(int(tried["outcomeCounts"].sum()), 1)
    return size <= _MOST_BYTES_OF_WHOLE_MODEL // share


def _choices(mdp: Mdp, selection: Selection, detailed: Indices, whole: bool) -> dict[str, Any]:
    owners, choices = spread(mdp.first_choice, selection.states[detailed])
    of_choice, outcomes = spread(mdp.first_outcome, choices)
    successors, probabilities = selection.position[mdp.successors[outcomes]], mdp.probabilities[outcomes]
    listed = counts = np.bincount(of_choice, minlength=len(choices))
    if not whole:
        early = outcomes - mdp.first_outcome[choices][of_choice] < _OUTCOMES_ALWAYS_KEPT
        kept = (early | (probabilities >= _LEAST_PROBABILITY)) & (successors >= 0)
        of_choice, successors, probabilities = of_choice[kept], successors[kept], probabilities[kept]
        listed = np.bincount(of_choice, minlength=len(choices))
    digits = _DIGITS_FOR_INDUCTION if whole else _DIGITS
    return {
        "states": detailed,
        "choiceCounts": np.bincount(owners, minlength=len(detailed)),
        "actions": mdp.actions[choices],
        "rewards": dictionary_coded(rounded(mdp.rewards[choices], digits)),
        "outcomeCounts": listed,
        "abridged": listed < counts,
        "shifts": dictionary_coded(successors - detailed[owners][of_choice]),  # which repeat from state to state
        "probabilities": dictionary_coded(rounded(probabilities, digits)),
    }


def _long_run(
    solution: BaseSolution, has_values: bool, states: Indices, detailed: Indices, digits: int
) -> dict[str, Any]:
    """`lesserGains` has the gain of each choice that gives some up, and NaN for the others."""
    shares = None if solution.shares is None else rounded(solution.shares[states], min(digits, _DIGITS_OF_ODDS))
    if not has_values:
        return {"shares": shares, "gains": None, "lesserGains": None}
    mdp, gains, lesser = solution.model.mdp, solution.values, None
    if np.ptp(gains) > 0:
        owners, choices = spread(mdp.first_choice, states[detailed])
        own, after = gains[states[detailed]][owners], _expected(mdp, choices, gains)
        loses = own - after > solution.tolerance * np.abs(own) + _ROUNDING * np.abs(mdp.rewards).max()
        lesser = rounded(np.where(loses, after, np.nan), digits) if loses.any() else None
    return {"shares": shares, "gains": rounded(gains[states], _DIGITS), "lesserGains": lesser}


def _optimal_q(solution: BaseSolution, values: Floats, states: Indices) -> Floats:
    """For each choice of these states. A relative value still has the step's gain in it."""
    mdp = solution.model.mdp
    owners, choices = spread(mdp.first_choice, states)
    if mdp.horizon is not None:  # the values one step later are not those of step 0
        return rounded(solution.q[states[owners], mdp.actions[choices]], _DIGITS)
    return rounded(mdp.rewards[choices] + mdp.discount * _expected(mdp, choices, values), _DIGITS)


def _expected(mdp: Mdp, choices: Indices, values: Floats) -> Floats:
    of_choice, outcomes = spread(mdp.first_outcome, choices)
    with np.errstate(invalid="ignore"):
        later = mdp.probabilities[outcomes] * values[mdp.successors[outcomes]]
        return np.bincount(of_choice, later, len(choices)).astype(float)


def _evaluation(
    model: BaseModel, evaluation: Evaluation, states: Indices, product_states: Indices, digits: int
) -> dict[str, Any]:
    memory, suffixes = evaluation.policy.memory, evaluation.suffixes
    return {
        "steps": evaluation.steps,
        "suffixes": suffixes and [rounded(each[:, product_states].ravel(), digits + 1) for each in suffixes],
        "faulty": cut_off(model.program, model.built)[states],
        "begins": memory.begins,
        "moves": memory.moves.ravel(),
        "memoryCount": len(memory),
        "letterCount": memory.moves.shape[2],
        "letters": memory.letters[states].ravel(),
    }


def _policy(
    policy: TablePolicy, selection: Selection, memory_visits: Indices, share: int, digits: int
) -> tuple[dict[str, Any], Indices]:
    """With the product states that it lists, by memory and then state."""
    most_situations, most_changes = MOST_SITUATIONS // share, MOST_CHANGES // share
    states, memories = selection.position[policy.product_states[0]], policy.product_states[1]
    modes = sum(plan.mode_count for plan in policy.plans)
    kept_memories = _busiest_memories(memories[states >= 0], memory_visits, most_situations // modes)
    kept = np.flatnonzero((states >= 0) & np.isin(memories, kept_memories, kind="table"))
    kept = kept[np.argsort(memories[kept].astype(np.int64) * len(selection.states) + states[kept])]
    position = np.full(len(states), -1, np.int32)
    position[kept] = np.arange(len(kept), dtype=np.int32)

    plans = [_renumbered(plan, kept, position) for plan in policy.plans]
    settles = max(plan.settles for plan in policy.plans)
    steps = None
    for count in _SNAPSHOTS:
        if sum(map(_changes_in, plans)) <= most_changes:
            break
        if count <= settles:
            steps = np.arange(count) * (settles // count) if steps is None else steps[:: len(steps) // count]
            plans = [_only_at(plan, steps) for plan in plans]
    return {
        "states": states[kept],
        "memories": memories[kept],
        "progress": [{"memory": memory, "asks": list(policy.progress[memory].items())} for memory in kept_memories],
        "plans": [
            {"weight": weight, "first": plan.first, "changes": list(plan.changes), **_controller(plan, digits)}
            for weight, plan in zip(policy.weights.tolist(), plans, strict=True)
        ],
        "fallback": policy.fallback[selection.states],
        "settles": settles,
        "drawsActions": len(policy.drawing_states()) > 0,
        "steps": None if steps is None else steps.tolist(),
    }, kept


def _changes_in(plan: Plan) -> int:
    return plan.changes.shape[1] + (len(plan.controller.chances) if plan.controller and plan.controller.lasting else 0)


def _controller(plan: Plan, digits: int) -> dict[str, Any]:
    controller = plan.controller or Controller.empty(len(plan.first))
    return {
        "others": list(controller.others),
        "draws": list(controller.draws),
        "chances": rounded(controller.chances, digits),
        "lasting": controller.lasting,
    }


def _busiest_memories(memories: Indices, visits: Indices, most_situations: int) -> list[int]:
    ranked = np.argsort(-visits, kind="stable")[:_MOST_MEMORIES]
    sizes = np.bincount(memories, minlength=len(visits))[ranked]
    return sorted({0, *ranked[np.cumsum(sizes) <= most_situations].tolist()})


def _renumbered(plan: Plan, kept: Indices, position: Indices) -> Plan:
    changes = plan.changes[:, position[plan.changes[1]] >= 0]
    changes[1] = position[changes[1]]
    return Plan(plan.first[kept], changes, plan.controller and plan.controller.pull(kept))


def _only_at(plan: Plan, steps: Indices) -> Plan:
    """A plan that agrees with this one at those steps and changes or draws at no others."""

    def differences() -> Iterator[Indices]:
        before, done = plan.first, 0
        for step, end in zip(steps, plan.changes[0].searchsorted(steps, "right"), strict=True):
            after = before.copy()
            after[plan.changes[1, done:end]] = plan.changes[2, done:end]
            changed = np.flatnonzero(after != before)
            yield np.array([np.full(len(changed), step), changed, after[changed]], np.int32)
            before, done = after, end

    if controller := plan.controller:
        kept = np.isin(controller.draws[STEP], np.minimum(steps, controller.lasting))
        controller = replace(controller, draws=controller.draws[:, kept], chances=controller.chances[kept])
    return Plan(plan.first, np.hstack(list(differences())), controller)

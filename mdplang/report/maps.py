"""The values and the policy of a solution, cell by cell, as every picture starts from them and as text."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from string import ascii_lowercase

import numpy as np
from numpy.typing import NDArray

from mdplang.mdp import Bools, Floats, Indices
from mdplang.mdp.layout import distinct, spread
from mdplang.policy.controller import ACTION, STATE
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.policy.table import TablePolicy
from mdplang.report.clock import at_own_times
from mdplang.scene.markers import NO_ARROW, Marker, Scene
from mdplang.scene.walls import segments
from mdplang.solved import BaseModel, BaseSolution

_MOST_STATES_TO_SOLVE_AGAIN = 200_000

_MOST_TURNS = 16

_WIDEST, _TALLEST = 38, 24
_MOST_NAMES = 8
# By direction, in reading order. Digits stand for diagonals as on a numeric keypad.
_ARROWS, _ASCII_ARROWS = "↖↑↗←○→↙↓↘", "7^9<o>1v3"
_LETTERS = [letter for letter in ascii_lowercase if letter not in _ASCII_ARROWS]


def values_of(solution: BaseSolution) -> Floats | None:
    """The best value of each state, requirements aside, unless it has none or would take a long solve of its own.

    For a long-run average it is the relative value, since the gain seldom tells states apart.
    """
    unsolved = bool(solution.requirements) and solution.unconstrained is None
    if unsolved and len(solution.model.states) > _MOST_STATES_TO_SOLVE_AGAIN:
        return None
    values = solution.known_values()
    if not np.isfinite(values[~solution.model.mdp.terminal]).any():
        return None
    return solution.relative_values if solution.model.program.is_average else values


def likeliest_start(model: BaseModel) -> int:
    return int(model.mdp.start.argmax())


def first_in_each(cells: Indices, count: int) -> Indices:
    """The first state of each cell, or -1. States are numbered outwards from the start."""
    firsts = np.full(count, -1, np.int32)
    firsts[cells[::-1]] = np.arange(len(cells), dtype=np.int32)[::-1]
    return firsts


def opening_states(solution: BaseSolution, scene: Scene, marker: Marker) -> Indices:
    """The state in which a run first brings the marker to each cell, or -1.

    It has no needless mishap, the other markers as at the start if they can be, and the least progress.
    """
    model, policy, grid = solution.model, solution.table, scene.grid
    rows, rank = model.states.rows, np.zeros(len(model.states), np.int64)
    if policy and not policy.is_memoryless:
        states, memories = policy.product_states
        likeliest = _at_opening(policy).plans[int(policy.weights.argmax())]
        planned = (likeliest.first != NO_ACTION) | model.mdp.terminal[states]
        rank[:] = len(policy.memory)
        np.minimum.at(rank, states[planned], memories[planned])
    start = rows[[likeliest_start(model)]]
    for other in (each for each in scene.markers if each is not marker):
        rank += (other.cells(rows) != other.cells(start)).astype(np.int64) << 28
    for name in {place.name for place in grid.places if place.kind in ("flag", "rock") and (place.reward or 0) < 0}:
        rank += model.states.column(name).reshape(len(rank), -1).sum(axis=1) << 44
    order = np.argsort(rank, kind="stable")
    states = np.append(order, -1)[first_in_each(marker.cells(rows)[order], grid.width * grid.height)]
    if policy and marker.heading:
        states[states >= 0] = _after_turning(model, opening_actions(policy), scene, marker, states[states >= 0])
    return states


def _after_turning(model: BaseModel, actions: Indices, scene: Scene, marker: Marker, states: Indices) -> Indices:
    """Where each state's likeliest turns on the spot lead. A map of turns would not show which way the marker goes."""
    mdp, rows, turns, turned = model.mdp, model.states.rows, np.append(scene.turns(marker), False), states.copy()
    for _ in range(_MOST_TURNS):
        turning = np.flatnonzero(turns[actions[turned]])
        if not len(turning):
            break
        choices = mdp.find_choices(turned[turning], actions[turned[turning]])
        owners, outcomes = spread(mdp.first_outcome, choices)
        rising = np.argsort(mdp.probabilities[outcomes], kind="stable")
        turned[turning[owners[rising]]] = mdp.successors[outcomes[rising]]  # the last assignment stands
    in_place = np.all([each.cells(rows[turned]) == each.cells(rows[states]) for each in scene.markers], axis=0)
    return np.where(in_place & ~mdp.terminal[turned], turned, states)


def opening_actions(policy: TablePolicy) -> Indices:
    """With the fallback where the plan never comes."""
    planned = _at_opening(policy).opening_actions()
    return np.where(planned == NO_ACTION, policy.fallback, planned)


def _at_opening(policy: TablePolicy) -> TablePolicy:
    """Its plans at step 0 and in mode 0, with the likeliest action of each draw."""

    def likeliest(plan: Plan) -> Plan:
        actions = plan.at(0)
        if controller := plan.controller:
            opening = np.flatnonzero(~controller.draws[:STATE].any(axis=0))
            rising = opening[np.argsort(controller.chances[opening], kind="stable")]
            actions[controller.draws[STATE, rising]] = controller.draws[ACTION, rising]  # the last assignment stands
        return Plan(actions)

    return replace(policy, plans=tuple(map(likeliest, at_own_times(policy).plans)))


def policy_arrows(solution: BaseSolution, *, ascii_only: bool = False) -> str | None:
    """None unless there is a policy and a grid that fits a terminal."""
    model, policy, grid = solution.model, solution.table, solution.model.program.grid
    if policy is None or grid is None or grid.width > _WIDEST or grid.height > _TALLEST:
        return None
    scene, policy = Scene(model.program, grid), at_own_times(policy)
    marker = scene.markers[0]
    states = opening_states(solution, scene, marker)
    actions = np.where(states >= 0, opening_actions(policy)[states], -1)
    arrows = scene.arrows_in(marker, model.states.rows[states], actions)
    marks = np.array([*(_ASCII_ARROWS if ascii_only else _ARROWS), "."])[arrows]
    key: list[str] = []
    for action in distinct(actions[(actions >= 0) & (arrows == NO_ARROW)]):
        marks[actions == action] = letter = _LETTERS[len(key)] if len(key) < len(_LETTERS) else "?"
        key.append(f"{letter} {policy.actions[action]}")
    marks[(states >= 0) & model.mdp.terminal[states]] = "*"
    for place in grid.places:
        if place.kind == "goal":
            marks[place.cells.values.ravel()] = "G"
    marks[grid.walls.values.ravel()] = "#"
    key += [f"{mark} {meaning}" for mark, meaning in (("G", "goal"), ("*", "ends the run")) if mark in marks]
    rows = _with_thin_walls(scene, marks.reshape(grid.height, grid.width))
    key += [": or ~ door"] * any(wall.shut for wall in grid.thin_walls)
    subject = "the policy" if scene.has_only_agent else f"the policy for {marker.name}"
    caption = ", ".join([subject, *_qualifications(policy, len(model.states) > (states >= 0).sum())])
    caption += ", after any turns on the spot" * bool(marker.heading and scene.turns(marker).any())
    caption += f" ({', '.join(key)}):" if key else ":"
    moves = (scene.arrows(marker) != NO_ARROW) | scene.turns(marker)
    return "\n".join([caption, *rows, *_others(model, scene), *_unshown(policy, moves, actions)])


def _with_thin_walls(scene: Scene, marks: NDArray[np.str_]) -> list[str]:
    """Between the cells. Rows move apart only where a wall runs between them."""
    text = np.full((2 * scene.grid.height - 1, 2 * scene.grid.width - 1), " ")
    text[::2, ::2] = marks
    for wall in sorted(scene.grid.thin_walls, key=lambda wall: wall.shut is None):
        for left, top, right, bottom in (2 * segments(wall)).tolist():
            if left == right:
                text[top : bottom - 1, left - 1] = ":" if wall.shut else "|"
            else:
                text[top - 1, left : right - 1] = "~" if wall.shut else "-"
    return ["".join(row).rstrip() for at, row in enumerate(text) if at % 2 == 0 or {"-", "~"} & set(row)]


def _others(model: BaseModel, scene: Scene) -> Iterator[str]:
    start = model.states.rows[likeliest_start(model)]
    if places := [f"{each.name} at {each.position(start)}" for each in scene.markers[1:]]:
        yield f"with {_some_of(places)}, in the cells where that can be"


def _unshown(policy: TablePolicy, moves: Bools, shown: Indices) -> Iterator[str]:
    """A reader expects moves in other directions, but not that there is more to do than the map shows."""
    taken = np.concatenate([plan.decisions()[1] for plan in policy.plans])
    others = np.setdiff1d(taken[taken != NO_ACTION], shown)
    if names := [policy.actions[action] for action in others if not moves[action]]:
        yield f"not on this map, it also takes {_some_of(names)}"


def _some_of(items: list[str]) -> str:
    return ", ".join(items[:_MOST_NAMES]) + f" and {len(items) - _MOST_NAMES} more" * (len(items) > _MOST_NAMES)


def _qualifications(policy: TablePolicy, cells_are_shared: bool) -> Iterator[str]:
    if len(policy.plans) > 1:
        yield f"likeliest of {len(policy.plans)} plans"
    if any(plan.settles for plan in policy.plans):
        yield "at step 0"
    if (modes := policy.plans[int(policy.weights.argmax())].mode_count) > 1:
        yield f"in the first of its {modes} modes"
    if len(policy.drawing_states()):
        yield "with the likeliest action where it draws"
    if cells_are_shared or policy.product_states.shape[1] > len(distinct(policy.product_states[0])):
        yield "on first reaching each cell"

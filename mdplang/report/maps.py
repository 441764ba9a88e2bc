"""The values and the policy of a solution, cell by cell, as every picture starts from them and as text."""

from __future__ import annotations

from collections.abc import Iterator
from string import ascii_lowercase

import numpy as np

from mdplang.language import ir
from mdplang.mdp import Floats, Indices
from mdplang.policy.plan import NO_ACTION
from mdplang.policy.table import TablePolicy
from mdplang.solved import BaseModel, BaseSolution

_MOST_STATES_TO_SOLVE_AGAIN = 200_000

_WIDEST, _TALLEST = 38, 24
_MOST_NAMES = 8
# By direction, in reading order. Digits stand for diagonals as on a numeric keypad.
_ARROWS, _ASCII_ARROWS = "↖↑↗←○→↙↓↘", "7^9<o>1v3"
_LETTERS = [letter for letter in ascii_lowercase if letter not in _ASCII_ARROWS]


def values_of(solution: BaseSolution) -> Floats | None:
    """The best value of each state, requirements aside, unless it has none or would take a long solve of its own."""
    unsolved = bool(solution.requirements) and solution.unconstrained is None
    if unsolved and len(solution.model.states) > _MOST_STATES_TO_SOLVE_AGAIN:
        return None
    values = solution.known_values()
    return values if np.isfinite(values[~solution.model.mdp.terminal]).any() else None


def likeliest_start(model: BaseModel) -> int:
    return int(model.mdp.start.argmax())


def cell_numbers(model: BaseModel, grid: ir.Grid) -> Indices:
    """Each state's cell, counted in reading order."""
    return model.states.column("y").astype(np.int32) * grid.width + model.states.column("x")


def first_in_each(cells: Indices, count: int) -> Indices:
    """The first state of each cell, or -1. States are numbered outwards from the start."""
    firsts = np.full(count, -1, np.int32)
    firsts[cells[::-1]] = np.arange(len(cells), dtype=np.int32)[::-1]
    return firsts


def opening_states(solution: BaseSolution, grid: ir.Grid) -> Indices:
    """The state in which a run first reaches each cell, or -1: with no needless mishap, and the least progress."""
    model, policy = solution.model, solution.policy
    cells, rank = cell_numbers(model, grid), np.zeros(len(model.states), np.int64)
    if policy and not policy.is_memoryless:
        states, memories = policy.product_states
        planned = (policy.plans[int(policy.weights.argmax())].first != NO_ACTION) | model.mdp.terminal[states]
        rank[:] = len(policy.memory)
        np.minimum.at(rank, states[planned], memories[planned])
    for name in {place.name for place in grid.places if place.kind in ("flag", "rock") and (place.reward or 0) < 0}:
        rank += model.states.column(name).reshape(len(rank), -1).sum(axis=1) << 32
    order = np.argsort(rank, kind="stable")
    return np.append(order, -1)[first_in_each(cells[order], grid.width * grid.height)]


def opening_actions(policy: TablePolicy) -> Indices:
    """With the fallback where the plan never comes."""
    planned = policy.opening_actions()
    return np.where(planned == NO_ACTION, policy.fallback, planned)


def policy_arrows(solution: BaseSolution, *, ascii_only: bool = False) -> str | None:
    """None unless there is a policy and a grid that fits a terminal."""
    model, policy, grid = solution.model, solution.policy, solution.model.program.grid
    if policy is None or grid is None or not grid.has_agent or grid.width > _WIDEST or grid.height > _TALLEST:
        return None
    states = opening_states(solution, grid)
    actions = np.where(states >= 0, opening_actions(policy)[states], -1)
    marks = np.full(len(states), ".")
    key: list[str] = []
    for action in np.unique(actions[actions >= 0]):
        name = policy.actions[action]
        if name in grid.directions:
            dx, dy = grid.directions[name]
            marks[actions == action] = (_ASCII_ARROWS if ascii_only else _ARROWS)[3 * dy + dx + 4]
        else:
            marks[actions == action] = letter = _LETTERS[len(key)] if len(key) < len(_LETTERS) else "?"
            key.append(f"{letter} {name}")
    marks[(states >= 0) & model.mdp.terminal[states]] = "*"
    for place in grid.places:
        if place.kind == "goal":
            marks[place.cells.values.ravel()] = "G"
    marks[grid.walls.values.ravel()] = "#"
    key += [f"{mark} {meaning}" for mark, meaning in (("G", "goal"), ("*", "ends the run")) if mark in marks]
    rows = [" ".join(row) for row in marks.reshape(grid.height, grid.width)]
    caption = ", ".join(["the policy", *_qualifications(policy, len(model.states) > (states >= 0).sum())])
    return "\n".join([caption + (f" ({', '.join(key)}):" if key else ":"), *rows, *_unshown(policy, grid, actions)])


def _unshown(policy: TablePolicy, grid: ir.Grid, shown: Indices) -> Iterator[str]:
    """A reader expects moves in other directions, but not that there is more to do than the map shows."""
    taken = np.concatenate([plan.decisions()[1] for plan in policy.plans])
    names = [policy.actions[action] for action in np.setdiff1d(taken[taken != NO_ACTION], shown)]
    if names := [name for name in names if name not in grid.directions]:
        more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
        yield f"not on this map, it also takes {', '.join(names[:_MOST_NAMES])}{more}"


def _qualifications(policy: TablePolicy, cells_are_shared: bool) -> Iterator[str]:
    if len(policy.plans) > 1:
        yield f"likeliest of {len(policy.plans)} plans"
    if any(plan.settles for plan in policy.plans):
        yield "at step 0"
    if cells_are_shared or policy.product_states.shape[1] > len(np.unique(policy.product_states[0])):
        yield "on first reaching each cell"

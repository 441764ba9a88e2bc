"""What every picture of a solution starts from."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from mdplang.diagnostics import SpecError
from mdplang.language import ir
from mdplang.mdp import Floats, Indices
from mdplang.policy.plan import NO_ACTION
from mdplang.policy.table import TablePolicy
from mdplang.report import colours

if TYPE_CHECKING:
    from mdplang.api import Model, Solution

_MOST_STATES_TO_SOLVE_AGAIN = 200_000


def values_of(solution: Solution) -> Floats | None:
    """The best value of each state, requirements aside, unless it has none or would take a long solve of its own."""
    unsolved = bool(solution.requirements) and solution.unconstrained is None
    if unsolved and len(solution.model.states) > _MOST_STATES_TO_SOLVE_AGAIN:
        return None
    try:
        values = solution.values
    except SpecError:
        return None
    return values if values is not None and np.isfinite(values[~solution.model.mdp.terminal]).any() else None


def likeliest_start(model: Model) -> int:
    return int(model.mdp.start.argmax())


def cell_numbers(model: Model, grid: ir.Grid) -> Indices:
    """Each state's cell, counted in reading order."""
    return model.states.column("y").astype(np.int32) * grid.width + model.states.column("x")


def first_in_each(cells: Indices, count: int) -> Indices:
    """The first state of each cell, or -1. States are numbered outwards from the start."""
    firsts = np.full(count, -1, np.int32)
    firsts[cells[::-1]] = np.arange(len(cells), dtype=np.int32)[::-1]
    return firsts


def opening_actions(policy: TablePolicy) -> Indices:
    """With the fallback where the plan never comes."""
    planned = policy.opening_actions()
    return np.where(planned == NO_ACTION, policy.fallback, planned)


def place_colours(grid: ir.Grid) -> dict[str, str]:
    """A place keeps one colour, however many lines add cells to it. Those that cost get the warning colour first."""
    places = [place for place in grid.places if place.kind not in ("start", "goal")]
    harmful = [place.name for place in places if (place.reward or 0) < 0 or place.terminal]
    names = dict.fromkeys([*harmful, *(place.name for place in places)])
    chosen = {name: colours.PLACES[number % len(colours.PLACES)] for number, name in enumerate(names, not harmful)}
    return {place.name: chosen.get(place.name, colours.INK) for place in grid.places}

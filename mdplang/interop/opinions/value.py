"""pymdptoolbox's opinion of the value without requirements."""

from __future__ import annotations

import io
import warnings
from contextlib import redirect_stdout
from typing import TYPE_CHECKING

import numpy as np

from mdplang.answer import Status
from mdplang.diagnostics import SpecError
from mdplang.interop.arrays import toolbox_arrays
from mdplang.interop.opinions.opinion import Opinion, Verdict
from mdplang.mdp import Floats, Mdp

if TYPE_CHECKING:
    from mdplang.api import Solution

# pymdptoolbox makes a dense (states, states) array for each action, and keeps the values of every step of a horizon.
_MOST_STATES = 2_500
_MOST_DENSE_ENTRIES = 200_000_000
_MOST_STAGE_VALUES = 10_000_000
_MOST_PRODUCTS = 200_000  # of a matrix and a vector
_MOST_POLICIES = 20
_HEAD_START = 10  # in tolerances


def on_value(solution: Solution) -> Opinion:
    subject = "the value without requirements" if solution.requirements else "the value"
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):  # it talks as it works
        return Opinion("pymdptoolbox", subject, *_judge(solution))


def _judge(solution: Solution) -> tuple[Verdict, str]:
    mdp = solution.model.mdp
    if obstacle := _obstacle(mdp):
        return "unchecked", obstacle
    values = _finite_values(solution)
    if values is None:
        return "unchecked", "there is no finite value to compare"
    finite = np.isfinite(values)
    mdp, values = mdp.restrict(mdp.transitions @ ~finite == 0), np.where(finite, values, 0)
    is_optimum = solution.status == Status.OPTIMAL and not solution.requirements
    ours = solution.value if is_optimum and solution.value is not None else float(mdp.start @ values)
    allowed = 2 * solution.tolerance * max(1, np.abs(values).max())
    theirs, shortfall = _solve(mdp, values, allowed)
    figures = f"{theirs:.10g} against our {ours:.10g}"
    if not -allowed <= ours - theirs <= shortfall + allowed:
        return "disagrees", figures
    return ("agrees", figures) if abs(theirs - ours) <= allowed else ("unchecked", f"it did not converge ({figures})")


def _obstacle(mdp: Mdp) -> str | None:
    states, actions, steps = mdp.state_count, len(mdp.action_names), mdp.horizon or 0
    if states > _MOST_STATES:
        return f"{states:,} states are too many for it (the most is {_MOST_STATES:,})"
    if actions * states**2 > _MOST_DENSE_ENTRIES:
        return f"{states:,} states with {actions:,} actions are too many for it"
    if steps * states > _MOST_STAGE_VALUES or steps * actions > _MOST_PRODUCTS:
        return f"a horizon of {steps:,} is too long for it"
    return "the run ends before its first step" if mdp.horizon == 0 else None


def _finite_values(solution: Solution) -> Floats | None:
    try:
        values = solution.values
    except SpecError:
        return None
    return values if values is not None and np.isfinite(values[solution.model.mdp.start > 0]).all() else None


def _solve(mdp: Mdp, values: Floats, allowed: float) -> tuple[float, float]:
    """Its value at the start, and how far short of the optimum it may have stopped."""
    from mdptoolbox.mdp import FiniteHorizon, PolicyIteration, ValueIteration

    P, R, _ = toolbox_arrays(mdp)
    if mdp.horizon is not None:
        solver = FiniteHorizon(P, R, mdp.discount, mdp.horizon)
        solver.run()
        return float(mdp.start @ solver.V[:, 0]), 0

    def action_values(of_states: Floats) -> Floats:
        return R + mdp.discount * np.column_stack([matrix @ of_states for matrix in P])

    if mdp.discount < 1:
        # It can swap tied actions for ever, so it gets few rounds, from our policy, and its residual is allowed for.
        solver = PolicyIteration(P, R, mdp.discount, action_values(values).argmax(axis=1), _MOST_POLICIES)
        solver.run()
        found = np.array(solver.V)
        residual = np.abs(action_values(found).max(axis=1) - found).max()
        return float(mdp.start @ found), residual / (1 - mdp.discount)
    # Without a discount it would count policies that never end, unless it climbs from below. Started this far below
    # the true values, it can neither sink further nor pass them.
    gap = _HEAD_START * allowed
    below = np.where(mdp.terminal, 0, values - gap).tolist()
    solver = ValueIteration(P, R, 1, allowed * 1e-6, _MOST_PRODUCTS // len(P) + 1, below)
    solver.run()
    return float(mdp.start @ solver.V), gap

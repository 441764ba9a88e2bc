"""Where a condition holds in a built model, and what an averaged expression comes to."""

import numpy as np

from mdplang.dynamics.arrays import Built
from mdplang.language import ir, walk
from mdplang.language.evaluate import evaluate
from mdplang.mdp import Bools, Floats, Label
from mdplang.mdp.graph import steps_to

_CHOICES_AT_ONCE = 1 << 20


def label(expr: ir.Expr, built: Built) -> Label:
    """Where no run can read it before the horizon has passed, a condition without a value is false."""
    mdp, states = built.mdp, built.states
    at_rest = np.asarray(evaluate(expr, states.variables, states.rows, needed=built.by_horizon))
    if not reads_action(expr):
        return Label(at_rest)
    in_step = np.empty(mdp.choice_count, at_rest.dtype)
    taken = int(mdp.first_choice[min(built.before_horizon, mdp.state_count)])
    for first in range(0, mdp.choice_count, _CHOICES_AT_ONCE):
        part = slice(first, first + _CHOICES_AT_ONCE)
        rows = states.rows[mdp.owners[part]]
        in_step[part] = evaluate(expr, states.variables, rows, mdp.actions[part], needed=max(taken - first, 0))
    return Label(at_rest, in_step)


def cut_off(program: ir.Program, built: Built) -> Bools:
    """The states that lack actions only because they are at or past the horizon."""
    found = built.mdp.terminal & (np.arange(len(built.states)) >= built.before_horizon)
    if found.any():
        found[found] = ~evaluate(program.terminal, program.variables, built.states.rows[found], needed=0)
    return found


def steps_to_fault(program: ir.Program, built: Built) -> Floats:
    """From each state to one that is cut off; inf if there is none."""
    faulty = cut_off(program, built)
    if not faulty.any():
        return np.full(len(faulty), np.inf)
    steps = steps_to(built.mdp, faulty)
    return np.where(steps < 0, np.inf, steps)


def reads_action(expr: ir.Expr) -> bool:
    return any(isinstance(node, ir.Doing) for node in walk(expr))

"""What the steps of a given path pay. A model's arrays hold only the mean over all the outcomes of each choice."""

from __future__ import annotations

import numpy as np

from mdplang.dynamics import Dynamics
from mdplang.dynamics.paths import payments_by_successor
from mdplang.mdp import Floats, Indices
from mdplang.simulation.runs import pays_at_random
from mdplang.solved import BaseModel

_MOST_DRAWS = 50_000  # over the whole path


def paid_along(model: BaseModel, states: Indices, actions: Indices) -> tuple[Floats, bool]:
    """(1 + costs, steps), and whether the path determines them. Where it does not, they are expectations."""
    mdp, program = model.mdp, model.program
    choices = mdp.find_choices(states[:-1], actions)
    means = np.array([amounts[choices] for amounts in mdp.accounts.values()])
    if not program.rules or not pays_at_random(program):
        return means, bool(program.rules)
    rows = list(map(tuple, model.states.rows[states].tolist()))
    steps = list(zip(rows, actions.tolist(), strict=False))
    machine, distinct = Dynamics(program).machine, set(steps)
    paid, determined, known = means.copy(), True, {}
    for time, step in enumerate(steps):
        if step not in known:
            known[step] = payments_by_successor(machine, *step, _MOST_DRAWS // len(distinct))
        if ways := known[step].get(rows[time + 1]):
            chances, amounts = map(np.array, zip(*ways, strict=True))
            alike = np.allclose(amounts, amounts[0], rtol=1e-12, atol=0)
            paid[:, time] = amounts[0] if alike else np.average(amounts, axis=0, weights=chances)
        determined &= bool(ways and alike)
    return paid, determined

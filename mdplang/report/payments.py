"""What the steps of a given path pay. A model's arrays hold only the mean over all the outcomes of each choice."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from mdplang.dynamics import Dynamics, Row
from mdplang.dynamics.memory import ACTION, DONE, DRAWN, PAID, PAUSED, STATE
from mdplang.dynamics.run.distributions import support, weigh
from mdplang.dynamics.run.machine import RESUME, Machine, advance, begin_step, drop_rounding, enter
from mdplang.mdp import Floats, Indices
from mdplang.simulation.runs import pays_at_random
from mdplang.solved import BaseModel

_MOST_DRAWS = 50_000  # over the whole path

Payments = list[tuple[float, list[float]]]  # each way to a successor: its probability, then the reward and each cost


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
            known[step] = _by_successor(machine, *step, _MOST_DRAWS // len(distinct))
        if ways := known[step].get(rows[time + 1]):
            chances, amounts = map(np.array, zip(*ways, strict=True))
            alike = np.allclose(amounts, amounts[0], rtol=1e-12, atol=0)
            paid[:, time] = amounts[0] if alike else np.average(amounts, axis=0, weights=chances)
        determined &= bool(ways and alike)
    return paid, determined


def _by_successor(machine: Machine, row: Row, action: int, most_draws: int) -> dict[Row, Payments]:
    """Follows every value of every draw of one step. It is empty if there are too many."""
    ints, reals, found = machine.ints, machine.reals, defaultdict(list)
    enter(machine, row)
    ints[ACTION] = action
    begin_step(machine)
    pending = [(machine.step, ints[DRAWN], 1.0, list(ints), list(reals))]
    while pending:
        segment, drawn, chance, ints[:], reals[:] = pending.pop()
        ints[DRAWN] = drawn
        stop = advance(machine, segment)
        if stop == DONE:
            drop_rounding(reals)
            successor = tuple(ints[STATE : STATE + machine.slot_count])
            found[successor].append((chance, reals[PAID : PAID + machine.account_count]))
            continue
        assert stop >= PAUSED, "the step was enumerated without a fault"
        record = machine.sites[stop - PAUSED]
        least, most = support(machine, record)
        most_draws -= most - least + 1
        if most_draws < 0:
            return {}
        chances, memories = [0.0] * (most - least + 1), (list(ints), list(reals))
        weigh(machine, record, least, most, chances)
        pending += [
            (machine.sites[record + RESUME], value, max(chance * each, np.finfo(float).tiny), *memories)
            for value, each in enumerate(chances, least)
            if each > 0
        ]
    return found

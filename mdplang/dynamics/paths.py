"""Every path through one step, unmerged. A walk merges paths, and so keeps only the mean of what they pay."""

from collections import defaultdict

import numpy as np

from mdplang.dynamics.dynamics import Row
from mdplang.dynamics.memory import ACTION, DONE, DRAWN, PAID, PAUSED, STATE
from mdplang.dynamics.run.distributions import support, weigh
from mdplang.dynamics.run.machine import RESUME, Machine, advance, begin_step, drop_rounding, enter

Payments = list[tuple[float, list[float]]]  # each way to a successor: its probability, then the reward and each cost


def payments_by_successor(machine: Machine, row: Row, action: int, most_draws: int) -> dict[Row, Payments]:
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
            drop_rounding(reals, machine.account_count)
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

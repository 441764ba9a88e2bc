"""Whether a first step has too many outcomes to list, judged from a sample of them.

Among n outcomes, about sqrt(2 n) draws give one of them twice (the birthday problem), and uneven odds only hasten it.
"""

import math
from collections.abc import Sequence
from random import Random

from mdplang.dynamics import Dynamics, Row
from mdplang.dynamics.explorer import OUTCOMES
from mdplang.dynamics.memory import ACTION, ANSWER, DONE, DRAWN, LISTED, PAUSED, STATE
from mdplang.dynamics.run.distributions import support
from mdplang.dynamics.run.machine import FIRST_WEIGHT, KIND, RESUME, Machine, advance, begin_step, enter
from mdplang.language import estimate_size, ir
from mdplang.mdp.states import initial_row


def seems_too_wide(program: ir.Program) -> bool:
    """A fault is left for the run that meets it."""
    if not program.actions.is_listed or estimate_size(program) <= OUTCOMES.value:
        return False
    dynamics, random = Dynamics(program), Random(0)
    code, machine = dynamics.code, dynamics.machine
    row = _any_outcome(machine, code.start, initial_row(program.variables), ir.NO_ACTION, random)
    if row is None or _holds(machine, code.terminal, row, ir.NO_ACTION):
        return False
    actions = (action for action, guard in enumerate(code.guards) if guard < 0 or _holds(machine, guard, row, action))
    if (action := next(actions, None)) is None:
        return False
    seen: set[Row | None] = {None}
    for _ in range(math.isqrt(2 * OUTCOMES.value)):
        if (outcome := _any_outcome(machine, code.step, row, action, random)) in seen:
            return False
        seen.add(outcome)
    return True


def _holds(machine: Machine, routine: int, row: Sequence[int], action: int) -> bool:
    return _run(machine, routine, row, action) == DONE and bool(machine.ints[ANSWER])


def _run(machine: Machine, routine: int, row: Sequence[int], action: int) -> int:
    enter(machine, row)
    machine.ints[ACTION] = action
    begin_step(machine)
    return advance(machine, routine)


def _any_outcome(machine: Machine, routine: int, row: Sequence[int], action: int, random: Random) -> Row | None:
    """Each draw takes any of its possible values with the same odds, since rare outcomes count as much as others."""
    stop, sites = _run(machine, routine, row, action), machine.sites
    while stop >= PAUSED:
        record = sites[stop - PAUSED]
        least, most = support(machine, record)
        values: Sequence[int] = range(least, most + 1)
        if sites[record + KIND] == LISTED:
            values = [each for each in values if machine.reals[sites[record + FIRST_WEIGHT] + each] > 0]
        machine.ints[DRAWN] = random.choice(values)
        stop = advance(machine, sites[record + RESUME])
    return tuple(machine.ints[STATE : STATE + machine.slot_count]) if stop == DONE else None

"""One outcome of a routine, picked at random, and the observation of a state: for one run or for many."""

from math import sqrt
from typing import NamedTuple

from mdplang.dynamics.memory import (
    ACTION,
    ANSWER,
    DONE,
    DRAWN,
    GEOMETRIC,
    LARGEST,
    LISTED,
    MOST,
    PAID,
    PARAMETER,
    PAUSED,
    POISSON,
    STATE,
    UNIFORM,
)
from mdplang.dynamics.run.distributions import support, tails, weigh
from mdplang.dynamics.run.machine import (
    FIRST_WEIGHT,
    KIND,
    RESUME,
    WEIGHT_COUNT,
    Cells,
    Machine,
    advance,
    begin_step,
    drop_rounding,
)
from mdplang.dynamics.run.walk import NEEDS_CHANCES, STUCK
from mdplang.language.ir import NO_ACTION

RESTART = -2  # in place of an action: draw a start
AT_HORIZON = -3  # in place of an action: observe a state from which the run takes no step
NEEDS_RANDOM_WORDS = -10

_UNIT = 2.0**-63


class Batch(NamedTuple):
    rows: Cells  # the slots of each run in turn
    actions: Cells
    paid: Cells  # each account in turn, with an entry for each run
    cursor: Cells  # (1,) the next run to move


def sample(machine: Machine, routine: int, random_words: Cells, chances: Cells) -> int:
    """`random_words` holds random whole numbers from 0 to LARGEST, after a count of those that are left."""
    sites, left = machine.sites, random_words[0]
    begin_step(machine)
    stop = advance(machine, routine)
    while stop >= PAUSED:
        record = sites[stop - PAUSED]
        kind = sites[record + KIND]
        if kind == LISTED:
            drawn = _pick(machine.reals, sites[record + FIRST_WEIGHT], sites[record + WEIGHT_COUNT], random_words[left])
        elif kind == UNIFORM:
            least, most = support(machine, record)
            count = most - least + 1
            while random_words[left] >= LARGEST - LARGEST % count and left > 1:  # these would favour the low values
                left -= 1
            drawn = least + random_words[left] % count
        elif kind >= GEOMETRIC:
            drawn = _quantile(machine, record, random_words[left])
        else:
            least, most = _likely(machine, record)
            if most - least >= len(chances):
                return NEEDS_CHANCES
            weigh(machine, record, least, most, chances)
            drawn = least + _pick(chances, 0, most - least + 1, random_words[left])
        left = max(left - 1, 1)
        machine.ints[DRAWN] = drawn
        stop = advance(machine, sites[record + RESUME])
    if stop == DONE:  # otherwise the same numbers lead to the same fault again
        random_words[0] = left
    drop_rounding(machine.reals, machine.account_count)
    return stop


def observe(machine: Machine, action: int, needed: int, observation: Cells, first: int) -> int:
    """Note whether the state is terminal, then whether each action is available, then each watched condition.

    Under an action, only the conditions are noted. Those after the first `needed` are false where they have no value.
    """
    ints, guards, watches = machine.ints, machine.guards, machine.watches
    ints[ACTION] = max(action, NO_ACTION)
    for position in range(len(watches)):
        stop = advance(machine, watches[position])
        if stop != DONE and position < needed:
            return stop
        observation[first + 1 + len(guards) + position] = stop == DONE and ints[ANSWER] != 0
    stop = DONE if action >= 0 else _observe_actions(machine, observation, first)
    if stop == DONE or action != AT_HORIZON:
        return stop
    for position in range(first, first + 1 + len(guards)):  # no run meets the fault, and the state gets no actions
        observation[position] = False
    return DONE


def _observe_actions(machine: Machine, observation: Cells, first: int) -> int:
    ints, guards = machine.ints, machine.guards
    stop = advance(machine, machine.terminal)
    if stop != DONE:
        return stop
    terminal = viable = ints[ANSWER] != 0
    observation[first] = terminal
    for each in range(len(guards)):
        available = not terminal
        if available and guards[each] >= 0:
            ints[ACTION] = each
            stop = advance(machine, guards[each])
            if stop != DONE:
                return stop
            available = ints[ANSWER] != 0
        observation[first + 1 + each] = available
        viable |= available
    return DONE if viable or not len(guards) else STUCK


def sample_each(machine: Machine, batch: Batch, random_words: Cells, reserve: int, chances: Cells) -> int:
    """Move each run from the cursor on, in place. One with NO_ACTION stays where it is."""
    rows, actions, paid, cursor = batch
    for run in range(cursor[0], len(actions)):
        cursor[0] = run
        if actions[run] == NO_ACTION:
            continue
        if random_words[0] < reserve:
            return NEEDS_RANDOM_WORDS
        _enter_run(machine, rows, run)
        machine.ints[ACTION] = max(int(actions[run]), NO_ACTION)
        stop = sample(machine, machine.start if actions[run] == RESTART else machine.step, random_words, chances)
        if stop != DONE:
            return stop
        for slot in range(machine.slot_count):
            rows[run * machine.slot_count + slot] = machine.ints[STATE + slot]
        for account in range(machine.account_count):
            paid[account * len(actions) + run] = machine.reals[PAID + account]
    return DONE


def observe_each(machine: Machine, rows: Cells, actions: Cells, needed: int, observations: Cells) -> int:
    """The first run that meets a fault, or DONE."""
    width = 1 + len(machine.guards) + len(machine.watches)
    for run in range(len(actions)):
        _enter_run(machine, rows, run)
        if observe(machine, int(actions[run]), needed, observations, run * width) != DONE:
            return run
    return DONE


def _enter_run(machine: Machine, rows: Cells, run: int) -> None:
    for slot in range(machine.slot_count):
        machine.ints[STATE + slot] = machine.ints[STATE + machine.slot_count + slot] = int(
            rows[run * machine.slot_count + slot]
        )


def _likely(machine: Machine, record: int) -> tuple[int, int]:
    """Leave out tails that are rarer than any random number."""
    least, most = support(machine, record)
    mean = variance = machine.reals[PARAMETER]
    if machine.sites[record + KIND] != POISSON:
        mean = machine.ints[MOST] * mean
        variance = mean * (1 - variance)
    reach = 10 * sqrt(variance) + 30
    low = min(max(least, int(mean - reach)), most)
    return low, most if mean + reach >= most else int(mean + reach)


def _quantile(machine: Machine, record: int, random: int) -> int:
    """By bisection, so that a wide range costs little."""
    least, most = support(machine, record)
    while least < most:
        middle = least + (most - least) // 2
        below, above = tails(machine.sites[record + KIND], machine.reals, middle)
        if random * _UNIT < below if below < 0.5 else (LARGEST - random) * _UNIT >= above:
            most = middle
        else:
            least = middle + 1
    return least


def _pick(chances: Cells, first: int, count: int, random: int) -> int:
    rest, picked = random * _UNIT, 0
    for position in range(count):
        chance = chances[first + position]
        if chance > 0:
            picked = position
            rest -= chance
            if rest < 0:
                break
    return picked

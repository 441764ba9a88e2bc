"""The breadth-first walk over every reachable state.

A path that meets a draw waits in a queue, where paths that agree on all that still matters merge. So a step with
several draws costs the sum of its stages and not their product.

The walk allocates nothing. When a buffer is full it says which, and takes up the same choice again on the next call.
"""

from typing import NamedTuple

from mdplang.dynamics.memory import (
    ACTION,
    ANSWER,
    DONE,
    DRAWN,
    FAILED,
    LARGEST,
    NORMAL,
    ONE,
    PAID,
    PARAMETER,
    PAUSED,
    POISSON,
    STATE,
    TINY,
    UNAVAILABLE,
    UNDECIDED,
    WEIGHT,
)
from mdplang.dynamics.run.distributions import support, weigh
from mdplang.dynamics.run.machine import (
    INT_COUNT,
    KEPT,
    KIND,
    OWN_INTS,
    OWN_REALS,
    REAL_COUNT,
    RESUME,
    Cells,
    Machine,
    advance,
    begin_step,
    drop_rounding,
)


class Walk(NamedTuple):
    counts: Cells  # see below
    packing: Cells  # for each slot: its word of the key, its shift, its mask and its lowest value
    keys: Cells  # the packed slots of each state, and room for one more
    index: Cells  # a hash table of states, each plus 1
    latest: Cells  # for each state, the outcome that last led to it
    first_choice: Cells
    first_outcome: Cells
    actions: Cells
    rewards: Cells
    costs: Cells  # for each choice, every account
    successors: Cells
    probabilities: Cells
    queue: Cells  # for each waiting path: the record of its draw, its place in `queued_reals`, its kept ints
    queued_reals: Cells  # its probability, and its kept reals
    queue_index: Cells  # a hash table of places in the queue, each plus QUEUE_BASE
    chances: Cells
    weighed: Cells  # a direct-mapped cache of draws. A line has the draw's key, and then a copy of `chances`.
    word_count: int


# Cells of `counts`
STATES, INDEXED, CHOICES, OUTCOMES = 0, 1, 2, 3
VISITING, NEXT_ACTION = 4, 5
WORK, MOST_WORK = 6, 7  # paths run in this call, and the most that one step may take
QUEUE_BASE, HEAD, TAIL, REAL_TAIL = 8, 9, 10, 11
RECORD, WIDTH = 12, 13  # the latest draw, and the number of its values
LARGEST_KEY = 14
STEPS_LEFT, LEVEL_END = 15, 16  # until the horizon, from the depth being visited; the first state of the next depth
BEFORE_HORIZON, BY_HORIZON = 17, 18  # how many states a run can act in, and be in. LARGEST until that is known.
STATES_KEPT = 19  # those found before the present state was visited
ENDS_AT_HORIZON = 20  # whether the states that are first reached there get no choices
UNTIL = 21  # the walk is TIRED when it comes to this state
COUNTS = 22
DRAW_KEY = 7  # its kind, its least value, its width and up to four parameters

# Why the walk stopped, besides DONE and a fault
TIRED, STUCK, TOO_MUCH_WORK = -2, -3, -4
NEEDS_STATES, NEEDS_CHOICES, NEEDS_OUTCOMES, NEEDS_QUEUE, NEEDS_CHANCES = -5, -6, -7, -8, -9

EVERY_STATE = -1


def explore(machine: Machine, walk: Walk, routine: int, budget: int) -> int:
    """Visit EVERY_STATE until the budget of work is spent, or list the outcomes of one routine."""
    counts = walk.counts
    counts[WORK] = 0
    _index_states(walk)
    if routine != EVERY_STATE:
        return _expand(machine, walk, routine)
    while counts[VISITING] < counts[STATES]:
        if counts[VISITING] == counts[UNTIL]:
            return TIRED
        if counts[VISITING] == counts[LEVEL_END]:
            counts[STEPS_LEFT] -= 1
            counts[LEVEL_END] = counts[STATES_KEPT] = counts[STATES]
            if counts[STEPS_LEFT] == 0:
                counts[BEFORE_HORIZON], counts[BY_HORIZON] = counts[VISITING], counts[STATES]
                counts[LEVEL_END] = LARGEST
        stop = DONE if counts[ENDS_AT_HORIZON] and counts[STEPS_LEFT] <= 0 else _visit(machine, walk, budget)
        if stop != DONE:
            is_fault = stop == STUCK or (stop <= FAILED and not machine.ints[UNDECIDED])
            if not is_fault or counts[STEPS_LEFT] > 0:
                return stop
            _undo_visit(walk)  # no run takes a step from here, so the fault is harmless
        counts[VISITING] += 1
        counts[NEXT_ACTION], counts[STATES_KEPT] = 0, counts[STATES]
        walk.first_choice[counts[VISITING]] = counts[CHOICES]
    return DONE


def number_states(walk: Walk, keys: Cells, numbers: Cells) -> int:
    """Find or add the states that another walk has met."""
    _index_states(walk)
    for other in range(len(numbers)):
        for word in range(walk.word_count):
            walk.keys[walk.counts[STATES] * walk.word_count + word] = keys[other * walk.word_count + word]
        numbers[other] = _find_or_add(walk)
        if numbers[other] == NEEDS_STATES:
            return NEEDS_STATES
    return DONE


def _index_states(walk: Walk) -> None:
    counts = walk.counts
    for state in range(counts[INDEXED], counts[STATES]):
        walk.index[_place_of(walk, state)] = state + 1
    counts[INDEXED] = counts[STATES]


def _find_or_add(walk: Walk) -> int:
    """The number of the state whose key lies just past the last."""
    counts = walk.counts
    state = counts[STATES]
    place = _place_of(walk, state)
    if walk.index[place]:
        return walk.index[place] - 1
    if state == len(walk.latest):
        return NEEDS_STATES
    walk.index[place] = counts[STATES] = counts[INDEXED] = state + 1
    return state


def _undo_visit(walk: Walk) -> None:
    """Forget the state's choices and the states that they found: the latest first, which keeps the index sound."""
    counts = walk.counts
    counts[CHOICES] = walk.first_choice[counts[VISITING]]
    while counts[STATES] > counts[STATES_KEPT]:
        counts[STATES] = counts[INDEXED] = counts[STATES] - 1
        walk.index[_place_of(walk, counts[STATES])] = 0


def _visit(machine: Machine, walk: Walk, budget: int) -> int:
    counts, ints = walk.counts, machine.ints
    _unpack(machine, walk, counts[VISITING])
    ints[ACTION] = -1
    stop = advance(machine, machine.terminal)
    if stop != DONE or ints[ANSWER]:
        return stop
    following, ints[UNAVAILABLE] = counts[NEXT_ACTION], 0
    while following < len(machine.guards):
        action, following = following, following + 1
        counts[NEXT_ACTION] = ints[ACTION] = action
        if counts[WORK] > budget:
            return TIRED
        if counts[CHOICES] == len(walk.actions):
            return NEEDS_CHOICES
        counts[WORK] += 1
        if machine.guards[action] >= 0:
            stop = advance(machine, machine.guards[action])
            if stop != DONE:
                return stop
            if not ints[ANSWER]:
                following = max(following, ints[UNAVAILABLE])
                continue
        stop = _expand(machine, walk, machine.step)
        if stop != DONE:
            return stop
        _add_choice(machine, walk, action)
        begin_step(machine)  # the next guard reads the state
    return STUCK if counts[CHOICES] == walk.first_choice[counts[VISITING]] else DONE


def _add_choice(machine: Machine, walk: Walk, action: int) -> None:
    choice, reals = walk.counts[CHOICES], machine.reals
    drop_rounding(reals, machine.account_count)
    walk.actions[choice] = action
    walk.rewards[choice] = reals[PAID]
    cost_count = machine.account_count - 1
    for account in range(cost_count):
        walk.costs[choice * cost_count + account] = reals[PAID + 1 + account]
    walk.first_outcome[choice + 1] = walk.counts[OUTCOMES]
    walk.counts[CHOICES] = choice + 1


def _expand(machine: Machine, walk: Walk, routine: int) -> int:
    """Append the outcomes of a routine, after those of the last whole choice."""
    counts, ints, reals, sites = walk.counts, machine.ints, machine.reals, machine.sites
    first = counts[OUTCOMES] = walk.first_outcome[counts[CHOICES]]
    counts[QUEUE_BASE] += counts[TAIL] + 1  # which empties the queue's index
    counts[HEAD] = counts[TAIL] = counts[REAL_TAIL] = 0
    most_work = counts[WORK] + counts[MOST_WORK]
    begin_step(machine)
    stop = _follow(machine, walk, routine, first)
    while stop == DONE and counts[HEAD] < counts[TAIL]:
        path = counts[HEAD]
        record = counts[RECORD] = walk.queue[path]
        counts[HEAD] = path + 2 + sites[record + INT_COUNT]
        if path > 0:
            _restore(machine, walk, path, 0, 0)
        least, most = support(machine, record)
        if most - least >= most_work - counts[WORK]:
            return TOO_MUCH_WORK
        counts[WIDTH] = most - least + 1
        if counts[WIDTH] > len(walk.chances):
            return NEEDS_CHANCES
        counts[WORK] += counts[WIDTH]
        _weigh_once(machine, walk, record, least, most)
        weight = walk.queued_reals[walk.queue[path + 1]]
        for position in range(most - least + 1):
            if walk.chances[position] > 0 and stop == DONE:
                _restore(machine, walk, path, sites[record + OWN_INTS], sites[record + OWN_REALS])
                ints[DRAWN] = least + position
                reals[WEIGHT] = max(weight * walk.chances[position], reals[TINY])
                stop = _follow(machine, walk, sites[record + RESUME], first)
    if stop == DONE and counts[OUTCOMES] == first + 1:
        walk.probabilities[first] = reals[ONE]
    return stop


def _weigh_once(machine: Machine, walk: Walk, record: int, least: int, most: int) -> None:
    """Most steps repeat an earlier draw, whose series are then not summed again."""
    reals, weighed, chances, kind = machine.reals, walk.weighed, walk.chances, machine.sites[record + KIND]
    line, is_known = 0, kind >= POISSON
    if is_known:
        parameters = 1 if kind == POISSON else 2 if kind < NORMAL else 4
        code = _mix(kind, most)
        for position in range(parameters):
            code = _mix(code, fingerprint(reals[PARAMETER + position]))
        line = code % (len(weighed) // (DRAW_KEY + len(chances))) * (DRAW_KEY + len(chances))
        is_known = weighed[line] == kind and weighed[line + 1] == least and weighed[line + 2] == most - least
        weighed[line], weighed[line + 1], weighed[line + 2] = kind, least, most - least
        for position in range(parameters):
            is_known &= weighed[line + 3 + position] == reals[PARAMETER + position]
            weighed[line + 3 + position] = reals[PARAMETER + position]
    if is_known:
        for position in range(most - least + 1):
            chances[position] = weighed[line + DRAW_KEY + position]
        return
    weigh(machine, record, least, most, chances)
    for position in range((most - least + 1) * (kind >= POISSON)):
        weighed[line + DRAW_KEY + position] = chances[position]


def _follow(machine: Machine, walk: Walk, at: int, first_outcome: int) -> int:
    stop = advance(machine, at)
    if stop == DONE:
        return _arrive(machine, walk, first_outcome)
    return stop if stop < PAUSED else _wait(machine, walk, machine.sites[stop - PAUSED])


def _arrive(machine: Machine, walk: Walk, first_outcome: int) -> int:
    """Add the path's probability to the state in which it ended."""
    counts = walk.counts
    _pack(machine, walk, counts[STATES])
    state = _find_or_add(walk)
    if state == NEEDS_STATES:
        return NEEDS_STATES
    outcome = walk.latest[state]
    if first_outcome <= outcome < counts[OUTCOMES] and walk.successors[outcome] == state:
        walk.probabilities[outcome] += machine.reals[WEIGHT]
        return DONE
    outcome = counts[OUTCOMES]
    if outcome == len(walk.successors):
        return NEEDS_OUTCOMES
    walk.successors[outcome] = state
    walk.probabilities[outcome] = machine.reals[WEIGHT]
    walk.latest[state] = outcome
    counts[OUTCOMES] = outcome + 1
    return DONE


def _pack(machine: Machine, walk: Walk, state: int) -> None:
    keys, packing, key = walk.keys, walk.packing, state * walk.word_count
    for word in range(key, key + walk.word_count):
        keys[word] = 0
    for slot in range(machine.slot_count):
        keys[key + packing[4 * slot]] |= (machine.ints[STATE + slot] - packing[4 * slot + 3]) << packing[4 * slot + 1]


def _unpack(machine: Machine, walk: Walk, state: int) -> None:
    ints, packing = machine.ints, walk.packing
    for slot in range(machine.slot_count):
        word = walk.keys[state * walk.word_count + packing[4 * slot]]
        value = (word >> packing[4 * slot + 1] & packing[4 * slot + 2]) + packing[4 * slot + 3]
        ints[STATE + slot] = ints[STATE + machine.slot_count + slot] = value


def _place_of(walk: Walk, state: int) -> int:
    """Where the index has, or would have, a state with the same key."""
    keys, words, mask = walk.keys, walk.word_count, len(walk.index) - 1
    if walk.counts[LARGEST_KEY] <= mask:  # every key has a place of its own
        return keys[state]
    place = _hash(keys, state * words, words) & mask
    while walk.index[place] and not _same(keys, state * words, (walk.index[place] - 1) * words, words):
        place = (place + 1) & mask
    return place


def _wait(machine: Machine, walk: Walk, record: int) -> int:
    """Queue the path, or add its probability to one just like it that is still waiting."""
    counts, sites, queue, queued_reals = walk.counts, machine.sites, walk.queue, walk.queued_reals
    int_count, real_count = sites[record + INT_COUNT], sites[record + REAL_COUNT]
    path, weight = counts[TAIL], counts[REAL_TAIL]
    if path + 2 + int_count > len(queue) or weight + 1 + real_count > len(queued_reals):
        return NEEDS_QUEUE
    queue[path], queue[path + 1] = record, weight
    for position in range(int_count):
        queue[path + 2 + position] = machine.ints[sites[record + KEPT + position]]
    queued_reals[weight] = machine.reals[WEIGHT]
    for position in range(real_count):
        queued_reals[weight + 1 + position] = machine.reals[sites[record + KEPT + int_count + position]]
    if path > 0:
        place = _place_in_queue(walk, path, int_count, real_count)
        twin = walk.queue_index[place] - counts[QUEUE_BASE]
        if twin >= counts[HEAD]:
            queued_reals[queue[twin + 1]] += queued_reals[weight]
            return DONE
        walk.queue_index[place] = counts[QUEUE_BASE] + path
    counts[TAIL], counts[REAL_TAIL] = path + 2 + int_count, weight + 1 + real_count
    return DONE


def _place_in_queue(walk: Walk, path: int, int_count: int, real_count: int) -> int:
    queue, reals, mask = walk.queue, walk.queued_reals, len(walk.queue_index) - 1
    first_real = queue[path + 1] + 1
    code = _mix(_hash(queue, path + 2, int_count), queue[path])
    for position in range(first_real, first_real + real_count):
        code = _mix(code, fingerprint(reals[position]))
    while True:
        other = walk.queue_index[code & mask] - walk.counts[QUEUE_BASE]
        if other < 0 or (
            queue[other] == queue[path]
            and _same(queue, path + 2, other + 2, int_count)
            and _same(reals, first_real, queue[other + 1] + 1, real_count)
        ):
            return code & mask
        code = (code & mask) + 1


def _restore(machine: Machine, walk: Walk, path: int, first_int: int, first_real: int) -> None:
    sites, queue = machine.sites, walk.queue
    record = queue[path]
    int_count = sites[record + INT_COUNT]
    for position in range(first_int, int_count):
        machine.ints[sites[record + KEPT + position]] = queue[path + 2 + position]
    for position in range(first_real, sites[record + REAL_COUNT]):
        machine.reals[sites[record + KEPT + int_count + position]] = walk.queued_reals[queue[path + 1] + 1 + position]


def fingerprint(number: float) -> int:
    """Under Numba, the bits of the float."""
    return hash(number)


def _hash(words: Cells, first: int, count: int) -> int:
    code = 0
    for position in range(first, first + count):
        code = _mix(code, words[position])
    return code


def _mix(code: int, word: int) -> int:
    code ^= word
    code = (code ^ code >> 32) * 0x2545F4914F6CDD1D & LARGEST
    return code ^ code >> 32


def _same(values: Cells, first: int, second: int, count: int) -> bool:
    while count > 0 and values[first + count - 1] == values[second + count - 1]:
        count -= 1
    return count == 0

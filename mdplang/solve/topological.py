"""Topological value iteration (Dai and Goldsmith, 2007): solve each strongly connected component after its successors.

The lower and the upper bound are solved side by side, each with every value moved outwards by a little more than
rounding and the unfinished iteration can explain. Where all outcomes have one value, nothing is moved, so
probabilities of 0 and 1 come out exactly. It gives up on a component that holds a free loop or converges slowly.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from mdplang import work
from mdplang.checker.bellman import STORED_ULPS, UNDERFLOW, BellmanBound
from mdplang.interval import ULP
from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.digraph import Digraph, unsigned
from mdplang.mdp.layout import Rows
from mdplang.mdp.threads import side_by_side
from mdplang.solve import bellman
from mdplang.solve.anderson import HISTORY, extrapolate
from mdplang.solve.structure import Structure

MARGINS = (1e-5, 1e-7)  # of the tolerance. The bounds end about twice a margin apart for each step in a cycle
LARGEST_MAP = {True: 5_000, False: 100_000}  # with and without a ranking function
LEAST_MARGIN = 2e-13
MOST_SWEEPS = 1_000  # of one component
MOST_WORK = 400  # sweeps of the whole model
WIDE = 16  # outcomes of a choice, on average, with which a component is likely to mix quickly
MANY_RETURNS = 0.25  # the share of a component's moves that go against the order of sweeping
SWEEPS_A_ROUND = 4  # between extrapolations
UNDIRECTED = -2  # in place of a choice: any that leads out of the component will do


class _Component(NamedTuple):
    """The one being solved, with its states by their place in it, and what its exits give added to the rewards."""

    places: Indices  # (states,) in the order of all components, counted from 1
    order: Indices
    first_choice: Indices
    choices: Indices  # of the model
    first_outcome: Indices
    successors: Indices
    probabilities: Floats
    rewards: Floats
    values: Floats
    lingers: Bools  # for each state, whether it may still be able to stay for ever at no cost
    history: Floats


class _Side(NamedTuple):
    sign: float  # -1 for the lower bound
    margin: float  # by which share a value in a cycle is moved
    endless: float
    largest_map: int  # outcomes of a component that runs go to and fro in, above which other methods are quicker
    values: Floats
    policy: Indices
    lengths: Floats  # roughly, of the run from each state; they break ties


def attempts(
    structure: Structure, final: Floats, tolerance: float, endless: float = -np.inf
) -> Iterator[tuple[BellmanBound, BellmanBound]]:
    """Ever closer bounds that hold, the lower one first. A finite `endless` is the best or the worst of all values."""
    mdp, margin = structure.mdp, np.inf
    if level := _level_bounds(mdp, final, endless):
        yield level
        return
    for share in MARGINS:
        if margin > (margin := margin_for(share * tolerance)):
            if not (found := bounds(structure, (final, final), margin, endless)):
                return
            yield found


def margin_for(wanted: float) -> float:
    return max(min(wanted, 1e-8), LEAST_MARGIN)


def may_have_ranking_function(mdp: Mdp) -> bool:
    """A guess, from whether any step is free. With one, a single solve by other methods gives both bounds."""
    return bool(mdp.discount < 1 or mdp.is_chain or mdp.rewards.all())


def _level_bounds(mdp: Mdp, final: Floats, endless: float) -> tuple[BellmanBound, BellmanBound] | None:
    """If nothing is paid and all ends are alike, the graph may show that every state is worth as much as they are."""
    ends = final[mdp.terminal]
    if mdp.discount < 1 or not len(ends) or np.ptp(ends) or mdp.rewards.any() or graph.has_absorbing_state(mdp):
        return None
    values, policy = np.full(mdp.state_count, ends[0]), mdp.first_choices
    upper = BellmanBound(mdp, values, endless=endless)
    if not upper.holds:
        return None
    if ends[0] >= endless and not mdp.is_chain:
        policy = bellman.towards(mdp, graph.steps_to(mdp, mdp.terminal))
    lower = BellmanBound(mdp, values, policy, endless=endless)
    return (lower, upper) if lower.holds else None


def bounds(
    structure: Structure, finals: tuple[Floats, Floats], margin: float, endless: float
) -> tuple[BellmanBound, BellmanBound] | None:
    """The lower and the upper one, each with its own final values, if both hold."""
    mdp, members, largest = structure.mdp, structure.condensation.members, structure.condensation.largest
    order, has_given_up = Digraph(unsigned(members.first), unsigned(members.heads)), np.zeros(1, np.bool_)
    largest_map = LARGEST_MAP[may_have_ranking_function(mdp)]

    def solve(sign: float, final: Floats) -> tuple[int, BellmanBound | None]:
        policy, lengths = np.empty(mdp.state_count, np.int32), np.zeros(mdp.state_count, np.float32)
        side = _Side(sign, margin, float(endless), largest_map, final.copy(), policy, lengths)
        done = _solve(mdp.rows, order, side, _room(mdp, largest), has_given_up)
        if has_given_up[0]:
            return done, None
        if sign < 0 and (undirected := policy == UNDIRECTED).any():
            depths = graph.steps_to(mdp, ~undirected, undirected[mdp.owners])
            policy[undirected] = bellman.towards(mdp, depths)[undirected]
        bound = BellmanBound(mdp, side.values, policy if sign < 0 else None, endless=endless)
        return done, bound if bound.holds else None

    (below, lower), (above, upper) = side_by_side(partial(solve, -1.0, finals[0]), partial(solve, 1.0, finals[1]))
    work.spend(below + above)
    return (lower, upper) if lower and upper else None


def _room(mdp: Mdp, states: int) -> _Component:
    """Pages that stay unwritten cost nothing."""
    choices, outcomes = (1 + count * (states > 1) for count in (mdp.choice_count, len(mdp.successors)))
    return _Component(
        np.zeros(mdp.state_count, np.uint32),
        np.empty(states, np.uint32),
        np.zeros(states + 1, np.uint32),
        np.empty(choices, np.int32),
        np.zeros(choices + 1, np.uint32),
        np.empty(outcomes, np.uint32),
        np.empty(outcomes),
        np.empty(choices),
        np.empty(states),
        np.empty(states, np.bool_),
        np.empty(HISTORY * (states + HISTORY)),
    )


@kernel
def _solve(rows: Rows, members: Digraph, side: _Side, room: _Component, has_given_up: Bools) -> int:
    """Returns the work done. A state that is a component by itself takes one step, with its returns solved for."""
    first_choice, first_outcome, successors, _, rewards, discount = rows
    (first_member, order), (sign, _, _, _, values, policy, lengths) = members, side
    done = 4 * len(successors)
    for component in range(len(first_member) - 1):
        begin, end = first_member[component], first_member[component + 1]
        if end - begin > 1:
            spent = -1 if has_given_up[0] else _solve_cycle(rows, order[begin:end], np.int64(begin), side, room)
            done += abs(spent)
            if spent < 0 or done > MOST_WORK * len(successors):
                has_given_up[0] = True
                break
            continue
        state = order[begin]
        best, shortest, chosen = -np.inf, np.inf, np.int64(-1)
        for choice in range(first_choice[state], first_choice[state + np.uint32(1)]):
            first, last, reward = first_outcome[choice], first_outcome[choice + 1], rewards[choice]
            if last - first == 1 and discount == 1 and successors[first] != state:  # as most moves of a protocol are
                value = values[successors[first]]
                worth = value + reward + (sign * _rounding(1, abs(reward) + abs(value)) if reward else 0.0)
                length = 1.0 + lengths[successors[first]] if sign < 0 else 0.0
            else:
                worth, length = _with_returns(rows, side, state, choice)
            if worth > best or (worth == best and length < shortest):
                best, shortest, chosen = worth, length, np.int64(choice)
        if first_choice[state] < first_choice[state + np.uint32(1)]:
            if not abs(best) < np.inf:
                has_given_up[0] = True
                break
            values[state] = best
            if sign < 0:
                lengths[state] = min(shortest, 1e30)
        if sign < 0:
            policy[state] = chosen
    return done


@kernel
def _with_returns(rows: Rows, side: _Side, state: int, choice: int) -> tuple[float, float]:
    """The worth of repeating a choice until it leaves its state, and the length of the run."""
    _, first_outcome, successors, probabilities, rewards, discount = rows
    sign, _, endless, _, values, _, lengths = side
    total = away = earned = size = length = 0.0
    least, most = np.inf, -np.inf
    for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
        successor, chance = successors[outcome], probabilities[outcome]
        total += chance
        if successor != state:
            value = values[successor]
            away += chance
            earned += chance * value
            size += chance * abs(value)
            length += chance * lengths[successor]
            least, most = min(least, value), max(most, value)
    reward, leaving = rewards[choice], (1 - discount) * total + discount * away
    if leaving == 0:
        return endless if reward == 0 else reward * np.inf, np.inf
    repeats = 1 / leaving
    if reward == 0 and least == most and discount == 1:
        return least, (1 + length) * repeats
    worth = (reward * total + discount * earned) * repeats
    rounding = _rounding(np.int64(first_outcome[choice + 1] - first_outcome[choice]), abs(reward) + size)
    return worth + sign * (rounding + 4 * ULP * abs(worth) * (discount < 1)) * repeats, (1 + length) * repeats


@kernel
def _rounding(outcomes: int, size: float) -> float:
    """More than the checker allows for."""
    return (3 * outcomes + 4 * STORED_ULPS + 32) * ULP * size + 4 * UNDERFLOW


@kernel
def _solve_cycle(rows: Rows, states: Indices, offset: int, side: _Side, room: _Component) -> int:
    """Returns the work done, or its negative on giving up."""
    first_choice, first_outcome, successors, _, rewards, discount = rows
    _, _, endless, largest_map, values, policy, lengths = side
    places, lingers, choices = room.places, room.lingers, 0
    for place in range(len(states)):
        places[states[place]], lingers[place] = offset + place + 1, discount == 1
    least, most, longest, is_free, size = np.inf, -np.inf, 0.0, discount == 1, 0
    late = low = 0  # the moves that go against the postorder, and against that of falling numbers
    for state in states:
        for choice in range(first_choice[state], first_choice[state + 1]):
            is_free, choices = is_free and rewards[choice] == 0, choices + 1
        for outcome in range(first_outcome[first_choice[state]], first_outcome[first_choice[state + 1]]):
            size, successor = size + 1, successors[outcome]
            late += places[successor] > places[state]
            low += places[successor] > offset and successor < state
            if places[successor] <= offset:
                least, most = min(least, values[successor]), max(most, values[successor])
                longest = max(longest, lengths[successor])
    for state in states:
        lengths[state] = longest + len(states) if least <= most else 1e30
    if is_free and least == most >= endless:
        for state in states:
            has_one = first_choice[state + 1] - first_choice[state] == 1
            values[state], policy[state] = most, np.int64(first_choice[state]) if has_one else UNDIRECTED
        return size
    if min(late, low) > MANY_RETURNS * size and largest_map < size < WIDE * choices:
        return -size
    if low <= late:
        states = _by_falling_number(states, offset, places, room.order[: len(states)])
    is_best = is_free and endless >= most and endless > -np.inf  # to stay for ever
    lingering = _find_lingering(rows, states, offset, side, room, is_best) if discount == 1 else 0
    if lingering < 0 or (lingering and not is_best):
        return -10 * size
    if is_free and not lingering and least == most:
        for state in states:
            values[state], policy[state] = most, first_choice[state]
        return 10 * size
    _gather(rows, states, offset, side, room)
    # From above, the best choice would long be one that has not yet heard of the way out.
    has_choices = room.first_choice[len(states)] > len(states)
    for place in range(len(states)):
        room.values[place] = least if is_free and has_choices and least <= most else 0.0
    sweeps = _converge(room, len(states), side.sign * side.margin)
    for place in range(len(states)):
        if not lingers[place]:
            values[states[place]], policy[states[place]] = room.values[place], room.choices[_best_choice(room, place)]
    return (sweeps if sweeps else -MOST_SWEEPS) * size


@kernel
def _by_falling_number(given: Indices, offset: int, places: Indices, states: Indices) -> Indices:
    """States are numbered breadth first, so this order follows the runs backwards. By Shell's method."""
    gap = len(states)
    for place in range(len(states)):
        states[place] = given[place]
    while gap > 1:
        gap = max(1, 5 * gap // 11)
        for place in range(gap, len(states)):
            state, hole = states[place], place
            while hole >= gap and states[hole - gap] < state:
                states[hole], hole = states[hole - gap], hole - gap
            states[hole] = state
    for place in range(len(states)):
        places[states[place]] = offset + place + 1
    return states


@kernel
def _find_lingering(rows: Rows, states: Indices, offset: int, side: _Side, room: _Component, is_best: bool) -> int:
    """How many states can go on for ever at no cost, or -1 if that takes too long to tell. They get that worth."""
    first_choice, first_outcome, successors, _, rewards, _ = rows
    _, _, endless, _, values, policy, _ = side
    places, lingers, count = room.places, room.lingers, len(states)
    for sweep in range(MOST_SWEEPS):
        before = count
        for step in range(len(states)):
            place = len(states) - 1 - step if sweep % 2 else step
            if not lingers[place]:
                continue
            state, stays = states[place], False
            for choice in range(first_choice[state], first_choice[state + 1]):
                stays = rewards[choice] >= 0
                for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                    inner = np.int64(places[successors[outcome]]) - offset - 1
                    stays &= lingers[inner] if inner >= 0 else is_best and values[successors[outcome]] == endless
                if stays:
                    values[state], policy[state] = endless, choice
                    break
            lingers[place], count = stays, count - (not stays)
        if count in (0, before):
            return count
    return -1


@kernel
def _gather(rows: Rows, states: Indices, offset: int, side: _Side, room: _Component) -> None:
    first_choice, first_outcome, successors, probabilities, rewards, discount = rows
    places, _, own_first, choices, own_outcomes, own_successors, own_chances, own_rewards, _, lingers, _ = room
    values, margin = side.values, side.sign * side.margin
    count = filled = 0
    for place in range(len(states)):
        state = states[place]
        for choice in range(first_choice[state], first_choice[state + 1]):
            total = away = earned = size = 0.0
            begin = filled
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                successor, chance = successors[outcome], probabilities[outcome]
                inner = np.int64(places[successor]) - offset - 1
                total += chance
                away += chance * (successor != state)
                if inner < 0 or lingers[inner]:
                    earned += chance * values[successor]
                    size += chance * abs(values[successor])
                elif successor != state:
                    own_successors[filled], own_chances[filled] = inner, chance
                    filled += 1
            leaving = (1 - discount) * total + discount * away
            if lingers[place] or leaving == 0:
                filled = begin
                continue
            for outcome in range(begin, filled):
                own_chances[outcome] *= discount / leaving
            moved = margin * (abs(rewards[choice]) + size) + side.sign * 4 * UNDERFLOW
            choices[count], own_rewards[count] = choice, (rewards[choice] * total + discount * earned + moved) / leaving
            count += 1
            own_outcomes[count] = filled
        own_first[place + 1] = count


@kernel
def _converge(room: _Component, count: int, margin: float) -> int:
    """Gauss-Seidel sweeps, until no value changes by half of its margin. Returns how many, or 0 on giving up."""
    _, _, first_choice, _, first_outcome, successors, probabilities, rewards, values, _, history = room
    rounds = 0
    for sweep in range(1, MOST_SWEEPS + 1):
        choice, outcome, has_changed = np.uint32(0), np.uint32(0), False
        for place in range(count):
            best = -np.inf if choice < first_choice[place + 1] else 0.0
            while choice < first_choice[place + 1]:
                worth = rewards[choice]
                choice += np.uint32(1)
                while outcome < first_outcome[choice]:
                    worth += probabilities[outcome] * values[successors[outcome]]
                    outcome += np.uint32(1)
                best = max(best, worth)
            best += margin * abs(best)
            has_changed |= not abs(best - values[place]) <= abs(margin * best) / 2
            values[place] = best
        if not has_changed:
            return sweep
        if sweep % SWEEPS_A_ROUND == 0:
            rounds = extrapolate(values[:count], history, rounds)
    return 0


@kernel
def _best_choice(room: _Component, place: int) -> int:
    best, chosen = -np.inf, np.int64(room.first_choice[place])
    for choice in range(room.first_choice[place], room.first_choice[place + 1]):
        worth = room.rewards[choice]
        for outcome in range(room.first_outcome[choice], room.first_outcome[choice + 1]):
            worth += room.probabilities[outcome] * room.values[room.successors[outcome]]
        if worth > best:
            best, chosen = worth, np.int64(choice)
    return int(chosen)

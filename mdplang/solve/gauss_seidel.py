"""Topological Gauss-Seidel value iteration, in a window that moves along an order of the states.

Sweeping everything carries news only as far as the runs go without a step backwards in the order. Instead, sweep the
last few dozen layers while admitting the next, so that each state is nearly right before many others build on it.

The unknowns are the changes to the values. They vary slowly from state to state, which gives three guesses: a state
enters with the mean change of its earlier successors; a successor beyond the window changes as its predecessor does;
and a state moves further than its successors say (over-relaxation), in step with the later ones yet to follow it.
The window widens, and in the end becomes plain sweeps, if a pass achieves too little.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.digraph import unsigned
from mdplang.mdp.threads import together
from mdplang.solve.bellman import Lookahead, look_ahead
from mdplang.solve.stopping import Iterate
from mdplang.solve.structure import Structure
from mdplang.solve.tiles import ENDS_STATE, OPEN, Index, Tiles

TILES_A_CALL = 20_000_000
GOOD_PASS = 8  # divides the residual by this
BAD_PASS = 100  # multiplies it by this
MOST_OVER_RELAXED_SWEEPS = 500
MOST_SWEEPS = 4_000
TILE_WORK = 7  # in outcomes read


class Schedule(NamedTuple):
    layers: float  # the width of the window; a layer is as many states as a typical move skips in the order
    sweeps: int  # that each state stays in it
    relaxation: float  # how far, from 0 to 1, to count on later successors following
    settled: float  # a component that changes by less than this in a sweep is done


FIRST_SCHEDULE = Schedule(layers=24.0, sweeps=24, relaxation=0.9, settled=0.0)


class _Arrangement(NamedTuple):
    """The tiles in the order of sweeping. States go by rank, and rank 0 stands for all terminal ones."""

    first_tile: Indices
    first_advantage: Indices
    successors: Indices
    patterns: Indices
    advantages: Floats  # four for each group of choices
    spans: Floats  # how many ranks each state's moves skip, summed over the states before it
    strides: Floats  # the factor of over-relaxation


def passes(
    mdp: Mdp, structure: Structure, values: Floats, target: float, order: Indices | None, *guides: Floats
) -> Iterator[Iterate]:
    """`order` is for the first pass. Otherwise the values, or one of the `guides`, put the states in order."""
    schedule = FIRST_SCHEDULE._replace(settled=float(target / 4))
    ahead = look_ahead(mdp, values, until_moved=True)
    yield Iterate(values, ahead.residual, len(mdp.successors))
    while True:
        if order is None:
            order = structure.upstream(ahead.policy, values, *guides)
        swept, tiles_read = _sweep(structure, order, ahead, schedule)
        swept += values
        before, order = ahead.residual, None
        del ahead
        ahead = look_ahead(mdp, swept, until_moved=True)
        if ahead.residual < BAD_PASS * before or schedule.layers == np.inf:
            values = swept
            if ahead.residual > before / GOOD_PASS:
                schedule = _slower(schedule)
        else:
            schedule = schedule._replace(relaxation=0.0) if schedule.relaxation else schedule._replace(layers=np.inf)
            ahead = look_ahead(mdp, values, until_moved=True)
        yield Iterate(values, ahead.residual, TILE_WORK * tiles_read + 10 * len(mdp.successors))


def _slower(schedule: Schedule) -> Schedule:
    relaxation = schedule.relaxation if schedule.sweeps < MOST_OVER_RELAXED_SWEEPS else 0.0
    return schedule._replace(
        layers=1.4 * schedule.layers, sweeps=min(2 * schedule.sweeps, MOST_SWEEPS), relaxation=relaxation
    )


def _sweep(structure: Structure, order: Indices, ahead: Lookahead, schedule: Schedule) -> tuple[Floats, int]:
    """The changes that cancel the advantages, roughly, and how many tiles were read."""
    mdp, tiles, size = structure.mdp, structure.tiles, len(order) + 1
    ranks = np.zeros(mdp.state_count, np.uint32)
    ranks[order] = np.arange(1, size, dtype=np.uint32)
    bounds = structure.members.first + 1
    arranged = _Arrangement(
        np.zeros(size + 1, np.uint32),
        np.zeros(size + 1, np.uint32),
        np.empty_like(tiles.successors),
        np.empty_like(tiles.patterns),
        np.empty(4 * len(tiles.patterns)),
        np.zeros(size + 1),
        np.empty(size),
    )
    given = (unsigned(mdp.first_choice), ahead.advantages, ahead.policy)
    together(mdp, lambda: _arrange(tiles, given, (unsigned(order), ranks, bounds), schedule.relaxation, arranged))

    changes, work = np.zeros(size), 0
    place = np.array([0.0, 1.0, 1.0, 1.0, 0.0])
    while place[0] < len(bounds) - 1:
        # The first calls are short, in case they are interpreted.
        work += _slide(arranged, tiles.weights, bounds, schedule, changes, place, min(TILES_A_CALL, work + 500))
    return changes[ranks], work


@kernel
def _arrange(
    tiles: Tiles,
    choices: tuple[Indices, Floats, Indices],
    ordering: tuple[Indices, Indices, Indices],
    relaxation: float,
    arranged: _Arrangement,
) -> None:
    old_first, old_successors, old_patterns, weights = tiles
    first_choice, old_advantages, policy = choices
    order, ranks, bounds = ordering
    first_tile, first_advantage, successors, patterns, advantages, spans, strides = arranged
    count = filled = 0
    for component in range(len(bounds) - 1):
        for rank in range(bounds[component], bounds[component + 1]):
            state = order[rank - 1]
            choice, skipped, moves, later = np.int64(first_choice[state]), 0, 0, 0.0
            for tile in range(old_first[state], old_first[state + 1]):
                pattern = patterns[count] = np.int64(old_patterns[tile])
                lane = policy[state] - choice
                for column in range(4):
                    other = np.int64(ranks[old_successors[Index(4 * tile + column)]])
                    successors[Index(4 * count + column)] = other
                    inside = other >= bounds[component] and other != rank
                    skipped += inside * abs(other - rank)
                    moves += inside
                    if 0 <= lane < 4:
                        later += (other > rank) * weights[Index((pattern & ~3) + 4 * column + lane)]
                count += 1
                if pattern & 3 != OPEN:
                    for _ in range(4):
                        advantages[Index(filled)] = (
                            old_advantages[Index(choice)] if choice < first_choice[state + 1] else -np.inf
                        )
                        choice += 1
                        filled += 1
            first_tile[rank + 1], first_advantage[rank + 1] = count, filled
            spans[rank + 1] = spans[rank] + (skipped / moves if moves else 1.0)
            strides[rank] = 1 / (1 - relaxation * min(later, 0.5))


@kernel
def _slide(
    arranged: _Arrangement,
    weights: Floats,
    bounds: Indices,
    schedule: Schedule,
    changes: Floats,
    place: Floats,
    allowed: int,
) -> int:
    """Reads about as many tiles as allowed, and returns how many. `place` keeps the window between calls."""
    first_tile, first_advantage, successors, patterns, advantages, spans, strides = arranged
    layers, sweeps, _, settled = schedule
    component, tail, head, due, last_sweeps = int(place[0]), int(place[1]), int(place[2]), place[3], int(place[4])
    work = np.int64(0)
    while component < len(bounds) - 1 and work < allowed:
        begin, end = bounds[component], bounds[component + 1]
        while head < end and head <= due:
            total, count = 0.0, 0
            for entry in range(4 * np.int64(first_tile[head]), 4 * np.int64(first_tile[head + 1])):
                earlier = begin <= successors[Index(entry)] < head
                total += earlier * changes[successors[Index(entry)]]
                count += earlier
            changes[head] = total / max(count, 1)
            head += 1
        while (head - tail - 1) ** 2 > layers * (spans[head] - spans[tail]):
            tail += 1

        state, beyond, advantage = Index(tail), Index(head), Index(first_advantage[tail])
        best, largest = -np.inf, 0.0
        q0 = q1 = q2 = q3 = 0.0
        for tile in range(Index(first_tile[tail]), Index(first_tile[head])):
            ending = patterns[tile] & 3
            row = Index(patterns[tile] - ending)
            for column in range(4):
                successor = Index(successors[Index(4) * tile + Index(column)])
                change = changes[successor if successor < beyond else state]
                q0 += weights[row] * change
                q1 += weights[row + Index(1)] * change
                q2 += weights[row + Index(2)] * change
                q3 += weights[row + Index(3)] * change
                row += Index(4)
            if ending != OPEN:
                q0, q1 = q0 + advantages[advantage], q1 + advantages[advantage + Index(1)]
                q2, q3 = q2 + advantages[advantage + Index(2)], q3 + advantages[advantage + Index(3)]
                q0, q2 = q0 if q0 > q1 else q1, q2 if q2 > q3 else q3
                q0 = q0 if q0 > q2 else q2
                best = best if best > q0 else q0
                advantage += Index(4)
                q0 = q1 = q2 = q3 = 0.0
                if ending == ENDS_STATE:
                    step = best - changes[state]
                    changes[state] += strides[state] * step
                    largest = largest if largest > abs(step) else abs(step)
                    state += Index(1)
                    best = -np.inf
        work += np.int64(first_tile[head]) - np.int64(first_tile[tail])

        if head < end:
            due += min(layers * (spans[head] - spans[tail]) / (head - tail), end - begin) / sweeps
            continue
        last_sweeps += 1
        if largest <= settled or last_sweeps == sweeps or end - begin == 1:
            component, tail, due, last_sweeps = component + 1, head, float(head), 0
    place[0], place[1], place[2], place[3], place[4] = component, tail, head, due, last_sweeps
    return int(work)

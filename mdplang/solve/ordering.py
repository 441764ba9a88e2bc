"""Dijkstra ordering: a first guess at the values in one pass, and with it the order in which they depend on each other.

As in Dijkstra's method, the state with the best guess is settled next, one component after another. A state's guess
reads its settled successors, and supposes that any other outcome leaves it where it is.
"""

from typing import NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.digraph import Digraph, unsigned
from mdplang.mdp.layout import Rows

UNSEEN, SETTLED = -1, -2  # any other state has a place in the heap


class Ordering(NamedTuple):
    order: Indices  # the states that have choices
    values: Floats


def dijkstra_order(mdp: Mdp, predecessors: Digraph, members: Digraph, final: Floats) -> Ordering:
    found = Ordering(np.empty_like(members.heads), np.where(mdp.terminal, final, np.nan))
    places = np.where(mdp.terminal, np.int32(SETTLED), np.int32(UNSEEN))
    heap = np.empty(len(final), np.uint32), np.empty(len(final))
    graphs = (Digraph(unsigned(each.first), unsigned(each.heads)) for each in (predecessors, members))
    _settle(mdp.rows, *graphs, (*heap, places), found)
    return found


@kernel
def _settle(
    rows: Rows,
    backwards: Digraph,
    components: Digraph,
    queue: tuple[Indices, Floats, Indices],
    found: Ordering,
) -> None:
    first_choice, first_outcome, successors, probabilities, rewards, discount = rows
    (first_predecessor, predecessors), (first_member, members) = backwards, components
    (heap, keys, places), (order, values) = queue, found
    done = 0
    for component in range(len(first_member) - 1):
        begin, end, size, opening = first_member[component], first_member[component + 1], 0, True
        while True:
            richest, richest_guess = np.int64(-1), -np.inf
            for entry in range(begin, end):
                state = members[entry] if opening else predecessors[entry]
                if places[state] == SETTLED or (np.isnan(values[state]) and not opening):  # of a later component
                    continue
                best, informed = -np.inf, not opening
                for choice in range(first_choice[state], first_choice[state + 1]):
                    earned, known = rewards[choice], 1 - discount
                    for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                        if places[successors[outcome]] == SETTLED:
                            earned += discount * probabilities[outcome] * values[successors[outcome]]
                            known += discount * probabilities[outcome]
                            informed = True
                    if known > 0 and earned / known > best:
                        best = earned / known
                values[state] = best
                if informed:
                    if places[state] == UNSEEN:
                        places[state] = size
                        size += 1
                    _sift(heap, keys, places, size, np.int64(places[state]), state, best)
                elif best > richest_guess:
                    richest, richest_guess = np.int64(state), best
            if richest >= 0:  # under a discount, the best place to be need not be near a way out
                size += 1
                _sift(heap, keys, places, size, size - 1, np.uint32(richest), richest_guess)
            if size == 0:
                break
            settled, opening = heap[0], False
            size -= 1
            _sift(heap, keys, places, size, np.int64(0), heap[size], keys[size])
            places[settled], order[done] = SETTLED, settled
            done += 1
            begin, end = first_predecessor[settled], first_predecessor[settled + 1]


@kernel
def _sift(heap: Indices, keys: Floats, places: Indices, size: int, place: int, state: int, key: float) -> None:
    """Put a state in this place of the heap, or as far above or below it as its key belongs."""
    while True:
        other = (place - 1) >> 1
        if place == 0 or keys[other] >= key:
            other = 2 * place + 1
            if other + 1 < size:
                other += keys[other + 1] > keys[other]
            if other >= size or keys[other] <= key:
                break
        heap[place], keys[place] = heap[other], keys[other]
        places[heap[place]] = place
        place = other
    heap[place], keys[place], places[state] = state, key, place

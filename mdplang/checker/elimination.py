"""The values of a Markov chain by eliminating its states, without ever subtracting (Grassmann, Taksar and Heyman).

No vector of floats can show a step of cost 1 beside values of 1e30, so such values fail the Bellman inequalities. The
bounds here rest on an entrywise error analysis instead, after O'Cinneide (1993), and hold however ill-conditioned the
chain is.

Give each state its weights of moving to each other state, of ending, and its reward, split into a positive and a
negative part. By the matrix-forest theorem each part of a value is a ratio of two polynomials with positive
coefficients, whose terms hold one number from each state. So changing one state's numbers by a factor within exp(e)
changes every value by a factor within exp(2 e). Eliminating a state exactly changes no value, and in floats it changes
the numbers of each state that led to it by a few ulps. Adding those up gives the bound.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdplang import work
from mdplang.checker.bellman import STORED_ULPS, choices_of, greatest_advantages
from mdplang.interval import ULP
from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp, fill

ENDING, GAINED, LOST, STEPS = range(4)  # the columns carried beside each state's moves
ULPS_A_FOLD = 4  # a compensated sum, a division, a product and a sum, at half an ulp or one each
TINY = 1e-290  # a product below this may have underflowed
WORK_A_CALL = 50_000_000


class _Matrix(NamedTuple):
    first: Indices
    columns: Indices
    weights: Floats


@dataclass(frozen=True, eq=False)
class Elimination:
    """The values of one policy."""

    mdp: Mdp
    final: Floats
    policy: Indices

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        is_policy = choices_of(self.mdp, self.policy) is not None
        bounds = _eliminate(self.mdp.follow(self.policy), self.final) if is_policy else None
        return bounds or (
            np.where(self.mdp.terminal, self.final, -np.inf),
            np.where(self.mdp.terminal, self.final, np.inf),
        )


@dataclass(frozen=True, eq=False)
class EliminationBound:
    """The upper one holds if no other choice has an advantage, wherever between its bounds the policy's values lie."""

    elimination: Elimination
    is_upper: bool
    endless = -np.inf

    @property
    def mdp(self) -> Mdp:
        return self.elimination.mdp

    @property
    def values(self) -> Floats:
        return self.elimination.bounds[self.is_upper]

    @property
    def policy(self) -> Indices | None:
        return None if self.is_upper else self.elimination.policy

    @cached_property
    def holds(self) -> bool:
        if not self.is_upper or not np.isfinite(self.values).all():
            return bool(np.isfinite(self.values).all())
        others = ~self.mdp.taken_by(self.elimination.policy)
        return bool((greatest_advantages(self.mdp, *self.elimination.bounds)[others] <= 0).all())


def _eliminate(chain: Mdp, final: Floats) -> tuple[Floats, Floats] | None:
    """Lower and upper bounds on the values, or None if the chain may never end, or is too tangled or too extreme."""
    from scipy.sparse import csr_array

    states = chain.owners
    moves = chain.transitions[:, states]
    plan = fill.elimination_order(moves)
    if plan is None:
        return None
    order, capacity = plan
    totals = chain.transitions @ np.ones(chain.state_count)
    ends = np.where(chain.terminal, final, 0.0)
    carried = np.empty((len(states), 4))
    discounted = replace(chain, probabilities=chain.discount * chain.probabilities).transitions
    carried[:, ENDING] = (1 - chain.discount) * totals + discounted @ chain.terminal.astype(np.float64)
    carried[:, GAINED] = np.maximum(chain.rewards, 0) * totals + discounted @ np.maximum(ends, 0)
    carried[:, LOST] = np.maximum(-chain.rewards, 0) * totals + discounted @ np.maximum(-ends, 0)
    carried[:, STEPS] = totals
    carried = carried[order]
    moves = csr_array(discounted[order][:, states[order]])

    size = len(states)
    given = _Matrix(moves.indptr.astype(np.int32), moves.indices.astype(np.int32), moves.data)
    reduced = _Matrix(np.zeros(size + 1, np.int32), np.empty(capacity + size, np.int32), np.empty(capacity + size))
    scratch = (np.zeros(size), np.full(size, -1, np.int32), np.empty(size + 1, np.int32))
    tally = np.array([0.0, np.inf])  # folds made; the smallest weight met
    done = 0
    while 0 <= done < size:
        done, steps_taken = _reduce(given, reduced, carried, scratch, tally, done)
        work.spend(2 * steps_taken + 100 * size)
    if done < 0:
        return None
    _substitute(*reduced, carried)

    ulps = 2 * size * (2 * STORED_ULPS + 2 * ULPS_A_FOLD) + 2 * len(chain.successors)
    ulps += 2 * ULPS_A_FOLD * tally[0] + 2 * int(reduced[0][-1])
    if chain.discount < 1:
        ulps += 2 * size / (1 - chain.discount)
    gained, lost, steps = carried[:, GAINED], carried[:, LOST], carried[:, STEPS].max()
    # What underflows is lost outright, which matters only if it happens on an astronomical number of steps.
    stray = TINY * (tally[0] + size) * size * steps * (1 + (gained + lost).max() + np.abs(ends).max())
    if tally[1] ** 2 > TINY and np.abs(ends[ends != 0]).min(initial=1.0) * tally[1] > TINY:
        stray = TINY * size
    error = np.expm1(ulps * ULP) * (gained + lost) + stray
    if not (np.isfinite(error).all() and ulps * ULP < 0.01):
        return None
    lower, upper = ends.copy(), ends.copy()
    lower[states[order]], upper[states[order]] = gained - lost - error, gained - lost + error
    return lower, upper


@kernel
def _reduce(
    given: _Matrix,
    reduced: _Matrix,
    carried: Floats,
    scratch: tuple[Floats, Indices, Indices],
    tally: Floats,
    state: int,
) -> tuple[int, int]:
    """Fold into each state the earlier ones it leads to. Returns how many are done (-1 on failure), and the work."""
    first, columns, weights = given
    reduced_first, reduced_columns, reduced_weights = reduced
    row, seen_by, heap = scratch
    read = 0
    while state < len(row) and read < WORK_A_CALL:
        begin = end = reduced_first[state]
        if begin + len(row) - state > len(reduced_columns):
            return -1, read
        waiting = 0
        seen_by[state] = state  # returns to the state itself are gathered in `row`, and never read
        source_columns, source_weights, low, high, share = columns, weights, first[state], first[state + 1], 1.0
        while True:
            read += high - low + 1
            for entry in range(low, high):
                column = source_columns[entry]
                if seen_by[column] != state:
                    seen_by[column], row[column] = state, 0.0
                    if column > state:
                        reduced_columns[end] = column
                        end += 1
                    else:
                        _push(heap, waiting, column)
                        waiting += 1
                row[column] += share * source_weights[entry]
            if waiting == 0:
                break
            waiting -= 1
            earlier = _pop(heap, waiting)
            source_columns, source_weights = reduced_columns, reduced_weights
            low, high, share = reduced_first[earlier], reduced_first[earlier + 1], row[earlier]
            for part in range(4):
                carried[state, part] += share * carried[earlier, part]
            tally[0] += 1
            tally[1] = min(tally[1], share)

        total, dropped = carried[state, ENDING], 0.0
        for entry in range(begin, end):  # Kahan's sum, whose error does not grow with the count
            term = row[reduced_columns[entry]] - dropped
            dropped = ((total + term) - total) - term
            total += term
        if not total > 0:
            return -1, read
        for entry in range(begin, end):
            reduced_weights[entry] = row[reduced_columns[entry]] / total
            tally[1] = min(tally[1], row[reduced_columns[entry]])
        for part in range(4):
            if carried[state, part] > 0:
                tally[1] = min(tally[1], carried[state, part])
            carried[state, part] /= total
        state += 1
        reduced_first[state] = end
    return state, read


@kernel
def _push(heap: Indices, count: int, item: int) -> None:
    while count > 0 and heap[(count - 1) // 2] > item:
        heap[count] = heap[(count - 1) // 2]
        count = (count - 1) // 2
    heap[count] = item


@kernel
def _pop(heap: Indices, left: int) -> int:
    least, item, place = heap[0], heap[left], 0
    while 2 * place + 1 < left:
        child = 2 * place + 1
        if child + 1 < left and heap[child + 1] < heap[child]:
            child += 1
        if heap[child] >= item:
            break
        heap[place] = heap[child]
        place = child
    heap[place] = item
    return least


@kernel
def _substitute(first: Indices, columns: Indices, weights: Floats, carried: Floats) -> None:
    for state in range(len(carried) - 1, -1, -1):
        for entry in range(first[state], first[state + 1]):
            for part in range(4):
                carried[state, part] += weights[entry] * carried[columns[entry], part]

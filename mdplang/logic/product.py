"""The reachable product of a model with a memory.

A product state pairs a state with the memory as it was before that state was read. The clock stays implicit:
there is one stage for each stretch of steps in which the memory moves alike. Stages share one numbering, and
each holds all the states of those before it.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from mdplang import progress, work
from mdplang.kernels import kernel
from mdplang.limits import Limit
from mdplang.logic.alphabet import letters_of
from mdplang.logic.memory import FORBIDDEN, UNKNOWN
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import occurring, offsets, spread

PRODUCT_SIZE = Limit("product_size", 100_000_000, "transitions")
_ADVICE = "shorten nested deadlines or drop a requirement"
_OUTCOMES_PER_CALL = 5_000_000
_STRIDE = 1_000_003  # odd, so the copies of one state fall into different buckets
_DONE, _PAUSED, _NEEDS_MOVE, _NEEDS_ROOM = range(4)


class Automaton(Protocol):
    @property
    def begins(self) -> tuple[int, ...]: ...
    @property
    def letters(self) -> Indices: ...
    def move(self, phase: int, memory: int, letter: int) -> int: ...


@dataclass(frozen=True, eq=False)
class Stage:
    begins: int
    mdp: Mdp


@dataclass(frozen=True, eq=False)
class Product:
    stages: tuple[Stage, ...]
    origin: Indices  # the state of the product that this one was made from
    memory: Indices
    base_state: Indices
    ends: Bools  # terminal in the model; any other state without a choice is a dead end

    @staticmethod
    def of(mdp: Mdp) -> Product:
        """The model itself, remembering nothing."""
        states = np.arange(mdp.state_count, dtype=np.int32)
        return Product((Stage(0, mdp),), states, np.zeros(len(states), np.int32), states, mdp.terminal)

    @property
    def tail(self) -> Mdp:
        return self.stages[-1].mdp

    def stage_at(self, step: int) -> Stage:
        return self.stages[bisect_right([stage.begins for stage in self.stages], step) - 1]

    def stretches(self, steps: int) -> list[tuple[Stage, range]]:
        """The stages in force during the first `steps` steps, each with its step numbers."""
        limits = [min(stage.begins, steps) for stage in self.stages[1:]] + [steps]
        return [
            (stage, range(stage.begins, end))
            for stage, end in zip(self.stages, limits, strict=True)
            if stage.begins < end
        ]

    def restrict(self, kept: Sequence[Bools]) -> Product:
        stages = (replace(stage, mdp=stage.mdp.restrict(mask)) for stage, mask in zip(self.stages, kept, strict=True))
        return replace(self, stages=tuple(stages))


def product_with(product: Product, automaton: Automaton) -> Product:
    if _remembers_nothing(product, automaton):
        states = np.arange(len(product.ends), dtype=np.int32)
        return replace(product, origin=states, memory=np.zeros(len(states), np.int32))
    start = product.stages[0].mdp.start
    pairs = _Pairs(np.flatnonzero(start).astype(np.int32))
    stages: list[Stage] = []
    size = 0
    for begins in sorted({*automaton.begins, *(stage.begins for stage in product.stages)}):
        factor = product.stage_at(begins).mdp
        letters = letters_of(automaton.letters, product.base_state[factor.owners], factor.actions)
        phase = bisect_right(automaton.begins, begins) - 1
        moves, successors = _explore(factor, letters, automaton, phase, pairs, size)
        size += len(successors)
        work.spend(40 * len(successors) + 1_000_000)
        stages.append(Stage(begins, _assemble(factor, letters, moves, successors, pairs, start[start > 0])))
    origin, memory = pairs.origin[: pairs.count].copy(), pairs.memory[: pairs.count].copy()
    return Product(tuple(stages), origin, memory, product.base_state[origin], product.ends[origin])


def _remembers_nothing(product: Product, automaton: Automaton) -> bool:
    """As when runs end wherever their formulas are settled."""
    if len(product.stages) > 1 or len(automaton.begins) > 1 or automaton.letters.shape[1] > 1:
        return False
    letters = occurring(automaton.letters[:, 0].take(product.base_state), ~product.tail.terminal)
    return all(automaton.move(0, 0, letter) == 0 for letter in letters.tolist())


class _Pairs:
    """The (state, memory) pairs met so far, in a chained hash table."""

    def __init__(self, starts: Indices) -> None:
        self.count = len(starts)
        self.origin, self.memory = starts, np.zeros_like(starts)
        self.make_room(0)

    def make_room(self, more: int) -> None:
        room = 1 << max(8, (2 * (self.count + more)).bit_length())
        self.origin, self.memory = np.resize(self.origin, room), np.resize(self.memory, room)
        self.first, self.next = np.full(room, -1, np.int32), np.full(room, -1, np.int32)
        buckets = (self.origin[: self.count] + _STRIDE * self.memory[: self.count].astype(np.int64)) & (room - 1)
        order = np.argsort(buckets, kind="stable")
        self.first[buckets[order]] = order
        follows = buckets[order[1:]] == buckets[order[:-1]]
        self.next[order[1:][follows]] = order[:-1][follows]


def _explore(
    factor: Mdp, letters: Indices, automaton: Automaton, phase: int, pairs: _Pairs, size_so_far: int
) -> tuple[Indices, Indices]:
    """Close `pairs` under the factor's choices. Returns the moves made and every outcome's successor, in order."""
    widest = int(np.diff(factor.first_outcome[factor.first_choice]).max(initial=0))
    moves = np.full((int(pairs.memory[: pairs.count].max()) + 1, int(letters.max(initial=0)) + 1), UNKNOWN, np.int32)
    successors = np.empty(len(factor.successors) + widest, np.int32)  # unwritten pages cost nothing
    cursor = filled = 0
    with progress.task("Following the formulas through the model") as update:
        while True:
            graph = (factor.first_choice, factor.first_outcome, factor.successors)
            table = (pairs.origin, pairs.memory, pairs.first, pairs.next)
            reason, cursor, pairs.count, filled, letter = _expand(
                graph, letters, moves, table, successors, cursor, pairs.count, filled
            )
            if reason == _NEEDS_MOVE:
                memory = pairs.memory[cursor]
                work.spend(40_000)
                moves[memory, letter] = after = automaton.move(phase, int(memory), int(letter))
                if after >= len(moves):
                    moves = np.pad(moves, ((0, after + 1), (0, 0)), constant_values=UNKNOWN)
                continue
            PRODUCT_SIZE.verify(size_so_far + filled, "the product of the model and its formulas", advice=_ADVICE)
            update(pairs.count)
            if reason == _DONE:
                successors.resize(filled, refcheck=False)
                return moves, successors
            if pairs.count + widest > len(pairs.origin):
                pairs.make_room(widest)
            if filled + widest > len(successors):
                successors.resize(int(1.25 * len(successors)) + widest, refcheck=False)  # in place


@kernel
def _expand(
    graph: tuple[Indices, Indices, Indices],
    letters: Indices,
    moves: Indices,
    table: tuple[Indices, Indices, Indices, Indices],
    found: Indices,
    cursor: int,
    count: int,
    filled: int,
) -> tuple[int, int, int, int, int]:
    first_choice, first_outcome, successors = graph
    origin, memory, first, following = table
    pause_at = filled + _OUTCOMES_PER_CALL
    while cursor < count:
        state, before = origin[cursor], memory[cursor]
        low, high = first_choice[state], first_choice[state + 1]
        width = first_outcome[high] - first_outcome[low]
        if filled > pause_at:
            return _PAUSED, cursor, count, filled, 0
        if count + width > len(origin) or filled + width > len(found):
            return _NEEDS_ROOM, cursor, count, filled, 0
        for choice in range(low, high):
            if moves[before, letters[choice]] == UNKNOWN:
                return _NEEDS_MOVE, cursor, count, filled, int(letters[choice])
        for choice in range(low, high):
            after = np.int64(moves[before, letters[choice]])
            if after == FORBIDDEN:
                continue
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                successor = successors[outcome]
                bucket = (successor + _STRIDE * after) & (len(first) - 1)
                pair = first[bucket]
                while pair >= 0 and (origin[pair] != successor or memory[pair] != after):
                    pair = following[pair]
                if pair < 0:
                    origin[count], memory[count], following[count] = successor, after, first[bucket]
                    first[bucket] = count
                    pair = first[bucket]
                    count += 1
                found[filled] = pair
                filled += 1
        cursor += 1
    return _DONE, cursor, count, filled, 0


def _assemble(factor: Mdp, letters: Indices, moves: Indices, successors: Indices, pairs: _Pairs, start: Floats) -> Mdp:
    origin = pairs.origin[: pairs.count]
    if np.array_equal(origin, np.arange(factor.state_count)) and np.array_equal(successors, factor.successors):
        return factor  # the memory follows from the state, as when a formula only names how runs end
    owners, choices = spread(factor.first_choice, origin)
    allowed = moves[pairs.memory[owners], letters[choices]] != FORBIDDEN
    owners, choices = owners[allowed], choices[allowed]
    rows = factor.transitions[choices]
    return replace(
        factor,
        first_choice=offsets(np.bincount(owners, minlength=len(origin))),
        first_outcome=rows.indptr.astype(np.int32, copy=False),
        successors=successors,
        probabilities=rows.data,
        rewards=factor.rewards[choices],
        actions=factor.actions[choices],
        start=np.pad(start, (0, len(origin) - len(start))),
        costs={account: amounts[choices] for account, amounts in factor.costs.items()},
    )

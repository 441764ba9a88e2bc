"""The on-the-fly method of Bacci, Bacci, Larsen and Mardare (2013), with bounds in place of unexplored pairs.

Fix a coupling for each pair that the query reaches, solve the resulting equations, replace the couplings that the
solution shows not to be cheapest, and repeat. With every leaf at its lower bound that gives a lower bound; the same
couplings with every leaf at its upper bound give an upper bound. Leaves are explored until the two meet.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from mdplang.abstraction.metric import couplings
from mdplang.abstraction.metric.couplings import COUPLINGS, ENDED, LEFT, PAIR_COUNT, RIGHT, Graph, Scratch, Space
from mdplang.limits import Limit
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.layout import distinct

PAIRS = Limit("pairs", 5_000_000, "pairs of states")
COUPLED = Limit("coupled", 120_000_000, "outcomes in its couplings")
TRANSPORT = Limit("transport", 2_000_000_000, "cells in its transport problems")

CHEAP_CELLS = 500_000

SUBJECT = "the search for these distances"
ADVICE = "ask for fewer pairs, a lower discount or a looser tolerance"

Moves = tuple[tuple[int, int, float | Fraction], ...]


class Search:
    """`on_round` is called whenever the equations of the present couplings have been solved."""

    def __init__(self, space: Space, on_round: Callable[["Search"], None] = lambda search: None) -> None:
        self.space, self.on_round = space, on_round
        self.explored = np.empty(0, np.int32)
        self._nodes = self._cells = 0
        self._widths = np.diff(space.first_outcome[space.first_choice]).astype(np.int64)
        self._widest = np.maximum.reduceat(np.diff(space.first_outcome), space.first_choice[:-1]).astype(np.int64)
        self._actions = np.diff(space.first_choice).astype(np.int64)
        self.graph = self._empty_graph()
        widest = int(self._widest.max())
        self._scratch = Scratch(
            np.empty(1), np.empty(2 * widest), np.empty(2 * widest, np.int32), np.empty(2 * widest, np.int32)
        )

    def number(self, lefts: Indices, rights: Indices) -> Indices:
        numbers = np.empty(len(lefts), np.int32)
        couplings.enter(self.space, self.graph, lefts.astype(np.int32), rights.astype(np.int32), numbers)
        self._verify_room()
        return numbers

    def fix(self, pairs: Indices, distances: Floats) -> None:
        """Take these distances on trust. A leaf whose bounds meet is never explored."""
        self.graph.lower[pairs] = self.graph.upper[pairs] = distances

    def bounds(self, query: Indices, needed: float, wanted: float) -> tuple[Floats, Floats]:
        """Bounds on each distance, as close as is needed, or wanted while that is cheap, unless rounding forbids it."""
        lower, upper = self.graph.lower, self.graph.upper
        # Rounding moves every sweep by about this much, and the equations magnify that.
        rounding = 1e-14 * float(self._widest.max()) * self.space.largest / (1 - self.space.discount)

        def tolerance() -> float:
            return max(rounding, wanted if self._cells < CHEAP_CELLS else needed)

        gap = threshold = float((upper[query] - lower[query]).max(initial=0))
        error = 0.0
        while gap + 2 * error > tolerance():
            before = len(self.explored)
            for _ in range(4):
                threshold = min(threshold, gap) / 10
                self._explore(query, threshold)
                if not (leaves := self._has_uncertain_leaves()) or len(self.explored) > 1.2 * before:
                    break
            error = max(tolerance() / 4, gap / 100 if leaves else 0)
            self._solve(error)
            if leaves:
                self._iterate(upper, error * (1 - self.space.discount))
            else:
                upper[self.explored] = lower[self.explored]
            gap = float((upper[query] - lower[query]).max())
        errors = np.where(self.graph.pairs[query, COUPLINGS] > 0, error, 0.0)
        return lower[query] - errors, upper[query] + errors

    def _explore(self, query: Indices, threshold: float) -> None:
        """Give couplings to the leaves that matter more than the threshold."""
        graph = self.graph
        weights = np.zeros(len(graph.pairs))
        weights[query] = 1.0
        frontier, fresh = distinct(query), [self.explored]
        while len(frontier):
            leaves = frontier[(graph.pairs[frontier, COUPLINGS] == 0) & (graph.upper[frontier] > graph.lower[frontier])]
            self._reserve(leaves)
            self._improve(leaves)
            fresh.append(leaves)
            reached = []
            for chunk in self._chunks(frontier):
                found = np.empty(int(self._sizes(chunk)[0].sum()), np.int32)
                reached.append(found[: couplings.follow(graph, self.space.discount, threshold, weights, chunk, found)])
            frontier = distinct(np.concatenate(reached))
        self.explored = np.concatenate(fresh)

    def _solve(self, error: float) -> None:
        """Bring `lower` within `error` of the distances that the present leaves imply."""
        enough = error * (1 - self.space.discount)  # a pass contracts by the discount
        residual = np.inf
        while (change := self._improve(self.explored[::-1].copy())) > enough:
            residual = max(min(residual / 2, change / 30), enough / 2)
            self._iterate(self.graph.lower, residual)
            self.on_round(self)
        self.on_round(self)

    def _iterate(self, values: Floats, residual: float) -> None:
        chunks = list(self._chunks(self.explored))
        backwards = [chunk[::-1].copy() for chunk in reversed(chunks)]
        while (
            max((couplings.sweep(self.graph, self.space.discount, values, c) for c in backwards), default=0) > residual
        ):
            chunks, backwards = backwards, chunks

    def _improve(self, pairs: Indices) -> float:
        changes = [couplings.improve(self.space, self.graph, self._scratch, chunk) for chunk in self._chunks(pairs)]
        self._verify_room()
        return max(changes, default=0.0)

    def _has_uncertain_leaves(self) -> bool:
        known = slice(0, self.graph.counts[PAIR_COUNT])
        graph = self.graph
        return bool(((graph.pairs[known, COUPLINGS] == 0) & (graph.upper[known] > graph.lower[known])).any())

    def _chunks(self, pairs: Indices) -> Iterator[Indices]:
        """Pieces that take a kernel a fraction of a second."""
        size = max(1, 2_000_000 * max(1, len(self.explored)) // max(1, self._cells))
        return (pairs[first : first + size] for first in range(0, len(pairs), size))

    def _sizes(self, pairs: Indices) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """For each pair, the nodes of its couplings, and at least the cells of its transport problems."""
        lefts, rights = self.graph.pairs[pairs, LEFT], self.graph.pairs[pairs, RIGHT]
        ended = self.space.action_sets == ENDED
        left = np.where(ended[lefts], self._actions[rights], self._widths[lefts])
        right = np.where(ended[rights], self._actions[lefts], self._widths[rights])
        return left + right, left * self._widest[rights]

    def _reserve(self, leaves: Indices) -> None:
        nodes, cells = self._sizes(leaves)
        self._nodes += int(nodes.sum())
        self._cells += int(cells.sum())
        COUPLED.verify(self._nodes, SUBJECT, advice=ADVICE)
        TRANSPORT.verify(self._cells, SUBJECT, advice=ADVICE)
        if cells.max(initial=0) > len(self._scratch.costs):
            self._scratch = self._scratch._replace(costs=np.empty(cells.max()))

    def _verify_room(self) -> None:
        PAIRS.verify(int(self.graph.counts[PAIR_COUNT]) - 1, SUBJECT, advice=ADVICE)

    def _empty_graph(self) -> Graph:
        """Room for all pairs, or up to the limits. Memory is taken only as it is written to."""
        states = len(self._widths)
        pairs = 1 + min(states * (states - 1) // 2, PAIRS.value)
        nodes = min(states * int(self._widths.sum() + self._actions.sum()), COUPLED.value, 2**31 - 1)
        return Graph(
            slots=np.zeros(1 << min(states * states - 1, 2 * pairs + states).bit_length(), np.int32),
            pairs=np.zeros((pairs, 4), np.int32),
            lower=np.zeros(pairs),
            upper=np.zeros(pairs),
            counts=np.array([1, 0], np.int64),
            reward_gaps=np.zeros(nodes // 2 + 1),
            first_node=np.zeros(nodes // 2 + 2, np.int32),
            parents=np.zeros(nodes, np.int32),
            masses=np.zeros(nodes),
            targets=np.zeros(nodes, np.int32),
        )


@dataclass(frozen=True)
class Coupling:
    round: int
    left: int
    right: int
    action: str
    moves: Moves  # a successor of each side, and the probability that they come together
    distance: float  # of the pair, as of this round


class Tracer:
    """`states` gives the number that the listener knows for each state of the searched `mdp`."""

    def __init__(self, mdp: Mdp, states: Indices, listener: Callable[[Coupling], None]) -> None:
        self._mdp, self._states, self._listener = mdp, states.tolist(), listener
        self._reported: dict[int, Moves] = {}
        self._round = 0

    def __call__(self, search: Search) -> None:
        self._round += 1
        mdp, graph = self._mdp, search.graph
        for pair in search.explored:
            left, right, first_coupling, _ = graph.pairs[pair].tolist()
            for offset, choice in enumerate(mdp.choices_of(left) or mdp.choices_of(right)):
                coupling = first_coupling + offset
                moves = tuple(sorted(self._moves(search, coupling, left, right, offset)))
                if self._reported.get(coupling) != moves:
                    self._reported[coupling] = moves
                    sides, action = (self._states[left], self._states[right]), mdp.action_names[mdp.actions[choice]]
                    self._listener(Coupling(self._round, *sides, action, moves, float(graph.lower[pair])))

    def _moves(
        self, search: Search, coupling: int, left: int, right: int, offset: int
    ) -> Iterator[tuple[int, int, float]]:
        space, graph = search.space, search.graph
        ends: list[int] = []
        chances: list[float] = []
        for state in (left, right):
            choice = space.first_choice[state] + (0 if self._mdp.terminal[state] else offset)
            outcomes = slice(space.first_outcome[choice], space.first_outcome[choice + 1])
            ends += space.successors[outcomes].tolist()
            chances += space.probabilities[outcomes].tolist()
        nodes = slice(graph.first_node[coupling], graph.first_node[coupling + 1])
        for node, (parent, mass) in enumerate(zip(graph.parents[nodes], graph.masses[nodes].tolist(), strict=True)):
            if mass > 1e-14 * min(chances[node], chances[parent]):  # or it is what rounding left over
                yield self._states[ends[min(node, parent)]], self._states[ends[max(node, parent)]], mass

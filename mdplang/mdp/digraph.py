"""A directed graph in compressed rows, and the searches that take one pass over it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp.layout import Bools, Indices, Mdp


def unsigned(indices: Indices) -> Indices:
    """The same memory, for a kernel: Numba tests every signed index for being negative, which can double its time."""
    return indices.view(np.uint32)


class Digraph(NamedTuple):
    first: Indices  # (nodes + 1,)  node n points to heads[first[n]:first[n + 1]]
    heads: Indices

    @staticmethod
    def of(mdp: Mdp, kept: Bools | None = None) -> Digraph:
        """State to state, by the kept choices."""
        if kept is None:
            return Digraph(mdp.first_outcome[mdp.first_choice], mdp.successors)
        first = np.zeros(mdp.state_count + 1, np.int32)
        heads = np.empty(len(mdp.successors), np.int32)  # pages that stay unwritten cost nothing
        listed_by = np.full(mdp.state_count, -1, np.int32)
        rows = map(unsigned, (mdp.first_choice, mdp.first_outcome, mdp.successors))
        _list_successors(*rows, kept, listed_by, first, heads)
        return Digraph(first, heads[: first[-1]])

    @property
    def size(self) -> int:
        return len(self.first) - 1

    def reverse(self, head_count: int | None = None) -> Digraph:
        """Every edge turned round. `head_count` is for a graph whose heads are another kind of node."""
        first = np.zeros((self.size if head_count is None else head_count) + 2, np.int32)
        tails = np.empty(len(self.heads), np.int32)
        _reverse(unsigned(self.first), unsigned(self.heads), unsigned(first), tails)
        return Digraph(first[:-1], tails)

    def depths(self, sources: Bools) -> Indices:
        """The fewest edges from a source to each node, or -1."""
        depths = sources.astype(np.int32) - 1
        queue = np.empty(self.size, np.int32)
        count = np.count_nonzero(sources)
        queue[:count] = np.flatnonzero(sources)
        _breadth_first(unsigned(self.first), unsigned(self.heads), depths, unsigned(queue), int(count))
        return depths

    def is_soon_connected(self) -> bool:
        """Whether a few sweeps show that every node can reach every other, which is far quicker than `components`."""
        returns = np.arange(self.size) == 0
        reached = self.depths(returns) >= 0
        return bool(reached.all()) and _sweep_back(unsigned(self.first), unsigned(self.heads), returns)

    def first_to_reach(self, sources: Indices) -> Indices:
        """For each node, the position among these of the first from which it can be reached, or -1."""
        found, queue = np.full(self.size, -1, np.int32), np.empty(self.size, np.uint32)
        _flood(unsigned(self.first), unsigned(self.heads), sources, found, queue)
        return found

    def components(self) -> Indices:
        """Strongly connected components, numbered so that no edge leads to a higher number."""
        numbers = np.full(self.size, -1, np.int32)
        visit, low, cursor, path, waiting = (np.zeros(self.size, np.int32) for _ in range(5))
        _tarjan(self.first, self.heads, numbers, visit, low, cursor, path, waiting)
        return numbers


@kernel
def _list_successors(
    first_choice: Indices,
    first_outcome: Indices,
    successors: Indices,
    kept: Bools,
    listed_by: Indices,
    first: Indices,
    heads: Indices,
) -> None:
    count = 0
    for state in range(len(first_choice) - 1):
        for choice in range(first_choice[state], first_choice[state + 1]):
            if kept[choice]:
                for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                    successor = successors[outcome]
                    if listed_by[successor] != state:
                        listed_by[successor] = state
                        heads[count] = successor
                        count += 1
        first[state + 1] = count


@kernel
def _reverse(first: Indices, heads: Indices, reverse_first: Indices, tails: Indices) -> None:
    for edge in range(len(heads)):
        reverse_first[heads[edge] + 2] += 1
    for node in range(2, len(reverse_first)):
        reverse_first[node] += reverse_first[node - 1]
    for node in range(len(first) - 1):
        for edge in range(first[node], first[node + 1]):
            slot = heads[edge] + 1
            tails[reverse_first[slot]] = node
            reverse_first[slot] += 1


@kernel
def _breadth_first(first: Indices, heads: Indices, depths: Indices, queue: Indices, count: int) -> None:
    done = 0
    while done < count < len(queue):
        node = queue[done]
        done += 1
        for edge in range(first[node], first[node + 1]):
            head = heads[edge]
            if depths[head] < 0:
                depths[head] = depths[node] + 1
                queue[count] = head
                count += 1


@kernel
def _sweep_back(first: Indices, heads: Indices, reaches: Bools) -> bool:
    left = len(reaches) - 1
    for sweep in range(4):
        for place in range(len(reaches) if left else 0):
            node = len(reaches) - 1 - place if sweep % 2 else place
            edge = np.int64(first[node + 1] if reaches[node] else first[node])
            while edge < first[node + 1] and not reaches[heads[edge]]:
                edge += 1
            if edge < first[node + 1]:
                reaches[node], left = True, left - 1
    return left == 0


@kernel
def _flood(first: Indices, heads: Indices, sources: Indices, found: Indices, queue: Indices) -> None:
    done = count = 0
    for position in range(len(sources)):
        if found[sources[position]] < 0:
            found[sources[position]], queue[count] = position, sources[position]
            count += 1
        while done < count:
            node = queue[done]
            done += 1
            for edge in range(first[node], first[node + 1]):
                if found[heads[edge]] < 0:
                    found[heads[edge]], queue[count] = position, heads[edge]
                    count += 1


@kernel
def _tarjan(
    first: Indices,
    heads: Indices,
    numbers: Indices,
    visit: Indices,
    low: Indices,
    cursor: Indices,
    path: Indices,
    waiting: Indices,
) -> None:
    finished = len(numbers) + 1  # as a visit time, later than all: it never lowers `low`
    clock = found = waiting_count = 0
    for root in range(len(numbers)):
        depth = 0 if visit[root] == 0 else -1
        path[0] = root
        while depth >= 0:
            node = path[depth]
            if visit[node] == 0:
                clock += 1
                visit[node] = low[depth] = clock
                cursor[depth] = first[node]
                waiting[waiting_count] = node
                waiting_count += 1
            edge, end, lowest = cursor[depth], first[node + 1], low[depth]
            while edge < end and visit[heads[edge]] != 0:
                if visit[heads[edge]] < lowest:
                    lowest = visit[heads[edge]]
                edge += 1
            if edge < end:
                cursor[depth], low[depth] = edge + 1, lowest
                depth += 1
                path[depth] = heads[edge]
                continue
            if lowest == visit[node]:
                while numbers[node] < 0:
                    waiting_count -= 1
                    numbers[waiting[waiting_count]] = found
                    visit[waiting[waiting_count]] = finished
                found += 1
            depth -= 1
            if depth >= 0 and lowest < low[depth]:
                low[depth] = lowest

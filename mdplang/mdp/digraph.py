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
        return self.condensation().numbers

    def condensation(self) -> Condensation:
        numbers, first = np.zeros(self.size, np.int32), np.empty(self.size + 1, np.int32)
        order, path, cursor, visits = (np.empty(self.size, np.uint32) for _ in range(4))  # deep pages stay unwritten
        count = _tarjan(unsigned(self.first), unsigned(self.heads), numbers, (first, order), (path, cursor, visits))
        return Condensation(np.invert(numbers, out=numbers), Digraph(first[: count + 1], order.view(np.int32)))


class Condensation(NamedTuple):
    numbers: Indices
    members: Digraph  # of each component, in postorder: only the edges that close a cycle lead to a later one

    @property
    def largest(self) -> int:
        """The most nodes of one component."""
        return 1 if self.members.size == len(self.numbers) else int(np.diff(self.members.first).max())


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
    first: Indices, heads: Indices, marks: Indices, found: tuple[Indices, Indices], stack: tuple[Indices, ...]
) -> int:
    """With one mark for each node (Pearce, 2016): 0, then the earliest visit that it leads to, then ~ its component.

    The nodes that are finished but not yet in a component wait at the far end of `order`.
    """
    (bounds, order), (path, cursor, visits) = found, stack
    size = len(marks)
    clock = count = placed = bounds[0] = 0
    waiting = size
    for root in range(size):
        if marks[root]:
            continue
        depth, node, edge = 0, np.uint32(root), first[root]
        clock += 1
        marks[node] = visits[0] = lowest = clock
        while True:
            end, mark = first[node + np.uint32(1)], 1
            while edge < end:
                mark = marks[heads[edge]]
                if mark == 0:
                    break
                lowest = mark if 0 < mark < lowest else lowest
                edge += np.uint32(1)
            marks[node] = lowest
            if mark == 0:
                path[depth], cursor[depth], node = node, edge, heads[edge]
                depth, clock, edge = depth + 1, clock + 1, first[node]
                marks[node] = visits[depth] = lowest = clock
                continue
            waiting -= 1
            order[waiting] = node
            if lowest == visits[depth]:
                last = waiting + 1
                while last < size and marks[order[last]] >= lowest:
                    last += 1
                for swapped in range((last - waiting) // 2):
                    early, late = waiting + swapped, last - 1 - swapped
                    order[early], order[late] = order[late], order[early]
                for member in range(waiting, last):
                    order[placed], marks[order[member]] = order[member], -1 - count
                    placed += 1
                waiting, count = last, count + 1
                bounds[count] = placed
            if depth == 0:
                break
            depth -= 1
            node, edge = path[depth], cursor[depth]
            lowest = marks[node]
    return count

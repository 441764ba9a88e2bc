"""Kernels on the graph of pairs of states, whose edges are couplings.

A coupling of m outcomes with n is a spanning tree on m + n nodes, the left outcomes first: each node but the root
holds its parent and the mass on the edge between them. It is the basis of the transportation simplex, so improving
a coupling starts where the last improvement stopped.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices

ENDED = -1  # the action set of a terminal state: its one choice matches every action
SAME = 0  # the pair that stands for every (s, s)
LEFT, RIGHT, FIRST_COUPLING, COUPLINGS = range(4)  # columns of `Graph.pairs`; a pair with no couplings is a leaf
PAIR_COUNT, COUPLING_COUNT = range(2)  # entries of `Graph.counts`


class Space(NamedTuple):
    """A model as the distance sees it."""

    first_choice: Indices
    first_outcome: Indices
    successors: Indices
    probabilities: Floats
    rewards: Floats
    action_sets: Indices  # equal for states with the same actions
    bounds: Floats  # (states, k) no column differs by more than the distance; column 0 adds up to at least it
    discount: float
    largest: float


class Graph(NamedTuple):
    slots: Indices  # a hash table of pairs, whose size is a power of two
    pairs: Indices
    lower: Floats  # the distance, if every leaf is as near as it can be
    upper: Floats  # what the couplings cost, if every leaf is as far as it can be
    counts: NDArray[np.int64]
    reward_gaps: Floats  # by coupling
    first_node: Indices  # by coupling
    parents: Indices  # by node
    masses: Floats  # by node
    targets: Indices  # by node: the pair that its mass goes to


class Scratch(NamedTuple):
    costs: NDArray[Any]  # row after row
    potentials: NDArray[Any]
    depths: Indices
    stack: Indices


@kernel
def northwest_corner(chances: Any, left: int, rows: int, right: int, columns: int, parents: Any, masses: Any) -> None:
    """A first coupling, which matches the outcomes in their order."""
    row, column, node = 0, 0, rows
    supply, demand = chances[left], chances[right]
    parents[0], masses[0] = -1, 0
    for _ in range(rows + columns - 1):
        parents[node] = row if node >= rows else rows + column
        mass = min(supply, demand)
        masses[node] = mass
        supply, demand = supply - mass, demand - mass
        if row + 1 < rows and (supply <= demand or column + 1 == columns):
            row += 1
            node, supply = row, chances[left + row]
        elif column + 1 < columns:
            column += 1
            node, demand = rows + column, chances[right + column]


@kernel
def transportation_simplex(scratch: Scratch, rows: int, columns: int, parents: Any, masses: Any, noise: Any) -> int:
    """Pivot until no edge saves more than `noise`, and count the pivots. Runs on floats or on fractions."""
    costs, potentials, depths, stack = scratch
    nodes, pivots, row = rows + columns, 0, 0
    while True:
        for node in range(1, nodes):
            depths[node] = -1
        depths[0], potentials[0] = 0, 0
        for origin in range(1, nodes):
            node, height = origin, 0
            while depths[node] < 0:
                stack[height] = node
                height += 1
                node = parents[node]
            for index in range(height - 1, -1, -1):
                node = stack[index]
                parent = parents[node]
                depths[node] = depths[parent] + 1
                potentials[node] = costs[min(node, parent) * columns + max(node, parent) - rows] - potentials[parent]

        # The best edge of the next row that has one. Bland's rule, which cannot cycle, takes over if that drags on.
        bland = pivots > 20 * nodes
        row = 0 if bland else row
        saving, entering = noise, -1
        for _ in range(rows):
            for column in range(columns):
                reduced_cost = potentials[row] + potentials[rows + column] - costs[row * columns + column]
                if reduced_cost > saving and not (bland and entering >= 0):
                    saving, entering = reduced_cost, rows + column
            if entering >= 0:
                break
            row = row + 1 if row + 1 < rows else 0
        if entering < 0:
            return pivots
        pivots += 1

        # Round the cycle that the edge closes, mass leaves the edges above rows on one side and columns on the other.
        one, other, leaving, leaving_cell, moved = row, entering, -1, 0, masses[0]
        while one != other:
            from_row = depths[one] >= depths[other]
            node = one if from_row else other
            parent = int(parents[node])
            cell = min(node, parent) * nodes + max(node, parent)
            scarcer = leaving < 0 or masses[node] < moved or (masses[node] == moved and cell < leaving_cell)
            if (node < rows) == from_row and scarcer:
                leaving, leaving_cell, moved = node, cell, masses[node]
            one, other = (parent, other) if from_row else (one, parent)
        for node, drained in ((row, True), (entering, False)):
            while node != one:
                masses[node] += -moved if (node < rows) == drained else moved
                node = int(parents[node])
        node, above = (row, entering) if leaving < rows else (entering, row)
        while above != leaving:
            parent = int(parents[node])
            parents[node] = above
            masses[node], moved = moved, masses[node]
            above, node = node, parent


@kernel
def probe(slots: Indices, pairs: Indices, states: int, left: int, right: int) -> int:
    """The slot that holds this pair, or the empty one where it belongs."""
    mask = len(slots) - 1
    slot = left * states + right if states * states <= len(slots) else (left * 1_540_483_477 + right * 40_503) & mask
    while slots[slot] != 0 and (pairs[slots[slot], LEFT] != left or pairs[slots[slot], RIGHT] != right):
        slot = (slot + 1) & mask
    return slot


@kernel
def initial_bounds(action_sets: Indices, bounds: Floats, largest: float, left: int, right: int) -> tuple[float, float]:
    """Bounds on a distance, without looking at couplings."""
    if action_sets[left] != action_sets[right] and min(action_sets[left], action_sets[right]) != ENDED:
        return largest, largest
    lower = 0.0
    for column in range(1, bounds.shape[1]):
        lower = max(lower, abs(bounds[left, column] - bounds[right, column]))
    return lower, max(lower, min(largest, bounds[left, 0] + bounds[right, 0]))


@kernel
def enter(space: Space, graph: Graph, lefts: Indices, rights: Indices, numbers: Indices) -> None:
    """Number each pair, adding the new ones as leaves. The count runs past the capacity if they do not fit."""
    slots, pairs, counts = graph.slots, graph.pairs, graph.counts
    for index in range(len(numbers)):
        left, right = int(min(lefts[index], rights[index])), int(max(lefts[index], rights[index]))
        numbers[index] = SAME
        if left != right:
            slot = probe(slots, pairs, len(space.action_sets), left, right)
            if slots[slot] == 0:
                pair = counts[PAIR_COUNT]
                counts[PAIR_COUNT] += 1
                if pair < len(pairs):
                    slots[slot], pairs[pair, LEFT], pairs[pair, RIGHT] = pair, left, right
                    least, most = initial_bounds(space.action_sets, space.bounds, space.largest, left, right)
                    graph.lower[pair], graph.upper[pair] = least, most
            numbers[index] = slots[slot]


@kernel
def improve(space: Space, graph: Graph, scratch: Scratch, chosen: Indices) -> float:
    """Give each chosen pair its cheapest couplings at the costs `lower`, and update those. Gives the largest change."""
    first_choice, first_outcome, successors, probabilities, rewards, action_sets, bounds, discount, largest = space
    slots, pairs, lower, _, counts, reward_gaps, first_node, all_parents, all_masses, targets = graph
    costs, lefts, rights = scratch.costs, scratch.depths, scratch.stack
    change = 0.0
    for pair in chosen:
        one, other = pairs[pair, LEFT], pairs[pair, RIGHT]
        fresh = pairs[pair, COUPLINGS] == 0
        if fresh:
            acting = other if action_sets[one] == ENDED else one
            pairs[pair, FIRST_COUPLING] = counts[COUPLING_COUNT]
            pairs[pair, COUPLINGS] = first_choice[acting + 1] - first_choice[acting]
            counts[COUPLING_COUNT] += pairs[pair, COUPLINGS]
        best = 0.0
        for action in range(pairs[pair, COUPLINGS]):
            coupling = pairs[pair, FIRST_COUPLING] + action
            mine = first_choice[one] + (0 if action_sets[one] == ENDED else action)
            yours = first_choice[other] + (0 if action_sets[other] == ENDED else action)
            left, right = int(first_outcome[mine]), int(first_outcome[yours])
            rows, columns = int(first_outcome[mine + 1]) - left, int(first_outcome[yours + 1]) - right
            first, end = first_node[coupling], first_node[coupling] + rows + columns
            parents, masses = all_parents[first:end], all_masses[first:end]
            if fresh:
                reward_gaps[coupling], first_node[coupling + 1] = abs(rewards[mine] - rewards[yours]), end
                northwest_corner(probabilities, left, rows, right, columns, parents, masses)
            highest = 0.0
            for row in range(rows):
                for column in range(columns):
                    low = int(min(successors[left + row], successors[right + column]))
                    high = int(max(successors[left + row], successors[right + column]))
                    known = slots[probe(slots, pairs, len(action_sets), low, high)]
                    cost = lower[known]
                    if not known and low != high:
                        cost, _ = initial_bounds(action_sets, bounds, largest, low, high)
                    costs[row * columns + column] = cost
                    highest = max(highest, cost)
            noise = 1e-15 * (rows + columns) * highest
            if transportation_simplex(scratch, rows, columns, parents, masses, noise) or fresh:
                for node in range(rows + columns):
                    lefts[node] = rights[node] = 0
                    if masses[node] > 0:
                        lefts[node] = successors[left + min(node, parents[node])]
                        rights[node] = successors[right + max(node, parents[node]) - rows]
                enter(space, graph, lefts, rights, targets[first:end])
            total = 0.0
            for node in range(first + 1, end):
                total += all_masses[node] * lower[targets[node]]
            best = max(best, reward_gaps[coupling] + discount * total)
        change = max(change, abs(best - lower[pair]))
        lower[pair] = best
    return change


@kernel
def sweep(graph: Graph, discount: float, values: Floats, chosen: Indices) -> float:
    """One Gauss-Seidel pass over the max-over-actions equations of the present couplings. Gives the largest change."""
    _, pairs, _, _, _, reward_gaps, first_node, _, masses, targets = graph
    change = 0.0
    for pair in chosen:
        best = 0.0
        for coupling in range(pairs[pair, FIRST_COUPLING], pairs[pair, FIRST_COUPLING] + pairs[pair, COUPLINGS]):
            total = 0.0
            for node in range(np.uint32(first_node[coupling] + 1), np.uint32(first_node[coupling + 1])):
                total += masses[np.uint32(node)] * values[np.uint32(targets[np.uint32(node)])]
            best = max(best, reward_gaps[coupling] + discount * total)
        change = max(change, abs(best - values[pair]))
        values[pair] = best
    return change


@kernel
def follow(graph: Graph, discount: float, threshold: float, weights: Floats, frontier: Indices, found: Indices) -> int:
    """List the pairs one step on whose uncertainty, weighted by the likeliest way there, passes the threshold."""
    _, pairs, lower, upper, _, reward_gaps, first_node, _, masses, targets = graph
    count = 0
    for pair in frontier:
        for coupling in range(pairs[pair, FIRST_COUPLING], pairs[pair, FIRST_COUPLING] + pairs[pair, COUPLINGS]):
            most = reward_gaps[coupling]
            for node in range(first_node[coupling] + 1, first_node[coupling + 1]):
                most += discount * masses[node] * upper[targets[node]]
            if weights[pair] * (most - lower[pair]) <= threshold:
                continue
            for node in range(first_node[coupling] + 1, first_node[coupling + 1]):
                target, weight = targets[node], weights[pair] * discount * masses[node]
                if weight > 2 * weights[target] and weight * (upper[target] - lower[target]) > threshold:
                    weights[target] = weight
                    found[count] = target
                    count += 1
    return count

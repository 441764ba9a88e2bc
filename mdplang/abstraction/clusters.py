"""Clusters of states that are near each other: in the transition graph, or in the bisimilarity distance."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mdplang import progress
from mdplang.abstraction.metric.query import (
    distance_discount,
    distances,
    largest_distance,
    merge_bisimilar,
    verify_table_fits,
)
from mdplang.abstraction.quotient import Quotient, average
from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices, Label, Mdp

if TYPE_CHECKING:
    from scipy.sparse import csr_array

ROUNDS = 100  # after the last state is covered; fluids can circle for ever
UNASSIGNED = -1


class _Fluids(NamedTuple):
    communities: Indices  # by node
    sizes: Indices  # by community
    mass: Floats  # by community; zero between visits
    contested: Bools  # by node: a neighbour is in another community
    pending: Indices
    is_pending: Bools


def cluster_by_distance(mdp: Mdp, labels: Sequence[Label], count: int) -> Quotient:
    """`loss_bound` is for the small model solved at the model's own discount. Without a discount there is none.

    Let g be the largest mean distance from a state to the members of its block, and c the discount. The averaged
    model's action values are within g / (1 - c) of the true ones (Ferns et al., 2004). So a lifted action falls short
    of the best by at most twice that, and the lifted policy loses at most 2 g / (1 - c)^2.
    """
    running = np.flatnonzero(~mdp.terminal)
    if count >= len(running):
        quotient, spread = average(mdp, np.arange(mdp.state_count, dtype=np.int32), labels), 0.0
    else:
        small, block_of = merge_bisimilar(mdp)
        verify_table_fits(small.state_count, advice="cluster `by fluid`, which needs no distances")
        found = distances(small)
        table = found.matrix()
        clusters = _complete_linkage(table, block_of[running], count)
        quotient = _average_clusters(mdp, clusters, labels)
        spread = max(_mean_radius(table, block_of[members]) for members in quotient.classes()) + found.error
    if mdp.discount == 1:
        return quotient
    discount = float(distance_discount(mdp))
    return replace(quotient, loss_bound=min(2 * spread / (1 - discount) ** 2, largest_distance(mdp, discount)))


def _average_clusters(mdp: Mdp, clusters: Indices, labels: Sequence[Label]) -> Quotient:
    """There is a cluster for each state that is not terminal. The others get a block each."""
    blocks = np.arange(mdp.state_count, dtype=np.int32) + mdp.state_count
    blocks[~mdp.terminal] = clusters
    return average(mdp, blocks, labels)


def _complete_linkage(table: Floats, points: Indices, count: int) -> Indices:
    """Join the two clusters whose union is narrowest until `count` are left. Points are rows, and may repeat."""
    from scipy.cluster.hierarchy import fcluster, linkage

    distinct, firsts, numbers = np.unique(points, return_index=True, return_inverse=True)
    if count >= len(distinct):
        repeats = np.delete(np.arange(len(points)), firsts)[: count - len(distinct)]
        numbers[repeats] = np.arange(len(distinct), count)
        return numbers.astype(np.int32)
    joins = linkage(table[np.ix_(distinct, distinct)][np.triu_indices(len(distinct), 1)], "complete")
    joins[:, 2] = np.arange(len(joins))  # or joins of equal width would be cut together
    return fcluster(joins, count, "maxclust")[numbers] - 1


def _mean_radius(table: Floats, points: Indices) -> float:
    distinct, repeats = np.unique(points, return_counts=True)
    return float((table[np.ix_(distinct, distinct)] @ repeats).max()) / len(points)


def cluster_by_fluid(mdp: Mdp, labels: Sequence[Label], count: int, seed: int = 0) -> Quotient:
    with progress.task("Clustering"):
        clusters = fluid_communities(transition_graph(mdp), count, seed)
        return _average_clusters(mdp, clusters, labels)


def transition_graph(mdp: Mdp) -> csr_array:
    """Which non-terminal states are one step apart, in either direction."""
    from scipy.sparse import csr_array

    arrays = (np.ones(len(mdp.successors), np.bool_), mdp.successors.copy(), mdp.first_outcome[mdp.first_choice])
    steps = csr_array(arrays, shape=(mdp.state_count, mdp.state_count))
    steps.sum_duplicates()
    running = np.flatnonzero(~mdp.terminal)
    steps = steps[running][:, running]
    return steps + steps.T


def fluid_communities(graph: csr_array, count: int, seed: int = 0) -> Indices:
    """`count` asynchronous fluid communities of a symmetric graph (Parés et al., 2017), or one for each node.

    Each community is a fluid of total mass 1, spread evenly over its nodes. A node joins the community with the most
    mass among itself and its neighbours, so small communities push into large ones. Nodes are visited in random order,
    but only where something can change.
    """
    nodes = graph.shape[0]
    if count >= nodes:
        return np.arange(nodes, dtype=np.int32)
    rng = np.random.default_rng(abs(seed))
    communities = _propagate(graph, rng.choice(nodes, count, replace=False), rng)
    if (communities != UNASSIGNED).all():
        return communities

    from scipy.sparse.csgraph import connected_components

    pieces, piece_of = connected_components(graph, directed=False)
    if pieces > count:  # pieces without a source of their own are dealt out whole
        return np.where(communities == UNASSIGNED, piece_of % count, communities).astype(np.int32)
    shuffled = rng.permutation(nodes)
    firsts = np.unique(piece_of[shuffled], return_index=True)[1]
    return _propagate(graph, np.append(shuffled[firsts], np.delete(shuffled, firsts)[: count - pieces]), rng)


def _propagate(graph: csr_array, sources: np.ndarray, rng: np.random.Generator) -> Indices:
    nodes = graph.shape[0]
    first, neighbours = graph.indptr.astype(np.int32), graph.indices.astype(np.int32)
    communities = np.full(nodes, UNASSIGNED, np.int32)
    communities[sources] = np.arange(len(sources))
    sizes, mass = np.ones(len(sources), np.int32), np.zeros(len(sources))
    pending, is_pending, contested = np.empty(nodes, np.int32), np.zeros(nodes, np.bool_), np.zeros(nodes, np.bool_)
    fluids = _Fluids(communities, sizes, mass, contested, pending, is_pending)
    chosen, rounds = np.unique(graph[sources].indices), 0
    while len(chosen) and rounds < ROUNDS:
        waiting, changes = len(chosen), 0
        pending[:waiting] = chosen
        is_pending[chosen] = True
        while waiting:
            draws = rng.random(min(max(4 * waiting, 1_000), 200_000))
            waiting, moved = _visit(first, neighbours, fluids, waiting, draws)
            changes += moved
        chosen = np.flatnonzero(contested) if changes else chosen[:0]
        rounds += 1
    return communities


@kernel
def _visit(first: Indices, neighbours: Indices, fluids: _Fluids, waiting: int, draws: Floats) -> tuple[int, int]:
    """Visit one pending node for each draw. Gives how many still wait, and how many moved."""
    communities, sizes, mass, contested, pending, is_pending = fluids
    moved = 0
    for draw in draws:
        if waiting == 0:
            break
        index = int(draw * waiting)
        node = pending[index]
        waiting -= 1
        pending[index] = pending[waiting]
        is_pending[node] = False
        own = communities[node]
        best, most = own, 0.0
        if own != UNASSIGNED:
            mass[own] = 1.0
        contested[node] = False
        for edge in range(first[node], first[node + 1]):
            other = communities[neighbours[edge]]
            if other != UNASSIGNED and neighbours[edge] != node:
                mass[other] += 1.0
                contested[node] |= other != own
        if own != UNASSIGNED:
            most = mass[own] / sizes[own]
            mass[own] = 0.0
        for edge in range(first[node], first[node + 1]):
            other = communities[neighbours[edge]]
            if other != UNASSIGNED:
                if mass[other] > 0 and mass[other] / sizes[other] > most:
                    best, most = other, mass[other] / sizes[other]
                mass[other] = 0.0
        if best == own:
            continue
        moved += 1
        communities[node] = best
        sizes[best] += 1
        if own != UNASSIGNED:
            sizes[own] -= 1
        for edge in range(first[node], first[node + 1]):
            neighbour = neighbours[edge]
            contested[neighbour] = True
            if communities[neighbour] == UNASSIGNED and not is_pending[neighbour]:
                is_pending[neighbour] = True
                pending[waiting] = neighbour
                waiting += 1
    return waiting, moved

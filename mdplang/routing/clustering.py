"""Cover a model with clusters, each with a centre and an option that leads to it."""

from collections.abc import Iterable

import numpy as np

from mdplang import progress
from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import find_sorted
from mdplang.routing.options import Graph, Option, PathSolver

ROUNDS = 12
STATES_FOR_EACH_ROOT = 3_000


class Clustering:
    """A state belongs to the cluster whose centre it reaches most cheaply."""

    def __init__(self, solver: PathSolver, region_size: int) -> None:
        self.solver = solver
        self.region_size = region_size
        count = solver.graph.state_count
        self.options: list[Option] = []
        self.cluster_of = np.full(count, -1, np.int32)
        self._cost_to_centre = np.full(count, np.inf)

    @property
    def centres(self) -> Indices:
        return np.array([option.states[0] for option in self.options], np.int32)

    def cover(self, members: Bools, core: Bools, centrality: Floats, spacing: int) -> None:
        """Add centres until every member is among the `spacing` nearest states of one.

        States that many cheap routes pass come first, since going by way of them costs little.
        """
        order = np.lexsort((-centrality, ~core))
        uncovered = members.copy()
        with progress.task("Preparing options", len(order)) as update:
            for done, state in enumerate(order.tolist()):
                if uncovered[state]:
                    uncovered[self._add(state).states[:spacing]] = False
                    update(done)

    def split(self, core: Bools) -> None:
        """Split clusters that cannot reach a neighbour which some of their members step into: once for better routes,
        then for as long as the graph of options lacks a connection that the model has."""
        self._split_at(self._missing_edges())
        while len(edges := self._disconnecting(self._missing_edges(), core)):
            self._split_at(edges)

    def _add(self, centre: int) -> Option:
        option = self.solver.solve(np.array([centre], np.int32), np.zeros(1), self.region_size)
        nearer = option.costs < self._cost_to_centre[option.states]
        self.cluster_of[option.states[nearer]] = len(self.options)
        self._cost_to_centre[option.states[nearer]] = option.costs[nearer]
        self.options.append(option)
        return option

    def _links(self) -> tuple[Indices, Indices]:
        """The pairs of clusters where the second's option can be followed from the first's centre."""
        is_centre = self._cost_to_centre == 0
        tails = [self.cluster_of[option.states[is_centre[option.states]]] for option in self.options]
        heads = np.repeat(np.arange(len(tails), dtype=np.int32), [len(tail) for tail in tails])
        return np.concatenate(tails), heads

    def _missing_edges(self) -> Indices:
        """The edges between neighbouring clusters that no option joins."""
        graph, count = self.solver.graph, np.int64(len(self.options))
        left, entered = self.cluster_of[graph.sources], self.cluster_of[graph.targets]
        crossing = np.flatnonzero(left != entered).astype(np.int32)
        pairs = left[crossing] * count + entered[crossing]
        tails, heads = self._links()
        return crossing[find_sorted(np.sort(tails * count + heads), pairs) < 0]

    def _disconnecting(self, missing: Indices, core: Bools) -> Indices:
        """The missing edges that no chain of options makes up for."""
        from scipy.sparse import csr_array
        from scipy.sparse.csgraph import connected_components, dijkstra

        count, in_core = len(self.options), core[self.centres]
        tails, heads = self._links()
        backwards = csr_array((np.ones(len(tails)), (heads, tails)), shape=(count, count))
        _, part = connected_components(backwards, connection="strong")
        stranded = np.isinf(dijkstra(backwards, indices=np.flatnonzero(in_core), min_only=True))
        graph = self.solver.graph
        tails, heads = self.cluster_of[graph.sources[missing]], self.cluster_of[graph.targets[missing]]
        return missing[np.where(core[graph.sources[missing]], part[tails] != part[heads], stranded[tails])]

    def _split_at(self, missing: Iterable[int]) -> None:
        """Put a new centre at one end of each edge, at most one in a cluster. Both ends are never centres already,
        since a region holds every state that is one step from its centre."""
        graph, before = self.solver.graph, self.cluster_of.copy()
        split: set[int] = set()
        for edge in missing:
            ends = (graph.sources[edge], graph.targets[edge])
            state = max(ends, key=self._cost_to_centre.__getitem__)
            if self._cost_to_centre[state] > 0 and split.isdisjoint(before[end] for end in ends):
                split.update(before[end] for end in ends)
                self._add(state)


def betweenness(graph: Graph, costs: Floats, members: Bools) -> Floats:
    """An estimate: each round picks some roots, and counts the cheapest paths to them through each state."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    count, candidates = len(members), np.flatnonzero(members)
    backwards = csr_array((costs, graph.sources, graph.first), shape=(count, count))
    random, total = np.random.default_rng(0), np.zeros(count)
    for _ in range(ROUNDS):
        roots = random.choice(candidates, 1 + len(candidates) // STATES_FOR_EACH_ROOT, replace=False)
        distances, parents, _ = dijkstra(backwards, indices=roots, min_only=True, return_predecessors=True)
        total += np.log(_count_paths(np.argsort(-distances).astype(np.int32), parents))
    return total


def lookahead_costs(mdp: Mdp, graph: Graph) -> Floats:
    """The costs of the edges, each with that of the step after it, so that paths keep clear of costly states."""
    expense = np.bincount(mdp.owners, -mdp.rewards, mdp.state_count) / np.maximum(1, np.diff(mdp.first_choice))
    return graph.costs * (1 - mdp.transitions @ expense / mdp.rewards)[graph.choices]


@kernel
def _count_paths(farthest_first: Indices, parents: Indices) -> Floats:
    paths = np.ones(len(parents))
    for state in farthest_first:
        if parents[state] >= 0:
            paths[parents[state]] += paths[state]
    return paths

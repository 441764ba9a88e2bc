"""Fluid communities of one graph, scored by networkx."""

from collections.abc import Iterable
from typing import Any

import networkx as nx
import numpy as np

import mdplang
from benchmarks.contenders import Clock
from benchmarks.processes import SPECS
from mdplang.abstraction.clusters import fluid_communities, transition_graph


def ours(clock: Clock, size: int, count: int) -> float:
    graph = _graph(size)
    for _ in clock:
        with clock:
            communities = fluid_communities(graph, count, seed=0)
    return _modularity(graph, (np.flatnonzero(communities == each).tolist() for each in np.unique(communities)))


def networkx(clock: Clock, size: int, count: int) -> float:
    graph = _graph(size)
    network = nx.from_scipy_sparse_array(graph)
    for _ in clock:
        with clock:
            communities = list(nx.community.asyn_fluidc(network, count, seed=0))
    left_out = set(network).difference(*communities)
    return _modularity(graph, [*communities, *([node] for node in left_out)])


def _graph(size: int) -> Any:
    return transition_graph(mdplang.load(SPECS / "open.mdp", n=size).mdp)


def _modularity(graph: Any, communities: Iterable[Iterable[int]]) -> float:
    return nx.community.modularity(nx.from_scipy_sparse_array(graph), list(map(set, communities)), weight=None)

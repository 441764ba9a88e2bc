"""Graph analysis against networkx and against trying every policy."""

from itertools import product

import networkx as nx
import numpy as np
import pytest

from mdplang.mdp import graph
from tests.models import mdp_from_dict


@pytest.fixture(params=range(150))
def case(request):
    rng = np.random.default_rng(request.param)
    size = int(rng.integers(1, 7))

    def choice():
        successors = rng.choice(size, min(size, rng.choice([1, 1, 2, 3])), replace=False)
        return 0, dict.fromkeys(successors.tolist(), 1 / len(successors))

    mdp = mdp_from_dict({s: {a: choice() for a in range(rng.choice([0, 1, 2, 2, 3]))} for s in range(size)})
    return mdp, rng.random(mdp.choice_count) < 0.85, rng.random(size) < 0.3


def digraph(mdp, choices):
    result = nx.empty_graph(mdp.state_count, nx.DiGraph)
    result.add_edges_from((mdp.owners[c], t) for c in choices for t in mdp.successors[mdp.outcomes_of(c)])
    return result


def policies(mdp, kept):
    return product(*filter(None, ([c for c in mdp.choices_of(s) if kept[c]] for s in range(mdp.state_count))))


def future(edges, state):
    return nx.descendants(edges, state) | {state}


def members(mask):
    return set(np.flatnonzero(mask).tolist())


def choices_among(mdp, kept, states):
    return {c for c in members(kept) if {mdp.owners[c], *mdp.successors[mdp.outcomes_of(c)]} <= states}


def test_searches_agree_with_networkx(case):
    mdp, kept, marked = case
    for mask, edges in ((kept, digraph(mdp, members(kept))), (None, digraph(mdp, range(mdp.choice_count)))):
        numbers = graph.components(mdp, mask)
        found = {frozenset(members(numbers == n)) for n in range(numbers.max() + 1)}
        assert found == set(map(frozenset, nx.strongly_connected_components(edges)))
        assert all(numbers[head] <= numbers[tail] for tail, head in edges.edges)
        assert members(graph.reachable(mdp, marked, mask)) == {t for s in members(marked) for t in future(edges, s)}
        layers = nx.bfs_layers(edges.reverse(), list(members(marked)))
        steps = {state: depth for depth, layer in enumerate(layers) for state in layer}
        assert graph.steps_to(mdp, marked, mask).tolist() == [steps.get(s, -1) for s in edges]


def test_end_components_are_the_recurrent_classes_of_all_policies(case):
    mdp, kept, _ = case
    recurrent = set()
    for policy in policies(mdp, kept):
        closed = set().union(*nx.attracting_components(digraph(mdp, policy)))
        recurrent |= {c for c in policy if mdp.owners[c] in closed}
    numbers, inside = graph.end_components(mdp, kept)
    assert members(inside) == recurrent
    edges = digraph(mdp, recurrent)
    expected = {frozenset(future(edges, mdp.owners[c])) for c in recurrent}
    assert {frozenset(members(numbers == n)) for n in range(numbers.max() + 1)} == expected


def test_sure_reaching_agrees_with_trying_every_policy(case):
    mdp, kept, targets = case
    winning = set()
    for policy in policies(mdp, kept & ~targets[mdp.owners]):
        edges = digraph(mdp, policy)
        winning |= {s for s in edges if all(future(edges, t) & members(targets) for t in future(edges, s))}
    states, choices = graph.almost_surely_reach(mdp, targets, kept)
    assert (members(states), members(choices)) == (winning, choices_among(mdp, kept, winning))


def test_recurrent_classes_are_the_states_that_all_their_futures_lead_back_to(case):
    mdp, kept, _ = case
    for policy in policies(mdp, kept):
        edges, chain = digraph(mdp, policy), mdp.restrict(np.isin(np.arange(mdp.choice_count), list(policy)))
        recurrent = {s for s in edges if not chain.terminal[s] and all(s in future(edges, t) for t in future(edges, s))}
        assert members(graph.recurrent_classes(chain) >= 0) == recurrent


def test_a_long_corridor_with_waiting_falls_into_single_states():
    size = 30_000
    walk = {s: {"wait": (0, {s: 1}), "walk": (0, {s - 1: 0.5, s + 1: 0.5})} for s in range(1, size)}
    mdp = mdp_from_dict({0: {}, **walk, size: {}})
    numbers, inside = graph.end_components(mdp)
    assert (numbers.max() + 1, inside.sum()) == (size - 1, size - 1)
    assert members(graph.almost_surely_reach(mdp, np.arange(size + 1) == size)[0]) == {size}

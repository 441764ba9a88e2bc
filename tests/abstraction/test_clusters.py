import networkx as nx
import numpy as np
import pytest
from pytest import approx

from mdplang.abstraction import average, cluster_by_fluid, minimize
from mdplang.abstraction.clusters import fluid_communities
from mdplang.mdp import Label
from tests.abstraction.examples import forest, slip_grid
from tests.models import mdp_from_dict


def test_forest_averages():
    small = average(forest(), np.array([0, 0, 1, 2, 2])).mdp
    wait = small.actions == small.action_names.index("wait")
    assert small.transitions.toarray()[wait] == approx(np.array([[0.55, 0.45, 0], [0.1, 0, 0.9], [0.1, 0, 0.9]]))
    assert small.rewards[wait] == approx([0, 0, 2])
    assert small.start == approx([1, 0, 0])


def test_blocks_split_by_actions_and_labels():
    both = {"a": (0, {5: 1}), "b": (0, {5: 1})}
    mdp = mdp_from_dict({0: both, 1: both, 2: {"a": (0, {5: 1})}, 3: both, 4: both, 5: {}})
    on_state = Label(np.arange(6) == 3)
    on_action = Label(np.zeros(6, bool), (mdp.owners == 4) & (mdp.actions == 1))
    quotient = average(mdp, np.zeros(6, np.int32), [on_state, on_action])
    assert quotient.block_of_state.tolist() == [0, 0, 1, 2, 3, 4]
    assert (quotient.labels[1].in_step[quotient.small_choice] == on_action.in_step).all()


def test_lifted_choices_keep_their_action():
    mdp = slip_grid(6, 35)
    quotient = cluster_by_fluid(mdp, (), 5)
    assert quotient.mdp.state_count == 6
    policy = np.where(quotient.mdp.terminal, -1, quotient.mdp.first_choice[:-1] + np.arange(6) % 4)
    lifted = quotient.lift_policy(policy)
    assert lifted[35] == -1
    assert (mdp.owners[lifted[:35]] == np.arange(35)).all()
    assert (mdp.actions[lifted[:35]] == quotient.block_of_state[:35] % 4).all()


def test_clusters_of_a_quotient_lift_to_the_full_model():
    mdp = slip_grid(9, 40)
    first = minimize(mdp)
    second = cluster_by_fluid(first.mdp, (), 3)
    policy = np.where(second.mdp.terminal, -1, second.mdp.first_choice[:-1]).astype(np.int32)
    assert (first.then(second).lift_policy(policy) == first.lift_policy(second.lift_policy(policy))).all()


def test_seed_decides_the_clusters():
    runs = [cluster_by_fluid(slip_grid(12, 0), (), 7, seed).block_of_state.tolist() for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_more_clusters_than_states():
    assert cluster_by_fluid(forest(), (), 50).block_of_state.tolist() == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("graph", "count"),
    [
        (nx.path_graph(5000), 2),
        (nx.star_graph(300), 9),
        (nx.empty_graph(40), 7),
        (nx.disjoint_union_all([nx.path_graph(size) for size in (200, 3, 1, 50)]), 6),
        (nx.disjoint_union_all([nx.path_graph(size) for size in (200, 3, 1, 50)]), 2),
    ],
)
def test_every_node_is_covered_and_no_community_is_empty(graph, count):
    assert set(fluid_communities(nx.to_scipy_sparse_array(graph), count)) == set(range(count))


@pytest.mark.parametrize(
    ("graph", "count"), [(nx.grid_2d_graph(30, 30), 12), (nx.planted_partition_graph(8, 30, 0.4, 0.01, seed=1), 8)]
)
def test_modularity_matches_networkx(graph, count):
    graph = nx.convert_node_labels_to_integers(graph)
    ours, theirs = [], []
    for seed in range(8):
        found = fluid_communities(nx.to_scipy_sparse_array(graph), count, seed)
        ours.append(nx.community.modularity(graph, [np.flatnonzero(found == c).tolist() for c in range(count)]))
        theirs.append(nx.community.modularity(graph, nx.community.asyn_fluidc(graph, count, seed=seed)))
    assert np.mean(ours) > np.mean(theirs) - 0.02

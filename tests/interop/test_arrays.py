"""`from_arrays`, in the layouts of pymdptoolbox and QuantEcon."""

import mdptoolbox.example
import mdptoolbox.mdp
import numpy as np
import pytest
from pytest import approx
from scipy.sparse import csr_array, csr_matrix

import mdplang

P, R = mdptoolbox.example.forest(5)
BY_SUCCESSOR = np.repeat(R.T[:, :, None], 5, axis=2)
STATES, ACTIONS = np.divmod(np.arange(10), 2)
LAYOUTS = {
    "dense": (P, R, {}),
    "lists": (P.tolist(), R.tolist(), {}),
    "sparse": ([csr_matrix(each) for each in P], R, {}),
    "rewards by successor": (P, BY_SUCCESSOR, {}),
    "sparse rewards": (tuple(map(csr_array, P)), [csr_matrix(each) for each in BY_SUCCESSOR], {}),
    "states first": (P.transpose(1, 0, 2), R, {}),
    "pairs": (csr_array(P[ACTIONS, STATES]), R[STATES, ACTIONS], {"s_indices": STATES, "a_indices": ACTIONS}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_toolboxs_values(layout):
    theirs = mdptoolbox.mdp.PolicyIteration(P, R, 0.9)
    theirs.run()
    transitions, rewards, options = LAYOUTS[layout]
    assert mdplang.from_arrays(transitions, rewards, discount=0.9, **options).solve().values == approx(theirs.V)


def test_labels_carry_requirements():
    model = mdplang.from_arrays(P, R, discount=0.9, labels={"old": [3, 4]}, actions=["wait", "cut"])
    solution = model.require("G !old").solve()
    theirs = mdptoolbox.mdp.PolicyIteration(P, np.where(np.outer(np.arange(5) == 2, [1, 0]), -1e6, R), 0.9)
    theirs.run()
    assert solution.value == approx(theirs.V[0])


def test_a_state_that_only_loops_for_nothing_is_terminal():
    assert mdplang.from_arrays([[[0.5, 0.5], [0, 1]]], [[-1], [0]]).solve().value == approx(-2)


def test_the_row_at_fault_is_named():
    wrong = P.copy()
    wrong[1, 3, 0] = 0.9
    with pytest.raises(mdplang.SpecError, match=r"(?s)(?=.*state 3)(?=.*action 1)(?=.*0\.9)"):
        mdplang.from_arrays(wrong, R, discount=0.9)


CUBE = np.random.default_rng(0).dirichlet(np.ones(3), (3, 3))
SQUARE = np.arange(9.0).reshape(3, 3) ** 2 % 7
EITHER_WAY = (CUBE + CUBE.transpose(1, 0, 2)) / 2


def toolbox_values(transitions, rewards):
    theirs = mdptoolbox.mdp.PolicyIteration(transitions, rewards, 0.9)
    theirs.run()
    return theirs.V


@pytest.mark.parametrize("form", [np.array, list, np.ndarray.tolist])
def test_the_order_of_a_cube_must_be_given(form):
    with pytest.raises(mdplang.SpecError, match=r"states_first=True .* QuantEcon"):
        mdplang.from_arrays(form(CUBE), SQUARE, 0.9)
    for states_first, by_action in ((False, CUBE), (True, CUBE.transpose(1, 0, 2))):
        model = mdplang.from_arrays(form(CUBE), SQUARE, 0.9, states_first=states_first)
        assert model.solve().values == approx(toolbox_values(by_action, SQUARE))


def test_quantecons_own_example_has_its_published_values():
    Q, rewards = [[(0.5, 0.5), (0, 1)], [(0, 1), (0.5, 0.5)]], [[5, 10], [-1, -np.inf]]
    assert mdplang.from_arrays(Q, rewards, 0.95).solve().values == approx([-60 / 7, -20])


@pytest.mark.parametrize(
    ("transitions", "rewards", "options"),
    [
        (EITHER_WAY, CUBE, {}),
        (EITHER_WAY, SQUARE, {"costs": {"fuel": CUBE}}),
        (CUBE * np.tri(3)[:, :, None], SQUARE, {"available": np.tri(3)}),
        (CUBE * np.tri(3)[:, :, None], np.where(np.tri(3), SQUARE, -np.inf), {}),
    ],
)
def test_so_must_the_order_of_what_goes_with_it(transitions, rewards, options):
    with pytest.raises(mdplang.SpecError, match="states_first"):
        mdplang.from_arrays(transitions, rewards, 0.9, **options)
    assert mdplang.from_arrays(transitions, rewards, 0.9, **options, states_first=True).solve().status == "optimal"


def test_a_cube_that_reads_the_same_either_way_needs_no_order():
    assert mdplang.from_arrays(EITHER_WAY, SQUARE, 0.9).solve().values == approx(toolbox_values(EITHER_WAY, SQUARE))
    with pytest.raises(mdplang.SpecError, match="R has shape"):
        mdplang.from_arrays(CUBE, [1, 2], 0.9)


def test_our_own_arrays_need_no_order():
    model = mdplang.loads("discount 0.9\ngrid 2 x 2\nslip 0.2\nstart at (0, 0)\nreward x + 2 * y when do(left)")
    assert model.R.shape == (4, 4)
    assert mdplang.from_arrays(model.P, model.R, 0.9).solve().values == approx(model.solve().values)


def test_rewards_that_fit_pairs_in_two_ways_are_refused():
    with pytest.raises(mdplang.SpecError, match="expected amount of each pair"):
        mdplang.from_arrays(CUBE[0], SQUARE, 0.9, s_indices=[0, 1, 2], a_indices=[2, 1, 0])


@pytest.mark.parametrize("index", [-1, 3, 2**32 + 1])
def test_a_sparse_index_outside_the_matrix_is_refused(index):
    matrix = csr_array((np.array([0.5, 0.5, 1, 1]), np.array([0, index, 2, 0]), np.array([0, 2, 3, 4])), shape=(3, 3))
    with pytest.raises(mdplang.SpecError, match="damaged sparse matrix"):
        mdplang.from_arrays([matrix], np.ones((3, 1)), discount=0.9)


def test_a_complex_sparse_matrix_is_refused():
    with pytest.raises(mdplang.SpecError, match="complex"):
        mdplang.from_arrays([csr_array(np.eye(3) + 1j)], np.ones((3, 1)), discount=0.9)

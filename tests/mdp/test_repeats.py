from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.mdp.repeats import without_repeats
from tests.models import mdp_from_dict

PAIR = """
grid 3 x 1
moves up, down, left, right, stay
slip 0.25 in place
discount 0.5
var place[0..1]: cell = [(0, 0), (2, 0)]
action go(way[0..1]: direction) { for r in 0..1 { place[r] = moved(place[r], way[r]) } }
reward column(place[0]) - column(place[1])
"""


def distinct_choices(mdp):
    def described(choice):
        outcomes = mdp.outcomes_of(choice)
        paid = (amounts[choice] for amounts in mdp.accounts.values())
        return (*mdp.successors[outcomes], *mdp.probabilities[outcomes], *paid)

    return [set(map(described, mdp.choices_of(state))) for state in range(mdp.state_count)]


@pytest.mark.parametrize("seed", range(5))
def test_only_exact_repeats_are_dropped(seed):
    rng = np.random.default_rng(seed)
    outcomes = [{0: 0.5, 1: 0.5}, {0: 0.5 - 1e-16, 1: 0.5 + 1e-16}, {0: 0.5, 2: 0.5}, {1: 1.0}]
    mdp = mdp_from_dict(
        {state: {n: (rng.integers(2), outcomes[rng.integers(4)]) for n in range(60)} for state in range(3)}
    )
    mdp = replace(mdp, costs={"fuel": 1.0 * (rng.random(mdp.choice_count) < 0.1)})
    smaller = without_repeats(mdp)
    assert smaller.choice_count < mdp.choice_count
    assert distinct_choices(smaller) == distinct_choices(mdp)


def test_a_formula_can_ask_for_an_action_that_repeats_another():
    solution = mdplang.loads(PAIR + "require still: G do(go([stay, stay]))").solve()
    assert (solution.status, solution.value) == ("optimal", approx(-4))


def test_repeats_stay_available_to_users():
    model = mdplang.loads(PAIR + "require apart: G place[0] != place[1]\npolicy rest: go([stay, stay])")
    assert model.solve().policies["rest"].value == approx(-4)
    assert model.evaluate(lambda state: "go([down,stay])").value == approx(-4)

"""One state for each orbit of interchangeable members, against the listed states."""

from itertools import product
from math import comb

import pytest
from pytest import approx

import mdplang
from mdplang.engines.quotients import SymmetricEngine
from mdplang.symbolic import SymbolicModel
from mdplang.symbolic.observation import Observation
from mdplang.symbolic.symmetry import find_symmetry
from tests.engines.comparing import assert_agrees, assert_earns_its_value, wishes

PUMPS = """
param n = 4
type pump = 1..n
discount 0.8
var grit[pump]: 0..2 = 0
action wait { }
action flush(p: pump) when grit[p] > 0 { grit[p] = 0; reward -0.7 }
every step { for p in pump { if chance(0.2) { grit[p] = min(grit[p] + 1, 2) } } }
reward sum(grit[p] < 2 for p in pump)
"""
# Each change, and the sizes of the classes that it leaves
CHANGES = [
    ("", "", [4]),
    ("chance(0.2)", "chance(if p == 2 then 0.2000001 else 0.2)", [3]),
    ("chance(0.2)", "chance(if p <= 2 then 0.1 else 0.3)", [2, 2]),
    ("chance(0.2)", "chance(0.1 * p)", []),
    ("reward -0.7", "reward -0.7 - (p == 4) / 10", [3]),
    ("when grit[p] > 0", "when grit[p] > 0 and p > 1", [3]),
    ("grit[p] = 0;", "grit[p] = 0; grit[p % n + 1] = 0;", []),
    ("if chance(0.2)", "if chance(0.1 + sum(old(grit[q]) for q in pump) / 20)", [4]),
    ("if chance(0.2)", "if chance(0.1 + sum(grit[q] for q in pump) / 20)", []),
    ("action wait", "start { grit[3] = 2 }\naction wait", [4]),
    ("action wait", "terminal when grit[1] == 2 and grit[2] == 2\naction wait", [2, 2]),
    ("action wait", "require F[0,3] grit[1] == 2 with probability <= 0.05\naction wait", [3]),
    ("action wait", "require G[0,3] not do(flush(2))\naction wait", [3]),
    ("action wait", "policy first: if grit[1] > 0 then flush(1) else wait\naction wait", [3]),
]


@pytest.mark.parametrize(("change", "seed"), list(product(range(len(CHANGES)), range(2))))
def test_nearly_symmetric_specs_agree_with_the_listed_states(change, seed, tmp_path):
    old, new, sizes = CHANGES[change]
    atoms = ["any(grit[p] == 2 for p in pump)", "sum(grit[p] for p in pump) < 3", "do(wait)"]
    text = PUMPS.replace(old, new) + wishes(change, atoms) * seed
    model = mdplang.loads(text)
    symmetry = find_symmetry(observation := Observation(SymbolicModel(model.program)))
    assert [len(each.slots) for each in symmetry.classes] == sizes
    if sizes:
        model._engines["auto"] = SymmetricEngine(observation, symmetry)
        assert_agrees(model.solve(), text, tmp_path)


def test_many_like_pumps_cost_few_states_and_the_policy_names_real_ones():
    solution = mdplang.loads(PUMPS, n=20).solve()
    assert (solution.engine, solution.state_count) == ("symmetry", 3**20)
    assert len(solution.policy.table.states) == comb(22, 2)
    assert solution.policy.episode().act({"grit": [2 * (pump == 13) for pump in range(1, 21)]}) == "flush(13)"
    assert_earns_its_value(solution, 40)


def test_pumps_that_are_left_alone_earn_as_much_each():
    text = PUMPS.replace("when grit[p] > 0", "when false")
    assert mdplang.loads(text, n=25).solve().value == approx(25 * mdplang.loads(text, n=1).solve().value)

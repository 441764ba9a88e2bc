"""The decision diagram of a guard, against running the guard on every combination."""

from collections import Counter
from math import comb

import pytest

import mdplang
from mdplang.limits import limits_moved
from mdplang.policy.allowed import Diagram
from mdplang.policy.uniform import RandomPolicy
from tests.cli.running import mdplang as run
from tests.cli.workspace import save, scratch  # noqa: F401

SMALL = """
horizon 1
param w = [0.1, 0.2, 0.3, 1 / 3]
var n: 0..3 = 0
var open[0..3]: bool = [true, false, true, true]
action rest when n > 1 {}
action pick(on[0..2]: bool, k[0..1]: -1..2) when GUARD {}
"""
GUARDS = [
    "sum(on[i] for i in 0..2) <= n",
    "sum(w[i] * on[i] for i in 0..2) <= 0.1 * n and k[0] != k[1]",
    "all(on[i] -> open[i] for i in 0..2) and k[0] * k[1] - n < 0",
    "k[0] >= 0 and open[k[0]] and w[k[0] + 1] * 3 >= n - 1",
    "k[1] != 0 and n / k[1] > 1 or not any(on[i] for i in 0..2)",
    "(if on[0] then k[0] else -k[1]) == n - 1 or max(k[0], k[1], n) % 2 == on[2]",
    "sqrt(abs(k[0]) + n) > 1.5 and k[1] ** 2 + on[1] == 1",
    "k[0] >= 0 and on[k[0]] and sum(on[i] for i in 0..2 if open[i]) - sum(k[i] for i in 0..1) >= n",
]
NETWORK = """
param most = 2
type machine = 1..40
horizon 4
var up[machine]: bool = true
action fix(chosen[machine]: bool) when sum(chosen[m] for m in machine) <= most {
  for m in machine { up[m] = chosen[m] or (up[m] and chance(0.9)) }
  reward sum(chosen[m] for m in machine)
}
policy ends: fix([m == 1 or m == 40 for m in machine])
"""


@pytest.mark.parametrize("guard", GUARDS)
def test_counts_members_neighbours_and_masks(guard):
    model = mdplang.loads(SMALL.replace("GUARD", guard))
    actions = model.program.actions
    family, diagram = actions.families[1], Diagram(model.program, actions.families[1])
    for n in range(4):
        row = [n, 1, 0, 1, 1]
        try:
            allowed = [list(actions[each].arguments) for each in model.dynamics.available(row) if each]
        except mdplang.SpecError as error:
            assert "no action is available" in str(error)
            allowed = []
        assert [diagram.nth(row, each) for each in range(diagram.count(row))] == allowed
        for wanted in map(family.slots_of, range(0, family.combinations, 7)):
            keys = [[(abs(a - b), a) for a, b in zip(each, wanted, strict=True)] for each in allowed]
            assert diagram.nearest(row, wanted) == (allowed[keys.index(min(keys))] if allowed else None)
        values = [(slot, value) for slot, domain in enumerate(family.domains) for value in domain.stored]
        mask = diagram.possible_values(row) or [False] * len(values)
        assert all(mask[values.index(pair)] for each in allowed for pair in enumerate(each))


@pytest.mark.parametrize("most", [2, 6])
def test_a_trillion_combinations_are_simulated_with_any_policy(most):
    model = mdplang.loads(NETWORK, most=most)
    assert model.simulate("ends", 3).value.mean == 8
    assert model.simulate(lambda state: f"fix({[m == 7 for m in range(40)]})", 3).value.mean == 4
    assert model.policies["ends"].episode().act({}).arguments == {"chosen": (True, *[False] * 38, True)}
    sizes = [comb(40, size) for size in range(most + 1)]
    expected = 4 * sum(size * count for size, count in enumerate(sizes)) / sum(sizes)
    low, high = model.simulate("random", 150).value.interval
    assert abs((low + high) / 2 - expected) < high - low < 0.5
    chosen = Counter(
        each
        for seed in range(5)
        for action in model.trace("random", seed).actions
        for each, word in enumerate(action[5:-2].split(","))
        if word == "true"
    )
    assert max(chosen.values()) < 10 and min(chosen) < 8 < 32 < max(chosen)


def test_another_action_may_last_beside_them():
    model = mdplang.loads(NETWORK + "action audit takes 3 { reward 100 }\npolicy slow: audit", most=6)
    episode, env = RandomPolicy(model.program).episode(0), model.to_gymnasium(strict=True)
    assert model.simulate("slow", 2).value.mean == 100
    env.reset()
    assert [env.step(action)[1] for action in ("audit", model.policies["ends"].episode().act({}), "audit")] == [
        0,
        0,
        100,
    ]
    assert env.step(episode.act(env.state))[1] <= 6


def test_only_listing_them_meets_a_limit():
    spec = save("network.mdp", NETWORK.replace("most = 2", "most = 6"))
    checked, compiled = run("check", spec), run("compile", spec)
    assert (checked.code, compiled.code, run("simulate", spec, "--policy", "random").code) == (0, 3, 0)
    assert "more than 100,000 actions" in checked.err and "more than 100,000 actions" in compiled.err


def test_more_combinations_than_a_number_holds_are_refused_whatever_the_limits():
    with limits_moved(combinations=2**80), pytest.raises(mdplang.LimitError, match="combinations"):
        mdplang.loads(NETWORK.replace("1..40", "1..70"))


def test_a_guard_with_too_many_cases_is_refused():
    model = mdplang.loads(NETWORK, most=6)
    with limits_moved(residuals=50), pytest.raises(mdplang.LimitError, match="the guard of `fix`"):
        model.simulate("random", 2)

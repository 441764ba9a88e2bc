"""The method for large models, on ones that are small enough to try every policy in fractions."""

from fractions import Fraction
from itertools import pairwise

import networkx as nx
import numpy as np
import pytest

import mdplang
from mdplang.checker.bellman import BellmanBound
from mdplang.mdp import graph
from mdplang.mdp.digraph import Digraph
from mdplang.solve import driver, topological
from mdplang.solve.structure import Structure
from tests.models import mdp_from_dict
from tests.solve.reference import as_mdp, best_values, edges_of, plan_of, plans, random_table, solve_linear


def worths(table, plan, final, endless):
    """Of a plan that pays nothing on the way."""
    edges = edges_of(table, plan)
    can_end = {state for end in table if not table[end] for state in nx.ancestors(edges, end)}
    rows = []
    for state in table:
        outcomes = table[state][plan[state]][1] if state in can_end else {}
        worth = 0 if state in can_end else endless if table[state] else final[state]
        rows.append([(other == state) - outcomes.get(other, 0) for other in table] + [worth])
    return solve_linear(rows)


def assert_between(lower, middle, best, upper):
    for low, own, most, high in zip(lower.values, middle, best, upper.values, strict=True):
        assert Fraction(low) <= own <= most <= Fraction(high)
        assert high - low <= 1e-6 * max(abs(most), 1)


@pytest.mark.parametrize(("sign", "endless"), [(1, 0), (-1, 0), (1, 1), (-1, -1)])
def test_probabilities_are_bounded_and_0_and_1_are_exact(sign, endless):
    solved = 0
    for seed in range(150):
        table, marks = random_table(seed, "none")
        final = [sign * (mark > 0) for mark in marks]
        mdp = as_mdp(table)
        found = next(topological.attempts(Structure(mdp), np.array(final, float) * mdp.terminal, 1e-6, endless), None)
        if found:
            best = np.max([worths(table, plan, final, endless) for plan in plans(table)], axis=0)
            assert_between(found[0], worths(table, plan_of(mdp, found[0].policy), final, endless), best, found[1])
            assert not (best == endless).all() or (found[0].values == found[1].values).all()
            solved += 1
    assert solved > 100


@pytest.mark.parametrize("discount", [1, Fraction(9, 10)])
@pytest.mark.parametrize("kind", ["costs", "free", "mixed", "wide"])
def test_totals_are_bounded(kind, discount):
    solved = 0
    for seed in range(100):
        table, final = random_table(seed, kind)
        mdp = as_mdp(table, discount)
        with np.errstate(all="ignore"):
            found = next(topological.attempts(Structure(mdp), np.array(final, float) * mdp.terminal, 1e-6), None)
        if found:
            best = best_values(table, final, discount)
            assert all(
                Fraction(low) <= most <= Fraction(high)
                for low, most, high in zip(found[0].values, best, found[1].values, strict=True)
            )
            solved += 1
    assert solved > 25


def test_a_slow_walk_is_solved_by_extrapolation():
    """Each half is a component, which plain sweeps would take 20,000 rounds to settle."""
    size = 40
    table = {0: {}} | {
        state: {0: (-1, {state - 1: 0.5, state + (state % size > 0): 0.5})} for state in range(1, 3 * size + 1)
    }
    lower, upper = next(topological.attempts(Structure(mdp_from_dict(table)), np.zeros(len(table)), 1e-6))
    assert lower.values[-1] <= -3 * size * (size + 1) <= upper.values[-1] <= lower.values[-1] * (1 - 1e-6)


def test_a_bound_must_allow_for_the_runs_that_never_end():
    mdp = mdp_from_dict({0: {0: (0, {1: 1}), 1: (0, {2: 1})}, 1: {0: (0, {0: 1})}, 2: {}})
    circling, leaving = np.array([0, 2, -1], np.int32), np.array([1, 2, -1], np.int32)
    assert not BellmanBound(mdp, np.full(3, -1.0), endless=0).holds
    assert BellmanBound(mdp, np.array([0, 0, -1.0]), endless=0).holds
    assert not BellmanBound(mdp, np.ones(3), circling, endless=0).holds
    assert BellmanBound(mdp, np.ones(3), leaving, endless=0).holds
    assert BellmanBound(mdp, np.array([0, 0, 1.0]), circling, endless=0).holds
    assert not BellmanBound(mdp_from_dict({0: {0: (-1, {1: 1})}, 1: {}}), np.zeros(2), endless=0).holds  # it pays


def test_lingering_finds_an_end_component_if_there_is_one():
    for seed in range(300):
        mdp, rng = as_mdp(random_table(seed, "none", most_states=9)[0]), np.random.default_rng(seed)
        targets, kept = mdp.terminal | (rng.random(mdp.state_count) < 0.2), rng.random(mdp.choice_count) < 0.8
        expected = graph.end_components(mdp, kept & ~targets[mdp.owners])[1].any()
        assert graph.lingering(mdp, targets, kept).any() == expected
        graph.condensation(mdp)  # which it uses once that is known
        assert graph.lingering(mdp, targets, kept).any() == expected


def test_components_come_after_their_successors():
    for seed in range(200):
        table = random_table(seed, "none", most_states=12)[0]
        edges = nx.DiGraph([(s, t) for s in table for _, outcomes in table[s].values() for t in outcomes])
        edges.add_nodes_from(table)
        numbers, (first, order) = Digraph.of(as_mdp(table)).condensation()
        found = [frozenset(order[begin:end].tolist()) for begin, end in pairwise(first)]
        assert sorted(found, key=min) == sorted(map(frozenset, nx.strongly_connected_components(edges)), key=min)
        assert all(state in found[numbers[state]] for state in table)
        assert all(numbers[tail] >= numbers[head] for tail, head in edges.edges)


TRAP = """
var at: {ledge, trap, pit, home} = ledge
action stray when at == ledge { at = draw(home: 0.5, trap: else) }
action jump when at == ledge { at = draw(home: 0.5, pit: else) }
action wait when at == trap { }
terminal when at in {pit, home}
require safe: F(at == home) with max probability
"""


def test_a_policy_that_ends_is_still_preferred(monkeypatch):
    monkeypatch.setattr(driver, "LARGE", 0)
    solution = mdplang.loads(TRAP).solve()
    assert solution.requirements["safe"].probability == pytest.approx(0.5)
    assert solution.policy.episode().act({"at": "ledge"}) == "jump"


@pytest.mark.parametrize("formula", ["F s == 1", "G s != 2", "s != 2 U s == 1"])
@pytest.mark.parametrize("chance", [1e-11, 1e-18])
def test_a_tiny_best_probability_keeps_its_digits(monkeypatch, formula, chance):
    monkeypatch.setattr(driver, "LARGE", 0)
    solution = mdplang.loads(f"""
        var s: 0..2 = 0
        terminal when s > 0
        action safe {{ s = 2 }}
        action risk {{ s = draw(1: {chance}, 2: else) }}
        require rare: {formula} with max probability
    """).solve()
    assert solution.status == "optimal"
    assert solution.requirements["rare"].probability == pytest.approx(chance, rel=1e-6, abs=0)

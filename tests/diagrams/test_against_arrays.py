"""Every operation on decision diagrams, against the same on dense arrays."""

import operator
from itertools import product

import numpy as np
import pytest

import mdplang
from mdplang.diagrams import PRIME, Manager, Semiring, manager
from mdplang.limits import limits_moved

LEVELS = [1, 4, 5, 9, 12, 13]
POINTS = np.array(list(product((0, 1), repeat=len(LEVELS))))
SHAPE = (2,) * len(LEVELS)


def dense(diagram):
    """By following each point from the root, without any kernel."""
    frozen = diagram.frozen
    nodes = np.full(len(POINTS), len(frozen.levels) - 1)
    for place, level in enumerate(LEVELS):
        children = np.where(POINTS[:, place], frozen.highs[nodes], frozen.lows[nodes])
        nodes = np.where(frozen.levels[nodes] == level, children, nodes)
    assert frozen.is_leaf[nodes].all()
    return frozen.values[nodes].reshape(SHAPE)


def random_pair(own, rng, values=(0, 1, -2, 0.5, 3)):
    """It ignores some of the variables."""
    array = np.broadcast_to(rng.choice(values, rng.integers(1, 3, len(LEVELS))), SHAPE).astype(float)
    return own.table(LEVELS, array.ravel()), array


@pytest.fixture(params=range(12))
def rng(request, monkeypatch):
    if request.param % 2:  # so that nodes are collected, and tables grow, all the time
        monkeypatch.setattr(manager, "_LEAST_COLLECTED", 8)
        monkeypatch.setattr(manager, "_FIRST_ROOM", 16)
    return np.random.default_rng(request.param)


def test_pointwise_operations(rng):
    own = Manager(20)
    for _ in range(10):
        (f, a), (g, b), (s, c), (t, d) = (random_pair(own, rng, *each) for each in [(), (), [(0, 1)], [(0, 1)]])
        pairs = [(each(f, g), each(a, b)) for each in (operator.add, operator.sub, operator.mul, operator.lt)]
        pairs += [(f.maximum(g), np.maximum(a, b)), (f.minimum(g), np.minimum(a, b)), (f.equals(g), a == b)]
        pairs += [(s & t, c * d), (s | t, np.maximum(c, d)), (~s, 1 - c), (s.choose(f, g), np.where(c, a, b))]
        pairs += [(abs(f), abs(a)), (f.mapped(np.square), a * a), (f.without(s), a * (1 - c))]
        for diagram, array in pairs:
            assert np.array_equal(dense(diagram), array)
            assert diagram is own.table(LEVELS, np.ravel(array) + 0.0)


def test_sums_of_products_in_each_semiring(rng):
    own = Manager(20)
    for _ in range(10):
        axes = tuple(np.flatnonzero(rng.random(len(LEVELS)) < 0.5))
        levels = [LEVELS[each] for each in axes]
        (f, a), (g, b), (s, c), (t, d) = (random_pair(own, rng, *each) for each in [(), (), [(0, 1)], [(0, 1)]])
        (p, m), (q, n) = (random_pair(own, rng, [0, 1, PRIME - 1, PRIME // 3, 12345678901234]) for _ in range(2))
        whole = m.astype(np.int64).astype(object) * n.astype(np.int64).astype(object)
        for diagram, array in [
            (f.sum_product(g, levels, Semiring.REALS), (a * b).sum(axes, keepdims=True)),
            (s.exists(levels, within=t), (c * d).max(axes, keepdims=True)),
            (s.sum_product(f, levels, Semiring.MAXIMUM), np.where(c, a, -np.inf).max(axes, keepdims=True)),
            (p.sum_product(q, levels, Semiring.FIELD), whole.sum(axes, keepdims=True) % PRIME),
        ]:
            assert (dense(diagram) == array).all()


def test_counting_and_composing(rng):
    own = Manager(20)
    (f, a), (s, c) = random_pair(own, rng), random_pair(own, rng, (0, 1))
    assert f.frozen.counts(LEVELS) == dict(zip(*np.unique(a, return_counts=True), strict=True))
    assert np.array_equal(dense(f.composed({LEVELS[2]: s})), np.where(c, a[:, :, 1:], a[:, :, :1]))


def test_rounding_up_never_lowers_a_leaf(rng):
    f, a = random_pair(Manager(20), rng, rng.normal(size=20) * 10.0 ** rng.integers(-200, 200, 20))
    rounded = dense(f.rounded_up(30))
    assert ((a <= rounded) & (rounded - a <= abs(a) * 2.0**-28)).all()


def test_the_limit_on_nodes_leaves_the_manager_sound():
    own = Manager(40)
    kept = own.variable(0) + own.variable(1)
    with limits_moved(diagram_nodes=20_000), pytest.raises(mdplang.LimitError, match="mdplang plan"):
        sum((own.variable(level) * 2.0**level for level in range(20)), own.zero)
    assert kept.leaves.tolist() == [0, 1, 2]

"""Graphs written as adjacency lists, sparse rows or pairs, against the same in plain Python."""

import random

import numpy as np
import pytest

import mdplang

NODES = ["a", "b", "c", "d"]
HEAD = "type node = {a, b, c, d}; var at: node = a; horizon 3; param prize = {a: 1, b: 2, c: 4, d: 8}\n"
PRIZE = dict(zip(NODES, (1, 2, 4, 8), strict=True))


def graph(seed):
    chooser = random.Random(seed)
    counts = [chooser.randint(1, 3), *chooser.sample(range(3), 3)]
    return {node: chooser.sample(NODES, count) for node, count in zip(NODES, counts, strict=True)}


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("guard", ["to in link[at]", "(at, to) in edges"])
def test_moves_and_sums_follow_the_edges(seed, guard):
    link = graph(seed)

    def best(at, steps):
        paid = sum(PRIZE[each] for each in link[at])
        return paid + max(best(to, steps - 1) for to in (at, *link[at])) if steps else 0

    text = f"""param link = [0]; param edges = [0]
        action go(to: node) when to == at or {guard} {{ for n in link[at] {{ reward prize[n] }}; at = to }}"""
    edges = [(node, to) for node in NODES for to in link[node]]
    assert mdplang.loads(HEAD + text, link=link, edges=edges).solve().value == pytest.approx(best("a", 3))


@pytest.mark.parametrize("seed", range(5))
def test_a_sparse_row_gives_no_weight_to_what_it_leaves_out(seed):
    rows = {node: {to: PRIZE[to] + seed for to in link or [node]} for node, link in graph(seed).items()}
    matrix = np.array([[row.get(to, 0) / sum(row.values()) for to in NODES] for row in rows.values()])
    expected = sum(np.linalg.matrix_power(matrix, step)[0] @ [*PRIZE.values()] for step in range(3))
    text = "param rows = [0]; every step { at = weighted(rows[at]) }; reward prize[at]"
    assert mdplang.loads(HEAD + text, rows=rows).solve().value == pytest.approx(expected)


def test_a_loop_takes_several_counters_and_filters():
    text = "every step { for m in node if m != at for n in node if n != m { reward prize[m] * prize[n] } }"
    expected = sum(PRIZE[m] * PRIZE[n] for m in NODES[1:] for n in NODES if n != m)
    assert mdplang.loads(HEAD + text).solve().value == pytest.approx(3 * expected)

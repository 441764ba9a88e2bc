"""Monitors against the definitions, and their sizes."""

import pickle
from functools import reduce
from itertools import product
from operator import or_
from random import Random

import pytest

import mdplang
from mdplang.language.progression.acceptance import accepts
from mdplang.logic import Monitor
from tests.logic.textbook import holds, random_formula, show

ATOMS = ["a", "b", "c"]
COINS = "var a: bool = false; var b: bool = false; var c: bool = false\nevery step { a = chance(0.5); b = chance(0.5) }"


def monitor_of(text, endless=False):
    model = mdplang.loads(f"{COINS}\nhorizon 500\nmeasure it: {text}")
    return model, Monitor(model.program.measures[0].subject, "it", endless=endless)


@pytest.mark.parametrize("seed", range(150))
def test_a_monitor_judges_as_the_textbook_does(seed):
    random = Random(seed)
    formula = random_formula(random, ATOMS, 4)
    model, monitor = monitor_of(show(formula))
    watcher = type(model.dynamics)(model.program, [atom.condition for atom in monitor.atoms])
    for _ in range(30):
        rows = [[random.random() < 0.5 for _ in ATOMS] for _ in range(random.randint(1, 9))]
        wanted = holds(formula, [{atom for atom, true in zip(ATOMS, row, strict=True) if true} for row in rows])
        state = 0
        for time, row in enumerate(rows[:-1]):
            state = monitor.step(state, watcher.watch(row), time)
            assert monitor.verdict(state) in (None, wanted)
        assert monitor.at_rest(state, watcher.watch(rows[-1]), len(rows) - 1) == wanted


def judge_endless_runs(seed):
    random = Random(seed)
    formula = random_formula(random, ATOMS, random.choice([3, 4, 5]), bounded=0.2)
    model, monitor = monitor_of(show(formula), endless=True)
    watcher = type(model.dynamics)(model.program, [atom.condition for atom in monitor.atoms])
    for _ in range(25):
        bias = random.choice([0.2, 0.5, 0.8])
        rows = [[random.random() < bias for _ in ATOMS] for _ in range(random.randint(1, 8))]
        period = random.randint(1, len(rows))
        trace = [{atom for atom, true in zip(ATOMS, row, strict=True) if true} for row in rows]
        state, position, time, seen, marks = 0, 0, 0, {}, []
        while (key := (state, position, min(time, 10))) not in seen:
            seen[key], truths = time, watcher.watch(rows[position])
            marks.append(monitor.marks(state, truths, time))
            state, time = monitor.step(state, truths, time), time + 1
            position += 1 - period * (position + 1 == len(rows))
        recurring = reduce(or_, marks[seen[key] :])
        assert accepts(monitor.condition, recurring) == holds(formula, trace, period=period), (show(formula), trace)


@pytest.mark.parametrize("first", range(0, 300, 50))
def test_a_monitor_judges_endless_runs_as_the_textbook_does(first):
    for seed in range(first, first + 50):
        judge_endless_runs(seed)


def test_a_patrol_needs_one_state_however_many_its_goals():
    _, monitor = monitor_of("(G F a) and (G F b) and (F G c)", endless=True)
    assert {monitor.step(0, truths, 0) for truths in product([False, True], repeat=3)} == {0}


def test_a_copy_of_a_monitor_goes_on_by_itself():
    _, monitor = monitor_of("G(a -> F(b and X c))", endless=True)
    copied = pickle.loads(pickle.dumps(monitor))
    state = copied.step(0, (True, False, False), 0)
    assert (len(monitor), len(copied)) == (1, 2)
    assert monitor.step(0, (True, False, False), 0) == state and monitor.describe(state) == copied.describe(state)


def test_overlapping_deadlines_need_a_state_for_each_step_and_no_more():
    _, monitor = monitor_of("G(a -> F[0,200] b)")
    state = 0
    while state < len(monitor):
        for truths in product([False, True], repeat=2):
            monitor.step(state, truths, 0)
        state += 1
    assert 200 <= len(monitor) <= 203


def test_a_huge_monitor_is_refused_by_name(monkeypatch):
    monkeypatch.setenv("MDPLANG_MAX_MONITOR_STATES", "500")
    with pytest.raises(mdplang.LimitError, match="the monitor of `echo`"):
        mdplang.loads(f"{COINS}\ndiscount 0.9\nrequire echo: G(a -> F[40,40] b) with max probability").solve()

"""`convert` on tables of transitions, against value iteration on the rows themselves."""

import csv
import random
from collections import defaultdict
from fractions import Fraction
from itertools import pairwise, product
from pathlib import Path

import pytest
from pytest import approx

import mdplang as api
from mdplang.interop.transitions import writing
from tests.cli.running import mdplang
from tests.cli.workspace import contents, save, scratch  # noqa: F401

HEADER = "state,action,next_state,probability,reward\n"
WORDS = """time pi up min max state states action actions reward cost costs goal true else if in e F G U X left
    start start_state offers take outcome outcomes before k choice reach value met do old draw keys sum
    position x y int bool total ended _ 0 -1 1.5 1e3 007 état 状態 ½ 🙂 =1+1 #1 a-b a+b (0,1) {} \\"""
AWKWARD = [
    *WORDS.split(),
    *("two words", 'say "hi"', "it's", "line\nbreak", "a;b|c", "x\u2028y", "long " * 30 + "name"),
]


def random_rows(rng, states, actions, width):
    """The last two states have no rows. Some rows are repeated, and some share only their next state."""
    rows = []
    for state in states[:-2]:
        for action in rng.sample(actions, rng.randint((len(actions) + 1) // 2, len(actions))):
            weights = [rng.choice((0, 1, 1, 2, 5)) for _ in range(rng.randint(0, width - 1))] + [1]
            usual = rng.choice((None, 0, 3))
            for weight in weights:
                reward = rng.choice((-2.5, 0, 1.125, 7)) if usual is None else usual
                rows.append((state, action, rng.choice(states), Fraction(weight, sum(weights)), reward))
    return [rows[0], *rng.sample(rows[1:], len(rows) - 1)]


def save_rows(rows, header=HEADER):
    with Path("t.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([header.strip().split(","), *rows])


def value_iteration(rows, discount, steps):
    choices, values = defaultdict(lambda: defaultdict(list)), {}
    for state, action, successor, probability, reward in rows:
        choices[state][action].append((successor, float(probability), reward))
    for _ in range(steps):
        values = {
            state: max(sum(p * (r + discount * values.get(to, 0)) for to, p, r in each) for each in offered.values())
            for state, offered in choices.items()
        }
    return values


def converted(*options):
    run = mdplang("convert", "t.csv", "-o", "t.mdp", "--json", *options)
    assert run.code == 0, run.out + run.err
    assert mdplang("fmt", "--check", "t.mdp").code == 0
    return run.json


def value():
    return api.load("t.mdp").solve().value


def compare(seed, state_count, action_count, width):
    rng = random.Random(seed)
    states = rng.sample(AWKWARD, min(state_count, len(AWKWARD)))
    states += [f"s{number}" for number in range(state_count - len(states))]
    if seed % 3 == 0:
        states = [str(number) for number in rng.sample(range(-500, 10 ** rng.choice((3, 12))), state_count)]
    rows = random_rows(rng, states, rng.sample(AWKWARD, action_count), width)
    save_rows(rows)
    start = rng.choice(states[:-2])
    facts = converted(f"--start={start}", "--discount", "0.5")
    assert value() == approx(value_iteration(rows, 0.5, 30)[start], abs=1e-5)

    target = rng.choice(list(facts["states"]))
    save("more.mdp", f'import "t.mdp"\nmeasure soon: F[0,2] state == {facts["states"][target]}')
    stopped = [(s, a, "" if to == target else to, p, to == target) for s, a, to, p, _ in rows]
    chance = 1 if start == target else value_iteration(stopped, 1, 2)[start]
    assert api.load("more.mdp").best("soon").upper == approx(chance, abs=1e-5)
    return facts


@pytest.mark.parametrize("seed", range(6))
def test_a_small_table_is_written_out(seed):
    assert compare(seed, 8, 3, 4)["table"] is None


def test_every_awkward_name_can_be_a_state_and_an_action():
    save_rows([(state, state, to, 1, 1) for state, to in pairwise(AWKWARD)])
    facts = converted()
    assert value() == approx(len(AWKWARD) - 1)
    assert [facts["states"][name] for name in ("time", "up", "état", "two words")] == [
        "time",
        "up",
        "état",
        "two_words",
    ]


@pytest.mark.parametrize(
    ("seed", "states", "actions", "width"), [(1, 20, 3, 4), (3, 20, 2, 20), (2, 8, len(AWKWARD), 2), (6, 8, 30, 9)]
)
def test_a_large_table_goes_beside_the_spec(monkeypatch, seed, states, actions, width):
    monkeypatch.setattr(writing, "_MOST_WRITTEN_OUT", 10)
    assert compare(seed, states, actions, width)["table"] == "t_outcomes.csv"


@pytest.mark.parametrize("action_count", [2, 25])
def test_long_decimals_costs_and_many_terminal_states(action_count):
    rng, rows = random.Random(1), []
    for state, action in product(range(600 // action_count), range(action_count)):
        chance = rng.random()
        rows += [
            (f"s{state}", action, f"s{state + 1}", chance, 2),
            (f"s{state}", action, f"end{len(rows)}", 1 - chance, 5),
        ]
    save_rows([(*row, 2 * row[-1]) for row in rows], HEADER.strip() + ",cost")
    assert converted("--horizon", "3")["table"]
    save("more.mdp", 'import "t.mdp"\nmeasure spent: total(costs)')
    solution, expected = api.load("more.mdp").solve(), value_iteration(rows, 1, 3)["s0"]
    assert (solution.value, solution.measures["spent"].estimate) == approx((expected, 2 * expected))


@pytest.mark.parametrize(
    ("table", "options", "expected"),
    [
        ("Title\n\nP;Next State;Reward (EUR);Action;State\n75%;b;1,5;go;a\n25%;c;0;go;a\n", "", 1.125),
        ("s,a,s',p,cost\na,go,b,.5,2\na,go,a,.5,2\na,wait,a,1,1\n", "", -4),
        ("from,to,p,reward\na,a,1,1\n", "", 1 / (1 - 0.95)),
        ("from,to,p,reward\na,a,1,1\n", "--horizon 5", 5),
        (HEADER + "a,go,b,1,1\na,stay,a,1,1\n", "", 1 / (1 - 0.95)),
        (HEADER + "b,stay,b,1,0\na,go,b,1,3\n", "", 3),
        (HEADER + "a,go,b,3,4\na,go,c,1,0\n", "--normalize", 3),
        (HEADER + "a,go,b,0.5,4\na,go,b,0.25,4\na,go,b,0.25,0\n", "", 3),
        (HEADER + "0.0,0,1,1,5\n1.0,0,2,1,5\n", "", 10),
        (HEADER + "Aa,go,AA,1,1\nAA,go,Aa,1,0\n", "--horizon 3", 2),
        (HEADER + "1_11,go,11_1,1,1\n11_1,go,10,1,1\n10,go,100,1,1\n", "", 3),
        (HEADER + "a,go,café,1,1\ncafe\u0301,go,b,1,1\n", "", 2),
        ("state,action,next_state,reward,done\n0,0,1,5,True\n1,0,0,5,False\n", "", 5),
    ],
)
def test_readings(table, options, expected):
    save("t.csv", table)
    converted(*options.split())
    assert value() == approx(expected)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,go,b,0.33,1\na,go,c,0.66,1\n", "t.csv, rows 2, 3: the probabilities of `go` in `a` add up to 0.99"),
        ("a,go,b,1.5,1\na,go,c,-0.5,1\n", "row 3: a probability is negative"),
        ("a,go,b,1,n/a\n", "row 2: `n/a` in the column `reward` is not a number"),
        ("a,go,,1,1\n", "row 2: the cell in the column `next_state` is empty"),
        ("a,go,B,1,1\nb,go,a,1,1\n", "`b`, `B` differ only"),
        ("Idle,wait,idle,1,0\nidle,go,b,1,5\n", "`Idle`, `idle` differ only"),
        ("a,go,b,0.5,1\na,Go,c,0.5,1\n", "rows 2, 3: `go`, `Go` differ only"),
        ("1.5,go,2.5,1,1\n2.50,go,3,1,1\n", "`2.50`, `2.5` differ only"),
        ('a,go,"(0,2)",1,1\n"(0, 2)",go,b,1,1\n', "`(0, 2)`, `(0,2)` differ only"),
        ("a,stay,a,1,0\n", "every state of t.csv is terminal"),
    ],
)
def test_faults(rows, message):
    run = mdplang("convert", save("t.csv", HEADER + rows), "-o", "t.mdp")
    assert run.code == 2
    assert message in run.err
    assert not Path("t.mdp").exists()


def test_a_column_is_never_guessed():
    run = mdplang("convert", save("t.csv", "state,action,next_state,weight\na,go,b,1\n"))
    assert "cannot tell whether the column `weight` is the probability or the reward" in run.err


def test_the_states_that_end_a_run_are_named():
    run = mdplang("convert", save("t.csv", HEADER + "a,go,brokn,1,1\nbroken,go,a,1,1\n"), "-o", "t.mdp")
    assert "assumed: runs end in `brokn`" in run.out


def test_only_what_convert_wrote_is_replaced(monkeypatch):
    monkeypatch.setattr(writing, "_MOST_WRITTEN_OUT", 0)
    for reward in (1, 2):
        save("t.csv", f"{HEADER}a,go,b,1,{reward}\n")
        converted()
        assert value() == approx(reward)
    save("t_outcomes.csv", Path("t_outcomes.csv").read_text("utf-8").replace(",2\n", ",3\n"))
    before = contents(".")
    for output in ("t.mdp", "t.csv"):
        assert "is not as `mdplang convert` left it" in mdplang("convert", "t.csv", "-o", output).err
    assert contents(".") == before

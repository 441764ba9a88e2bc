"""The library's own models, written again in plain Python and solved as linear programs or by induction.

Nothing here uses mdplang. A model is a start and a function from a state to {action: [(probability, successor, reward,
costs)]}; the successor is None where the run ends. Whatever a requirement must remember, such as the clock, is part of
the state.
"""

import csv
from collections import defaultdict
from functools import cache, partial
from itertools import combinations, product
from math import prod
from pathlib import Path

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import coo_array
from scipy.stats import binom, nbinom, poisson

SPECS = Path(__file__).parents[2] / "specs"
UP = (0, -1)
MOVES = (UP, (0, 1), (-1, 0), (1, 0))


def optimum(start, choices, budgets=(), discount=1.0, average=False):
    """The best value whose expected discounted costs are within the budgets, or None if there is none.

    With `average`, all of them are for each step of an endless run, which can get from any state to any other.
    """
    number, states = {start: 0}, [start]
    flow, rewards, costs = defaultdict(float), [], []
    for state in states:
        for outcomes in choices(state).values():
            column = len(rewards)
            flow[number[state], column] += 1
            rewards.append(sum(p * reward for p, _, reward, _ in outcomes))
            costs.append([sum(p * spent[k] for p, _, _, spent in outcomes) for k in range(len(budgets))])
            for p, successor, _, _ in outcomes:
                if p > 0 and successor is not None:
                    if successor not in number:
                        number[successor] = len(states)
                        states.append(successor)
                    flow[number[successor], column] -= discount * p
    if average:  # the frequencies add up to 1, in place of the first state's balance
        flow |= {(0, column): 1 for column in range(len(rewards))}
    balance = coo_array((list(flow.values()), tuple(zip(*flow, strict=True))))
    limits = {"A_ub": np.array(costs).T, "b_ub": budgets} if budgets else {}
    tight = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    solved = linprog(-np.array(rewards), A_eq=balance, b_eq=np.eye(1, len(states))[0], **limits, options=tight)
    assert solved.status in (0, 2), solved.message
    return -solved.fun if solved.status == 0 else None


def induction(start, choices):
    """The best value of a model in which no state comes twice."""

    @cache
    def value(state):
        if state is None:
            return 0
        return max(sum(p * (reward + value(to)) for p, to, reward, _ in each) for each in choices(state).values())

    return value(start)


def walk(rows, cell, move):
    x, y = cell[0] + move[0], cell[1] + move[1]
    return (x, y) if 0 <= y < len(rows) and 0 <= x < len(rows[0]) and rows[y][x] != "#" else cell


def slipping(p, step):
    return {move: [step(way, 1 - p if way == move else p / 3) for way in MOVES] for move in MOVES}


def rocks(p=0.3):
    """Leaves out `on_time`, so this is an upper bound. A policy that is on time and reaches it is the best."""
    pay = {(1, 0): 5, (3, 2): 5, (0, 1): -5, (2, 2): -5, (3, 4): -5}

    def step(cell, taken, actual, chance):
        to = walk(["....."] * 5, cell, actual)
        prize = pay.get(to, 0) if to not in taken else 0
        first_fault = prize < 0 and all(pay[rock] > 0 for rock in taken)
        successor = None if to == (4, 4) else (to, taken | {to} if prize else taken)
        return chance, successor, prize - 1 + 10 * (to == (4, 4)), [first_fault]

    return optimum(((0, 0), frozenset()), lambda state: slipping(p, partial(step, *state)), [0.5])


def simple(n=5, p=0.3):
    def step(cell, way, chance):
        to = walk(["." * n] * n, cell, way)
        return (chance, None, 9, []) if to == (n - 1, n - 1) else (chance, to, -1, [])

    return optimum((0, 0), lambda cell: slipping(p, partial(step, cell)))


def flags(p=0.3):
    where = {(1, 0): ("red", 3, ()), (0, 3): ("green", 6, ("red",)), (3, 1): ("blue", 4, ())}
    where[2, 4] = "gold", 5, ("green", "blue")

    def step(cell, held, clock, way, chance):
        to = walk(["....."] * 5, cell, way)
        name, prize, after = where.get(to, (None, 0, ()))
        taken = name is not None and name not in held and held.issuperset(after)
        held = held | {name} if taken else held
        successor = None if to == (4, 4) else (to, held, 30 if "gold" in held else min(clock + 1, 30))
        return chance, successor, prize * taken - 1 + 10 * (to == (4, 4)), [-(taken and name == "gold" and clock < 30)]

    def choices(state):
        moves = slipping(p, partial(step, *state))
        return {UP: moves[UP]} if state[0] == (1, 1) and "red" not in state[1] else moves

    return optimum(((0, 0), frozenset(), 0), choices, [-0.8])


def forest(fire=0.1, ages=5):
    def choices(state):
        age, clock = state
        later, oldest = min(clock + 1, 2), age == ages - 1
        grown = -(age == 1 and clock == 1) / 0.9  # a probability is not discounted
        wait = [(fire, (0, later), 4 * oldest, [0]), (1 - fire, (min(age + 1, ages - 1), later), 4 * oldest, [grown])]
        return {"wait": wait, "cut": [(1, (0, later), 2 if oldest else min(age, 1), [0])]}

    return optimum((0, 0), choices, [-0.8], discount=0.9)


def warehouse(charged, on_time, capacity=19, deadline=20, p=0.05):
    rows = ["D......", ".##.##.", ".##C##P", "......."]

    def step(to, battery, parcel, clock, chance):
        here = rows[to[1]][to[0]]
        battery = capacity if here == "C" else battery - 1
        delivered = here == "D" and parcel
        stranded = battery == 0 and not delivered
        successor = None if delivered or stranded else (to, battery, parcel or here == "P", min(clock + 1, deadline))
        return chance, successor, -1 - 20 * stranded, [stranded, -(delivered and clock < deadline)]

    def choices(state):
        cell, *rest = state
        return {move: [step(walk(rows, cell, move), *rest, 1 - p), step(cell, *rest, p)] for move in MOVES}

    return optimum(((0, 0), capacity, False, 0), choices, [1 - charged, -on_time])


def patrol(deadline=8, rate=0.05):
    rows = ["W.....E", ".#.###.", "..V...."]

    def outcomes(to, due, ringing_for):
        here = rows[to[1]][to[0]]
        reward, due = (10, "E" if due == "W" else "W") if here == due else (0, due)
        if here == "V":
            return [(1, (to, due, None), reward, [0])]
        if ringing_for is None:
            return [(rate, (to, due, 0), reward, [0]), (1 - rate, (to, due, None), reward, [0])]
        late = ringing_for + 1 >= deadline
        return [(1, None if late else (to, due, ringing_for + 1), reward, [late])]

    def choices(state):
        cell, *rest = state
        return {move: outcomes(walk(rows, cell, move), *rest) for move in (*MOVES, (0, 0))}

    return optimum(((0, 0), "E", None), choices, [0], discount=0.95)


def inventory(service=0.95, shelf=10, mean=3, weeks=12):
    demands = [*enumerate(poisson.pmf(range(15), mean)), (15, poisson.sf(14, mean))]

    def week(number, stock, amount, demand, chance):
        sold = min(stock + amount, demand)
        left = stock + amount - sold
        profit = 5 * sold - 0.5 * left - 2 * amount - 6 * (amount > 0)
        return chance, (number + 1, left) if number + 1 < weeks else None, profit, [demand - sold]

    def choices(state):
        return {amount: [week(*state, amount, *demand) for demand in demands] for amount in range(shelf - state[1] + 1)}

    return optimum((0, 0), choices, [(1 - service) * mean * weeks])


def maintenance(assurance=0.95, contract=20):
    output, risk, discount = [10, 9, 8, 6], [0.001, 0.01, 0.05, 0.2], 0.98

    def choices(state):
        wear, clock = state  # the clock stops at the end of the contract, or at a breakdown
        if wear == "broken":
            return {"repair": [(1, (0, contract), -30, [0])]}
        later, safe = min(clock + 1, contract), 1 - risk[wear]
        breach = discount**-clock if clock < contract else 0  # a probability is not discounted
        run = [
            (risk[wear], ("broken", contract), output[wear], [breach]),
            (safe * 0.3, (min(wear + 1, 3), later), output[wear], [0]),
            (safe * 0.7, (wear, later), output[wear], [0]),
        ]
        return {"run": run, "service": [(1, (0, later), -8, [0])]}

    return optimum((0, 0), choices, [1 - assurance], discount)


def rows_of(name):
    return list(csv.DictReader((SPECS / name).read_text("utf-8").splitlines()))


def cohort(price=9000):
    life = {int(row["age"]): float(row["qx"]) for row in rows_of("health/life.csv")}
    moves = {(row["care"], row["stage"]): row for row in rows_of("health/progression.csv")}
    quality, hazard = {"well": 0.95, "mild": 0.75, "severe": 0.45}, {"well": 1, "mild": 1.5, "severe": 4}

    def year(age, stage, care):
        benefit = 30000 * quality[stage] - (care == "treat") * (600 + price)
        lives = (1 - life[age]) ** hazard[stage] * (age < 89)
        going_on = [(lives * float(moves[care, stage][to]), (age + 1, to), benefit, []) for to in quality]
        return [*going_on, (1 - lives, None, benefit, [])]

    return optimum((60, "well"), lambda state: {care: year(*state, care) for care in ("watch", "treat")}, (), 1 / 1.035)


def perishable(fill=0.95):
    law = nbinom(4, 4 / 6)
    demands = [*enumerate(law.pmf(range(12))), (12, law.sf(11))]

    def day(stock, amount, demand, chance):
        left, unmet = [], demand
        for units in stock:
            left.append(max(0, units - unmet))
            unmet = max(0, unmet - units)
        profit = 6 * (demand - unmet) - 3 * amount - 0.2 * sum(stock)
        return chance, (*left[1:], amount), profit, [unmet - (1 - fill) * demand]

    return optimum((0, 2, 3), lambda stock: {n: [day(stock, n, *d) for d in demands] for n in range(7)}, [0], 0.95)


def network(table, crew):
    links = rows_of(f"operations/{table}")
    machines = sorted({link["from"] for link in links})

    def hour(number, down, chosen):
        def survives(machine):
            strain = sum(float(link["strain"]) for link in links if link["to"] == machine and link["from"] in down)
            return 1 if machine in chosen else 0 if machine in down else max(0, 0.9 - strain)

        fates = [[(p, ()), (1 - p, (each,))] for each in machines for p in [survives(each)]]
        for fate in product(*([way for way in ways if way[0]] for ways in fates)):
            after = (number + 1, sum((lost for _, lost in fate), ())) if number < 19 else None
            yield prod(p for p, _ in fate), after, len(machines) - len(down) - 0.75 * len(chosen), []

    teams = [team for size in range(crew + 1) for team in combinations(machines, size)]
    return induction((0, ()), lambda state: {team: list(hour(*state, team)) for team in teams})


def two_robots(risk=0.01, p=0.1):
    rows, start = (".......", "####.##"), ((0, 0), (6, 0))

    def step(before, ways):
        tries = [[(1 - p, walk(rows, cell, way)), (p, cell)] for cell, way in zip(before, ways, strict=True)]
        for (first, red), (second, blue) in product(*tries):
            crash = red == blue or (blue, red) == before
            yield first * second, None if crash or (blue, red) == start else (red, blue), -1 - 12 * crash, [crash]

    actions = list(product([*MOVES, (0, 0)], repeat=2))
    return optimum(start, lambda state: {ways: list(step(state, ways)) for ways in actions}, [risk])


def courier(p=0.2):
    def drive(cell, way):
        to = walk(["....."] * 3, cell, way)
        return cell if {cell[0], to[0]} == {2, 3} and cell[1] < 2 else to

    def choices(state):
        cell, way, carrying = state
        sides = (way[1], -way[0]), (-way[1], way[0])
        ends = [(1 - p, drive(cell, way)), *((p / 2, drive(cell, side)) for side in sides)]
        found = {side: [(1, (cell, side, carrying), -1, [])] for side in sides}
        found["forward"] = [(q, None if carrying and to == (4, 0) else (to, way, carrying), -1, []) for q, to in ends]
        lift = {"lift": [(1, (cell, way, True), -3, [])]}
        return found | lift if not carrying and drive(cell, way) == (1, 1) else found

    return optimum(((0, 0), (1, 0), False), choices)


def office(p=0):
    doorways = [{(x, y), (x + 1, y)} for x in (2, 5, 8) for y in (1, 7)]
    doorways += [{(x, 2), (x, 3)} for x in (1, 4, 7, 10)] + [{(x, 5), (x, 6)} for x in (1, 10)]
    plants = {(4, 1), (7, 1), (1, 4), (10, 4), (4, 7), (7, 7)}

    def choices(state):
        cell, coffee, mail = state
        ends = [walk(["." * 12] * 9, cell, move) for move in MOVES]
        free = [to for to in ends if (to[0] // 3, to[1] // 3) == (cell[0] // 3, cell[1] // 3) or {cell, to} in doorways]
        after = [(to, coffee or to in ((3, 2), (8, 6)), mail or to == (7, 4)) for to in free if to not in plants]
        return {to: [(1 - p, None if to == ((4, 4), True, True) else to, -1, []), (p, state, -1, [])] for to in after}

    return optimum(((2, 7), False, False), choices)


def admission(service=0.55):
    def choices(state):
        free, rank = state

        def outcomes(taken):
            freed = binom.pmf(range(11 - free + taken), 10 - free + taken, 0.06)
            onward = product(enumerate(freed), range(4))
            return [(p / 4, (free - taken + more, other), taken * 2**rank, [-taken]) for (more, p), other in onward]

        return {taken: outcomes(taken) for taken in range(1 + (free > 0))}

    return optimum((10, 0), choices, [-service], average=True)


def ordering():
    """The cost of the best (s, S) rule, by renewal theory. The demand is capped at 35, which changes no digit here."""
    demand, levels = poisson.pmf(range(80), 10), np.arange(80)
    renewals = np.linalg.inv(np.eye(80) - np.tril(demand[np.subtract.outer(levels, levels)]))[:, 0]
    daily = {stock: demand @ np.maximum(stock - levels, 9 * (levels - stock)) for stock in range(80)}
    return -min(
        (64 + renewals[: high - low] @ [daily[each] for each in range(high, low, -1)]) / renewals[: high - low].sum()
        for low, high in combinations(range(80), 2)
    )

"""Random specs with costs of both signs and limits on their sums, and the linear program of each."""

import random

import numpy as np
from scipy.optimize import linprog

ACCOUNTS = ("a", "b", "c")


class Ledger:
    """`setting` is "discounted", "horizon", "ending" (every step may end the run) or "looping"."""

    def __init__(self, seed, setting, unit="1"):
        rng = random.Random(f"{seed} {setting}")
        self.count, self.unit = rng.randrange(2, 6), unit
        self.horizon = rng.randrange(1, 7) if setting == "horizon" else None
        self.discount = {"discounted": rng.choice([0.5, 0.95]), "horizon": rng.choice([1, 0.9])}.get(setting, 1)
        self.table = {}
        for state in range(self.count):
            for action in range(rng.choice([2, 3])):
                share = rng.choice([0.25, 0.5, 0.9])
                ends = setting == "ending" or action == 0
                first, second = rng.sample(range(self.count), 2)
                outcomes = {first: share, self.count if ends else second: round(1 - share, 2)}
                costs = [rng.choice([0, 0, 1, 2, 0.3, -1, -0.7]) for _ in ACCOUNTS]
                self.table[state, action] = outcomes, rng.randint(-4, 1 if setting == "looping" else 4), costs
        self.limits = [
            (
                [rng.choice([1, 2, -1])] + [rng.choice([0, 0, 1, -0.1, -3]) for _ in ACCOUNTS[1:]],
                rng.choice(["<=", ">="]),
                rng.choice([0, 0, 0.77, -0.53, 2.1]),
            )
            for _ in range(rng.choice([1, 1, 2, 3]))
        ]
        rng.shuffle(self.limits[0][0])
        self._pose()

    @property
    def text(self):
        lines = [f"var s: 0..{self.count} = 0", f"terminal when s == {self.count}", f"discount {self.discount}"]
        lines += [f"horizon {self.horizon}"] if self.horizon else []
        for (state, action), (outcomes, reward, costs) in self.table.items():
            draw = ", ".join(f"{successor}: {chance}" for successor, chance in outcomes.items())
            paid = "; ".join(f"cost {name}: {cost} * {self.unit}" for name, cost in zip(ACCOUNTS, costs, strict=True))
            lines.append(f"action go{state}_{action} when s == {state} {{ s = draw({draw}); reward {reward}; {paid} }}")
        for number, ((first, second, third), relation, level) in enumerate(self.limits):
            left = f"{first} * total(a) - {level} * {self.unit} + total(b) * {second}"
            lines.append(f"require r{number}: {left} {relation} total(c) * {-third}")
        return "\n".join([*lines, *(f"measure {name}: total({name})" for name in ACCOUNTS)])

    def _pose(self):
        """One column for each choice that a run can reach; under a horizon, at each step."""
        nodes, columns = [(0, 0)], []
        for time, state in nodes:
            for (owner, _), (outcomes, reward, costs) in self.table.items():
                if owner == state:
                    then = time + 1 if self.horizon else 0
                    onward = {(then, each): chance for each, chance in outcomes.items() if each < self.count}
                    onward = {} if then == self.horizon else onward
                    nodes += [node for node in onward if node not in nodes]
                    columns.append(((time, state), onward, [reward, *costs]))
        self.balance = np.zeros((len(nodes), len(columns)))
        for column, (node, onward, _) in enumerate(columns):
            self.balance[nodes.index(node), column] += 1
            for after, chance in onward.items():
                self.balance[nodes.index(after), column] -= self.discount * chance
        self.reward, *costs = np.array([paid for *_, paid in columns], float).T
        self.sums = [np.array(weights) @ costs for weights, _, _ in self.limits]
        self.signs = [1 if relation == ">=" else -1 for _, relation, _ in self.limits]

    def maximum(self, goal, limited=True):
        """None if it is infeasible, and infinity if it is unbounded."""
        rows = {}
        if limited:
            rows["A_ub"] = [-sign * row for sign, row in zip(self.signs, self.sums, strict=True)]
            rows["b_ub"] = [-sign * level for sign, (_, _, level) in zip(self.signs, self.limits, strict=True)]
        supply = np.eye(1, len(self.balance))[0]
        result = linprog(-goal, A_eq=self.balance, b_eq=supply, options={"presolve": False}, **rows)
        assert result.status in (0, 2, 3), result.message
        return -result.fun if result.status == 0 else None if result.status == 2 else np.inf

"""Small random models with several closed parts, and their long-run optima by brute force and linear programs."""

import random
from itertools import combinations, product

import numpy as np
from scipy.optimize import linprog
from scipy.sparse.csgraph import connected_components

# Formulas that the set of states which a run keeps visiting decides, with that judgement.
LIMITS = {
    "G F a": lambda a, b: any(a),
    "F G a": lambda a, b: all(a),
    "(G F a) and (G F b)": lambda a, b: any(a) and any(b),
    "(G F a) and (F G !b)": lambda a, b: any(a) and not any(b),
    "(G F a) -> (G F b)": lambda a, b: not any(a) or any(b),
    "(F G a) or (F G b)": lambda a, b: all(a) or all(b),
    "G F(a and !b)": lambda a, b: any(p and not q for p, q in zip(a, b, strict=True)),
}


class Tables:
    """`choices` holds a state, its reward, its cost and its outcomes. A state without any is terminal."""

    def __init__(self, seed, most_states=6, rewards=range(-3, 7)):
        self.rng = rng = random.Random(seed)
        self.size = size = rng.randint(2, most_states)
        self.labels = {name: [rng.random() < 0.5 for _ in range(size)] for name in "abc"}
        onward, sure = rng.choice([0, 0.3, 0.7]), rng.choice([0.2, 0.6, 1])
        self.choices = []
        for state in range(size):
            for _ in range(rng.randint(1, 3) if not state or rng.random() < 0.9 else 0):
                among = range(state, size) if rng.random() < onward else range(size)
                targets = rng.sample(among, 1 if rng.random() < sure else min(len(among), rng.randint(2, 3)))
                cuts = [0, *sorted(rng.sample(range(1, 10), len(targets) - 1)), 10]
                outcomes = {target: (cuts[at + 1] - cuts[at]) / 10 for at, target in enumerate(targets)}
                self.choices.append((state, rng.choice(rewards), rng.choice([0, 0, 1, 2]), outcomes))
        self.terminal = sorted(set(range(size)) - {each[0] for each in self.choices})
        self.repeating = self.choices + [(state, 0, 0, {state: 1}) for state in self.terminal]
        self.owners, self.rewards, self.costs = np.array([each[:3] for each in self.repeating]).T
        self.moves = np.array([[each[3].get(state, 0) for state in range(size)] for each in self.repeating])

    def _among(self, states, word="or"):
        return f" {word} ".join(f"s == {state}" for state in states) or "s < 0"

    def spec(self, rewarded=True):
        lines = [f"var s: 0..{self.size - 1} = 0", f"terminal when {self._among(self.terminal)}"]
        lines += [f"let {name} = {self._among(np.flatnonzero(true))}" for name, true in self.labels.items()]
        for number, (state, reward, cost, outcomes) in enumerate(self.choices):
            draw = ", ".join(f"{target}: {chance}" for target, chance in outcomes.items())
            paid = f"reward {reward}; " * rewarded
            lines.append(f"action m{number} when s == {state} {{ s = draw({draw}); {paid}cost k: {cost} }}")
        return "\n".join(lines) + "\n"

    def prism(self):
        commands = (
            f"[] s={state} -> " + " + ".join(f"{chance}:(s'={target})" for target, chance in outcomes.items()) + ";"
            for state, _, _, outcomes in self.repeating
        )
        labels = (
            f'label "{name}" = {self._among(np.flatnonzero(true), "|").replace("==", "=")};'
            for name, true in self.labels.items()
        )
        return "\n".join(["mdp", "module m", f"s: [0..{self.size - 1}] init 0;", *commands, "endmodule", *labels])

    def amounts(self, name):
        """Of `k`, or of a label, for each choice."""
        return self.costs if name == "k" else 1.0 * np.array(self.labels[name])[self.owners]

    def end_components(self):
        """For each set of states that one has: those, and all the choices that stay among them."""
        for size in range(1, self.size + 1):
            for states in map(list, combinations(range(self.size), size)):
                inside = np.isin(self.owners, states) & (self.moves[:, states].sum(axis=1) > 1 - 1e-9)
                edges = (self.owners[inside, None] == states).T @ self.moves[inside][:, states]
                if edges.any(axis=1).all() and connected_components(edges, connection="strong")[0] == 1:
                    yield states, inside

    def optimum(self, limits=(), chances=()):
        """The best gain, or None. A limit is amounts and their most; a chance is a formula, a sign and its least.

        Runs flow until they settle in an end component, where they circulate (Hordijk and Kallenberg, 1979).
        """
        components = list(self.end_components())
        net = ((self.owners[:, None] == np.arange(self.size)) - self.moves).T
        used = np.concatenate([np.flatnonzero(inside) for _, inside in components])
        which = np.concatenate([[number] * inside.sum() for number, (_, inside) in enumerate(components)])
        passing = np.zeros(len(self.owners))
        equal = [np.hstack([net, self.owners[used] == np.arange(self.size)[:, None]])]
        equal += [np.hstack([0 * net, net[:, used] * (which == number)]) for number in range(len(components))]
        rows = [(np.append(passing, amounts[used]), most) for amounts, most in limits]
        for text, sign, least in chances:
            holds = [LIMITS[text](*(np.array(self.labels[name])[states] for name in "ab")) for states, _ in components]
            rows.append((np.append(passing, -sign * np.array(holds)[which]), -sign * least))
        equal = np.vstack(equal)
        found = linprog(
            -np.append(passing, self.rewards[used]),
            A_ub=[row for row, _ in rows] or None,
            b_ub=[most for _, most in rows] or None,
            A_eq=equal,
            b_eq=np.arange(len(equal)) == 0,
        )
        return -found.fun if found.status == 0 else None

    def gain_and_bias(self, policy):
        """From state 0, for a choice in each state."""
        moves, rewards = self.moves[policy], self.rewards[policy]
        limit = (moves + np.eye(self.size)) / 2
        for _ in range(30):
            limit = limit @ limit
            limit /= limit.sum(axis=1, keepdims=True)
        gain = limit @ rewards
        return gain[0], np.linalg.solve(np.eye(self.size) - moves + limit, rewards - gain)[0]

    def policies(self):
        return map(list, product(*(np.flatnonzero(self.owners == state) for state in range(self.size))))

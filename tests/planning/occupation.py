"""The optimum of a scenario as a linear program over occupation measures.

Flows are indexed by the step for a while, and then stationary. Under a discount, by then rewards are negligible,
and flow may also come to rest in a circulation (Kallenberg's multichain program).
"""

from collections import defaultdict
from copy import copy
from types import SimpleNamespace

import numpy as np
from scipy.optimize import linprog
from scipy.sparse import dok_array

LATER, CIRCLING = "later", "circling"
SLACK = 1e-10


class Program:
    def __init__(self, scenario, timed_steps=None):
        self.scenario = scenario
        self.steps = timed_steps or scenario.horizon or (28 if scenario.discount < 1 else 0)
        self.columns = []  # each: flow into nodes, and (reward, cost, *verdicts)
        self.start = (0 if self.steps else LATER, 0, scenario.first_memory())
        self.nodes = {self.start: 0}
        pending = [self.start]
        for node in pending:
            for flows, figures in self._uses(*node):
                for other in flows:
                    if other not in self.nodes:
                        self.nodes[other] = len(self.nodes)
                        pending += [other] * (other[0] != CIRCLING)
                self.columns.append((flows, figures))
        self.balance = dok_array((len(self.nodes), len(self.columns)))
        for column, (flows, _) in enumerate(self.columns):
            for node, amount in flows.items():
                self.balance[self.nodes[node], column] = -amount
        self.reward, self.cost, *self.chances = np.array([figures for _, figures in self.columns], float).T

    def _uses(self, time, state, memory):
        scenario, here = self.scenario, (time, state, memory)
        if state in scenario.terminal or time == scenario.horizon:
            yield {here: -1}, (0, 0, *scenario.verdicts(memory, state))
            return
        then = LATER if time == LATER or (time + 1 == self.steps and not scenario.horizon) else time + 1
        weight = float(scenario.discount == 1) if time == LATER else scenario.discount**time
        for action, (outcomes, reward, cost) in scenario.table[state].items():
            after = scenario.remember(memory, state, action)
            if time == LATER and scenario.setting == "farming":
                reward = min(reward, 0)  # a circulation that no run enters must not pay
            flows = defaultdict(float, {here: -1})
            for successor, chance in outcomes.items():
                flows[then, successor, after] += chance
            yield flows, (weight * reward, weight * cost, *[0] * len(memory))
            if time == LATER and scenario.discount < 1:
                flows = defaultdict(float, {here: -1, (CIRCLING, state, memory): -1})
                for successor, chance in outcomes.items():
                    flows[CIRCLING, successor, after] += chance
                yield flows, (0, 0, *scenario.verdicts(memory))

    def maximum(self, goal, floors=()):
        """None if no flow has each (row, floor)."""
        supply = np.eye(1, len(self.nodes))[0]
        rows = {"A_ub": [-row for row, _ in floors], "b_ub": [-floor for _, floor in floors]} if floors else {}
        options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
        for method in ("highs-ds", "highs-ipm"):  # the late steps' tiny rewards can defeat either
            result = linprog(-goal, A_eq=self.balance.tocsr(), b_eq=supply, method=method, options=options, **rows)
            if result.status in (0, 2):
                break
        assert result.status in (0, 2), result.message
        return -result.fun if result.status == 0 else None

    def gain(self, number):
        return self.chances[number] * (1 if self.scenario.requirements[number][0] in (">=", "max") else -1)

    def thresholds(self):
        scenario = self.scenario
        floors = {
            f"r{number}": (self.gain(number), level if relation == ">=" else -level)
            for number, (relation, level) in enumerate(scenario.requirements)
            if relation in (">=", "<=")
        }
        return floors | ({"budget": (-self.cost, -scenario.budget)} if scenario.budget else {})

    def optimum(self):
        """The value and the probability of each `max` and `min`, or None if the thresholds cannot be met."""
        floors, extremes = list(self.thresholds().values()), {}
        if self.maximum(0 * self.reward, floors) is None:
            return None
        for number, (relation, _) in enumerate(self.scenario.requirements):
            if relation in ("max", "min"):
                best = self.maximum(self.gain(number), floors)
                extremes[f"r{number}"] = abs(best)
                floors.append((self.gain(number), best - SLACK))
        return self.maximum(self.reward, floors), extremes


def branches(episode, state):
    """Each way in which `act` can go: its probability, the episode afterwards, and the action."""
    passed = 0.0
    for _, _, share in episode._odds(episode.policy.states.index({"s": state}), episode.memory, 0, episode.step):
        branch = copy(episode)
        branch._rng = SimpleNamespace(random=lambda middle=passed + share / 2: middle)
        action, passed = branch.act({"s": state}), passed + share
        assert branch.on_plan
        yield share, branch, action


def replay(scenario, policy, most_steps=3000):
    """The exact reward, cost and probabilities of a policy, by walking every branch through `episode.act`."""
    episodes = {}
    for plan, weight in enumerate(policy.weights):
        episode = policy.episode(seed=0)
        episode.plan = plan
        episodes[0, scenario.first_memory(), plan, episode.memory] = [weight, episode]
    reward, cost, chances = 0.0, 0.0, np.zeros(len(scenario.judges))
    for time in range(most_steps if scenario.discount == 1 else 1000):
        onward = {}
        for (state, memory, plan, _), (mass, episode) in episodes.items():
            if state in scenario.terminal or time == scenario.horizon:
                chances += mass * np.array(scenario.verdicts(memory, state))
                continue
            for share, branch, action in branches(episode, state):
                outcomes, paid, spent = scenario.table[state][action]
                weight = mass * share * scenario.discount**time
                reward, cost = reward + weight * paid, cost + weight * spent
                for successor, chance in outcomes.items():
                    key = (successor, scenario.remember(memory, state, action), plan, branch.memory)
                    onward.setdefault(key, [0.0, branch])[0] += mass * share * chance
        episodes = onward
        if sum(mass for mass, _ in episodes.values()) < 1e-12:
            break
    for (state, memory, _, _), (mass, _) in episodes.items():
        chances += mass * np.array(scenario.verdicts(memory, state if state in scenario.terminal else None))
    return reward, cost, chances

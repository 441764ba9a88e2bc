"""An option: a policy that carries every state of a small region to a target, and its expected cost.

The region holds the states nearest to the target, found by Dijkstra's algorithm on the reversed graph. Inside it the
option solves V(s) = min over choices of cost + E V(s'). An outcome that leaves the region counts as staying put and
paying for the way back. The values are estimates, but routes rest on one certainty: every state's choice may lead to a
state of the region with a clearly lower value.
"""

import heapq
from typing import Any, NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import offsets

RESIDUAL = 0.01  # sweeps stop when no value moves by more than this share of the cost of a step
MOST_ROUNDS = 100
SWEEPS_A_ROUND = 4  # only the first compares choices
CLEAR_DESCENT = 0.25  # of the cost of the step
EXIT_PENALTY = 1.5  # an outcome with no edge back costs this many times the median path of the region
_LAST_STAMP = 2**31 - 1


class Option(NamedTuple):
    states: Indices
    costs: Floats
    actions: Indices  # -1 where the option stops, and above the ground level


class Graph(NamedTuple):
    """Edges, sorted by where they lead."""

    first: Indices  # (states + 1,)  the edges into s are first[s]:first[s + 1]
    sources: Indices
    targets: Indices
    choices: Indices  # the choice that crosses the edge most cheaply
    lengths: Floats  # what regions are measured in
    costs: Floats  # of trying until the edge is crossed

    @staticmethod
    def of(count: int, sources: Indices, targets: Indices, *columns: Any) -> "Graph":
        order = np.argsort(targets, kind="stable")
        first = offsets(np.bincount(targets, minlength=count))
        return Graph._make([first, *(column[order] for column in (sources, targets, *columns))])

    @property
    def state_count(self) -> int:
        return len(self.first) - 1


class _Search(NamedTuple):
    """What the latest search found. An entry counts only if it bears that search's stamp, so nothing is cleared."""

    order: Indices  # the region, nearest first
    place: Indices  # position in `order`; -1 on the frontier, where a state is one edge from the region
    distance: Floats
    first_edge: Indices  # towards the targets; -1 where the path ends
    stamps: Indices
    stamp: Indices  # (1,)


class _Model(NamedTuple):
    first_choice: Indices
    first_outcome: Indices
    successors: Indices
    probabilities: Floats
    rewards: Floats
    actions: Indices


class _Region(NamedTuple):
    """A model of its own, with states numbered by their place and no outcome that stays put."""

    first_choice: Indices
    first_outcome: Indices
    successors: Indices
    probabilities: Floats
    costs: Floats
    try_costs: Floats  # of one try, without the way back
    actions: Indices
    parents: Indices  # the next state on the search's path to the targets
    parent_choices: Indices


class PathSolver:
    """Options in a deterministic graph, which are just the shortest paths."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        order, place, first_edge, stamps = np.zeros((4, graph.state_count), np.int32)
        self._search = _Search(order, place, np.zeros(graph.state_count), first_edge, stamps, np.zeros(1, np.int32))
        self._anywhere = np.ones(graph.state_count, np.bool_)

    def solve(self, targets: Indices, final_costs: Floats, size: int, including: Bools | None = None) -> Option:
        """The option that may stop at any of the targets, for its final cost.

        Its region has `size` states, or more if it takes more to hold one of `including`, and every state that is one
        edge from the nearest target.
        """
        states = self._find_region(targets, final_costs, size, including)
        return Option(states, self._search.distance[states], np.full(len(states), -1, np.int32))

    def _find_region(self, targets: Indices, final_costs: Floats, size: int, including: Bools | None) -> Indices:
        wanted = self._anywhere if including is None else including
        return _dijkstra(tuple(self.graph), tuple(self._search), targets, final_costs, size, wanted)


class GroundSolver(PathSolver):
    """Options in the model itself, where all targets are equally good."""

    def __init__(self, mdp: Mdp) -> None:
        self._model = _Model._make(getattr(mdp, name) for name in _Model._fields)
        super().__init__(Graph.of(mdp.state_count, *_cheapest_edges(self._model)))

    def solve(self, targets: Indices, final_costs: Floats, size: int, including: Bools | None = None) -> Option:
        states = self._find_region(targets, final_costs, size, including)
        region, values = _region_model(self._model, self.graph, self._search, states)
        policy = np.full(len(states), -1, np.int32)
        plain = tuple(region)  # Numba takes microseconds to recognise a named one
        for _ in range(MOST_ROUNDS):
            if _improve(plain, values, policy, len(targets)):
                break
        while _restore_descent(plain, values, policy, len(targets)):
            pass
        return Option(states, values, region.actions[policy])


@kernel
def _cheapest_edges(model: _Model) -> tuple[Indices, Indices, Indices, Floats, Floats]:
    first_choice, first_outcome, successors, probabilities, rewards, _ = model
    sources = np.empty(len(successors), np.int32)
    targets = np.empty(len(successors), np.int32)
    choices = np.empty(len(successors), np.int32)
    lengths = np.empty(len(successors), np.float64)
    costs = np.empty(len(successors), np.float64)
    edge_into = np.zeros(len(first_choice), np.int32)  # counted from 1
    count = 0
    for state in range(len(first_choice) - 1):
        first_edge = count
        total = 0.0
        for choice in range(first_choice[state], first_choice[state + 1]):
            total += rewards[choice]
        for choice in range(first_choice[state], first_choice[state + 1]):
            # Lengths hardly depend on costs, or regions would leave holes wherever states are costly.
            weight = min(2.0, max(0.25, rewards[choice] / total * (first_choice[state + 1] - first_choice[state])))
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                successor = successors[outcome]
                if successor == state:
                    continue
                cost = -rewards[choice] / probabilities[outcome]
                edge = edge_into[successor] - 1
                if edge < first_edge:
                    edge = count
                    count += 1
                    edge_into[successor] = count
                elif cost >= costs[edge]:
                    continue
                sources[edge], targets[edge], choices[edge] = state, successor, choice
                lengths[edge], costs[edge] = weight / probabilities[outcome], cost
    return sources[:count], targets[:count], choices[:count], lengths[:count], costs[:count]


@kernel
def _dijkstra(graph: Graph, search: _Search, targets: Indices, begin: Floats, size: int, wanted: Bools) -> Indices:
    """Stops early, with the region."""
    first, sources, _, _, lengths, _ = graph
    order, place, distance, first_edge, stamps, latest = search
    if latest[0] == _LAST_STAMP:
        stamps[:] = latest[0] = 0
    latest[0] += 1
    stamp = latest[0]
    queue = [(begin[0], targets[0])][:0]
    for position in range(len(targets)):
        target = targets[position]
        stamps[target], place[target], distance[target], first_edge[target] = stamp, -1, begin[position], -1
        heapq.heappush(queue, (begin[position], target))
    count, found = 0, False
    while len(queue) and (count < size or not found):
        so_far, state = heapq.heappop(queue)
        if place[state] >= 0:
            continue
        order[count], place[state] = state, count
        count += 1
        found = found or wanted[state]
        for edge in range(first[state], first[state + 1]):
            source, length = sources[edge], so_far + lengths[edge]
            if stamps[source] != stamp or length < distance[source]:
                stamps[source], place[source], distance[source], first_edge[source] = stamp, -1, length, edge
                heapq.heappush(queue, (length, source))
    for edge in range(first[order[0]], first[order[0] + 1]):
        if place[sources[edge]] < 0:
            order[count], place[sources[edge]] = sources[edge], count
            count += 1
    return order[:count].copy()


@kernel
def _region_model(model: _Model, graph: Graph, search: _Search, states: Indices) -> tuple[_Region, Floats]:
    """Also gives the costs of the search's paths, as first values."""
    first_choice, first_outcome, successors, probabilities, rewards, actions = model
    _, place, distance, first_edge, stamps, latest = search
    choice_count, outcome_count = 1, 0
    parents = np.zeros(len(states), np.int32)
    values = np.zeros(len(states), np.float64)
    for position in range(len(states)):
        state = states[position]
        choice_count += first_choice[state + 1] - first_choice[state]
        outcome_count += first_outcome[first_choice[state + 1]] - first_outcome[first_choice[state]]
        if first_edge[state] >= 0:
            parents[position] = place[graph.targets[first_edge[state]]]
            values[position] = values[parents[position]] + graph.costs[first_edge[state]]
    exit_cost = EXIT_PENALTY * values[len(states) // 2]

    own_first_choice = np.zeros(len(states) + 1, np.uint32)
    own_first_outcome = np.zeros(choice_count, np.uint32)
    own_successors = np.empty(outcome_count, np.uint32)
    own_probabilities = np.empty(outcome_count, np.float64)
    costs = np.empty(choice_count, np.float64)
    try_costs = np.empty(choice_count, np.float64)  # without the way back
    own_actions = np.empty(choice_count, np.int32)
    own_actions[-1] = -1  # so that a policy's -1 picks no action
    parent_choices = np.zeros(len(states), np.int32)
    row, end = 0, 0
    for position in range(len(states)):
        state = states[position]
        for choice in range(first_choice[state], first_choice[state + 1]):
            cost, moving = -rewards[choice], 0.0
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                successor, chance = successors[outcome], probabilities[outcome]
                if stamps[successor] != latest[0]:
                    cost += chance * exit_cost
                elif place[successor] < 0:
                    detour = max(0.0, distance[successor] - distance[state])
                    cost += chance * (graph.costs[first_edge[successor]] - detour * rewards[choice])
                elif successor != state:
                    own_successors[end], own_probabilities[end] = place[successor], chance
                    moving += chance
                    end += 1
            if moving > 0:
                for outcome in range(own_first_outcome[row], end):
                    own_probabilities[outcome] /= moving
                if first_edge[state] >= 0 and choice == graph.choices[first_edge[state]]:
                    parent_choices[position] = row
                costs[row], try_costs[row], own_actions[row] = cost / moving, -rewards[choice], actions[choice]
                row += 1
                own_first_outcome[row] = end
        own_first_choice[position + 1] = row
    layout = own_first_choice, own_first_outcome, own_successors, own_probabilities
    return _Region(*layout, costs, try_costs, own_actions, parents, parent_choices), values


@kernel
def _improve(region: _Region, values: Floats, policy: Indices, target_count: int) -> bool:
    """One round of modified policy iteration, in place. Says whether the values have converged."""
    first_choice, first_outcome, successors, probabilities, costs, try_costs, _, _, _ = region
    converged = True
    for state in range(target_count, len(values)):
        least, best = np.inf, first_choice[state]
        for choice in range(first_choice[state], first_choice[state + 1]):
            cost = costs[choice]
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                cost += probabilities[outcome] * values[successors[outcome]]
            if cost < least:
                least, best = cost, choice
        if abs(least - values[state]) > RESIDUAL * try_costs[best]:
            converged = False
        values[state], policy[state] = least, best
    for _ in range(0 if converged else SWEEPS_A_ROUND - 1):
        for state in range(target_count, len(values)):
            chosen = np.uint32(policy[state])
            cost = costs[chosen]
            for outcome in range(first_outcome[chosen], first_outcome[chosen + 1]):
                cost += probabilities[outcome] * values[successors[outcome]]
            values[state] = cost
    return converged


@kernel
def _restore_descent(region: _Region, values: Floats, policy: Indices, target_count: int) -> bool:
    """Where sweeps were cut short and left a state with no way down, follow the search's path. Says if any did."""
    _, first_outcome, successors, _, costs, try_costs, _, parents, parent_choices = region
    changed = False
    for state in range(target_count, len(values)):
        choice, lowest = policy[state], np.inf
        for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
            lowest = min(lowest, values[successors[outcome]])
        if lowest + CLEAR_DESCENT * try_costs[choice] > values[state]:
            changed = True
            policy[state] = parent_choices[state]
            values[state] = max(values[state], values[parents[state]] + costs[policy[state]])
    return changed

"""Levels of options, and planning through them.

The options of a level are the edges of a deterministic graph on its centres, and that graph is the model of the next
level. A plan goes up, solving a small region around the goal at each level and the whole of the top, and then down:

    W(s) = min(cost of the goal's own option at s,  min over options of its cost at s + W(its centre))

Each state takes the action of the cheapest. That action may always lead to a state of lower W, so a run arrives with
probability 1, and one that slips out of an option's region simply finds another option there.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from threading import Lock
from typing import NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import offsets
from mdplang.routing.clustering import Clustering, betweenness, lookahead_costs
from mdplang.routing.options import Graph, GroundSolver, Option, PathSolver

WIDEST_RANGE = 1e13  # of costs, beyond which rounding could hide the descent of W
_NO_OPTION = (np.inf, -1)


class OptionTable(NamedTuple):
    """For each state, the options that can be followed from it. An option is not listed at its own centre."""

    first: Indices  # (states + 1,)
    clusters: Indices  # the cluster to whose centre the option leads
    costs: Floats
    actions: Indices

    @staticmethod
    def of(options: Sequence[Option], state_count: int) -> "OptionTable":
        counts = np.zeros(state_count, np.int32)
        for option in options:
            counts[option.states[1:]] += 1
        first = offsets(counts)
        table = OptionTable(first, np.empty(first[-1], np.int32), np.empty(first[-1]), np.empty(first[-1], np.int32))
        free = first[:-1].copy()
        for cluster, option in enumerate(options):
            _insert(table, free, cluster, option)
        return table

    def cheapest(self, to_go: Floats, goal_option: Option) -> Floats:
        """The cost to the goal from each state: the least of the goal's own option, and of each other option plus the
        cost `to_go` from its centre. Infinite where there is no way."""
        least = np.full(len(self.first) - 1, np.inf)
        least[goal_option.states] = goal_option.costs
        _relax(self, to_go, least)
        return least

    def graph(self, centres: Indices) -> Graph:
        """The clusters as states, with an edge for each option that no two others can replace."""
        tails, heads, costs = _needed_edges(self, centres)
        return Graph.of(len(centres), tails, heads, heads, costs, costs)


@kernel
def _insert(table: OptionTable, free: Indices, cluster: int, option: Option) -> None:
    _, clusters, costs, actions = table
    for position in range(1, len(option.states)):
        entry = free[option.states[position]]
        clusters[entry], costs[entry], actions[entry] = cluster, option.costs[position], option.actions[position]
        free[option.states[position]] = entry + 1


@kernel
def _relax(table: OptionTable, to_go: Floats, least: Floats) -> None:
    first, clusters, costs, _ = table
    for state in range(len(least)):
        cost = least[state]
        for entry in range(np.uint32(first[state]), np.uint32(first[state + 1])):
            cost = min(cost, costs[entry] + to_go[np.uint32(clusters[entry])])
        least[state] = cost


@kernel
def _better_action(table: OptionTable, to_go: Floats, state: int, cost: float, action: int) -> int:
    """The action of the state's cheapest option, or `action` if none beats `cost`."""
    first, clusters, costs, actions = table
    for entry in range(first[state], first[state + 1]):
        if costs[entry] + to_go[clusters[entry]] < cost:
            cost, action = costs[entry] + to_go[clusters[entry]], actions[entry]
    return action


@kernel
def _all_actions(table: OptionTable, to_go: Floats, goal_option: Option) -> Indices:
    chosen = np.empty(len(table.first) - 1, np.int32)
    for state in range(len(chosen)):
        chosen[state] = _better_action(table, to_go, state, np.inf, -1)
    for position, state in enumerate(goal_option.states):
        chosen[state] = _better_action(table, to_go, state, goal_option.costs[position], goal_option.actions[position])
    return chosen


@kernel
def _needed_edges(table: OptionTable, centres: Indices) -> tuple[Indices, Indices, Floats]:
    first, clusters, costs, _ = table
    room = 0
    for centre in centres:
        room += first[centre + 1] - first[centre]
    tails, heads = np.empty(room, np.int32), np.empty(room, np.int32)
    kept_costs = np.empty(room, np.float64)
    in_two = np.zeros(len(centres), np.float64)  # the cheapest way to each neighbour by two options
    count = 0
    for cluster in range(len(centres)):
        own = range(first[centres[cluster]], first[centres[cluster] + 1])
        for entry in own:
            in_two[clusters[entry]] = np.inf
        for entry in own:
            between = centres[clusters[entry]]
            for second in range(first[between], first[between + 1]):
                in_two[clusters[second]] = min(in_two[clusters[second]], costs[entry] + costs[second])
        for entry in own:
            if costs[entry] < in_two[clusters[entry]]:
                tails[count], heads[count], kept_costs[count] = cluster, clusters[entry], costs[entry]
                count += 1
    return tails[:count], heads[:count], kept_costs[:count]


class Sizes(NamedTuple):
    """In states of the level below."""

    spacing: int  # every state is among this many nearest states of some centre
    region: int  # of an option
    goal_region: int


class Scale(NamedTuple):
    ground: Sizes = Sizes(100, 800, 400)
    above: Sizes = Sizes(40, 400, 300)
    top: int = 800  # a graph this small gets no level above it

    def at(self, height: int) -> Sizes:
        return self.above if height else self.ground


@dataclass(frozen=True, eq=False)
class Level:
    centres: Indices  # (clusters,)  states of the level below
    cluster_of: Indices  # (states of the level below,)  -1 for a state that no route passes
    table: OptionTable


class HierarchicalPlan:
    """A policy for one goal. Its action is -1 at the goal, and where the levels do not lead there."""

    def __init__(self, table: OptionTable, to_go: Floats, goal_option: Option) -> None:
        self._table, self._to_go, self._goal_option = table, to_go, goal_option
        self._plain_table = tuple(table)  # Numba is slower to recognise a named one, and this is for every step
        ends = zip(goal_option.costs.tolist(), goal_option.actions.tolist(), strict=True)
        self._near_goal = dict(zip(goal_option.states.tolist(), ends, strict=True))

    def action(self, state: int) -> int:
        return _better_action(self._plain_table, self._to_go, state, *self._near_goal.get(state, _NO_OPTION))

    def actions(self) -> Indices:
        return _all_actions(self._table, self._to_go, self._goal_option)


class Stack:
    """A model and the levels above it. `core` marks the states that can be goals: those that runs can return to."""

    def __init__(self, mdp: Mdp, core: Bools, scale: Scale) -> None:
        self.mdp, self.core, self.scale = mdp, core, scale
        self.levels: list[Level] = []
        self._solvers: list[PathSolver] = [GroundSolver(mdp)]
        self._cores = [core]
        self._entries: list[Bools] = []  # the centres in the core: a goal's region must hold one
        self._lock = Lock()
        self._most_to_go = WIDEST_RANGE * -mdp.rewards.max()

    def build(self) -> None:
        members, costs = ~self.mdp.terminal, lookahead_costs(self.mdp, self._solvers[0].graph)
        while True:
            solver, core, sizes = self._solvers[-1], self._cores[-1], self.scale.at(len(self.levels))
            clustering = Clustering(solver, sizes.region)
            clustering.cover(members, core, betweenness(solver.graph, costs, members), sizes.spacing)
            clustering.split(core)
            self.add(Level(clustering.centres, clustering.cluster_of, OptionTable.of(clustering.options, len(core))))
            count = len(clustering.options)
            if count <= self.scale.top or 2 * count > len(core):
                return
            members, costs = np.ones(count, np.bool_), self._solvers[-1].graph.costs

    def add(self, level: Level) -> None:
        core = self._cores[-1]
        entries = np.zeros(len(core), np.bool_)
        entries[level.centres] = core[level.centres]
        self._most_to_go -= level.table.costs.max(initial=0.0)
        self.levels.append(level)
        self._entries.append(entries)
        self._cores.append(core[level.centres])
        self._solvers.append(PathSolver(level.table.graph(level.centres)))

    def plan(self, goals: Indices) -> HierarchicalPlan | None:
        """The goals are distinct, in the core and in one end component. None if arrival would be in doubt."""
        targets, final_costs = goals, np.zeros(len(goals))
        goal_options: list[Option] = []
        with self._lock:
            for level, solver, entries in zip(self.levels, self._solvers, self._entries, strict=False):
                size = self.scale.at(len(goal_options)).goal_region + len(targets)
                goal_option = solver.solve(targets, final_costs, size, entries)
                goal_options.append(goal_option)
                clusters = level.cluster_of[goal_option.states]
                at_centre = level.centres[clusters] == goal_option.states
                targets, final_costs = clusters[at_centre], goal_option.costs[at_centre]
            to_go = np.full(len(self.levels[-1].centres), np.inf)
            top = self._solvers[-1].solve(targets, final_costs, len(to_go))
        if not max(goal_option.costs.max() for goal_option in (*goal_options, top)) < self._most_to_go:
            return None
        to_go[top.states] = top.costs
        for level, goal_option in zip(self.levels[:0:-1], goal_options[:0:-1], strict=True):
            to_go = level.table.cheapest(to_go, goal_option)
        return HierarchicalPlan(self.levels[0].table, to_go, goal_options[0])

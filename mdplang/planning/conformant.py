"""Conformant planning: the shortest fixed sequence of actions that is sure to end (Cimatti and Roveri, 2000).

A *belief* is the set of states, with the monitors' memory, that a run may be in. A* searches the beliefs, guided by
the steps that the worst of those states needs even when states are seen.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from heapq import heappop, heappush
from itertools import count

import numpy as np

from mdplang import progress
from mdplang.diagrams import Diagram
from mdplang.language import ir
from mdplang.limits import Limit
from mdplang.logic import Monitor
from mdplang.symbolic.product import ProductSpace
from mdplang.symbolic.sets import StateSpace

BELIEFS = Limit("beliefs", 200_000, "sets of states")

_Actions = tuple["_Actions", int] | None  # the earlier ones, and the last


def shortest_sequence(base: StateSpace) -> list[int] | None:
    """Every run of it meets each formula that must hold with probability 1, or with 0. None if there is none."""
    program, manager = base.model.program, base.model.manager
    sure = [
        (Monitor(line.subject, line.name), line.relation == ">=")
        for line in program.requirements
        if not isinstance(line.subject, ir.Total) and (line.relation, line.threshold) in ((">=", 1), ("<=", 0))
    ]
    space = ProductSpace(base, [monitor for monitor, _ in sure])
    ends, settles = base.reachable & base.model.terminal, space.joint.begins[-1] + 1
    needed = base.strong_distances(ends, base.choices)
    most = np.inf if program.horizon is None else program.horizon
    at = cache(space.at)

    @cache
    def failing(step: int) -> Diagram:
        verdicts = (space.holds_at_rest(which, step).equals(not wanted) for which, (_, wanted) in enumerate(sure))
        return ends & manager.union(verdicts)

    moves = [
        (number, rule, rule.action.diagram.equals(number) & kept)
        for rule, kept in zip(base.model.rules, base.choices, strict=True)
        for number in rule.numbers.tolist()
    ]
    barred = [~pairs.exists(rule.levels) for _, rule, pairs in moves]

    def following(belief: Diagram, step: int) -> Iterator[tuple[int, Diagram]]:
        for (number, rule, pairs), unavailable in zip(moves, barred, strict=True):
            if not belief & unavailable:
                yield number, at(min(step, settles)).image(rule, belief & pairs)

    queue: list[tuple[float, int, int, Diagram, _Actions]] = []
    fewest: dict[tuple[Diagram, int], int] = {}
    offers = count()

    def offer(states: Diagram, step: int, actions: _Actions) -> None:
        belief, clock = states.without(ends), min(step, settles)
        if fewest.get((belief, clock), np.inf) > step and not states & failing(clock):
            fewest[belief, clock] = step
            BELIEFS.verify(len(fewest), "the search for a fixed sequence")
            if (least := step + float((belief * needed).leaves[-1])) <= most and least < np.inf:
                heappush(queue, (least, -step, next(offers), belief, actions))

    offer(space.starts & space.by_memory(np.arange(1 << len(space.levels)) == 0), 0, None)
    with progress.task("Searching sets of states") as update:
        while queue:
            _, negated, _, belief, actions = heappop(queue)
            if not belief:
                return _listed(actions)
            if fewest[belief, min(step := -negated, settles)] == step:
                for number, after in following(belief, step):
                    offer(after, step + 1, (actions, number))
            update(len(fewest))
    return None


def _listed(actions: _Actions) -> list[int]:
    found = []
    while actions:
        actions, last = actions
        found.append(last)
    return found[::-1]

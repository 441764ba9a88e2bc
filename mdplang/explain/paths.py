"""The likeliest runs that show something: a formula that fails, or a cycle of a loop."""

import heapq
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import numpy as np

from mdplang import work
from mdplang.answer import FailingRun, Moment
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.policy.plan import NO_ACTION
from mdplang.problem import Problem
from mdplang.problem.objectives import Event

Position = tuple[int, int]  # a state of the product, and the step for as long as that matters
Node = TypeVar("Node", int, Position)

_MOST_NODES = 500_000


def likeliest_path(
    starts: Iterable[tuple[Node, float]],
    onward: Callable[[Node], Iterable[tuple[Node, float]]],
    is_end: Callable[[Node], bool],
) -> tuple[list[Node], float] | None:
    """The path and its probability, by Dijkstra's method. None if there is none, or it would take too long."""
    queue: list[tuple[float, Node, Node]] = sorted((-math.log(chance), node, node) for node, chance in starts)
    came_from: dict[Node, Node] = {}
    while queue and len(came_from) < _MOST_NODES:
        surprise, node, before = heapq.heappop(queue)
        if node in came_from:
            continue
        came_from[node] = before
        work.spend(30_000)
        if is_end(node):
            path = [node]
            while came_from[path[-1]] != path[-1]:
                path.append(came_from[path[-1]])
            return path[::-1], math.exp(-surprise)
        for after, chance in onward(node):
            if after not in came_from:
                heapq.heappush(queue, (surprise - math.log(chance), after, node))
    return None


def failing_run(problem: Problem, evaluation: PolicyEvaluation, failure: Event) -> FailingRun | None:
    """It is shown as far as the step that decides it."""
    product, automaton, horizon = evaluation.product, failure.automaton, problem.mdp.horizon
    reads_actions = automaton.letters.shape[1] > 1

    failing_for_ever = evaluation.states_of(evaluation.recurrent & evaluation.verdicts(failure))

    def is_lost(position: Position) -> bool:
        state = automaton.progress[product.memory[position[0]]][failure.which]
        return automaton.verdict(failure.which, state, position[1]) == failure.verdict

    def action_at(position: Position) -> int:
        return NO_ACTION if position[1] == horizon else evaluation.plan.action(*position)

    def onward(position: Position) -> Iterator[tuple[Position, float]]:
        (state, step), action = position, action_at(position)
        mdp = product.stage_at(step).mdp
        for choice in mdp.choices_of(state):
            if mdp.actions[choice] == action:
                outcomes = mdp.outcomes_of(choice)
                for after, chance in zip(mdp.successors[outcomes].tolist(), mdp.probabilities[outcomes], strict=True):
                    yield (after, min(step + 1, evaluation.steps)), chance

    def has_failed(position: Position) -> bool:
        state, step = position
        if is_lost(position):
            return True
        if product.ends[state] or step == horizon:
            return bool(failure.at_rest(product.stage_at(step))[state])
        if not reads_actions and any(is_lost(after) for after, _ in onward(position)):
            return True
        return step == evaluation.steps and bool(failing_for_ever[state])

    start = product.stages[0].mdp.start
    found = likeliest_path((((int(state), 0), start[state]) for state in np.flatnonzero(start)), onward, has_failed)
    if found is None:
        return None
    path, probability = found
    actions = [*map(action_at, path[:-1]), NO_ACTION]
    states = (int(product.base_state[state]) for state, _ in path)
    return FailingRun(tuple(moment(problem, *pair) for pair in zip(states, actions, strict=True)), probability)


def moment(problem: Problem, state: int, action: int) -> Moment:
    return Moment(state, problem.states.show(state), None if action < 0 else problem.mdp.action_names[action])

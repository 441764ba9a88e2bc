"""How a formula fails under the plan that is best for it: how rarely, and by which run."""

from collections.abc import Iterator

import numpy as np

from mdplang.answer import FailingRun, Moment
from mdplang.planning.explain.paths import likeliest_path
from mdplang.planning.score.figures import Event, Objective
from mdplang.planning.score.run import Run
from mdplang.planning.search.arena import Arena, Response
from mdplang.policy.plan import NO_ACTION
from mdplang.problem.definition import Problem

_CLOSENESS = 1e-2  # relative: a tiny risk is shown to about two digits
_MOST_ZOOMS = 12
_LEAST_RISK = 1e-190

Position = tuple[int, int]  # a state of the product, and the step for as long as that matters


def least_risk(arena: Arena, failure: Event, run: Run) -> tuple[float, bool, Run]:
    """A risk too small for an absolute tolerance, whether it is proven the least, and its plan.

    Each round magnifies the objective by the last plan's risk.
    """
    risk, least = _risk(run, failure), 0.0
    for _ in range(_MOST_ZOOMS):
        if least >= risk * (1 - 10 * _CLOSENESS) or risk < _LEAST_RISK:
            break
        response = arena.respond(Objective(((-1 / risk, failure),)), _CLOSENESS, absolute=False)
        assert isinstance(response, Response)
        least, smaller = max(least, -response.upper * risk), _risk(response.run, failure)
        if not smaller < risk * (1 - _CLOSENESS):
            break
        risk, run = smaller, response.run
    return risk, least >= risk * (1 - 10 * _CLOSENESS), run


def _risk(run: Run, failure: Event) -> float:
    figure = run.expect(failure, 1e-9)
    for _ in range(_MOST_ZOOMS):
        closer = run.expect(failure, max(figure.estimate, figure.upper * 1e-12) * _CLOSENESS / 10)
        if figure.width <= figure.upper * _CLOSENESS or closer.width >= figure.width:
            break
        figure = closer
    return figure.upper


def failing_run(problem: Problem, run: Run, failure: Event) -> FailingRun | None:
    """It is shown as far as the step that decides it."""
    product, watch, horizon = run.product, failure.watch, problem.mdp.horizon
    monitor = watch.monitors[failure.which]
    lost = [monitor.verdict(states[failure.which]) == failure.verdict for states in watch.progress]
    reads_actions = watch.letters.shape[1] > 1

    def action_at(position: Position) -> int:
        return NO_ACTION if position[1] == horizon else run.plan.action(*position)

    def onward(position: Position) -> Iterator[tuple[Position, float]]:
        (state, step), action = position, action_at(position)
        mdp = product.stage_at(step).mdp
        for choice in mdp.choices_of(state):
            if mdp.actions[choice] == action:
                outcomes = mdp.outcomes_of(choice)
                for after, chance in zip(mdp.successors[outcomes].tolist(), mdp.probabilities[outcomes], strict=True):
                    yield (after, min(step + 1, run.steps)), chance

    def has_failed(position: Position) -> bool:
        state, step = position
        if lost[product.memory[state]]:
            return True
        if product.ends[state] or step == horizon:
            return bool(failure.at_rest(product.stage_at(step))[state])
        if not reads_actions and any(lost[product.memory[after]] for (after, _), _ in onward(position)):
            return True
        return step == run.steps and bool(run.recurrent[state] and failure.for_ever[state])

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

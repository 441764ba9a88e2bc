"""Warnings about requirements that are met or missed only through how time is counted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdplang.diagnostics import Diagnostic, warning
from mdplang.dynamics.labels import reads_action
from mdplang.language import ir, walk
from mdplang.language.evaluate import evaluate
from mdplang.logic import Stage
from mdplang.mdp import Bools
from mdplang.planning.score.figures import Event
from mdplang.planning.score.gains import Gain
from mdplang.planning.score.strategy import Strategy
from mdplang.planning.search.arena import Arena
from mdplang.planning.search.contest import Contest
from mdplang.planning.search.pool import Found, Pool
from mdplang.problem.definition import Problem, is_certain, wants_more

_NOTICEABLE = 1e-4  # of the runs


def put_off(problem: Problem, contest: Contest, arena: Arena, strategy: Strategy) -> Iterator[Diagnostic]:
    waiting = [weight * arena.put_off[run] for weight, run in strategy.parts if run in arena.put_off]
    for requirement in problem.requirements if waiting else ():
        failure = contest.gains[requirement.name].quantity
        if isinstance(failure, Event):
            monitor = failure.watch.monitors[failure.which]
            open_ = np.array([monitor.verdict(states[failure.which]) is None for states in failure.watch.progress])
            if sum(waiting) @ (failure.for_ever & open_[failure.product.memory]) > _NOTICEABLE:
                message = f"`{requirement.name}` is met only by putting it off until the rewards no longer matter"
                yield warning(message, requirement.span, "give it a deadline, as in `F[0,50]`")


def fails_only_at_rest(
    problem: Problem, requirement: ir.Requirement, contest: Contest, strategy: Strategy | None
) -> Iterator[Diagnostic]:
    """Under the returned strategy or, if there is none, whether that alone makes the requirement infeasible."""
    failure = contest.gains[requirement.name].quantity
    mentions_ended = any(isinstance(node, ir.Doing) and ir.NO_ACTION in node.actions for node in walk(requirement))
    if not isinstance(failure, Event) or not wants_more(requirement) or mentions_ended:
        return
    real = _RealFailure(problem, failure)
    if all(np.array_equal(real.at_rest(stage), failure.at_rest(stage)) for stage in failure.product.stages):
        return
    if strategy:
        applies = strategy.gain(Gain(1, real), 1.0).upper == 0 < strategy.gain(Gain(1, failure), 1.0).upper
    elif requirement.threshold is None or contest.can_meet([requirement]):
        applies = False
    elif is_certain(requirement):
        applies = Arena(failure.product, [real]).playable
    else:
        row = replace(contest.row(requirement), gain=Gain(-1, real))
        applies = isinstance(Pool(Arena(failure.product)).meet([row]), Found)
    if applies:
        message = (
            f"`{requirement.name}` fails only after the run has ended, while its last state repeats with no action"
        )
        hint = "excuse that part with `ended`, as in `G(ended or ...)` or `F[0,5](ended or ...)`"
        yield warning(message, requirement.span, hint)


class _RealFailure(Event):
    """A failure, unless the run ends while the formula would still hold had it gone on."""

    def __init__(self, problem: Problem, failure: Event) -> None:
        super().__init__(failure.product, failure.watch, failure.which, failure.verdict)
        self._problem, self._failure = problem, failure

    def _find_at_rest(self, stage: Stage) -> Bools:
        failed, monitor, table = (
            self._failure.at_rest(stage).copy(),
            self.watch.monitors[self.which],
            self._problem.states,
        )
        ends = np.flatnonzero(failed)
        rows, progress = (
            table.rows[self.product.base_state[ends]],
            self.watch.states_of(self.which, self.product.memory[ends]),
        )
        conditions = [atom.condition for atom in monitor.atoms]
        actions = range(len(self._problem.mdp.action_names)) if any(map(reads_action, conditions)) else [ir.NO_ACTION]
        for action in actions if len(ends) else ():
            truths = [evaluate(each, table.variables, rows, np.full(len(rows), action)) for each in conditions]
            cases, inverse = np.unique(np.column_stack([progress, *truths]), axis=0, return_inverse=True)
            after = (monitor.step(case[0], list(map(bool, case[1:])), stage.begins) for case in cases.tolist())
            failed[ends] &= ~np.array([monitor.for_ever(state) for state in after])[inverse.ravel()]
        return failed

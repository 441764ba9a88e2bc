"""Warnings about requirements that are met or missed only through how time is counted."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdplang.checker.mixture import Mixture
from mdplang.diagnostics import Diagnostic, warning
from mdplang.dynamics.labels import reads_action
from mdplang.explain.conflict import can_meet
from mdplang.language import ir, walk
from mdplang.language.evaluate import evaluate
from mdplang.logic import Stage
from mdplang.mdp import Bools
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, wants_more
from mdplang.problem.objectives import Event

_NOTICEABLE = 1e-4  # of the runs


def put_off(problem: Problem, constrained: ConstrainedMdp, policy: Mixture) -> Iterator[Diagnostic]:
    timed_steps = constrained.product.stages[-1].begins
    late = [
        weight * np.bincount(each.induced.states, each.mass)
        for weight, each in policy.parts
        if each.puts_off and problem.mdp.discount < 1
    ]
    for requirement in problem.requirements if late else ():
        if isinstance(constrained.quantities[requirement.name], Event):
            failure = constrained.failure(requirement)
            states = (each[failure.which] for each in failure.automaton.progress)
            open_ = np.array([failure.automaton.verdict(failure.which, each, timed_steps) is None for each in states])
            if sum(late) @ (failure.for_ever & open_[failure.product.memory] & ~failure.product.ends) > _NOTICEABLE:
                message = f"`{requirement.name}` is met only by putting it off until the rewards no longer matter"
                yield warning(message, requirement.span, "give it a deadline, as in `F[0,50]`")


def fails_only_at_rest(
    problem: Problem, requirement: ir.Requirement, constrained: ConstrainedMdp, policy: Mixture | None, tolerance: float
) -> Iterator[Diagnostic]:
    """Under the returned policy or, if there is none, whether that alone makes the requirement infeasible."""
    mentions_ended = any(isinstance(node, ir.Doing) and ir.NO_ACTION in node.actions for node in walk(requirement))
    if not isinstance(constrained.quantities[requirement.name], Event) or not wants_more(requirement) or mentions_ended:
        return
    if (failure := constrained.failure(requirement)).monitor.has_marks:
        return  # excusing the end would reward a patrol for falling into a pit
    real = _RealFailure(problem, failure)
    if all(np.array_equal(real.at_rest(stage), failure.at_rest(stage)) for stage in failure.product.stages):
        return
    if policy:
        applies = policy.can_happen(failure) and not policy.can_happen(real)
    else:
        excused = replace(constrained, quantities={requirement.name: real.complement})
        applies = can_meet(constrained, [requirement], tolerance) is False and bool(
            can_meet(excused, [requirement], tolerance)
        )
    if applies:
        message = (
            f"`{requirement.name}` fails only after the run has ended, while its last state repeats with no action"
        )
        hint = "excuse that part with `ended`, as in `G(ended or ...)` or `F[0,5](ended or ...)`"
        yield warning(message, requirement.span, hint)


class _RealFailure(Event):
    """A failure, unless the run ends while the formula would still hold had it gone on."""

    def __init__(self, problem: Problem, failure: Event) -> None:
        super().__init__(failure.product, failure.automaton, failure.which, failure.verdict)
        self._problem, self._failure = problem, failure

    def find_at_rest(self, stage: Stage) -> Bools:
        failed, monitor, table = self._failure.at_rest(stage).copy(), self.monitor, self._problem.states
        lost = [
            self.automaton.verdict(self.which, each[self.which], stage.begins) is not None
            for each in self.automaton.progress
        ]
        ends = np.flatnonzero(failed & ~np.array(lost)[self.product.memory[: len(failed)]])
        rows = table.rows[self.product.base_state[ends]]
        progress = self.automaton.states_of(self.which, self.product.memory[ends])
        conditions = [atom.condition for atom in monitor.atoms]
        actions = range(len(self._problem.mdp.action_names)) if any(map(reads_action, conditions)) else [ir.NO_ACTION]
        for action in actions if len(ends) else ():
            truths = [
                evaluate(each, table.variables, rows, np.full(len(rows), action), needed=0) for each in conditions
            ]
            cases, inverse = np.unique(np.column_stack([progress, *truths]), axis=0, return_inverse=True)
            after = (monitor.step(case[0], list(map(bool, case[1:])), stage.begins) for case in cases.tolist())
            failed[ends] &= ~np.array([monitor.for_ever(state) is not False for state in after])[inverse.ravel()]
        return failed

"""Totals that are infinite because runs do not end."""

import math
from dataclasses import replace

from mdplang.answer import Answer, Status
from mdplang.checker.proposal import Unbounded
from mdplang.checker.scoring import answer_of
from mdplang.checker.verdict import Verdict
from mdplang.diagnostics import fault
from mdplang.explain.conflict import can_meet
from mdplang.language import ir
from mdplang.mdp import graph
from mdplang.planning import Checked, plan_and_check
from mdplang.problem import Problem
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.criterion import LongRunAverage
from mdplang.problem.definition import kind_of

_ENDED = ir.Atom(ir.Doing(range(ir.NO_ACTION, ir.NO_ACTION + 1)), "ended")
_ENDS = ir.Requirement("the end", ir.Temporal("F", (_ENDED,), 0, None), "min", None, "F ended")


def infinite_answer(problem: Problem, tolerance: float) -> Answer | None:
    """Under a reachability criterion. None if the optimum is that of the policies that are sure to end."""
    mdp, lines, is_cost = problem.mdp, problem.requirements, problem.program.criterion == "reachability_cost"
    if not problem.program.is_reachability or not (endless := graph.lingering(mdp, mdp.terminal)).any():
        return None
    if extreme := next((line for line in lines if line.threshold is None), None):
        message = f"where runs may not end, a reachability criterion cannot stand with a `{extreme.relation}` line"
        raise fault(message, extreme.span, "give it a threshold, or remove the `criterion` line")
    if lines:
        is_infinite = _cannot_end(problem, tolerance) if is_cost else _can_go_on(problem, tolerance)
        cause = f"{'no' if is_cost else 'a'} policy that meets the requirements"
    else:
        is_infinite = not is_cost or not graph.almost_surely_reach(mdp, mdp.terminal)[0][mdp.start > 0].all()
        cause = "no policy" if is_cost else f"from {problem.states.show(int(endless.argmax()))}, a policy"
    if is_infinite is False:
        return None
    cause += " is sure to end the run" if is_cost else " may never end the run"
    status, note = Status.UNBOUNDED, f"the total is infinite, since {cause}"
    if is_infinite is None:
        status, note = Status.UNPROVEN, f"it could not be told whether {cause}, which would make the total infinite"
    answer = answer_of(problem, ConstrainedMdp.following(problem, ()), Verdict(status, note=note), tolerance)
    copies = _copies_of_value(problem, -math.inf if is_cost else math.inf) if is_infinite else {}
    measures = {
        name: replace(answer.measures[name], estimate=each, bounds=(each, each)) for name, each in copies.items()
    }
    return replace(answer, measures={**answer.measures, **measures})


def _copies_of_value(problem: Problem, value: float) -> dict[str, float]:
    """The measures that total the rewards, or their negative."""
    mdp, found = problem.mdp, dict[str, float]()
    for measure in problem.program.measures:
        form = measure.subject.arithmetic if isinstance(measure.subject, ir.Total) else None
        if isinstance(form, ir.WeightedSum) and form.kind == "total" and form.weights:
            totals = [sign * value for sign in problem.payoff(form).signs_as_rewards(mdp)]
            found |= {measure.name: max(totals)} if totals else {}
    return found


def infinite_extreme(problem: Problem, checked: Checked, tolerance: float) -> Verdict | None:
    """For a total `with max` or `min`. The planner leaves out the policies under which it is infinitely bad."""
    lines, proposal = problem.requirements, checked.planned.proposal
    extremes = [line for line in lines if line.threshold is None]
    if checked.verdict.status == Status.UNBOUNDED and isinstance(proposal, Unbounded):
        raised = extremes[len(proposal.ceilings) :][:1]
        notes = (f"`{each.name}` has no {'upper' if each.relation == 'max' else 'lower'} limit" for each in raised)
        return next((Verdict(Status.UNBOUNDED, note=note) for note in notes), None)
    names = " or ".join(f"`{line.name}`" for line in extremes if kind_of(line) == "total")
    if checked.verdict.status != Status.INFEASIBLE or not names:
        return None
    if (is_feasible := can_meet(ConstrainedMdp.following(problem, lines), lines, tolerance)) is None:
        return Verdict(Status.UNPROVEN, note=f"either no policy meets the requirements, or {names} is infinite")
    return (
        Verdict(Status.UNBOUNDED, note=f"{names} is infinite under every policy that counts") if is_feasible else None
    )


def _cannot_end(problem: Problem, tolerance: float) -> bool | None:
    lines = problem.requirements
    proper = ConstrainedMdp.following(problem, lines, endless=True)
    if (can_end := can_meet(proper, lines, tolerance)) is not False:
        return None if can_end is None else False
    return can_meet(replace(proper, criterion=LongRunAverage()), lines, tolerance)


def _can_go_on(problem: Problem, tolerance: float) -> bool | None:
    lines = (*problem.requirements, _ENDS)
    endless = replace(ConstrainedMdp.following(problem, lines, endless=True), criterion=LongRunAverage())
    verdict = plan_and_check(endless.requiring(lines, last=()), tolerance).verdict
    if verdict.status != Status.OPTIMAL or not verdict.policy:
        return False if verdict.status == Status.INFEASIBLE else None
    # A share that is small enough may be only what rounding leaves of a tight threshold.
    share = sum(weight for weight, plan in verdict.policy.parts if not plan.is_proper)
    return bool(share) if not 0 < share < tolerance else None

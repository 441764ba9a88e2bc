"""Where only the policies that are sure to end count: what the others would change."""

from collections.abc import Sequence
from dataclasses import replace

from mdplang import digits
from mdplang.answer import Status
from mdplang.checker.scoring import as_stated
from mdplang.explain.best import Best, best_of
from mdplang.explain.conflict import can_meet
from mdplang.interval import Interval
from mdplang.language import ir
from mdplang.mdp import graph
from mdplang.planning import Checked, plan_and_check
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.criterion import LongRunAverage, ShortestPath
from mdplang.problem.definition import Problem, kind_of


def leaves_policies_out(problem: Problem) -> bool:
    is_the_rule = isinstance(problem.criterion, ShortestPath) and not problem.program.is_reachability
    return is_the_rule and bool(graph.lingering(problem.mdp, problem.mdp.terminal).any())


def rule(changes: list[str]) -> str | None:
    """The note that says what the rule changes, and how to lift it."""
    if not changes:
        return None
    return (
        "only policies that are sure to end count, since the rewards have no discount and no horizon. "
        f"If endless ones counted too, {', and '.join(changes)}. "
        "To count them, add a `discount` or `criterion average`, or remove the rewards"
    )


def changes_to_verdict(problem: Problem, checked: Checked, tolerance: float) -> list[str]:
    lines, verdict = problem.requirements, checked.verdict
    extremes = [line for line in lines if line.threshold is None]
    endless = _counting_endless(problem, checked.problem, lines)
    if verdict.status == Status.INFEASIBLE:
        return ["the requirements could be met"] if can_meet(endless, lines, tolerance) else []
    if not extremes or not verdict.optima:
        return []
    found = plan_and_check(endless.requiring(lines, last=()), tolerance).verdict
    for line, ours, theirs in zip(extremes, verdict.optima, found.optima, strict=False):
        if found.status == Status.OPTIMAL and _differ(as_stated(*ours), as_stated(*theirs)):
            shown = _shown(line, *as_stated(*theirs)) if kind_of(line) == "probability" else "better"
            return [f"`{line.name}` would be {shown}"]
    return []


def changes_to_best(
    problem: Problem, alone: ConstrainedMdp, line: ir.Requirement, best: Best, tolerance: float
) -> list[str]:
    failure = best.failure(line)
    if failure and failure.upper == 0:
        return []
    other = best_of(_counting_endless(problem, alone, [line]), line, tolerance)
    differs = other.proven and _differ((best.figure, best.complement), (other.figure, other.complement))
    return [f"the best for `{line.name}` would be {_shown(line, other.figure, other.complement)}"] if differs else []


def _counting_endless(problem: Problem, known: ConstrainedMdp, lines: Sequence[ir.Requirement]) -> ConstrainedMdp:
    if known.automaton and not all(monitor.judges_endless_runs for monitor in known.automaton.monitors):
        known = ConstrainedMdp.following(problem, lines, endless=True)
    return replace(known, criterion=LongRunAverage())


def _differ(ours: tuple[Interval, Interval | None], theirs: tuple[Interval, Interval | None]) -> bool:
    pairs = ((one, other) for one, other in zip(ours, theirs, strict=True) if one and other)
    return any(one.upper < other.lower or other.upper < one.lower for one, other in pairs)


def _shown(line: ir.Requirement, figure: Interval, complement: Interval | None) -> str:
    return digits.figure(kind_of(line), figure.bounds, complement.bounds if complement else None)

"""One problem solved: its status, its policy and that policy's proven figures, without explanations."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from mdplang.answer import Answer, Score, Status
from mdplang.logic import ProductAutomaton
from mdplang.planning.delivery import deliver
from mdplang.planning.free import Free, verify_can_end
from mdplang.planning.score.strategy import Strategy, blank_figure, score
from mdplang.planning.search.contest import Contest, Decision, prices_of
from mdplang.planning.search.pool import Found, Infeasible, Unbounded, Undecided
from mdplang.planning.search.single import best_single
from mdplang.problem.definition import Problem


@dataclass(frozen=True, eq=False)
class Solved:
    """An answer, with what its explanations are worked out from."""

    answer: Answer
    strategy: Strategy | None = None
    contest: Contest | None = None
    decision: Decision | None = None

    @property
    def watch(self) -> ProductAutomaton | None:
        return self.contest.watched.watch if self.contest else None


def solve(problem: Problem, tolerance: float, free: Callable[[], Free], deterministic: bool = False) -> Solved:
    """`free` gives the optimum with the requirements set aside, which is the answer when there are none."""
    if not problem.requirements and math.isfinite((best := free()).value.estimate):
        card = score(problem, best.strategy, tolerance, value=best.value)
        policy = deliver(problem, best.strategy, None, lambda: best.plan)
        return Solved(replace(_judged(card, best.value.upper, tolerance), policy=policy), best.strategy)
    contest = Contest(problem, problem.requirements, prune=True)
    decision = contest.decide(problem.requirements, tolerance)
    found = decision.outcome
    if not isinstance(found, Found):
        return Solved(_without_policy(problem, found, tolerance), None, contest, decision)
    strategy, prices = found.strategy, prices_of(decision, tolerance)
    if deterministic:
        strategy = Strategy(((1.0, best_single(decision.pool, list(decision.rows.values()), found, tolerance)),))
    card = score(problem, strategy, tolerance, contest.gains)
    figures = {name: replace(figure, price=prices.get(name)) for name, figure in card.requirements.items()}
    for name, ceiling in decision.ceilings.items():
        reached = strategy.gain(contest.gains[name], decision.pool.precision)
        figures[name] = replace(figures[name], met=ceiling - reached.lower <= tolerance * max(1, abs(reached.estimate)))
    answer = _judged(replace(card, requirements=figures), found.upper, tolerance)
    if answer.status != Status.OPTIMAL and len(found.strategy.parts) > len(strategy.parts):
        answer = as_asked_for(answer, card, "no single plan that meets the requirements was found")
    policy = deliver(problem, strategy, contest.watched.watch, lambda: free().plan)
    return Solved(replace(answer, policy=policy), strategy, contest, decision)


def as_asked_for(answer: Answer, card: Score, otherwise: str) -> Answer:
    """The status of a policy that the user chose over the optimal one."""
    if not card.meets_requirements:
        return replace(answer, status=Status.VIOLATED, note=otherwise, bounds=card.bounds)
    if not card.proven:
        return replace(answer, status=Status.UNPROVEN, note="the policy's figures could not be proven to the tolerance")
    assert answer.bounds is not None and card.value is not None
    gap = max(0.0, answer.bounds[1] - card.value)
    return replace(answer, status=Status.APPROXIMATE, note=None, gap=gap if math.isfinite(gap) else None)


def _judged(card: Score, upper: float, tolerance: float) -> Answer:
    """`optimal` is decided here, on the policy's own figures and the proven bound on every other policy."""
    answer = Answer(Status.UNPROVEN, card.value, None, None, card.requirements, card.measures, tolerance)
    if card.value is None or card.bounds is None or not math.isfinite(card.value):
        return replace(answer, value=None, note="the value of the best policy found could not be bounded")
    lower, upper = card.bounds[0], max(card.bounds[1], upper)
    answer = replace(answer, bounds=(lower, upper))
    if unmet := [f"`{name}`" for name, figure in card.requirements.items() if not figure.met]:
        return replace(answer, note=f"the policy could not be proven to meet {', '.join(unmet)}")
    if not upper - lower <= tolerance * max(1, abs(card.value)):
        return replace(answer, note="the bounds on the value hold, but could not be brought within the tolerance")
    if not card.proven:
        return replace(answer, note="the bounds on a probability or total could not be brought within the tolerance")
    return replace(answer, status=Status.OPTIMAL)


def _without_policy(problem: Problem, outcome: Infeasible | Unbounded | Undecided, tolerance: float) -> Answer:
    requirements = {each.name: blank_figure(each) for each in problem.requirements}
    measures = {each.name: blank_figure(each) for each in problem.program.measures}
    answer = Answer(Status.UNBOUNDED, requirements=requirements, measures=measures, tolerance=tolerance)
    if isinstance(outcome, Infeasible):
        verify_can_end(problem)
        return replace(answer, status=Status.INFEASIBLE)
    if isinstance(outcome, Undecided):
        return replace(answer, status=Status.UNPROVEN, note=outcome.reason, bounds=(-math.inf, math.inf))
    return answer

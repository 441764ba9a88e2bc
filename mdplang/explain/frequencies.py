"""Whether a patrol is put off to keep the rewards, and what a stated frequency of visits would cost."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mdplang.answer import Frequency, Status, Visits
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.explain.obstacles import conjuncts, recurring, shown
from mdplang.interval import Accuracy
from mdplang.language import ir
from mdplang.mdp.digraph import Digraph
from mdplang.planning import plan_and_check
from mdplang.policy.controller import NEXT_MODE, Controller
from mdplang.policy.plan import Plan
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, wants_more
from mdplang.problem.objectives import Event, Objective, value_under

_TOLERANCE = 1e-5


def is_put_off(policy: Mixture, failure: Event, visits: Sequence[Visits] | None) -> bool:
    """Whether the policy sets out to meet the formula only rarely or, under a discount, once that hides the rewards."""
    if policy.product.tail.discount == 1:
        chances = [controller.chances.min() for each in policy.plans if (controller := _rare_patrol(each.plan))]
        return bool(chances) and (visits is None or any(each.steps * min(chances) > 1e-2 for each in visits))

    def without_end(plan: PolicyEvaluation) -> PolicyEvaluation:
        earlier = plan.plan.changes[:, plan.plan.changes[0] < plan.steps]
        return PolicyEvaluation(plan.product, Plan(plan.plan.first, earlier), plan.solver) if plan.puts_off else plan

    greedy, risk = Mixture(tuple((weight, without_end(plan)) for weight, plan in policy.parts)), Objective(1, failure)
    return greedy.expect(risk, Accuracy(1e-5)).lower > policy.expect(risk, Accuracy(1e-5)).upper + 1e-4


def frequencies(
    problem: Problem, line: ir.Requirement, policy: Mixture, visits: Sequence[Visits]
) -> Iterator[Frequency]:
    formula, mdp = line.subject, problem.mdp
    assert not isinstance(formula, ir.Total)
    period = 10 ** math.ceil(math.log10(2 * Digraph.of(mdp).depths(mdp.start > 0).max() + 2))
    periods = [period, 10 * period]
    # Chance can rule out every deadline, or leave only the policy that never goes away.
    is_deterministic = len(mdp.successors) == mdp.choice_count
    if not is_deterministic and any(_rare_patrol(each.plan) for each in policy.plans):
        for period in periods:
            keener = Mixture(tuple((weight, _setting_out(plan, 1 / period)) for weight, plan in policy.parts))
            yield Frequency(period, keener.closely(value_under(problem.criterion), _TOLERANCE).estimate, ())
    # Each deadline multiplies the product, so a goal that is visited often anyway gets none.
    frequent = [each.goal for each in visits if each.steps <= periods[0] and problem.program.is_average]
    parts = [part for part in conjuncts(formula) if (goal := recurring(part)) is None or shown(goal) not in frequent]
    for period in periods[: 1 + is_deterministic] if wants_more(line) else ():
        if hurried := [changed for part in parts if (changed := _with_deadline(part, period - 1)) != part]:
            stricter = replace(line, subject=ir.Connect("and", (formula, *hurried), span=formula.span))
            lines = [stricter if each is line else each for each in problem.requirements]
            verdict = plan_and_check(ConstrainedMdp.of(problem.requiring(lines)), _TOLERANCE).verdict
            if verdict.status == Status.OPTIMAL:
                yield Frequency(period, verdict.optima[-1][1].estimate, tuple(map(shown, hurried)))


def _rare_patrol(plan: Plan) -> Controller | None:
    return plan.controller if plan.mode_count > 1 and plan.is_random else None


def _setting_out(plan: PolicyEvaluation, chance: float) -> PolicyEvaluation:
    if (controller := _rare_patrol(plan.plan)) is None:
        return plan
    odds = np.where(controller.draws[NEXT_MODE] > 0, chance, 1 - chance)
    controller = replace(controller, chances=np.where(controller.chances < 1, odds, 1.0))
    return PolicyEvaluation(plan.product, replace(plan.plan, controller=controller), plan.solver)


def _with_deadline(formula: ir.Formula, steps: int) -> ir.Formula:
    """For each `F` directly inside a `G`, or on the right of an implication there."""

    def hurried(node: ir.Formula) -> ir.Formula:
        match node:
            case ir.Temporal("F" | "U", _, _, None):
                return replace(node, high=steps)
            case ir.Connect("implies", (cause, effect)):
                return replace(node, operands=(cause, hurried(effect)))
            case ir.Connect("and" | "or", operands):
                return replace(node, operands=tuple(map(hurried, operands)))
        return node

    match formula:
        case ir.Connect("and" | "or", operands):
            return replace(formula, operands=tuple(_with_deadline(each, steps) for each in operands))
        case ir.Temporal("G", (inner,), _, None):
            return replace(formula, operands=(hurried(inner),))
    return formula

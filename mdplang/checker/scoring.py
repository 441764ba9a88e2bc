"""The proven figures of a policy, and the answer that a verdict comes to with them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mdplang.answer import Answer, Figure, Score, Status
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.checker.totals import calculated
from mdplang.checker.verdict import Verdict, is_close, meets
from mdplang.interval import Interval
from mdplang.language import ir
from mdplang.logic import Monitor
from mdplang.mdp import Bools, Mdp
from mdplang.problem.constrained import ConstrainedMdp, Constraint, payoff_of
from mdplang.problem.criterion import ShortestPath
from mdplang.problem.definition import Problem, Question, is_certain, kind_of
from mdplang.problem.objectives import Objective, Payoff, value_under


def answer_of(problem: Problem, constrained: ConstrainedMdp, verdict: Verdict, tolerance: float) -> Answer:
    """It stays `optimal` only if every figure that it reports is proven too."""
    if verdict.policy is None:
        requirements, measures = map(blank_figures, _lines(problem))
        bounds = (-math.inf, math.inf) if verdict.status == Status.UNPROVEN else None
        return Answer(verdict.status, None, bounds, None, requirements, measures, tolerance, note=verdict.note)
    *extremes, (_, value) = verdict.optima
    requirements, measures, wide = _figures(problem, verdict.policy, constrained, tolerance)
    for line, (form, optimum) in zip(
        (each for each in problem.requirements if each.threshold is None), extremes, strict=True
    ):
        met = verdict.status == Status.OPTIMAL or is_close(verdict.policy, form, optimum, tolerance)
        requirements[line.name] = replace(requirements[line.name], met=met)
    estimate = value.estimate if math.isfinite(value.estimate) else None
    answer = Answer(verdict.status, estimate, value.bounds, None, requirements, measures, tolerance, note=verdict.note)
    if verdict.status == Status.OPTIMAL and wide:
        names = ", ".join(f"`{name}`" for name in wide)
        note = f"the value is proven, but the bounds on {names} could not be brought within the tolerance"
        return replace(answer, status=Status.UNPROVEN, note=note)
    return answer


def as_chosen(card: Score, optimum: tuple[float, float], tolerance: float, otherwise: str) -> Answer:
    """The answer for a policy that the user chose over the optimal one, whose value is within these bounds."""
    answer = Answer(Status.VIOLATED, card.value, card.bounds, None, card.requirements, card.measures, tolerance)
    if card.value is None or card.bounds is None or not card.meets_requirements:
        return replace(answer, note=otherwise)
    if not card.proven:
        return replace(answer, status=Status.UNPROVEN, note="the policy's figures could not be proven to the tolerance")
    bounds = min(card.bounds[0], optimum[0]), max(card.bounds[1], optimum[1])
    gap = max(0.0, optimum[1] - card.value) if math.isfinite(optimum[1]) else None
    missed = ", ".join(f"`{name}`" for name, figure in card.requirements.items() if figure.met is False)
    note = f"the policy does not reach the best figure for {missed}" if missed else None
    return replace(answer, status=Status.APPROXIMATE, bounds=bounds, own_bounds=card.bounds, gap=gap, note=note)


def score(
    problem: Problem,
    policy: Mixture,
    tolerance: float,
    known: ConstrainedMdp | None = None,
    value: Interval | None = None,
) -> Score:
    """`known` holds the policy's product and what that follows. `value` is given if the caller has judged it."""
    requirements, measures, wide = _figures(problem, policy, known, tolerance)
    proven = not wide
    if value is None:
        if isinstance(problem.criterion, ShortestPath) and not all(plan.is_proper for plan in policy.plans):
            return Score(None, None, requirements, measures, proven)
        value = policy.closely(earned := value_under(problem.criterion), tolerance / 16)
        proven &= is_close(policy, earned, value, tolerance)
    return Score(value.estimate, value.bounds, requirements, measures, proven)


def as_stated(form: Objective, figure: Interval) -> tuple[Interval, Interval | None]:
    """An objective's figure as the spec speaks of it: a total, or a formula's probability with its complement."""
    figure = figure.times(form.sign)
    if isinstance(form.quantity, Payoff):
        return figure, None
    figure = figure.clipped(0.0, 1.0)
    return (figure, figure.complement()) if form.quantity.verdict else (figure.complement(), figure)


def _lines(problem: Problem) -> tuple[Sequence[Question], Sequence[Question]]:
    return problem.requirements, problem.program.measures


def _figures(
    problem: Problem, policy: Mixture, known: ConstrainedMdp | None, tolerance: float
) -> tuple[dict[str, Figure], dict[str, Figure], list[str]]:
    """Those of the requirements and of the measures, and the names of any that are not proven to the tolerance."""
    found = [[_figure(problem, policy, each, known, tolerance) for each in lines] for lines in _lines(problem)]
    requirements, measures = ({figure.name: figure for figure, _ in lines} for lines in found)
    return requirements, measures, [figure.name for lines in found for figure, close in lines if not close]


def blank_figures(questions: Sequence[Question]) -> dict[str, Figure]:
    return {each.name: blank_figure(each) for each in questions}


def blank_figure(question: Question) -> Figure:
    figure = Figure(question.name, question.text, kind_of(question), span=question.span)
    if isinstance(question.subject, ir.Total):
        figure = replace(figure, sides=tuple(Figure(text, text, figure.kind) for text, _ in question.subject.sides))
    if isinstance(question, ir.Measure):
        return figure
    threshold = None if question.threshold is None else float(question.threshold)
    return replace(figure, relation=question.relation, threshold=threshold)


def _figure(
    problem: Problem, policy: Mixture, question: Question, known: ConstrainedMdp | None, tolerance: float
) -> tuple[Figure, bool]:
    """With whether it is proven to the tolerance."""
    if isinstance(question.subject, ir.Total):
        return _of_totals(problem, policy, question, question.subject, tolerance)
    if known is None or question.name not in known.quantities or isinstance(question, ir.Measure):
        policy, known = _following(problem, policy, question)
    quantity, constraint = known.quantities[question.name], None
    if isinstance(question, ir.Requirement) and question.threshold is not None:
        constraint = Constraint.of(question, quantity)
    form = constraint.objective if constraint else known.preference(question)
    figure = None if constraint else policy.learnt(form)
    is_settled = figure is not None and is_close(policy, form, figure, tolerance)
    if figure is None or not is_settled:
        figure = policy.closely(form, tolerance / 16)
    if math.isnan(figure.estimate):
        return blank_figure(question), False
    if abs(figure.estimate) > 0.5 and not is_settled and not is_close(policy, form, figure, tolerance / 4):
        form = form.forms[1]
        figure = policy.closely(form, tolerance / 16)
    met = None
    if constraint:
        met = not policy.can_happen(known.failure(question)) if is_certain(question) else meets(policy, constraint)
        figure = policy.closely(form, tolerance / 16)  # which that may have narrowed
    stated, complement = as_stated(form, figure)
    found = replace(blank_figure(question), estimate=stated.estimate, bounds=stated.bounds, met=met)
    close = figure.width == 0 or is_close(policy, form, figure, tolerance)
    return replace(found, complement_bounds=complement.bounds if complement else None), close


def _of_totals(
    problem: Problem, policy: Mixture, question: Question, subject: ir.Total, tolerance: float
) -> tuple[Figure, bool]:
    blank = blank_figure(question)
    if isinstance(question, ir.Measure):
        return calculated(problem, policy, subject.arithmetic, blank, tolerance)
    payoff = payoff_of(problem, question)
    met = None if question.threshold is None else meets(policy, Constraint.of(question, payoff))
    figure, close = calculated(problem, policy, subject.arithmetic, replace(blank, met=met), tolerance, payoff)
    sides = [
        calculated(problem, policy, form, each, tolerance)
        for (_, form), each in zip(subject.sides, blank.sides, strict=True)
    ]
    close &= figure.undefined is None and all(each for _, each in sides)
    return replace(figure, sides=tuple(side for side, _ in sides)), close


def _following(problem: Problem, policy: Mixture, question: Question) -> tuple[Mixture, ConstrainedMdp]:
    """The same behaviour on a product that also follows this question."""

    def used(mdp: Mdp) -> Bools:
        return np.logical_or.reduce([mdp.taken_by(mdp.find_choices(*each.plan.decisions())) for each in policy.plans])

    visited, formula = policy.product, question.subject
    assert not isinstance(formula, ir.Total)
    if not visited.tail.is_chain or visited.stages[1:]:
        visited = visited.restrict([used(each.mdp) for each in visited.stages])
    endless = not Monitor(formula, question.name).judges_endless_runs and any(
        plan.recurrent.any() for plan in policy.plans
    )
    known = ConstrainedMdp.following(problem, [question], visited, endless=endless)
    product = known.product
    parts = (
        (weight, PolicyEvaluation(product, each.plan.pull(product.origin), each.solver))
        for weight, each in policy.parts
    )
    return Mixture(tuple(parts)), known

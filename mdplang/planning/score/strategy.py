"""A coin toss among plans on one product, and its scorecard."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdplang.answer import Figure, Score
from mdplang.language import ir
from mdplang.logic import Product
from mdplang.mdp import Bools, Mdp
from mdplang.planning.score.figures import Interval
from mdplang.planning.score.gains import THRESHOLD_SLACK, VALUE, Gain, as_asked, least_gain, watching
from mdplang.planning.score.run import Run
from mdplang.policy.plan import Plan
from mdplang.problem.definition import Problem, Question, is_certain, kind_of

_FINEST = 1e-12


@dataclass(frozen=True)
class Strategy:
    parts: tuple[tuple[float, Run], ...]  # the weights add up to 1

    @staticmethod
    def single(product: Product, plan: Plan) -> Strategy:
        return Strategy(((1.0, Run(product, plan)),))

    @property
    def runs(self) -> list[Run]:
        return [run for _, run in self.parts]

    @property
    def product(self) -> Product:
        return self.parts[0][1].product

    def gain(self, gain: Gain, precision: float) -> Interval:
        figure = Interval.mix([(weight, gain.of(run, precision)) for weight, run in self.parts])
        if len(self.parts) > 1 and math.isfinite(figure.width) and not figure.within(2 * precision):
            # Plans of large, opposite worth: each must be known more closely than the whole.
            finer = precision * precision * max(1, abs(figure.estimate)) / figure.width
            return Interval.mix([(weight, gain.of(run, finer)) for weight, run in self.parts])
        return figure

    def watching(self, problem: Problem, question: Question) -> tuple[Strategy, Gain]:
        """The same behaviour on a product that also follows this question."""
        if kind_of(question) == "total":
            return self, watching(problem, [question], self.product).gains[question.name]
        used = self.product.restrict([self._used(stage.mdp) for stage in self.product.stages])
        watched = watching(problem, [question], used)
        product = watched.product
        parts = tuple((weight, Run(product, run.plan.pull(product.origin))) for weight, run in self.parts)
        return Strategy(parts), watched.gains[question.name]

    def _used(self, mdp: Mdp) -> Bools:
        used = np.zeros(mdp.choice_count + 1, np.bool_)  # the last stands for no choice
        for run in self.runs:
            used[mdp.find_choices(*run.plan.decisions())] = True
        return used[:-1]


def score(
    problem: Problem,
    strategy: Strategy,
    tolerance: float,
    gains: Mapping[str, Gain] | None = None,
    value: Interval | None = None,
) -> Score:
    """`gains` are those that the strategy's product already follows; `value` is given if it is already proven."""

    def figures(questions: Sequence[Question]) -> dict[str, Figure]:
        return {question.name: _figure(problem, strategy, question, gains or {}, tolerance) for question in questions}

    requirements, measures = figures(problem.requirements), figures(problem.program.measures)
    proven = all(_is_proven(figure, tolerance) for figure in (*requirements.values(), *measures.values()))
    if value is None and not all(run.counts for run in strategy.runs):
        return Score(None, None, requirements, measures, proven)
    value = value or strategy.gain(VALUE, tolerance / 16)
    return Score(value.estimate, value.bounds, requirements, measures, proven and value.within(tolerance))


def blank_figure(question: Question) -> Figure:
    figure = Figure(question.name, question.text, kind_of(question), span=question.span)
    if isinstance(question, ir.Measure):
        return figure
    threshold = None if question.threshold is None else float(question.threshold)
    return replace(figure, relation=question.relation, threshold=threshold)


def _figure(
    problem: Problem, strategy: Strategy, question: Question, gains: Mapping[str, Gain], tolerance: float
) -> Figure:
    if question.name in gains and isinstance(question, ir.Requirement):
        gain = gains[question.name]
    else:
        strategy, gain = strategy.watching(problem, question)
    amount, met = strategy.gain(gain, tolerance / 4), None
    if isinstance(question, ir.Requirement) and question.threshold is not None:
        if _meets(question, amount) is None:
            amount = strategy.gain(gain, _FINEST)
        met = _meets(question, amount)
    if math.isnan(amount.estimate):
        return blank_figure(question)
    asked = as_asked(question, amount)
    return replace(blank_figure(question), estimate=asked.estimate, bounds=asked.bounds, met=met)


def _meets(requirement: ir.Requirement, gain: Interval) -> bool | None:
    """None if the bounds do not tell. Only the graph gives a probability with no width."""
    if is_certain(requirement):
        return None if math.isnan(gain.estimate) else gain.lower == 0
    least = float(least_gain(requirement))
    least -= THRESHOLD_SLACK * max(1, abs(least))
    return True if gain.lower >= least else False if gain.upper < least else None


def _is_proven(figure: Figure, tolerance: float) -> bool:
    if figure.estimate is None or figure.bounds is None:
        return False
    return Interval(figure.estimate, *figure.bounds).within(tolerance)

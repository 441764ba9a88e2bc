"""The delivered policy beside its alternatives: other approaches, the spec's own policies, and other thresholds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from mdplang import digits
from mdplang.answer import CURVES, Figure, Score, Status
from mdplang.diagnostics import Span
from mdplang.report.plots import Band, Plot, Series, line_plot
from mdplang.solved import BaseSolution


@dataclass(frozen=True)
class Approach:
    name: str
    meaning: str
    states: int | None
    score: Score | None
    delivered: bool = False
    absence: str = "not worked out"  # why there is no score


def approaches(solution: BaseSolution) -> list[Approach]:
    """Plain, abstracted, constrained and both, as far as the spec has an abstraction and requirements."""
    abstraction, states, status = solution.abstraction, solution.state_count, solution.status
    own = _own_score(solution)
    lifted = abstraction is not None and abstraction.lifted is not None and abstraction.lifted_value == own.value
    lifted &= status in (Status.APPROXIMATE, Status.VIOLATED)
    refined = solution.policy is not None and not lifted
    full = (own if refined else None, refined, "not refined" if lifted else status)
    plain, small = "The full model", "The small model, lifted"
    if not solution.requirements:
        if abstraction is None:
            return []
        return [
            Approach("Plain", plain, states, *full),
            Approach("Abstracted", small, abstraction.blocks, abstraction.lifted, lifted, "no policy"),
        ]
    if abstraction is None and solution.unconstrained is None:
        return []
    absence = "no best policy" if solution.explained else "needs --explain"
    rows = [
        Approach("Plain", f"{plain}, requirements ignored", states, solution.unconstrained, False, absence),
        Approach("Constrained", f"{plain}, with requirements", solution.product_states or states, *full),
    ]
    if abstraction:
        blocks, free = abstraction.blocks, abstraction.lifted_unconstrained
        rows.insert(1, Approach("Abstracted", f"{small}, requirements ignored", blocks, free, False, absence))
        rows.append(Approach("Both", f"{small}, with requirements", blocks, abstraction.lifted, lifted, "no policy"))
    return rows


def _own_score(solution: BaseSolution) -> Score:
    seconds = solution.seconds.get("solve", 0.0)
    return Score(solution.value, solution.policy_bounds, solution.requirements, solution.measures, seconds=seconds)


class ScoredPolicy(NamedTuple):
    name: str | None  # None for the one that is delivered
    score: Score
    loss: str = digits.MISSING
    span: Span | None = None


def named_policies(solution: BaseSolution) -> list[ScoredPolicy]:
    """The delivered policy first, if there is one and the spec names any."""
    spans = {line.name: line.span for line in solution.model.program.policies}
    rows = [ScoredPolicy(name, each, _loss(solution, each), spans[name]) for name, each in solution.policies.items()]
    return [ScoredPolicy(None, _own_score(solution)), *rows] if rows and solution.policy else rows


def _loss(solution: BaseSolution, score: Score) -> str:
    if solution.policy is None or score.value is None or not (score.bounds and solution.policy_bounds):
        return digits.MISSING
    low, high = digits.difference(solution.policy_bounds, score.bounds)
    is_level = low <= 0 <= high and score.proven and solution.status != Status.UNPROVEN
    return "0" if is_level else digits.proven((low, high), 4)


def trade_offs(solution: BaseSolution) -> list[tuple[Figure, Plot]]:
    joined = CURVES not in solution.unexplained  # a chord between too few points can be far from the curve
    return [(figure, _trade_off(figure, joined)) for figure in solution.requirements.values() if len(figure.curve) > 1]


def _trade_off(figure: Figure, joined: bool) -> Plot:
    """Thresholds that are all near 1 would share one spot on the axis, so their complements are drawn."""
    flipped = figure.kind == "probability" and all(1 - point.threshold < digits.NEAR_ONE for point in figure.curve)

    def across(threshold: float) -> float:
        return 1 - threshold if flipped else threshold

    points = sorted((across(point.threshold), point.value) for point in figure.curve)
    labels = {across(point.threshold): digits.value(point.value, point.bounds) for point in figure.curve}
    asked = None if figure.threshold is None else (across(figure.threshold), "asked for")
    bands = []
    if figure.best is not None and figure.relation in (">=", "<="):
        low, high = sorted(map(across, (figure.best, math.inf if figure.relation == ">=" else -math.inf)))
        bands.append(Band(low, high, "infeasible"))
    title = f"{'1 - ' * flipped}threshold of {figure.name}"
    return line_plot(title, "best value", [Series("", points, joined=joined, labels=labels)], bands=bands, marker=asked)

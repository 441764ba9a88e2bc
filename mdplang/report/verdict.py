"""A solution's outcome in words, and the table that sets it beside the simpler ways to solve."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

from mdplang.answer import Figure, Score, Status
from mdplang.report.numbers import MINUS, MISSING, number, probability
from mdplang.report.plots import Band, Plot, Series, line_plot
from mdplang.solved import BaseSolution

_SLACK_DECIMALS = 8


@dataclass(frozen=True)
class Approach:
    name: str
    meaning: str
    states: int
    score: Score | None
    delivered: bool = False
    absence: str = "not worked out"  # why there is no score


def headline(solution: BaseSolution) -> str:
    count = len(solution.requirements)
    demands = "the requirement" if count == 1 else "both requirements" if count == 2 else f"all {count} requirements"
    match solution.status:
        case Status.OPTIMAL if count:
            return f"The policy meets {demands}, and no policy that does so earns more."
        case Status.OPTIMAL:
            return "No policy earns more than this one."
        case Status.APPROXIMATE:
            return f"The policy{f' meets {demands}, but' if count else ''} may earn less than the best one."
        case Status.INFEASIBLE if len(solution.conflict) > 1:
            *others, last = (f"`{name}`" for name in solution.conflict)
            return f"No policy meets {', '.join(others)} and {last} together."
        case Status.INFEASIBLE:
            return f"No policy meets {f'`{solution.conflict[0]}`' if solution.conflict else demands}."
        case Status.UNBOUNDED:
            return "There is no best policy: a loop pays without limit."
        case Status.VIOLATED:
            return "The policy that was asked for breaks a requirement."
        case Status.UNPROVEN:
            return "The figures could not be proven to the tolerance. The bounds still hold."


def amount(figure: Figure, value: float | None) -> str:
    return probability(value) if figure.kind == "probability" else number(value)


def demand(figure: Figure, threshold: float | None) -> str:
    signs = {">=": "\N{GREATER-THAN OR EQUAL TO}", "<=": "\N{LESS-THAN OR EQUAL TO}"}
    if figure.relation not in signs:
        return figure.relation or ""
    if figure.kind == "probability" and threshold == (figure.relation == ">="):
        return "certain" if threshold else "never"
    return f"{signs[figure.relation]} {amount(figure, threshold)}"


def achieved(figure: Figure) -> str:
    """A risk too small for a float to show still breaks a certainty."""
    rounded_away = figure.met is False and figure.kind == "probability" and figure.estimate == figure.threshold == 1
    return "just under 1" if rounded_away else amount(figure, figure.estimate)


def slack(figure: Figure) -> str:
    """What is below the accuracy of a threshold is noise, and reads as none."""
    return number(None if figure.slack is None else round(figure.slack, _SLACK_DECIMALS), 3)


def best(figure: Figure) -> str:
    if figure.risk is None:
        return amount(figure, figure.best)
    return number(figure.risk, 2) if figure.relation == "<=" else f"1 {MINUS} {number(figure.risk, 2)}"


def nearest(figure: Figure) -> str:
    """Rounded to the easy side, so that the printed threshold works too."""
    if figure.nearest is None:
        return MISSING
    rounding = ROUND_FLOOR if figure.relation == ">=" else ROUND_CEILING
    return demand(figure, float(Context(6, rounding).create_decimal(repr(float(figure.nearest)))))


def approaches(solution: BaseSolution) -> list[Approach]:
    """Plain, abstracted, constrained and both, as far as the spec has an abstraction and requirements."""
    abstraction, states, status = solution.abstraction, len(solution.model.states), solution.status
    seconds = solution.seconds.get("solve", 0.0)
    own = Score(solution.value, solution.bounds, solution.requirements, solution.measures, seconds=seconds)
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


def trade_offs(solution: BaseSolution) -> Iterator[tuple[Figure, Plot]]:
    for figure in solution.requirements.values():
        points = sorted((point.threshold, point.value) for point in figure.curve)
        if len(points) > 1:
            asked = None if figure.threshold is None else (figure.threshold, "asked for")
            title = f"threshold of {figure.name}"
            yield figure, line_plot(title, "best value", [Series("", points)], bands=_beyond(figure), marker=asked)


def _beyond(figure: Figure) -> list[Band]:
    if figure.best is None or figure.relation not in (">=", "<="):
        return []
    ends = (figure.best, float("inf")) if figure.relation == ">=" else (-float("inf"), figure.best)
    return [Band(*ends, "infeasible")]

"""A solution's outcome and figures in words, for the terminal, the report and notebooks."""

from __future__ import annotations

import math
from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from mdplang import digits

if TYPE_CHECKING:
    from mdplang.answer import Figure, Visits
    from mdplang.solved import BaseSolution

_MOST_LISTED = 4
_SLOW_ROUND = 10_000  # steps


def headline(solution: BaseSolution) -> str:
    if solution.method:
        return _about_sequence(solution)
    count = len(solution.requirements)
    demands = "the requirement" if count == 1 else "both requirements" if count == 2 else f"all {count} requirements"
    match solution.status:
        case "optimal" if count:
            return f"The policy meets {demands}, and no policy that does so earns more."
        case "optimal":
            return "No policy earns more than this one."
        case "approximate":
            return f"The policy{f' meets {demands}, but' if count else ''} may earn less than the best one."
        case "infeasible" if len(solution.at_fault) > len(solution.conflict):
            return f"No policy meets {_listed([f'`{name}`' for name in solution.at_fault], 'or')}, even alone."
        case "infeasible" if len(solution.conflict) > 1:
            return f"No policy meets {_listed([f'`{name}`' for name in solution.conflict])} together."
        case "infeasible":
            return f"No policy meets {f'`{solution.conflict[0]}`' if solution.conflict else demands}."
        case "unbounded" if not solution.loop:
            return "The total is infinite."
        case "unbounded":
            return "There is no best policy: a loop pays without limit."
        case "violated":
            return "The policy that was asked for breaks a requirement."
    return "The figures could not be proven to the tolerance. The bounds still hold."


def _about_sequence(solution: BaseSolution) -> str:
    is_sure = any(each.threshold in (0, 1) and each.kind == "probability" for each in solution.requirements.values())
    within = "" if (horizon := solution.model.program.horizon) is None else f" within the horizon of {horizon:,}"
    aim = f"is sure to end from every start{within}" + " and to keep what is required for certain" * is_sure
    if solution.sequence is None:
        return f"No fixed sequence of actions {aim}."
    steps = f"{len(solution.sequence):,} step{'s' * (len(solution.sequence) != 1)}"
    found = f"The shortest fixed sequence that {aim} has {steps}{': ' * bool(solution.sequence)}"
    return f"{found}{', '.join(solution.sequence)}.{' It breaks a requirement.' * (solution.status == 'violated')}"


def value_name(solution: BaseSolution) -> str:
    return "Value per step" if solution.model.program.is_average else "Value"


def sentence(message: str) -> str:
    return f"{message[:1].upper()}{message[1:].rstrip('.')}."


def unexplained(solution: BaseSolution) -> str:
    missing = list(solution.unexplained)
    if len(missing) > _MOST_LISTED + 1:
        missing[_MOST_LISTED:] = [f"{len(missing) - _MOST_LISTED} more"]
    return f"`--explain` would add {_listed(missing)}."


def _listed(items: list[str], word: str = "and") -> str:
    *others, last = items
    return f"{', '.join(others)} {word} {last}" if others else last


def demand(solution: BaseSolution, figure: Figure) -> str:
    asked = _threshold(solution, figure)
    return (figure.relation or "") + ("" if asked is None else f" {digits.threshold(figure.kind, asked)}")


def _threshold(solution: BaseSolution, figure: Figure) -> Fraction | None:
    """As the spec gives it: the figure's float cannot tell 1 - 1e-20 from 1."""
    asked = (each.threshold for each in solution.model.program.requirements if each.name == figure.name)
    return next(asked, None) if figure.relation else None


def achieved(figure: Figure) -> str:
    if figure.cancels or figure.undefined:
        return "0" if figure.cancels else digits.UNDEFINED
    text = digits.figure(figure.kind, figure.bounds, figure.complement_bounds)
    # A risk too small for a float still breaks a certainty.
    if figure.kind == "probability" and figure.met is False and figure.threshold == (figure.relation == ">="):
        return {">= 1": "just under 1", "<= 0": "just over 0"}.get(f"{figure.relation} {text}", text)
    return text


def remark(figure: Figure) -> str | None:
    """What a total's figure does not say by itself: why it has no value, or the two sides that it is made from."""
    if figure.undefined:
        return f"`{figure.name}` has no value: {figure.undefined}."
    if not figure.sides:
        return None
    sides = (
        f"`{side.text}` = {achieved(side)}" if side.bounds and side.text != achieved(side) else f"`{side.text}`"
        for side in figure.sides
    )
    line = "A requirement" if all(side.text in figure.name for side in figure.sides) else f"`{figure.name}`"
    return f"{line} compares {' with '.join(sides)}. Its figures are those of `{figure.text}`."


def gauge(figure: Figure, reached: float | None) -> tuple[float, float, float | None] | None:
    """In percent: where a bar from 0 to the figure begins, its width, and where the threshold is marked."""
    mark = figure.threshold
    if figure.sides and reached == figure.estimate:
        reached, mark = (side.estimate for side in figure.sides)
    if reached is None or not math.isfinite(reached) or not math.isfinite(mark or 0):
        return None
    reached *= not figure.cancels or bool(figure.sides) or reached != figure.estimate
    ends = 0.0, reached, mark or 0.0
    low, high = (0.0, 1.0) if figure.kind == "probability" else (1.2 * min(ends), 1.2 * max(*ends, 1e-300))
    begin, end, marked = (100 * (each - low) / (high - low) for each in (*sorted(ends[:2]), ends[2]))
    return round(begin, 1), round(end - begin, 1), None if mark is None else round(marked, 1)


def slack(solution: BaseSolution, figure: Figure) -> str:
    """A requirement that binds has none: what is left is within the tolerance of its threshold."""
    asked = _threshold(solution, figure)
    if asked is None or figure.bounds is None:
        return digits.MISSING
    reached: digits.Bounds = figure.bounds
    size = abs(asked)
    if figure.kind == "probability":
        reached, size = digits.probability_bounds(reached, figure.complement_bounds), min(asked, 1 - asked)
    limit = asked, asked
    low, high = digits.difference(reached, limit) if figure.relation == ">=" else digits.difference(limit, reached)
    binds = max(-low, high) <= solution.tolerance * size or (figure.cancels and not asked)
    return "0" if figure.met and binds else digits.proven((low, high), 3)


def best(figure: Figure) -> str:
    text = digits.figure(figure.kind, figure.best_bounds, figure.best_complement_bounds)
    if figure.kind != "probability" and figure.best is not None and text.endswith("]"):
        return "0"  # it is proven to the tolerance, and has no digit only because its terms cancel
    if figure.kind == "average" and figure.out_of_reach and text == digits.number(figure.threshold or 0):
        return digits.proven(figure.best_bounds, 15)  # it misses by less than the usual digits show
    if figure.risk and figure.risk_proven and (text in ("0", "1", digits.MISSING) or text.endswith("]")):
        return f"{'1 - ' * (figure.relation in ('>=', 'max'))}{digits.number(figure.risk, 2)}"
    return text


def risk(figure: Figure) -> str:
    """Why a requirement that is nearly met cannot be."""
    wants_more = figure.relation in (">=", "max")
    bounds = figure.best_complement_bounds if wants_more else figure.best_bounds
    amount = digits.proven_digits(bounds, 2) if bounds else None
    if amount in (None, "0"):
        amount = f"{'' if figure.risk_proven else 'about '}{digits.number(figure.risk, 2)}"
    way_out = f"`with {'max' if wants_more else 'min'} probability` accepts that"
    return f"`{figure.name}` fails with probability {amount} at best; {way_out}."


def nearest(solution: BaseSolution, figure: Figure) -> str:
    """Already rounded to the side that works, so it is printed in full, to be pasted into the spec."""
    if figure.nearest is None:
        return digits.MISSING
    if figure.nearest == figure.threshold:
        return demand(solution, figure)
    limit = f"{figure.relation} {digits.threshold(figure.kind, figure.nearest)}"
    return f"{figure.text} {limit}" if figure.sides else limit


def relaxed(solution: BaseSolution) -> list[Figure]:
    """The requirements whose thresholds have to move. None, if those would ask nothing and a deadline is advised."""
    moved = [figure for figure in solution.requirements.values() if figure.nearest not in (None, figure.threshold)]
    return [] if all(figure.deadlines and figure.nearest in (0, 1) for figure in moved) else moved


def chance(probability: float, rest: float | None = None) -> str:
    """Only a certainty is written as 1. The chance of the `rest` keeps digits that subtracting from 1 would lose."""
    rest = 1 - probability if rest is None else rest
    if 0 < rest < 0.999 * digits.NEAR_ONE:
        return f"1 - {digits.number(rest, 3)}"
    return digits.number(probability, 6 if rest < 0.01 else 3)


def deadlines(solution: BaseSolution) -> str | None:
    """The two ways out, if there are two: longer deadlines, or none."""
    ways: dict[bool, list[str]] = {}
    for figure in solution.requirements.values():
        for each in figure.deadlines:
            way = "no deadline" if each.steps is None else f"a deadline of {each.steps}"
            way += f" in place of {each.asked}" * (each.steps != each.asked)
            if each.threshold != _threshold(solution, figure):
                way += f" and `with probability {figure.relation} {digits.threshold(figure.kind, each.threshold)}`"
            ways.setdefault(each.steps is None, []).append(f"`{figure.name}` has {way}")
    return f"It works if {', or if '.join(map(_listed, ways.values()))}." if ways else None


def odds(solution: BaseSolution) -> list[str]:
    """Of each plan. The likeliest one's must not be rounded up to 1."""
    weights = solution.policy.weights.tolist() if solution.policy else []
    return [chance(each, sum(weights[:number] + weights[number + 1 :])) for number, each in enumerate(weights)]


def drawing(solution: BaseSolution, shown: str = "that the report and the CSV show") -> str | None:
    """Where the policy draws its action as it goes."""
    from mdplang.policy.lifted import LiftedPolicy

    if isinstance(policy := solution.policy, LiftedPolicy) and len(policy.table.drawing_states()):
        return "The policy draws its action in some states."
    if solution.table is None or not len(states := solution.table.drawing_states()):
        return None
    where = f"in {len(states):,} states"
    if len(states) == 1:
        where = f"when {text}" if (text := solution.model.states.show(states[0])) else "at each step"
    return f"The policy draws its action {where}, by odds {shown}."


def long_run(solution: BaseSolution) -> Iterator[str]:
    """What one endless run looks like: how often it visits each goal, and what it leaves for later."""
    for figure in solution.requirements.values():
        times = [
            f"`{each.goal}` {'answered within' if each.is_answer else 'again after'} {_steps(each)}"
            for each in figure.visits
        ]
        if times[_MOST_LISTED + 1 :]:
            times[_MOST_LISTED:] = [f"{len(times) - _MOST_LISTED} more"]
        if times:
            yield f"For `{figure.name}`, a run sees {_listed(times)}, on average."
        if figure.rare:
            way = "more rarely" if solution.model.program.is_average else "later"
            yield (
                f"Setting out for `{figure.name}` costs value, so the best value is only approached, by doing so ever "
                f"{way}. This policy comes within the tolerance of it."
            )
        for each in figure.frequencies:
            asked, value = [f"`{text}`" for text in each.asked], digits.number(each.value, 5)
            if asked:
                yield f"With {_listed(asked)} required too, the best value is {value}."
            else:
                yield f"Setting out once in {each.steps:,} steps would earn {value}."
        if figure.spread:
            least, most = (digits.number(each, 3) for each in figure.spread)
            yield f"`{figure.name}` is a mean over runs: one run settles at anything from {least} to {most}."
    if solution.alternation:
        yield (
            f"A run alternates between groups of states, in rounds of about "
            f"{digits.number(solution.alternation, 2)} steps. Only a run of many rounds shows the averages."
            + " Where travelling costs value, a larger `--tolerance` makes the rounds shorter."
            * (solution.alternation > _SLOW_ROUND)
        )


def _steps(visits: Visits) -> str:
    text = digits.number(visits.steps, 3)
    return f"{'about ' * (not visits.bounds)}{text} step{'s' * (text != '1')}"


def cost(solution: BaseSolution) -> str | None:
    """How much value the requirements take."""
    free = solution.unconstrained
    if not (solution.requirements and free and free.bounds and solution.bounds) or solution.status == "violated":
        return None
    if free.value is None or solution.value is None:
        return None
    low, high = digits.difference(free.bounds, solution.bounds)
    if low <= 0 and solution.status == "optimal" and free.proven:
        is_put_off = any(figure.rare for figure in solution.requirements.values())
        return None if is_put_off else "The requirements cost nothing."
    amount = digits.proven((max(low, 0), max(high, 0)), 4)
    return f"The requirements cost {amount}: without them the value is {digits.value(free.value, free.bounds)}."

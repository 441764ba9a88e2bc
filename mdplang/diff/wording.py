"""A comparison in the specs' own names, as plain data."""

import math
from itertools import zip_longest
from typing import assert_never

from mdplang import digits
from mdplang.abstraction.equivalence import Difference
from mdplang.answer import Figure, Score
from mdplang.api import Solution
from mdplang.diagnostics import SpecError
from mdplang.diff.comparison import Comparison
from mdplang.diff.declarations import declared_changes
from mdplang.language import ir
from mdplang.problem import Question
from mdplang.report.verdict import achieved
from mdplang.results import Result, status_of

MOST_SWITCHES_LISTED = 1_000


def verdict(comparison: Comparison) -> Result:
    old, new, difference = comparison.old, comparison.new, comparison.difference
    run = difference and [
        {"action": visit.action, "old": old.states.show(visit.old), "new": new.states.show(visit.new)}
        for visit in difference.run
    ]
    return {
        "old": old.spec,
        "new": new.spec,
        "equivalent": comparison.equivalent,
        "states": {"old": len(old.states), "new": len(new.states)},
        "changes": comparison.changes,
        "declared": [] if comparison.equivalent else declared_changes(old.program, new.program),
        "run": run,
        "difference": difference and _sentence(comparison, difference),
    }


def distance(comparison: Comparison) -> Result:
    apart = comparison.apart
    return {
        "distance": apart.distance,
        "distance_error": apart.error,
        "distance_discount": comparison.discount,
        "distance_skipped": apart.skipped,
        "only_action_names_differ": comparison.only_action_names_differ,
    }


def figures(comparison: Comparison) -> Result:
    """What solving both specs shows."""
    old, new = comparison.solutions
    result: Result = {
        "status": {"old": _status(old), "new": _status(new)},
        "value": _change(_value(old), _value(new)),
        "requirements": {},
        "measures": {},
        "policies": {
            line.name: _change(_named_value(old, line.name), _named_value(new, line.name))
            for line in (*comparison.old.program.policies, *comparison.new.program.policies)
        },
        "changed_actions": _switches(comparison),
    }
    for match in comparison.matches:
        question = match.new or match.old
        assert question is not None
        group = result["requirements" if isinstance(question, ir.Requirement) else "measures"]
        before, after = _figure(old, match.old), _figure(new, match.new)
        group[question.name] = _change(before, after)
        if sides := list(zip_longest(*(each.sides if each else () for each in (before, after)))):
            group[question.name]["sides"] = [{"text": (now or was).text, **_change(was, now)} for was, now in sides]
    return result


def _status(solution: Solution | SpecError) -> str:
    return status_of(solution) if isinstance(solution, SpecError) else str(solution.status)


def _value(solution: Solution | Score | SpecError) -> Figure | None:
    if isinstance(solution, SpecError) or solution.value is None:
        return None
    return Figure("value", "value", "total", solution.value, solution.bounds)


def _named_value(solution: Solution | SpecError, name: str) -> Figure | None:
    return None if isinstance(solution, SpecError) or name not in solution.policies else _value(solution.policies[name])


def _figure(solution: Solution | SpecError, question: Question | None) -> Figure | None:
    if question is None or isinstance(solution, SpecError):
        return None
    return (solution.requirements if isinstance(question, ir.Requirement) else solution.measures).get(question.name)


def _change(old: Figure | None, new: Figure | None) -> Result:
    """The two estimates and their difference, and under `shown` the proven digits of all three."""
    sides = {"old": old, "new": new}
    entry: Result = {side: figure and figure.estimate for side, figure in sides.items()} | {"change": None}
    shown = {side: _shown(figure) for side, figure in sides.items()} | {"change": ""}
    if old and new and old.estimate is not None and new.estimate is not None:
        entry["change"] = new.estimate - old.estimate
        low, high = digits.difference(_bounds(new), _bounds(old))
        alike = (low <= 0 <= high or old.cancels) and math.isfinite(high) and shown["old"] == shown["new"]
        shown["change"] = "0" if alike else "+" * (low > 0) + digits.proven((low, high))
    return entry | {"shown": shown}


def _bounds(figure: Figure) -> digits.Bounds:
    bounds = figure.bounds or (None, None)
    return digits.probability_bounds(bounds, figure.complement_bounds) if figure.kind == "probability" else bounds


def _shown(figure: Figure | None) -> str:
    return achieved(figure) if figure else digits.MISSING


def _switches(comparison: Comparison) -> Result | None:
    if (found := comparison.switches) is None:
        return None
    olds, news, show = comparison.old.actions, comparison.new.actions, comparison.old.states.show
    listed = zip(found.states[:MOST_SWITCHES_LISTED], found.old, found.new, strict=False)
    states = [{"state": show(state), "old": olds[old], "new": news[new]} for state, old, new in listed]
    return {"compared": found.compared, "count": len(found.states), "states": states}


def _sentence(comparison: Comparison, difference: Difference) -> str:
    action, subject = difference.action, difference.subject
    holder, other = ("old", "new") if difference.old else ("new", "old")
    amounts = "{} in the old spec and {} in the new".format(*_distinct(difference.old, difference.new))
    match difference.kind:
        case "ended":
            return f"the run has ended in the {holder} spec, but not in the {other}"
        case "offer":
            return f"`{action}` is available in the {holder} spec, but not in the {other}"
        case "reward":
            return f"`{action}` is expected to pay {amounts}"
        case "cost":
            return f"the expected `{subject}` of `{action}` is {amounts}"
        case "label":
            assert isinstance(subject, int)
            old, new = (atom.text for atom in comparison.atoms[subject])
            truths = ["true", "false"] if difference.old else ["false", "true"]
            if any(atom.condition.type != "bool" for atom in comparison.atoms[subject]):
                truths = _distinct(difference.old, difference.new)
            under, renamed = f"under `{action}`, " if action else "", "" if old == new else f"`{new}` is "
            return f"{under}`{old}` is {truths[0]} in the old spec, but {renamed}{truths[1]} in the new"
        case "chance":
            assert isinstance(subject, tuple)
            like = (comparison.old, comparison.new)[subject[0]].states.show(subject[1])
            how = f"`{action}` leads to" if action else "the run starts in"
            return f"{how} a state like ({like}) with probability {amounts}"
        case _:
            assert_never(difference.kind)


def _distinct(*numbers: float) -> list[str]:
    """As few digits as tell the numbers apart."""
    spellings = ([digits.number(number, count) for number in numbers] for count in range(6, 18))
    return next(spelled for spelled in spellings if len(set(spelled)) > 1)

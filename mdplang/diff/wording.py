"""A comparison in the specs' own names, as plain data."""

from typing import assert_never

from mdplang.abstraction.witness import Difference
from mdplang.api import Solution
from mdplang.diagnostics import SpecError
from mdplang.diff.comparison import Comparison
from mdplang.language import ir
from mdplang.problem import Question
from mdplang.results import Result, status_of
from mdplang.storage import RESULT_FORMAT_VERSION

MOST_SWITCHES_LISTED = 1_000


def verdict(comparison: Comparison) -> Result:
    old, new, difference = comparison.old, comparison.new, comparison.difference
    run = difference and [
        {"action": visit.action, "old": old.states.show(visit.old), "new": new.states.show(visit.new)}
        for visit in difference.run
    ]
    return {
        "format_version": RESULT_FORMAT_VERSION,
        "old": old.spec,
        "new": new.spec,
        "equivalent": comparison.equivalent,
        "states": {"old": len(old.states), "new": len(new.states)},
        "changes": comparison.changes,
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
        "value": _change(getattr(old, "value", None), getattr(new, "value", None)),
        "requirements": {},
        "measures": {},
        "changed_actions": _switches(comparison),
    }
    for match in comparison.matches:
        question = match.new or match.old
        assert question is not None
        group = result["requirements" if isinstance(question, ir.Requirement) else "measures"]
        group[question.name] = _change(_estimate(old, match.old), _estimate(new, match.new))
    return result


def _status(solution: Solution | SpecError) -> str:
    return status_of(solution) if isinstance(solution, SpecError) else str(solution.status)


def _estimate(solution: Solution | SpecError, question: Question | None) -> float | None:
    if question is None or isinstance(solution, SpecError):
        return None
    found = solution.requirements if isinstance(question, ir.Requirement) else solution.measures
    return found[question.name].estimate if question.name in found else None


def _change(old: float | None, new: float | None) -> Result:
    return {"old": old, "new": new, "change": None if old is None or new is None else new - old}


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
            truths = ("true", "false") if difference.old else ("false", "true")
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
    spellings = ([f"{number + 0.0:.{digits}g}" for number in numbers] for digits in range(6, 18))
    return next(spelled for spelled in spellings if len(set(spelled)) > 1)

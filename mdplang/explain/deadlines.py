"""For requirements that fail by their deadlines: the shortest that would work together, beside the other lines."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction

from mdplang.answer import Deadline
from mdplang.explain.conflict import can_meet
from mdplang.language import ir
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, is_certain, wants_more

_NEARLY_CERTAIN = Fraction(99, 100)
_LONGEST = 100_000  # steps
_TRIED_FOR_CERTAINTY = 8  # times the deadline that is nearly certain

Steps = Mapping[tuple[str, int], int | None]  # by a line's name and the deadline that it has; None is no deadline


def deadlines_that_work(
    problem: Problem, lines: Sequence[ir.Requirement], tolerance: float
) -> list[tuple[str, Deadline]]:
    """At their own thresholds. Where chance leaves no deadline certain: nearly so, and with no deadline at all."""
    followed = {variable.name for variable in problem.program.variables}
    if len(problem.requirements) > 1 and any(f"met:{line.name}" in followed for line in lines):
        return []  # its deadline is part of the model, so another would change what the other lines can be
    unbounded: Steps = {
        (line.name, each): None for line in lines for each in _deadlines(line.subject, wants_more(line))
    }
    own = {line.name: line.threshold for line in lines if line.threshold is not None}
    certain = (line for line in lines if is_certain(line) and any(_deadlines(line.subject, wants_more(line))))
    nearly = own | {line.name: _NEARLY_CERTAIN if wants_more(line) else 1 - _NEARLY_CERTAIN for line in certain}

    def works(steps: Steps, thresholds: Mapping[str, Fraction]) -> bool:
        changed = [_changed(line, steps, thresholds) for line in problem.requirements if line.threshold is not None]
        return bool(can_meet(ConstrainedMdp.following(problem, changed, prune=True), changed, tolerance))

    def shortest(thresholds: Mapping[str, Fraction], longest: int) -> Steps | None:
        if not works(steps := dict(unbounded), thresholds):
            return None
        for key in unbounded:
            steps[key] = _least(
                lambda each, key=key: works(steps | {key: each}, thresholds),  # type: ignore[misc]
                key[1] - 1,
                min(longest, problem.program.horizon or _LONGEST),
            )
            if steps[key] is None:
                return None
        return steps

    def advice(steps: Steps, thresholds: Mapping[str, Fraction]) -> list[tuple[str, Deadline]]:
        changes = [(name, Deadline(asked, each, thresholds[name])) for (name, asked), each in steps.items()]
        longer = any(each.steps != each.asked for _, each in changes)
        return [
            (name, each)
            for name, each in changes
            if longer and (each.steps != each.asked or each.threshold != own[name])
        ]

    likely = shortest(nearly, _LONGEST) if unbounded else None
    if likely is None or nearly == own:
        return advice(likely or {}, own)
    if exact := shortest(own, _TRIED_FOR_CERTAINTY * (1 + max(each or 0 for each in likely.values()))):
        return advice(exact, own)
    return advice(likely, nearly) + (advice(unbounded, own) if works(unbounded, own) else [])


def _changed(line: ir.Requirement, steps: Steps, thresholds: Mapping[str, Fraction]) -> ir.Requirement:
    own = {asked: each for (name, asked), each in steps.items() if name == line.name}
    subject = _with_deadlines(line.subject, wants_more(line), own) if own else line.subject
    return replace(line, subject=subject, threshold=thresholds.get(line.name, line.threshold))


def _least(works: Callable[[int], bool], failing: int, longest: int) -> int | None:
    """By doubling and then bisection."""
    enough = failing + 1
    while not works(enough):
        if enough >= longest:
            return None
        failing, enough = enough, min(2 * enough + 1, longest)
    while enough - failing > 1:
        middle = (failing + enough) // 2
        failing, enough = (failing, middle) if works(middle) else (middle, enough)
    return enough


def _is_deadline(formula: ir.Formula | ir.Total, wanted: bool | None) -> bool:
    """Whether it is a window that is the easier to meet, the later it closes."""
    if not isinstance(formula, ir.Temporal) or formula.high is None or wanted is None:
        return False
    return formula.operator in (("F", "U") if wanted else ("G",))


def _operands(formula: ir.Connect | ir.Temporal, wanted: bool | None) -> Iterator[tuple[ir.Formula, bool | None]]:
    """Each with the truth that helps the whole, or None if either may."""
    for position, operand in enumerate(formula.operands):
        flipped = formula.operator == "not" or (formula.operator == "implies" and position == 0)
        yield operand, None if wanted is None or formula.operator == "iff" else wanted != flipped


def _deadlines(formula: ir.Formula | ir.Total, wanted: bool | None) -> Iterator[int]:
    if isinstance(formula, ir.Temporal) and formula.high is not None and _is_deadline(formula, wanted):
        yield formula.high
    if isinstance(formula, ir.Connect | ir.Temporal):
        for operand in _operands(formula, wanted):
            yield from _deadlines(*operand)


def _with_deadlines(formula: ir.Formula | ir.Total, wanted: bool | None, steps: Mapping[int, int | None]) -> ir.Formula:
    assert not isinstance(formula, ir.Total)
    if isinstance(formula, ir.Atom):
        return formula
    changed = replace(formula, operands=tuple(_with_deadlines(*each, steps) for each in _operands(formula, wanted)))
    if isinstance(changed, ir.Temporal) and changed.high is not None and _is_deadline(formula, wanted):
        return replace(changed, high=steps[changed.high])
    return changed

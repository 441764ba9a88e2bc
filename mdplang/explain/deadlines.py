"""For a requirement that fails by its deadline: the shortest one that would work, beside the other requirements."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from fractions import Fraction
from functools import cache, partial

from mdplang.answer import Deadline
from mdplang.explain.conflict import can_meet
from mdplang.language import ir
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.criterion import Discounted
from mdplang.problem.definition import Problem, is_certain, judges_endless_runs, wants_more

_NEARLY_CERTAIN = Fraction(99, 100)
_LONGEST = 100_000  # steps
_TRIED_FOR_CERTAINTY = 8  # times the deadline that is nearly certain


def deadlines_that_work(problem: Problem, line: ir.Requirement, tolerance: float) -> Iterator[Deadline]:
    """At its own threshold. Where chance leaves no deadline certain: nearly so, and with no deadline at all."""
    windows = set(_deadlines(line.subject, wants_more(line)))
    if len(windows) != 1 or line.threshold is None:
        return
    (asked,) = windows

    @cache
    def works(threshold: Fraction, steps: int | None) -> bool:
        changed = replace(line, subject=_with_deadline(line.subject, wants_more(line), steps), threshold=threshold)
        if not judges_endless_runs(changed) and isinstance(problem.criterion, Discounted):
            return False
        lines = [changed if each is line else each for each in problem.requirements if each.threshold is not None]
        return bool(can_meet(ConstrainedMdp.following(problem, lines, prune=True), lines, tolerance))

    def shortest(threshold: Fraction, longest: int) -> int | None:
        # If even no deadline fails, doubling would go on in vain.
        unbounded = replace(line, subject=_with_deadline(line.subject, wants_more(line), None))
        if judges_endless_runs(unbounded) and not works(threshold, None):
            return None
        return _least(partial(works, threshold), asked, min(longest, problem.mdp.horizon or _LONGEST))

    if not is_certain(line):
        if steps := shortest(line.threshold, _LONGEST):
            yield Deadline(asked, steps, line.threshold)
        return
    nearly = _NEARLY_CERTAIN if wants_more(line) else 1 - _NEARLY_CERTAIN
    likely = asked if works(nearly, asked) else shortest(nearly, _LONGEST)
    if likely is None:
        return
    if steps := shortest(line.threshold, _TRIED_FOR_CERTAINTY * (likely + 1)):
        yield Deadline(asked, steps, line.threshold)
        return
    if likely > asked:
        yield Deadline(asked, likely, nearly)
    if works(line.threshold, None):
        yield Deadline(asked, None, line.threshold)


def _least(works: Callable[[int], bool], failing: int, longest: int) -> int | None:
    """By doubling and then bisection."""
    while not works(enough := min(2 * failing + 1, longest)):
        if enough == longest:
            return None
        failing = enough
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


def _with_deadline(formula: ir.Formula | ir.Total, wanted: bool | None, steps: int | None) -> ir.Formula:
    assert not isinstance(formula, ir.Total)
    if isinstance(formula, ir.Atom):
        return formula
    changed = replace(formula, operands=tuple(_with_deadline(*each, steps) for each in _operands(formula, wanted)))
    return (
        replace(changed, high=steps) if isinstance(changed, ir.Temporal) and _is_deadline(formula, wanted) else changed
    )

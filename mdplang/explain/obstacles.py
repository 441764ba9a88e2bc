"""Why no policy meets a formula about endless runs."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice

from mdplang.explain.conflict import can_meet
from mdplang.language import ir
from mdplang.language.progression.terms import Terms
from mdplang.logic import Monitor
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.definition import Problem, is_certain, wants_more

_MOST_SETS_TRIED = 100


def obstacle(problem: Problem, line: ir.Requirement, tolerance: float) -> str | None:
    """For a formula that no policy meets: the fewest of its parts that are too much, in words."""
    formula = line.subject
    if isinstance(formula, ir.Total) or not wants_more(line) or not Monitor(formula, endless=True).has_marks:
        return None

    def is_possible(parts: Sequence[ir.Formula]) -> bool:
        asked = [replace(line, subject=ir.Connect("and", tuple(parts), span=formula.span))]
        return can_meet(ConstrainedMdp.following(problem, asked, prune=True), asked, tolerance) is not False

    if is_possible(parts := list(conjuncts(formula))):
        return None
    sets = (each for size in range(1, len(parts)) for each in combinations(parts, size))
    culprits = next((each for each in islice(sets, _MOST_SETS_TRIED) if not is_possible(each)), parts)
    texts = [f"`{shown(each)}`" for each in culprits]
    often = "" if is_certain(line) else " often enough"
    if len(culprits) > 1:
        return f"No policy can keep to {', '.join(texts[:-1])} and {texts[-1]} together{often}"
    if (goal := recurring(culprits[0])) is None:
        return f"No policy can keep to {texts[0]}{often}" if len(parts) > 1 else None
    name = f"`{goal.text if isinstance(goal, ir.Atom) else shown(goal)}`"
    sure = "be sure to " if is_certain(line) else ""
    if is_possible([ir.Temporal("F", (goal,), span=formula.span)]):
        return f"A run can reach {name}, but no policy can {sure}come back to it again and again{often}"
    return f"No policy can {sure}reach {name} even once{often}"


def shown(formula: ir.Formula) -> str:
    terms = Terms(formula, "", reads_clock=False)
    return terms.show(terms[terms.root])


def conjuncts(formula: ir.Formula) -> Iterator[ir.Formula]:
    """Its conjuncts, with `G` taken inside."""
    match formula:
        case ir.Connect("and", operands):
            for operand in operands:
                yield from conjuncts(operand)
        case ir.Temporal("G", (ir.Connect("and", operands),), _, None):
            for operand in operands:
                yield from conjuncts(replace(formula, operands=(operand,)))
        case _:
            yield formula


def recurring(formula: ir.Formula) -> ir.Formula | None:
    match formula:
        case ir.Temporal("G", (ir.Temporal("F", (goal,), _, None),), _, None):
            return goal
    return None

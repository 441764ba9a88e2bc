"""Warnings about parts of a spec that never come into play."""

from collections.abc import Iterator

import numpy as np

from mdplang.diagnostics import Diagnostic, SpecError, warning
from mdplang.explain.loops import payments_of
from mdplang.language import ir, walk
from mdplang.language.traversal import statements_of
from mdplang.mdp import Bools
from mdplang.problem.definition import Problem


def unused_parts(problem: Problem) -> list[Diagnostic]:
    """One warning for each line: a place out of reach is also never paid."""
    if not problem.is_whole:
        return list(_unpaid_rewards(problem))
    found = (*_unreachable_places(problem), *_unpaid_rewards(problem), *_idle_premises(problem))
    by_line = {(each.span.file, each.span.line) if each.span else each.message: each for each in reversed(found)}
    return list(reversed(by_line.values()))


def _unpaid_rewards(problem: Problem) -> Iterator[Diagnostic]:
    if problem.built.paid.all():
        return
    branches = (
        node for node in statements_of(problem.program) if isinstance(node, ir.If) and _is_switched_off(node.condition)
    )
    switched_off = {node.source for branch in branches for node in walk(branch.then) if isinstance(node, ir.Pay)}
    for pay in payments_of(problem.program):
        if not problem.built.paid[pay.source] and pay.source not in switched_off:
            hint = (
                "it is read in the state before a step, and terminal states take no step: "
                "pay on arrival instead (`goal at ... reward 10`, or inside the action), or check its condition"
            )
            what = "cost" if pay.account else "reward"
            yield warning(f"this {what} is never paid", problem.program.payments[pay.source], hint)


def _unreachable_places(problem: Problem) -> Iterator[Diagnostic]:
    grid = problem.program.grid
    if grid is None or not grid.has_agent:
        return
    visited = np.zeros((grid.height, grid.width), np.bool_)
    visited[problem.states.column("y"), problem.states.column("x")] = True
    for place in grid.places:
        cells = place.cells.values
        missed = cells & ~visited
        if place.kind in ("start", "door") or not missed.any():
            continue
        if _sends_elsewhere(problem.program, place):
            missed &= ~_with_neighbours(visited)
        hint = "check the walls and doors around it, the `moves`, and any terminal cells on the way"
        if (missed == cells).all():
            yield warning(f"`{place.name}` cannot be reached from the start", place.span, hint)
        elif place.kind == "rock" and missed.any():
            y, x = np.argwhere(missed)[0]
            yield warning(f"the `{place.name}` at ({x}, {y}) cannot be reached from the start", place.span, hint)


def _sends_elsewhere(program: ir.Program, place: ir.Place) -> bool:
    """Whether a block moves the agent off this place, as from a cliff or a portal, before any state shows it there."""
    nodes = (node for statement in (*program.rules, *program.after) for node in walk(statement))
    return any(
        any(isinstance(part, ir.Lookup) and part.table == place.cells for part in walk(node.condition))
        and any(isinstance(part, ir.Assign) and part.variable.name in ("x", "y") for part in walk(node))
        for node in nodes
        if isinstance(node, ir.If)
    )


def _with_neighbours(cells: Bools) -> Bools:
    return np.logical_or.reduce(np.lib.stride_tricks.sliding_window_view(np.pad(cells, 1), (3, 3)), axis=(2, 3))


def _idle_premises(problem: Problem) -> Iterator[Diagnostic]:
    for question in problem.program.questions:
        implications = (node for node in walk(question.subject) if isinstance(node, ir.Connect | ir.Apply))
        premises = [node.operands[0] for node in implications if node.operator == "implies"]
        premises = [premise for premise in premises if not _is_switched_off(premise)]
        # `all(a[i] -> ...)` is one premise for each i, and says something if any of them happens.
        for span in dict.fromkeys(premise.span for premise in premises):
            if all(_never_holds(problem, premise) for premise in premises if premise.span == span):
                message = f"the left side of `->` in `{question.name}` never happens, so that part always holds"
                yield warning(message, span or question.span, "check the condition, or whether the model can reach it")


def _is_switched_off(condition: ir.Formula | ir.Expr) -> bool:
    """Whether the params alone make it false, which is then meant."""
    match condition:
        case ir.Atom(inner):
            return _is_switched_off(inner)
        case ir.Temporal(operator, operands):
            return all(map(_is_switched_off, operands if operator == "W" else operands[-1:]))
        case ir.Connect("and" | "or" as operator, operands) | ir.Apply(_, "and" | "or" as operator, operands):
            return (any if operator == "and" else all)(map(_is_switched_off, operands))
    return isinstance(condition, ir.Const) and not condition.value


def _never_holds(problem: Problem, premise: ir.Formula | ir.Expr) -> bool:
    match premise:
        case ir.Atom(condition):
            return _never_holds(problem, condition)
        case ir.Temporal(operator, operands):
            return all(_never_holds(problem, operand) for operand in (operands if operator == "W" else operands[-1:]))
        case ir.Connect(operator, operands):
            never = [_never_holds(problem, operand) for operand in operands]
            return any(never) if operator == "and" else operator == "or" and all(never)
    try:
        label = problem.label(premise)
    except SpecError:
        return False  # it has a meaning only where an outer condition lets it be read
    at_rest = label.at_rest if problem.mdp.horizon is not None else label.at_rest[problem.mdp.terminal]
    return not at_rest.any() and not label.by_choice(problem.mdp).any()

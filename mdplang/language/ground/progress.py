"""`met(name)`: a formula's monitor as a variable of the state, with its moves as a table."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import numpy as np

from mdplang.diagnostics import fault
from mdplang.language import ir
from mdplang.language.ground.formulas import as_formula, spelling
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import Term, add_up, apply, constant, look_up, made_of, old, read
from mdplang.language.ground.values import TOP
from mdplang.language.progression.monitor import MONITOR_MOVES, Monitor
from mdplang.language.resolve.symbols import BuiltIn
from mdplang.language.text import syntax as s
from mdplang.language.traversal import rewritten, walk
from mdplang.variables import Domain, Variable


@dataclass(frozen=True)
class _Progress:
    variable: Variable  # the monitor's state, before it reads the present one
    after: Term  # once it has, with the step's action
    is_met: Term
    holds_at_end: Term


def is_met(grounder: Grounder, name: s.Name) -> Term:
    line = grounder.definition(name)
    assert isinstance(line, s.Claim)
    return grounder.once((line, "met"), name, lambda: _follow(grounder, line, name)).is_met


def _followed(grounder: Grounder) -> list[_Progress]:
    return list(filter(None, (grounder.done((line, "met")) for line in grounder.lines(s.Claim))))


def at_end(grounder: Grounder, block: ir.Block) -> ir.Block:
    """As it runs in the last state. That repeats for ever, which decides every formula."""
    verdicts = {each.is_met.expr: each.holds_at_end.expr for each in _followed(grounder)}
    return rewritten(block, lambda node: verdicts.get(node, node) if isinstance(node, ir.Lookup) else node)


def updates(grounder: Grounder) -> Iterator[ir.Statement]:
    """For the beginning of a step, for each formula that `met` has named."""
    for each in _followed(grounder):
        yield ir.Assign(each.variable, None, old(each.after).expr)


def _follow(grounder: Grounder, line: s.Claim, name: s.Name) -> _Progress:
    if any(
        isinstance(node, s.Call) and grounder.definition(node.function) in (BuiltIn("total"), BuiltIn("average"))
        for node in s.walk(line.subject)
    ):
        raise fault(
            f"`{name.name}` is about a total or an average, which no single run can meet", name.span, "name a formula"
        )
    formula = as_formula(grounder.truth(line.subject), spelling(line.subject, TOP), line.subject.span)
    monitor = Monitor(formula.node, name.name, reads_clock=False)
    reads_action = [any(isinstance(node, ir.Doing) for node in walk(atom)) for atom in monitor.atoms]
    moves: list[list[int]] = []
    letters = partial(product, (False, True), repeat=len(monitor.atoms))
    while len(moves) < len(monitor):
        advice = "split the formula into several, or shorten its deadlines"
        MONITOR_MOVES.verify(len(monitor) * 2 ** len(monitor.atoms), f"the monitor of `{name.name}`", name.span, advice)
        moves.append([monitor.step(len(moves), truths, 0) for truths in letters()])
    table = np.array(moves)
    holds = np.array([monitor.verdict(state) is True for state in range(len(monitor))])[table]
    # In a state, it is sure to hold only if it does whatever the action.
    holds = holds.reshape(-1, *[2] * len(reads_action)).all(axis=tuple(1 + np.flatnonzero(reads_action)))
    variable = Variable.over(f"met:{name.name}", Domain("int", 0, len(monitor) - 1), span=name.span)
    variable = grounder.place(replace(variable, role="hidden"))
    atoms = [made_of(atom.condition, [])._replace(size=formula.size, depth=formula.depth) for atom in monitor.atoms]
    of_state = [atom for atom, reads in zip(atoms, reads_action, strict=True) if not reads]
    at_rest = np.array([[monitor.at_rest(state, truths, 0) for truths in letters()] for state in range(len(monitor))])
    ended = [atom._replace(expr=rewritten(atom.expr, _with_no_action)) for atom in atoms]
    return _Progress(
        variable,
        look_up(ir.Table("met", table), [read(variable), _letter(atoms)]),
        look_up(ir.Table("met", holds.reshape(len(table), -1)), [read(variable), _letter(of_state)], span=name.span),
        look_up(ir.Table("met", at_rest), [read(variable), _letter(ended)], span=name.span),
    )


def _with_no_action(node: ir.Node) -> ir.Node:
    return ir.Const("bool", ir.NO_ACTION in node.actions) if isinstance(node, ir.Doing) else node


def _letter(atoms: Sequence[Term]) -> Term:
    """Their truths as the digits of a binary number."""
    return add_up([apply("*", [atom, constant(2**place)]) for place, atom in enumerate(reversed(atoms))])

"""A variable that only adds up what the steps cost, such as the one that stands for a PRISM reward bound.

The steps never read it, so the model with it is the model without it, repeated for each of its values.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

from mdplang.language import ir
from mdplang.language.numbers import COMPARISONS
from mdplang.language.traversal import rewritten, walk
from mdplang.variables import Variable

ACCOUNT = "counter:cost"


@dataclass(frozen=True, eq=False)
class CostCounter:
    """`variable = min(variable + cost, cap)` on every step. Elsewhere it is only compared with constants."""

    program: ir.Program
    update: ir.Assign
    cost: ir.Expr
    cap: int
    tests: tuple[ir.Apply, ...]  # those comparisons

    @staticmethod
    def find(program: ir.Program) -> CostCounter | None:
        """Of several, the one with the most values."""
        found = (_counter(program, each) for each in program.after if isinstance(each, ir.Assign))
        return max(filter(None, found), key=lambda each: each.cap - each.first, default=None)

    @property
    def variable(self) -> Variable:
        return self.update.variable

    @property
    def first(self) -> int:
        return self.variable.initial[0]

    def truths(self, count: int) -> tuple[bool, ...]:
        return tuple(_holds(test, count) for test in self.tests)

    def fixed(self, root: Any, count: int) -> Any:
        """With each comparison decided for this value."""

        def decide(node: ir.Node) -> ir.Node:
            return ir.Const("bool", _holds(node, count)) if _is_test(node, self.variable) else node

        return rewritten(root, decide)

    @property
    def uncounted(self) -> ir.Program:
        """It pays the cost into ACCOUNT and leaves the variable alone. A state is terminal if it is at every count."""
        program, cost = self.program, self.cost
        whole = ir.Apply("bool", "==", (cost, ir.Apply("int", "floor", (cost,))))
        valid = ir.Apply("bool", "and", (whole, ir.Apply("bool", ">=", (cost, ir.Const("int", 0)))))
        paying = ir.Verify(valid, "a counted cost is not 0, 1, 2, ..."), ir.Pay(cost, ACCOUNT, len(program.payments))
        place = next(place for place, each in enumerate(program.after) if each is self.update)
        ends = [self.fixed(program.terminal, count) for count in self._one_count_of_each_kind()]
        assert self.update.span is not None
        return replace(
            program,
            after=(*program.after[:place], *paying, *program.after[place + 1 :]),
            terminal=ir.Apply("bool", "and", (*ends, ir.Const("bool", True))),
            accounts=(*program.accounts, ACCOUNT),
            payments=(*program.payments, self.update.span),
            requirements=(),
            measures=(),
        )

    def _one_count_of_each_kind(self) -> Iterable[int]:
        limits = (math.floor(each.value) for test in self.tests for each in test.operands if isinstance(each, ir.Const))
        counts = (self.first, *(limit + step for limit in limits for step in (0, 1)))
        return {self.truths(count): count for count in counts if self.first <= count <= self.cap}.values()


def _counter(program: ir.Program, update: ir.Assign) -> CostCounter | None:
    variable = update.variable
    match update.value:
        case ir.Apply(_, "min", (ir.Apply(kind, "+", (ir.Read(_, read), *terms)), ir.Const(_, int(cap)))) if (
            read == variable and variable.kind == "int" and update.index is None
        ):
            cost = ir.Apply(kind, "+", tuple(terms)) if terms[1:] else terms[0]
        case _:
            return None
    if not variable.initial[0] < cap <= variable.high or not _is_known_beforehand(cost):
        return None
    others = tuple(each for each in program.after if each is not update)
    if any(_mentions((program.start, program.before, program.rules, others, cost), variable)):
        return None
    observers = program.terminal, tuple(each.subject for each in program.questions)
    tests = tuple(node for node in walk(observers) if isinstance(node, ir.Apply) and _is_test(node, variable))
    counter = CostCounter(program, update, cost, cap, tests)
    return None if any(_mentions(counter.fixed(observers, cap), variable)) else counter


def _is_known_beforehand(cost: ir.Expr) -> bool:
    """From the state and the action, so that all outcomes of a choice agree on it."""
    nodes = list(walk(cost))
    bound = {node.local.number for node in nodes if isinstance(node, ir.Bind)}
    return not any(
        isinstance(node, ir.Sample | ir.Draw)
        or (isinstance(node, ir.Read) and not node.old)
        or (isinstance(node, ir.Local) and node.number not in bound)
        for node in nodes
    )


def _mentions(root: object, variable: Variable) -> Iterator[bool]:
    return (isinstance(node, ir.Read | ir.Assign) and node.variable.name == variable.name for node in walk(root))


def _is_test(node: ir.Node, variable: Variable) -> bool:
    match node:
        case ir.Apply(_, operator, (ir.Read(_, read), ir.Const(error=0.0)) | (ir.Const(error=0.0), ir.Read(_, read))):
            return operator in COMPARISONS and read.name == variable.name
    return False


def _holds(test: Any, count: int) -> bool:
    sides = (Fraction(each.value) if isinstance(each, ir.Const) else count for each in test.operands)
    return bool(COMPARISONS[test.operator](*sides))

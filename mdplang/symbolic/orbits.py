"""The program that builds one state for each orbit: the one whose interchangeable members are in rising order.

It sorts them at the end of a step. It also sorts those that a loop is done with, so that the paths which wait at its
next draw merge. Of the actions that differ only by swapping equal members, it keeps one.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from mdplang.diagnostics import LimitError
from mdplang.diagrams import Semiring
from mdplang.language import ir, walk
from mdplang.language.ranges import hull
from mdplang.mdp import Indices
from mdplang.symbolic.encoding import slot_of
from mdplang.symbolic.model import SymbolicModel
from mdplang.symbolic.symmetry import Equivariance, Members, Symmetry

_TRUE = ir.Const("bool", True)


def orbit_program(model: SymbolicModel, symmetry: Symmetry, every_action: bool = False) -> ir.Program:
    program = model.program
    start, after, bodies = program.start, program.after, [rule.body for rule in program.rules]
    for members in symmetry.classes:
        sorter = _Sorter(model, members)
        start, after = sorter.merging(start, (), None), sorter.merging(after, (), None)
        bodies = [sorter.merging(body, program.after, rule) for body, rule in zip(bodies, program.rules, strict=True)]
    last: ir.Block = (
        ir.Settle(),
        *(ir.Sort(ir.Table("members", each.slots), len(each.slots)) for each in symmetry.classes),
    )
    rules = (
        replace(rule, body=body, guard=rule.guard if every_action else _first_of_its_kind(model, symmetry, which))
        for which, (rule, body) in enumerate(zip(program.rules, bodies, strict=True))
    )
    return replace(program, start=(*start, *last), after=(*after, *last), rules=tuple(rules))


def orbit_sizes(symmetry: Symmetry, rows: Indices) -> int:
    """The states in the orbits of these sorted ones."""
    patterns = np.hstack([(np.diff(rows[:, each.slots], axis=1) == 0).all(axis=2) for each in symmetry.classes])
    packed = np.ascontiguousarray(np.packbits(patterns, axis=1))
    words, counts = np.unique(packed.view(f"V{packed.shape[1]}"), return_counts=True)
    whole, total = math.prod(math.factorial(len(each.slots)) for each in symmetry.classes), 0
    for word, count in zip(words.tolist(), counts.tolist(), strict=True):
        repeats, stabiliser = iter(np.unpackbits(np.frombuffer(word, np.uint8)).tolist()), 1
        for members in symmetry.classes:
            run = 1
            for _ in members.slots[1:]:
                stabiliser *= (run := run + 1 if next(repeats) else 1)
        total += count * whole // stabiliser
    return total


def _first_of_its_kind(model: SymbolicModel, symmetry: Symmetry, which: int) -> ir.Expr:
    """The guard, and that of two equal neighbours the action's arguments do not favour the later one."""
    rule, owners = model.program.rules[which], model.encoding.owners
    own = np.array([action.rule == which for action in model.program.actions])

    def read(slot: int) -> ir.Read:
        variable = owners[slot]
        return ir.Read("int", variable, ir.Const("int", slot - variable.slot + (variable.first_index or 0)))

    conditions = []
    for slots, columns in symmetry.classes:
        for later in range(1, len(slots) * bool(columns.size)):
            steps = symmetry.actions[:, columns[later]].astype(np.int64) - symmetry.actions[:, columns[later - 1]]
            is_fine = steps[np.arange(len(steps)), (steps != 0).argmax(axis=1)] <= 0
            if not is_fine[own].all():
                differing = (
                    ir.Apply("bool", "!=", (read(a), read(b))) for a, b in slots[later - 1 : later + 1].T.tolist()
                )
                fine = ir.Lookup("bool", ir.Table("first of its kind", is_fine), (ir.ActionNumber(),))
                conditions.append(ir.Apply("bool", "or", (fine, *differing)))
    return ir.Apply("bool", "and", (rule.guard, *conditions)) if conditions else rule.guard


class _Sorter:
    def __init__(self, model: SymbolicModel, members: Members) -> None:
        self._model, self._members = model, members
        self._member_of = {slot: member for member, own in enumerate(members.slots.tolist()) for slot in own}
        stored = [(variable, term) for rule in (model.start, *model.rules) for variable, term in rule.assigned]
        # Midway a variable may be out of its range, or hold a fraction, which is not kept in its slot.
        self._ranges = {
            variable: hull(
                [
                    (variable.low, variable.high),
                    *(term.bounds or (0, math.inf) for each, term in stored if each == variable),
                ]
            )
            for variable in model.program.variables
        }
        self._is_whole = all(self._ranges[model.encoding.owners[slot]][1] < math.inf for slot in self._member_of)

    def merging(self, block: ir.Block, rest: ir.Block, rule: ir.Rule | None) -> ir.Block:
        """`rest` runs after the block. `rule` is the one whose arguments both may read."""
        if not self._is_whole or not _draws(block):
            return block
        found: list[ir.Statement] = []
        end = 0
        for loop in self._loops(block):
            statements, later = [statement for statement, _ in loop], (*block[(end := end + len(loop)) :], *rest)
            visited = list(dict.fromkeys(member for _, own in loop for member in own))
            if len(loop) == 1 and isinstance(branch := statements[0], ir.If) and visited[1:]:
                then, otherwise = (self.merging(each, later, rule) for each in (branch.then, branch.otherwise))
                found.append(replace(branch, then=then, otherwise=otherwise))
            elif loop[1:] and visited[2:] and _draws(statements) and self._is_indifferent(later, rule):
                found += self._sorting(loop, visited)
            else:
                found += statements
        return tuple(found)

    def _loops(self, block: ir.Block) -> Iterator[list[tuple[ir.Statement, set[int]]]]:
        """Stretches that take the members one at a time and return to none, with the members of each statement."""
        loop: list[tuple[ir.Statement, set[int]]] = []
        left, present = set[int](), set[int]()
        for statement in block:
            touched = self._touched(statement)
            if loop and (len(touched) > 1 or len(present) > 1 or touched & left):
                yield loop
                loop, left, present = [], set(), set()
            if touched and touched != present:
                left, present = left | present, touched
            loop.append((statement, touched))
        yield from [loop] * bool(loop)

    def _sorting(self, loop: Sequence[tuple[ir.Statement, set[int]]], visited: list[int]) -> Iterator[ir.Statement]:
        table, done = ir.Table("members", self._members.slots[visited]), 0
        lasts = {member: place for place, (_, own) in enumerate(loop) for member in own}
        for place, (statement, _) in enumerate(loop):
            yield statement
            if lasts[visited[min(done, len(visited) - 1)]] == place and (done := done + 1) > 1:
                yield ir.Sort(table, done)

    def _touched(self, root: object) -> set[int]:
        """The members whose new values it may read or assign."""
        nodes = (
            node for node in walk(root) if isinstance(node, ir.Assign) or (isinstance(node, ir.Read) and not node.old)
        )
        slots = (slot for node in nodes for slot in (node.variable.slots if slot_of(node) is None else [slot_of(node)]))
        return {self._member_of[slot] for slot in slots if slot in self._member_of}

    def _is_indifferent(self, rest: ir.Block, rule: ir.Rule | None) -> bool:
        """Whether these statements do the same to the members in any order, whatever the state was before the step."""
        rest, program = _without_sorts(rest), self._model.program
        if not self._touched(rest):
            return True
        nodes = list(walk(rest))
        bound = {node.local.number for node in nodes if isinstance(node, ir.Let | ir.Bind)}
        bound |= {each.number for each in rule.arguments} if rule else set()
        if math.inf in (high for _, high in self._ranges.values()) or any(
            (isinstance(node, ir.Read) and node.old) or (isinstance(node, ir.Local) and node.number not in bound)
            for node in nodes
        ):
            return False
        alone = replace(
            program,
            variables=tuple(replace(each, low=low, high=high) for each, (low, high) in self._ranges.items()),
            rules=tuple(ir.Rule(each.arguments, _TRUE, rest if rule in (None, each) else ()) for each in program.rules),
            start=(),
            before=(),
            after=(),
            terminal=_TRUE,
        )
        try:
            model = SymbolicModel(alone)
        except LimitError:
            return False
        accounts = (None, *program.accounts)
        paid = {each: [each.paid(account, Semiring.FIELD) for account in accounts] for each in model.rules}
        return Equivariance(model, [], paid).holds(self._members, None)


def _draws(root: object) -> bool:
    return any(isinstance(node, ir.Sample | ir.Draw) for node in walk(root))


def _without_sorts(block: ir.Block) -> ir.Block:
    """Those of another class, which change no orbit."""
    kept = (each for each in block if not isinstance(each, ir.Sort))
    return tuple(
        replace(each, then=_without_sorts(each.then), otherwise=_without_sorts(each.otherwise))
        if isinstance(each, ir.If)
        else each
        for each in kept
    )

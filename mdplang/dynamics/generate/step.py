"""The routines of a model: its start, its step, its guards, and the test for a terminal state."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import Span
from mdplang.dynamics.generate.expressions import entry, value_of
from mdplang.dynamics.generate.flow import Node, lay_out
from mdplang.dynamics.generate.statements import branch, settle, write_block
from mdplang.dynamics.generate.writer import Fault, Operand, Site, Writer
from mdplang.dynamics.memory import ACTION, ANSWER, ONE, RATIONAL_CELLS, TINY, UNAVAILABLE, UNIFORM, CellType
from mdplang.language import ir, walk
from mdplang.language.traversal import deep_recursion

ALWAYS = -1  # in place of a guard that need not be run

_SECONDS_TO_IMPORT = 0.06
_SECONDS_FOR_LINE = 0.00015


@dataclass(frozen=True)
class Code:
    """The source holds no name, text or number of the spec's, only positions in the memories."""

    program: ir.Program
    exact: bool
    source: str
    piece_of_segment: list[int]
    start: int  # the segment at which each routine begins, which `explaining` does not change
    step: int
    terminal: int
    guards: list[int]  # for each action, if they are listed
    watches: list[int]  # for each watched condition
    sites: list[Site]
    faults: list[Fault]
    assignments: list[Span | None]
    ints: NDArray[np.int64]
    reals: list[Fraction | int]
    maps: NDArray[np.uint8]
    rationals: dict[int, Fraction]  # the constants among the reals that stay exact, by position
    ever_paid: range  # the cells for `Program.payments`
    paid_by_line: range

    @property
    def seconds_to_compile(self) -> float:
        """About what that would take, without the loops that all models share."""
        return _SECONDS_TO_IMPORT * ("llvmlite.binding" not in sys.modules) + _SECONDS_FOR_LINE * self.source.count(
            "\n"
        )

    @property
    def random_words_needed(self) -> int:
        """Enough random numbers to sample any one routine. A uniform draw may turn some down."""
        return len(self.sites) + 1 + 64 * any(site.kind == UNIFORM for site in self.sites)


def generate(
    program: ir.Program, watched: Sequence[ir.Expr] = (), *, explaining: bool = False, exact: bool = False
) -> Code:
    """`watched` are further conditions, each of which gets a routine."""
    writer = Writer(program, explaining, exact)
    writer.reals[ONE], writer.reals[TINY] = 1, 0 if exact else Fraction(1e-300)
    registers: dict[str, range] = {}

    def cell_of(temporary: str) -> tuple[CellType, int]:
        type: CellType = "float" if temporary[0] == "r" else "rounded" if temporary[0] == "f" else "int"
        first = writer.reserve(type, [0]).start
        registers[temporary] = range(first, first + (RATIONAL_CELLS if type == "float" else 1))
        return type, first

    with deep_recursion():
        _bind_arguments(writer)
        guarded = [number for number, rule in enumerate(program.rules) if rule.guard != ir.Const("bool", True)]
        tests = [
            _test(writer, program.terminal),
            *(_guard(writer, number) for number in guarded),
            *(_test(writer, condition) for condition in watched),
        ]
        routines = [_step(writer), *tests, _start(writer)]
        layout = lay_out(routines, cell_of)

    for number, site in enumerate(writer.sites):
        site.resume, needed = layout.resumptions[number]
        for temporary in needed:
            (site.int_cells if temporary[0] == "i" else site.real_cells).extend(registers[temporary])
    step, terminal, *others, start = range(len(routines))
    guard_of_rule = dict(zip(guarded, others, strict=False))
    return Code(
        program,
        exact,
        layout.source,
        layout.piece_of_segment,
        start,
        step,
        terminal,
        [guard_of_rule.get(action.rule, ALWAYS) for action in program.actions] if program.actions.is_listed else [],
        others[len(guarded) :],
        writer.sites,
        writer.faults,
        writer.assignments,
        *_memories(writer),
        writer.rationals,
        writer.ever_paid,
        writer.paid_by_line,
    )


def _bind_arguments(writer: Writer) -> None:
    """An argument is looked up by the action's number."""
    program = writer.program
    if not program.actions.is_listed:
        _decode_arguments(writer)
        return
    columns = np.zeros(
        (max((len(rule.arguments) for rule in program.rules), default=0), len(program.actions)), np.int64
    )
    taken: dict[int, list[int]] = {}
    for number, action in enumerate(program.actions):
        for position, value in enumerate(action.arguments):
            columns[position, number] = value
            taken.setdefault(program.rules[action.rule].arguments[position].number, []).append(value)
    terms = [entry(writer, column, f"ints[{ACTION}]") for column in columns]
    for rule in program.rules:
        for local, term in zip(rule.arguments, terms, strict=False):
            values = taken.get(local.number, [0])
            writer.locals[local.number] = replace(term, low=min(values), high=max(values))


def _decode_arguments(writer: Writer) -> None:
    """Where there are too many actions for a table, an argument is a digit of the action's number."""
    actions = writer.program.actions
    for family in actions.families:
        locals, first = writer.program.rules[family.rule].arguments, actions.numbers_of(family).start
        if family.fixed:
            moves = [each for each in actions.families if each.fixed]
            terms = (
                f"{each.fixed[0]} * (ints[{ACTION}] == {writer.constant('int', actions.numbers_of(each).start)})"
                for each in moves
            )
            writer.locals[locals[0].number] = Operand(f"({' + '.join(terms)})", "int", 0, len(moves) - 1)
        for local, domain, stride in zip(locals, family.domains, family.strides, strict=False):
            offset, step, size, low = (
                writer.constant("int", each) for each in (first, stride, domain.size, domain.low)
            )
            writer.locals[local.number] = Operand(
                f"((ints[{ACTION}] - {offset}) // {step} % {size} + {low})", "int", domain.low, domain.high
            )


def _rule_of_action(writer: Writer) -> Operand:
    actions = writer.program.actions
    if actions.is_listed:
        return entry(writer, np.array([action.rule for action in actions], np.int64), f"ints[{ACTION}]")
    passed = (f"int(ints[{ACTION}] >= {writer.constant('int', first)})" for first in actions.firsts[1:])
    return writer.keep(entry(writer, np.array([each.rule for each in actions.families], np.int64), " + ".join(passed)))


def _test(writer: Writer, condition: ir.Expr) -> list[Node]:
    with writer.inside() as nodes:
        writer.write(f"ints[{ANSWER}] = {value_of(writer, condition)}")
    return nodes


def _guard(writer: Writer, number: int) -> list[Node]:
    """If its first part reads no argument and fails, it says that all the rule's actions are unavailable."""
    rule, actions = writer.program.rules[number], writer.program.actions
    first = rule.guard
    while isinstance(first, ir.Apply) and first.operator == "and":
        first = first.operands[0]
    nodes = _test(writer, rule.guard)
    if rule.arguments and actions.is_listed and not any(isinstance(node, ir.Local) for node in walk(first)):
        end = max(actions.numbers_of(each).stop for each in actions.families if each.rule == number)
        with writer.inside(nodes):
            writer.write(f"ints[{UNAVAILABLE}] = 0 if {value_of(writer, first)} else {writer.constant('int', end)}")
    return nodes


def _start(writer: Writer) -> list[Node]:
    with writer.inside() as nodes:
        write_block(writer, writer.program.start)
        settle(writer)
    return nodes


def _step(writer: Writer) -> list[Node]:
    program = writer.program
    with writer.inside() as nodes:
        if writer.explaining:
            writer.write(*(f"reals[{position}] = 0" for position in writer.paid_by_line))
        write_block(writer, program.before)
        if program.rules:
            _dispatch(writer, _rule_of_action(writer), range(len(program.rules)))
        write_block(writer, program.after)
        settle(writer)
    return nodes


def _dispatch(writer: Writer, rule: Operand, candidates: range) -> None:
    """Find the action's rule by halving."""
    if len(candidates) == 1:
        writer.span = writer.program.rules[candidates[0]].span
        write_block(writer, writer.program.rules[candidates[0]].body)
        return
    lower, upper = candidates[: len(candidates) // 2], candidates[len(candidates) // 2 :]
    condition = f"{rule} < {upper.start}"
    branch(writer, condition, lambda: _dispatch(writer, rule, lower), lambda: _dispatch(writer, rule, upper))


def _memories(writer: Writer) -> tuple[NDArray[np.int64], list[Fraction | int], NDArray[np.uint8]]:
    """Tables go last, so that their sizes move nothing that the source mentions."""
    ints = np.array(writer.ints, np.int64)
    parts: dict[str, list[Any]] = {"i": [ints], "b": [np.zeros(0, np.bool_)]}
    sizes = {kind: len(first) for kind, (first,) in parts.items()}
    for position, values in writer.tables.values():
        if values.dtype == object:
            ints[position] = writer.reserve("float", values.ravel().tolist()).start
            continue
        kind = "b" if values.dtype == np.bool_ else "i"
        ints[position] = sizes[kind]
        sizes[kind] += values.size
        parts[kind].append(values.ravel())
    return np.concatenate(parts["i"], dtype=np.int64), writer.reals, np.concatenate(parts["b"]).view(np.uint8)

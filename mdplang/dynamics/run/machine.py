"""Generated code, loaded together with its memories."""

from __future__ import annotations

from collections.abc import Iterable
from fractions import Fraction
from itertools import accumulate, chain
from typing import Any, NamedTuple

from mdplang.dynamics.functions import ON_FLOATS, ON_FRACTIONS
from mdplang.dynamics.generate import Code
from mdplang.dynamics.memory import FAILED, ONE, PAID, PAUSED, STATE, UNDECIDED, WEIGHT, Cells
from mdplang.interval import CANCELLED
from mdplang.language.numbers import nearest_float


class Machine(NamedTuple):
    pieces: Cells  # for each segment, the function that holds it
    ints: Cells
    reals: Cells
    maps: Cells
    guards: Cells  # for each action
    watches: Cells  # for each watched condition
    sites: Cells  # for each draw, where its record begins; then the records
    slot_count: int
    account_count: int  # the reward included
    start: int
    step: int
    terminal: int


# The record of a draw
KIND = 0
RESUME = 1
FIRST_WEIGHT = 2
WEIGHT_COUNT = 3
INT_COUNT = 4
REAL_COUNT = 5
OWN_INTS, OWN_REALS = 6, 7  # how many of the kept cells come first, and only describe the draw
KEPT = 8  # the cells of `ints` that a waiting path keeps, then those of `reals`


def load(code: Code) -> Machine:
    """For CPython."""
    names: dict[str, Any] = ON_FLOATS | ON_FRACTIONS
    if code.exact:
        names |= {"float": Fraction, "rounded": lambda number, ints: Fraction(number)}
    reals: list[Any] = list(map(Fraction if code.exact else nearest_float, code.reals))
    for position, number in code.rationals.items():
        reals[position] = number
    exec(compile(code.source, "<step>", "exec"), names)
    records = [
        [
            *(site.kind, site.resume, site.weights.start, len(site.weights), len(site.int_cells), len(site.real_cells)),
            *site.own_cells,
            *site.int_cells,
            *site.real_cells,
        ]
        for site in code.sites
    ]
    beginnings = accumulate(map(len, records), initial=len(records) + 1)
    return Machine(
        pieces=[names[f"piece_{piece}"] for piece in code.piece_of_segment],
        ints=code.ints.tolist(),
        reals=reals,
        maps=code.maps.data,
        guards=code.guards,
        watches=code.watches,
        sites=list(chain(beginnings, *records)),
        slot_count=sum(len(variable.initial) for variable in code.program.variables),
        account_count=1 + len(code.program.accounts),
        start=code.start,
        step=code.step,
        terminal=code.terminal,
    )


def enter(machine: Machine, row: Iterable[int]) -> None:
    """Make this the state."""
    machine.ints[STATE : STATE + 2 * machine.slot_count] = [int(value) for value in row] * 2


def call(piece: Any, at: int, ints: Cells, reals: Cells, maps: Cells) -> int:
    """Under Numba, `piece` is an address and this is a call through it."""
    return piece(at, ints, reals, maps)


def advance(machine: Machine, at: int) -> int:
    """Run from a segment to the next draw, the end of the routine or a fault."""
    while 0 <= at < PAUSED:
        at = call(machine.pieces[at], at, machine.ints, machine.reals, machine.maps)
    return FAILED if machine.ints[UNDECIDED] else at


def begin_step(machine: Machine) -> None:
    ints, reals = machine.ints, machine.reals
    reals[WEIGHT] = reals[ONE]
    for position in range(PAID, PAID + 2 * machine.account_count):
        reals[position] = 0 * reals[ONE]
    for position in range(STATE, STATE + machine.slot_count):
        ints[position] = ints[position + machine.slot_count]


def drop_rounding(reals: Cells, account_count: int) -> None:
    """Payments to one account that cancel pay nothing. Otherwise a free loop could seem to pay."""
    for position in range(PAID, PAID + account_count):
        if abs(reals[position]) < CANCELLED * reals[position + account_count]:
            reals[position] = 0 * reals[ONE]

"""The things on a map: the built-in agent and every `cell` variable, with their headings and each action's arrow."""

from __future__ import annotations

import cmath
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdplang import colours
from mdplang.actions import Family
from mdplang.language import ir, walk
from mdplang.language.resolve.builtins import DIRECTIONS
from mdplang.mdp import Bools, Indices
from mdplang.scene.moves import Element, Moves, is_direction
from mdplang.variables import Variable

# An arrow is one of the nine directions, numbered in reading order, or one of these.
NO_ARROW, ALONG_HEADING = -1, 9


def arrow_of(direction: str) -> int:
    dx, dy = DIRECTIONS[direction]
    return 3 * dy + dx + 4


def offset_of(arrow: int) -> tuple[int, int]:
    return arrow % 3 - 1, arrow // 3 - 1


class Heading(NamedTuple):
    name: str
    slot: int
    arrows: tuple[int, ...]  # of each member


@dataclass(frozen=True)
class Marker:
    name: str
    variable: Variable  # `x`, for the built-in agent
    slot: int
    width: int  # of the grid
    sign: str = "@"  # one or two characters, which no other marker has
    colour: str = colours.INK
    heading: Heading | None = None
    travels: bool = True  # by moves of its own, as a robot does and a parcel does not

    @property
    def is_agent(self) -> bool:
        return self.variable.kind != "cell"

    @property
    def slots(self) -> tuple[int, int]:
        """Those that hold its column and its row."""
        return self.slot, self.slot + self.is_agent

    def cells(self, rows: NDArray[Any]) -> Indices:
        """Its cell in each state, counted in reading order."""
        first = rows[:, self.slot].astype(np.int32)
        return rows[:, self.slot + 1].astype(np.int32) * self.width + first if self.is_agent else first

    def position(self, row: Sequence[int]) -> tuple[int, int]:
        first = int(row[self.slot])
        return (first, int(row[self.slot + 1])) if self.is_agent else (first % self.width, first // self.width)

    def facing(self, row: Sequence[int]) -> int:
        return self.heading.arrows[row[self.heading.slot]] if self.heading else NO_ARROW


class Scene:
    """A map of values is over the first marker, unless the reader chooses another."""

    def __init__(self, program: ir.Program, grid: ir.Grid) -> None:
        self.program, self.grid = program, grid

    @cached_property
    def directions(self) -> list[Heading]:
        """Every variable that holds one, whether or not it is a marker's heading."""
        return [
            Heading(name, slot, tuple(map(arrow_of, variable.members)))
            for variable in self.program.variables
            if variable.role == "own" and is_direction(variable.domain)
            for name, slot in zip(variable.element_names(), variable.slots, strict=True)
        ]

    @cached_property
    def markers(self) -> list[Marker]:
        variables, width = self.program.variables, self.grid.width
        found = [
            Marker(name, variable, slot, width)
            for variable in variables
            if variable.kind == "cell"
            for name, slot in zip(variable.element_names(), variable.slots, strict=True)
        ]
        headings = self._headings() if self.directions else {}
        moved = {move.cell.variable for rule in self.program.rules if found for move in self._moves.of_rule(rule)}
        looks = zip(
            found, _signs(found, self.grid), colours.marker_colours([_index(each) for each in found]), strict=True
        )
        found = [
            replace(each, sign=sign, colour=colour, travels=each.variable in moved or each.slot in headings)
            for each, sign, colour in looks
        ]
        assigned = _assigned_slots(self.program.rules)
        found.sort(key=lambda each: (not each.travels, each.slot not in assigned))
        agent = [Marker("the agent", variables[0], 0, width)] if self.grid.has_agent else []
        return [replace(each, heading=headings.get(each.slot)) for each in (*agent, *found)]

    @property
    def has_only_agent(self) -> bool:
        return self.grid.has_agent and len(self.markers) == 1

    @cached_property
    def _moves(self) -> Moves:
        return Moves(self.program)

    def _headings(self) -> dict[int, Heading]:
        """A direction belongs to the cell that goes by it most often. Where there is a tie, it belongs to none."""
        uses = Counter(self._moves.headings())
        steered = _assigned_slots(self.program.rules)
        candidates: dict[int, list[Heading]] = {}
        for heading in self.directions:
            ranked = Counter({cell: count for (cell, way), count in uses.items() if way == heading.slot}).most_common(2)
            if ranked and (len(ranked) == 1 or ranked[0][1] > ranked[1][1]):
                candidates.setdefault(ranked[0][0], []).append(heading)
        # A boat that goes by both a helm and a wind points where the actions turn it.
        chosen = {cell: [each for each in ways if each.slot in steered] or ways for cell, ways in candidates.items()}
        return {cell: ways[0] for cell, ways in chosen.items() if len(ways) == 1}

    def arrows(self, marker: Marker) -> NDArray[np.int8]:
        """Where each action means to take it. Two families never share an arrow: the later one goes by its name."""
        parts, taken = [], set[int]()
        for family in self.program.actions.families:
            own = self._arrows(marker, family)
            drawn = set(np.unique(own).tolist()) - {NO_ARROW}
            parts.append(np.full_like(own, NO_ARROW) if drawn & taken else own)
            taken |= drawn
        return np.concatenate(parts)

    def _arrows(self, marker: Marker, family: Family) -> NDArray[np.int8]:
        arrows, rule = np.full(family.size, NO_ARROW, np.int8), self.program.rules[family.rule]
        if family.name in self.grid.directions and not family.arguments:
            if marker.is_agent or marker.slot in _assigned_slots(rule):
                arrows[:] = arrow_of(family.name)
        elif not family.fixed:
            numbers = [local.number for local in rule.arguments]
            moves = [move for move in self._moves.of_rule(rule) if move.cell.variable == marker.variable]
            moves = [move for move in moves if move.cell.slot({}) in (None, marker.slot)]
            for position, code in enumerate((family.codes or range(family.size)) if moves else ()):
                arguments = dict(zip(numbers, family.slots_of(code), strict=True))
                for way in (move.way for move in moves if move.cell.slot(arguments) == marker.slot):
                    if isinstance(way, Element):
                        is_own = marker.heading and marker.heading.slot == way.slot(arguments)
                        arrows[position] = ALONG_HEADING if is_own else NO_ARROW
                    elif is_direction(domain := family.domains[numbers.index(way.number)]):
                        arrows[position] = arrow_of(domain.members[arguments[way.number]])
        return arrows

    def turns(self, marker: Marker) -> Bools:
        """Whether each action may change its heading, and has no arrow."""
        slot, families = marker.heading and marker.heading.slot, self.program.actions.families
        steers = [slot in _assigned_slots(self.program.rules[family.rule]) for family in families]
        return np.repeat(steers, [family.size for family in families]) & (self.arrows(marker) == NO_ARROW)

    def arrows_in(self, marker: Marker, rows: NDArray[Any], actions: Indices) -> NDArray[np.int8]:
        """Of one action in each of these states. An action may be -1."""
        arrows = np.append(self.arrows(marker), np.int8(NO_ARROW))[actions]
        if marker.heading:
            along = arrows == ALONG_HEADING
            arrows[along] = np.array(marker.heading.arrows)[rows[along, marker.heading.slot]]
        return arrows


def layout(markers: Sequence[Marker], row: Sequence[int]) -> Iterator[tuple[Marker, complex, float]]:
    """The centre and radius of each, in cells. Those that share a cell stand in a ring, as in `markers.js`."""
    groups: dict[tuple[int, int], list[Marker]] = {}
    for marker in markers:
        groups.setdefault(marker.position(row), []).append(marker)
    for (x, y), group in groups.items():
        radius = 0.32 if len(group) == 1 else min(0.22, 0.75 / len(group))
        for at, marker in enumerate(group):
            shift = cmath.rect(0.47 - radius, cmath.tau * (at / len(group) + 0.625)) if group[1:] else 0
            yield marker, complex(x + 0.5, y + 0.5) + shift, radius


def _assigned_slots(root: object) -> set[int]:
    """All of an array's, where the index is not a constant."""
    found = set[int]()
    for node in (each for each in walk(root) if isinstance(each, ir.Assign)):
        slot = Element(node.variable, node.index).slot({})
        found.update(node.variable.slots if slot is None else [slot])
    return found


def _index(marker: Marker) -> str:
    """The last index of an element, or else the variable's name."""
    return marker.name.rstrip("]").replace("[", ",").rpartition(",")[2]


def _signs(markers: Sequence[Marker], grid: ir.Grid) -> Iterator[str]:
    """The initial of its own name, or its number. Where those clash: with its array's initial, or another letter."""
    taken = {place.kind[0].upper() for place in grid.places if place.kind in ("start", "goal")}  # in a map as text
    for marker in markers:
        index = _index(marker)
        first = index if index.isdecimal() else index[:1].upper()[:1]
        others = [first + letter for letter in index[1:]]
        with_array = [marker.name[0].upper() + first.lower()] * bool(marker.variable.shape)
        spare = map(str, range(1, len(markers) + 1))
        candidates = (*(each for each in (first, *with_array, *others) if len(each) <= 2), *spare)
        taken.add(sign := next(each for each in candidates if each not in taken))
        yield sign

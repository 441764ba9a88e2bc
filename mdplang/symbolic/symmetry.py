"""Which members of a type are interchangeable (Ip and Dill, 1996).

A permutation of members moves the elements of the arrays over their type, and the arguments of that type. It is a
symmetry if every diagram of the model, and of what is observed, is the same after it. Nothing is sampled.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mdplang.actions import ActionSpace
from mdplang.diagrams import Diagram, Semiring
from mdplang.language import ir
from mdplang.mdp import Indices
from mdplang.mdp.states import StateTable
from mdplang.symbolic.model import Rule, SymbolicModel
from mdplang.symbolic.network import Factor, absorbed
from mdplang.symbolic.observation import Observation
from mdplang.variables import BOOL, Domain, Variable


class Members(NamedTuple):
    """Some of one type."""

    slots: Indices  # (members, width) those of the state that belong to each
    columns: Indices  # the same for the columns of `Symmetry.actions`

    def among(self, positions: Sequence[int]) -> Members:
        return Members(self.slots[list(positions)], self.columns[list(positions)])


@dataclass(frozen=True, eq=False)
class Symmetry:
    """Any permutation within each class is one."""

    classes: tuple[Members, ...]
    actions: Indices  # a row for each: its family and arguments, with a column for each value of a member argument

    def number(self, rows: Indices) -> Indices:
        """Of the actions with these rows, or -1."""
        return self._table.find_rows(rows)

    @cached_property
    def _table(self) -> StateTable:
        return StateTable((), self.actions)


def candidates(program: ir.Program) -> Symmetry:
    """What the spec's types would allow. An array counts for the largest of its types that it has only once."""
    axes = sorted(dict.fromkeys(axis for each in program.variables for axis in each.shape), key=lambda axis: -axis.size)
    free, types = list(program.variables), {}
    for axis in (each for each in axes if each.size > 1):
        if arrays := [each for each in free if each.shape.count(axis) == 1]:
            types[axis] = np.hstack([_by_member(np.array(each.slots), each, axis) for each in arrays])
            free = [each for each in free if each not in arrays]
    rows, columns = _arguments(program.actions, list(types))
    return Symmetry(tuple(Members(slots, columns[axis]) for axis, slots in types.items()), rows)


def _by_member(places: Indices, array: Variable, axis: Domain) -> Indices:
    shaped = places.reshape([each.size for each in array.shape])
    return np.moveaxis(shaped, array.shape.index(axis), 0).reshape(axis.size, -1)


def _arguments(actions: ActionSpace, types: Sequence[Domain]) -> tuple[Indices, dict[Domain, Indices]]:
    """The rows of `Symmetry.actions`, and for each type the columns of each member."""
    parts = [np.repeat(np.arange(len(actions.families)), np.diff(actions.firsts))[:, None]]
    columns: dict[Domain, Indices] = {axis: np.zeros((axis.size, 0), np.int64) for axis in types}
    for family in (each for each in actions.families if each.arguments and each.size):
        numbers = actions.numbers_of(family)
        values = np.array([actions[number].arguments for number in numbers])
        for argument in family.arguments:
            own = values[:, argument.slots]
            if not argument.shape and argument.domain in types:
                own, argument = 1 * (own == argument.domain.stored), Variable.over("", BOOL, [argument.domain])
            places = sum(each.shape[1] for each in parts) + np.arange(own.shape[1])
            for axis in [each for each in types if argument.shape.count(each) == 1][:1]:
                columns[axis] = np.hstack([columns[axis], _by_member(places, argument, axis)])
            parts.append(np.zeros((len(actions), own.shape[1]), np.min_scalar_type(-1 - abs(own).max())))
            parts[-1][numbers.start : numbers.stop] = own
    return np.hstack([parts[0].astype(np.min_scalar_type(-len(actions.families))), *parts[1:]]), columns


def find_symmetry(observation: Observation) -> Symmetry:
    """The start has no say: states that are interchangeable behave alike, however a run comes to them."""
    possible, test = candidates(observation.model.program), Equivariance.of(observation)
    classes = (each for members in possible.classes for each in _classes(test, possible, members))
    return Symmetry(tuple(each for each in classes if len(each.slots) > 1), possible.actions)


def _classes(test: Equivariance, possible: Symmetry, members: Members) -> Iterator[Members]:
    if test.holds(members, possible):
        yield members
        return
    groups: list[list[int]] = []
    for member in range(len(members.slots)):
        if fitting := next((each for each in groups if test.holds(members.among([each[-1], member]), possible)), None):
            fitting.append(member)
        else:
            groups.append([member])
    yield from map(members.among, groups)


class Equivariance:
    """Tests whether some rules treat members alike."""

    def __init__(
        self, model: SymbolicModel, by_state: Sequence[Diagram], by_choice: Mapping[Rule, Sequence[Diagram]]
    ) -> None:
        self._model, self._by_state, self._by_choice = model, by_state, by_choice
        self._factors: dict[Rule, dict[tuple[frozenset[int], int], Factor]] = {}

    @staticmethod
    def of(observation: Observation) -> Equivariance:
        model = observation.model
        by_state = [model.terminal, model.where(model.terminal_faults), *observation.by_state, *observation.faults]
        return Equivariance(model, by_state, dict(zip(model.rules, observation.by_choice, strict=True)))

    def holds(self, members: Members, symmetry: Symmetry | None) -> bool:
        """Under a swap and a rotation, which generate all permutations. Without a `symmetry`, actions stay put."""
        count = len(members.slots)
        orders = [[1, 0, *range(2, count)], [*range(1, count), 0]][: count - 1]
        return all(self._is_unchanged(members, members.among(order), symmetry) for order in orders)

    def _is_unchanged(self, members: Members, images: Members, symmetry: Symmetry | None) -> bool:
        encoding, manager = self._model.encoding, self._model.manager
        moves = dict(zip(members.slots.ravel().tolist(), images.slots.ravel().tolist(), strict=True))
        renaming = {
            theirs: manager.variable(own)
            for primed in (False, True)
            for own, theirs in zip(encoding.levels(moves, primed), encoding.levels(moves.values(), primed), strict=True)
        }
        numbers: Indices = np.arange(len(self._model.program.actions))
        if symmetry:
            moved = symmetry.actions.copy()
            moved[:, images.columns.ravel()] = symmetry.actions[:, members.columns.ravel()]
            numbers = symmetry.number(moved)
        return (
            bool((numbers >= 0).all())
            and all(self._has_same_step(rule, moves, renaming, numbers) for rule in self._by_choice)
            and all(each.composed(renaming) is each for each in self._by_state)
        )

    def _has_same_step(
        self, rule: Rule, moves: Mapping[int, int], states: Mapping[int, Diagram], numbers: Indices
    ) -> bool:
        model, factors = self._model, self._named_factors(rule)
        positions = np.arange(1 << len(rule.levels))
        positions[: len(rule.numbers)] = rule.numbers.searchsorted(numbers[rule.numbers]) if rule.levels else 0
        bits = (model.manager.table(rule.levels, positions >> shift & 1) for shift in rule.levels[::-1])
        renaming = {**states, **dict(zip(rule.levels, bits, strict=True))}
        pairs = []
        for (slots, place), factor in factors.items():
            image = factors.get((frozenset(moves.get(slot, slot) for slot in slots), place))
            if image is None or len(image.levels) != len(factor.levels):
                return False
            renaming |= zip(image.levels, map(model.manager.variable, factor.levels), strict=True)
            pairs.append((factor.diagram, image.diagram))
        others = (rule.guard, *self._by_choice[rule])
        pairs.sort(key=lambda pair: pair[0] is pair[1])  # those of the members are the likeliest to differ
        return (
            all(image.composed(renaming) * rule.guard is own * rule.guard for own, image in pairs)
            and all(each.composed(renaming) * rule.guard is each * rule.guard for each in others[1:])
            and all(each.composed(renaming) is each for each in (rule.guard, model.where(rule.faults)))
        )

    def _named_factors(self, rule: Rule) -> dict[tuple[frozenset[int], int], Factor]:
        """By the slots that each one bears on, and by its place among the draws that bear on just those."""
        if rule not in self._factors:
            field, named = Semiring.FIELD, dict[tuple[frozenset[int], int], Factor]()
            for factor in absorbed(rule.draws(field), rule.updates(self._model.encoding.slots), field, merging=False)[
                ::-1
            ]:
                slots = factor.slots.union(
                    *(key for (key, _), child in named.items() if not factor.slots and child.reads(factor))
                )
                named[slots, 0 if factor.slots else 1 + sum(key == slots and place > 0 for key, place in named)] = (
                    factor
                )
            self._factors[rule] = named
        return self._factors[rule]

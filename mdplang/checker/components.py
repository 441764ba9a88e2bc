"""The end components in which an endless run may stay, and the verdicts that it gets there.

A run that takes every choice of an end component again and again sees all of its marks. To get other verdicts it must
leave some marks out, so the search removes those that stand in the way and decomposes what is left, as in the generic
emptiness check of Baier and others (2019).
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from operator import or_

import numpy as np

from mdplang import work
from mdplang.language.progression.acceptance import accepts, combined, removals
from mdplang.limits import Limit
from mdplang.logic import Product, ProductAutomaton
from mdplang.mdp import Bools, Indices, Mdp, graph
from mdplang.problem.objectives import Event

DECOMPOSITIONS = Limit("decompositions", 2_000, "ways of meeting the formulas on an endless run")


@dataclass(frozen=True, eq=False)
class Marking:
    """The marks of a model's choices, once the clock no longer matters."""

    mdp: Mdp
    product: Product
    automaton: ProductAutomaton | None
    states: Indices | None = None  # of the product, if the model's are others

    def of(self, choices: Bools) -> tuple[list[int], Indices]:
        """The sets of marks that occur among them, and which one each has."""
        owners = self.mdp.owners[choices] if self.states is None else self.states[self.mdp.owners[choices]]
        if self.automaton is None:
            return [0], np.zeros(len(owners), np.int32)
        return self.automaton.marks(
            self.product.memory[owners], self.product.base_state[owners], self.mdp.actions[choices]
        )


@dataclass(frozen=True, eq=False)
class Components:
    """Disjoint end components."""

    marking: Marking
    numbers: Indices  # (states,) from 0 up, or -1
    inside: Bools  # (choices,)

    @staticmethod
    def within(marking: Marking, kept: Bools) -> Components:
        work.spend(50 * len(marking.mdp.successors))
        return Components(marking, *graph.end_components(marking.mdp, kept))

    @cached_property
    def count(self) -> int:
        return int(self.numbers.max()) + 1

    @cached_property
    def members(self) -> Indices:
        """One state of each."""
        members = np.empty(self.count + 1, np.int32)
        members[self.numbers] = np.arange(len(self.numbers), dtype=np.int32)
        return members[:-1]

    @cached_property
    def mdp(self) -> Mdp:
        """With the inside choices alone, and no discount."""
        mdp = self.marking.mdp.restrict(self.inside)
        return mdp if mdp.discount == 1 else replace(mdp, discount=1.0)

    @cached_property
    def marks(self) -> tuple[list[int], Indices]:
        """The sets of marks that occur, and which one each component has."""
        sets, kinds = self._choice_marks
        if self.count == 1:
            return [reduce(or_, sets)], np.zeros(1, np.int32)
        pairs = self.numbers[self.marking.mdp.owners[self.inside]].astype(np.int64) * len(sets) + kinds
        components, kinds = np.divmod(np.unique(pairs[np.diff(pairs, prepend=-1) != 0]), max(len(sets), 1))
        firsts = np.flatnonzero(np.diff(components, prepend=-1))
        united = np.bitwise_or.reduceat(np.array(sets, object)[kinds], firsts).tolist() if self.count else []
        distinct = {marks: kind for kind, marks in enumerate(dict.fromkeys(united))}
        return list(distinct), np.array([distinct[marks] for marks in united], np.int32)

    def verdicts(self, event: Event) -> Bools:
        """Whether it happens on a run that takes all the choices of each."""
        sets, kinds = self.marks
        return np.array([accepts(event.condition, marks) for marks in sets], np.bool_)[kinds]

    def marked(self, marks: list[int], which: Indices) -> Bools:
        """The inside choices that have any of their component's marks, which are `marks[which[component]]`."""
        (sets, kinds), found = self._choice_marks, np.zeros(len(self.inside), np.bool_)
        meet = np.array([[bool(wanted & own) for own in sets] for wanted in marks], np.bool_)
        found[self.inside] = meet[which[self.numbers[self.marking.mdp.owners[self.inside]]], kinds]
        return found

    def states_in(self, components: Bools) -> Bools:
        return np.append(components, False)[self.numbers]

    def only(self, components: Bools) -> Components:
        if components.all():
            return self
        numbers = np.append(np.where(components, np.cumsum(components) - 1, -1), -1).astype(np.int32)[self.numbers]
        return Components(self.marking, numbers, self.inside & (numbers >= 0)[self.marking.mdp.owners])

    @cached_property
    def _choice_marks(self) -> tuple[list[int], Indices]:
        return self.marking.of(self.inside)


def accepting_components(
    largest: Components, wanted: Collection[Event], forbidden: Collection[Event]
) -> Iterator[Components]:
    """Every end component within these on which nothing forbidden happens lies in one of those that are found.

    That one has nothing forbidden either, and all the wanted events that the smaller one has. Larger ones come first.
    """
    required = combined(True, (event.complement.condition for event in forbidden))
    pending: dict[int, Bools] = {}  # the choices that are left when some marks are removed
    components, removed = largest, 0
    for count in range(1, DECOMPOSITIONS.value + 2):
        DECOMPOSITIONS.verify(count, "this spec", advice="ask for fewer formulas such as `F G a` at a time")
        sets, kinds = components.marks
        if (allowed := np.array([accepts(required, marks) for marks in sets], np.bool_)[kinds]).any():
            yield components.only(allowed)
        asked: dict[int, set[int]] = {}
        for kind, marks in enumerate(sets):
            for condition in [each.condition for each in wanted] if accepts(required, marks) else [required]:
                for removal in () if accepts(condition, marks) else removals(condition, marks):
                    asked.setdefault(removal, set()).add(kind)
        for removal, askers in asked.items():
            kept = components.inside & components.states_in(np.isin(kinds, list(askers)))[largest.marking.mdp.owners]
            if (kept := kept & ~components.marked([removal], 0 * kinds)).any():
                pending[removed | removal] = kept | pending.get(removed | removal, False)
        if not pending:
            return
        removed = min(pending, key=int.bit_count)
        components = Components.within(largest.marking, pending.pop(removed))

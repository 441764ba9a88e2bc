"""One probability on a model with a cost counter, as a stationary problem for each count: an *epoch*.

In an epoch's model, a choice that costs something leads to an *exit*: a terminal copy of its successor, which is worth
what that state is worth in a later epoch. (Hahn and Hartmanns, 2016; Hartmanns, Junges, Katoen and Quatmann, 2018.)
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdplang import progress
from mdplang.dynamics import Built, label, reads_action
from mdplang.language import ir
from mdplang.language.counters import ACCOUNT, CostCounter
from mdplang.logic import Alphabet, Monitor
from mdplang.mdp import Bools, Indices, Mdp
from mdplang.mdp.digraph import Digraph
from mdplang.mdp.layout import distinct, find_sorted, occurring
from mdplang.problem.definition import Question


class NotStationaryError(Exception):
    """The formula is not settled just as runs end, so a policy may need a memory."""


def lone_probability(program: ir.Program) -> Question | None:
    """The question, if all that is asked is the probability of one operator with no deadline."""
    is_plain = not (program.has_rewards or program.criterion or program.policies or program.abstractions)
    if not is_plain or program.horizon is not None or any(each.role != "own" for each in program.variables):
        return None
    match program.questions:
        case [ir.Measure() | ir.Requirement(threshold=None) as question]:
            match question.subject:
                case ir.Temporal("F" | "G" | "U" | "W", operands, 0, None):
                    atoms = (isinstance(each, ir.Atom) and not reads_action(each.condition) for each in operands)
                    return question if all(atoms) else None
    return None


@dataclass(frozen=True, eq=False)
class Epoch:
    """It serves all the counts that the spec's comparisons do not tell apart."""

    mdp: Mdp  # the states of the uncounted model, and then the exits
    exits: tuple[tuple[int, slice, Indices], ...]  # for each cost: its exits, and the states that they are copies of
    holds: Bools  # for each uncounted state, whether the formula holds on a run that ends there

    @staticmethod
    def of(mdp: Mdp, costs: Indices, holds: Bools) -> Epoch:
        count = mdp.state_count
        keys = np.repeat(costs, np.diff(mdp.first_outcome)) * count + mdp.successors
        leaving = distinct(keys[keys >= count])
        amounts, firsts = np.unique(leaving // count, return_index=True)
        ends = [*firsts[1:].tolist(), len(leaving)]
        exits = tuple(
            (amount, slice(count + first, count + end), leaving[first:end] % count)
            for amount, first, end in zip(amounts.tolist(), firsts.tolist(), ends, strict=False)
        )
        with_exits = replace(
            mdp.unpaid(),
            first_choice=np.pad(mdp.first_choice, (0, len(leaving)), "edge"),
            successors=np.where(keys >= count, count + find_sorted(leaving, keys), mdp.successors).astype(np.int32),
            start=np.pad(mdp.start, (0, len(leaving))),
        )
        return Epoch(with_exits, exits, holds)

    @cached_property
    def graph(self) -> Digraph:
        return Digraph.of(self.mdp)


class Epochs:
    def __init__(self, counter: CostCounter, question: Question, uncounted: Built) -> None:
        self.counter, self.question, self.uncounted = counter, question, uncounted
        assert not isinstance(question.subject, ir.Total)
        self.monitor = Monitor(question.subject, question.name)
        self._epochs: dict[tuple[bool, ...], Epoch] = {}

    def __getitem__(self, count: int) -> Epoch:
        key = *self.counter.truths(count), count == self.counter.cap
        if key not in self._epochs:
            self._epochs[key] = self._epoch(count)
        return self._epochs[key]

    def exits(self, count: int) -> Iterator[tuple[int, slice, Indices]]:
        """With the count that each group leads to."""
        for cost, exits, originals in self[count].exits:
            yield min(count + cost, self.counter.cap), exits, originals

    @cached_property
    def reached(self) -> dict[int, int]:
        """The counts that can occur, rising, each with the number of states that can have it."""
        size, counter, found = self.uncounted.mdp.state_count, self.counter, {}
        entries: dict[int, Bools] = {counter.first: self.uncounted.mdp.start > 0}
        with progress.task("Counting states", counter.cap - counter.first) as update:
            while entries:
                graph = self[count := min(entries)].graph
                states = graph.depths(np.pad(entries.pop(count), (0, graph.size - size))) >= 0
                found[count] = int(np.count_nonzero(states[:size]))
                for later, exits, originals in self.exits(count):
                    if states[exits].any():
                        entries.setdefault(later, np.zeros(size, np.bool_))[originals[states[exits]]] = True
                update(count - counter.first)
        return found

    @property
    def state_count(self) -> int:
        """Of the spec's own model."""
        return sum(self.reached.values())

    @cached_property
    def greatest_cost(self) -> int:
        return int(self._costs(self.uncounted.mdp).max(initial=0))

    @property
    def most_counts(self) -> int:
        unit = int(np.gcd.reduce(self._costs(self.uncounted.mdp), initial=0))
        return 2 + (self.counter.cap - self.counter.first) // unit if unit else 1

    def _costs(self, mdp: Mdp) -> Indices:
        return np.rint(np.minimum(mdp.costs[ACCOUNT], self.counter.cap - self.counter.first)).astype(np.int64)

    def _epoch(self, count: int) -> Epoch:
        counter, whole, monitor = self.counter, self.uncounted.mdp, self.monitor
        conditions = counter.fixed((counter.program.terminal, *(atom.condition for atom in monitor.atoms)), count)
        ends, *labels = (label(each, self.uncounted) for each in conditions)
        mdp = whole.restrict(~ends.at_rest[whole.owners])
        alphabet = Alphabet.read(mdp, labels)
        letters = [tuple(truths) for truths in alphabet.truths.tolist()]
        if any(monitor.step(0, letters[each], 0) for each in occurring(alphabet.at_rest, ~mdp.terminal)):
            raise NotStationaryError
        holds = np.array([monitor.at_rest(0, truths, 0) for truths in letters])[alphabet.at_rest]
        return Epoch.of(mdp, self._costs(mdp) * (count < counter.cap), holds)

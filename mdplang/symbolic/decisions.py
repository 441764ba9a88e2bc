"""A diagram in the spec's own terms: each test reads one whole variable, and a set of states is a formula."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product

import numpy as np

from mdplang.diagrams import Classifier
from mdplang.language import ir
from mdplang.variables import Domain, Variable, compact

_MOST_CODES = 3_000_000  # that are followed through the diagram, counting more for each node
_CODES_OF_NODE = 100
_MOST_TESTS = 300  # of a formula
_LONGEST = 2_000  # characters

Runs = tuple[tuple[int, int], ...]  # the first and last of some consecutive codes


@dataclass(frozen=True, eq=False)
class Test:
    slot: int
    branches: tuple[tuple[Runs, Decision], ...]


Decision = Test | str


class DecisionDiagram:
    """It is right for the states that runs can reach. The others have 0 as their leaf, and go wherever is simplest."""

    def __init__(self, program: ir.Program, classifier: Classifier) -> None:
        self._classifier, ordered = classifier, sorted(program.variables, key=lambda each: each.slot)
        self.owners = [each for each in ordered for _ in each.slots]
        self.is_empty = not classifier.values.any()
        self._domains = [each.domain for each in self.owners]
        self.expressions = [text for each in ordered for text in _expressions(program, each)]

    def reduced(self, label: Callable[[float], str], most_tests: int) -> Decision | None:
        """With each leaf in words. None if that takes more tests."""
        if self._branches is None:
            return None
        return self._reduced(self._branches, cache(label), most_tests)

    def formula(self, leaf: float) -> str | None:
        """Of the states that have this leaf. None if it is too long to be of use, or no expression can say it."""
        if self._branches is None:
            return None
        above = {
            int(node) for node in np.flatnonzero((self._classifier.columns < 0) & (self._classifier.values == leaf))
        }
        for node in (pending := list(above)):
            pending += (fresh := set(self._parents[node]) - above)
            above |= fresh
        found = self._reduced(above, lambda each: "true" if each == leaf else "false", _MOST_TESTS)

        @cache
        def written(decision: Decision) -> tuple[str, bool]:
            """With whether it is a disjunction."""
            if isinstance(decision, str):
                return decision, False
            if self.expressions[decision.slot] is None:
                return "?" * (_LONGEST + 1), False
            terms = []
            for runs, child in decision.branches:
                (rest, is_either), own = written(child), self._condition(decision.slot, runs)
                terms += [own if rest == "true" else f"{own} and {f'({rest})' if is_either else rest}"] * (
                    rest != "false"
                )
            return " or ".join(terms)[: _LONGEST + 1], len(terms) > 1

        return text if found and len(text := written(found)[0]) <= _LONGEST else None

    def values(self, slot: int, runs: Runs) -> str:
        """Such as `0..2, 5`."""
        domain = self._domains[slot]

        def shown(code: int) -> str:
            return compact(domain.decode(domain.stored[code]))

        if domain.kind == "int":
            return ", ".join(shown(first) + f"..{shown(last)}" * (first < last) for first, last in runs)
        return ", ".join(shown(code) for first, last in runs for code in range(first, last + 1))

    def _condition(self, slot: int, runs: Runs) -> str:
        name, domain = self.expressions[slot], self._domains[slot]
        if domain.kind == "bool":
            return str(name) if runs[0][0] else f"not {name}"
        if domain.kind != "int":
            values = [_literal(domain, domain.stored[code]) for first, last in runs for code in range(first, last + 1)]
            return f"{name} in {{{', '.join(values)}}}" if values[1:] else f"{name} == {values[0]}"
        parts = [
            f"{name} {'in' if first < last else '=='} {self.values(slot, ((first, last),))}" for first, last in runs
        ]
        return f"({' or '.join(parts)})" if parts[1:] else parts[0]

    def _reduced(self, nodes: Iterable[int], label: Callable[[float], str], most_tests: int) -> Decision | None:
        """Any node but these stands for a leaf of NaN."""
        assert self._branches is not None
        columns, *_, values = self._classifier
        found, tests = dict[int, Decision](), dict[object, Test]()
        for node in sorted(nodes):
            if columns[node] < 0:
                found |= {node: label(float(values[node]))} if values[node] else {}
                continue
            grouped: dict[Decision, list[tuple[int, int]]] = defaultdict(list)
            for child, runs in self._branches[node].items():
                if columns[child] >= 0 or values[child]:
                    grouped[found.get(child) or label(np.nan)] += runs
            test = Test(int(columns[node]), tuple(sorted(_joined(grouped), key=lambda each: each[0])))
            is_needed = len(grouped) > 1
            found[node] = tests.setdefault((test.slot, test.branches), test) if is_needed else next(iter(grouped))
            if len(tests) > most_tests:
                return None
        return found.get(len(columns) - 1)

    @cached_property
    def _branches(self) -> dict[int, dict[int, list[tuple[int, int]]]] | None:
        """For each node at which a variable begins, the nodes that its codes lead to. None if there are too many."""
        columns, shifts, lows, highs, _ = self._classifier
        found: dict[int, dict[int, list[tuple[int, int]]]] = {len(columns) - 1: {}}
        followed = 0
        for node in (pending := list(found)):
            if (slot := columns[node]) < 0:
                continue
            codes = np.arange(self._domains[slot].size)
            if (followed := followed + len(codes) + _CODES_OF_NODE) > _MOST_CODES:
                return None
            ends = np.full(len(codes), node)
            while (is_within := columns[ends] == slot).any():
                ends = np.where(is_within, np.where(codes >> shifts[ends] & 1, highs[ends], lows[ends]), ends)
            firsts = [0, *(np.flatnonzero(np.diff(ends)) + 1).tolist()]
            for first, after, child in zip(firsts, [*firsts[1:], len(codes)], ends[firsts].tolist(), strict=True):
                found[node].setdefault(child, []).append((first, after - 1))
                pending += [child] * (child not in found)
                found.setdefault(child, {})
        return found

    @cached_property
    def _parents(self) -> dict[int, list[int]]:
        found = defaultdict(list)
        for node, children in (self._branches or {}).items():
            for child in children:
                found[child].append(node)
        return found


def _expressions(program: ir.Program, variable: Variable) -> list[str | None]:
    """What reads each slot in a spec. Nothing reads a hidden variable, or one rock of several."""
    places = {each.name for each in program.grid.places if each.kind in ("flag", "rock")} if program.grid else ()
    if variable.name in places:
        return [None if variable.slots[1:] else f"has({variable.name})"] * len(variable.slots)
    if not variable.name.isidentifier():
        return [None] * len(variable.slots)
    indices = product(*([_literal(axis, each) for each in axis.stored] for axis in variable.shape))
    return [f"{variable.name}[{', '.join(each)}]" if each else variable.name for each in indices]


def _literal(domain: Domain, stored: int) -> str:
    """Any member can be written in quotes, whereas its bare name may mean something else."""
    value = domain.decode(stored)
    return json.dumps(value, ensure_ascii=False) if domain.members else compact(value)


def _joined(grouped: dict[Decision, list[tuple[int, int]]]) -> Iterator[tuple[Runs, Decision]]:
    for child, runs in grouped.items():
        joined: list[tuple[int, int]] = []
        for first, last in sorted(runs):
            joined.append((joined.pop()[0] if joined and joined[-1][1] + 1 == first else first, last))
        yield tuple(joined), child

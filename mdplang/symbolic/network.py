"""One rule's step as a dynamic Bayesian network, and variable elimination on it (Boutilier, Dearden, Goldszmidt, 2000).

Each node is a draw or the next value of a slot, with its distribution given the state, the action and some draws.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

from mdplang.diagrams import Diagram, Frozen, Semiring
from mdplang.symbolic.encoding import Encoding

_SMALL = 200_000  # nodes of a factor that several are multiplied into, since each costs a pass over the other operand


@dataclass(frozen=True, eq=False)
class Factor:
    levels: tuple[int, ...]  # of the variables that it is a distribution over
    diagram: Diagram
    slots: frozenset[int] = frozenset()  # whose primed bits those are; none for a draw

    @cached_property
    def _facts(self) -> tuple[frozenset[int], int]:
        frozen = self.diagram.frozen
        return frozenset(frozen.support), len(frozen.levels)

    @property
    def support(self) -> frozenset[int]:
        return self._facts[0]

    @property
    def size(self) -> int:
        return self._facts[1]

    def reads(self, other: Factor) -> bool:
        return self is not other and not self.support.isdisjoint(other.levels)


def mean(draws: Sequence[Factor], diagram: Diagram, semiring: Semiring) -> Diagram:
    """Over the draws."""
    return _eliminate(draws[::-1], diagram, diagram.frozen.support, semiring) if draws else diagram


def absorbed(draws: Sequence[Factor], updates: Sequence[Factor], semiring: Semiring, merging: bool) -> list[Factor]:
    """Parents first, with each draw summed out if only one factor reads it or, if `merging`, a few small ones do."""
    factors, own = list(updates), _of_weights(semiring)
    for draw in reversed(draws):
        children = [each for each in factors if each.reads(draw)]
        may_merge = merging and all(each.slots for each in children)
        joint = children[0] if len(children) == 1 else _product(children, own) if children and may_merge else None
        if joint:
            summed = Factor(joint.levels, draw.diagram.expectation(joint.diagram, draw.levels, own), joint.slots)
            factors = [summed if each is children[0] else each for each in factors if each not in children[1:]]
        elif children:
            factors.insert(0, draw)
    return factors


class Network:
    def __init__(
        self, encoding: Encoding, draws: Sequence[Factor], updates: Sequence[Factor], semiring: Semiring
    ) -> None:
        self._encoding, self._semiring = encoding, semiring
        self.slots = frozenset(slot for each in updates for slot in each.slots)
        factors = absorbed(draws, updates, semiring, merging=True)
        waiting, merged = [each for each in factors if not each.slots], list[Factor]()
        for factor in sorted((each for each in factors if each.slots), key=lambda each: -min(each.levels)):
            joint = merged and _product([merged[-1], factor], _of_weights(semiring))
            merged[len(merged) - bool(joint) :] = [joint or factor]
        self._factors: list[Factor] = []  # children first, and each draw as soon as can be
        for place, factor in enumerate(merged):
            self._factors.append(factor)
            for draw in waiting[::-1]:
                if not any(each.reads(draw) for each in (*merged[place + 1 :], *waiting)):
                    self._factors.append(draw)
                    waiting.remove(draw)

    def regress(self, later: Frozen, support: Collection[int]) -> Diagram:
        """The expectation after the step of a function of the state, which tests these levels."""
        primed = self._encoding.primed(later, self.slots)
        return _eliminate(self._factors, primed, [each + (each in self._replaced) for each in support], self._semiring)

    def image(self, pairs: Diagram, action_levels: Iterable[int]) -> Diagram:
        """The states that can follow these states and actions."""
        first, *others = self._quantified
        pairs = pairs.exists(first | (set(action_levels) - self._read))
        for factor, levels in zip(self._factors[::-1], others, strict=True):
            pairs = pairs.exists(levels | (self._last_read[factor] & set(action_levels)), factor.diagram)
        return self._encoding.unprimed(pairs) if self.slots else pairs

    @cached_property
    def _replaced(self) -> frozenset[int]:
        return frozenset(self._encoding.levels(self.slots))

    @cached_property
    def _read(self) -> frozenset[int]:
        return frozenset().union(*(each.support for each in self._factors))

    @cached_property
    def _last_read(self) -> dict[Factor, frozenset[int]]:
        """The levels that no factor reads after this one, going from the parents to the children."""
        found, seen = {}, frozenset[int]()
        for factor in self._factors:
            found[factor], seen = factor.support - seen, seen | factor.support
        return found

    @cached_property
    def _quantified(self) -> list[frozenset[int]]:
        gone = self._replaced.union(*(each.levels for each in self._factors if not each.slots))
        return [self._replaced - self._read, *(self._last_read[each] & gone for each in self._factors[::-1])]


def _of_weights(semiring: Semiring) -> Semiring:
    return Semiring.BOOLEANS if semiring == Semiring.MAXIMUM else semiring


def _eliminate(factors: Iterable[Factor], diagram: Diagram, support: Iterable[int], semiring: Semiring) -> Diagram:
    """A variable that nothing reads costs nothing."""
    read = set(support)
    for factor in factors:
        if not read.isdisjoint(factor.levels):
            diagram = factor.diagram.expectation(diagram, factor.levels, semiring)
            read |= factor.support
    return diagram


def _product(factors: Sequence[Factor], semiring: Semiring) -> Factor | None:
    """None unless it is small."""
    joint = factors[0]
    for factor in factors[1:]:
        if (size := joint.size + factor.size) > _SMALL:
            return None
        joint = Factor(
            joint.levels + factor.levels, joint.diagram.times(factor.diagram, semiring), joint.slots | factor.slots
        )
        if joint.size > 2 * size + 50:
            return None
    return joint

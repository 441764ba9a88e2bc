"""Acceptance conditions: Boolean combinations of which marks an endless run sees again and again (Emerson and Lei).

A set of marks is the bits of a number.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import reduce
from operator import or_
from typing import NamedTuple


class Mark(NamedTuple):
    bit: int
    recurs: bool  # it must be seen infinitely often, or else only finitely often


class Combination(NamedTuple):
    every: bool  # `and`, or else `or`
    parts: tuple[Condition, ...]


Condition = Mark | Combination

ALWAYS, NEVER = Combination(True, ()), Combination(False, ())


def combined(every: bool, conditions: Iterable[Condition]) -> Condition:
    parts: dict[Condition, None] = {}
    for each in conditions:
        if isinstance(each, Combination) and each.every == every:
            parts |= dict.fromkeys(each.parts)
        elif each == Combination(not every, ()):
            return each
        else:
            parts[each] = None
    return next(iter(parts)) if len(parts) == 1 else Combination(every, tuple(parts))


def negated(condition: Condition) -> Condition:
    if isinstance(condition, Mark):
        return Mark(condition.bit, not condition.recurs)
    return Combination(not condition.every, tuple(map(negated, condition.parts)))


def shifted(condition: Condition, places: int) -> Condition:
    if isinstance(condition, Mark):
        return Mark(condition.bit << places, condition.recurs)
    return Combination(condition.every, tuple(shifted(part, places) for part in condition.parts))


def accepts(condition: Condition, marks: int) -> bool:
    if isinstance(condition, Mark):
        return bool(marks & condition.bit) == condition.recurs
    return (all if condition.every else any)(accepts(part, marks) for part in condition.parts)


def goals(condition: Condition, marks: int) -> int:
    """Of marks that it accepts, a few that keep it so whichever of the others are left out."""
    if isinstance(condition, Mark):
        return condition.bit * condition.recurs
    needed = [goals(part, marks) for part in condition.parts if accepts(part, marks)]
    return reduce(or_, needed, 0) if condition.every else min(needed, key=int.bit_count)


def removals(condition: Condition, marks: int) -> set[int]:
    """For marks that it does not accept: any subset that it does accept leaves out the whole of one of these sets."""
    if isinstance(condition, Mark):
        return set() if condition.recurs else {condition.bit}
    ways = [removals(part, marks) for part in condition.parts if not accepts(part, marks)]
    if not condition.every:
        return set().union(*ways)
    forced = reduce(or_, (next(iter(each)) for each in ways if len(each) == 1), 0)
    return {forced | each for each in min(ways, key=len)}


def bits_of(marks: int) -> Iterator[int]:
    return (1 << place for place in range(marks.bit_length()) if marks >> place & 1)

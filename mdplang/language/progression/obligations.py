"""What a formula still asks of the rest of a run, and a normal form in which equal demands look equal.

With negations pushed down to the atoms, every temporal operator is a window that needs its right side at some
step (until) or at every step (release):

    F[a,b] g = true U[a,b] g      G[a,b] g = false R[a,b] g      X g = F[1,1] g      f W g = g R (f or g)
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple


class Literal(NamedTuple):
    atom: int
    wanted: bool


class Junction(NamedTuple):
    every: bool  # `and`, or else `or`; with no parts, true or else false
    parts: tuple[int, ...]  # positions in the monitor's list of terms, as are `left` and `right` below


class Window(NamedTuple):
    every: bool  # release, or else until
    left: int
    right: int
    safety: bool  # whether it counts as true on an endless run that leaves it pending
    anchored: bool  # its bounds are step numbers, not distances from now, so it needs no state for each step
    low: int
    high: float

    def same_but_for_bounds(self, other: Window) -> bool:
        return self[:5] == other[:5]

    def implies(self, other: Window) -> bool:
        inner, outer = (other, self) if self.every else (self, other)
        return self.same_but_for_bounds(other) and outer.low <= inner.low and inner.high <= outer.high

    def a_step_later(self) -> Window:
        return self if self.anchored else Window(*self[:5], max(self.low - 1, 0), self.high - 1)


Term = Literal | Junction | Window
Clause = frozenset[Window]  # all of these
Demand = frozenset[Clause]  # any of these

MET: Demand = frozenset({frozenset()})
LOST: Demand = frozenset()
NO_DEADLINE = math.inf


def pending(window: Window) -> Demand:
    return frozenset({frozenset({window})})


def both(first: Demand, second: Demand) -> Demand:
    if MET in (first, second):
        return second if first == MET else first
    return _weakest({_tightest(one | other) for one in first for other in second})


def all_of(clauses: Iterable[Clause]) -> Demand:
    return _weakest({_tightest(frozenset().union(*clauses))})


def either(first: Demand, second: Demand) -> Demand:
    if not first or not second:
        return first or second
    return _weakest(set(first | second))


def _tightest(windows: Clause) -> Clause:
    """Keep only the nearest of overlapping deadlines: this is what holds a monitor to k states, not 2 ** k."""
    joined = _join_overlapping(window for window in windows if window.every)
    needed: list[Window] = []
    for window in sorted(
        (each for each in windows if not each.every), key=lambda each: (each[:5], -each.low, each.high)
    ):
        if not (needed and needed[-1].implies(window)):
            needed.append(window)
    return frozenset(joined + needed)


def _weakest(clauses: set[Clause]) -> Demand:
    if len(clauses) > 1:
        lone = [window for clause in clauses if len(clause) == 1 for window in clause if not window.every]
        clauses -= {frozenset({window}) for window in lone}
        clauses |= {frozenset({window}) for window in _join_overlapping(lone)}
    return frozenset(one for one in clauses if not any(other is not one and _implies(one, other) for other in clauses))


def _implies(clause: Clause, other: Clause) -> bool:
    return all(any(window.implies(needed) for window in clause) for needed in other - clause)


def _join_overlapping(windows: Iterable[Window]) -> list[Window]:
    joined: list[Window] = []
    for window in sorted(windows):
        if joined and joined[-1].same_but_for_bounds(window) and window.low <= joined[-1].high + 1:
            joined[-1] = joined[-1]._replace(high=max(joined[-1].high, window.high))
        else:
            joined.append(window)
    return joined

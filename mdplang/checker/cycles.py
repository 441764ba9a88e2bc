"""What a recurrent class pays: for each cycle through one of its states, and for each step."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import Protocol

import numpy as np

from mdplang.checker.bellman import Bound, proven_lower, proven_upper
from mdplang.checker.components import Components
from mdplang.checker.gains import greatest_gains, least_gains, raised
from mdplang.interval import Accuracy, Interval
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.problem.objectives import Total

MOST_CLASSES = 200  # that are looked at one by one


class UntrustedSolver(Protocol):
    def __call__(
        self, chain: Mdp, final: Floats, accuracy: Accuracy, subject: Hashable, /
    ) -> tuple[Floats, Bound | None, Bound | None]:
        """From the values of the terminal states, and what the chain stands for, to an estimate and two bounds."""

    def with_endless_runs(
        self, chain: Mdp, final: Floats, endless: float, accuracy: Accuracy, /
    ) -> Iterable[tuple[Bound, Bound]]:
        """Any lower and upper bounds that are quick to find, where a run that never ends has this worth."""

    def potentials(
        self, chain: Mdp, classes: Indices, accuracy: Accuracy, subject: Hashable, /
    ) -> tuple[Floats, Floats]:
        """Relative values in each recurrent class: for a lower bound on its gain, and for an upper one."""


def cycle_drift(loop: Mdp, total: Total, solver: UntrustedSolver) -> Interval:
    """Errors add up over endless cycles, so a sum of accounts is rounded down for one bound and up for the other."""
    if len(total.weights or ()) < 2:
        return cycle_total(loop, total.amounts(loop), solver)
    least, most = (cycle_total(loop, replace(total, rounded=way).amounts(loop), solver) for way in (-1, 1))
    return Interval((least.estimate + most.estimate) / 2, least.lower, most.upper)


def cycle_total(loop: Mdp, amounts: Floats, solver: UntrustedSolver) -> Interval:
    """What a recurrent class pays between two visits to its first state. `loop` has its choices, and no others."""
    if not amounts.any():
        return Interval.exactly(0.0)
    anchor, returned = int(loop.owners[0]), loop.state_count
    opened = replace(
        loop,
        first_choice=np.append(loop.first_choice, loop.first_choice[-1]),
        successors=np.where(loop.successors == anchor, np.int32(returned), loop.successors),
        rewards=amounts,
        start=(np.arange(returned + 1) == anchor) * 1.0,
        discount=1.0,
    )
    final = np.zeros(returned + 1)
    values, below, above = solver(opened, final, Accuracy(1e-12 * float(np.abs(amounts).max()), 1e-12), "a cycle")
    lower, upper = proven_lower(below, opened, final), proven_upper(above, opened, final)
    return Interval(float(values[anchor]), float(lower[anchor]), float(upper[anchor]))


def class_gains(
    classes: Components, amounts: Floats, solver: UntrustedSolver, accuracy: Accuracy, subject: Hashable = None
) -> Floats:
    """(3, classes) an estimate of the gain of each recurrent class, and a lower and an upper bound."""
    if not amounts.any():
        return np.zeros((3, classes.count))
    chain, numbers = replace(classes.mdp, rewards=amounts, costs={}), classes.numbers
    below, above = solver.potentials(chain, numbers, accuracy, subject)
    lower, upper = least_gains(chain, numbers, below), greatest_gains(chain, numbers, above)
    # A class that mixes too slowly has huge relative values. What a cycle pays, over its length, needs none.
    wide = upper - lower > np.maximum(
        accuracy.absolute, max(accuracy.relative, 1e-10) * (np.abs(lower) + np.abs(upper))
    )
    for number in np.flatnonzero(wide)[:MOST_CLASSES]:
        loop = chain.restrict(numbers[chain.owners] == number)
        paid, steps = (cycle_total(loop, each, solver) for each in (loop.rewards, np.ones(loop.choice_count)))
        if math.isfinite(paid.width) and math.isfinite(steps.width) and steps.lower > 0:
            ratios = np.divide.outer(paid.bounds, steps.bounds)
            lower[number] = max(lower[number], -raised(-ratios).max())
            upper[number] = min(upper[number], raised(ratios).max())
    return np.array([(lower + upper) / 2, lower, upper])

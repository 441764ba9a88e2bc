"""Bounds on the gain, or long-run average, of a run that stays in an end component.

Under any vector h, the advantages along a run add up to its rewards and a bounded difference of h. So the gain lies
between the least and the greatest advantage of the choices that it keeps taking (Odoni, 1969), whatever the period.
The bounds meet where h holds the relative values.
"""

from dataclasses import replace

import numpy as np

from mdplang.checker.bellman import STORED_ULPS, greatest_advantages
from mdplang.interval import ULP
from mdplang.mdp import Floats, Indices, Mdp


def greatest_gains(mdp: Mdp, numbers: Indices, potential: Floats | None) -> Floats:
    """For each component. The model has no discount, and only choices that stay in their components."""
    owners, count = numbers[mdp.owners], int(numbers.max()) + 1
    most = raised(greatest_of(mdp.rewards, owners, count))
    if potential is None:
        return most
    return np.fmin(most, greatest_of(greatest_advantages(mdp, potential, potential), owners, count))


def least_gains(mdp: Mdp, numbers: Indices, potential: Floats) -> Floats:
    return 0.0 - greatest_gains(replace(mdp, rewards=-mdp.rewards), numbers, -potential)


def raised(amounts: Floats) -> Floats:
    """No less than the true amounts that these were stored for."""
    return amounts + STORED_ULPS * ULP * np.abs(amounts)


def greatest_of(values: Floats, groups: Indices, count: int) -> Floats:
    if count == 1:
        return values.max(initial=-np.inf, keepdims=True)
    greatest = np.full(count, -np.inf)
    np.maximum.at(greatest, groups, values)
    return greatest

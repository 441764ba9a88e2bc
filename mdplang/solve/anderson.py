"""Anderson acceleration (1965): from the last few rounds of an iteration, the mixture that would have changed least."""

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Floats

DEPTH = 10  # rounds that are mixed
HISTORY = 2 * DEPTH + 1  # floats for each unknown, and for as many more unknowns


@kernel
def extrapolate(values: Floats, history: Floats, rounds: int) -> int:
    """Moves the values that a round has ended with. `rounds` is 0 at first, and then what this last returned."""
    size, cells = len(values), DEPTH * DEPTH
    products, system, weights = history[:cells], history[cells : 2 * cells], history[2 * cells : 2 * cells + DEPTH]
    kept = history[HISTORY * HISTORY :]
    began, slot, count = kept[:size], (rounds - 1) % DEPTH, min(rounds, DEPTH)
    if rounds:
        ended, change = kept[(1 + slot) * size :], kept[(1 + DEPTH + slot) * size :]
        for at in range(size):
            ended[at], change[at] = values[at], values[at] - began[at]
        for other in range(count):
            product = _dot(change, kept[(1 + DEPTH + other) * size :], size)
            products[slot * DEPTH + other] = products[other * DEPTH + slot] = product
        if _least_mixture(products, system, weights, count):
            for other in range(count):
                share, earlier = weights[other] * (other != slot), kept[(1 + other) * size :]
                for at in range(size):
                    values[at] += share * (earlier[at] - ended[at])
    for at in range(size):
        began[at] = values[at]
    return rounds + 1


@kernel
def _dot(left: Floats, right: Floats, size: int) -> float:
    """In two sums at once, since each addition would otherwise wait for the one before."""
    even, odd = 0.0, left[size - 1] * right[size - 1] * (size % 2)
    for pair in range(size // 2):
        even += left[2 * pair] * right[2 * pair]
        odd += left[2 * pair + 1] * right[2 * pair + 1]
    return even + odd


@kernel
def _least_mixture(products: Floats, system: Floats, weights: Floats, count: int) -> bool:
    """Weights that add up to 1 and minimise the quadratic form, by Gauss-Jordan elimination. False if it fails."""
    for row in range(count):
        weights[row] = 1.0
        for column in range(count):
            system[row * DEPTH + column] = products[row * DEPTH + column] * (1 + 1e-11 * (row == column))
    for pivot in range(count):
        if not system[pivot * DEPTH + pivot] > 0:
            return False
        for row in range(count):
            factor = (row != pivot) * system[row * DEPTH + pivot] / system[pivot * DEPTH + pivot]
            weights[row] -= factor * weights[pivot]
            for column in range(count):
                system[row * DEPTH + column] -= factor * system[pivot * DEPTH + column]
    total = 0.0
    for row in range(count):
        weights[row] /= system[row * DEPTH + row]
        total += weights[row]
    for row in range(count):
        weights[row] /= total
    return 0 < total < np.inf

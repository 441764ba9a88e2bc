"""The linear system x = b + W x of one policy, where W holds its discounted moves, and two ways to solve it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp, fill
from mdplang.mdp.digraph import unsigned
from mdplang.mdp.layout import Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

DAMPING = 2.0**-44  # keeps the system regular however rarely the policy ends


@dataclass(frozen=True, eq=False)
class System:
    """Among some states, in their order. Each repeats its choice until it moves, so W has no diagonal."""

    first: Indices
    columns: Indices
    weights: Floats

    @staticmethod
    def of(mdp: Mdp, states: Indices, choices: Indices) -> System:
        ranks = np.full(mdp.state_count, -1, np.int32)
        ranks[states] = np.arange(len(states), dtype=np.int32)
        most = int((mdp.first_outcome[choices + 1] - mdp.first_outcome[choices]).sum())
        first, columns, weights = np.zeros(len(states) + 1, np.int32), np.empty(most, np.int32), np.empty(most)
        _gather(mdp.rows, choices, ranks, first, columns, weights)
        return System(first, columns[: first[-1]], weights[: first[-1]])

    @property
    def size(self) -> int:
        return len(self.first) - 1

    @cached_property
    def band(self) -> int:
        return fill.bandwidth(self.first, self.columns)

    @property
    def moves(self) -> csr_array:
        from scipy.sparse import csr_array

        return csr_array((self.weights, self.columns, self.first), shape=(self.size, self.size))

    def factorise(self) -> Callable[[Floats], Floats]:
        """From b to x, directly."""
        rows = np.repeat(np.arange(self.size), np.diff(self.first))
        if self.size > fill.LARGEST_DENSE and self.band <= fill.WIDEST_BAND:
            from scipy.linalg import solve_banded

            bands = np.zeros((2 * self.band + 1, self.size))
            bands[self.band], bands[self.band + rows - self.columns, self.columns] = 1 + DAMPING, -self.weights
            return partial(solve_banded, (self.band, self.band), bands, check_finite=False)
        if self.size > fill.LARGEST_DENSE:
            from scipy.sparse import eye_array

            return fill.Factors((1 + DAMPING) * eye_array(self.size, format="csr") - self.moves).solve
        matrix = (1 + DAMPING) * np.eye(self.size)
        matrix[rows, self.columns] = -self.weights
        return lambda right: np.linalg.solve(matrix, right)

    def approach(self, right: Floats) -> Iterator[tuple[Floats, float]]:
        """Guesses at x, each with what is left of the residual: BiCGStab (van der Vorst, 1992) on Gauss-Seidel sweeps.

        It is fast where only a few patterns of error are slow to fade. It may also wander, or break down and stop.
        """
        nothing, guess = np.zeros(self.size), np.zeros(self.size)
        residual = self._swept(nothing, right)
        shadow, direction = residual.copy(), residual.copy()
        overlap = whole = _dot(residual, residual)
        while np.isfinite(overlap) and overlap != 0:
            image = direction - self._swept(direction, nothing)
            along = overlap / _dot(shadow, image)
            guess += along * direction
            residual -= along * image
            echo = residual - self._swept(residual, nothing)
            across = _dot(echo, residual) / (_dot(echo, echo) + 1e-300)
            guess += across * residual
            residual -= across * echo
            yield guess, float(np.sqrt(_dot(residual, residual) / whole))
            previous, overlap = overlap, _dot(shadow, residual)
            direction -= across * image
            direction *= overlap / previous * along / across
            direction += residual

    def _swept(self, values: Floats, right: Floats) -> Floats:
        values = values.copy()
        _sweep(unsigned(self.first), unsigned(self.columns), self.weights, right, values)
        return values


def _dot(one: Floats, other: Floats) -> np.float64:
    return np.einsum("i,i", one, other)  # BLAS would round differently for each number of threads


@kernel
def _gather(rows: Rows, choices: Indices, ranks: Indices, first: Indices, columns: Indices, weights: Floats) -> None:
    _, first_outcome, successors, probabilities, _, discount = rows
    count = 0
    for rank in range(len(choices)):
        total = away = 0.0
        for outcome in range(first_outcome[choices[rank]], first_outcome[choices[rank] + 1]):
            column = ranks[successors[outcome]]
            total += probabilities[outcome]
            if column != rank:
                away += probabilities[outcome]
                if column >= 0:
                    columns[count], weights[count] = column, probabilities[outcome]
                    count += 1
        for entry in range(first[rank], count):
            weights[entry] = discount * weights[entry] / ((1 - discount) * total + discount * away)
        first[rank + 1] = count


@kernel
def _sweep(first: Indices, columns: Indices, weights: Floats, right: Floats, values: Floats) -> None:
    for row in range(len(values)):
        total = right[row]
        for entry in range(first[row], first[row + 1]):
            total += weights[entry] * values[columns[entry]]
        values[row] = total

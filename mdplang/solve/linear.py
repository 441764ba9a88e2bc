"""The linear system x = b + W x of one policy, where W holds its discounted moves, and two ways to solve it."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from mdplang import work
from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp, fill
from mdplang.mdp.digraph import unsigned
from mdplang.mdp.layout import Rows

if TYPE_CHECKING:
    from scipy.sparse import csr_array

CLOSE_ENOUGH = 1e-3  # of the residual, for an iterative solve
TRIAL_ITERATIONS = 25  # before the cost of a direct solve is worked out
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

    @property
    def iteration_work(self) -> int:
        return 2 * len(self.columns) + 25 * self.size

    def reversed(self) -> System:
        """With W transposed, and the states in the opposite order. It gives expected visits, and not values."""
        moves = self.moves[::-1].T.tocsr()[::-1]
        return System(moves.indptr.astype(np.int32), moves.indices.astype(np.int32), moves.data)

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


class Solver:
    """Iterates, until one system has cost as much that way as factorising it would. From then on it factorises."""

    def __init__(self, is_direct: bool) -> None:
        self.is_direct = is_direct
        self._direct_work = 0.0
        self._factors: tuple[System, Callable[[Floats], Floats]] | None = None

    def solve(self, system: System, right: Floats) -> Floats:
        """Roughly, unless it is direct."""
        attempt = self.attempt(system, right)
        while True:
            try:
                work.spend(next(attempt))
            except StopIteration as done:
                return done.value

    def attempt(self, system: System, right: Floats) -> Generator[float, None, Floats]:
        """The same, yielding meanwhile the work that it does, or is about to."""
        if not right.any():
            return right
        if not self.is_direct:
            for count, (guess, left) in enumerate(system.approach(right), 1):
                yield system.iteration_work
                if left <= CLOSE_ENOUGH:
                    return guess
                if count >= TRIAL_ITERATIONS and count * system.iteration_work > self._cost_of_factorising(system):
                    break
            self.is_direct = True
            self._cost_of_factorising(system)
        if self._factors is None or self._factors[0] is not system:
            self._factors = None  # which frees them first
            yield self._direct_work
            self._factors = system, system.factorise()
        return self._factors[1](right)

    def _cost_of_factorising(self, system: System) -> float:
        self._direct_work = self._direct_work or fill.work(system.moves)
        return self._direct_work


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

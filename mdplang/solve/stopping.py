"""When the solver may stop, and what it hands back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdplang.checker.bellman import Bound
from mdplang.interval import Accuracy
from mdplang.mdp import Bools, Floats, Indices, Mdp


@dataclass(frozen=True, eq=False)
class Estimate:
    """The value of each state, between bounds that hold whether or not they are as close as was asked."""

    values: Floats
    lower: Floats
    upper: Floats
    proven: bool  # the bounds are close enough at the start
    lower_proof: Bound | None  # for the checker. Both leave out the states whose value is infinite
    upper_proof: Bound | None


@dataclass(frozen=True, eq=False)
class Optimum(Estimate):
    """lower <= the value of `policy` <= the best value <= upper."""

    policy: Indices  # the choice of each state, or -1
    loop: Bools | None = None  # where some value is infinite: the choices of a loop that pays


@dataclass(frozen=True, eq=False)
class StoppingCriterion:
    accuracy: Accuracy
    start: Floats
    everywhere: bool  # or else only at the start

    def miss_at_start(self, values: Floats, gaps: Floats) -> float:
        """The gap at the start, as a multiple of what is allowed."""
        starts = np.flatnonzero(self.start)
        value, gap = (float((self.start[starts] * vector[starts]).sum()) for vector in (values, gaps))
        return gap / max(self.accuracy.allowance(value), 1e-305)

    def miss(self, values: Floats, gaps: Floats) -> float:
        """The same for the worst of all that count."""
        if not self.everywhere:
            return self.miss_at_start(values, gaps)
        allowances = self.accuracy.allowances(values)
        return max(self.miss_at_start(values, gaps), float((gaps / allowances).max(initial=0.0)))

    def answer(self, mdp: Mdp, values: Floats, below: Bound | None, above: Bound | None, policy: Indices) -> Optimum:
        """The bounds are those that were found to hold."""
        lower = below.values if below else np.where(mdp.terminal, values, -np.inf)
        upper = above.values if above else np.where(mdp.terminal, values, np.inf)
        values = np.clip(values, lower, upper)
        return Optimum(values, lower, upper, self.miss_at_start(values, upper - lower) <= 1, below, above, policy)

    def shortfall(self, found: Optimum) -> float:
        return self.miss(found.values, found.upper - found.lower)

    def combine(self, mdp: Mdp, *attempts: Optimum) -> Optimum:
        """The upper bound of one attempt and the policy of one, whichever come closest together."""

        def rank(pair: tuple[Optimum, Optimum]) -> tuple[float, float, float]:
            below, above = pair
            gaps = above.upper - below.lower
            return max(1.0, self.miss_at_start(below.values, gaps)), self.miss(below.values, gaps), -below.lower.sum()

        by_upper = sorted(attempts, key=lambda found: found.upper_proof is None)
        below, above = min(((below, above) for below in attempts for above in by_upper), key=rank)
        return self.answer(mdp, below.values, below.lower_proof, above.upper_proof, below.policy)


class Iterate(NamedTuple):
    """How far a method of iteration has come."""

    values: Floats
    residual: float
    work: float  # since its last step, as the outcomes that could have been read in that time

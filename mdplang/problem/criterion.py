"""Optimality criteria: which policies count, and how their rewards add up."""

from dataclasses import dataclass


@dataclass(frozen=True)
class FiniteHorizon:
    """Runs end after so many steps. Their rewards may be discounted too."""

    steps: int


@dataclass(frozen=True)
class Discounted:
    """Every policy counts. Rewards and costs are discounted, and probabilities are not."""

    discount: float


@dataclass(frozen=True)
class ShortestPath:
    """The stochastic shortest path problem: only proper policies count, whose expected length of run is finite."""


@dataclass(frozen=True)
class LongRunAverage:
    """Every policy counts, by the lower limit of its expected reward per step. With no reward at all, that is 0."""


Criterion = FiniteHorizon | Discounted | ShortestPath | LongRunAverage

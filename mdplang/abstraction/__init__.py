"""Smaller models that stand for a larger one, the way back from their answers, and distances between states."""

from mdplang.abstraction.bisimulation import minimize
from mdplang.abstraction.clusters import cluster_by_distance, cluster_by_fluid
from mdplang.abstraction.metric.exact import exact_distances, verify_exact_fits
from mdplang.abstraction.metric.query import Distances, distance_discount, distances
from mdplang.abstraction.quotient import Quotient, average
from mdplang.abstraction.union import ExactModel, disjoint_union

__all__ = [
    "Distances",
    "ExactModel",
    "Quotient",
    "average",
    "cluster_by_distance",
    "cluster_by_fluid",
    "disjoint_union",
    "distance_discount",
    "distances",
    "exact_distances",
    "minimize",
    "verify_exact_fits",
]

"""The best plan for one epoch, with a lower and an upper bound. The exits' worths are known only within bounds."""

from dataclasses import replace

import numpy as np

from mdplang.checker.bellman import BellmanBound
from mdplang.interval import NEGLIGIBLE, Accuracy
from mdplang.mdp import Floats, graph
from mdplang.solve import optimise, topological
from mdplang.solve.structure import Structure


def solve_epoch(
    structure: Structure, endless: float, is_best: bool, tolerance: float, finals: tuple[Floats, Floats]
) -> tuple[BellmanBound, BellmanBound]:
    """A run that stays in the epoch for ever is worth `endless`, which is the best of all values or else the worst."""
    margin = topological.margin_for(topological.MARGINS[0] * tolerance)
    quick = topological.bounds(structure, finals, margin, endless)
    return quick or _with_endless_runs_ended(structure, finals, endless, is_best, margin)


def _with_endless_runs_ended(
    structure: Structure, finals: tuple[Floats, Floats], endless: float, is_best: bool, margin: float
) -> tuple[BellmanBound, BellmanBound]:
    """The general solver counts only policies that end, so the states where a run should or must stay are ends."""
    mdp = structure.mdp
    staying = graph.end_components(mdp)[1] if is_best else (structure.depths < 0)[mdp.owners]
    stays = graph.owning(mdp, staying)
    kept = ~stays[mdp.owners]
    ending, accuracy = replace(mdp, costs={}).restrict(kept), Accuracy(margin * NEGLIGIBLE, 100 * margin)
    below, above = (optimise(ending, accuracy, final=np.where(stays, endless, each), soonest=False) for each in finals)
    policy = np.append(np.flatnonzero(kept), -1)[below.policy].astype(np.int32)
    policy[mdp.owners[staying]] = np.flatnonzero(staying)
    upper = above.upper if is_best else np.maximum(above.upper, endless)
    return BellmanBound(mdp, below.lower, policy, endless=endless), BellmanBound(mdp, upper, endless=endless)

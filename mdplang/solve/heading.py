"""A quick way to some states, where any sure way would do."""

from dataclasses import replace

import numpy as np

from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.solve import bellman
from mdplang.solve.iteration import Iteration

_SMALL = 2_000  # outcomes, for which the quickest way costs next to nothing
_LONGEST = 1e12  # steps that are told apart from never
_STEADY = 0.25  # of a step: a policy that comes this much closer on average, from everywhere, is quick enough
_MOST_STEPS = 16  # over which that average is taken


def head_for(mdp: Mdp, targets: Bools) -> tuple[Indices, Floats]:
    """A choice that leads to a target soon, or -1, and about how many steps that takes. No choice may lose the way."""
    going = ~targets[mdp.owners]
    depths = graph.steps_to(mdp, targets)
    going &= (depths >= 0)[mdp.owners]
    if not going.any():
        return np.full(mdp.state_count, -1, np.int32), np.zeros(mdp.state_count)
    direct, progress = bellman.descent(mdp, depths)
    direct = np.where(depths > 0, direct, -1)
    if len(mdp.successors) > _SMALL and (drift := _least_drift(mdp, direct, np.where(depths > 0, progress, 1.0))):
        return direct, np.maximum(depths, 0) / drift
    timed = replace(mdp, costs={}, rewards=-1.0 * going, discount=1 - 1 / _LONGEST).restrict(going)
    steps = -Iteration(timed).converge(np.zeros(mdp.state_count), 1e-2, warm=False)
    quickest = np.append(np.flatnonzero(going), -1)[bellman.look_ahead(timed, -steps, until_moved=True).policy]
    arrives = graph.steps_to(mdp, targets, mdp.taken_by(quickest)) >= 0
    return np.where(arrives, quickest, direct).astype(np.int32), np.where(arrives | (depths < 0), steps, _LONGEST)


def _least_drift(mdp: Mdp, policy: Indices, progress: Floats) -> float:
    """The mean progress for each of the next few steps, if it is steady from every state, and otherwise 0."""
    unsteady = np.flatnonzero(progress < _STEADY)
    if 10 * len(unsteady) > len(policy):
        return 0.0
    chain, total = mdp.follow(policy) if len(unsteady) else mdp, progress
    for steps in range(1, _MOST_STEPS + 1):
        if (least := float(total.min()) / steps) >= _STEADY:
            return least
        later, total = total, np.full(len(total), steps + 1.0)
        total[chain.owners] = progress[chain.owners] + chain.transitions @ later
    return 0.0

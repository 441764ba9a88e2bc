"""Among choices of equal value, those that end the run soonest."""

from dataclasses import replace

import numpy as np

from mdplang.mdp import Floats, Indices, Mdp, graph
from mdplang.solve import bellman
from mdplang.solve.iteration import Iteration

STEP_RESIDUAL = 1e-3  # the run may be longer than the shortest by about this share


def end_soonest(mdp: Mdp, values: Floats, advantages: Floats, policy: Indices, width: float) -> Indices:
    """Improve a greedy policy, using only choices whose advantage is at most `width` less."""
    if not mdp.terminal.any() or _values_count_steps(mdp, values, width):
        return policy
    tied = advantages >= np.repeat(bellman.taken(advantages, policy) - width, np.diff(mdp.first_choice))
    if np.count_nonzero(tied) == np.count_nonzero(policy >= 0):
        return policy
    if mdp.discount < 1:
        tied = graph.almost_surely_reach(mdp, mdp.terminal, tied)[1]
        if not tied.any():
            return policy
    timed = replace(mdp, costs={}).restrict(tied)
    timed = replace(timed, rewards=np.full(timed.choice_count, -1.0), discount=1.0)
    iteration = Iteration(timed)
    if (iteration.structure.depths < 0).any():
        return policy
    steps = iteration.converge(np.zeros(timed.state_count), STEP_RESIDUAL, warm=False)
    quickest = bellman.best_choices(timed, bellman.advantages(timed, steps))
    return np.where(quickest >= 0, np.flatnonzero(tied)[quickest], policy).astype(np.int32)


def _values_count_steps(mdp: Mdp, values: Floats, width: float) -> bool:
    """Whether all steps cost the same, and enough to be told apart, so that the best is the soonest."""
    reward = mdp.rewards.max()
    if reward >= 0 or mdp.rewards.min() != reward or np.ptp(values[mdp.terminal]) > 0:
        return False
    return bool((1 - mdp.discount) * values.min() - reward > 100 * width)

"""Bounds from one solve: V plus or minus its residual times a slope, which every step descends by at least 1."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.graph import stays_within
from mdplang.solve import bellman, proof, ties
from mdplang.solve.answers import Aim, Optimum, no_bound
from mdplang.solve.iteration import Iteration

ROUNDS = 4


@dataclass(frozen=True)
class Slope:
    at: Callable[[Floats], Floats]  # given the values
    largest_residual: float = np.inf  # up to which it descends


def by_discount(mdp: Mdp) -> Slope:
    return Slope(lambda values: np.where(mdp.terminal, 0.0, 1 / (1 - mdp.discount)))


def by_steps(iteration: Iteration) -> Slope:
    """For a Markov chain: the expected number of steps, roughly."""
    return Slope(lambda values: 1.25 * iteration.steps)


def by_step_cost(iteration: Iteration, final: Floats) -> Slope | None:
    """If every step that stays in its component costs something, the values themselves descend, below a ceiling.

    Then no loop is free or pays, whatever is paid on the way out.
    """
    mdp = iteration.mdp
    cost = -mdp.rewards.max()
    if cost > 0:
        ceiling = np.where(mdp.terminal, final, final[mdp.terminal].max(initial=0.0 if mdp.discount < 1 else -np.inf))
    elif mdp.discount < 1:
        return None
    else:
        components = iteration.structure.components
        cost = -0.9 * mdp.rewards[stays_within(mdp, components)].max(initial=-(np.abs(mdp.rewards).max() or 1.0))
        if cost <= 0:
            return None
        ceiling = ceiling_of(mdp, components, final, float(cost))
    return Slope(lambda values: np.abs(ceiling - values) / (0.95 * cost), 0.02 * cost)


def ceiling_of(mdp: Mdp, components: Indices, final: Floats, cost: float) -> Floats:
    """Level within each component, and such that every choice that may leave one loses at least `cost` under it."""
    levels = np.full(components.max() + 1, -np.inf)
    levels[components[mdp.terminal]] = final[mdp.terminal]
    order = np.argsort(components, kind="stable").astype(np.int32)
    rows = (mdp.first_choice, mdp.first_outcome, mdp.successors)
    _raise_levels(*rows, mdp.probabilities, mdp.rewards, cost, order, components, levels)
    return levels[components]


def solve(iteration: Iteration, slope: Slope, aim: Aim, start: Floats, warm: bool, soonest: bool) -> Optimum:
    mdp = iteration.mdp

    def residual_allowed(values: Floats) -> float:
        # A third each for the two bounds and for ties.
        return min(slope.largest_residual, 0.3 / max(aim.miss(values, slope.at(values)), 1e-300))

    values, asked = start, np.inf
    allowed = residual_allowed(start) if warm else min(residual_allowed(start), 0.3 * aim.tolerance)
    for round_number in range(ROUNDS):
        asked = min(0.9 * allowed, asked / 4)
        values = iteration.converge(values, asked, warm or round_number > 0)
        gains, policy, _ = bellman.look_ahead(mdp, values)
        best = bellman.taken(gains, policy)
        residual, allowed = np.abs(best).max(), residual_allowed(values)
        noise = bellman.NOISE * np.abs(values).max()
        if residual <= max(allowed, 2 * noise) or residual > 10 * asked:
            break

    heights = slope.at(values)
    margin = noise / 2 + residual / 50 + 1e-290
    if soonest:
        width = max(min(allowed, 100 * residual + 1000 * noise), 2 * noise)
        policy = ties.end_soonest(mdp, values, gains, policy, width)
    loss = -bellman.taken(gains, policy).min()
    del gains

    def bound(sign: int, error: float, holds: Callable[[Floats], bool]) -> Floats:
        for factor in (1, 4, 30, 300, 10_000):
            candidate = values + sign * (max(error, 0.0) + factor * margin) * heights
            if holds(candidate):
                return candidate
        return no_bound(mdp, values, sign)

    lower = bound(-1, loss, lambda candidate: proof.is_lower_bound(mdp, start, candidate, policy))
    upper = bound(1, best.max(), lambda candidate: proof.is_upper_bound(mdp, start, candidate))
    return aim.answer(values, lower, upper, policy)


@kernel
def _raise_levels(
    first_choice: Indices,
    first_outcome: Indices,
    successors: Indices,
    probabilities: Floats,
    rewards: Floats,
    cost: float,
    order: Indices,
    components: Indices,
    levels: Floats,
) -> None:
    for state in order:
        component = components[state]
        for choice in range(first_choice[state], first_choice[state + 1]):
            out, earned = 0.0, rewards[choice] + cost
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                other = components[successors[outcome]]
                if other != component:
                    out += probabilities[outcome]
                    earned += probabilities[outcome] * levels[other]
            if out > 0 and earned / out > levels[component]:
                levels[component] = earned / out

"""Bounds from one solve: V plus or minus its residual times a ranking function, which each step lowers by 1 or more."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from mdplang.checker.bellman import BellmanBound
from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.graph import stays_within
from mdplang.mdp.layout import Rows
from mdplang.solve import bellman, ties
from mdplang.solve.iteration import Iteration
from mdplang.solve.stopping import Optimum, StoppingCriterion

ROUNDS = 4


@dataclass(frozen=True)
class Ranking:
    at: Callable[[Floats], Floats]  # given the values
    largest_residual: float = np.inf  # up to which it descends


def by_discount(mdp: Mdp) -> Ranking:
    return Ranking(lambda values: np.where(mdp.terminal, 0.0, 1 / (1 - mdp.discount)))


def by_steps(iteration: Iteration) -> Ranking:
    """For a Markov chain: the expected number of steps, roughly."""
    return Ranking(lambda values: 1.25 * iteration.steps)


def by_step_cost(iteration: Iteration, final: Floats) -> Ranking | None:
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
    return Ranking(lambda values: np.abs(ceiling - values) / (0.95 * cost), 0.02 * cost)


def ceiling_of(mdp: Mdp, components: Indices, final: Floats, cost: float) -> Floats:
    """Level within each component, and such that every choice that may leave one loses at least `cost` under it."""
    levels = np.full(components.max() + 1, -np.inf)
    levels[components[mdp.terminal]] = final[mdp.terminal]
    order = np.argsort(components, kind="stable").astype(np.int32)
    _raise_levels(mdp.rows, cost, order, components, levels)
    return levels[components]


def solve(
    iteration: Iteration, ranking: Ranking, stopping: StoppingCriterion, start: Floats, warm: bool, soonest: bool
) -> Optimum:
    mdp = iteration.mdp

    def residual_allowed(values: Floats) -> float:
        # A third each for the two bounds and for ties.
        return min(ranking.largest_residual, 0.3 / max(stopping.miss(values, ranking.at(values)), 1e-300))

    values, asked = start, np.inf
    allowed = residual_allowed(start) if warm else min(residual_allowed(start), 0.3 * stopping.accuracy.absolute)
    for round_number in range(ROUNDS):
        asked = min(0.9 * allowed, asked / 4)
        values = iteration.converge(values, asked, warm or round_number > 0)
        advantages, policy, _ = bellman.look_ahead(mdp, values)
        best = bellman.taken(advantages, policy)
        residual, allowed = np.abs(best).max(), residual_allowed(values)
        noise = bellman.NOISE * np.abs(values).max()
        if residual <= max(allowed, 2 * noise) or residual > 10 * asked:
            break

    heights = ranking.at(values)
    margin = noise / 2 + residual / 50 + 1e-290
    if soonest:
        width = max(min(allowed, 100 * residual + 1000 * noise), 2 * noise)
        policy = ties.end_soonest(mdp, values, advantages, policy, width)
    loss = -bellman.taken(advantages, policy).min()
    del advantages

    def bound(sign: int, error: float) -> BellmanBound | None:
        shifts = (sign * (max(error, 0.0) + factor * margin) for factor in (1, 4, 30, 300, 10_000))
        claims = (BellmanBound(mdp, values + shift * heights, policy if sign < 0 else None) for shift in shifts)
        return next((claim for claim in claims if claim.holds), None)

    return stopping.answer(mdp, values, bound(-1, loss), bound(1, best.max()), policy)


@kernel
def _raise_levels(rows: Rows, cost: float, order: Indices, components: Indices, levels: Floats) -> None:
    first_choice, first_outcome, successors, probabilities, rewards, _ = rows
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

"""From a strategy on a product to a policy that runs on its own."""

from collections.abc import Callable

import numpy as np

from mdplang.logic import Memory, ProductAutomaton
from mdplang.planning.score.strategy import Strategy
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.policy.table import TablePolicy
from mdplang.problem.definition import Problem


def deliver(
    problem: Problem, strategy: Strategy, watch: ProductAutomaton | None, unconstrained: Callable[[], Plan]
) -> TablePolicy:
    """Off its plan, the policy acts as it does in the same state with another memory, or else ignores requirements."""
    mdp, product = problem.mdp, strategy.product
    plans = tuple(run.plan for run in strategy.runs)
    fallback = np.full(mdp.state_count, NO_ACTION, np.int32)
    covered = np.flatnonzero(plans[0].first >= 0)[::-1]
    fallback[product.base_state[covered]] = plans[0].first[covered]  # the last, and so the earliest met, stands
    missing = (fallback < 0) & ~mdp.terminal
    if missing.any():
        free = unconstrained().first[missing]
        fallback[missing] = np.where(free >= 0, free, mdp.actions[mdp.first_choice[:-1][missing]])
    return TablePolicy(
        states=problem.states,
        actions=mdp.action_names,
        horizon=mdp.horizon,
        weights=np.array([weight for weight, _ in strategy.parts]),
        plans=plans,
        product_states=np.array([product.base_state, product.memory], np.int32),
        memory=watch.freeze() if watch else Memory.blank(mdp.state_count),
        progress=tuple(map(watch.describe, range(len(watch.progress)))) if watch else ({},),
        fallback=fallback,
    )

"""A good plan that needs no coin. Finding the best one is NP-hard, so this searches around the best mixture."""

from collections import deque

import numpy as np

from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Optimal
from mdplang.interval import Accuracy
from mdplang.planning.lexicographic import Planned
from mdplang.planning.pricing import Priced, Pricing
from mdplang.problem.criterion import ShortestPath

_RISES = (1.001, 1.03, 1.3, 3.0, 30.0)  # of the multipliers
_WORK = 30_000_000  # transitions, over all the crossings tried
_FEWEST_CROSSINGS, _MOST_CROSSINGS = 16, 300


def best_single_plan(planned: Planned, tolerance: float) -> PolicyEvaluation:
    """The plan found that misses the thresholds by the least, then the `max` and `min` lines, and then earns most."""
    search, proposal = planned.search, planned.proposal
    assert search is not None and isinstance(proposal, Optimal)
    policies, mixed = search.pricing.policies, proposal.policy.plans

    def rank(plan: PolicyEvaluation) -> tuple[float, ...]:
        counts = plan.is_proper if isinstance(policies.criterion, ShortestPath) else not len(plan.stranded)
        if not counts or plan.plan.is_random or any(map(plan.can_happen, policies.forbidden)):
            return (-np.inf,)
        column = search.column(plan)
        shortfalls = zip(search.rows, column.figures, search.misses(Mixture.of(plan), up_to_rounding=True), strict=True)
        misses = [(row.tolerance, float(row.level - figure) / row.size) for row, figure, missed in shortfalls if missed]
        thresholds, extremes = (sum(miss for held, miss in misses if bool(held) == each) for each in (False, True))
        return -thresholds, -extremes, column.worth

    size = max(abs(search.column(plan).worth) for plan in mixed) or 1.0
    given = planned.multipliers or [None] * len(search.rows)
    multipliers = [size / row.size if each is None else each for row, each in zip(search.rows, given, strict=True)]
    is_random = any(each.plan.is_random for each in mixed)  # as a rare patrol is
    pricing = Pricing(policies, deterministic=True) if is_random else search.pricing
    lagrangians = (search.lagrangian([rise * each for each in multipliers]) for rise in (*[1.0] * is_random, *_RISES))
    priced = (pricing.solve(each, Accuracy(tolerance * size, tolerance)) for each in lagrangians)
    candidates = list(
        dict.fromkeys([*mixed, *(each.plan for each in priced if isinstance(each, Priced)), *search.plans])
    )
    best = max(candidates, key=rank)
    tries = min(max(_WORK // len(policies.product.tail.successors), _FEWEST_CROSSINGS), _MOST_CROSSINGS)
    # Take over another plan's actions in ever smaller groups of states, wherever that helps.
    offers = deque((each.plan, best.plan.differences(each.plan)) for each in candidates[: len(mixed) + 3])
    while offers and tries:
        plan, states = offers.popleft()
        if not len(states):
            continue
        crossed, tries = PolicyEvaluation(best.product, best.plan.crossed(plan, states), best.solver), tries - 1
        if rank(crossed) > rank(best):
            best = crossed
        elif len(states) > 1:
            offers.extend((plan, half) for half in np.array_split(states, 2))
    return best

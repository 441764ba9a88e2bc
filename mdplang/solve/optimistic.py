"""Optimistic value iteration: guess bounds and test them, for models in which steps may be free and actions may tie.

Lower every reward by a tiny perturbation and solve: the values are a lower bound with room to spare, and the policy has
a reason to end soon. Raise every reward instead, and they are an upper bound. That would pay wherever a run can linger,
so first merge the states among which it can: free loops, and plateaus of nearly equal value. Merging only ever helps a
policy, and a free move inside a merged class has an advantage of exactly zero, even after rounding.
"""

from dataclasses import replace

import numpy as np

from mdplang.checker.bellman import STORED_ULPS, BellmanBound
from mdplang.interval import ULP
from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp, graph
from mdplang.mdp.digraph import Digraph
from mdplang.mdp.layout import Rows, offsets
from mdplang.solve import bellman
from mdplang.solve.bellman import NOISE
from mdplang.solve.iteration import Iteration
from mdplang.solve.loops import Loops
from mdplang.solve.stopping import Optimum, StoppingCriterion

ROUNDS = 4
PLATEAU = 50  # neighbours are merged when their values differ by less than this many perturbations


def solve(
    iteration: Iteration, loops: Loops, stopping: StoppingCriterion, start: Floats, warm: bool, plateau: float = PLATEAU
) -> Optimum:
    mdp = iteration.mdp
    size = max(np.abs(mdp.rewards).max(), np.abs(start).max()) or 1.0
    perturbation = min(stopping.accuracy.absolute, 1e-3 * size) / (1000 + 30 * max(iteration.structure.depths.max(), 0))
    values, best = start, None
    if not warm:
        values = iteration.paying(mdp.rewards - perturbation).converge(start, 1e-6 * size, warm=False)
    for _ in range(ROUNDS):
        charged = iteration.paying(mdp.rewards - perturbations(mdp, values, np.abs(values), perturbation))
        values = charged.converge(values, perturbation / 2)
        policy = bellman.look_ahead(charged.mdp, values, until_moved=True).policy
        lower = BellmanBound(mdp, values, policy)
        upper = _upper_bound(mdp, loops, values, perturbation, plateau) if lower.holds else None
        found = stopping.answer(mdp, values, lower if lower.holds else None, upper, policy)
        earlier = np.inf if best is None else stopping.shortfall(best)
        best = found if best is None else stopping.combine(mdp, best, found)
        miss = stopping.shortfall(best)
        if miss <= 1 or earlier / 2 < miss < np.inf:
            break
        if lower.holds:
            perturbation /= min(4 * miss, 1000)
    assert best is not None
    return best


def perturbations(mdp: Mdp, values: Floats, sizes: Floats, perturbation: float) -> Floats:
    """The perturbation of each choice, raised to outweigh the rounding of values of these sizes."""
    found = np.empty(mdp.choice_count)
    _fill_perturbations(mdp.rows, values, sizes, perturbation, found)
    return found


def _upper_bound(mdp: Mdp, loops: Loops, lower: Floats, perturbation: float, plateau: float) -> BellmanBound | None:
    shaped = mdp
    classes: Indices
    if loops.cancelling.any():
        shaped = replace(mdp, rewards=np.where(loops.cancelling, 0.0, bellman.advantages(mdp, loops.potential)))
    merged, classes = shaped, np.arange(mdp.state_count, dtype=np.int32)
    if mdp.discount == 1:
        width = plateau * (perturbation + 4 * NOISE * np.abs(lower))
        width[graph.owning(mdp, loops.cancelling) | mdp.terminal] = -1
        merged, plateaus = _without_free_loops(shaped, _plateaus(mdp, lower, width))
        if merged.rewards.max(initial=0.0) > 0 and (merged.rewards[graph.end_components(merged)[1]] > 0).any():
            merged, plateaus = _without_free_loops(shaped, classes)  # merging may have closed a loop that cancels
        classes = plateaus

    values, sizes = np.full(merged.state_count, -np.inf), np.zeros(merged.state_count)
    np.maximum.at(values, classes, lower - loops.potential)
    np.maximum.at(sizes, classes, np.abs(lower) + np.abs(loops.potential))
    iteration = Iteration(merged)
    for surplus in (1, 30):
        bonus = perturbations(merged, values, surplus * sizes, perturbation / 4)
        values = iteration.paying(merged.rewards + bonus).converge(values, perturbation / 8)
        upper = BellmanBound(mdp, values[classes] + loops.potential, cancelling=loops.cancelling)
        if upper.holds:
            return upper
    return None


def _without_free_loops(mdp: Mdp, classes: Indices) -> tuple[Mdp, Indices]:
    """Merge these classes, and then the free loops among them."""
    merged, _ = merge_states(mdp, classes)
    circles = graph.end_components(merged, merged.rewards == 0)[0]
    if circles.max() < 0:
        return merged, classes
    apart = circles.max() + 1 + np.arange(merged.state_count)
    classes = np.unique(np.where(circles >= 0, circles, apart), return_inverse=True)[1].astype(np.int32)[classes]
    return merge_states(mdp, classes)[0], classes


def _plateaus(mdp: Mdp, values: Floats, width: Floats) -> Indices:
    """Classes of states joined by free moves between nearly equal values."""
    from scipy.sparse import csr_array

    first, heads = Digraph.of(mdp, mdp.rewards == 0)
    tails = np.repeat(np.arange(mdp.state_count, dtype=np.int32), np.diff(first))
    level = np.abs(values[heads] - values[tails]) <= np.minimum(width[heads], width[tails])
    edges = csr_array((level[level], (tails[level], heads[level])), shape=(mdp.state_count, mdp.state_count))
    both_ways = edges + edges.T
    return Digraph(both_ways.indptr.astype(np.int32), both_ways.indices.astype(np.int32)).components()


def merge_states(mdp: Mdp, classes: Indices) -> tuple[Mdp, Indices]:
    """Each class as one state, with every choice by which a member may leave it; and which choices those are."""
    from scipy.sparse import csr_array

    count = int(classes.max()) + 1
    choices = np.flatnonzero(~graph.stays_within(mdp, classes))
    owners = classes[mdp.owners[choices]]
    choices = choices[np.argsort(owners, kind="stable")]
    rows = mdp.transitions[choices]
    rows = csr_array((rows.data, classes[rows.indices], rows.indptr), shape=(len(choices), count))
    rows.sum_duplicates()
    return Mdp(
        first_choice=offsets(np.bincount(owners, minlength=count)),
        first_outcome=rows.indptr.astype(np.int32, copy=False),
        successors=rows.indices.astype(np.int32, copy=False),
        probabilities=rows.data,
        rewards=mdp.rewards[choices],
        actions=mdp.actions[choices],
        action_names=mdp.action_names,
        start=np.bincount(classes, mdp.start, count).astype(np.float64),
        discount=mdp.discount,
    ), choices


@kernel
def _fill_perturbations(
    rows: Rows,
    values: Floats,
    sizes: Floats,
    perturbation: float,
    perturbations: Floats,
) -> None:
    first_choice, first_outcome, successors, probabilities, rewards, discount = rows
    for state in range(len(values)):
        for choice in range(first_choice[state], first_choice[state + 1]):
            away = there = 0.0
            spread, ulps = abs(rewards[choice]), 2 * STORED_ULPS + 8
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                chance, successor = probabilities[outcome], successors[outcome]
                ulps += 1
                if successor != state:
                    away += chance
                    there += chance * sizes[successor]
                    spread += chance * abs(values[successor] - values[state])
            own = sizes[state] * (1.0 if discount < 1 else away)
            share = min(1.0, 1000 * (1 - discount + discount * away))  # a long wait is not charged in full
            perturbations[choice] = perturbation * share + 2 * NOISE * (own + there) + 4 * ULP * ulps * spread

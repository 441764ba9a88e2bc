"""From a model to a hierarchy: check the costs, find the zones, build ladders, and keep those that do well on trial."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from mdplang import progress
from mdplang.diagnostics import fault
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.states import StateTable
from mdplang.routing.flat import choices_for, ending_at
from mdplang.routing.hierarchy import Hierarchy
from mdplang.routing.levels import Ladder, Scale, Sizes
from mdplang.solve import evaluate, optimise

SCALES = (Scale(), Scale(ground=Sizes(200, 2400, 2000)))  # the second is for when the first does badly
SMALLEST_ZONE = 16  # states
ZONES_WITH_APPROACHES = 3  # each may take as much memory as the whole model, so only the largest do

TRIAL_GOALS = 2
TRIAL_TOLERANCE = 2e-3
GOOD_LOSS = 0.03  # on average
GOOD_TAIL = 0.15  # for 99 starts in 100
BEARABLE_LOSS = 0.05


def prepare(mdp: Mdp, states: StateTable, scales: tuple[Scale, ...] = SCALES) -> Hierarchy:
    """A hierarchy of options for a model whose steps all cost something."""
    _verify_routable(mdp, states)
    mdp = replace(mdp, costs={})
    zone_of, inside = graph.end_components(mdp)
    ladders = [_best_ladder(part, core, scales) for part, core in _parts(mdp, zone_of, inside)]
    return Hierarchy(mdp, states, zone_of, [ladder for ladder in ladders if ladder])


def _verify_routable(mdp: Mdp, states: StateTable) -> None:
    if mdp.horizon is not None:
        message = f"a route takes as many steps as it needs, but this model ends at its horizon of {mdp.horizon}"
        raise fault(message, hint="remove the `horizon`")
    if len(free := np.flatnonzero(mdp.rewards >= 0)):
        reward, action = mdp.rewards[free[0]], mdp.action_names[mdp.actions[free[0]]]
        found = f"`{action}` {f'earns {reward:g}' if reward else 'is free'} when {states.show(mdp.owners[free[0]])}"
        hint = "give every step a negative reward, as with `reward -1`, and pay nothing at the goal"
        raise fault(f"routes need every step to cost something, but {found}", hint=hint)


def _parts(mdp: Mdp, zone_of: Indices, inside: Bools) -> Iterator[tuple[Mdp, Bools]]:
    """For each ladder, the choices that are safe on the way to its goals, and those goals. The largest comes first.

    A route between two states of a zone never leaves it, so zones share a ladder, unless it must lead in from outside.
    """
    sizes = np.bincount(zone_of[zone_of >= 0])
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes >= SMALLEST_ZONE)]
    shared = np.isin(zone_of, ranked)
    parts = []
    for zone in ranked[:ZONES_WITH_APPROACHES]:
        core = zone_of == zone
        basin, safe = graph.almost_surely_reach(mdp, core)
        if (basin != core).any():
            parts.append((safe, core))
            shared &= ~core
    if shared.any():
        parts.append((inside & shared[mdp.owners], shared))
    for choices, core in sorted(parts, key=lambda part: -np.count_nonzero(part[1])):
        yield mdp.restrict(choices), core


def _best_ladder(mdp: Mdp, core: Bools, scales: tuple[Scale, ...]) -> Ladder | None:
    """None for a model with no sense of nearness, such as a random graph, where only a flat solve finds good routes."""
    goals = np.random.default_rng(0).choice(np.flatnonzero(core), (TRIAL_GOALS, 1)).astype(np.int32)
    best, least_loss = None, BEARABLE_LOSS
    for scale in scales:
        ladder = Ladder(mdp, core, scale)
        ladder.build()
        with progress.task("Trying routes"):
            losses = np.concatenate([_losses(ladder, goal) for goal in goals])
        if losses.mean() <= GOOD_LOSS and np.mean(losses > GOOD_TAIL) <= 0.01:
            return ladder
        if losses.mean() <= least_loss:
            best, least_loss = ladder, losses.mean()
    return best


def _losses(ladder: Ladder, goal: Indices) -> Floats:
    """How much more than the optimum the route to this goal costs, from each state."""
    plan = ladder.plan(goal)
    if plan is None:
        return np.array([np.inf])
    problem = ending_at(ladder.mdp, goal, int(goal[0]))
    optimal = optimise(problem, TRIAL_TOLERANCE, soonest=False).values
    chain = problem.follow(choices_for(problem, plan.actions()))
    return evaluate(chain, TRIAL_TOLERANCE).values[~problem.terminal] / optimal[~problem.terminal] - 1

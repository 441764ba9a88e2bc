"""Loops that a run can circle for ever without a discount: do they pay, cost, or come to nothing?

A loop with no cost in it is judged on the graph. For one with rewards of both signs, let every state stop for
nothing, and improve that policy. Either it comes to prefer circling, and then that loop pays, or its values are a
potential under which no choice has an advantage, and the loops that lose nothing under it are those that cancel.
"""

from dataclasses import dataclass, replace

import numpy as np

from mdplang.checker.bellman import greatest_advantages
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.solve import bellman
from mdplang.solve.iteration import Iteration

NOISE = 8 * bellman.NOISE
ROUNDS = 10_000


@dataclass(frozen=True, eq=False)
class Loops:
    paying: Bools  # states of the end components that hold a paying loop
    example: Bools | None  # choices of one such loop
    cancelling: Bools  # choices of loops whose rewards of both signs come to nothing
    potential: Floats  # under which those have no advantage; 0 in other states

    @staticmethod
    def none(mdp: Mdp) -> "Loops":
        states, choices = mdp.state_count, mdp.choice_count
        return Loops(np.zeros(states, np.bool_), None, np.zeros(choices, np.bool_), np.zeros(states))


def find_loops(mdp: Mdp) -> Loops:
    if mdp.rewards.max(initial=0.0) <= 0:
        return Loops.none(mdp)
    numbers, inside = graph.end_components(mdp)
    if not (mdp.rewards[inside] > 0).any():
        return Loops.none(mdp)

    free = graph.end_components(mdp, inside & (mdp.rewards >= 0))[1]
    paying = _sharing(numbers, graph.owning(mdp, free & (mdp.rewards > 0)))
    example = _loop_through(mdp, free, int(np.argmax(np.where(free, mdp.rewards, 0)))) if paying.any() else None

    mixed = _sharing(numbers, graph.owning(mdp, inside & (mdp.rewards > 0))) & ~paying
    policy = np.full(mdp.state_count, -1, np.int32)
    cancelling = np.zeros(mdp.choice_count, np.bool_)
    potential: Floats = np.zeros(mdp.state_count)
    for _ in range(ROUNDS if mixed.any() else 0):
        scores = np.where(inside & mixed[mdp.owners], bellman.advantages(mdp, potential), -np.inf)
        noise = NOISE * _scales(mdp, numbers, inside, potential)
        best = bellman.best_choices(mdp, scores)
        better = mixed & (bellman.taken(scores, best) > np.maximum(bellman.taken(scores, policy), 0) + noise)
        if not better.any():
            cancelling = _cancelling(mdp, scores >= -2 * noise[mdp.owners])
            break
        policy = np.where(better, best, policy)
        circles, circling = graph.end_components(mdp, mdp.taken_by(policy))
        if circling.any():
            proven = _proven_to_pay(mdp, policy, circles)
            if proven.any() and example is None:
                example = circling & (circles == circles[np.argmax(proven)])[mdp.owners]
            paying |= _sharing(numbers, proven)
            mixed &= ~_sharing(numbers, circles >= 0)  # one too faint to prove is left for the bounds to refuse
            policy[~mixed] = -1
        potential = _values(mdp, policy, potential)
    return Loops(paying, example, cancelling, np.where(graph.owning(mdp, cancelling), potential, 0.0))


def _sharing(numbers: Indices, states: Bools) -> Bools:
    """The states that share an end component with one of these."""
    return np.isin(numbers, numbers[states])


def _scales(mdp: Mdp, numbers: Indices, inside: Bools, potential: Floats) -> Floats:
    """For each state, the largest potential in its end component, and no less than the largest payment."""
    scales = np.zeros(numbers.max() + 2)
    np.maximum.at(scales, numbers, np.abs(potential))
    np.maximum.at(scales, numbers[mdp.owners[inside]], mdp.rewards[inside])
    return scales[numbers]


def _cancelling(mdp: Mdp, tight: Bools) -> Bools:
    numbers, inside = graph.end_components(mdp, tight)
    return inside & _sharing(numbers, graph.owning(mdp, inside & (mdp.rewards > 0)))[mdp.owners]


def _loop_through(mdp: Mdp, inside: Bools, choice: int) -> Bools:
    """A recurrent class that uses this choice of an end component."""
    home = np.arange(mdp.state_count) == mdp.owners[choice]
    depths = graph.steps_to(mdp, home, inside)
    policy = np.where(depths > 0, bellman.towards(mdp, depths, inside), -1)
    policy[home] = choice
    taken = mdp.taken_by(policy)
    return taken & graph.reachable(mdp, home, taken)[mdp.owners]


def _values(mdp: Mdp, policy: Indices, start: Floats) -> Floats:
    """The values of a policy that ends, by stopping where it is -1."""
    values = np.where(policy >= 0, start, 0.0)
    chain = mdp.follow(policy)
    return Iteration(chain).converge(values, 0.0) if chain.choice_count else values


def _proven_to_pay(mdp: Mdp, policy: Indices, circles: Indices) -> Bools:
    """The states of those recurrent classes of the policy that are proven to pay.

    Cut each at one state. The reward and the length of a lap give its mean, and charging every step half of that
    gives a potential under which every choice has an advantage.
    """
    circling = circles >= 0
    cuts = np.flatnonzero(circling)[np.unique(circles[circling], return_index=True)[1]]
    opened = np.where(circling, policy, -1)
    opened[cuts] = -1
    counting = replace(mdp, rewards=np.ones(mdp.choice_count))
    earned, steps = (_values(model, opened, np.zeros(mdp.state_count)) for model in (mdp, counting))
    means = bellman.advantages(mdp, earned)[policy[cuts]] / bellman.advantages(counting, steps)[policy[cuts]]
    potential = earned - means[circles] / 2 * steps
    least = -greatest_advantages(replace(mdp, rewards=-mdp.rewards), -potential, -potential)
    return circling & ~np.isin(circles, circles[circling & ~(bellman.taken(least, policy) > 0)])

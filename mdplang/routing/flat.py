"""One goal, solved on the whole model: the yardstick for routes, and the answer where no ladder applies."""

from dataclasses import dataclass, replace

import numpy as np

from mdplang.mdp import Bools, Indices, Mdp, graph


@dataclass(frozen=True, eq=False)
class FlatPlan:
    table: Indices

    def action(self, state: int) -> int:
        return int(self.table[state])

    def actions(self) -> Indices:
        return self.table


def marked(mdp: Mdp, states: Indices | int) -> Bools:
    mask = np.zeros(mdp.state_count, np.bool_)
    mask[states] = True
    return mask


def ending_at(mdp: Mdp, goals: Indices, start: int) -> Mdp:
    """The model that ends at the goals, without a discount, and with only the choices that keep arrival certain.

    A state that cannot be sure to arrive is left with no choice, and none leads to it.
    """
    at_goal = marked(mdp, goals)
    _, safe = graph.almost_surely_reach(mdp, at_goal)
    return replace(mdp.restrict(safe & ~at_goal[mdp.owners]), start=marked(mdp, start) * 1.0, discount=1.0)


def choices_for(mdp: Mdp, actions: Indices) -> Indices:
    """The choice that takes each state's action, or -1."""
    choices = np.full(mdp.state_count, -1, np.int32)
    taken = np.flatnonzero(mdp.actions == actions[mdp.owners])
    choices[mdp.owners[taken]] = taken
    return choices

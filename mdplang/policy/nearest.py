"""An action for a state that the model never reaches: that of the nearest state which shows it to be available.

A policy runs without its spec, so it cannot test a guard. But a guard has the same truth in two states that agree on
all the variables that it reads.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.language import ir, walk
from mdplang.mdp import Bools, Indices
from mdplang.mdp.states import StateTable

_WIDEST = 2**24  # of a range: floats must still tell neighbours apart in one that has no bound


def guard_slots(program: ir.Program) -> Bools:
    """(actions, slots) which slots each action's guard reads."""
    slots = np.zeros((len(program.rules), sum(len(variable.slots) for variable in program.variables)), np.bool_)
    for number, rule in enumerate(program.rules):
        for variable in {
            id(node.variable): node.variable for node in walk(rule.guard) if type(node) is ir.Read
        }.values():
            slots[number, variable.slots] = True
    return (
        slots[[action.rule for action in program.actions]]
        if program.rules
        else np.ones((len(program.actions), 1), np.bool_)
    )


class NearestNeighbour:
    def __init__(self, states: StateTable, actions: Indices, guards: Bools) -> None:
        """`actions` has one for each state, or -1. `guards` is as `guard_slots` gives it."""
        from scipy.spatial import KDTree

        acting = np.flatnonzero(actions >= 0)
        self._rows, self._actions = states.rows[acting], actions[acting]
        self._unguarded = np.flatnonzero(~guards.any(axis=1))
        # A difference in a slot that the guard reads outweighs all the others together.
        self._far = 1.0 + 2 * sum(min(each.high - each.low, _WIDEST) * len(each.slots) for each in states.variables)
        patterns, pattern_of = np.unique(guards, axis=0, return_inverse=True)
        self._groups: list[tuple[Indices, Bools, Any]] = []
        for number, read in enumerate(patterns):
            if len(members := np.flatnonzero(pattern_of.ravel()[self._actions] == number)):
                tree = KDTree(self._scaled(self._rows[members], read), balanced_tree=False)
                self._groups.append((members, read, tree))

    def actions(self, rows: NDArray[np.integer]) -> Indices:
        """Where no state shows its action to be available: one with no guard, or else the nearest state's."""
        chosen, least = np.full(len(rows), -1, np.int32), np.full(len(rows), np.inf)
        for members, read, tree in self._groups:
            found = members[tree.query(self._scaled(rows, read), p=1)[1]]
            differences = np.abs(self._rows[found] - rows.astype(float))
            distances = differences.sum(axis=1) + self._far * differences[:, read].any(axis=1)
            chosen, least = np.where(distances < least, self._actions[found], chosen), np.minimum(distances, least)
        return np.where(least < self._far, chosen, self._unguarded[0]) if len(self._unguarded) else chosen

    def _scaled(self, rows: NDArray[np.integer], read: Bools) -> NDArray[np.floating]:
        return rows * np.where(read, self._far, 1.0)

"""The Markov chain that a plan induces at one step.

A node is a mode, a state and the action drawn there, so each node has one choice of the model, with its own payments
and its own letter. The first nodes are each mode's states in their order, and further draws follow.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.layout import offsets
from mdplang.policy.controller import STATE
from mdplang.policy.plan import Plan

if TYPE_CHECKING:
    from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class InducedChain:
    model: Mdp
    mode_count: int
    places: Indices  # (nodes,) the mode times the number of states, plus the state
    choices: Indices  # (nodes,) of the model, or -1
    next_modes: Indices
    chances: Floats  # (nodes,) given the place

    @staticmethod
    def of(model: Mdp, plan: Plan, step: int) -> InducedChain:
        count, actions = model.state_count, plan.in_modes(step)[:, : model.state_count].ravel()
        places = np.arange(len(actions), dtype=np.int32)
        next_modes, chances = places // count, np.ones(len(places))
        if plan.controller:
            now = plan.controller.at(step)
            own = plan.controller.draws[STATE, now] < count
            _, modes, states, drawn, after = plan.controller.draws[:, now][:, own]
            at, odds = modes * count + states, plan.controller.chances[now][own]
            first = np.diff(at, prepend=-1) != 0
            actions[at[first]], next_modes[at[first]], chances[at[first]] = drawn[first], after[first], odds[first]
            parts = (places, at), (actions, drawn), (next_modes, after), (chances, odds)
            places, actions, next_modes, chances = (np.append(old, new[~first]) for old, new in parts)
        return InducedChain(
            model, plan.mode_count, places, model.find_choices(places % count, actions), next_modes, chances
        )

    @cached_property
    def states(self) -> Indices:
        """Of the model, for each node."""
        return self.places % np.int32(self.model.state_count)

    def arriving(self, mass: Floats) -> Floats:
        """From a distribution over places to one over nodes."""
        spread = mass[self.places]
        return np.where(spread > 0, np.maximum(spread * self.chances, 1e-300), 0.0)

    def mean(self, values: Floats) -> Floats:
        """From the values of nodes to those of places."""
        return np.bincount(self.places, self.chances * values).astype(float)

    @cached_property
    def moves(self) -> csr_array:
        """From the nodes that have a choice to places."""
        from scipy.sparse import csr_array

        acting, count = self.choices >= 0, self.model.state_count
        rows = self.model.transitions[self.choices[acting]]
        places = rows.indices + np.repeat(self.next_modes[acting] * count, np.diff(rows.indptr))
        return csr_array((rows.data, places, rows.indptr), shape=(rows.shape[0], self.mode_count * count))

    @cached_property
    def mdp(self) -> Mdp:
        """With the same draws at every step. It starts as the model does, in mode 0."""
        model, size = self.model, self.mode_count * self.model.state_count
        if len(self.places) == model.state_count:
            return model.follow(self.choices)
        from scipy.sparse import csr_array

        rows, taken, nodes = self.moves, self.choices[self.choices >= 0], np.arange(len(self.places), dtype=np.int32)
        if len(nodes) > size:
            rows = rows @ csr_array((self.chances, (self.places, nodes)), shape=(size, len(nodes)))
        return replace(
            model,
            first_choice=offsets(self.choices >= 0),
            first_outcome=rows.indptr.astype(np.int32),
            successors=rows.indices.astype(np.int32),
            probabilities=rows.data,
            rewards=model.rewards[taken],
            actions=model.actions[taken],
            start=self.arriving(np.pad(model.start, (0, size - model.state_count))),
            costs={account: amounts[taken] for account, amounts in model.costs.items()},
        )

"""What a model's transitions and discount decide, whatever its rewards. Each part is worked out when first needed."""

from functools import cached_property

import numpy as np

from mdplang.mdp import Floats, Indices, Mdp, fill, graph
from mdplang.mdp.digraph import Condensation, Digraph
from mdplang.mdp.layout import offsets, spread
from mdplang.mdp.threads import together
from mdplang.solve.tiles import Tiles, tile

FEW_OUTCOMES = 8  # of a state, on average, up to which a search reads them without first dropping the repeats
SAMPLE = 2_000  # states that judge which way the runs flow


class Structure:
    def __init__(self, mdp: Mdp) -> None:
        self.mdp = mdp

    @cached_property
    def is_banded(self) -> bool:
        """Whether every move between states that have choices stays close in their numbering."""
        mdp, ranks = self.mdp, offsets(~self.mdp.terminal)[:-1]
        firsts = mdp.first_outcome[mdp.first_choice]

        def within_band(states: slice) -> bool:
            successors = mdp.successors[firsts[states.start] : firsts[states.stop]]
            sources = np.repeat(ranks[states], np.diff(firsts[states.start : states.stop + 1]))
            return bool((np.abs(ranks[successors] - sources)[~mdp.terminal[successors]] <= fill.WIDEST_BAND).all())

        middle = mdp.state_count // 2  # a few states from there usually tell at once
        return within_band(slice(middle, min(middle + 16, mdp.state_count))) and within_band(slice(0, mdp.state_count))

    @cached_property
    def condensation(self) -> Condensation:
        is_sparse = len(self.mdp.successors) <= FEW_OUTCOMES * self.mdp.state_count
        return together(self.mdp, lambda: graph.condensation(self.mdp))[0] if is_sparse else self._graph[1]

    @property
    def predecessors(self) -> Digraph:
        return self._graph[0]

    @cached_property
    def _graph(self) -> tuple[Digraph, Condensation]:
        mdp = self.mdp
        (successors,) = together(mdp, lambda: Digraph.of(mdp, np.ones(mdp.choice_count, np.bool_)))
        predecessors, condensation = together(mdp, successors.reverse, lambda: graph.condensation(mdp, successors))
        return predecessors, condensation

    @property
    def components(self) -> Indices:
        """The strongly connected component of each state. A successor's number is never higher."""
        return self.condensation.numbers

    @cached_property
    def depths(self) -> Indices:
        """The fewest steps in which each state can end, or -1."""
        return self.predecessors.depths(self.mdp.terminal)

    @cached_property
    def members(self) -> Digraph:
        """From each component to its states, leaving out terminal ones."""
        states = np.flatnonzero(~self.mdp.terminal).astype(np.int32)
        sizes = np.bincount(self.components[states])
        return Digraph(offsets(sizes[sizes > 0]), self._by_component(states))

    @cached_property
    def tiles(self) -> Tiles:
        return tile(self.mdp)

    def upstream(self, policy: Indices, *heights: Floats) -> Indices:
        """The states that have choices, with most of the policy's moves leading to an earlier one.

        That is by component, and within each by whichever of these vectors the runs climb or descend most steadily.
        """
        states = self.members.heads
        sample = states[:: 1 + len(states) // SAMPLE]
        places, outcomes = spread(self.mdp.first_outcome, policy[sample])
        here, there = sample[places], self.mdp.successors[outcomes]
        weights = self.mdp.probabilities[outcomes] * (self.components[here] == self.components[there])
        climbs = [(weights * np.sign(height[there] - height[here])).sum() for height in heights]
        steadiest = int(np.argmax(np.abs(climbs)))
        keys = heights[steadiest][states]
        (order,) = together(self.mdp, lambda: states[_ranking(keys if climbs[steadiest] < 0 else -keys)])
        return self._by_component(order) if len(self.members.first) > 2 else order

    def _by_component(self, states: Indices) -> Indices:
        return states[_sorted_positions(self.components[states].astype(np.int64))]


def _ranking(keys: Floats) -> Indices:
    """A stable argsort, but for the last few bits of each key."""
    bits = keys.view(np.int64)
    rising = np.where(bits < 0, bits ^ np.int64(2**63 - 1), bits)
    return _sorted_positions(rising >> len(keys).bit_length())


def _sorted_positions(keys: "np.ndarray") -> Indices:
    """Sorting numbers with their positions in the low bits is several times faster than a stable argsort."""
    width = len(keys).bit_length()
    keys <<= width
    keys |= np.arange(len(keys))
    keys.sort()
    return (keys & ((1 << width) - 1)).astype(np.int32)

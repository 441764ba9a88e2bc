"""The bisimulation quotient of a model that is too large to list. Each block is a formula."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from mdplang.abstraction import minimize
from mdplang.engines.quotients import MinimisingEngine
from mdplang.mdp.states import StateTable
from mdplang.symbolic.decisions import DecisionDiagram


class SymbolicQuotient:
    def __init__(self, engine: MinimisingEngine, within: float) -> None:
        """The engine's blocks also respect what a running policy needs, so some may still merge."""
        problem, self._observation = engine.problem, engine.observation
        merged = minimize(problem.mdp, problem.atom_labels, within)
        self.mdp, self.exact = merged.mdp, merged.exact
        firsts = np.unique(merged.block_of_state, return_index=True)[1]
        self.representatives = StateTable(problem.states.variables, problem.states.rows[firsts])
        self._blocks = engine.partition.blocks.looked_up(np.append(0, merged.block_of_state + 1))

    def formula(self, block: int) -> str | None:
        """It holds in just those reachable states that are in the block. None if it cannot be written briefly."""
        return self._diagram.formula(block + 1)

    @cached_property
    def sizes(self) -> Sequence[int] | None:
        """The states of each block, if they could be counted."""
        if self._observation.state_count is None:
            return None
        encoding = self._observation.model.encoding
        counts = (self._blocks * self._observation.space.whole).frozen.counts(sorted(encoding.levels(encoding.slots)))
        return [counts[block + 1] for block in range(self.mdp.state_count)]

    @cached_property
    def _diagram(self) -> DecisionDiagram:
        encoding = self._observation.model.encoding
        return DecisionDiagram(self._observation.model.program, encoding.classifier(self._blocks.frozen))

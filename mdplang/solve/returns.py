"""Ending the run when it returns to a reference state, and charging each step the gain, gives a shortest path problem
with the same relative values (Bertsekas, 1998). A pass of that solver looks much further ahead than a greedy step.
"""

from dataclasses import replace
from itertools import islice

import numpy as np

from mdplang import work
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.solve import gauss_seidel
from mdplang.solve.iteration import STEP_WORK, Iteration

_MUCH = 20  # divides the residual by this


class UntilReturn:
    def __init__(self, mdp: Mdp) -> None:
        self.mdp = mdp
        self._last: tuple[Indices, Iteration] | None = None

    def swept(
        self, references: Indices, charges: Floats | float, values: Floats | None, target: float, most_passes: int
    ) -> tuple[Floats, bool]:
        """The values once passes have achieved much, and whether they did. From no values, they must reach the target.

        A loop may pay more than it is charged, so nothing here waits for convergence.
        """
        mdp = self.mdp
        going = ~np.isin(mdp.owners, references)
        if self._last is None or not np.array_equal(self._last[0], references):
            self._last = references, Iteration(replace(mdp, costs={}).restrict(going))
        iteration = self._last[1].paying((mdp.rewards - charges)[going])
        if values is None:
            passes = iteration.first_sweeps(np.zeros(mdp.state_count), target)
        else:
            depths = iteration.structure.depths.astype(float)
            passes = gauss_seidel.passes(iteration.mdp, iteration.structure, values, target, None, depths)
        enough, least, setbacks = max(next(passes).residual / _MUCH * (values is not None), target), np.inf, 0
        for step in islice(passes, most_passes):
            work.spend(step.work + STEP_WORK)
            least, setbacks = min(least, step.residual), setbacks + (step.residual > least / 2)
            if step.residual <= enough or setbacks == 2:
                break
        return step.values, step.residual <= enough

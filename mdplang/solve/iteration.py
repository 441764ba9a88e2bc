"""Brings values close to the Bellman equation's solution. Nothing here is trusted: the checker has the last word.

Sweeps always get there in the end. Once they slow down, policy iteration takes turns with them, on values of its own
and for an equal share of the work, so it can do no worse than double the time.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from mdplang import progress, work
from mdplang.mdp import Floats, Mdp, fill
from mdplang.mdp.threads import together
from mdplang.solve import bellman, gauss_seidel, modified_policy_iteration, policy_iteration
from mdplang.solve.ordering import dijkstra_order
from mdplang.solve.stopping import Iterate
from mdplang.solve.structure import Structure

MOST_SWEEPS = 100_000  # or as much other work, after which the values are left as they are
MOST_ORDERED_SUCCESSORS = 24  # of a state, on average: the ordering reads its outcomes once for each
STEP_RESIDUAL = 0.15
BANDED_HEAD_START = 2_000  # sweeps of credit for policy iteration, where each of its steps costs only a few
STEP_WORK = 150_000  # of the interpreter, whatever the size of the model


class Iteration:
    """For a model with a discount, or one in which every state can end and every loop costs something."""

    def __init__(self, mdp: Mdp, like: Iteration | None = None, steps_guess: Floats | None = None) -> None:
        self.mdp, self.steps_guess = mdp, steps_guess
        self.structure: Structure = like.structure if like else Structure(mdp)
        self._origin: Iteration | None = like

    def paying(self, rewards: Floats) -> Iteration:
        """The same transitions with other rewards."""
        return Iteration(replace(self.mdp, rewards=rewards), like=self)

    @cached_property
    def steps(self) -> Floats:
        """For a Markov chain: its expected number of steps, roughly."""
        if self._origin:
            return self._origin.steps
        counting = self.paying(np.full(self.mdp.choice_count, -1.0))
        start = np.where(self.mdp.terminal, 0.0, 0.0 if self.steps_guess is None else -self.steps_guess)
        self.steps_guess = -counting.converge(start, STEP_RESIDUAL, warm=self.steps_guess is not None)
        return self.steps_guess

    def converge(self, start: Floats, residual: float, warm: bool = True) -> Floats:
        """`start` holds the values of terminal states and, if `warm`, a guess at the others."""
        best, first, done = Iterate(start, np.inf, 0), None, 0.0
        with progress.task("Solving", 1.0) as report:
            for step in self._steps(start, residual, warm):
                first, done = first or step.residual, done + step.work
                work.spend(step.work + STEP_WORK)
                if step.residual <= best.residual:
                    best = step
                if best.residual <= residual or done > MOST_SWEEPS * (len(self.mdp.successors) + 1000):
                    break
                if residual > 0 and best.residual < first < np.inf:
                    report(float(np.log(first / best.residual) / np.log(first / residual)))
        return best.values

    def _steps(self, start: Floats, target: float, warm: bool) -> Iterator[Iterate]:
        mdp, structure = self.mdp, self.structure
        if np.count_nonzero(~mdp.terminal) <= fill.LARGEST_DENSE:
            policy = bellman.towards(mdp, structure.depths) if mdp.discount == 1 and not warm else None
            yield from policy_iteration.steps(mdp, structure, start, target, policy)
            return
        if not mdp.terminal.any():
            yield from modified_policy_iteration.rounds(mdp, start, target)
        if (warm or mdp.is_chain) and structure.is_banded:
            steps = policy_iteration.steps(mdp, structure, start, target)
            yield from islice(steps, BANDED_HEAD_START // 10)
            if next(steps, None) is None:
                return
        yield from self._race(self._sweeps(start, target, warm), target)

    def _sweeps(self, start: Floats, target: float, warm: bool) -> Iterator[Iterate]:
        mdp, structure = self.mdp, self.structure
        if mdp.is_chain and mdp.discount == 1 and mdp.rewards.max() >= 0:
            return gauss_seidel.passes(mdp, structure, start, target, None, self.steps)
        if warm:
            return gauss_seidel.passes(mdp, structure, start, target, None)
        return self.first_sweeps(start, target)

    def first_sweeps(self, start: Floats, target: float) -> Iterator[Iterate]:
        """From the values of the terminal states alone."""
        mdp, structure = self.mdp, self.structure
        if len(structure.predecessors.heads) > MOST_ORDERED_SUCCESSORS * mdp.state_count:
            return gauss_seidel.passes(mdp, structure, start, target, None, structure.depths.astype(float))
        members = structure.members
        first, _ = together(
            mdp, lambda: dijkstra_order(mdp, structure.predecessors, members, start), lambda: structure.tiles
        )
        return gauss_seidel.passes(mdp, structure, first.values, target, first.order)

    def _race(self, passes: Iterator[Iterate], target: float) -> Iterator[Iterate]:
        rival, credit, before, slow, rivals_best = None, 0.0, np.inf, 0, np.inf
        for swept in passes:
            yield swept
            credit += swept.work
            is_slow, was_undone = swept.residual > before / gauss_seidel.GOOD_PASS, swept.residual == before
            slow += is_slow + was_undone
            if is_slow and (slow >= 2 or self.structure.is_banded):
                credit += BANDED_HEAD_START * len(self.mdp.successors) * (rival is None and self.structure.is_banded)
                rival = rival or policy_iteration.steps(self.mdp, self.structure, swept.values, target)
                while credit > 0:
                    step = next(rival, None)
                    if step is None:
                        return
                    credit -= step.work
                    if step.residual < rivals_best / gauss_seidel.GOOD_PASS:  # which has earned it another turn
                        credit, rivals_best = max(credit, swept.work), step.residual
                    yield step
            before = swept.residual

"""Policy iteration, as Newton's method: solve for the correction that cancels the advantages of the greedy policy.

Each step starts from freshly computed advantages, so it also repairs what the last one's rounding and haste left.
"""

from collections.abc import Generator, Iterator

import numpy as np

from mdplang.mdp import Floats, Indices, Mdp, fill, graph
from mdplang.solve import bellman
from mdplang.solve.linear import Solver, System
from mdplang.solve.stopping import Iterate
from mdplang.solve.structure import Structure


def steps(
    mdp: Mdp, structure: Structure, values: Floats, target: float, policy: Indices | None = None
) -> Iterator[Iterate]:
    """Begins with this policy, or else the greedy one. Stops once rounding is all that is left to improve."""
    solver, same, residual = _Corrections(mdp, structure), False, np.inf
    while True:
        ahead = bellman.look_ahead(mdp, values, until_moved=True)
        step = Iterate(values, ahead.residual, 10 * len(mdp.successors))
        yield step
        if solver.policy is not None or policy is None:
            policy = _improved(mdp, structure, policy, ahead, target / 4 + bellman.NOISE / 4 * np.abs(values))
        stalled = same and solver.is_direct and ahead.residual > 0.7 * residual
        same, residual = solver.has(policy), ahead.residual
        if same and stalled:
            return
        # The rounding of large values would swamp the corrections that small ones still need.
        errors = bellman.taken(ahead.advantages, policy)
        errors[np.abs(errors) <= bellman.NOISE / 8 * np.abs(values)] = 0.0
        values = values + (yield from solver.find(policy, errors, step))
        if not np.isfinite(values).all():
            return


def _improved(mdp: Mdp, structure: Structure, old: Indices | None, ahead: bellman.Lookahead, margin: Floats) -> Indices:
    """The greedy policy where it is plainly better, as long as it ends."""
    new = ahead.policy
    if old is not None:
        new = np.where(bellman.taken(ahead.advantages, new) > bellman.taken(ahead.advantages, old) + margin, new, old)
    if mdp.discount < 1 or mdp.is_chain:
        return new
    trapped = graph.steps_to(mdp, mdp.terminal, mdp.taken_by(new)) < 0
    if not trapped.any():
        return new
    return np.where(trapped, bellman.towards(mdp, structure.depths) if old is None else old, new)


class _Corrections(Solver):
    """It keeps the system of the last policy, and so any factors."""

    def __init__(self, mdp: Mdp, structure: Structure) -> None:
        self.mdp, self.structure = mdp, structure
        self.policy: Indices | None = None
        self._states: Indices = np.flatnonzero(~mdp.terminal).astype(np.int32)
        super().__init__(len(self._states) <= fill.LARGEST_DENSE or structure.is_banded)

    def has(self, policy: Indices) -> bool:
        return self.policy is not None and np.array_equal(policy, self.policy)

    def find(self, policy: Indices, advantages: Floats, step: Iterate) -> Generator[Iterate, None, Floats]:
        """Meanwhile it repeats `step` with the work that it does, or is about to."""
        if not self.is_direct:
            self._states = self.structure.upstream(policy, step.values)
        if not self.is_direct or not self.has(policy):
            self.policy, self._system = policy, System.of(self.mdp, self._states, policy[self._states])
        correction = np.zeros(len(advantages))
        attempt = self.attempt(self._system, advantages[self._states])
        while True:
            try:
                yield step._replace(work=next(attempt))
            except StopIteration as done:
                correction[self._states] = done.value
                return correction

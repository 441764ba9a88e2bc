"""Walks that find where a run spends its time. A return to such a state is soon, and so well conditioned."""

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Indices, Mdp
from mdplang.mdp.layout import Rows

LONGEST_WALK = 200_000


def walk(mdp: Mdp, policy: Indices, groups: Indices, starts: Indices, longest: int = LONGEST_WALK) -> Indices:
    """The visits to each state in the second half of a walk, from the start in each closed group."""
    visits = np.zeros(mdp.state_count, np.int32)
    _walk(mdp.rows, policy, np.minimum(8 * np.bincount(groups + 1)[1:] - 6, longest), starts, visits)
    return visits


def often_visited(chain: Mdp, groups: Indices, starts: Indices) -> Indices:
    """A state of each. A start that is visited nearly as often as any is kept."""
    visits, found = walk(chain, chain.first_choice, groups, starts), starts.copy()
    visited = np.flatnonzero(visits)
    visited = visited[np.argsort(visits[visited], kind="stable")]
    found[groups[visited]] = visited  # of repeated groups, the last assignment stands
    return np.where(4 * visits[starts] >= visits[found], starts, found)


@kernel
def _walk(rows: Rows, policy: Indices, lengths: Indices, starts: Indices, visits: Indices) -> None:
    _, first_outcome, successors, probabilities, _, _ = rows
    seed = np.int64(1)
    for number in range(len(starts)):
        state = np.int64(starts[number])
        for step in range(lengths[number]):
            seed = seed * 48271 % 2147483647  # Lehmer's generator
            left, outcome = seed / 2147483647, np.int64(first_outcome[policy[state]])
            while left > probabilities[outcome] and outcome + 1 < first_outcome[policy[state] + 1]:
                left -= probabilities[outcome]
                outcome += 1
            state = np.int64(successors[outcome])
            visits[state] += 2 * step >= lengths[number]

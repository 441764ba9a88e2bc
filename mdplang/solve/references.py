"""A state of each recurrent class that a run often returns to, so that one return is well conditioned."""

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Indices, Mdp
from mdplang.mdp.layout import Rows

LONGEST_WALK = 200_000


def often_visited(chain: Mdp, classes: Indices, starts: Indices) -> Indices:
    """By a walk from the start in each closed class. A start that is visited nearly as often as any is kept."""
    lengths = np.minimum(8 * np.bincount(classes + 1)[1:] - 8, LONGEST_WALK)
    found, visits = starts.copy(), np.zeros(chain.state_count, np.int32)
    _walk(chain.rows, lengths, visits, found)
    return np.where(4 * visits[starts] >= visits[found], starts, found)


@kernel
def _walk(rows: Rows, lengths: Indices, visits: Indices, states: Indices) -> None:
    """From each state, to the one that a run of the chain visits most in its second half."""
    first_choice, first_outcome, successors, probabilities, _, _ = rows
    seed = np.int64(1)
    for number in range(len(states)):
        state = np.int64(states[number])
        for step in range(lengths[number]):
            seed = seed * 48271 % 2147483647  # Lehmer's generator
            left, outcome = seed / 2147483647, np.int64(first_outcome[first_choice[state]])
            while left > probabilities[outcome] and outcome + 1 < first_outcome[first_choice[state] + 1]:
                left -= probabilities[outcome]
                outcome += 1
            state = np.int64(successors[outcome])
            if 2 * step >= lengths[number]:
                visits[state] += 1
                if visits[state] > visits[states[number]]:
                    states[number] = state

"""Choices that repeat an earlier one of their state exactly, as a move into a wall repeats `stay`.

Dropping them changes no value. Where several things move at once, they are most of the model.
"""

from weakref import WeakKeyDictionary

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp.layout import Bools, Indices, Mdp, Rows
from mdplang.mdp.threads import over_states

FEWEST_CHOICES = 8  # for each state, on average, up to which a search would seldom pay
_LEAST_SAVED = 1 / 3  # of the choices, since the rest are copied
_SAMPLE = 12  # states
_REMEMBERED = 1 << 12

_known: WeakKeyDictionary[Mdp, Mdp | None] = WeakKeyDictionary()


def without_repeats(mdp: Mdp) -> Mdp:
    """The same states. Some repeats may stay, or all of them if they are few."""
    if mdp.choice_count <= FEWEST_CHOICES * np.count_nonzero(~mdp.terminal):
        return mdp
    if mdp not in _known:
        _known[mdp] = _reduced(mdp)
    return _known[mdp] or mdp


def _reduced(mdp: Mdp) -> Mdp | None:
    """A few states tell whether the search will pay."""
    firsts, acting = np.empty(mdp.choice_count, np.int32), np.flatnonzero(~mdp.terminal)

    def search(begin: int, end: int) -> Indices:
        _find_firsts(mdp.rows, np.full(_REMEMBERED, -1, np.int32), firsts, begin, end)
        return firsts[mdp.first_choice[begin] : mdp.first_choice[end]]

    sampled = [search(state, state + 1) for state in acting[:: 1 + len(acting) // _SAMPLE].tolist()]
    if (np.concatenate(sampled) >= 0).mean() < _LEAST_SAVED / 2:
        return None
    over_states(mdp, search)
    kept: Bools = firsts < 0
    for amounts in mdp.costs.values():
        kept |= amounts != amounts[firsts]
    return mdp.restrict(kept) if kept.mean() <= 1 - _LEAST_SAVED else None


@kernel
def _find_firsts(rows: Rows, latest: Indices, firsts: Indices, begin: int, end: int) -> None:
    """For each choice, an earlier one with the same outcomes and reward, or -1. `latest` is a direct-mapped cache."""
    first_choice, first_outcome, successors, probabilities, rewards, _ = rows
    for state in range(begin, end):
        for choice in range(first_choice[state], first_choice[state + 1]):
            own, key = np.int64(first_outcome[choice]), np.int64(61 * min(abs(rewards[choice]), 1e9))
            width = first_outcome[choice + 1] - own
            for offset in range(width):
                mark = successors[own + offset] + np.int64(997 * probabilities[own + offset])
                key = (31 * key + mark) & (_REMEMBERED - 1)
            other = latest[key]
            same = other >= np.int64(first_choice[state]) and rewards[other] == rewards[choice]
            same = same and np.int64(first_outcome[other + 1]) - first_outcome[other] == width
            for offset in range(width if same else 0):
                theirs = first_outcome[other] + offset
                same &= successors[theirs] == successors[own + offset]
                same &= probabilities[theirs] == probabilities[own + offset]
            firsts[choice] = other if same else -1
            if not same:
                latest[key] = choice

"""Choices that repeat each other.

One that repeats an earlier one of its state exactly, as a move into a wall repeats `stay`, can be dropped. Where
several things move at once, those are most of the model. In stock and queue models, choices of different states share
their outcomes, as orders up to one level do, and each such row need be read only once.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp.layout import Bools, Indices, Mdp, Rows, offsets
from mdplang.mdp.threads import over_states

FEWEST_CHOICES = 8  # for each state, on average, up to which a search would seldom pay
_LEAST_SAVED = 1 / 3  # of the choices, since the rest are copied
_SAMPLE = 12  # states
_PATIENCE = 10_000  # choices, of which some two must agree
_PROBES = 4  # outcomes
_REMEMBERED = 1 << 12

_known: WeakKeyDictionary[Mdp, Mdp | None] = WeakKeyDictionary()
_halves: WeakKeyDictionary[Mdp, tuple[Mdp, Rows] | None] = WeakKeyDictionary()


def without_repeats(mdp: Mdp) -> Mdp:
    """The same states. Some repeats may stay, or all of them if they are few."""
    if mdp.choice_count <= FEWEST_CHOICES * np.count_nonzero(~mdp.terminal):
        return mdp
    if mdp not in _known:
        _known[mdp] = _reduced(mdp)
    return _known[mdp] or mdp


def halves(mdp: Mdp) -> tuple[Mdp, Rows]:
    """The step split at its post-decision states, or else the model itself and no rows.

    In the first model each choice leads to the number of its outcomes, and the second has one row for each number.
    """
    if mdp not in _halves:
        _halves[mdp] = _split(mdp)
    return _halves[mdp] or (mdp, mdp.rows._replace(first_outcome=mdp.rows.first_outcome[:1]))


def _split(mdp: Mdp) -> tuple[Mdp, Rows] | None:
    if len(mdp.successors) < 8 * mdp.choice_count or mdp.choice_count < 3 * mdp.state_count:
        return None
    examples, table = np.empty(mdp.choice_count, np.int32), np.full(4 << mdp.state_count.bit_length(), -1, np.int32)
    if not _find_examples(mdp.rows, table, examples) or not all(over_states(mdp, _are_alike, mdp.rows, examples)):
        return None
    is_example = examples == np.arange(mdp.choice_count)
    shared, numbers = replace(mdp, costs={}).restrict(is_example), offsets(is_example)[examples]
    one_each = np.arange(mdp.choice_count + 1, dtype=np.int32)
    _, first_outcome, successors, probabilities, _, _ = shared.rows
    rows = mdp.rows._replace(first_outcome=first_outcome, successors=successors, probabilities=probabilities)
    return replace(mdp, first_outcome=one_each, successors=numbers, probabilities=np.ones(len(numbers))), rows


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
def _find_examples(rows: Rows, table: Indices, examples: Indices) -> bool:
    """For each choice, the first that agrees with it at a few outcomes. False if those outnumber the states."""
    first_choice, first_outcome, successors, probabilities, _, _ = rows
    found = 0
    for choice in range(len(examples)):
        begin, width = np.int64(first_outcome[choice]), np.int64(first_outcome[choice + 1] - first_outcome[choice])
        key = width
        for part in range(_PROBES):
            at = begin + part * (width - 1) // (_PROBES - 1)
            key = (8191 * key + successors[at] + np.int64(1e9 * probabilities[at])) % 2147483647
        while True:
            other = table[key & (len(table) - 1)]
            if other < 0:
                table[key & (len(table) - 1)] = examples[choice] = choice
                found += 1
                break
            theirs = np.int64(first_outcome[other])
            same = first_outcome[other + 1] - theirs == width
            for part in range(_PROBES if same else 0):
                at = part * (width - 1) // (_PROBES - 1)
                same &= successors[theirs + at] == successors[begin + at]
                same &= probabilities[theirs + at] == probabilities[begin + at]
            if same:
                examples[choice] = other
                break
            key += 1
        if found >= len(first_choice) or found == choice + 1 == _PATIENCE:
            return False
    return True


@kernel
def _are_alike(rows: Rows, examples: Indices, begin: int, end: int) -> bool:
    first_choice, first_outcome, successors, probabilities, _, _ = rows
    same = True
    for choice in range(first_choice[begin], first_choice[end]):
        own, theirs = np.uint64(first_outcome[choice]), np.uint64(first_outcome[examples[choice]])
        for at in range(np.uint64(first_outcome[choice + 1]) - own):
            same &= (successors[own + at] == successors[theirs + at]) & (
                probabilities[own + at] == probabilities[theirs + at]
            )
    return same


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

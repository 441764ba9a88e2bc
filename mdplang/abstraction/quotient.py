"""The small model whose states are the blocks of a partition, and the way back to the full one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mdplang.mdp import Floats, Indices, Label, Mdp
from mdplang.mdp.layout import find_sorted, offsets


@dataclass(frozen=True, eq=False)
class Quotient:
    """Blocks are numbered in the order of their first states, and take their action names from those."""

    mdp: Mdp
    labels: tuple[Label, ...]
    block_of_state: Indices
    small_choice: Indices  # (full choices,) the choice of `mdp` that stands for each
    owners: Indices  # (full choices,) the full model's state of each
    exact: bool
    loss_bound: float | None = None  # the most that the lifted optimal policy loses in any state, requirements aside

    def lift_values(self, block_values: Floats) -> Floats:
        return block_values[self.block_of_state]

    def lift_choices(self, states: Indices, small_choices: Indices) -> Indices:
        """The choice in each state that stands for that choice of its block. No choice (-1) stays none."""
        keys, choices = self._choices_by_key
        found = find_sorted(keys, self._key(states, small_choices))
        return np.append(choices, -1)[np.where(small_choices >= 0, found, -1)].astype(np.int32)

    def lift_policy(self, small_policy: Indices) -> Indices:
        states = np.arange(len(self.block_of_state), dtype=np.int32)
        return self.lift_choices(states, small_policy[self.block_of_state])

    def classes(self) -> list[Indices]:
        """The states of each block."""
        states = np.argsort(self.block_of_state, kind="stable").astype(np.int32)
        return np.split(states, np.cumsum(np.bincount(self.block_of_state))[:-1])

    def then(self, further: "Quotient") -> "Quotient":
        """This reduction followed by one of its small model."""
        return replace(
            further,
            block_of_state=further.block_of_state[self.block_of_state],
            small_choice=further.small_choice[self.small_choice],
            owners=self.owners,
            exact=self.exact and further.exact,
            loss_bound=further.loss_bound if self.exact else None,
        )

    @cached_property
    def _choices_by_key(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        return np.unique(self._key(self.owners, self.small_choice), return_index=True)

    def _key(self, states: Indices, small_choices: Indices) -> NDArray[np.int64]:
        return states.astype(np.int64) * self.mdp.choice_count + small_choices


def average(mdp: Mdp, block_of_state: Indices, labels: Sequence[Label] = ()) -> Quotient:
    """Average P and R over each block, first splitting blocks whose members differ in their actions or in a label."""
    kinds = number_rows([mdp.actions, *(label.in_step for label in labels if label.in_step is not None)])
    blocks = number_rows([block_of_state, fingerprint_sets(mdp, kinds), *(label.at_rest for label in labels)])
    return merge(mdp, labels, blocks, mdp.actions, exact=False)


def merge(mdp: Mdp, labels: Sequence[Label], blocks: Indices, kinds: Indices, *, exact: bool) -> Quotient:
    """One state for each block, and one choice for each kind of choice in it. Members must offer the same kinds."""
    from scipy.sparse import csr_array

    blocks, first_states = number_in_order(blocks)
    small_choice, first_choices = number_in_order(_pair_up(blocks[mdp.owners], kinds))
    # In an exact quotient one member stands for all, which adds no rounding.
    members = first_choices if exact else np.arange(mdp.choice_count, dtype=np.int32)
    shape = (len(first_choices), mdp.choice_count)
    gather = csr_array((np.ones(len(members)), (small_choice[members], members)), shape=shape)
    sizes = np.diff(gather.indptr)
    into_blocks = (mdp.probabilities, blocks[mdp.successors], mdp.first_outcome)
    rows = gather @ csr_array(into_blocks, shape=(mdp.choice_count, len(first_states)))
    small = replace(
        mdp,
        first_choice=offsets(np.bincount(blocks[mdp.owners[first_choices]], minlength=len(first_states))),
        first_outcome=rows.indptr.astype(np.int32),
        successors=rows.indices.astype(np.int32),
        probabilities=rows.data / np.repeat(sizes, np.diff(rows.indptr)),
        rewards=gather @ mdp.rewards / sizes,
        actions=mdp.actions[first_choices],
        start=np.bincount(blocks, mdp.start).astype(float),
        costs={account: gather @ amounts / sizes for account, amounts in mdp.costs.items()},
    )
    small_labels = tuple(
        Label(label.at_rest[first_states], None if label.in_step is None else label.in_step[first_choices])
        for label in labels
    )
    return Quotient(small, small_labels, blocks, small_choice, mdp.owners, exact, 0.0 if exact else None)


def number_in_order(keys: NDArray[np.generic]) -> tuple[Indices, Indices]:
    """Number the distinct keys as they first appear. Also gives where each first appears."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(firsts)
    rank = np.empty(len(order), np.int32)
    rank[order] = np.arange(len(order))
    return rank[numbers], firsts[order].astype(np.int32)


def number_rows(columns: Iterable[NDArray[np.generic]]) -> Indices:
    """Equal numbers for positions that are equal in every column."""
    first, *others = columns
    numbers = np.unique(first, return_inverse=True)[1]
    for column in others:
        if len(column) and (column != column[0]).any():
            numbers = np.unique(_pair_up(numbers, np.unique(column, return_inverse=True)[1]), return_inverse=True)[1]
    return numbers.astype(np.int32)


def _pair_up(first: NDArray[np.integer], second: NDArray[np.integer]) -> NDArray[np.int64]:
    return first.astype(np.int64) * (int(second.max(initial=0)) + 1) + second


def fingerprint_sets(mdp: Mdp, kinds: Indices) -> NDArray[np.uint64]:
    """A sum of random 64-bit words, one for each kind of choice that a state offers."""
    words = np.random.default_rng(0).integers(0, 2**64, kinds.max(initial=0) + 1, np.uint64)
    running = np.zeros(mdp.choice_count + 1, np.uint64)
    np.cumsum(words[kinds], out=running[1:])
    return np.diff(running[mdp.first_choice])

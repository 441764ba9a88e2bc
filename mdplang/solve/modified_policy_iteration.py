"""Modified policy iteration, for a model that soon forgets where it started.

There the error quickly becomes the same in every state, and then shrinks only by the discount. But the least and the
greatest advantage bracket that common error (MacQueen, 1966), so it can be removed in one move. With no
discount they bracket the gain.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mdplang.interval import Accuracy
from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.digraph import unsigned
from mdplang.mdp.layout import offsets
from mdplang.mdp.repeats import halves
from mdplang.mdp.threads import over_rows
from mdplang.solve import bellman
from mdplang.solve.stopping import Iterate
from mdplang.solve.tiles import Index

MOST_PRODUCTS = 40  # in which the span must fall to a tenth
MOST_ROUNDS = 30
MOST_SLOW_ROUNDS = 3
MOVING = 0.85  # of a step

_Outcomes = tuple[Indices, Indices, Floats]  # where each row begins, and their successors and probabilities


class Round(NamedTuple):
    values: Floats
    policy: Indices
    advantages: Floats  # of its choices
    work: int


def rounds(mdp: Mdp, values: Floats, target: float) -> Iterator[Iterate]:
    """For a discounted model without terminal states. Gives up as soon as it proves to mix slowly."""
    greedy = _Greedy(mdp)
    for _ in range(MOST_ROUNDS):
        step = greedy.improve(values)
        yield Iterate(values, float(np.abs(step.advantages).max()), step.work)
        values, advantages, is_quick = greedy.follow(step, target, MOST_PRODUCTS, 1.0)
        if not is_quick:
            return
        values += advantages + (advantages.min() + advantages.max()) / 2 * mdp.discount / (1 - mdp.discount)


def relative_rounds(mdp: Mdp, values: Floats, accuracy: Accuracy) -> Iterator[Round]:
    """For a model with no discount either. It stays put a part of each step, so that no period lasts."""
    greedy, slow, most = _Greedy(mdp), 0, 0.0
    products = min(3 * mdp.choice_count // mdp.state_count + 8, MOST_PRODUCTS)
    for _ in range(MOST_ROUNDS):
        yield (step := greedy.improve(values))
        if slow == MOST_SLOW_ROUNDS:
            return
        target = accuracy.allowance(float(step.advantages.mean())) / 2
        values, _, is_quick = greedy.follow(step, target, products, MOVING)
        span = float(np.ptp(step.advantages))
        values, slow, most = values - values[0], slow + (not is_quick or span > most > 0), max(most, span)


class _Greedy:
    """It reads each distinct row of outcomes once, and keeps the greedy policy's side by side, which is much faster."""

    def __init__(self, mdp: Mdp) -> None:
        self.mdp, (decisions, shared) = mdp, halves(mdp)
        self._row_of_choice = None if decisions is mdp else decisions.successors
        self._rows: _Outcomes = (mdp.rows if decisions is mdp else shared)[1:4]
        self._widths = np.diff(self._rows[0])
        self._room = np.empty_like(self._rows[1]), np.empty_like(self._rows[2])  # unwritten pages cost nothing
        self._policy: Indices | None = None
        self._work = 0

    def improve(self, values: Floats) -> Round:
        mdp, worths = self.mdp, self.mdp.rewards
        if values.any():
            later = _expectations(self._rows, mdp.discount * values)
            worths = worths + (later if self._row_of_choice is None else later.take(self._row_of_choice))
        policy = bellman.best_choices(mdp, worths)
        return Round(values, policy, worths.take(policy) - values, self._work + len(self._rows[1]))

    def follow(self, step: Round, target: float, most: int, moving: float) -> tuple[Floats, Floats, bool]:
        """The values and the advantages after some steps of its policy, and whether their span fell quickly."""
        values, policy, advantages, _ = step
        span = float(np.ptp(advantages))
        # While the policy is still changing, its exact values are of little use.
        changed = 1.0 if self._policy is None else float(np.mean(policy != self._policy))
        enough = max(span * min(changed / 5, 0.05), target)
        if changed:
            self._own, self._own_of_state = self._gathered(policy)
        values, self._policy, self._work = values.copy(), policy, 0
        for _ in range(most):
            if advantages.max() - advantages.min() <= enough:
                break
            values += moving * advantages
            later = _expectations(self._own, moving * self.mdp.discount * advantages)
            later = later if self._own_of_state is None else later.take(self._own_of_state)
            advantages = later if moving == 1 else later + (1 - moving) * advantages
            self._work += int(self._own[0][-1])
        return values, advantages, bool(np.ptp(advantages) <= max(span / 10, enough))

    def _gathered(self, policy: Indices) -> tuple[_Outcomes, Indices | None]:
        """The rows that it uses, and that of each state unless they are in the states' order."""
        rows, of_state = policy, None
        if self._row_of_choice is not None:
            taken, is_used = self._row_of_choice.take(policy), np.zeros(len(self._widths), np.bool_)
            is_used[taken] = True
            rows, of_state = np.flatnonzero(is_used).astype(np.int32), offsets(is_used).take(taken)
        own = (unsigned(offsets(self._widths.take(rows))), *self._room)
        over_rows(own[0], _gather, self._rows, unsigned(rows), own)
        return own, of_state


def _expectations(rows: _Outcomes, values: Floats) -> Floats:
    found = np.empty(len(rows[0]) - 1)
    over_rows(rows[0], _expect_each, rows, values, found)
    return found


@kernel
def _gather(given: _Outcomes, rows: Indices, own: _Outcomes, begin: int, end: int) -> None:
    (first_outcome, successors, probabilities), (first, own_successors, own_probabilities) = given, own
    for row in range(begin, end):
        source, target = Index(first_outcome[rows[row]]), Index(first[row])
        for entry in range(Index(first[row + 1] - first[row])):
            own_successors[target + Index(entry)] = successors[source + Index(entry)]
            own_probabilities[target + Index(entry)] = probabilities[source + Index(entry)]


@kernel
def _expect_each(rows: _Outcomes, values: Floats, found: Floats, begin: int, end: int) -> None:
    """In two sums at once, since each addition would otherwise wait for the one before. With four, LLVM does worse."""
    first_outcome, successors, probabilities = rows
    at = Index(first_outcome[begin])
    for row in range(begin, end):
        last, even, odd = Index(first_outcome[Index(row + 1)]), 0.0, 0.0
        while at + Index(2) <= last:
            even += probabilities[at] * values[successors[at]]
            odd += probabilities[at + Index(1)] * values[successors[at + Index(1)]]
            at += Index(2)
        if at < last:
            even += probabilities[at] * values[successors[at]]
            at += Index(1)
        found[Index(row)] = even + odd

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
from mdplang.mdp.layout import Rows, offsets
from mdplang.mdp.threads import over_states
from mdplang.solve.stopping import Iterate
from mdplang.solve.tiles import Index

MOST_PRODUCTS = 40  # in which the span must fall to a tenth
MOST_ROUNDS = 30
MOST_SLOW_ROUNDS = 3
MOVING = 0.85  # of a step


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
    """The greedy policy's rows side by side, which reads much faster. Pages that stay unwritten cost nothing."""

    def __init__(self, mdp: Mdp) -> None:
        self.mdp, self._widths = mdp, np.diff(mdp.first_outcome)
        self._moves = np.empty(len(mdp.successors), np.uint32), np.empty(len(mdp.successors))
        self._policy: Indices | None = None
        self._work = 0

    def improve(self, values: Floats) -> Round:
        mdp = self.mdp
        policy, advantages = np.empty(mdp.state_count, np.uint32), np.empty(mdp.state_count)
        over_states(mdp, _improve, mdp.rows, values, policy, advantages)
        return Round(values, policy.view(np.int32), advantages, self._work + len(mdp.successors))

    def follow(self, step: Round, target: float, most: int, moving: float) -> tuple[Floats, Floats, bool]:
        """The values and the advantages after some steps of its policy, and whether their span fell quickly."""
        mdp, (values, policy, advantages, _) = self.mdp, step
        span = float(np.ptp(advantages))
        # While the policy is still changing, its exact values are of little use.
        changed = 1.0 if self._policy is None else float(np.mean(policy != self._policy))
        enough = max(span * min(changed / 5, 0.05), target)
        first = unsigned(offsets(self._widths[policy]))
        share = first[-1] / len(mdp.successors)
        if changed:
            over_states(mdp, _gather, mdp.rows, unsigned(policy), first, *self._moves, share=share)
        values, self._policy, self._work = values.copy(), policy, 0
        for _ in range(most):
            if np.ptp(advantages) <= enough:
                break
            earlier, advantages = advantages, np.empty(mdp.state_count)
            given = (first, *self._moves, float(mdp.discount), moving, earlier, values, advantages)
            over_states(mdp, _follow, *given, share=share)
            self._work += int(first[-1])
        return values, advantages, bool(np.ptp(advantages) <= max(span / 10, enough))


@kernel
def _improve(
    rows: Rows,
    values: Floats,
    policy: Indices,
    advantages: Floats,
    begin: int,
    end: int,
) -> None:
    first_choice, first_outcome, successors, probabilities, rewards, discount = rows
    for state in range(begin, end):
        best, policy[state] = -np.inf, first_choice[state]
        for choice in range(first_choice[state], first_choice[state + 1]):
            worth = rewards[choice] + discount * _expect(first_outcome, successors, probabilities, values, choice)
            if worth > best:
                best, policy[state] = worth, choice
        advantages[state] = best - values[state]


@kernel
def _gather(
    rows: Rows,
    policy: Indices,
    first: Indices,
    own_successors: Indices,
    own_probabilities: Floats,
    begin: int,
    end: int,
) -> None:
    _, first_outcome, successors, probabilities, _, _ = rows
    for state in range(begin, end):
        source, target = Index(first_outcome[policy[state]]), Index(first[state])
        for entry in range(Index(first[state + 1] - first[state])):
            own_successors[target + Index(entry)] = successors[source + Index(entry)]
            own_probabilities[target + Index(entry)] = probabilities[source + Index(entry)]


@kernel
def _follow(
    first: Indices,
    successors: Indices,
    probabilities: Floats,
    discount: float,
    moving: float,
    earlier: Floats,
    values: Floats,
    advantages: Floats,
    begin: int,
    end: int,
) -> None:
    for state in range(begin, end):
        values[state] += moving * earlier[state]
        onward = discount * _expect(first, successors, probabilities, earlier, state)
        advantages[state] = moving * onward + (1 - moving) * earlier[state]


@kernel
def _expect(first_outcome: Indices, successors: Indices, probabilities: Floats, values: Floats, choice: int) -> float:
    """In four sums at once, since each addition would otherwise wait for the one before."""
    at, end = Index(first_outcome[choice]), Index(first_outcome[Index(choice) + Index(1)])
    first = second = third = fourth = 0.0
    while at + Index(4) <= end:
        first += probabilities[at] * values[successors[at]]
        second += probabilities[at + Index(1)] * values[successors[at + Index(1)]]
        third += probabilities[at + Index(2)] * values[successors[at + Index(2)]]
        fourth += probabilities[at + Index(3)] * values[successors[at + Index(3)]]
        at += Index(4)
    for outcome in range(at, end):
        first += probabilities[outcome] * values[successors[outcome]]
    return (first + second) + (third + fourth)

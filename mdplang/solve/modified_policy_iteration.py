"""Modified policy iteration, for a discounted model that soon forgets where it started.

There the error quickly becomes the same in every state, and then shrinks only by the discount. But the least and the
greatest advantage bracket that common error (MacQueen, 1966), so it can be removed in one move.
"""

from collections.abc import Iterator

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.digraph import unsigned
from mdplang.mdp.layout import Rows, offsets
from mdplang.mdp.threads import over_states
from mdplang.solve.stopping import Iterate
from mdplang.solve.tiles import Index

MOST_PRODUCTS = 40  # in which the span must fall to a tenth
MOST_ROUNDS = 30


def rounds(mdp: Mdp, values: Floats, target: float) -> Iterator[Iterate]:
    """For a model without terminal states. Gives up as soon as it proves to mix slowly."""
    previous, work, widths = None, 0, np.diff(mdp.first_outcome)
    # The policy's rows side by side, which reads much faster. Pages that stay unwritten cost nothing.
    moves = np.empty(len(mdp.successors), np.uint32), np.empty(len(mdp.successors))
    for _ in range(MOST_ROUNDS):
        policy, advantages = np.empty(mdp.state_count, np.uint32), np.empty(mdp.state_count)
        over_states(mdp, _improve, mdp.rows, values, policy, advantages)
        yield Iterate(values, float(np.abs(advantages).max()), work + len(mdp.successors))
        span = float(np.ptp(advantages))
        # While the policy is still changing, its exact values are of little use.
        changed = 1.0 if previous is None else float(np.mean(policy != previous))
        enough = max(span * min(changed / 5, 0.05), target)
        first = unsigned(offsets(widths[policy]))
        share = first[-1] / len(mdp.successors)
        if changed:
            over_states(mdp, _gather, mdp.rows, policy, first, *moves, share=share)
        values, previous, work = values.copy(), policy, 0
        for _ in range(MOST_PRODUCTS):
            if np.ptp(advantages) <= enough:
                break
            values += advantages
            earlier, advantages = advantages, np.empty(mdp.state_count)
            over_states(mdp, _follow, first, *moves, float(mdp.discount), earlier, advantages, share=share)
            work += int(first[-1])
        if np.ptp(advantages) > max(span / 10, enough):
            return
        values += advantages + (advantages.min() + advantages.max()) / 2 * mdp.discount / (1 - mdp.discount)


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
    earlier: Floats,
    advantages: Floats,
    begin: int,
    end: int,
) -> None:
    for state in range(begin, end):
        advantages[state] = discount * _expect(first, successors, probabilities, earlier, state)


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

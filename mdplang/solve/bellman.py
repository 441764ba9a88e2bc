"""One step of lookahead on the model as it is stored."""

from typing import NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import Rows
from mdplang.mdp.threads import over_states

NOISE = 2.0**-50  # a change in a value that is this small beside it may be only rounding


class Lookahead(NamedTuple):
    advantages: Floats  # for each choice: its reward and the discounted value after it, less the value of its state
    policy: Indices  # the first choice of greatest advantage in each state, or -1
    residual: float  # the size of that policy's largest advantage, where rounding cannot explain it


def look_ahead(mdp: Mdp, values: Floats, until_moved: bool = False) -> Lookahead:
    """`until_moved` repeats each choice for as long as it leaves the state as it is. A pure wait then gets -inf."""
    advantages, policy = np.empty(mdp.choice_count), np.full(mdp.state_count, -1, np.int32)
    residuals = over_states(mdp, _look_ahead, mdp.rows, values, until_moved, advantages, policy)
    return Lookahead(advantages, policy, float(max(residuals)))


def advantages(mdp: Mdp, values: Floats) -> Floats:
    return look_ahead(mdp, values).advantages


def best_choices(mdp: Mdp, scores: Floats) -> Indices:
    """The first choice with the highest score in each state, or -1."""
    policy = np.full(mdp.state_count, -1, np.int32)
    _best_choices(mdp.first_choice, scores, policy)
    return policy


def taken(scores: Floats, policy: Indices) -> Floats:
    """The score of each state's choice, or 0."""
    return np.where(policy >= 0, scores[policy], 0.0) if len(scores) else np.zeros(len(policy))


def leaving(mdp: Mdp) -> Floats:
    """The chance that each choice leads to another state."""
    moves = mdp.successors != np.repeat(mdp.owners, np.diff(mdp.first_outcome))
    return np.add.reduceat(mdp.probabilities * moves, mdp.first_outcome[:-1]) if len(moves) else np.zeros(0)


def towards(mdp: Mdp, depths: Indices, kept: Bools | None = None) -> Indices:
    """A policy that gets to depth 0: of the choices that may come closer, the one that does best on average."""
    return descent(mdp, depths, kept)[0]


def descent(mdp: Mdp, depths: Indices, kept: Bools | None = None) -> tuple[Indices, Floats]:
    """That policy, and how much closer it comes on average in each state."""
    policy, progress = np.full(mdp.state_count, -1, np.int32), np.full(mdp.state_count, -np.inf)
    usable = np.ones(mdp.choice_count, np.bool_) if kept is None else kept
    over_states(mdp, _descend, mdp.rows, depths, usable, policy, progress)
    return policy, progress


@kernel
def _descend(
    rows: Rows, depths: Indices, usable: Bools, policy: Indices, progress: Floats, begin: int, end: int
) -> None:
    first_choice, first_outcome, successors, probabilities, _, _ = rows
    for state in range(begin, end):
        best = -np.inf
        for choice in range(first_choice[state], first_choice[state + 1]):
            mean, closer = 0.0, False
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                mean += probabilities[outcome] * depths[successors[outcome]]
                closer |= depths[successors[outcome]] < depths[state]
            score = -mean if closer and usable[choice] else -np.inf
            if score > best or choice == first_choice[state]:
                best, policy[state] = score, choice
        progress[state] = depths[state] + best


@kernel
def _look_ahead(
    rows: Rows,
    values: Floats,
    until_moved: bool,
    advantages: Floats,
    policy: Indices,
    begin: int,
    end: int,
) -> float:
    first_choice, first_outcome, successors, probabilities, rewards, discount = rows
    residual = 0.0
    for state in range(np.uint32(begin), np.uint32(end)):
        value, best, size = values[state], 0.0, 0.0
        for choice in range(first_choice[state], first_choice[state + 1]):
            total = away = rise = spread = 0.0
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                chance, successor = probabilities[outcome], successors[outcome]
                term = chance * (values[successor] - value)
                total += chance
                away += chance * (successor != state)
                rise += term
                spread += abs(term)
            share = (1 - discount) * total + discount * away if until_moved else total
            advantage = ((rewards[choice] - (1 - discount) * value) * total + discount * rise) / share
            advantages[choice] = advantage = advantage if share > 0 else -np.inf
            if choice == first_choice[state] or advantage > best:
                best, size, policy[state] = advantage, abs(value) + spread / max(share, 1e-300), choice
        if not abs(best) <= max(residual, NOISE * size + 1e-300):
            residual = abs(best) if abs(best) < np.inf else np.inf  # which is where NaN goes too
    return residual


@kernel
def _best_choices(first_choice: Indices, scores: Floats, policy: Indices) -> None:
    for state in range(len(policy)):
        best = -np.inf
        for choice in range(first_choice[state], first_choice[state + 1]):
            if scores[choice] > best or choice == first_choice[state]:
                best = scores[choice]
                policy[state] = choice

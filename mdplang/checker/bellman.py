"""Bounds on the values of a stationary problem, proven by the Bellman inequalities.

The advantage of a choice of state s under a vector v is how much one step by it adds to v(s):

    advantage = reward + discount * sum of p(t) * (v(t) - v(s))  -  (1 - discount) * v(s)

Summing advantages along a run shows that, for vectors that equal the final values on terminal states,

- if no advantage is positive under U, then no policy that counts is worth more than U;
- if no advantage of a policy's choices is negative under L, and that policy counts, then it is worth at least L.

Every policy counts under a discount; without one, those that end. (Puterman, Markov Decision Processes, 6.2.2, 7.2.)

Each advantage must clear zero by more than rounding can explain: that of the arithmetic here, and that of the stored
model, whose rewards and probabilities may each be off by STORED_ULPS. Written with differences, the allowance is
small next to the values, and it is exactly zero for a free move among states of equal value.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from mdplang.interval import ULP
from mdplang.kernels import kernel
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.layout import Rows, distinct
from mdplang.mdp.threads import over_states

STORED_ULPS = 32
UNDERFLOW = 1e-300  # more than all the products of one choice can lose by rounding to zero
CANCELLING_ULPS = 512


class Bound(Protocol):
    """A claim about a model: with a policy, that it earns at least the values; without, that none earns more.

    `holds` is worked out by the checker and only once, so a solver can try a claim before it hands it in.
    """

    @property
    def mdp(self) -> Mdp: ...
    @property
    def values(self) -> Floats: ...
    @property
    def policy(self) -> Indices | None: ...
    @property
    def endless(self) -> float: ...
    @property
    def holds(self) -> bool: ...


@dataclass(frozen=True, eq=False)
class BellmanBound:
    """`cancelling` names the choices of loops whose rewards of both signs add up to nothing.

    No rounded arithmetic can tell that from a trace more, so rewards that cancel to within CANCELLING_ULPS are taken
    to cancel exactly.

    In a model that pays nothing, a run that never ends may count too, and be worth `endless`. The values are then level
    in every end component, so it is enough that no run can stay for ever where they are on the wrong side of that.
    """

    mdp: Mdp
    values: Floats
    policy: Indices | None = None
    cancelling: Bools | None = None
    endless: float = -np.inf

    @cached_property
    def holds(self) -> bool:
        mdp, values = self.mdp, self.values
        for array in (values, self.policy):
            if array is not None:
                array.setflags(write=False)
        least, most, is_free = values.min(), values.max(), mdp.discount == 1 and not mdp.rewards.any()
        if not -np.inf < least <= most < np.inf or not (is_free or self.endless == -np.inf):
            return False
        is_level = is_free and least == most  # so that every advantage is 0
        if self.policy is None:
            has_no_advantage = is_level or self._is_upper_bound()
            return has_no_advantage and (least >= self.endless or self._must_reach(values >= self.endless))
        taken = choices_of(mdp, self.policy)
        if taken is None or not (is_level or _worst_advantage(mdp, taken, values, values, -1.0) <= 0):
            return False
        # Where every step costs, some choice of an endless loop would have failed.
        must_end = mdp.discount == 1 and mdp.rewards.max(initial=-1.0) >= 0 and most > self.endless
        return not must_end or self._must_reach(values <= self.endless, taken)

    def _is_upper_bound(self) -> bool:
        mdp, values, cancelling = self.mdp, self.values, self.cancelling
        if cancelling is None or not cancelling.any():
            return _worst_advantage(mdp, np.ones(mdp.choice_count, np.bool_), values, values, 1.0) <= 0
        return _cancels(mdp, values, cancelling) and _worst_advantage(mdp, ~cancelling, values, values, 1.0) <= 0

    def _must_reach(self, states: Bools, kept: Bools | None = None) -> bool:
        """One of these, or an end."""
        return not graph.lingering(self.mdp, states | self.mdp.terminal, kept).any()


def proven_upper(bound: Bound | None, mdp: Mdp, final: Floats, endless: float = -np.inf) -> Floats:
    """What the claim proves about this model, which is infinity if it is false or about another."""
    if bound is not None and bound.policy is None and _applies(bound, mdp, final, endless):
        return bound.values
    return np.where(mdp.terminal, final, np.inf)


def proven_lower(bound: Bound | None, mdp: Mdp, final: Floats, endless: float = -np.inf) -> Floats:
    if bound is not None and bound.policy is not None and _applies(bound, mdp, final, endless):
        return bound.values
    return np.where(mdp.terminal, final, -np.inf)


def greatest_advantages(mdp: Mdp, here: Floats, there: Floats) -> Floats:
    """An upper bound on each choice's advantage, reading its own state in `here` and the others in `there`."""
    found = np.empty(mdp.choice_count)
    over_states(mdp, _scan, mdp.rows, np.ones(mdp.choice_count, np.bool_), here, there, 1.0, found)
    return found


def choices_of(mdp: Mdp, policy: Indices) -> Bools | None:
    """The policy as a mask, or None unless it gives every state that has choices one of its own."""
    taken = np.zeros(mdp.choice_count, np.bool_)
    return taken if len(policy) == mdp.state_count and _mark_taken(mdp.first_choice, policy, taken) else None


def is_same_model(one: Mdp, other: Mdp) -> bool:
    parts = ("discount", "first_choice", "rewards", "first_outcome", "successors", "probabilities")
    pairs = ((getattr(one, part), getattr(other, part)) for part in parts)
    return all(ours is theirs or np.array_equal(ours, theirs) for ours, theirs in pairs)


def _applies(bound: Bound, mdp: Mdp, final: Floats, endless: float) -> bool:
    return (
        is_same_model(bound.mdp, mdp)
        and bound.endless == endless
        and not (mdp.terminal & (bound.values != final)).any()
        and bound.holds
    )


def _cancels(mdp: Mdp, values: Floats, choices: Bools) -> bool:
    numbers, inside = graph.end_components(mdp, choices)
    if mdp.discount < 1 or (inside != choices).any():
        return False
    loops, rewards = numbers[mdp.owners[choices]], mdp.rewards[choices]
    if any(len(distinct(loops[signed])) <= numbers.max() for signed in (rewards > 0, rewards < 0)):
        return False
    scales = np.zeros(numbers.max() + 1)
    np.maximum.at(scales, loops, np.abs(rewards) + np.abs(values[mdp.owners[choices]]))
    for sign in (1.0, -1.0):
        forgiven = mdp.rewards.copy()
        forgiven[choices] -= sign * CANCELLING_ULPS * ULP * scales[loops]
        if _worst_advantage(replace(mdp, rewards=forgiven), choices, values, values, sign) > 0:
            return False
    return True


def _worst_advantage(mdp: Mdp, checked: Bools, here: Floats, there: Floats, sign: float) -> float:
    """The most that sign * advantage can be over the checked choices."""
    return float(max(over_states(mdp, _scan, mdp.rows, checked, here, there, sign, np.empty(0))))


@kernel
def _mark_taken(first_choice: Indices, policy: Indices, taken: Bools) -> bool:
    for state in range(len(policy)):
        if first_choice[state] <= policy[state] < first_choice[state + 1]:
            taken[policy[state]] = True
        elif first_choice[state] < first_choice[state + 1]:
            return False
    return True


@kernel
def _scan(
    rows: Rows,
    checked: Bools,
    here: Floats,
    there: Floats,
    sign: float,
    found: Floats,
    first_state: int,
    end_state: int,
) -> float:
    first_choice, first_outcome, successors, probabilities, rewards, discount = rows
    worst = -np.inf
    for state in range(np.uint32(first_state), np.uint32(end_state)):
        value = here[state]
        lost = (1 - discount) * value
        discount_error = ULP * abs(value) if discount < 1 else 0.0
        for choice in range(first_choice[state], first_choice[state + 1]):
            if not checked[choice]:
                continue
            begin, end = first_outcome[choice], first_outcome[choice + 1]
            if end - begin == 1 and rewards[choice] == 0 and discount == 1 and not len(found):
                most = sign * (there[successors[begin]] - value)  # a difference has the right sign, however rounded
                if most <= 0 or successors[begin] == state:
                    worst = max(worst, 0.0)
                    continue
            total = rise = spread = 0.0
            level = lost == 0 and rewards[choice] == 0
            for outcome in range(begin, end):
                successor = successors[outcome]
                difference = there[successor] - value
                difference = difference if successor != state else 0.0
                total += probabilities[outcome]
                rise += probabilities[outcome] * difference
                spread += probabilities[outcome] * abs(difference)
                level &= difference == 0
            advantage = rewards[choice] + discount * rise / total - lost
            # Of the count: half an ulp a term for each of the two sums. Stored probabilities enter both as well.
            ulps = (end - begin) + 2 * STORED_ULPS + 8
            error = ulps * ULP * (abs(rewards[choice]) + spread / total + abs(lost)) + discount_error
            most = sign * advantage + error + (0.0 if level else UNDERFLOW)
            if len(found):
                found[choice] = most
            if not most <= worst:
                worst = most if most < np.inf else np.inf  # which is where NaN goes too
    return worst

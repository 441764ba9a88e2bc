"""The best gain, or long-run average reward, in each of some end components.

    gain + h(s) = max over choices c of  r(c) + sum p(s') h(s')

Every state of a component can reach every other, so it has one gain. A large component first gets relative value
iteration, which is enough if it mixes quickly. If not, passes of the shortest path solver take turns with new estimates
of the gain, for as long as they pay. Policy iteration does the small components, and finishes whatever is left.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from mdplang import progress, work
from mdplang.checker.gains import greatest_gains, least_gains
from mdplang.interval import ULP, Accuracy
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.solve import bellman, modified_policy_iteration
from mdplang.solve.howard import policy_iteration
from mdplang.solve.iteration import STEP_WORK
from mdplang.solve.optimistic import perturbations
from mdplang.solve.references import walk
from mdplang.solve.returns import UntilReturn

LARGE = 20_000  # outcomes of a component
MOST_DIRECT, ROUGH = 200_000, 1e-10  # on more outcomes, a gain that is this close is not worth factorising for
MOST_STALLS = 3
MARGINS = (1 / 50, 1 / 4)  # above the gain, as shares of how far that is above the mean reward
MOST_PASSES = 5
MOST_MOVES = 10  # of the reference state, to a better place


@dataclass(frozen=True, eq=False)
class Gains:
    """The estimates, and the vectors from which the checker gets its bounds."""

    values: Floats  # (components,)
    relative: Floats  # (states,)
    policy: Indices
    above: Floats
    below: Floats


def optimise_gains(mdp: Mdp, numbers: Indices, accuracy: Accuracy, guess: Floats | None = None) -> Gains:
    """The model has no discount, and only choices that stay in their components. `guess` holds relative values."""
    with np.errstate(all="ignore"), progress.task("Solving"):
        gains, relative, policy = _solve(mdp, numbers, accuracy, guess)
        found, allowed = Gains(gains, relative, policy, relative, relative), accuracy.allowances(gains)
        rounding = 200 * ULP * (np.ptp(relative) + np.abs(mdp.rewards).max(initial=0.0))
        if (rounding <= allowed).all():
            return found
        excess = greatest_gains(mdp, numbers, relative) - gains
        if (excess <= allowed / 2).all():
            return found
        # Rounding in states that are seldom visited hides a small gain, unless the rewards there make up for it.
        if len(mdp.successors) > MOST_DIRECT and (excess <= ROUGH * np.abs(gains)).all():
            return found
        gains, relative, policy = _solve(mdp, numbers, accuracy, relative, directly=True)
        found = Gains(gains, relative, policy, relative, relative)
        padding = perturbations(mdp, relative, np.abs(relative), 0.0)

        def padded(sign: int) -> Floats:
            paid = replace(mdp, rewards=mdp.rewards + sign * padding)
            return _solve(paid, numbers, accuracy.times(1 / 2), relative, directly=True)[1]

        above = min(relative, padded(1), key=lambda each: greatest_gains(mdp, numbers, each).sum())
        if mdp.choice_count > np.count_nonzero(numbers >= 0):
            return replace(found, above=above)
        below = max(relative, padded(-1), key=lambda each: least_gains(mdp, numbers, each).sum())
        return replace(found, above=above, below=below)


def _solve(
    mdp: Mdp, numbers: Indices, accuracy: Accuracy, guess: Floats | None, directly: bool = False
) -> tuple[Floats, Floats, Indices]:
    """The gains, the relative values and the policy. Only solving `directly` gets small values to their last digits."""
    values = np.zeros(mdp.state_count) if guess is None else np.where(numbers >= 0, guess, 0.0)
    sizes = np.bincount(numbers + 1, np.diff(mdp.first_outcome[mdp.first_choice]))[1:]
    gains, policy, left = np.zeros(len(sizes)), np.full(mdp.state_count, -1, np.int32), sizes > 0
    for number in () if directly else np.flatnonzero(sizes >= LARGE):
        states = np.flatnonzero(numbers == number)
        approach = _LargeComponent(_among(mdp, states), values[states], accuracy)
        left[number] = not approach.converge(warm=guess is not None)
        gains[number], values[states] = approach.gain, approach.values
        policy[states] = approach.policy + mdp.first_choice[states] - approach.mdp.first_choice[:-1]
    if left.any():
        states = np.flatnonzero(np.append(left, False)[numbers])
        rest, own = _among(mdp, states), (np.cumsum(left, dtype=np.int32) - 1)[numbers[states]]
        gains[left], values[states], choices = policy_iteration(rest, own, accuracy, values[states], directly)
        policy[states] = choices + mdp.first_choice[states] - rest.first_choice[:-1]
    return gains, values, policy


def _among(mdp: Mdp, states: Indices) -> Mdp:
    """These states alone, which no choice of theirs leaves."""
    if len(states) == mdp.state_count:
        return replace(mdp, costs={}) if mdp.costs else mdp
    ranks = np.full(mdp.state_count, -1, np.int32)
    ranks[states] = np.arange(len(states))
    own = replace(mdp, costs={}).restrict((ranks >= 0)[mdp.owners])
    first_choice = np.append(own.first_choice[states], own.first_choice[-1])
    return replace(own, first_choice=first_choice, successors=ranks[own.successors], start=own.start[states])


class _LargeComponent:
    """The iterative methods, on one component."""

    def __init__(self, mdp: Mdp, values: Floats, accuracy: Accuracy) -> None:
        self.mdp, self.values, self.accuracy = mdp, values, accuracy
        self.gain, self.policy = 0.0, mdp.first_choice[:-1]
        self._best: Floats = np.zeros(0)  # the greatest advantage in each state
        self._reference, self._swept, self._until_return = _Reference(0.0, 0), values, UntilReturn(mdp)

    def converge(self, warm: bool) -> bool:
        """Whether it got there."""
        if warm:
            self._look_ahead()
            self._reference = _Reference(0.0, int(self.values.argmax()))
        elif self._iterate():
            return True
        else:
            self._choose_reference()
        for moves in range(MOST_MOVES):
            if self._by_shortest_paths(cold=bool(moves or not warm)):
                return True
            if not self._move_reference():
                break
        return False

    def _look_ahead(self) -> None:
        advantages, self.policy, _ = bellman.look_ahead(self.mdp, self.values)
        self._best = advantages[self.policy]
        self.gain = float(self._best.min() + self._best.max()) / 2

    @property
    def _allowed(self) -> float:
        return max(self.accuracy.allowance(self.gain), 4 * bellman.NOISE * float(np.abs(self.values).max()))

    def _iterate(self) -> bool:
        for step in modified_policy_iteration.relative_rounds(self.mdp, self.values, self.accuracy):
            self.values, self.policy, self._best, spent = step
            work.spend(spent + STEP_WORK)
            self.gain = float(self._best.min() + self._best.max()) / 2
            if np.ptp(self._best) <= self._allowed:
                return True
        return False

    def _choose_reference(self) -> None:
        """Either the best place to stay in, or laps that take the best choice, whose reward no loop can better."""
        mdp, best = self.mdp, int(self.mdp.rewards.argmax())
        most, mean = float(mdp.rewards[best]), float(mdp.rewards.mean())
        place = _walk(mdp, self.policy, mdp.rewards[self.policy], int(self.values.argmax()))
        if place.gain < (most + mean) / 2 and self._sweep(
            int(mdp.owners[best]), most + (most - mean) / 100, None, (most - mean) / 10
        ):
            laps, outcomes = self.policy.copy(), mdp.outcomes_of(best)
            laps[mdp.owners[best]] = best
            after = int(mdp.successors[outcomes][mdp.probabilities[outcomes].argmax()])
            place = max(place, _walk(mdp, laps, mdp.rewards[laps], after))
        self._reference = place

    def _by_shortest_paths(self, cold: bool) -> bool:
        """From a little above the gain at first, in case another place is slightly better."""
        mdp, stalls, least = self.mdp, 0, np.inf
        gain, reference = self._reference
        height = abs(gain - float(mdp.rewards.mean()))
        if cold and not any(self._sweep(reference, gain + each * height, None, height / 10) for each in MARGINS):
            return False
        while (span := float(np.ptp(self._best))) > self._allowed:
            stalls, least = 0 if span < least / 2 else stalls + 1, min(least, span)
            self._reference = _walk(mdp, self.policy, self._best, self._reference.state)
            if stalls == MOST_STALLS or not self._sweep(
                self._reference.state, self._reference.gain, self.values, self._allowed / 4
            ):
                return False
        return True

    def _sweep(self, reference: int, charge: float, values: Floats | None, target: float) -> bool:
        """Whether the passes were quick. If not, they may have done harm, and are undone."""
        self._swept, is_quick = self._until_return.swept(np.array([reference]), charge, values, target, MOST_PASSES)
        if is_quick:
            self.values = self._swept - self._swept[reference]
            self._look_ahead()
        return is_quick

    def _move_reference(self) -> bool:
        """Passes fail where a loop pays more than the gain so far, and its values rise most."""
        mdp, policy = self.mdp, bellman.look_ahead(self.mdp, self._swept).policy
        found = _walk(mdp, policy, mdp.rewards[policy], int((self._swept - self.values).argmax()))
        is_better = found.gain > self._reference.gain and found.state != self._reference.state
        self._reference = found if is_better else self._reference
        return is_better


class _Reference(NamedTuple):
    gain: float  # roughly
    state: int  # that the run often returns to


def _walk(mdp: Mdp, policy: Indices, amounts: Floats, start: int) -> _Reference:
    """Where a run from there settles. Advantages have the same mean as rewards, and vary less."""
    visits = walk(mdp, policy, np.zeros(mdp.state_count, np.int32), np.array([start], np.int32))
    state = start if 1.5 * visits[start] >= visits.max() else int(visits.argmax())
    return _Reference(float((visits * amounts).sum() / visits.sum()), state)

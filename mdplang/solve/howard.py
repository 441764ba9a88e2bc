"""Howard's policy iteration for the gain, in all of a model's end components at once.

In each there is a best policy with one recurrent class (Haviv and Puterman, 1991). A policy is evaluated from a
reference state that it often returns to, by the rewards and the steps until then, so periods do no harm.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np

from mdplang import work
from mdplang.checker.gains import greatest_of
from mdplang.interval import Accuracy
from mdplang.mdp import Bools, Floats, Indices, Mdp, fill, graph
from mdplang.solve import bellman
from mdplang.solve.iteration import STEP_WORK
from mdplang.solve.linear import Solver, System
from mdplang.solve.optimistic import perturbations
from mdplang.solve.policy_iteration import steps
from mdplang.solve.references import often_visited
from mdplang.solve.returns import UntilReturn
from mdplang.solve.structure import Structure

MOST_STALLS = 20  # rounds in which neither the gain nor the residual gets better, on a small model
CORRECTIONS = 12  # of one policy's values
LONGEST_WAY = 1e10  # steps
RATES = (1e-5, 1e-7, 1e-9)  # of discounting
PATIENCE = 40  # rounds, after which the policy is likely to be creeping a state at a time
MOST_DISCOUNTED_STEPS = 5_000


def policy_iteration(
    mdp: Mdp, numbers: Indices, accuracy: Accuracy, values: Floats, directly: bool
) -> tuple[Floats, Floats, Indices]:
    """The gains, the relative values and the policy. Every state is in a component, and `values` is a first guess."""
    solver = Solver(is_direct=directly or mdp.state_count <= fill.LARGEST_DENSE or Structure(mdp).is_banded)
    until_return = None if solver.is_direct or mdp.choice_count == mdp.state_count else UntilReturn(mdp)
    advantages, policy, _ = bellman.look_ahead(mdp, values)
    references = _best_in_each(numbers, advantages[policy])
    gains = advantages[policy[references]]
    best, least, highest, stalls = (gains, values, policy), np.inf, -np.inf, 0
    rates, misses, rounds = iter(RATES), 0, 0
    while stalls <= MOST_STALLS + mdp.state_count**0.5:
        work.spend(30 * len(mdp.successors) + 10 * STEP_WORK)
        chain = _Chain(mdp.follow(policy), numbers, references, solver)
        if (chain.depths < 0).any():
            policy, references = _with_one_class(mdp, numbers, policy, accuracy, solver)
            chain = _Chain(mdp.follow(policy), numbers, references, solver)
        chain = chain.well_conditioned()
        rounds += 1
        is_stuck = chain.has_traps or rounds % PATIENCE == 0
        if is_stuck and mdp.choice_count > mdp.state_count and (rate := next(rates, None)):
            values, policy = _discounted(mdp, rate, policy)
            references = _best_in_each(numbers, values)
            continue
        (gains, values, errors, noise), references = chain.evaluate(gains, values, accuracy), chain.references
        advantages, greedy, _ = bellman.look_ahead(mdp, values)
        rise, allowed = advantages[greedy] - advantages[policy], accuracy.allowances(gains)[numbers]
        residual = float(((np.abs(errors) + rise - 2 * noise) / (allowed + 1e-300)).max())
        improved = gains.sum() > highest + 1e-12 * np.abs(gains).sum()
        stalls, highest = 0 if improved or residual < least else stalls + 1, max(highest, gains.sum())
        if residual < least or improved:
            best, least = (gains, values, policy), residual
        if not (better := rise > noise + allowed / 8 * bool(until_return)).any():
            return gains, values, policy
        policy = np.where(better, greedy, policy)
        if until_return and misses < 2:
            swept, is_quick = until_return.swept(
                references, gains[numbers[mdp.owners]], values, float(allowed.min()), 2
            )
            misses = 0 if is_quick and not stalls else misses + 1
            if is_quick:
                values, (advantages, greedy, _) = swept, bellman.look_ahead(mdp, swept)
                policy = np.where(advantages[greedy] - advantages[policy] > noise + allowed / 8, greedy, policy)
    return best


def _discounted(mdp: Mdp, rate: float, policy: Indices) -> tuple[Floats, Indices]:
    """Values and a policy that are best under a discount, which keeps every policy on the way well conditioned."""
    mdp = replace(mdp, discount=1 - rate)
    target = rate * float(np.ptp(mdp.rewards))
    for step in islice(steps(mdp, Structure(mdp), np.zeros(mdp.state_count), target, policy), MOST_DISCOUNTED_STEPS):
        work.spend(step.work + STEP_WORK)
        if step.residual <= target:
            break
    return step.values, bellman.look_ahead(mdp, step.values).policy


def _with_one_class(
    mdp: Mdp, numbers: Indices, policy: Indices, accuracy: Accuracy, solver: Solver
) -> tuple[Indices, Indices]:
    """The policy, led to the best of its recurrent classes in each component, and a state of each of those."""
    chain = mdp.follow(policy)
    classes = graph.recurrent_classes(chain)
    loops = _Chain(
        chain.restrict(classes >= 0), classes, _best_in_each(classes, chain.rewards), solver
    ).well_conditioned()
    worths = np.full(mdp.state_count, -np.inf)
    worths[loops.references] = loops.evaluate(chain.rewards[loops.references], np.zeros(mdp.state_count), accuracy)[0]
    references = _best_in_each(numbers, worths)
    led = graph.steps_to(chain, _marked(references, mdp)) >= 0
    return (policy if led.all() else np.where(led, policy, bellman.towards(mdp, graph.steps_to(mdp, led)))), references


def _best_in_each(numbers: Indices, scores: Floats) -> Indices:
    """The first member of each group with the highest score."""
    members = np.flatnonzero(numbers >= 0)[::-1]
    own, count = numbers[members], int(numbers.max()) + 1
    top = scores[members] == greatest_of(scores[members], own, count)[own]
    best = np.empty(count, np.int32)
    best[own] = members
    best[own[top]] = members[top]  # of repeated groups, the last assignment stands
    return best


def _marked(states: Indices, mdp: Mdp) -> Bools:
    marked = np.zeros(mdp.state_count, np.bool_)
    marked[states] = True
    return marked


class _Chain:
    """One policy, with a reference state in each closed group of states."""

    def __init__(self, chain: Mdp, numbers: Indices, starts: Indices, solver: Solver) -> None:
        self.chain, self.numbers, self.solver = chain, numbers, solver
        self.references = often_visited(chain, numbers, starts)
        self.depths = graph.steps_to(chain, _marked(self.references, chain))

    def well_conditioned(self, tries: int = 3) -> _Chain:
        """A walk can miss the states in which the run spends most of its time. Those are the slowest to return."""
        times, cycles = self._steps
        rare = ~(cycles < 1000 * np.bincount(self.numbers + 1)[1:])
        if not tries or not rare.any():
            return self
        starts = np.where(rare, _best_in_each(self.numbers, times), self.references)
        return _Chain(self.chain, self.numbers, starts, self.solver).well_conditioned(tries - 1)

    @property
    def has_traps(self) -> bool:
        """Whether some states take so long to reach their reference that floats cannot hold their values."""
        return not self._steps[0].max() < LONGEST_WAY

    def evaluate(self, gains: Floats, values: Floats, accuracy: Accuracy) -> tuple[Floats, Floats, Floats, Floats]:
        """By Newton's method from a guess: the gains, the values, what is left of each equation, and its rounding."""
        chain, members, before = self.chain, self.chain.owners, np.inf
        values = np.where(np.abs(values) < 1e9 * np.abs(chain.rewards).max(), values, 0.0)
        values = values - values[self.references][self.numbers]
        errors, noise = np.zeros((2, chain.state_count))
        for correction in range(CORRECTIONS + 1):
            errors[members] = bellman.advantages(chain, values) - gains[self.numbers[members]]
            noise[members] = perturbations(chain, values, np.abs(values), 0.0) / 16
            allowed = accuracy.allowances(gains)[self.numbers] / 8 * (not self.solver.is_direct)
            residual = float((np.abs(errors) - noise - allowed).max())
            if correction == CORRECTIONS or not 0 < residual < before / 2:
                break
            # The rounding of large values would swamp the corrections that small ones still need.
            earned, per_cycle = self._until_return(np.where(np.abs(errors) <= noise / 4, 0.0, errors))
            change = per_cycle / self._steps[1]
            values, gains = values + earned - change[self.numbers] * self._steps[0], gains + change
            before = residual if correction else np.inf
        return gains, values, errors, noise

    @cached_property
    def _system(self) -> tuple[Indices, Floats, System]:
        """The other members, the chance that each moves, and their equations."""
        chain, states = self.chain, np.flatnonzero(self.depths > 0).astype(np.int32)
        if not self.solver.is_direct:
            states = states[np.argsort(self.depths[states], kind="stable")]
        choices = chain.first_choice[states]
        return states, bellman.leaving(chain)[choices], System.of(chain, states, choices)

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        return self._until_return(1.0 * ~self.chain.terminal)

    def _until_return(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Their total from each state until a reference state, and from each of those until it is met again."""
        (states, moving, system), totals = self._system, np.zeros(len(amounts))
        if len(states):
            totals[states] = self.solver.solve(system, amounts[states] / moving)
        onward = self.chain.transitions[self.chain.first_choice[self.references]] @ totals
        return totals, amounts[self.references] + onward

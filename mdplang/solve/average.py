"""The best gain, or long-run average reward, in each of some end components, by Howard's policy iteration.

    gain + h(s) = max over choices c of  r(c) + sum p(s') h(s')

Every state of a component can reach every other, so it has one gain, and a policy that attains it with one recurrent
class (Haviv and Puterman, 1991). Each policy is evaluated from a reference state that it often returns to, by the
rewards and the steps until then, so periods do no harm. Ending the run at the reference states gives a shortest path
problem, and on large models a pass of that solver looks much further ahead than one greedy step does.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from mdplang import progress, work
from mdplang.checker.gains import greatest_gains, greatest_of, least_gains
from mdplang.interval import Accuracy
from mdplang.mdp import Bools, Floats, Indices, Mdp, fill, graph
from mdplang.solve import bellman, gauss_seidel
from mdplang.solve.iteration import STEP_WORK, Iteration
from mdplang.solve.linear import Solver, System
from mdplang.solve.optimistic import perturbations
from mdplang.solve.references import often_visited
from mdplang.solve.structure import Structure

MOST_STALLS = 12  # rounds in which neither the gain nor the residual gets better, if the policy does not either
MOST_ROUNDS = 20_000
CORRECTIONS = 12  # of one policy's values


@dataclass(frozen=True, eq=False)
class Gains:
    """The estimates, and the vectors from which the checker gets its bounds."""

    values: Floats  # (components,)
    relative: Floats  # (states,)
    policy: Indices
    references: Indices  # (components,)
    above: Floats
    below: Floats


def optimise_gains(mdp: Mdp, numbers: Indices, accuracy: Accuracy, guess: Gains | None = None) -> Gains:
    """The model has no discount, and only choices that stay in their components. `guess` solves a similar problem."""
    if not mdp.choice_count:
        nothing = np.zeros(mdp.state_count)
        return Gains(nothing[:0], nothing, np.full(mdp.state_count, -1, np.int32), numbers[:0], nothing, nothing)
    with np.errstate(all="ignore"), progress.task("Solving"):
        found = _PolicyIteration(mdp, numbers, accuracy, guess).run()
        allowed = _allowances(accuracy, found.values)
        if (greatest_gains(mdp, numbers, found.relative) - found.values <= allowed / 2).all():
            return found
        # Rounding in states that are seldom visited hides a small gain, unless the rewards there make up for it.
        padding = perturbations(mdp, found.relative, np.abs(found.relative), 0.0)

        def padded(sign: int) -> Floats:
            paid = replace(mdp, rewards=mdp.rewards + sign * padding)
            return _PolicyIteration(paid, numbers, accuracy.times(1 / 2), found).run().relative

        above = min(found.relative, padded(1), key=lambda each: greatest_gains(mdp, numbers, each).sum())
        if mdp.choice_count > np.count_nonzero(numbers >= 0):
            return replace(found, above=above)
        below = max(found.relative, padded(-1), key=lambda each: least_gains(mdp, numbers, each).sum())
        return replace(found, above=above, below=below)


def _allowances(accuracy: Accuracy, gains: Floats) -> Floats:
    return np.maximum(accuracy.absolute, accuracy.relative * np.abs(gains))


class _PolicyIteration:
    def __init__(self, mdp: Mdp, numbers: Indices, accuracy: Accuracy, guess: Gains | None) -> None:
        self.mdp, self.numbers, self.accuracy = mdp, numbers, accuracy
        self.members, self.count = np.flatnonzero(numbers >= 0).astype(np.int32), int(numbers.max()) + 1
        self.is_chain = mdp.choice_count == len(self.members)
        self.solver = Solver(is_direct=len(self.members) <= fill.LARGEST_DENSE)
        self._opened: tuple[Indices, Iteration] | None = None
        self._sweeps = not self.is_chain and not self.solver.is_direct
        self.gains: Floats = np.zeros(self.count)
        self.values: Floats = np.zeros(mdp.state_count)
        self.policy = bellman.best_choices(mdp, mdp.rewards)
        self.references = self.best_in_each(bellman.taken(mdp.rewards, self.policy))
        if guess is not None:
            self.gains, self.values, self.references = guess.values, guess.relative, guess.references
            self.policy = self.policy if self.is_chain else guess.policy
        elif self._sweeps:
            self._head_for_best_rewards()

    @cached_property
    def is_banded(self) -> bool:
        return Structure(self.mdp).is_banded

    def run(self) -> Gains:
        mdp, best, least, stalls, highest = self.mdp, None, np.inf, 0, -np.inf
        for _ in range(MOST_ROUNDS):
            work.spend(30 * len(mdp.successors) + 10 * STEP_WORK)
            evaluation = self._unichain()
            own = evaluation.converge()
            ahead = bellman.look_ahead(mdp, self.values)
            allowed = np.append(_allowances(self.accuracy, self.gains), 0.0)[self.numbers]
            margin = evaluation.noise + (0.0 if self.solver.is_direct and not self._sweeps else allowed / 8)
            rise = bellman.taken(ahead.advantages, ahead.policy) - bellman.taken(ahead.advantages, self.policy)
            better = rise > margin
            residual = float(((np.abs(own) + rise - 2 * evaluation.noise) / (allowed + 1e-300))[self.members].max())
            improved = self.gains.sum() > highest + 1e-12 * np.abs(self.gains).sum()
            if best is None or residual < least:
                best = Gains(self.gains, self.values, self.policy, self.references, self.values, self.values)
            stalls = 0 if improved or residual < least else stalls + 1
            least, highest = min(least, residual), max(highest, self.gains.sum())
            if not better.any() or stalls > MOST_STALLS + len(self.members) ** 0.5:
                break
            self._sweeps &= stalls < 3
            self.policy = np.where(better, ahead.policy, self.policy)
            if self._sweeps:
                self._sweep(float(allowed[self.members].min()), margin)
        assert best is not None
        return best

    # Improving

    def _head_for_best_rewards(self) -> None:
        """With the best reward charged on every step, no loop pays, and the way there that loses least is found."""
        mdp = self.mdp
        owners = self.numbers[mdp.owners]
        most = greatest_of(mdp.rewards, owners, self.count)[owners]
        cost = float((most - mdp.rewards).mean()) or 1.0
        iteration = self._charged(most + cost / 100)
        if iteration.mdp.choice_count:
            values = iteration.converge(self.values, cost / 10, warm=False)
            self.policy, self.values = bellman.look_ahead(mdp, values, until_moved=False).policy, values

    def _sweep(self, target: float, margin: Floats) -> None:
        iteration = self._charged(self.gains[self.numbers[self.mdp.owners]])
        *_, swept = islice(gauss_seidel.passes(iteration.mdp, iteration.structure, self.values, target, None), 2)
        work.spend(swept.work)
        if np.isfinite(swept.values).all():
            advantages, greedy, _ = bellman.look_ahead(self.mdp, swept.values)
            better = bellman.taken(advantages, greedy) > bellman.taken(advantages, self.policy) + margin
            self.policy, self.values = np.where(better, greedy, self.policy), swept.values

    def _charged(self, charges: Floats) -> Iteration:
        """The shortest path problem to the reference states, with these charged to the choices."""
        going = ~self.marked(self.references)[self.mdp.owners]
        if self._opened is None or not np.array_equal(self._opened[0], self.references):
            self._opened = self.references, Iteration(replace(self.mdp, costs={}).restrict(going))
        return self._opened[1].paying((self.mdp.rewards - charges)[going])

    def _unichain(self) -> _Evaluation:
        """Of a component's recurrent classes, keep the best, and lead to it the states that cannot get there."""
        mdp = replace(self.mdp, costs={})
        chain = mdp.follow(self.policy)
        evaluation = _Evaluation(self, chain, self.references)
        if (evaluation.depths[self.members] >= 0).all():
            return evaluation
        classes = graph.recurrent_classes(chain)
        loops = chain.restrict((classes >= 0)[chain.owners])
        gains = _PolicyIteration(loops, classes, self.accuracy, None).run()
        worths = np.full(mdp.state_count, -np.inf)
        worths[gains.references] = gains.values
        references = self.best_in_each(worths)
        led = graph.steps_to(chain, self.marked(references)) >= 0
        if not led[self.members].all():
            self.policy = np.where(led, self.policy, bellman.towards(mdp, graph.steps_to(mdp, led)))
        self.gains = worths[references]
        return _Evaluation(self, mdp.follow(self.policy), references)

    def best_in_each(self, scores: Floats) -> Indices:
        """The first member of each component with the highest score."""
        members, own = self.members[::-1], self.numbers[self.members[::-1]]
        top = scores[members] == greatest_of(scores[members], own, self.count)[own]
        best = np.empty(self.count, np.int32)
        best[own] = members
        best[own[top]] = members[top]  # of repeated components, the last assignment stands
        return best

    def marked(self, states: Indices) -> Bools:
        marked = np.zeros(self.mdp.state_count, np.bool_)
        marked[states] = True
        return marked


class _Evaluation:
    """Newton's method on one policy's equations. It corrects the values and the gains of the iteration."""

    def __init__(self, iteration: _PolicyIteration, chain: Mdp, starts: Indices) -> None:
        self.iteration, self.chain = iteration, chain
        self.references = often_visited(chain, iteration.numbers, starts)
        self.noise = np.zeros(chain.state_count)

    def converge(self) -> Floats:
        """What is left of each state's equation."""
        own, chain, before = self.iteration, self.chain, np.inf
        numbers, members = own.numbers, own.members
        own.references = self._settle_references()
        values, gains = np.where(np.abs(own.values) < 1e9 * np.abs(chain.rewards).max(), own.values, 0.0), own.gains
        values = np.where(numbers >= 0, values - values[own.references][numbers], 0.0)
        for correction in range(CORRECTIONS + 1):
            errors = np.zeros(chain.state_count)
            errors[members] = bellman.advantages(chain, values) - gains[numbers[members]]
            self.noise[members] = perturbations(chain, values, np.abs(values), 0.0) / 16
            allowed = _allowances(own.accuracy, gains)[numbers[members]] / 8 * (not own.solver.is_direct)
            residual = float(((np.abs(errors) - self.noise)[members] - allowed).max())
            if correction == CORRECTIONS or not 0 < residual < before / 2:
                break
            # The rounding of large values would swamp the corrections that small ones still need.
            errors[np.abs(errors) <= self.noise / 4] = 0.0
            earned, per_cycle = self._until_return(errors)
            change = per_cycle / self._steps[1]
            values, gains = values + earned - change[numbers] * self._steps[0], gains + change
            before = residual if correction else np.inf
        own.values, own.gains = values, gains
        return errors

    @cached_property
    def depths(self) -> Indices:
        return graph.steps_to(self.chain, self.iteration.marked(self.references))

    def _settle_references(self) -> Indices:
        """A walk can miss a deeper well, which the time to return then gives away."""
        own = self.iteration
        for _ in range(3):
            steps, cycles = self._steps
            if not (rare := ~(cycles < 1000 * np.bincount(own.numbers[own.members]))).any():
                break
            self.references = np.where(
                rare, often_visited(self.chain, own.numbers, own.best_in_each(steps)), self.references
            )
            for name in ("depths", "_system", "_steps"):
                vars(self).pop(name, None)
        return self.references

    @cached_property
    def _system(self) -> tuple[Indices, Floats, System]:
        """The other members, the chance that each moves, and their equations."""
        chain, solver = self.chain, self.iteration.solver
        states = np.flatnonzero(self.depths > 0).astype(np.int32)
        if not solver.is_direct and self.iteration.is_banded:
            solver.is_direct = True
        if not solver.is_direct:
            states = states[np.argsort(self.depths[states], kind="stable")]
        return (
            states,
            bellman.leaving(chain)[chain.first_choice[states]],
            System.of(chain, states, chain.first_choice[states]),
        )

    @cached_property
    def _steps(self) -> tuple[Floats, Floats]:
        return self._until_return(1.0 * ~self.chain.terminal)

    def _until_return(self, amounts: Floats) -> tuple[Floats, Floats]:
        """Their total from each state until a reference state, and from each of those until it is met again."""
        (states, moving, system), totals = self._system, np.zeros(len(amounts))
        if len(states):
            totals[states] = self.iteration.solver.solve(system, amounts[states] / moving)
        onward = self.chain.transitions[self.chain.first_choice[self.references]] @ totals
        return totals, amounts[self.references] + onward

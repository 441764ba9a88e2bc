"""The best value and policy of a model, or the value of a Markov chain. The horizon is not read here.

States that cannot end, and those that can reach a paying loop, are set aside. The rest go through ways of bounding
the values, the cheapest first, until one of them is close enough.
"""

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import replace

import numpy as np

from mdplang import work
from mdplang.checker.bellman import BellmanBound, Bound, is_same_model
from mdplang.checker.elimination import Elimination, EliminationBound
from mdplang.interval import Accuracy
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.solve import bellman, optimistic, ranking, topological
from mdplang.solve.average import optimise_gains
from mdplang.solve.heading import head_for
from mdplang.solve.iteration import Iteration
from mdplang.solve.loops import Loops, find_loops
from mdplang.solve.stopping import Estimate, Optimum, StoppingCriterion
from mdplang.solve.structure import Structure

SMALL = 2_000  # outcomes, below which trying everything costs next to nothing
LARGE = 50_000  # outcomes, above which it matters more to be quick than to end the run soonest
NEAR_ROUNDING = 1e-9  # a relative gap that a costlier method is unlikely to better
IMPROVEMENTS = 20


def optimise(
    mdp: Mdp,
    tolerance: float | Accuracy = 1e-6,
    *,
    final: Floats | None = None,
    guess: Floats | None = None,
    soonest: bool = True,
    everywhere: bool = True,
) -> Optimum:
    """Maximise the expected total reward, plus `final` of the terminal state in which the run ends.

    A bare tolerance is relative, down to values of 1 or of the largest reward if that is less. `guess` holds the values
    of a similar problem. `soonest` breaks ties by the length of the run. Without a discount only policies that end
    count: a state with none is worth -inf, and one that can circle a paying loop first is worth +inf.
    """
    start = np.zeros(mdp.state_count) if guess is None else np.where(np.isfinite(guess), guess, 0.0)
    start[mdp.terminal] = 0.0 if final is None else final[mdp.terminal]
    if not isinstance(tolerance, Accuracy):
        largest = max(
            mdp.rewards.max(initial=0), -mdp.rewards.min(initial=0), np.abs(start[mdp.terminal]).max(initial=0)
        )
        tolerance = Accuracy(tolerance * min(1.0, float(largest) or 1.0), tolerance)
    with np.errstate(all="ignore"):
        return _solve(
            Iteration(mdp), StoppingCriterion(tolerance, mdp.start, everywhere), start, guess is not None, soonest
        )


def evaluate(chain: Mdp, tolerance: float | Accuracy = 1e-6, *, final: Floats | None = None) -> Estimate:
    """The values of a model with at most one choice in each state, such as `mdp.follow(policy)`."""
    return optimise(chain, tolerance, final=final, soonest=False)


class ChainSolver:
    """What the checker asks to evaluate a policy. The plans of one search are alike, so each starts from the last."""

    def __init__(self) -> None:
        self._last: dict[Hashable, tuple[Optimum, Floats | None]] = {}
        self.bounds: dict[Hashable, tuple[Floats, Floats]] = {}  # that may hold for the next chain as they are
        self.relative: dict[Hashable, Floats] = {}  # for an average, the values to start from

    def with_endless_runs(
        self, chain: Mdp, final: Floats, endless: float, accuracy: Accuracy
    ) -> Iterable[tuple[Bound, Bound]]:
        is_large = len(chain.successors) > LARGE
        return topological.attempts(Structure(chain), final, 16 * accuracy.relative, endless) if is_large else ()

    def potentials(self, chain: Mdp, classes: Indices, accuracy: Accuracy, subject: Hashable) -> tuple[Floats, Floats]:
        guess = self.relative.get(subject)
        found = optimise_gains(
            chain, classes, accuracy, guess if guess is not None and len(guess) == len(classes) else None
        )
        self.relative[subject] = found.relative
        return found.below, found.above

    def __call__(
        self, chain: Mdp, final: Floats, accuracy: Accuracy, subject: Hashable
    ) -> tuple[Floats, Bound | None, Bound | None]:
        stopping, (last, steps) = StoppingCriterion(accuracy, chain.start, False), self._last.get(subject, (None, None))
        if (offered := self.bounds.pop(subject, None)) and len(offered[0]) == chain.state_count:
            low, high = (np.where(chain.terminal, final, each) for each in offered)
            policy = chain.first_choices
            lower, upper = BellmanBound(chain, low, policy), BellmanBound(chain, high)
            if stopping.miss_at_start(low, high - low) <= 1 and lower.holds and upper.holds:
                self.bounds[subject] = offered
                return (low + high) / 2, lower, upper
        if last is not None and len(last.values) != chain.state_count:
            last = steps = None
        same = last and last.upper_proof and is_same_model(last.upper_proof.mdp, chain)
        if not (last and same and (last.values == final)[chain.terminal].all() and stopping.shortfall(last) <= 1):
            iteration = Iteration(chain, steps_guess=steps)
            start = np.where(chain.terminal, final, np.nan_to_num(last.values, posinf=0, neginf=0) if last else 0.0)
            with np.errstate(all="ignore"):
                last = _solve(iteration, stopping, start, last is not None, False)
            self._last[subject] = last, iteration.steps_guess
        return last.values, last.lower_proof, last.upper_proof


def _solve(iteration: Iteration, stopping: StoppingCriterion, start: Floats, warm: bool, soonest: bool) -> Optimum:
    """`start` holds the values of terminal states and, if `warm`, a guess at the others."""
    mdp = iteration.mdp
    work.spend(30 * len(mdp.successors) + 50 * mdp.state_count + 500_000)
    if not mdp.choice_count:
        policy = np.full(mdp.state_count, -1, np.int32)
        return stopping.answer(mdp, start, BellmanBound(mdp, start, policy), BellmanBound(mdp, start), policy)

    def solve_part(states: Bools, choices: Bools, elsewhere: float) -> Optimum:
        inner = replace(stopping, start=np.where(states, stopping.start, 0.0))
        found = _solve(
            Iteration(replace(mdp, costs={}).restrict(choices)), inner, np.where(states, start, 0.0), warm, soonest
        )
        return _lifted(found, states, choices, elsewhere)

    if len(mdp.successors) > LARGE and mdp.terminal.any() and not _is_mostly_one_component(iteration):
        for lower, upper in topological.attempts(iteration.structure, start, stopping.accuracy.relative):
            assert lower.policy is not None
            found = stopping.answer(mdp, (lower.values + upper.values) / 2, lower, upper, lower.policy)
            if stopping.shortfall(found) <= 1:
                return found
    may_wander = mdp.discount == 1 and len(mdp.successors) > LARGE and not mdp.is_chain
    if may_wander and not mdp.rewards.any() and (lifted := _by_quotient(mdp, stopping, start)):
        return lifted
    if mdp.discount == 1 and (iteration.structure.depths < 0).any():
        return solve_part(*graph.almost_surely_reach(mdp, mdp.terminal), -np.inf)
    method = _ranking_function(iteration, start) or find_loops(mdp)
    if isinstance(method, Loops) and method.paying.any():
        finite = graph.steps_to(mdp, method.paying) < 0
        found = solve_part(finite, finite[mdp.owners], np.inf)
        policy = np.where(finite, found.policy, bellman.towards(mdp, iteration.structure.depths))
        return replace(found, policy=policy, loop=method.example)
    if len(mdp.successors) > SMALL:
        relative = max(stopping.accuracy.relative, NEAR_ROUNDING)
        enough = replace(stopping, accuracy=stopping.accuracy._replace(relative=relative))
    else:
        enough = stopping
    for found in _attempts(iteration, method, stopping, start, warm, soonest):
        if enough.shortfall(found) <= 1:
            break
    return found


def _is_mostly_one_component(iteration: Iteration) -> bool:
    """As a map is, with a ranking function."""
    mdp = iteration.mdp
    return topological.may_have_ranking_function(mdp) and 2 * iteration.structure.condensation.largest > mdp.state_count


def _by_quotient(mdp: Mdp, stopping: StoppingCriterion, final: Floats) -> Optimum | None:
    """With nothing paid on the way, an end component has one value, and sweeps would only wander in it (de Alfaro)."""
    numbers, inside = graph.end_components(mdp)
    if 2 * np.count_nonzero(numbers >= 0) < np.count_nonzero(~mdp.terminal):
        return None
    ends = np.unique(final[mdp.terminal], return_inverse=True)[1]  # those of one value are merged too
    keys = np.where(numbers >= 0, numbers, numbers.max() + 1 + np.arange(mdp.state_count))
    keys[mdp.terminal] = keys.max() + 1 + ends
    classes = (np.cumsum(np.bincount(keys) > 0, dtype=np.int32) - 1)[keys]
    quotient, exits = optimistic.merge_states(mdp, classes)
    start = np.zeros(quotient.state_count)
    start[classes] = final * mdp.terminal
    if np.count_nonzero(quotient.terminal) > ends.max(initial=-1) + 1:
        return None  # some component has no way out
    found = _solve(Iteration(quotient), replace(stopping, start=quotient.start), start, False, False)
    if found.lower_proof is None or found.upper_proof is None or not np.isfinite(found.values).all():
        return None
    taken = exits[found.policy[found.policy >= 0]]
    loops = replace(mdp, costs={}).restrict(inside)
    policy = np.append(np.flatnonzero(inside), -1)[head_for(loops, graph.owning(mdp, mdp.taken_by(taken)))[0]]
    policy[mdp.owners[taken]] = taken
    policy = policy.astype(np.int32)
    lower, upper = BellmanBound(mdp, found.lower[classes], policy), BellmanBound(mdp, found.upper[classes])
    return stopping.answer(mdp, found.values[classes], lower, upper, policy) if lower.holds and upper.holds else None


def _ranking_function(iteration: Iteration, final: Floats) -> ranking.Ranking | None:
    if found := ranking.by_step_cost(iteration, final):
        return found
    if iteration.mdp.discount < 1:
        return ranking.by_discount(iteration.mdp)
    return ranking.by_steps(iteration) if iteration.mdp.is_chain else None


def _attempts(
    iteration: Iteration,
    method: ranking.Ranking | Loops,
    stopping: StoppingCriterion,
    start: Floats,
    warm: bool,
    soonest: bool,
) -> Iterator[Optimum]:
    """Ever better answers."""
    mdp, is_chain = iteration.mdp, iteration.mdp.is_chain
    if isinstance(method, Loops):
        yield (best := optimistic.solve(iteration, method, stopping, start, warm))
    else:
        yield (best := ranking.solve(iteration, method, stopping, start, warm, soonest or mdp.discount < 1))
        if is_chain:
            yield (best := stopping.combine(mdp, best, _by_elimination(mdp, stopping, start, best.policy)))
        usable = bool(np.isfinite(best.upper - best.lower).all())
        found = optimistic.solve(iteration, Loops.none(mdp), stopping, best.values if usable else start, usable)
        yield (best := stopping.combine(mdp, best, found))
    if not is_chain:
        if mdp.discount == 1 and best.lower_proof is None:
            policy = bellman.towards(mdp, iteration.structure.depths)
            best = stopping.answer(mdp, np.nan_to_num(best.values), None, best.upper_proof, policy)
        yield (best := stopping.combine(mdp, best, _by_elimination(mdp, stopping, start, best.policy)))
        if isinstance(method, Loops) and best.lower_proof and stopping.shortfall(best) > 1e3:
            # Merging a plateau can close a free loop round a rare way out, which the model does not have.
            yield stopping.combine(mdp, best, optimistic.solve(iteration, method, stopping, best.lower, True, -1.0))


def _by_elimination(mdp: Mdp, stopping: StoppingCriterion, final: Floats, policy: Indices) -> Optimum:
    """Policy iteration by state elimination. The upper bound holds only once every other choice is plainly worse."""
    best = stopping.answer(mdp, final, None, None, policy)
    for _ in range(IMPROVEMENTS):
        elimination = Elimination(mdp, final, policy)
        lower, upper = EliminationBound(elimination, False), EliminationBound(elimination, True)
        if not lower.holds:
            break
        values = (lower.values + upper.values) / 2
        best = stopping.answer(mdp, values, lower, upper if upper.holds else None, policy)
        advantages = bellman.advantages(mdp, values)
        greedy = bellman.best_choices(mdp, advantages)
        margin = 100 * bellman.NOISE * np.abs(values)
        better = bellman.taken(advantages, greedy) > bellman.taken(advantages, policy) + margin
        if upper.holds or not better.any():
            break
        policy = np.where(better, greedy, policy)
    return best


def _lifted(found: Optimum, states: Bools, choices: Bools, elsewhere: float) -> Optimum:
    """From the model with only these choices, which stay among these states."""
    values, lower, upper = (np.where(states, each, elsewhere) for each in (found.values, found.lower, found.upper))
    originals: Indices = np.append(np.flatnonzero(choices), -1).astype(np.int32)
    loop = None
    if found.loop is not None:
        loop = np.zeros(len(choices), np.bool_)
        loop[choices] = found.loop
    return replace(found, values=values, lower=lower, upper=upper, policy=originals[found.policy], loop=loop)

"""The best value and policy of a model, or the value of a Markov chain. The horizon is not read here.

States that cannot end, and those that can reach a paying loop, are set aside. The rest go through ways of bounding
the values, the cheapest first, until one of them meets the aim.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property

import numpy as np

from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.solve import bellman, elimination, squeeze
from mdplang.solve import ranking as slope
from mdplang.solve.answers import Aim, Estimate, Optimum, no_bound
from mdplang.solve.iteration import Iteration
from mdplang.solve.loops import Loops, find_loops

SMALL = 2_000  # outcomes, below which trying everything costs next to nothing
NEAR_ROUNDING = 1e-9  # a relative gap that a costlier method is unlikely to better


def optimise(
    mdp: Mdp,
    tolerance: float = 1e-6,
    *,
    final: Floats | None = None,
    absolute: bool = False,
    guess: Floats | None = None,
    soonest: bool = True,
) -> Optimum:
    """Maximise the expected total reward, plus `final` of the terminal state in which the run ends.

    The bounds should differ by at most the tolerance, times max(1, |value|) unless `absolute`. `guess` holds the
    values of a similar problem. `soonest` breaks ties by the length of the run. Without a discount only policies
    that end count: a state with none is worth -inf, and one that can circle a paying loop first is worth +inf.
    """
    return _Solver(mdp).solve(mdp.rewards, final, Aim(tolerance, absolute, mdp.start), guess, soonest)


def evaluate(
    chain: Mdp,
    tolerance: float = 1e-6,
    *,
    final: Floats | None = None,
    absolute: bool = False,
    guess: Floats | None = None,
) -> Estimate:
    """The values of a model with at most one choice in each state, such as `mdp.follow(policy)`."""
    return optimise(chain, tolerance, final=final, absolute=absolute, guess=guess, soonest=False)


def evaluate_many(
    chain: Mdp,
    questions: Iterable[tuple[Floats, Floats | None, float]],
    tolerance: float = 1e-6,
    *,
    absolute: bool = False,
) -> list[Estimate]:
    """`evaluate` for each (rewards, final, discount), sharing the work that they do not affect."""
    solvers: dict[float, _Solver] = {}
    aim = Aim(tolerance, absolute, chain.start)
    return [
        solvers.setdefault(discount, _Solver(replace(chain, discount=discount))).solve(rewards, final, aim, None, False)
        for rewards, final, discount in questions
    ]


class _Solver:
    """Solves one model's transitions and discount, for any rewards."""

    def __init__(self, mdp: Mdp) -> None:
        self.mdp = mdp
        self.iteration = Iteration(mdp)

    def solve(self, rewards: Floats, final: Floats | None, aim: Aim, guess: Floats | None, soonest: bool) -> Optimum:
        mdp, iteration = self.mdp, self.iteration
        if rewards is not mdp.rewards:
            iteration = iteration.paying(np.asarray(rewards, np.float64))
            mdp = iteration.mdp
        start = np.zeros(mdp.state_count) if guess is None else np.where(np.isfinite(guess), guess, 0.0)
        start[mdp.terminal] = 0.0 if final is None else final[mdp.terminal]
        if not mdp.choice_count:
            return Optimum(start, start, start, True, np.full(mdp.state_count, -1, np.int32))

        def solve_part(part: _Part) -> Optimum:
            inner = replace(aim, start=np.where(part.states, aim.start, 0.0))
            kept = mdp.rewards[part.choices]
            return part.solver.solve(kept, np.where(part.states, start, 0.0), inner, guess, soonest)

        if mdp.discount == 1 and (iteration.structure.depths < 0).any():
            return self._ending.lift(solve_part(self._ending), -np.inf)

        with np.errstate(all="ignore"):
            incline = self._slope(iteration, start)
            loops = None if incline else find_loops(mdp)
            if loops and loops.paying.any():
                finite = graph.steps_to(mdp, loops.paying) < 0
                part = _Part(mdp, finite, finite[mdp.owners])
                found = part.lift(solve_part(part), np.inf)
                policy = np.where(finite, found.policy, bellman.towards(mdp, iteration.structure.depths))
                return replace(found, policy=policy, loop=loops.example)
            attempts = self._attempts(iteration, incline, loops, aim, start, guess is not None, soonest)
            return next(found for found, last in attempts if last or self._suffices(found, aim))

    def _slope(self, iteration: Iteration, final: Floats) -> slope.Slope | None:
        if incline := slope.by_step_cost(iteration, final):
            return incline
        if self.mdp.discount < 1:
            return slope.by_discount(self.mdp)
        return slope.by_steps(iteration) if iteration.structure.is_chain else None

    def _attempts(
        self,
        iteration: Iteration,
        incline: slope.Slope | None,
        loops: Loops | None,
        aim: Aim,
        start: Floats,
        warm: bool,
        soonest: bool,
    ) -> Iterator[tuple[Optimum, bool]]:
        """Ever better answers, and whether each is the last."""
        mdp = iteration.mdp
        if incline:
            best = slope.solve(iteration, incline, aim, start, warm, soonest or mdp.discount < 1)
            yield best, False
            if iteration.structure.is_chain:
                best = aim.combine(best, elimination.solve(mdp, aim, start, best.policy))
                yield best, False
            usable = bool(np.isfinite(best.upper - best.lower).all())
            found = squeeze.solve(iteration, Loops.none(mdp), aim, best.values if usable else start, usable)
            best = aim.combine(best, found)
        else:
            assert loops is not None
            best = squeeze.solve(iteration, loops, aim, start, warm)
        yield best, iteration.structure.is_chain
        policy = best.policy
        if mdp.discount == 1 and not np.isfinite(best.lower).all():
            policy = bellman.towards(mdp, iteration.structure.depths)
            best = aim.answer(np.nan_to_num(best.values), no_bound(mdp, start, -1), best.upper, policy)
        yield aim.combine(best, elimination.solve(mdp, aim, start, policy)), True

    def _suffices(self, found: Optimum, aim: Aim) -> bool:
        if aim.shortfall(found) <= 1:
            return True
        return len(self.mdp.successors) > SMALL and Aim(NEAR_ROUNDING, False, aim.start).shortfall(found) <= 1

    @cached_property
    def _ending(self) -> "_Part":
        return _Part(self.mdp, *graph.almost_surely_reach(self.mdp, self.mdp.terminal))


class _Part:
    """Some states, with choices that stay among them, as a model of their own."""

    def __init__(self, whole: Mdp, states: Bools, choices: Bools) -> None:
        self.states, self.choices = states, choices
        self.solver = _Solver(replace(whole, costs={}).restrict(choices))

    def lift(self, found: Optimum, elsewhere: float) -> Optimum:
        values, lower, upper = (np.where(self.states, v, elsewhere) for v in (found.values, found.lower, found.upper))
        originals: Indices = np.append(np.flatnonzero(self.choices), -1).astype(np.int32)
        loop = None
        if found.loop is not None:
            loop = np.zeros(len(self.choices), np.bool_)
            loop[self.choices] = found.loop
        return Optimum(values, lower, upper, found.proven, originals[found.policy], loop)

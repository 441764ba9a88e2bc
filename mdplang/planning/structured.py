"""Structured dynamic programming on decision diagrams (Hoey, St-Aubin, Hu and Boutilier, 1999): the pricing problem."""

from __future__ import annotations

import numpy as np

from mdplang import progress
from mdplang.checker.diagrams import KEPT_BITS, DiagramPlan, Stationary, best_of, from_start, upper_values
from mdplang.diagrams import Diagram
from mdplang.language.ir import NO_ACTION
from mdplang.problem.symbolic import SymbolicProblem, Worth, scaled
from mdplang.symbolic import UnsupportedError
from mdplang.symbolic.sets import Choices, StateSpace

MOST_SWEEPS = 20_000

_FIRST_STEPS = 64  # a guess at how many steps of a run each take a margin
_LEAST_MARGIN = 1e-13


class StructuredSolver:
    """Each solve starts from the last one for the same worth, or for its negative."""

    def __init__(self, problem: SymbolicProblem) -> None:
        self._problem = problem
        self._last: dict[Worth, Diagram] = {}
        self._suffix: tuple[Stationary, Diagram, float] | None = None

    def __call__(self, suffix: Stationary, precision: float) -> Diagram:
        guess = self._last.get(suffix.worth) if suffix.discount < 1 or suffix.problem.must_end else None
        if suffix.discount < 1:
            values, slack = _discounted(suffix, guess, precision), 0.0
        else:
            slack = max(precision / _FIRST_STEPS, _LEAST_MARGIN)
            values = _undiscounted(suffix, _first_values(suffix) if guess is None else guess, slack)
        self._last = dict(list(self._last.items())[-8:]) | {
            suffix.worth: values,
            scaled(suffix.worth, -1.0): values * -1,
        }
        self._suffix = suffix, values, slack
        return values

    def price(self, worth: Worth, precision: float) -> tuple[DiagramPlan, float]:
        """The best plan, and a proven bound on all."""
        problem, timed = self._problem, list[Diagram]()

        def decide(step: int, worths: list[Diagram], values: Diagram) -> None:
            best = best_of(problem.space, worths, problem.choices, values)
            timed.append(
                decision(
                    problem.space,
                    [kept & each.equals(best) for kept, each in zip(problem.choices, worths, strict=True)],
                )
            )

        upper = from_start(problem, upper_values(problem, worth, self, precision, seen=decide))
        timed += [decision(problem.space, problem.choices)] * (problem.steps - len(timed))
        return DiagramPlan(
            tuple(timed[::-1]), None if problem.has_horizon or not self._suffix else _greedy(*self._suffix)
        ), upper


def decision(space: StateSpace, choices: Choices) -> Diagram:
    """The first of each state's actions, or NO_ACTION."""
    negated = [rule.action.diagram * -1 for rule in space.model.rules]
    return best_of(space, negated, choices, space.model.manager.diagram(-NO_ACTION)) * -1


def _discounted(suffix: Stationary, guess: Diagram | None, precision: float) -> Diagram:
    """The least and the greatest change bracket the error that is left (MacQueen, 1966)."""
    acting, rate = suffix.acting, 1 / (1 - suffix.discount)
    values = acting * (0 if guess is None else guess)
    may_end = acting is not suffix.problem.suffix.reachable
    with progress.task("Solving") as update:
        for sweep in range(MOST_SWEEPS):
            after = suffix.backed_up(values)
            changes, size = acting.choose(after - values, np.inf).leaves, float(np.abs(after.leaves).max())
            changes = np.append(changes[changes < np.inf], [0.0] * (may_end or not acting))
            if np.ptp(changes) * rate <= max(precision * (size + abs(changes).min() * rate) / 4, 1e-13 * size * rate):
                break
            shift = 0.0 if may_end else (changes.min() + changes.max()) / 2 * (rate - 1)
            values = (after + acting * shift).rounded_up(KEPT_BITS)
            update(sweep)
    most = float(changes.max())
    return values + acting * (rate * (most + 1e-13 * size + 1e-9 * abs(most)))


def _undiscounted(suffix: Stationary, guess: Diagram, margin: float) -> Diagram:
    """Each step is raised by the margin, so the values come to bound their own backup before they stop moving."""
    values = suffix.acting.choose(guess, suffix.final)
    with progress.task("Solving") as update:
        for sweep in range(MOST_SWEEPS):
            after = suffix.backed_up(values, margin).rounded_up(KEPT_BITS)
            # A free move among equal values takes no margin, so there the values must come to rest.
            is_still = not abs(after - values) > abs(after) * (margin / 4)
            if after is values or (is_still and not after < suffix.backed_up(after)):
                return after
            if sweep >= _FIRST_STEPS and sweep.bit_count() == 1 and _rises_for_ever(suffix, values, after, margin):
                break
            values = after
            update(sweep)
    raise UnsupportedError.of("values that do not settle in a model with so many blocks", None, "add a `discount`")


def _rises_for_ever(suffix: Stationary, values: Diagram, after: Diagram, margin: float) -> bool:
    """Whether the best choices can keep a run among states whose values rise."""
    rising, worths = after - values > abs(after) * (margin / 4), suffix.worths(values, margin)
    best = best_of(suffix.problem.suffix, worths, suffix.choices, values)
    greedy = [kept & each.equals(best) for kept, each in zip(suffix.choices, worths, strict=True)]
    return bool(suffix.problem.suffix.lingering(rising, greedy)[0])


def _graph_decides(suffix: Stationary) -> tuple[Diagram, Choices] | None:
    """For one probability: the states that have the better verdict for good, and the choices by which they keep it."""
    space, middle = suffix.problem.suffix, suffix.worth[0][0] / 2 if suffix.worth else 0.0
    if suffix.problem.must_end or len(suffix.worth) != 1:
        return None
    staying, stays = space.lingering(suffix.acting & (suffix.endless > middle), suffix.choices)
    return staying | (space.reachable.without(suffix.acting) & (suffix.final > middle)), stays


def _first_values(suffix: Stationary) -> Diagram:
    """For one probability, they are exact where it is 0 or 1."""
    if not (decided := _graph_decides(suffix)):
        return suffix.acting * 0 if suffix.problem.must_end else suffix.endless
    space, (worst, best) = suffix.problem.suffix, sorted((suffix.worth[0][0], 0.0))
    hopeful = space.reaching(decided[0], suffix.choices) & (suffix.endless > (best + worst) / 2)
    return (space.strong_cyclic(decided[0], suffix.choices)[0] | hopeful).choose(best, worst)


def _greedy(suffix: Stationary, values: Diagram, margin: float) -> Diagram:
    """Among the choices that tie, without a discount, one that heads for an end."""
    space, worths = suffix.problem.suffix, suffix.worths(values)
    best = best_of(space, worths, suffix.choices, values)
    least = best - abs(best) * (4 * margin)
    tied = [kept.without(each < least) for kept, each in zip(suffix.choices, worths, strict=True)]
    if suffix.discount < 1:
        return decision(space, tied)
    settled = space.reachable.without(suffix.acting)
    heading = space.weak_plan(settled, tied)
    if suffix.problem.must_end:
        is_whole = space.owning(heading) is suffix.acting
        return first_of(space, heading, *([] if is_whole else [space.weak_plan(settled, suffix.choices)]))
    staying, stays = space.lingering(suffix.acting.without(suffix.endless < least), tied)
    plans = [heading, stays, space.weak_plan(staying | settled | space.owning(heading), tied), suffix.choices]
    if decided := _graph_decides(suffix):
        plans[:0] = decided[1], space.weak_plan(decided[0], space.strong_cyclic(decided[0], suffix.choices)[1])
    return first_of(space, *plans)


def first_of(space: StateSpace, *plans: Choices) -> Diagram:
    found = space.model.manager.diagram(NO_ACTION)
    for plan in plans:
        found = (found < 0).choose(decision(space, plan), found)
    return found

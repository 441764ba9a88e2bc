"""Structured dynamic programming on decision diagrams (Hoey, St-Aubin, Hu and Boutilier, 1999): the pricing problem."""

from __future__ import annotations

import numpy as np

from mdplang import progress
from mdplang.checker.diagrams import KEPT_BITS, DiagramPlan, Stationary, best_of, from_start, upper_values
from mdplang.diagrams import Diagram
from mdplang.language.ir import NO_ACTION
from mdplang.problem.symbolic import SymbolicProblem, Worth, scaled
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
            values = _undiscounted(suffix, _known_values(suffix)[0] if guess is None else guess, slack)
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
            values, moved = after, abs(after - values) > abs(after) * (margin / 4)
            if not moved:
                break
            update(sweep)
    return values


def _known_values(suffix: Stationary) -> tuple[Diagram, Choices | None]:
    """Where to start, which for one probability is exact where the graph decides, and the choices that keep that."""
    space, acting = suffix.problem.suffix, suffix.acting
    if suffix.problem.must_end or len(suffix.worth) != 1:
        return (acting * 0 if suffix.problem.must_end else suffix.endless), None
    best, worst = max(suffix.worth[0][0], 0.0), min(suffix.worth[0][0], 0.0)
    endless = suffix.endless > (best + worst) / 2
    staying, stays = space.lingering(acting & endless, suffix.choices)
    targets = staying | (space.reachable.without(acting) & (suffix.final > (best + worst) / 2))
    hopeful = space.weak_plan(targets, suffix.choices)[0]
    sure, nearer, _ = space.strong_cyclic_plan(targets, suffix.choices)
    return sure.choose(best, hopeful.choose(endless.choose(best, worst), worst)), [
        a | b for a, b in zip(stays, nearer, strict=True)
    ]


def _greedy(suffix: Stationary, values: Diagram, margin: float) -> Diagram:
    """Among the choices that tie, without a discount, one that heads for an end."""
    space, worths = suffix.problem.suffix, suffix.worths(values)
    best = best_of(space, worths, suffix.choices, values)
    least = best - abs(best) * (4 * margin)
    tied = [kept.without(each < least) for kept, each in zip(suffix.choices, worths, strict=True)]
    found = decision(space, tied)
    if suffix.discount < 1:
        return found
    settled = space.reachable.without(suffix.acting)
    sure = _known_values(suffix)[1]
    if not suffix.problem.must_end:
        staying, stays = space.lingering(suffix.acting.without(suffix.endless < least), tied)
        ending, heading = space.weak_plan(settled, tied)
        found = first_of(space, heading, stays, space.weak_plan(staying | ending, tied)[1], suffix.choices)
    else:
        found = first_of(space, space.weak_plan(settled, tied)[1], space.weak_plan(settled, suffix.choices)[1])
    return found if sure is None else space.owning(sure).choose(decision(space, sure), found)


def first_of(space: StateSpace, *plans: Choices) -> Diagram:
    found = space.model.manager.diagram(NO_ACTION)
    for plan in plans:
        found = (found < 0).choose(decision(space, plan), found)
    return found

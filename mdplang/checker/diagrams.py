"""Bounds on decision diagrams, by the Bellman inequalities and by backward induction, with rounding counted.

Only upper bounds are worked out. A plan's lower bound is the negative of its upper bound for the negated worth.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mdplang import progress
from mdplang.checker.bellman import STORED_ULPS
from mdplang.diagrams import Diagram, Semiring
from mdplang.interval import ULP, Interval
from mdplang.problem.symbolic import Chance, SymbolicProblem, Worth, scaled
from mdplang.symbolic import Rule
from mdplang.symbolic.sets import Choices, StateSpace

KEPT_BITS = 46  # of a value, so that those which differ only by rounding share a leaf

_UNDERFLOW = 1e-290  # more than all the products of one step can gain by being kept from 0

Payments = Sequence[tuple[Diagram, Diagram]]  # for each rule: their sum, and the sum of their sizes


def rounding(rule: Rule) -> float:
    """Of an expectation, relative to that of the sizes: a product and a sum for each bit of a draw or of a slot."""
    return ULP * (4 * rule.random_bits + 2 * STORED_ULPS + 16)


def best_of(space: StateSpace, worths: Sequence[Diagram], choices: Choices, otherwise: Diagram) -> Diagram:
    """In each state that has one of these choices."""
    best = space.model.manager.minus_infinity
    for rule, worth, kept in zip(space.model.rules, worths, choices, strict=True):
        best = best.maximum(kept.sum_product(worth, rule.levels, Semiring.MAXIMUM))
    return best.equals(-np.inf).choose(otherwise, best)


def upper_worths(
    space: StateSpace, later: Diagram, paid: Payments, choices: Choices, discount: float = 1.0, margin: float = 0.0
) -> list[Diagram]:
    """No less than each choice's payment and the values after it; and more by the margin, relative to their sizes.

    Where there is no discount, a free move among equal values gives just that value.
    """
    rules, leaves = space.model.rules, later.leaves
    used = [place for place, kept in enumerate(choices) if kept]
    drawing = [place for place in used if rules[place].random_bits]
    means = dict(zip(used, space.regress(later, Semiring.REALS, used), strict=True))
    mixed = drawing if leaves[0] < 0 < leaves[-1] else []
    sizes = dict(zip(mixed, space.regress(abs(later), Semiring.REALS, mixed), strict=True)) if mixed else {}
    free = [place for place in drawing if discount == 1 and choices[place].without(paid[place][1] > 0)]
    most = dict(zip(free, space.regress(later, Semiring.MAXIMUM, free), strict=True)) if free else {}
    found = [space.model.manager.zero] * len(rules)
    for place in used:
        kept, (amount, gross) = choices[place], paid[place]
        mean, error = kept * means[place], margin + rounding(rules[place])
        if discount == 1 and not gross and place not in drawing:
            found[place] = mean
            continue
        size = (kept * sizes[place] if place in sizes else abs(mean)) * discount + kept * gross
        worth = mean * discount + kept * amount + size * error + (size > 0) * _UNDERFLOW
        exact = mean if place not in drawing else worth.minimum(kept * most[place]) if place in most else worth
        found[place] = (gross > 0).choose(worth, exact) if discount == 1 else worth
    return found


@dataclass(frozen=True, eq=False)
class Stationary:
    """The part of a problem in which the clock no longer matters, among some choices."""

    problem: SymbolicProblem
    worth: Worth
    choices: Choices
    is_of_one_plan: bool

    @cached_property
    def discount(self) -> float:
        """Under a discount, the formulas are settled by now, and only the totals are left."""
        return self.problem.discount if self.problem.is_paid else 1.0

    @cached_property
    def acting(self) -> Diagram:
        return self.problem.suffix.owning(self.choices)

    @cached_property
    def final(self) -> Diagram:
        """Of the other states."""
        problem = self.problem
        resting = problem.suffix.reachable.without(self.acting) * (self.discount == 1)
        return (resting * _up(self.worth, problem.at_rest(self.worth, problem.steps))).rounded_up(KEPT_BITS)

    @cached_property
    def endless(self) -> Diagram:
        """What a run that never ends is worth. If none counts, a plan must end, and others need no bound."""
        problem = self.problem
        if problem.must_end or self.discount < 1:
            return problem.space.model.manager.diagram(np.inf if self.is_of_one_plan and problem.must_end else -np.inf)
        return _up(self.worth, problem.for_ever(self.worth))

    def worths(self, values: Diagram, margin: float = 0.0) -> list[Diagram]:
        return upper_worths(
            self.problem.suffix, values, self.problem.paid(self.worth), self.choices, self.discount, margin
        )

    def backed_up(self, values: Diagram, margin: float = 0.0) -> Diagram:
        return best_of(self.problem.suffix, self.worths(values, margin), self.choices, self.final)

    def is_bounded_by(self, values: Diagram) -> bool:
        """No choice has a positive advantage, and no run can stay for ever where that would be worth more."""
        if not np.isfinite(values.leaves).all() or values.without(self.acting) is not self.final:
            return False
        if values < self.backed_up(values):
            return False
        low = self.acting & (values < self.endless)
        return not low or not self.problem.suffix.lingering(low, self.choices)[0]


@dataclass(frozen=True, eq=False)
class DiagramPlan:
    """The action in each state and memory."""

    timed: tuple[Diagram, ...]  # for each step in which the clock matters
    suffix: Diagram | None

    def choices(self, problem: SymbolicProblem, step: int) -> Choices:
        return problem.chosen(self.timed[step] if step < len(self.timed) or self.suffix is None else self.suffix)


Solver = Callable[[Stationary, float], Diagram]  # untrusted: values that may bound it, to about that precision


def upper_values(
    problem: SymbolicProblem,
    worth: Worth,
    solve: Solver,
    precision: float,
    plan: DiagramPlan | None = None,
    seen: Callable[[int, list[Diagram], Diagram], None] | None = None,
) -> Diagram | None:
    """At step 0, on a plan or on all. `seen` is shown each timed step's worths and values, the last first."""
    space, steps = problem.space, problem.steps
    values = _up(worth, problem.at_rest(worth, steps)) * space.reachable
    if not problem.has_horizon:
        choices = plan.choices(problem, steps) if plan else problem.choices
        suffix = Stationary(problem, worth, [each & space.lasting for each in choices], plan is not None)
        if not suffix.is_bounded_by(found := solve(suffix, precision)):
            return None
        if suffix.discount < 1:
            weight = suffix.discount**steps
            gross = abs(found) * (weight * (steps + 1)) + abs(values).without(~found)
            found = found * weight + values + gross * (16 * ULP)
        values = found
    paid = problem.paid(worth)
    with progress.task("Planning backwards in time", steps) as update:
        for step in reversed(range(steps)):
            weight, choices = problem.discount**step, plan.choices(problem, step) if plan else problem.choices
            faded = (
                paid if weight == 1 else [(amount * weight, gross * (weight * (step + 1))) for amount, gross in paid]
            )
            worths = upper_worths(space.at(step), values, faded, choices)
            values = best_of(
                space, worths, choices, _up(worth, problem.at_rest(worth, step)) * space.reachable
            ).rounded_up(KEPT_BITS)
            if seen:
                seen(step, worths, values)
            update(steps - step)
    return space.given(values, 0)


def from_start(problem: SymbolicProblem, values: Diagram | None) -> float:
    """An upper bound on their mean."""
    if values is None:
        return np.inf
    space, at_start = problem.space, values * problem.space.starts
    leaves = space.starts.choose(at_start, -np.inf).leaves
    error = (rounding(space.model.start) * problem.at_start(abs(at_start)) + _UNDERFLOW) * bool(at_start)
    return min(problem.at_start(at_start) + error, float(leaves[-1]))


def expect(
    problem: SymbolicProblem, plan: DiagramPlan, worth: Worth, solve: Solver, precision: float, upper: float | None
) -> Interval:
    """For a plan that has an admissible action wherever it needs one."""
    upper = from_start(problem, upper_values(problem, worth, solve, precision, plan)) if upper is None else upper
    lower = -from_start(problem, upper_values(problem, scaled(worth, -1.0), solve, precision, plan))
    found = Interval((lower + upper) / 2 if np.isfinite(upper - lower) else np.nan, lower + 0.0, upper + 0.0)
    is_chance = len(worth) == 1 and isinstance(worth[0][1], Chance)
    return found.clipped(min(worth[0][0], 0.0), max(worth[0][0], 0.0)) if is_chance else found


def is_complete(problem: SymbolicProblem, plan: DiagramPlan) -> bool:
    """Whether it has an admissible action wherever there is one, at every step."""
    space, acting = problem.space, problem.space.owning(problem.choices)
    for decision in dict.fromkeys((*plan.timed, *[plan.suffix] * (not problem.has_horizon))):
        wanted = acting if decision in plan.timed else acting & space.lasting
        own = (
            [a & b for a, b in zip(problem.chosen(decision), problem.choices, strict=True)]
            if decision is not None
            else None
        )
        if own is None or wanted.without(space.owning(own)):
            return False
    return len(plan.timed) == problem.steps


def _up(worth: Worth, summed: tuple[Diagram, Diagram]) -> Diagram:
    """The weights of some verdicts, given the sum of their sizes. One alone is exact."""
    total, gross = summed
    return total + gross * (16 * ULP * (sum(isinstance(each, Chance) for _, each in worth) > 1))

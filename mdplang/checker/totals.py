"""Proven bounds on arithmetic of a policy's totals and averages."""

import math
from dataclasses import replace

from mdplang.answer import Figure
from mdplang.checker.mixture import Mixture, cost_floor
from mdplang.interval import Interval
from mdplang.language import ir
from mdplang.problem.arithmetic import Calculated, NoFigureError, calculate, sums_in
from mdplang.problem.definition import Problem
from mdplang.problem.objectives import NETTING_ERROR, Objective, Payoff

_FINEST = 1e-14


def calculated(
    problem: Problem,
    policy: Mixture,
    arithmetic: ir.Arithmetic,
    blank: Figure,
    tolerance: float,
    known: Payoff | None = None,
) -> tuple[Figure, bool]:
    """The figure, and whether it is proven to the tolerance or is said to have no value.

    `known` is the quantity that planning used for it, whose evaluations are at hand.
    """
    quantities = {each.without_constant: known or problem.payoff(each) for each in sums_in(arithmetic) if each.weights}
    for precision in (tolerance / 16, max(tolerance / 1e4, _FINEST), _FINEST):
        totals = {form: _closely(policy, total, precision) for form, total in quantities.items()}
        try:
            figure, gross = calculate(arithmetic, totals)
        except NoFigureError as reason:
            found, close = replace(blank, undefined=str(reason)), True
            continue
        floor = cost_floor(gross)
        if not gross and not figure.least_size:  # nothing is sure to be paid
            floor = min((policy.floor(Objective(1, each)) for each in quantities.values()), default=floor)
        close = figure.width == 0 or figure.within(tolerance, floor)
        at_zero = not figure.within(0.1, 0.0) or (bool(blank.met) and blank.threshold == 0)
        cancels = at_zero and 0 < max(map(abs, figure.bounds)) <= tolerance * floor and gross > 2 * figure.least_size
        found = replace(blank, estimate=figure.estimate, bounds=figure.bounds, cancels=cancels)
        if figure.width == 0 or figure.within(tolerance / 8, floor):
            break
    return found, close


def allowing_for_netting(policy: Mixture, total: Payoff, figure: Interval) -> Interval:
    """The amounts of several accounts were added up for each choice, which rounds them relative to their sizes."""
    if len(total.weights or ()) < 2:
        return figure
    error = 4 * NETTING_ERROR * policy.cancelled(Objective(1, total))
    return Interval(figure.estimate, figure.lower - error, figure.upper + error)


def _closely(policy: Mixture, total: Payoff, precision: float) -> Calculated:
    objective = Objective(1, total)
    figure = policy.closely(objective, precision)
    gross = figure.least_size + 2 * policy.cancelled(objective)
    return Calculated(allowing_for_netting(policy, total, figure), gross if math.isfinite(gross) else 0.0)

"""The steps in which the clock matters: an upper bound by backward induction, and a plan's occupation measure.

Neither shares any arithmetic with the induction that finds plans. Values are in the units of step 0, and -inf marks a
state from which something that must be certain is not.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from mdplang import work
from mdplang.checker.bellman import STORED_ULPS, UNDERFLOW
from mdplang.interval import ULP, Interval
from mdplang.kernels import kernel
from mdplang.limits import Limit
from mdplang.logic import Product, Stage
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.graph import reachable
from mdplang.mdp.layout import Rows
from mdplang.mdp.repeats import halves
from mdplang.policy.controller import ACTION, MODE, NEXT_MODE, STATE, STEP, Controller
from mdplang.policy.plan import Plan

TIMED_WORK = Limit("timed_work", 200_000_000_000, "transitions times steps")

LEAST_MASS = 1e-150  # no mass is rounded to less, so a plan reaches just the states that can occur
_OUTCOMES_PER_CALL = 50_000_000
_INTERPRETED_OUTCOMES = 20_000
_LONG_STRETCH = 4_096  # steps without a change of action, for which squaring a matrix may pay


@dataclass(frozen=True, eq=False)
class Stretch:
    """Some steps of one stage."""

    stage: Stage
    steps: range
    rewards: Floats
    resting: Floats  # the values of the states without a choice
    live: Indices  # a run can be in only the first `live[k]` states at the kth step


@dataclass(frozen=True, eq=False)
class Occupation:
    visits: Floats  # (choices,) expected uses, discounted to step 0
    stopped: Floats  # (states,) the probability of stopping there for want of a choice
    mass: Floats  # (modes, states) the distribution of the runs still going afterwards
    relative_error: float


def expectation(mass: Floats, estimates: Floats, lower: Floats, upper: Floats, relative_error: float = 0) -> Interval:
    """The mean of bounded values under a mass that is itself right to a relative error."""
    exact = lower is upper and np.isfinite(lower).all()
    held = slice(None) if exact else mass > 0
    error = math.expm1(relative_error) + 2 * STORED_ULPS * ULP  # the stored start, and NumPy's pairwise sum

    def mean(values: Floats) -> tuple[float, float]:
        terms, finite = mass[held] * values[held], values if exact else np.nan_to_num(values[held], posinf=0, neginf=0)
        # A mass may have been raised to LEAST_MASS once for each transition and step.
        stray = (1e15 * LEAST_MASS if relative_error else UNDERFLOW) * max(
            finite.max(initial=0), -finite.min(initial=0)
        )
        total, size = float(terms.sum()), float(np.abs(terms, out=terms).sum())
        return total, (error * size if size < math.inf else 0.0) + float(stray)

    with np.errstate(invalid="ignore"):
        (low, below), (high, above) = [mean(lower)] * 2 if lower is upper else (mean(lower), mean(upper))
        estimate = low if estimates is lower else mean(estimates)[0]
    return Interval(estimate, float(np.fmax(low - below, -np.inf)), float(np.fmin(high + above, np.inf)))


def at_start(mdp: Mdp, lower: Floats, upper: Floats, estimates: Floats | None = None) -> Interval:
    """The same under the model's start. By default the estimates lie midway."""
    starts = np.flatnonzero(mdp.start > 0)
    low, high = lower[starts], upper[starts]
    if low.min() == high.max():
        return Interval.exactly(float(low[0]))
    with np.errstate(invalid="ignore"):
        middle = (low + high) / 2 if estimates is None else estimates[starts]
    return expectation(mdp.start[starts], np.fmin(np.fmax(middle, low), high), low, high)


def backward_bound(stretches: Sequence[Stretch], final: Floats, start: Floats, negligible: float) -> float:
    """No policy earns more from the start. A change below `negligible` is not passed on, and is added at the end.

    Where all numbers have one sign nothing cancels, so rounding is a share of the result. Otherwise each value is
    rounded up by a share of the terms that it was made from.
    """
    numbers = [final, *(array for each in stretches for array in (each.rewards, each.resting))]
    mixed = any((array > 0).any() for array in numbers) and any((array[array < 0] > -np.inf).any() for array in numbers)
    values, scratch, relative, absolute = final.copy(), np.empty((2, len(final))), 0.0, 0.0
    for stretch in reversed(stretches):
        mdp, steps, (deciding, drawing) = stretch.stage.mdp, stretch.steps, halves(stretch.stage.mdp)
        rows = deciding.rows._replace(
            rewards=stretch.rewards, discount=float(mdp.discount) if stretch.rewards.any() else 1.0
        )
        error = ULP * (int(np.diff(mdp.first_outcome).max(initial=0)) + 2 * STORED_ULPS + 12)
        model = (stretch.resting, mdp.furthest_successors, stretch.live)
        step, low = steps.stop, 0
        for budget in call_budgets(mdp, len(steps)):
            span = (steps.start, max(steps.start, step - budget), step)
            low, read = _back_up(rows, drawing, model, values, scratch, span, low, error * mixed, negligible)
            work.spend(read)
            if (step := span[1]) == steps.start:
                break
        relative += 0.0 if mixed else len(steps) * (error + ULP)
        absolute += len(steps) * (negligible + UNDERFLOW)
    values = values[: len(start)]
    return expectation(start, values, values, values, relative).upper + 2 * absolute


def live_stretches(product: Product, steps: int) -> Iterator[tuple[Stage, range, Indices]]:
    """The first steps by stage, each with how many of the lowest states a run can be in, until that stops growing."""
    live = int(np.flatnonzero(product.stages[0].mdp.start)[-1]) + 1
    for stage, span in product.stretches(steps):
        furthest, counts = stage.mdp.furthest_successors, [live]
        while len(counts) <= len(span) and furthest[live - 1] >= live:
            counts.append(live := int(furthest[live - 1]) + 1)
        yield stage, span, np.array(counts, np.int32)


def call_budgets(mdp: Mdp, steps: int) -> Iterator[int]:
    """Steps for each call of a kernel: few at first, while it may still be interpreted."""
    TIMED_WORK.verify(steps * len(mdp.successors), "planning over time", advice="shorten the horizon or the deadlines")
    outcomes = _INTERPRETED_OUTCOMES
    while True:
        yield max(1, outcomes // (len(mdp.successors) + mdp.state_count))
        outcomes = min(2 * outcomes, _OUTCOMES_PER_CALL)


class Flow:
    """A plan's distribution over modes and states, pushed through one stage. No term is negative, so none cancels."""

    def __init__(self, mdp: Mdp, plan: Plan, mass: Floats, steps: range) -> None:
        """`mass` is (modes, states), as it is at the first of the steps."""
        self.mdp, self.step, self.error = mdp, steps.start, 0.0
        count = mdp.state_count
        self.mass = np.pad(mass, ((0, 0), (0, count - mass.shape[1]))).ravel()
        self.visits, self.stopped = np.zeros(mdp.choice_count), np.zeros(count)
        changes = plan.changes[:, slice(*np.searchsorted(plan.changes[0], [steps.start, steps.stop]))]
        self.changes = changes[:, changes[1] < count]
        self.changes[2] = mdp.find_choices(self.changes[1], self.changes[2])
        self.choices = mdp.find_choices(np.arange(count, dtype=np.int32), plan.in_modes(steps.start)[:, :count]).ravel()
        controller = plan.controller or Controller.empty(count)
        own = controller.draws[STATE] < count
        draws = np.ascontiguousarray(controller.draws[:, own])
        draws[ACTION] = mdp.find_choices(draws[STATE], draws[ACTION])
        self._draws = draws, controller.chances[own], controller.lasting

    def advance(self, end: int) -> None:
        """To this step."""
        mdp, modes = self.mdp, len(self.mass) // self.mdp.state_count
        crowd = (
            mdp.most_predecessors * modes + 2 if len(self._draws[1]) else min(mdp.most_predecessors, mdp.state_count)
        )
        for budget in call_budgets(mdp, end - self.step):
            if self.step == end or not self.mass.any():
                break
            stop = min(end, self.step + budget)
            due = np.ascontiguousarray(self.changes[:, slice(*np.searchsorted(self.changes[0], [self.step, stop]))])
            tallies = (self.mass, np.zeros(len(self.mass)), self.visits, self.stopped)
            work.spend(_push(mdp.rows, self.choices, due, self._draws, tallies, self.step, stop))
            self.error += (stop - self.step) * (crowd / 2 + STORED_ULPS + 4) * ULP
            self.step = stop
        self.step = end


def push_forward(mdp: Mdp, plan: Plan, mass: Floats, steps: range) -> Occupation:
    flow = Flow(mdp, plan, mass, steps)
    may_square = len(steps) > _LONG_STRETCH and not plan.controller
    marks = np.unique(np.append(flow.changes[0] if may_square else [], [steps.start, steps.stop])).astype(int)
    long = np.flatnonzero((np.diff(marks) > _LONG_STRETCH) & may_square)
    cuts = np.unique([steps.start, *(marks[long] + 1), *marks[long + 1], steps.stop]).tolist()
    for begin, end in pairwise(cuts):
        if begin - 1 in marks[long] and (size := _push_by_squaring(flow, range(begin, end))):
            flow.step, flow.error = end, flow.error + (end - begin) * (size + STORED_ULPS + 4) * ULP
        flow.advance(end)
    return Occupation(flow.visits, flow.stopped, flow.mass.reshape(len(mass), -1), flow.error)


def _push_by_squaring(found: Flow, steps: range) -> int:
    """Take many steps with the same choices at once, if that is quicker. Returns the matrix's size, or else 0."""
    mdp, choices = found.mdp, found.choices
    states = np.flatnonzero(reachable(mdp, found.mass > 0, mdp.taken_by(choices)))
    size, moving = len(states), choices[states] >= 0
    cost = 2 * size**3 * len(steps).bit_length()
    if not size or cost > 10 * len(steps) * mdp.state_count:
        return 0
    work.spend(cost)

    def times(left: Floats, right: Floats) -> Floats:
        product = np.einsum("ij,jk", left, right)  # BLAS would round differently for each number of threads
        return np.where(product > 0, np.maximum(product, LEAST_MASS), 0.0)

    power = np.diag(1.0 * ~moving)
    power[moving] = mdp.transitions[choices[states[moving]]][:, states].toarray()
    power, series = times(power, np.eye(size)), np.eye(size)  # of 2 ** bit steps, and the discounted sum over them
    mass, step = found.mass[None, states], steps.start
    for bit in range(len(steps).bit_length()):
        if len(steps) >> bit & 1:
            found.visits[choices[states[moving]]] += _weight(mdp.discount, step) * times(mass, series)[0, moving]
            mass, step = times(mass, power), step + 2**bit
        series, power = series + _weight(mdp.discount, 2**bit) * times(power, series), times(power, power)
    found.stopped[states] += mass[0] * ~moving
    found.mass[states] = mass[0] * moving
    return size


def _weight(discount: float, step: int) -> float:
    return max(discount**step, LEAST_MASS)


@kernel
def _back_up(
    rows: Rows,
    drawing: Rows,
    model: tuple[Floats, Indices, Indices],
    values: Floats,
    scratch: Floats,
    span: tuple[int, int, int],
    low: int,
    padding: float,
    negligible: float,
) -> tuple[int, int]:
    first_choice, first_outcome, _, _, rewards, discount = rows
    resting, furthest, live = model
    origin, earliest, latest = span
    read, fresh, later = 0, scratch[0], scratch[1] if len(drawing.first_outcome) > 1 else values
    for step in range(latest - 1, earliest - 1, -1):
        high, weight = int(live[min(step - origin, len(live) - 1)]), discount ** float(step)
        for row in range(len(drawing.first_outcome) - 1):
            later[row] = _mean(drawing, np.uint32(row), values, padding)
        for state in range(np.uint32(low), np.uint32(high)):
            best = resting[state] if first_choice[state] == first_choice[state + 1] else -np.inf
            for choice in range(first_choice[state], first_choice[state + 1]):
                paid = weight * rewards[choice]
                worth = paid + _mean(rows, choice, later, padding)
                if padding > 0:
                    worth += (padding + (step * ULP if discount < 1 else 0.0)) * abs(paid)
                if not worth <= best:
                    best = worth if worth < np.inf else np.inf  # which is where NaN goes too
            fresh[state] = best
        read += max(int(first_outcome[first_choice[high]]) - int(first_outcome[first_choice[min(low, high)]]), 1)
        read += int(drawing.first_outcome[-1])
        lowest_changed = len(furthest)
        for state in range(high - 1, low - 1, -1):
            old, new = values[state], fresh[state]
            if new != old and not abs(new - old) <= negligible + 2 * ULP * min(abs(new), abs(old)):
                values[state], lowest_changed = new, state
        # A state none of whose successors changed would get the same value again.
        if discount == 1.0:
            while low > 0 and furthest[low - 1] >= lowest_changed:
                low -= 1
            while low < len(furthest) and furthest[low] < lowest_changed:
                low += 1
    return low, read


@kernel
def _mean(rows: Rows, choice: int, values: Floats, padding: float) -> float:
    total = size = 0.0
    for outcome in range(rows.first_outcome[choice], rows.first_outcome[choice + 1]):
        term = rows.probabilities[outcome] * values[rows.successors[outcome]]
        total += term
        size += abs(term)
    return total + padding * size if padding > 0 and total > -np.inf else total


@kernel
def _push(
    rows: Rows,
    choices: Indices,
    changes: Indices,
    drawing: tuple[Indices, Floats, int],
    tallies: tuple[Floats, Floats, Floats, Floats],
    start: int,
    stop: int,
) -> int:
    _, first_outcome, successors, probabilities, _, discount = rows
    (draws, chances, lasting), (mass, arriving, visits, stopped) = drawing, tallies
    due = read = 0
    count = len(stopped)
    for step in range(start, stop):
        while due < changes.shape[1] and changes[0, due] == step:
            choices[changes[1, due]] = changes[2, due]
            due += 1
        weight = max(discount ** float(step), LEAST_MASS)
        low, high = (
            np.searchsorted(draws[STEP], min(step, lasting)),
            np.searchsorted(draws[STEP], min(step, lasting) + 1),
        )
        # The draws come first, and take the mass of their places with them.
        for mode in range(-1, len(mass) // count):
            for entry in range(low if mode < 0 else 0, high if mode < 0 else count):
                if mode < 0:
                    state, choice, after = draws[STATE, entry], draws[ACTION, entry], draws[NEXT_MODE, entry] * count
                    share = mass[draws[MODE, entry] * count + state] * chances[entry]
                else:
                    state, after = entry, mode * count
                    share, choice = mass[after + state], choices[after + state]
                if share > 0 and choice < 0:
                    stopped[state] += share
                elif share > 0:
                    visits[choice] += weight * share
                    read += 2 * (int(first_outcome[choice + 1]) - int(first_outcome[choice]))
                    for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                        arriving[after + successors[outcome]] += max(share * probabilities[outcome], LEAST_MASS)
            for entry in range(low, high if mode < 0 else low):
                mass[draws[MODE, entry] * count + draws[STATE, entry]] = 0.0
        for place in range(len(mass)):
            mass[place], arriving[place] = arriving[place], 0.0
        read += len(mass)
    return read

"""Distances for one pair, a list of pairs, or all of them, on the part of the model that can affect them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdplang import progress
from mdplang.abstraction.bisimulation import bisimilar
from mdplang.abstraction.metric.couplings import ENDED, Space
from mdplang.abstraction.metric.search import PAIRS, Coupling, Search, Tracer
from mdplang.abstraction.quotient import fingerprint_sets, merge, number_rows
from mdplang.abstraction.union import ExactModel
from mdplang.diagnostics import fault
from mdplang.limits import Limit
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import offsets

Pair = tuple[int, int]

DEFAULT_DISCOUNT = 0.9
NEEDED, WANTED = 1e-6, 1e-10
STEPS = Limit("distance_steps", 5_000_000, "steps that still count")

MOST_SWEEPS_FOR_BOUNDS = 300
MOST_WORK_FOR_BOUNDS = 200_000_000  # outcomes read


@dataclass(frozen=True, eq=False)
class Distances:
    pairs: Indices  # (pairs, 2)
    values: Floats
    error: float  # no value is further than this from the true distance
    discount: float
    explored: int  # the pairs that were given couplings
    exact: tuple[Fraction, ...] | None = None

    def matrix(self) -> Floats:
        """The distances as a symmetric table, with NaN for pairs that were not asked for."""
        size = int(self.pairs.max(initial=0)) + 1
        table = np.full((size, size), np.nan)
        np.fill_diagonal(table, 0.0)
        lefts, rights = self.pairs.T
        table[lefts, rights] = table[rights, lefts] = self.values
        return table


class Query(NamedTuple):
    asked: Indices  # (pairs, 2)
    given: Indices  # (estimates, 2)
    known: Floats

    @staticmethod
    def of(
        mdp: Mdp,
        pairs: Sequence[Pair] | Indices | None,
        estimates: Mapping[Pair, Fraction | float] | None,
        limit: Limit,
    ) -> "Query":
        if pairs is None:
            verify_table_fits(mdp.state_count, limit)
            pairs = np.column_stack(np.triu_indices(mdp.state_count, 1)).astype(np.int32)
        known = np.array(list((estimates or {}).values()), float)
        if not (np.isfinite(known) & (known >= 0)).all():
            raise fault("an estimate of a distance is negative or not finite", hint="give a number from 0 up")
        return Query(_verified_pairs(mdp, pairs), _verified_pairs(mdp, list(estimates or {})), known)


def distance_discount(model: Mdp | ExactModel, discount: Fraction | float | None = None) -> Fraction:
    """The one given, or else the model's own if it has one."""
    if discount is None:
        discount = model.discount if model.discount < 1 else DEFAULT_DISCOUNT
    if not 0 < float(discount) <= 1 - 1e-9:
        message = f"a distance needs a discount above 0 and at least 1e-9 below 1, not {float(discount):.12g}"
        raise fault(message, hint="try 0.9")
    return as_fraction(discount)


def as_fraction(number: Fraction | float) -> Fraction:
    """A float is read as its decimal text."""
    return number if isinstance(number, Fraction) else Fraction(str(number))


def distances(
    mdp: Mdp,
    pairs: Sequence[Pair] | Indices | None = None,
    discount: Fraction | float | None = None,
    *,
    tolerance: float | None = None,
    estimates: Mapping[Pair, float] | None = None,
    trace: Callable[[Coupling], None] | None = None,
) -> Distances:
    """Distances between the given pairs of states, or between all.

    The default tolerance is 1e-6, and a search that stays small goes on to 1e-10. Both shrink in proportion if
    all rewards and distances are below 1.
    The search takes `estimates` as they are and looks no further there, so results are too high if those are.
    `trace` is called with each coupling when it is first chosen and whenever it is replaced.
    """
    discount = float(distance_discount(mdp, discount))
    if tolerance is not None and not 0 < tolerance < np.inf:
        raise fault(f"the tolerance must be above 0, not {tolerance:g}", hint="try 1e-6")
    asked, given, known = Query.of(mdp, pairs, estimates, PAIRS)
    if not len(asked):
        return Distances(asked, np.empty(0), 0.0, discount, 0)
    largest = largest_distance(mdp, discount)
    reach = max(largest, known.max(initial=0))
    unit = min(max(reach, float(np.abs(mdp.rewards).max(initial=0))), 1.0) or 1.0
    needed, wanted = (NEEDED * unit, WANTED * unit) if tolerance is None else (tolerance, tolerance)
    steps = _effective_horizon(discount, reach, wanted / 4)
    STEPS.verify(steps, f"a distance at discount {discount}", advice="use a lower discount")

    with progress.task("Measuring distances"):
        near, states = _neighbourhood(mdp, asked.ravel(), steps)
        inside = np.isin(given, states).all(axis=1) & (given[:, 0] != given[:, 1])
        given, known = np.searchsorted(states, given[inside]), known[inside]
        small, blocks = (near, np.arange(len(states))) if trace else merge_bisimilar(near, np.unique(given).tolist())
        search = Search(_space_of(small, discount, largest, steps))
        if trace:
            search.on_round = Tracer(near, states, trace)
        search.fix(search.number(*blocks[given].T), known)
        query = search.number(*blocks[np.searchsorted(states, asked)].T)
        lower, upper = search.bounds(query, 1.5 * needed, 1.5 * wanted)
    error = float((upper - lower).max()) / 2 + reach * discount**steps
    return Distances(asked, np.maximum(lower + upper, 0) / 2, error, discount, len(search.explored))


def verify_table_fits(states: int, limit: Limit = PAIRS, advice: str = "ask for the pairs that you need") -> None:
    count = states * (states - 1) // 2
    limit.verify(count, f"a table of all distances between {states:,} states ({count:,} pairs)", advice=advice)


def _verified_pairs(mdp: Mdp, pairs: Sequence[Pair] | Indices) -> Indices:
    array = np.array(pairs, np.int64).reshape(-1, 2)
    if len(outside := array[(array < 0) | (array >= mdp.state_count)]):
        raise fault(f"there is no state {outside[0]}", hint=f"states are numbered from 0 to {mdp.state_count - 1}")
    return array.astype(np.int32)


def largest_distance(mdp: Mdp, discount: float) -> float:
    rewards = np.append(mdp.rewards, 0.0) if mdp.terminal.any() else mdp.rewards
    return float(np.ptp(rewards)) / (1 - discount)


def _effective_horizon(discount: float, largest: float, tolerance: float) -> int:
    """After this many steps, nothing moves a distance by more than the tolerance."""
    return max(1, math.ceil(math.log(tolerance / max(largest, tolerance)) / math.log(discount)))


def _neighbourhood(mdp: Mdp, sources: Indices, radius: int) -> tuple[Mdp, Indices]:
    """The states within `radius` steps of the sources, and their numbers in `mdp`. Those on the boundary loop."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import dijkstra

    arrays = (mdp.probabilities, mdp.successors, mdp.first_outcome[mdp.first_choice])
    graph = csr_array(arrays, shape=(mdp.state_count, mdp.state_count))
    depths = dijkstra(graph, indices=np.unique(sources), unweighted=True, min_only=True, limit=radius)
    inside = depths <= radius
    states, numbers = np.flatnonzero(inside).astype(np.int32), offsets(inside)
    near = replace(mdp, costs={}).restrict(inside[mdp.owners])
    near = _with_self_loops(near, depths[near.owners] == radius)
    first_choice = np.append(near.first_choice[states], near.first_choice[-1])
    return replace(
        near, first_choice=first_choice, successors=numbers[near.successors], start=mdp.start[states]
    ), states


def merge_bisimilar(mdp: Mdp, apart: Sequence[int] = ()) -> tuple[Mdp, Indices]:
    """Merge states that are bisimilar action by action, and so at distance 0. Also gives the block of each state."""
    mdp = replace(mdp, costs={})
    states, choices = bisimilar(mdp, by_name=True, apart=apart)
    quotient = merge(mdp, (), states.parts, choices.parts, exact=True)
    return quotient.mdp, quotient.block_of_state


def _space_of(mdp: Mdp, discount: float, largest: float, steps: int) -> Space:
    """The model in the form that the kernels take, where a terminal state loops."""
    action_sets = np.where(mdp.terminal, np.int32(ENDED), number_rows([fingerprint_sets(mdp, mdp.actions)]))
    ends = np.flatnonzero(mdp.terminal)
    at_choice = mdp.first_choice[ends]
    endless = replace(
        mdp,
        first_choice=offsets(np.maximum(np.diff(mdp.first_choice), 1)),
        first_outcome=offsets(np.insert(np.diff(mdp.first_outcome), at_choice, 1)),
        successors=np.insert(mdp.successors, mdp.first_outcome[at_choice], ends),
        probabilities=np.insert(mdp.probabilities, mdp.first_outcome[at_choice], 1.0),
        rewards=np.insert(mdp.rewards, at_choice, 0.0),
    )
    # The first coupling matches outcomes in order, and likeliest with likeliest is seldom far from the best.
    choice_of = np.repeat(np.arange(endless.choice_count), np.diff(endless.first_outcome))
    order = np.lexsort((endless.successors, -endless.probabilities, choice_of))
    sweeps = min(steps, MOST_SWEEPS_FOR_BOUNDS, 1 + MOST_WORK_FOR_BOUNDS // len(order))
    return Space(
        endless.first_choice,
        endless.first_outcome,
        endless.successors[order],
        endless.probabilities[order],
        endless.rewards,
        action_sets,
        _value_bounds(endless, action_sets, discount, largest, sweeps),
        discount,
        largest,
    )


def _value_bounds(mdp: Mdp, action_sets: Indices, discount: float, largest: float, steps: int) -> Floats:
    """Upper bounds go by way of an imaginary state that pays the usual reward for ever.

    Lower bounds are differences in the most and the least that can be earned in some number of steps.
    """
    unusual = (action_sets != ENDED) & (
        action_sets != np.bincount(action_sets[action_sets != ENDED], minlength=1).argmax()
    )
    deviations = np.where(unusual[mdp.owners], largest, np.abs(mdp.rewards - np.median(mdp.rewards)))
    amounts = np.column_stack([deviations, mdp.rewards, -mdp.rewards])
    bounds = np.zeros((mdp.state_count, 3))
    bounds[:, 0] = largest
    for _ in range(steps):
        bounds = np.maximum.reduceat(amounts + discount * (mdp.transitions @ bounds), mdp.first_choice[:-1])
    return bounds


def _with_self_loops(mdp: Mdp, choices: Bools) -> Mdp:
    widths = np.diff(mdp.first_outcome)
    kept = np.repeat(~choices, widths)
    kept[mdp.first_outcome[:-1]] = True
    first_outcome = offsets(np.where(choices, 1, widths))
    successors, probabilities = mdp.successors[kept], mdp.probabilities[kept]
    successors[first_outcome[:-1][choices]] = mdp.owners[choices]
    probabilities[first_outcome[:-1][choices]] = 1.0
    return replace(mdp, first_outcome=first_outcome, successors=successors, probabilities=probabilities)

"""Plans that show a mixture's long-run averages on every run.

Where the plans of a mixture stay in one end component, a stationary policy that takes each choice with their mean
frequency has their averages. If their recurrent classes hardly meet, a share of a patrol among them joins them up, and
the weights are chosen again to make up for it (Brázdil and others, 2014).
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING

import numpy as np

from mdplang.checker.admissible import weighted_amounts
from mdplang.checker.components import Components
from mdplang.checker.duality import DualBound
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.gains import greatest_of
from mdplang.checker.mixture import Mixture
from mdplang.mdp import Bools, Floats, Indices, graph
from mdplang.mdp.digraph import Digraph
from mdplang.planning.column_generation import ColumnGeneration
from mdplang.planning.master import Column, solve_master
from mdplang.planning.occupation import drawing_by
from mdplang.planning.patrol import Patrol, overridden
from mdplang.planning.staying import marked_events
from mdplang.policy.chain import InducedChain
from mdplang.policy.plan import Plan
from mdplang.problem.objectives import Average, Objective
from mdplang.solve import bellman
from mdplang.solve.chains import limiting

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_MEETING = 0.03  # the Bhattacharyya coefficient of two classes that a run passes between soon enough
_SHARES = [0.5 / 2**halvings for halvings in range(45)]  # of the time, for the patrol
_TIE = 1e-7  # of the largest amount
_MARGIN = 1e-8  # of a row's size, for the rounding of a policy that alternates slowly


@dataclass(frozen=True, eq=False)
class Merged:
    policy: Mixture
    groups: list[Indices]  # for each component in which it alternates, a product state of each group


@dataclass(frozen=True, eq=False)
class _Level:
    """Disjoint end components, and how the plans that stay in them spend their time."""

    components: Components
    frequencies: Floats  # (plans, choices) each adds up to the chance of staying in these components
    joining: Floats  # (choices,) those of a patrol, which add up to 1 in each component that needs one
    groups: list[Indices]
    twins: (
        Indices  # (choices,) the same choice in the first component that is a copy of its own, as frequencies name it
    )
    staying: Bools  # (plans, components)

    @property
    def of_choices(self) -> Indices:
        return self.components.numbers[self.components.marking.mdp.owners] + 1

    def joined(self, share: float) -> Floats:
        """The frequencies, if that share of the time goes to the patrol."""
        owners = self.of_choices
        needed = np.bincount(owners, self.joining)[owners] > 0
        return np.array(
            [
                each + share * needed * (np.bincount(owners, each)[owners] * self.joining - each)
                for each in self.frequencies
            ]
        )


def merged(
    search: ColumnGeneration, policy: Mixture, dual: DualBound | None, is_enough: Callable[[float], bool]
) -> Merged | None:
    """`is_enough` tells whether the objective may fall to a figure. None if there is nothing to merge, or no way."""
    levels = list(_levels(search, policy.plans, dual))
    weights, share = [weight for weight, _ in policy.parts], 0.0
    if any(level.groups for level in levels):
        if not (found := _reweighted(search, policy, levels, is_enough)):
            return None
        weights, share = found
    plans, tail = [each.plan for each in policy.plans], policy.product.tail
    suffixes = [plan.suffix for plan in plans]
    for level in levels:
        uses = (np.array(weights) @ level.joined(share))[level.twins]
        for number, stays in enumerate(level.staying):
            states = level.components.states_in(stays)
            plain = overridden(suffixes[number], states, suffixes[number].first)
            suffixes[number] = drawing_by(plain, tail, uses * states[tail.owners])
    parts = tuple(
        (weight / sum(weights), PolicyEvaluation(each.product, each.plan.switching(each.steps, suffix), each.solver))
        for weight, each, suffix in zip(weights, policy.plans, suffixes, strict=True)
        if weight
    )
    groups = [each for level in levels for each in level.groups]
    return Merged(Mixture(tuple(sorted(parts, key=lambda part: -part[0]))), groups) if levels else None


def _reweighted(
    search: ColumnGeneration, policy: Mixture, levels: Sequence[_Level], is_enough: Callable[[float], bool]
) -> tuple[list[float], float] | None:
    """The weights, and the largest share for the patrol that they can make up for."""
    tail, columns = policy.product.tail, list(map(search.column, policy.plans))
    moved = sum(level.joined(1.0) - level.frequencies for level in levels)

    def changes(objective: Objective | None) -> Floats:
        is_average = objective is not None and isinstance(objective.quantity, Average)
        return moved @ objective.gains(tail) if objective and is_average else np.zeros(len(columns))

    worths, figures = changes(search.objective), np.array([changes(row.objective) for row in search.rows]).T
    reached = np.array([weight for weight, _ in policy.parts]) @ np.array([each.figures for each in columns])
    for share in _SHARES:
        shifted = [
            Column(each.worth + share * worth, tuple(each.figures + share * change))
            for each, worth, change in zip(columns, worths, figures, strict=True)
        ]
        asked = [
            min(row.level, Fraction(least)) + Fraction(_MARGIN * row.size * (share < 1e-3) * bool(change.any()))
            for row, least, change in zip(search.rows, reached, figures.T, strict=True)
        ]
        master = solve_master(shifted, asked, [1e12 * (abs(columns[0].worth) + 1) / row.size for row in search.rows])
        assert master is not None
        met = all(short <= 1e-13 * row.size for short, row in zip(master.shortfalls, search.rows, strict=True))
        if met and is_enough(master.worth):
            return list(master.amounts), share
    return None


def _levels(search: ColumnGeneration, plans: Sequence[PolicyEvaluation], dual: DualBound | None) -> Iterator[_Level]:
    """Each recurrent class goes to the first admissible way of staying that holds it and has its verdicts."""
    from scipy.sparse import csr_array

    policies = search.pricing.policies
    tail, events = policies.product.tail, marked_events(policies)
    classes = [each.classes(policies.problem.automaton) for each in plans]
    firsts = np.cumsum([0, *(each.count for each in classes)])
    nodes = [np.flatnonzero(each.recurrent) for each in plans]
    numbers = np.concatenate([first + own.numbers[at] for first, own, at in zip(firsts, classes, nodes, strict=False)])
    choices = np.concatenate([each.induced.choices[at] for each, at in zip(plans, nodes, strict=True)])
    shares = np.concatenate([limiting(each.chain, each.mass)[at] for each, at in zip(plans, nodes, strict=True)])
    verdicts = {event: np.concatenate([each.verdicts(event) for each in classes]) for event in events}
    usage = csr_array((shares, (numbers, choices)), shape=(firsts[-1], tail.choice_count))
    references = np.zeros(firsts[-1], np.int32)
    order = np.argsort(shares, kind="stable")
    references[numbers[order]] = choices[order]  # the last assignment stands, which is of the commonest choice
    plan_of, unplaced = np.repeat(np.arange(len(plans)), np.diff(firsts)), usage.sum(axis=1) > 0
    for stays in policies.stays:
        homes = stays.numbers[tail.owners[references]]
        fits = unplaced & (np.bincount(numbers, ~stays.inside[choices], firsts[-1]) == 0)
        for event, verdict in verdicts.items():
            fits &= stays.verdicts(event)[homes] | ~verdict
        unplaced &= ~fits
        twins = np.arange(tail.choice_count) if events else _twins(stays)
        pooled = stays.numbers[tail.owners[twins[references]]]
        fits[fits] = np.bincount(pooled[fits])[pooled[fits]] > 1
        if len(own := np.flatnonzero(fits)):
            uses = csr_array((shares, (numbers, twins[choices])), shape=usage.shape)[own]
            by_plan = csr_array((np.ones(len(own)), (plan_of[own], np.arange(len(own)))), shape=(len(plans), len(own)))
            staying = np.zeros((len(plans), stays.count), np.bool_)
            staying[plan_of[own], homes[own]] = True
            joining, groups = _joining(
                stays, twins[references[own]][_representatives(stays, uses)], _costless(stays, dual)
            )
            yield _Level(stays, (by_plan @ uses).toarray(), joining, groups, twins, staying)


def _twins(stays: Components) -> Indices:
    """Components that differ only in the verdicts that they remember are copies of one part of the model."""
    tail, product = stays.marking.mdp, stays.marking.product
    inside, twins = np.flatnonzero(stays.inside), np.arange(tail.choice_count)
    keys = product.base_state[tail.owners[inside]].astype(np.int64) * len(tail.action_names) + tail.actions[inside]
    owners = stays.numbers[tail.owners[inside]]
    order = np.lexsort((keys, owners))
    firsts: dict[bytes, Indices] = {}
    for part in np.split(order, np.flatnonzero(np.diff(owners[order])) + 1):
        if np.diff(keys[part]).all():
            twins[inside[part]] = firsts.setdefault(keys[part].tobytes(), inside[part])
    return twins


def _costless(stays: Components, dual: DualBound | None) -> Bools:
    """The choices that lose next to nothing at the final multipliers."""
    if dual is None or not dual.potentials or stays not in dual.policies.stays:
        return stays.inside
    mdp = replace(stays.mdp, rewards=weighted_amounts(dual.lagrangian.averages, stays.mdp))
    advantages = bellman.advantages(mdp, dual.potentials[dual.policies.stays.index(stays)])
    best = greatest_of(advantages, owners := stays.numbers[mdp.owners], stays.count)[owners]
    costless = stays.inside.copy()
    costless[stays.inside] = advantages >= best - _TIE * np.abs(mdp.rewards).max()
    return costless


def _representatives(stays: Components, usage: csr_array) -> Indices:
    """One of each group of these classes that meet."""
    from scipy.sparse import csr_array, diags_array

    tail = stays.marking.mdp
    to_states = csr_array(
        (np.ones(tail.choice_count), (np.arange(tail.choice_count), tail.owners)),
        shape=(tail.choice_count, tail.state_count),
    )
    roots = (diags_array(1 / usage.sum(axis=1)) @ usage @ to_states).sqrt()
    meet = csr_array(roots @ roots.T > _MEETING)
    groups = Digraph(meet.indptr.astype(np.int32), meet.indices.astype(np.int32)).components()
    return np.unique(groups, return_index=True)[1]


def _joining(stays: Components, references: Indices, costless: Bools) -> tuple[Floats, list[Indices]]:
    """The frequencies of a patrol among these choices, in each component that has several; and their states."""
    tail = stays.marking.mdp
    homes = stays.numbers[tail.owners[references]]
    order = np.argsort(homes, kind="stable")
    groups = [each for each in np.split(references[order], np.flatnonzero(np.diff(homes[order])) + 1) if len(each) > 1]
    if not groups:
        return np.zeros(tail.choice_count), []
    free = Components.within(stays.marking, costless | tail.taken_by(references))
    if all(
        np.ptp(own := free.numbers[tail.owners[each]]) == 0 <= own[0] and free.inside[each].all() for each in groups
    ):
        stays = free
    goals = [
        tail.taken_by(np.array([each[leg] for each in groups if leg < len(each)]))
        for leg in range(max(map(len, groups)))
    ]
    plan = Patrol.of(stays, goals).always(Plan(np.full(tail.state_count, -1, np.int32)))
    induced = InducedChain.of(tail, plan, 0)
    start = np.zeros(len(induced.places))
    start[[tail.owners[each[0]] for each in groups]] = 1.0
    chain = induced.mdp.restrict(graph.reachable(induced.mdp, start > 0)[induced.mdp.owners])
    shares = limiting(chain, start)[chain.owners]
    return np.bincount(induced.choices[chain.owners], shares, tail.choice_count).astype(float), [
        tail.owners[each] for each in groups
    ]

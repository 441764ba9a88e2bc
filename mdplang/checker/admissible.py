"""The admissible policies: those that count under the criterion, and never let a forbidden event happen.

Once the clock no longer matters, they are the policies of one MDP, the suffix. A run settles there by ending or, if
endless runs count, by staying in an end component, which then gives the verdicts and the long-run averages.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Protocol

import numpy as np

from mdplang import work
from mdplang.checker.bellman import STORED_ULPS
from mdplang.checker.components import Components, Marking, accepting_components
from mdplang.checker.gains import greatest_gains
from mdplang.checker.induction import Stretch, backward_bound, live_stretches
from mdplang.interval import ULP
from mdplang.logic import Stage
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.digraph import Digraph
from mdplang.mdp.layout import offsets
from mdplang.problem.constrained import ConstrainedMdp
from mdplang.problem.criterion import Discounted, FiniteHorizon, LongRunAverage, ShortestPath
from mdplang.problem.objectives import Average, Event, Lagrangian, Payoff, Term, Total

Potentials = tuple[Floats, ...]  # for the averages of a Lagrangian: relative values in each of `Admissible.stays`
Posed = tuple[Mdp, Floats, Bools | None, tuple[Floats, ...]]


class Restriction(Protocol):
    @property
    def usable(self) -> Bools:
        """The choices of the last stage that a feasible policy may still take."""


@dataclass(frozen=True, eq=False)
class Settling:
    """No admissible policy gets more of a weighted sum than `decided` plus `scale` times this model's optimum."""

    terms: tuple[Term, ...]  # that the model stands for
    mdp: Mdp
    final: Floats
    attaining: (
        Bools | None
    )  # choices of `Admissible.settling` that are sure of the best end; their states are terminal here
    stays: tuple[Floats, ...]  # the most that staying gets, in each of `Admissible.stays`
    scale: float
    decided: Floats

    def values(self, optimum: Floats) -> Floats:
        return rounded_up([self.decided, self.scale * optimum[: len(self.decided)]])


class Admissible:
    def __init__(
        self, problem: ConstrainedMdp, forbidden: Iterable[Event] = (), restriction: Restriction | None = None
    ) -> None:
        self.problem, self.product, self.criterion = problem, problem.product, problem.criterion
        self.forbidden, self.restriction = problem.forbidden | frozenset(forbidden), restriction
        horizon = self.criterion.steps if isinstance(self.criterion, FiniteHorizon) else None
        self.timed_steps = self.product.stages[-1].begins if horizon is None else horizon
        self._settled: tuple[tuple[Term, ...], Potentials, Posed] | None = None
        self._decided: dict[Event, tuple[Bools, Bools]] = {}

    @cached_property
    def exists(self) -> bool:
        limited = self.forbidden or self.restriction or self.problem.costs or isinstance(self.criterion, ShortestPath)
        if not limited and all((self.may_rest(each) == each.mdp.terminal).all() for each in self.product.stages):
            return True
        if self.region.all() and all((self.may_rest(each) == each.mdp.terminal).all() for each in self.product.stages):
            return True
        final = np.where(self.region, 0.0, -np.inf)
        stretches = self.stretches(Lagrangian(None), self.timed_steps)
        return backward_bound(stretches, final, self.product.stages[0].mdp.start, 0.0) > -np.inf

    def may_rest(self, stage: Stage) -> Bools:
        """The terminal states in which a run that ends during this stage has done nothing forbidden."""
        return self.product.ends[: stage.mdp.state_count] & self._avoids(stage.mdp, lambda event: event.at_rest(stage))

    def stretches(self, lagrangian: Lagrangian, steps: int) -> list[Stretch]:
        """The first steps, as backward induction reads them."""

        def stretch(stage: Stage, span: range, live: Indices) -> Stretch:
            resting, ends = np.full(stage.mdp.state_count, -np.inf), np.flatnonzero(self.may_rest(stage))
            resting[ends] = self._at_rest(lagrangian.terms, stage, ends)
            return Stretch(stage, span, weighted_amounts(lagrangian.totals, stage.mdp), resting, live)

        return [stretch(*each) for each in live_stretches(self.product, steps)]

    @cached_property
    def accepting(self) -> Components:
        """The largest end components in which a run may stay. It can move freely to any part of one."""
        largest, holding = self._largest, np.zeros(self._largest.count, np.bool_)
        for stays in self.stays:
            holding[largest.numbers[stays.members]] = True
        return largest.only(holding)

    @cached_property
    def stays(self) -> list[Components]:
        """Those parts of them that are worth keeping to, for the verdicts that this gets."""
        return list(accepting_components(self._largest, self.problem.wanted, self.forbidden))

    def may_stay(self, event: Event) -> Bools:
        """For each accepting component, whether some way of staying there has this event."""
        found = np.zeros(self.accepting.count, np.bool_)
        for stays in self.stays:
            found[self.accepting.numbers[stays.members[stays.verdicts(event)]]] = True
        return found

    @cached_property
    def _largest(self) -> Components:
        tail = self.product.tail
        marking = Marking(tail, self.product, self.problem.automaton)
        if not isinstance(self.criterion, Discounted | LongRunAverage):
            return Components(marking, np.full(tail.state_count, -1, np.int32), np.zeros(tail.choice_count, np.bool_))
        kept = self._usable & self._avoids(tail, lambda event: event.for_ever)[tail.owners]
        gains = [each.gains(tail) for each in self.problem.costs] if isinstance(self.criterion, LongRunAverage) else []
        while True:
            found = Components.within(marking, kept)
            # Losing for ever would pass any limit, unless the same component has a gain that may make up for it.
            kept, component = found.inside.copy(), found.numbers[tail.owners]
            for gain in gains:
                kept &= (gain >= 0) | np.isin(component, component[found.inside & (gain > 0)])
            if (kept == found.inside).all():
                return found

    @cached_property
    def _winning(self) -> tuple[Bools, Bools]:
        last = self.product.stages[-1]
        if isinstance(self.criterion, FiniteHorizon):
            return self._avoids(last.mdp, lambda event: event.at_rest(last)), np.zeros(last.mdp.choice_count, np.bool_)
        work.spend(20 * len(last.mdp.successors) + 500_000)
        return graph.almost_surely_reach(last.mdp, self.may_rest(last) | (self.accepting.numbers >= 0), self._usable)

    @property
    def region(self) -> Bools:
        """The states in which the suffix can begin."""
        return self._winning[0]

    @property
    def choices(self) -> Bools:
        """Those of the last stage that the suffix keeps."""
        return self._winning[1]

    @cached_property
    def suffix(self) -> Mdp:
        mdp = self.product.tail.restrict(self.choices)
        begins_anywhere = (self.timed_steps or isinstance(self.criterion, Discounted)) and self.region.any()
        return replace(mdp, start=self.region / self.region.sum()) if begins_anywhere else mdp

    @cached_property
    def settling(self) -> Mdp:
        """The suffix with no discount, and a terminal state for each accepting component, entered by a last action."""
        mdp, numbers = replace(self.suffix, discount=1.0), self.accepting.numbers
        members, count = np.flatnonzero(numbers >= 0), int(numbers.max()) + 1
        if not count:
            return mdp
        choice_at = mdp.first_choice[members + 1]
        outcome_at = mdp.first_outcome[choice_at]
        return Mdp(
            first_choice=offsets(np.pad(np.diff(mdp.first_choice) + (numbers >= 0), (0, count))),
            first_outcome=offsets(np.insert(np.diff(mdp.first_outcome), choice_at, 1)),
            successors=np.insert(mdp.successors, outcome_at, mdp.state_count + numbers[members]),
            probabilities=np.insert(mdp.probabilities, outcome_at, 1.0),
            rewards=np.insert(mdp.rewards, choice_at, 0.0),
            actions=np.insert(mdp.actions, choice_at, len(mdp.action_names)),
            action_names=(*mdp.action_names, "stay for ever"),
            start=np.pad(mdp.start, (0, count)),
            costs={account: np.insert(amounts, choice_at, 0.0) for account, amounts in mdp.costs.items()},
        )

    @cached_property
    def is_settled(self) -> bool:
        """Whether every run of the suffix has ended, or is in an accepting component that it cannot leave."""
        return bool(np.array_equal(self.choices, self.accepting.inside))

    def is_decided(self, event: Event) -> bool:
        """Whether nothing in the suffix can change it."""
        return isinstance(self.criterion, FiniteHorizon) or not self._outlook(event)[1].any()

    def settle(self, lagrangian: Lagrangian, potentials: Potentials = ()) -> Settling:
        """What is left to choose in the suffix, but for discounted totals."""
        count, last = self.product.tail.state_count, self.product.stages[-1]
        for weight, event in lagrangian.events:
            favoured = event if weight > 0 else event.complement
            assert not event.monitor.has_marks or favoured in self.problem.wanted, "`stays` may lack its best"
        decided: list[Floats] = [np.zeros(count)]
        terms: list[Term] = [] if isinstance(self.criterion, Discounted | FiniteHorizon) else list(lagrangian.totals)
        if isinstance(self.criterion, FiniteHorizon):
            decided.append(self._at_rest(lagrangian.terms, last, np.arange(count)))
        else:
            terms += [each for each in lagrangian.averages if not each[1].is_nothing(self.product)]
            for weight, event in lagrangian.events:
                if self.is_decided(event):
                    decided.append(weight * self._outlook(event)[0][:count])
                else:
                    terms.append((weight, event))
        # So that one solve serves every weight
        scale = abs(terms[0][0]) if len(terms) == 1 and not isinstance(terms[0][1], Average) else 1.0
        unit = tuple((weight / scale, quantity) for weight, quantity in terms)
        if self._settled is None or self._settled[0] != unit or self._settled[1] is not potentials:
            self._settled = unit, potentials, self._pose(unit, potentials)
        return Settling(unit, *self._settled[2], scale, np.where(self.region, summed(decided), -np.inf))

    def _pose(self, terms: Sequence[Term], potentials: Potentials) -> Posed:
        totals = [(weight, each) for weight, each in terms if isinstance(each, Total)]
        count, last = self.product.tail.state_count, self.product.stages[-1]
        stays = tuple(self._staying(terms, *each) for each in zip_longest(self.stays, potentials[: len(self.stays)]))
        final = np.append(np.zeros(count), np.full(self.accepting.count, -np.inf))
        ends = np.flatnonzero(self.region & ~graph.owning(self.product.tail, self.choices))
        final[ends] = self._at_rest(terms, last, ends)
        for components, worths in zip(self.stays, stays, strict=True):
            np.maximum.at(final, count + self.accepting.numbers[components.members], worths)
        if not totals and self.is_settled:
            final[:count] = np.where(self.accepting.numbers >= 0, final[count + self.accepting.numbers], final[:count])
            return _without_choices(self.product.tail, len(final)), final, None, stays
        mdp = replace(self.settling, rewards=weighted_amounts(totals, self.settling), costs={})
        attaining = np.zeros(mdp.choice_count, np.bool_)
        if totals or not terms:
            return (mdp, final, attaining, stays) if totals else (mdp.restrict(attaining), final, ~attaining, stays)
        # Where the best end that can be reached at all can be reached almost surely, the graph gives the value.
        work.spend(40 * len(mdp.successors))
        ends = np.flatnonzero(self._ends)
        levels, ranks = np.unique(-final[ends], return_inverse=True)
        order = np.argsort(ranks, kind="stable")
        best = np.append(ranks[order], len(levels)).astype(np.int32)[self._predecessors.first_to_reach(ends[order])]
        sure, attaining = graph.almost_surely_reach(mdp, self._ends, graph.stays_within(mdp, best))
        return (
            mdp.restrict(~sure[mdp.owners]),
            np.where(sure, 0.0 - np.append(levels, 0.0)[best], 0.0),
            attaining,
            stays,
        )

    def _staying(self, terms: Sequence[Term], stays: Components, potential: Floats | None) -> Floats:
        verdicts = (weight * stays.verdicts(each) for weight, each in terms if isinstance(each, Event))
        worths = summed([np.zeros(stays.count), *verdicts])
        if not (averages := [(weight, each) for weight, each in terms if isinstance(each, Average)]):
            return worths
        paid = replace(stays.mdp, rewards=weighted_amounts(averages, stays.mdp))
        return rounded_up([worths, greatest_gains(paid, stays.numbers, potential)])

    def _at_rest(self, terms: Sequence[Term], stage: Stage, states: Indices) -> Floats:
        """What runs get by ending in these states during this stage."""
        verdicts = (weight * each.at_rest(stage)[states] for weight, each in terms if isinstance(each, Event))
        averages = (weight * each.at_rest(self.product)[states] for weight, each in terms if isinstance(each, Average))
        return rounded_up([summed([np.zeros(len(states)), *verdicts]), *averages])

    @cached_property
    def _ends(self) -> Bools:
        return self.settling.terminal & np.pad(self.region, (0, self.accepting.count), constant_values=True)

    def _outlook(self, event: Event) -> tuple[Bools, Bools]:
        """For each state of `settling`: whether the event may happen, and whether it also may not."""
        if event not in self._decided:
            last = self.product.stages[-1]
            ends = (np.append(each.at_rest(last), self.may_stay(each)) for each in (event, event.complement))
            may, may_not = (self._predecessors.depths(self._ends & each) >= 0 for each in ends)
            self._decided[event] = may, may & may_not
        return self._decided[event]

    @cached_property
    def _predecessors(self) -> Digraph:
        return Digraph.of(self.settling, np.ones(self.settling.choice_count, np.bool_)).reverse()

    @property
    def _usable(self) -> Bools:
        return self.restriction.usable.copy() if self.restriction else np.ones(self.product.tail.choice_count, np.bool_)

    def _avoids(self, mdp: Mdp, happened: Callable[[Event], Bools]) -> Bools:
        return ~np.logical_or.reduce([np.zeros(mdp.state_count, np.bool_), *map(happened, self.forbidden)])


def _without_choices(like: Mdp, count: int) -> Mdp:
    bare = like.restrict(np.zeros(like.choice_count, np.bool_))
    start = np.pad(like.start, (0, count - like.state_count))
    return replace(bare, first_choice=np.zeros(count + 1, np.int32), start=start, discount=1.0)


def weighted_amounts(totals: Sequence[tuple[float, Payoff]], mdp: Mdp) -> Floats:
    if len(totals) == 1 and totals[0][0] == 1:
        return totals[0][1].amounts(mdp)
    return rounded_up([np.zeros(mdp.choice_count), *(weight * each.amounts(mdp) for weight, each in totals)])


def summed(terms: Sequence[Floats]) -> Floats:
    """The sum of exact numbers, to a rounding of the result however much cancels (Knuth's two-sum)."""
    total, dropped = terms[0], np.zeros(len(terms[0]))
    for term in terms[1:]:
        before, total = total, total + term
        taken = total - before
        dropped += (before - (total - taken)) + (term - taken)
    return total + dropped + len(terms) * ULP * np.abs(dropped)


def rounded_up(terms: Sequence[Floats]) -> Floats:
    """Their sum. Every proof allows for an error relative to it, so only what cancels needs to be made up for."""
    total, *others = terms[1:] if len(terms) > 1 and not terms[0].any() else terms
    if not others:
        return total
    positive, negative = sum(np.maximum(term, 0.0) for term in terms), sum(np.minimum(term, 0.0) for term in terms)
    with np.errstate(invalid="ignore"):
        total = positive + negative + 4 * STORED_ULPS * ULP * np.minimum(positive, -negative)
    return np.where(np.isneginf(negative), -np.inf, total)


def may_happen(event: Event) -> bool:
    """False only if no run of any policy leads to it. Bounds from arithmetic cannot tell 0 from an underflow."""
    product = event.product
    reached = product.stages[0].mdp.start > 0
    for stage, later in zip_longest(product.stages, product.stages[1:]):
        sources = np.pad(reached, (0, stage.mdp.state_count - len(reached)))
        last = later.begins if later else stage.mdp.horizon
        depths = Digraph.of(stage.mdp).depths(sources)
        reached = (depths >= 0) & (depths <= (np.inf if last is None else last - stage.begins))
        during = reached & (depths < later.begins - stage.begins) if later else reached
        if event.at_rest(stage)[during].any():
            return True
    return product.tail.horizon is None and not event.complement.for_ever[reached & ~product.ends].all()

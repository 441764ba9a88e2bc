"""The stationary end of a plan, for each of the three settings: a horizon, runs that must end, and a discount.

A tail keeps to the region in which everything that must be certain still is; elsewhere its values are -inf.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdplang.logic import Product
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.digraph import Digraph
from mdplang.mdp.graph import almost_surely_reach, end_components, steps_to
from mdplang.mdp.layout import offsets
from mdplang.planning.score.figures import SUMMING_ERROR, Earning, Event, Objective
from mdplang.policy.plan import NO_ACTION, actions_of
from mdplang.solve import Optimum, evaluate, optimise

_ROUGH_TOLERANCE = 1e-4  # for lengths of run, which only break ties


@dataclass(frozen=True, eq=False)
class Ending:
    """From step n on, no policy gets more than discount^n `earned` + `bonus`, and `actions` nearly gets it."""

    actions: Indices
    earned: Floats
    bonus: Floats
    lengths: Floats  # expected steps, for breaking ties
    forgone: Floats | None = None  # how much of `earned` these actions give up to secure the bonus
    hurried: Bools | None = None  # where the best rewards would put the bonus off for ever


@dataclass(frozen=True, eq=False)
class Loop:
    """A cycle that raises the objective without limit."""

    chain: Mdp  # its choices alone
    component: Bools  # the states of the largest end component around it


class Tail:
    def __init__(self, product: Product, forbidden: Sequence[Event]) -> None:
        self.product = product
        self.whole = product.tail
        self.forbidden = forbidden
        self.region = ~self.any_forbidden([event.at_rest(product.stages[-1]) for event in forbidden])

    def solve(self, objective: Objective, tolerance: float, absolute: bool) -> Ending | Loop:
        """At a horizon there is nothing left to choose."""
        count = self.whole.state_count
        bonus = objective.at_rest(self.product.stages[-1])
        return Ending(np.full(count, NO_ACTION, np.int32), np.zeros(count), self.confined(bonus), np.zeros(count))

    def confined(self, values: Floats) -> Floats:
        return np.where(self.region, values, -np.inf)

    def any_forbidden(self, happened: Sequence[Bools]) -> Bools:
        return np.logical_or.reduce([np.zeros(self.whole.state_count, np.bool_), *happened])

    def confine(self, targets: Bools, usable: Bools | None = None) -> None:
        self.region, kept = almost_surely_reach(self.whole, targets, usable)
        self.mdp = self.whole.restrict(kept)
        entered_anywhere = len(self.product.stages) > 1 or self.whole.discount < 1
        if entered_anywhere and self.region.any():
            self.mdp = replace(self.mdp, start=self.region / self.region.sum())


class EndingTail(Tail):
    """No discount and no horizon: bonuses are simply the values of terminal states."""

    def __init__(self, product: Product, forbidden: Sequence[Event]) -> None:
        super().__init__(product, forbidden)
        self._exits = self.region & product.ends
        self._banned = np.zeros(self.whole.state_count, np.bool_)
        self._last: Optimum | None = None
        self._fates: dict[Event, Bools | None] = {}
        self._plain: dict[tuple[tuple[float, Earning], ...], tuple[float, Ending]] = {}
        self.confine(self._exits)

    def ban(self, states: Bools) -> None:
        self._banned |= states
        self._last, self._plain = None, {}
        self._fates = {}
        self.confine(self._exits, ~self._banned[self.whole.owners])

    def solve(self, objective: Objective, tolerance: float, absolute: bool) -> Ending | Loop:
        fates = [self._fate(event) for _, event in objective.events]
        if not fates or any(fate is None for fate in fates):
            return self._solve(objective, tolerance, absolute)
        # As after a deadline: nothing can change the bonus, so one solve serves every price.
        ending = self._solve_plain(objective.earnings, tolerance, absolute)
        if isinstance(ending, Loop):
            return ending
        bonus = sum(weight * np.asarray(fate) for (weight, _), fate in zip(objective.events, fates, strict=True))
        sizes = np.where(self.region, np.abs(ending.bonus), 0.0)
        rounding = SUMMING_ERROR * (sum(abs(weight) for weight, _ in objective.events) + sizes)
        exact = not objective.earnings and len(fates) == 1
        return replace(ending, bonus=self.confined(ending.bonus + bonus + (0.0 if exact else rounding)))

    def _fate(self, event: Event) -> Bools | None:
        """Whether it happens to a run from each state, if that is the same however the run goes on."""
        if event not in self._fates:
            happened, backwards = event.at_rest(self.product.stages[-1]), Digraph.of(self.mdp).reverse()
            may, may_not = (backwards.depths(self._exits & each) >= 0 for each in (happened, ~happened))
            self._fates[event] = None if (may & may_not).any() else may
        return self._fates[event]

    def _solve_plain(
        self, earnings: tuple[tuple[float, Earning], ...], tolerance: float, absolute: bool
    ) -> Ending | Loop:
        met, ending = self._plain.get(earnings, (np.inf, None))
        if not earnings and ending is None and self._plain:  # any policy that ends will do
            _, ending = next(iter(self._plain.values()))
            return replace(ending, bonus=self.confined(np.zeros(len(ending.bonus))))
        if ending is None or met > tolerance:
            found = self._solve(Objective(earnings), tolerance, absolute)
            if isinstance(found, Loop):
                return found
            met, ending = self._plain[earnings] = (tolerance if absolute else np.inf) if earnings else 0.0, found
        return ending

    def _solve(self, objective: Objective, tolerance: float, absolute: bool) -> Ending | Loop:
        mdp, final = self._posed(objective)
        if not objective.earnings and not objective.events:
            soonest = optimise(replace(mdp, rewards=mdp.rewards - 1), _ROUGH_TOLERANCE)
            return self._ending(soonest.policy, final, -soonest.values)
        # Where steps cost something and a price is at work, a tie is the price's doing and not the user's.
        priced = bool(objective.events) and mdp.rewards.max(initial=-1.0) < 0
        guess = self._guess(objective)
        optimum = optimise(mdp, tolerance, final=final, absolute=absolute, guess=guess, soonest=not priced)
        if optimum.loop is not None:
            chain, (numbers, _) = self.mdp.restrict(optimum.loop), end_components(mdp)
            return Loop(chain, numbers == numbers[chain.owners[0]])
        self._last, self._last_objective = optimum, objective
        return self._ending(optimum.policy, optimum.upper)

    def hold(self, objective: Objective, tolerance: float) -> Ending:
        """The last stationary policy that ended, valued under an objective that has no best one."""
        mdp, final = self._posed(objective)
        policy = (self._last or optimise(replace(mdp, rewards=np.zeros(mdp.choice_count)))).policy
        return self._ending(policy, evaluate(mdp.follow(policy), tolerance, final=final, absolute=True).values)

    def _guess(self, objective: Objective) -> Floats | None:
        alike = self._last is not None and self._last_objective.earnings[:1] == objective.earnings[:1]
        return self._last.values if self._last and alike else None

    def _posed(self, objective: Objective) -> tuple[Mdp, Floats]:
        final = objective.at_rest(self.product.stages[-1])
        return replace(self.mdp, rewards=objective.rewards(self.mdp)), final

    def _ending(self, policy: Indices, values: Floats, lengths: Floats | None = None) -> Ending:
        if lengths is None and len(self.product.stages) > 1:
            chain = self.mdp.follow(policy)
            lengths = -evaluate(replace(chain, rewards=np.full(chain.choice_count, -1.0)), _ROUGH_TOLERANCE).values
        lengths = np.zeros(len(values)) if lengths is None else lengths
        return Ending(actions_of(self.mdp, policy), np.zeros(len(values)), self.confined(values), lengths)


class EndlessTail(Tail):
    """A discount shrinks rewards but not bonuses, so in the long run the bonuses come first.

    A run settles by ending or by staying in an end component, throughout which each monitor has one verdict.
    """

    def __init__(self, product: Product, forbidden: Sequence[Event]) -> None:
        super().__init__(product, forbidden)
        numbers, inside = end_components(self.whole)
        self._shunned = self.any_forbidden([event.in_the_end for event in forbidden])
        self._havens = (numbers >= 0) & ~self._shunned
        self._component = numbers
        self.confine(self._havens | (product.ends & ~self._shunned))
        self._inside = inside[self.whole.find_choices(self.mdp.owners, self.mdp.actions)]
        self._richest: tuple[tuple[tuple[float, Earning], ...], float, Optimum] | None = None

    def solve(self, objective: Objective, tolerance: float, absolute: bool) -> Ending:
        mdp = replace(self.mdp, rewards=objective.rewards(self.mdp))
        richest = self._optimise_earnings(mdp, objective, tolerance / 4, absolute)
        payoffs = objective.in_the_end(mdp.state_count)
        bonus: Floats = np.zeros(mdp.state_count)
        greedy, settling = richest.policy, None
        if objective.events:
            settling = self._settle(payoffs, tolerance / 8)
            bonus = settling.upper[:-1]
            conserving = mdp.transitions @ bonus >= settling.lower[mdp.owners] - tolerance / 1024
            conserving[self._secure_choices(settling, mdp, richest)[~mdp.terminal]] = True
            among = optimise(mdp.restrict(conserving), tolerance / 4, absolute=absolute).policy
            greedy = np.append(np.flatnonzero(conserving), -1).astype(np.int32)[among]
        hurried = self._falls_short(mdp.follow(greedy), payoffs, bonus, tolerance / 2)
        if hurried.any():
            secure = self._secure_choices(settling or self._settle(payoffs, tolerance / 8), mdp, richest)
            greedy = np.where(hurried, secure, greedy)
        forgone = None
        if objective.earnings and not np.array_equal(greedy, richest.policy):
            forgone = np.maximum(
                richest.values - evaluate(mdp.follow(greedy), tolerance / 8, absolute=absolute).values, 0
            )
        lengths = np.maximum(steps_to(mdp, mdp.terminal), 0).astype(float)
        return Ending(actions_of(mdp, greedy), richest.upper, self.confined(bonus), lengths, forgone, hurried)

    def _optimise_earnings(self, mdp: Mdp, objective: Objective, tolerance: float, absolute: bool) -> Optimum:
        if not self._richest or self._richest[0] != objective.earnings or self._richest[1] > tolerance:
            optimum = optimise(mdp, tolerance, absolute=absolute)
            self._richest = objective.earnings, tolerance if absolute else np.inf, optimum
        return self._richest[2]

    @cached_property
    def _with_stops(self) -> Mdp:
        """The tail with no discount, and with one more choice in each haven: stop, for an added terminal state."""
        mdp, havens = self.mdp, np.flatnonzero(self._havens)
        choice_at = mdp.first_choice[havens + 1]
        outcome_at = mdp.first_outcome[choice_at]
        return Mdp(
            first_choice=offsets(np.append(np.diff(mdp.first_choice) + self._havens, 0)),
            first_outcome=offsets(np.insert(np.diff(mdp.first_outcome), choice_at, 1)),
            successors=np.insert(mdp.successors, outcome_at, mdp.state_count),
            probabilities=np.insert(mdp.probabilities, outcome_at, 1.0),
            rewards=np.zeros(mdp.choice_count + len(havens)),
            actions=np.insert(mdp.actions, choice_at, len(mdp.action_names)),
            action_names=(*mdp.action_names, "stay for ever"),
            start=np.append(mdp.start, 0.0),
        )

    def _settle(self, payoffs: Floats, tolerance: float) -> Optimum:
        mdp = self._with_stops
        rewards = np.where(mdp.actions == len(self.mdp.action_names), payoffs[mdp.owners], 0.0)
        return optimise(replace(mdp, rewards=rewards), tolerance, final=np.append(payoffs, 0.0), absolute=True)

    def _secure_choices(self, settling: Optimum, mdp: Mdp, richest: Optimum) -> Indices:
        """The settling policy, with "stop" spelt out: stay in that component, by its best-paying choices."""
        actions = actions_of(self._with_stops, settling.policy[:-1])
        stays = np.isin(self._component, self._component[actions == len(mdp.action_names)])
        choices = mdp.find_choices(np.arange(mdp.state_count, dtype=np.int32), np.where(stays, NO_ACTION, actions))
        worth = mdp.rewards + mdp.discount * (mdp.transitions @ richest.values)
        staying = np.flatnonzero(self._inside & stays[mdp.owners])
        staying = staying[np.argsort(worth[staying], kind="stable")]
        choices[mdp.owners[staying]] = staying  # the last, and so the best, stands
        return choices

    def _falls_short(self, chain: Mdp, payoffs: Floats, bonus: Floats, tolerance: float) -> Bools:
        """The states from which this chain can settle where it must not, or can come to miss the best bonus."""
        recurrent = end_components(chain)[0] >= 0
        failing = recurrent & self._shunned
        if payoffs.any():
            settled = chain.restrict(~recurrent[chain.owners])
            settled = replace(settled, rewards=np.zeros(settled.choice_count), discount=1.0)
            got = evaluate(settled, tolerance / 4, final=payoffs, absolute=True).values
            failing |= self.region & (got < bonus - tolerance)
        return steps_to(chain, failing) >= 0


def tail_of(product: Product, forbidden: Sequence[Event]) -> Tail:
    if product.tail.horizon is not None:
        return Tail(product, forbidden)
    return EndingTail(product, forbidden) if product.tail.discount == 1 else EndlessTail(product, forbidden)

"""The suffix of a plan that is best for long-run averages.

The choices that conserve a component's relative values form smaller end components, and a run has the best gain just
if it ends up in one of those. Which one, and how it gets there, is left to decide the bias (Puterman, Markov Decision
Processes, 10.3). If none of them has the goals of a formula, the plan visits those so rarely that it hardly costs.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from mdplang.checker.admissible import weighted_amounts
from mdplang.checker.components import Components
from mdplang.checker.gains import greatest_of
from mdplang.interval import Accuracy
from mdplang.mdp import Bools, Floats, Indices
from mdplang.planning.patrol import Patrol
from mdplang.planning.staying import Staying
from mdplang.policy.plan import Plan, actions_of
from mdplang.problem.objectives import Average, Total
from mdplang.solve import Optimum, bellman, evaluate, optimise
from mdplang.solve.average import Gains, optimise_gains

_TIE = 1e-10  # of the sizes of two figures
_BIAS = 1e-8  # the tolerance on it
_RAREST = 1e-15
_SLOWER, _SLOWEST = 1e3, 1e11  # a free round may take that many over the tolerance, as a rare patrol would, up to this


class LongRun:
    def __init__(self, staying: Staying, gains: Sequence[Gains], settled: Optimum, accuracy: Accuracy) -> None:
        """`gains` are those of `Admissible.stays`. A patrol may cost as much as the accuracy allows."""
        self.staying, self.settled, self.accuracy = staying, settled, accuracy
        self.policies, self.tail, self.parts = staying.policies, staying.tail, staying.parts
        self.averages = [(weight, each) for weight, each in staying.settling.terms if isinstance(each, Average)]
        self.rewards = weighted_amounts(self.averages, self.tail)
        self.gains = np.zeros(self.parts.count)
        self.relative, self.greedy = np.zeros(self.tail.state_count), staying.actions.copy()
        for level, found, picked in zip(self.policies.stays, gains, staying.picks, strict=True):
            wholes, states = self.parts.numbers[level.members[picked]], level.states_in(picked)
            self.gains[wholes] = found.values[picked]
            self.relative[states], self.greedy[states] = (
                found.relative[states],
                actions_of(level.mdp, found.policy)[states],
            )

    def plans(self, with_bias: bool, at_once: bool) -> Iterator[Plan]:
        """The first is best. A tie that it relies on may be none, and then the last still has the gain.

        `at_once` asks for plans that draw nothing, and so patrol all the time if they must at all.
        """
        homes = self.homes
        critical = self._critical
        astray = self.parts.numbers[critical.members[homes.numbers[critical.members] < 0]]
        direct = self.parts.states_in(~np.isin(np.arange(self.parts.count), astray)) | (homes.numbers >= 0)
        plain = self.staying.leading_to(direct, self._settling(with_bias))
        stopping = (homes.numbers >= 0) & self.policies.accepting.states_in(self.staying.stays)
        if with_bias and (found := self._best_on_the_way(plain)):
            yield self._patrolling(*found, at_once)
        yield self._patrolling(plain, stopping, at_once)

    # Where to end up

    @cached_property
    def _losses(self) -> Floats:
        """How far each choice inside a part falls short of its gain. It is 0 for a tie."""
        mdp = replace(self.parts.mdp, rewards=self.rewards[self.parts.inside])
        gains = self.gains[self.parts.numbers[mdp.owners]]
        losses = gains - bellman.advantages(mdp, self.relative)
        greedy = mdp.actions == self.greedy[mdp.owners]
        sizes = np.abs(mdp.rewards) + np.abs(gains) + 1e-4 * np.abs(self.relative[mdp.owners])
        allowed = self.accuracy.allowances(gains)
        ties = np.minimum(np.maximum(_TIE * sizes, 4 * np.abs(losses[greedy]).max(initial=0.0)), allowed)
        return np.where(greedy | (losses <= ties), 0.0, losses)

    @cached_property
    def _critical(self) -> Components:
        conserving = self.parts.inside.copy()
        conserving[self.parts.inside] = self._losses == 0
        return Components.within(self.parts.marking, conserving)

    @cached_property
    def _free(self) -> tuple[Bools, Patrol]:
        return self.staying.free_patrol(self._critical, min(_SLOWER / max(self.accuracy.relative, 1e-12), _SLOWEST))

    @cached_property
    def _costly(self) -> Bools:
        """The parts in which the goals cannot be visited for nothing."""
        return ~np.isin(np.arange(self.parts.count), self.parts.numbers[self._critical.members[self._free[0]]])

    @cached_property
    def homes(self) -> Components:
        critical = self._critical
        return critical.only(self._free[0] | self._costly[self.parts.numbers[critical.members]])

    @cached_property
    def _offsets(self) -> Gains:
        """The bias in a home is its relative values less their long-run mean, which is to be made least."""
        mdp = self.homes.mdp
        accuracy = Accuracy(_BIAS * float(np.abs(self.relative).max()) / 100, _BIAS)
        return optimise_gains(replace(mdp, rewards=-self.relative[mdp.owners], costs={}), self.homes.numbers, accuracy)

    def _settling(self, with_bias: bool) -> Indices:
        """The greedy actions, but in the homes ones that stay there."""
        homes, mdp = self.homes, self.homes.mdp
        has_ties = mdp.choice_count > np.count_nonzero(homes.numbers >= 0)
        own = (
            self._offsets.policy
            if with_bias and has_ties
            else bellman.best_choices(mdp, 1.0 * (mdp.actions == self.greedy[mdp.owners]))
        )
        return np.where(homes.numbers >= 0, actions_of(mdp, own), self.greedy)

    def _patrolling(self, plan: Plan, stopping: Bools, at_once: bool) -> Plan:
        """`stopping` are the states of the homes in which it stays."""
        plan = self._free[1].within(stopping).always(plan)
        costly = self._costly & np.isin(np.arange(self.parts.count), self.parts.numbers[stopping])
        if not costly.any():
            return plan
        patrol = Patrol.keeping(self.parts.only(costly), self.staying.events)
        if at_once:
            return patrol.always(plan)
        legs, states = np.nonzero(patrol.actions >= 0)
        least = self.rewards[self.tail.find_choices(states, patrol.actions[legs, states])].min(initial=0.0)
        loss = float((patrol.steps * (self.gains[costly] - least)).max() + np.ptp(self.relative))
        allowed = self.accuracy.allowance(float(np.abs(self.gains[costly]).min()))
        return patrol.rarely(plan, stopping, max(_rounded_down(allowed / (loss + 2 * allowed)), _RAREST))

    # How to get there

    def _best_on_the_way(self, plain: Plan) -> tuple[Plan, Bools] | None:
        """A shortest path problem on the choices that keep the gain, which ends by staying in a home.

        Its rewards are shaped by the relative values, so that no loop in a part pays.
        """
        tail, parts, homes, policies = self.tail, self.parts, self.homes, self.policies
        if np.array_equal(policies.choices, parts.inside) and self._critical.count == parts.count:
            return None
        kept, worthy = self._keeping_gain()
        has_way_out = np.isin(np.arange(parts.count), policies.accepting.numbers[tail.owners[kept & ~parts.inside]])
        alone = np.bincount(parts.numbers[self._critical.members], minlength=parts.count) == 1
        decided = parts.states_in(self.staying.stays & alone & ~has_way_out)
        if not (kept := kept & ~decided[tail.owners]).any():
            return None
        unpaid = replace(tail, rewards=self.rewards - self._gains_under(plain)[tail.owners], discount=1.0)
        shaped = bellman.advantages(unpaid, self.relative)
        at_best = parts.states_in(worthy)[tail.owners]
        shaped[parts.inside & at_best] = -self._losses[at_best[parts.inside]]
        offsets = np.append(self._offsets.values, 0.0)[homes.numbers]
        settling = policies.settling
        stops = settling.actions == len(tail.action_names)
        usable, rewards = np.zeros(settling.choice_count, np.bool_), np.zeros(settling.choice_count)
        usable[~stops], rewards[~stops] = kept[policies.choices], shaped[policies.choices]
        may_stop = (homes.numbers >= 0) & parts.states_in(worthy) & ~decided
        usable[stops], rewards[stops] = may_stop[settling.owners[stops]], offsets[settling.owners[stops]]
        final = np.zeros(settling.state_count)
        at_home = np.zeros(parts.count)
        at_home[parts.numbers[homes.members]] = self._offsets.values
        final[: tail.state_count][decided] = at_home[parts.numbers[decided]]
        model = replace(settling, rewards=rewards, costs={}).restrict(usable)
        found = optimise(model, _BIAS, final=final)
        if found.loop is not None or not np.isfinite(found.values).all():
            return None  # lingering pays, so that no plan has the best bias
        actions = actions_of(model, found.policy)[: tail.state_count]
        stopped = homes.states_in(np.isin(np.arange(homes.count), homes.numbers[actions == len(tail.action_names)]))
        actions = np.where(stopped, self._settling(True), np.where(decided, plain.first, actions))
        return Plan(actions.astype(np.int32)), stopped | (decided & (homes.numbers >= 0))

    def _keeping_gain(self) -> tuple[Bools, Bools]:
        """The choices that lose nothing in the settling model, and the parts in which staying loses nothing."""
        tail, count, staying = self.tail, self.tail.state_count, self.staying
        values = np.where(self.policies.region, self.settled.values[:count], 0.0)
        totals = [(weight, each) for weight, each in staying.settling.terms if isinstance(each, Total)]
        advantages = bellman.advantages(replace(tail, rewards=weighted_amounts(totals, tail), discount=1.0), values)
        blur = float(np.nan_to_num(self.settled.upper - self.settled.lower, posinf=0.0).max())
        ties = 4 * blur + _TIE * max(float(np.abs(values).max()), float(np.abs(self.rewards).max()) / 100)
        kept = self.policies.choices & ((advantages >= -ties) | (tail.actions == staying.actions[tail.owners]))
        best = greatest_of(
            values[self.parts.numbers >= 0], self.parts.numbers[self.parts.numbers >= 0], self.parts.count
        )
        worthy = staying.stays | (~self._costly & (staying.settling.final[count:] >= best - ties))
        # A rare patrol must find its way back.
        bound = self.parts.states_in(self._costly & staying.stays)[tail.owners]
        inside = self.policies.accepting.inside & self.policies.accepting.states_in(staying.stays)[tail.owners]
        return np.where(bound, self.parts.inside, kept | inside), worthy

    def _gains_under(self, plan: Plan) -> Floats:
        tail, terms = self.tail, self.staying.settling.terms
        if len(self.averages) == len(terms):
            return np.where(self.policies.region, self.settled.values[: tail.state_count], 0.0)
        staying = self.policies.accepting.states_in(self.staying.stays)
        chain = tail.follow(np.where(staying, -1, tail.find_choices(np.arange(tail.state_count), plan.first)))
        resting = sum(weight * each.at_rest(self.policies.product) for weight, each in self.averages)
        final = np.where(staying, np.append(self.gains, 0.0)[self.policies.accepting.numbers], resting)
        return evaluate(chain.unpaid(), _BIAS, final=final).values


def _rounded_down(chance: float) -> float:
    """To one digit, since users read it."""
    unit = 10.0 ** np.floor(np.log10(max(chance, _RAREST)))
    return float(f"{chance // unit * unit:.0e}")

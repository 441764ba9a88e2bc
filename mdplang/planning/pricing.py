"""The pricing problem: the admissible plan that is best for a Lagrangian.

A plan is backward induction over the steps in which the clock matters, and then a stationary suffix.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import zip_longest
from typing import Any

import numpy as np

from mdplang.checker.admissible import Admissible, Settling, weighted_amounts
from mdplang.checker.bellman import Bound
from mdplang.checker.duality import DualBound
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.interval import Accuracy
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.mdp.threads import together
from mdplang.planning.long_run import LongRun
from mdplang.planning.patrol import overridden
from mdplang.planning.staying import Staying
from mdplang.policy.plan import NO_ACTION, Plan, actions_of
from mdplang.problem.criterion import Discounted, FiniteHorizon
from mdplang.problem.objectives import Average, Event, Lagrangian, Term
from mdplang.solve import ChainSolver, Optimum, bellman, evaluate, optimise
from mdplang.solve.average import Gains, optimise_gains
from mdplang.solve.chains import gain_and_bias
from mdplang.solve.induction import Induction

_ROUGH = Accuracy(1e-4, 1e-4)  # for lengths of run, which only break ties
_FIRST_EXTRA_STEPS = 32


@dataclass(frozen=True, eq=False)
class Priced:
    plan: PolicyEvaluation
    dual: DualBound
    maximum: float  # about what the checker will make of `dual.maximum`
    lower: Bound | None  # on what the plan's suffix gets from `dual.settling`


@dataclass(frozen=True, eq=False)
class PayingLoop:
    """An extreme ray: a recurrent class that raises the Lagrangian without limit."""

    choices: Bools  # of the product's last stage
    sources: Bools  # the states that can reach any such loop


class Pricing:
    """It serves one question, and starts each solve from that question's last."""

    def __init__(self, policies: Admissible, deterministic: bool = False) -> None:
        """A plan that is `deterministic` cannot patrol rarely, and so may fall short of the bound."""
        self.policies, self.deterministic, self._solve_chain = policies, deterministic, ChainSolver()
        self._gains: list[Gains] = []
        self._solved: dict[str, tuple[tuple[Term, ...], Accuracy, Optimum]] = {}
        self._quickest: tuple[Bools, Indices] | None = None
        self._extra_steps = 0

    def solve(self, lagrangian: Lagrangian, accuracy: Accuracy, verify: bool = False) -> Priced | PayingLoop:
        """`verify` has the checker work out the bound alongside, for when one solve is likely to be the last."""
        policies = self.policies
        gains = self._best_gains(lagrangian, accuracy.times(1 / 4))
        potentials = tuple(each.above for each in gains)
        settling = policies.settle(lagrangian, potentials)
        settled = self._settle(settling, accuracy.times(1 / 4))
        if settled.loop is not None:
            mdp, tail = settling.mdp, policies.product.tail
            choices = tail.taken_by(tail.find_choices(mdp.owners[settled.loop], mdp.actions[settled.loop]))
            return PayingLoop(choices, settled.values[: tail.state_count] == np.inf)
        steps = policies.timed_steps
        dual = DualBound(policies, lagrangian, steps, settled.upper_proof, None, accuracy.absolute / 16, potentials)
        if isinstance(policies.criterion, Discounted) and lagrangian.totals:
            return self._solve_discounted(dual, settled, accuracy)
        staying = self._staying(settling, settled.policy)
        if any(isinstance(each, Average) for _, each in settling.terms):
            return self._solve_long_run(dual, LongRun(staying, gains, settled, accuracy.times(2)), accuracy)
        calls: list[Callable[[], Any]] = [partial(self._induce, dual, staying.plan()), *[lambda: dual.maximum] * verify]
        if len(settling.terms) == 1 and isinstance(event := settling.terms[0][1], Event):
            sign, count = settling.terms[0][0], policies.product.tail.state_count
            low, high = (sign * each[:count] + 0.0 for each in (settled.lower, settled.upper)[:: int(sign)])
            self._solve_chain.bounds[event] = low, high
        plan, maximum = together(policies.product.tail, *calls)[0]
        return Priced(self._evaluated(plan), dual, maximum, settled.lower_proof)

    def solve_within(self, lagrangian: Lagrangian, accuracy: Accuracy, extra_steps: int) -> PolicyEvaluation:
        """A good plan when a loop pays: free for so many more steps, and then bound to settle."""
        policies = self.policies
        gains = self._best_gains(lagrangian, accuracy)
        settling = policies.settle(lagrangian, tuple(each.above for each in gains))
        mdp = settling.mdp
        _, _, last = self._solved.get("settling", ((), accuracy, None))
        if gains or last is None or last.upper_proof is None or last.upper_proof.mdp.choice_count != mdp.choice_count:
            last = optimise(replace(mdp, rewards=np.zeros(mdp.choice_count)), final=settling.final)
        final = settling.values(evaluate(mdp.follow(last.policy), accuracy, final=settling.final).values)
        staying, steps = self._staying(settling, last.policy), policies.timed_steps + extra_steps
        suffix = next(LongRun(staying, gains, last, accuracy).plans(False, False)) if gains else staying.plan()
        induction = Induction(final, suffix.first, self._lengths)
        for stretch in reversed(policies.stretches(lagrangian, steps)):
            induction.back_up(stretch)
        return self._evaluated(induction.plan.switching(steps, suffix))

    def _best_gains(self, lagrangian: Lagrangian, accuracy: Accuracy) -> list[Gains]:
        """In each of the admissible ways of staying, if the Lagrangian has averages."""
        policies = self.policies
        if not (averages := [each for each in lagrangian.averages if not each[1].is_nothing(policies.product)]):
            return []
        guesses = [each.relative for each in self._gains]
        self._gains = [
            optimise_gains(
                replace(stays.mdp, rewards=weighted_amounts(averages, stays.mdp)), stays.numbers, accuracy, guess
            )
            for stays, guess in zip_longest(policies.stays, guesses)
        ]
        return self._gains

    def _solve_long_run(self, dual: DualBound, long_run: LongRun, accuracy: Accuracy) -> Priced:
        with_bias = self._earns and dual.lagrangian.objective == self.policies.problem.value

        def evaluated(plan: Plan) -> PolicyEvaluation:
            found = self._evaluated(plan)
            if len(long_run.averages) == 1:  # then the relative values are nearly those of the plan too
                weight, average = long_run.averages[0]
                self._solve_chain.relative[average] = long_run.relative[found.induced.states] / weight
            return found

        suffixes = list(long_run.plans(with_bias, self.deterministic))
        plain, maximum = self._induce(dual, suffixes[-1])
        if with_bias and (dual.steps or suffixes[1:]):
            biased = evaluated(self._with_best_bias(dual, suffixes[0], accuracy))
            counts = not any(map(biased.can_happen, self.policies.forbidden))
            if counts and self._lagrangian_of(biased, dual.lagrangian, accuracy) >= maximum - 3 * accuracy.allowance(
                maximum
            ):
                return Priced(biased, dual, maximum, None)
        return Priced(evaluated(plain), dual, maximum, None)

    def _with_best_bias(self, dual: DualBound, suffix: Plan, accuracy: Accuracy) -> Plan:
        """In the steps where the clock matters, the rewards count for so little that they only break ties."""
        if not dual.steps:
            return suffix
        tail = self.policies.product.tail
        _, bias = gain_and_bias(tail.follow(tail.find_choices(np.arange(tail.state_count), suffix.first)), 1e-6)
        weight = accuracy.allowance(dual.maximum) / (1 + dual.steps * np.ptp(tail.rewards) + np.ptp(bias))
        induction = Induction(
            np.nan_to_num(dual.final_values, neginf=-np.inf) + weight * bias, suffix.first, self._lengths
        )
        for stretch in reversed(dual.stretches):
            induction.back_up(replace(stretch, rewards=stretch.rewards + weight * stretch.stage.mdp.rewards))
        return induction.plan.switching(dual.steps, suffix)

    def _settle(self, settling: Settling, accuracy: Accuracy) -> Optimum:
        # Where steps cost something and a multiplier is at work, a tie is not the user's to have broken.
        soonest = len(settling.terms) < 2 or settling.mdp.rewards.max(initial=-1.0) >= 0
        return self._optimise(
            "settling", settling.terms, settling.mdp, settling.final, accuracy.per(settling.scale), soonest
        )

    def _optimise(
        self,
        role: str,
        terms: tuple[Term, ...],
        mdp: Mdp,
        final: Floats | None,
        accuracy: Accuracy,
        soonest: bool = True,
    ) -> Optimum:
        last_terms, met, last = self._solved.get(role, ((), accuracy, None))
        if last is not None and terms == last_terms and met.implies(accuracy) and not self._gains:
            return last
        alike = last is not None and bool(terms) and terms[:1] == last_terms[:1]
        found = optimise(mdp, accuracy, final=final, guess=last.values if last and alike else None, soonest=soonest)
        if found.loop is None:
            self._solved[role] = terms, accuracy, found
        return found

    def _solve_discounted(self, dual: DualBound, settled: Optimum, accuracy: Accuracy) -> Priced:
        """Rewards fade and probabilities do not, so the induction is lengthened until its suffix loses nothing."""
        policies, lagrangian, suffix = self.policies, dual.lagrangian, self.policies.suffix
        discount, settling = suffix.discount, dual.settling
        reach = sum(abs(weight) * np.abs(total.amounts(suffix)).max(initial=0.0) for weight, total in lagrangian.totals)
        while True:
            dual = replace(dual, steps=policies.timed_steps + self._extra_steps)
            shaped, weight = dual.discounted_suffix, discount**dual.steps
            terms = (
                *lagrangian.totals,
                *((each * settling.scale / max(weight, 1e-200), event) for each, event in settling.terms),
            )
            best = self._optimise("discounted", terms, shaped, None, accuracy.times(1 / 4).per(weight))
            dual = replace(dual, discounted=best.upper_proof)
            greedy, staying = Plan.from_choices(suffix, best.policy), self._staying(settling, settled.policy)
            advantages = np.full(len(policies.choices), -np.inf)
            advantages[policies.choices] = bellman.advantages(shaped, best.values)
            secure = staying.plan(advantages)
            failing = staying.settles_badly(suffix.follow(best.policy), dual, accuracy)
            at_once = overridden(secure, ~failing, greedy.first)
            if staying.events and failing.any():
                tie = accuracy.per(weight).allowance(float(np.abs(best.values).min())) * (1 - discount) / 4
                at_once = staying.patrolling_for_nothing(at_once, ~failing, advantages >= -tie)
            plan, maximum = self._induce(dual, at_once)
            if not settling.terms and not failing.any():
                return Priced(self._evaluated(plan), dual, maximum, None)
            allowed = accuracy.allowance(maximum)
            faded = math.ceil(math.log(min(1.0, allowed * (1 - discount) / (16 * reach + 1e-300))) / math.log(discount))
            for candidate in self._continuations(plan, dual.steps, faded, greedy, secure, failing):
                if dual.steps >= faded or self._lagrangian_of(candidate, lagrangian, accuracy) >= maximum - allowed:
                    return Priced(candidate, dual, maximum, None)
            longer = max(2 * self._extra_steps, _FIRST_EXTRA_STEPS, policies.timed_steps // 2)
            self._extra_steps = min(longer, faded - policies.timed_steps)

    def _continuations(
        self, plan: Plan, steps: int, faded: int, greedy: Plan, secure: Plan, failing: Bools
    ) -> Iterator[PolicyEvaluation]:
        """The plan as it is; and one that follows the rewards until they have faded, and only then settles."""
        if steps >= faded:
            yield self._evaluated(plan.switching(steps, secure))
            return
        yield (at_once := self._evaluated(plan))
        if (at_once.reached & failing).any() or faded <= 4 * steps:
            yield self._evaluated(plan.switching(steps, greedy).switching(faded, secure))

    def _lagrangian_of(self, plan: PolicyEvaluation, lagrangian: Lagrangian, accuracy: Accuracy) -> float:
        share = accuracy.times(1 / (8 * len(lagrangian.terms)))
        return sum(weight * plan.expect(each, share.per(abs(weight))).estimate for weight, each in lagrangian.terms)

    def _induce(self, dual: DualBound, suffix: Plan) -> tuple[Plan, float]:
        if not dual.steps:
            return suffix, dual.maximum
        # Where every step costs, a tie is a coincidence of the multipliers. So is one that a later objective decides.
        costly = all(stretch.rewards.max(initial=-1.0) < 0 for stretch in dual.stretches) and bool(
            dual.lagrangian.events
        )
        lengths = None if costly or (self._earns and not dual.lagrangian.totals) else self._lengths
        final, start = dual.final_values, self.policies.product.stages[0].mdp.start
        induction = Induction(
            np.where(final < np.inf, final, 0.0), suffix.first, lengths, dual.negligible / dual.steps / 2
        )
        for stretch in reversed(dual.stretches):
            induction.back_up(stretch)
        maximum = float((start[start > 0] * induction.values[: len(start)][start > 0]).sum())
        plan = replace(induction.plan, controller=suffix.controller and suffix.controller.delayed(dual.steps))
        return plan, math.inf if (final == np.inf).any() else maximum + 1.5 * dual.negligible

    def _evaluated(self, plan: Plan) -> PolicyEvaluation:
        return PolicyEvaluation(self.policies.product, plan, self._solve_chain)

    def _staying(self, settling: Settling, policy: Indices) -> Staying:
        """From a policy of the settling model."""
        suffix = self.policies.suffix
        if settling.attaining is None:  # there is nothing left to do but stay
            return Staying(self.policies, settling, np.where(suffix.terminal, NO_ACTION, len(suffix.action_names)))
        actions = actions_of(settling.mdp, policy)[: suffix.state_count]
        if (undirected := (actions == NO_ACTION) & ~suffix.terminal).any():
            actions = np.where(undirected, self._soonest(settling.attaining), actions)
        return Staying(self.policies, settling, actions)

    @cached_property
    def _earns(self) -> bool:
        problem = self.policies.problem
        return problem.value in problem.objectives and bool(self.policies.product.tail.rewards.any())

    def _soonest(self, attaining: Bools) -> Indices:
        """Among these choices, those that end the run soonest where it can be made to end, and otherwise settle."""
        if self._quickest is None or not np.array_equal(self._quickest[0], attaining):
            mdp, suffix = self.policies.settling, self.policies.suffix
            depths = graph.steps_to(mdp, mdp.terminal, attaining)
            actions = actions_of(mdp, bellman.towards(mdp, depths, attaining))[: suffix.state_count]
            if not isinstance(self.policies.criterion, Discounted):
                kept = attaining[mdp.actions < len(suffix.action_names)]
                ending = replace(suffix, rewards=np.full(suffix.choice_count, -1.0), costs={})
                ending = ending.restrict(graph.almost_surely_reach(suffix, suffix.terminal, kept)[1])
                actions = np.where(ending.terminal, actions, actions_of(ending, optimise(ending, _ROUGH).policy))
            self._quickest = attaining, actions
        return self._quickest[1]

    @cached_property
    def _lengths(self) -> Floats:
        """Roughly how long a run takes to end from each state of the suffix."""
        suffix = self.policies.suffix
        if isinstance(self.policies.criterion, FiniteHorizon):
            return np.zeros(suffix.state_count)
        depths = graph.steps_to(suffix, suffix.terminal)
        return np.where(depths >= 0, depths, suffix.state_count).astype(float)

"""From a solution of the settling model to a plan that does not read the clock.

Where that solution stays in an accepting component, the plan goes to the part of it that is worth most, and keeps
visiting the goals that its verdicts need.
"""

from __future__ import annotations

from functools import cached_property

import numpy as np

from mdplang.checker.admissible import Admissible, Settling
from mdplang.checker.components import Components, Marking
from mdplang.checker.duality import DualBound
from mdplang.interval import Accuracy
from mdplang.mdp import Bools, Floats, Indices, Mdp, graph
from mdplang.planning.patrol import Patrol, overridden
from mdplang.policy.plan import Plan, actions_of
from mdplang.problem.objectives import Event
from mdplang.solve.heading import head_for

LONGEST_ROUND = 1e7  # steps. A patrol that takes longer makes no progress in practice


def marked_events(policies: Admissible) -> frozenset[Event]:
    """Those that are wanted, and that depend on what a run keeps seeing."""
    wanted = policies.problem.wanted | {event.complement for event in policies.forbidden}
    return frozenset(event for event in wanted if event.monitor.has_marks)


class Staying:
    def __init__(self, policies: Admissible, settling: Settling, actions: Indices) -> None:
        """`actions` are those of the settling model, in the states of the product."""
        self.policies, self.settling, self.actions = policies, settling, actions
        self.tail, self.events, accepting = policies.product.tail, marked_events(policies), policies.accepting
        self.stays = np.zeros(accepting.count, np.bool_)  # for each accepting component
        self.stays[accepting.numbers[actions == len(self.tail.action_names)]] = True

    @cached_property
    def picks(self) -> list[Bools]:
        """For each of `policies.stays`, its components that are the best part of their accepting component."""
        accepting = self.policies.accepting
        best, levels, places = np.full(accepting.count, -np.inf), *np.zeros((2, accepting.count), np.int32)
        for level, (parts, worths) in enumerate(zip(self.policies.stays, self.settling.stays, strict=True)):
            order = np.argsort(worths, kind="stable")
            wholes = accepting.numbers[parts.members][order]
            better = worths[order] > best[wholes] + 1e-12 * np.abs(worths[order])
            order, wholes = order[better], wholes[better]
            best[wholes], levels[wholes], places[wholes] = worths[order], level, order  # the last assignment stands
        return [
            np.isin(np.arange(parts.count), places[levels == level]) for level, parts in enumerate(self.policies.stays)
        ]

    @cached_property
    def parts(self) -> Components:
        """Those best parts, each numbered as its accepting component."""
        accepting, stays = self.policies.accepting, self.policies.stays
        if not stays or (len(stays) == 1 and np.array_equal(stays[0].inside, accepting.inside)):
            return stays[0] if stays else accepting
        inside = np.logical_or.reduce(
            [parts.only(picked).inside for parts, picked in zip(stays, self.picks, strict=True)]
        )
        numbers = np.where(graph.owning(self.tail, inside), accepting.numbers, -1).astype(np.int32)
        return Components(accepting.marking, numbers, inside)

    def leading_to(self, homes: Bools, inside: Indices) -> Plan:
        """In each component where it stays: the way to these states, and then the `inside` actions."""
        accepting = self.policies.accepting
        staying = accepting.states_in(self.stays)
        actions = np.where(staying, inside, self.actions)
        if (away := staying & ~homes).any():
            actions[away] = actions_of(accepting.mdp, head_for(accepting.mdp, ~away)[0])[away]
        return Plan(actions.astype(np.int32))

    def plan(self, preference: Floats | None = None) -> Plan:
        """Where it has no goal to head for, it takes the choices of the last stage that are preferred."""
        if not self.stays.any():
            return Plan(self.actions)
        parts, tail = self.parts.only(self.stays), self.tail
        choices = np.flatnonzero(parts.inside)
        if preference is None and (costs := self.policies.problem.costs):
            preference, choices = np.sum([np.sign(each.gains(tail)) for each in costs], axis=0), choices[::-1]
        choices = choices[::-1] if preference is None else choices[np.argsort(preference[choices], kind="stable")]
        inside = self.actions.copy()
        inside[tail.owners[choices]] = tail.actions[choices]  # of repeated states, the last assignment stands
        return Patrol.keeping(parts, self.events).always(self.leading_to(parts.numbers >= 0, inside))

    def free_patrol(self, homes: Components, longest: float = LONGEST_ROUND) -> tuple[Bools, Patrol]:
        """Among smaller components within the best parts: those that get the same verdicts soon enough, and how."""
        keeps, wholes = np.ones(homes.count, np.bool_), self.parts.numbers[homes.members]
        for event in self.events:
            keeps &= homes.verdicts(event) | ~self.parts.verdicts(event)[wholes]
        patrol = Patrol.keeping(homes.only(keeps), self.events)
        spare = self.parts.numbers[self.tail.owners[self.parts.inside & ~homes.inside]]  # where another way exists
        keeps[keeps] = (patrol.steps <= longest) | ~np.isin(wholes[keeps], spare)
        return keeps, patrol.within(homes.states_in(keeps))

    def settles_badly(self, chain: Mdp, dual: DualBound, accuracy: Accuracy) -> Bools:
        """The states from which this chain can stay for ever where it must not, or where leaving would be better."""
        policies = self.policies
        if not policies.forbidden and not dual.settling.terms and not self.events:
            return np.zeros(chain.state_count, np.bool_)
        numbers = graph.recurrent_classes(chain)
        classes = Components(
            Marking(chain, policies.product, policies.problem.automaton), numbers, numbers[chain.owners] >= 0
        )
        worths = sum(
            (weight * classes.verdicts(event) for weight, event in dual.lagrangian.events), np.zeros(classes.count)
        )
        allowed = accuracy.allowances(worths) / 2
        bad = worths < dual.settled_values[classes.members] - allowed
        bad |= Patrol.keeping(classes, self.events).steps > LONGEST_ROUND
        for event in policies.forbidden:
            bad |= classes.verdicts(event)
        return graph.steps_to(chain, classes.states_in(bad)) >= 0

    def patrolling_for_nothing(self, plan: Plan, sound: Bools, best: Bools) -> Plan:
        """Wherever the best choices alone can lead to a patrol among them, or to the states where the plan is sound."""
        tail = self.tail
        homes = Components.within(self.parts.marking, best & self.parts.only(self.stays).inside)
        keeps, patrol = self.free_patrol(homes)
        goals = sound | homes.states_in(keeps)
        region, choices = graph.almost_surely_reach(tail, goals, best)
        leading = tail.restrict(choices)
        ways, steps = head_for(leading, goals)
        inside = actions_of(homes.mdp, np.where(homes.mdp.terminal, -1, homes.mdp.first_choice[:-1]))
        actions = np.where(goals, inside, actions_of(leading, ways))
        return patrol.always(overridden(plan, region & ~sound & (steps <= LONGEST_ROUND), actions))

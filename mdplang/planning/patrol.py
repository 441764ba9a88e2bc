"""Heading for each recurring goal of an end component in turn."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdplang.checker.components import Components
from mdplang.checker.gains import greatest_of
from mdplang.language.progression.acceptance import accepts, bits_of, combined, goals
from mdplang.mdp import Bools, Floats, Indices, graph
from mdplang.policy.controller import MODE, STATE, Controller, draws_of
from mdplang.policy.plan import Plan, actions_of
from mdplang.problem.objectives import Event
from mdplang.solve import bellman
from mdplang.solve.heading import head_for


def goals_of(components: Components, events: Collection[Event]) -> list[list[int]]:
    """For each set of marks that occurs: those to keep seeing, so that each of the events that it has still happens."""
    automaton = components.marking.automaton
    conditions = [event.condition for event in sorted(events, key=lambda each: (each.which, each.verdict))]
    needed = (
        goals(combined(True, (each for each in conditions if accepts(each, marks))), marks)
        for marks in components.marks[0]
    )
    return [[bit for bit in bits_of(marks) if automaton and automaton.goal(bit)] for marks in needed]


@dataclass(frozen=True, eq=False)
class Patrol:
    """A leg ends with a choice that is its goal. Components may have different numbers of legs, or none."""

    components: Components
    actions: Indices  # (legs, states) or NO_ACTION
    arrives: Bools  # (legs, states) where the action is the goal
    steps: Floats  # (components,) about the most that a round takes on average

    @staticmethod
    def keeping(components: Components, events: Collection[Event]) -> Patrol:
        bits = goals_of(components, events) if any(event.monitor.has_marks for event in events) else []
        legs = ([each[leg] if leg < len(each) else 0 for each in bits] for leg in range(max(map(len, bits), default=0)))
        return Patrol.of(components, [components.marked(marks, components.marks[1]) for marks in legs])

    @staticmethod
    def of(components: Components, goals: Sequence[Bools]) -> Patrol:
        """Each goal is a mask of choices."""
        actions = np.empty((len(goals), len(components.numbers)), np.int32)
        arrives, steps = np.empty(actions.shape, np.bool_), np.zeros(actions.shape)
        for leg, goal in enumerate(goals):
            arrives[leg] = graph.owning(components.marking.mdp, goal)
            choices, steps[leg] = head_for(components.mdp, arrives[leg])
            actions[leg] = actions_of(components.mdp, choices)
        has_leg = arrives | (actions >= 0)
        for leg, goal in enumerate(goals):
            # Of the choices that are the goal, take the one that is best for the next.
            onward = np.where(has_leg[(leg + 1) % len(goals)], steps[(leg + 1) % len(goals)], steps[0])
            reaching = components.marking.mdp.restrict(goal)
            best = actions_of(reaching, bellman.best_choices(reaching, -(reaching.transitions @ onward)))
            actions[leg] = np.where(arrives[leg], best, actions[leg])
        members = components.numbers >= 0
        longest = (
            greatest_of((each + has)[members], components.numbers[members], components.count)
            for each, has in zip(steps, has_leg, strict=True)
        )
        return Patrol(components, actions, arrives, sum(longest, np.zeros(components.count)))

    def within(self, states: Bools) -> Patrol:
        """Only in the components that have these states."""
        actions = np.where(states, self.actions, -1).astype(np.int32)
        legs = (actions >= 0).any(axis=1)
        return replace(self, actions=actions[legs], arrives=(self.arrives & states)[legs])

    def always(self, plan: Plan) -> Plan:
        """The plan, but going round wherever there is a leg. The first leg is mode 0."""
        if not len(self.actions):
            return plan
        plan = overridden(plan, self.actions[0] >= 0, self.actions[0])
        return plan if ((self.actions == self.actions[0]) | (self.actions < 0)).all() else self._added(plan, 0)

    def rarely(self, plan: Plan, states: Bools, chance: float) -> Plan:
        """The plan, but setting out on one round with this chance at each step in one of these states."""
        if not len(self.actions):
            return plan
        starts = np.flatnonzero(states & (self.actions[0] >= 0))
        draws = [draws_of(starts, plan.first[starts], next_mode=mode) for mode in (0, 1)]
        return with_draws(self._added(plan, 1), np.hstack(draws), np.repeat([1 - chance, chance], len(starts)))

    def _added(self, plan: Plan, first_mode: int) -> Plan:
        count = max(plan.mode_count, first_mode + len(self.actions))
        modes = np.vstack([plan.in_modes(0), *[plan.first] * (count - plan.mode_count)])
        own = modes[first_mode : first_mode + len(self.actions)]
        own[:] = np.where(self.actions >= 0, self.actions, own)
        legs, states = np.nonzero(self.arrives)
        goes_on = np.vstack([self.actions[1:] >= 0, np.zeros(len(plan.first), np.bool_)])[legs, states]
        turns = np.array(
            [0 * legs, first_mode + legs, states, self.actions[legs, states], (first_mode + legs + 1) * goes_on]
        )
        return with_draws(plan, turns, np.ones(len(legs)), modes[1:])


def overridden(plan: Plan, states: Bools, actions: Indices) -> Plan:
    """With these actions in mode 0 in these states, and no draws there. The plan must not read the clock."""
    first, controller = np.where(states, actions, plan.first).astype(np.int32), plan.controller
    if controller is None:
        return Plan(first)
    kept = (controller.draws[MODE] > 0) | ~states[controller.draws[STATE]]
    if not (controller.draws[MODE, kept] == 0).any():
        return Plan(first)
    return Plan(first, controller=Controller.of(controller.others, controller.draws[:, kept], controller.chances[kept]))


def with_draws(plan: Plan, draws: Indices, chances: Floats, others: Indices | None = None) -> Plan:
    if earlier := plan.controller:
        draws, chances = np.hstack([earlier.draws, draws]), np.append(earlier.chances, chances)
    others = plan.in_modes(0)[1:] if others is None else others
    return replace(plan, controller=Controller.of(others, draws, chances)) if len(chances) else plan

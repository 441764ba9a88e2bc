"""A plan: an action for each state of a product, the steps at which that action changes, and any controller."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from mdplang.mdp import Indices, Mdp
from mdplang.mdp.layout import offsets, spread
from mdplang.policy.controller import ACTION, STATE, Controller

NO_ACTION = -1


@dataclass(frozen=True, eq=False)
class Plan:
    first: Indices  # (states,) the actions at step 0
    changes: Indices = field(default_factory=lambda: np.zeros((3, 0), np.int32))  # rows: step (rising), state, action
    controller: Controller | None = None  # without one, the plan is deterministic

    @staticmethod
    def from_choices(mdp: Mdp, choices: Indices) -> Plan:
        return Plan(actions_of(mdp, choices))

    @staticmethod
    def of_steps(steps: Iterable[Indices]) -> Plan:
        """From the actions at each step. The last ones stay."""
        first = present = next(later := iter(steps))
        changes = [np.zeros((3, 0), np.int32)]
        for step, actions in enumerate(later, 1):
            states, present = np.flatnonzero(actions != present), actions
            changes.append(np.array([0 * states + step, states, actions[states]], np.int32))
        return Plan(first, np.hstack(changes))

    @property
    def settles(self) -> int:
        """The step from which it no longer changes."""
        return max(
            int(self.changes[0, -1]) if self.changes.size else 0, self.controller.lasting if self.controller else 0
        )

    @property
    def mode_count(self) -> int:
        return self.controller.mode_count if self.controller else 1

    @property
    def is_random(self) -> bool:
        return self.controller is not None and bool((self.controller.chances < 1).any())

    @property
    def suffix(self) -> Plan:
        """What it does once it no longer changes, from step 0."""
        return Plan(self.at(self.settles), controller=self.controller and self.controller.suffix)

    def in_modes(self, step: int) -> Indices:
        """(modes, states) the actions, but for any draws."""
        return np.vstack([self.at(step), *(self.controller.others if self.controller else ())])

    def at(self, step: int) -> Indices:
        """The actions in mode 0, but for any draws."""
        _, states, actions = self.changes[:, : np.searchsorted(self.changes[0], step, "right")]
        current = self.first.copy()
        current[states] = actions  # of repeated states, the last assignment stands
        return current

    def stretches_backward(self, steps: int, cuts: Sequence[int]) -> Iterator[tuple[range, Indices]]:
        """Last first, the stretches of those steps in which it does not change, split also at `cuts`."""
        times, states, actions = self.changes
        order = np.argsort(states, kind="stable")
        replaced = self.first[states]
        repeats = states[order[1:]] == states[order[:-1]]
        replaced[order[1:][repeats]] = actions[order[:-1][repeats]]
        current, end = self.at(steps - 1), steps
        if self.controller:
            drawing = np.unique(self.controller.draws[0])
            cuts = [*cuts, *drawing.tolist(), *(drawing + 1).tolist()]
        for begin in sorted({each for each in (0, *cuts, *np.unique(times).tolist()) if each < steps}, reverse=True):
            yield range(begin, end), current.copy()
            made = slice(*np.searchsorted(times, [begin, begin + 1]))
            current[states[made][::-1]], end = replaced[made][::-1], begin

    def action(self, state: int, step: int) -> int:
        if not self.changes.size:
            return int(self.first[state])
        firsts, steps, actions = self._by_state
        made = np.searchsorted(steps[firsts[state] : firsts[state + 1]], step, "right")
        return int(actions[firsts[state] + made - 1] if made else self.first[state])

    def odds(self, state: int, step: int, mode: int = 0) -> list[tuple[int, int, float]]:
        """Each action that it may take, with the mode after it and its probability."""
        if controller := self.controller:
            (begin,), (end,) = controller.find(step, np.array([mode]), np.array([state]))
            if begin < end:
                actions, modes = controller.draws[ACTION:, begin:end].tolist()
                return list(zip(actions, modes, controller.chances[begin:end].tolist(), strict=True))
        return [
            (int(controller.others[mode - 1, state]) if controller and mode else self.action(state, step), mode, 1.0)
        ]

    def pull(self, sources: Indices) -> Plan:
        """The plan on other states, each acting as its source does here; a source of -1 has no action."""
        first = np.where(sources >= 0, self.first[sources], NO_ACTION).astype(np.int32)
        controller = self.controller and self.controller.pull(sources)
        if not self.changes.size:
            return Plan(first, controller=controller)
        firsts, steps, actions = self._by_state
        states, records = spread(np.append(firsts, firsts[-1]), np.where(sources >= 0, sources, len(self.first)))
        order = np.argsort(steps[records], kind="stable")
        return Plan(first, np.array([steps[records], states, actions[records]], np.int32)[:, order], controller)

    def switching(self, step: int, suffix: Plan) -> Plan:
        """This plan's actions before the step, and a plan that does not read the clock from then on."""
        if not step:
            return suffix
        earlier = Plan(self.first, self.changes[:, : np.searchsorted(self.changes[0], step)])
        states = np.flatnonzero(earlier.at(step) != suffix.first)
        changes = np.hstack([earlier.changes, np.array([0 * states + step, states, suffix.first[states]], np.int32)])
        return Plan(self.first, changes, suffix.controller and suffix.controller.delayed(step))

    def decisions(self) -> tuple[Indices, Indices]:
        """The state and the action of every entry: those of `first`, of `changes`, of other modes and of draws."""
        everywhere = np.arange(len(self.first), dtype=np.int32)
        states, actions = [everywhere, self.changes[1]], [self.first, self.changes[2]]
        if controller := self.controller:
            states += [*[everywhere] * len(controller.others), controller.draws[STATE]]
            actions += [*controller.others, controller.draws[ACTION]]
        return np.concatenate(states), np.concatenate(actions)

    def with_actions(self, actions: Indices) -> Plan:
        """The same timing with other actions, in the order of `decisions`."""
        first, later, rest = np.split(actions.astype(np.int32), np.cumsum([len(self.first), self.changes.shape[1]]))
        if controller := self.controller:
            draws, (others, drawn) = controller.draws.copy(), np.split(rest, [controller.others.size])
            draws[ACTION] = drawn
            controller = replace(controller, others=others.reshape(controller.others.shape), draws=draws)
        return Plan(first, np.vstack([self.changes[:2], later]), controller)

    def differences(self, other: Plan) -> Indices:
        """The states in which the two plans may act differently at some step."""
        differs = self.first != other.first
        entries, counts = np.unique(np.hstack([self.changes, other.changes]), axis=1, return_counts=True)
        differs[entries[1, counts == 1]] = True
        return np.flatnonzero(differs).astype(np.int32)

    def crossed(self, other: Plan, states: Indices) -> Plan:
        """This plan, but acting as the other does in these states."""
        taken = np.zeros(len(self.first), np.bool_)
        taken[states] = True
        changes = np.hstack([self.changes[:, ~taken[self.changes[1]]], other.changes[:, taken[other.changes[1]]]])
        first = np.where(taken, other.first, self.first)
        return Plan(first, changes[:, np.argsort(changes[0], kind="stable")], self.controller)

    @cached_property
    def _by_state(self) -> tuple[Indices, Indices, Indices]:
        steps, states, actions = self.changes
        order = np.argsort(states, kind="stable")
        return offsets(np.bincount(states, minlength=len(self.first))), steps[order], actions[order]


def actions_of(mdp: Mdp, choices: Indices) -> Indices:
    if not mdp.choice_count:
        return np.full(np.shape(choices), NO_ACTION, np.int32)
    return mdp.actions.take(choices, mode="clip") | -(choices < 0).astype(np.int32)  # all bits set is NO_ACTION

"""A policy that runs step by step, without its spec, and can be saved and loaded."""

from __future__ import annotations

from bisect import bisect
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.actions import Action, Signatures, signatures_from_json, signatures_to_json
from mdplang.diagnostics import fault
from mdplang.logic import Memory
from mdplang.mdp import Bools, Floats, Indices
from mdplang.mdp.layout import distinct, find_sorted
from mdplang.mdp.states import StateTable, as_state, in_range
from mdplang.policy.belief import Belief, Possibility, Represent, Successors
from mdplang.policy.controller import ACTION, STATE, Controller
from mdplang.policy.nearest import NearestNeighbour
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.storage import PathLike, write_archive
from mdplang.variables import Variable

FORMAT_VERSION = 4  # the newest; a file is marked with the least that can hold it

_VERSION_WITH_CONTROLLERS = 3

_CONTROLLER_PARTS = ("others", "draws", "chances", "lasting")


@dataclass(frozen=True, eq=False, repr=False)
class TablePolicy:
    """One coin toss picks a plan. A plan acts on the product state (the state and the memory) and the step count.

    One with a controller also draws its action, or keeps a mode.
    """

    states: StateTable
    actions: tuple[str, ...]
    horizon: int | None
    weights: Floats  # (plans,)
    plans: tuple[Plan, ...]  # over product states
    product_states: Indices  # (2, product states) rows: state, memory
    memory: Memory
    progress: tuple[Mapping[str, str], ...]  # what each requirement still asks, for each memory
    fallback: Indices  # (states,) the action in a product state that the plan does not cover
    guards: Bools | None = None  # (actions, slots) what each guard reads; None if it acts only in `states`
    signatures: Signatures = field(default_factory=dict)
    successors: Successors | None = None  # if the state has hidden variables

    @staticmethod
    def of_plan(states: StateTable, actions: tuple[str, ...], plan: Plan) -> TablePolicy:
        """With no coin and no memory."""
        product_states = np.array([np.arange(len(states)), np.zeros(len(states))], np.int32)
        memory = Memory.blank(len(states))
        return TablePolicy(states, actions, None, np.ones(1), (plan,), product_states, memory, ({},), plan.first)

    @property
    def variables(self) -> tuple[Variable, ...]:
        return self.states.variables

    def __repr__(self) -> str:
        return f"TablePolicy({len(self.fallback)} states, {len(self.plans)} plans, {len(self.memory)} memories)"

    def episode(self, seed: int | np.random.Generator | None = None) -> TableEpisode:
        return TableEpisode(self, np.random.default_rng(seed))

    def table(self, plan: int = 0, step: int = 0, memory: int = 0) -> Indices:
        """The action in every state, or -1 where the plan has none with this memory. Draws are left out."""
        states, memories = self.product_states
        actions = np.full(len(self.fallback), NO_ACTION, np.int32)
        actions[states[memories == memory]] = self.plans[plan].at(step)[memories == memory]
        return actions

    def opening_actions(self) -> Indices:
        """The likeliest plan's action in each state at step 0, with the least progress possible there, or -1."""
        planned = self.plans[int(self.weights.argmax())].at(0)
        states, memories = self.product_states
        order = np.argsort(-memories, kind="stable")
        order = order[planned[order] != NO_ACTION]
        actions = np.full(len(self.fallback), NO_ACTION, np.int32)
        actions[states[order]] = planned[order]  # of repeated states, the last assignment stands
        return actions

    def drawing_states(self) -> Indices:
        """Those in which some plan may draw one of several actions."""
        found = [np.zeros(0, np.int32)]
        for draws in (plan.controller.draws for plan in self.plans if plan.controller):
            apart = np.diff(draws[: ACTION + 1]) != 0
            found.append(draws[STATE, 1:][apart[ACTION] & ~apart[:ACTION].any(axis=0)])
        return distinct(self.product_states[0][np.concatenate(found)])

    def action(self, number: int) -> Action:
        if number not in self._actions:
            self._actions[number] = Action.of(self.actions[number], self.signatures)
        return self._actions[number]

    def number(self, name: str) -> int:
        return self._numbers[name]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {name: number for number, name in enumerate(self.actions)}

    def is_terminal(self, row: Sequence[int]) -> bool:
        return (state := self.states.find_row(row)) >= 0 and self.fallback[state] == NO_ACTION

    @cached_property
    def _actions(self) -> dict[int, Action]:
        return {}

    def extrapolate(self, rows: NDArray[np.integer]) -> Indices:
        """The fallback for states that are not in the table, or NO_ACTION outside the variables' ranges."""
        actions, inside = np.full(len(rows), NO_ACTION, np.int32), in_range(self.states.variables, rows)
        if self.guards is not None and inside.any():
            actions[inside] = self._nearest.actions(rows[inside])
        return actions

    @cached_property
    def _nearest(self) -> NearestNeighbour:
        assert self.guards is not None
        return NearestNeighbour(self.states, self.fallback, self.guards)

    def find_product_states(self, states: Indices, memories: Indices) -> Indices:
        if self.is_memoryless:
            return np.where(memories == 0, states, np.int32(-1))
        keys, order = self._sorted_product_states
        found = find_sorted(keys, memories.astype(np.int64) * len(self.fallback) + states)
        return np.where(found >= 0, order[found], -1).astype(np.int32)

    @cached_property
    def is_memoryless(self) -> bool:
        """Whether its product states are just the states."""
        return len(self.memory) == 1 and np.array_equal(self.product_states[0], np.arange(len(self.fallback)))

    @cached_property
    def _sorted_product_states(self) -> tuple[NDArray[np.int64], NDArray[np.intp]]:
        keys = self.product_states[1].astype(np.int64) * len(self.fallback) + self.product_states[0]
        order = np.argsort(keys, kind="stable")
        return keys[order], order

    def save(self, path: PathLike) -> None:
        has_controller = any(plan.controller for plan in self.plans)
        version = _VERSION_WITH_CONTROLLERS if has_controller else self.states.format_version
        write_archive(path, "policy", version, *self.to_archive())

    def to_archive(self) -> tuple[dict[str, Any], dict[str, Any]]:
        table_facts, table_arrays = self.states.to_archive()
        facts = {
            "states": table_facts,
            "actions": self.actions,
            "horizon": self.horizon,
            "phases": self.memory.begins,
            "progress": self.progress,
            "signatures": signatures_to_json(self.signatures),
        }
        arrays = {
            "weights": self.weights,
            "situations": self.product_states,
            "moves": self.memory.moves,
            "letters": self.memory.letters,
            "fallback": self.fallback,
            **({} if self.guards is None else {"guards": self.guards}),
            **{
                f"successor_{name}": part
                for name, part in (self.successors._asdict() if self.successors else {}).items()
            },
            **table_arrays,
            **{f"first_{number}": plan.first for number, plan in enumerate(self.plans)},
            **{f"changes_{number}": plan.changes for number, plan in enumerate(self.plans)},
        }
        controllers = {number: plan.controller for number, plan in enumerate(self.plans) if plan.controller}
        for number, controller in controllers.items():
            arrays |= {f"{part}_{number}": np.asarray(getattr(controller, part)) for part in _CONTROLLER_PARTS}
        return facts, arrays

    @staticmethod
    def from_archive(facts: Mapping[str, Any], arrays: Mapping[str, Any]) -> TablePolicy:
        def controller(number: int) -> Controller | None:
            if f"draws_{number}" not in arrays:
                return None
            others, draws, chances, lasting = (arrays[f"{part}_{number}"] for part in _CONTROLLER_PARTS)
            return Controller(others, draws, chances, int(lasting))

        plans = (
            Plan(arrays[f"first_{n}"], arrays[f"changes_{n}"], controller(n)) for n in range(len(arrays["weights"]))
        )
        successors = [arrays[key] for name in Successors._fields if (key := f"successor_{name}") in arrays]
        return TablePolicy(
            states=StateTable.from_archive(facts["states"], arrays),
            actions=tuple(facts["actions"]),
            horizon=facts["horizon"],
            weights=arrays["weights"],
            plans=tuple(plans),
            product_states=arrays["situations"],
            memory=Memory(tuple(facts["phases"]), arrays["moves"], arrays["letters"]),
            progress=tuple(facts["progress"]),
            fallback=arrays["fallback"],
            guards=arrays.get("guards", np.zeros((len(facts["actions"]), arrays["states"].shape[-1]), np.bool_)),
            signatures=signatures_from_json(facts),
            successors=Successors(*successors) if successors else None,
        )


class TableEpisode:
    """One run: the coin, the clock, the formulas' progress and the plan's mode."""

    def __init__(self, policy: TablePolicy, rng: np.random.Generator, represent: Represent | None = None) -> None:
        self.policy, self._rng = policy, rng
        self.plan = int(rng.choice(len(policy.plans), p=policy.weights))
        self.step = self.memory = self.mode = 0
        self.on_plan = True  # until it meets a state, or a memory there, that the model and the requirements rule out
        self._belief = Belief(policy.states.variables, policy.is_terminal, represent)
        self._row: list[int] = []  # of the table, for the last state that was given by its variables

    @property
    def progress(self) -> Mapping[str, str]:
        return self.policy.progress[self.memory]

    def act(self, state: Mapping[str, Any] | int) -> Action:
        """The action to take in this state, given by its variables or its index. Call it once a step.

        On the first step, a variable that is left out has its initial value. `time` and hidden ones can always be.
        """
        policy, step, belief = self.policy, self.step, self._belief
        if isinstance(state, Mapping):
            possible = belief.update(state, step)
            if belief.has_hidden and step:
                _, self.memory, self.mode = possible[0]
            index = policy.states.find_row(row := possible[0].row)
            self._row = row
        else:
            possible = [
                Possibility(row := policy.states.rows[index := self._verified(state)].tolist(), self.memory, self.mode)
            ]
        if index >= 0:
            action = self.choose(index)
        else:
            _verify_running(policy, step)
            action = self._extrapolated(row, state)
            self.step, self.on_plan = step + 1, False
        if belief.has_hidden:
            known = [self.mode, *[None] * (len(possible) - 1)]
            belief.expect([self._after(each, action, step, mode) for each, mode in zip(possible, known, strict=True)])
        return policy.action(action)

    def _extrapolated(self, row: list[int], given: Any) -> int:
        policy, variables = self.policy, self.policy.states.variables
        is_whole = {each.name for each in variables if each.role == "own"} <= as_state(variables, given).keys()
        if not is_whole or (action := int(policy.extrapolate(np.array([row]))[0])) == NO_ACTION:
            raise policy.states.absence(row)
        return self._taken(row, action)

    def _taken(self, row: list[int], offered: int) -> int:
        under_way = self._belief.action_under_way(row)
        return self.policy.number(under_way) if under_way else offered

    def _after(self, possibility: Possibility, offered: int, step: int, next_mode: int | None) -> tuple[Any, int, int]:
        """The rows that may follow, with the memory and the mode then. That mode is drawn, unless it has been."""
        policy, (row, memory, mode), rows = self.policy, possibility, self.policy.states.rows[:0]
        state, action = policy.states.find_row(row), self._taken(row, offered)
        if state >= 0:
            # Only a formula that reads the action can make two possibilities ask for different ones.
            planned = [each for each in self._odds(state, memory, mode, step) if each[0] == action]
            self.on_plan &= bool(planned)
            mode = next_mode if next_mode is not None else self._drawn(planned)[1] if planned else mode
            memory = int(policy.memory.after(memory, state, action, step))
            if policy.successors:
                rows = policy.states.rows[policy.successors.after(state * len(policy.actions) + action)]
        return rows if len(rows) else [self._belief.counted_down(row)], memory, mode

    def _odds(self, state: int, memory: int, mode: int, step: int) -> list[tuple[int, int, float]]:
        found = self.policy.find_product_states(np.array([state], np.int32), np.array([memory], np.int32))[0]
        return self.policy.plans[self.plan].odds(found, step, mode) if found >= 0 else [(NO_ACTION, mode, 1.0)]

    def _drawn(self, odds: Sequence[tuple[int, int, float]]) -> tuple[int, int]:
        """An action, and the mode after it."""
        ends = list(accumulate(chance for _, _, chance in odds))
        return odds[bisect(ends, self._rng.random() * ends[-1], hi=len(ends) - 1) if odds[1:] else 0][:2]

    def choose(self, state: int) -> int:
        """`act`, in indices."""
        policy = self.policy
        _verify_running(policy, self.step)
        action, self.mode = self._drawn(self._odds(state, self.memory, self.mode, self.step))
        if action == NO_ACTION:
            action = int(policy.fallback[state])
            if action == NO_ACTION:
                message = f"the run has ended: {policy.states.show(state)} is a terminal state"
                raise fault(message, hint="begin a new `episode()`")
            self.on_plan = False
        self.memory = int(policy.memory.after(self.memory, state, action, self.step))
        self.step += 1
        return action

    def _verified(self, state: int) -> int:
        count = len(self.policy.fallback)
        if not isinstance(state, int | np.integer) or not 0 <= state < count:
            raise fault(f"{state!r} is not a state", hint=f"give a dict of variables, or an index below {count}")
        return int(state)


class TableEpisodes:
    """`TableEpisode.choose` for many runs, which keep step with each other."""

    def __init__(self, policy: TablePolicy, count: int, rng: np.random.Generator) -> None:
        self.policy, self._rng = policy, rng
        self.plans = rng.choice(len(policy.plans), count, p=policy.weights)
        self.memories, self.modes = np.zeros((2, count), np.int32)
        # The extra column is for product state -1, which no plan covers.
        self._actions = np.array([np.append(plan.first, np.int32(NO_ACTION)) for plan in policy.plans])
        self._settles = max(plan.settles for plan in policy.plans)

    def choose(self, step: int, runs: Indices, states: Indices) -> Indices:
        """The action of each of these runs, or NO_ACTION in a terminal state. Steps must come in order."""
        policy, memories = self.policy, self.memories.take(runs)
        _verify_running(policy, step)
        if step <= self._settles:
            for actions, plan in zip(self._actions, policy.plans, strict=True):
                first, end = plan.changes[0].searchsorted(np.array([step, step + 1], plan.changes.dtype))
                actions[plan.changes[1, first:end]] = plan.changes[2, first:end]
        product_states = states if policy.is_memoryless else policy.find_product_states(states, memories)
        plans = self.plans.take(runs) if len(policy.plans) > 1 else 0
        chosen = self._actions[plans, product_states]
        for number, plan in enumerate(policy.plans):
            if plan.controller:
                own = np.flatnonzero((plans == number) & (product_states >= 0))
                chosen[own] = self._control(plan.controller, step, runs[own], product_states[own], chosen[own])
        if np.count_nonzero(chosen == NO_ACTION):
            chosen = np.where(chosen == NO_ACTION, policy.fallback[states], chosen)
        if len(policy.memory) > 1:
            self.memories[runs] = policy.memory.after(memories, states, chosen, step)
        return chosen

    def _control(self, controller: Controller, step: int, runs: Indices, states: Indices, actions: Indices) -> Indices:
        modes = self.modes[runs]
        later = np.flatnonzero(modes)
        actions[later] = controller.others[modes[later] - 1, states[later]]
        drawn = controller.draw(step, modes, states, self._rng)
        actions[drawn >= 0], self.modes[runs[drawn >= 0]] = controller.draws[ACTION:, drawn[drawn >= 0]]
        return actions


def _verify_running(policy: TablePolicy, step: int) -> None:
    if policy.horizon is not None and step >= policy.horizon:
        raise fault(f"the run ended at its horizon of {policy.horizon} steps", hint="begin a new `episode()`")

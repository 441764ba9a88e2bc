"""Where `time` is in the state, each state comes at one step only, so a page needs no step count of its own."""

from dataclasses import replace

import numpy as np

from mdplang.mdp import Indices
from mdplang.mdp.states import StateTable
from mdplang.policy.controller import STATE, STEP, Controller
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy


def times_of(states: StateTable) -> Indices | None:
    return next((states.rows[:, each.slot] for each in states.variables if each.role == "clock"), None)


def at_own_times(policy: TablePolicy) -> TablePolicy:
    """The same policy, with plans that never change: each state keeps the odds that it has at its own time."""
    times = times_of(policy.states)
    if times is None:
        return policy

    def settled(plan: Plan) -> Plan:
        steps, product_states, _ = plan.changes
        in_time = steps <= times[policy.product_states[0][product_states]]
        if controller := plan.controller:
            draws = controller.draws
            own = draws[STEP] == np.minimum(times[policy.product_states[0][draws[STATE]]], controller.lasting)
            draws = draws[:, own]
            draws[STEP] = 0
            controller = Controller.of(controller.others, draws, controller.chances[own])
        return Plan(Plan(plan.first, plan.changes[:, in_time]).at(plan.settles), controller=controller)

    return replace(policy, plans=tuple(map(settled, policy.plans)))


def memories_after(policy: TablePolicy, memories: Indices, states: Indices, actions: Indices, step: int) -> Indices:
    """At that step, unless the states have their own."""
    times, memory = times_of(policy.states), policy.memory
    if times is None:
        return np.asarray(memory.after(memories, states, actions, step))
    after = np.zeros_like(memories)
    for begin in memory.begins:
        own = times[states] >= begin
        after[own] = memory.after(memories[own], states[own], actions[own], begin)
    return after

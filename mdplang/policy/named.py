"""The policy of a `policy` line. It reads the state alone, so it needs no model to be enumerated."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.actions import Action
from mdplang.diagnostics import SpecError, fault
from mdplang.language import ir, walk
from mdplang.language.evaluate import evaluate
from mdplang.mdp.layout import find_sorted
from mdplang.mdp.states import as_state, encode, verify_complete, with_clock
from mdplang.policy.plan import NO_ACTION
from mdplang.variables import show_state

Actions = NDArray[np.int64]


@dataclass(frozen=True, eq=False, repr=False)
class NamedPolicy:
    program: ir.Program
    line: ir.NamedPolicy

    def __repr__(self) -> str:
        return f"NamedPolicy({self.line.name!r})"

    def episode(self, seed: int | None = None) -> _Episode:
        return _Episode(self)

    def actions(self, rows: NDArray[np.integer]) -> Actions:
        """In each state; NO_ACTION where the line meets a fault, or names an action that no guard allows."""
        one, space = ir.Const("int", 1), self.program.actions
        families, codes = (  # a fault gives 0
            evaluate(ir.Apply("int", "+", (each, one)), self.program.variables, rows, needed=0) - 1
            for each in (self.line.family, self.line.code)
        )
        numbers = np.full(len(rows), NO_ACTION, np.int64)
        for which in np.unique(families[families >= 0]).tolist():
            family, own = space.families[which], (families == which) & (codes >= 0)
            positions = codes[own] if family.codes is None else find_sorted(np.array(family.codes), codes[own])
            numbers[own] = np.where(positions >= 0, space.firsts[which] + positions, NO_ACTION)
        return with_actions_under_way(self.program, rows, numbers)

    def fault_in(self, row: list[int]) -> SpecError:
        """Why it has no available action in this state."""
        variables = self.program.variables
        which, code = (int(evaluate(each, variables, [row])[0]) for each in (self.line.family, self.line.code))
        family = self.program.actions.families[which]
        message = (
            f"the policy `{self.line.name}` chooses `{family.text(family.slots_of(code))}`, which is not available"
        )
        hint = f"test the guard of `{family.name}` in the policy, and name another action where it fails"
        return fault(f"{message} in the state {show_state(variables, row)}", self.line.span, hint)


class _Episode:
    def __init__(self, policy: NamedPolicy) -> None:
        self._policy, self.step = policy, 0

    def act(self, state: Mapping[str, Any]) -> Action:
        policy, variables = self._policy, self._policy.program.variables
        state = as_state(variables, state)
        if self.step:
            verify_complete(variables, state)
            reads = (node.variable for node in walk(policy.line) if isinstance(node, ir.Read))
            if lacking := next((each.name for each in reads if each.role == "hidden" and each.name not in state), None):
                raise fault(f"this policy reads `{lacking}`", hint="pass the whole of `env.unwrapped.state`")
        row = encode(variables, with_clock(variables, state, self.step))
        if (number := int(policy.actions(np.array([row]))[0])) == NO_ACTION:
            raise policy.fault_in(row)
        self.step += 1
        return Action.of(policy.program.actions[number].name, policy.program.actions.signatures)


def with_actions_under_way(program: ir.Program, rows: NDArray[np.integer], actions: Actions) -> Actions:
    """While an action with `takes` lasts there is no choice, whatever a policy says."""
    for variable in (each for each in program.variables if each.name == ir.UNDER_WAY):
        if not variable.members:  # there are too many to name
            return np.where(rows[:, variable.slot] > 0, rows[:, variable.slot] - 1, actions)
        members, which = np.unique(rows[:, variable.slot], return_inverse=True)
        numbers = [program.actions.number(variable.members[each]) if each else NO_ACTION for each in members.tolist()]
        return np.where(rows[:, variable.slot] > 0, np.array(numbers, np.int64)[which], actions)
    return actions

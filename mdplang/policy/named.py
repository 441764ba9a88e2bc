"""The policy of a `policy` line. It reads the state alone, so it needs no model to be enumerated."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.actions import Action
from mdplang.diagnostics import SpecError, fault
from mdplang.dynamics import Dynamics, Row
from mdplang.dynamics.generative import availability
from mdplang.language import ir
from mdplang.language.evaluate import evaluate
from mdplang.limits import limits_moved
from mdplang.mdp.layout import find_sorted
from mdplang.mdp.states import encode, verify_in_range
from mdplang.policy.belief import Belief
from mdplang.policy.plan import NO_ACTION
from mdplang.variables import show_state

Actions = NDArray[np.int64]

_MOST_OUTCOMES = 5_000  # of a step that is followed to tell whether an action has ended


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
            numbers[own] = np.where(positions >= 0, space.firsts[which] + positions.astype(np.int64), NO_ACTION)
        return with_actions_under_way(self.program, rows, numbers)

    def ask(self, state: Mapping[str, Any]) -> str:
        """For a whole state of another model, whose guards are the ones that count."""
        if (number := int(self.actions(np.array([row := encode(self.program.variables, state)]))[0])) == NO_ACTION:
            raise self.fault_in(row)
        return self.program.actions[number].name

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

    @cached_property
    def dynamics(self) -> Dynamics:
        return Dynamics(self.program, [availability(self.program)])

    def successors(self, choices: Sequence[tuple[list[int], int]]) -> list[list[Row]]:
        """Of each state and action. Unless a duration was drawn, the hidden variables are all that must be followed."""
        found = [list(self._hidden_dynamics.outcomes(*choice)) for choice in choices]
        if sum(map(len, found)) > 1:
            with suppress(SpecError), limits_moved(outcomes=_MOST_OUTCOMES):
                return [list(self.dynamics.outcomes(*choice)) for choice in choices]
        return found

    @cached_property
    def _hidden_dynamics(self) -> Dynamics:
        program = self.program
        rules = tuple(replace(rule, body=_hidden_part(rule.body)) for rule in program.rules)
        return Dynamics(
            replace(program, before=_hidden_part(program.before), rules=rules, after=_hidden_part(program.after))
        )


def _hidden_part(block: ir.Block) -> ir.Block:
    """What sets the hidden variables. It reads the others only as they were before the step."""
    kept: list[ir.Statement] = []
    for statement in block:
        if isinstance(statement, ir.Assign) and statement.variable.role == "hidden":
            kept.append(statement)
        elif isinstance(statement, ir.If):
            then, otherwise = _hidden_part(statement.then), _hidden_part(statement.otherwise)
            kept += [replace(statement, then=then, otherwise=otherwise)] if then or otherwise else []
    return tuple(kept)


class _Episode:
    def __init__(self, policy: NamedPolicy) -> None:
        self._policy, self.step = policy, 0
        self._belief = Belief(policy.program.variables, policy.dynamics.is_terminal)
        self._choices: list[tuple[list[int], int]] = []  # that the last step may have been

    def act(self, state: Mapping[str, Any]) -> Action:
        """Call it once a step. `time` and the hidden variables can be left out."""
        policy, program, belief = self._policy, self._policy.program, self._belief
        if program.horizon is not None and self.step >= program.horizon:
            raise fault(f"the run ended at its horizon of {program.horizon} steps", hint="begin a new `episode()`")
        if belief.has_hidden:
            belief.expect([(rows, 0, 0) for rows in policy.successors(self._choices)])
        rows = [each.row for each in belief.update(state, self.step)]
        verify_in_range(program.variables, row := rows[0])
        if policy.dynamics.is_terminal(row):
            message = f"the run has ended: {show_state(program.variables, row)} is a terminal state"
            raise fault(message, hint="begin a new `episode()`")
        number = int(policy.actions(np.array([row]))[0])
        if number == NO_ACTION or not policy.dynamics.watch(row, number)[0]:
            raise policy.fault_in(row)
        taken = with_actions_under_way(program, np.array(rows), np.full(len(rows), number))
        self._choices, self.step = list(zip(rows, taken.tolist(), strict=True)), self.step + 1
        return program.actions.action(number)


def with_actions_under_way(program: ir.Program, rows: NDArray[np.integer], actions: Actions) -> Actions:
    """While an action with `takes` lasts there is no choice, whatever a policy says."""
    for variable in (each for each in program.variables if each.name == ir.UNDER_WAY):
        if not variable.members:  # there are too many to name
            return np.where(rows[:, variable.slot] > 0, rows[:, variable.slot] - 1, actions)
        members, which = np.unique(rows[:, variable.slot], return_inverse=True)
        numbers = [program.actions.number(variable.members[each]) if each else NO_ACTION for each in members.tolist()]
        return np.where(rows[:, variable.slot] > 0, np.array(numbers, np.int64)[which], actions)
    return actions

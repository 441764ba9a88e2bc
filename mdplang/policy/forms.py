"""The forms in which users bring a policy, each turned into one that can be both simulated and evaluated."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Real
from random import Random
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.actions import ActionSpace
from mdplang.diagnostics import SpecError, did_you_mean, fault
from mdplang.language import ir
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.states import StateTable, have_same_shapes
from mdplang.policy import Policy
from mdplang.policy.counting import CountingPolicy
from mdplang.policy.lifted import LiftedPolicy
from mdplang.policy.named import NamedPolicy
from mdplang.policy.plan import NO_ACTION, Plan, actions_of
from mdplang.policy.table import TablePolicy
from mdplang.policy.uniform import RANDOM, RandomPolicy
from mdplang.variables import Variable, show_value

_FORMS = (
    'give `solution.policy`, a policy\'s name, "random", a function of the state, an action for each state, '
    "or a (states, actions) array of probabilities"
)
_SUM_TOLERANCE = 1e-6


class Option(ABC):
    """A policy with a start and an end of its own (Sutton, Precup and Singh, 1999), such as a route."""

    start: int  # this and the goals are states of its table
    goals: Indices

    @abstractmethod
    def as_table(self) -> TablePolicy: ...


@dataclass(frozen=True, eq=False)
class MarkovPolicy:
    """A function from a state to an action, or to a dict of actions with their probabilities."""

    actions: ActionSpace
    function: Callable[[Mapping[str, Any]], Any]
    table: Floats | None = None  # (states, actions) the same probabilities, if they came as an array

    def chances(self, state: Mapping[str, Any]) -> dict[int, float]:
        answer = self.function(state)
        if not isinstance(answer, Mapping):
            return {self._number(answer): 1.0}
        shares = list(answer.values())
        if (
            not all(isinstance(share, Real) and float(share) >= 0 for share in shares)
            or not abs(sum(shares) - 1) <= _SUM_TOLERANCE
        ):
            raise _not_a_distribution(shares, ", ".join(f"{name} = {show_value(each)}" for name, each in state.items()))
        chances: dict[int, float] = {}
        for action, share in zip(map(self._number, answer), shares, strict=True):
            chances[action] = chances.get(action, 0.0) + float(share / sum(shares))
        return {action: share for action, share in chances.items() if share}

    def episode(self, seed: int | None = None) -> _MarkovEpisode:
        return _MarkovEpisode(self, Random(seed))

    def _number(self, action: Any) -> int:
        return action_number(self.actions, action)


@dataclass(frozen=True)
class _MarkovEpisode:
    policy: MarkovPolicy
    random: Random

    def act(self, state: Mapping[str, Any]) -> str:
        if (under_way := state.get(ir.UNDER_WAY, ir.IDLE)) not in (ir.IDLE, 0):  # a number, if too many to name
            return under_way if isinstance(under_way, str) else self.policy.actions[under_way - 1].name
        chances = self.policy.chances(state)
        return self.policy.actions[self.random.choices(list(chances), list(chances.values()))[0]].name


def read_policy(given: Any, program: ir.Program, enumerated: Callable[[], tuple[Mdp, StateTable]]) -> Policy | Option:
    """Only an array needs the model to be enumerated, since its rows are the model's states."""
    if isinstance(given, TablePolicy | LiftedPolicy):
        for clock in (each for each in given.variables if each.role == "clock"):
            if program.horizon is not None and program.horizon > clock.high:
                hint = f"score it on a model with `horizon {clock.high}`, or solve for the longer run"
                raise fault(f"the policy stops after {clock.high} steps, but this model runs for longer", hint=hint)
    if isinstance(given, TablePolicy | LiftedPolicy | Option):
        _verify_variables((given.as_table() if isinstance(given, Option) else given).variables, program.variables)
        return given
    if isinstance(given, CountingPolicy):
        _verify_variables(given.variables, program.variables)
        return MarkovPolicy(program.actions, given.ask)
    if isinstance(given, NamedPolicy) and given.program is not program:
        _verify_variables(given.program.variables, program.variables)
        return MarkovPolicy(program.actions, given.ask)
    if isinstance(given, Policy):
        return given
    lines = {line.name: line for line in program.policies}
    if isinstance(given, str) and given == RANDOM and given not in lines:
        return RandomPolicy(program)
    if isinstance(given, str) and lines:
        if given not in lines:
            raise fault(
                f"the spec has no policy `{given}`", hint=did_you_mean(given, lines) or f"it has {', '.join(lines)}"
            )
        return NamedPolicy(program, lines[given])
    if callable(given):
        return MarkovPolicy(program.actions, given)
    if isinstance(given, str | Mapping) or not np.iterable(given):
        raise fault(f"{given!r:.60} is not a policy", hint=_FORMS)
    return _read_array(given, program.actions, *enumerated())


def action_number(actions: ActionSpace, action: Any) -> int:
    if isinstance(action, str):
        return actions.number(action)
    if isinstance(action, int | float | np.number) and 0 <= action < len(actions) and float(action).is_integer():
        return int(action)
    raise fault(
        f"the model has no action {action!r}",
        hint=f"give a name from `model.actions`, or a number below {len(actions)}",
    )


def _verify_variables(theirs: tuple[Variable, ...], ours: tuple[Variable, ...]) -> None:
    def listed(variables: tuple[Variable, ...]) -> str:
        kinds = {"enum": "an enumeration", "int": "a number", "bool": "true or false", "cell": "a cell"}
        return (
            ", ".join(
                f"`{each.name}` ({kinds[each.kind] if each.first_index is None else f'{len(each.slots)} values'})"
                for each in variables
            )
            or "none"
        )

    if not have_same_shapes(theirs, ours):
        message = (
            f"the policy's variables are not the model's: it reads {listed(theirs)}, and the model has {listed(ours)}"
        )
        raise fault(message, hint="compile this spec to get a policy for it")


def _read_array(given: Any, actions: ActionSpace, mdp: Mdp, states: StateTable) -> Policy:
    try:
        table = np.asarray(given)
    except ValueError:
        raise fault("the rows of this policy differ in length", hint=_FORMS) from None
    if table.ndim not in (1, 2) or len(table) != mdp.state_count or not table.size:
        raise fault(f"a policy of shape {table.shape} does not fit a model of {mdp.state_count} states", hint=_FORMS)
    clock = next((each for each in states.variables if each.role == "clock"), None)
    horizon = clock.high if clock else mdp.horizon
    if table.shape[1:] == (len(mdp.action_names),) and _holds_chances(table, mdp, horizon):
        weights = _distributions(table.astype(float), mdp, states)
        return MarkovPolicy(actions, lambda state: dict(enumerate(weights[states.index(state)].tolist())), weights)
    if table.ndim == 2 and table.shape[1] != horizon:
        hint = f"{_FORMS}; with a horizon, a column of actions for each step works too"
        raise fault(f"a policy of shape {table.shape} has no column for each action or for each step", hint=hint)
    if clock and table.ndim == 2:  # a state is met at just one step
        table = table[np.arange(len(table)), np.minimum(states.rows[:, clock.slot], clock.high - 1)]
    by_step = _repeating_available(mdp, _action_numbers(actions, mdp, table.reshape(mdp.state_count, -1))).T
    return TablePolicy.of_plan(states, mdp.action_names, Plan.of_steps(by_step))


def _holds_chances(table: NDArray[Any], mdp: Mdp, horizon: int | None) -> bool:
    """For a table with a column for each action. Whole numbers could also be an action for each step."""
    if table.dtype.kind in "iu" and table.shape[1] == horizon != 1 and (table[~mdp.terminal].sum(axis=1) == 1).all():
        message = "this array may hold the probability of each action, or an action for each step"
        raise fault(message, hint="give probabilities as floats, or actions by name")
    return table.dtype.kind in "fb" or (table.dtype.kind in "iu" and table.shape[1] != horizon)


def _action_numbers(actions: ActionSpace, mdp: Mdp, table: NDArray[Any]) -> Indices:
    numbers = np.full(table.shape, NO_ACTION, np.int32)
    acting = table[~mdp.terminal]
    distinct, inverse = np.unique(acting.astype(str) if acting.dtype == object else acting, return_inverse=True)
    originals = np.empty(len(distinct), object)
    originals[inverse] = acting
    known = np.array([action_number(actions, action) for action in originals], np.int32)
    numbers[~mdp.terminal] = known[inverse].reshape(acting.shape)
    return numbers


def _repeating_available(mdp: Mdp, actions: Indices) -> Indices:
    """In `P` and `R` an unavailable action repeats the state's first, so a toolbox's policy may name one."""
    states = np.arange(mdp.state_count, dtype=np.int32)[:, None]
    first = actions_of(mdp, np.where(mdp.terminal, -1, mdp.first_choice[:-1]))[:, None]
    return np.where(mdp.find_choices(states, actions) >= 0, actions, first)


def _distributions(weights: Floats, mdp: Mdp, states: StateTable) -> Floats:
    sums = weights.sum(axis=1, keepdims=True)
    wrong = ~((np.abs(sums[:, 0] - 1) <= _SUM_TOLERANCE) & (weights >= 0).all(axis=1) | mdp.terminal)
    if wrong.any():
        raise _not_a_distribution(weights[wrong.argmax()].tolist(), states.show(int(wrong.argmax())))
    return weights / np.where(mdp.terminal[:, None], 1.0, sums)


def _not_a_distribution(shares: list[Any], state: str) -> SpecError:
    hint = "they must not be negative, and must add up to 1"
    return fault(f"the policy's probabilities are {shares} when {state}", hint=hint)

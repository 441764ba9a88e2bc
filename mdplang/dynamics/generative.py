"""Generative models (Kearns, Mansour and Ng, 1999): all that is needed to sample runs, one or many at a time.

A state is a row of whole numbers whose meaning is the model's own. An *observation* of a state is a row of truth
values: whether it is terminal, then which actions are available, then the atoms and labels that the model was given.
"""

from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from struct import Struct
from time import perf_counter
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from mdplang.dynamics.dynamics import Dynamics, Row
from mdplang.dynamics.explorer import OUTCOMES
from mdplang.dynamics.memory import ACTION, DONE, PAID, STATE
from mdplang.dynamics.run import sampling
from mdplang.dynamics.run.machine import Cells, load
from mdplang.dynamics.run.native import bound, load_native
from mdplang.dynamics.run.sampling import NEEDS_RANDOM_WORDS, RESTART, Batch
from mdplang.dynamics.run.walk import NEEDS_CHANCES
from mdplang.kernels import kernel
from mdplang.language import ir
from mdplang.language.ir import NO_ACTION, Expr, Program
from mdplang.mdp import Bools, Floats, Indices, Label, Mdp
from mdplang.mdp.layout import spread
from mdplang.mdp.states import StateTable, initial_row

States = NDArray[np.int64]  # (runs, width), contiguous
Actions = NDArray[np.int64]  # (runs,)

TERMINAL = 0  # the first column of an observation

_SPARE_RANDOM_WORDS = 512
_LARGEST_TABLE = 1_000_000
_SECONDS_TO_LOAD_LOOPS = 0.1
_SECONDS_FOR_INTERPRETED_STEP = 5e-6
_MOST_CACHED_OUTCOMES = 500_000
_MOST_OBSERVED_COMBINATIONS = 256


class Columns(NamedTuple):
    """Where the other parts of an observation are."""

    available: slice
    atoms: slice
    labels: slice

    @staticmethod
    def of(actions: int, atoms: int, labels: int) -> "Columns":
        ends = list(accumulate([1, actions, atoms, labels]))
        return Columns(*map(slice, ends, ends[1:]))


class GenerativeModel(Protocol):
    """A step takes an available action, or RESTART to draw a start. It pays the reward, then each cost."""

    width: int  # of a state
    columns: Columns

    def step(self, state: Row, action: int, rng: np.random.Generator) -> tuple[Row, Sequence[float]]:
        """The next state, and the payments."""

    def step_all(self, states: States, actions: Actions, rng: np.random.Generator) -> Floats:
        """Move the states in place, but for those with NO_ACTION. Gives the payments: (1 + costs, runs)."""

    def observe(self, state: Row, action: int = NO_ACTION) -> bytes:
        """Under an action, only the atoms are to be read. AT_HORIZON, a state need not offer an action."""

    def observe_all(self, states: States, actions: Actions | None = None) -> Bools:
        """(runs, columns)"""

    def values(self, states: States) -> StateTable:
        """The variables of each state."""

    def find(self, states: States, table: StateTable) -> Indices:
        """The position in `table` of the state with the same variables, or -1."""


def availability(program: Program) -> Expr:
    """Whether the guard allows the step's action."""
    actions = program.actions
    cases = (
        ir.Apply("bool", "and", (ir.Doing(actions.numbers_of(each)), program.rules[each.rule].guard))
        for each in actions.families
    )
    return ir.Apply("bool", "or", (ir.Const("bool", False), *cases))


def has_many_combinations(program: Program) -> bool:
    """Whether array arguments make too many actions to test every guard on every step."""
    return program.actions.has_arrays and len(program.actions) > _MOST_OBSERVED_COMBINATIONS


class StepFunctionModel:
    """A spec's step function, on the slots of its variables. Nothing is enumerated.

    It is compiled once that pays, unless `compiled` decides it. A seed gives the same runs either way.
    """

    def __init__(
        self,
        program: Program,
        atoms: Sequence[Expr] = (),
        labels: Sequence[Expr] = (),
        compiled: bool | None = None,
        *,
        masks: bool = True,
    ) -> None:
        """An atom that has no value in some state is an error; a label is false there.

        Without `masks` an observation shows no actions, and `allows` tests them one at a time.
        """
        self.masks = masks and program.actions.is_listed
        watched = *atoms, *labels, *([] if self.masks else [availability(program)])
        self._dynamics, self._variables = Dynamics(program, watched), program.variables
        self._atom_count, self._initial = len(atoms), tuple(initial_row(program.variables))
        self.width, self.columns = (
            len(self._initial),
            Columns.of(len(program.actions) * self.masks, len(atoms), len(labels)),
        )
        self._initial_array = np.array(self._initial, np.int64)
        self._reserve, self._compiled = self._dynamics.code.random_words_needed, compiled
        self._random_words: Cells = [0]
        self._rng: np.random.Generator | None = None  # that the words came from
        self._load()

    def __getstate__(self) -> dict[str, Any]:
        """Machine code cannot be copied, so a copy starts afresh with the same random numbers."""
        loaded = ("_machine", "_ints", "_reals", "_loops", "_slots", "_code")
        state = {name: value for name, value in vars(self).items() if name not in loaded}
        return state | {"_random_words": np.asarray(self._random_words).tolist()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load()

    def step(self, state: Row, action: int, rng: np.random.Generator) -> tuple[Row, Sequence[float]]:
        if self._random_words[0] < self._reserve or rng is not self._rng:
            self._draw_ahead(rng, 1)
        machine, began = self._machine, 0.0 if self._native else perf_counter()
        ints, reals, slots, routine = self._ints, self._reals, self.width, machine.step
        if action == RESTART:
            state, action, routine = self._initial, NO_ACTION, machine.start
        if self._native:
            self._slots.pack_into(ints, 8 * (STATE + slots), *state)
        else:
            ints[STATE + slots : STATE + 2 * slots] = state
        ints[ACTION] = action
        while (stop := self._run(sampling.sample, machine, routine, self._random_words, self._chances)) != DONE:
            self._recover(stop, state, action)
        if not self._native:
            self._seconds_left -= perf_counter() - began
            return tuple(ints[STATE : STATE + slots]), reals[PAID : PAID + machine.account_count]
        return self._slots.unpack_from(ints, 8 * STATE), reals[PAID : PAID + machine.account_count].tolist()

    def step_all(self, states: States, actions: Actions, rng: np.random.Generator) -> Floats:
        self._compile_if_due(len(states))
        if rng is not self._rng:
            self._draw_ahead(rng, len(states))
        began = perf_counter()
        states[(actions == RESTART).nonzero()[0]] = self._initial_array
        paid, cursor = np.zeros((self._machine.account_count, len(states))), np.zeros(1, np.int64)
        arrays = states.ravel(), actions, paid.ravel(), cursor
        while True:
            batch = Batch._make(arrays if self._native else (each.data for each in arrays))
            stop = self._run(
                sampling.sample_each, self._machine, batch, self._random_words, self._reserve, self._chances
            )
            if stop == DONE:
                self._seconds_left -= perf_counter() - began
                return paid
            if stop == NEEDS_RANDOM_WORDS:
                self._draw_ahead(rng, len(states))
            else:
                self._recover(stop, states[cursor[0]].tolist(), max(int(actions[cursor[0]]), NO_ACTION))

    def observe(self, state: Row, action: int = NO_ACTION) -> bytes:
        machine, began = self._machine, perf_counter()
        machine.ints[STATE : STATE + 2 * self.width] = state * 2
        if self._run(sampling.observe, machine, action, self._atom_count, self._observation, 0) != DONE:
            self._explain_observation(state, action)
        self._seconds_left -= perf_counter() - began
        return bytes(self._observation)

    def observe_all(self, states: States, actions: Actions | None = None) -> Bools:
        began, actions = perf_counter(), np.full(len(states), NO_ACTION, np.int64) if actions is None else actions
        seen = np.zeros((len(states), len(self._observation)), np.uint8)
        run = self._run(sampling.observe_each, self._machine, states.ravel(), actions, self._atom_count, seen.ravel())
        if run != DONE:
            self._explain_observation(states[run].tolist(), int(actions[run]))
        self._seconds_left -= perf_counter() - began
        return seen.view(np.bool_)

    def allows(self, states: States, actions: Actions) -> Bools:
        """For a model without masks."""
        return self.observe_all(states, actions)[:, -1]

    def values(self, states: States) -> StateTable:
        return StateTable(self._variables, states)

    def find(self, states: States, table: StateTable) -> Indices:
        return table.find_rows(states) if table.variables == self._variables else self.values(states).match(table)

    def _load(self) -> None:
        self._code = code = self._dynamics.code if self.masks else replace(self._dynamics.code, guards=[])
        self._native, self._machine = False, load(code)
        self._ints: Cells = self._machine.ints
        self._reals: Cells = self._machine.reals
        self._slots = Struct(f"{self.width}q")  # the quickest way to copy a state to and from compiled code
        self._loops: dict[Any, Any] = {}
        self._chances: Cells = [0.0] * 256
        self._observation: Cells = bytearray(self.columns.labels.stop + (not self.masks))
        self._seconds_left = code.seconds_to_compile + _SECONDS_TO_LOAD_LOOPS
        self._compile_if_due(1)

    def _compile_if_due(self, runs: int) -> None:
        due = self._seconds_left < runs * _SECONDS_FOR_INTERPRETED_STEP if self._compiled is None else self._compiled
        if due and not self._native:
            self._machine, self._native = load_native(self._code), True
            self._ints, self._reals = self._machine.ints.data, self._machine.reals.data  # quicker, a cell at a time
            self._random_words, self._chances = np.array(self._random_words, np.int64), np.array(self._chances)
            self._observation = np.zeros(len(self._observation), np.uint8)

    def _run(self, loop: Any, *arguments: Any) -> int:
        if not self._native:
            return loop(*arguments)
        if loop not in self._loops:
            self._loops[loop] = bound(loop, self._machine)
        return self._loops[loop](arguments)

    def _draw_ahead(self, rng: np.random.Generator, runs: int) -> None:
        self._compile_if_due(runs)
        words = rng.integers(2**63, size=1 + self._reserve + _SPARE_RANDOM_WORDS + 8 * runs)
        words[0] = len(words) - 1
        self._rng, self._random_words = rng, words if self._native else words.tolist()

    def _recover(self, stop: int, state: Sequence[int], action: int) -> None:
        """Make room for a wide draw, or raise the fault that stopped the step."""
        count = len(self._chances)
        if stop != NEEDS_CHANCES:
            routine = self._machine.start if action == NO_ACTION else self._machine.step
            raise self._dynamics.explain(routine, state, action, np.asarray(self._random_words).tolist(), count)
        OUTCOMES.verify(count, "a draw", advice="draw from fewer values")
        self._chances = np.zeros(4 * count) if self._native else [0.0] * (4 * count)

    def _explain_observation(self, state: Sequence[int], action: int) -> None:
        if action == NO_ACTION:
            self._dynamics.available(state)
        self._dynamics.watch(state, max(action, NO_ACTION))


class ArrayModel:
    """An enumerated model, whose state is its number. The arrays hold expected payments, so a step pays those.

    If `step_function` is given, `step_all` takes its steps with that, and so pays what is really drawn.
    """

    def __init__(
        self,
        mdp: Mdp,
        table: StateTable,
        atoms: Sequence[Label] = (),
        labels: Sequence[Label] = (),
        step_function: StepFunctionModel | None = None,
    ) -> None:
        self.width, self.columns = 1, Columns.of(len(mdp.action_names), len(atoms), len(labels))
        self._mdp, self._table, self._conditions, self._step_function = mdp, table, (*atoms, *labels), step_function
        self._accounts = list(mdp.accounts.values())
        self._matched: tuple[StateTable, Indices] | None = None
        self._outcomes: dict[tuple[int, int], tuple[list[float], list[int], list[float]]] = {}
        self._outcome_count = 0

    def step(self, state: Row, action: int, rng: np.random.Generator) -> tuple[Row, Sequence[float]]:
        key = (0 if action == RESTART else state[0], action)
        cumulative, successors, paid = self._outcomes.get(key) or self._list_outcomes(*key)
        return (successors[bisect_right(cumulative, rng.random())],), paid

    def step_all(self, states: States, actions: Actions, rng: np.random.Generator) -> Floats:
        mdp, numbers, paid = self._mdp, states[:, 0], np.zeros((len(self._accounts), len(states)))
        acting: Any = slice(None)
        if np.count_nonzero(actions < 0):
            acting, starting = np.flatnonzero(actions >= 0), np.flatnonzero(actions == RESTART)
            cumulative, starts = self._starts
            numbers[starting] = starts[cumulative.searchsorted(rng.random(len(starting)), "right")]
        if self._step_function:
            rows = self._table.rows[numbers[acting]].astype(np.int64)
            paid[:, acting] = self._step_function.step_all(rows, actions[acting], rng)
            numbers[acting] = self._table.find_rows(rows)
            assert numbers.min() >= 0, "the step function left the states that it was enumerated to"
            return paid
        choices = self._choices_of(numbers[acting], actions[acting])
        for account, amounts in enumerate(self._accounts):
            paid[account, acting] = amounts.take(choices)
        outcomes = np.empty(len(choices), np.int32)
        _draw_outcomes(mdp.first_outcome, mdp.probabilities, choices, rng.random(len(choices)), outcomes)
        numbers[acting] = mdp.successors.take(outcomes)
        return paid

    def observe(self, state: Row, action: int = NO_ACTION) -> bytes:
        if action < 0:
            return (self._observations[state[0]] if self._is_dense else self._observed(np.array(state[:1]))).tobytes()
        return self.observe_all(np.array([state]), np.array([action])).tobytes()

    def observe_all(self, states: States, actions: Actions | None = None) -> Bools:
        seen = self._observations.take(states[:, 0], axis=0) if self._is_dense else self._observed(states[:, 0])
        if actions is not None:
            acting = np.flatnonzero(actions >= 0)
            choices = self._choices_of(states[acting, 0], actions[acting])
            for column, condition in enumerate(self._conditions, self.columns.atoms.start):
                if condition.in_step is not None:
                    seen[acting, column] = condition.in_step[choices]
        return seen

    def values(self, states: States) -> StateTable:
        return StateTable(self._table.variables, self._table.rows[states[:, 0]])

    def find(self, states: States, table: StateTable) -> Indices:
        if table is self._table:
            return states[:, 0]
        if self._matched is None or self._matched[0] is not table:
            self._matched = table, self._table.match(table)
        return self._matched[1][states[:, 0]]

    @cached_property
    def _starts(self) -> tuple[Floats, Indices]:
        """Here and in `_list_outcomes` the last sum is left out, since rounding may keep it below 1."""
        starts = np.flatnonzero(self._mdp.start)
        return self._mdp.start[starts].cumsum()[:-1], starts

    @cached_property
    def _is_dense(self) -> bool:
        """Whether tables for every state and action are small enough to keep."""
        return self._mdp.state_count * len(self._mdp.action_names) <= _LARGEST_TABLE

    def _choices_of(self, states: Indices, actions: Indices) -> Indices:
        return self._choices[states, actions] if self._is_dense else self._mdp.find_choices(states, actions)

    @cached_property
    def _choices(self) -> Indices:
        """(states, actions), with -1 where the action is not available."""
        mdp = self._mdp
        choices = np.full((mdp.state_count, len(mdp.action_names)), -1, np.int32)
        choices[mdp.owners, mdp.actions] = np.arange(mdp.choice_count, dtype=np.int32)
        return choices

    @cached_property
    def _observations(self) -> Bools:
        return self._observed(np.arange(self._mdp.state_count))

    def _observed(self, states: Indices) -> Bools:
        mdp = self._mdp
        available, (rows, choices) = (
            np.zeros((len(states), len(mdp.action_names)), np.bool_),
            spread(mdp.first_choice, states),
        )
        available[rows, mdp.actions[choices]] = True
        return np.column_stack([mdp.terminal[states], available, *(each.at_rest[states] for each in self._conditions)])

    def _list_outcomes(self, state: int, action: int) -> tuple[list[float], list[int], list[float]]:
        """As lists, which are quicker than arrays for one run."""
        mdp = self._mdp
        if action == RESTART:
            found = self._starts[0].tolist(), self._starts[1].tolist(), [0.0] * len(self._accounts)
        else:
            first, end = mdp.first_choice[state : state + 2].tolist()
            choice = first + mdp.actions[first:end].tolist().index(action)
            outcomes, paid = mdp.outcomes_of(choice), [float(amounts[choice]) for amounts in self._accounts]
            found = list(accumulate(mdp.probabilities[outcomes].tolist()[:-1])), mdp.successors[outcomes].tolist(), paid
        self._outcome_count += len(found[1])
        if self._outcome_count > _MOST_CACHED_OUTCOMES:
            self._outcomes, self._outcome_count = {}, 0
        self._outcomes[state, action] = found
        return found


@kernel
def _draw_outcomes(
    first_outcome: Indices, probabilities: Floats, choices: Indices, uniforms: Floats, drawn: Indices
) -> None:
    for run in range(len(choices)):
        outcome, last, rest = first_outcome[choices[run]], first_outcome[choices[run] + 1] - 1, uniforms[run]
        while outcome < last and rest >= probabilities[outcome]:
            rest -= probabilities[outcome]
            outcome += 1
        drawn[run] = outcome

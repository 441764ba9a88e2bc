"""The buffers of a walk: they grow on request, up to the stated limits."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import LimitError
from mdplang.dynamics.generate import Code
from mdplang.dynamics.memory import DONE, LARGEST, POISSON, UNDECIDED
from mdplang.dynamics.run import walk
from mdplang.dynamics.run.machine import Machine, load
from mdplang.dynamics.run.native import compiled, interpret, load_native
from mdplang.dynamics.run.walk import Walk
from mdplang.kernels.machine_code import DISABLED
from mdplang.limits import Limit
from mdplang.mdp.states import smallest_dtype
from mdplang.variables import Variable

STATES = Limit("states", 12_000_000, "states", option="--max-states")
STATE_VALUES = Limit("state_values", 400_000_000, "values (states times variables)")
TRANSITIONS = Limit("transitions", 250_000_000, "transitions")
OUTCOMES = Limit("outcomes", 10_000_000, "outcomes")

SMALLER = "narrow the ranges of its variables, or use fewer of them"
_MOST_INDEXED = 2**31 - 2
_QUEUED_WORDS_FOR_OUTCOME = 12
_WORD_BITS = 63
_CACHED_DRAWS, _CACHED_CHANCES = 1021, 2**18
_SPARSEST_INDEX = 16  # places for each state, in an index that needs no hashing
_REAL_BUFFERS = ("rewards", "costs", "probabilities", "queued_reals", "chances", "weighed")
_WIDE_BUFFERS = ("counts", "packing", "keys", "queue", "queue_index")


class Explorer:
    def __init__(self, code: Code, native: bool = False, machine: Machine | None = None) -> None:
        self.code, self.native = code, native and not DISABLED
        self.machine = load_native(code) if self.native else machine or load(code)
        packing, word_count = _packing(code.program.variables)
        self.walk = Walk(*(self._buffer(name, 0) for name in Walk._fields[:-1]), word_count)  # type: ignore[call-arg]
        self._resize(counts=walk.COUNTS, packing=len(packing))
        self._make_room_for_draws(16)
        self.walk.packing[:] = packing
        self.counts = self.walk.counts
        self.counts[walk.MOST_WORK] = min(OUTCOMES.value, _MOST_INDEXED)
        horizon = code.program.horizon
        self.counts[walk.STEPS_LEFT] = LARGEST if horizon is None else horizon + 1
        self.counts[walk.LEVEL_END] = LARGEST if horizon is None else 0  # depths are counted only up to a horizon
        self.counts[walk.BEFORE_HORIZON] = self.counts[walk.BY_HORIZON] = self.counts[walk.UNTIL] = LARGEST
        self.counts[walk.ENDS_AT_HORIZON] = code.program.has_unbounded_int
        masks = [mask << shift for shift, mask in zip(packing[1::4], packing[2::4], strict=True)]
        self.counts[walk.LARGEST_KEY] = sum(masks) if word_count == 1 and -1 not in masks else LARGEST
        for need in (walk.NEEDS_STATES, walk.NEEDS_CHOICES, walk.NEEDS_OUTCOMES, walk.NEEDS_QUEUE):
            self._grow(need)

    def run(self, routine: int, budget: int = 0) -> int:
        """Go on until the walk stops for something other than room."""
        while True:
            stop = (
                self._run_compiled(routine, budget)
                if self.native
                else walk.explore(self.machine, self.walk, routine, budget)
            )
            if not walk.NEEDS_CHANCES <= stop <= walk.NEEDS_STATES:
                return stop
            self._grow(stop)
            budget -= self.counts[walk.WORK]
            budget = max(int(budget), 0)

    def _run_compiled(self, routine: int, budget: int) -> int:
        stop = compiled(walk.explore)(self.machine, self.walk, routine, budget)
        if not self.machine.ints[UNDECIDED]:
            return stop
        # With no budget, only the choice that was left undecided is run. Its waiting paths hold fractions.
        buffers = self.walk._replace(queued_reals=[0] * len(self.walk.queued_reals))
        return interpret(walk.explore, self.machine, buffers, routine, 0)

    def keys_of(self, first: int, count: int) -> NDArray[np.int64]:
        """(states, words) a view, which is no longer valid once the walk goes on."""
        words = self.walk.word_count
        return np.asarray(self.walk.keys[first * words : (first + count) * words], np.int64).reshape(count, words)

    def restart(self, keys: NDArray[np.int64]) -> None:
        """With only these states, and no horizon."""
        while len(self.walk.latest) < len(keys):
            self._grow(walk.NEEDS_STATES)
        self.walk.keys[: keys.size] = keys.ravel()
        self.walk.index[:] = 0
        self.counts[[walk.INDEXED, walk.VISITING, walk.CHOICES, walk.OUTCOMES]] = 0
        self.counts[[walk.STATES, walk.STEPS_LEFT, walk.LEVEL_END]] = len(keys), LARGEST, LARGEST

    def append(self, other: "Explorer") -> None:
        """Take over the choices that another compiled walk has found for the next states."""
        numbers = np.empty(other.counts[walk.STATES], np.int32)
        while compiled(walk.number_states)(self.walk, other.walk.keys, numbers) != DONE:
            self._grow(walk.NEEDS_STATES)
        filled = [walk.VISITING, walk.CHOICES, walk.OUTCOMES]
        (state, choice, outcome), (states, choices, outcomes) = self.counts[filled], other.counts[filled]
        while len(self.walk.actions) < choice + choices:
            self._grow(walk.NEEDS_CHOICES)
        while len(self.walk.successors) < outcome + outcomes:
            self._grow(walk.NEEDS_OUTCOMES)
        own, theirs, accounts = self.walk, other.walk, self.machine.account_count - 1
        own.first_choice[state + 1 :][:states] = choice + theirs.first_choice[1:][:states]
        own.first_outcome[choice + 1 :][:choices] = outcome + theirs.first_outcome[1:][:choices]
        own.actions[choice:][:choices] = theirs.actions[:choices]
        own.rewards[choice:][:choices] = theirs.rewards[:choices]
        own.costs[choice * accounts :][: choices * accounts] = theirs.costs[: choices * accounts]
        own.probabilities[outcome:][:outcomes] = theirs.probabilities[:outcomes]
        numbers.take(theirs.successors[:outcomes], out=own.successors[outcome:][:outcomes], mode="clip")
        self.machine.ints[self.code.ever_paid] |= other.machine.ints[self.code.ever_paid]
        self.counts[filled] += other.counts[filled]
        self.counts[walk.STATES_KEPT] = self.counts[walk.STATES]

    def too_many_outcomes(self) -> LimitError:
        sites = list(self.machine.sites[: len(self.code.sites)])
        span = self.code.sites[sites.index(self.counts[walk.RECORD])].span
        return OUTCOMES.error("one step", span, "draw from fewer values")

    def take(self, name: str, length: int) -> Any:
        """The filled part of a buffer, as an array. The walk cannot go on afterwards."""
        self._resize(**{name: length})
        return np.asarray(getattr(self.walk, name), _dtype(name))

    def rows(self) -> NDArray[np.signedinteger]:
        """The slots of every state found."""
        count = self.counts[walk.STATES]
        keys = self.keys_of(0, count)
        rows = np.empty((count, self.machine.slot_count), smallest_dtype(self.code.program.variables))
        for slot, (word, shift, mask, low) in enumerate(np.reshape(self.walk.packing, (-1, 4))):
            rows[:, slot] = (keys[:, word] >> shift & mask) + low
        return rows

    def _grow(self, need: int) -> None:
        buffers = self.walk
        if need == walk.NEEDS_STATES:
            count = self._more(STATES, len(buffers.latest), 2)
            count = min(count, STATE_VALUES.value // max(self.machine.slot_count, 1))
            if count <= len(buffers.latest):
                raise STATE_VALUES.error("the model's table of states", advice=SMALLER)
            self._resize(keys=(count + 1) * buffers.word_count, latest=count, first_choice=count + 1)
            keys = int(self.counts[walk.LARGEST_KEY]) + 1
            self._replace(index=keys if keys <= _SPARSEST_INDEX * count else _power_of_two(2 * count))
            self.counts[walk.INDEXED] = 0
        elif need == walk.NEEDS_CHOICES:
            count = self._more(TRANSITIONS, len(buffers.actions), 1.125)
            cost_count = self.machine.account_count - 1
            self._resize(actions=count, rewards=count, costs=count * cost_count, first_outcome=count + 1)
        elif need == walk.NEEDS_OUTCOMES:
            count = self._more(TRANSITIONS, len(buffers.successors), 1.125)
            self._resize(successors=count, probabilities=count)
        elif need == walk.NEEDS_CHANCES:
            self._make_room_for_draws(2 * self.counts[walk.WIDTH])
        else:
            count, most = 4 * len(buffers.queue) or 256, _QUEUED_WORDS_FOR_OUTCOME * OUTCOMES.value + 2**16
            if len(buffers.queue) >= most:
                raise self.too_many_outcomes()
            count = min(count, most)
            self._replace(queue=count, queued_reals=count)
            self._replace(queue_index=_power_of_two(2 * count // (2 + self.machine.slot_count)))

    def _make_room_for_draws(self, width: int) -> None:
        repeats = any(site.kind >= POISSON for site in self.code.sites)
        lines = min(max(_CACHED_CHANCES // width, 1), _CACHED_DRAWS) if repeats else 0
        self._replace(chances=width, weighed=lines * (walk.DRAW_KEY + width))

    def _more(self, limit: Limit, count: int, factor: float) -> int:
        most = min(limit.value, _MOST_INDEXED)
        if count >= most:
            raise limit.error("the model", advice=SMALLER)
        # A choice that runs out of room is run again, so the buffers must not grow by too little.
        return min(max(int(count * factor), min(4 * count, 2**18), 64), most)

    def _buffer(self, name: str, length: int) -> Any:
        return np.zeros(length, _dtype(name)) if self.native else [0] * length

    def _replace(self, **lengths: int) -> None:
        self.walk = self.walk._replace(**{name: self._buffer(name, length) for name, length in lengths.items()})

    def _resize(self, **lengths: int) -> None:
        """In place, since a copy would double the peak of memory."""
        for name, length in lengths.items():
            buffer = getattr(self.walk, name)
            if self.native:
                buffer.resize(length, refcheck=False)
            else:
                buffer[length:] = [0] * (length - len(buffer))


def _dtype(name: str) -> type:
    return np.float64 if name in _REAL_BUFFERS else np.int64 if name in _WIDE_BUFFERS else np.int32


def _power_of_two(at_least: int) -> int:
    return 1 << max(at_least - 1, 1).bit_length()


def _packing(variables: Sequence[Variable]) -> tuple[list[int], int]:
    """Where each slot goes in the words of a key, and the number of words."""
    packing, word, shift = [], 0, 0
    for variable in sorted(variables, key=lambda variable: variable.slot):
        bits = (variable.high - variable.low).bit_length()
        for _ in variable.slots:
            if shift and shift + bits > _WORD_BITS:
                word, shift = word + 1, 0
            packing += [word, 0, -1, 0] if bits > _WORD_BITS else [word, shift, (1 << bits) - 1, variable.low]
            shift += bits
    return packing, word + 1

"""Several monitors run together: on runs, on a whole model, and as a table that a policy carries."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.language import ir, walk
from mdplang.language.progression.acceptance import Condition, shifted
from mdplang.language.progression.monitor import Monitor
from mdplang.limits import Limit
from mdplang.logic.alphabet import Alphabet, letters_of
from mdplang.mdp import Bools, Indices, Label, Mdp

JOINT_STATES = Limit("joint_states", 200_000, "combinations of monitor states")

FORBIDDEN = -1  # the move would lose a formula that must hold for certain
UNKNOWN = -2
FAILED, MET, UNDECIDED = range(3)  # verdicts

_MOST_CACHED = 200_000


@dataclass(frozen=True, eq=False)
class Memory:
    """What a policy remembers of its formulas' progress. It begins in memory 0."""

    begins: tuple[int, ...]  # the first step of each phase
    moves: Indices  # (phases, memories, letters)
    letters: Indices  # as `Alphabet.in_step`

    @staticmethod
    def blank(state_count: int) -> "Memory":
        return Memory((0,), np.zeros((1, 1, 1), np.int32), np.zeros((state_count, 1), np.int32))

    def __len__(self) -> int:
        return self.moves.shape[1]

    def with_idle_letter(self) -> "Memory":
        """One more, the last, which leaves the memory as it is."""
        staying = np.broadcast_to(np.arange(len(self), dtype=np.int32)[:, None], (*self.moves.shape[:2], 1))
        return replace(self, moves=np.concatenate([self.moves, staying], axis=2))

    def after(self, memory: Any, state: Any, action: Any, step: int) -> Any:
        """For one run, or for arrays of them."""
        return self.moves[bisect_right(self.begins, step) - 1, memory, letters_of(self.letters, state, action)]

    def move(self, phase: int, memory: int, letter: int) -> int:
        return int(self.moves[phase, memory, letter])


class JointMonitor:
    """Monitors as one automaton, built as it is used. A *memory* numbers a tuple of their states; runs begin in 0.

    `truths` has a byte for each of `atoms`. Moves depend on the step only through its phase.
    """

    def __init__(self, monitors: Sequence[Monitor], horizon: int | None = None) -> None:
        self.monitors = tuple(monitors)
        self.atoms = tuple(dict.fromkeys(atom for monitor in monitors for atom in monitor.atoms))
        cuts = {cut for monitor in monitors for cut in monitor.cuts if horizon is None or cut <= horizon}
        self.begins = (0, *sorted(cuts))  # the first step of each phase
        self.progress = [(0,) * len(monitors)]  # the monitors' states, for each memory
        self._positions = [list(map(self.atoms.index, monitor.atoms)) for monitor in monitors]
        conditions = [[atom.condition for atom in monitor.atoms] for monitor in monitors]
        self._reads_action = [any(isinstance(node, ir.Doing) for node in walk(each)) for each in conditions]
        self.reads_actions = any(self._reads_action)
        self._memories = {self.progress[0]: 0}
        self._decided = np.zeros(0, np.bool_)
        self._cache: dict[tuple[Any, ...], Any] = {}  # keys of different lengths, for different methods

    def step(self, memory: int, truths: bytes, time: int) -> int:
        """The memory after reading the state of step `time`, with the action taken in it."""
        key = memory, truths, bisect_right(self.begins, time)
        if (after := self._cache.get(key)) is None:
            after = self._keep(key, self._number(self._successors(memory, truths, time)))
        return after

    def verdicts(self, memory: int, truths: bytes, time: int, ended: bool) -> tuple[int, ...]:
        """On arriving in the state of step `time`. A formula that reads no action takes that state into account."""
        key = memory, truths, bisect_right(self.begins, time), ended
        if (found := self._cache.get(key)) is None:
            found = []
            for which, (monitor, state) in enumerate(zip(self.monitors, self.progress[memory], strict=True)):
                own = self._split(truths)[which]
                if ended:
                    found.append(MET if monitor.at_rest(state, own, time) else FAILED)
                else:
                    verdict = monitor.verdict(state if self._reads_action[which] else monitor.step(state, own, time))
                    found.append(UNDECIDED if verdict is None else MET if verdict else FAILED)
            found = self._keep(key, tuple(found))
        return found

    def step_all(self, memories: Indices, truths: Bools, times: Indices | int) -> Indices:
        return self._for_each(self.step, memories, truths, times)

    def verdicts_all(self, memories: Indices, truths: Bools, times: Indices | int, ended: Bools | bool) -> Indices:
        """(runs, monitors)"""
        return self._for_each(self.verdicts, memories, truths, times, ended)

    def is_decided(self, memories: Indices) -> Bools:
        """Whether nothing that follows can matter to any of the monitors."""
        if fresh := self.progress[len(self._decided) :]:
            decided = [None not in map(Monitor.verdict, self.monitors, states) for states in fresh]
            self._decided = np.append(self._decided, decided)
        return self._decided.take(memories)

    def for_ever(self, which: int, memories: Indices, verdict: bool) -> Bools:
        """Whether a monitor is sure of this verdict on endless runs that keep returning to these memories."""
        monitor = self.monitors[which]
        return np.array([monitor.for_ever(states[which]) == verdict for states in self.progress])[memories]

    def states_of(self, which: int, memories: Indices) -> Indices:
        return np.array([states[which] for states in self.progress], np.int32)[memories]

    def describe(self, memory: int) -> dict[str, str]:
        pairs = zip(self.monitors, self.progress[memory], strict=True)
        return {monitor.name: monitor.describe(state) for monitor, state in pairs}

    def _successors(self, memory: int, truths: bytes, time: int) -> tuple[int, ...]:
        after = []
        for which, (state, own) in enumerate(zip(self.progress[memory], self._split(truths), strict=True)):
            key = "one monitor", which, state, own, bisect_right(self.begins, time)
            if (found := self._cache.get(key)) is None:
                found = self._keep(key, self.monitors[which].step(state, own, time))
            after.append(found)
        return tuple(after)

    def _split(self, truths: bytes) -> list[tuple[bool, ...]]:
        """The truths of each monitor's own atoms."""
        if (found := self._cache.get((truths,))) is None:
            found = self._keep((truths,), [tuple(bool(truths[atom]) for atom in own) for own in self._positions])
        return found

    def _number(self, states: tuple[int, ...]) -> int:
        if states not in self._memories:
            self._memories[states] = len(self.progress)
            self.progress.append(states)
        return self._memories[states]

    def _keep(self, key: tuple[Any, ...], value: Any) -> Any:
        if len(self._cache) > _MOST_CACHED:
            self._cache.clear()
        self._cache[key] = value
        return value

    def _for_each(self, method: Callable[..., Any], memories: Indices, truths: Bools, times: Any, *flags: Any) -> Any:
        """Call the method once for each group of runs that it cannot tell apart."""
        columns = [(column, 2) for column in (*truths.T, *flags) if isinstance(column, np.ndarray)]
        if isinstance(times, np.ndarray) and len(self.begins) > 1:
            columns.append((np.searchsorted(self.begins[1:], times, "right"), len(self.begins)))
        examples, groups = _group(memories, len(self.progress), columns)
        own = [each[examples].tolist() if isinstance(each, np.ndarray) else repeat(each) for each in (times, *flags)]
        found = map(method, memories[examples].tolist(), map(np.ndarray.tobytes, truths[examples]), *own)
        return np.array(list(found), np.int64).take(groups, axis=0)


class ProductAutomaton(JointMonitor):
    """Monitors on one model, which read its letters. Their moves are worked out as the product asks for them.

    A monitor whose deadline runs out stays in the state that it was in, since the clock already tells that it is over.
    A state of its own would double the product for every deadline.
    """

    def __init__(
        self,
        mdp: Mdp,
        monitors: Sequence[Monitor],
        label: Callable[[ir.Expr], Label],
        certain: Collection[tuple[int, bool]] = (),
    ) -> None:
        """`certain` pairs a monitor with the verdict that it must reach."""
        super().__init__(monitors, mdp.horizon)
        self.alphabet = Alphabet.read(mdp, [label(atom.condition) for atom in self.atoms])
        self.letters = self.alphabet.in_step
        self._certain = certain
        pruned = {which for which, _ in certain}
        self._deadlines = {
            which: found for which, each in enumerate(monitors) if which not in pruned and (found := each.deadline(0))
        }
        overdue = (last + 1 for last, _ in self._deadlines.values() if mdp.horizon is None or last < mdp.horizon)
        self.begins = tuple(sorted({*self.begins, *overdue}))
        self._truths = [truths.tobytes() for truths in self.alphabet.truths]
        self._moves: dict[tuple[int, int, int], int] = {}
        self._first_marks = [0, *accumulate(monitor.mark_count for monitor in monitors)]
        self._marks: dict[int, int] = {}

    def move(self, phase: int, memory: int, letter: int) -> int:
        after = self._successors(memory, self._truths[letter], self.begins[phase])
        if any(self.monitors[which].verdict(after[which]) == (not wanted) for which, wanted in self._certain):
            return FORBIDDEN
        for which, (last, verdict) in self._deadlines.items():
            runs_out = self.begins[phase] == last and self.monitors[which].verdict(after[which]) == verdict
            if self.progress[memory][which] == 0 and (runs_out or self.begins[phase] > last):
                after = (*after[:which], 0, *after[which + 1 :])
        if after not in self._memories:
            names = ", ".join(f"`{monitor.name}`" for monitor in self.monitors)
            JOINT_STATES.verify(len(self.progress) + 1, f"watching {names}", advice="shorten the nested deadlines")
        self._moves[phase, memory, letter] = self._number(after)
        return self._moves[phase, memory, letter]

    def at_rest(self, which: int, memories: Indices, states: Indices, time: int) -> Bools:
        """A monitor's verdict on runs that have ended in these states."""
        monitor, letter_count = self.monitors[which], len(self._truths)
        keys = self.states_of(which, memories).astype(np.int64) * letter_count + self.alphabet.at_rest[states]
        distinct, inverse = np.unique(keys, return_inverse=True)
        pairs = (divmod(key, letter_count) for key in distinct.tolist())
        verdicts = [
            monitor.at_rest(state, self._split(self._truths[letter])[which], time) if known is None else known
            for state, letter in pairs
            for known in [self.verdict(which, state, time)]
        ]
        return np.array(verdicts, np.bool_)[inverse]

    def verdict(self, which: int, state: int, time: int) -> bool | None:
        """Of a monitor in this state before it reads step `time`, once nothing that follows can matter."""
        last, verdict = self._deadlines.get(which, (time, None))
        return verdict if state == 0 and time > last else self.monitors[which].verdict(state)

    def condition(self, which: int) -> Condition:
        """A monitor's acceptance condition, on the marks of them all."""
        return shifted(self.monitors[which].condition, self._first_marks[which])

    def marks(self, memories: Indices, states: Indices, actions: Indices) -> tuple[list[int], Indices]:
        """Of these moves, once the clock no longer matters: the sets that occur, and which of them each move has."""
        letters, count = letters_of(self.letters, states, actions), len(self._truths)
        letters = letters * any(monitor.has_marks for monitor in self.monitors)  # or else the memory tells
        examples, groups = _group(memories, len(self.progress), [(letters, count)])
        keys = (memories[examples].astype(np.int64) * count + letters[examples]).tolist()
        for key in set(keys) - self._marks.keys():
            moves = zip(self.monitors, self.progress[key // count], self._split(self._truths[key % count]), strict=True)
            own = (monitor.marks(state, truths, self.begins[-1]) for monitor, state, truths in moves)
            self._marks[key] = sum(marks << first for marks, first in zip(own, self._first_marks, strict=False))
        return [self._marks[key] for key in keys], groups

    def goal(self, bit: int) -> tuple[str, bool] | None:
        which = bisect_right(self._first_marks, bit.bit_length() - 1) - 1
        return self.monitors[which].goal(bit >> self._first_marks[which])

    def freeze(self) -> Memory:
        """The moves made so far. One that the model never makes leaves the memory as it is."""
        shape = (len(self.begins), len(self.progress), len(self._truths))
        moves = np.broadcast_to(np.arange(shape[1], dtype=np.int32)[:, None], shape).copy()
        for where, memory in self._moves.items():
            moves[where] = memory
        return Memory(self.begins, moves, self.letters)


def monitors_of(program: ir.Program) -> list[Monitor]:
    """For the requirements, then the measures, that are not about a cost."""
    return [Monitor(line.subject, line.name) for line in program.questions if not isinstance(line.subject, ir.Total)]


def _group(keys: Indices, size: int, columns: Sequence[tuple[NDArray[Any], int]]) -> tuple[Indices, Indices]:
    """A member of each group of equal rows, and the group of each row. A column comes with a bound on its values."""
    for column, bound in columns:
        if size * bound >= 2**63:
            keys, size = np.unique(keys, return_inverse=True)[1], len(keys)
        keys, size = keys * np.int64(bound) + column, size * bound
    if size > 4 * len(keys) + 4096:
        return np.unique(keys, return_index=True, return_inverse=True)[1:]
    table = np.full(size, -1)  # quicker than sorting
    table[keys] = np.arange(len(keys))
    present = (table >= 0).nonzero()[0]
    examples, table[present] = table[present], np.arange(len(present))
    return examples, table.take(keys)

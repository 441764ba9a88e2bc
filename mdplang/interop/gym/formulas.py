"""How far a run has come with the formulas of a spec."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mdplang.dynamics import reads_action
from mdplang.language import ir
from mdplang.limits import Limit
from mdplang.logic import Monitor

MONITOR_MOVES = Limit("monitor_moves", 200_000, "moves")

_WORDS = {None: "open", True: "met", False: "failed"}
_MOST_REMEMBERED = 100_000


class Progress(NamedTuple):
    memory: int
    statuses: tuple[str, ...]  # for each monitor


class Formulas:
    """All the monitors as one. A *memory* is the number of a tuple of their states, and a run begins with memory 0.

    A *letter* holds one byte for each of `atoms`. A monitor reads a state together with the action taken in it, so its
    state lags one step behind; the status of a formula that reads no action looks ahead to the present state.
    """

    def __init__(self, monitors: Sequence[Monitor]) -> None:
        self.monitors = monitors
        positions: dict[ir.Expr, int] = {}
        self._positions = [
            [positions.setdefault(atom.condition, len(positions)) for atom in monitor.atoms] for monitor in monitors
        ]
        self.atoms = tuple(positions)
        self._waits = [any(reads_action(atom.condition) for atom in monitor.atoms) for monitor in monitors]
        self.reads_actions = any(self._waits)
        cuts = {0, *(cut for monitor in monitors for cut in monitor.cuts)}
        self._landmarks = sorted(cuts | {cut + 1 for cut in cuts})  # from one to the next, all steps are alike
        self.states = [(0,) * len(monitors)]  # for each memory
        self._memories = {self.states[0]: 0}
        self._known: dict[tuple[int, bytes | None, bytes, int, bool], Progress] = {}

    def arrive(self, memory: int, read: bytes | None, seen: bytes, time: int, ended: bool) -> Progress:
        """After `time` steps. `read` is the letter of the last step, if any, and `seen` that of the state at rest."""
        key = memory, read, seen, self._landmarks[bisect_right(self._landmarks, time) - 1], ended
        if (found := self._known.get(key)) is None:
            if len(self._known) > _MOST_REMEMBERED:
                self._known.clear()
            found = self._known[key] = self._work_out(*key)
        return found

    def typical_steps(self, times: NDArray[np.int64]) -> NDArray[np.int64]:
        """For each step, the first that no monitor tells apart from it."""
        landmarks = np.array(self._landmarks)
        return landmarks[landmarks.searchsorted(times, "right") - 1]

    def _work_out(self, memory: int, read: bytes | None, seen: bytes, time: int, ended: bool) -> Progress:
        states = []
        verdicts: list[bool | None] = []
        for monitor, state, atoms, waits in zip(
            self.monitors, self.states[memory], self._positions, self._waits, strict=True
        ):
            if read is not None:
                state = monitor.step(state, [bool(read[atom]) for atom in atoms], time - 1)
            truths = [bool(seen[atom]) for atom in atoms]
            states.append(state)
            if ended:
                verdicts.append(monitor.at_rest(state, truths, time))
            else:
                verdicts.append(monitor.verdict(state if waits else monitor.step(state, truths, time)))
        memory = self._memories.setdefault(tuple(states), len(self.states))
        if memory == len(self.states):
            self.states.append(tuple(states))
        return Progress(memory, tuple(_WORDS[verdict] for verdict in verdicts))


def named_formulas(program: ir.Program) -> Mapping[str, ir.Formula]:
    """The requirements, then the measures, that are not about a cost."""
    lines = program.questions
    return {line.name: line.subject for line in lines if not isinstance(line.subject, ir.Total)}


def complete(monitor: Monitor) -> int:
    """Find every state of a monitor, so that their numbers do not depend on the runs seen. Gives their count."""
    times, state = [0, *monitor.cuts], 0
    while state < len(monitor):
        moves = len(monitor) * len(times) * 2 ** len(monitor.atoms)
        MONITOR_MOVES.verify(moves, f"the monitor of `{monitor.name}`", monitor.span, "split the formula into several")
        for time, truths in product(times, product((False, True), repeat=len(monitor.atoms))):
            monitor.step(state, truths, time)
        state += 1
    return len(monitor)

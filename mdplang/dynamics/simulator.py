"""Sampling at speed: one run or many, compiled once that pays. A seed gives the same runs either way."""

from collections.abc import Sequence
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.dynamics.dynamics import Dynamics, Row, draw_random_words, more_chances
from mdplang.dynamics.memory import ACTION, DONE, PAID, STATE
from mdplang.dynamics.run import sampling
from mdplang.dynamics.run.machine import Cells, load
from mdplang.dynamics.run.sampling import NEEDS_RANDOM_WORDS, RESTART
from mdplang.dynamics.run.walk import NEEDS_CHANCES
from mdplang.language.ir import NO_ACTION, Expr, Program
from mdplang.mdp import Bools, Floats
from mdplang.mdp.states import initial_row

__all__ = ["RESTART", "Simulator"]

Rows = NDArray[np.int64]  # (runs, slots), contiguous
Actions = NDArray[np.int64]  # (runs,)

_SPARE_RANDOM_WORDS = 512
_MOST_INTERPRETED_RUNS = 32


class Simulator:
    """A *sight* of a state is a row of truth values: terminal, each action offered, each atom, each label."""

    def __init__(
        self, program: Program, atoms: Sequence[Expr] = (), labels: Sequence[Expr] = (), compiled: bool | None = None
    ) -> None:
        """An atom that has no value in some state is an error; a label is false there."""
        self.dynamics = Dynamics(program, (*atoms, *labels))
        self.offers = slice(1, 1 + len(program.actions))
        self.atoms = slice(self.offers.stop, self.offers.stop + len(atoms))
        self.labels = slice(self.atoms.stop, self.atoms.stop + len(labels))
        self._atom_count, self._initial = len(atoms), tuple(initial_row(program.variables))
        self._reserve, self._compiled = self.dynamics.code.random_words_needed, compiled
        self._random_words: Cells = [0]
        self._load()

    def __getstate__(self) -> dict[str, Any]:
        """Machine code cannot be copied, so a copy starts afresh with the same random numbers."""
        state = {
            name: value for name, value in vars(self).items() if name not in ("_machine", "_ints", "_reals", "_loops")
        }
        return state | {"_random_words": np.asarray(self._random_words).tolist()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._load()

    def forget_random_words(self) -> None:
        """Drop the random numbers drawn ahead, as when the generator is replaced."""
        self._random_words[0] = 0

    def step(self, row: Row, action: int, rng: np.random.Generator) -> tuple[Row, list[float]]:
        """The next state, and the reward followed by each cost. The action is an available one, or RESTART."""
        if self._random_words[0] < self._reserve:
            self._draw_ahead(rng, 1)
        machine, began = self._machine, 0.0 if self._native else perf_counter()
        ints, reals, slots, routine = self._ints, self._reals, machine.slot_count, machine.step
        if action == RESTART:
            row, action, routine = self._initial, NO_ACTION, machine.start
        for cell, value in enumerate(row, STATE + slots):
            ints[cell] = value
        ints[ACTION] = action
        while (stop := self._run(sampling.sample, machine, routine, self._random_words, self._chances)) != DONE:
            self._recover(stop, row, action)
        if not self._native:
            self._seconds_left -= perf_counter() - began
        return tuple(ints[STATE : STATE + slots]), list(reals[PAID : PAID + machine.account_count])

    def look(self, row: Row, action: int = NO_ACTION) -> bytes:
        """The sight of a state. Under an action, only its atoms and labels are filled in."""
        machine, began = self._machine, perf_counter()
        machine.ints[STATE : STATE + 2 * machine.slot_count] = row * 2
        sight = self._sight
        if self._run(sampling.survey, machine, action, self._atom_count, sight, 0) != DONE:
            self._explain_sight(row, action)
        self._seconds_left -= perf_counter() - began
        return bytes(sight)

    def step_all(self, rows: Rows, actions: Actions, rng: np.random.Generator) -> Floats:
        """Move the rows in place, but for those with NO_ACTION. Gives the rewards, then each cost: (accounts, runs)."""
        self._compile_if_due(len(rows))
        began = perf_counter()
        rows[(actions == RESTART).nonzero()[0]] = self._initial
        paid, cursor = np.zeros((self._machine.account_count, len(rows))), np.zeros(1, np.int64)
        while True:
            supplies = self._random_words, self._reserve, self._chances
            stop = self._run(
                sampling.sample_each, self._machine, rows.ravel(), actions, paid.ravel(), cursor, *supplies
            )
            if stop == DONE:
                self._seconds_left -= perf_counter() - began
                return paid
            if stop == NEEDS_RANDOM_WORDS:
                self._draw_ahead(rng, len(rows))
            else:
                self._recover(stop, rows[cursor[0]].tolist(), max(int(actions[cursor[0]]), NO_ACTION))

    def look_all(self, rows: Rows, actions: Actions) -> Bools:
        sights = np.zeros((len(rows), self.labels.stop), np.uint8)
        run = self._run(sampling.survey_each, self._machine, rows.ravel(), actions, self._atom_count, sights.ravel())
        if run != DONE:
            self._explain_sight(rows[run].tolist(), int(actions[run]))
        return sights.view(np.bool_)

    def _load(self) -> None:
        code = self.dynamics.code
        self._native, self._machine = False, load(code)
        self._ints: Cells = self._machine.ints
        self._reals: Cells = self._machine.reals
        self._loops: dict[Any, Any] = {}
        self._chances: Cells = [0.0] * 256
        self._sight: Cells = bytearray(self.labels.stop)
        self._seconds_left = code.seconds_to_compile
        self._compile_if_due(1)

    def _compile_if_due(self, runs: int) -> None:
        due = self._seconds_left < 0 or runs > _MOST_INTERPRETED_RUNS if self._compiled is None else self._compiled
        if due and not self._native:
            from mdplang.dynamics.run.native import load_native

            self._machine, self._native = load_native(self.dynamics.code), True
            self._ints, self._reals = self._machine.ints.data, self._machine.reals.data  # quicker, a cell at a time
            self._random_words, self._chances = np.array(self._random_words, np.int64), np.array(self._chances)
            self._sight = np.zeros(self.labels.stop, np.uint8)

    def _run(self, loop: Any, *arguments: Any) -> int:
        if not self._native:
            return loop(*arguments)
        if loop not in self._loops:
            from mdplang.dynamics.run.native import bound

            self._loops[loop] = bound(loop, *arguments)
        return self._loops[loop](arguments)

    def _draw_ahead(self, rng: np.random.Generator, runs: int) -> None:
        self._compile_if_due(runs)
        random_words = draw_random_words(rng, self._reserve + _SPARE_RANDOM_WORDS + 8 * runs)
        self._random_words = random_words if self._native else random_words.tolist()

    def _recover(self, stop: int, row: Sequence[int], action: int) -> None:
        """Make room for a wide draw, or meet the fault again where it can be explained."""
        if stop != NEEDS_CHANCES:
            routine = self._machine.start if action == NO_ACTION else self._machine.step
            self.dynamics.follow(routine, row, action, np.asarray(self._random_words).tolist())
        count = more_chances(self._chances)
        self._chances = np.zeros(count) if self._native else [0.0] * count

    def _explain_sight(self, row: Sequence[int], action: int) -> None:
        if action == NO_ACTION:
            self.dynamics.available(row)
        self.dynamics.watch(row, action)

"""Several monitors run together, as one table that a policy can carry without its formulas."""

from bisect import bisect_right
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np

from mdplang.language import ir
from mdplang.limits import Limit
from mdplang.logic.alphabet import Alphabet
from mdplang.logic.monitor import Monitor
from mdplang.mdp import Bools, Indices, Label, Mdp

JOINT_STATES = Limit("joint_states", 200_000, "combinations of monitor states")

FORBIDDEN = -1  # the move would lose a formula that must hold for certain
UNKNOWN = -2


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

    def after(self, memory: int, state: int, action: int, step: int) -> int:
        letter = self.letters[state, action if self.letters.shape[1] > 1 else 0]
        return self.move(bisect_right(self.begins, step) - 1, memory, letter)

    def move(self, phase: int, memory: int, letter: int) -> int:
        return int(self.moves[phase, memory, letter])


class ProductAutomaton:
    """Monitors on one model. Their joint moves are worked out as the product asks for them."""

    def __init__(
        self,
        mdp: Mdp,
        monitors: Sequence[Monitor],
        label: Callable[[ir.Expr], Label],
        certain: Collection[tuple[int, bool]] = (),
    ) -> None:
        """`certain` pairs a monitor with the verdict that it must reach."""
        atoms = list(dict.fromkeys(atom for monitor in monitors for atom in monitor.atoms))
        cuts = {cut for monitor in monitors for cut in monitor.cuts if mdp.horizon is None or cut <= mdp.horizon}
        self.monitors, self.atoms = tuple(monitors), tuple(atoms)
        self.alphabet = Alphabet.read(mdp, [label(atom.condition) for atom in atoms])
        self.letters = self.alphabet.in_step
        self.begins = (0, *sorted(cuts))
        self.progress = [(0,) * len(monitors)]  # the monitors' states, for each memory
        self._certain = certain
        self._memories = {self.progress[0]: 0}
        self._moves: dict[tuple[int, int, int], int] = {}
        self._steps: dict[tuple[int, int, tuple[bool, ...], int], int] = {}
        self._truths = [
            list(map(tuple, self.alphabet.truths[:, [atoms.index(atom) for atom in monitor.atoms]].tolist()))
            for monitor in monitors
        ]

    def move(self, phase: int, memory: int, letter: int) -> int:
        time = self.begins[phase]
        after = tuple(self._step(which, state, letter, time) for which, state in enumerate(self.progress[memory]))
        if any(self.monitors[which].verdict(after[which]) == (not wanted) for which, wanted in self._certain):
            return FORBIDDEN
        if after not in self._memories:
            names = ", ".join(f"`{monitor.name}`" for monitor in self.monitors)
            JOINT_STATES.verify(len(self.progress) + 1, f"watching {names}", advice="shorten the nested deadlines")
            self._memories[after] = len(self.progress)
            self.progress.append(after)
        self._moves[phase, memory, letter] = self._memories[after]
        return self._memories[after]

    def at_rest(self, which: int, memories: Indices, states: Indices, time: int) -> Bools:
        """A monitor's verdict on runs that have ended in these states."""
        monitor, letter_count = self.monitors[which], len(self.alphabet.truths)
        keys = self.states_of(which, memories).astype(np.int64) * letter_count + self.alphabet.at_rest[states]
        distinct, inverse = np.unique(keys, return_inverse=True)
        pairs = (divmod(key, letter_count) for key in distinct.tolist())
        verdicts = [monitor.at_rest(state, self._truths[which][letter], time) for state, letter in pairs]
        return np.array(verdicts, np.bool_)[inverse]

    def for_ever(self, which: int, memories: Indices) -> Bools:
        monitor = self.monitors[which]
        return np.array([monitor.for_ever(states[which]) for states in self.progress])[memories]

    def states_of(self, which: int, memories: Indices) -> Indices:
        return np.array([states[which] for states in self.progress], np.int32)[memories]

    def describe(self, memory: int) -> dict[str, str]:
        pairs = zip(self.monitors, self.progress[memory], strict=True)
        return {monitor.name: monitor.describe(state) for monitor, state in pairs}

    def freeze(self) -> Memory:
        """The moves made so far. One that the model never makes leaves the memory as it is."""
        shape = (len(self.begins), len(self.progress), len(self.alphabet.truths))
        moves = np.broadcast_to(np.arange(shape[1], dtype=np.int32)[:, None], shape).copy()
        for where, memory in self._moves.items():
            moves[where] = memory
        return Memory(self.begins, moves, self.letters)

    def _step(self, which: int, state: int, letter: int, time: int) -> int:
        key = (which, state, self._truths[which][letter], time)
        if key not in self._steps:
            self._steps[key] = self.monitors[which].step(*key[1:])
        return self._steps[key]

"""The state space with the monitors' memory as one more variable. The clock stays implicit, as their phase."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from mdplang.diagrams import Diagram, Frozen, Semiring
from mdplang.language.progression.monitor import MONITOR_MOVES
from mdplang.logic import Monitor
from mdplang.logic.memory import JOINT_STATES, MET, JointMonitor
from mdplang.mdp import Indices
from mdplang.symbolic.encoding import MEMORY_LEVELS, UnsupportedError, bits_for
from mdplang.symbolic.model import Rule
from mdplang.symbolic.sets import StateSpace

_MOST_ATOMS = 50
_LONGEST_WAIT = 200  # steps


class ProductSpace(StateSpace):
    """Its sets and its steps are those of one phase, by default the last."""

    def __init__(self, space: StateSpace, monitors: Sequence[Monitor]) -> None:
        vars(self).update(vars(space))
        self.base = space
        model, horizon = space.model, space.model.program.horizon
        self.joint = JointMonitor(monitors, horizon)
        if len(self.joint.atoms) > _MOST_ATOMS:
            raise UnsupportedError.of(f"formulas with more than {_MOST_ATOMS} atoms", None)
        spelt = [self._spelt(rule) * kept for rule, kept in zip(model.rules, space.choices, strict=True)]
        spelt.append(self._spelt(None) * space.reachable)
        self._words = np.unique(np.concatenate([each.leaves for each in spelt]))
        *self.letters, self.letter_at_rest = (each.mapped(self._words.searchsorted) for each in spelt)
        self._truths = [bytes(int(word) >> bit & 1 for bit in range(len(self.joint.atoms))) for word in self._words]
        self.timed_steps = self.joint.begins[-1] + bool(monitors) if horizon is None else horizon
        self.moves, lasting = self._explore(monitors)
        self.levels = MEMORY_LEVELS[: 2 * bits_for(len(self.joint.progress)) : 2]
        self.lasting = self.by_memory(np.isin(np.arange(1 << len(self.levels)), lasting))  # once the clock is done
        self.phase = len(self.joint.begins) - 1
        self._relations: dict[tuple[int, int], Diagram] = {}

    def at(self, step: int) -> ProductSpace:
        other = copy(self)
        other.phase = bisect_right(self.joint.begins, step) - 1
        return other

    @property
    def suffix(self) -> ProductSpace:
        """With only the memories that can occur once the clock no longer matters."""
        other = copy(self)
        other.reachable, other.going = self.reachable & self.lasting, self.going & self.lasting
        other.choices = [each & self.lasting for each in self.choices]
        return other

    def by_memory(self, values: ArrayLike) -> Diagram:
        return self.model.manager.table(self.levels, values)

    def given(self, diagram: Diagram, memory: int) -> Diagram:
        is_it = self.by_memory(np.arange(1 << len(self.levels)) == memory)
        return is_it.sum_product(diagram, self.levels, Semiring.REALS)

    def holds_at_rest(self, which: int, step: int) -> Diagram:
        """Where a run that ends at this step meets a formula."""
        return self._by_letter(
            self.letter_at_rest,
            lambda memory, letter: self.joint.verdicts(memory, self._truths[letter], step, True)[which] == MET,
        )

    def regress(self, later: Diagram, semiring: Semiring, rules: Sequence[int] | None = None) -> Iterator[Diagram]:
        if not self.levels:
            yield from super().regress(later, semiring, rules)
            return
        frozen: Frozen = later.frozen
        frozen.levels[np.isin(frozen.levels, self.levels)] += 1
        primed = [level + 1 for level in self.levels]
        expected = super().regress(self.model.manager.thaw(frozen), semiring, rules)
        for rule, each in zip(range(len(self.model.rules)) if rules is None else rules, expected, strict=True):
            yield self._relation(rule).expectation(each, primed, semiring)

    def image(self, rule: Rule, pairs: Diagram, slots: frozenset[int] | None = None) -> Diagram:
        if self.levels:
            frozen = self._relation(self.model.rules.index(rule)).exists(self.levels, within=pairs).frozen
            frozen.levels[np.isin(frozen.levels - 1, self.levels)] -= 1
            pairs = self.model.manager.thaw(frozen)
        return super().image(rule, pairs, slots)

    def _relation(self, rule: int) -> Diagram:
        """Between the memory before and after a step."""
        if (self.phase, rule) not in self._relations:
            after = self._by_letter(self.letters[rule], lambda memory, letter: self.moves[self.phase, memory, letter])
            numbers = self.model.manager.table([level + 1 for level in self.levels], np.arange(1 << len(self.levels)))
            self._relations[self.phase, rule] = after.equals(numbers)
        return self._relations[self.phase, rule]

    def _by_letter(self, letters: Diagram, value: Callable[[int, int], float]) -> Diagram:
        count = len(self._truths)
        pairs = self._memories * count + letters
        return pairs.mapped(lambda leaves: np.array([value(*divmod(int(each), count)) for each in leaves.tolist()]))

    @cached_property
    def _memories(self) -> Diagram:
        return self.by_memory(np.arange(len(self.joint.progress)))

    def _spelt(self, rule: Rule | None) -> Diagram:
        """The truths of the atoms, as the bits of a number."""
        truths = (self.model.condition(atom.condition, rule)[0] for atom in self.joint.atoms)
        return sum((each * float(1 << bit) for bit, each in enumerate(truths)), self.model.manager.zero)

    def _explore(self, monitors: Sequence[Monitor]) -> tuple[Indices, list[int]]:
        """The moves of any sequence of letters, and the memories that it can have once the clock no longer matters."""
        joint, made, live, step = self.joint, dict[tuple[int, int], list[int]](), {0}, 0

        def following(memories: set[int], phase: int) -> set[int]:
            for memory in sorted(each for each in memories if (phase, each) not in made):
                made[phase, memory] = [joint.step(memory, truths, joint.begins[phase]) for truths in self._truths]
                MONITOR_MOVES.verify(len(made) * len(self._truths), "the product with the formulas")
                JOINT_STATES.verify(len(joint.progress), "the product with the formulas")
            return {after for memory in memories for after in made[phase, memory]}

        while step < self.timed_steps:
            phase = bisect_right(joint.begins, step) - 1
            is_steady = live == (live := following(live, phase))
            step = min([*joint.begins[phase + 1 : phase + 2], self.timed_steps]) if is_steady else step + 1
        # A deadline inside another counts down in the memory, and is waited for too.
        later = live
        for extra in range(_LONGEST_WAIT * (self.model.program.horizon is None)):
            progress = (zip(monitors, joint.progress[memory], strict=True) for memory in later)
            if all(monitor.verdict(own) is not None for each in progress for monitor, own in each):
                live, self.timed_steps = later, self.timed_steps + extra
                break
            if later == (later := following(later, len(joint.begins) - 1)):
                break
        while self.model.program.horizon is None and not (more := following(live, len(joint.begins) - 1)) <= live:
            live |= more
        shape = len(joint.begins), len(joint.progress), len(self._truths)
        moves = np.broadcast_to(np.arange(shape[1], dtype=np.int32)[:, None], shape).copy()
        for where, afters in made.items():
            moves[where] = afters
        return moves, sorted(live)

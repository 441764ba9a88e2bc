"""A model as its step function. Nothing is enumerated, so it may be of any size."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from mdplang.diagnostics import SpecError, fault
from mdplang.dynamics.explorer import Explorer
from mdplang.dynamics.generate import Code, generate
from mdplang.dynamics.memory import ACTION, ANSWER, DONE, FAILED, STATE
from mdplang.dynamics.run import walk
from mdplang.dynamics.run.machine import Machine, advance, enter, load
from mdplang.dynamics.run.sampling import sample
from mdplang.language.ir import NO_ACTION, Expr, Program
from mdplang.mdp.states import initial_row
from mdplang.variables import show_state

Row = tuple[int, ...]  # the slots of a state


class Dynamics:
    """Actions go by their position in `Program.actions`. One object serves one thread."""

    def __init__(self, program: Program, watched: Sequence[Expr] = (), *, exact: bool = False) -> None:
        """`watched` are conditions for `watch` to test."""
        self.program, self._watched, self._exact = program, tuple(watched), exact

    def __reduce__(self) -> tuple[Any, ...]:
        return Dynamics, (self.program, self._watched)

    @cached_property
    def code(self) -> Code:
        return generate(self.program, self._watched, exact=self._exact)

    @cached_property
    def machine(self) -> Machine:
        return load(self.code)

    def is_terminal(self, row: Sequence[int]) -> bool:
        enter(self.machine, row)
        return self._test(self.code.terminal, NO_ACTION)

    def available(self, row: Sequence[int]) -> list[int]:
        """The actions that a state offers: none if it is terminal."""
        if self.is_terminal(row):
            return []
        actions = [action for action, guard in enumerate(self.code.guards) if guard < 0 or self._test(guard, action)]
        if not actions and self.code.guards:
            raise self.stuck(row)
        return actions

    def watch(self, row: Sequence[int], action: int = NO_ACTION) -> tuple[bool, ...]:
        """Which of the watched conditions hold."""
        enter(self.machine, row)
        return tuple(self._test(routine, action) for routine in self.code.watches)

    def starts(self) -> dict[Row, float]:
        """The states in which a run may begin, with their probabilities."""
        return self._outcomes(self.code.start, initial_row(self.program.variables), NO_ACTION)

    def outcomes(self, row: Sequence[int], action: int) -> dict[Row, float]:
        """The successors under an available action, with their probabilities."""
        return self._outcomes(self.code.step, row, action)

    def payments(self, row: Sequence[int], action: int) -> dict[int, float]:
        """What each line is expected to pay, by its position in `Program.payments`; those that pay 0 are left out."""
        code, machine = self._explaining
        self._expand(Explorer(code, machine=machine), code.step, row, action)
        return {line: machine.reals[cell] for line, cell in enumerate(code.paid_by_line) if machine.reals[cell]}

    def stuck(self, row: Sequence[int]) -> SpecError:
        span = next((rule.guard.span or rule.span for rule in self.program.rules), None)
        hint = "make that state terminal with `terminal when`, or give it an action"
        return fault(f"no action is available in the state {show_state(self.program.variables, row)}", span, hint)

    def explain(
        self, routine: int, row: Sequence[int], action: int, random_words: list[int] | None = None, widest: int = 0
    ) -> SpecError:
        """Meet a routine's fault again, in slower code that notes the details.

        A fault that was met while sampling needs the same random words, and room for the widest draw.
        """
        code, machine = self._explaining
        enter(machine, row)
        machine.ints[ACTION] = action
        if random_words is None:
            explorer = Explorer(code, machine=machine)
            stop = explorer.run(routine)
            if stop > FAILED:
                return explorer.too_many_outcomes()
        else:
            stop = sample(machine, routine, random_words, [0.0] * widest)
        found = code.faults[FAILED - stop]
        details = [(machine.reals if type == "float" else machine.ints)[cell] for type, cell in found.details]
        span = (found.blames and code.assignments[details.pop()]) or found.span
        state = show_state(self.program.variables, row)
        place = "at the start" if routine == self.code.start else f"in the state {state}" if state else "on every step"
        if action != NO_ACTION:
            place += f" under the action `{self.program.actions[action].name}`"
        return fault(f"{found.message(*details)}, {place}", span, found.hint)

    @cached_property
    def _explaining(self) -> tuple[Code, Machine]:
        code = generate(self.program, self._watched, explaining=True, exact=self._exact)
        return code, load(code)

    def _test(self, routine: int, action: int) -> bool:
        ints = self.machine.ints
        ints[ACTION] = action
        if advance(self.machine, routine) != DONE:
            raise self.explain(routine, ints[STATE : STATE + self.machine.slot_count], action)
        return bool(ints[ANSWER])

    def _expand(self, explorer: Explorer, routine: int, row: Sequence[int], action: int) -> None:
        enter(explorer.machine, row)
        explorer.machine.ints[ACTION] = action
        stop = explorer.run(routine)
        if stop == walk.TOO_MUCH_WORK:
            raise explorer.too_many_outcomes()
        if stop != DONE:
            raise self.explain(routine, row, action)

    def _outcomes(self, routine: int, row: Sequence[int], action: int) -> dict[Row, float]:
        explorer = Explorer(self.code, machine=self.machine)
        self._expand(explorer, routine, row, action)
        return dict(zip(map(tuple, explorer.rows().tolist()), explorer.walk.probabilities, strict=False))

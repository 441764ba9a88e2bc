"""Which engine solves a spec. `auto` begins to list the states, and looks for a better way once they prove many."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from mdplang import work
from mdplang.diagnostics import LimitError
from mdplang.dynamics import STATES, TRANSITIONS, Built, Extent, build
from mdplang.engines.engine import Engine
from mdplang.language import estimate_size, ir

if TYPE_CHECKING:
    from mdplang.engines.quotients import MinimisingEngine
    from mdplang.symbolic.observation import Observation

Found = TypeVar("Found")

QUICK_STATES, QUICK_TRANSITIONS = 1_000_000, 10_000_000  # up to which listing costs less than looking further
_LATER = 4  # times those, before the states are counted on diagrams
_LEAST_ORBIT = 24  # permutations, for which a model that can be listed gives up its arrays and pictures
_LOOKING = 1_500_000_000  # work, for diagrams that may well not be used


class _ChosenError(Exception):
    def __init__(self, engine: Engine) -> None:
        self.engine = engine


def choose(program: ir.Program, name: str) -> Built | Engine:
    if name == "symbolic":
        from mdplang.engines.symbolic import symbolic_engine

        return symbolic_engine(program)
    chooser = _Chooser(program)
    try:
        return build(program, watch=chooser.watch)
    except _ChosenError as chosen:
        return chosen.engine
    except LimitError as error:
        refusal = LimitError(*error.diagnostics)  # without the buffers that the traceback holds
    return chooser.last_resort(refusal)


def list_or_minimise(program: ir.Program, name: str) -> Built | MinimisingEngine:
    from mdplang.engines.symbolic import minimising_engine

    if name == "symbolic":
        return minimising_engine(program)
    chooser = _Chooser(program, stage=1)
    try:
        return build(program, watch=chooser.watch)
    except LimitError as error:
        refusal = LimitError(*error.diagnostics)
    return minimising_engine(program, chooser.observation_or(refusal))


class _Chooser:
    def __init__(self, program: ir.Program, stage: int = 0) -> None:
        """From stage 1 on, it no longer looks for a better way while the states can be listed."""
        self._program, self._stage = program, stage
        self._tried: set[str] = set()

    def watch(self, extent: Extent) -> None:
        size = max(extent.states / QUICK_STATES, extent.transitions / QUICK_TRANSITIONS, _LATER * extent.is_wide)
        # A grid keeps its pictures for as long as it can be listed at all.
        if self._stage < 1 <= size and not self._program.grid:
            self._stage = 1
            _take(self._epochs() or self._symmetric(_LEAST_ORBIT))
        if self._stage < 2 and size >= _LATER and self._may_fall_back:
            self._stage = 2
            if self._is_hopeless(estimate_size(self._program), extent):
                count = _within(_LOOKING, lambda: self._observation.state_count if self._observation else None)
                if count and self._is_hopeless(count, extent):
                    subject = STATES if count > STATES.value else TRANSITIONS
                    raise subject.error("the model", advice="narrow the ranges of its variables, or use fewer of them")

    def last_resort(self, refusal: LimitError) -> Engine:
        """For a model that cannot be listed."""
        if found := self._epochs() or self._symmetric(2):
            return found
        from mdplang.engines.symbolic import symbolic_engine

        return symbolic_engine(self._program, self.observation_or(refusal))

    def observation_or(self, refusal: LimitError) -> Observation:
        if not self._may_fall_back or not self._observation:
            raise refusal
        return self._observation

    @property
    def _may_fall_back(self) -> bool:
        """Whoever lowers the limit on states wants a large model refused."""
        return STATES.value >= STATES.default and bool(self._program.rules) and self._program.actions.is_listed

    def _is_hopeless(self, count: int, extent: Extent) -> bool:
        return count > STATES.value or count > 4 * TRANSITIONS.value / max(extent.width, 1)

    @cached_property
    def _observation(self) -> Observation | None:
        from mdplang.symbolic import SymbolicModel
        from mdplang.symbolic.observation import Observation

        return _within(_LOOKING, lambda: Observation(SymbolicModel(self._program)))

    def _is_first(self, attempt: str) -> bool:
        is_first = attempt not in self._tried
        self._tried.add(attempt)
        return is_first

    def _epochs(self) -> Engine | None:
        from mdplang.engines.epochs import EpochEngine

        return EpochEngine.of(self._program) if self._is_first("epochs") else None

    def _symmetric(self, least: int) -> Engine | None:
        program = self._program
        if "orbits" in self._tried or not any(each.shape for each in program.variables):
            return None
        from mdplang.engines.quotients import SymmetricEngine
        from mdplang.symbolic.symmetry import find_symmetry

        observation = self._observation
        symmetry = observation and _within(_LOOKING, lambda: find_symmetry(observation))
        if (
            not observation
            or not symmetry
            or math.prod(math.factorial(len(each.slots)) for each in symmetry.classes) < least
        ):
            return None
        self._tried.add("orbits")
        return _within(math.inf, lambda: SymmetricEngine(observation, symmetry))


def _take(engine: Engine | None) -> None:
    if engine:
        raise _ChosenError(engine)


def _within(budget: float, find: Callable[[], Found]) -> Found | None:
    with suppress(LimitError, work.OverBudgetError), work.metered(work.Meter(budget)):
        return find()
    return None

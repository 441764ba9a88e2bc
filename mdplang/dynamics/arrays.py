"""From a program to its sparse arrays."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction
from time import perf_counter
from typing import NamedTuple

import numpy as np

from mdplang import progress
from mdplang.diagnostics import Diagnostic, LimitError, SpecError
from mdplang.dynamics.dynamics import Dynamics
from mdplang.dynamics.explorer import OUTCOMES, Explorer
from mdplang.dynamics.memory import ACTION, DONE, LARGEST, STATE
from mdplang.dynamics.parallel import ParallelWalk
from mdplang.dynamics.run import native, walk
from mdplang.dynamics.run.machine import advance, enter
from mdplang.language.ir import NO_ACTION, Program
from mdplang.mdp import Bools, Mdp
from mdplang.mdp.states import StateTable, initial_row

# Paths run between two looks at the clock
_INTERPRETED_BATCH = 2_000
_COMPILED_BATCH = 2_000_000
_LARGEST_INTERPRETED_STEP = 30_000
_WIDE_STEP = 500_000

_LARGEST_INTERPRETED_MAP = 10_000
_SECONDS_BEFORE_FIRST_COMPILING = 0.5  # of the walk itself, which takes some seconds

# By the hash of a step's source, which params do not change: the points of a sweep pay for one compilation together.
_seconds_interpreted: defaultdict[int, float] = defaultdict(float)


@dataclass(frozen=True, eq=False)
class Built:
    mdp: Mdp
    states: StateTable
    paid: Bools  # for each of `Program.payments`: whether it is ever other than 0
    before_horizon: int = LARGEST  # runs take steps only from the states numbered below this,
    by_horizon: int = LARGEST  # and reach only those below this
    exact_probabilities: list[Fraction] | None = None  # these three match the arrays of `mdp`
    exact_rewards: list[Fraction] | None = None
    exact_start: list[Fraction] | None = None


class Extent(NamedTuple):
    """How far a build has come."""

    states: int
    transitions: int
    width: float  # the transitions of a state, on average
    is_wide: bool = False  # it has just met a step, or a start, with very many outcomes


Watch = Callable[[Extent], None]


def build(program: Program, exact: bool = False, *, compiled: bool | None = None, watch: Watch | None = None) -> Built:
    """States are numbered breadth first. The step is compiled once that pays, unless `compiled` decides it.

    Once it is, `watch` is called now and then, and may raise an error to stop the build.
    """
    program.actions.verify_listed()
    dynamics = Dynamics(program, exact=exact)
    try:
        if exact or compiled is False:
            return _walk(dynamics, Explorer(dynamics.code))
        source, began = hash(dynamics.code.source), perf_counter()
        seconds = dynamics.code.seconds_to_compile - _seconds_interpreted[source]
        seconds += _SECONDS_BEFORE_FIRST_COMPILING * (not native.compiled(walk.explore).kept.holds_any())
        if compiled is None and seconds > 0 and not _has_large_map(program):
            try:
                return _walk(dynamics, Explorer(dynamics.code), seconds)
            except TimeoutError:
                pass
            finally:
                _seconds_interpreted[source] += perf_counter() - began
        return _walk(dynamics, Explorer(dynamics.code, native=True), watch=watch)
    except MemoryError:
        pass  # leaving the handler frees the buffers
    hint = "narrow the ranges of its variables, or use a machine with more memory"
    raise LimitError(Diagnostic("the model does not fit in memory", hint=hint))


def _has_large_map(program: Program) -> bool:
    return program.grid is not None and int(np.count_nonzero(~program.grid.walls.values)) > _LARGEST_INTERPRETED_MAP


def _walk(dynamics: Dynamics, explorer: Explorer, seconds: float | None = None, watch: Watch | None = None) -> Built:
    """Raises TimeoutError once the seconds are spent."""
    counts, parallel, began = explorer.counts, ParallelWalk(explorer), perf_counter()
    hasty = seconds is not None and OUTCOMES.value > _LARGEST_INTERPRETED_STEP
    most_work = counts[walk.MOST_WORK]
    if hasty or watch:
        counts[walk.MOST_WORK] = min(most_work, _LARGEST_INTERPRETED_STEP if hasty else _WIDE_STEP)

    def report(is_wide: bool, width: float = 0) -> None:
        if watch:
            transitions = int(explorer.walk.first_outcome[counts[walk.CHOICES]])
            width = max(width, transitions / max(counts[walk.VISITING], 1))
            watch(Extent(int(counts[walk.STATES]), transitions, width, is_wide))

    def run(routine: int) -> bool:
        batch = _COMPILED_BATCH if explorer.native else _INTERPRETED_BATCH
        stop = parallel.run(batch) if routine == walk.EVERY_STATE else explorer.run(routine, batch)
        if stop == DONE:
            return True
        if stop == walk.TIRED:
            if seconds is not None and perf_counter() - began > seconds:
                raise TimeoutError
            return False
        if stop == walk.TOO_MUCH_WORK and not hasty and counts[walk.MOST_WORK] < most_work:
            report(True, _WIDE_STEP / 2 * (routine == walk.EVERY_STATE))
            counts[walk.MOST_WORK] = most_work
            return run(routine)
        if stop == walk.TOO_MUCH_WORK:
            raise TimeoutError if hasty else explorer.too_many_outcomes()
        raise explain_stop(dynamics, explorer, routine, stop)

    with progress.task("Building states") as update:
        enter(explorer.machine, initial_row(dynamics.program.variables))
        explorer.machine.ints[ACTION] = NO_ACTION
        run(dynamics.code.start)
        start = list(explorer.walk.probabilities[: counts[walk.STATES]])
        while not run(walk.EVERY_STATE):
            update(int(counts[walk.VISITING]))
            report(False)
    return collect(explorer, start)


def explain_stop(dynamics: Dynamics, explorer: Explorer, routine: int, stop: int) -> SpecError:
    machine, code = explorer.machine, dynamics.code
    row = [int(value) for value in machine.ints[STATE + machine.slot_count : STATE + 2 * machine.slot_count]]
    action = int(machine.ints[ACTION])
    if stop == walk.STUCK:
        return dynamics.stuck(row)
    if routine == walk.EVERY_STATE:
        routine = code.terminal if action == NO_ACTION else code.step
        if action != NO_ACTION and code.guards[action] >= 0:
            enter(dynamics.machine, row)
            dynamics.machine.ints[ACTION] = action
            if advance(dynamics.machine, code.guards[action]) != DONE:
                routine = code.guards[action]
    return dynamics.explain(routine, row, action)


def collect(explorer: Explorer, start: list[Fraction]) -> Built:
    code, program = explorer.code, explorer.code.program
    states, choices = int(explorer.counts[walk.STATES]), int(explorer.counts[walk.CHOICES])
    outcomes = int(explorer.walk.first_outcome[choices])
    costs = explorer.take("costs", choices * len(program.accounts)).reshape(choices, len(program.accounts))
    distribution = np.zeros(states)
    distribution[: len(start)] = start
    mdp = Mdp(
        first_choice=explorer.take("first_choice", states + 1),
        first_outcome=explorer.take("first_outcome", choices + 1),
        successors=explorer.take("successors", outcomes),
        probabilities=explorer.take("probabilities", outcomes),
        rewards=explorer.take("rewards", choices),
        actions=explorer.take("actions", choices),
        action_names=tuple(action.name for action in program.actions),
        start=distribution,
        discount=float(program.discount),
        horizon=None if program.has_clock else program.horizon,  # the states themselves then end every run in time
        costs={account: np.ascontiguousarray(costs[:, number]) for number, account in enumerate(program.accounts)},
    )
    table = StateTable(program.variables, explorer.rows())
    paid = np.array(explorer.machine.ints[code.ever_paid.start : code.ever_paid.stop], np.bool_)
    built = Built(mdp, table, paid, int(explorer.counts[walk.BEFORE_HORIZON]), int(explorer.counts[walk.BY_HORIZON]))
    if not code.exact:
        return built
    start += [Fraction(0)] * (states - len(start))
    return replace(
        built, exact_probabilities=explorer.walk.probabilities, exact_rewards=explorer.walk.rewards, exact_start=start
    )

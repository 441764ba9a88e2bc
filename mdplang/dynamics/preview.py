"""The first states of a model: their faults, and an estimate of the size of the whole."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from mdplang.dynamics.arrays import Built, collect, explain_stop
from mdplang.dynamics.dynamics import Dynamics
from mdplang.dynamics.explorer import OUTCOMES, Explorer
from mdplang.dynamics.memory import ACTION, DONE
from mdplang.dynamics.run import walk
from mdplang.dynamics.run.distributions import support
from mdplang.dynamics.run.machine import enter
from mdplang.language import estimate_size, ir
from mdplang.mdp.layout import distinct
from mdplang.mdp.states import initial_row
from mdplang.variables import WHOLE

_LARGEST_STEP = 10_000  # paths
_SLOTS_IN_PATH = 40  # a path with more counts as several
_MOST_COMPARED = 64  # slots


@dataclass(frozen=True, eq=False)
class Preview:
    program: ir.Program
    found: NDArray[np.signedinteger]  # states, breadth first
    rows: NDArray[np.signedinteger]  # those of them that a run can reach by the horizon
    transitions_per_state: float
    built: Built | None  # if those are all the states

    def likely_states(self) -> int:
        """Each slot multiplies the count by the values that it takes for each value of the slot that best predicts it.

        A slot that was still reaching new values is taken to fill its range, and places to be reached in any order.
        """
        program, rows = self.program, self.found
        if self.built:
            return len(rows)
        places = {place.name for place in program.grid.places} if program.grid else set()
        has_agent = program.grid is not None and program.grid.has_agent
        open_cells = int(np.count_nonzero(~program.grid.walls.values)) if program.grid else 1
        count = open_cells if has_agent else 1
        earlier: list[NDArray[np.intp]] = []
        for variable in program.variables[2 * has_agent :]:
            width = variable.high - variable.low + 1
            if variable.name in places:
                count *= width ** len(variable.slots)
                continue
            for slot in variable.slots:
                _, first_seen, ranks = np.unique(rows[:, slot], return_index=True, return_inverse=True)
                if len(first_seen) < 2 or len(earlier) == _MOST_COMPARED:
                    continue
                ratios = (len(distinct(other * len(rows) + ranks)) / (other.max() + 1) for other in earlier)
                factor = min(ratios, default=len(first_seen))
                if variable.kind == "cell":
                    factor *= open_cells / len(first_seen)
                elif factor > 1 and 3 * first_seen.max() > len(rows) and variable.domain != WHOLE:
                    values = rows[first_seen, slot].tolist()
                    factor *= width / (values[-1] - values[0] + 1)
                count, earlier = math.ceil(min(count, 10**200) * factor), [*earlier, ranks]
        return max(len(rows), min(count, estimate_size(program)))


def preview(program: ir.Program, paths: int) -> Preview:
    """Build until this many paths have been run. Raises what `build` would raise by then."""
    dynamics = Dynamics(program)
    explorer = Explorer(dynamics.code)
    machine, counts = explorer.machine, explorer.counts
    cost = 1 + machine.slot_count // _SLOTS_IN_PATH
    counts[walk.MOST_WORK] = most_work = min(OUTCOMES.value, _LARGEST_STEP // cost)
    enter(machine, initial_row(program.variables))
    machine.ints[ACTION] = ir.NO_ACTION
    stop = explorer.run(routine := dynamics.code.start)
    start = explorer.walk.probabilities[: counts[walk.STATES]]
    if stop == DONE:
        stop = explorer.run(routine := walk.EVERY_STATE, paths // cost) if program.actions.is_listed else walk.TIRED
    if stop == walk.TOO_MUCH_WORK:
        least, most = support(machine, counts[walk.RECORD])
        if max(most - least, most_work) >= OUTCOMES.value:
            raise explorer.too_many_outcomes()
    elif stop not in (DONE, walk.TIRED):
        raise explain_stop(dynamics, explorer, routine, stop)
    width = counts[walk.OUTCOMES] / max(counts[walk.VISITING], 1)
    if stop != DONE and counts[walk.VISITING] == 0 and counts[walk.NEXT_ACTION]:
        width *= len(program.actions) / counts[walk.NEXT_ACTION]
    found = explorer.rows()
    return Preview(
        program, found, found[: counts[walk.BY_HORIZON]], width, collect(explorer, start) if stop == DONE else None
    )

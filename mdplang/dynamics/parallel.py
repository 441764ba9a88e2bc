"""The walk on several cores, once its frontier is wide.

Each further walk expands a range of the frontier into buffers of its own. They are appended in order, so the model is
the same, bit for bit, as one walk would build.
"""

from functools import cached_property, partial

import numpy as np

from mdplang.diagnostics import LimitError
from mdplang.dynamics.explorer import Explorer
from mdplang.dynamics.memory import DONE, LARGEST
from mdplang.dynamics.run import walk
from mdplang.mdp.threads import THREADS, side_by_side

FEWEST_OUTCOMES = 8_000  # for each thread, below which starting it costs more than it saves
_MOST_OUTCOMES = 500_000


class ParallelWalk:
    def __init__(self, explorer: Explorer, threads: int = THREADS) -> None:
        self._explorer, self._threads = explorer, threads if explorer.native else 1

    def run(self, budget: int) -> int:
        """As `Explorer.run` for every state."""
        explorer, counts = self._explorer, self._explorer.counts
        if not self._share(counts[walk.STATES]):
            return explorer.run(walk.EVERY_STATE, budget)
        if not (share := self._share(min(counts[walk.STATES], counts[walk.LEVEL_END]))):
            return _visit_until(explorer, counts[walk.LEVEL_END] + 1)  # under a horizon, one walk counts the depths
        first = int(counts[walk.VISITING])
        others = [
            partial(_expand_apart, other, explorer.keys_of(first + number * share, share).copy())
            for number, other in enumerate(self._others, 1)
        ]
        stop, *finished = side_by_side(partial(_visit_until, explorer, first + share), *others)
        for other, is_whole in zip(self._others, finished, strict=True):
            if stop != walk.TIRED:
                break
            if not is_whole:  # the one walk will meet the same fault, and knows whether it counts
                self._threads = 1
                break
            explorer.append(other)
        return stop

    def _share(self, end: int) -> int:
        """How many states each thread takes, of those waiting before this one."""
        counts = self._explorer.counts
        if self._threads == 1 or (counts[walk.ENDS_AT_HORIZON] and counts[walk.STEPS_LEFT] <= 0):
            return 0
        width = max(counts[walk.OUTCOMES] / max(counts[walk.VISITING], 1), 1)
        share = min(int(end - counts[walk.VISITING]) // self._threads, int(_MOST_OUTCOMES / width) + 1)
        return share if share * width >= FEWEST_OUTCOMES else 0

    @cached_property
    def _others(self) -> list[Explorer]:
        return [Explorer(self._explorer.code, native=True) for _ in range(self._threads - 1)]


def _visit_until(explorer: Explorer, end: int) -> int:
    counts, stop = explorer.counts, walk.TIRED
    counts[walk.UNTIL] = end
    while stop == walk.TIRED and counts[walk.VISITING] < end:
        stop = explorer.run(walk.EVERY_STATE, LARGEST)
    counts[walk.UNTIL] = LARGEST
    return stop


def _expand_apart(explorer: Explorer, keys: np.ndarray) -> bool:
    """Whether it met no fault and no limit."""
    try:
        explorer.restart(keys)
        return _visit_until(explorer, len(keys)) in (DONE, walk.TIRED)
    except LimitError:
        return False

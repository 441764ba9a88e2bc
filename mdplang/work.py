"""A count of the work done, so that optional work can have a budget. Unlike time, it is the same on every run.

The unit is about what it takes to read one transition in a kernel.
"""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from threading import Lock


class OverBudgetError(Exception):
    pass


class Meter:
    def __init__(self, budget: float = math.inf) -> None:
        self.budget, self.spent = budget, 0
        self._lock = Lock()

    def spend(self, amount: float) -> None:
        with self._lock:
            self.spent += int(amount)
        if self.spent > self.budget:
            raise OverBudgetError


_meter: ContextVar[Meter | None] = ContextVar("work", default=None)


def spend(amount: float) -> None:
    if meter := _meter.get():
        meter.spend(amount)


@contextmanager
def metered(meter: Meter) -> Iterator[Meter]:
    token = _meter.set(meter)
    try:
        yield meter
    finally:
        _meter.reset(token)

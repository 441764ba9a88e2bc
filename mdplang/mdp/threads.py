"""Runs independent pieces of work side by side. Each writes its own results, so the thread count changes nothing."""

import os
import weakref
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextvars import copy_context
from functools import cache, partial
from itertools import pairwise
from queue import SimpleQueue
from threading import Thread
from typing import Any

import numpy as np

from mdplang.mdp.layout import Indices, Mdp

THREADS = min(os.cpu_count() or 1, 4)  # more would only queue for memory
FEWEST_OUTCOMES = 400_000  # below which starting a thread costs more than it saves


def together(mdp: Mdp, *calls: Callable[[], Any]) -> list[Any]:
    """The results of some passes over this model."""
    return [call() for call in calls] if len(mdp.successors) < FEWEST_OUTCOMES else side_by_side(*calls)


def side_by_side(*calls: Callable[[], Any]) -> list[Any]:
    """The caller only waits, so Ctrl-C reaches it at once."""
    futures: list[Future[Any]] = [Future() for _ in calls]
    for call, future in zip(calls, futures, strict=True):
        # An executor's threads would hold up the exit until their work was done.
        Thread(target=copy_context().run, args=(_fulfil, call, future), daemon=True).start()
    wait(futures)  # for all, so that a failure leaves none running
    return [future.result() for future in futures]


def over_states(mdp: Mdp, call: Callable[..., Any], *arguments: Any) -> list[Any]:
    """`call(*arguments, begin, end)` for ranges that cover the states."""
    return _over_ranges(mdp.first_choice, len(mdp.successors), partial(call, *arguments))


def over_rows(firsts: Indices, call: Callable[..., Any], *arguments: Any) -> list[Any]:
    """The same for compressed rows that begin at these places."""
    return _over_ranges(firsts, int(firsts[-1]), partial(call, *arguments))


def _over_ranges(firsts: Indices, outcomes: int, call: Callable[[int, int], Any]) -> list[Any]:
    if outcomes < FEWEST_OUTCOMES:
        return [call(0, len(firsts) - 1)]
    shares = np.array([int(firsts[-1]) * piece // THREADS for piece in range(THREADS)], firsts.dtype)
    bounds = [*firsts.searchsorted(shares).tolist(), len(firsts) - 1]
    return side_by_side(*(partial(call, *ends) for ends in pairwise(bounds)))


class Confined:
    """An object that is made, used and freed on one thread, which ends when this handle is dropped."""

    def __init__(self, make: Callable[[], Any]) -> None:
        self._requests: SimpleQueue[tuple[Callable[[Any], Any], Future[Any]] | None] = SimpleQueue()
        Thread(target=_serve, args=(cache(make), self._requests), daemon=True).start()
        weakref.finalize(self, self._requests.put, None)

    def call(self, use: Callable[[Any], Any]) -> Any:
        future: Future[Any] = Future()
        self._requests.put((use, future))
        return future.result()


def _serve(made: Any, requests: SimpleQueue[Any]) -> None:
    for use, future in iter(requests.get, None):
        _fulfil(partial(lambda use: use(made()), use), future)
    made.cache_clear()


def _fulfil(call: Callable[[], Any], future: Future[Any]) -> None:
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)

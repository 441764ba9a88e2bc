"""Worker processes on this machine, behind the same `Executor` interface that a Dask cluster offers.

They never fork or import the caller's script, they stop at once and quietly on Ctrl-C, they do not outlive a parent
that is killed, and the death of one costs only the task that it held. `ProcessPoolExecutor`, loky and pebble each
lack some of that.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any, TypeVar

from mdplang import progress
from mdplang.diagnostics import Diagnostic, LimitError, SpecError
from mdplang.limits import limits_moved
from mdplang.results import as_spec_error

Outcome = TypeVar("Outcome")

ATTEMPTS = 2  # a worker may be killed through no fault of its task


def guarded(limits: Mapping[str, int], function: Callable[..., Outcome], *arguments: Any) -> Outcome | SpecError:
    """Run a task under the caller's limits, wherever that is. A fault is handed back, so that it stops nothing else."""
    try:
        with limits_moved(**limits):
            return function(*arguments)
    except Exception as exception:
        return as_spec_error(exception)


def lost_worker() -> LimitError:
    hint = "it may have run out of memory: make the model smaller, or run fewer at a time"
    return LimitError(Diagnostic("the process that was solving this died, and so did the next", hint=hint))


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_executor(jobs: int | None, tasks: int) -> Executor:
    count = min(jobs or core_count(), tasks)
    return Workers(count) if count > 1 else InProcess()


@contextmanager
def in_order(
    function: Callable[..., Outcome], tasks: Sequence[tuple[Any, ...]], limits: Mapping[str, int], jobs: int | None
) -> Iterator[Iterator[Outcome | SpecError]]:
    """The outcome of each task, in the order of the tasks."""

    def outcomes(executor: Executor) -> Iterator[Outcome | SpecError]:
        submitted = (executor.submit(guarded, limits, function, *task) for task in tasks)
        if isinstance(executor, InProcess):  # one at a time, each with its own progress bars
            yield from (future.result() for future in submitted)
            return
        for done, future in enumerate(list(submitted)):
            with progress.task("Solving specs", len(tasks)) as update:
                update(done)
                outcome = future.result()
            yield outcome

    with local_executor(jobs, len(tasks)) as executor:
        yield outcomes(executor)


class InProcess(Executor):
    """No worker at all: a task runs as it is submitted."""

    def submit(self, function: Callable[..., Outcome], /, *arguments: Any, **names: Any) -> Future[Outcome]:
        future: Future[Outcome] = Future()
        future.set_result(function(*arguments, **names))
        return future


class Workers(Executor):
    """Each thread of a pool talks to a process of its own. Shutting down drops whatever is unfinished."""

    def __init__(self, count: int) -> None:
        self._threads = ThreadPoolExecutor(count)
        self._processes: dict[int, subprocess.Popen[bytes]] = {}  # by thread
        self._guard = threading.Lock()
        self._stopped = False

    def submit(self, function: Callable[..., Outcome], /, *arguments: Any, **names: Any) -> Future[Outcome]:
        return self._threads.submit(self._ask, pickle.dumps((function, arguments, names)))

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = True) -> None:
        with self._guard:
            self._stopped = True
            for process in self._processes.values():
                process.kill()
        self._threads.shutdown(cancel_futures=True)
        for process in self._processes.values():
            _kill(process)

    def _ask(self, task: bytes) -> Any:
        for _ in range(ATTEMPTS):
            with self._guard:
                if self._stopped:
                    break
                process = self._processes.get(threading.get_ident())
                if process is None or process.returncode is not None:
                    process = self._processes[threading.get_ident()] = _start_worker()
            assert process.stdin and process.stdout
            try:
                pickle.dump(task, process.stdin)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (OSError, EOFError, pickle.UnpicklingError):
                _kill(process)
        return lost_worker()


def _start_worker() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [sys.executable, "-P", "-c", "from mdplang.workers import serve; serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={"OPENBLAS_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
        start_new_session=True,  # Ctrl-C is for the parent alone
    )


def _kill(process: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), process:
        process.kill()


def serve() -> None:
    """What a worker runs: tasks come on standard input, and outcomes leave on standard output."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent, outcomes = os.fdopen(os.dup(sys.stdin.fileno()), "rb"), os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a library which prints cannot garble them
    # On Windows, loading NumPy or SciPy queries standard input, and hangs if a thread is waiting to read it.
    os.dup2(os.open(os.devnull, os.O_RDONLY), sys.stdin.fileno())
    import_module("numpy")
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(parent, tasks), daemon=True).start()
    while True:
        function, arguments, names = pickle.loads(tasks.get())
        pickle.dump(function(*arguments, **names), outcomes)
        outcomes.flush()


def _listen(parent: IO[bytes], tasks: SimpleQueue[bytes]) -> None:
    """The input closes when the parent ends, however it ends. Then so does this process, even in mid-task."""
    try:
        while True:
            tasks.put(pickle.load(parent))
    finally:
        os._exit(0)

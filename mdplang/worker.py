"""The program that a local worker runs: tasks come on standard input, and outcomes leave on standard output."""

import os
import pickle
import signal
import sys
import threading
from queue import SimpleQueue


def serve() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    outcomes = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a library which prints cannot garble them
    tasks: SimpleQueue[bytes] = SimpleQueue()
    threading.Thread(target=_listen, args=(tasks,), daemon=True).start()
    while True:
        function, arguments, names = pickle.loads(tasks.get())
        pickle.dump(function(*arguments, **names), outcomes)
        outcomes.flush()


def _listen(tasks: SimpleQueue[bytes]) -> None:
    """The input closes when the parent ends, however it ends. Then so does this process, even in mid-task."""
    parent = os.fdopen(sys.stdin.fileno(), "rb", closefd=False)
    try:
        while True:
            tasks.put(pickle.load(parent))
    finally:
        os._exit(0)


if __name__ == "__main__":
    serve()

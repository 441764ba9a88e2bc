"""Progress: bars on a terminal, for work that lasts. Anywhere else, only the notice of a first run."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from mdplang import progress
from mdplang.cli.output import tell

PATIENCE_SECONDS = 0.5


@dataclass(eq=False)
class _Task:
    description: str
    total: float | None
    done: float = 0

    def update(self, done: float) -> None:
        self.done = done


class Bars:
    """A timer starts the drawing, so quick work neither flickers nor waits for `rich` to load."""

    def __init__(self) -> None:
        self._tasks: list[_Task] = []
        self._announced = False

    @contextmanager
    def listen(self, description: str, total: float | None) -> Iterator[progress.Update]:
        if description == progress.COMPILING and not self._announced:
            self._announced = True
            tell(f"{description}...")
        task, finished = _Task(description, total), threading.Event()
        timer = threading.Timer(PATIENCE_SECONDS, self._draw, [finished])
        timer.daemon = True
        if draws := not self._tasks and sys.stderr.isatty():
            timer.start()
        self._tasks.append(task)
        try:
            yield task.update
        finally:
            self._tasks.remove(task)
            finished.set()
            if draws:
                timer.cancel()
                timer.join()

    def _draw(self, finished: threading.Event) -> None:
        from rich.console import Console
        from rich.live import Live
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        def picture() -> Table:
            table = Table.grid(padding=(0, 2))
            for task in tuple(self._tasks):
                count = f"{task.done:,.0f}" if task.done else ""
                amount = f"{min(task.done / task.total, 1):.0%}" if task.total else count
                table.add_row(Text(task.description), ProgressBar(task.total, task.done, width=30), amount)
            return table

        with Live(get_renderable=picture, console=Console(stderr=True), transient=True, redirect_stdout=False):
            finished.wait()

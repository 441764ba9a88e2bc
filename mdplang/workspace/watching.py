"""Waits for a save that could change what a spec compiles to."""

import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from mdplang.diagnostics import SpecError
from mdplang.workspace.finding import find_specs
from mdplang.workspace.settings import Digests, Settings, digests_of

POLL_SECONDS = 0.2
POLLS_BETWEEN_RETRIES = 5

Stamps = dict[str, tuple[int, int, int] | None]


def changes(paths: Sequence[Path], settings: Settings) -> Iterator[tuple[list[Path], list[Path]]]:
    """For ever: all the specs under the paths, and those of them that are new or have changed. At first, all are."""
    watched: dict[Path, _Watched] = {}
    specs = find_specs(paths)
    while True:
        gone = watched.keys() - set(specs)
        watched = {spec: watched.get(spec) or _Watched(spec, settings) for spec in specs}
        changed = [spec for spec in specs if watched[spec].has_changed()]
        if changed or gone:
            yield specs, changed
        time.sleep(POLL_SECONDS)
        try:
            specs = find_specs(paths)
        except (SpecError, OSError):  # in the middle of a save or a checkout
            continue


class _Watched:
    def __init__(self, spec: Path, settings: Settings) -> None:
        self._spec = spec
        self._settings = settings
        self._stamps: Stamps = {}
        self._seen: Digests | str | None = None  # the files that it read, or why it could not be read
        self._polls = 0

    def has_changed(self) -> bool:
        self._polls += 1
        stamps = _stamps([str(self._spec), *self._stamps])
        # A faulty spec does not say which files it would read, so it is tried again from time to time.
        retry = isinstance(self._seen, str) and self._polls % POLLS_BETWEEN_RETRIES == 0
        if stamps == self._stamps and not retry:
            return False
        seen: Digests | str
        try:
            seen = digests_of(self._settings.read(self._spec))
            self._stamps = {path: stamps.get(path) for path in (str(self._spec), *seen)}
        except SpecError as error:
            seen, self._stamps = str(error), stamps
        changed, self._seen = seen != self._seen, seen
        return changed


def _stamps(paths: Iterable[str]) -> Stamps:
    return {path: _stamp(Path(path)) for path in paths}


def _stamp(path: Path) -> tuple[int, int, int] | None:
    try:
        stat = path.stat()
    except OSError:
        return None
    return stat.st_mtime_ns, stat.st_size, stat.st_ino

"""Waits for a save that could change what a spec compiles to."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import watchfiles

from mdplang.diagnostics import SpecError
from mdplang.workspace.finding import find_specs
from mdplang.workspace.settings import Digests, Settings, digest_on_disk, digests_of

# Some changes send no event: one on a network disk, in a new folder, or to a file that a faulty spec never named.
RECHECK_SECONDS = 1

Inputs = Digests | str  # the files that a spec reads, or why it cannot be read


def changes(paths: Sequence[Path], settings: Settings) -> Iterator[tuple[list[Path], list[Path]]]:
    """For ever: all the specs under the paths, and those of them that are new or have changed. At first, all are."""
    specs, seen = find_specs(paths), dict[Path, Inputs]()
    while True:
        earlier, seen = seen, {spec: _inputs(spec, settings, seen.get(spec)) for spec in specs}
        if seen != earlier:
            yield specs, [spec for spec in specs if seen[spec] != earlier.get(spec)]
        else:
            files = (Path(file) for inputs in seen.values() if isinstance(inputs, dict) for file in inputs)
            _wait({file.resolve().parent for file in (*specs, *files)})
        with suppress(SpecError, OSError):  # in the middle of a save or a checkout
            specs = find_specs(paths)


def _inputs(spec: Path, settings: Settings, earlier: Inputs | None) -> Inputs:
    if isinstance(earlier, dict) and all(digest_on_disk(file) == digest for file, digest in earlier.items()):
        return earlier
    try:
        return digests_of(settings.read(spec))
    except SpecError as error:
        return str(error)


def _wait(folders: set[Path]) -> None:
    try:
        next(watchfiles.watch(*folders, recursive=False, rust_timeout=1000 * RECHECK_SECONDS, yield_on_timeout=True))
    except (OSError, RuntimeError, UnicodeError):  # a folder has gone, or the system will not watch it
        time.sleep(RECHECK_SECONDS)

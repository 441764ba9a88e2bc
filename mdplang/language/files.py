"""The one way in for specs, maps and tables."""

import os
import re
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from mdplang.diagnostics import Span, did_you_mean, fault
from mdplang.language.limits import FILE_SIZE
from mdplang.limits import Limit


class Files:
    """Reads from the disk, or only from `given` if there is one, and remembers what it read."""

    def __init__(self, given: Mapping[str, bytes] | None = None) -> None:
        self._given = None if given is None else {_portable(path): data for path, data in given.items()}
        self.seen: dict[str, bytes] = {}

    def has(self, path: Path) -> bool:
        return os.path.isfile(path) if self._given is None else _portable(path) in self._given  # noqa: PTH113 (never raises)

    def identity(self, path: Path) -> str:
        """The same for all paths to one file."""
        return os.path.realpath(path) if self._given is None and self.has(path) else os.path.normpath(path)

    def read(self, path: Path, named_at: Span | None = None, limit: Limit = FILE_SIZE) -> bytes:
        if str(path) not in self.seen:
            # A spec may not name a pipe or a device, which could block for ever. The caller may.
            if not self.has(path) and (named_at or self._given is not None or not os.path.lexists(path)):
                raise fault(f"cannot read {path}: there is no such file", named_at, self._advise(path, named_at))
            data = _read_from_disk(path, named_at, limit) if self._given is None else self._given[_portable(path)]
            limit.verify(len(data), str(path), named_at)
            self.seen[str(path)] = data
        return self.seen[str(path)]

    def text(self, path: Path, named_at: Span | None = None, limit: Limit = FILE_SIZE) -> str:
        try:
            return plain_lines(self.read(path, named_at, limit).decode("utf-8"))
        except UnicodeDecodeError as error:
            span = Span(str(path), error.object.count(b"\n", 0, error.start) + 1)
            hint = "save it as UTF-8; other encodings, such as UTF-16 and Windows-1252, are not read"
            raise fault(f"{path} is not UTF-8 text", span, hint) from None

    def _advise(self, path: Path, named_at: Span | None) -> str:
        try:
            neighbours = [file.name for file in path.parent.iterdir()] if self._given is None else []
        except (OSError, ValueError):
            neighbours = []
        others = set(neighbours) - {path.name}
        otherwise = "a path is relative to the file that it is written in" if named_at else "check the path"
        return did_you_mean(path.name, sorted(others)) or otherwise


def plain_lines(text: str) -> str:
    return text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def _portable(path: Path | str) -> str:
    """The same on every system, since given files may come from another. A drive begins the path anew."""
    return PureWindowsPath(re.split(r"[\\/](?=[A-Za-z]:[\\/])", str(path))[-1]).as_posix()


def _read_from_disk(path: Path, named_at: Span | None, limit: Limit) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(limit.value + 1)
    except (OSError, ValueError) as error:
        raise fault(f"cannot read {path}: {getattr(error, 'strerror', error)}", named_at, "check the path") from None

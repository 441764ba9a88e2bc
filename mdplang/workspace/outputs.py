"""The output folder. Each spec's files change as a set, by one process at a time.

build/NAME/                 what users see
build/.mdplang/NAME.json    the record of how those files were made
build/.mdplang/NAME.lock
"""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import locket

from mdplang import progress
from mdplang.diagnostics import fault
from mdplang.results import Result
from mdplang.storage import write_text
from mdplang.workspace.settings import Digests, digest_on_disk

BOOKS = ".mdplang"
POLICY, MODEL, ABSTRACT, REPORT, RESULT = FILES = (
    "policy.npz",
    "model.npz",
    "abstract.npz",
    "report.html",
    "result.json",
)
RECORD_VERSION = 1


@dataclass(frozen=True)
class Record:
    """All that is needed to report on a compile without doing it again."""

    identity: str  # of the spec
    title: str
    result: Result
    details: str = ""  # for standard output
    diagnostics: str = ""  # for standard error
    thumbnail: str | None = None
    key: str | None = None  # of the settings; None after a failure, which is always tried again
    inputs: Digests = field(default_factory=dict)
    outputs: dict[str, list[int]] = field(default_factory=dict)  # the size and time of each file
    format_version: int = RECORD_VERSION


@dataclass(frozen=True)
class Outputs:
    """One spec's share of an output folder."""

    root: Path
    name: str

    @staticmethod
    def all_under(root: Path) -> list[Outputs]:
        return [Outputs(root, path.stem) for path in sorted((root / BOOKS).glob("*.json"))]

    @property
    def folder(self) -> Path:
        return self.root / self.name

    def book(self, suffix: str) -> Path:
        return self.root / BOOKS / f"{self.name}.{suffix}"

    def record(self) -> Record | None:
        try:
            record = Record(**json.loads(self.book("json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return record if record.format_version == RECORD_VERSION else None

    def current_record(self, key: str) -> Record | None:
        """The record, if neither the settings, the inputs nor the outputs have changed since."""
        record = self.record()
        if record is None or record.key != key or record.outputs != self._stamps():
            return None
        return record if all(digest_on_disk(path) == digest for path, digest in record.inputs.items()) else None

    @contextmanager
    def locked(self, suffix: str = "lock") -> Iterator[None]:
        """The system lets go of the lock when its process ends, however it ends."""
        lock = locket.lock_file(str(self.book(suffix)))
        try:
            self.book(suffix).parent.mkdir(parents=True, exist_ok=True)
            with progress.task(f"Waiting for another run that is writing {self.folder}"):
                lock.acquire()
        except OSError as error:
            raise fault(f"cannot write to {self.root}: {error.strerror}", hint="name another folder with -o") from error
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def drafting(self) -> Iterator[Path]:
        """Where new files wait until all of them are written. A run that was killed may have left some."""
        draft = self.folder / ".draft"
        shutil.rmtree(draft, ignore_errors=True)
        try:
            yield draft
        finally:
            shutil.rmtree(draft, ignore_errors=True)

    def publish(self, draft: Path, record: Record) -> None:
        """Put the draft's files in place of all the earlier ones. Where `result.json` is, the rest belong to it."""
        write_text(draft / RESULT, json.dumps(record.result, indent=2, allow_nan=False) + "\n")
        names = [name for name in FILES if (draft / name).exists()]
        try:
            self._swap(draft, names)
        except KeyboardInterrupt:
            self._swap(draft, names)
            raise
        write_text(self.book("json"), json.dumps(asdict(replace(record, outputs=self._stamps()))))

    def withdraw(self) -> None:
        """Remove the files that a compile writes, and no others."""
        for path in (self.book("json"), *(self.folder / name for name in FILES)):
            path.unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _swap(self, draft: Path, names: list[str]) -> None:
        if not (draft / RESULT).exists():
            return
        self.book("json").unlink(missing_ok=True)
        (self.folder / RESULT).unlink(missing_ok=True)
        for name in FILES:
            if name not in names:
                (self.folder / name).unlink(missing_ok=True)
            elif (draft / name).exists():
                (draft / name).replace(self.folder / name)

    def _stamps(self) -> dict[str, list[int]]:
        found = {name: path.stat() for name in FILES if (path := self.folder / name).exists()}
        return {name: [stat.st_size, stat.st_mtime_ns] for name, stat in found.items()}

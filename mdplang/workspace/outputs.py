"""The output folder. The files of one command for one spec change as a set, by one process at a time.

build/NAME/                 what users see
build/.mdplang/NAME.json    the record of how `compile` made its files; NAME.sweep and NAME.route for those commands
build/.mdplang/NAME.lock

A file is replaced or removed only if it is as a record describes it, so the user's own are safe whatever their names.
"""

from __future__ import annotations

import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import locket

from mdplang import progress
from mdplang.diagnostics import Diagnostic, fault, warning
from mdplang.results import Result
from mdplang.storage import is_vacant, kind_of, set_aside, write_text
from mdplang.workspace.finding import identity, output_names
from mdplang.workspace.settings import Digests, digest_on_disk

RECORDS = ".mdplang"
RECORD_VERSION = 1
_ARCHIVE_DIRECTORY_BYTES = 1 << 16  # at its end, with the checksum of each of its arrays


class FileSet(NamedTuple):
    suffix: str  # of its record
    files: tuple[str, ...]  # the last is always written, and takes its place last


POLICY, MODEL, ABSTRACT, REPORT, RESULT = "policy.npz", "model.npz", "abstract.npz", "report.html", "result.json"
SWEEP_PAGE, SWEEP_TABLE, ROUTES_PAGE = "sweep.html", "sweep.csv", "routes.html"
COMPILE, SWEEP, ROUTE = FILE_SETS = (
    FileSet("json", (POLICY, MODEL, ABSTRACT, REPORT, RESULT)),
    FileSet("sweep", (SWEEP_PAGE, SWEEP_TABLE)),
    FileSet("route", (ROUTES_PAGE,)),
)


@dataclass(frozen=True)
class Record:
    """How a set of files was made. Its paths are relative to the output folder, so a project may be moved or copied."""

    identity: str  # of the spec
    inputs: Digests = field(default_factory=dict)
    outputs: dict[str, list[int]] = field(default_factory=dict)  # the size, time and checksum of each file
    # All that is needed to report on a compile without doing it again:
    title: str = ""
    result: Result = field(default_factory=dict)
    details: str = ""  # for standard output
    diagnostics: str = ""  # for standard error
    thumbnail: str | None = None
    key: str | None = None  # of the settings; None after a failure, which is always tried again
    format_version: int = RECORD_VERSION


@dataclass(frozen=True)
class Outputs:
    """One command's files in one spec's folder."""

    root: Path
    name: str
    file_set: FileSet = COMPILE

    @staticmethod
    def all_under(root: Path, file_sets: Sequence[FileSet] = FILE_SETS) -> list[Outputs]:
        found = ((path, each) for each in file_sets for path in sorted((root / RECORDS).glob(f"*.{each.suffix}")))
        return [Outputs(root, path.stem, each) for path, each in found]

    @property
    def folder(self) -> Path:
        return self.root / self.name

    def hidden(self, suffix: str) -> Path:
        return self.root / RECORDS / f"{self.name}.{suffix}"

    def record(self) -> Record | None:
        try:
            record = Record(**json.loads(self.hidden(self.file_set.suffix).read_bytes()))
        except (OSError, ValueError, TypeError):
            return None
        return record if record.format_version == RECORD_VERSION else None

    def new_record(self, spec: Path, inputs: Digests) -> Record:
        return Record(self._relative(identity(spec)), {self._relative(path): each for path, each in inputs.items()})

    def spec(self) -> str | None:
        """The identity of the spec that the files are of."""
        if record := self.record():
            return self._absolute(record.identity)
        with suppress(OSError, ValueError, TypeError):  # the records may have been deleted, or left out of a copy
            if self.file_set == COMPILE and kind_of(self.folder / RESULT) == "result":
                return identity(Path(json.loads((self.folder / RESULT).read_bytes())["spec"]))
        return None

    def is_of_current_inputs(self) -> bool:
        inputs = record.inputs if (record := self.record()) else {}
        return bool(inputs) and all(digest_on_disk(self._absolute(path)) == then for path, then in inputs.items())

    def is_of(self, inputs: Digests) -> bool:
        """Whether the files were made from these, wherever those were then. With no record, their times tell."""
        if record := self.record():
            return sorted(record.inputs.values()) == sorted(inputs.values())
        times = [(self.folder / name).stat().st_mtime for name in self.intact()]
        return len(times) > 1 and all(Path(path).stat().st_mtime < min(times) for path in inputs)

    def is_outdated(self) -> bool:
        return bool((record := self.record()) and record.inputs) and not self.is_of_current_inputs()

    def current_record(self, key: str) -> Record | None:
        """The record, if neither the settings, the inputs nor the outputs have changed since."""
        record = self.record()
        if record is None or record.key != key or set(self.intact()) != set(record.outputs):
            return None
        return record if self.is_of_current_inputs() else None

    def intact(self) -> list[str]:
        """The files that are as mdplang wrote them. With no record, those that say so and are a whole set."""
        paths = {name: self.folder / name for name in self.file_set.files}
        paths = {name: path for name, path in paths.items() if path.is_file() and not path.is_symlink()}
        if record := self.record():
            return [name for name, path in paths.items() if _has_stamp(path, record.outputs.get(name))]
        signed = [name for name, path in paths.items() if kind_of(path)]
        return signed if self.file_set.files[-1] in signed else []

    def outdated_neighbours(self) -> list[Path]:
        """The files of other commands in this folder that were made from an earlier version of the spec."""
        others = (replace(self, file_set=each) for each in FILE_SETS if each != self.file_set)
        return [self.folder / name for each in others if each.is_outdated() for name in each.intact()]

    def verify_room_for(self, names: Iterable[str]) -> None:
        ours = record.outputs if (record := self.record()) else self.intact()
        for name in names:
            if name not in ours and not is_vacant(self.folder / name):
                hint = "move it away, or name another folder with -o"
                raise fault(f"{self.folder / name} is in the way, and is not an output of this command", hint=hint)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system lets go of the lock when its process ends, however it ends."""
        path = self.hidden("lock" if self.file_set == COMPILE else f"{self.file_set.suffix}.lock")
        lock = locket.lock_file(str(path))
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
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
        """Where new files wait, under the lock, until all of them are written. A killed run may have left some."""
        draft = self.folder / f"{RECORDS}.{self.file_set.suffix}.draft"
        with self.locked():
            shutil.rmtree(draft, ignore_errors=True)
            try:
                yield draft
            finally:
                shutil.rmtree(draft, ignore_errors=True)

    def publish(self, draft: Path, record: Record) -> list[Diagnostic]:
        """Put the draft's files in place of all the earlier ones. Any that was edited or damaged is set aside."""
        stamps = {name: _stamp(draft / name) for name in self.file_set.files if (draft / name).exists()}
        self.verify_room_for(stamps)
        intact = self.intact()
        others = [self.folder / name for name in self.file_set.files if name not in intact]
        warnings = [
            warning(f"{path} had been changed, so it is kept as {set_aside(path, 'changed').name}")
            if path.name in stamps
            else warning(f"{path} is not as mdplang wrote it, so it stays, but it is no part of these results")
            for path in others
            if not is_vacant(path)
        ]
        stale = [name for name in reversed(intact) if name not in stamps or name == self.file_set.files[-1]]
        text = json.dumps(asdict(replace(record, outputs=stamps)))

        def swap() -> None:
            while stale:
                (self.folder / stale[0]).unlink(missing_ok=True)
                del stale[0]
            # The record goes first, so that no file of ours is ever unlisted.
            write_text(self.hidden(self.file_set.suffix), text, overwrite=True)
            for name in stamps:
                if (draft / name).exists():
                    (draft / name).replace(self.folder / name)

        try:
            swap()
        except KeyboardInterrupt:
            swap()
            raise
        return warnings

    def remove_files(self) -> None:
        for name in self.intact():
            (self.folder / name).unlink(missing_ok=True)

    def withdraw(self) -> None:
        self.remove_files()
        self.hidden(self.file_set.suffix).unlink(missing_ok=True)
        with suppress(OSError):
            self.folder.rmdir()

    def _relative(self, path: str) -> str:
        try:
            return os.path.relpath(identity(Path(path)), os.path.realpath(self.root))
        except ValueError:  # it is on another drive
            return identity(Path(path))

    def _absolute(self, path: str) -> str:
        return os.path.normpath(Path(os.path.realpath(self.root), path))


def folder_names(root: Path, specs: Sequence[Path]) -> dict[Path, str]:
    """No spec gets a folder that holds the outputs of another, unless that one has gone."""
    stems = {spec.stem.strip(". ").casefold() for spec in specs}
    names = {each.name for each in Outputs.all_under(root)} | set(output_names(specs, {}).values())
    owners = {}
    for name in (name for name in names if any(stem in name.casefold() for stem in stems)):
        found = (Outputs(root, name, each).spec() for each in FILE_SETS)
        if owner := next((spec for spec in found if spec and os.path.isfile(spec)), None):  # noqa: PTH113
            owners[name] = owner
    return output_names(specs, owners)


def _stamp(path: Path) -> list[int]:
    with path.open("rb") as file:
        status = os.fstat(file.fileno())
        if path.suffix == ".npz":
            file.seek(max(0, status.st_size - _ARCHIVE_DIRECTORY_BYTES))
        return [status.st_size, status.st_mtime_ns, zlib.crc32(file.read())]


def _has_stamp(path: Path, stamp: list[int] | None) -> bool:
    """A copy has another time, but the same checksum."""
    status = path.stat()
    return (
        stamp is not None
        and stamp[0] == status.st_size
        and (stamp[1] == status.st_mtime_ns or stamp[2:] == _stamp(path)[2:])
    )

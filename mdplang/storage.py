"""Files that users keep: written whole or not at all, marked with a format version, and read without pickle."""

import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from mdplang.diagnostics import fault

PathLike = str | os.PathLike[str]

RESULT_FORMAT_VERSION = 1  # of result.json


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only once it is complete."""
    target = Path(path)
    draft = target.parent / f".{target.name}.{uuid.uuid4().hex[:8]}.part"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        hint = "check that the folder can be written to and that the disk has room"
        raise fault(f"cannot write {target}: {error.strerror}", hint=hint) from error


def write_text(path: PathLike, text: str) -> None:
    with replacing(path) as file:
        file.write(text.encode("utf-8", "replace"))


def spreadsheet_text(text: str) -> str:
    """A spreadsheet runs text that looks like a formula, unless an apostrophe leads it."""
    return f"'{text}" if text.startswith(tuple("\t\r\n")) or text.lstrip().startswith(tuple("=+-@")) else text


def write_archive(path: PathLike, kind: str, version: int, facts: Mapping[str, Any], arrays: Mapping[str, Any]) -> None:
    """An `.npz` of plain arrays, with `facts` as JSON in its `header` entry."""
    import numpy as np

    header = json.dumps({"format": f"mdplang {kind}", "format_version": version, **facts}, allow_nan=False)
    with replacing(path) as file:
        np.savez(file, header=np.array(header), **arrays)


@contextmanager
def reading_archive(path: PathLike, kind: str, version: int) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    """The facts and arrays of an archive. An entry that the block misses or cannot use counts as damage."""
    import numpy as np

    hint = f"use a {kind} file written by mdplang, or write this one again"
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
            facts = json.loads(str(archive["header"]))
            if facts["format"] != f"mdplang {kind}":
                raise fault(f"{path} is an {facts['format']} file, not a {kind} file", hint=hint)
            if facts["format_version"] > version:
                message = f"{path} has format version {facts['format_version']}; this release reads up to {version}"
                raise fault(message, hint="upgrade mdplang")
            arrays = {name: archive[name] for name in archive.files if name != "header"}
        yield facts, arrays
    except OSError as error:
        raise fault(f"cannot read {path}: {error.strerror or error}", hint="check the path") from error
    except (zipfile.BadZipFile, zlib.error, EOFError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise fault(f"{path} is damaged, or is not an mdplang {kind} file", hint=hint) from error

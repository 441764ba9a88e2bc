"""Files that users keep: written whole or not at all, never over one of their own, and read without pickle."""

import json
import os
import re
import stat
import uuid
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import IO, Any

from mdplang.diagnostics import fault

PathLike = str | os.PathLike[str]

RESULT_FORMAT_VERSION = 1  # of result.json

# How each kind of file that mdplang writes begins. One that has been cut short is still known by it.
_SIGNATURES = {
    **{
        kind: rb"(?s)PK.{28}header\.npy.{,400}" + re.escape(f'{{"format": "mdplang {name}'.encode("utf-32-le"))
        for kind, name in (("policy", "policy"), ("archive", ""))
    },
    "result": rb'\{\s+"format_version": \d+,\s+"spec": ',
    "page": rb'(?s)<!doctype html>.{,600}<meta name="generator" content="mdplang">',
    "junit": rb'<\?xml [^>]*>\s*<testsuites name="mdplang"',
    "gif": rb"(?s)GIF89a.{,900}!\xfe\x07mdplang",
    "drn": rb"(//.*\n)*// State \d+ starts with probability ",
    "dot": rb"digraph mdp \{\n  rankdir=LR\n  node \[shape=box\]",
    "csv": rb"(.*,)?action_*,(value|optimal_value|value_without_requirements)_*\r\n",
    "sweep": rb".*,status,states,value,lower,upper,(.*,)?error\r\n",
}
_KEPT_FROM_OTHER_KINDS: dict[str | None, str] = {"policy": "policy", "csv": "table"}  # a user's table may begin alike
_SIGNATURE_BYTES = 1 << 18
_USER = os.geteuid() if hasattr(os, "geteuid") else None  # Windows keeps a user's folder private by itself


def kind_of(path: PathLike) -> str | None:
    """Which of mdplang's files this is, if any."""
    if not Path(path).is_file():  # a pipe must not be opened
        return None
    with Path(path).open("rb") as file:
        head = file.read(_SIGNATURE_BYTES)
    return next((kind for kind, signature in _SIGNATURES.items() if re.match(signature, head)), None)


def is_vacant(path: Path) -> bool:
    """Whether nothing would be lost by writing here. Programs make an empty file to reserve its name."""
    return not path.exists() or (path.is_file() and not path.stat().st_size)


def verify_replaceable(path: PathLike) -> None:
    target = Path(path)
    if target.suffix.lower() == ".mdp":
        raise fault(f"{target} is named like a spec, so it is left alone", hint="give the output a name of its own")
    if not is_vacant(target) and not kind_of(target):
        raise fault(f"{target} exists, and mdplang did not write it", hint="choose another name, or move that away")


@contextmanager
def replacing(path: PathLike) -> Iterator[IO[bytes]]:
    """`overwriting`, unless the file is one of the user's own."""
    with overwriting(path) as file:
        verify_replaceable(path)
        yield file
        file.close()
        if (kind := kind_of(path)) in _KEPT_FROM_OTHER_KINDS and kind != kind_of(file.name):
            held = _KEPT_FROM_OTHER_KINDS[kind]
            raise fault(f"{path} holds a {held}, which only another {held} replaces", hint="choose another name")


@contextmanager
def overwriting(path: PathLike, permissions: int = 0o666) -> Iterator[IO[bytes]]:
    """A new file that takes the place of `path` only once it is complete. A link stays a link."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".mdplang.{uuid.uuid4().hex[:12]}.part"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, permissions)) as file:
                yield file
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        hint = "check that the folder can be written to and that the disk has room"
        raise fault(f"cannot write {path}: {error.strerror}", hint=hint) from error


def set_aside(path: Path, why: str) -> Path:
    """Give a file that is in the way, but may hold the user's work, a name such as `NAME-why-1.csv`."""
    names = (path.with_stem(f"{path.stem}-{why}-{number}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))


def write_text(path: PathLike, text: str, *, overwrite: bool = False) -> None:
    with (overwriting if overwrite else replacing)(path) as file:
        file.write(text.encode("utf-8", "replace"))


def private_cache(variable: str = "") -> Path | None:
    """A folder for files that run code when they are loaded, if there is one that no other user can write to.

    It is in the user's cache folder, or in the one that this environment variable names.
    """
    from platformdirs import user_cache_path

    try:
        root = Path(os.environ.get(variable) or user_cache_path("mdplang", appauthor=False))
        folder = root / f"mdplang-code-{_USER or 0}"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        return folder if is_private(folder) else None
    except (OSError, RuntimeError):
        return None


def is_private(path: Path) -> bool:
    status = path.lstat()
    return _USER is None or (status.st_uid == _USER and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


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

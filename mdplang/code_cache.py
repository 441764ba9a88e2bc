"""Machine code, kept in the user's cache folder.

Numba's own cache needs a source file and trusts what it reads, and damaged machine code crashes rather than raises.
Here each function is one file, named by all that it depends on, sealed with a checksum and written atomically.
Loading a file runs its code, so only those that no other user can write are read.
"""

import inspect
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np
from platformdirs import user_cache_path

from mdplang.diagnostics import SpecError
from mdplang.storage import overwriting

_MOST_KEPT = 2_000
_SEAL_LENGTH = sha256().digest_size
_DIGEST_LENGTH = 24
_ANY_FILE = "-".join(["[0-9a-f]" * _DIGEST_LENGTH] * 2) + ".bin"
_USER = os.geteuid() if hasattr(os, "geteuid") else None  # Windows keeps a user's folder private by itself


class CodeCache:
    """The code of one function, for each of its signatures. Where nothing can be written, nothing is kept."""

    def __init__(self, key: str) -> None:
        """The key must hold the function's `version_of`."""
        self._name = _short_digest(key)
        root = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("mdplang", appauthor=False))
        self._folder = root / f"mdplang-code-{_USER or 0}"

    def holds_any(self) -> bool:
        return any(self._folder.glob(f"{self._name}-*.bin"))

    def read(self, signature: str) -> bytes | None:
        path = self._path(signature)
        try:
            if not (_is_private(self._folder.lstat()) and _is_private(path.lstat())):
                return None
            with path.open("rb") as file:
                stored = file.read() if _is_private(os.fstat(file.fileno())) else b""  # it may have been swapped
        except OSError:
            return None
        seal, payload = stored[:_SEAL_LENGTH], stored[_SEAL_LENGTH:]
        return payload if seal == _seal(path, payload) else None

    def write(self, signature: str, payload: bytes) -> None:
        path = self._path(signature)
        with suppress(SpecError, OSError):
            self._folder.mkdir(0o700, parents=True, exist_ok=True)
            if not _is_private(self._folder.lstat()):
                return
            with overwriting(path, 0o600) as file:
                file.write(_seal(path, payload) + payload)
            files = list(self._folder.glob(_ANY_FILE))
            if len(files) > _MOST_KEPT:
                for oldest in sorted(files, key=lambda each: each.stat().st_mtime)[: _MOST_KEPT // 4]:
                    oldest.unlink()

    def _path(self, signature: str) -> Path:
        return self._folder / f"{self._name}-{_short_digest(signature)}.bin"


def _is_private(status: os.stat_result) -> bool:
    return _USER is None or (status.st_uid == _USER and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH))


def _seal(path: Path, payload: bytes) -> bytes:
    return sha256(path.name.encode() + payload).digest()


@cache
def version_of(*roots: Any) -> str:
    """Changes with all that Numba freezes into these functions: their files, callees, constants and classes."""
    functions, parts = list(roots), []
    for function in functions:
        parts.append(f"{function.__module__}.{function.__qualname__} {_file_digest(function.__code__.co_filename)}")
        names = list(_names_in(function.__code__))
        read = [function.__globals__.get(name) for name in names]
        attributes = [vars(each).get(name) for each in read if inspect.ismodule(each) for name in names]
        parts += map(describe, read + attributes)
        kernels = [each.interpreted for each in read + attributes if hasattr(type(each), "compiled")]
        functions += [
            each for each in dict.fromkeys(kernels + list(filter(inspect.isfunction, read))) if each not in functions
        ]
    return _short_digest(repr(parts))


def describe(value: Any) -> str:
    """The same in every process. Empty for whatever is not a constant or the class of a named tuple."""
    if isinstance(value, type) and hasattr(value, "_fields"):
        return f"{value.__module__}.{value.__qualname__} {value._fields} {vars(value).get('_field_defaults')}"
    if isinstance(value, tuple):
        return f"{describe(type(value))} {list(map(describe, value))}"
    if isinstance(value, np.ndarray | np.generic):
        return f"{value.dtype} {value.tolist()}"
    return repr(value) if isinstance(value, int | float | str | np.dtype) else ""


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for inner in filter(inspect.iscode, code.co_consts):
        yield from _names_in(inner)


@cache
def _file_digest(file: str) -> str:
    return sha256(Path(file).read_bytes()).hexdigest()


def _short_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]

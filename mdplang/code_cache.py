"""Machine code, kept in the user's cache folder.

Numba's own cache needs a source file and trusts what it reads, and damaged machine code crashes rather than raises.
Here each function is one file, named by all that it depends on, sealed with a checksum and written atomically.
Loading a file runs its code, so only those that no other user can write are read.
"""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import CodeType
from typing import Any

import numpy as np

from mdplang.diagnostics import SpecError
from mdplang.storage import is_private, overwriting, private_cache

_MOST_KEPT = 2_000
_SEAL_LENGTH = sha256().digest_size
_DIGEST_LENGTH = 24
_ANY_FILE = "-".join(["[0-9a-f]" * _DIGEST_LENGTH] * 2) + ".bin"


class CodeCache:
    """The code of one function, for each of its signatures. Where nothing can be written, nothing is kept."""

    def __init__(self, key: str) -> None:
        """The key must hold the function's `version_of`."""
        self._name = _short_digest(key)
        self._folder = private_cache("NUMBA_CACHE_DIR")

    def holds_any(self) -> bool:
        return self._folder is not None and any(self._folder.glob(f"{self._name}-*.bin"))

    def read(self, signature: str) -> bytes | None:
        if self._folder is None:
            return None
        path = self._folder / self._file(signature)
        try:
            stored = path.read_bytes() if is_private(path) else b""
        except OSError:
            return None
        seal, payload = stored[:_SEAL_LENGTH], stored[_SEAL_LENGTH:]
        return payload if seal == _seal(path, payload) else None

    def write(self, signature: str, payload: bytes) -> None:
        if self._folder is None:
            return
        path = self._folder / self._file(signature)
        with suppress(SpecError, OSError):
            with overwriting(path, 0o600) as file:
                file.write(_seal(path, payload) + payload)
            files = list(self._folder.glob(_ANY_FILE))
            if len(files) > _MOST_KEPT:
                for oldest in sorted(files, key=lambda each: each.stat().st_mtime)[: _MOST_KEPT // 4]:
                    oldest.unlink()

    def _file(self, signature: str) -> str:
        return f"{self._name}-{_short_digest(signature)}.bin"


def _seal(path: Path, payload: bytes) -> bytes:
    return sha256(path.name.encode() + payload).digest()


@cache
def version_of(*roots: Any) -> str:
    """Changes with all that Numba freezes into these functions: their files, callees, constants and classes."""
    functions, parts = list(roots), []
    for function in functions:
        parts.append(f"{function.__module__}.{function.__qualname__} {file_digest(function.__code__.co_filename)}")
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
def file_digest(file: str) -> str:
    return sha256(Path(file).read_bytes()).hexdigest()


def _short_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:_DIGEST_LENGTH]

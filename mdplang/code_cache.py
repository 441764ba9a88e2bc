"""Machine code, kept in the user's cache folder.

Numba's own cache needs a source file and trusts what it reads, and damaged machine code crashes rather than raises.
Here each function is one file, named by all that it depends on, sealed with a checksum and written atomically.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from platformdirs import user_cache_path

from mdplang.diagnostics import SpecError
from mdplang.storage import replacing

_MOST_KEPT = 2_000
_SEAL_LENGTH = sha256().digest_size


class CodeCache:
    """The code of one function, for each of its signatures. Where nothing can be written, nothing is kept."""

    def __init__(self, key: str) -> None:
        """The key must change whenever the function, or any that it calls, does."""
        self._name = _short_digest(key)
        self._folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("mdplang", appauthor=False)) / "code"

    def holds_any(self) -> bool:
        return any(self._folder.glob(f"{self._name}-*.bin"))

    def read(self, signature: str) -> bytes | None:
        try:
            stored = self._path(signature).read_bytes()
        except OSError:
            return None
        seal, payload = stored[:_SEAL_LENGTH], stored[_SEAL_LENGTH:]
        return payload if seal == sha256(payload).digest() else None

    def write(self, signature: str, payload: bytes) -> None:
        with suppress(SpecError, OSError):
            with replacing(self._path(signature)) as file:
                file.write(sha256(payload).digest() + payload)
            files = list(self._folder.glob("*.bin"))
            if len(files) > _MOST_KEPT:
                for oldest in sorted(files, key=lambda each: each.stat().st_mtime)[: _MOST_KEPT // 4]:
                    oldest.unlink()

    def _path(self, signature: str) -> Path:
        return self._folder / f"{self._name}-{_short_digest(signature)}.bin"


def _short_digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()[:24]

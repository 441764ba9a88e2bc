"""How a spec is to be read and solved: one value that can go to another process, or into a record of what was done."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mdplang.limits import Limit

if TYPE_CHECKING:
    from mdplang.api import Model, Solution
    from mdplang.language.ir import Program

Digests = dict[str, str]  # of each file's contents, by its path

_PACKAGE = Path(__file__).parents[1]
_SOURCE_SUFFIXES = (".py", ".html", ".css", ".js")


@dataclass(frozen=True)
class Settings:
    params: Mapping[str, Any] = field(default_factory=dict)
    tolerance: float = 1e-6
    refine: bool = True
    deterministic: bool = False
    engine: str = "auto"
    method: str | None = None  # of `plan`
    explain: bool | None = False  # None gives explanations as much work as the solve took
    limits: Mapping[str, int] = field(default_factory=dict)  # those that were moved

    def with_params(self, params: Mapping[str, Any]) -> Settings:
        return replace(self, params={**self.params, **params})

    def read(self, spec: Path, files: Mapping[str, bytes] | None = None) -> Program:
        from mdplang.language import read_program

        return read_program(spec, self.params, files=files)

    def solve(self, model: Model) -> Solution:
        if self.method:
            return model.plan(self.method, self.tolerance)
        return model.solve(
            self.tolerance,
            explain=self.explain,
            refine=self.refine,
            deterministic=self.deterministic,
            engine=self.engine,
        )

    def key(self, *others: object) -> str:
        """Equal only where the same files would give the same results."""
        in_order = replace(self, params=dict(sorted(self.params.items())))
        return _digest(repr((in_order, others, _release())).encode())


def moved_limits(max_states: int | None) -> dict[str, int]:
    """By the command line and the environment, neither of which a worker on another machine can see."""
    prefix = Limit("", 0, "").variable
    names = sorted(name.removeprefix(prefix).lower() for name in os.environ if name.startswith(prefix))
    return {name: Limit(name, 0, "").value for name in names} | ({"states": max_states} if max_states else {})


def model_of(program: Program, spec: Path) -> Model:
    from mdplang.api import Model

    return Model(program, spec=str(spec))


def digests_of(program: Program) -> Digests:
    return {path: _digest(contents) for path, contents in program.inputs.items()}


def digest_on_disk(path: str) -> str | None:
    if not os.path.isfile(path):  # noqa: PTH113 (never raises; and a pipe must not be opened)
        return None
    try:
        with Path(path).open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()


@cache
def _release() -> str:
    """Our own source, version number included. Two installs from git may differ and still share that number."""
    found = (Path(folder, name) for folder, _, names in os.walk(_PACKAGE) for name in names)
    return _digest(b"".join(path.read_bytes() for path in sorted(found) if path.suffix in _SOURCE_SUFFIXES))

"""The same source and the same loops, compiled by Numba.

A model's pieces are compiled on their own and called through their addresses, so the loops are compiled once for
all models. Importing this module imports Numba.
"""

import hashlib
import inspect
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core.ccallback import CFunc

from mdplang import progress
from mdplang.code_cache import SealedCache
from mdplang.dynamics import memory
from mdplang.dynamics.generate import Code
from mdplang.dynamics.run import distributions, lowering, machine, numbers, sampling, walk
from mdplang.dynamics.run.lowering import bare, bits, call_address, inline
from mdplang.dynamics.run.machine import Machine, load
from mdplang.kernels import announce_compilation

# Nothing here allocates, so reference counts would only cost time.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
_MODULES = (memory, numbers, machine, distributions, walk, sampling)
_PIECE = (types.int64, types.CPointer(types.int64), types.CPointer(types.float64), types.CPointer(types.uint8))
_VERSION = hashlib.sha256(
    b"".join(Path(inspect.getfile(each)).read_bytes() for each in (*_MODULES, lowering))
).hexdigest()[:12]


def load_native(code: Code) -> Machine:
    pieces = _compile_pieces(code.source, max(code.piece_of_segment) + 1)
    plain = load(code)
    return plain._replace(
        pieces=np.array([pieces[piece].address for piece in code.piece_of_segment], np.int64),
        ints=code.ints.copy(),
        reals=np.array(plain.reals, np.float64),
        maps=code.maps,
        guards=np.array(plain.guards, np.int64),
        watches=np.array(plain.watches, np.int64),
        sites=np.array(plain.sites, np.int64),
    )


@cache
def compiled(loop: Any) -> Any:
    def entry(*arguments: Any) -> int:
        return loop(*bare(arguments))

    entry.__qualname__ = f"enter_{loop.__name__}"
    dispatcher = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(entry)
    dispatcher._cache = SealedCache(f"{_VERSION} {loop.__name__}")
    return announce_compilation(dispatcher)


def bound(loop: Any, *arguments: Any) -> Callable[[tuple[Any, ...]], int]:
    """`compiled`, for a tuple of arguments with the types of these: looking at types takes longer than a step."""
    return compiled(loop).compile((types.StarArgTuple(list(map(numba.typeof, arguments))),))


@cache  # which also keeps the machine code alive
def _compile_pieces(source: str, count: int) -> list[Any]:
    names: dict[str, Any] = {**numbers.CALLABLE, "__name__": numbers.__name__}
    exec(compile(source, "<step>", "exec"), names)
    key, pieces = hashlib.sha256(f"{_VERSION} {source}".encode()).hexdigest()[:32], []
    with progress.task("Compiling the step", count) as update:
        for number in range(count):
            function = names[f"piece_{number}"]
            function.__qualname__ += f"_{key}"  # its symbol must differ from those of other models
            piece = CFunc(function, (_PIECE, types.int64), {}, _OPTIONS)
            piece._cache = SealedCache(function.__qualname__)
            piece.compile()
            pieces.append(piece)
            update(number + 1)
    return pieces


def _teach_numba() -> None:
    stand_ins: dict[Any, Any] = {
        machine.call: lambda piece, at, ints, reals, maps: call_address(piece, at, ints, reals, maps),
        walk.fingerprint: lambda number: bits(number + 0.0),  # the sum makes one zero of the two
    }
    for module in _MODULES:
        for function in vars(module).values():
            if inspect.isfunction(function) and function.__module__ == module.__name__:
                inline(function, stand_ins.get(function, function))


_teach_numba()

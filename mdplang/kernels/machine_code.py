"""Runs kept machine code without Numba, whose import and start take half a second and 100 MB.

A routine has one argument: the address of its real arguments, laid out as 64-bit words, which it overwrites with its
results. An array is its address, its shape and its strides.
"""

import ctypes
import os
import pickle
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

import numpy as np

from mdplang.code_cache import CodeCache, describe, file_digest

DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")
BY_ADDRESS = "by address"  # as a stand-in: the function calls its first argument, one of `lowering.py`, with the others

_ROUTINE = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_void_p)  # a call releases the GIL
# What Numba's code would call to report an exception. No kernel can raise one.
_REPORTING = ("numba_gil_ensure", "numba_gil_release", "numba_unpickle", "numba_do_raise")
_ABORT = ctypes.CFUNCTYPE(None)(os.abort)
_SPARE_WORDS = 16  # for the results
_lock, _numbers = RLock(), count()


class Made(NamedTuple):
    """What Numba has compiled."""

    code: bytes | None  # an object file
    symbol: str
    results: str  # their `struct` format, in brackets if they are a tuple
    callback: Any = None  # which has an `address` in this process


class Loaded(NamedTuple):
    address: int
    results: str
    owner: Any  # of the code


def cache_for(key: str) -> CodeCache:
    return CodeCache(f"{key} {_toolchain()}")


def load(kept: CodeCache, signature: str, make: Callable[[], Made]) -> Loaded:
    """From the cache, or else as Numba makes it now."""
    with _lock:
        with suppress(Exception):
            return _link(Made(*pickle.loads(kept.read(f"{signature} {_processor()}") or b"")))
        made = make()
        with suppress(Exception):  # it may need a function of Numba's own
            loaded = _link(made)
            kept.write(f"{signature} {_processor()}", pickle.dumps(tuple(made[:3])))
            return loaded
        return Loaded(made.callback.address, made.results, made.callback)


class Routine:
    """One function, for each kind of arguments that it meets."""

    def __init__(self, key: str, make: Callable[[tuple[Any, ...]], Made], otherwise: Callable[[], Any]) -> None:
        """`otherwise` gives a function to call if `make` fails, as it does for one that allocates arrays."""
        self.kept, self._make, self._otherwise = cache_for(key), make, otherwise
        self._calls: dict[tuple[Any, ...], Callable[[list[Any], tuple[Any, ...]], Any]] = {}

    def __call__(self, *arguments: Any) -> Any:
        return self.partial(*arguments)()

    def partial(self, *arguments: Any) -> Callable[[], Any]:
        """Laying the arguments out takes most of a short call's time. No array may be resized afterwards."""
        kinds: list[Any] = []
        words: list[Any] = []
        _lay_out(arguments, kinds, words)
        if (call := self._calls.get(key := tuple(kinds))) is None:
            call = self._calls[key] = self._bind(key, words, arguments)
        return partial(call, words, arguments)

    def _bind(self, kinds: tuple[Any, ...], words: list[Any], arguments: tuple[Any, ...]) -> Any:
        signature, loaded = repr([(each, describe(each)) for each in kinds]), None
        if self.kept.read(f"{signature} needs Numba") is None:
            try:
                loaded = load(self.kept, signature, lambda: self._make(arguments))
            except (MemoryError, OSError):
                pass  # which may not happen next time
            except Exception:
                self.kept.write(f"{signature} needs Numba", b"")
        if loaded is None:
            otherwise = self._otherwise()
            return lambda _, given: otherwise(*given)
        layout = struct.Struct("".join("d" if isinstance(each, float) else "q" for each in words))
        results, run = struct.Struct(loaded.results.strip("()")), _ROUTINE(loaded.address)
        memory = ctypes.c_int64 * (len(words) + _SPARE_WORDS)

        def call(given: list[Any], _: Any) -> Any:
            layout.pack_into(cells := memory(), 0, *given)
            run(cells)
            found = results.unpack_from(cells)
            return found if loaded.results.startswith("(") else found[0] if found else None

        return call


def _lay_out(values: tuple[Any, ...], kinds: list[Any], words: list[Any]) -> None:
    kinds += type(values), len(values)
    for value in values:
        if isinstance(value, np.ndarray):
            flags = value.flags
            kinds += value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable, flags.aligned
            words += value.ctypes.data, *value.shape, *value.strides
        elif isinstance(value, tuple):
            _lay_out(value, kinds, words)
        else:
            kinds.append(type(value))
            words.append(float(value) if isinstance(value, (float, np.floating)) else int(value))


def _link(made: Made) -> Loaded:
    """It raises an error if the code calls anything that this process lacks."""
    import llvmlite.binding as llvm

    builder = llvm.JITLibraryBuilder().add_object_img(made.code).add_current_process().export_symbol(made.symbol)
    for name in _REPORTING:
        builder.import_symbol(name, ctypes.cast(_ABORT, ctypes.c_void_p).value)
    library = builder.link(_linker(), f"routine {next(_numbers)}")
    return Loaded(library[made.symbol], made.results, library)


@cache
def _linker() -> Any:
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler(suppress_errors=True)


@cache
def _toolchain() -> str:
    """It changes with Python, Numba, LLVM, their settings, and the code here."""
    origins = (Path(str(spec.origin)) for spec in map(find_spec, ("numba", "llvmlite")) if spec)
    versions = [file_digest(str(each.with_name("_version.py"))) for each in origins]
    settings = sorted(each for each in os.environ.items() if each[0].startswith("NUMBA_") and "CACHE" not in each[0])
    own = [file_digest(str(each)) for each in sorted(Path(__file__).parent.glob("*.py"))]
    return f"{sys.version} {versions} {settings} {own}"


@cache
def _processor() -> str:
    import llvmlite.binding as llvm

    with suppress(RuntimeError):  # not every system tells its features
        return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()} {llvm.get_host_cpu_features().flatten()}"
    return f"{llvm.get_process_triple()} {llvm.get_host_cpu_name()}"

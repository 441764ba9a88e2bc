"""Every use of Numba's private interfaces: a safer cache, cheap inlining and bare arrays. `jit.py` can do without."""

import operator
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import llvmlite
import numba
from numba import types
from numba.core import cgutils, compiler
from numba.core.caching import NullCache
from numba.core.ccallback import CFunc
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.serialize import dumps
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model

from mdplang import progress
from mdplang.code_cache import CodeCache, describe

_SOURCE = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
_VERSION = f"{sys.version} {numba.__version__} {llvmlite.__version__} {sha256(_SOURCE).hexdigest()}"


class _Cache(NullCache):
    """Takes the place of a Numba function's own. Code that cannot be saved or loaded is compiled again."""

    def __init__(self, key: str) -> None:
        self.files = CodeCache(f"{key} {_VERSION}")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            target_context.refresh()
            if payload := self.files.read(_name(sig, target_context.codegen())):
                return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))
        return None

    def save_overload(self, sig: Any, cres: Any) -> None:
        with suppress(Exception):
            self.files.write(_name(sig, cres.codegen), dumps(cres._reduce()))


def _name(sig: Any, codegen: Any) -> str:
    return f"{sig} {_classes(sig)} {codegen.magic_tuple()}"


def _classes(kind: Any) -> list[Any]:
    """Numba's name for a named tuple leaves out its module and its fields."""
    if not isinstance(kind, tuple | types.BaseTuple):
        return []
    return [describe(getattr(kind, "instance_class", None)), *map(_classes, kind)]


def cached(function: Any, key: str, options: dict[str, Any]) -> Any:
    """`njit`, which reports to `progress` whenever it does not find the code in the cache."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, **options)(function)
    compile_now = dispatcher._compiler.compile

    def compile_and_report(*args: Any) -> Any:
        with progress.task(progress.COMPILING):
            return compile_now(*args)

    dispatcher._cache, dispatcher._compiler.compile = _Cache(key), compile_and_report
    return dispatcher


def is_cached(dispatcher: Any) -> bool:
    return dispatcher._cache.files.holds_any()


def compile_loop(loop: Any, arguments: tuple[Any, ...], key: str) -> Callable[[Any], int]:
    return _entry(loop, key).compile((types.StarArgTuple(list(map(numba.typeof, arguments))),))


@cache
def _entry(loop: Any, key: str) -> Any:
    def entry(*arguments: Any) -> int:
        return loop(*bare(arguments))

    entry.__qualname__ = f"enter_{loop.__name__}"
    # Nothing here allocates, so reference counts would only cost time.
    return cached(entry, key, {"nogil": True, "error_model": "numpy", "_nrt": False})


def compile_callback(function: Any, argument_types: tuple[Any, ...], key: str) -> Any:
    callback = CFunc(function, (argument_types, types.int64), {}, {"error_model": "numpy", "_nrt": False})
    callback._cache = _Cache(key)
    callback.compile()
    return callback


@cache
def inline(function: Any, body: Any) -> None:
    """Let compiled code call `function`, which then runs `body`.

    Numba would optimise each helper and make machine code of it, again at every level of calls. These are only linked,
    so that LLVM works once, on the whole loop.
    """

    @infer_global(function)
    class Typing(AbstractTemplate):
        def generic(self, args: Any, keywords: Any) -> Any:
            return _translate(body, tuple(map(types.unliteral, args))).signature

    @lower_builtin(function, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, called: Any, values: Any) -> Any:
        helper = _translate(body, called.args)
        context.add_linking_libs([helper.library])
        return context.call_internal(builder, helper.fndesc, called, values)


class _LinkedOnly(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@cache
def _translate(body: Any, argument_types: tuple[Any, ...]) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = flags.no_rewrites = True
    flags.error_model, flags.nrt = "numpy", False
    library = _LinkedOnly(context.codegen(), body.__name__)
    return compiler.compile_extra(cpu_target.typing_context, context, body, argument_types, None, flags, {}, library)


class Bare(types.Type):
    """A flat array as only an address and a length, with no negative indices.

    Numba's own arrays take seven words each, and test the sign of every index.
    """

    def __init__(self, dtype: Any) -> None:
        self.dtype = dtype
        super().__init__(f"Bare({dtype})")


@register_model(Bare)
class _Layout(models.StructModel):
    def __init__(self, manager: Any, kind: Bare) -> None:
        super().__init__(manager, kind, [("data", types.CPointer(kind.dtype)), ("length", types.int64)])


@infer_global(len)
@infer_global(operator.getitem)
@infer_global(operator.setitem)
class _Typing(AbstractTemplate):
    def generic(self, args: Any, keywords: Any) -> Any:
        if not isinstance(cells := args[0], Bare):
            return None
        if len(args) == 3:
            return signature(types.none, cells, types.int64, cells.dtype)
        return signature(cells.dtype, cells, types.int64) if len(args) == 2 else signature(types.int64, cells)


def _address(builder: Any, values: Any) -> Any:
    return builder.gep(builder.extract_value(values[0], 0), [values[1]], inbounds=True)


@lower_builtin(len, Bare)
def _length(context: Any, builder: Any, called: Any, values: Any) -> Any:
    return builder.extract_value(values[0], 1)


@lower_builtin(operator.getitem, Bare, types.int64)
def _get(context: Any, builder: Any, called: Any, values: Any) -> Any:
    return builder.load(_address(builder, values))


@lower_builtin(operator.setitem, Bare, types.int64, types.Any)
def _set(context: Any, builder: Any, called: Any, values: Any) -> None:
    builder.store(values[2], _address(builder, values))


def _bare_type(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(list(map(_bare_type, kind)), getattr(kind, "instance_class", None))
    return Bare(kind.dtype) if isinstance(kind, types.Array) else kind


@intrinsic
def bare(typing_context: Any, arguments: Any) -> Any:
    """The same tuple, with every array in it made bare."""

    def strip(context: Any, builder: Any, kind: Any, value: Any) -> Any:
        if isinstance(kind, types.BaseTuple):
            parts = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
            return context.make_tuple(builder, _bare_type(kind), [strip(context, builder, *part) for part in parts])
        if not isinstance(kind, types.Array):
            return value
        array = context.make_array(kind)(context, builder, value)
        return cgutils.pack_struct(builder, [array.data, array.nitems])

    return _bare_type(arguments)(arguments), lambda context, builder, _, values: strip(
        context, builder, arguments, values[0]
    )

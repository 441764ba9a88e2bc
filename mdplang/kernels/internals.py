"""Every use of Numba's private interfaces: code to keep, cheap inlining and bare arrays. `jit.py` can do without."""

import operator
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from itertools import count
from typing import Any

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
from numba.np.arrayobj import populate_array

from mdplang import progress
from mdplang.code_cache import describe
from mdplang.kernels.machine_code import Made, cache_for


class _Cache(NullCache):
    """Takes the place of a Numba function's own. Code that cannot be saved or loaded is compiled again."""

    def __init__(self, key: str) -> None:
        self.files = cache_for(key)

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


def compile_loop(loop: Any, arguments: tuple[Any, ...], key: str) -> Callable[[Any], int]:
    return _entry(loop, key).compile((types.StarArgTuple(list(map(numba.typeof, arguments))),))


@cache
def _entry(loop: Any, key: str) -> Any:
    def entry(*arguments: Any) -> int:
        return loop(*bare(arguments))

    entry.__qualname__ = f"enter_{loop.__name__}"
    # Nothing here allocates, so reference counts would only cost time.
    return cached(entry, key, {"nogil": True, "error_model": "numpy", "_nrt": False})


def make_callback(function: Any, argument_types: tuple[Any, ...]) -> Made:
    callback = CFunc(function, (argument_types, types.int64), {}, {"error_model": "numpy", "_nrt": False})
    callback.compile()
    return Made(callback._library._get_compiled_object(), callback.native_name, "", callback)


def make_routine(function: Any, arguments: tuple[Any, ...], is_bare: bool) -> Made:
    """See `machine_code.py` for the layout of its words."""
    kind, formats = types.Tuple(list(map(numba.typeof, arguments))), []

    @intrinsic
    def read(typing_context: Any, words: Any) -> Any:
        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            return _read(context, builder, kind, (builder.load(cgutils.gep(builder, values[0], at)) for at in count()))

        return kind(words), generate

    @intrinsic
    def write(typing_context: Any, words: Any, result: Any) -> Any:
        is_tuple = isinstance(result, types.BaseTuple)
        kinds = [types.unliteral(each) for each in (result if is_tuple else [result]) if each != types.none]
        letters = "".join(
            "d" if isinstance(each, types.Float) else "?7x" if each == types.boolean else "q" for each in kinds
        )
        formats.append(f"({letters})" if is_tuple else letters)

        def generate(context: Any, builder: Any, _: Any, values: Any) -> Any:
            parts = cgutils.unpack_tuple(builder, values[1]) if is_tuple else values[1:]
            for at, (own, part) in enumerate(zip(kinds, parts, strict=False)):
                wide = context.cast(builder, part, own, types.float64 if isinstance(own, types.Float) else types.int64)
                builder.store(builder.bitcast(wide, cgutils.intp_t), cgutils.gep(builder, values[0], at))
            return context.get_constant(types.int64, 1)

        return types.int64(words, result), generate

    def entry(words: Any) -> int:
        return write(words, function(*read(words)))

    def bare_entry(words: Any) -> int:
        return write(words, function(*bare(read(words))))

    return make_callback(bare_entry if is_bare else entry, (types.CPointer(types.int64),))._replace(results=formats[-1])


def _read(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_read(context, builder, each, words) for each in kind])
    if isinstance(kind, types.Float):
        return context.cast(
            builder, builder.bitcast(next(words), context.get_value_type(types.float64)), types.float64, kind
        )
    if not isinstance(kind, types.Array):
        return context.cast(builder, next(words), types.int64, kind)
    array, element = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
    data = builder.inttoptr(next(words), element.as_pointer())
    shape, strides = ([next(words) for _ in range(kind.ndim)] for _ in range(2))
    populate_array(array, data, shape, strides, context.get_abi_sizeof(element), None)
    return array._getvalue()


@cache
def inline(function: Any, body: Any) -> None:
    """Let compiled code call `function`, which then runs `body`.

    Numba would optimise each helper and make machine code of it, again at every level of calls. These are only linked,
    so that LLVM works once, on the whole loop.
    """

    class Typing(AbstractTemplate):
        key = function

        def generic(self, args: Any, keywords: Any) -> Any:
            return _translate(body, tuple(map(types.unliteral, args))).signature

    infer_global(function, types.Function(Typing))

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

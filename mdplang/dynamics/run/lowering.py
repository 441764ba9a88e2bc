"""What the loops need that Numba does not offer: cheap inlining, bare arrays, calls by address and a float's bits."""

import operator
from functools import cache
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, compiler
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import cpu_target
from numba.core.typing import signature
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import intrinsic, lower_builtin, models, register_model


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


@intrinsic
def call_address(typing_context: Any, address: Any, at: Any, ints: Any, reals: Any, maps: Any) -> Any:
    def generate(context: Any, builder: Any, called: Any, values: Any) -> Any:
        arguments = [values[1], *(builder.extract_value(cells, 0) for cells in values[2:])]
        function = ir.FunctionType(values[1].type, [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), arguments)

    return types.int64(types.int64, types.int64, ints, reals, maps), generate


@intrinsic
def bits(typing_context: Any, number: Any) -> Any:
    return types.int64(types.float64), lambda context, builder, _, values: builder.bitcast(values[0], ir.IntType(64))

"""Compiling with Numba, which importing this module imports.

The private interfaces in `internals.py` only save time. Whatever fails with them is done again with plain `njit`.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mdplang import progress
from mdplang.code_cache import version_of
from mdplang.kernels.machine_code import BY_ADDRESS, Made

internals: Any = None
with suppress(Exception):  # another release of Numba may lack them, or have changed them in any way
    from mdplang.kernels import internals

Functions = Mapping[Any, Any]  # a function, and the one that compiled code runs in its place

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}
_TYPES = {
    "i64": types.int64, "double": types.float64, "i64*": types.CPointer(types.int64),
    "double*": types.CPointer(types.float64),
}  # fmt: skip


def make_routine(function: Any, arguments: tuple[Any, ...], stand_ins: Functions | None) -> Made:
    """For `machine_code.Routine`. With `stand_ins` it is a loop, whose arrays are flat and have no negative indices."""
    _inline(function, stand_ins or {})
    with progress.task(progress.COMPILING):
        return internals.make_routine(function, arguments, stand_ins is not None)


def njit(function: Any, key: str, stand_ins: Functions) -> Any:
    """For a function that needs Numba as it runs."""
    with suppress(Exception):
        return internals.cached(_with_plain_callees(function, tuple(stand_ins.items())), key, _OPTIONS)
    return _plain(function, tuple(stand_ins.items()))


def _inline(root: Any, stand_ins: Functions) -> None:
    for function in call_graph(root):
        stand_in = stand_ins.get(function, function)
        internals.inline(function, call_address if stand_in is BY_ADDRESS else stand_in)


def callees(function: Any) -> dict[str, Any]:
    """The Python functions that it names."""
    found = {name: function.__globals__.get(name) for name in function.__code__.co_names}
    return {name: each for name, each in found.items() if inspect.isfunction(each)}


def call_graph(*roots: Any) -> list[Any]:
    found = list(roots)
    for function in found:
        found += [each for each in dict.fromkeys(callees(function).values()) if each not in found]
    return found


def compile_loop(loop: Any, arguments: tuple[Any, ...], stand_ins: Functions) -> Callable[[Any], int]:
    """A loop that allocates nothing, and all that it calls. The result takes a tuple with the types of `arguments`."""
    with suppress(Exception):
        _inline(loop, stand_ins)
        return internals.compile_loop(loop, arguments, version_of(loop, *filter(callable, stand_ins.values())))
    compiled = _plain(loop, tuple(stand_ins.items()))
    return lambda given: compiled(*given)


def make_callback(function: Any, takes: Sequence[str]) -> Made:
    """A function that C can call, which returns a whole number. `takes` has the types as LLVM names them."""
    argument_types = tuple(_TYPES[each] for each in takes)
    with suppress(Exception):
        for helper in call_graph(function)[1:]:
            internals.inline(helper, helper)
        return internals.make_callback(function, argument_types)
    compiler = numba.cfunc(types.int64(*argument_types), error_model="numpy")
    return Made(None, "", "", compiler(_with_plain_callees(function, ())))


@cache
def _plain(function: Any, stand_ins: tuple[tuple[Any, Any], ...]) -> Any:
    body = dict(stand_ins).get(function, function)
    return numba.njit(**_OPTIONS)(_with_plain_callees(call_address if body is BY_ADDRESS else body, stand_ins))


def _with_plain_callees(function: Any, stand_ins: tuple[tuple[Any, Any], ...]) -> Any:
    names = {name: _plain(each, stand_ins) for name, each in callees(function).items()}
    return FunctionType(function.__code__, function.__globals__ | names, function.__name__, function.__defaults__)


def call_address(address: Any, number: Any, first: Any, second: Any, third: Any) -> Any:
    return _call_address(address, number, first, second, third)


@intrinsic
def _call_address(typing_context: Any, address: Any, number: Any, first: Any, second: Any, third: Any) -> Any:
    """Call a function of `lowering.py` with a number and the addresses of three flat arrays."""

    def generate(context: Any, builder: Any, called: Any, values: Any) -> Any:
        arguments = [values[1]]
        for kind, cells in zip(called.args[2:], values[2:], strict=True):
            is_array = isinstance(kind, types.Array)
            arguments.append(
                context.make_array(kind)(context, builder, cells).data if is_array else builder.extract_value(cells, 0)
            )
        function = ir.FunctionType(values[1].type, [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], function.as_pointer()), arguments)

    return types.int64(types.int64, types.int64, first, second, third), generate

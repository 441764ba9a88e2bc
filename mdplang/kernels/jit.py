"""Compiling with Numba, which importing this module imports.

The private interfaces in `internals.py` only save time. Whatever fails with them is done again with plain `njit`.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cache
from types import FunctionType
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from mdplang.code_cache import version_of

internals: Any = None
with suppress(Exception):  # another release of Numba may lack them, or have changed them in any way
    from mdplang.kernels import internals

DISABLED = bool(numba.config.DISABLE_JIT)

Functions = Mapping[Any, Any]  # a function, and the one that compiled code runs in its place

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def njit(function: Any, names: Mapping[str, Any]) -> Any:
    """`function`, with these global names replaced."""
    twin = FunctionType(function.__code__, function.__globals__ | names, function.__name__, function.__defaults__)
    with suppress(Exception):
        return internals.cached(twin, version_of(function), _OPTIONS)
    return numba.njit(**_OPTIONS)(twin)


def is_cached(dispatcher: Any) -> bool:
    with suppress(Exception):
        return internals.is_cached(dispatcher)
    return False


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
        for function in call_graph(loop):
            internals.inline(function, stand_ins.get(function, function))
        return internals.compile_loop(loop, arguments, version_of(loop, *stand_ins.values()))
    plain = _plain(loop, tuple(stand_ins.items()))
    return lambda given: plain(*given)


def compile_callback(function: Any, argument_types: tuple[Any, ...], key: str) -> Any:
    """A function from these types to int64, which has an `address`."""
    with suppress(Exception):
        for helper in call_graph(function)[1:]:
            internals.inline(helper, helper)
        return internals.compile_callback(function, argument_types, key)
    return numba.cfunc(types.int64(*argument_types), error_model="numpy")(_with_plain_callees(function, ()))


@cache
def _plain(function: Any, stand_ins: tuple[tuple[Any, Any], ...]) -> Any:
    return numba.njit(**_OPTIONS)(_with_plain_callees(dict(stand_ins).get(function, function), stand_ins))


def _with_plain_callees(function: Any, stand_ins: tuple[tuple[Any, Any], ...]) -> Any:
    names = {name: _plain(each, stand_ins) for name, each in callees(function).items()}
    return FunctionType(function.__code__, function.__globals__ | names, function.__name__, function.__defaults__)


@intrinsic
def call_address(typing_context: Any, address: Any, number: Any, first: Any, second: Any, third: Any) -> Any:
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

"""`@kernel`: one loop, interpreted while its work is small and compiled by Numba once it is not.

Compiling takes longer than a small spec takes altogether, so it is put off until a kernel meets a large array or has
used up its allowance of interpreted time. Both ways must give the same result, so a kernel

- does arithmetic on arrays and scalars only, in float64 and without relying on integer wrap-around;
- does a bounded amount of work for each call, which also lets Ctrl-C through between calls.

One that allocates no array and returns only numbers is kept as code that runs without Numba (`machine_code.py`).
Compiled kernels release the GIL, so ordinary threads run them side by side.
"""

from collections.abc import Callable, Mapping
from functools import cached_property, partial, update_wrapper
from time import perf_counter
from types import FunctionType
from typing import Any, Generic, TypeVar

import numpy as np

from mdplang.code_cache import version_of
from mdplang.kernels.machine_code import DISABLED, Made, Routine

Result = TypeVar("Result")

LARGEST_INTERPRETED_ARRAY = 10_000
INTERPRETED_SECONDS = 0.08  # for each kernel, before it is worth compiling
SHARED_SECONDS = 0.03  # for all of them together, before it is worth loading those that an earlier run compiled


class Kernel(Generic[Result]):
    _shared_seconds_left = SHARED_SECONDS

    def __init__(self, function: Callable[..., Result]) -> None:
        update_wrapper(self, function)
        self.interpreted = function
        self._seconds_left = INTERPRETED_SECONDS

    def __call__(self, *args: Any) -> Result:
        if self._seconds_left <= 0 or self._is_due(args):
            self._seconds_left = Kernel._shared_seconds_left = 0
            return self.compiled(*args)
        began = perf_counter()
        result = self._interpret(*args)
        seconds = perf_counter() - began
        self._seconds_left -= seconds
        Kernel._shared_seconds_left -= seconds
        return result

    def partial(self, *args: Any) -> Callable[[], Result]:
        """For very many short calls with the same arguments. It is compiled at once."""
        return partial(self._interpret, *args) if DISABLED else self._routine.partial(*args)

    def _is_due(self, args: tuple[Any, ...]) -> bool:
        return _largest_array(args) > LARGEST_INTERPRETED_ARRAY or (Kernel._shared_seconds_left <= 0 and self._is_kept)

    def _interpret(self, *args: Any) -> Result:
        with np.errstate(all="ignore"):
            return self.interpreted(*args)

    @cached_property
    def _is_kept(self) -> bool:
        return not DISABLED and self._routine.kept.holds_any()

    @property
    def compiled(self) -> Callable[..., Result]:
        return self._interpret if DISABLED else self._routine

    @cached_property
    def _routine(self) -> Routine:
        return routine(self.plain, version_of(self.interpreted))

    @cached_property
    def plain(self) -> Callable[..., Result]:
        """The same function, which calls other kernels as ordinary functions too."""
        function: Any = self.interpreted
        read = {name: function.__globals__.get(name) for name in function.__code__.co_names}
        callees = {name: each.plain for name, each in read.items() if isinstance(each, Kernel) and each is not self}
        return FunctionType(function.__code__, function.__globals__ | callees, function.__name__, function.__defaults__)


def routine(function: Any, key: str, stand_ins: Mapping[Any, Any] | None = None) -> Routine:
    """With `stand_ins`, as for `jit.compile_loop`."""

    def make(arguments: tuple[Any, ...]) -> Made:
        from mdplang.kernels import jit

        return jit.make_routine(function, arguments, stand_ins)

    def otherwise() -> Any:
        from mdplang.kernels import jit

        return jit.njit(function, key, stand_ins or {})

    return Routine(key, make, otherwise)


def _largest_array(args: tuple[Any, ...]) -> int:
    sizes = (_largest_array(arg) if isinstance(arg, tuple) else getattr(arg, "size", 0) for arg in args)
    return max(sizes, default=0)


kernel = Kernel

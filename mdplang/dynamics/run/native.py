"""The same source and the same loops, compiled by Numba, which importing this module imports.

A model's pieces are compiled on their own and called through their addresses, so the loops are compiled once for
all models. A call whose arithmetic is left undecided is made again under CPython.
"""

import hashlib
import weakref
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import types

from mdplang import progress
from mdplang.code_cache import version_of
from mdplang.dynamics.functions import ON_FLOATS, ON_FRACTIONS
from mdplang.dynamics.generate import Code
from mdplang.dynamics.memory import PAID, RATIONAL_CELLS, UNDECIDED
from mdplang.dynamics.run import rationals, walk
from mdplang.dynamics.run.machine import Machine, call, load
from mdplang.kernels import jit
from mdplang.kernels.jit import call_address

_PIECE = (types.int64, types.CPointer(types.int64), types.CPointer(types.float64), types.CPointer(types.uint8))
_STAND_INS = {
    call: lambda piece, at, ints, reals, maps: call_address(piece, at, ints, reals, maps),
    walk.fingerprint: lambda number: np.float64(number + 0.0).view(np.int64),  # the sum makes one zero of the two
}

# By the identity of a compiled machine's reals, if its source has rational numbers.
_interpreted: dict[int, Machine] = {}


def load_native(code: Code) -> Machine:
    plain, ints = load(code), code.ints.copy()
    reals = np.array([0.0 if at in code.rationals else value for at, value in enumerate(plain.reals)], np.float64)
    for at, number in code.rationals.items():
        reals[at : at + RATIONAL_CELLS] = rationals.from_fraction(number)
    if jit.DISABLED or ", ints)" in code.source:
        _interpreted[id(reals)] = plain._replace(ints=ints.data)
        weakref.finalize(reals, _interpreted.pop, id(reals))
    pieces = [] if jit.DISABLED else _compile_pieces(code.source, max(code.piece_of_segment) + 1)
    return plain._replace(
        pieces=np.array([pieces[piece].address for piece in code.piece_of_segment if pieces], np.int64),
        ints=ints,
        reals=reals,
        maps=code.maps,
        guards=np.array(plain.guards, np.int64),
        watches=np.array(plain.watches, np.int64),
        sites=np.array(plain.sites, np.int64),
    )


def compiled(loop: Any, *arguments: Any) -> Callable[[tuple[Any, ...]], int]:
    """For a tuple of arguments with the types of these: looking at types takes longer than a step."""
    return jit.compile_loop(loop, arguments, _STAND_INS)


def bound(loop: Any, machine: Machine, *arguments: Any) -> Callable[[tuple[Any, ...]], int]:
    """`compiled`, for this machine and a loop that takes up its work again when it is called after a fault."""
    if jit.DISABLED:
        return lambda given: interpret(loop, *given)
    run = compiled(loop, machine, *arguments)

    def run_exactly(given: tuple[Any, ...]) -> int:
        stop = run(given)
        return interpret(loop, *given) if machine.ints[UNDECIDED] else stop

    return run_exactly if id(machine.reals) in _interpreted else run


def interpret(loop: Any, machine: Machine, *arguments: Any) -> int:
    """Run a loop under CPython, on a compiled machine's arrays."""
    plain, paid = _interpreted[id(machine.reals)], slice(PAID, PAID + machine.account_count)
    machine.ints[UNDECIDED] = 0
    stop = loop(plain, *map(_as_python, arguments))
    machine.reals[paid] = plain.reals[paid]
    return stop


def _as_python(argument: Any) -> Any:
    """A view gives Python's own numbers, which do not wrap around."""
    if isinstance(argument, tuple):
        return getattr(type(argument), "_make", tuple)(map(_as_python, argument))
    return argument.data if isinstance(argument, np.ndarray) else argument


@cache  # which also keeps the machine code alive
def _compile_pieces(source: str, count: int) -> list[Any]:
    names: dict[str, Any] = {name: getattr(rationals, name).compiled for name in ON_FRACTIONS if f"{name}(" in source}
    names |= {**ON_FLOATS, "__name__": __name__}
    exec(compile(source, "<step>", "exec"), names)
    version = version_of(
        *_STAND_INS.values(), *ON_FLOATS.values(), *(getattr(rationals, name).interpreted for name in ON_FRACTIONS)
    )
    key, pieces = hashlib.sha256(f"{version} {source}".encode()).hexdigest()[:32], []
    with progress.task("Compiling the step", count) as update:
        for number in range(count):
            function = names[f"piece_{number}"]
            function.__qualname__ += f"_{key}"  # its symbol must differ from those of other models
            pieces.append(jit.compile_callback(function, _PIECE, function.__qualname__))
            update(number + 1)
    return pieces

"""The same source and the same loops, as machine code.

A model's pieces are compiled on their own and called through their addresses, so the loops are compiled once for
all models. A call whose arithmetic is left undecided is made again under CPython.
"""

import weakref
from collections.abc import Callable
from functools import cache
from itertools import chain, count
from typing import Any, get_type_hints

import numpy as np

from mdplang import progress
from mdplang.code_cache import version_of
from mdplang.dynamics.functions import ON_FLOATS
from mdplang.dynamics.generate import Code
from mdplang.dynamics.memory import PAID, RATIONAL_CELLS, UNDECIDED
from mdplang.dynamics.run import rationals, walk
from mdplang.dynamics.run.machine import Machine, call, load
from mdplang.kernels import lowering, machine_code, routine
from mdplang.kernels.lowering import FLOAT, INT, Shape
from mdplang.kernels.machine_code import BY_ADDRESS, DISABLED, Made, Routine

_MOST_SLOW_CALLS = 10_000  # each lays out its arguments in Python. After these, importing Numba pays
_SHAPES: dict[Any, Shape] = {
    bool: (INT,), int: (INT,), float: (FLOAT,), tuple[float, float]: (FLOAT,) * 2, rationals.Rational: (FLOAT,) * 4,
}  # fmt: skip
_STAND_INS = {
    call: BY_ADDRESS,
    walk.fingerprint: lambda number: np.float64(number + 0.0).view(np.int64),  # the sum makes one zero of the two
}

# By the identity of a compiled machine's reals, if its source has rational numbers.
_interpreted: dict[int, Machine] = {}


def load_native(code: Code) -> Machine:
    plain, ints = load(code), code.ints.copy()
    reals = np.array([0.0 if at in code.rationals else value for at, value in enumerate(plain.reals)], np.float64)
    for at, number in code.rationals.items():
        reals[at : at + RATIONAL_CELLS] = rationals.from_fraction(number)
    if DISABLED or ", ints)" in code.source:
        _interpreted[id(reals)] = plain._replace(ints=ints.data)
        weakref.finalize(reals, _interpreted.pop, id(reals))
    pieces = [] if DISABLED else _compile_pieces(code.source).addresses
    return plain._replace(
        pieces=np.array([pieces[piece] for piece in code.piece_of_segment if pieces], np.int64),
        ints=ints,
        reals=reals,
        maps=code.maps,
        guards=np.array(plain.guards, np.int64),
        watches=np.array(plain.watches, np.int64),
        sites=np.array(plain.sites, np.int64),
    )


@cache
def compiled(loop: Any) -> Routine:
    return routine(loop, version_of(loop, *filter(callable, _STAND_INS.values())), _STAND_INS)


def bound(loop: Any, machine: Machine) -> Callable[[tuple[Any, ...]], int]:
    """For calls with a tuple of arguments, whose types do not change.

    The loop must take up its work again when it is called after a fault.
    """
    if DISABLED:
        return lambda given: interpret(loop, *given)
    calls = count()
    run: Callable[[tuple[Any, ...]], int]

    def run_slowly(given: tuple[Any, ...]) -> int:
        nonlocal run
        if next(calls) == _MOST_SLOW_CALLS:
            from mdplang.kernels import jit

            run = jit.compile_loop(loop, given, _STAND_INS)
        return compiled(loop)(*given)

    run = run_slowly
    is_exact = id(machine.reals) in _interpreted

    def run_exactly(given: tuple[Any, ...]) -> int:
        stop = run(given)
        return interpret(loop, *given) if is_exact and machine.ints[UNDECIDED] else stop

    return run_exactly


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
def _compile_pieces(source: str) -> lowering.Compiled:
    with progress.task("Compiling the step"):
        return lowering.compile_source(source, lambda name, given: _callee(name, given)[0])


@cache
def _callee(name: str, given: tuple[Shape, ...]) -> tuple[lowering.Callee, Any]:
    """One of the functions that generated source calls, with flat arguments; and the owner of its code."""
    function = ON_FLOATS.get(name) or getattr(rationals, name).interpreted
    *wanted, gives = (_SHAPES.get(hint, ()) for hint in get_type_hints(function).values())
    takes = [shape or own for shape, own in zip(wanted, given, strict=True)]
    kinds = ["double*", *(lowering.declared(kind) for kind in chain(*takes))]

    def make() -> Made:
        from mdplang.kernels import jit

        names = [[f"x{number}_{part}" for part in range(len(shape))] for number, shape in enumerate(takes)]
        call = f"function({', '.join('(' + ', '.join(each) + ')' for each in names)})"
        results = ", ".join(f"results[{at}]" for at in range(len(gives)))
        body = f"{results} = {call}; return 0" if FLOAT in gives else f"return {call}" if gives else f"{call}; return 0"
        scope = {"function": ON_FLOATS.get(name) or getattr(rationals, name).plain, "__name__": __name__}
        exec(f"def flat_{name}(results, {', '.join(chain(*names))}): {body}", scope)
        return jit.make_callback(scope[f"flat_{name}"], kinds)

    loaded = machine_code.load(machine_code.cache_for(version_of(function, _callee.__wrapped__)), repr(takes), make)
    return lowering.Callee(loaded.address, takes, gives), loaded

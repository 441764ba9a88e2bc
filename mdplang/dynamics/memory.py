"""What generated code and the loops that run it agree on.

A generated function is called as `piece(at, ints, reals, maps)`. It starts at the segment numbered `at`, works on
two flat memories and a read-only one, and says why it stopped. The memories hold the state, every constant of the
spec and every table, so the source depends only on the shape of the spec.
"""

from typing import Any, Literal

Cells = Any  # a list under CPython and an array under Numba
CellType = Literal["bool", "int", "float", "rounded"]  # a float of the IR is an exact rational until it is rounded

RATIONAL_CELLS = 4  # of `reals`, for one rational number. CPython keeps a Fraction in the first.
LARGEST = 2**63 - 1
SMALLEST = -(2**63)

# Why a piece stopped. A number from 0 up to PAUSED is a segment of another piece to go on from.
DONE = -1
PAUSED = 1 << 30  # plus the number of a draw, which wants a value
FAILED = -16  # minus the number of a fault

# Cells of `ints`
ACTION = 0
ANSWER = 1  # of a guard, or of the test for a terminal state
DRAWN = 2  # the value of the latest draw
LEAST = 3  # the smallest value that the pending draw can have
MOST = 4  # and the largest
UNDECIDED = 5  # set when compiled arithmetic cannot give the exact answer
UNAVAILABLE = 6  # set by a guard that fails whatever its arguments: the first action after those
STATE = 7  # the slots as the step changes them, then the slots as they were before it

# Cells of `reals`
WEIGHT = 0  # the probability of the path being run, by which it scales what it pays
ONE = 1  # as a float, or as a fraction in an exact model
TINY = 2  # stands for a positive probability that is too small for a float
PARAMETER = 3  # of the pending draw: a chance of success, a mean or a shape
SECOND_PARAMETER = 4  # the chance of failure, a size or another shape
SHIFT = 5  # of a continuous draw
SCALE = 6
PAID = 7  # the reward of this step, then each cost account; then all of those again, added up without their signs

# Kinds of draw
LISTED, UNIFORM, BINOMIAL, POISSON, GEOMETRIC = range(5)
NEGATIVE_BINOMIAL, NORMAL, LOGNORMAL, GAMMA, WEIBULL, BETA = range(5, 11)  # known by their distribution functions


def cell(type: CellType, position: object) -> str:
    """Source that reads a cell."""
    if type == "float":
        return f"load(reals, {position})"
    return f"{'reals' if type == 'rounded' else 'ints'}[{position}]"


def stored_in(type: CellType, position: object, value: object) -> str:
    """Source that writes one."""
    return f"store(reals, {position}, {value})" if type == "float" else f"{cell(type, position)} = {value}"

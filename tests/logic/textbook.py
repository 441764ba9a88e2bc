"""Random formulas, and their meaning on a run whose last positions repeat for ever, straight from the definitions.

A formula is an atom's text, or a tuple of an operator, its bounds and its operands.
"""

from functools import lru_cache


def random_formula(rng, atoms, depth, bounded=0.6):
    if depth == 0 or rng.random() < 0.15:
        return rng.choice(atoms)
    operator = rng.choice(["not", "and", "or", "->", "<->", "X", "F", "F", "G", "G", "U", "U", "W"])
    low = rng.choice([0, 0, 1, 2])
    bounds = (low, low + rng.randrange(4)) if operator in "FGU" and rng.random() < bounded else None
    count = 1 if operator in ("not", "X", "F", "G") else 2
    return (operator, bounds, *(random_formula(rng, atoms, depth - 1, bounded) for _ in range(count)))


def show(formula):
    if isinstance(formula, str):
        return f"({formula})"
    operator, bounds, *operands = formula
    operator += f"[{bounds[0]},{bounds[1]}]" if bounds else ""
    *left, right = map(show, operands)
    return f"({' '.join([*left, operator, right])})"


def holds(formula, trace, now=0, period=1):
    """`trace` lists the set of true atoms at each position. The last `period` of them repeat."""
    return _holds(formula, tuple(map(frozenset, trace)), now, period)


@lru_cache(100_000)
def _holds(formula, trace, now, period):
    if now >= len(trace):
        return _holds(formula, trace, now - period, period)
    if isinstance(formula, str):
        return formula in trace[now]
    operator, bounds, *operands = formula
    low, high = bounds or (0, len(trace))
    window = range(now + low, now + high + 1)

    def left(time=now):
        return _holds(operands[0], trace, time, period)

    def right(time=now):
        return _holds(operands[-1], trace, time, period)

    def until():
        return any(right(time) and all(map(left, range(now, time))) for time in window)

    return {
        "not": lambda: not left(),
        "and": lambda: left() and right(),
        "or": lambda: left() or right(),
        "->": lambda: not left() or right(),
        "<->": lambda: left() == right(),
        "X": lambda: left(now + 1),
        "F": lambda: any(map(left, window)),
        "G": lambda: all(map(left, window)),
        "U": until,
        "W": lambda: until() or all(map(left, window)),
    }[operator]()

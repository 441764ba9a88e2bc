"""What callers pass to a model's methods, checked and put in one form."""

import math
from collections.abc import Mapping
from fractions import Fraction
from numbers import Integral, Real
from typing import Any, Literal

from mdplang.diagnostics import fault
from mdplang.language import ir
from mdplang.language.grid import maps
from mdplang.mdp.states import StateTable

ENGINES = "auto", "explicit", "symbolic"


def tolerance(given: Any) -> float:
    if not isinstance(given, Real) or not 0 < float(given) < 1:
        raise fault(f"the tolerance is {given!r}", hint="give a number between 0 and 1, such as 1e-6")
    return float(given)


def engine(given: Any) -> str:
    if given not in ENGINES:
        raise fault(f"there is no engine {given!r}", hint=f"give one of {', '.join(ENGINES)}")
    return str(given)


def count(given: Any, name: str) -> int:
    if not isinstance(given, Integral) or int(given) < 1:
        raise fault(f"`{name}` is {given!r}", hint="give a whole number, at least 1")
    return int(given)


def relation(probability: Any, at_most: Any) -> tuple[Literal[">=", "<=", "max", "min"], Fraction | None]:
    if probability is not None and at_most is not None:
        raise fault("a requirement has `probability` or `at_most`, not both", hint="call `require` once for each")
    if probability in ("max", "min"):
        return probability, None
    threshold = at_most if at_most is not None else 1 if probability is None else probability
    if not isinstance(threshold, Real) or not math.isfinite(threshold):
        raise fault(f"the threshold is {threshold!r}", hint='give a number, "max" or "min"')
    return ">=" if at_most is None else "<=", Fraction(str(threshold + 0))


def formula_text(formula: Any) -> str:
    if isinstance(formula, str):
        return formula
    from mdplang.interop import temporal

    return temporal.formula_text(formula)


def state(states: StateTable, given: Any) -> int:
    if isinstance(given, Mapping):
        return states.index(given)
    if isinstance(given, str):
        return states.parse(given)
    if not isinstance(given, Integral) or not 0 <= int(given) < len(states):
        raise fault(f"{given!r} is not a state", hint=f"give a dict of variables, or an index below {len(states)}")
    return int(given)


def cell_at(grid: ir.Grid | None, metres_x: float, metres_y: float) -> tuple[int, int]:
    if grid is None or grid.frame is None:
        raise fault(
            "this model has no ROS map, so its cells have no place in metres", hint='use `grid from "map.yaml"`'
        )
    return maps.cell_at(grid.frame, grid.width, grid.height, metres_x, metres_y)

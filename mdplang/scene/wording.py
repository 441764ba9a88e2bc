"""A state in words. The variables that `takes`, `met` and `when ended` keep have names that no spec gives them."""

from collections.abc import Sequence
from typing import NamedTuple

from mdplang.language import ir
from mdplang.variables import Variable, show_value


class Wording(NamedTuple):
    label: str  # in place of its name
    phrases: tuple[str, str] | None = None  # for the value 1 and for a larger one, which goes in the braces


def wording(variable: Variable) -> Wording:
    """A hidden variable is 0 when there is nothing to say."""
    kind, _, name = variable.name.partition(":")
    if variable.role != "hidden":
        return Wording("steps taken" if variable.role == "clock" and name else variable.name)
    if variable.name == ir.UNDER_WAY:
        return Wording("under way", ("{} under way",) * 2)
    if kind == "action":
        return Wording("steps left", ("{} step left", "{} steps left"))
    if kind == "met":
        return Wording(f"stage of {name}", (f"{name} at stage {{}}",) * 2)
    return Wording("last payment due", ("last payment due",) * 2)


def describe(variables: Sequence[Variable], row: Sequence[int]) -> str:
    """Such as `side = near, ferry under way, 3 steps left`."""
    parts = []
    for variable in variables:
        (label, phrases), value = wording(variable), show_value(variable.read(row))
        if phrases is None:
            parts.append(f"{label} = {value}")
        elif row[variable.slot]:
            parts.append(phrases[int(row[variable.slot] > 1)].format(value))
    return ", ".join(parts)

"""The names that need no definition. None is reserved: a spec that defines one keeps its own meaning."""

from typing import NamedTuple

DIRECTIONS = {
    "up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0),
    "up_left": (-1, -1), "up_right": (1, -1), "down_left": (-1, 1), "down_right": (1, 1), "stay": (0, 0),
}  # fmt: skip

# The kind of each value and type
VALUES = {"ended": "truth", "time": "number", "pi": "number"}
GRID_VALUES = {
    **dict.fromkeys(("x", "y", "width", "height", "map_x", "map_y"), "number"),
    **dict.fromkeys(("start", "wall"), "truth"),
    "here": "cell",
    **dict.fromkeys(DIRECTIONS, "member"),
}
TYPES = {"bool": "truth", "int": "number", "cell": "cell", "direction": "member"}


class Function(NamedTuple):
    usage: str
    gives: str  # a kind
    takes: tuple[
        str, ...
    ]  # the kind of each argument: a value's, or "action", "claim", "account" or "table" for a name
    repeats: bool = False  # the last argument may be given again and again


def _of_numbers(gives: str, *usages: str) -> dict[str, Function]:
    return {each.partition("(")[0]: Function(each, gives, ("number",) * (each.count(",") + 1)) for each in usages}


# Continuous draws, which stand only in `rounded`
CONTINUOUS = _of_numbers(
    "number",
    *("normal(mean, sd)", "lognormal(mu, sigma)", "exponential(mean)", "gamma(shape, scale)", "beta(a, b)"),
    *("weibull(shape, scale)", "between(a, b)"),
)
DRAWS = {
    **_of_numbers("truth", "chance(p)"),
    **_of_numbers("number", "uniform(a, b)", "binomial(n, p)", "poisson(mean, cap)", "geometric(p, cap)"),
    **_of_numbers("number", "negative_binomial(mean, size, cap)", "rounded(draw, low, high)"),
    **CONTINUOUS,
}
FUNCTIONS = {
    **DRAWS,
    **_of_numbers("number", "abs(a)", "sign(a)", "floor(a)", "ceil(a)", "round(a)", "clamp(v, lo, hi)", "sqrt(a)"),
    **_of_numbers("number", "exp(a)", "log(a)", "sin(a)", "cos(a)", "tan(a)", "atan2(y, x)", "tanh(a)"),
    **_of_numbers("truth", "at(a, b)", "wall(a, b)"),
    **_of_numbers("cell", "metres(x, y)"),
    "min": Function("min(a, b, ...)", "number", ("number", "number"), repeats=True),
    "max": Function("max(a, b, ...)", "number", ("number", "number"), repeats=True),
    "len": Function("len(list)", "number", ("unknown",)),
    "old": Function("old(e)", "unknown", ("unknown",)),
    "do": Function("do(action)", "truth", ("action",)),
    "met": Function("met(requirement)", "truth", ("claim",)),
    "total": Function("total(account)", "number", ("account",)),
    "average": Function("average(e)", "number", ("account or value",)),
    "keys": Function("keys(table)", "array", ("table",)),
    "has": Function("has(flag)", "truth", ("unknown",)),
    "count": Function("count(rock)", "number", ("unknown",)),
    "column": Function("column(cell)", "number", ("cell",)),
    "row": Function("row(cell)", "number", ("cell",)),
    "moved": Function("moved(cell, direction)", "cell", ("cell", "member")),
    "ahead": Function("ahead(cell, direction)", "cell", ("cell", "member")),
    "turned": Function("turned(direction, quarters)", "member", ("member", "number")),
    "draw": Function("draw(1: 0.8, 0: else)", "unknown", ("array",)),
    "weighted": Function("weighted(a: 3, b: 1)", "unknown", ("array",)),
    "sum": Function("sum(e for i in a..b)", "number", ("array",)),
    "prod": Function("prod(e for i in a..b)", "number", ("array",)),
    "any": Function("any(e for i in a..b)", "truth", ("array",)),
    "all": Function("all(e for i in a..b)", "truth", ("array",)),
}
AGGREGATES = ("sum", "prod", "min", "max", "any", "all")  # they run over a generator, or over one list
OF_A_CELL = ("at", "wall", "metres")  # like a place, they take a pair or its two coordinates

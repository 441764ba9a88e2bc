"""Numbers as text, for the terminal and the pages alike.

A figure is printed from its bounds: every number within them is at most one unit from the last digit shown. The
text is ASCII that a spec accepts; pages typeset it.
"""

import math
from collections.abc import Mapping, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, ROUND_HALF_EVEN, Context, Decimal
from fractions import Fraction
from typing import Any

Real = float | Fraction
Bounds = Sequence[Real | None]  # JSON writes an infinite end as None

MISSING = "-"
UNDEFINED = "undefined"
VALUE_DIGITS = 7
_FIGURE_DIGITS = 6
_LONGEST_WHOLE = 12  # digits
NEAR_ONE = Fraction(1, 10**4)  # a probability closer to 1 than this is shown by its complement


def number(value: Real | None, digits: int = _FIGURE_DIGITS, rounding: str = ROUND_HALF_EVEN) -> str:
    """A number that has no bounds, such as a reward or a sample mean."""
    if value is None or math.isnan(value):
        return MISSING
    if math.isinf(value):
        return str(float(value))
    return _spelt(_rounded(_as_written(value), digits, rounding), digits)


def at_most(bound: Real, digits: int) -> str:
    return number(bound, digits, ROUND_CEILING)


def interval(bounds: Bounds | None, digits: int = 9) -> str:
    """Rounded outward, so that the printed bounds still hold."""
    if bounds is None:
        return MISSING
    low, high = _ends(bounds)
    return f"[{number(low, digits, ROUND_FLOOR)}, {at_most(high, digits)}]"


def proven_digits(bounds: Bounds, digits: int = _FIGURE_DIGITS, estimate: Real | None = None) -> str | None:
    """The estimate, by default the middle, to as many of `digits` as the bounds support. None if they support none."""
    low, high = _ends(bounds)
    if not (math.isfinite(low) and math.isfinite(high)):
        return number(low) if low == high else None
    low, high = Fraction(low), Fraction(high)
    if low <= 0 <= high:
        return "0" if low == high else None
    centre = (low + high) / 2 if estimate is None else Fraction(estimate)
    whole = len(str(abs(int(centre))))
    for count in range(max(digits, whole) if whole <= _LONGEST_WHOLE else digits, 0, -1):
        shown = _rounded(centre, count)
        if max(high - Fraction(shown), Fraction(shown) - low) <= Fraction(10) ** (shown.adjusted() + 1 - count):
            return _spelt(shown, count)
    return None


def proven(bounds: Bounds | None, digits: int = _FIGURE_DIGITS, estimate: Real | None = None) -> str:
    """The proven digits of a figure, or else its bounds."""
    return MISSING if bounds is None else proven_digits(bounds, digits, estimate) or interval(bounds, 3)


def decimals(value: float, error: float, most: int = 9) -> str:
    """A figure with an absolute error, to a number of decimal places that depends on the error alone."""
    places = min(most, math.floor(-math.log10(2 * error))) if error else most
    if places < 0 or (abs(value) > error and round(value, places) == 0):
        return proven((value - error, value + error))
    return f"{value:.{places}f}"


def probability_bounds(bounds: Bounds, complement: Bounds | None) -> tuple[Fraction, Fraction]:
    """From the smaller of the probability and its complement, as fractions, which keep their digits near 1."""
    if complement and (most := complement[1]) is not None and most < 0.5:
        return 1 - Fraction(most), 1 - Fraction(max(_ends(complement)[0], 0))
    low, high = _ends(bounds)
    return Fraction(max(low, 0)), Fraction(min(high, 1))


def probability(bounds: Bounds | None, complement: Bounds | None = None, digits: int = _FIGURE_DIGITS) -> str:
    """Never rounded up to 1, since "certain" and "nearly certain" are different answers."""
    if bounds is None:
        return MISSING
    low, high = probability_bounds(bounds, complement)
    if 0 < 1 - low < NEAR_ONE:
        return f"1 - {proven((1 - high, 1 - low), digits)}"
    text = proven((low, high), digits)
    return interval((low, high), digits) if text == "1" and low < 1 else text


def figure(kind: str, bounds: Bounds | None, complement: Bounds | None = None, digits: int = _FIGURE_DIGITS) -> str:
    return probability(bounds, complement, digits) if kind == "probability" else proven(bounds, digits)


def stored_figure(entry: Mapping[str, Any], prefix: str = "") -> str:
    """A requirement or measure of `result.json`. With the prefix `best_`, its best figure."""
    if not prefix and (entry.get("cancels") or entry.get("undefined")):
        return "0" if entry.get("cancels") else UNDEFINED
    kind = "probability" if "probability" in entry else "total"
    return figure(kind, entry.get(f"{prefix}bounds"), entry.get(f"{prefix}complement_bounds"))


def stored_value(result: Mapping[str, Any]) -> str:
    """The value in a `result.json`. One from an earlier release has only the wider bounds."""
    return value(result["value"], result.get("policy_bounds") or result["bounds"])


def value(estimate: float | None, bounds: Bounds | None) -> str:
    """The value of a policy."""
    return MISSING if estimate is None else proven(bounds, VALUE_DIGITS, estimate)


def difference(left: Bounds, right: Bounds) -> tuple[Real, Real]:
    """Bounds on `left` less `right`, with no rounding."""
    ends = (*_ends(left), *_ends(right))
    if not all(map(math.isfinite, ends)):
        return -math.inf, math.inf
    low, high, other_low, other_high = (Fraction(end) for end in ends)
    return low - other_high, high - other_low


def threshold(kind: str, given: Real) -> str:
    """In full, so that a spec reads back the same number."""
    exact = _as_written(given)
    if kind == "probability" and 0 < 1 - exact < NEAR_ONE:
        return f"1 - {threshold(kind, 1 - exact)}"
    text = number(exact, 17)
    return text if Fraction(text) == exact else str(exact)


def _ends(bounds: Bounds) -> tuple[Real, Real]:
    low, high = bounds
    return -math.inf if low is None else low, math.inf if high is None else high


def _as_written(value: Real) -> Fraction:
    """A float stands for the shortest decimal that reads back as it."""
    return value if isinstance(value, Fraction) else Fraction(repr(float(value)))


def _rounded(value: Fraction, digits: int, rounding: str = ROUND_HALF_EVEN) -> Decimal:
    context = Context(digits, rounding)
    return context.divide(value.numerator, value.denominator).normalize(context)


def _spelt(rounded: Decimal, digits: int) -> str:
    """With an exponent where zeros would be hard to count, or would pass for digits."""
    return f"{rounded:f}" if -4 <= rounded.adjusted() < digits else f"{rounded:e}".replace("e+", "e")

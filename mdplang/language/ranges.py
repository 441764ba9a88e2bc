"""Interval arithmetic: the least and the most that an operator can give."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

Range = tuple[Any, Any]  # exact numbers, or infinities

UNBOUNDED: Range = (-math.inf, math.inf)


def hull(ranges: Sequence[Range]) -> Range:
    return min(low for low, _ in ranges), max(high for _, high in ranges)


def result_range(operator: str, ranges: Sequence[Range]) -> Range:
    """`%` and `**` are taken to be of whole numbers."""
    if len(ranges) > 2:
        return reduce(lambda left, right: result_range(operator, [left, right]), ranges)
    (low, high), (other_low, other_high) = ranges[0], ranges[-1]
    match operator:
        case "+":
            return low + other_low, high + other_high
        case "-":
            return low - other_high, high - other_low
        case "neg":
            return -high, -low
        case "abs":
            return 0, max(high, -low)
        case "sign":
            return -(low < 0), 1
        case "min":
            return min(low, other_low), min(high, other_high)
        case "max":
            return max(low, other_low), max(high, other_high)
        case "%":
            return min(0, other_low + 1), max(0, other_high - 1)
        case "*":
            corners = [a and b and a * b for a in (low, high) for b in (other_low, other_high)]
            return min(corners), max(corners)
        case "//" if math.inf not in (-low, high, -other_low, other_high):
            divisors = [b for b in (other_low, other_high, -1, 1) if b and other_low <= b <= other_high] or [1]
            corners = [a // b for a in (low, high) for b in divisors]
            return min(corners), max(corners)
        case "**":
            base = max(1, high, -low)
            reach = base ** max(other_high, 0) if base == 1 or other_high <= 64 else math.inf
            return 0 if low >= 0 else -reach, reach
        case "//" | "floor" | "ceil" if low >= 0 and other_low >= 0:
            return 0, math.inf
    return UNBOUNDED

"""Benchmarks with tables of their own. Each module has `run(inputs, quick)`, which returns Markdown."""

from collections.abc import Callable, Sequence
from time import perf_counter
from typing import TypeVar

Result = TypeVar("Result")


def timed(call: Callable[[], Result], runs: int = 2) -> tuple[float, Result]:
    """The best time, so that loading compiled code does not count, and the last result."""
    best = float("inf")
    for _ in range(runs):
        began = perf_counter()
        result = call()
        best = min(best, perf_counter() - began)
    return best, result


def verdict(target: str, met: bool) -> str:
    return f"{target}: {'met' if met else '**missed**'}"


def markdown(heading: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in (heading, ["---"] * len(heading), *rows))

"""Telling from a sample that a step has too many outcomes to list."""

import pytest

from mdplang.language import parse_program
from mdplang.limits import limits_moved
from mdplang.simulation.branching import seems_too_wide


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ("for m in 1..30 { up[m] = chance(0.9999) }", True),
        ("for m in 1..8 { up[m] = chance(0.5) }", False),
        ("for m in 1..30 { up[m] = chance(1 - up[m]) }", False),
        ("up[1] = sum(chance(0.5) for m in 1..30) > 9", False),
    ],
)
def test_only_possible_and_distinct_outcomes_count(step, expected):
    program = parse_program(f"var up[1..30]: bool = true; every step {{ {step} }}")
    with limits_moved(outcomes=10_000):
        assert seems_too_wide(program) is expected

"""Leaving out the combinations that a guard never allows hides none of its faults."""

import pytest

import mdplang


def guarded_by(guard, size=2):
    text = f"horizon 1\nvar level[0..2]: 0..3 = 1\naction go(put[1..{size}]: 0..2) when {guard} {{}}"
    return mdplang.loads(text)


@pytest.mark.parametrize(
    ("guard", "message"),
    [
        ("min(e for e in 0..2 if e > sum(put)) <= 1", "of nothing"),
        ("level[sum(put)] > 0 and sum(put) <= 1", "out of range"),
        ("[5, 6, 7][sum(put)] == 5", "out of range"),
        ("1 / (sum(put) - 3) < 9 and sum(put) <= 1", "division by zero"),
        ("sqrt(3 - sum(put)) > 0 and sum(put) <= 1", "not defined"),
    ],
)
def test_a_fault_in_a_guard_is_reported(guard, message):
    with pytest.raises(mdplang.SpecError, match=message):
        guarded_by(guard).solve()


@pytest.mark.parametrize(
    "guard",
    [
        "sum(put) <= 1 and level[sum(put)] > 0",
        "not (sum(put) > 1 or 1 / (sum(put) - 3) > 9)",
        "3 / level[0] > 1 and sum(put) <= 1",
        "level[put[1]] > 0 and sum(put) <= 1",
    ],
)
def test_a_fault_that_the_arguments_cannot_cause_keeps_nothing(guard):
    assert len(guarded_by(guard, 30).actions) == 31

"""Random input raises nothing but `SpecError`, and formatting it never changes its meaning."""

import pytest

from tests.language.fuzzing import spec_for, try_map, try_spec


@pytest.mark.parametrize("first", [0, 90])
def test_specs(first):
    assert 0 < sum(try_spec(spec_for(seed)) for seed in range(first, first + 90)) < 90


def test_maps():
    assert 0 < sum(map(try_map, range(300))) < 300

"""Several threads build the model that one does."""

from functools import partial

import numpy as np
import pytest

from mdplang.diagnostics import LimitError, SpecError
from mdplang.dynamics import arrays, build, parallel
from mdplang.dynamics.explorer import Explorer
from mdplang.language import parse_program
from mdplang.limits import limits_moved

SPEC = """
param trap = -1
discount 0.9
var n[0..2]: 0..14 = 0
var wide[0..1]: 0..10 ** 12 = 0
action add(i: 0..2) when n[i] < 14 {
  n[i] += uniform(0, min(2, 14 - n[i]))
  wide[i % 2] = n[i] % 2 * 10 ** 11
  reward 1 / (sum(n) - trap)
  cost work: poisson(1 + n[i], 3)
  cost rare: 1 when n[0] == 13 and n[1] == 2 and n[2] == 11
}
terminal when sum(n) >= 36
"""


@pytest.fixture
def building(monkeypatch):
    """With a count of the batches that came from another thread."""
    appended, append = [], Explorer.append
    monkeypatch.setattr(Explorer, "append", lambda *walks: appended.append(append(*walks)))
    monkeypatch.setattr(arrays, "_COMPILED_BATCH", 50)
    monkeypatch.setattr(parallel, "FEWEST_OUTCOMES", 20)

    def on(threads, text=SPEC, **params):
        monkeypatch.setattr(arrays, "ParallelWalk", partial(parallel.ParallelWalk, threads=threads))
        return build(parse_program(text, params), compiled=True), len(appended)

    return on


@pytest.mark.parametrize(
    ("extra", "params"), [("", {}), ("horizon 7", {}), ("horizon 7", {"trap": 20}), ("horizon 7\nvar k: int = 0", {})]
)
def test_the_arrays_are_the_same(building, extra, params):
    (one, _), (several, appended) = building(1, SPEC + extra, **params), building(3, SPEC + extra, **params)
    assert appended > 3
    assert (several.before_horizon, several.by_horizon) == (one.before_horizon, one.by_horizon)
    parts = [
        [built.states.rows, built.paid, built.mdp.actions, *built.mdp.rows, *built.mdp.costs.values()]
        for built in (one, several)
    ]
    assert all(np.array_equal(*pair) for pair in zip(*parts, strict=True))


def test_the_first_fault_is_the_same(building):
    messages = []
    for threads in (1, 3):
        with pytest.raises(SpecError, match="division by zero") as caught:
            building(threads, trap=20)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def test_a_limit_is_met_at_the_same_size(building):
    count = building(1)[0].mdp.state_count
    with limits_moved(states=count):
        assert building(3)[0].mdp.state_count == count
    with limits_moved(states=count - 1), pytest.raises(LimitError):
        building(3)

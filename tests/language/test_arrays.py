"""What arrays, mappings and generators refuse, and actions that are too many to list."""

import pytest

import mdplang

PRELUDE = "type side = {near, far}\nvar n: 0..1 = 0\nhorizon 4\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("var v[1..2]: 0..5 = {0: 1, 1: 2}", "`0` is not one of its indices"),
        ("var v[0..1]: 0..5 = {near: 1, far: 2}", "`0` is given no value"),
        ("var v[side]: side = [s for s in [far, near]]", "in another order"),
        ("action a { reward sum(j for i in 1..2 if chance(0.5) for j in 1..2) }", "must follow the last `for`"),
        ("action a { reward len([i for i in 1..2 if chance(0.5)]) }", "cannot draw"),
        ("reward [i for i in 0..1 if i > n][1]", "the index 1 is out of range: the filter keeps 1"),
        ("reward {s: 1 for s in side if n > 0}[near]", "the filter of a mapping must be constant"),
        ("action a(k: int) { }", "`int` has too many values"),
        ("reward sum(k for k in int)", "`int` has too many values"),
        ("policy p: missing(1)", "unknown action `missing`"),
        ("reward 1 when do(missing(1))", "unknown action `missing`"),
    ],
)
def test_faults(text, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.loads(PRELUDE + text).solve()


def test_an_item_that_the_filter_leaves_out_is_not_read():
    text = "action a {\n  let parts = [1 / (i - n) for i in 0..2 if i != n]\n  reward sum(parts)\n}"
    assert mdplang.loads(PRELUDE + text).R[0, 0] == 1.5


def test_one_of_very_many_actions_may_take_time():
    model = mdplang.loads(
        PRELUDE
        + """action rest { }
        action fix(chosen[1..40]: bool) takes 2 { reward sum(chosen); n = 1 - n }
        policy p: fix([i <= 3 + 30 * time for i in 1..40])"""
    )
    assert model.simulate(model.policies["p"], episodes=2).value.mean == 3 + 40


def test_a_policy_is_not_asked_in_a_run_that_has_ended_from_the_start():
    model = mdplang.loads(
        PRELUDE
        + """start { n = uniform(0, 1) }
        action pay(amount: 0..3) { reward amount; n = 0 }
        terminal when n == 0
        reward 10 when ended
        policy p: pay(2 / n)"""
    )
    assert model.evaluate(model.policies["p"]).value == pytest.approx(11)
    assert model.simulate(model.policies["p"], episodes=200).value.mean == pytest.approx(11, abs=0.3)


def test_a_drawn_row_is_drawn_once():
    text = "param rows = [[0, 0, 0], [1, 1, 1]]\naction a { reward rows[uniform(0, 1)] == [1, 1, 1] }"
    assert mdplang.loads(PRELUDE + text).R[0, 0] == 0.5

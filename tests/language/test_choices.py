"""Expressions that give an action, in `policy` lines and in `do`."""

import pytest

import mdplang

WALK = "grid 4 x 3; start at (0, 0); horizon 3; var way: direction = right; action wait { }; reward x + 10 * y\n"
SHOP = "horizon 2; var stock: 0..9 = 0; action order(q: 0..3) { stock += q }; reward stock\n"


@pytest.mark.parametrize(
    ("text", "value"),
    [
        (WALK + "policy p: way", 0 + 1 + 2),
        (WALK + "policy p: turned(way, 1)", 0 + 10 + 20),
        (WALK + "param plan = [down, right, up]; policy p: plan[time]", 0 + 10 + 11),
        (WALK + "let go = if x < 1 then way else wait; policy p: go", 0 + 1 + 1),
        (WALK + "policy q: way; policy p: if y == 0 then down else q", 0 + 10 + 11),
        (WALK + "reward 100 * do(way); policy p: if x < 2 then right else down", 0 + 1 + 2 + 200),
        (SHOP + "let up_to(n) = order(n - stock); let usual = up_to(2); policy p: usual", 2),
        (SHOP + "let most = order(3); reward 10 * do(most); policy p: if stock == 0 then most else order(1)", 13),
    ],
)
def test_a_policy_gives_an_action_by_a_member_a_let_or_another_policy(text, value):
    assert mdplang.loads(text).evaluate("p").value == pytest.approx(value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SHOP + "let two = order(2); policy p: two; reward two", "`two` gives an action, which is not a value"),
        (SHOP + "let to(n) = order(n); policy p: to(1); reward to(1)", "`to` gives an action, which is not a value"),
        (SHOP + "let to(n) = order(n); policy p: to", "`to` needs its arguments"),
        (SHOP + "let a = if stock > 0 then b else order(1); let b = a; policy p: a", "circular: a -> b -> a"),
        (SHOP + "policy p: p", "circular: p -> p"),
        (SHOP + "policy p: stock", "expected an action, but `stock` is a number"),
        (WALK + "moves none; policy p: way", "unknown action `up`"),
    ],
)
def test_what_gives_no_action_is_refused(text, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.loads(text)


def test_a_saved_model_keeps_the_names_of_arguments(tmp_path):
    mdplang.loads(SHOP).save(tmp_path / "model.npz")
    action = mdplang.load_model(tmp_path / "model.npz").solve().policy.episode().act({"stock": 0})
    assert (action.name, action.arguments) == ("order", {"q": 3})


@pytest.mark.parametrize(("count", "guard"), [(40, ""), (3, ""), (5, "when sum(chosen) <= 2")])
def test_do_takes_arguments_that_read_the_state(count, guard):
    model = mdplang.loads(f"""horizon 3; type machine = 1..{count}; var n: 0..3 = 0; action wait {{ }}
        action fix(chosen[machine]: bool) {guard} {{ n += 1 }}
        reward 10 ** n when do(fix([m <= n for m in machine]))
        measure first: do(fix([m <= n for m in machine]))
        policy p: fix([m <= n and n != 1 for m in machine])""")
    sampled = model.simulate("p", episodes=2)
    assert (sampled.value.mean, sampled.measures["first"].mean) == (101, 1)
    if count < 40:
        assert (model.evaluate("p").value, model.solve().value) == pytest.approx((101, 111))

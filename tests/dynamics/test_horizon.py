"""A fault in a step that no run can take before the horizon is no fault."""

from dataclasses import replace

import pytest

import mdplang
from mdplang.diagnostics import SpecError
from mdplang.dynamics import AT_HORIZON, build
from mdplang.dynamics.generative import StepFunctionModel
from mdplang.dynamics.preview import preview
from mdplang.language import parse_program
from tests.dynamics.oracle import Refused, enumerate_model
from tests.dynamics.random_specs import random_spec
from tests.dynamics.test_against_oracle import assert_identical, assert_matches
from tests.dynamics.test_faults import FAULTS

# The first action finds new states, which must be forgotten when the second fails. Its guard is too close for
# compiled code to decide, and the states are many and sparse enough to need a hash table that grows.
SCATTERED = """
horizon 3
var t: 0..5 = 0
var n: 0..10 ** 9 = 1
action jump when n % 7 > 0 or 0.1 + n * 1e-60 > 0.1 { t += 1; n = (n * 7919 + uniform(0, 3) * 104729) % 1000003 }
action test { t += 1; reward 1 / (n % 3 + (old(t) < 3)) }
"""


def compare_with_oracle(program):
    """Whether it has a model."""
    try:
        expected = enumerate_model(program)
    except Refused:
        for run in (lambda: build(program, compiled=False), lambda: preview(program, 10**6)):
            with pytest.raises(SpecError):
                run()
        return False
    assert_matches(build(program, compiled=False), *expected)
    assert_matches(preview(program, 10**6).built, *expected)
    return True


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[1])
def test_each_kind_of_fault_counts_only_before_the_horizon(fault):
    program = parse_program(fault[0])
    built = [compare_with_oracle(replace(program, horizon=horizon)) for horizon in range(4)]
    assert (built[0], built[-1]) == ("at the start" not in fault, False)


def test_careless_specs_under_a_horizon():
    saved = 0
    for seed in range(40):
        try:
            program = parse_program(random_spec(seed, careless=True))
        except SpecError:
            continue
        built = [compare_with_oracle(replace(program, horizon=horizon)) for horizon in (1, 2, None)]
        saved += built[0] and not built[-1]
    assert saved


def test_a_faulty_state_leaves_nothing_behind():
    program = parse_program(SCATTERED)
    assert compare_with_oracle(program)
    assert_identical(build(program, compiled=False), build(program, compiled=True))
    assert_matches(build(program, exact=True), *enumerate_model(program), same=lambda number: number)
    with pytest.raises(SpecError, match="division by zero"):
        build(replace(program, horizon=4), compiled=True)


def test_a_state_counts_from_its_earliest_arrival():
    with pytest.raises(SpecError, match="reaches 3"):
        build(parse_program("horizon 2\nvar n: 0..2 = 0\naction go { n += if n == 0 then uniform(1, 2) else 1 }"))


@pytest.mark.parametrize("compiled", [False, True])
def test_a_state_observed_at_the_horizon_may_be_faulty(compiled):
    text = "horizon 1\nvar t: 0..3 = 0\nlet late = t > 0\naction a when t != 1 {}\naction b when 2 // (2 - t) < 2 {}"
    program = parse_program(text)
    model = StepFunctionModel(program, [program.labels["late"]], compiled=compiled)
    assert [list(model.observe((t,), AT_HORIZON)) for t in range(3)] == [[0, 1, 1, 0], [0, 0, 0, 1], [0, 0, 0, 1]]
    for t, message in ((1, "no action"), (2, "division by zero")):
        with pytest.raises(SpecError, match=message):
            model.observe((t,))


def test_a_step_counter_needs_no_guard(tmp_path):
    model = mdplang.loads("horizon 2\nvar t: 0..2 = 0\naction go { t += 1; reward t }\nrequire F[0,2] t == 2")
    solution = model.solve()
    assert solution.value == model.evaluate(solution).value == model.simulate(solution.policy, 5).value.mean == 3
    model.save(tmp_path / "model.npz")
    assert mdplang.load_model(tmp_path / "model.npz").solve().value == 3


@pytest.mark.parametrize(
    ("atom", "is_read"),
    [
        ("6 / (2 - t) != 0", True),
        ("6 / (3 - t) != 0", False),
        ("(do(go) -> 6 / (1 - t) != 0)", True),
        ("(do(go) -> 6 / (2 - t) != 0)", False),
    ],
)
def test_an_atom_needs_a_value_only_where_a_run_reads_it(atom, is_read):
    model = mdplang.loads(f"horizon 2\nvar t: 0..4 = 0\naction go {{ t += 1; reward 1 }}\nrequire G({atom})")
    if is_read:
        with pytest.raises(SpecError, match="division by zero"):
            model.solve()
    else:
        assert (model.solve().status, model.solve().value) == ("optimal", 2)


def test_a_label_is_false_where_it_has_no_value():
    model = mdplang.loads("horizon 1\nvar t: 0..3 = 0\naction go { t += 1 }\nlet fine = 6 / (2 - t) != 0")
    assert model.labels["fine"].tolist() == [True, True, False, True]
    assert preview(model.program, 100).rows.tolist() == [[0], [1]]


class _AlwaysGo:
    def episode(self, seed=None):
        return self

    def act(self, state):
        return "go"


def test_runs_end_in_a_state_that_has_no_action():
    from mdplang.interop.gym.vector import SpecVectorEnv

    model = mdplang.loads("horizon 2\nvar t: 0..2 = 0\naction go when t < 2 { t += 1; reward t }")
    assert model.solve().values.tolist() == pytest.approx([3, float("nan"), float("nan")], nan_ok=True)
    assert model.simulate(_AlwaysGo(), 3).value.mean == 3
    env, many = model.to_gymnasium(), SpecVectorEnv(model=model, num_envs=1)
    env.reset(), many.reset()
    assert [env.step(0)[1:4] for _ in range(2)] == [(1, False, False), (2, True, False)]
    assert [many.step([0])[1][0] for _ in range(4)] == [1, 2, 0, 1]
    env.reset(options={"state": {"t": 1}})
    with pytest.raises(SpecError, match="no action"):
        env.step(0)
    with pytest.raises(SpecError, match="can leave the model"):
        model.to_gymnasium(observation="index").reset(options={"state": {"t": 1}})


def test_no_distance_is_given_in_a_model_that_ends_at_its_horizon():
    text = "horizon 4\nvar n: {} = 0\naction go(step: -1..1) {{ n = clamp(n + step, -9, 9) }}\nreward n"
    assert mdplang.loads(text.format("-9..9")).distance({"n": 4}, {"n": -4}, discount=0.5) > 8
    with pytest.raises(SpecError, match="beyond the horizon"):
        mdplang.loads(text.format("int")).distance({"n": 4}, {"n": -4}, discount=0.5)

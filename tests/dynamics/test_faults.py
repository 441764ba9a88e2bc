"""A fault at run time names its line, its state and its action, whether it is met by enumerating or by sampling."""

import numpy as np
import pytest

from mdplang.diagnostics import LimitError, SpecError
from mdplang.dynamics import RESTART, build
from mdplang.dynamics.generative import StepFunctionModel
from mdplang.language import parse_program
from mdplang.limits import limits_moved

COUNTER = "discount 0.9\nvar n: 0..2 = 0\nvar seen[1..2]: bool = false\nparam odds = [0.5, 0.5]\n"
ROOM = 'discount 0.9\ngrid """\n..#\n"""\nstart at (0, 0)\nmoves none\n'
GROWING = "action go(q: 1..1) {\n n = min(n + q, 2)\n"

FAULTS = [
    (COUNTER + "action go {\n n += 1 #!\n seen[1] = true }", "reaches 3, outside its range 0..2", "n = 2", "`go`"),
    (COUNTER + "action go {\n n += 0.5 #!\n }", "0.5, which is not a whole number", "n = 0", "`go`"),
    (COUNTER + GROWING + "reward 1 / (2 - n) #!\n }", "division by zero", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "reward 1 % (2 - n) #!\n }", "division by zero", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "seen[n + 1] = true #!\n }", "index 3 is out of range for `seen`", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "reward odds[1 - n] #!\n }", "index -1 is out of range for `odds`", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "seen[1] = chance(n * 0.75) #!\n }", "1.5 is not a probability", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "n = draw(1: 0.5, 1: n / 2) #!\n }", "add up to 1.5", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "n = uniform(n, 1) #!\n }", "uniform(2, 1) has no values", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "cost fuel: (1 - n) * 2e300 #!\n }", "the cost `fuel` is -2e+300", "n = 1", "`go(1)`"),
    (COUNTER + GROWING + "reward n * 2 ** 62 #!\n }", "overflows", "n = 1", "`go(1)`"),
    (COUNTER + "action go when 1 / (1 - n) > 0 { n = 1 } #!", "division by zero", "n = 1", "`go`"),
    (COUNTER + "action go { n = 1 }\nterminal when 1 / (1 - n) < 0 #!", "division by zero", "n = 1"),
    (COUNTER + "action go when n < 2 { n += 1 } #!", "no action is available", "n = 2"),
    (COUNTER + "start { n = 3 + uniform(0, 1) } #!", "outside its range", "at the start"),
    (ROOM + "action hop { x += 1 } #!", "wall", "x = 1, y = 0", "`hop`"),
]


def wander(program):
    simulator, rng = StepFunctionModel(program, compiled=False), np.random.default_rng(0)
    row, _ = simulator.step((), RESTART, rng)
    for _ in range(50):
        simulator.observe(row)
        row, _ = simulator.step(row, 0, rng)


@pytest.mark.parametrize("meet", [build, wander])
@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault[1])
def test_a_fault_is_placed(fault, meet):
    text, *words = fault
    with pytest.raises(SpecError) as caught:
        meet(parse_program(text))
    (diagnostic,) = caught.value.diagnostics
    assert [word for word in words if word not in diagnostic.message] == []
    assert diagnostic.span.line_text.endswith("#!")
    assert diagnostic.hint


def test_a_compiled_step_reports_the_same_fault():
    program, messages = parse_program(FAULTS[0][0]), set()
    for compiled in (False, True):
        with pytest.raises(SpecError) as caught:
            build(program, compiled=compiled)
        messages.add(str(caught.value))
    assert len(messages) == 1


@pytest.mark.parametrize(
    "body",
    [
        "n += 5; n -= 5",
        "n += 0.5; n -= 0.5",
        "n = draw(0: 1, 1 // n: 0)",
        "if chance(n) { n = 9 }",
        "reward 1 when n > 0 and 1 / n > 0",
        "n = draw(0: 0.1 + n, 0: 0.2 + n, 0: 0.7 + n, 9: else)",
    ],
)
def test_what_does_not_last_or_never_runs_is_no_fault(body):
    assert build(parse_program(f"{COUNTER}action go {{ {body} }}")).mdp.state_count == 1


@pytest.mark.parametrize(
    ("body", "limit", "way_out"),
    [
        ("n += 1", "states", "--max-states"),
        ("n = uniform(0, 19)", "transitions", "MDPLANG_MAX_TRANSITIONS"),
        ("n = uniform(0, 10 ** 17)", "outcomes", "MDPLANG_MAX_OUTCOMES"),
        ("for i in 0..39 { n = 2 * n + chance(0.5) }", "outcomes", "MDPLANG_MAX_OUTCOMES"),
    ],
)
def test_limits(body, limit, way_out):
    program = parse_program(f"discount 0.9\nvar n: 0..10 ** 18 = 0\naction go {{ {body} }}")
    with limits_moved(**{limit: 300}), pytest.raises(LimitError, match=f"(?s)more than 300 {limit}.*{way_out}"):
        build(program, compiled=False)


def test_a_model_may_reach_its_limits_exactly():
    program = parse_program("discount 0.9\nvar n: 0..99 = 0\naction go { n = min(n + 1, 99) }")
    with limits_moved(states=100, transitions=100):
        assert build(program, compiled=False).mdp.state_count == 100

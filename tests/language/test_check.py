"""`check` rejects what `compile` would meet at once, and warns of limits without false alarms."""

import pytest

from tests.cli.running import CASES, ROOT, mdplang

WALK = "var a: 0..N = 0\nvar b: 0..N = 0\naction go { a = min(a + chance(0.5), N); b = min(b + chance(0.5), N) }\n"
LIGHT = "var lit: bool = false\naction toggle { lit = chance(0.5) }\n"


@pytest.fixture
def check(tmp_path):
    def run(text):
        (spec := tmp_path / "spec.mdp").write_text(text)
        return mdplang("check", spec, "--json")

    return run


@pytest.mark.parametrize("spec", sorted((CASES / "rejected").glob("*.mdp")), ids=lambda path: path.stem)
def test_every_rejected_case_is_rejected(spec):
    assert mdplang("check", spec).code == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WALK.replace("N", "999") + "reward 1", "no terminal state can be reached"),
        (LIGHT + "var n: 0..1 = 0\nterminal when n == 1\nreward 0", "no terminal state can be reached"),
        (
            "var n: 0..2 = 0\naction a when n != 1 { n = uniform(1, 2) }\naction b { }\nterminal when n == 2\nreward 1",
            "is sure to",
        ),
        (WALK.replace("N", "999") + "discount 0.9\nreward 1 / a", "division by zero"),
        (WALK.replace("N", "999") + "measure F 1 / a > 2", "division by zero"),
        ("var n: 0..9 = 0\nstart { n = 10 }", "outside its range"),
        ("var n: 0..10 ** 9 = 0\naction go { n = uniform(0, 10 ** 9) }", "outcomes"),
    ],
)
def test_faults(check, text, message):
    assert message in check(text).json["errors"][0]["message"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (WALK.replace("N", "99999"), "states, and the limit is 12,000,000"),
        (WALK.replace("N", "999") + "horizon 1000000", "transitions times steps"),
        ("grid 3000 x 3000\nmoves 8\nslip 0.1\nstart at (9, 9)", "transitions, and the limit"),
        ("grid 99 x 99\nstart at (0, 0)\nrock gem at (50, 0..29)", "states, and the limit"),
        ("var on[1..40]: bool = false\naction flip(i: 1..40) { on[i] = true }", "states, and the limit"),
        (LIGHT + "require G(lit -> F[30,40] !lit)", "the monitor of"),
    ],
)
def test_likely_limits(check, text, message):
    run = check(text)
    assert (run.code, [message in each["message"] for each in run.json["warnings"]]) == (0, [True])


@pytest.mark.parametrize(
    "text",
    [
        LIGHT + "measure G lit",
        LIGHT + "require G(lit -> F[0,4000] !lit)\nrequire F[300,400] lit",
        "var a: 0..99999 = 0\nvar b: 0..999999 = 0\naction go { a = min(a + 1, 99999); b = 2 * a }",
        "var n: 0..10 ** 12 = 0\naction go { n = (n + 1) % 500 }",
    ],
)
def test_no_false_alarm(check, text):
    run = check(text)
    assert (run.code, run.json["warnings"]) == (0, [])


def test_the_examples_raise_no_alarm():
    run = mdplang("check", ROOT / "specs", CASES / "published")
    assert (run.code, "likely" in run.err) == (0, False)

import json
import os
import re
from pathlib import Path

import pytest
from pytest import approx

import mdplang as library
from tests.cli.running import CASES, finish, mdplang, start
from tests.cli.workspace import CORRIDOR, GAMBLE, TOO_LATE, contents, save, scratch, wait_for  # noqa: F401


def stored(name):
    return json.loads(Path("build", name, "result.json").read_text("utf-8"))


def skipped(*words):
    return "unchanged" in mdplang("compile", "-j1", "--no-report", *words).out


def test_the_outputs_hold_the_answer_and_a_policy_that_runs():
    run = mdplang("compile", save("hall.mdp", CORRIDOR + "clusters 2"), "--json", "--set", "p=0.5")
    assert (run.code, run.err) == (0, "")
    assert run.json == stored("hall")
    assert (run.json["spec"], run.json["status"], run.json["states"]) == ("hall.mdp", "optimal", 5)
    assert run.json["bounds"][0] <= -8 <= run.json["bounds"][1]
    assert {"build", "solve", "report"} <= run.json["seconds"].keys()
    assert contents("build/hall").keys() == {"report.html", "result.json", "model.npz", "policy.npz", "abstract.npz"}
    assert library.load_policy("build/hall/policy.npz").episode().act({"x": 1, "y": 0}) == "right"


def test_the_verdict_says_what_a_requirement_costs():
    out = mdplang("compile", save("gamble.mdp", GAMBLE)).out
    assert out.startswith("gamble.mdp: optimal, value 2.8 in [")
    assert re.search(r"require +crash +0.1 +<= 0.1 +price 18; at best 0; 0.5 if nothing is required", out)
    assert "The requirements cost 7.2: without them the value is 10." in out
    assert "coin toss picks among 2 plans" in out


def test_a_deterministic_policy_has_one_plan_and_states_its_gap():
    run = mdplang("compile", save("gamble.mdp", GAMBLE), "--deterministic")
    assert (run.code, stored("gamble")["value"]) == (0, approx(1))
    assert "up to 1.8 less" in run.out
    assert len(library.load_policy("build/gamble/policy.npz").plans) == 1


@pytest.mark.parametrize(
    ("case", "phrases"),
    [
        ("requirements/fork_conflict", ["No policy meets `eastward` and `westward` together", "nearest thresholds"]),
        ("requirements/tiny_unavoidable_risk", ["fails with probability", "with max probability", "x = 7, y = 7"]),
        ("answers/paying_loop", ["pays 1 a step", "again", "paying_loop.mdp:2: action again"]),
    ],
)
def test_a_missing_answer_is_explained(case, phrases):
    run = mdplang("compile", CASES / f"{case}.mdp")
    assert run.code == 1
    assert [phrase for phrase in phrases if phrase not in run.out] == []
    assert contents(Path("build", Path(case).name)).keys() == {"report.html", "result.json", "model.npz"}


def test_an_audit_that_disagrees_exits_1(monkeypatch):
    from mdplang.interop.cross_checks import Audit

    spec = save("hall.mdp", CORRIDOR + "discount 0.9")
    run = mdplang("compile", spec, "--audit", "--json", "--no-report")
    assert (run.code, run.json["audit"]["agrees"]) == (0, True)
    monkeypatch.setattr(Audit, "agrees", False)
    assert mdplang("compile", spec, "--audit", "--force", "--no-report").code == 1


def test_open_shows_the_report(monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    mdplang("compile", save("hall.mdp", CORRIDOR), "--open")
    assert opened == [Path("build/hall/report.html").resolve().as_uri()]


def test_each_spec_gets_its_line_whatever_happens_to_the_others():
    specs = [save("a.mdp", "grid 3 x"), save("b.mdp", CORRIDOR + TOO_LATE), "missing.mdp", save("c.mdp", CORRIDOR)]
    run = mdplang("compile", *specs, save("d.mdp", GAMBLE), "--json", "--no-report", "-j2", "--max-states", 4)
    assert [line["status"] for line in run.json_lines] == ["error", "limit", "error", "limit", "optimal"]
    assert run.code == 2
    assert "--max-states" in run.err
    assert not Path("build/missing").exists()


def test_namesakes_keep_apart_and_leave_nothing_under_their_old_name():
    save("specs/east/hall.mdp", CORRIDOR)
    mdplang("compile", "specs", "-j1")
    assert stored("hall")["value"] == approx(-4)
    save("specs/west/Hall.mdp", 'title "<i>West</i>"\nimport "../east/hall.mdp" with n = 3')
    save("specs/.hidden/hall.mdp", "not a spec")
    assert mdplang("compile", "specs", "-j1").code == 0
    assert (stored("east-hall")["value"], stored("west-Hall")["value"]) == approx((-4, -2))
    assert not Path("build/hall").exists()
    index = Path("build/index.html").read_text("utf-8")
    assert all(part in index for part in ("east-hall/report.html", "west-Hall/report.html", "&lt;i&gt;West", "data:"))


def test_the_index_follows_a_spec_that_is_compiled_alone():
    spec = save("specs/hall.mdp", CORRIDOR)
    mdplang("compile", "specs")
    assert "hall/report.html" in Path("build/index.html").read_text("utf-8")
    mdplang("compile", save(spec, "gird 3 x 3"))
    assert "hall/report.html" not in Path("build/index.html").read_text("utf-8")


def test_someone_elses_index_is_left_alone():
    page = save("build/index.html", "mine")
    mdplang("compile", save("hall.mdp", CORRIDOR))
    assert page.read_text() == "mine"


def test_a_base_that_cannot_stand_alone_is_no_failure_in_a_folder():
    base = save("specs/base.mdp", "grid 3 x 1\nreward -1")
    save("specs/hall.mdp", 'import "base.mdp"\nstart at (0, 0)\ngoal at (2, 0)')
    run = mdplang("compile", "specs", "--json", "-j1", "--no-report")
    assert (run.code, run.json["value"]) == (0, approx(-2))
    assert mdplang("compile", base).code == 2


def test_a_spec_is_skipped_until_anything_that_it_depends_on_changes(monkeypatch):
    floor = save("floor.txt", "S..G")
    base = save("base.mdp", "param r = -1\ngrid from \"floor.txt\"\nstart at 'S'\ngoal at 'G'\nreward r")
    spec = save("hall.mdp", 'import "base.mdp"')
    assert [skipped(spec), skipped(spec)] == [False, True]
    os.utime(spec, (0, 0))
    assert skipped(spec)

    then = floor.stat()
    save(floor, "S.G.")
    os.utime(floor, ns=(then.st_atime_ns, then.st_mtime_ns))
    assert not skipped(spec)
    assert stored("hall")["value"] == approx(-2)
    for change in (
        lambda: save(base, base.read_text() + "\nreward -1"),
        lambda: save(spec, spec.read_text() + "\n# a comment shows in the report"),
        lambda: Path("build/hall/policy.npz").unlink(),
        lambda: save("build/hall/model.npz", "damaged"),
        lambda: save("build/.mdplang/hall.json", '{"cut'),
        lambda: monkeypatch.setattr("mdplang.workspace.settings._release", lambda: "another"),
        lambda: monkeypatch.setenv("MDPLANG_MAX_STATES", "1000"),
    ):
        change()
        assert [skipped(spec), skipped(spec)] == [False, True]
    for options in (["--set", "r=-2"], ["--tolerance", "1e-3"], ["--explain"], ["--deterministic"], ["--force"]):
        skipped(spec)
        assert not skipped(spec, *options)


def test_a_skipped_spec_keeps_its_exit_code_and_its_warnings():
    spec = save("late.mdp", CORRIDOR + TOO_LATE + "reward 1 when goal")
    first, second = (mdplang("compile", spec, "--json") for _ in range(2))
    assert (first.code, first.json["status"]) == (1, "infeasible")
    assert "warning" in first.err
    assert second == first


def test_watch_compiles_again_when_an_import_is_saved_or_a_missing_map_arrives():
    def result():
        try:
            return stored("hall")
        except OSError:
            return {}

    base = save("common/base.mdp", CORRIDOR)
    save("specs/hall.mdp", 'import "../common/base.mdp"')
    process = start("compile", "specs", "--watch", "--no-report")
    try:
        wait_for(lambda: result().get("value") == approx(-4))
        save(base, "grid from \"floor.txt\"\nstart at 'S'\ngoal at 'G'\nreward -1")
        wait_for(lambda: result().get("status") == "error")
        save("common/floor.txt", "S.G")
        wait_for(lambda: result().get("value") == approx(-2))
        save("specs/other.mdp", CORRIDOR)
        wait_for(Path("build/other/result.json").exists)
    finally:
        process.kill()
    assert "Traceback" not in finish(process).err

"""mdplang replaces or removes only what it wrote, and leaves nothing stale that looks current."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdplang as library
from mdplang.workspace.sources import save_converted
from tests.cli.running import mdplang
from tests.cli.workspace import CORRIDOR, GAMBLE, TOO_LATE, contents, save, scratch  # noqa: F401

ROUTE = ("--from", "x=0,y=0", "--to", "x=2,y=0")
WRITERS = {
    "results.xml": ("test", "hall.mdp", "--junit"),
    "out.csv": ("export", "hall.mdp", "-o"),
    "out.drn": ("export", "hall.mdp", "-o"),
    "out.dot": ("export", "hall.mdp", "-o"),
    "out.npz": ("export", "hall.mdp", "-o"),
    "small.npz": ("minimize", "hall.mdp", "-o"),
    "levels.npz": ("route", "hall.mdp", "--save"),
    "run.gif": ("simulate", "hall.mdp", "--gif"),
}
COMMANDS = {
    "policy.npz": ("compile",),
    "model.npz": ("compile",),
    "report.html": ("compile",),
    "result.json": ("compile",),
    "sweep.csv": ("sweep", "--vary", "n=3,4", "-j1"),
    "sweep.html": ("sweep", "--vary", "n=3,4", "-j1"),
    "routes.html": ("route", *ROUTE),
}


@pytest.fixture(autouse=True)
def hall(scratch):  # noqa: F811
    return save("hall.mdp", CORRIDOR + "expect states >= 2\n")


def value_in(folder):
    return json.loads(Path(folder, "result.json").read_bytes())["value"]


@pytest.mark.parametrize("name", WRITERS)
def test_a_named_output_replaces_an_earlier_one_but_never_the_users_file(name):
    path = save(name, "state,action,value\nmine,mine,1\n")
    run = mdplang(*WRITERS[name], name)
    assert (run.code, path.read_text()) == (2, "state,action,value\nmine,mine,1\n")
    assert f"{name} exists, and mdplang did not write it" in run.err
    path.write_text("")
    assert mdplang(*WRITERS[name], name).code == 0
    first = path.read_bytes()
    assert mdplang(*WRITERS[name], name, "--set", "n=3").code == 0
    assert path.read_bytes() != first or name == "results.xml"


@pytest.mark.parametrize(
    "words", [("test", "--junit", "other.mdp", "hall.mdp"), ("export", "hall.mdp", "--to", "csv", "-o", "other.mdp")]
)
def test_no_output_takes_the_place_of_a_spec(words):
    other = save("other.mdp", GAMBLE)
    assert (mdplang(*words).code, other.read_text()) == (2, GAMBLE)


def test_python_replaces_only_its_own_files_too():
    solution = library.load("hall.mdp").solve()
    np.savez("mine.npz", weights=np.arange(3))
    for write in (solution.model.save, solution.report, solution.policy.save):
        with pytest.raises(library.SpecError, match="did not write it"):
            write("mine.npz")
        write("ours")
    assert np.load("mine.npz")["weights"].tolist() == [0, 1, 2]


def test_a_link_stays_a_link():
    Path("latest.csv").symlink_to("dated.csv")
    assert [mdplang("export", "hall.mdp", "-o", "latest.csv").code for _ in range(2)] == [0, 0]
    assert Path("latest.csv").is_symlink()
    assert "right" in Path("dated.csv").read_text()


def test_a_converted_spec_is_replaced_until_it_is_edited():
    path = Path("converted.mdp")
    save_converted(path, GAMBLE)
    save_converted(path, CORRIDOR)
    assert library.load(path).solve().value == approx(-4)
    assert mdplang("fmt", "--check", path).code == 0
    for edited in (path.read_text() + TOO_LATE, TOO_LATE + path.read_text(), GAMBLE):
        path.write_text(edited)
        with pytest.raises(library.SpecError, match="not as `mdplang convert` left it"):
            save_converted(path, CORRIDOR)
        assert path.read_text() == edited


@pytest.mark.parametrize("name", COMMANDS)
def test_a_users_file_in_the_output_folder_stops_the_command(name):
    command, *options = COMMANDS[name]
    mine = save(f"build/hall/{name}", "mine")
    run = mdplang(command, "hall.mdp", *options)
    assert (run.code, mine.read_text()) == (2, "mine")
    assert f"{name} is in the way" in run.err
    mine.unlink()
    assert mdplang(command, "hall.mdp", *options).code == 0


@pytest.mark.parametrize("compiled_before", [False, True])
@pytest.mark.parametrize("text", ["gird 3 x 3", CORRIDOR + TOO_LATE], ids=["faulty", "infeasible"])
def test_a_policy_that_the_user_saved_outlives_a_spec_that_has_none(hall, text, compiled_before):
    if compiled_before:
        mdplang("compile", hall, "--no-report")
    library.load(hall, p=0.5, n=6).solve().policy.save("build/hall/policy.npz")
    mine = Path("build/hall/policy.npz").read_bytes()
    for _ in range(2):
        assert mdplang("compile", save(hall, text), "--no-report").code in (1, 2)
    assert Path("build/hall/policy.npz").read_bytes() == mine


def test_an_edited_output_is_set_aside(hall):
    mdplang("compile", hall)
    page = Path("build/hall/report.html")
    page.write_bytes(edited := page.read_bytes() + b"<p>My notes</p>")
    run = mdplang("compile", hall)
    assert (run.code, contents("build/hall")["report-changed-1.html"]) == (0, edited)
    assert "kept as report-changed-1.html" in run.err


def test_the_users_own_index_is_left_alone():
    page = save("index.html", "<!doctype html>mine")
    for _ in range(2):
        run = mdplang("compile", ".", "-o", ".")
        assert (run.code, page.read_text()) == (0, "<!doctype html>mine")
        assert "no index is written" in run.err
    assert "index.html" not in Path("hall/report.html").read_text("utf-8")


@pytest.mark.parametrize("options", [("--set", "m=3"), ("--set", "n=-1"), ("--max-states", "2"), ("--tolerance", "7")])
def test_a_faulty_command_keeps_the_outputs_of_an_unchanged_spec(hall, options):
    mdplang("compile", hall)
    earlier = contents("build/hall")
    run = mdplang("compile", hall, *options)
    assert run.code in (2, 3)
    assert "earlier outputs are kept" in run.err
    assert contents("build/hall") == earlier
    mdplang("compile", save(hall, CORRIDOR + "reward -1"), *options)
    assert contents("build/hall").keys() == {"result.json"}


@pytest.mark.parametrize("name", ["policy.npz", "sweep.csv", "routes.html"])
def test_a_namesake_compiled_later_gets_its_own_folder(name):
    command, *options = COMMANDS[name]
    first, second = save("a/r.mdp", CORRIDOR), save("b/r.mdp", CORRIDOR + "reward -1")
    mdplang(command, first, *options)
    earlier = contents("build/r")
    for _ in range(2):
        run = mdplang(command, second, *options)
        assert (run.code, contents("build/r")) == (0, earlier)
        assert "holds the outputs of another spec" in run.err
    assert Path("build/b-r", name).exists()


def test_namesakes_keep_their_folders_until_one_of_them_goes():
    first, second = save("a/r.mdp", CORRIDOR), save("b/r.mdp", CORRIDOR + "reward -1")
    mdplang("compile", first, second, "--no-report", "-j1")
    mdplang("compile", second, "--no-report")
    assert (value_in("build/a-r"), value_in("build/b-r"), Path("build/r").exists()) == (approx(-4), approx(-8), False)
    first.unlink()
    mdplang("compile", second, "--no-report")
    assert (value_in("build/r"), Path("build/b-r").exists()) == (approx(-8), False)


@pytest.mark.parametrize("left_out", [(), (".mdplang",)], ids=["whole", "without its records"])
def test_a_copy_of_a_project_still_owns_its_outputs(monkeypatch, left_out):
    monkeypatch.chdir(save("first/hall.mdp", CORRIDOR).parent)
    mdplang("compile", "hall.mdp", "--no-report")
    shutil.copytree(".", "../second", copy_function=shutil.copy, ignore=shutil.ignore_patterns(*left_out))
    monkeypatch.chdir("../second")
    assert mdplang("compile", save("hall.mdp", CORRIDOR + TOO_LATE), "--no-report").code == 1
    assert contents("build/hall").keys() == {"model.npz", "result.json"}


def test_the_csv_of_a_spec_that_has_become_infeasible_goes(hall):
    mdplang("export", hall, "--to", "csv")
    run = mdplang("export", hall, "--to", "csv", "--set", "m=1")
    assert "hall.csv stays as an earlier export left it" in run.err
    assert mdplang("export", save(hall, CORRIDOR + TOO_LATE), "--to", "csv").code == 1
    assert [path.name for path in Path().glob("*.csv")] == ["hall-outdated-1.csv"]


@pytest.mark.parametrize("name", ["report.html", "sweep.html", "routes.html"])
def test_no_report_removes_the_earlier_page_but_not_the_users(name):
    command, *options = COMMANDS[name]
    page = Path("build/hall", name)
    mdplang(command, "hall.mdp", *options)
    assert mdplang(command, "hall.mdp", *options, "--no-report").code == 0
    assert not page.exists()
    save(page, "mine")
    assert mdplang(command, "hall.mdp", *options, "--no-report", "--set", "p=0.1").code == 0
    assert page.read_text() == "mine"


def test_files_of_an_earlier_version_are_named(hall):
    mdplang("sweep", hall, "--vary", "n=3,4", "-j1")
    assert mdplang("compile", ".").err == ""
    run = mdplang("compile", save(hall, CORRIDOR + "reward -1"))
    assert "made from an earlier version of this spec: build/hall/sweep.html, build/hall/sweep.csv" in run.err
    save(hall, CORRIDOR)
    mdplang("compile", save("other.mdp", GAMBLE))
    assert Path("build/index.html").read_text("utf-8").count("The spec has changed since") == 1


@pytest.mark.parametrize("lose", [lambda: shutil.rmtree("out/deep/.mdplang"), lambda: None], ids=["deleted", "moved"])
def test_a_typo_keeps_the_outputs_without_their_record(hall, lose):
    mdplang("compile", hall, "--no-report")
    Path("out").mkdir()
    earlier = contents(Path("build").rename("out/deep") / "hall")
    lose()
    assert mdplang("compile", hall, "-o", "out/deep", "--set", "m=3").code == 2
    assert contents("out/deep/hall") == earlier


def test_a_sweep_that_fails_everywhere_keeps_the_earlier_one(hall):
    mdplang("sweep", hall, "--vary", "n=3,4", "-j1")
    earlier = contents("build/hall")
    assert mdplang("sweep", hall, "--vary", "n=3,4", "-j1", "--max-states", 2).code == 3
    assert contents("build/hall") == earlier


def test_only_a_policy_replaces_a_policy(hall):
    mdplang("compile", hall, "--no-report")
    assert mdplang("export", hall, "--to", "npz", "-o", "build/hall/policy.npz").code == 2
    assert library.load_policy("build/hall/policy.npz").episode().act({"x": 0}) == "right"

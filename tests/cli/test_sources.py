"""`check`, `fmt` and `new`, and the frame around every command."""

import shlex
from pathlib import Path

import pytest
import yaml

from mdplang.cli.main import COMMANDS
from mdplang.workspace.sources import catalogue
from tests.cli.running import ROOT, finish, mdplang, start
from tests.cli.workspace import CORRIDOR, contents, save, scratch  # noqa: F401

UNTIDY = "grid 3   x 1 # a hall\nstart at (0,0)\ngoal at (2,0)\n"
TIDY = "grid 3 x 1  # a hall\nstart at (0, 0)\ngoal at (2, 0)\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help(command):
    run = mdplang(command, "--help")
    assert (run.code, run.out.startswith(f"usage: mdplang {command}")) == (0, True)


@pytest.mark.parametrize(
    ("words", "advice"),
    [
        ("compiel hall.mdp", "did you mean `compile`?"),
        ("hall.mdp", "mdplang compile hall.mdp"),
        ("compile hall.mdp --jsno", "did you mean `--json`?"),
        ("compile hall.mdp --set nn=3", "did you mean `n`?"),
        ("compile hall.mdp --set n", "needs a name and a value"),
        ("compile hall.mdp --tolerance nan", "not a number above 0"),
        ("compile hal.mdp", "did you mean `hall.mdp`?"),
        ("check empty", "there is no .mdp file under empty"),
        ("new second --from rock", "did you mean `rocks`?"),
        ("new hall", "already exists"),
    ],
)
def test_a_slip_on_the_command_line_gets_a_way_out(words, advice):
    save("hall.mdp", CORRIDOR)
    Path("empty").mkdir()
    run = mdplang(*words.split())
    assert (run.code, run.out) == (2, "")
    assert advice in run.err
    assert Path("hall.mdp").read_text() == CORRIDOR


def test_check_goes_on_after_a_fault_and_writes_nothing():
    save("a.mdp", CORRIDOR + "reward stok")
    save("b.mdp", CORRIDOR)
    run = mdplang("check", ".", "--json", "--set", "n=9")
    faulty, sound = run.json_lines
    assert (run.code, faulty["errors"][0]["line"], sound["states_at_most"]) == (2, 8, 9)
    assert contents(".").keys() == {"a.mdp", "b.mdp"}


def test_check_states_a_huge_size_briefly():
    spec = save("huge.mdp", "var on[1..5000]: bool = false\ndiscount 0.5\naction flip(i: 1..5000) { on[i] = true }")
    assert "at most 1e1506 states" in mdplang("check", spec).out


@pytest.mark.parametrize(("words", "unneeded"), [("--help", "numpy lark"), ("check hall.mdp", "scipy numba jinja2")])
def test_light_commands_import_nothing_heavy(words, unneeded):
    save("hall.mdp", CORRIDOR)
    run = finish(start(*words.split(), env={"PYTHONPROFILEIMPORTTIME": "1"}))
    imported = {line.rpartition("|")[2].strip() for line in run.err.splitlines()}
    assert "argparse" in imported
    assert imported.isdisjoint([*unneeded.split(), "rich"])


def test_fmt_rewrites_what_it_can_parse_and_nothing_else():
    spec, broken = save("a.mdp", UNTIDY), save("b.mdp", "grid   3 x")
    assert mdplang("fmt", "--check", spec).code == 1
    assert "+start at (0, 0)" in mdplang("fmt", "--diff", spec).out
    assert spec.read_text() == UNTIDY
    assert mdplang("fmt", ".").code == 2
    assert (spec.read_text(), broken.read_text()) == (TIDY, "grid   3 x")
    stamp = spec.stat().st_mtime_ns
    assert (mdplang("fmt", "--check", spec).code, mdplang("fmt", spec).code) == (0, 0)
    assert spec.stat().st_mtime_ns == stamp


def test_fmt_keeps_links_permissions_and_windows_line_ends():
    target = save("target.txt", UNTIDY.replace("\n", "\r\n"))
    target.chmod(0o640)
    mode = target.stat().st_mode
    Path("link.mdp").symlink_to(target)
    mdplang("fmt", "link.mdp")
    assert Path("link.mdp").is_symlink()
    assert (target.read_bytes(), target.stat().st_mode) == (TIDY.replace("\n", "\r\n").encode(), mode)


def test_the_pre_commit_hooks_catch_what_they_should():
    def run(hook, changed):
        names = changed if hook.get("pass_filenames", True) else []
        return mdplang(*shlex.split(hook["entry"])[1:], *hook.get("args", []), *names).code

    fmt, check = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_bytes())
    base = save("base.mdp", "grid 3   x 1")
    save("hall.mdp", 'import "base.mdp"\nstart at (2, 0)\ngoal at (0, 0)\n')
    assert (run(fmt, [base]), run(check, [base]), base.read_text()) == (0, 0, "grid 3 x 1\n")
    assert run(check, [save(base, "grid 2 x 1\n")]) == 2


@pytest.mark.parametrize("example", catalogue())
def test_every_example_starts_a_sound_spec_that_stands_apart_from_the_package(example):
    mine = save("work/my spec_base.mdp", "# mine\n")
    assert mdplang("new", "work/my spec", "--from", Path(example).name).code == 0
    assert mdplang("check", "work/my spec.mdp").code == 0
    assert mine.read_text() == "# mine\n"

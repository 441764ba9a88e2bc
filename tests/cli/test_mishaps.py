"""Nothing is lost and nothing goes stale, whatever stops a compile."""

import errno
import json
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from pytest import approx

import mdplang as library
from tests.cli.running import finish, mdplang, start
from tests.cli.workspace import CORRIDOR, TOO_LATE, contents, save, scratch, wait_for  # noqa: F401

ENDLESS = "var n: 0..10**8 = 0\naction count { n += 1 }\nterminal when n == 10**8\nreward -1"
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")


@pytest.fixture
def earlier():
    assert mdplang("compile", save("hall.mdp", CORRIDOR + "clusters 2")).code == 0
    return contents("build/hall")


def fill_the_disk(monkeypatch):
    def refuse(file, **arrays):
        file.write(b"PK")
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("numpy.savez", refuse)


@pytest.mark.parametrize(
    ("text", "status", "files"),
    [
        (CORRIDOR + TOO_LATE, "infeasible", {"result.json", "report.html", "model.npz"}),
        (CORRIDOR + "rewrad 1", "error", {"result.json"}),
        (CORRIDOR + "reward 1 / (x - 2)", "error", {"result.json"}),
        (CORRIDOR + "horizon 1e12", "limit", {"result.json"}),
    ],
)
def test_an_older_policy_never_looks_current(earlier, text, status, files):
    save("build/hall/notes.txt", "mine")
    mdplang("compile", save("hall.mdp", text))
    assert contents("build/hall").keys() == {*files, "notes.txt"}
    assert json.loads(contents("build/hall")["result.json"])["status"] == status


def test_a_mistyped_path_touches_nothing(earlier):
    assert mdplang("compile", "elsewhere/hall.mdp").code == 2
    assert contents("build/hall") == earlier


def test_a_full_disk_leaves_the_earlier_outputs_whole(earlier, monkeypatch):
    fill_the_disk(monkeypatch)
    run = mdplang("compile", "hall.mdp", "--set", "n=7")
    assert run.code == 2
    assert "No space left on device" in run.err
    assert contents("build/hall") == earlier


def test_a_full_disk_does_not_keep_the_policy_of_a_spec_that_is_now_infeasible(earlier, monkeypatch):
    fill_the_disk(monkeypatch)
    assert mdplang("compile", save("hall.mdp", CORRIDOR + TOO_LATE)).code == 2
    assert not Path("build/hall/policy.npz").exists()


def test_ctrl_c_among_the_renames_still_gives_one_whole_set(earlier, monkeypatch):
    rename, pressed = Path.replace, []

    def interrupted(draft, target):
        if target == Path("build/hall/model.npz") and not pressed:
            pressed.append(True)
            raise KeyboardInterrupt
        return rename(draft, target)

    monkeypatch.setattr(Path, "replace", interrupted)
    assert mdplang("compile", "hall.mdp", "--set", "n=7").code == 130
    assert json.loads(contents("build/hall")["result.json"])["states"] == 7
    assert len(library.load_model("build/hall/model.npz").states) == 7
    assert len(library.load_policy("build/hall/policy.npz").states) == 7


def test_an_output_folder_that_is_a_file_is_a_plain_error():
    run = mdplang("compile", save("hall.mdp", CORRIDOR), "-o", "hall.mdp", "--json")
    assert (run.code, run.json["status"]) == (2, "error")
    assert "cannot write to hall.mdp" in run.err


@posix_only
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_stopped_compile_leaves_the_earlier_outputs_and_no_worker(earlier, stop):
    specs = save("hall.mdp", ENDLESS), save("other.mdp", ENDLESS)
    process = start("compile", *specs, "-j2", "--max-states", "2e8")
    wait_for(Path("build/.mdplang/other.lock").exists)
    workers = psutil.Process(process.pid).children()
    process.send_signal(stop)
    run = finish(process)
    assert (run.code, run.err) == ((130, "interrupted\n") if stop == signal.SIGINT else (-stop, ""))
    assert len(workers) == 2
    wait_for(lambda: not any(map(_is_running, workers)))
    assert contents("build/hall") == earlier
    assert mdplang("compile", save("hall.mdp", CORRIDOR)).code == 0


@posix_only
def test_a_terminal_gets_a_bar_for_work_that_lasts():
    screen, terminal = os.openpty()
    process = start("compile", save("hall.mdp", ENDLESS), "--max-states", "2e8", stderr=terminal, env={"TERM": "xterm"})
    os.close(terminal)
    try:
        shown = b""
        while "━".encode() not in shown:
            shown += os.read(screen, 4096)
        process.send_signal(signal.SIGINT)
        while b"interrupted" not in shown:
            shown += os.read(screen, 4096)
    finally:
        run = finish(process)
        os.close(screen)
    # Python ends by the signal itself if it came during an `exec`, as in an import. A shell shows 130 for both.
    assert (run.code in (130, -signal.SIGINT), run.out, b"Traceback" in shown) == (True, "", False)


def _is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_two_compiles_at_once_leave_one_matching_set():
    spec = save("hall.mdp", CORRIDOR)
    runs = [finish(process) for process in [start("compile", spec, "--set", f"n={n}", "--json") for n in (3, 9)]]
    assert [run.json["value"] for run in runs] == approx([-2, -8])
    states = json.loads(contents("build/hall")["result.json"])["states"]
    assert len(library.load_policy("build/hall/policy.npz").states) == states
    assert len(library.load_model("build/hall/model.npz").states) == states


def test_no_utf8_locale_is_needed():
    spec = save("café/entrée.mdp", f'title "Entrée"\n{CORRIDOR}measure arrivée: F goal')
    plain = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONWARNDEFAULTENCODING": "1"}
    run = finish(start("compile", spec.parent, "--explain", env=plain))
    assert run.code == 0
    assert run.out.isascii()
    assert "mdplang/" not in run.err
    assert "Entrée" in Path("build/entrée/report.html").read_text("utf-8")
    assert "entr%C3%A9e/report.html" in Path("build/index.html").read_text("utf-8")

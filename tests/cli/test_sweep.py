import csv
import json
import os
import subprocess
import sys
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import psutil
import pytest
from pytest import approx

from mdplang import sweep as running
from mdplang.sweep import read_values, solve_point
from mdplang.version import __version__
from mdplang.workers import Workers
from mdplang.workspace.settings import Settings
from tests.cli.running import finish, mdplang, start
from tests.cli.workspace import CORRIDOR, save, scratch, wait_for  # noqa: F401

JOURNAL = Path("build/.mdplang/hall.sweep.jsonl")
MAPPED = "param p = 0\nparam map = \"floor.txt\"\ngrid from map\nslip p in place\nstart at 'S'\ngoal at 'G'\nreward -1"


def sheet(name="hall"):
    with Path("build", name, "sweep.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def journal_lines():
    return JOURNAL.read_bytes().count(b"\n") if JOURNAL.exists() else 0


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("0:0.3:0.1", [0, Fraction(1, 10), Fraction(2, 10), Fraction(3, 10)]),
        ("1:3, 3, 10", [1, 2, 3, 10]),
        ("1..2", [1, 2]),
        ("1:-1:-1", [1, 0, -1]),
        ("0:1:0.4", [0, Fraction(2, 5), Fraction(4, 5)]),
        ("1,1.0,true", [1, True]),
        ('../a.map,C:/b.map,"x,y"', ["../a.map", "C:/b.map", "x,y"]),
        ("[1,2],[3,4]", [(1, 2), (3, 4)]),
    ],
)
def test_values(text, values):
    assert repr(read_values("n", text)) == repr(values)


@pytest.mark.parametrize(
    ("words", "code", "advice"),
    [
        ("--vary n=5:1", 2, "FIRST:LAST:STEP"),
        ("--vary n=1:5:0", 2, "FIRST:LAST:STEP"),
        ("--vary p=0:0.4", 2, "FIRST:LAST:STEP"),
        ("--vary n=5,,6", 2, "empty value"),
        ("--vary nn=5,6", 2, "did you mean `n`?"),
        ("--vary n=5 --set n=6", 2, "given twice"),
        ("--vary p=0:1:1e-12", 3, "MDPLANG_MAX_POINTS"),
        ("--vary p=0:1:0.001 --vary n=1:1000", 3, "MDPLANG_MAX_POINTS"),
    ],
)
def test_a_faulty_sweep_is_refused_before_it_starts(words, code, advice):
    run = mdplang("sweep", save("hall.mdp", CORRIDOR), *words.split())
    assert run.code == code
    assert advice in run.err
    assert not Path("build/hall").exists()


def test_every_combination_is_a_row_even_if_it_fails_or_is_infeasible():
    spec = save("hall.mdp", CORRIDOR + "require soon: F[0,4] goal with probability >= 0.5")
    run = mdplang("sweep", spec, "--vary", "n=2,5", "--vary", "p=0:1.5:0.5", "-j1")
    rows = sheet()
    assert run.code == 0
    assert [(row["n"], row["p"]) for row in rows] == [(n, p) for n in "25" for p in ("0", "0.5", "1", "1.5")]
    assert [row["status"] for row in rows if row["n"] == "5"] == ["optimal", "infeasible", "error", "error"]
    assert (float(rows[1]["value"]), float(rows[1]["probability(soon)"])) == approx((-2, 15 / 16))
    assert float(rows[5]["best(soon)"]) == approx(1 / 16)
    assert "1.5" in rows[3]["error"]
    assert "infeasible" in Path("build/hall/sweep.html").read_text("utf-8")


def test_text_stays_text_in_a_spreadsheet_and_numbers_stay_numbers():
    spec = save("hall.mdp", CORRIDOR + 'param status = "a"')
    mdplang("sweep", spec, "--vary", 'status="=1+1","@x","-y","a,b"', "--no-report", "-j1")
    assert [row["param status"] for row in sheet()] == ["'=1+1", "'@x", "'-y", "a,b"]
    assert {(row["status"], round(float(row["value"]))) for row in sheet()} == {("optimal", -4)}


def test_a_stopped_sweep_carries_on_unless_a_file_has_changed(monkeypatch):
    solve, solved = running.solve_point, []

    def solve_or_stop(version, spec, files, settings):
        solved.append(settings.params["p"])
        if len(solved) == 3:
            raise KeyboardInterrupt
        return solve(version, spec, files, settings)

    monkeypatch.setattr(running, "solve_point", solve_or_stop)
    words = "sweep", save("hall.mdp", MAPPED), "--vary", "p=0:0.75:0.25", "-j1", "--no-report"
    save("floor.txt", "S..G")
    assert mdplang(*words).code == 130
    JOURNAL.write_bytes(JOURNAL.read_bytes() + b'{"key": "torn')
    assert "2 points kept" in mdplang(*words).err
    assert solved == [0, 0.25, 0.5, 0.5, 0.75]
    assert [float(row["value"]) for row in sheet()] == approx([-3, -4, -6, -12])
    assert "4 points kept" in mdplang(*words).err

    save("floor.txt", "SG..")
    mdplang(*words)
    assert [float(row["value"]) for row in sheet()] == approx([-1, -4 / 3, -2, -4])


def sweep_and_kill(find_victim, *words):
    """Sixty points over two maps, with one worker killed once the first few are in."""
    save("near.txt", "S.G")
    save("far.txt", "S...G")
    varied = "--vary", "p=0:0.58:0.02", "--vary", "map=near.txt,far.txt"
    process = start("sweep", save("hall.mdp", MAPPED), *varied, "--no-report", *words)
    try:
        wait_for(lambda: journal_lines() >= 4 or process.poll() is not None)
        find_victim(process).kill()
    finally:
        run = finish(process)
    assert run.code == 0, run.err
    expected = [-steps / (1 - index / 50) for index in range(30) for steps in (2, 4)]
    assert [float(row["value"]) for row in sheet()] == approx(expected)
    assert journal_lines() == 60


def test_a_local_worker_that_is_killed_costs_no_row():
    sweep_and_kill(lambda sweep: psutil.Process(sweep.pid).children()[0], "-j2")


def test_a_dask_cluster_needs_no_shared_files_and_survives_a_lost_worker(tmp_path):
    distributed = pytest.importorskip("distributed")
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    with ExitStack() as stack:

        def dask(*words):
            command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
            quiet = {**os.environ, "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False"}
            process = stack.enter_context(
                subprocess.Popen(command, cwd=elsewhere, env=quiet, stderr=subprocess.DEVNULL)
            )
            stack.callback(process.kill)
            return process

        def address():
            try:
                return json.loads((elsewhere / "scheduler.json").read_bytes())["address"]
            except (OSError, ValueError):
                return None

        dask("scheduler", "--port", "0")
        workers = [dask("worker", "--nthreads", "1", "--no-nanny", "--local-directory", f"w{n}") for n in (1, 2)]
        with distributed.Client(wait_for(address)) as client:
            client.wait_for_workers(2, timeout=120)
        sweep_and_kill(lambda sweep: workers[0], "--scheduler", address())


def test_a_worker_finds_files_that_were_named_on_windows():
    files = {
        r"C:\work\specs\hall.mdp": b'import "common/base.mdp"',
        r"C:\work\specs\common\base.mdp": b'grid from "D:/maps/hall.txt"\nstart at (0, 0)\ngoal at (3, 0)\nreward -1',
        r"D:\maps\hall.txt": b"....",
    }
    assert solve_point(__version__, "C:/work/specs/hall.mdp", files, Settings())["value"] == approx(-3)


def what_a_worker_reads():
    return os.path.samestat(os.fstat(0), Path(os.devnull).stat()), "numpy" in sys.modules


def test_no_thread_of_a_worker_waits_on_its_standard_input():
    with Workers(1) as workers:
        assert workers.submit(what_a_worker_reads).result() == (True, True)

"""A table is one of a spec's inputs, for every command."""

import csv
import json
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
from pytest import approx

from mdplang import sweep
from mdplang.workspace.settings import Settings
from mdplang.workspace.watching import changes
from tests.cli.running import mdplang
from tests.cli.workspace import save, scratch, wait_for  # noqa: F401

SHOP = """param n = 1
param file = "data/prices.csv"
table prices from file
horizon 1
var sold: bool = false
action sell { reward n * prices[1] }
"""


def shop(price, name="data/prices.csv"):
    save(name, f"item,price\n1,{price}\n")
    return save("shop.mdp", SHOP)


def swept(*words):
    run = mdplang("sweep", "shop.mdp", "--no-report", *words)
    assert run.code == 0, run.err
    with Path("build/shop/sweep.csv").open(encoding="utf-8", newline="") as file:
        return [float(row["value"]) for row in csv.DictReader(file)]


def test_compile_and_check_see_a_change():
    for price in (2, 3):
        assert mdplang("compile", shop(price), "--json", "--no-report").json["value"] == approx(price)
    assert mdplang("check", ".").code == 0  # as the pre-commit hook runs it
    shop("n/a")
    assert "prices.csv, row 2" in mdplang("check", ".").err


def test_watch_sees_a_change():
    spec = shop(2)
    watch = changes([spec], Settings())
    next(watch)
    for price in (3, "n/a", 3):
        shop(price)
        assert next(watch) == ([spec], [spec])


def test_diff_sees_a_change():
    for folder, price in (("old", 2), ("new", 3)):
        save(f"{folder}/shop.mdp", shop(price, f"{folder}/data/prices.csv").read_text())
    run = mdplang("diff", "old/shop.mdp", "new/shop.mdp")
    assert run.code == 1
    assert "prices.csv" in run.out


def test_a_stopped_sweep_keeps_no_point_of_an_earlier_table(monkeypatch):
    solve = sweep.solve_point

    def stop_at_the_last(version, spec, files, settings):
        if settings.params["n"] == 3:
            raise KeyboardInterrupt
        return solve(version, spec, files, settings)

    with monkeypatch.context() as patch:
        patch.setattr(sweep, "solve_point", stop_at_the_last)
        assert mdplang("sweep", shop(2), "--vary", "n=1:3", "-j1", "--no-report").code == 130
    shop(5)
    assert swept("--vary", "n=1:3", "-j1") == approx([5, 10, 15])


def test_tables_travel_to_dask_workers():
    pytest.importorskip("distributed")
    elsewhere = save("elsewhere/empty", "").parent
    shop(2, "a.csv")
    shop(7, "data/prices.csv")

    def address():
        with suppress(OSError, ValueError):
            return json.loads((elsewhere / "scheduler.json").read_bytes())["address"]

    with ExitStack() as stack:
        for words in (["scheduler", "--port", "0"], ["worker", "--nthreads", "1", "--no-nanny"]):
            command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
            command += ["--dashboard-address", "127.0.0.1:0", "--scheduler-file", "scheduler.json"]
            process = stack.enter_context(subprocess.Popen(command, cwd=elsewhere, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
        assert swept("--vary", "file=a.csv,data/prices.csv", "--scheduler", wait_for(address)) == approx([2, 7])


@pytest.mark.parametrize(
    ("header", "command"),
    [("item,price", "test --junit"), ("item,price", "export -o"), ("action,value", "export -o")],
)
def test_no_command_overwrites_a_table(header, command):
    spec, text = shop(2), f"{header}\r\n1,2\r\n"
    table, (name, *words) = save("data/prices.csv", text), command.split()
    run = mdplang(name, spec, *words, table)
    assert table.read_bytes() == text.encode()
    assert run.code == 2
    assert "earlier export" not in run.err


@pytest.mark.parametrize(("example", "table"), [("cohort", "life.csv"), ("network_star", "star.csv")])
def test_an_example_brings_its_tables(example, table):
    own = save(f"mine_{table}", "the user's own")
    assert mdplang("new", "mine", "--from", example).code == 0
    run = mdplang("check", "mine.mdp")
    assert run.code == 0, run.err
    assert own.read_text() == "the user's own"


def test_a_table_that_begins_like_a_policy_export_is_not_replaced_by_a_test_report():
    Path("prices.csv").write_bytes(table := b"action,value\r\nbuy,3\r\n")
    spec = save("shop.mdp", "horizon 1\nreward 1\nexpect value == 1")
    assert mdplang("test", spec, "--junit", "prices.csv").code == 2
    assert Path("prices.csv").read_bytes() == table

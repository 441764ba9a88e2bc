"""The project's own checks can fail: CI's guard against tests that do not run, and the ban on import circles."""

import os
import shutil
import subprocess
import sys

import grimp
import networkx
import pytest

from tests.cli.running import ROOT
from tests.cli.workspace import save, scratch  # noqa: F401

PASSING = "def test_it():\n    assert 1 + 1 == 2\n"


def run_suite(*options, ci):
    save("tests/test_sound.py", PASSING)
    shutil.copy(ROOT / "tests" / "conftest.py", "tests")
    shutil.copy(ROOT / "pyproject.toml", ".")
    command = [sys.executable, "-m", "pytest", "-q", *options]
    return subprocess.run(command, env={**os.environ, "CI": ci}, capture_output=True, text=True)


@pytest.mark.parametrize("options", [(), ("-n", "1")], ids=["alone", "xdist"])
@pytest.mark.parametrize(
    ("file", "text", "fault"),
    [
        ("tests/build/test_hidden.py", PASSING, "was not run"),
        ("tests/misnamed.py", PASSING, "was not run"),
        ("tests/test_module.py", f"import pytest\npytest.importorskip('no_such_module')\n{PASSING}", "was skipped"),
        ("tests/test_one.py", f"import pytest\n@pytest.mark.skip\n{PASSING}", "was skipped"),
    ],
    ids=["hidden", "misnamed", "skipped module", "skipped test"],
)
def test_a_test_that_does_not_run_fails_ci(file, text, fault, options):
    save(file, text)
    run = run_suite(*options, ci="true")
    assert run.returncode == 1
    assert any(f"FAILED in CI: {file}" in line and fault in line for line in run.stdout.splitlines())


def test_a_sound_suite_passes_ci_and_a_skip_is_allowed_elsewhere():
    assert run_suite("-n", "1", ci="true").returncode == 0
    save("tests/test_one.py", f"import pytest\n@pytest.mark.skip\n{PASSING}")
    assert run_suite(ci="").returncode == 0


def circles(package):
    imports = grimp.build_graph(package, cache_dir=None)
    graph = networkx.DiGraph({module: imports.find_modules_directly_imported_by(module) for module in imports.modules})
    return sorted(sorted(circle) for circle in networkx.strongly_connected_components(graph) if len(circle) > 1)


def test_no_modules_import_each_other():
    assert circles("mdplang") == []


def test_imports_for_types_and_inside_functions_count(monkeypatch, tmp_path):
    save("knot/__init__.py", "")
    save("knot/a.py", "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import knot.b")
    save("knot/b.py", "def late():\n    import knot.a")
    monkeypatch.syspath_prepend(tmp_path)
    assert circles("knot") == [["knot.a", "knot.b"]]

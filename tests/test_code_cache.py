"""Machine code from an earlier process is used only while all that it was made from is unchanged."""

import os
import shutil
import subprocess
import sys

import pytest

from mdplang import code_cache, storage

SHAPES = """
from typing import NamedTuple

SCALE, OFFSETS, SHIFT = 2, (10, 20), 100
Given = NamedTuple("Given", [("low", int), ("high", int)])
Made = NamedTuple("Made", [("first", int), ("second", int)])
"""
LOOPS = """
import shapes
from mdplang.kernels import kernel
from shapes import OFFSETS, SCALE, Made

@kernel
def scaled(number):
    return SCALE * number

@kernel
def loop(given):
    return scaled(given.high) + OFFSETS[0] + shapes.SHIFT + Made(1000, 2000).first
"""
RUN = """
from {} import loop
from shapes import Given

given = Given(low=1, high=3)
found = loop.compiled(given)
assert found == loop.interpreted(given), found
print(int("numba" not in sys.modules))
"""


def is_hit(folder, module="loops"):
    """In a new process, which also checks the result."""
    command = [sys.executable, "-B", "-c", f"import sys; sys.path.insert(0, {str(folder)!r})" + RUN.format(module)]
    env = {**os.environ, "NUMBA_CACHE_DIR": str(folder)}
    run = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (0, "")
    return bool(int(run.stdout))


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "shapes.py").write_text(SHAPES)
    (folder / "loops.py").write_text(LOOPS)
    assert not is_hit(folder)
    return folder


@pytest.fixture
def folder(original, tmp_path):
    """With the kernels in the cache."""
    return shutil.copytree(original, tmp_path / "copy")


def test_a_moved_file_is_a_miss(folder):
    assert is_hit(folder)
    (folder / "loops.py").rename(folder / "moved.py")
    assert not is_hit(folder, "moved")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ('("low", int), ("high", int)', '("high", int), ("low", int)'),
        ('("first", int), ("second", int)', '("second", int), ("first", int)'),
        ("= 2,", "= 3,"),
        ("(10, 20)", "(20, 10)"),
        ("100", "200"),
    ],
    ids=["an argument's fields", "a class's fields", "a callee's constant", "a tuple", "a module's attribute"],
)
def test_a_change_in_another_file_is_a_miss(folder, before, after):
    (folder / "shapes.py").write_text(SHAPES.replace(before, after))
    assert not is_hit(folder)


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))
    mask = os.umask(0)
    try:
        code_cache.CodeCache("key").write("signature", b"code")
    finally:
        os.umask(mask)
    assert code_cache.CodeCache("key").read("signature") == b"code"
    (path,) = tmp_path.rglob("*.bin")
    return path


@pytest.mark.parametrize(
    "expose",
    [
        lambda path, _: path.chmod(0o664),
        lambda path, _: path.chmod(0o606),
        lambda path, _: path.parent.chmod(0o777),
        lambda path, _: path.symlink_to(path.rename(path.parents[1] / "elsewhere")),
        lambda path, monkeypatch: (
            monkeypatch.setattr(storage, "_USER", os.geteuid() + 1),
            path.parent.rename(path.parents[1] / f"mdplang-code-{os.geteuid() + 1}"),
        ),
    ],
    ids=["group", "others", "folder", "link", "owner"],
)
def test_code_that_another_user_could_have_written_is_not_loaded(stored, expose, monkeypatch):
    expose(stored, monkeypatch)
    assert code_cache.CodeCache("key").read("signature") is None


def test_pruning_removes_only_the_caches_own_files(stored, monkeypatch):
    (stored.parents[1] / "code").mkdir()
    theirs = [stored.with_name("firmware.bin"), stored.parents[1] / "code" / "weights.bin"]
    for path in theirs:
        path.write_bytes(b"mine")
        os.utime(path, (0, 0))
    monkeypatch.setattr(code_cache, "_MOST_KEPT", 8)
    for number in range(20):
        code_cache.CodeCache("key").write(str(number), b"code")
    assert all(path.exists() for path in theirs)
    assert len(list(stored.parent.iterdir())) <= 9

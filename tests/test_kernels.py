"""Every kernel does the same interpreted and compiled, and nothing depends on Numba's private interfaces."""

import copy
import importlib
import os
import pkgutil
import subprocess
import sys
import threading
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import mdplang
from mdplang.diagrams import manager
from mdplang.kernels import Kernel
from mdplang.routing import prepare
from mdplang.routing.levels import Scale, Sizes
from mdplang.solve import driver
from tests.dynamics.test_rationals import check_expressions
from tests.routing.examples import grid, rooms

ROOT = Path(__file__).parents[1]
PACKAGE, CASES = Path(mdplang.__file__).parent, ROOT / "tests" / "cases"
UNWRITTEN = 0xA5
COMPARED_CALLS = 20  # of each kernel
SOLVED = [
    "abstraction/clusters_without_slip",
    "answers/free_loop",
    "answers/no_step_cost",
    "answers/slow_mixing",
    "published/haddad_monmege",
    "requirements/door_and_horizon",
    "requirements/energy_budget",
    "requirements/tiny_unavoidable_risk",
]
FIELD = (
    "grid 24 x 24\nslip 0.4\nstart at (0, 0)\ngoal at (23, 23)\nreward -1\nregion mud where x * y % 7 == 3 reward -9"
)
TANGLE = (
    "discount 0.999\nvar n: 0..299 = 0\naction a(k: 1..3) { n = (n * 7 * k + uniform(0, 7) ** 2) % 300; reward n % 11 }"
)
TRAP = "var n: 0..3 = 0\naction a when n < 2 { n += uniform(1, 2) }\naction b { if n == 0 { n = 3 } }\n"
TRAP += "terminal when n == 3\nreward -1"
RINGS = """var n: 0..12 = 6; var lap: 0..3 = 0
action step(k: 1..2) { n = clamp(n + draw(k: 0.5, -k: 0.5), 0, 12); if n == 0 { n = 6; lap += 1 } }
terminal when n == 12 or lap == 3
"""


def run_workloads():
    for name in SOLVED:
        mdplang.load(CASES / f"{name}.mdp").solve()
    mdplang.load(CASES / "modelling/two_robots.mdp").solve()
    for text in (FIELD, TANGLE, TRAP):
        mdplang.loads(text).solve()
    mdplang.load(CASES / "published/haddad_monmege.mdp", N=100).solve()
    model = mdplang.load(CASES / "published/aima_4x3.mdp")
    model.simulate(model.solve().policy, episodes=200)
    model.distances(discount=0.9)
    model.distances([(0, 1)], discount=0.9)
    mdplang.load(CASES / "abstraction/mirror.mdp").minimize()
    mdplang.loads(TANGLE).minimize()
    hierarchy = prepare(*grid(rooms(23)), (Scale(Sizes(30, 240, 120), Sizes(8, 60, 40), top=20),))
    hierarchy.route(0, 300).cost()
    check_expressions(200)
    mdplang.from_arrays(np.full((2, 3, 3), 1 / 3), np.ones((3, 2)), discount=0.5)
    with mock.patch.object(driver, "LARGE", 0):
        mdplang.loads(RINGS + "reward -1").solve()
        mdplang.loads(RINGS + "require F(n == 12 and lap == 1) with min probability").solve()
        climb = "var n: 0..3 = 0\naction up { n += chance(0.5) }\nterminal when n == 3\n"
        mdplang.loads(climb + "reward -1").solve()
        mdplang.loads(climb + "require F n == 3 with min probability").solve()
    mdplang.load(CASES / "requirements/coin_toss.mdp").solve(engine="symbolic").decisions()
    with mock.patch.multiple(manager, _FIRST_ROOM=16, _LEAST_COLLECTED=8):
        mdplang.loads(TRAP).solve(engine="symbolic")
    diagrams = manager.Manager(2)
    diagrams.variable(0).composed({0: diagrams.variable(1)})
    hall = "grid 4 x 1\nslip 0.1\nstart at (0, 0)\nreward x\ncriterion average\n"
    mdplang.loads(hall + "require (G F x == 0) and (G F x == 2)\nmeasure F[0,3] x == 3").solve(explain=False)


def all_kernels():
    names = [each.name for each in pkgutil.walk_packages([str(PACKAGE)], "mdplang.") if "__main__" not in each.name]
    return {each for name in names for each in vars(importlib.import_module(name)).values() if isinstance(each, Kernel)}


def marked_empty(shape, dtype=float):
    array = np.zeros(shape, dtype)
    array.reshape(-1).view(np.uint8)[:] = UNWRITTEN
    return array


def assert_same(found, expected, name):
    """But for the parts of an `np.empty` that the kernel never wrote."""
    if isinstance(expected, tuple):
        for pair in zip(found, expected, strict=True):
            assert_same(*pair, name)
        return
    if isinstance(expected, np.ndarray):
        written = expected.flatten().view(np.uint8).reshape(-1, expected.itemsize) != UNWRITTEN
        found, expected = (each.flatten()[written.any(axis=1)] for each in (found, expected))
    np.testing.assert_array_equal(found, expected, name)


def name_of(kernel):
    return f"{kernel.__module__}.{kernel.__name__}"


def test_every_kernel_gives_the_same_bits_interpreted_and_compiled(monkeypatch):
    kernels, compared, calls, lock, open_calls = all_kernels(), set(), Counter(), threading.RLock(), []

    def call_both_ways(kernel, *args):
        with lock, np.errstate(all="ignore"):
            if open_calls:  # the kernel that calls it is being compared
                compared.add(kernel)
                return kernel.interpreted(*args)
            calls[kernel] += 1
            if calls[kernel] > COMPARED_CALLS and calls[kernel] % 10:
                return kernel.compiled(*args)
            copies = copy.deepcopy(args)
            open_calls.append(kernel)
            with mock.patch("numpy.empty", marked_empty):
                expected = kernel.interpreted(*copies)
            compared.add(open_calls.pop())
            found = kernel.compiled(*args)
            assert_same((found, args), (expected, copies), name_of(kernel))
            return found

    monkeypatch.setattr(Kernel, "__call__", call_both_ways)
    monkeypatch.setattr(Kernel, "partial", lambda kernel, *args: partial(kernel, *args))
    run_workloads()
    assert sorted(map(name_of, kernels - compared)) == []


# It builds, samples and solves with compiled code. The guard is too close for that code to decide.
WORK = """
import gc; gc.disable()  # it would take a tenth of the time
import numpy as np, mdplang
from mdplang import kernels
from mdplang.dynamics import build
from mdplang.dynamics.generative import StepFunctionModel
kernels.LARGEST_INTERPRETED_ARRAY = 0
model = mdplang.loads('''
var n: 0..3 = 0
action go when 0.1 + (n + 1) * 1e-60 > 0.1 { n += chance(0.25 * (n + 1)); reward -(0.1 + (n + 1) * 1e-60 > 0.1) }
terminal when n == 3
''')
assert build(model.program, compiled=True).mdp.probabilities.tolist() == [0.25, 0.75, 0.5, 0.5, 0.75, 0.25]
sampler, rng = StepFunctionModel(model.program, compiled=True), np.random.default_rng(0)
assert list(sampler.step((1,), 0, rng)[1]) == [-1]
assert sampler.step_all(np.ones((9, 1), np.int64), np.zeros(9, np.int64), rng).tolist() == [[-1] * 9]
assert abs(model.solve().value + 4 + 2 + 4 / 3) < 1e-5
"""
BREAKAGES = {
    "nothing": "",
    "a module is missing": "import sys; sys.modules['mdplang.kernels.internals'] = None",
    "every call fails": "from mdplang.kernels import internals as i; i.cached = i.inline = i.CFunc = None",
    "the cache fails": "from mdplang.kernels import internals as i; i.dumps = i.pickle = None",
    "linking fails": "from mdplang.kernels import machine_code as m; m._link = None",
    "no JIT": "import os; os.environ['NUMBA_DISABLE_JIT'] = '1'",
}


@pytest.mark.parametrize("breakage", BREAKAGES)
def test_results_do_not_depend_on_private_interfaces(breakage, tmp_path):
    env = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)} if breakage != "nothing" else None
    command = [sys.executable, "-c", BREAKAGES[breakage] + WORK]
    run = subprocess.run(command, env=env, capture_output=True, text=True, check=False)
    assert (run.returncode, run.stderr) == (0, "")


def test_the_private_interfaces_work_with_this_numba(monkeypatch):
    """Or every process would compile everything again."""
    from mdplang.dynamics import build
    from mdplang.kernels import jit

    monkeypatch.setattr(jit, "_with_plain_callees", None)
    assert build(mdplang.loads(TRAP).program, compiled=True).mdp.state_count == 4


def test_a_second_run_of_a_large_spec_needs_no_numba(tmp_path):
    spec = tmp_path / "field.mdp"
    spec.write_text(FIELD.replace("24", "130").replace("reward -9", "reward -9 * sqrt(2)") + "\ncost c: x / 3")
    script = "import sys; from mdplang.cli import main; main(sys.argv[1:]); sys.exit('numba' in sys.modules)"
    command = [sys.executable, "-c", script, "compile", str(spec), "--force", "-o", str(tmp_path / "build")]
    assert [subprocess.run(command, capture_output=True, check=False).returncode for _ in range(3)][-1] == 0


def test_only_one_module_imports_from_numba_core():
    users = [path.name for path in PACKAGE.rglob("*.py") if "numba.core" in path.read_text("utf-8")]
    assert users == ["internals.py"]

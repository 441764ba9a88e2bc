"""When the step is compiled, what its source may hold, and the cache of machine code."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mdplang.dynamics import Dynamics, build
from mdplang.dynamics.functions import ON_FLOATS, ON_FRACTIONS
from mdplang.dynamics.run import native
from mdplang.language import parse_program, read_program

CASES = Path(__file__).parents[1] / "cases"
GRID = """
param n = 5; param p = 0.3; param prize = 10; param pain = -1
grid n x n
slip p
start at (0, 0)
goal at (n - 1, n - 1) reward prize
region mud where (x + y) % 3 == 1 reward pain
reward -1
"""
CHAIN = "discount 0.9\nvar n: 0..9 = 0\naction go { n = min(n + 1 ** n, 9) }"  # which calls a compiled function


def source_of(program):
    return Dynamics(program).code.source


def test_a_small_spec_never_imports_numba():
    script = (
        "import sys; from mdplang.dynamics import build; from mdplang.language import parse_program;"
        f"build(parse_program({GRID!r})); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_numeric_params_leave_the_source_as_it_is():
    settings = [{}, {"n": 300}, {"n": 7, "p": 0.05}, {"p": 0.75}, {"prize": 2.5, "pain": -30}]
    assert len({source_of(parse_program(GRID, params)) for params in settings}) == 1


def test_the_source_holds_only_words_of_its_own():
    hostile = 'title "__import__(1)"\nvar exec: {eval, größe} = eval\nterminal when exec == größe\n'
    hostile += "action quit { let ints = 1; exec = größe; cost breakpoint: ints }"
    programs = [parse_program(hostile), *map(read_program, (CASES / "published").glob("*.mdp"))]
    for program in programs:
        for node in ast.walk(ast.parse(source_of(program))):
            assert not isinstance(node, ast.Attribute | ast.Import | ast.ImportFrom)
            assert not isinstance(node, ast.Constant) or isinstance(node.value, int | float)
            if isinstance(node, ast.Name) and node.id not in ON_FLOATS | ON_FRACTIONS:
                assert re.fullmatch(r"[irf]\d+|parts|at|ints|reals|maps|element|int|float|abs|range", node.id)


@pytest.fixture
def compile_afresh(tmp_path, monkeypatch):
    """Builds a chain as a new process would, with the cache in `tmp_path`. Gives the cache's files."""
    program = parse_program(CHAIN)
    build(program, compiled=True)  # the loops stay in memory
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path))

    def run():
        native._compile_pieces.cache_clear()
        native._callee.cache_clear()
        assert build(program, compiled=True).mdp.successors.tolist() == [*range(1, 10), 9]
        return {file: file.stat().st_ino for file in tmp_path.rglob("*.bin")}

    return run


def test_a_cached_function_is_not_compiled_again(compile_afresh):
    files = compile_afresh()
    assert files
    assert compile_afresh() == files


@pytest.mark.parametrize("damage", [lambda code: code[:100], lambda code: code[:900] + bytes(500) + code[1400:]])
def test_a_damaged_cache_is_mended(compile_afresh, damage):
    (file,) = compile_afresh()
    file.write_bytes(damaged := damage(file.read_bytes()))
    compile_afresh()
    assert file.read_bytes() != damaged


def test_a_cache_that_cannot_be_written_is_done_without(compile_afresh, tmp_path):
    (tmp_path / f"mdplang-code-{os.geteuid()}").write_text("a file where the folder should be")
    assert compile_afresh() == {}


def test_weights_with_seventeen_digits_stay_in_compiled_code(monkeypatch):
    monkeypatch.setattr(native, "interpret", None)
    weights = np.random.default_rng(0).dirichlet(np.ones(3), 3)
    text = f"param p = {weights.tolist()}\nhorizon 2\nvar s: 0..2 = 0\nevery step {{ s = draw(p[s]) }}"
    built = build(parse_program(text), compiled=True)
    assert built.mdp.transitions.toarray() == pytest.approx(weights, rel=1e-15)

"""Runs the command line, in this process or as users do."""

import io
import json
import os
import signal
import subprocess
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mdplang.cli import main

ROOT = Path(__file__).parents[2]
CASES = ROOT / "tests" / "cases"


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json_lines(self):
        return [json.loads(line, parse_constant=_refuse) for line in self.out.splitlines()]

    @property
    def json(self):
        (only,) = self.json_lines
        return only


def _refuse(constant):
    raise AssertionError(f"{constant} is not strict JSON")


def mdplang(*words):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        try:
            code = main([str(word) for word in words])
        except SystemExit as stop:
            code = stop.code
    return Run(code, out.getvalue(), err.getvalue())


def start(*words, env=None, **options):
    command = [sys.executable, "-m", "mdplang", *map(str, words)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    if os.name == "posix":  # a shell's background job ignores Ctrl-C, and its children would inherit that
        streams.setdefault("preexec_fn", partial(signal.signal, signal.SIGINT, signal.SIG_DFL))
    return subprocess.Popen(command, env={**os.environ, **(env or {})}, encoding="utf-8", **streams)


def finish(process):
    try:
        out, err = process.communicate(timeout=120)
    finally:
        process.kill()
    return Run(process.returncode, out, err)

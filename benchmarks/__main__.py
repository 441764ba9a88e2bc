"""Run mdplang and each peer that can do the job, one process at a time, and print the results as Markdown."""

import os
import platform
import sys
from argparse import ArgumentParser
from compileall import compile_dir
from importlib import import_module
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.processes import ROOT
from benchmarks.race import Race
from benchmarks.table import HEADING, NOTES, row
from benchmarks.workloads import workloads

SUITES = ("qvbs", "huge", "refinement", "bisimulation", "routes", "gym", "sweeps", "twins")
LIBRARIES = ("mdplang", "stormpy", "quantecon", "mdpsolver", "pymdptoolbox", "networkx", "numba")


def main() -> int:
    parser = ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--maps", type=Path, metavar="DIR", help="Moving AI maps (default: generated ones)")
    parser.add_argument("--qvbs", type=Path, metavar="DIR", help="QVBS models, with a folder for each family")
    parser.add_argument("--only", action="append", metavar="NAME", help="one row or suite; may be repeated")
    parser.add_argument("--quick", action="store_true", help="small sizes, to which the targets do not apply")
    arguments = parser.parse_args()
    for given in (arguments.maps, arguments.qvbs):
        if given and not given.is_dir():
            parser.error(f"{given} is not a folder")
    rows = workloads(arguments.maps, arguments.quick)
    names = [*(workload.name for workload in rows), *SUITES]
    chosen = arguments.only or names
    if unknown := set(chosen) - set(names):
        parser.error(f"there is no `{min(unknown)}`; choose among {', '.join(names)}")

    print(f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}. {_versions()}.\n")
    compile_dir(ROOT / "mdplang", quiet=1)  # as an install does, or every start would pay for it
    sound = True
    if rows := [workload for workload in rows if workload.name in chosen]:
        print(HEADING, flush=True)
        race = Race(arguments.quick)
        for workload in rows:
            with TemporaryDirectory() as folder:
                outcome = workload.run(race, Path(folder))
            sound &= outcome.sound
            print(row(workload.name, outcome, judged=not arguments.quick), flush=True)
        print(f"\n{NOTES}", flush=True)
    for suite in (suite for suite in SUITES if suite in chosen):
        print(f"\n## {suite}\n", flush=True)
        inputs = arguments.qvbs if suite in ("qvbs", "huge") else arguments.maps
        print(import_module(f"benchmarks.suites.{suite}").run(inputs, arguments.quick), flush=True)
    return 0 if sound else 1


def _versions() -> str:
    def installed(name: str) -> str:
        try:
            return f"{name} {version(name)}"
        except PackageNotFoundError:
            return f"no {name}"

    return ", ".join(map(installed, LIBRARIES))


if __name__ == "__main__":
    sys.exit(main())

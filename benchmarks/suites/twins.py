"""Specs with types, cells, time and tables, against the same models written with only ranges and lists."""

import shutil
from itertools import pairwise
from math import isclose
from pathlib import Path
from statistics import NormalDist
from tempfile import TemporaryDirectory

from benchmarks.processes import SPECS, last_json, run_python
from benchmarks.suites import markdown, verdict

_DAYS = 200
_WORKLOADS = {  # with the params for a quick run
    "robots": ("three robots in a 9 x 4 warehouse", None),
    "courier": ("a robot with a heading, and a thin wall", "n=30"),
    "season": ("stock with `time`, a table and a `rounded` demand", "days=5"),
}
_SEASON_BY_HAND = """param days = {days}
param price = {prices}
var day: 0..days = 0
var stock: 0..150 = 0
action order(amount: 0..40) when stock + amount <= 150 {{
  let sold = min(stock + amount, draw({demand}))
  stock += amount - sold
  reward price[day] * sold - 2 * amount - 0.1 * stock
  day += 1
  reward stock when day == days
}}
terminal when day == days
"""


def run(maps: Path | None, quick: bool) -> str:
    rows = []
    with TemporaryDirectory() as name:
        folder = shutil.copytree(SPECS / "twins", Path(name) / "twins")
        _write_season(folder)
        for spec, (what, small) in _WORKLOADS.items():
            if small or not quick:
                words = ["--set", small] if quick else []
                (ours, result), (twin, other) = (_compile(folder, spec + end, words) for end in ("", "_by_hand"))
                assert isclose(result["value"], other["value"], rel_tol=1e-6)
                targets = [verdict("1x", ours <= twin), *[verdict("5 s", ours <= 5)] * (spec == "robots")]
                times = f"{ours:.3g} s", f"{twin:.3g} s", f"{twin / ours:.3g}x"
                rows.append([f"{what}, {result['states']:,} states", *times, "; ".join(targets)])
    return markdown(["`compile` of", "new forms", "by hand", "ratio", "target"], rows)


def _compile(folder: Path, spec: str, words: list) -> tuple[float, dict]:
    command = ["-m", "mdplang", "compile", folder / f"{spec}.mdp", *words, "--force", "--json", "-o", folder / "build"]
    best = min((run_python("mdplang", command) for _ in range(3)), key=lambda result: result.seconds)
    assert best.finished, best.problem
    return best.seconds, last_json(best)


def _write_season(folder: Path) -> None:
    prices = [4 + day * 7 % 13 / 4 for day in range(_DAYS)]
    (folder / "prices.csv").write_text("day,price\n" + "".join(f"{day},{each}\n" for day, each in enumerate(prices)))
    below = [0, *(NormalDist(20, 4).cdf(sold + 0.5) for sold in range(40)), 1]
    demand = ", ".join(f"{sold}: {high - low}" for sold, (low, high) in enumerate(pairwise(below)))
    (folder / "season_by_hand.mdp").write_text(_SEASON_BY_HAND.format(days=_DAYS, prices=prices, demand=demand))

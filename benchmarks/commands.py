"""Rows that time a whole command, a build or a clustering."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.processes import SPECS, Job, Result, last_json, run_python
from benchmarks.race import OUR_PATIENCE, Outcome, Race

_BASELINE = "import scipy.sparse, lark, jinja2"
_STARTS = 7
_EQUAL_MODULARITY = 0.01


def _compile(size: int, folder: Path, environment: Mapping[str, str] | None = None) -> Result:
    words = ["compile", SPECS / "open.mdp", "--set", f"n={size}", "--max-states", 2 * size**2, "--force", "--json"]
    result = run_python("mdplang", ["-m", "mdplang", *words, "-o", folder], environment)
    return replace(result, figure=last_json(result)["value"]) if result.finished else result


def _best(results: Sequence[Result]) -> Result:
    return min(results, key=lambda result: (result.finished, result.seconds))


@dataclass(frozen=True)
class WholeCommand:
    name: str
    size: int

    def run(self, race: Race, folder: Path) -> Outcome:
        ours = _best([_compile(self.size, folder) for _ in range(2)])
        job = Job("Storm", "storm.build_and_solve", {"folder": folder, "n": self.size}, most_runs=1)
        (storm,) = race.peers([job], ours, 20, self.name)
        what = f"`compile` of an open {self.size} x {self.size} grid, report included; Storm from PRISM text"
        return Outcome(what, ours, [storm], 20, demands={"0.6 GB": ours.finished and ours.memory <= 6e8})


@dataclass(frozen=True)
class Scaling:
    name: str
    size: int

    def run(self, race: Race, folder: Path) -> Outcome:
        small = _best([_compile(self.size, folder) for _ in range(2)])
        larger = round(self.size * 10**0.5)
        large = _compile(larger, folder)
        what = f"`compile` of {larger**2:,} states: {large.seconds / small.seconds:.1f}x the time of {self.size**2:,}"
        demands = {"under 12x": large.seconds < 12 * small.seconds, "under 8 GB": large.memory < 8e9}
        return Outcome(what, large, [], None, demands={name: met and large.finished for name, met in demands.items()})


@dataclass(frozen=True)
class FirstRun:
    name: str
    size: int

    def run(self, race: Race, folder: Path) -> Outcome:
        ours = _compile(self.size, folder, {"NUMBA_CACHE_DIR": str(folder / "cache")})
        what = f"`compile` of {self.size**2:,} states with no compiled code kept"
        return Outcome(what, ours, [], None, demands={"under 20 s": ours.finished and ours.seconds < 20})


@dataclass(frozen=True)
class Waiting:
    name: str
    spec: Path
    what: str

    def run(self, race: Race, folder: Path) -> Outcome:
        words = ["-m", "mdplang", "compile", self.spec, "--force", "-o", folder]
        ours = replace(_best([run_python("mdplang", words) for _ in range(_STARTS)]), figure=None)
        demands = {"1 s": ours.finished and ours.seconds <= 1}
        return Outcome(f"`compile` of {self.what}", ours, [], None, demands=demands)


@dataclass(frozen=True)
class Starting:
    name: str
    what: str
    target: float
    words: Sequence[Any]

    def run(self, race: Race, folder: Path) -> Outcome:
        words = ["-m", "mdplang", *(str(word).replace("FOLDER", str(folder)) for word in self.words)]
        turns = [
            (run_python("mdplang", words), run_python(f"`{_BASELINE}`", ["-c", _BASELINE])) for _ in range(_STARTS)
        ]
        ours, baseline = (replace(_best(results), figure=None) for results in zip(*turns, strict=True))
        return Outcome(self.what, ours, [baseline], self.target)


@dataclass(frozen=True)
class Building:
    name: str
    what: str
    spec: str
    params: Mapping[str, int]

    def run(self, race: Race, folder: Path) -> Outcome:
        arguments, cache = {"spec": self.spec, "params": self.params}, {"NUMBA_CACHE_DIR": str(folder / "cache")}
        Job("mdplang", "ours.warm_builder", most_runs=1, environment=cache).run(OUR_PATIENCE)
        ours = Job("mdplang", "ours.build", arguments, most_runs=1, environment=cache).run(OUR_PATIENCE)
        peers = race.peers([Job("Storm", "storm.build", {"folder": folder, **arguments})], ours, 3, self.name)
        return Outcome(f"building {self.what}, its compilation included", ours, peers, 3, agree=int.__eq__)


@dataclass(frozen=True)
class Clustering:
    name: str
    size: int
    count: int

    def run(self, race: Race, folder: Path) -> Outcome:
        arguments = {"size": self.size, "count": self.count}
        ours = Job("mdplang", "clusters.ours", arguments, least_runs=2).run(OUR_PATIENCE)
        peers = race.peers([Job("networkx", "clusters.networkx", arguments)], ours, 50, self.name)
        what = f"{self.count} fluid clusters of a {self.size} x {self.size} grid; the figure is modularity"
        return Outcome(what, ours, peers, 50, agree=lambda ours, theirs: ours >= theirs - _EQUAL_MODULARITY)

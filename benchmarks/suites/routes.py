"""Queries on a prepared hierarchy, against our own flat solve for the same goal."""

from math import ceil
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import numpy as np

import mdplang
from benchmarks.generated import drawn_map
from benchmarks.suites import markdown, timed, verdict
from mdplang.routing.queries import Query, QueryResult, answer, scored

_PLAIN = "slip 0.3\nreward -1\n"
_CONGESTED = """
let crowd = (7919 * (x // 16) + 104729 * (y // 16) + (x // 16) * (y // 16)) % 11
slip 0.1 + 0.04 * crowd
reward -1 - 0.3 * crowd
"""
_SHORT_TRIP = 50  # steps


def run(maps: Path | None, quick: bool) -> str:
    with TemporaryDirectory() as folder:
        files = {}
        for kind, side in (("rooms", 400), ("maze", 512), ("city", 512)):
            files[f"generated {kind}"] = file = Path(folder, f"{kind}.txt")
            file.write_text(drawn_map(kind, side // 6 if quick else side)[0])
        if maps and not quick:
            files = {"generated rooms": files["generated rooms"]}
            files |= {name: maps / name for name in ("maze512-8-0.map", "Berlin_0_1024.map") if (maps / name).exists()}
        _row("warming up", next(iter(files.values())), _PLAIN, 1)
        count = 3 if quick else 8
        rows = [_row(name, file, _PLAIN, count) for name, file in files.items()]
        rows += [_row(f"{name}, congested", file, _CONGESTED, count) for name, file in files.items()]
    heading = ["map", "states", "prepare", "flat solve", "query", "with every `act`", "loss: mean, worst"]
    return markdown([*heading, "pays off after", "targets"], rows)


def _seconds_to_act(trip: QueryResult, run: list[dict[str, int]]) -> float:
    return timed(lambda: list(map(trip.route.act, run)), runs=1)[0]


def _row(name: str, file: Path, dynamics: str, count: int) -> list[str]:
    model = mdplang.loads(f'param file = ""\ngrid from file\nstart where true\n{dynamics}', file=str(file.resolve()))
    states, random = model.states, np.random.default_rng(0)
    preparing, hierarchy = timed(model.hierarchy, runs=1)
    inside = np.flatnonzero(hierarchy.component_of == np.bincount(hierarchy.component_of).argmax())
    queries = [Query(*(states[int(end)] for end in random.choice(inside, 2, replace=False))) for _ in range(count)]
    trips = [scored(answer(hierarchy, query)) for query in queries]
    runs = [[states[state] for state in trip.route.sample(seed=0)[:-1]] for trip in trips]
    acting = mean(map(_seconds_to_act, trips, runs))
    flat, planning = mean(trip.flat_seconds for trip in trips), mean(trip.seconds for trip in trips)
    loss = mean(trip.loss for trip in trips)
    worst = max((trip.loss for trip, run in zip(trips, runs, strict=True) if len(run) > _SHORT_TRIP), default=0)
    targets = {"50x": flat >= 50 * (planning + acting), "5%, 20%": loss <= 0.05 and worst <= 0.2}
    targets["100 solves"] = preparing <= 100 * flat
    return [
        name,
        f"{len(states):,}",
        f"{preparing:.3g} s",
        f"{flat:.2g} s",
        f"{1000 * planning:.2g} ms, {flat / planning:,.0f}x",
        f"{1000 * (planning + acting):.2g} ms, {flat / (planning + acting):,.0f}x",
        f"{loss:.1%}, {worst:.1%}",
        f"{ceil(preparing / (flat - planning))} queries",
        "; ".join(verdict(*target) for target in targets.items()),
    ]

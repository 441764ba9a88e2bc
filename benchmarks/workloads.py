"""The rows of the table, with their targets."""

from pathlib import Path
from typing import Any, Protocol

from benchmarks.commands import Building, Clustering, FirstRun, Scaling, Starting, Waiting, WholeCommand
from benchmarks.processes import ROOT, SPECS
from benchmarks.race import Outcome, Race
from benchmarks.solving import Solving

# Each kind of generated map: its side, then the Moving AI map that `--maps` puts in its place, with start and goal
_MAPS = {
    "game": (330, "brc202d.map", (257, 388, 121, 232)),
    "maze": (512, "maze512-8-0.map", (68, 395, 155, 501)),
    "city": (1024, "Berlin_0_1024.map", (19, 3, 1005, 1002)),
}
_OTHER_MAPS = {"rooms": ("16room_000.map", (94, 492, 497, 24)), "caves": ("AR0011SR.map", (145, 32, 419, 441))}
_KNOWN_ON_MAPS = {"brc202d.map": -1803.355, "maze512-8-0.map": -4714.04236}


class Workload(Protocol):
    @property
    def name(self) -> str: ...

    def run(self, race: Race, folder: Path) -> Outcome: ...


def workloads(maps: Path | None, quick: bool) -> list[Workload]:
    def sized(full: Any, small: Any) -> Any:
        return small if quick else full

    side, small = sized(1000, 120), SPECS / "open.mdp"
    return [
        *_on_grids(maps, quick),
        *_with_requirements(quick),
        *_off_grids(quick),
        *_endless(quick),
        WholeCommand("command", side),
        Building("build", f"an open {side} x {side} grid", "open", {"n": side}),
        Building("build-protocol", "the shared-coin protocol", "protocol", {"N": sized(6, 3), "K": 2}),
        Clustering("clusters", sized(250, 50), sized(100, 20)),
        Starting(
            "small", "`compile` of a 5 x 5 grid", 1 / 2.5, ["compile", small, "--set", "n=5", "--force", "-o", "FOLDER"]
        ),
        Starting("check", "`check` of a 5 x 5 grid", 1, ["check", small, "--set", "n=5"]),
        Starting("help", "`--help`", 1, ["--help"]),
        Waiting("thresholds", ROOT / "specs" / "rocks.mdp", "549 states under two thresholds"),
        FirstRun("first-run", sized(250, 20)),
        Scaling("ten-million", side),
    ]


def _spec(name: str, **params: Any) -> dict[str, Any]:
    return {"spec": name, "params": params}


def _on_grids(maps: Path | None, quick: bool) -> list[Solving]:
    def grid(name: str, what: str, target: float, spec: str, n: int, known: float | None, **params: Any) -> Solving:
        source = _spec(spec, n=n // 8 if quick else n, **params)
        return Solving(
            name, what, target, source, "discounted" if "gamma" in params else None, None if quick else known
        )

    def is_given(file: str) -> bool:
        return bool(maps and (maps / file).exists() and not quick)

    def from_file(file: str, ends: tuple[int, ...], gamma: float = 1) -> dict[str, Any]:
        places = dict(zip(("sx", "sy", "gx", "gy"), ends, strict=True))
        return _spec("map", gamma=gamma, file=str(Path(maps or "", file).resolve()), **places)

    def on_map(kind: str, gamma: float) -> Solving:
        side, file, ends = _MAPS[kind]
        source: dict[str, Any] = {**_spec("map", gamma=gamma), "generated": [kind, side // 4 if quick else side]}
        what, known = f"a generated {kind} map", None
        if is_given(file):
            source, what, known = from_file(file, ends, gamma), file, _KNOWN_ON_MAPS.get(file)
        if gamma == 1:
            return Solving(kind, what, 15, source, known=known)
        return Solving(f"{kind}-{gamma}", f"{what} at discount {gamma}", 10, source, "discounted")

    return [
        grid("open", "an open grid", 30, "open", 1000, -3306.83533),
        *(on_map(kind, gamma) for gamma in (1, 0.999) for kind in _MAPS),
        *(
            Solving(name, file, 20, from_file(file, ends))
            for name, (file, ends) in _OTHER_MAPS.items()
            if is_given(file)
        ),
        grid("open-0.999", "an open grid at discount 0.999", 10, "open", 1000, None, gamma=0.999),
        grid("hazards", "a grid with costly hazards", 8, "hazards", 400, -1569.5244),
        grid("heavy-slip", "the same with slip 0.6", 6, "hazards", 400, -9145.101, p=0.6),
        grid("open-small", "an open grid", 2, "open", 64, None),
        grid("open-medium", "an open grid", 2, "open", 300, None),
        grid("hazards-small", "a grid with costly hazards", 2, "hazards", 170, None, p=0.45),
        Solving("many-rocks", "a grid with rocks to collect", 2, _spec("few_rocks" if quick else "many_rocks")),
    ]


def _with_requirements(quick: bool) -> list[Solving]:
    n, steps = (30, 95) if quick else (250, 820)
    on_time = {"question": f'Pmax=? [F<={steps} "goal"]'}
    return [
        Solving(
            "risk", "a limit on risk", 1 / 4, _spec("risk", n=n), known=None if quick else -832.46921, is_relaxed=True
        ),
        Solving(
            "deadline",
            "the best chance of a deadline",
            4,
            _spec("deadline", side=n, steps=steps),
            known=None if quick else 0.5288841,
            storm=on_time,
            probability="on_time",
        ),
    ]


def _off_grids(quick: bool) -> list[Solving]:
    def random(name: str, states: int, discount: float) -> Solving:
        shape = [states // 50 if quick else states, 5, 20, discount]
        return Solving(name, f"random sparse arrays at discount {discount}", 2, {"random": shape}, "random")

    return [
        Solving("protocol", "the shared-coin protocol", 2, _spec("protocol", N=3 if quick else 4, K=4)),
        Solving("protocol-6", "the same with N = 6, K = 2", 2, _spec("protocol", N=3 if quick else 6, K=2)),
        Solving("car-rental", "Jack's car rental", 3, _spec("car_rental"), known=421.414),
        Solving("inventory", "an inventory with lead times", 3, _spec("inventory", cap=15 if quick else 60)),
        random("random-small", 3_000, 0.95),
        random("random-0.9", 100_000, 0.9),
        random("random-0.999", 100_000, 0.999),
        Solving("chain", "a chain", 2, _spec("chain", n=2_000 if quick else 100_000)),
    ]


def _endless(quick: bool) -> list[Solving]:
    def average(name: str, what: str, target: float, source: dict[str, Any]) -> Solving:
        return Solving(name, f"the long-run average of {what}", target, source, is_average=True)

    def formula(name: str, what: str, line: str, text: str) -> Solving:
        return Solving(name, what, 2, _spec(name, n=side), storm={"question": f"Pmax=? [{text}]"}, probability=line)

    side = 60 if quick else 500
    return [
        average("tandem", "a tandem queue", 2, _spec("tandem", n=40 if quick else 315)),
        average("daily-inventory", "the inventory", 2, _spec("daily_inventory", cap=15 if quick else 60)),
        average("shuttle", "deliveries on a grid", 5, _spec("shuttle", n=side)),
        average("uneven", "a grid that pays unevenly", 5, _spec("uneven", n=side)),
        formula("rounds", "a patrol, `G F`", "rounds", '(G F "a") & (G F "b") & (G F "c") & (G !"pit")'),
        formula("shelter", "a place to stay, `F G`", "safe", 'F G "shelter"'),
    ]

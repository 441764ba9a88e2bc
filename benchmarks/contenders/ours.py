"""mdplang, through its public names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import mdplang
from benchmarks.contenders import Clock
from benchmarks.processes import SPECS
from benchmarks.race import TOLERANCE


def make_model(
    folder: str,
    spec: str = "",
    params: Mapping[str, Any] | None = None,
    generated: tuple[str, int] | None = None,
    random: Sequence[Any] | None = None,
) -> Any:
    params = dict(params or {})
    if random:
        from benchmarks.generated import random_arrays

        return mdplang.from_arrays(*random_arrays(*random[:3]), discount=random[3])
    if generated:
        from benchmarks.generated import drawn_map

        text, ends = drawn_map(*generated)
        params |= {"file": Path(folder, "map.txt"), **ends}
        params["file"].write_text(text)
    return mdplang.load(SPECS / f"{spec}.mdp", **params)


def prepare(clock: Clock, folder: str, source: Mapping[str, Any]) -> dict[str, Any]:
    """Writes the model for the others. Storm gets the rewards negated, as it is best at minimising costs."""
    from mdplang.interop.export import write_drn

    model = make_model(folder, **source)
    model.save(Path(folder, "model.npz"))
    most = float(model.mdp.rewards.max()) * model.program.is_average  # its long-run averages need costs of one sign
    write_drn(Path(folder, "costs.drn"), replace(model.mdp, rewards=most - model.mdp.rewards), model.labels)
    return {"states": model.mdp.state_count, "discount": model.mdp.discount, "most": most}


def solve(clock: Clock, folder: str, source: Mapping[str, Any], tolerance: float, probability: str | None) -> float:
    from mdplang.api import Model

    model = make_model(folder, **source)
    for _ in clock:
        fresh = Model(model.program, replace(model.built, mdp=replace(model.mdp)))  # remembers nothing of the last turn
        with clock:
            figure = _figure(fresh, tolerance, probability)
    return figure


def query(clock: Clock, model: str, properties: str, label: str, constants: str) -> dict[str, float]:
    """The states are labelled before the clock starts, since Storm does that as it builds."""
    from mdplang.api import Model

    first = mdplang.loads(_converted(model, properties, label, constants))
    for _ in clock:
        fresh = Model(first.program, replace(first.built, mdp=replace(first.mdp)))
        _ = fresh.atom_labels
        with clock:
            solution = _optimal(fresh)
    return {"value": {**solution.requirements, **solution.measures}[label].estimate, "states": first.mdp.state_count}


def symbolic_query(clock: Clock, model: str, properties: str, label: str, constants: str) -> dict[str, float]:
    """From the spec that `convert` has written."""
    text = _converted(model, properties, label, constants)
    for _ in clock:
        with clock:
            solution = _optimal(mdplang.loads(text), engine="symbolic")
    return {"value": {**solution.requirements, **solution.measures}[label].estimate}


def whole(clock: Clock, spec: str) -> dict[str, Any]:
    return _from_text(clock, Path(spec).read_text("utf-8"))


def competition(clock: Clock, domain: str, instance: int) -> dict[str, Any]:
    import rddlrepository

    from mdplang.interop.rddl import convert

    folder = Path(rddlrepository.__file__).parent / "archive" / "competitions" / "IPPC2011" / domain / "MDP"
    return _from_text(clock, convert(folder / "domain.rddl", folder / f"instance{instance}.rddl").text)


def _from_text(clock: Clock, text: str) -> dict[str, Any]:
    for _ in clock:
        with clock:
            solution = _optimal(mdplang.loads(text))
    return {"value": solution.value, "states": solution.state_count or 0, "engine": solution.engine}


def _converted(model: str, properties: str, label: str, constants: str) -> str:
    from mdplang.interop.prism import convert
    from mdplang.language import parse_value

    settings = {name: parse_value(value) for name, value in (each.split("=") for each in constants.split(",") if each)}
    return convert(model, properties, label, settings).text


def solve_arrays(clock: Clock, folder: str, tolerance: float) -> float:
    from benchmarks.contenders.arrays import read_pairs

    P, R, states, actions, start, discount = read_pairs(folder)
    settings = {"s_indices": states, "a_indices": actions, "start": start, "discount": discount}
    for _ in clock:
        with clock:
            figure = _figure(mdplang.from_arrays(P, R, **settings), tolerance)
    return figure


def _figure(model: Any, tolerance: float, probability: str | None = None) -> float:
    solution = _optimal(model, tolerance)
    return solution.requirements[probability].probability if probability else solution.value


def _optimal(model: Any, tolerance: float = TOLERANCE, engine: str = "auto") -> Any:
    solution = model.solve(tolerance, explain=False, engine=engine)
    if solution.status != "optimal":
        raise SystemExit(f"the status is {solution.status}")
    return solution


def warm_builder(clock: Clock) -> None:
    """Compiles what all models share, as any earlier large model would have."""
    from mdplang.dynamics import build

    build(mdplang.load(SPECS / "chain.mdp", n=50_000).program, compiled=True)


def build(clock: Clock, spec: str, params: Mapping[str, Any]) -> int:
    with clock:
        return mdplang.load(SPECS / f"{spec}.mdp", **params).mdp.state_count

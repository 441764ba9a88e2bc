"""Storm, through stormpy, with its default settings: sound, to a relative 1e-6."""

from collections.abc import Mapping
from pathlib import Path
from time import perf_counter
from typing import Any

import stormpy

from benchmarks.contenders import Clock


def solve(
    clock: Clock, folder: str, discount: float, question: str | None = None, sound: bool = True, most: float = 0
) -> float:
    model = stormpy.build_model_from_drn(str(Path(folder, "costs.drn")))
    total = f"Cdiscount={discount}" if discount < 1 else 'F "terminal"'
    question = question or f'R{{"reward"}}min=? [{total}]'
    for _ in clock:
        with clock:
            figure = _check(model, question, sound)
    return figure if question.startswith("P") else most - figure


def build(clock: Clock, folder: str, spec: str, params: Mapping[str, int]) -> int:
    path = _prism(folder, spec, params)
    with clock:
        return _build(path).nr_states


def build_and_solve(clock: Clock, folder: str, n: int) -> float:
    path = _prism(folder, "open", {"n": n})
    with clock:
        return -_check(_build(path), 'Rmin=? [F "terminal"]')


def query(clock: Clock, model: str, properties: str, label: str, constants: str) -> dict[str, float]:
    began = perf_counter()
    program, asked = _parsed(model, properties, label, constants)
    built = stormpy.build_model(program, asked)
    building = perf_counter() - began
    for _ in clock:
        with clock:
            result = stormpy.model_checking(built, asked[0], only_initial_states=True)
    is_number = result.is_quantitative()
    start = built.initial_states[0]
    value = result.get_value(start) if is_number else start in result.get_states()
    return {"value": float(value), "building": building}


def symbolic_query(
    clock: Clock, model: str, properties: str, label: str, constants: str, engine: str
) -> dict[str, float]:
    for _ in clock:
        with clock:
            program, asked = _parsed(model, properties, label, constants)
            built = stormpy.build_symbolic_model(program, asked)
            result = stormpy.model_checking(built, asked[0], engine=getattr(stormpy.Engine, engine))
            stormpy.filter_initial_states(result, built)
    return {"value": float(result.get_min() if result.is_quantitative() else result.exists_true())}


def _parsed(model: str, properties: str, label: str, constants: str) -> Any:
    program = stormpy.parse_prism_program(model)
    asked = stormpy.parse_properties(Path(properties).read_text(), program, property_filter=[label])
    return stormpy.instantiate_constants(program, constants, asked)


def _check(model: Any, question: str, sound: bool = True) -> float:
    environment = stormpy.environments.default(model)
    environment.solver().force_soundness = sound
    result = stormpy.model_checking(
        model, stormpy.parse_property(question), only_initial_states=True, environment=environment
    )
    return result.get_value(model.initial_states[0])


def _build(path: Path) -> Any:
    return stormpy.build_model(stormpy.parse_prism_program(str(path)))


def _prism(folder: str, spec: str, params: Mapping[str, int]) -> Path:
    """The spec of that name, in the PRISM language."""
    modules, terminal = {"open": _open_grid, "protocol": _protocol}[spec](**params)
    path = Path(folder, "model.prism")
    path.write_text(f'mdp\n{modules}\nlabel "terminal" = {terminal};\nrewards true : 1; endrewards\n')
    return path


def _open_grid(n: int) -> tuple[str, str]:
    moves = ["(y'=max(y-1,0))", f"(y'=min(y+1,{n - 1}))", "(x'=max(x-1,0))", f"(x'=min(x+1,{n - 1}))"]
    terminal = f"x={n - 1} & y={n - 1}"
    commands = (" + ".join(f"{0.7 if move == chosen else 0.1}:{move}" for move in moves) for chosen in moves)
    lines = [f"x : [0..{n - 1}]; y : [0..{n - 1}];", *(f"[] !({terminal}) -> {command};" for command in commands)]
    return "\n".join(["module grid", *lines, "endmodule"]), terminal


def _protocol(N: int, K: int) -> tuple[str, str]:
    top = 2 * (K + 1) * N
    process = f"""
        module process#
        phase# : [0..3]; coin# : [0..1];
        [] phase#=0 -> 0.5:(coin#'=0)&(phase#'=1) + 0.5:(coin#'=1)&(phase#'=1);
        [] phase#=1 -> (counter'=counter+2*coin#-1)&(coin#'=0)&(phase#'=2);
        [] phase#=2 & counter<={N} -> (phase#'=3);
        [] phase#=2 & counter>={top - N} -> (coin#'=1)&(phase#'=3);
        [] phase#=2 & counter>{N} & counter<{top - N} -> (phase#'=0);
        endmodule
    """
    processes = "".join(process.replace("#", str(number)) for number in range(N))
    terminal = " & ".join(f"phase{number}=3" for number in range(N))
    return f"global counter : [0..{top}] init {top // 2};{processes}", terminal

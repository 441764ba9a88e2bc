"""Queries from the Quantitative Verification Benchmark Set, which both sides read from the PRISM files."""

from dataclasses import replace
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.processes import Job, Result, last_json, run_python
from benchmarks.race import OUR_PATIENCE, TOLERANCE
from benchmarks.suites import markdown, verdict

_CONSENSUS = "c1 c2 disagree steps_max steps_min"
_CSMA = "all_before_max all_before_min some_before time_max time_min"
_FIREWIRE = "elected time_max time_min time_sending deadline"
# Every family that has an instance of 40,000 states or more, with all its properties but those settled at the start
_INSTANCES = (
    ("consensus.4", "K=4", _CONSENSUS),
    ("consensus.6", "K=2", _CONSENSUS),
    ("crowds", "TotalRuns=5,CrowdSize=10", "positive"),
    ("crowds", "TotalRuns=5,CrowdSize=20", "positive"),
    ("csma.2-6", "", _CSMA),
    ("csma.4-2", "", _CSMA),
    ("egl", "N=5,L=8", "messagesA messagesB unfairA unfairB"),
    ("firewire.false", "delay=36,deadline=200", _FIREWIRE),
    ("firewire.true", "delay=3,deadline=600", _FIREWIRE),
    ("ij.20", "", "stable"),
    ("pnueli-zuck.5", "", "live"),
    ("rabin.5", "", "live"),
    ("wlan.4", "COL=0", "cost_max cost_min num_collisions sent time_max time_min"),
    ("zeroconf", "N=1000,K=4,reset=false", "correct_max correct_min"),
)
_SLOW = 3.0  # seconds of Storm's, from which the whole way is compared


def run(root: Path | None, quick: bool) -> str:
    if root is None:
        return "Not run, since `--qvbs` names no folder."
    rows, solves, wholes = [], [], []
    for name, constants, properties in _INSTANCES[:1] if quick else _INSTANCES:
        for label in properties.split():
            query = query_of(root, name, constants, label)
            storm = Job("Storm", "storm.query", query, most_runs=3).run(OUR_PATIENCE)
            ours = Job("mdplang", "ours.query", query, least_runs=2, most_runs=3).run(OUR_PATIENCE)
            row = [f"{name} {constants}".strip(), f"`{label}`"]
            if not (ours.finished and storm.finished):
                rows.append([*row, "", "", "", "", "", "", f"**{ours.problem or storm.problem or 'stopped'}**"])
                continue
            solves.append(storm.seconds / ours.seconds)
            row += [f"{ours.figure['states']:,}", f"{ours.seconds:.3g} s", f"{storm.seconds:.3g} s", _times(solves[-1])]
            if (theirs := storm.figure["building"] + storm.seconds) > _SLOW:
                whole = _commands(**query)
                wholes.append(theirs / whole.seconds if whole.finished else 0.0)
                row += [whole.problem or f"{whole.seconds:.3g} s", f"{theirs:.3g} s, {_times(wholes[-1])}"]
            else:
                row += ["", ""]
            value = ours.figure["value"]
            is_agreed = abs(value - storm.figure["value"]) <= 2 * TOLERANCE * abs(value)
            rows.append([*row, f"{value:.7g}" + ("" if is_agreed else ", **disputed**")])
    heading = ["model", "property", "states", "solve", "Storm's", "ratio", "from text", "Storm's, ratio", "figure"]
    return f"{markdown(heading, rows)}\n\n{_summary(solves, wholes)}"


def query_of(root: Path, name: str, constants: str, label: str) -> dict[str, Any]:
    folder = root.resolve() / name.partition(".")[0]
    own = folder / f"{name}.props"
    properties = own if own.exists() else folder / f"{folder.name}.props"
    return {"model": folder / f"{name}.prism", "properties": properties, "label": label, "constants": constants}


def _commands(model: Path, properties: Path, label: str, constants: str) -> Result:
    """`convert` and then `compile`, with its report and files."""
    with TemporaryDirectory() as folder:
        spec, settings = Path(folder, "query.mdp"), ["--set", constants] * bool(constants)
        words = ["convert", model, properties, "--property", label, *settings, "-o", spec]
        converted = run_python("mdplang", ["-m", "mdplang", *words])
        if not converted.finished:
            return converted
        compiled = run_python("mdplang", ["-m", "mdplang", "compile", spec, "--json", "-o", folder])
    if compiled.finished and (status := last_json(compiled)["status"]) != "optimal":
        return replace(compiled, problem=status)
    return replace(compiled, seconds=converted.seconds + compiled.seconds)


def _summary(solves: list[float], wholes: list[float]) -> str:
    if not solves:
        return ""
    mean, behind = geometric_mean(solves), sum(ratio < 1 for ratio in solves)
    lines = [
        f"- Solving, over {len(solves)} queries: {_times(mean)} in the geometric mean. {verdict('3x', mean >= 3)}.",
        f"- Storm solves {behind} of them sooner. {verdict('None', not behind)}.",
    ]
    if wholes:
        span, met = f"{_times(min(wholes))} to {_times(max(wholes))}", sum(ratio >= 2 for ratio in wholes)
        lines.append(f"- From text: {span}, and 2x on {met} of {len(wholes)}. {verdict('2x', met == len(wholes))}.")
    return "\n".join(lines)


def _times(ratio: float) -> str:
    return f"{ratio:.1f}x"

"""Models that are too large to list: QVBS queries beside Storm's symbolic engines, and RDDL competition instances."""

from pathlib import Path
from statistics import geometric_mean

from benchmarks.processes import SPECS, Job, Result
from benchmarks.race import TOLERANCE
from benchmarks.suites import markdown, verdict
from benchmarks.suites.qvbs import query_of

PATIENCE = 30.0  # seconds

_SPECS = ("locks", "pumps")
# One instance of each family that has over 12 million states
_QUERIES = (
    ("consensus.8", "K=2", "c1"),
    ("csma.3-6", "", "some_before"),
    ("egl", "N=10,L=2", "unfairA"),
    ("egl", "N=10,L=2", "messagesB"),
    ("firewire.true", "delay=36,deadline=400", "elected"),
    ("pnueli-zuck.10", "", "live"),
    ("rabin.10", "", "live"),
)
# From the competition of 2011
_INSTANCES = (
    ("SysAdmin", 1),
    ("SysAdmin", 5),
    ("CrossingTraffic", 3),
    ("Elevators", 5),
    ("Navigation", 4),
    ("SkillTeaching", 3),
)


def run(root: Path | None, quick: bool) -> str:
    own = [(f"`{name}.mdp`", "ours.whole", {"spec": SPECS / f"{name}.mdp"}) for name in _SPECS]
    own += [(f"{domain} {n}", "ours.competition", {"domain": domain, "instance": n}) for domain, n in _INSTANCES]
    rows = [[title, *_cells(_once("mdplang", *job))] for title, *job in own[: 1 if quick else None]]
    solved = markdown(["model", "mdplang", "states", "engine", "value"], rows)
    return solved if root is None or quick else f"{solved}\n\n{_against_storm(root)}"


def _against_storm(root: Path) -> str:
    """A run that is stopped counts as if it had just finished."""
    rows, ratios = [], []
    for name, constants, label in _QUERIES:
        query = query_of(root, name, constants, label)
        ours = _once("mdplang", "ours.symbolic_query", query)
        storms = [_once("Storm", "storm.symbolic_query", query | {"engine": each}) for each in ("DD", "HYBRID")]
        seconds = [each.seconds if each.finished else PATIENCE for each in (ours, *storms)]
        ratios += [ratio := min(seconds[1:]) / seconds[0]] * any(each.finished for each in (ours, *storms))
        figures = [each.figure["value"] for each in (ours, *storms) if each.finished]
        is_agreed = all(abs(each - figures[0]) <= 100 * TOLERANCE * abs(each) for each in figures)  # DD is not sound
        figure = f"{figures[0]:.7g}{', **disputed**' * (not is_agreed)}" if figures else ""
        shown = f"{'under ' * (not ours.finished)}{ratio:.2g}x" if figures else ""
        rows.append([f"{name} {constants}".strip(), f"`{label}`", *map(_time, (ours, *storms)), shown, figure])
    table = markdown(["model", "property", "mdplang", "Storm DD", "Storm hybrid", "ratio", "figure"], rows)
    mean = geometric_mean(ratios or [1])
    shown = f"{'under ' * any('under' in row[-2] for row in rows)}{mean:.2g}x"
    return f"{table}\n\nOver the {len(ratios)} that either finishes: {shown}. {verdict('2x', mean >= 2)}."


def _once(who: str, function: str, arguments: dict) -> Result:
    return Job(who, function, arguments, most_runs=1).run(PATIENCE)


def _time(result: Result) -> str:
    return f"{result.seconds:.3g} s, {result.memory / 1e6:,.0f} MB" if result.finished else result.problem or "stopped"


def _cells(result: Result) -> list[str]:
    if not result.finished:
        return [_time(result), "", "", ""]
    return [_time(result), f"{result.figure['states']:,}", result.figure["engine"], f"{result.figure['value']:.7g}"]

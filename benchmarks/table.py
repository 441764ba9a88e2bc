"""Outcomes as rows of a Markdown table."""

from benchmarks.processes import Result
from benchmarks.race import LEFT_BEHIND, TOLERANCE, Outcome

_COLUMNS = ("row", "workload", "mdplang", "from_arrays", "fastest peer", "ratio", "target", "figure", "other peers")
HEADING = f"| {' | '.join(_COLUMNS)} |\n{'|---' * len(_COLUMNS)}|"
NOTES = f"""\
Each time is the best of up to five runs in one process, with compiled code warm unless the row says otherwise; memory
is that process's peak. A solve leaves out building or loading the model, but `from_arrays` includes reading P and R.
The tolerance is {TOLERANCE:g} of the value. The ratio is the fastest peer's time over ours. A peer is stopped once it
is far behind the best one, or far past the target, and one that was over 3x behind is left out of the larger
models of that kind. QuantEcon takes only discounted models, mdpsolver those and averages, and
pymdptoolbox only small ones."""


def row(name: str, outcome: Outcome, judged: bool) -> str:
    rival, ours = outcome.rival, outcome.ours
    ratio = rival.seconds / ours.seconds if rival and ours.finished else None
    others = (_entry(outcome, peer) for peer in outcome.peers if peer is not rival and peer.problem != LEFT_BEHIND)
    cells = (
        name,
        outcome.what,
        _measured(ours),
        _measured(outcome.through_arrays) if outcome.through_arrays else "",
        _entry(outcome, rival) if rival else "",
        f"{'over ' * rival.stopped}{_number(ratio)}x" if rival and ratio else "",
        _targets(outcome, ratio) if judged else "",
        _figure(outcome),
        "; ".join(others),
    )
    return f"| {' | '.join(cell.replace('|', '/') for cell in cells)} |"


def _targets(outcome: Outcome, ratio: float | None) -> str:
    verdicts = {demand: "met" if holds else "**missed**" for demand, holds in outcome.demands.items()}
    if outcome.target is not None:
        undecided = outcome.ours.finished and (outcome.rival is None or outcome.rival.stopped)
        verdict = "met" if ratio and ratio >= outcome.target else "not shown" if undecided else "**missed**"
        verdicts = {f"{outcome.target:g}x": verdict, **verdicts}
    return "; ".join(f"{target}: {verdict}" for target, verdict in verdicts.items())


def _figure(outcome: Outcome) -> str:
    ours, rival = outcome.ours, outcome.rival
    if not ours.finished or ours.figure is None:
        return ""
    if not outcome.sound:
        return f"{ours.figure:.9g}, **disputed**"
    if rival and rival.finished and rival.figure is not None and not outcome.differs(rival):
        return f"{ours.figure:.9g}, agreed"
    return f"{ours.figure:.9g}, {'unconfirmed' if outcome.known is None else 'as known'}"


def _entry(outcome: Outcome, peer: Result) -> str:
    return f"{peer.who} {_measured(peer)}" + (f", gives {peer.figure:.9g}" if outcome.differs(peer) else "")


def _measured(result: Result) -> str:
    if result.stopped:
        return f"stopped at {_number(result.seconds)} s"
    return result.problem or f"{_number(result.seconds)} s, {result.memory / 1e6:,.0f} MB"


def _number(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}" if number >= 1 else f"{number:.2g}"

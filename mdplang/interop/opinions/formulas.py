"""py-metric-temporal-logic's opinion of sampled runs: on each run's verdict, and on how often a formula holds."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from mdplang.answer import Figure
from mdplang.interop.opinions.opinion import Opinion, Verdict
from mdplang.interop.temporal import holds_on
from mdplang.language import ir, walk
from mdplang.simulation.runs import OPEN, Run

if TYPE_CHECKING:
    from mdplang.api import Solution

_JUDGE = "py-metric-temporal-logic"
_RUNS = 200
_LONGEST_RUN = 10_000
_STEPS_JUDGED = 100_000  # for each formula; fewer runs are judged if they are long
_STEPS_PAST = 10  # that an endless run is judged for, after the step that we say decided it
_UNLIKELY = 1e-9  # a count of runs that is rarer than this contradicts the probability


def on_formulas(solution: Solution) -> Iterator[Opinion]:
    program, figures = solution.model.program, {**solution.measures, **solution.requirements}
    lines = program.questions
    formulas = {line.name: line.subject for line in lines if not isinstance(line.subject, ir.Total)}
    runs = _sample(solution) if formulas else []
    for line in lines:
        if line.name not in formulas:
            yield Opinion(_JUDGE, f"`{line.name}`", "unchecked", "it judges formulas, not expected costs")
        elif not runs:
            yield Opinion(_JUDGE, f"`{line.name}`", "unchecked", "there is no policy to run")
        else:
            yield Opinion(_JUDGE, f"`{line.name}`", *_judge(solution, formulas[line.name], figures[line.name], runs))


def _sample(solution: Solution) -> list[Run]:
    model, policy = solution.model, solution.policy
    if policy is None:
        return []
    simulator = model.simulator()
    longest = int(min(_LONGEST_RUN, simulator.steps_that_matter(policy, 1e-6)))
    steps = list(simulator.walk(policy, _RUNS, longest, np.random.default_rng(0)))
    tally = simulator.tally(steps, _RUNS)
    count = max(1, int(_STEPS_JUDGED / (1 + tally.lengths.mean())))
    return list(simulator.runs(steps, tally, range(min(count, _RUNS))))


def _judge(solution: Solution, formula: ir.Formula, figure: Figure, runs: Sequence[Run]) -> tuple[Verdict, str]:
    """It takes a run's last state to repeat for ever, which on a run cut short is right only once that is settled."""
    atoms = [node for node in walk(formula) if isinstance(node, ir.Atom)]
    labels = {atom: solution.model.label(atom.condition) for atom in atoms}
    settled = [run for run in runs if run.ended or run.verdicts[figure.name][1] != OPEN]
    if not settled:
        return "unchecked", f"it judges only runs that end, and all {len(runs)} went on with the formula still open"
    held = 0
    known: dict[bytes, bool] = {}  # it takes about a millisecond a step, and many runs look alike to a formula
    for run in settled:
        signals = {atom: label.at_rest[run.states] for atom, label in labels.items()}
        for atom, label in labels.items():
            if label.in_step is not None:
                signals[atom][:-1] = label.in_step[run.choices]
        if not run.ended:
            signals = {atom: each[: run.verdicts[figure.name][1] + _STEPS_PAST] for atom, each in signals.items()}
        key = b"".join(each.tobytes() for each in signals.values())
        try:
            theirs = known[key] = known[key] if key in known else holds_on(formula, signals)
        except RecursionError:
            return "unchecked", "the formula, or the delay before one of its intervals, is too long for it"
        if theirs != run.verdicts[figure.name][0]:
            path = "; ".join(map(solution.model.states.show, run.states[:5])) + "; ..." * (len(run.states) > 5)
            return "disagrees", f"it finds the formula {str(theirs).lower()} on the run {path}"
        held += theirs
    left = len(runs) - len(settled)
    detail = f"it holds on {held} of {len(settled)} sampled runs" + f" ({left} more went on, still open)" * bool(left)
    if figure.bounds is not None and _is_unlikely(held, held + left, len(runs), figure.bounds):
        return "disagrees", f"{detail}, which a probability of {figure.estimate:.6g} cannot explain"
    return "agrees", detail


def _is_unlikely(fewest: int, most: int, count: int, bounds: tuple[float, float]) -> bool:
    from scipy.special import bdtr, bdtrc

    low, high = np.clip(bounds, 0, 1)
    return bool(min(bdtr(most, count, low), bdtrc(fewest - 1, count, high)) < _UNLIKELY)

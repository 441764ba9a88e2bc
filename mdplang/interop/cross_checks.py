"""The audit: cross-checks of a solution by libraries that share no code with the solver or the monitors.

pymdptoolbox solves the model without its requirements. py-metric-temporal-logic judges sampled runs.
"""

from __future__ import annotations

import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import redirect_stdout
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from mdplang import digits, progress
from mdplang.answer import Figure, Status
from mdplang.interop.arrays import toolbox_arrays
from mdplang.interop.temporal import holds_on
from mdplang.language import ir, walk
from mdplang.mdp import Floats, Mdp
from mdplang.problem.criterion import LongRunAverage
from mdplang.simulation.runs import OPEN, Run
from mdplang.solved import BaseSolution

Verdict = Literal["agrees", "disagrees", "unchecked"]

# pymdptoolbox makes a dense (states, states) array for each action, and keeps the values of every step of a horizon.
_MOST_STATES = 2_500
_MOST_DENSE_ENTRIES = 200_000_000
_MOST_STAGE_VALUES = 10_000_000
_MOST_PRODUCTS = 200_000  # of a matrix and a vector
_STEPS_AT_ONCE = 200
_MOST_POLICIES = 20
_HEAD_START = 10  # in tolerances

_MTL = "py-metric-temporal-logic"
_RUNS = 200
_LONGEST_RUN = 10_000
_PATIENCE = 200  # steps
_STEPS_JUDGED = 100_000  # for each formula; fewer runs are judged if they are long
_STEPS_PAST = 10  # that an endless run is judged for, after the step that we say decided it
_UNLIKELY = 1e-9  # a count of runs that is rarer than this contradicts the probability


@dataclass(frozen=True)
class CrossCheck:
    judge: str
    subject: str
    verdict: Verdict
    detail: str

    def __str__(self) -> str:
        words = {"agrees": "agrees on", "disagrees": "DISAGREES on", "unchecked": "could not check"}
        return f"{self.judge} {words[self.verdict]} {self.subject}: {self.detail}"


@dataclass(frozen=True)
class Audit:
    checks: tuple[CrossCheck, ...]

    @property
    def agrees(self) -> bool | None:
        """None if nothing could be checked."""
        verdicts = {check.verdict for check in self.checks} - {"unchecked"}
        return verdicts == {"agrees"} if verdicts else None

    @property
    def lines(self) -> list[str]:
        return [*map(str, self.checks), *["nothing was checked"] * (self.agrees is None)]

    def to_json(self) -> dict[str, Any]:
        return {"agrees": self.agrees, "cross_checks": [asdict(check) for check in self.checks]}

    def __str__(self) -> str:
        return "\n".join(self.lines)


def audit(solution: BaseSolution) -> Audit:
    with progress.task("Cross-checking"):
        return Audit((_check_value(solution), *_check_formulas(solution)))


def _check_value(solution: BaseSolution) -> CrossCheck:
    subject = "the value without requirements" if solution.requirements else "the value"
    with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):  # it talks as it works
        return CrossCheck("pymdptoolbox", subject, *_compare_value(solution))


def _compare_value(solution: BaseSolution) -> tuple[Verdict, str]:
    mdp = solution.model.mdp
    if obstacle := _obstacle(mdp):
        return "unchecked", obstacle
    values = solution.known_values()
    if not np.isfinite(values[mdp.start > 0]).all():
        return "unchecked", "there is no finite value to compare"
    values = np.where(np.isnan(values), 0, values)  # too late a state to begin in, though runs pass through it
    finite = np.isfinite(values)
    mdp, values = mdp.restrict(mdp.transitions @ ~finite == 0), np.where(finite, values, 0)
    is_optimum = solution.status == Status.OPTIMAL and not solution.requirements
    ours = solution.value if is_optimum and solution.value is not None else float(mdp.start @ values)
    allowed = 2 * solution.tolerance * (np.abs(values).max() or np.abs(mdp.rewards).max(initial=0) or 1)
    if isinstance(solution.model.problem.criterion, LongRunAverage):
        theirs, excess, shortfall = _solve_for_gain(mdp, ours, 2 * solution.tolerance * abs(ours) or allowed)
    else:
        excess, (theirs, shortfall) = 0.0, _solve(mdp, values, allowed)
    figures = f"{digits.number(theirs, 10)} against our {digits.number(ours, 10)}"
    if not -excess - allowed <= ours - theirs <= shortfall + allowed:
        return "disagrees", figures
    # `allowed` is relative to the largest value, beside which the one at the start may be tiny.
    if abs(theirs - ours) <= (2 * solution.tolerance * abs(ours) or allowed):
        return "agrees", figures
    return "unchecked", f"it did not converge ({figures})"


def _obstacle(mdp: Mdp) -> str | None:
    states, actions, steps = mdp.state_count, len(mdp.action_names), mdp.horizon or 0
    if states > _MOST_STATES:
        return f"{states:,} states are too many for it (the most is {_MOST_STATES:,})"
    if actions * states**2 > _MOST_DENSE_ENTRIES:
        return f"{states:,} states with {actions:,} actions are too many for it"
    if steps * states > _MOST_STAGE_VALUES or steps * actions > _MOST_PRODUCTS:
        return f"a horizon of {steps:,} is too long for it"
    return "the run ends before its first step" if mdp.horizon == 0 else None


def _solve(mdp: Mdp, values: Floats, allowed: float) -> tuple[float, float]:
    """Its value at the start, and how far short of the optimum it may have stopped."""
    from mdptoolbox.mdp import FiniteHorizon, PolicyIteration, ValueIteration

    P, R, _ = toolbox_arrays(mdp)
    if mdp.horizon is not None:
        solver = FiniteHorizon(P, R, mdp.discount, mdp.horizon)
        solver.run()
        return float(mdp.start @ solver.V[:, 0]), 0

    def action_values(of_states: Floats) -> Floats:
        return R + mdp.discount * np.column_stack([matrix @ of_states for matrix in P])

    if mdp.discount < 1:
        # It can swap tied actions for ever, so it gets few rounds, from our policy, and its residual is allowed for.
        solver = PolicyIteration(P, R, mdp.discount, max_iter=_MOST_POLICIES)
        solver.policy = action_values(values).argmax(axis=1)  # as `policy0`, no action may exceed the state count
        solver.run()
        found = np.array(solver.V)
        residual = np.abs(action_values(found).max(axis=1) - found).max()
        return float(mdp.start @ found), residual / (1 - mdp.discount)
    # Without a discount it would count policies that never end, unless it climbs from below. Started this far below
    # the true values, it can neither sink further nor pass them.
    gap = _HEAD_START * allowed
    below = np.where(mdp.terminal, 0, values - gap).tolist()
    solver = ValueIteration(P, R, 1, allowed * 1e-6, _MOST_PRODUCTS // len(P) + 1, below)
    solver.run()
    return float(mdp.start @ solver.V), gap


def _solve_for_gain(mdp: Mdp, ours: float, allowed: float) -> tuple[float, float, float]:
    """Its gain at the start, and how far above and below the optimum that may be.

    Its relative value iteration needs one closed class. But what one more step of a horizon adds tends to the gain
    in any model without periods, and the least and the most that it adds anywhere are bounds (Odoni, 1969).
    """
    from mdptoolbox.mdp import FiniteHorizon
    from scipy.sparse import identity

    P, R, _ = toolbox_arrays(mdp)
    lazy = [(matrix + identity(mdp.state_count, format="csr")) / 2 for matrix in P]  # the same gains, and no periods
    later = np.zeros(mdp.state_count)
    for _ in range(_MOST_PRODUCTS // (_STEPS_AT_ONCE * len(P)) + 1):
        solver = FiniteHorizon(lazy, R, 1, _STEPS_AT_ONCE, later)
        solver.run()
        gains, later = solver.V[:, 0] - solver.V[:, 1], solver.V[:, 0] - solver.V[:, 0].min()
        theirs, is_settled = float(mdp.start @ gains), np.ptp(gains) <= allowed / 2
        if is_settled or abs(theirs - ours) <= allowed / 2:
            break
    return theirs, theirs - gains.min(), gains.max() - theirs


def _check_formulas(solution: BaseSolution) -> Iterator[CrossCheck]:
    program, figures = solution.model.program, {**solution.measures, **solution.requirements}
    lines = program.questions
    formulas = {line.name: line.subject for line in lines if not isinstance(line.subject, ir.Total)}
    runs = _sample(solution) if formulas else []
    for line in lines:
        if line.name not in formulas:
            figures_of = "averages" if figures[line.name].kind == "average" else "expected costs"
            yield CrossCheck(_MTL, f"`{line.name}`", "unchecked", f"it judges formulas, not {figures_of}")
        elif not runs:
            yield CrossCheck(_MTL, f"`{line.name}`", "unchecked", "there is no policy to run")
        else:
            yield CrossCheck(_MTL, f"`{line.name}`", *_judge(solution, formulas[line.name], figures[line.name], runs))


def _sample(solution: BaseSolution) -> list[Run]:
    model, policy = solution.model, solution.table
    if policy is None:
        return []
    simulator = model.simulator()
    longest = int(min(_LONGEST_RUN, simulator.steps_that_matter(policy, 1e-6)))
    runs = simulator.sample(policy, _RUNS, np.random.default_rng(0), longest, patience=_PATIENCE, record=True)
    count = max(1, int(_STEPS_JUDGED / (1 + runs.lengths.mean())))
    return [runs.run(number) for number in range(min(count, _RUNS))]


def _judge(solution: BaseSolution, formula: ir.Formula, figure: Figure, runs: Sequence[Run]) -> tuple[Verdict, str]:
    """It takes a run's last state to repeat for ever, which on a run cut short is right only once that is settled."""
    atoms = [node for node in walk(formula) if isinstance(node, ir.Atom)]
    settled = [run for run in runs if run.ended or run.verdicts[figure.name][1] != OPEN]
    if not settled:
        return "unchecked", f"it judges only runs that end, and all {len(runs)} went on with the formula still open"
    held = 0
    known: dict[bytes, bool] = {}  # it takes about a millisecond a step, and many runs look alike to a formula
    for run in settled:
        signals = {atom: run.atoms[atom] for atom in atoms}
        if not run.ended:
            signals = {atom: each[: run.verdicts[figure.name][1] + _STEPS_PAST] for atom, each in signals.items()}
        key = b"".join(each.tobytes() for each in signals.values())
        try:
            theirs = known[key] = known[key] if key in known else holds_on(formula, signals)
        except RecursionError:
            return "unchecked", "the formula, or the delay before one of its intervals, is too long for it"
        if theirs != run.verdicts[figure.name][0]:
            path = "; ".join(map(solution.model.states.show, run.numbers[:5])) + "; ..." * (len(run.states) > 5)
            return "disagrees", f"it finds the formula {str(theirs).lower()} on the run {path}"
        held += theirs
    left = len(runs) - len(settled)
    detail = f"it holds on {held} of {len(settled)} sampled runs" + f" ({left} more went on, still open)" * bool(left)
    if figure.bounds is not None and _is_unlikely(held, held + left, len(runs), figure.bounds):
        claimed = digits.probability(figure.bounds, figure.complement_bounds)
        return "disagrees", f"{detail}, which a probability of {claimed} cannot explain"
    return "agrees", detail


def _is_unlikely(fewest: int, most: int, count: int, bounds: tuple[float, float]) -> bool:
    from scipy.special import bdtr, bdtrc

    low, high = np.clip(bounds, 0, 1)
    return bool(min(bdtr(most, count, low), bdtrc(fewest - 1, count, high)) < _UNLIKELY)

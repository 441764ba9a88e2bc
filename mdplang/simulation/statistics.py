"""Sampled runs of a policy: one in full, or many as statistics."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang import progress
from mdplang.interval import UNKNOWN, Interval
from mdplang.language import ir
from mdplang.limits import Limit
from mdplang.mdp import Floats
from mdplang.mdp.states import StateTable
from mdplang.policy import Policy
from mdplang.policy.forms import Option
from mdplang.policy.lifted import LiftedPolicy
from mdplang.policy.named import NamedPolicy
from mdplang.policy.table import TablePolicy
from mdplang.problem.arithmetic import Calculated, NoFigureError, calculate, sums_in
from mdplang.simulation.runs import OPEN, Runs, Simulator

EPISODES = Limit("episodes", 10_000_000, "episodes")
CONFIDENCE = 0.95
MOST_STEPS = 100_000

_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_RUNS_AT_ONCE = 100_000
_EPISODES_AT_ONCE = 1_000  # of a policy that is not a table, whose episodes may be large
_OBSERVED_AT_ONCE = 20_000_000  # truth values
_STEPS_TO_END = 1_000
# The steps of a warm-up, and of the averaging that follows it. Most short periods divide them.
_AVERAGED_STEPS = 2_520
_SHOWN_AVERAGED_STEPS = 60
_NEGLIGIBLE_WEIGHT = 1e-9  # of a discounted reward
_SHOWN_WEIGHT = 1e-2

_Amounts = Mapping[ir.SumKind, Mapping[str, Floats]]  # of each account, on each run


@dataclass(frozen=True)
class Mean:
    mean: float  # NaN where arithmetic of totals has no value, or runs cannot tell whether a formula holds
    interval: tuple[float, float] | None  # at CONFIDENCE; one run gives none

    @staticmethod
    def of(amounts: Floats, confidence: float = CONFIDENCE) -> Mean:
        mean = float(amounts.mean())
        if len(amounts) < 2:
            return Mean(mean, None)
        from scipy.special import stdtrit

        reach = float(stdtrit(len(amounts) - 1, (1 + confidence) / 2) * amounts.std(ddof=1)) / math.sqrt(len(amounts))
        return Mean(mean, (mean - reach, mean + reach))

    @staticmethod
    def share(hits: int, count: int, inconclusive: int = 0) -> Mean:
        """Wilson's interval, which stays honest when nearly every run agrees. Inconclusive runs may go either way."""
        if inconclusive:
            fewest, most = (Mean.share(each, count).interval or (0.0, 1.0) for each in (hits, hits + inconclusive))
            return Mean(math.nan, (fewest[0], most[1]))
        centre, reach = hits + _Z**2 / 2, _Z * math.sqrt(hits * (count - hits) / count + _Z**2 / 4)
        low, high = ((centre + sign * reach) / (count + _Z**2) for sign in (-1, 1))
        return Mean(hits / count, (low if hits else 0.0, high if hits < count else 1.0))


@dataclass(frozen=True)
class Statistics:
    episodes: int
    value: Mean
    steps: Mean
    requirements: Mapping[str, Mean]
    measures: Mapping[str, Mean]
    cut_short: int  # runs that had not ended when sampling stopped
    undecided: Mapping[str, int]  # how many of those left each formula open, and were judged as if they stayed so
    sides: Mapping[str, Mapping[str, Mean]]  # of each requirement that compares totals, by their texts
    inconclusive: Mapping[str, int]  # how many of the undecided could not be judged at all, as for `G F a`
    warm_up: int | None  # the steps that are left out of every average, if there is any


@dataclass(frozen=True)
class Trace:
    states: StateTable  # a dict for each step, and one for where the run stopped
    actions: tuple[str, ...]
    rewards: tuple[float, ...]  # as drawn, before any discount
    value: float  # with `criterion average`, the mean reward of the steps after the warm-up
    costs: Mapping[str, float]
    ended: bool
    verdicts: Mapping[str, tuple[bool | None, int | None]]  # whether each formula holds, and the step that decided it
    averages: Mapping[str, float]  # of the accounts and expressions whose averages the spec asks for
    warm_up: int | None


def sample_statistics(
    simulator: Simulator, policy: Policy | Option, episodes: int, seed: int, most_steps: int | None
) -> Statistics:
    EPISODES.verify(episodes, "the simulation")
    program, rng, batches = simulator.program, np.random.default_rng(seed), []
    size = _RUNS_AT_ONCE if isinstance(policy, TablePolicy | LiftedPolicy | Option | NamedPolicy) else _EPISODES_AT_ONCE
    size = min(size, 1 + _OBSERVED_AT_ONCE // simulator.model.columns.labels.stop)
    with progress.task("Sampling runs", episodes) as update:
        for done in range(0, episodes, size):
            batches.append(_sample(simulator, policy, min(size, episodes - done), rng, most_steps, record=False))
            update(min(done + size, episodes))

    amounts: _Amounts = {
        "total": _joined([runs.costs for runs in batches]),
        "average": _joined([runs.averages.accounts if runs.averages else {} for runs in batches]),
    }
    inconclusive = {name: int(each.sum()) for name, each in _joined([runs.inconclusive for runs in batches]).items()}

    def figure(question: ir.Requirement | ir.Measure) -> Mean:
        if isinstance(question.subject, ir.Total):
            return _calculated(question.subject.arithmetic, amounts)
        hits = sum(int(runs.holds[question.name].sum()) for runs in batches)
        return Mean.share(hits, episodes, inconclusive[question.name])

    return Statistics(
        episodes=episodes,
        value=Mean.of(np.concatenate([_values(program, runs) for runs in batches])),
        steps=Mean.of(np.concatenate([runs.lengths for runs in batches]).astype(float)),
        requirements={question.name: figure(question) for question in program.requirements},
        measures={question.name: figure(question) for question in program.measures},
        cut_short=sum(int((~runs.ended).sum()) for runs in batches),
        undecided={name: sum(int((each.decided[name] == OPEN).sum()) for each in batches) for name in batches[0].holds},
        sides={
            line.name: {text: _calculated(form, amounts) for text, form in line.subject.sides}
            for line in program.requirements
            if isinstance(line.subject, ir.Total) and line.subject.sides
        },
        inconclusive=inconclusive,
        warm_up=_warm_up(batches[0]),
    )


def _joined(batches: Sequence[Mapping[str, NDArray[Any]]]) -> dict[str, NDArray[Any]]:
    return {name: np.concatenate([each[name] for each in batches]) for name in batches[0]}


def _values(program: ir.Program, runs: Runs) -> Floats:
    return runs.averages.rewards if runs.averages and program.is_average else runs.rewards


def _warm_up(runs: Runs) -> int | None:
    return runs.averages.warm_up if runs.averages else None


def _averaged_accounts(program: ir.Program) -> list[str]:
    figures = [line.subject for line in program.questions if isinstance(line.subject, ir.Total)]
    forms = [form for each in figures for form in (*sums_in(each.arithmetic), *(side for _, side in each.sides))]
    return list(dict.fromkeys(account for form in forms if form.kind == "average" for account, _ in form.weights))


def _calculated(arithmetic: ir.Arithmetic, amounts: _Amounts) -> Mean:
    """The arithmetic of the means. The intervals of its weighted sums all hold together, by Bonferroni's inequality."""
    sums = {each.without_constant for each in sums_in(arithmetic) if each.weights}
    means = {
        form: Mean.of(
            np.sum([float(weight) * amounts[form.kind][account] for account, weight in form.weights], axis=0),
            1 - (1 - CONFIDENCE) / len(sums),
        )
        for form in sums
    }

    def over(is_range: bool) -> Interval:
        totals = {
            form: Calculated(Interval(each.mean, *(is_range and each.interval) or (each.mean, each.mean)), 0.0)
            for form, each in means.items()
        }
        try:
            return calculate(arithmetic, totals).figure
        except NoFigureError:
            return UNKNOWN

    mean = over(False).estimate
    has_interval = not math.isnan(mean) and all(each.interval for each in means.values())
    return Mean(mean, over(True).bounds if has_interval else None)


def sample_trace(simulator: Simulator, policy: Policy | Option, seed: int, most_steps: int | None) -> Trace:
    runs = _sample(simulator, policy, 1, np.random.default_rng(seed), most_steps, record=True)
    run, averages = runs.run(0), runs.averages.accounts if runs.averages else {}
    return Trace(
        states=simulator.model.values(run.states),
        actions=tuple(simulator.program.actions[action].name for action in run.actions),
        rewards=tuple(run.paid[0].tolist()),
        value=float(_values(simulator.program, runs)[0]),
        costs={account: float(totals[0]) for account, totals in runs.costs.items()},
        ended=run.ended,
        verdicts={name: (None, None) if at == OPEN else (holds, at) for name, (holds, at) in run.verdicts.items()},
        averages={account: float(averages[account][0]) for account in _averaged_accounts(simulator.program)},
        warm_up=_warm_up(runs),
    )


def _sample(
    simulator: Simulator,
    policy: Policy | Option,
    count: int,
    rng: np.random.Generator,
    most_steps: int | None,
    record: bool,
) -> Runs:
    program = simulator.program
    has_averages = program.is_average or bool(_averaged_accounts(program))
    if most_steps := most_steps or program.horizon:
        warm_up = most_steps // 2 if has_averages else None
        return simulator.sample(policy, count, rng, most_steps, record=record, warm_up=warm_up)
    # Where runs can end, a formula may hang on an ending long after the rewards have ceased to matter.
    fewest = _STEPS_TO_END if simulator.may_end or isinstance(policy, Option) else 1
    enough = max(fewest, simulator.steps_that_matter(policy, _SHOWN_WEIGHT if record else _NEGLIGIBLE_WEIGHT))
    patience, warm_up = _STEPS_TO_END, None
    if has_averages:
        averaged = _SHOWN_AVERAGED_STEPS if record else _AVERAGED_STEPS
        warm_up = min(simulator.last_change(policy) + averaged, MOST_STEPS // 2)
        enough = max(warm_up + averaged, 0 if program.is_average else enough)
        patience = max(patience, warm_up + averaged)
    most_steps = int(min(MOST_STEPS, enough))
    return simulator.sample(policy, count, rng, most_steps, patience=patience, record=record, warm_up=warm_up)

"""Sampled runs of a policy: one in full, or many as statistics."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from mdplang import progress
from mdplang.interval import UNKNOWN, Interval
from mdplang.language import ir
from mdplang.limits import Limit
from mdplang.mdp import Floats
from mdplang.mdp.states import StateTable
from mdplang.policy import Policy
from mdplang.policy.forms import Option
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
_NEGLIGIBLE_WEIGHT = 1e-9  # of a discounted reward
_SHOWN_WEIGHT = 1e-2


@dataclass(frozen=True)
class Mean:
    mean: float  # NaN where arithmetic of totals has no value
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
    def share(hits: int, count: int) -> Mean:
        """Wilson's interval, which stays honest when nearly every run agrees."""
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


@dataclass(frozen=True)
class Trace:
    states: StateTable  # a dict for each step, and one for where the run stopped
    actions: tuple[str, ...]
    rewards: tuple[float, ...]  # as drawn, before any discount
    value: float
    costs: Mapping[str, float]
    ended: bool
    verdicts: Mapping[str, tuple[bool | None, int | None]]  # whether each formula holds, and the step that decided it


def sample_statistics(
    simulator: Simulator, policy: Policy | Option, episodes: int, seed: int, most_steps: int | None
) -> Statistics:
    EPISODES.verify(episodes, "the simulation")
    program, rng, batches = simulator.program, np.random.default_rng(seed), []
    size = _RUNS_AT_ONCE if isinstance(policy, TablePolicy | Option | NamedPolicy) else _EPISODES_AT_ONCE
    size = min(size, 1 + _OBSERVED_AT_ONCE // simulator.model.columns.labels.stop)
    with progress.task("Sampling runs", episodes) as update:
        for done in range(0, episodes, size):
            batches.append(_sample(simulator, policy, min(size, episodes - done), rng, most_steps, record=False))
            update(min(done + size, episodes))

    costs = {account: np.concatenate([runs.costs[account] for runs in batches]) for account in program.accounts}

    def figure(question: ir.Requirement | ir.Measure) -> Mean:
        if isinstance(question.subject, ir.Total):
            return _calculated(question.subject.arithmetic, costs)
        return Mean.share(sum(int(runs.holds[question.name].sum()) for runs in batches), episodes)

    return Statistics(
        episodes=episodes,
        value=Mean.of(np.concatenate([runs.rewards for runs in batches])),
        steps=Mean.of(np.concatenate([runs.lengths for runs in batches]).astype(float)),
        requirements={question.name: figure(question) for question in program.requirements},
        measures={question.name: figure(question) for question in program.measures},
        cut_short=sum(int((~runs.ended).sum()) for runs in batches),
        undecided={name: sum(int((each.decided[name] == OPEN).sum()) for each in batches) for name in batches[0].holds},
        sides={
            line.name: {text: _calculated(form, costs) for text, form in line.subject.sides}
            for line in program.requirements
            if isinstance(line.subject, ir.Total) and line.subject.sides
        },
    )


def _calculated(arithmetic: ir.Arithmetic, costs: Mapping[str, Floats]) -> Mean:
    """The arithmetic of the means. The intervals of its weighted sums all hold together, by Bonferroni's inequality."""
    sums = {each.without_constant for each in sums_in(arithmetic) if each.weights}
    means = {
        form: Mean.of(
            np.sum([float(weight) * costs[account] for account, weight in form.weights], axis=0),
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
    run = runs.run(0)
    return Trace(
        states=simulator.model.values(run.states),
        actions=tuple(simulator.program.actions[action].name for action in run.actions),
        rewards=tuple(run.paid[0].tolist()),
        value=float(runs.rewards[0]),
        costs={account: float(totals[0]) for account, totals in runs.costs.items()},
        ended=run.ended,
        verdicts={name: (None, None) if at == OPEN else (holds, at) for name, (holds, at) in run.verdicts.items()},
    )


def _sample(
    simulator: Simulator,
    policy: Policy | Option,
    count: int,
    rng: np.random.Generator,
    most_steps: int | None,
    record: bool,
) -> Runs:
    if most_steps := most_steps or simulator.program.horizon:
        return simulator.sample(policy, count, rng, most_steps, record=record)
    # Where runs can end, a formula may hang on an ending long after the rewards have ceased to matter.
    fewest = _STEPS_TO_END if simulator.may_end or isinstance(policy, Option) else 1
    enough = max(fewest, simulator.steps_that_matter(policy, _SHOWN_WEIGHT if record else _NEGLIGIBLE_WEIGHT))
    return simulator.sample(policy, count, rng, int(min(MOST_STEPS, enough)), patience=_STEPS_TO_END, record=record)

"""Sampled runs of a policy: one in full, or many as statistics."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import TYPE_CHECKING

import numpy as np

from mdplang import progress
from mdplang.answer import Moment
from mdplang.language import ir
from mdplang.limits import Limit
from mdplang.mdp import Floats
from mdplang.policy.table import TablePolicy
from mdplang.simulation.runs import OPEN, Simulator

if TYPE_CHECKING:
    from mdplang.api.model import Model

EPISODES = Limit("episodes", 10_000_000, "episodes")
CONFIDENCE = 0.95
MOST_STEPS = 100_000

_Z = NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
_RUNS_AT_ONCE = 100_000
_STEPS_TO_END = 1_000
_NEGLIGIBLE_WEIGHT = 1e-9  # of a discounted reward
_SHOWN_WEIGHT = 1e-2


@dataclass(frozen=True)
class Mean:
    mean: float
    interval: tuple[float, float] | None  # at CONFIDENCE; one run gives none

    @staticmethod
    def of(amounts: Floats) -> Mean:
        mean = float(amounts.mean())
        if len(amounts) < 2:
            return Mean(mean, None)
        from scipy.special import stdtrit

        reach = float(stdtrit(len(amounts) - 1, (1 + CONFIDENCE) / 2) * amounts.std(ddof=1)) / math.sqrt(len(amounts))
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


@dataclass(frozen=True)
class Trace:
    moments: tuple[Moment, ...]
    rewards: tuple[float, ...]  # as drawn, before any discount
    value: float
    costs: Mapping[str, float]
    ended: bool
    verdicts: Mapping[str, tuple[bool | None, int | None]]  # whether each formula holds, and the step that decided it


def sample_statistics(
    model: Model, policy: TablePolicy, episodes: int, seed: int, most_steps: int | None
) -> Statistics:
    EPISODES.verify(episodes, "the simulation")
    simulator, random = model.simulator(), np.random.default_rng(seed)
    most_steps = most_steps or _enough_steps(simulator, policy, _NEGLIGIBLE_WEIGHT)
    tallies = []
    with progress.task("Sampling runs", episodes) as update:
        for done in range(0, episodes, _RUNS_AT_ONCE):
            count = min(_RUNS_AT_ONCE, episodes - done)
            tallies.append(simulator.tally(simulator.walk(policy, count, most_steps, random), count))
            update(done + count)

    def figure(question: ir.Requirement | ir.Measure) -> Mean:
        if isinstance(question.subject, ir.Total):
            return Mean.of(np.concatenate([tally.costs[question.subject.account] for tally in tallies]))
        return Mean.share(sum(int(tally.holds[question.name].sum()) for tally in tallies), episodes)

    return Statistics(
        episodes=episodes,
        value=Mean.of(np.concatenate([tally.rewards for tally in tallies])),
        steps=Mean.of(np.concatenate([tally.lengths for tally in tallies]).astype(float)),
        requirements={question.name: figure(question) for question in model.program.requirements},
        measures={question.name: figure(question) for question in model.program.measures},
        cut_short=sum(int((~tally.ended).sum()) for tally in tallies),
        undecided={name: sum(int((each.decided[name] == OPEN).sum()) for each in tallies) for name in tallies[0].holds},
    )


def sample_trace(model: Model, policy: TablePolicy, seed: int, most_steps: int | None) -> Trace:
    """One run of the step function itself, so each reward is the one drawn and not its expectation."""
    simulator, random = model.simulator(), np.random.default_rng(seed)
    most_steps = most_steps or _enough_steps(simulator, policy, _SHOWN_WEIGHT)
    dynamics, episode, states = model.dynamics, policy.episode(random), model.states
    moments: list[Moment] = []
    rewards: list[float] = []
    costs: dict[str, float] = defaultdict(float)
    row = dynamics.sample_start(random)
    state = states.find_row(row)
    while not model.mdp.terminal[state] and len(moments) not in (most_steps, model.horizon):
        action = episode.act(states[state])
        step = dynamics.sample(row, simulator.available_action(state, action), random)
        for account, amount in zip(model.program.accounts, step.costs, strict=True):
            costs[account] += model.discount ** len(moments) * amount
        moments.append(Moment(state, states.show(state), action))
        rewards.append(step.reward)
        row, state = step.row, states.find_row(step.row)
    moments.append(Moment(state, states.show(state), None))
    run = simulator.replay(moments)
    value = math.fsum(model.discount**time * reward for time, reward in enumerate(rewards))
    verdicts = {name: (None, None) if at == OPEN else (holds, at) for name, (holds, at) in run.verdicts.items()}
    return Trace(tuple(moments), tuple(rewards), value, dict(costs), run.ended, verdicts)


def _enough_steps(simulator: Simulator, policy: TablePolicy, weight: float) -> int:
    """Where runs can end, a formula may hang on an ending long after the rewards have ceased to matter."""
    mdp = simulator.mdp
    if mdp.horizon is not None:
        return mdp.horizon
    fewest = _STEPS_TO_END if mdp.terminal.any() else 1
    return int(min(MOST_STEPS, max(fewest, simulator.steps_that_matter(policy, weight))))

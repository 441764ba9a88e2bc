"""The runs that a report plays, and where many more like them spend their time."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mdplang.answer import Figure
from mdplang.mdp import Indices
from mdplang.policy.table import TablePolicy
from mdplang.simulation.runs import Run, Simulator, Tally
from mdplang.solved import BaseSolution

_SEED = 0
_RUNS_OF_SMALL_MODEL, _RUNS_OF_LARGE_MODEL = 400, 100
_LARGE_MODEL = 20_000
_FEWEST_STEPS, _MOST_STEPS = 400, 8_000
_ENDLESS_STEPS = 60  # at least, of a run that nothing ends


@dataclass(frozen=True, eq=False)
class Samples:
    sampled: dict[str, Run]  # by caption
    explaining: dict[str, Run]  # worked out by the planner, and not runs of the policy
    count: int
    cut_after: int | None  # steps, if some runs had not ended by then
    state_visits: Indices  # over all the sampled runs
    memory_visits: Indices

    @property
    def shown(self) -> dict[str, Run]:
        return self.sampled | self.explaining


def sample_runs(solution: BaseSolution) -> Samples:
    model, policy = solution.model, solution.policy
    simulator = model.simulator()
    explaining = dict(_explaining_runs(solution, simulator))
    if policy is None:
        return Samples({}, explaining, 0, None, np.zeros(len(model.states), np.int32), np.ones(1, np.int32))
    count = _RUNS_OF_LARGE_MODEL if len(model.states) > _LARGE_MODEL else _RUNS_OF_SMALL_MODEL
    most_steps = _most_steps(simulator, policy)
    steps = list(simulator.walk(policy, count, most_steps, np.random.default_rng(_SEED)))
    tally = simulator.tally(steps, count)
    picks = dict(_picks(solution, tally))
    sampled = dict(zip(picks, simulator.runs(steps, tally, picks.values()), strict=True))
    return Samples(
        sampled=sampled,
        explaining=explaining,
        count=count,
        cut_after=None if tally.ended.all() else most_steps,
        state_visits=np.bincount(np.concatenate([step.states for step in steps]), minlength=len(model.states)),
        memory_visits=np.bincount(np.concatenate([step.memories for step in steps]), minlength=len(policy.memory)),
    )


def _most_steps(simulator: Simulator, policy: TablePolicy) -> int:
    """In proportion to the model, so that a small report stays quick even if its runs are long."""
    affordable = min(_MOST_STEPS, _FEWEST_STEPS + simulator.mdp.state_count // 4)
    if simulator.mdp.terminal.any():
        return affordable
    return int(min(affordable, max(_ENDLESS_STEPS, simulator.steps_that_matter(policy, 0.05))))


def _explaining_runs(solution: BaseSolution, simulator: Simulator) -> Iterator[tuple[str, Run]]:
    if solution.loop:
        yield "The paying loop", simulator.replay(solution.loop.moments)
    for figure in solution.requirements.values():
        if figure.failing_run:
            yield f"A run that fails {figure.name}", simulator.replay(figure.failing_run.moments)


def _picks(solution: BaseSolution, tally: Tally) -> Iterator[tuple[str, int]]:
    """A median run among those that fare as most do, one against each requirement, and the two extremes."""
    by_reward = np.lexsort((-tally.lengths, tally.rewards))
    usual = by_reward
    for holds in tally.holds.values():
        usual = usual[holds[usual] == (2 * holds[usual].sum() >= len(usual))]
    yield "A typical run", int(usual[len(usual) // 2])
    for figure in (*solution.requirements.values(), *solution.measures.values()):
        if figure.name in tally.holds:
            against = by_reward[tally.holds[figure.name][by_reward] != _wanted(figure)]
            if len(against):
                verb = "fails" if _wanted(figure) else "satisfies"
                yield f"A run that {verb} {figure.name}", int(against[len(against) // 2])
    if tally.rewards.min() < tally.rewards.max():
        yield f"The worst of {len(by_reward)}", int(by_reward[0])
        yield f"The best of {len(by_reward)}", int(by_reward[-1])


def _wanted(figure: Figure) -> bool:
    return figure.relation not in ("<=", "min")

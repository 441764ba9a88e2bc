"""The runs that a report plays, and where many more like them spend their time."""

from __future__ import annotations

from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass

import numpy as np

from mdplang.answer import Figure, Moment
from mdplang.mdp import Indices
from mdplang.policy.table import TablePolicy
from mdplang.report.payments import paid_along
from mdplang.simulation.runs import OPEN, Run, Runs, Simulator, pays_at_random
from mdplang.solved import BaseModel, BaseSolution

_SEED = 0
_RUNS_OF_SMALL_MODEL, _RUNS_OF_LARGE_MODEL = 400, 100
_LARGE_MODEL = 20_000
_FEWEST_STEPS, _MOST_STEPS, _MOST_STEPS_ON_MAP = 400, 1_500, 8_000
_ENDLESS_STEPS = 60  # at least, of a run that nothing ends
_AVERAGED_STEPS = 200  # the same, where a run is to give an idea of its averages
_HOLDS, _UNDECIDED, _FAILS = range(3)


@dataclass(frozen=True, eq=False)
class Samples:
    sampled: dict[str, Run]  # by caption
    explaining: dict[str, Run]  # worked out by the planner, and not runs of the policy
    expected: Set[str]  # the captions of those whose payments are expectations
    count: int
    cut_after: int | None  # steps, if some runs had not ended by then
    state_visits: Indices  # over all the sampled runs
    memory_visits: Indices

    @property
    def shown(self) -> dict[str, Run]:
        return self.sampled | self.explaining


def sample_runs(solution: BaseSolution) -> Samples:
    model, policy = solution.model, solution.table
    simulator = model.simulator(drawn=pays_at_random(model.program))
    replayed = {caption: _replay(model, simulator, moments) for caption, moments in explanations(solution)}
    explaining = {caption: run for caption, (run, _) in replayed.items()}
    expected = {caption for caption, (_, determined) in replayed.items() if not determined}
    if policy is None:
        return Samples({}, explaining, expected, 0, None, np.zeros(len(model.states), np.int32), np.ones(1, np.int32))
    # An average's shares of time are worked out, so its runs only serve as examples.
    few = len(model.states) > _LARGE_MODEL or model.program.is_average
    count = _RUNS_OF_LARGE_MODEL if few else _RUNS_OF_SMALL_MODEL
    most_steps, rng = _most_steps(simulator, policy, len(model.states)), np.random.default_rng(_SEED)
    patience = _AVERAGED_STEPS if model.program.is_average else _ENDLESS_STEPS
    runs = simulator.sample(policy, count, rng, most_steps, patience=patience, record=True)
    sampled = {caption: runs.run(number) for caption, number in picks(solution, simulator, runs)}
    return Samples(
        sampled=sampled,
        explaining=explaining,
        expected=expected if model.program.rules else {*expected, *sampled},  # arrays hold only means
        count=count,
        cut_after=None if runs.ended.all() else int(runs.lengths.max()),
        state_visits=np.bincount(runs.record.states[:, 0], minlength=len(model.states)),
        memory_visits=np.bincount(runs.record.memories, minlength=len(policy.memory)),
    )


def _most_steps(simulator: Simulator, policy: TablePolicy, state_count: int) -> int:
    """In proportion to the model, so that a small report stays quick even if its runs are long."""
    affordable = min(_MOST_STEPS_ON_MAP if simulator.program.grid else _MOST_STEPS, _FEWEST_STEPS + state_count // 4)
    if simulator.may_end:
        return affordable
    return int(min(affordable, max(_ENDLESS_STEPS, simulator.steps_that_matter(policy, 0.05))))


def explanations(solution: BaseSolution) -> Iterator[tuple[str, Sequence[Moment]]]:
    for figure in solution.requirements.values():
        if figure.failing_run:
            yield f"A run that fails {figure.name}", figure.failing_run.moments
    if solution.loop:
        yield "The paying loop", solution.loop.moments


def _replay(model: BaseModel, simulator: Simulator, moments: Sequence[Moment]) -> tuple[Run, bool]:
    """With whether its payments are those of this very path."""
    states = np.array([moment.state for moment in moments], np.int64)
    actions = np.array([model.mdp.action_names.index(moment.action) for moment in moments[:-1]], np.int64)
    paid, determined = paid_along(model, states, actions)
    return simulator.replay(states[:, None], actions, paid), determined


def picks(solution: BaseSolution, simulator: Simulator, runs: Runs) -> Iterator[tuple[str, int]]:
    """A median run among those that fare as most do, one against each requirement, and the two extremes."""
    by_reward = np.lexsort((-runs.lengths, runs.rewards))
    usual, outcomes = by_reward, {name: _outcomes(simulator, runs, name) for name in runs.holds}
    for each in outcomes.values():
        usual = usual[each[usual] == np.bincount(each[usual]).argmax()]
    yield "A typical run", int(usual[len(usual) // 2])
    for figure in (*solution.requirements.values(), *solution.measures.values()):
        if figure.name in runs.holds:
            against = by_reward[outcomes[figure.name][by_reward] == (_FAILS if _wanted(figure) else _HOLDS)]
            if len(against):
                verb = "fails" if _wanted(figure) else "satisfies"
                yield f"A run that {verb} {figure.name}", int(against[len(against) // 2])
    if runs.rewards.min() < runs.rewards.max():
        yield f"The worst of {len(by_reward)}", int(by_reward[0])
        yield f"The best of {len(by_reward)}", int(by_reward[-1])


def _outcomes(simulator: Simulator, runs: Runs, name: str) -> Indices:
    """The way in which a run was cut says nothing about what recurs, or about a long run."""
    outcomes = np.where(runs.holds[name], _HOLDS, _FAILS)
    if simulator.program.is_average or simulator.monitors[name].monitors[0].for_ever(0) is None:
        outcomes[runs.decided[name] == OPEN] = _UNDECIDED
    return outcomes


def _wanted(figure: Figure) -> bool:
    return figure.relation not in ("<=", "min")

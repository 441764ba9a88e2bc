"""Many runs, moved by one compiled loop."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from mdplang.diagnostics import fault
from mdplang.dynamics import RESTART
from mdplang.interop.gym.scenario import METADATA, Scenario
from mdplang.language.ir import NO_ACTION
from mdplang.mdp import Bools, Floats
from mdplang.storage import PathLike

if TYPE_CHECKING:
    from mdplang.api import Model

Numbers = NDArray[np.int64]

_NEVER = np.iinfo(np.int64).max


class SpecVectorEnv(VectorEnv[Any, Any, Any]):
    """A run that has ended ignores its next action and begins again, as in Gymnasium's own vector environments."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    action_names: tuple[str, ...]
    _rows: Numbers
    _times: Numbers
    _memories: Numbers
    _resting: Numbers
    _first_offers: Numbers
    _sights: NDArray[np.bool_]
    _all_runs: NDArray[np.bool_]
    _begun: bool

    def __init__(
        self,
        num_envs: int,
        path: PathLike | None = None,
        *,
        model: Model | None = None,
        params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(num_envs, Integral) or num_envs < 1:
            raise fault(f"`num_envs` is {num_envs!r}", hint="give a whole number, at least 1")
        scenario = Scenario(path, model, params, options)
        self._scenario: Scenario = scenario
        self.num_envs, self.action_names = int(num_envs), scenario.action_names
        self.single_observation_space, self.single_action_space = scenario.observer.space, scenario.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = scenario.options.render_mode
        self._rows = np.zeros((self.num_envs, scenario.simulator.dynamics.machine.slot_count), np.int64)
        self._times, self._memories = np.zeros((2, self.num_envs), np.int64)
        self._resting = np.full(self.num_envs, NO_ACTION, np.int64)
        self._first_offers = np.arange(self.num_envs) * len(self.action_names)
        self._all_runs = np.ones(self.num_envs, np.bool_)
        self._begun = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """One seed serves all the runs. `options={"reset_mask": mask}` begins only those runs again."""
        if isinstance(seed, list | tuple):
            seed = int(np.random.SeedSequence([each for each in seed if each is not None] or None).generate_state(1)[0])
        super().reset(seed=seed)
        if seed is not None:
            self._scenario.simulator.forget_random_words()
        chosen = np.asarray((options or {}).get("reset_mask", True)) | (not self._begun)
        observations, _, _, _, info = self._move(np.where(chosen, RESTART, self._resting))
        self._over &= np.logical_not(chosen)
        self._begun = True
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        self._verify_begun()
        scenario, given = self._scenario, np.asarray(actions)
        if given.shape != (self.num_envs,) or given.dtype.kind not in "iu":
            message = f"the actions have shape {given.shape} and type {given.dtype}"
            raise fault(message, hint=f"give {self.num_envs} whole numbers, one for each run")
        taken = given.astype(np.int64)
        if taken.view(np.uint64).max() >= len(self.action_names):  # a negative number is a large one here
            raise scenario.unknown_action(int(given[taken.view(np.uint64).argmax()]))
        allowed = self._mask.ravel()[self._first_offers + taken] | self._over | self._ended
        if not allowed.all():
            masked = np.flatnonzero(~allowed)
            if scenario.options.strict:
                raise scenario.masked_action(self._rows[masked[0]].tolist(), taken[masked[0]])
            taken[masked] = self._mask[masked].argmax(axis=1)
        np.putmask(taken, self._ended, NO_ACTION)
        np.putmask(taken, self._over, RESTART)
        return self._move(taken)

    def action_masks(self) -> Bools:
        self._verify_begun()
        return self._mask.copy()

    def render(self) -> tuple[Any, ...]:
        self._verify_begun()
        return tuple(self._scenario.render(row) for row in self._rows.tolist())

    def _move(self, actions: Numbers) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        scenario, simulator, rows = self._scenario, self._scenario.simulator, self._rows
        acting, going_on = actions >= 0, actions != RESTART
        before = None
        if self._begun and scenario.formula_names:
            reads_actions = scenario.formulas.reads_actions
            before = simulator.look_all(rows, np.maximum(actions, NO_ACTION)) if reads_actions else self._sights
        paid = simulator.step_all(rows, actions, self.np_random)
        self._sights = sights = simulator.look_all(rows, self._resting)
        self._times = times = (self._times + acting) * going_on
        terminal, truncated = sights[:, 0].copy(), times >= (scenario.program.horizon or _NEVER)
        self._ended = terminal | truncated
        if scenario.options.max_episode_steps is not None:
            truncated |= times >= scenario.options.max_episode_steps
        terminal &= going_on  # a run that starts in a terminal state says so at its first step
        self._over = terminal | truncated
        self._mask = np.ascontiguousarray(sights[:, simulator.offers])

        shown = rows[:, : scenario.slot_count]
        numbers = scenario.built.states.find_rows(shown) if scenario.enumerated else self._resting
        columns = [numbers.astype(np.int64)[:, None] if scenario.options.observation == "index" else shown]
        statuses: Any = ()
        if scenario.formula_names:
            self._memories *= going_on
            statuses, states = self._judge(acting, sights if before is None else before)
            columns.append(states[:, : scenario.observed_monitors])
            for run in np.flatnonzero(~self._ended) if scenario.shield else ():
                situation = int(numbers[run]), int(self._memories[run]), int(times[run])
                self._mask[run] = scenario.shielded(self._mask[run], *situation)
        if scenario.last_clock:
            columns.append(np.minimum(times, scenario.last_clock)[:, None])
        info = self._everywhere(
            action_mask=self._mask.view(np.int8).copy(),
            labels=self._everywhere(
                **dict(zip(scenario.label_names, sights[:, simulator.labels].T.copy(), strict=True))
            ),
            costs=self._everywhere(**dict(zip(scenario.program.accounts, paid[1:], strict=True))),
            formulas=self._everywhere(**dict(zip(scenario.formula_names, statuses, strict=False))),
        )
        info |= {"action": actions * acting, "_action": acting}
        observations = scenario.observer.many(np.concatenate(columns, axis=1) if columns[1:] else columns[0])
        return observations, paid[0], terminal, truncated, info

    def _judge(self, acting: Bools, before: Bools) -> tuple[NDArray[Any], Numbers]:
        """Move the memories on. Gives the statuses, (monitors, runs), and the monitors' states, (runs, monitors)."""
        formulas, atoms = self._scenario.formulas, self._scenario.simulator.atoms
        read, seen = before[:, atoms], self._sights[:, atoms]
        times = formulas.typical_steps(self._times)
        firsts, kinds = _kinds([self._memories, times, acting, self._ended, *read.T, *seen.T])
        columns = self._memories[firsts].tolist(), firsts.tolist(), times[firsts].tolist(), self._ended[firsts].tolist()
        found = [
            formulas.arrive(memory, read[run].tobytes() if acting[run] else None, seen[run].tobytes(), time, ended)
            for memory, run, time, ended in zip(*columns, strict=True)
        ]
        self._memories = np.array([each.memory for each in found])[kinds]
        statuses = np.array([each.statuses for each in found], object).T.take(kinds, axis=1)
        return statuses, np.array([formulas.states[each.memory] for each in found]).take(kinds, axis=0)

    def _everywhere(self, /, **entries: Any) -> dict[str, Any]:
        """Beside each entry, Gymnasium wants a mask of the runs that have it."""
        for name in list(entries):
            entries[f"_{name}"] = self._all_runs.copy()
        return entries

    def _verify_begun(self) -> None:
        if not self._begun:
            raise ResetNeeded("call `reset` first")


def _kinds(columns: list[NDArray[Any]]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Runs that agree in every column are of one kind. Gives a run of each kind, and the kind of each run."""
    keys, reach = np.zeros(len(columns[0]), np.int64), 1
    for column in columns:
        size = 2 if column.dtype == np.bool_ else int(column.max()) + 1
        if reach * size >= 2**63:
            keys, reach = np.unique(keys, return_inverse=True)[1], len(keys)
        keys += keys * (size - 1) + column
        reach *= size
    distinct, kinds = np.unique(keys, return_inverse=True)
    firsts = np.empty(len(distinct), np.intp)
    firsts[kinds] = np.arange(len(keys))
    return firsts, kinds

"""Many runs, moved by one compiled loop."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space
from numpy.typing import NDArray

from mdplang.diagnostics import fault
from mdplang.dynamics import AT_HORIZON, RESTART, Row
from mdplang.dynamics.generative import TERMINAL
from mdplang.interop.gym.scenario import METADATA, STATUSES, NamedActions, Scenario
from mdplang.language.ir import NO_ACTION
from mdplang.mdp import Bools, Floats
from mdplang.solved import BaseModel
from mdplang.storage import PathLike

Numbers = NDArray[np.int64]

_MOST_INTERPRETED_RUNS = 32
_STATUSES = np.array(STATUSES, object)


class SpecVectorEnv(NamedActions, VectorEnv[Any, Any, Any]):
    """A run that has ended ignores its next action and begins again, as in Gymnasium's own vector environments."""

    metadata = METADATA | {"autoreset_mode": AutoresetMode.NEXT_STEP}
    _rows: Numbers
    _times: Numbers
    _memories: Numbers
    _resting: Numbers
    _mask_offsets: Numbers
    _atoms: Bools
    _mask: Bools
    _shown_mask: Bools  # the same, or that of the components of a `MultiDiscrete` space
    _ended: Bools
    _all_runs: Bools
    _no_runs: Bools
    _over: Bools
    _begun: bool

    def __init__(
        self,
        num_envs: int,
        path: PathLike | None = None,
        *,
        model: BaseModel | None = None,
        params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        if not isinstance(num_envs, Integral) or num_envs < 1:
            raise fault(f"`num_envs` is {num_envs!r}", hint="give a whole number, at least 1")
        if num_envs > _MOST_INTERPRETED_RUNS and options.get("compiled") is None:
            options["compiled"] = True
        scenario = Scenario(path, model, params, options)
        self._scenario: Scenario = scenario
        self.num_envs = int(num_envs)
        self.single_observation_space, self.single_action_space = scenario.observer.space, scenario.action_space
        self.observation_space = batch_space(self.single_observation_space, self.num_envs)
        self.action_space = batch_space(self.single_action_space, self.num_envs)
        self.render_mode = scenario.options.render_mode
        self._rows = np.zeros((self.num_envs, scenario.model.width), np.int64)
        self._times, self._memories = np.zeros((2, self.num_envs), np.int64)
        self._resting = np.full(self.num_envs, NO_ACTION, np.int64)
        self._mask_offsets = np.arange(self.num_envs) * (0 if scenario.arrays else len(self.action_names))
        self._all_runs = np.ones(self.num_envs, np.bool_)
        self._over = self._no_runs = ~self._all_runs
        self._begun = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """One seed serves all the runs. Of the options, `reset_mask` picks the runs, and `state` their start."""
        start = self._scenario.chosen_start(options, ("reset_mask",))
        chosen = np.asarray((options or {}).get("reset_mask", self._all_runs))
        if chosen.shape != (self.num_envs,) or chosen.dtype != np.bool_:
            message = f"`reset_mask` has shape {chosen.shape} and type {chosen.dtype}"
            raise fault(message, hint=f"give {self.num_envs} truth values, one for each run")
        if isinstance(seed, list | tuple):
            seed = int(np.random.SeedSequence([each for each in seed if each is not None] or None).generate_state(1)[0])
        super().reset(seed=seed)
        chosen, was_over = chosen | (not self._begun), self._over
        observations, _, _, _, info = self._move(np.where(chosen, RESTART, self._resting), start)
        self._over = was_over & ~chosen
        self._begun = True
        return observations, info

    def step(self, actions: Any) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        self._verify_begun()
        if arrays := self._scenario.arrays:
            vectors, taken = arrays.read(actions, self.num_envs), self._resting.copy()
            runs = np.flatnonzero(~(self._over | self._ended))
            taken[runs] = self._scenario.allowed_actions(self._rows[runs], vectors[runs], self._mask[runs])
        else:
            taken = self._allowed_numbers(actions)
        np.putmask(taken, self._ended, NO_ACTION)
        np.putmask(taken, self._over, RESTART)
        return self._move(taken)

    def _allowed_numbers(self, actions: Any) -> Numbers:
        scenario, given = self._scenario, np.asarray(actions)
        if given.shape != (self.num_envs,) or given.dtype.kind not in "iu":
            message = f"the actions have shape {given.shape} and type {given.dtype}"
            raise fault(message, hint=f"give {self.num_envs} whole numbers, one for each run")
        taken = given.astype(np.int64)
        if taken.view(np.uint64).max() >= len(self.action_names):  # a negative number is a large one here
            raise scenario.unknown_action(int(given[taken.view(np.uint64).argmax()]))
        allowed = self._mask.ravel()[self._mask_offsets + taken] | self._over | self._ended
        if np.count_nonzero(allowed) < self.num_envs:
            masked = (~allowed).nonzero()[0]
            taken[masked] = scenario.substitutes.many(taken.take(masked), self._mask.take(masked, axis=0))
            if not scenario.has_substituted:
                for run in masked[scenario.has_choice(self._rows[masked])][:1]:
                    scenario.report_masked(self._rows[run].tolist(), int(given[run]), int(taken[run]))
        return taken

    def action_masks(self) -> Bools:
        self._verify_begun()
        return self._shown_mask.copy()

    def render(self) -> tuple[Any, ...]:
        self._verify_begun()
        return tuple(self._scenario.render(row) for row in self._rows.tolist())

    def _move(self, actions: Numbers, start: Row | None = None) -> tuple[Any, Floats, Bools, Bools, dict[str, Any]]:
        scenario, model, rows = self._scenario, self._scenario.model, self._rows
        acting, going_on = actions >= 0, actions != RESTART
        atoms = self._atoms if self._begun and scenario.formula_names else None
        if atoms is not None and scenario.monitor.reads_actions:
            atoms = model.observe_all(rows, np.maximum(actions, NO_ACTION))[:, model.columns.atoms]
        paid = model.step_all(rows, actions if start is None else self._resting, self.np_random)
        if start is not None:
            rows[~going_on] = start
        times, horizon = (self._times + acting) * going_on, scenario.program.horizon
        is_last = times == horizon if horizon else self._no_runs
        under = np.where(is_last, AT_HORIZON, NO_ACTION) if np.count_nonzero(is_last) else self._resting
        seen = model.observe_all(rows, under)
        self._atoms = seen[:, model.columns.atoms]
        if atoms is not None and len(moved := acting.nonzero()[0]):
            memories, atoms = self._memories[moved], atoms.take(moved, axis=0)
            self._memories[moved] = scenario.monitor.step_all(memories, atoms, self._times[moved])
        self._times = times
        self._ended = seen[:, TERMINAL].copy() | is_last
        terminated = self._ended & going_on  # a run that starts in a terminal state says so at its first step
        cut = scenario.options.max_episode_steps
        truncated = self._no_runs.copy() if cut is None else times >= cut
        self._over = terminated | truncated
        self._mask = np.ascontiguousarray(seen[:, model.columns.available])

        numbers = model.find(rows, scenario.built.states) if scenario.enumerated else self._resting
        values = numbers[:, None] if scenario.options.observation == "index" else model.values(rows).rows
        shown = values.astype(np.int64, copy=False)
        statuses: Any = ()
        if scenario.formula_names:
            self._memories *= going_on
            statuses = _STATUSES.take(scenario.monitor.verdicts_all(self._memories, self._atoms, times, self._ended).T)
            if scenario.observed_monitors:
                distinct, positions = np.unique(self._memories, return_inverse=True)
                states = [scenario.monitor.progress[memory][: scenario.observed_monitors] for memory in distinct]
                shown = np.concatenate([shown, np.array(states).take(positions, axis=0)], axis=1)
            for run in np.flatnonzero(~self._ended) if scenario.shield else ():
                product_state = int(numbers[run]), int(self._memories[run]), int(times[run])
                self._mask[run] = scenario.shielded(self._mask[run], *product_state)
        arrays, self._shown_mask = scenario.arrays, self._mask
        if arrays:
            self._shown_mask = scenario.component_masks(rows, self._mask, seen[:, TERMINAL])
        info = self._everywhere(
            action_mask=arrays.split_each(self._shown_mask) if arrays else self._mask.view(np.int8).copy(),
            labels=self._everywhere(
                **dict(zip(scenario.label_names, seen[:, model.columns.labels].T.copy(), strict=True))
            ),
            costs=self._everywhere(**dict(zip(scenario.program.accounts, paid[1:], strict=True))),
            formulas=self._everywhere(**dict(zip(scenario.formula_names, statuses, strict=False))),
        )
        info |= {"action": arrays.vectors(actions * acting) if arrays else actions * acting, "_action": acting}
        return scenario.observer.many(shown, times), paid[0], terminated, truncated, info

    def _everywhere(self, /, **entries: Any) -> dict[str, Any]:
        """Beside each entry, Gymnasium wants a mask of the runs that have it."""
        for name in list(entries):
            entries[f"_{name}"] = self._all_runs.copy()
        return entries

    def _verify_begun(self) -> None:
        if not self._begun:
            raise ResetNeeded("call `reset` first")

"""One run at a time."""

from collections.abc import Mapping, Sequence
from operator import index
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from mdplang.dynamics import AT_HORIZON, RESTART, Row
from mdplang.dynamics.generative import TERMINAL
from mdplang.interop.gym.scenario import METADATA, STATUSES, NamedActions, Scenario
from mdplang.language.ir import NO_ACTION
from mdplang.solved import BaseModel
from mdplang.storage import PathLike
from mdplang.variables import Value

_MOST_REMEMBERED = 50_000  # states


class View(NamedTuple):
    """All that depends on the state alone."""

    terminal: bool
    available: bytes
    mask: NDArray[np.int8]  # of the actions, or of the components of a `MultiDiscrete` space
    atoms: bytes
    labels: dict[str, bool]
    number: int  # in the enumerated model, if there is one
    shown: Row


def _as_mask(available: bytes) -> NDArray[np.bool_]:
    """Of one run among many."""
    return np.frombuffer(available, np.bool_)[None]


class SpecEnv(NamedActions, gymnasium.Env[Any, Any]):
    """Samples a generative model. An action is given as a member of the space, or by its name."""

    metadata = METADATA

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        model: BaseModel | None = None,
        params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self._scenario = scenario = Scenario(path, model, params, options)
        self.observation_space, self.action_space = scenario.observer.space, scenario.action_space
        self.render_mode = scenario.options.render_mode
        names = () if scenario.arrays else self.action_names
        self._numbers = {key: number for number, name in enumerate(names) for key in (name, number)}
        self._views: dict[Row, View] = {}
        self._available, self._begun = b"", False
        self._statuses: dict[tuple[int, ...], dict[str, str]] = {}  # copying a dict is quicker than making one

    @property
    def state(self) -> dict[str, Value]:
        """The variables, as the spec names their values."""
        self._verify_begun()
        return self._scenario.values(self._row)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"state": {...}}` begins in that state; variables that it leaves out keep their initial values."""
        super().reset(seed=seed)
        scenario = self._scenario
        row = scenario.chosen_start(options)
        if row is None:
            row, _ = scenario.model.step((), RESTART, self.np_random)
        self._time = self._memory = 0
        self._begun = True
        return self._arrive(row, [0.0] * (1 + len(scenario.program.accounts)))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        scenario, available = self._scenario, self._available
        if arrays := scenario.arrays:
            vectors = arrays.read(action)
        else:
            try:
                number = self._numbers[action if isinstance(action, str) else index(action)]
            except (KeyError, TypeError):
                raise scenario.unknown_action(action) from None
        if not available:
            self._verify_begun()
        if self._ended:  # the last state repeats, and pays nothing
            paid: Sequence[float] = [0.0] * (1 + len(scenario.program.accounts))
            observation, info = self._arrive(self._row, paid)
        else:
            if arrays:
                numbers = scenario.allowed_actions(np.array([self._row], np.int64), vectors, _as_mask(available))
                number = int(numbers[0])
            elif not available[number]:
                number = self._substitute(number)
            model, atoms = scenario.model, self._view.atoms
            if scenario.monitor.reads_actions:
                atoms = model.observe(self._row, number)[model.columns.atoms]
            row, paid = model.step(self._row, number, self._np_random)  # type: ignore[arg-type]
            if scenario.formula_names:
                self._memory = scenario.monitor.step(self._memory, atoms, self._time)
            self._time += 1
            observation, info = self._arrive(row, paid)
            info["action"] = arrays.vectors(numbers)[0] if arrays else number
        cut = scenario.options.max_episode_steps
        return observation, paid[0], self._ended, cut is not None and self._time >= cut, info

    def action_masks(self) -> NDArray[np.bool_]:
        """`info["action_mask"]`, under the name that maskable learners look for, and as one array."""
        self._verify_begun()
        return self._mask != 0

    def render(self) -> Any:
        self._verify_begun()
        return self._scenario.render(self._row)

    def _substitute(self, masked: int) -> int:
        number = self._scenario.substitutes.one(masked, self._available)
        if not self._scenario.has_substituted:
            self._scenario.report_masked(self._row, masked, number)
        return number

    def _arrive(self, row: Row, paid: Sequence[float]) -> tuple[Any, dict[str, Any]]:
        scenario, time = self._scenario, self._time
        view = self._views.get(row) or self._observe(row, time == scenario.program.horizon)
        self._row, self._view = row, view
        self._ended = view.terminal or time == scenario.program.horizon
        self._available, self._mask, shown = view.available, view.mask, view.shown
        info = {"action_mask": view.mask.copy(), "labels": view.labels.copy(), "costs": {}, "formulas": {}}
        if len(paid) > 1:
            info["costs"] = dict(zip(scenario.program.accounts, paid[1:], strict=False))
        if scenario.formula_names:
            verdicts = scenario.monitor.verdicts(self._memory, view.atoms, time, self._ended)
            info["formulas"] = (self._statuses.get(verdicts) or self._name(verdicts)).copy()
            if scenario.observed_monitors:
                shown += scenario.monitor.progress[self._memory][: scenario.observed_monitors]
            if scenario.shield and not self._ended:
                self._available = scenario.shielded(
                    _as_mask(view.available)[0], view.number, self._memory, time
                ).tobytes()
                self._mask = self._mask_of(row, self._available, terminal=False)
                info["action_mask"] = self._mask.copy()
        if scenario.arrays:
            info["action_mask"] = scenario.arrays.split(self._mask)
        return scenario.observer.one(shown, time), info

    def _mask_of(self, row: Row, available: bytes, terminal: bool) -> NDArray[np.int8]:
        if not self._scenario.arrays:
            return np.frombuffer(available, np.int8)
        masks = self._scenario.component_masks(np.array([row], np.int64), _as_mask(available), np.array([terminal]))
        return masks[0].astype(np.int8)

    def _name(self, verdicts: tuple[int, ...]) -> dict[str, str]:
        if len(self._statuses) > _MOST_REMEMBERED:
            self._statuses.clear()
        pairs = zip(self._scenario.formula_names, verdicts, strict=False)
        return self._statuses.setdefault(verdicts, {name: STATUSES[verdict] for name, verdict in pairs})

    def _observe(self, row: Row, is_last: bool) -> View:
        scenario, columns = self._scenario, self._scenario.model.columns
        if len(self._views) > _MOST_REMEMBERED:
            self._views.clear()
        seen, slots = scenario.model.observe(row, AT_HORIZON if is_last else NO_ACTION), scenario.slots(row)
        number = scenario.built.states.find_row(slots) if scenario.enumerated else -1
        view = View(
            terminal=bool(seen[TERMINAL]),
            available=seen[columns.available],
            mask=self._mask_of(row, seen[columns.available], bool(seen[TERMINAL])),
            atoms=seen[columns.atoms],
            labels=dict(zip(scenario.label_names, map(bool, seen[columns.labels]), strict=True)),
            number=number,
            shown=(number,) if scenario.options.observation == "index" else scenario.observer.shown(slots),
        )
        if not is_last or 1 in view.available or view.terminal:  # at an earlier step, the others are faults
            self._views[row] = view
        return view

    def _verify_begun(self) -> None:
        if not self._begun:
            raise gymnasium.error.ResetNeeded("call `reset` first")

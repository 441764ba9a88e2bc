"""One run at a time."""

from __future__ import annotations

from collections.abc import Mapping
from operator import index
from typing import TYPE_CHECKING, Any, NamedTuple

import gymnasium
import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import fault
from mdplang.dynamics import RESTART, Row
from mdplang.interop.gym.scenario import METADATA, Scenario
from mdplang.mdp.states import encode
from mdplang.storage import PathLike
from mdplang.variables import Value

if TYPE_CHECKING:
    from mdplang.api import Model

_MOST_REMEMBERED = 50_000  # states


class View(NamedTuple):
    """All that depends on the state alone."""

    terminal: bool
    offered: bytes
    mask: NDArray[np.int8]
    letter: bytes
    labels: dict[str, bool]
    number: int  # in the enumerated model, if there is one
    shown: Row


class SpecEnv(gymnasium.Env[Any, Any]):
    """Samples a model's step function. An action is given by its number or by its name."""

    metadata = METADATA

    def __init__(
        self,
        path: PathLike | None = None,
        *,
        model: Model | None = None,
        params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> None:
        self._scenario = scenario = Scenario(path, model, params, options)
        self.observation_space, self.action_space = scenario.observer.space, scenario.action_space
        self.action_names = scenario.action_names
        self.render_mode = scenario.options.render_mode
        self._numbers = {key: number for number, name in enumerate(self.action_names) for key in (name, number)}
        self._views: dict[Row, View] = {}
        self._offered = b""  # until the first reset
        self._generator: np.random.Generator | None = None

    @property
    def state(self) -> dict[str, Value]:
        """The variables, as the spec names their values."""
        self._verify_begun()
        return self._scenario.values(self._row)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        """`options={"state": {...}}` begins in that state; variables that it leaves out keep their initial values."""
        super().reset(seed=seed)
        scenario = self._scenario
        if self._generator is not self.np_random:
            self._generator = self.np_random
            scenario.simulator.forget_random_words()
        if options and "state" in options:
            row = self._chosen_row(options["state"])
        else:
            row, _ = scenario.simulator.step((), RESTART, self._generator)
        self._time = self._memory = 0
        return self._arrive(row, None, [0.0] * (1 + len(scenario.program.accounts)))

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        scenario, offered = self._scenario, self._offered
        try:
            number = self._numbers[action if isinstance(action, str) else index(action)]
        except (KeyError, TypeError):
            raise scenario.unknown_action(action) from None
        if not offered:
            self._verify_begun()
        if self._ended:  # the last state repeats, and pays nothing
            paid = [0.0] * (1 + len(scenario.program.accounts))
            observation, info = self._arrive(self._row, None, paid)
        else:
            if not offered[number]:
                if scenario.options.strict:
                    raise scenario.masked_action(self._row, number)
                number = offered.index(1)
            simulator, letter = scenario.simulator, self._view.letter
            if scenario.formulas.reads_actions:
                letter = simulator.look(self._row, number)[simulator.atoms]
            row, paid = simulator.step(self._row, number, self._np_random)  # type: ignore[arg-type]
            self._time += 1
            observation, info = self._arrive(row, letter, paid)
            info["action"] = number
        cut = scenario.options.max_episode_steps
        truncated = self._time == scenario.program.horizon or (cut is not None and self._time >= cut)
        return observation, paid[0], self._view.terminal, truncated, info

    def action_masks(self) -> NDArray[np.bool_]:
        """`info["action_mask"]`, under the name that maskable learners look for."""
        self._verify_begun()
        return np.frombuffer(self._offered, np.bool_).copy()

    def render(self) -> Any:
        self._verify_begun()
        return self._scenario.render(self._row)

    def _arrive(self, row: Row, letter: bytes | None, paid: list[float]) -> tuple[Any, dict[str, Any]]:
        scenario, time = self._scenario, self._time
        self._row, self._view = row, (view := self._views.get(row) or self._look(row))
        self._ended = view.terminal or time == scenario.program.horizon
        self._offered, shown = view.offered, view.shown
        info = {"action_mask": view.mask.copy(), "labels": view.labels.copy(), "costs": {}, "formulas": {}}
        if len(paid) > 1:
            info["costs"] = dict(zip(scenario.program.accounts, paid[1:], strict=False))
        if scenario.formula_names:
            self._memory, statuses = scenario.formulas.arrive(self._memory, letter, view.letter, time, self._ended)
            info["formulas"] = dict(zip(scenario.formula_names, statuses, strict=False))
            if scenario.observed_monitors:
                shown += scenario.formulas.states[self._memory][: scenario.observed_monitors]
            if scenario.shield and not self._ended:
                mask = scenario.shielded(view.mask != 0, view.number, self._memory, time).astype(np.int8)
                info["action_mask"], self._offered = mask, mask.tobytes()
        if scenario.last_clock:
            shown += (min(time, scenario.last_clock),)
        return scenario.observer.one(shown), info

    def _look(self, row: Row) -> View:
        scenario, simulator = self._scenario, self._scenario.simulator
        if len(self._views) > _MOST_REMEMBERED:
            self._views.clear()
        sight, slots = simulator.look(row), row[: scenario.slot_count]
        number = scenario.built.states.find_row(slots) if scenario.enumerated else -1
        view = self._views[row] = View(
            terminal=bool(sight[0]),
            offered=sight[simulator.offers],
            mask=np.frombuffer(sight[simulator.offers], np.int8),
            letter=sight[simulator.atoms],
            labels=dict(zip(scenario.label_names, map(bool, sight[simulator.labels]), strict=True)),
            number=number,
            shown=(number,) if scenario.options.observation == "index" else slots,
        )
        return view

    def _chosen_row(self, values: Mapping[str, Any]) -> Row:
        scenario, variables = self._scenario, self._scenario.program.variables
        if not isinstance(values, Mapping):
            raise fault(f"{values!r} is not a state", hint="give a dict of variables")
        row = tuple(encode(variables, values))
        for variable in variables:
            if not all(variable.low <= row[slot] <= variable.high for slot in variable.slots):
                hint = f"its range is {variable.low}..{variable.high}"
                raise fault(f"`{variable.name}` cannot be {variable.read(row)}", hint=hint)
        if scenario.enumerated:
            number = scenario.built.states.index(values)
            return row if scenario.program.rules else (*row, number)
        grid, cell = scenario.program.grid, scenario.values(row)
        if grid and grid.walls.values[cell["y"], cell["x"]]:  # type: ignore[index]
            raise fault(f"({cell['x']}, {cell['y']}) is inside a wall", hint="begin on an open cell")
        return row

    def _verify_begun(self) -> None:
        if not self._offered:
            raise gymnasium.error.ResetNeeded("call `reset` first")

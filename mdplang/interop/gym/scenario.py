"""What the single and the vector environment share: the model, the options and the spaces."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import cached_property
from itertools import product
from typing import Any, get_args

import numpy as np
from gymnasium import spaces

from mdplang.diagnostics import SpecError, did_you_mean, fault
from mdplang.dynamics import Row, reads_action
from mdplang.dynamics.generative import (
    Actions,
    ArrayModel,
    GenerativeModel,
    States,
    StepFunctionModel,
    has_many_combinations,
)
from mdplang.dynamics.labels import steps_to_fault
from mdplang.interop.gym.array_actions import ArrayActions, Vectors
from mdplang.interop.gym.observations import Form, Observer, Part
from mdplang.interop.gym.substitutes import Substitutes
from mdplang.interop.picture import MODES, Picture, Renderer
from mdplang.language import ir, read_program
from mdplang.language.progression.monitor import MONITOR_MOVES, Monitor
from mdplang.logic.memory import JointMonitor, monitors_of
from mdplang.mdp import Bools
from mdplang.mdp.states import encode, verify_in_range
from mdplang.solved import BaseModel
from mdplang.storage import PathLike
from mdplang.variables import Value, show_state

METADATA = {"render_modes": list(MODES), "render_fps": 4}
STATUSES = ("failed", "met", "open")  # for each of a joint monitor's verdicts


@dataclass(frozen=True)
class Options:
    observation: Form = "variables"  # "index" is the state's number in the model, which it must then enumerate
    monitors: bool = False  # also observe each requirement's progress, and the step count up to any deadline
    shield: bool = False  # also mask the actions that would lose a requirement of probability 1; enumerates
    strict: bool = False  # a masked action is an error, and is not replaced by the nearest that is allowed
    max_episode_steps: int | None = None  # cuts a run short; unlike the spec's horizon, it settles no formula
    render_mode: str | None = None
    renderer: Renderer | None = None  # takes the state, by variable, and gives what `render` returns
    compiled: bool | None = None  # by default, the step is compiled once that pays

    def __post_init__(self) -> None:
        for name, known in (("observation", get_args(Form)), ("render_mode", (None, *MODES))):
            if getattr(self, name) not in known:
                raise fault(f"`{name}` cannot be {getattr(self, name)!r}", hint=f"give one of {known}")


_OPTIONS = [field.name for field in fields(Options)]


class Scenario:
    def __init__(
        self,
        path: PathLike | None,
        model: BaseModel | None,
        params: Mapping[str, Any] | None,
        keywords: Mapping[str, Any],
    ) -> None:
        """A keyword that is not an option is a param of the spec."""
        self.options = options = Options(**{name: value for name, value in keywords.items() if name in _OPTIONS})
        params = {name: value for name, value in keywords.items() if name not in _OPTIONS} | dict(params or {})
        if model is not None:
            for name in params:
                hint = did_you_mean(name, _OPTIONS) or f"the options are {', '.join(_OPTIONS)}"
                raise fault(f"an environment has no option `{name}`", hint=hint)
        elif path is None:
            raise fault("the environment needs a spec", hint='give its file, as in path="specs/rocks.mdp"')
        else:
            model = BaseModel(read_program(path, params))
        self.program = program = model.program
        self.enumerated = options.shield or options.observation == "index" or not program.rules
        if self.enumerated:
            self.built = model.built

        monitors = monitors_of(program)
        self.formula_names = tuple(monitor.name for monitor in monitors)
        required = {requirement.name for requirement in program.requirements}
        observed = [monitor for monitor in monitors if options.monitors and monitor.name in required]
        self.observed_monitors = len(observed)
        self.shield = None
        if options.shield:
            from mdplang.engines.shield import Shield

            self.shield = Shield(program, self.built)
            monitors += self.shield.monitors
        self.monitor = JointMonitor(monitors)

        atoms = [atom.condition for atom in self.monitor.atoms]
        labels = {name: condition for name, condition in program.labels.items() if not reads_action(condition)}
        self.label_names = tuple(labels)
        self.model: GenerativeModel
        self.without_masks: StepFunctionModel | None = None  # the model, if it does not test every action
        if program.rules:
            listing = options.shield or not has_many_combinations(program)
            self.model = StepFunctionModel(program, atoms, tuple(labels.values()), options.compiled, masks=listing)
            self.without_masks = None if listing else self.model
        else:
            masks = [*map(model.label, atoms)], [*map(model.label, labels.values())]
            self.model = ArrayModel(model.mdp, model.states, *masks)
        last_clock = program.horizon or max((cut for each in observed for cut in each.cuts), default=0)
        self.observer = Observer(options.observation, self._parts(observed), last_clock)
        self.arrays = ArrayActions(program) if program.actions.has_arrays else None
        self.action_space: spaces.Space[Any] = (
            self.arrays.space if self.arrays else spaces.Discrete(len(program.actions))
        )
        self.has_substituted = False
        self._under_way = [variable.slot for variable in program.variables if variable.name == ir.UNDER_WAY]

    @cached_property
    def action_names(self) -> tuple[str, ...]:
        return tuple(action.name for action in self.program.actions)

    @cached_property
    def substitutes(self) -> Substitutes:
        return Substitutes(self.action_names)

    def _parts(self, observed: list[Monitor]) -> list[Part]:
        variables = sorted(self.program.variables, key=lambda variable: variable.slot)
        if self.options.observation == "index":
            parts = [Part("state", (len(self.built.states),))]
        elif variables or self.program.horizon:
            parts = [Part.of(variable) for variable in variables]
        else:
            raise fault("the model has no variable to observe", hint='pass observation="index"')
        return parts + [Part(f"monitor:{monitor.name}", (_count_states(monitor),)) for monitor in observed]

    def chosen_start(self, options: Mapping[str, Any] | None, others: tuple[str, ...] = ()) -> Row | None:
        """The state that the options of `reset` ask for. `others` are the keys that the caller reads itself."""
        for name in options or ():
            if name != "state" and name not in others:  # it may be meant for a wrapper
                message = f'`reset` ignores the option {name!r}; a start is given as options={{"state": {{...}}}}'
                warnings.warn(message, stacklevel=3)
        return self._row_of(options["state"]) if options and "state" in options else None

    def _row_of(self, values: Mapping[str, Any]) -> Row:
        program = self.program
        if not isinstance(values, Mapping):
            raise fault(f"{values!r} is not a state", hint="give a dict of variables")
        row = tuple(encode(program.variables, values))
        verify_in_range(program.variables, row)
        if self.enumerated:
            number = self.built.states.index(values)
            if program.rules and steps_to_fault(program, self.built)[number] < (program.horizon or 0):
                raise fault("a run from this state can leave the model that was built", hint="begin nearer the start")
            return row if program.rules else (number,)
        cells = [each.domain.decode(row[slot]) for each in program.variables if each.width for slot in each.slots]
        if grid := program.grid:
            named = self.values(row)
            places: list[Any] = [(named["x"], named["y"]), *cells] if grid.has_agent else cells
            for x, y in (cell for cell in places if grid.walls.values[cell[1], cell[0]]):
                raise fault(f"({x}, {y}) is inside a wall", hint="begin on an open cell")
        return row

    def slots(self, state: Row) -> Row:
        """The variables of a state of the generative model."""
        return state if self.program.rules else tuple(self.built.states.rows[state[0]].tolist())

    def values(self, state: Row) -> dict[str, Value]:
        row = self.slots(state)
        return {variable.name: variable.read(row) for variable in self.program.variables}

    def shielded(self, available: Bools, state: int, memory: int, time: int) -> Bools:
        """The available actions that lose no requirement; all of them if one is lost already."""
        assert self.shield is not None
        allowed = self.shield.allowed(state, self.monitor.progress[memory][len(self.formula_names) :], time)
        return np.asarray(allowed) if np.any(allowed) else available

    def unknown_action(self, action: object) -> SpecError:
        hint = did_you_mean(str(action), self.action_names) or f"give a number below {len(self.action_names)}"
        return fault(f"{action!r} is not an action", hint=hint)

    def action_name(self, action: Any) -> str:
        if self.arrays:
            return self.arrays.name(self.arrays.read(action)[0])
        if not self.action_space.contains(action):
            raise self.unknown_action(action)
        return self.action_names[action]

    def component_masks(self, states: States, available: Bools, terminal: Bools) -> Bools:
        """For a `MultiDiscrete` space: the masks of the components, side by side."""
        assert self.arrays is not None
        if not self.without_masks:
            return self.arrays.masks_among(available)
        return np.array([*map(self.arrays.mask_in, states.tolist())]) & ~terminal[:, None]

    def allowed_actions(self, states: States, vectors: Vectors, available: Bools) -> Actions:
        """For a `MultiDiscrete` space: the number of each run's action, or of its substitute."""
        assert self.arrays is not None
        numbers, tester = self.arrays.numbers(vectors), self.without_masks
        allowed = tester.allows(states, numbers) if tester else available[np.arange(len(states)), numbers]
        for run in np.flatnonzero(~allowed | (numbers < 0)):
            row = states[run].tolist()
            if tester:
                numbers[run] = self.arrays.nearest_in(vectors[run], row)
                if not tester.allows(states[run : run + 1], numbers[run : run + 1])[0]:
                    raise fault(
                        f"the guard of `{self.program.actions[numbers[run]].name}` cannot be decided in the state "
                        + show_state(self.program.variables, row),
                        hint="make the guard defined for every combination, and compare exact numbers in it",
                    )
            else:
                numbers[run] = self.arrays.nearest_among(vectors[run], available[run])
            if not self.has_substituted:
                self.report_masked(row, vectors[run], int(numbers[run]))
        return numbers

    def has_choice(self, states: States) -> Bools:
        """While an action is under way, the one that is given is ignored, and cannot be wrong."""
        rows = self.model.values(states).rows
        return rows[:, self._under_way].sum(axis=1) == 0

    def report_masked(self, state: Any, action: Any, substitute: int) -> None:
        """For the first masked action: an error if `strict`, and otherwise a warning."""
        if not self.has_choice(np.array([state]))[0]:
            return
        shown = show_state(self.program.variables, self.slots(state))
        message = f"the action `{self.action_name(action)}` is masked in the state {shown}"
        hint = 'choose among those of info["action_mask"]'
        if self.arrays:
            hint = 'keep to the guard, which info["action_mask"] shows only one element at a time'
        if self.options.strict:
            raise fault(message, hint=hint)
        self.has_substituted = True
        instead = (
            f'`{self.program.actions[substitute].name}` is taken instead, and only info["action"] will tell of the next'
        )
        warnings.warn(f"{message}, so {instead}; {hint}, or pass strict=True to make this an error", stacklevel=4)

    def render(self, state: Row) -> Any:
        if self.options.renderer:
            return self.options.renderer(self.values(state))
        if self.options.render_mode is None:
            return None
        row = self.slots(state)
        return self._picture.text(row) if self.options.render_mode == "ansi" else self._picture.pixels(row)

    @cached_property
    def _picture(self) -> Picture:
        return Picture(self.program)


class NamedActions:
    """What an environment tells of its actions."""

    _scenario: Scenario

    @property
    def action_names(self) -> tuple[str, ...]:
        return self._scenario.action_names

    @property
    def action_components(self) -> tuple[str, ...]:
        """What each component of a `MultiDiscrete` action stands for."""
        return self._scenario.arrays.names if self._scenario.arrays else ("action",)

    def action_name(self, action: Any) -> str:
        """Of a member of one run's action space."""
        return self._scenario.action_name(action)

    def action_named(self, name: str) -> Any:
        """The member of one run's action space that has this name."""
        arrays = self._scenario.arrays
        return arrays.read(name)[0] if arrays else self._scenario.program.actions.number(name)


def _count_states(monitor: Monitor) -> int:
    """Find every state of a monitor, so that their numbers do not depend on the runs seen."""
    times, state = [0, *monitor.cuts], 0
    while state < len(monitor):
        moves = len(monitor) * len(times) * 2 ** len(monitor.atoms)
        MONITOR_MOVES.verify(moves, f"the monitor of `{monitor.name}`", monitor.span, "split the formula into several")
        for time, truths in product(times, product((False, True), repeat=len(monitor.atoms))):
            monitor.step(state, truths, time)
        state += 1
    return len(monitor)

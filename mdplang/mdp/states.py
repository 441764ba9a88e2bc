"""The names of a model's states: the values that its variables have in each."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from mdplang.diagnostics import SpecError, did_you_mean, fault
from mdplang.mdp.layout import Bools, Indices, find_sorted
from mdplang.variables import Value, Variable, between_commas, show_state

_NEAREST_SHOWN = 3
_LARGEST_DICTIONARY = 50_000  # states; beyond it a dictionary costs more to make than it saves
_SHIFTED = re.compile(r"(\w+)([-+]\d+)")


@dataclass(frozen=True, eq=False, repr=False)
class StateTable(Sequence[dict[str, Value]]):
    variables: tuple[Variable, ...]
    rows: NDArray[Any]  # (states, slots) signed whole numbers

    @staticmethod
    def numbered(count: int) -> "StateTable":
        """For a model that came as arrays: one variable, `state`."""
        variables = (Variable("state", "int", 0, count - 1, 0, (0,)),)
        return StateTable(variables, np.arange(count, dtype=smallest_dtype(variables))[:, None])

    def __repr__(self) -> str:
        return f"StateTable({len(self)} states of {', '.join(variable.name for variable in self.variables)})"

    def __len__(self) -> int:
        return len(self.rows)

    @overload
    def __getitem__(self, state: int) -> dict[str, Value]: ...
    @overload
    def __getitem__(self, state: slice) -> list[dict[str, Value]]: ...
    def __getitem__(self, state: int | slice) -> Any:
        if isinstance(state, slice):
            return [self[each] for each in range(len(self))[state]]
        row = self.rows[state].tolist()
        return {variable.name: variable.read(row) for variable in self.variables}

    def __contains__(self, values: Any) -> bool:
        try:
            return isinstance(values, Mapping) and self.find_row(encode(self.variables, values)) >= 0
        except SpecError:
            return False

    def column(self, name: str) -> NDArray[np.signedinteger]:
        """A variable's stored value in every state: (states,), or (states, elements) for an array."""
        variable = _named(self.variables, name)
        if variable.first_index is None:
            return self.rows[:, variable.slot]
        return self.rows[:, variable.slots.start : variable.slots.stop]

    def show(self, state: int) -> str:
        return show_state(self.variables, self.rows[state].tolist())

    def index(self, values: Mapping[str, Any]) -> int:  # type: ignore[override]
        """The state with these values. Variables that are left out keep their initial values."""
        row = encode(self.variables, values)
        state = self.find_row(row)
        if state < 0:
            raise self.absence(row)
        return state

    def absence(self, row: Sequence[int]) -> SpecError:
        """The fault of asking for a state that is not here."""
        nearest = "; ".join(self.show(each) for each in self._nearest(row))
        return fault(f"the model has no state {show_state(self.variables, row)}", hint=f"the nearest are {nearest}")

    def parse(self, text: str) -> int:
        """The state written as `x=1,y=2`, or as `show` writes it."""
        return self.index(self.parse_values(text))

    def parse_values(self, text: str) -> dict[str, Any]:
        """The variables that such a text gives."""
        values = {}
        for part in filter(str.strip, between_commas(text)):
            name, equals, value = (word.strip() for word in part.partition("="))
            if not equals or name in values:
                raise fault(f"cannot read the state `{text}`", hint=f"give each variable once, as in `{self.show(0)}`")
            values[name] = _named(self.variables, name).parse(value)
        return values

    def find_row(self, row: Sequence[int]) -> int:
        """The state with these slots, or -1."""
        if len(self) <= _LARGEST_DICTIONARY:
            return self._state_of_row.get(tuple(row), -1)
        return int(self.find_rows(np.array([row], np.int64))[0])

    def find_rows(self, rows: NDArray[np.integer]) -> Indices:
        """The state with each row of slots, or -1."""
        multipliers, keys, order = self._sorted_keys
        positions = find_sorted(keys, _hash(rows, multipliers))
        states = order[positions]
        return np.where((positions >= 0) & (self.rows[states] == rows).all(axis=1), states, np.int32(-1))

    def match(self, other: "StateTable") -> Indices:
        """For each state here, the state of `other` with the same values, or -1. Other variables match nothing."""
        if not have_same_shapes(self.variables, other.variables):
            return np.full(len(self), -1, np.int32)
        return other.find_rows(self.rows_as(other.variables))

    def rows_as(self, variables: Sequence[Variable]) -> NDArray[np.signedinteger]:
        """In the slots of other variables with the same shapes. A member that those lack is -1."""
        if variables == self.variables:
            return self.rows
        rows = np.empty(self.rows.shape, np.promote_types(self.rows.dtype, smallest_dtype(variables)))
        for theirs in variables:
            ours = _named(self.variables, theirs.name)
            stored = self.rows[:, ours.slots]
            if ours.kind == "enum":
                positions = {member: position for position, member in enumerate(theirs.members)}
                stored = np.array([positions.get(member, -1) for member in ours.members])[stored]
            elif ours.width != theirs.width:
                y, x = np.divmod(stored.astype(np.int64), ours.width)
                cells = y * theirs.width + x
                stored = np.where((x < theirs.width) & (cells <= theirs.high), cells, -1)
            rows[:, theirs.slots] = stored
        return rows

    @property
    def format_version(self) -> int:
        """The least that can hold these variables."""
        return 2 if any(each.width or each.axes or each.role != "own" for each in self.variables) else 1

    def to_archive(self) -> tuple[dict[str, Any], dict[str, NDArray[Any]]]:
        return {"variables": [variable.to_json() for variable in self.variables]}, {"states": self.rows}

    @staticmethod
    def from_archive(facts: Mapping[str, Any], arrays: Mapping[str, NDArray[Any]]) -> "StateTable":
        variables = tuple(map(Variable.from_json, facts["variables"]))
        rows = arrays["states"]
        if rows.dtype.kind != "i" or rows.shape[1:] != (len(initial_row(variables)),):
            raise ValueError("the states do not fit their variables")
        return StateTable(variables, rows)

    @cached_property
    def _state_of_row(self) -> dict[tuple[int, ...], int]:
        return {tuple(row): state for state, row in enumerate(self.rows.tolist())}

    @cached_property
    def _sorted_keys(self) -> tuple[NDArray[np.int64], NDArray[np.int64], Indices]:
        """A hash that tells these rows apart, its values in rising order, and the state that has each."""
        for seed in count():
            multipliers = np.random.default_rng(seed).integers(2**63, size=(self.rows.shape[1],)) | 1
            keys = _hash(self.rows, multipliers)
            order = np.argsort(keys).astype(np.int32)
            keys = keys[order]
            ties = np.flatnonzero(keys[1:] == keys[:-1])
            if (self.rows[order[ties]] == self.rows[order[ties + 1]]).all():
                break
        return multipliers, keys, order

    def _nearest(self, row: Sequence[int]) -> list[int]:
        distances = np.zeros(len(self))
        for slot, stored in enumerate(row):
            distances += np.abs(self.rows[:, slot] - np.float64(stored))
        return np.argsort(distances, kind="stable")[:_NEAREST_SHOWN].tolist()


def smallest_dtype(variables: Sequence[Variable]) -> np.dtype[np.signedinteger]:
    reach = max((max(variable.high, -1 - variable.low) for variable in variables), default=0)
    return np.min_scalar_type(-1 - reach)


def initial_row(variables: Sequence[Variable]) -> list[int]:
    row = [0] * sum(len(variable.initial) for variable in variables)
    for variable in variables:
        row[variable.slot : variable.slot + len(variable.initial)] = variable.initial
    return row


def encode(variables: Sequence[Variable], values: Mapping[str, Any]) -> list[int]:
    """The slots of the state with these values, which may be out of range. The rest keep their initial values."""
    row = initial_row(variables)
    for name, value in values.items():
        variable = _named(variables, name)
        row[variable.slot : variable.slots.stop] = variable.encode(value)
    return row


def _named(variables: Sequence[Variable], name: str) -> Variable:
    for variable in variables:
        if variable.name == name:
            return variable
    names = [variable.name for variable in variables]
    hint = did_you_mean(str(name), names) or f"its variables are: {', '.join(names) or 'none'}"
    raise fault(f"the model has no variable `{name}`", hint=hint)


def have_same_shapes(left: Sequence[Variable], right: Sequence[Variable]) -> bool:
    def shapes(variables: Sequence[Variable]) -> dict[str, Any]:
        return {each.name: (each.kind.replace("bool", "int"), len(each.initial), each.axes) for each in variables}

    return shapes(left) == shapes(right)


def in_range(variables: Sequence[Variable], rows: NDArray[np.integer]) -> Bools:
    inside = np.ones(len(rows), np.bool_)
    for variable in variables:
        stored = rows[:, variable.slots]
        inside &= ((stored >= variable.low) & (stored <= variable.high)).all(axis=1)
    return inside


def verify_in_range(variables: Sequence[Variable], row: Sequence[int]) -> None:
    for variable in variables:
        if not all(variable.low <= row[slot] <= variable.high for slot in variable.slots):
            hint = f"its range is {variable.low}..{variable.high}"
            raise fault(f"`{variable.name}` cannot be {variable.read(row)}", hint=hint)


def as_state(variables: Sequence[Variable], values: object) -> Mapping[str, Any]:
    """Also reads an environment's observation, which adds keys such as `clock:step` and shifts some: `level+3`."""
    if not isinstance(values, Mapping):
        raise fault(f"{values!r} is not a state", hint="give a dict of variables")
    if all(isinstance(name, str) and name.isidentifier() for name in values):
        return values
    state = {}
    for name, value in values.items():
        if shifted := _SHIFTED.fullmatch(str(name)):
            state[shifted[1]] = np.subtract(value, int(shifted[2])).tolist()
        elif ":" not in str(name) or any(variable.name == name for variable in variables):
            state[name] = value
    return state


def with_clock(variables: Sequence[Variable], values: Mapping[str, Any], step: int) -> Mapping[str, Any]:
    """With the step count as `time`, unless that is given."""
    for clock in (each for each in variables if each.role == "clock" and each.name not in values):
        if step >= clock.high:
            raise fault(f"the run ended at its horizon of {clock.high} steps", hint="begin a new `episode()`")
        return {**values, clock.name: step}
    return values


def verify_complete(variables: Sequence[Variable], values: Mapping[str, Any]) -> None:
    """For a step after the first, when a variable's initial value would only be a guess."""
    if missing := ", ".join(f"`{each.name}`" for each in variables if each.role == "own" and each.name not in values):
        encode(variables, values)  # a mistyped name is the likelier cause
        raise fault(f"the state leaves out {missing}", hint="after the first step, give every variable")


def _hash(rows: NDArray[np.integer], multipliers: NDArray[np.int64]) -> NDArray[np.int64]:
    keys = np.zeros(len(rows), np.int64)
    for slot, multiplier in enumerate(multipliers):
        keys += rows[:, slot]
        keys *= multiplier
        keys ^= keys >> 31 & 0xFFFFFFFF
    return keys

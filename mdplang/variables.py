"""State variables, and how their values are laid out as a row of whole numbers (slots)."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from mdplang.diagnostics import Span

Scalar = bool | int | str
Value = Scalar | tuple[Scalar, ...]


@dataclass(frozen=True, slots=True)
class Variable:
    """A truth value is stored as 0 or 1, and a member of an enumeration as its position."""

    name: str
    kind: Literal["bool", "int", "enum"]
    low: int
    high: int
    slot: int  # its first slot
    initial: tuple[int, ...]  # one for each slot
    first_index: int | None = None  # arrays only: the index of the first element
    members: tuple[str, ...] = ()  # enumerations only
    span: Span | None = field(default=None, compare=False)

    @property
    def slots(self) -> range:
        return range(self.slot, self.slot + len(self.initial))

    def decode(self, stored: int) -> Scalar:
        if self.kind == "enum":
            return self.members[stored]
        return bool(stored) if self.kind == "bool" else int(stored)

    def read(self, row: Sequence[int]) -> Value:
        """This variable's value, as users see it, in a row of slots."""
        if self.first_index is None:
            return self.decode(row[self.slot])
        return tuple(self.decode(row[slot]) for slot in self.slots)


def show_value(value: Value | list[Scalar]) -> str:
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(show_value, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def show_state(variables: Sequence[Variable], row: Sequence[int]) -> str:
    """A state in the spec's own words: `x = 1, y = 0, key = false`."""
    return ", ".join(f"{variable.name} = {show_value(variable.read(row))}" for variable in variables)

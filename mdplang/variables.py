"""State variables, how their values are laid out as a row of whole numbers (slots), and how users write them."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any, Literal, NamedTuple

from mdplang.diagnostics import Span, SpecError, fault

Kind = Literal["bool", "int", "enum", "cell"]
Role = Literal["own", "clock", "hidden"]  # the spec's own; `time`; or kept for `takes`, `met` or `when ended`

LEAST_WHOLE, LARGEST_WHOLE = -(2**63), 2**63 - 1

_TOKEN = re.compile(r"""[][(){},:]|"[^"]*"|'[^']*'|[^][(){},:\s](?:[^][(){},:]*[^][(){},:\s])?""")


class Cell(NamedTuple):
    x: int
    y: int


class ByMember(tuple[Any, ...]):
    """An array over an enumeration: a tuple in the members' order, which a member's name indexes too."""

    members: tuple[str, ...]

    def __new__(cls, values: Any, members: tuple[str, ...] = ()) -> ByMember:
        array = super().__new__(cls, values)
        array.members = members
        return array

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, str) and index not in self.members:
            raise KeyError(index)
        return super().__getitem__(self.members.index(index) if isinstance(index, str) else index)

    def keys(self) -> tuple[str, ...]:
        return self.members

    def items(self) -> Iterator[tuple[str, Any]]:
        return zip(self.members, self, strict=True)


Scalar = bool | int | str | Cell
Value = Scalar | tuple[Any, ...]


@dataclass(frozen=True, slots=True)
class Domain:
    """A truth value is stored as 0 or 1, a member as its position, and a cell as its number in reading order."""

    kind: Kind
    low: int
    high: int
    members: tuple[str, ...] = ()  # enumerations only
    width: int = 0  # cells only: of the grid

    @staticmethod
    def of_members(members: Sequence[str]) -> Domain:
        return Domain("enum", 0, len(members) - 1, tuple(members))

    @property
    def size(self) -> int:
        return self.high - self.low + 1

    @property
    def stored(self) -> range:
        return range(self.low, self.high + 1)

    def decode(self, stored: int) -> Scalar:
        if self.kind == "enum":
            return self.members[stored]
        if self.kind == "cell":
            return Cell(int(stored) % self.width, int(stored) // self.width)
        return bool(stored) if self.kind == "bool" else int(stored)

    def encode(self, value: Any, name: str) -> int:
        """A whole number may be out of range."""
        if isinstance(value, str) and value in self.members:
            return self.members.index(value)
        low, high = (LEAST_WHOLE, LARGEST_WHOLE) if self.kind == "int" else (self.low, self.high)
        try:
            if self.kind == "cell" and _is_list(value):
                x, y = value
                number = y * self.width + x if 0 <= x < self.width and int(y) == y else -1
            else:
                number = value
            if int(number) == number and low <= int(number) <= high:
                return int(number)
        except (TypeError, ValueError, OverflowError):
            pass
        wanted = {"bool": "true or false", "int": "a whole number", "cell": "a cell of the map, as (x, y)"}
        raise fault(f"`{name}` cannot be {value!r}", hint=f"give {wanted.get(self.kind, f'one of {_listed(self)}')}")


BOOL, WHOLE = Domain("bool", 0, 1), Domain("int", LEAST_WHOLE, LARGEST_WHOLE)


@dataclass(frozen=True, slots=True)
class Variable:
    """Also an action's argument, whose slots are then among its action's."""

    name: str
    kind: Kind
    low: int
    high: int
    slot: int  # its first slot
    initial: tuple[int, ...]  # one for each slot
    first_index: int | None = None  # arrays only: the index of the first element, which is 0 if there are `axes`
    members: tuple[str, ...] = ()
    width: int = 0
    axes: tuple[Domain, ...] = ()  # of an array, unless it has just one, which is a range
    role: Role = "own"
    span: Span | None = field(default=None, compare=False)

    @staticmethod
    def over(name: str, domain: Domain, shape: Sequence[Domain] = (), span: Span | None = None) -> Variable:
        """It has no place among the slots yet, and begins at its least value."""
        is_range = len(shape) == 1 and shape[0].kind == "int"
        first = shape[0].low if is_range else 0 if shape else None
        initial = (domain.low,) * math.prod(axis.size for axis in shape)
        axes = () if is_range else tuple(shape)
        return Variable(
            name, domain.kind, domain.low, domain.high, 0, initial, first, domain.members, domain.width, axes, span=span
        )

    @property
    def slots(self) -> range:
        return range(self.slot, self.slot + len(self.initial))

    @property
    def domain(self) -> Domain:
        return Domain(self.kind, self.low, self.high, self.members, self.width)

    @property
    def shape(self) -> tuple[Domain, ...]:
        """What each index runs over. The last changes fastest from slot to slot."""
        if self.axes or self.first_index is None:
            return self.axes
        return (Domain("int", self.first_index, self.first_index + len(self.initial) - 1),)

    def to_json(self) -> dict[str, Any]:
        """Without the parts that format version 1 lacks, where they are not needed."""
        entry = asdict(replace(self, span=None))
        unused = ["span", *(key for key, usual in (("width", 0), ("axes", ()), ("role", "own")) if entry[key] == usual)]
        return {key: value for key, value in entry.items() if key not in unused}

    @staticmethod
    def from_json(entry: Mapping[str, Any]) -> Variable:
        def with_tuples(parts: Mapping[str, Any]) -> dict[str, Any]:
            return {key: tuple(value) if isinstance(value, list) else value for key, value in dict(parts).items()}

        parts = with_tuples(entry)
        parts["axes"] = tuple(Domain(**with_tuples(axis)) for axis in parts.get("axes", ()))
        return Variable(**parts)

    def element_names(self) -> list[str]:
        """For each slot."""
        indices = product(*([compact(axis.decode(each)) for each in axis.stored] for axis in self.shape))
        return [f"{self.name}[{','.join(each)}]" if each else self.name for each in indices]

    def read(self, row: Sequence[int]) -> Value:
        """This variable's value, as users see it, in a row of slots."""
        if self.first_index is None:
            return int(row[self.slot]) if self.kind == "int" else self.domain.decode(row[self.slot])
        values: list[Any] = list(map(self.domain.decode, row[self.slot : self.slot + len(self.initial)]))
        for axis in reversed(self.shape):
            parts = (values[first : first + axis.size] for first in range(0, len(values), axis.size))
            values = [ByMember(part, axis.members) if axis.members else tuple(part) for part in parts]
        return values[0]

    def encode(self, value: Any) -> list[int]:
        """Its slots. An array is given as a list or a dict for each index, or as one list of all its elements."""
        values, shape = [value], self.shape
        if len(shape) > 1 and _is_list(value) and len(value) == len(self.initial) != shape[0].size:
            values, shape = list(value), ()
        for axis in shape:
            values = [element for part in values for element in self._elements(part, axis)]
        domain = self.domain
        return [domain.encode(each, self.name) for each in values]

    def parse(self, text: str) -> Any:
        """What `show_value` or `compact` wrote. A member stays a name, even one such as `101` or `go(1)`."""
        if text.strip() in self.members:
            return text.strip()
        value = parse_shown(text, self.members, [member for axis in self.axes for member in axis.members])
        return [value] if self.shape and not isinstance(value, list | dict) else value

    def _elements(self, value: Any, axis: Domain) -> Sequence[Any]:
        if isinstance(value, Mapping | ByMember):
            by_index = {axis.encode(index, f"an index of {self.name}"): each for index, each in value.items()}
            if sorted(by_index) == list(axis.stored):
                return [by_index[each] for each in axis.stored]
        elif _is_list(value) and len(value) == axis.size:
            return value
        raise fault(f"`{self.name}` cannot be {value!r}", hint=f"give a list of {axis.size} values")


def show_value(value: Any) -> str:
    if isinstance(value, Cell):
        return f"({value.x}, {value.y})"
    if isinstance(value, ByMember | Mapping):
        return f"{{{', '.join(f'{member}: {show_value(each)}' for member, each in value.items())}}}"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(show_value, value))}]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def compact(value: Value) -> str:
    """As in an action's name: with no spaces, and every array as a list."""
    if isinstance(value, tuple):
        return ("({})" if isinstance(value, Cell) else "[{}]").format(",".join(map(compact, value)))
    return show_value(value)


def show_state(variables: Sequence[Variable], row: Sequence[int]) -> str:
    """A state in the spec's own words: `x = 1, y = 0, key = false`."""
    shown = (each for each in variables if each.role != "hidden" or row[each.slot] != each.initial[0])
    return ", ".join(f"{variable.name} = {show_value(variable.read(row))}" for variable in shown)


def between_commas(text: str) -> list[str]:
    """Those that no bracket encloses."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        if character == "," and not depth:
            parts.append("")
        else:
            parts[-1] += character
    return parts


def parse_shown(text: str, members: Sequence[str] = (), keys: Sequence[str] = ()) -> Any:
    """Brackets give lists. A word is text if it is no number or truth, or is among the members or a dict's keys."""
    tokens = _TOKEN.findall(text)[::-1]

    def value(depth: int) -> Any:
        token = tokens.pop()
        if token in (keys if tokens[-1:] == [":"] else members):
            return token
        if token not in ("(", "[", "{"):
            if token.lower() in ("true", "false"):
                return token.lower() == "true"
            return int(token) if re.fullmatch(r"[-+]?\d{1,19}", token) else token.strip("'\"")
        items: list[Any] = []
        while tokens[-1] not in ")]}" and depth < 50:
            items.append(value(depth + 1))
            if token == "{" and tokens.pop() == ":":
                items[-1] = items[-1], value(depth + 1)
            if tokens[-1] == ",":
                tokens.pop()
        tokens.pop()
        return dict(items) if token == "{" else items

    try:
        parsed = value(0)
    except (IndexError, TypeError, ValueError):
        raise _unreadable(text) from None
    if tokens:
        raise _unreadable(text)
    return parsed


def _unreadable(text: str) -> SpecError:
    return fault(f"cannot read the value `{text:.80}`", hint="write it as in `3`, `true`, `(1, 2)` or `[a, b]`")


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def _listed(domain: Domain) -> str:
    return ", ".join(domain.members[:20]) + ", ..." * (len(domain.members) > 20)

"""The action that is taken in place of a masked one."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mdplang.mdp import Bools

Closeness = NDArray[np.unsignedinteger]

_MOST_TABULATED = 1024  # actions
_MOST_REMEMBERED = 4_000_000  # entries, over all rows and masks
_WHOLE = re.compile(r"-?[0-9]{1,19}")


class Substitutes:
    """The nearest allowed action of the same name, or else the first that is allowed.

    The nearest changes the fewest arguments that are not numbers, and then the numbers by least in all. Of equals, it
    is the first. Arguments are read from names such as `ship(2,north)`, which a saved model has too.
    """

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._rows: dict[int, Closeness] = {}
        self._found: dict[tuple[bytes, int], int] = {}

    def one(self, action: int, allowed: bytes) -> int:
        if (found := self._found.get((allowed, action))) is None:
            if len(self._found) * len(allowed) > _MOST_REMEMBERED:
                self._found.clear()
            found = int((self._closeness(action) * np.frombuffer(allowed, np.bool_)).argmax())
            self._found[allowed, action] = found
        return found

    def many(self, actions: NDArray[np.int64], allowed: Bools) -> NDArray[np.intp]:
        if len(self._families) == len(self._names):
            return allowed.argmax(axis=1)
        if len(self._names) <= _MOST_TABULATED:
            closeness = self._table.take(actions, axis=0)
        else:
            closeness = np.array([*map(self._closeness, actions.tolist())])
        closeness *= allowed.view(np.uint8)
        return closeness.argmax(axis=1)

    def _closeness(self, action: int) -> Closeness:
        """1 for the actions of other names, and more for each of its own, the nearer it is."""
        if (row := self._rows.get(action)) is None:
            if len(self._rows) * len(self._names) > _MOST_REMEMBERED:
                self._rows.clear()
            members, numbers, words = self._families[_family(self._names[action])]
            own = members.searchsorted(action)
            order = np.lexsort((np.abs(numbers - numbers[own]).sum(axis=1), (words != words[own]).sum(axis=1)))
            row = self._rows[action] = np.ones(len(self._names), np.min_scalar_type(len(self._names) + 1))
            row[members[order]] = np.arange(len(members) + 1, 1, -1)
        return row

    @cached_property
    def _table(self) -> Closeness:
        return np.array([*map(self._closeness, range(len(self._names)))])

    @cached_property
    def _families(self) -> dict[tuple[str, int], tuple[NDArray[np.intp], NDArray[np.float64], NDArray[np.str_]]]:
        """The actions of each, and their arguments twice: the numbers with 0 for the rest, and the rest."""
        members = defaultdict(list)
        for action, name in enumerate(self._names):
            members[_family(name)].append(action)
        families = {}
        for family, actions in members.items():
            arguments = [self._names[action].partition("(")[2].rstrip(")").split(",") for action in actions]
            is_number = np.array([[bool(_WHOLE.fullmatch(each.strip())) for each in row] for row in arguments])
            numbers, words = np.where(is_number, arguments, "0").astype(np.float64), np.where(is_number, "", arguments)
            families[family] = np.array(actions), numbers, words
        return families


def _family(name: str) -> tuple[str, int]:
    return name.partition("(")[0], name.count(",")

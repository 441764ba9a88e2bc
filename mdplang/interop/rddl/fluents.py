"""The fluents that a problem declares, one for each tuple of objects, under their names in the spec."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from mdplang.interop.rddl.reading import unsupported
from mdplang.interop.rddl.terms import FALSE, TRUE, Ground, constant, substitute

# The words that a spec reserves, its functions, and those that begin or join statements in a block
_TAKEN = """
    not if else true false G F X U W always eventually next until and or then when for in let reward cost move
    min max abs sign clamp floor ceil sqrt exp log len sum any all do old chance uniform binomial poisson draw
    ended total at has count wall
"""


@dataclass(frozen=True)
class Fluent:
    name: str  # in the spec
    key: str  # in pyRDDLGym's dictionaries
    kind: str  # `bool`, or an RDDL type
    value: Ground  # at the start, or by default


class Fluents:
    def __init__(self, problem: Any) -> None:
        self.names = Names()
        self.params: dict[str, Ground] = {}  # the non-fluents that are a single number
        self.fixed: set[str] = set()  # params whose value has shaped the spec, and so must not be replaced
        self._problem = problem
        self._terms: dict[tuple[str, ...], Ground] = {}
        self.members = {
            each: Ground("member", leaf=self.names.claim(each if each[0].isalpha() else f"{kind}_{each}"))
            for kind, objects in problem.type_to_objects.items()
            for each in objects
        }
        self.objects = {member.leaf: each for each, member in self.members.items()}
        self.states = [self._declare(*entry) for entry in self._entries(problem.state_fluents)]
        self.actions = [self._declare(*entry) for entry in self._entries(problem.action_fluents)]
        for name, objects, value in self._entries(problem.non_fluents):
            self._terms[name, *objects] = value
            if not objects and problem.variable_ranges[name] in ("int", "real"):
                self.params[self._declare(name, objects, value).name] = value

    def read(self, name: str, objects: Sequence[str]) -> Ground:
        return self._terms[name, *objects]

    def objects_of(self, kinds: Sequence[str]) -> Iterator[tuple[str, ...]]:
        return product(*(self._problem.type_to_objects[kind] for kind in kinds))

    def values_of(self, kind: str) -> list[Ground]:
        return [FALSE, TRUE] if kind == "bool" else [self.members[each] for (each,) in self.objects_of([kind])]

    def without_params(self, term: Ground) -> Ground:
        self.fixed |= term.names & self.params.keys()
        return substitute(term, self.params)

    def _entries(self, table: Mapping[str, Any]) -> Iterator[tuple[str, tuple[str, ...], Ground]]:
        for name, given in table.items():
            kinds, kind = self._problem.variable_params[name], self._problem.variable_ranges[name]
            for objects, value in zip(self.objects_of(kinds), given if kinds else [given], strict=True):
                if isinstance(value, str) and value not in self.members:
                    raise unsupported(f"the value `{value}` of `{name}`")
                term = self.members[value] if isinstance(value, str) else constant(value)
                yield name, objects, constant(int(value)) if term.is_truth and kind != "bool" else term

    def _declare(self, name: str, objects: Sequence[str], value: Ground) -> Fluent:
        kind = self._problem.variable_ranges[name]
        fluent = Fluent(self.names.claim(name, *objects), self._problem.ground_var(name, objects), kind, value)
        self._terms[name, *objects] = Ground("name", leaf=fluent.name, is_truth=kind == "bool")
        return fluent


class Names:
    def __init__(self) -> None:
        self._taken = set(_TAKEN.split())

    def claim(self, *words: str) -> str:
        """`robot-at` of `x1` and `y2` is `robot_at_x1_y2`. A name that is taken gains an underscore."""
        name = re.sub(r"\W", "_", "_".join(words))
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return name

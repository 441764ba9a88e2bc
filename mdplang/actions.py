"""A model's actions: how they are numbered and named, without listing them where they are too many."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from mdplang.diagnostics import Span, SpecError, did_you_mean, fault
from mdplang.limits import Limit
from mdplang.variables import Domain, Variable, between_commas, compact, parse_shown

ACTIONS = Limit("actions", 100_000, "actions")

Signatures = Mapping[str, Sequence[Variable]]  # the arguments of each family


def signatures_to_json(signatures: Signatures) -> dict[str, Any]:
    return {name: [each.to_json() for each in arguments] for name, arguments in signatures.items()}


def signatures_from_json(facts: Mapping[str, Any]) -> Signatures:
    return {name: [*map(Variable.from_json, each)] for name, each in facts.get("signatures", {}).items()}


class GroundAction(NamedTuple):
    name: str  # in full: `ship(1,north)`
    rule: int
    arguments: tuple[int, ...]  # the values of the rule's locals


class Action(str):
    """What a policy gives: an action's full name, with its `name` and its `arguments` apart."""

    name: str
    arguments: dict[Any, Any]

    @staticmethod
    def of(text: str, signatures: Signatures) -> Action:
        """Without a signature, as in a file of format version 1, the arguments are keyed by position."""
        action, (name, bracket, rest) = Action(text), text.partition("(")
        action.name, action.arguments = text, {}
        if name in signatures and (slots := _slots_in(text, signatures[name])) is not None:
            action.name, action.arguments = name, {each.name: each.read(slots) for each in signatures[name]}
        elif bracket:
            with suppress(SpecError):  # the actions of a model from arrays may have any names
                action.name, action.arguments = name, dict(enumerate(parse_shown(bracket + rest)))
        return action


def _slots_in(text: str, arguments: Sequence[Variable]) -> list[int] | None:
    """Of the arguments in an action's full name. None if it has another number of them."""
    _, bracket, rest = text.strip().partition("(")
    parts = between_commas(rest[:-1]) if rest[:-1].strip() else []
    if len(parts) != len(arguments) or (bracket and not rest.endswith(")")):
        return None
    return [slot for each, part in zip(arguments, parts, strict=True) for slot in each.encode(each.parse(part))]


@dataclass(frozen=True)
class Family:
    """The actions that share a name. A *code* numbers each combination of arguments, the last changing fastest."""

    name: str
    rule: int = 0
    arguments: tuple[Variable, ...] = ()
    fixed: tuple[int, ...] = ()  # the rule's locals, for a built-in move
    codes: tuple[int, ...] | None = None  # rising: the only ones that the guard can allow, if those were listed
    span: Span | None = field(default=None, compare=False)

    @cached_property
    def domains(self) -> list[Domain]:
        """Of each slot."""
        return [argument.domain for argument in self.arguments for _ in argument.slots]

    @cached_property
    def strides(self) -> list[int]:
        sizes = [domain.size for domain in reversed(self.domains)]
        return list(accumulate(sizes, lambda stride, size: stride * size, initial=1))[-2::-1] if sizes else []

    @property
    def combinations(self) -> int:
        return math.prod(domain.size for domain in self.domains)

    @property
    def size(self) -> int:
        return self.combinations if self.codes is None else len(self.codes)

    def slots_of(self, code: int) -> tuple[int, ...]:
        return tuple(
            code // stride % each.size + each.low for each, stride in zip(self.domains, self.strides, strict=True)
        )

    def code_of(self, slots: Sequence[int]) -> int | None:
        if not all(domain.low <= slot <= domain.high for domain, slot in zip(self.domains, slots, strict=True)):
            return None
        return sum(
            (slot - each.low) * stride for slot, each, stride in zip(slots, self.domains, self.strides, strict=True)
        )

    def position(self, code: int) -> int | None:
        """Among its actions."""
        if self.codes is None:
            return code
        position = bisect_left(self.codes, code)
        return position if self.codes[position : position + 1] == (code,) else None

    def action(self, position: int) -> GroundAction:
        slots = self.slots_of(position if self.codes is None else self.codes[position])
        return GroundAction(self.text(slots), self.rule, self.fixed + slots)

    def text(self, slots: Sequence[int]) -> str:
        shown = ",".join(compact(argument.read(slots)) for argument in self.arguments)
        return f"{self.name}({shown})" if self.arguments else self.name


@dataclass(frozen=True)
class ActionSpace:
    """The families' actions, numbered one after another. Only going through them all can meet a limit."""

    families: tuple[Family, ...]
    saved_signatures: Signatures = field(default_factory=dict, compare=False)  # of a file, which lists full names

    @cached_property
    def firsts(self) -> list[int]:
        """The number of each family's first action, and then the count of them all."""
        return list(accumulate((family.size for family in self.families), initial=0))

    @property
    def is_listed(self) -> bool:
        return len(self) <= ACTIONS.value

    @property
    def has_arrays(self) -> bool:
        return any(argument.shape for family in self.families for argument in family.arguments)

    @property
    def signatures(self) -> Signatures:
        return self.saved_signatures or {each.name: each.arguments for each in self.families if each.arguments}

    def __len__(self) -> int:
        return self.firsts[-1]

    def __iter__(self) -> Iterator[GroundAction]:
        return iter(self._listed)

    def __getitem__(self, number: int) -> GroundAction:
        which = bisect_right(self.firsts, number) - 1
        return self.families[which].action(int(number) - self.firsts[which])

    def numbers_of(self, family: Family) -> range:
        first = self.firsts[self.families.index(family)]
        return range(first, first + family.size)

    def verify_listed(self) -> None:
        largest = max(self.families, key=lambda family: family.size)
        advice = "use `simulate --policy`, limit the arguments with a guard, split one choice into several steps"
        ACTIONS.verify(len(self), "the spec", largest.span, advice)

    def number(self, text: str) -> int:
        """Of the action with this full name, in which spaces do not matter."""
        if self.is_listed and (known := self._numbers.get(text, self._numbers.get(text.replace(" ", "")))) is not None:
            return known
        family = next((each for each in self.families if each.name == text.partition("(")[0].strip()), None)
        if family and (slots := _slots_in(text, family.arguments)) is not None and family.code_of(slots) is not None:
            return self.number_of(self.families.index(family), slots)
        names = self._numbers if self.is_listed else [each.action(0).name for each in self.families]
        raise fault(
            f"the model has no action {text!r}", hint=did_you_mean(text, names) or f"the first is `{self[0].name}`"
        )

    def number_of(self, which: int, slots: Sequence[int]) -> int:
        """Of the action with these arguments, in the family at this position."""
        family = self.families[which]
        if (code := family.code_of(slots)) is None or (position := family.position(code)) is None:
            message = f"the guard of `{family.name}` never allows `{family.text(slots)}`"
            raise fault(message, family.span, "keep to the guard")
        return self.firsts[which] + position

    def action(self, number: int) -> Action:
        which = bisect_right(self.firsts, number) - 1
        family, ground = self.families[which], self[number]
        action = Action(ground.name)
        action.name, action.arguments = (
            family.name,
            {each.name: each.read(ground.arguments) for each in family.arguments},
        )
        return action

    @cached_property
    def _listed(self) -> list[GroundAction]:
        self.verify_listed()
        return [family.action(position) for family in self.families for position in range(family.size)]

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {action.name: number for number, action in enumerate(self)}

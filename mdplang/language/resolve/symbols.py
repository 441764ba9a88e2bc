"""The names that a spec defines. Values, types, actions, formulas and policies are named apart from each other."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mdplang.diagnostics import Diagnostic, SpecError
from mdplang.language.text import syntax as s

Declaration = s.Param | s.Let | s.Function | s.Var | s.Place | s.Members | s.Table


@dataclass(frozen=True)
class Local:
    """A counter, an argument or a block's `let`."""

    name: s.Name
    node: s.Clause | s.Argument | s.Let | s.Function


@dataclass(frozen=True)
class BuiltIn:
    name: str


@dataclass(frozen=True)
class Supplied:
    """A name that can only be a member of a type that comes from a list, so that only grounding can tell."""

    fault: SpecError  # if it is not


@dataclass(frozen=True)
class Adopted:
    """A name of a model that came as arrays."""

    name: str


Definition = Declaration | s.TypeDefinition | s.Action | s.Claim | s.Policy | Local | BuiltIn | Supplied | Adopted


class Symbols:
    def __init__(self, statements: Sequence[s.Statement]) -> None:
        self.statements = statements
        self.errors: list[Diagnostic] = []
        self.settings: dict[str, s.Setting] = {}
        self.values: dict[str, Declaration] = {}
        self.types: dict[str, s.TypeDefinition] = {}
        self.actions: dict[str, s.Action] = {}
        self.claims: dict[str, s.Claim] = {}
        self.policies: dict[str, s.Policy] = {}
        paid_into = dict.fromkeys(_accounts(statements))
        self.accounts, self.has_rewards = [name for name in paid_into if name], None in paid_into
        self._first_named: dict[str, s.Name] = {}
        for statement in statements:
            self._declare(statement)
        for axis in ("x", "y"):
            if "grid" in self.settings and axis in self.values:
                del self.values[axis]
                hint = "choose another name; the grid declares `x` and `y`"
                self._refuse(f"`{axis}` is defined", self._first_named[axis], self.settings["grid"], hint)

    def is_place(self, word: str) -> bool:
        return isinstance(self.values.get(word), s.Place) or (word == "start" and "grid" in self.settings)

    def _declare(self, line: s.Statement) -> None:
        match line:
            case s.Setting() if (first := self.settings.setdefault(line.kind, line)) is not line:
                same_file = first.extent.source is line.extent.source
                hint = "keep one of them" if same_file else "set it in the importing file, which replaces both"
                self._refuse(f"`{line.kind}` is set", line, first, hint)
            case s.Action(name) if (action := self.actions.setdefault(name.name, line)) is not line:
                self._refuse(f"the action `{name.name}` is defined", name, action.name)
            case s.TypeDefinition(name) if (type := self.types.setdefault(name.name, line)) is not line:
                self._refuse(f"the type `{name.name}` is defined", name, type.name)
            case s.Policy(name) if (policy := self.policies.setdefault(name.name, line)) is not line:
                self._refuse(f"the policy `{name.name}` is defined", name, policy.name)
            case s.Claim(_, s.Name() as name) if (claim := self.claims.setdefault(name.name, line)) is not line:
                self._refuse(f"the formula `{name.name}` is defined", name, claim.name or claim)
        for name, declaration in _declarations(line):
            earlier = self.values.setdefault(name.name, declaration)
            first_name = self._first_named.setdefault(name.name, name)
            if earlier is not declaration and not _may_share_a_name(earlier, declaration):
                self._refuse(f"`{name.name}` is defined", name, first_name)

    def _refuse(self, what: str, second: s.Node, first: s.Node, hint: str = "rename one of them") -> None:
        self.errors += defined_twice(what, second, first, hint).diagnostics


def defined_twice(what: str, second: s.Node, first: s.Node, hint: str = "rename one of them") -> SpecError:
    return SpecError(Diagnostic(f"{what} twice", second.span, hint, related=(first.span,)))


def _declarations(statement: s.Statement) -> Iterator[tuple[s.Name, Declaration]]:
    domains: list[s.Domain] = []
    match statement:
        case s.Param() | s.Let() | s.Function() | s.Table() | s.Place(kind="goal" | "region" | "flag" | "rock"):
            yield statement.name, statement
        case s.Var():
            yield statement.name, statement
            domains = [*statement.axes, statement.domain]
        case s.TypeDefinition():
            domains = [statement.domain]
        case s.Action():
            domains = [domain for argument in statement.arguments for domain in (*argument.axes, argument.domain)]
    for domain in domains:
        if isinstance(domain, s.Members):
            yield from ((member, domain) for member in domain.names)


def _may_share_a_name(first: Declaration, second: Declaration) -> bool:
    """Enumerations may have members in common, and a region may take several lines."""
    if isinstance(first, s.Place) and isinstance(second, s.Place):
        return {first.kind, second.kind} <= {"goal", "region"}
    return isinstance(first, s.Members) and isinstance(second, s.Members)


def _accounts(block: Sequence[s.Node]) -> Iterator[str | None]:
    """What each line pays into. None is the reward."""
    for line in block:
        match line:
            case s.Pay(account):
                yield account.name if account else None
            case s.Place() if line.option("reward"):
                yield None
            case s.Action(body=body) | s.Hook(body=body) | s.Loop(body=body):
                yield from _accounts(body)
            case s.Branch():
                yield from _accounts(line.then + line.otherwise)

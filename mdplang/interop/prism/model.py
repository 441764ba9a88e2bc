"""A checked PRISM model, with its constants given and its renamed modules written out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, TypeVar

from mdplang.diagnostics import Span, did_you_mean, fault
from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.scope import Scope, twice
from mdplang.language.limits import WORDS

Kind = TypeVar("Kind")

INIT, DEADLOCK = p.Name('"init"'), p.Name('"deadlock"')  # the labels that every model has


@dataclass(frozen=True)
class Model:
    is_chain: bool
    scope: Scope
    globals: tuple[p.Variable, ...]
    modules: tuple[p.Module, ...]
    rewards: tuple[p.Rewards, ...]
    init: p.Init | None

    @property
    def variables(self) -> list[p.Variable]:
        return [*self.globals, *(each for module in self.modules for each in module.variables)]

    @property
    def commands(self) -> list[p.Command]:
        return [each for module in self.modules for each in module.commands]

    @property
    def is_initial(self) -> p.Expr:
        pinned = (p.apply("=", each.name, initial_value(each)) for each in self.variables)
        return self.init.condition if self.init else p.connect("&", pinned)

    @property
    def is_stuck(self) -> p.Expr:
        """Whether no command is enabled."""
        guards: dict[str, dict[str, list[p.Expr]]] = {}
        for module in self.modules:
            for each in module.commands:
                guards.setdefault(each.action, {}).setdefault(each.action and module.name.name, []).append(each.guard)
        enabled = (p.connect("&", [p.connect("|", each) for each in parts.values()]) for parts in guards.values())
        return p.negate(p.connect("|", enabled))

    def structure(self, given: p.Expr | None, asker: p.Node) -> p.Rewards:
        """By its name or its number; by default, the first."""
        named = {f'"{each.name}"': each for each in self.rewards if each.name}
        if isinstance(given, p.Name) and given.name.startswith('"'):
            if given.name not in named:
                hint = did_you_mean(given.name, named) or f"the model has {', '.join(named) or 'none with a name'}"
                raise fault(f"there is no reward structure {given.name}", given.span, hint)
            return named[given.name]
        self.scope.expect(given := given or p.whole(1), "int", "a reward structure's number", constant=True)
        self.scope.rely_on(given)
        if not 1 <= (number := int(self.scope.value(given) or 0)) <= len(self.rewards):
            hint = f"the model has {len(self.rewards)}; one is written `rewards ... endrewards`"
            raise fault(f"there is no reward structure number {number}", given.span or asker.span, hint)
        return self.rewards[number - 1]


def initial_value(variable: p.Variable) -> p.Expr:
    default = variable.range[0] if variable.range else p.FALSE if variable.type == "bool" else p.whole(0)
    return variable.initial or default


def check(lines: Sequence[p.Declaration], constants: Mapping[str, Any], file: str) -> Model:
    """`lines` are those of the model, and the definitions among its properties."""
    scope, kinds, inits = Scope(), _of(lines, p.ModelType), _of(lines, p.Init)
    for what, found in (("the model's type is given", kinds), ("`init ... endinit` is written", inits)):
        if found[1:]:
            raise twice(f"{what} twice", found[1], found[0], "remove one of them")
    for line in _given(_of(lines, p.Definition), constants):
        scope.declare(line)
    for variable in _of(lines, p.Variable):
        scope.declare(variable)
    modules = tuple(_written_out([each for each in lines if isinstance(each, p.Module | p.Renamed)], scope))
    if not modules:
        raise fault("the model has no module", Span(file, 1), "name the model's file first, and its properties second")
    for module in modules:
        for variable in module.variables:
            scope.declare(variable)
    parts = tuple(_of(lines, p.Variable)), modules, tuple(_of(lines, p.Rewards)), inits[0] if inits else None
    model = Model(bool(kinds) and kinds[0].is_chain, scope, *parts)
    for label, condition in ((INIT, model.is_initial), (DEADLOCK, model.is_stuck)):
        if own := scope.names.get(label.name):
            raise fault(f"the label {label.name} is built in", own.name.span, "give this one another name")
        scope.declare(p.Definition("label", label, condition))
    _verify_state(model)
    _verify_commands(model)
    _verify_rewards(model)
    return model


def _of(lines: Sequence[p.Declaration], kind: type[Kind]) -> list[Kind]:
    return [line for line in lines if isinstance(line, kind)]


def _given(lines: Sequence[p.Definition], values: Mapping[str, Any]) -> Iterator[p.Definition]:
    constants = [line.name.name for line in lines if line.kind == "constant"]
    if unknown := next((name for name in values if name not in constants), None):
        hint = did_you_mean(unknown, constants) or f"the constants are {', '.join(constants) or 'none'}"
        raise fault(f"there is no constant `{unknown}` to set", hint=hint)
    for line in lines:
        if line.kind != "constant" or line.name.name not in values:
            yield line
            continue
        value = values[line.name.name]
        is_number = isinstance(value, int | float | Fraction) and not isinstance(value, bool)
        if not (
            isinstance(value, bool) if line.type == "bool" else is_number and (line.type != "int" or not value % 1)
        ):
            example = {"bool": "true", "int": "3"}.get(line.type or "", "0.5")
            message = f"`{line.name.name}` is declared `{line.type}`, so it cannot be {value}"
            raise fault(message, line.name.span, f"give a value like `--set {line.name.name}={example}`")
        exact = value if line.type == "bool" else int(value) if line.type == "int" else Fraction(str(value))
        yield replace(line, value=p.Value(exact, line.type or "int"))


def _written_out(lines: Sequence[p.Module | p.Renamed], scope: Scope) -> Iterator[p.Module]:
    by_name: dict[str, p.Module | p.Renamed] = {}
    for line in lines:
        if (first := by_name.setdefault(line.name.name, line)) is not line:
            raise twice(f"the module `{line.name.name}` is defined twice", line.name, first.name)
    size = 0
    for line in lines:
        if isinstance(line, p.Module):
            yield line
        elif isinstance(base := by_name.get(line.base.name), p.Module):
            size += sum(1 + sum(len(each.assignments) for each in command.branches) for command in base.commands)
            WORDS.verify(8 * size, "the model, with its modules written out,", line.span)
            yield _Renaming(line, scope).module(base)
        else:
            bases = [name for name, each in by_name.items() if isinstance(each, p.Module)]
            hint = did_you_mean(line.base.name, bases) or "rename a module that is written out in full"
            raise fault(f"there is no module `{line.base.name}` with commands of its own", line.base.span, hint)


class _Renaming:
    """PRISM expands formulas before it renames, so one that reads a renamed name gets a copy for the new module."""

    def __init__(self, line: p.Renamed, scope: Scope) -> None:
        self._line, self._scope = line, scope
        self._new: dict[str, p.Name] = {}
        self._copies: dict[str, p.Name] = {}
        for old, new in line.renamings:
            formula = next((each for each in (old, new) if _is_formula(scope, each)), None)
            if formula:
                hint = "a formula is written out before a module is renamed, so rename the variables that it reads"
                raise fault(f"the formula `{formula.name}` cannot take part in a renaming", formula.span, hint)
            if self._new.setdefault(old.name, new) is not new:
                raise twice(f"`{old.name}` is renamed twice", new, self._new[old.name], "remove one of them")

    def module(self, base: p.Module) -> p.Module:
        if kept := next((each.name for each in base.variables if each.name.name not in self._new), None):
            message = f"`{self._line.name.name}` must rename the variable `{kept.name}`"
            raise fault(message, self._line.name.span, f"add `{kept.name}=` and a new name to the list")
        variables = (
            p.Variable(
                self._new[each.name.name],
                each.type,
                each.range and (self._expr(each.range[0]), self._expr(each.range[1])),
                each.initial and self._expr(each.initial),
            )
            for each in base.variables
        )
        return p.Module(self._line.name, tuple(variables), tuple(map(self._command, base.commands)))

    def _command(self, command: p.Command) -> p.Command:
        branches = (
            replace(
                branch,
                probability=self._expr(branch.probability),
                assignments=tuple((self._name(name), self._expr(value)) for name, value in branch.assignments),
            )
            for branch in command.branches
        )
        action = self._new[command.action].name if command.action in self._new else command.action
        return replace(command, action=action, guard=self._expr(command.guard), branches=tuple(branches))

    def _expr(self, expr: p.Expr) -> p.Expr:
        return p.substitute(expr, self._name)

    def _name(self, name: p.Name) -> p.Name:
        line = self._scope.names.get(name.name)
        if not isinstance(line, p.Definition) or line.kind != "formula" or line.value is None:
            return self._new.get(name.name, name)
        if name.name not in self._copies:
            self._copies[name.name] = name  # a circle is refused later
            if (value := self._expr(line.value)) != line.value:
                copy = self._copies[name.name] = replace(name, name=f"{name.name} {self._line.name.name}")
                self._scope.declare(p.Definition("formula", copy, value))
        return self._copies[name.name]


def _is_formula(scope: Scope, name: p.Name) -> bool:
    line = scope.names.get(name.name)
    return isinstance(line, p.Definition) and line.kind == "formula"


def _verify_state(model: Model) -> None:
    scope = model.scope
    for variable in model.variables:
        name = variable.name.name
        for end in variable.range or ():
            scope.expect(end, "int", f"the range of `{name}`", constant=True)
        if variable.initial:
            scope.expect(variable.initial, variable.type, f"the initial value of `{name}`", constant=True)
        if variable.initial and model.init:
            message = f"`{name}` has an initial value, and the model has an `init` block"
            raise twice(message, variable.initial, model.init, "use one or the other")
        low, high, first = (scope.value(each) for each in (*(variable.range or [p.TRUE] * 2), initial_value(variable)))
        if variable.range and low is not None and high is not None and first is not None and not low <= first <= high:
            message = f"`{name}` starts at {first}, outside its range {low}..{high}"
            raise fault(message, variable.name.span, "check the range, and the constants in it")
    if model.init:
        scope.expect(model.init.condition, "bool", "the `init` block")


def _verify_commands(model: Model) -> None:
    scope, writers = model.scope, dict[tuple[str, str], tuple[p.Module, p.Name]]()
    for module in model.modules:
        own = {each.name.name: each for each in (*model.globals, *module.variables)}
        for command in module.commands:
            scope.expect(command.guard, "bool", "a guard")
            for branch in command.branches:
                scope.expect(branch.probability, "double", "a probability")
                assigned: dict[str, p.Name] = {}
                for name, value in branch.assignments:
                    if scope.lookup(name) is not own.get(name.name):
                        message = f"the module `{module.name.name}` cannot change `{name.name}`"
                        raise fault(message, name.span, "a module changes only its own variables and global ones")
                    scope.expect(value, own[name.name].type, f"the new value of `{name.name}`")
                    if name.name in assigned:
                        raise twice(f"one update sets `{name.name}` twice", name, assigned[name.name], "remove one")
                    assigned[name.name] = name
                    writer, other = writers.setdefault((command.action, name.name), (module, name))
                    if command.action and writer is not module:
                        message = f"two modules that synchronise on `{command.action}` both set `{name.name}`"
                        raise twice(message, name, other, "let only one of them set it")


def _verify_rewards(model: Model) -> None:
    actions, named = {command.action for command in model.commands}, dict[str | None, p.Rewards]()
    for structure in model.rewards:
        if structure.name and (first := named.setdefault(structure.name, structure)) is not structure:
            raise twice(f'the reward structure "{structure.name}" is defined twice', structure, first)
        for item in structure.items:
            model.scope.expect(item.guard, "bool", "a reward's guard")
            model.scope.expect(item.amount, "double", "a reward")
            if item.action and item.action not in actions:
                hint = did_you_mean(item.action, actions) or "remove the line, or give a command that label"
                raise fault(f"no command has the label `{item.action}`", item.span, hint)

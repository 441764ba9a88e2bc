"""The parallel composition of a model's modules, as the actions of a spec.

A command without a label is an action. The commands that share a label make one action, which needs one enabled command
in each module that has the label. Where a module's commands may be enabled together, an argument chooses among them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations

from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.model import Model
from mdplang.interop.prism.printing import Printer, comment, commented, listed, unique
from mdplang.interop.prism.satisfiability import Condition, Tableau
from mdplang.language.numbers import SLACK

ROUNDED_SUM = Fraction(1, 10**5)  # by how much PRISM lets a command's probabilities miss 1
_LONGEST_CHAIN = 150  # of `else if`
_MOST_COMPARED = 300  # actions of a chain, in pairs

Group = list[p.Command]  # no two of which are ever enabled together
Taken = Callable[[str], p.Expr]  # whether this step has that label


@dataclass(frozen=True)
class Participant:
    module: str
    groups: list[Group]

    @property
    def enabled(self) -> list[p.Expr]:
        """For each group."""
        return [p.connect("|", [command.guard for command in group]) for group in self.groups]


@dataclass(frozen=True)
class Action:
    name: str
    label: str
    participants: list[Participant]

    @property
    def enabled(self) -> p.Expr:
        return p.connect("&", [p.connect("|", each.enabled) for each in self.participants])


class Composition:
    def __init__(self, model: Model, printer: Printer) -> None:
        self._model, self._printer, self._tableau = model, printer, Tableau(model)
        self.rescaled: list[p.Command] = []  # whose rounded probabilities were scaled to add up to 1
        found: dict[tuple[str, str], list[Participant]] = {}
        for module in model.modules:
            labelled, count = dict[str, Group](), 0
            for command in module.commands:
                if command.action:
                    labelled.setdefault(command.action, []).append(command)
                    found.setdefault((command.action, command.action), [])
                else:
                    count += 1
                    found[f"{module.name.name} {count}", ""] = [Participant(module.name.name, [[command]])]
            for label, commands in labelled.items():
                found[label, label].append(Participant(module.name.name, self._groups(commands)))
        self._names = unique([*(name for name, _ in found), " deadlock", " begin", " step"], "action")
        self.actions = [Action(self._names[name], label, each) for (name, label), each in found.items()]

    @property
    def begin(self) -> str:
        return self._names[" begin"]

    def write(self, begun: p.Expr, on_each_step: Callable[[Taken], list[str]]) -> tuple[list[str], Taken | None]:
        """The actions, which wait until the run has `begun`; and how top-level lines tell them apart, if they can.

        If they cannot, the lines that `on_each_step` gives are part of the step.
        """
        if self._model.is_chain and not self._is_deterministic():
            return self._write_mixed(begun, on_each_step), None
        lines, module = [], None
        for action in self.actions:
            modules = [each.module for each in action.participants]
            lines += ["", comment(f"Module{'s' * bool(modules[1:])} {', '.join(modules)}")] * (modules != module)
            lines += self._write_action(action, begun)
            module = modules
        if self._tableau.can_hold(self._tableau.condition(self._model.is_stuck)):
            guard = p.connect("&", [begun, self._model.is_stuck])
            lines += ["", "# Where no command is enabled, the state repeats."]
            lines += [f"action {self._names[' deadlock']} when {self._printer.wrapped(guard)} {{ }}"]

        def taken(label: str) -> p.Expr:
            return p.connect("|", [p.Text(f"do({each.name})", "bool") for each in self.actions if each.label == label])

        return lines, taken

    def _groups(self, commands: list[p.Command]) -> list[Group]:
        groups: list[list[tuple[p.Command, Condition]]] = []
        for command in commands:
            guard = self._tableau.condition(command.guard)
            for group in groups[-8:]:
                if len(group) < _LONGEST_CHAIN and not any(self._tableau.can_hold(guard, other) for _, other in group):
                    group.append((command, guard))
                    break
            else:
                groups.append([(command, guard)])
        return [[command for command, _ in group] for group in groups]

    def _is_deterministic(self) -> bool:
        """Whether no state has two choices."""
        if len(self.actions) > _MOST_COMPARED or any(
            each.groups[1:] for action in self.actions for each in action.participants
        ):
            return False
        guards = [self._tableau.condition(action.enabled) for action in self.actions]
        return not any(self._tableau.can_hold(*pair) for pair in combinations(guards, 2))

    def _write_action(self, action: Action, begun: p.Expr) -> list[str]:
        arguments, guards = [], [begun]
        for each, choice in zip(action.participants, choices := self._choices(action), strict=True):
            if choice:
                arguments.append(f"{self._printer.text(choice)}: 1..{len(each.groups)}")
            cases = [p.connect("&", [_is(choice, number), guard]) for number, guard in enumerate(each.enabled, 1)]
            guard = p.connect("|", cases)
            guards += [guard] if choice or self._tableau.can_hold(self._tableau.condition(p.negate(guard))) else []
        guard = p.connect("&", guards)
        head = f"action {action.name}" + f"({', '.join(arguments)})" * bool(arguments)
        head += f" when {self._printer.wrapped(guard)}" * (guard != p.TRUE)
        lines = [f"{head} {{", *self._write_updates(action, choices), "}"]
        (first, *others) = (command for each in action.participants for group in each.groups for command in group)
        return lines if others else commented(lines, first)

    def _write_mixed(self, begun: p.Expr, on_each_step: Callable[[Taken], list[str]]) -> list[str]:
        printer = self._printer
        ways, command = printer.fresh("enabled"), printer.fresh("command")

        def taken(label: str) -> p.Expr:
            numbers = [number for number, action in enumerate(self.actions) if action.label == label]
            return p.connect("|", [_is(command, number) for number in numbers])

        def count(action: Action) -> p.Expr:
            several = [each.enabled for each in action.participants if each.groups[1:]]
            alone = p.connect("&", [each.enabled[0] for each in action.participants if not each.groups[1:]])
            factors = [*[alone] * (alone != p.TRUE or not several), *(p.Apply("+", tuple(each)) for each in several)]
            return p.Apply("*", tuple(factors)) if factors[1:] else factors[0]

        weights, picked = printer.text(ways), printer.text(command)
        lines = [
            "",
            "# Each enabled command, or synchronised combination, is equally likely. With none, the state repeats.",
            f"action {self._names[' step']}{f' when {printer.text(begun)}' * (begun != p.TRUE)} {{",
            f"let {weights} = [",
            *(f"{printer.wrapped(count(each))},  # {number}: {each.name}" for number, each in enumerate(self.actions)),
            "]",
            f"let {picked} = if sum({weights}) == 0 then -1 else weighted({weights})" if self.actions else "",
            *on_each_step(taken),
        ]
        for number, action in enumerate(self.actions):
            choices, draws = self._choices(action), []
            for each, choice in zip(action.participants, choices, strict=True):
                cases = [f"{group}: {printer.text(guard)}" for group, guard in enumerate(each.enabled, 1)]
                draws += [f"let {printer.text(choice)} = {listed('weighted', cases)}"] if choice else []
            if updates := self._write_updates(action, choices):
                lines += [f"if {picked} == {number} {{", *draws, *updates, "}"]
        return [*lines, "}"]

    def _choices(self, action: Action) -> list[p.Text | None]:
        return [self._printer.local(each.module) if each.groups[1:] else None for each in action.participants]

    def _write_updates(self, action: Action, choices: Sequence[p.Text | None]) -> list[str]:
        """PRISM makes all the assignments of a step at once, so a later one reads the old value of an earlier one."""
        lines, changed = [], set[str]()
        for each, choice in zip(action.participants, choices, strict=True):
            before = frozenset(changed)
            cases = [
                (_is(choice, number), self._write_group(group, before, f"{each.module}_outcome"))
                for number, group in enumerate(each.groups, 1)
            ]
            lines += self._write_cases(cases)
            commands = (command for group in each.groups for command in group)
            changed |= {name for command in commands for branch in command.branches for name in _changes(branch)}
        return lines

    def _write_group(self, group: Group, changed: frozenset[str], local: str) -> list[str]:
        return self._write_cases([(each.guard, self._write_command(each, changed, local)) for each in group], changed)

    def _write_cases(self, cases: list[tuple[p.Expr, list[str]]], changed: frozenset[str] = frozenset()) -> list[str]:
        """Exactly one of the conditions holds."""
        by_body: dict[tuple[str, ...], list[p.Expr]] = {}
        for condition, body in cases:
            by_body.setdefault(tuple(body), []).append(condition)
        if len(by_body) == 1:
            return cases[0][1]
        is_total, lines = by_body.pop((), None) is None, list[str]()
        for number, (steps, conditions) in enumerate(by_body.items()):
            test = f"if {self._printer.text(p.connect('|', conditions), changed)} "
            if len(by_body) > _LONGEST_CHAIN:  # then the conditions test a local, which no body changes
                lines += [f"{test}{{", *steps, "}"]
            else:
                is_last = is_total and number == len(by_body) - 1
                lines[-1:] = [f"{'} else ' * bool(number)}{'' if is_last else test}{{", *steps, "}"]
        return lines

    def _write_command(self, command: p.Command, changed: frozenset[str], local: str) -> list[str]:
        printer, updates = self._printer, list(map(_changes, command.branches))
        if len(updates) == 1 and command.branches[0].probability == p.whole(1):
            return list(self._write_assignments(updates[0], changed))
        shared = {name: value for name, value in updates[0].items() if all(each.get(name) == value for each in updates)}
        varying = [{name: value for name, value in each.items() if name not in shared} for each in updates]
        names = list(dict.fromkeys(name for each in varying for name in each))
        weights = [printer.text(branch.probability, changed) for branch in command.branches]
        function = self._drawing(command)
        if len(names) == 1:
            values = [printer.text(each.get(names[0], p.Name(names[0])), changed) for each in varying]
            draw = listed(function, [f"{value}: {weight}" for value, weight in zip(values, weights, strict=True)])
            lines = [f"{printer.names[names[0]]} = {draw}"]
        elif len(updates) == 2 and names and _are_complements(*(each.probability for each in command.branches)):
            bodies = (list(self._write_assignments(each, changed)) for each in varying)
            lines = [f"if chance({weights[0]}) {{", *next(bodies), "} else {", *next(bodies), "}"]
        else:
            outcome = printer.local(local)
            draw = listed(function, [f"{number}: {weight}" for number, weight in enumerate(weights, 1)])
            cases = [
                (_is(outcome, number), list(self._write_assignments(each, changed)))
                for number, each in enumerate(varying, 1)
            ]
            lines = [f"let {printer.text(outcome)} = {draw}", *self._write_cases(cases)]
        return [*lines, *self._write_assignments(shared, changed | set(names))]

    def _write_assignments(self, update: dict[str, p.Expr], changed: frozenset[str]) -> Iterator[str]:
        for name, value in update.items():
            yield f"{self._printer.names[name]} = {self._printer.text(value, changed)}"
            changed |= {name}

    def _drawing(self, command: p.Command) -> str:
        """The function that draws its branch."""
        chances = [self._model.scope.value(branch.probability) for branch in command.branches]
        if (
            None in chances
            or not SLACK < abs(sum((Fraction(each or 0) for each in chances), Fraction(-1))) <= ROUNDED_SUM
        ):
            return "draw"
        self.rescaled.append(command)
        for branch in command.branches:
            self._model.scope.rely_on(branch.probability)
        return "weighted"


def _is(choice: p.Text | None, number: int) -> p.Expr:
    return p.apply("=", choice, p.whole(number)) if choice else p.TRUE


def _changes(branch: p.Branch) -> dict[str, p.Expr]:
    return {name.name: value for name, value in branch.assignments if value != name}


def _are_complements(first: p.Expr, second: p.Expr) -> bool:
    if isinstance(first, p.Value) and isinstance(second, p.Value):
        return first.value + second.value == 1
    return any(
        one == p.apply("+", p.whole(1), p.apply("neg", other)) for one, other in ((first, second), (second, first))
    )

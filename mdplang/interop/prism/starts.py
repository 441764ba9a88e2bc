"""The initial states of a model: one, a uniform draw among several, or a first choice among them."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from mdplang.diagnostics import fault
from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.model import Model, initial_value
from mdplang.interop.prism.printing import Printer, filled
from mdplang.interop.prism.scope import Number
from mdplang.language.limits import UNROLLED

_MOST_COMBINATIONS = 5_000  # of the free variables' values, for a spec to run through
_MOST_LISTED = 2_000


@dataclass(frozen=True)
class Starts:
    model: Model
    values: dict[str, p.Expr]  # that each variable is declared with
    free: list[p.Variable]  # those that may begin otherwise; none if there is one initial state
    conditions: list[p.Expr]  # on them

    @staticmethod
    def of(model: Model, among: p.Expr = p.TRUE) -> Starts:
        """Those in which a condition holds."""
        scope, condition = model.scope, p.connect("&", [model.is_initial, among])
        values, pinned, others = {each.name.name: initial_value(each) for each in model.variables}, {}, []
        for part in p.parts_of("&", scope.expand(condition)):
            name, value = _pin(part)
            if name in values and name not in pinned and not scope.variables_in(value) and _fits(model, name, value):
                pinned[name] = value
            else:
                others.append(part)
        free = [each for each in model.variables if each.name.name not in pinned]
        if unranged := next((each for each in free if each.type == "int" and not each.range), None):
            raise fault(f"`{unranged.name.name}` may start at any whole number", unranged.name.span, "give it a range")
        others = [p.replaced(each, pinned) for each in others]
        starts = Starts(model, values | pinned, free, [each for each in others if each != p.TRUE])
        examples = [list(islice(starts._solutions(*cluster), 2)) for cluster in starts._clusters()]
        if not all(examples):
            place = among.span or (model.init or among).span
            raise fault("no initial state meets this condition", place, "check it against the variables' ranges")
        if any(each[1:] for each in examples):
            return starts
        starts._rely_on_constants()
        only = {name: value for (example,) in examples for name, value in example.items()}
        found = {each.name.name: p.Value(only[each.name.name], each.type) for each in free}
        return Starts(model, starts.values | found, [], [])

    def write_choice(self, printer: Printer, action: str, begun: p.Text) -> list[str]:
        opening = ["# The first step chooses the initial state.", f"var {begun.text}: bool = false"]
        if listed_states := self._write_listed(printer, first := printer.local("first")):
            count, assignments = listed_states
            head = f"action {action}({first.text}: 0..{count - 1}) when not {begun.text} {{"
            return [*opening, head, *assignments, f"{begun.text} = true", "}"]
        arguments = {each.name.name: printer.local(f"first_{printer.names[each.name.name]}") for each in self.free}
        declared = [f"{printer.text(arguments[each.name.name])}: {domain(each, printer)}" for each in self.free]
        conditions = (p.replaced(each, arguments) for each in self.conditions)
        guard = p.connect("&", [p.negate(begun), *conditions])
        return [
            *opening,
            f"action {action}({', '.join(declared)}) when {printer.wrapped(guard)} {{",
            *(f"{printer.names[name]} = {printer.text(argument)}" for name, argument in arguments.items()),
            f"{printer.text(begun)} = true",
            "}",
        ]

    def write_draw(self, printer: Printer) -> list[str]:
        """Each variable in turn, weighted by the number of ways to go on."""
        lines = ["# Every initial state is equally likely.", "start {"]
        if listed_states := self._write_listed(printer, first := printer.local("first")):
            return [*lines, f"let {first.text} = uniform(0, {listed_states[0] - 1})", *listed_states[1], "}"]
        for variables, condition in self._clusters():
            counters = {each.name.name: printer.local(f"first_{printer.names[each.name.name]}") for each in variables}
            clauses = [f"for {printer.text(counters[each.name.name])} in {domain(each, printer)}" for each in variables]
            for name in list(counters):
                weight = printer.text(p.replaced(condition, counters))
                own = clauses.pop(0)
                weight = f"sum({weight} {' '.join(clauses)})" if clauses else weight
                lines.append(f"{printer.names[name]} = weighted({printer.text(counters.pop(name))}: {weight} {own})")
        return [*lines, "}"]

    def _write_listed(self, printer: Printer, number: p.Text) -> tuple[int, list[str]] | None:
        """Where the conditions leave few of very many combinations: how many, and lines that pick one by its number."""
        if not self.conditions or math.prod(len(self._values_of(each)) for each in self.free) <= _MOST_COMBINATIONS:
            return None
        states = list(islice(self._solutions(self.free, p.connect("&", self.conditions)), _MOST_LISTED + 1))
        if len(states) > _MOST_LISTED:
            return None
        self._rely_on_constants()
        columns = {
            printer.text(each.name): [printer.text(p.Value(state[each.name.name], each.type)) for state in states]
            for each in self.free
        }
        joined = {name: filled(values, ", ", ",\n") for name, values in columns.items()}
        return len(states), [f"{name} = [{values}][{number.text}]" for name, values in joined.items()]

    def _rely_on_constants(self) -> None:
        for expr in (*self.conditions, *(end for each in self.free for end in each.range or ())):
            self.model.scope.rely_on(expr)

    def _clusters(self) -> list[tuple[list[p.Variable], p.Expr]]:
        """The free variables that the conditions tie together."""
        clusters: list[tuple[set[str], list[p.Expr]]] = [({each.name.name}, []) for each in self.free]
        for condition in self.conditions:
            read = self.model.scope.variables_in(condition)
            tied, clusters = (
                [each for each in clusters if each[0] & read],
                [each for each in clusters if not each[0] & read],
            )
            clusters.append(
                (read.union(*(names for names, _ in tied)), [*(c for _, cs in tied for c in cs), condition])
            )
        return [
            ([each for each in self.free if each.name.name in names], p.connect("&", tests))
            for names, tests in clusters
        ]

    def _solutions(self, variables: list[p.Variable], condition: p.Expr) -> Iterator[dict[str, Number]]:
        scope, size = self.model.scope, sum(1 for _ in p.walk(condition))
        pending: list[Iterator[dict[str, Number]]] = [iter([{}])]
        for _ in range(20 * UNROLLED.value // size + 2 * len(variables) + 2):
            while pending and (state := next(pending[-1], None)) is None:
                pending.pop()
            if not pending or state is None:
                return
            if (holds := scope.value(condition, state)) and len(state) == len(variables):
                yield state
            elif holds is not False and len(state) < len(variables):
                pending.append(self._extended(state, variables[len(state)]))
        raise UNROLLED.error("the search for initial states", condition.span, "fix more variables with `=`")

    def _extended(self, state: dict[str, Number], variable: p.Variable) -> Iterator[dict[str, Number]]:
        for value in self._values_of(variable):
            yield state | {variable.name.name: bool(value) if variable.type == "bool" else value}

    def _values_of(self, variable: p.Variable) -> range:
        low, high = (int(self.model.scope.value(end) or 0) for end in variable.range or (p.FALSE, p.TRUE))
        return range(low, high + 1)


def domain(variable: p.Variable, printer: Printer) -> str:
    ends = (printer.text(end) for end in variable.range or ())
    return "..".join(f"({end})" if end.startswith("if ") else end for end in ends) or variable.type


def _pin(condition: p.Expr) -> tuple[str | None, p.Expr]:
    match condition:
        case p.Name(name):
            return name, p.TRUE
        case p.Apply("!", (p.Name(name),)):
            return name, p.FALSE
        case p.Apply("=", (p.Name(name), value)):
            return name, value
    return None, condition


def _fits(model: Model, name: str, value: p.Expr) -> bool:
    variable, scope = model.scope.names[name], model.scope
    assert isinstance(variable, p.Variable)
    low, high = variable.range or (value, value)
    is_inside = variable.type == "bool" or scope.value(
        p.apply("&", p.apply("<=", low, value), p.apply("<=", value, high))
    )
    return scope.type_of(value) == variable.type and bool(is_inside)

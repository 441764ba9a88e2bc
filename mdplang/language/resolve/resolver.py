"""Binds each use of a name to its definition, in text that never runs too."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from mdplang.diagnostics import Diagnostic, SpecError, did_you_mean, fault
from mdplang.language.resolve.builtins import AGGREGATES, DIRECTIONS, FUNCTIONS, GRID_VALUES, OF_A_CELL, TYPES, VALUES
from mdplang.language.resolve.symbols import Adopted, BuiltIn, Definition, Local, Supplied, Symbols, defined_twice
from mdplang.language.text import syntax as s

Locals = Mapping[str, Local]

_UNASSIGNABLE: dict[type, str] = {
    s.Param: "a param", s.Let: "a `let`", s.Function: "a `let`", s.Place: "a place", s.Table: "a table",
}  # fmt: skip


@dataclass(frozen=True)
class Resolved:
    symbols: Symbols
    definitions: Mapping[s.Name, Definition]  # of each use of a name, and of each name where it is defined
    faults: Mapping[s.Node, SpecError]  # of the nodes that have no meaning
    choices: Collection[s.Node]  # the `let` lines that give an action, and so have no value

    @property
    def errors(self) -> list[Diagnostic]:
        return [*self.symbols.errors, *(each for error in self.faults.values() for each in error.diagnostics)]

    def uses(self, built_in: str) -> bool:
        return BuiltIn(built_in) in self.definitions.values()


def resolve(
    statements: Sequence[s.Statement], bindings: Sequence[s.Param] = (), adopted: Collection[str] = ()
) -> Resolved:
    """`bindings` are those of imports. `adopted` are the names of a model that came as arrays."""
    resolver = _Resolver(Symbols(statements), adopted)
    for statement in statements:
        resolver.statement(statement)
    for binding in bindings:
        resolver.visit(binding.value, {})
    return Resolved(resolver.symbols, resolver.definitions, resolver.faults, resolver.choices)


class _Resolver:
    def __init__(self, symbols: Symbols, adopted: Collection[str]) -> None:
        self.symbols, self._adopted = symbols, adopted
        self.definitions: dict[s.Name, Definition] = {}
        self.faults: dict[s.Node, SpecError] = {}
        self._built_in = VALUES | (GRID_VALUES if "grid" in symbols.settings else {})
        self._has_lists_of_members = any(
            not isinstance(each.domain, s.Members | s.Range) for each in symbols.types.values()
        )
        self.choices = self._lets_of_actions()

    def statement(self, line: s.Statement) -> None:
        if isinstance(line, s.Param | s.Let | s.Function | s.Var | s.Place | s.Table):
            self.definitions[line.name] = self.symbols.values.get(line.name.name, line)
        elif isinstance(line, s.TypeDefinition | s.Action | s.Claim | s.Policy) and line.name:
            self.definitions[line.name] = line
        match line:
            case s.Setting("moves", values):
                self._all([each for each in values if not isinstance(each, s.Name) or self._is_count(each)], {})
            case s.Setting(_, values, _, options):
                self._all([*values, *(each for option in options if option.key != "by" for each in option.values)], {})
            case s.Param(_, value) | s.Let(_, value):
                (self._choice if line in self.choices else self.visit)(value, {})
            case s.Function():
                inner = self._bind({}, [Local(name, line) for name in line.parameters])
                (self._choice if line in self.choices else self.visit)(line.body, inner)
            case s.TypeDefinition():
                self._source(line.domain, {})
            case s.Table():
                self._all([line.path, line.default], {})
            case s.Var():
                self._domains(line)
                self.visit(line.initial, {})
            case s.Action():
                for argument in line.arguments:
                    self._domains(argument)
                inner = self._bind({}, [Local(argument.name, argument) for argument in line.arguments])
                self._all([line.guard, line.duration, *line.body], inner)
            case s.Place():
                self._all([*line.cells, *line.options], {})
            case s.Claim():
                self._all([line.subject, line.threshold], {})
            case s.Policy():
                self._choice(line.rule, {})
            case s.Expect():
                self._all([line.number, line.within, *(binding.value for binding in line.bindings)], {})
            case _:
                self.visit(line, {})

    def visit(self, node: s.Node, scope: Locals) -> None:
        match node:
            case s.Name():
                self._value(node, scope)
            case s.Call():
                self._call(node, scope)
            case s.Comprehension(function, body, generator):
                self._head(node, function, AGGREGATES, "does not run over a range")
                self.visit(body, self._generator(generator, scope))
            case s.Weighted(function, outcomes, generator):
                self._head(node, function, ("draw", "weighted"), "does not take `value: probability` pairs")
                self._all([part for outcome in outcomes for part in outcome], self._generator(generator, scope))
            case s.Mapping(entries, generator):
                inner = self._generator(generator, scope)
                for key, value in entries:  # a bare key is a member's name, whatever else has that name
                    self._all([value] if isinstance(key, s.Name) and key.name not in inner else [key, value], inner)
            case s.Index(s.Name(word), (*_, s.Name() as last)) if isinstance(self._find(word, scope), s.Table):
                self._all(list(s.parts(node)), scope)
                self._value(last, scope, f'to name a column or a key, write `"{last.name}"`')
            case s.Membership(item, source):
                self.visit(item, scope)
                self._source(source, scope)
            case s.Loop(clause, body):
                self._all(body, self._generator((clause,), scope))
            case s.Branch(condition, then, otherwise):
                self._all([condition, *then], scope)
                self._all(otherwise, scope)
            case s.Assign(target, indices, _, value):
                self._target(target, scope)
                self._all([*indices, value], scope)
            case s.Pay(_, amount, condition):
                self._all([amount, condition], scope)
            case s.Move(where, to_place):
                if (to_place or where.name not in DIRECTIONS) and (found := self._find(where.name, scope)):
                    self.definitions[where] = found
            case _:
                self._all(list(s.parts(node)), scope)

    def _all(self, nodes: Sequence[s.Node | None], scope: Locals) -> None:
        """A `let` holds for those that follow it."""
        for node in filter(None, nodes):
            if isinstance(node, s.Let):
                self.visit(node.value, scope)
                scope = self._bind(scope, [Local(node.name, node)])
            else:
                self.visit(node, scope)

    def _bind(self, scope: Locals, names: Sequence[Local]) -> Locals:
        self._verify_distinct([each.name for each in names])
        self.definitions.update((each.name, each) for each in names)
        return {**scope, **{each.name.name: each for each in names}}

    def _verify_distinct(self, names: Sequence[s.Name]) -> None:
        seen: dict[str, s.Name] = {}
        for name in names:
            if (first := seen.setdefault(name.name, name)) is not name:
                self.faults[name] = defined_twice(
                    f"`{name.name}` is listed", name, first, "rename or remove one of them"
                )

    def _generator(self, generator: s.Generator, scope: Locals) -> Locals:
        for part in generator:
            if isinstance(part, s.Clause):
                self._source(part.source, scope)
                scope = self._bind(scope, [Local(part.counter, part)])
            else:
                self.visit(part.condition, scope)
        return scope

    # Types

    def _type(self, name: s.Name) -> bool:
        if name.name in self.symbols.types or name.name in TYPES:
            self.definitions[name] = self.symbols.types.get(name.name) or BuiltIn(name.name)
        return name in self.definitions

    def _source(self, source: s.Domain, scope: Locals) -> None:
        """A range, a type or a list."""
        if isinstance(source, s.Members):
            self._verify_distinct(source.names)
            self.definitions.update(dict.fromkeys(source.names, source))
        elif not isinstance(source, s.Name) or source.name in scope or self._is_list(source) or not self._type(source):
            self.visit(source, scope)

    def _is_list(self, name: s.Name) -> bool:
        return name.name not in self.symbols.types and isinstance(self.symbols.values.get(name.name), s.Param | s.Let)

    def _domains(self, line: s.Var | s.Argument) -> None:
        for domain in (*line.axes, line.domain):
            if isinstance(domain, s.Range | s.Members):
                self._source(domain, {})
            elif not isinstance(domain, s.Name) or not self._type(domain):
                what = "values `{}` can have" if domain is line.domain else "indices `{}` has"
                hint = did_you_mean(domain.text, [*self.symbols.types, *TYPES]) or (
                    "write a range such as `0..9`, `bool`, an enumeration such as `{low, high}`, or a `type`'s name"
                )
                if isinstance(domain, s.SetOf) and all(isinstance(each, s.Number) for each in domain.items):
                    hint = f"write a range that covers them; a guard can add `{line.name.name} in {domain.text:.40}`"
                message = f"`{domain.text:.40}` does not say which {what.format(line.name.name)}"
                self.faults[domain] = fault(message, domain.span, hint)

    # Values

    def _is_count(self, name: s.Name) -> bool:
        return name.name not in DIRECTIONS and name.name in self.symbols.values

    def _find(self, word: str, scope: Locals) -> Definition | None:
        if word in self._adopted and word not in scope:
            return Adopted(word)
        built_in = BuiltIn(word) if word in self._built_in else None
        return scope.get(word) or self.symbols.values.get(word) or built_in or self.symbols.types.get(word)

    def _value(self, name: s.Name, scope: Locals, advice: str | None = None) -> None:
        definition = self._find(name.name, scope)
        if definition is None and not self._has_lists_of_members:
            self.faults[name] = self._unknown_name(name, scope, advice)
            return
        self.definitions[name] = definition or Supplied(self._unknown_name(name, scope, advice))
        if definition in self.choices:
            self.faults[name] = _not_a_value(name)
        elif isinstance(definition, s.Function):
            self.faults[name] = _needs_arguments(name, definition)

    def _target(self, name: s.Name, scope: Locals) -> None:
        word, definition = name.name, self._find(name.name, scope)
        if definition is None:
            self.faults[name] = self._unknown_name(name, {})
            return
        self.definitions[name] = definition
        if isinstance(definition, Local):
            hint = "an argument, a counter or a `let` keeps its value; name the new one with another `let`"
            self.faults[name] = fault(f"`{word}` is not a variable, so it cannot be assigned", name.span, hint)
        elif not isinstance(definition, s.Var) and definition not in [*map(BuiltIn, ("x", "y", "here"))]:
            what = (
                "the step count" if definition == BuiltIn("time") else _UNASSIGNABLE.get(type(definition), "a constant")
            )
            message = f"`{word}` is {what}, so it cannot be assigned"
            self.faults[name] = fault(message, name.span, "only what `var` declares can change")

    def _unknown_name(self, name: s.Name, scope: Locals, advice: str | None = None) -> SpecError:
        word, symbols = name.name, self.symbols
        known = [*scope, *symbols.values, *self._adopted, "true", "false", *self._built_in]
        hint = did_you_mean(word, known)
        if word in symbols.actions:
            hint = f"`{word}` is an action; to test for it, write `do({word})`"
        elif word in symbols.accounts:
            hint = f"`{word}` is a cost account; limit `total({word})` or `average({word})` in a `require` line"
        elif word in symbols.claims:
            hint = f"`{word}` is a formula; to test whether it is sure to hold, write `met({word})`"
        elif word in FUNCTIONS and word != "wall":
            hint = f"`{word}` is a function, as in `{FUNCTIONS[word].usage}`"
        elif word in ("horizon", "discount"):
            hint = f"to read it, give it a name: `param n = ...` and `{word} n`"
        elif word in GRID_VALUES and not hint:
            hint = "it comes with a `grid` statement"
        elif word[0] in "GFX" and word[1:] in known:
            hint = f"put a space after the operator: `{word[0]} {word[1:]}`"
        return fault(f"unknown name `{word}`", name.span, hint or advice or "define it with `param`, `let` or `var`")

    # Calls

    def _head(self, node: s.Node, function: s.Name | None, allowed: Sequence[str], problem: str) -> None:
        if function and function.name in allowed:
            self.definitions[function] = BuiltIn(function.name)
        elif function:
            hint = f"only {', '.join(f'`{each}`' for each in allowed)} do, as in `{FUNCTIONS[allowed[0]].usage}`"
            self.faults[node] = fault(f"`{function.name}` {problem}", function.span, hint)

    def _call(self, call: s.Call, scope: Locals, as_choice: bool = False) -> None:
        word, given = call.function.name, len(call.arguments)
        declared, kinds = self.symbols.values.get(word), tuple[str, ...]()
        if isinstance(declared, s.Function):
            self.definitions[call.function] = declared
            if declared in self.choices and not as_choice:
                self.faults[call] = _not_a_value(call.function)
            self._verify_count(call, _usage(declared), given == len(declared.parameters), len(declared.parameters))
        elif self.symbols.is_place(word) and (word not in FUNCTIONS or given == 2):
            self.definitions[call.function] = declared or BuiltIn(word)
            self._verify_count(call, f"{word}(a, b)", given in (1, 2), 2)
        elif function := FUNCTIONS.get(word):
            self.definitions[call.function], kinds = BuiltIn(word), function.takes
            fits = given == len(kinds) or (given > len(kinds) and function.repeats)
            self._verify_count(
                call, function.usage, fits or (given == 1 and word in AGGREGATES + OF_A_CELL), len(kinds)
            )
        else:
            self.faults[call] = self._unknown_function(call.function, scope)
            return
        match kinds, call.arguments:
            case ("action",), (action,):
                self._choice(action, scope)
            case ("claim",), (name,):
                self._named(name, self.symbols.claims, "requirement or measure", "require job: F goal")
            case ("table",), (name,):
                tables = {key: each for key, each in self.symbols.values.items() if isinstance(each, s.Table)}
                self._named(name, tables, "table", 'table life from "life.csv"')
            case _, (s.Name() as name,) if self.definitions[call.function] == BuiltIn("len"):
                (self.visit if name.name in self.symbols.values else self._source)(name, scope)
            case ("account",), _:
                pass
            case ("account or value",), (s.Name(word),) if word in self.symbols.accounts:
                if word in self.symbols.values:
                    message = f"`{word}` is both a cost account and a value, so it is not clear which is averaged"
                    self.faults[call] = fault(message, call.arguments[0].span, "rename the cost account")
            case _:
                self._all(call.arguments, scope)

    def _named(self, name: s.Expr, known: Mapping[str, Definition], what: str, example: str) -> None:
        if isinstance(name, s.Name) and name.name in known:
            self.definitions[name] = known[name.name]
        else:
            hint = did_you_mean(name.text, known) or f"name a line such as `{example}`"
            self.faults[name] = fault(f"no {what} is named `{name.text:.40}`", name.span, hint)

    def _verify_count(self, call: s.Call, usage: str, fits: bool, wanted: int) -> None:
        if not fits:
            count = f"{wanted}{' or more' * usage.endswith('...)')} argument{'s' * (wanted != 1)}"
            message = f"`{call.function.name}` takes {count}, not {len(call.arguments)}"
            self.faults[call] = fault(message, call.span, f"write `{usage}`")

    def _unknown_function(self, name: s.Name, scope: Locals) -> SpecError:
        word, values = name.name, self.symbols.values
        if word in scope or word in values:
            hint = "index a list with `[ ]`; multiply with `*`"
            return fault(f"`{word}` is not a function, and takes no arguments", name.span, hint)
        functions = [each for each, line in values.items() if isinstance(line, s.Function | s.Place)]
        hint = did_you_mean(word, [*FUNCTIONS, *functions]) or f"define it with `let {word}(a) = ...`"
        if word in self.symbols.actions:
            hint = f"to test for that action, write `do({word}(...))`"
        return fault(f"unknown function `{word}`", name.span, hint)

    # Actions

    def _choice(self, expr: s.Expr, scope: Locals) -> None:
        """An action, or what gives one. Which moves there are is known only to grounding."""
        symbols = self.symbols
        match expr:
            case s.Group(inner):
                self._choice(inner, scope)
            case s.Conditional(condition, then, otherwise):
                self.visit(condition, scope)
                self._choice(then, scope)
                self._choice(otherwise, scope)
            case _ if self._adopted:
                pass
            case s.Name(word):
                if found := symbols.actions.get(word) or self._find(word, scope) or symbols.policies.get(word):
                    self.definitions[expr] = found
                if isinstance(found, s.Function):
                    self.faults[expr] = _needs_arguments(expr, found)
            case s.Call(name) if name.name not in symbols.actions and self._is_function(name.name):
                self._call(expr, scope, as_choice=True)
            case s.Call(name, arguments):
                if name.name in symbols.actions:
                    self.definitions[name] = symbols.actions[name.name]
                self._all(arguments, scope)
            case s.Index():
                self.visit(expr, scope)

    def _is_function(self, word: str) -> bool:
        return word in FUNCTIONS or isinstance(self.symbols.values.get(word), s.Function)

    def _lets_of_actions(self) -> set[s.Node]:
        """Those that a policy gives, and that may give an action which is no value, directly or through another."""
        symbols, found = self.symbols, list[s.Node]()
        users: dict[s.Node, list[s.Node]] = {line: [] for line in symbols.policies.values()}
        waiting: list[tuple[s.Node, s.Expr]] = [(line, line.rule) for line in symbols.policies.values()]
        while waiting:
            line, expr = waiting.pop()
            name = expr.function if isinstance(expr, s.Call) else expr
            if isinstance(expr, s.Group):
                waiting.append((line, expr.inner))
            elif isinstance(expr, s.Conditional):
                waiting += [(line, expr.then), (line, expr.otherwise)]
            elif not isinstance(name, s.Name):
                continue
            elif name.name in symbols.actions:
                is_value = self._is_function(name.name) if name is not expr else self._find(name.name, {})
                found += [] if is_value else [line]
            elif isinstance(used := symbols.values.get(name.name), s.Let | s.Function):
                waiting += [] if used in users else [(used, used.value if isinstance(used, s.Let) else used.body)]
                users.setdefault(used, []).append(line)
        for line in found:  # which grows
            found += users.pop(line, [])
        return set(found)


def _not_a_value(name: s.Name) -> SpecError:
    hint = f"name it in a `policy` line, or test for it with `do({name.name})`"
    return fault(f"`{name.name}` gives an action, which is not a value", name.span, hint)


def _needs_arguments(name: s.Name, function: s.Function) -> SpecError:
    return fault(f"`{name.name}` needs its arguments", name.span, f"write `{_usage(function)}`")


def _usage(function: s.Function) -> str:
    return f"{function.name.name}({', '.join(parameter.name for parameter in function.parameters)})"

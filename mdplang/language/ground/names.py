"""What a name stands for, and the faults for unknown ones."""

from __future__ import annotations

from collections.abc import Sequence

from mdplang.diagnostics import SpecError, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.ground.arrays import variable_value
from mdplang.language.ground.declarations import declared_variable, param_value
from mdplang.language.ground.grounder import Grounder, verify_distinct
from mdplang.language.ground.terms import made_of
from mdplang.language.ground.values import TOP, Scope, Symbol, Value
from mdplang.language.ground.world import world_of
from mdplang.language.text import syntax as s

USAGE = {
    "min": "min(a, b, ...)", "max": "max(a, b, ...)", "abs": "abs(a)", "sign": "sign(a)", "floor": "floor(a)",
    "ceil": "ceil(a)", "sqrt": "sqrt(a)", "exp": "exp(a)", "log": "log(a)", "clamp": "clamp(v, lo, hi)",
    "len": "len(list)", "do": "do(action)", "old": "old(e)", "chance": "chance(p)", "uniform": "uniform(a, b)",
    "binomial": "binomial(n, p)", "poisson": "poisson(mean, cap)", "at": "at(a, b)", "wall": "wall(a, b)",
    "has": "has(flag)", "count": "count(rock)", "sum": "sum(e for i in a..b)", "any": "any(e for i in a..b)",
    "all": "all(e for i in a..b)", "draw": "draw(1: 0.8, 0: else)", "total": "require total(energy) <= 30",
}  # fmt: skip
GRID_NAMES = ("x", "y", "width", "height", "map_x", "map_y", "start", "wall")


def named(grounder: Grounder, name: s.Name, scope: Scope) -> Value:
    word = name.name
    if word in scope.locals or word in grounder.adopted:
        local = scope.locals[word] if word in scope.locals else grounder.adopted[word]
        if isinstance(local, SpecError):
            raise local
        return local
    match grounder.names.get(word):
        case s.Param() as param:
            return grounder.once(param, name, lambda: param_value(grounder, param))
        case s.Let() as let:
            return grounder.once((let, scope.bare), name, lambda: grounder.value(let.value, Scope(bare=scope.bare)))
        case s.Var() as line:
            variable = declared_variable(grounder, line, name)
            if variable.first_index is None:
                return variable_value(variable, span=name.span)
            return grounder.once(variable, name, lambda: variable_value(variable))
        case s.Members():
            return Symbol.of(word, name.span)
        case s.Function(parameters=parameters):
            usage = f"{word}({', '.join(parameter.name for parameter in parameters)})"
            raise fault(f"`{word}` needs its arguments", name.span, f"write `{usage}`")
        case None if word == "ended":
            return made_of(ir.Doing(frozenset({ir.NO_ACTION}), span=name.span), [])
        case None if word not in GRID_NAMES or "grid" not in grounder.settings:
            raise unknown_name(grounder, name, list(scope.locals))
    return world_of(grounder, name).named(name, scope.bare)


def unknown_function(grounder: Grounder, name: s.Name, scope: Scope) -> SpecError:
    if name.name in scope.locals or name.name in grounder.names:
        hint = "index a list with `[ ]`; multiply with `*`"
        return fault(f"`{name.name}` is not a function, and takes no arguments", name.span, hint)
    functions = [each for each, line in grounder.names.items() if isinstance(line, s.Function | s.Place)]
    hint = did_you_mean(name.name, [*USAGE, *functions]) or f"define it with `let {name.name}(a) = ...`"
    if name.name in grounder.actions:
        hint = f"to test for that action, write `do({name.name}(...))`"
    return fault(f"unknown function `{name.name}`", name.span, hint)


def unknown_name(grounder: Grounder, name: s.Name, local_names: Sequence[str]) -> SpecError:
    word = name.name
    known = [*local_names, *grounder.names, *grounder.adopted, "true", "false", "ended"]
    hint = did_you_mean(word, known + list(GRID_NAMES[:4]) * ("grid" in grounder.settings))
    if word in grounder.actions:
        hint = f"`{word}` is an action; to test for it, write `do({word})`"
    elif word in grounder.accounts:
        hint = f"`{word}` is a cost account; limit it with `require total({word}) <= ...`"
    elif word in USAGE and word != "wall":
        hint = f"`{word}` is a function, as in `{USAGE[word]}`"
    elif word in GRID_NAMES and not hint:
        hint = "it comes with a `grid` statement"
    elif word[0] in "GFX" and word[1:] in known:
        hint = f"put a space after the operator: `{word[0]} {word[1:]}`"
    return fault(f"unknown name `{word}`", name.span, hint or "define it with `param`, `let` or `var`")


def verify_names(grounder: Grounder, node: object, bound: set[str]) -> None:
    """For text that is never evaluated, such as a `let` that no one calls or the body of an empty loop."""
    match node:
        case tuple():
            for part in node:
                verify_names(grounder, part, bound)
                bound = bound | {part.name.name} if isinstance(part, s.Let) else bound
        case s.Name(name):
            if name not in bound and name not in grounder.names:
                grounder.value(node)
        case s.Call(function, arguments):
            definition = grounder.names.get(function.name)
            if isinstance(definition, s.Function):
                verify_function(grounder, definition, function)
            elif function.name not in USAGE and not grounder.is_place(function.name):
                raise unknown_function(grounder, function, TOP)
            verify_names(grounder, () if function.name == "do" else arguments, bound)
        case s.Comprehension() | s.Loop():
            verify_names(grounder, node.range, bound)
            verify_names(grounder, node.body, bound | {node.counter.name})
        case s.Weighted():
            verify_names(grounder, node.outcomes, bound)
        case s.Let():
            verify_names(grounder, node.value, bound)
        case s.Pay():
            verify_names(grounder, (node.amount, node.condition), bound)
        case s.Node() if not isinstance(node, s.Move):
            verify_names(grounder, tuple(part for key, part in vars(node).items() if key != "extent"), bound)


def verify_function(grounder: Grounder, function: s.Function, used_at: s.Name) -> None:
    def verify() -> None:
        verify_distinct(function.parameters)
        verify_names(grounder, function.body, {parameter.name for parameter in function.parameters})

    grounder.once(("names", function), used_at, verify)

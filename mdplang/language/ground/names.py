"""The value of a name."""

from __future__ import annotations

import math
from fractions import Fraction

from mdplang.diagnostics import SpecError, fault
from mdplang.language import ir
from mdplang.language.ground.arrays import variable_value
from mdplang.language.ground.declarations import declared_variable, param_value
from mdplang.language.ground.domains import listed, named_type
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import constant, made_of, read
from mdplang.language.ground.timing import clock
from mdplang.language.ground.values import TOP, Scope, Symbol, Value
from mdplang.language.ground.world import world_of
from mdplang.language.resolve.builtins import DIRECTIONS, TYPES
from mdplang.language.resolve.symbols import Adopted, BuiltIn, Local, Supplied
from mdplang.language.text import syntax as s


def named(grounder: Grounder, name: s.Name, scope: Scope) -> Value:
    word = name.name
    match grounder.definition(name):
        case Local():
            if isinstance(local := scope.locals[word], SpecError):
                raise local
            return local
        case s.Param() as param:
            return grounder.once(param, name, lambda: param_value(grounder, param))
        case s.Let() as let:
            outer = Scope(bare=scope.bare, in_step=scope.in_step)
            return grounder.once(
                (let, outer.bare, outer.in_step), name, lambda: grounder.value(let.value, outer), (let, outer.bare)
            )
        case s.Var() as line:
            variable = declared_variable(grounder, line, name)
            if variable.first_index is None:
                return variable_value(variable, span=name.span)
            return grounder.once((line, "elements"), name, lambda: variable_value(variable))
        case s.Members():
            return Symbol.of(word, name.span)
        case Supplied(unknown):
            if word not in _supplied_members(grounder, name):
                raise unknown.with_traceback(None)
            return Symbol.of(word, name.span)
        case s.TypeDefinition():
            return listed(grounder, name, TOP)
        case s.Table():
            raise fault(f"the table `{word}` needs its keys", name.span, f"write `{word}[key]`, or `keys({word})`")
        case Adopted() if program := grounder.extending:
            variables = {variable.name: variable for variable in program.variables}
            return made_of(program.labels[word], []) if word in program.labels else read(variables[word])
        case BuiltIn("ended"):
            return made_of(ir.Doing(range(ir.NO_ACTION, 0), span=name.span), [])
        case BuiltIn("time"):
            return read(clock(grounder, name), span=name.span)
        case BuiltIn("pi"):
            return constant(Fraction(math.pi), name.span, math.ulp(math.pi))
        case BuiltIn() if word in TYPES:
            return listed(grounder, name, TOP)
        case BuiltIn() if word in DIRECTIONS:
            return Symbol.of(word, name.span)
    return world_of(grounder, name).named(name, scope.bare)


def _supplied_members(grounder: Grounder, needed_by: s.Name) -> set[str]:
    """Those of the types that come from lists. A type that is being worked out has none yet."""

    def members(line: s.TypeDefinition) -> tuple[str, ...]:
        domain = None if grounder.is_under_way(line) else named_type(grounder, line.name)
        return domain.members if domain else ()

    lines = [line for line in grounder.symbols.types.values() if not isinstance(line.domain, s.Range | s.Members)]
    return {member for line in lines for member in members(line) if member == needed_by.name}

"""The model that routes are planned on. They bring their own goals, and keep clear of what the spec forbids."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mdplang import language
from mdplang.diagnostics import fault
from mdplang.dynamics import Built, build, label
from mdplang.language import ir
from mdplang.mdp import Bools, Mdp
from mdplang.mdp.states import StateTable
from mdplang.problem.definition import is_certain, wants_more

Forbidden = Mapping[str, Bools]  # for each requirement, the states in which a route may not end


class RouteModel(NamedTuple):
    mdp: Mdp  # without the choices that break a requirement, so a forbidden state is a dead end
    states: StateTable
    forbidden: Forbidden


def route_model(program: ir.Program, own_build: Callable[[], Built]) -> RouteModel:
    _verify_no_history(program)
    invariants = {each.name: list(_invariants_of(each)) for each in program.requirements}
    has_goal = program.grid is not None and any(place.kind == "goal" for place in program.grid.places)
    built = build(language.without_goals(program)) if has_goal else own_build()
    allowed, forbidden = np.ones(built.mdp.choice_count, np.bool_), {}
    for name, conditions in invariants.items():
        forbidden[name] = np.zeros(len(built.states), np.bool_)
        for condition, wanted in conditions:
            holds = label(condition, built)
            allowed &= holds.by_choice(built.mdp) == wanted
            forbidden[name] |= holds.at_rest != wanted
    return RouteModel(replace(built.mdp.restrict(allowed), horizon=program.horizon), built.states, forbidden)


def _verify_no_history(program: ir.Program) -> None:
    """A route acts on the variables that it is given, and these would have to be followed along the run."""
    for variable in program.variables:
        if variable.name == ir.UNDER_WAY:
            hint = "charge for the time instead, as with `reward -4` in the action's block; or use `mdplang compile`"
            raise fault("a route chooses afresh at every step, but this spec has an action with `takes`", hint=hint)
        if variable.name.startswith("met:"):
            message = "a route keeps no memory of its run, which `met` needs"
            raise fault(message, variable.span, "a route ends at its own goal: remove `met`, or use `mdplang compile`")


def _invariants_of(requirement: ir.Requirement) -> Iterator[tuple[ir.Expr, bool]]:
    """The conditions that must have a given truth at every step. The requirement may ask nothing else."""

    def split(formula: ir.Formula | ir.Total, wanted: bool, always: bool) -> Iterator[tuple[ir.Expr, bool]]:
        match formula:
            case ir.Atom(condition) if always:
                yield condition, wanted
            case ir.Connect("not", (operand,)):
                yield from split(operand, not wanted, always)
            case ir.Connect(operator, operands) if operator == ("and" if wanted else "or"):
                for operand in operands:
                    yield from split(operand, wanted, always)
            case ir.Temporal(operator, (operand,), 0, None) if operator == ("G" if wanted else "F"):
                yield from split(operand, wanted, True)
            case _:
                raise refusal

    refusal = fault(
        f"a route cannot honour `{requirement.name}`: it can only keep out of states, with certainty, as in `G !lava`",
        requirement.span,
        "`mdplang compile` solves for one goal with any requirements; for routes, turn this line into a `measure`",
    )
    if not is_certain(requirement):
        raise refusal
    return split(requirement.subject, wants_more(requirement), False)

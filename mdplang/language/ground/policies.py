"""`policy` lines."""

from __future__ import annotations

from mdplang.actions import ActionSpace
from mdplang.diagnostics import fault
from mdplang.language import ir
from mdplang.language.ground.actions import chosen, code_of, usage
from mdplang.language.ground.contexts import POLICY
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import Binder, Term, apply, choose, constant, guarded, is_within
from mdplang.language.ground.values import TOP
from mdplang.language.text import syntax as s


def ground_policy(grounder: Grounder, line: s.Policy, actions: ActionSpace) -> ir.NamedPolicy:
    terms = (grounder.finished(term, line.rule, POLICY) for term in _choice(grounder, line.rule, actions))
    return ir.NamedPolicy(line.name.name, *(term.expr for term in terms), span=line.span)


def _choice(grounder: Grounder, expr: s.Expr, actions: ActionSpace) -> tuple[Term, Term]:
    """A family's position, and the code of its arguments."""
    match expr:
        case s.Group(inner):
            return _choice(grounder, inner, actions)
        case s.Conditional():
            condition = grounder.condition(expr.condition, POLICY, certain=False)
            then, otherwise = (_choice(grounder, arm, actions) for arm in (expr.then, expr.otherwise))
            return choose(condition, then[0], otherwise[0]), choose(condition, then[1], otherwise[1])
        case s.Name() | s.Call():
            family, slots = chosen(grounder, expr, TOP)
        case _:
            hint = "write an action, or `if c then one_action else another`"
            raise fault(f"a policy must give an action, which `{expr.text:.40}` is not", expr.span, hint)
    if slots is None and family.arguments:
        raise fault(f"`{family.name}` needs its arguments", expr.span, f"write `{usage(family)}`")
    binder, checked = Binder(grounder.new_local), []
    for argument in family.arguments:
        for slot in (binder.shared((slots or [])[each]) for each in argument.slots):
            shown = [" ", ir.Detail(slot.expr)] if argument.kind == "int" else [" a value that it cannot have"]
            hint = (
                f"keep it within {argument.low}..{argument.high}, as with `clamp`"
                if argument.kind == "int"
                else "test it first"
            )
            message = [f"the policy gives `{argument.name}` of `{family.name}`", *shown]
            checked.append(
                guarded(is_within(slot, argument.low, argument.high), apply("floor", [slot]), message, hint, expr.span)
            )
    return constant(actions.families.index(family)), binder.around(code_of(family, checked))

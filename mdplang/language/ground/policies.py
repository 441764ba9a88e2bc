"""`policy` lines."""

from __future__ import annotations

from functools import partial

from mdplang.actions import ActionSpace
from mdplang.diagnostics import fault
from mdplang.language import ir
from mdplang.language.ground.actions import code_of
from mdplang.language.ground.choices import Choice, chosen, usage
from mdplang.language.ground.contexts import POLICY
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import Binder, Term, apply, constant, guarded, is_within
from mdplang.language.ground.values import TOP
from mdplang.language.text import syntax as s


def ground_policy(grounder: Grounder, line: s.Policy, actions: ActionSpace) -> ir.NamedPolicy:
    numbers = chosen(grounder, line.rule, TOP, partial(_numbers, grounder, actions))
    terms = (grounder.finished(term, line.rule, POLICY) for term in numbers)
    return ir.NamedPolicy(line.name.name, *(term.expr for term in terms), span=line.span)


def _numbers(grounder: Grounder, actions: ActionSpace, choice: Choice) -> tuple[Term, Term]:
    """A family's position, and the code of its arguments."""
    family, slots, expr, _ = choice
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

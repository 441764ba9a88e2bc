"""The rule of each action, with the steps that `takes` makes it last."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import cast

from mdplang.actions import ACTIONS, ActionSpace, Family
from mdplang.language import ir
from mdplang.language.ground.actions import built_in_moves, code_of, position_of, signature
from mdplang.language.ground.blocks import BlockGrounder
from mdplang.language.ground.contexts import DURATION, STEP_BLOCK
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.moves import mover_of
from mdplang.language.ground.terms import (
    TRUE,
    Binder,
    Term,
    add_up,
    apply,
    choose,
    connect,
    constant,
    guarded,
    is_within,
    made_of,
    old,
    read,
)
from mdplang.language.ground.world import World
from mdplang.language.limits import HORIZON
from mdplang.variables import Domain, Variable


def rules_of(grounder: Grounder, world: World | None, actions: ActionSpace) -> tuple[ir.Rule, ...]:
    moves = grounder.attempt(lambda: mover_of(world).rule(built_in_moves(grounder)), None) if world else None
    families = [family for family in actions.families if not family.fixed]
    rules = [*filter(None, [moves]), *(_rule(grounder, family) for family in families)]
    durations = {
        family: steps for family in families if (steps := grounder.attempt(partial(_duration, grounder, family), None))
    }
    return tuple(_lasting(grounder, actions, rules, durations) if durations and not grounder.errors else rules)


def _rule(grounder: Grounder, family: Family) -> ir.Rule:
    line = grounder.symbols.actions.get(family.name)
    if line is None:
        return ir.Rule((), TRUE.expr, ())
    locals, scope, guard = signature(grounder, family)
    body = BlockGrounder(grounder, STEP_BLOCK, []).under(guard).block(line.body, scope)
    arguments = tuple(cast("ir.Local", local.expr) for local in locals)
    return ir.Rule(arguments, guard.expr, tuple(body.out) if body.live else (), span=line.name.span)


def _duration(grounder: Grounder, family: Family) -> Term | None:
    """None for one step."""
    line = grounder.symbols.actions.get(family.name)
    if line is None or line.duration is None:
        return None
    _, scope, guard = signature(grounder, family)
    binder, steps = Binder(grounder.new_local), grounder.number(line.duration, scope)
    most = int(min(max(steps.high, 1), HORIZON.value))
    steps = binder.shared(steps)
    message = f"`{family.name}` takes ", ir.Detail(steps.expr), " steps"
    hint = f"a duration is a whole number from 1 to {HORIZON.value:,}; round it with `ceil`, and bound it with `max`"
    steps = binder.around(
        guarded(is_within(steps, 1, most), apply("floor", [steps]), message, hint, line.duration.span)
    )
    steps = grounder.finished(steps, line.duration, DURATION, certain=guard.constant is True)
    return None if steps.constant == 1 else old(steps)._replace(high=most)  # by then `met` has moved on


def _lasting(
    grounder: Grounder, actions: ActionSpace, rules: list[ir.Rule], durations: dict[Family, Term]
) -> list[ir.Rule]:
    """Two variables say which action is under way, and for how many more steps. Meanwhile it is the only choice."""
    firsts, which = _numbering(actions, list(durations))
    domains = {
        ir.UNDER_WAY: which,
        ir.STEPS_LEFT: Domain("int", 0, int(max(steps.high for steps in durations.values())) - 1),
    }
    under_way, left = (grounder.place(replace(Variable.over(*each), role="hidden")) for each in domains.items())
    is_idle = apply("==", [read(under_way), constant(0)])
    changed = [replace(rule, guard=connect("and", [is_idle, made_of(rule.guard, [])]).expr) for rule in rules]
    for family, steps in durations.items():
        rule, own = rules[family.rule], _member(grounder, family, firsts[family])
        remaining = apply("-", [choose(is_idle, steps, read(left)), constant(1)])
        is_last = apply("==", [read(left), constant(0)]).expr
        finish, wait = (ir.Assign(under_way, None, each.expr) for each in (constant(0), own))
        body = ir.Assign(left, None, remaining.expr), ir.If(is_last, (finish, *rule.body), (wait,))
        guard = choose(is_idle, made_of(rule.guard, []), apply("==", [read(under_way), own]))
        changed[family.rule] = replace(rule, guard=guard.expr, body=body)
    return changed


def _numbering(actions: ActionSpace, lasting: list[Family]) -> tuple[dict[Family, int], Domain]:
    """The value of each family's first action, and all the values. If too many to name, they are 1 + its number."""
    if sum(family.size for family in lasting) > ACTIONS.value:
        return {family: 1 + actions.numbers_of(family)[0] for family in lasting}, Domain("int", 0, len(actions))
    firsts = dict(zip(lasting, accumulate((family.size for family in lasting), initial=1), strict=False))
    names = [actions[number].name for family in lasting for number in actions.numbers_of(family)]
    return firsts, Domain.of_members([ir.IDLE, *names])


def _member(grounder: Grounder, family: Family, first: int) -> Term:
    """The chosen action's place among those that last."""
    code = code_of(family, signature(grounder, family).locals)
    return add_up([constant(first), position_of(family, code)])

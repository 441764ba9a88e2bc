"""RDDL sets several action fluents at once. A spec takes one action a step, so each legal setting is an action."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from mdplang.diagnostics import fault
from mdplang.interop.rddl.fluents import Fluent, Fluents
from mdplang.interop.rddl.terms import FALSE, TRUE, Ground, apply, first_that_holds, substitute
from mdplang.limits import Limit

JOINT_ACTIONS = Limit("rddl_actions", 5_000, "combinations of actions")

Setting = tuple[tuple[Fluent, Ground], ...]  # the fluents that leave their defaults, with their values


@dataclass(frozen=True)
class JointAction:
    name: str
    setting: Setting
    guard: Ground


def joint_actions(fluents: Fluents, precondition: Ground, most_at_once: int) -> list[JointAction]:
    """The smallest settings come first. One that breaks the precondition whatever follows is not extended."""
    found: list[JointAction] = []
    waiting: list[tuple[Setting, int, Ground]] = [((), 0, precondition)]
    for setting, decided, condition in waiting:
        undecided = fluents.actions[decided:]
        guard = substitute(condition, {fluent.name: fluent.value for fluent in undecided})
        if guard != FALSE:
            found.append(JointAction(_name(setting, fluents), setting, guard))
        if len(setting) < most_at_once:
            for position, change, narrowed in _extensions(fluents, undecided, condition):
                waiting.append(((*setting, change), decided + position + 1, narrowed))
            JOINT_ACTIONS.verify(len(waiting), "the problem", advice="lower `max-nondef-actions`")
    if not found:
        hint = "check them against the instance's non-fluents and `max-nondef-actions`"
        raise fault("the preconditions and constraints allow no action", hint=hint)
    return found


def _extensions(
    fluents: Fluents, undecided: Sequence[Fluent], condition: Ground
) -> Iterator[tuple[int, tuple[Fluent, Ground], Ground]]:
    for position, fluent in enumerate(undecided):
        for value in fluents.values_of(fluent.kind):
            if value != fluent.value and (narrowed := substitute(condition, {fluent.name: value})) != FALSE:
                yield position, (fluent, value), narrowed
        condition = substitute(condition, {fluent.name: fluent.value})


def _name(setting: Setting, fluents: Fluents) -> str:
    if len(setting) == 1 and setting[0][1] == TRUE:
        return setting[0][0].name  # actions have their own names, so it may share the fluent's
    words = (fluent.name if value == TRUE else f"{fluent.name}_{str(value.leaf).lower()}" for fluent, value in setting)
    return fluents.names.claim("_and_".join(words) or "noop")


def fluent_values(fluents: Fluents, actions: Sequence[JointAction]) -> dict[str, Ground]:
    """Each action fluent in terms of `do(...)`."""
    doings: dict[str, dict[Ground, list[Ground]]] = {fluent.name: {} for fluent in fluents.actions}
    for action in actions:
        for fluent, value in action.setting:
            doings[fluent.name].setdefault(value, []).append(Ground("name", leaf=f"do({action.name})", is_truth=True))
    return {
        fluent.name: first_that_holds(
            ((apply("or", *any_of), value) for value, any_of in doings[fluent.name].items()), fluent.value
        )
        for fluent in fluents.actions
    }

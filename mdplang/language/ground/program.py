"""Checks every statement and setting, and puts the program together."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from pathlib import PurePath
from typing import NamedTuple, cast

from mdplang.diagnostics import Diagnostic, SpecError, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.ground.actions import DIRECTIONS, Family, action_families
from mdplang.language.ground.blocks import BlockGrounder
from mdplang.language.ground.claims import ground_claims, ground_expectation
from mdplang.language.ground.contexts import FORMULA, GUARD, PAYMENT, START_BLOCK, STEP_BLOCK, TERMINAL, fits
from mdplang.language.ground.declarations import as_plain
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.moves import mover_of
from mdplang.language.ground.names import verify_function
from mdplang.language.ground.places import Places
from mdplang.language.ground.terms import FALSE, LARGEST_FLOAT, TRUE, Term, apply, connect, constant
from mdplang.language.ground.values import Scope, Symbol, Value
from mdplang.language.ground.world import World, world_of
from mdplang.language.limits import HORIZON
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s

_MOST_ERRORS = 20


def ground_program(grounder: Grounder) -> ir.Program:
    if not grounder.statements:
        name, source = next(iter(grounder.module.sources.items()))
        raise fault(f"{name} is empty", source.span(0, 0), "declare a `grid`, or variables and actions")
    world = grounder.attempt(lambda: _world(grounder), None)
    labels = _definitions(grounder)
    timing = _timing(grounder)
    start, before, after = (BlockGrounder(grounder, context, []) for context in (START_BLOCK, PAYMENT, STEP_BLOCK))
    places = Places(world) if world else None
    if places:
        grounder.attempt(partial(places.begin, start), None)
    for line in grounder.lines(s.Pay):
        grounder.attempt(partial(before.pay, line), None)
    actions, rules = grounder.attempt(lambda: _actions(grounder, world), ((), ()))
    for hook in grounder.lines(s.Hook):
        (start if hook.at_start else after).block(hook.body)
    terminal = [
        grounder.attempt(partial(grounder.condition, line.condition, TERMINAL), FALSE)
        for line in grounder.lines(s.Terminal)
    ]
    grid = None
    if places:
        with grounder.noting_faults():
            places.finish(start, after, rules)
            terminal.insert(0, places.terminal())
            grid = places.picture()
    claims = ground_claims(grounder, timing)
    abstractions = [
        grounder.attempt(partial(check, grounder, grounder.settings[kind]), None)
        for kind, check in (("minimize", _minimize), ("clusters", _clusters))
        if kind in grounder.settings
    ]
    expectations = [
        grounder.attempt(partial(ground_expectation, grounder, line, claims), None) for line in grounder.lines(s.Expect)
    ]
    title = grounder.attempt(lambda: _title(grounder), "")
    if grounder.errors:
        raise SpecError(*_in_reading_order(grounder, list(grounder.errors))[:_MOST_ERRORS])
    return ir.Program(
        title=title,
        variables=(*(world.axes if world else ()), *grounder.variables),
        start=tuple(start.out),
        terminal=connect("or", terminal).expr,
        actions=actions,
        rules=rules,
        before=tuple(before.out),
        after=tuple(after.out),
        discount=timing.discount,
        horizon=timing.horizon,
        accounts=tuple(grounder.accounts),
        requirements=tuple(claim for claim in claims.values() if isinstance(claim, ir.Requirement)),
        measures=tuple(claim for claim in claims.values() if isinstance(claim, ir.Measure)),
        abstractions=tuple(filter(None, abstractions)),
        expectations=tuple(filter(None, expectations)),
        grid=grid,
        params={
            line.name.name: as_plain(grounder.value(line.name), line.value, "a param")
            for line in grounder.lines(s.Param)
        },
        labels=labels,
        payments=tuple(line.span for line in grounder.payments),
        sources={name: source.text for name, source in grounder.module.sources.items()},
        inputs=grounder.files.seen,
        warnings=tuple(_in_reading_order(grounder, list(grounder.warnings))),
        has_rewards=grounder.has_rewards,
    )


def _in_reading_order(grounder: Grounder, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """One for each place: a faulty line in a loop is met on every pass."""
    files = {name: number for number, name in enumerate(grounder.module.sources)}
    by_place = {each.span or each: each for each in reversed(diagnostics)}
    return sorted(
        by_place.values(),
        key=lambda each: (files.get(each.span.file, -1), each.span.line, each.span.column) if each.span else (-1, 0, 0),
    )


def _world(grounder: Grounder) -> World | None:
    if grid := grounder.settings.get("grid"):
        return world_of(grounder, s.Name("grid", extent=grid.extent))
    for line in grounder.statements:
        if isinstance(line, s.Place) or (isinstance(line, s.Setting) and line.kind in ("slip", "moves")):
            grounder.attempt(partial(world_of, grounder, s.Name(line.text.split()[0], extent=line.extent)), None)
    return None


def _definitions(grounder: Grounder) -> dict[str, ir.Expr]:
    """Work out every name, used or not, in the order written. Gives the labels."""
    labels = {}
    for line in grounder.statements:
        with grounder.noting_faults():
            if isinstance(line, s.Function):
                verify_function(grounder, line, line.name)
            elif isinstance(line, s.Param | s.Let | s.Var | s.Place) and grounder.names.get(line.name.name) is line:
                if isinstance(line, s.Place) and "grid" not in grounder.settings:
                    continue
                if isinstance(line, s.Place) and line.kind in ("flag", "rock"):
                    world_of(grounder, line.name).holder(line, line.name)
                value = grounder.value(line.name)
                is_truth = isinstance(value, Term) and value.type == "bool" and not value.broken
                if isinstance(line, s.Let | s.Place) and is_truth and fits(cast("Term", value), FORMULA):
                    labels[line.name.name] = cast("Term", value).expr
    return labels


def _actions(grounder: Grounder, world: World | None) -> tuple[tuple[ir.Action, ...], tuple[ir.Rule, ...]]:
    families = action_families(grounder, s.Name("the actions", extent=grounder.statements[0].extent)).values()
    moves = [family.name for family in families if family.line is None and family.name in DIRECTIONS]
    rules = []
    if world and (rule := grounder.attempt(partial(mover_of(world).rule, moves), None)):
        rules.append(rule)
    actions = []
    for family in families:
        if family.name in moves:
            actions.append(ir.Action(family.name, 0, (moves.index(family.name),)))
            continue
        actions += [ir.Action(family.full_name(each), len(rules), each) for each in family.combinations()]
        rules.append(_rule(grounder, family))
    return tuple(actions), tuple(rules)


def _rule(grounder: Grounder, family: Family) -> ir.Rule:
    line = family.line
    if line is None:
        return ir.Rule((), TRUE.expr, ())
    arguments, values = [], dict[str, Value]()
    for domain in family.domains:
        local = grounder.new_local(constant(0)._replace(low=domain.low, high=domain.high))
        arguments.append(cast("ir.Local", local.expr))
        kinds = {"int": local, "bool": apply("!=", [local, constant(0)]), "enum": Symbol(local, domain.members)}
        values[domain.name] = cast("Value", kinds[domain.kind])
    scope, guard = Scope(values), TRUE
    if line.guard:
        guard = grounder.attempt(partial(grounder.condition, line.guard, GUARD, scope), grounder.new_local(TRUE))
    body = BlockGrounder(grounder, STEP_BLOCK, []).under(guard).block(line.body, scope)
    return ir.Rule(tuple(arguments), guard.expr, tuple(body.out) if body.live else (), span=line.name.span)


class Timing(NamedTuple):
    discount: Fraction
    horizon: int | None


def _title(grounder: Grounder) -> str:
    if line := grounder.settings.get("title"):
        return grounder.text(line.values[0], "the title").text or ""
    return PurePath(next(iter(grounder.module.sources))).stem


def _timing(grounder: Grounder) -> Timing:
    # In place of a faulty setting stands one that brings on no further faults.
    return Timing(
        grounder.attempt(lambda: _discount(grounder), Fraction(1)),
        grounder.attempt(lambda: _horizon(grounder), HORIZON.value),
    )


def _discount(grounder: Grounder) -> Fraction:
    line = grounder.settings.get("discount")
    discount = grounder.constant(line.values[0], "the discount") if line else Fraction(1)
    if line and not 0 < discount <= 1:
        message = f"a discount lies in (0, 1], but this is {show(discount)}"
        raise fault(message, line.values[0].span, "write one such as 0.95, or 1 for none")
    if line and discount != 1 and float(discount) in (0, 1):
        message = f"this discount is too close to {float(discount):g} for 64-bit floats to tell them apart"
        raise fault(message, line.values[0].span, "write one such as 0.95, or 1 for none")
    return discount


def _horizon(grounder: Grounder) -> int | None:
    if not (line := grounder.settings.get("horizon")):
        return None
    expr = line.values[0]
    HORIZON.verify(int(grounder.constant(expr, "the horizon")), "the horizon", expr.span, "use a discount instead")
    return grounder.whole(expr, "the horizon", least=1)


def _minimize(grounder: Grounder, line: s.Setting) -> ir.Abstraction:
    within = grounder.constant(line.options[0].values[0], "the margin") if line.options else Fraction(0)
    if not 0 <= within <= LARGEST_FLOAT:
        raise fault(f"the margin cannot be {show(within)}", line.options[0].span, "write one such as 0.05")
    return ir.Abstraction("minimize", within=within, span=line.span)


def _clusters(grounder: Grounder, line: s.Setting) -> ir.Abstraction:
    count = grounder.whole(line.values[0], "the number of clusters", least=1)
    options = {option.key: option.values[0] for option in line.options}
    method = options["by"].text if "by" in options else "fluid"
    if method not in ("fluid", "distance"):
        hint = did_you_mean(method, ["fluid", "distance"]) or "write `by fluid` or `by distance`"
        raise fault(f"unknown way to cluster: `{method}`", options["by"].span, hint)
    seed = grounder.whole(options["seed"], "the seed", least=0) if "seed" in options else 0
    return ir.Abstraction("fluid" if method == "fluid" else "distance", count, seed, span=line.span)

"""Checks every statement, and puts the program together."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, cast

from mdplang.diagnostics import Diagnostic, SpecError, fault
from mdplang.language import ir
from mdplang.language.check import settings
from mdplang.language.check.actions import Family
from mdplang.language.check.blocks import Writer
from mdplang.language.check.checker import Checker
from mdplang.language.check.claims import check_claims, check_expectation
from mdplang.language.check.names import verify_function
from mdplang.language.check.params import as_plain
from mdplang.language.check.purposes import FORMULA, GUARD, PAYMENT, START_BLOCK, STEP_BLOCK, TERMINAL, fits
from mdplang.language.check.terms import FALSE, TRUE, Term, apply, connect, constant
from mdplang.language.check.values import TOP, Scope, Symbol, Value
from mdplang.language.grid.directions import DIRECTIONS
from mdplang.language.text import syntax as s

if TYPE_CHECKING:
    from mdplang.language.grid.world import World

_MOST_ERRORS = 20


def check_program(checker: Checker) -> ir.Program:
    if not checker.statements:
        name, source = next(iter(checker.module.sources.items()))
        raise fault(f"{name} is empty", source.span(0, 0), "declare a `grid`, or variables and actions")
    world = checker.attempt(lambda: _world(checker), None)
    labels = _definitions(checker)
    timing = settings.timing(checker)
    start, before, after = (Writer(checker, purpose, []) for purpose in (START_BLOCK, PAYMENT, STEP_BLOCK))
    if world:
        checker.attempt(partial(world.places.begin, start), None)
    for line in checker.lines(s.Pay):
        checker.attempt(partial(before.pay, line), None)
    actions, rules = checker.attempt(lambda: _actions(checker, world), ((), ()))
    for hook in checker.lines(s.Hook):
        (start if hook.at_start else after).block(hook.body)
    terminal = [
        checker.attempt(partial(checker.condition, line.condition, TERMINAL), FALSE)
        for line in checker.lines(s.Terminal)
    ]
    grid = None
    if world:
        with checker.noting_faults():
            world.places.finish(start, after, rules)
            terminal.insert(0, world.places.terminal())
            grid = world.places.picture()
    claims = check_claims(checker, timing)
    abstractions = [
        checker.attempt(partial(check, checker, checker.settings[kind]), None)
        for kind, check in (("minimize", settings.minimize), ("clusters", settings.clusters))
        if kind in checker.settings
    ]
    expectations = [
        checker.attempt(partial(check_expectation, checker, line, claims), None) for line in checker.lines(s.Expect)
    ]
    title = checker.attempt(lambda: settings.title(checker), "")
    if checker.errors:
        raise SpecError(*_in_reading_order(checker, list(checker.errors))[:_MOST_ERRORS])
    return ir.Program(
        title=title,
        variables=(*(world.axes if world else ()), *checker.variables.placed),
        start=tuple(start.out),
        terminal=connect("or", terminal).expr,
        actions=actions,
        rules=rules,
        before=tuple(before.out),
        after=tuple(after.out),
        discount=timing.discount,
        horizon=timing.horizon,
        accounts=tuple(checker.accounts),
        requirements=tuple(claim for claim in claims.values() if isinstance(claim, ir.Requirement)),
        measures=tuple(claim for claim in claims.values() if isinstance(claim, ir.Measure)),
        abstractions=tuple(filter(None, abstractions)),
        expectations=tuple(filter(None, expectations)),
        grid=grid,
        params={
            line.name.name: as_plain(checker.named(line.name, TOP), line.value, "a param")
            for line in checker.lines(s.Param)
        },
        labels=labels,
        payments=tuple(line.span for line in checker.payments),
        sources={name: source.text for name, source in checker.module.sources.items()},
        inputs=checker.files.seen,
        warnings=tuple(_in_reading_order(checker, list(checker.warnings))),
        has_rewards=checker.has_rewards,
    )


def _in_reading_order(checker: Checker, diagnostics: list[Diagnostic]) -> list[Diagnostic]:
    """One for each place: a faulty line in a loop is met on every pass."""
    files = {name: number for number, name in enumerate(checker.module.sources)}
    by_place = {each.span or each: each for each in reversed(diagnostics)}
    return sorted(
        by_place.values(),
        key=lambda each: (files.get(each.span.file, -1), each.span.line, each.span.column) if each.span else (-1, 0, 0),
    )


def _world(checker: Checker) -> World | None:
    if grid := checker.settings.get("grid"):
        return checker.world(s.Name("grid", extent=grid.extent))
    for line in checker.statements:
        if isinstance(line, s.Place) or (isinstance(line, s.Setting) and line.kind in ("slip", "moves")):
            checker.attempt(partial(checker.world, s.Name(line.text.split()[0], extent=line.extent)), None)
    return None


def _definitions(checker: Checker) -> dict[str, ir.Expr]:
    """Work out every name, used or not, in the order written. Gives the labels."""
    labels = {}
    for line in checker.statements:
        with checker.noting_faults():
            if isinstance(line, s.Function):
                verify_function(checker, line, line.name)
            elif isinstance(line, s.Param | s.Let | s.Var | s.Place) and checker.names.get(line.name.name) is line:
                if isinstance(line, s.Place) and "grid" not in checker.settings:
                    continue
                if isinstance(line, s.Place) and line.kind in ("flag", "rock"):
                    checker.world(line.name).holder(line, line.name)
                value = checker.named(line.name, TOP)
                is_truth = isinstance(value, Term) and value.type == "bool" and not value.broken
                if isinstance(line, s.Let | s.Place) and is_truth and fits(cast("Term", value), FORMULA):
                    labels[line.name.name] = cast("Term", value).expr
    return labels


def _actions(checker: Checker, world: World | None) -> tuple[tuple[ir.Action, ...], tuple[ir.Rule, ...]]:
    families = checker.actions.families(s.Name("the actions", extent=checker.statements[0].extent)).values()
    moves = [family.name for family in families if family.line is None and family.name in DIRECTIONS]
    rules = []
    if world and (rule := checker.attempt(partial(world.mover.rule, moves), None)):
        rules.append(rule)
    actions = []
    for family in families:
        if family.name in moves:
            actions.append(ir.Action(family.name, 0, (moves.index(family.name),)))
            continue
        actions += [ir.Action(family.full_name(each), len(rules), each) for each in family.combinations()]
        rules.append(_rule(checker, family))
    return tuple(actions), tuple(rules)


def _rule(checker: Checker, family: Family) -> ir.Rule:
    line = family.line
    if line is None:
        return ir.Rule((), TRUE.expr, ())
    arguments, values = [], dict[str, Value]()
    for domain in family.domains:
        local = checker.new_local(constant(0)._replace(low=domain.low, high=domain.high))
        arguments.append(cast("ir.Local", local.expr))
        kinds = {"int": local, "bool": apply("!=", [local, constant(0)]), "enum": Symbol(local, domain.members)}
        values[domain.name] = cast("Value", kinds[domain.kind])
    scope, guard = Scope(values), TRUE
    if line.guard:
        guard = checker.attempt(partial(checker.condition, line.guard, GUARD, scope), checker.new_local(TRUE))
    body = Writer(checker, STEP_BLOCK, []).under(guard).block(line.body, scope)
    return ir.Rule(tuple(arguments), guard.expr, tuple(body.out) if body.live else (), span=line.name.span)

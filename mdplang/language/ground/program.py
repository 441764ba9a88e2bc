"""Grounds every statement and setting, and puts the program together."""

from __future__ import annotations

from fractions import Fraction
from functools import partial
from pathlib import PurePath
from typing import cast

from mdplang.diagnostics import Diagnostic, SpecError, did_you_mean, fault
from mdplang.language import ir
from mdplang.language.ground import progress
from mdplang.language.ground.actions import action_space
from mdplang.language.ground.blocks import BlockGrounder
from mdplang.language.ground.claims import ground_claims, ground_expectation
from mdplang.language.ground.contexts import FORMULA, PAYMENT, START_BLOCK, STEP_BLOCK, TERMINAL, fits
from mdplang.language.ground.declarations import as_plain
from mdplang.language.ground.domains import named_type
from mdplang.language.ground.ending import final_payments, is_final, with_ending
from mdplang.language.ground.grounder import Grounder, reads_position
from mdplang.language.ground.places import Places
from mdplang.language.ground.policies import ground_policy
from mdplang.language.ground.rules import rules_of
from mdplang.language.ground.terms import FALSE, LARGEST_FLOAT, Term, connect
from mdplang.language.ground.timing import timing_of
from mdplang.language.ground.world import World, world_of
from mdplang.language.numbers import show
from mdplang.language.resolve.symbols import Supplied
from mdplang.language.text import syntax as s

_MOST_ERRORS = 20


def ground_program(grounder: Grounder) -> ir.Program:
    if not grounder.statements:
        name, source = next(iter(grounder.module.sources.items()))
        raise fault(f"{name} is empty", source.span(0, 0), "declare a `grid`, or variables and actions")
    world = grounder.attempt(lambda: _world(grounder), None)
    labels = _definitions(grounder)
    timing = timing_of(grounder)
    start, before, after = (BlockGrounder(grounder, context, []) for context in (START_BLOCK, PAYMENT, STEP_BLOCK))
    places = Places(world) if world else None
    if places:
        grounder.attempt(partial(places.begin, start), None)
    final_lines = [line for line in grounder.lines(s.Pay) if is_final(grounder, line)]
    for line in grounder.lines(s.Pay):
        if line not in final_lines:
            grounder.attempt(partial(before.pay, line), None)
    actions = grounder.attempt(
        lambda: action_space(grounder, s.Name("the actions", extent=grounder.statements[0].extent)), None
    )
    rules = rules_of(grounder, world, actions) if actions else ()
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
    final = grounder.attempt(lambda: final_payments(grounder, final_lines), ())
    policies = [
        grounder.attempt(partial(ground_policy, grounder, line, actions), None)
        for line in grounder.lines(s.Policy)
        if actions
    ]
    before.out.extend(progress.updates(grounder))
    verify_sound(grounder)
    assert actions is not None
    program = ir.Program(
        title=title,
        variables=(*(world.axes if world and grounder.has_agent else ()), *grounder.variables),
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
        has_rewards=grounder.symbols.has_rewards,
        policies=tuple(filter(None, policies)),
        criterion=timing.criterion,
    )
    return with_ending(grounder, program, final)


def verify_sound(grounder: Grounder) -> None:
    """Grounding knows more than the types do, so where both find a fault, its words are the ones used."""
    for name, definition in grounder.resolved.definitions.items():
        if isinstance(definition, Supplied):
            grounder.attempt(partial(grounder.value, name), None)
    if errors := [*grounder.errors, *grounder.typed.errors]:
        raise SpecError(*_in_reading_order(grounder, errors)[:_MOST_ERRORS])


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
        if isinstance(line, s.Place | s.ThinWall) or (isinstance(line, s.Setting) and line.kind in ("slip", "moves")):
            grounder.attempt(partial(world_of, grounder, s.Name(line.text.split()[0], extent=line.extent)), None)
    return None


def _definitions(grounder: Grounder) -> dict[str, ir.Expr]:
    """Work out every name, used or not, in the order written. Gives the labels."""
    labels = {}
    for line in grounder.statements:
        with grounder.noting_faults():
            if isinstance(line, s.Function):
                _verify_no_circle(grounder, line, line.name)
            elif line in grounder.resolved.choices:
                continue
            elif isinstance(line, s.TypeDefinition):
                named_type(grounder, line.name)
            elif isinstance(line, s.Table):
                from mdplang.language.ground import tables

                tables.load(grounder, line)
            elif isinstance(line, s.Param | s.Let | s.Var | s.Place) and grounder.names.get(line.name.name) is line:
                if isinstance(line, s.Place) and "grid" not in grounder.settings:
                    continue
                if isinstance(line, s.Place) and line.kind in ("flag", "rock"):
                    world_of(grounder, line.name).holder(line, line.name)
                value = grounder.value(line.name)
                is_truth = isinstance(value, Term) and value.type == "bool" and not value.broken
                needs_agent = (
                    is_truth
                    and not grounder.has_agent
                    and "grid" in grounder.settings
                    and reads_position(cast("Term", value).expr)
                )
                if (
                    isinstance(line, s.Let | s.Place)
                    and is_truth
                    and not needs_agent
                    and fits(cast("Term", value), FORMULA)
                ):
                    labels[line.name.name] = cast("Term", value).expr
    return labels


def _verify_no_circle(grounder: Grounder, function: s.Function, used_at: s.Name) -> None:
    """Even if nothing calls it."""

    def follow() -> None:
        for node in s.walk(function.body):
            if isinstance(node, s.Call) and isinstance(
                called := grounder.resolved.definitions.get(node.function), s.Function
            ):
                _verify_no_circle(grounder, called, node.function)

    grounder.once(("calls", function), used_at, follow)


def _title(grounder: Grounder) -> str:
    if line := grounder.settings.get("title"):
        return grounder.text(line.values[0], "the title").text or ""
    return PurePath(next(iter(grounder.module.sources))).stem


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

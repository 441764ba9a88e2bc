"""`require`, `measure` and `expect` lines."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from fractions import Fraction
from typing import Any, Literal, Protocol, cast

from mdplang.diagnostics import Span, SpecError, did_you_mean, fault, warning
from mdplang.language import ir
from mdplang.language.ground.declarations import plain_constant
from mdplang.language.ground.formulas import as_formula, spelling
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import LARGEST_FLOAT, Term
from mdplang.language.ground.totals import arithmetic_of, figure_of, has_total, limit_of, unused_name
from mdplang.language.ground.values import TOP, Value
from mdplang.language.numbers import COMPARISONS, show
from mdplang.language.text import syntax as s
from mdplang.language.text.imports import verify_bindings
from mdplang.language.traversal import walk

Relation = Literal[">=", "<=", "max", "min"]
Goal = tuple[Relation, Fraction | None]
Claim = ir.Requirement | ir.Measure
Side = tuple[str, ir.Arithmetic]  # of a comparison, with its text

_FIGURES = {
    "value": "expect value == 2.5", "states": "expect states == 81", "probability": "expect probability(safe) >= 0.9",
    "total": "expect total(budget) <= 30", "best": "expect best(safe) == 0.97", "infeasible": "expect infeasible",
    "average": "expect average(waiting) <= 3", "unbounded": "expect unbounded",
}  # fmt: skip


class Timing(Protocol):
    @property
    def is_average(self) -> bool: ...
    @property
    def horizon(self) -> int | None: ...


def ground_claims(grounder: Grounder, timing: Timing) -> dict[str, Claim | None]:
    """By name. A faulty one is None."""
    lines = grounder.lines(s.Claim)
    named = grounder.symbols.claims
    claims: dict[str, Claim | None] = {}
    for line in lines:
        with grounder.noting_faults():
            if line.name and named[line.name.name] is not line:
                continue
            name = line.name.name if line.name else unused_name(line.subject.text, claims.keys() | named.keys())
            claims[name] = None
            claims[name] = ground_claim(grounder, line, name, timing)
    return claims


def ground_claim(grounder: Grounder, line: s.Claim, name: str, timing: Timing, default: Goal | None = None) -> Claim:
    """`default` is the goal of a requirement whose line states none."""
    value = grounder.value(line.subject)
    if isinstance(value, Term) and has_total(value):
        claim = _about_totals(line, name, value, default)
        _verify_averages(grounder, claim, value, timing)
        return claim
    subject, text = _formula(grounder, value, line.subject, timing), line.subject.text
    if line.relation and not line.threshold and not line.relation.text.endswith("probability"):
        message = "a formula has a probability, so say that this is meant"
        raise fault(message, line.relation.span, f"write `with {line.relation.word} probability`")
    goal = _stated_goal(grounder, line) or default or (">=", Fraction(1))
    if goal[1] is not None and not 0 <= goal[1] <= 1:
        raise not_a_probability(goal[1], (line.threshold or line).span)
    if not line.required:
        return ir.Measure(name, subject, text, span=line.span)
    return ir.Requirement(name, subject, *goal, text, span=line.span)


def not_a_probability(number: Fraction, span: Span) -> SpecError:
    hint = (
        f"for {show(number)} in a hundred, write {show(number / 100)}" if 1 < number <= 100 else "write one such as 0.3"
    )
    return fault(f"a probability lies in [0, 1], but this is {show(number)}", span, hint)


def _relation(word: s.Word) -> Relation:
    if word.word not in (">=", "<=", "max", "min"):
        hint = f"write `{word.word}=`" if word.word in "<>" else "write `>=` or `<=`, or one requirement with each"
        raise fault(f"a requirement cannot use `{word.word}`", word.span, hint)
    return cast("Relation", word.word)


def _stated_goal(grounder: Grounder, line: s.Claim) -> Goal | None:
    if line.relation is None:
        return None
    return _relation(line.relation), grounder.constant(line.threshold, "a threshold") if line.threshold else None


def _figure(grounder: Grounder, expr: s.Expr, role: str) -> Fraction:
    number = grounder.constant(expr, role)
    if abs(number) > LARGEST_FLOAT:
        raise fault(f"{role} is too large for a 64-bit float", expr.span, "keep it below 1e308")
    return number


def _about_totals(line: s.Claim, name: str, term: Term, default: Goal | None) -> Claim:
    written, span = line.subject, line.subject.span
    while isinstance(written, s.Group):
        written = written.inner
    if term.broken:
        raise SpecError(term.broken)
    is_limit = term.type == "bool"
    if not line.relation and not line.required and not is_limit:
        return ir.Measure(name, figure_of(term, arithmetic_of(term.expr, span), span), written.text, span=line.span)
    if len({node.kind for node in walk(term.expr) if isinstance(node, ir.AccountTotal)}) > 1 and line.required:
        hint = "write one requirement on totals and another on averages"
        raise fault("a requirement cannot compare a total with an average", span, hint)
    if line.relation and not line.threshold and not is_limit and not line.relation.text.endswith("probability"):
        if not isinstance(form := arithmetic_of(term.expr, span), ir.WeightedSum):
            raise fault("only a sum of totals times constants can be optimised", span, "`measure` any other arithmetic")
        subject = figure_of(term, form, span)
        return ir.Requirement(name, subject, _relation(line.relation), None, written.text, span=line.span)
    if not line.relation and line.required and is_limit:
        return _limit(line, name, term, *_compared(term.expr, written))
    if not line.relation and not is_limit and default and default[1] is not None:
        limit = ir.WeightedSum((), default[1])
        return _limit(line, name, term, (written.text, arithmetic_of(term.expr, span)), default[0], (str(limit), limit))
    figure = written.operands[0].text if is_limit and isinstance(written, s.Chain) else written.text
    limited = written.text + " <= 30" * (not is_limit)
    hint = f"write `require {limited}`, `require {figure} with min` or `measure {figure}`"
    raise fault("a total or an average is limited, optimised or measured", line.span, hint)


def _verify_averages(grounder: Grounder, claim: Claim, term: Term, timing: Timing) -> None:
    average = next(
        (each for each in walk(term.expr) if isinstance(each, ir.AccountTotal) and each.kind != "total"), None
    )
    if average and isinstance(claim, ir.Requirement) and not timing.is_average:
        hint = "write `criterion average` in place of any `discount` or `horizon`, or limit the `total` of a cost"
        raise fault("a requirement on an average needs `criterion average`", claim.span, hint)
    if average and timing.horizon is not None:
        message = "this long-run average is decided by the last state alone, which repeats for ever after the horizon"
        hint = f"for the mean over the run, pay into a cost account and measure its `total` / {timing.horizon}"
        grounder.warnings[warning(message, claim.span, hint)] = None


def _compared(condition: ir.Expr, written: s.Expr) -> tuple[Side, Relation, Side]:
    """With a total on the left."""
    if not isinstance(condition, ir.Apply) or condition.operator not in COMPARISONS:
        hint = "write one requirement for each limit, as in `require total(energy) <= 30`"
        raise fault("a requirement on totals is one comparison", written.span, hint)
    forms = [arithmetic_of(each, written.span) for each in condition.operands]
    word, texts = s.Word(condition.operator, extent=written.extent), list(map(str, forms))
    if isinstance(written, s.Chain) and [each.word for each in written.operators] == [condition.operator]:
        word, texts = written.operators[0], [each.text for each in written.operands]
    relation, (left, right) = _relation(word), zip(texts, forms, strict=True)
    if has_total(condition.operands[0]):
        return left, relation, right
    return right, "<=" if relation == ">=" else ">=", left


def _limit(line: s.Claim, name: str, term: Term, left: Side, relation: Relation, right: Side) -> ir.Requirement:
    span = line.subject.span
    form, threshold = limit_of(left[1], relation, right[1], span)
    sides = () if form == left[1] else cast("tuple[tuple[str, ir.WeightedSum], ...]", (left, right))
    subject = replace(figure_of(term, form, span), sides=sides)
    return ir.Requirement(name, subject, relation, threshold, str(form) if sides else left[0], span=line.span)


def _formula(grounder: Grounder, value: Value, expr: s.Expr, timing: Timing) -> ir.Formula:
    truth = grounder.as_truth(value, expr)
    grounder.spend(truth.size, expr.span)
    formula = as_formula(truth, spelling(expr, TOP), expr.span).node
    grounder.verify_agent(formula, expr.span)

    def on_this_line(node: ir.Node) -> Span:
        return (
            node.span
            if node.span and (node.span.file, node.span.line) == (expr.span.file, expr.span.line)
            else expr.span
        )

    for node in walk(formula):
        if isinstance(node, ir.Temporal) and timing.horizon is not None and (node.high or 0) > timing.horizon:
            message = f"the deadline {node.high} is beyond the horizon, {timing.horizon}"
            hint = "after the horizon the last state only repeats; shorten the deadline or lengthen the horizon"
            grounder.warnings[warning(message, on_this_line(node), hint)] = None
    return formula


def ground_expectation(grounder: Grounder, line: s.Expect, claims: Mapping[str, Claim | None]) -> ir.Expectation:
    figure: Any = line.figure.name
    if figure not in _FIGURES:
        hint = did_you_mean(figure, _FIGURES) or f"one can expect: {', '.join(_FIGURES)}"
        raise fault(f"unknown figure `{figure}`", line.figure.span, hint)
    example = _FIGURES[figure]
    if bool(line.subject) != ("(" in example) or bool(line.relation) != ("=" in example):
        raise fault(f"`expect {figure}` is not written like this", line.span, f"for example: `{example}`")
    verify_bindings(line.bindings, list(grounder.module.params), "this spec")
    within = _figure(grounder, line.within, "a margin") if line.within else None
    if line.within and within and within < 0:
        raise fault("a margin cannot be negative", line.within.span, f"write `within {show(-within)}`")
    return ir.Expectation(
        figure,
        _claim_named(line.subject, figure, claims) if line.subject else None,
        cast("Any", line.relation and line.relation.word),
        _figure(grounder, line.number, "an expected figure") if line.number else None,
        within,
        tuple((each.name.name, plain_constant(grounder, each.value, "a param")) for each in line.bindings),
        line.text,
        span=line.span,
    )


def _claim_named(subject: s.Expr, figure: str, claims: Mapping[str, Claim | None]) -> str:
    """By its name; or, failing that, by its text or the account that it totals."""
    name = subject.name if isinstance(subject, s.Name) else subject.text
    if name not in claims:
        texts = {"".join(name.split()), f"total({name})", f"average({name})"}
        name = next((key for key, claim in claims.items() if claim and "".join(claim.text.split()) in texts), name)
    if name not in claims:
        hint = did_you_mean(name, claims) or "name a `require` or `measure` line, as in `require safe: G !lava`"
        raise fault(f"no requirement or measure is named `{name}`", subject.span, hint)
    claim = claims[name]
    has = claim.subject.kind if claim and isinstance(claim.subject, ir.Total) else "probability"
    if claim and figure not in (has, "best"):
        has_one, lacks = (f"{'an' if each == 'average' else 'a'} {each}" for each in (has, figure))
        raise fault(f"`{name}` has {has_one}, not {lacks}", subject.span, f"write `expect {has}({name})`")
    return name

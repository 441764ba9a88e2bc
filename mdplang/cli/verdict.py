"""A solution in a few lines of text. The report says the rest."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from textwrap import indent
from typing import TYPE_CHECKING

from mdplang import digits
from mdplang.cli.output import abridged, counted, printable, styled, styled_status, table
from mdplang.report import verdict
from mdplang.results import Result

if TYPE_CHECKING:
    from mdplang.answer import Abstracted, Figure, Moment, PayingLoop, Score
    from mdplang.api import Solution
    from mdplang.interop.cross_checks import Audit

MOST_MOMENTS = 6
LONGEST_NAME = 48


def headline(result: Result) -> str:
    facts = [styled_status(result["status"])]
    if result["value"] is not None and result["bounds"] is not None:
        shown = digits.proven_digits(result["policy_bounds"], digits.VALUE_DIGITS, result["value"])
        if shown is None and result["status"] == "optimal" and max(map(abs, result["bounds"])) < 1:
            shown = "0"  # by cancellation
        facts.append(f"value {styled(shown, 'bold')}" if shown else "value")
    if result["bounds"] is not None and result["status"] != "unbounded":
        facts[-1] += f" in {digits.interval(result['bounds'])}"
    if result["states"] is not None:
        facts.append(counted(result["states"], "state"))
    return f"{styled(printable(result['spec']), 'bold')}: {', '.join(facts)}"


def tally(statuses: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {styled_status(status)}" for status, count in Counter(statuses).most_common())


def details(solution: Solution, audit: Audit | None, ascii_only: bool) -> str:
    from mdplang.report.maps import policy_arrows

    rows = [_figure_row("require", figure, solution) for figure in solution.requirements.values()]
    measures = [figure for figure in solution.measures.values() if figure.bounds or figure.undefined]
    rows += [_figure_row("measure", figure, solution) for figure in measures]
    remarks = filter(None, map(verdict.remark, (*solution.requirements.values(), *measures)))
    paragraphs = [
        [*table(rows, indent=0).splitlines(), *remarks],
        [*_why_infeasible(solution), *_about_policy(solution)],
        table(
            [_score_row(f"policy {_short(name)}", each) for name, each in solution.policies.items()], indent=0
        ).splitlines(),
        [*_loop(solution.loop, solution.status == "unbounded")] if solution.loop else [],
        (policy_arrows(solution, ascii_only=ascii_only) or "").splitlines(),
        [f"audit: {line}" for line in audit.lines] if audit else [],
    ]
    return indent("\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines), "  ")


def _figure_row(word: str, figure: Figure, solution: Solution) -> list[str]:
    remarks = ["NOT MET"] if figure.met is False and figure.bounds else []
    if figure.price:
        remarks.append(f"price {digits.number(figure.price, 4)}")
    if figure.best is not None:
        remarks.append(f"at best {verdict.best(figure)}")
    free = solution.unconstrained
    if (
        free
        and figure.bounds
        and (ignored := (free.requirements if figure.relation else free.measures).get(figure.name))
    ):
        remarks.append(f"{verdict.achieved(ignored)} if nothing is required")
    amount = verdict.achieved(figure) if figure.bounds or figure.undefined else ""
    return [word, _short(figure.name), amount, verdict.demand(solution, figure), "; ".join(remarks)]


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def _why_infeasible(solution: Solution) -> Iterator[str]:
    if solution.status != "infeasible":
        return
    figures = solution.requirements.values()
    if solution.conflict:
        yield verdict.headline(solution)
    yield from (verdict.sentence(figure.obstacle) for figure in figures if figure.obstacle)
    yield from (verdict.risk(figure) for figure in figures if figure.risk)
    if advice := verdict.deadlines(solution):
        yield advice
    if changed := verdict.relaxed(solution):
        nearest = (_title(figure) + verdict.nearest(solution, figure) for figure in changed)
        yield f"The nearest thresholds that work: {', '.join(nearest)}"
    for figure in figures:
        if run := figure.failing_run:
            yield f"A run that fails `{_short(figure.name)}`, with probability {verdict.chance(run.probability)}:"
            yield from _moments(run.moments)
            return


def _title(figure: Figure) -> str:
    """A comparison of totals is written out in full, which is all the name that an unnamed one needs."""
    if figure.sides:
        return f"{figure.name}: " * figure.name.isidentifier()
    return f"{_short(figure.name)} "


def _about_policy(solution: Solution) -> Iterator[str]:
    if solution.method:
        yield verdict.headline(solution)
    if solution.note:
        yield verdict.sentence(solution.note)
    if solution.engine_note:
        yield solution.engine_note
    if cost := verdict.cost(solution):
        yield cost
    if drawing := verdict.drawing(solution):
        yield f"{drawing[:-1]}; `--deterministic` does without."
    yield from verdict.long_run(solution)
    if solution.plan_scores:
        odds = verdict.odds(solution)
        yield f"One coin toss picks among {len(odds)} plans ({', '.join(odds)}); `--deterministic` does without it."
        yield "A run keeps to its plan, whose own figures are:"
        yield from table(
            [_score_row(f"plan {number}", plan) for number, plan in enumerate(solution.plan_scores, 1)]
        ).splitlines()
    if solution.gap:
        yield f"The policy may earn up to {digits.number(solution.gap, 4)} less than the best one."
    if solution.abstraction:
        yield _abstraction(solution.abstraction)
    if solution.unexplained:
        yield verdict.unexplained(solution)


def _score_row(title: str, score: Score) -> list[str]:
    figures = (
        f"{_short(name)} {verdict.achieved(figure)}{' (not met)' * (figure.met is False)}"
        for name, figure in (*score.requirements.items(), *score.measures.items())
    )
    value = "may never end" if score.value is None else f"value {digits.value(score.value, score.bounds)}"
    return [title, value, *figures]


def _abstraction(small: Abstracted) -> str:
    blocks = counted(small.blocks, "block")
    if small.exact:
        return f"Solved exactly on {blocks} of states that behave alike."
    if small.lifted is None:
        return f"The small model of {blocks} has no policy to lift."
    if small.lifted.value is None:
        return f"The policy lifted from {blocks} may never end its run."
    broken = [f"`{_short(name)}`" for name, figure in small.lifted.requirements.items() if not figure.met]
    faults = f" and breaks {', '.join(broken)}" if broken else ""
    return f"The policy lifted from {blocks} earns {digits.value(small.lifted.value, small.lifted.bounds)}{faults}."


def _loop(loop: PayingLoop, unbounded: bool) -> Iterator[str]:
    subject = (
        "This loop can go on for ever, and" if unbounded else "Left to itself, the best policy circles a loop that"
    )
    yield f"{subject} pays {digits.number(loop.reward_per_step, 4)} a step:"
    yield from _moments(loop.moments)
    if loop.paid_by:
        yield f"It is paid by {loop.paid_by.file}:{loop.paid_by.line}: {loop.paid_by.line_text.strip()}"


def _moments(moments: Sequence[Moment]) -> list[str]:
    rows = [[str(step), moment.text, moment.action or ""] for step, moment in enumerate(moments)]
    return table(abridged(rows, MOST_MOMENTS)).splitlines()

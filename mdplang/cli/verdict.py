"""A solution in a few lines of text. The report says the rest."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from textwrap import indent
from typing import TYPE_CHECKING

from mdplang.cli.output import counted, printable, show_number, styled, styled_status, table
from mdplang.results import Result

if TYPE_CHECKING:
    from mdplang.answer import Abstracted, Figure, Moment, PayingLoop
    from mdplang.api import Solution
    from mdplang.interop.cross_checks import Audit

MOST_MOMENTS = 6
LONGEST_NAME = 48


def headline(result: Result) -> str:
    facts = [styled_status(result["status"])]
    if result["value"] is not None:
        facts.append(f"value {styled(show_number(result['value']), 'bold')}")
    if result["bounds"] is not None and result["status"] != "unbounded":
        facts[-1] += f" in {show_bounds(result['bounds'])}"
    if result["states"] is not None:
        facts.append(counted(result["states"], "state"))
    return f"{styled(printable(result['spec']), 'bold')}: {', '.join(facts)}"


def tally(statuses: Iterable[str]) -> str:
    return ", ".join(f"{count:,} {styled_status(status)}" for status, count in Counter(statuses).most_common())


def show_bounds(bounds: Sequence[float | None], digits: int = 9) -> str:
    """Rounded outward, so that they still hold."""
    low, high = (
        float(Context(digits, way).create_decimal(repr(float(missing if end is None else end))))
        for end, missing, way in zip(bounds, (-math.inf, math.inf), (ROUND_FLOOR, ROUND_CEILING), strict=True)
    )
    return f"[{show_number(low, digits)}, {show_number(high, digits)}]"


def details(solution: Solution, audit: Audit | None, ascii_only: bool) -> str:
    from mdplang.report.maps import policy_arrows

    rows = [_figure_row("require", figure) for figure in solution.requirements.values()]
    rows += [_figure_row("measure", figure) for figure in solution.measures.values() if figure.estimate is not None]
    paragraphs = [
        table(rows, indent=0).splitlines(),
        [*_why_infeasible(solution), *_about_policy(solution)],
        [*_loop(solution.loop, solution.status == "unbounded")] if solution.loop else [],
        (policy_arrows(solution, ascii_only=ascii_only) or "").splitlines(),
        [f"audit: {line}" for line in audit.lines] if audit else [],
    ]
    return indent("\n\n".join("\n".join(map(printable, lines)) for lines in paragraphs if lines), "  ")


def _figure_row(word: str, figure: Figure) -> list[str]:
    asked: str = figure.relation or ""
    if figure.threshold is not None:
        asked += f" {show_number(figure.threshold, 15)}"
    remarks = ["NOT MET"] if figure.met is False and figure.estimate is not None else []
    if figure.price:
        remarks.append(f"price {show_number(figure.price, 4)}")
    if figure.best is not None:
        remarks.append(f"at best {_amount(figure, figure.best, figure.risk)}")
    if figure.unconstrained is not None and figure.estimate is not None:
        remarks.append(f"{_amount(figure, figure.unconstrained)} if nothing is required")
    amount = "" if figure.estimate is None else _amount(figure, figure.estimate)
    return [word, _short(figure.name), amount, asked, "; ".join(remarks)]


def _amount(figure: Figure, amount: float, risk: float | None = None) -> str:
    """A probability is never rounded up to 1: "certain" and "nearly certain" are different answers."""
    if figure.kind == "probability" and risk and figure.relation != "<=":
        return f"1 - {show_number(risk, 2)}"
    text = show_number(amount, 6)
    uncertain = figure.kind == "probability" and text == "1" and 1 - amount > 1e-12
    return f"1 - {show_number(1 - amount, 2)}" if uncertain else text


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[: LONGEST_NAME - 3]}..."


def _why_infeasible(solution: Solution) -> Iterator[str]:
    if solution.status != "infeasible":
        return
    figures = solution.requirements.values()
    if names := [f"`{_short(name)}`" for name in solution.conflict]:
        *others, last = names
        yield f"No policy meets {', '.join(others)} and {last} together." if others else f"No policy meets {last}."
    for figure in figures:
        if figure.risk:
            yield (
                f"`{_short(figure.name)}` fails with probability {'' if figure.risk_proven else 'about '}"
                f"{show_number(figure.risk, 2)} at best; `with max probability` accepts that."
            )
    if nearest := [
        f"{_short(figure.name)} {figure.relation} {figure.nearest!r}"  # in full, to be pasted in
        for figure in figures
        if figure.nearest is not None and figure.nearest != figure.threshold
    ]:
        yield f"The nearest thresholds that work: {', '.join(nearest)}"
    for figure in figures:
        if run := figure.failing_run:
            yield f"A run that fails `{_short(figure.name)}`, with probability {show_number(run.probability, 2)}:"
            yield from _moments(run.moments)
            return


def _about_policy(solution: Solution) -> Iterator[str]:
    if solution.note:
        yield f"{solution.note[0].upper()}{solution.note[1:].removesuffix('.')}."
    free = solution.unconstrained
    if solution.requirements and free and free.value is not None and solution.value is not None:
        cost = free.value - solution.value
        if cost <= 2 * solution.tolerance * max(1, abs(solution.value)):
            yield "The requirements cost nothing."
        else:
            yield f"The requirements cost {show_number(cost, 4)}: without them the value is {show_number(free.value)}."
    if solution.policy and len(weights := solution.policy.weights) > 1:
        odds = ", ".join(show_number(weight, 3) for weight in weights)
        yield f"One coin toss picks among {len(weights)} plans ({odds}); `--deterministic` does without it."
    if solution.gap:
        yield f"The policy may earn up to {show_number(solution.gap, 4)} less than the best one."
    if solution.abstraction:
        yield _abstraction(solution.abstraction)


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
    return f"The policy lifted from {blocks} earns {show_number(small.lifted.value)}{faults}."


def _loop(loop: PayingLoop, unbounded: bool) -> Iterator[str]:
    subject = (
        "This loop can go on for ever, and" if unbounded else "Left to itself, the best policy circles a loop that"
    )
    yield f"{subject} pays {show_number(loop.reward_per_step, 4)} a step:"
    yield from _moments(loop.moments)
    if loop.paid_by:
        yield f"It is paid by {loop.paid_by.file}:{loop.paid_by.line}: {loop.paid_by.line_text.strip()}"


def _moments(moments: Sequence[Moment]) -> list[str]:
    rows = [[str(step), moment.text, moment.action or ""] for step, moment in enumerate(moments)]
    if len(rows) > MOST_MOMENTS + 1:
        rows[MOST_MOMENTS // 2 : -MOST_MOMENTS // 2] = [["...", "", ""]]
    return table(rows).splitlines()

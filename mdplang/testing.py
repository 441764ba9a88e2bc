"""Decides a spec's `expect` lines on proven bounds, and writes the outcomes as JUnit XML."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from mdplang import digits
from mdplang.diagnostics import Diagnostic, LimitError, SpecError
from mdplang.results import as_spec_error
from mdplang.storage import write_text
from mdplang.workspace.settings import Settings, model_of

if TYPE_CHECKING:
    from mdplang.answer import Figure
    from mdplang.api import Model, Solution
    from mdplang.language.ir import Expectation

Outcome = Literal["passed", "failed", "undecided", "error", "skipped"]
Bounds = tuple[digits.Real, digits.Real]

FEASIBILITY_TOLERANCE = Fraction(1, 10**9)  # of an inequality, relative to its number, as of a requirement
FINEST_TOLERANCE = 1e-10
TIGHTENING = 100
_OPPOSITE = {"!=": "==", "<": ">=", ">": "<="}

_TAGS = {"failed": "failure", "undecided": "failure", "error": "error", "skipped": "skipped"}
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


@dataclass(frozen=True)
class Check:
    name: str  # the `expect` line
    outcome: Outcome
    diagnostics: tuple[Diagnostic, ...] = ()  # why it did not pass
    seconds: float = 0.0


@dataclass(frozen=True)
class Tested:
    spec: Path
    checks: tuple[Check, ...]
    warnings: tuple[Diagnostic, ...] = ()


def check_spec(spec: Path, settings: Settings) -> Tested:
    """Lines with the same params share one solve. A spec that expects nothing must at least have an answer."""
    program = settings.read(spec)
    trials: dict[str, _Trial] = {}
    checks = []
    for expectation in program.expectations or (None,):
        name = f"expect {expectation.text.removeprefix('expect ')}" if expectation else "has an answer"
        params = dict(expectation.params) if expectation else {}
        began = perf_counter()
        try:
            if (key := repr(sorted(params.items()))) not in trials:
                varied = settings.with_params(params)
                trials[key] = _Trial(model_of(varied.read(spec) if params else program, spec), varied)
            outcome, reason = trials[key].judge(expectation)
            reasons = (Diagnostic(reason, expectation.span if expectation else None),) if reason else ()
            check = Check(name, outcome, reasons)
        except Exception as exception:
            check = failure(name, as_spec_error(exception))
        checks.append(replace(check, seconds=perf_counter() - began))
    return Tested(spec, tuple(checks), program.warnings)


def failure(name: str, error: SpecError) -> Check:
    return Check(name, "undecided" if isinstance(error, LimitError) else "error", error.diagnostics)


def decide(bounds: Bounds, relation: str, number: Fraction, slack: Fraction) -> bool | None:
    """Whether every figure within the bounds passes the comparison, or none does. None if some do and some don't."""
    if relation in _OPPOSITE:
        opposite = decide(bounds, _OPPOSITE[relation], number, slack)
        return None if opposite is None else not opposite
    low, high = bounds
    least = float("-inf") if relation == "<=" else number - slack
    most = float("inf") if relation == ">=" else number + slack
    if least <= low and high <= most:
        return True
    return False if high < least or most < low else None


class _Trial:
    """One model, solved no more often and no more finely than its `expect` lines need."""

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model = model
        self._settings = settings
        self._solutions: dict[float, Solution] = {}

    def judge(self, expectation: Expectation | None) -> tuple[Outcome, str | None]:
        if expectation and expectation.figure not in ("infeasible", "unbounded"):
            return self._compare(expectation)
        status = self._solution(self._settings.tolerance).status
        if status in ((expectation.figure,) if expectation else ("optimal", "approximate")):
            return "passed", None
        return "undecided" if status == "unproven" else "failed", f"the status is {status}"

    def _compare(self, expectation: Expectation) -> tuple[Outcome, str | None]:
        assert expectation.relation is not None and expectation.number is not None
        subject = f"{expectation.figure}({expectation.name})" if expectation.name else expectation.figure
        tolerance = self._settings.tolerance
        bounds = self._bounds(expectation, tolerance)
        if bounds is None:
            status = self._solution(tolerance).status
            if (figure := self._figure(expectation, tolerance)) and figure.undefined:
                return "failed", f"{subject} has no value: {figure.undefined}"
            return "undecided" if status == "unproven" else "failed", f"there is no {subject}: the status is {status}"
        if self._is_required(expectation):
            return "passed", None
        slack = self._slack(expectation)
        while (holds := decide(bounds, expectation.relation, expectation.number, slack)) is None:
            tolerance /= TIGHTENING
            finer = self._bounds(expectation, tolerance) if tolerance > FINEST_TOLERANCE / 2 else None
            if finer is None or not finer[1] - finer[0] <= bounds[1] - bounds[0]:
                break
            bounds = finer
        if holds is None and expectation.number == 0 and self._may_cancel(expectation, bounds):
            holds = decide((0, 0), expectation.relation, expectation.number, slack)
        if holds is None:
            return "undecided", f"{subject} is in {digits.interval(bounds, 17)}, too wide to tell; add `within`"
        shown = digits.figure(self._kind(expectation), bounds, digits=10)
        return ("passed", None) if holds else ("failed", f"{subject} is {shown}")

    def _kind(self, expectation: Expectation) -> str:
        from mdplang.problem.definition import kind_of

        if expectation.figure != "best":
            return expectation.figure
        question = next(each for each in self._model.program.questions if each.name == expectation.name)
        return kind_of(question)

    def _slack(self, expectation: Expectation) -> Fraction:
        """Relative to the number, or for a probability to the smaller of the number and its complement."""
        if expectation.within is not None:
            return expectation.within
        kind, number = self._kind(expectation), expectation.number or Fraction(0)
        size = 0 if kind == "states" else min(abs(number), abs(1 - number)) if kind == "probability" else abs(number)
        is_equation = expectation.relation in ("==", "!=")
        return size * (Fraction(self._settings.tolerance) if is_equation else FEASIBILITY_TOLERANCE)

    def _may_cancel(self, expectation: Expectation, bounds: Bounds) -> bool:
        """Whether bounds around 0 mean 0. Rewards and costs have two signs, and the bounds must be proven tight."""
        if expectation.within is not None:
            return False
        if expectation.figure == "best":
            return self._kind(expectation) != "probability" and bounds[1] - bounds[0] <= FINEST_TOLERANCE
        if figure := self._figure(expectation, self._settings.tolerance):
            return figure.cancels
        return self._solution(self._settings.tolerance).status == "optimal"

    def _figure(self, expectation: Expectation, tolerance: float) -> Figure | None:
        solution = self._solution(tolerance)
        return {**solution.measures, **solution.requirements}.get(expectation.name or "")

    def _is_required(self, expectation: Expectation) -> bool:
        """Whether the line asks no more than a requirement that was proven to be met."""
        if expectation.figure not in ("probability", "total", "average") or (asked := expectation.number) is None:
            return False
        figures = self._solution(self._settings.tolerance).requirements
        return any(
            asked <= each.threshold if each.relation == ">=" else asked >= each.threshold
            for each in self._model.program.requirements
            if (each.name, each.relation) == (expectation.name, expectation.relation)
            and each.threshold is not None
            and figures[each.name].met
        )

    def _bounds(self, expectation: Expectation, tolerance: float) -> Bounds | None:
        name = expectation.name or ""
        if expectation.figure == "states":
            return None if (count := self._model.state_count(self._settings.engine)) is None else (count, count)
        if expectation.figure == "best":
            return self._model.best(name, tolerance, engine=self._settings.engine).bounds
        solution = self._solution(tolerance)
        if not (figure := self._figure(expectation, tolerance)):
            return None if solution.value is None else solution.bounds
        if figure.bounds and figure.kind == "probability":
            return digits.probability_bounds(figure.bounds, figure.complement_bounds)
        return figure.bounds

    def _solution(self, tolerance: float) -> Solution:
        if tolerance not in self._solutions:
            self._solutions[tolerance] = replace(self._settings, tolerance=tolerance).solve(self._model)
        return self._solutions[tolerance]


def write_junit(results: Sequence[Tested], path: Path) -> None:
    cases = [(tested.spec.as_posix(), check) for tested in results for check in tested.checks]
    tags = Counter(_TAGS.get(check.outcome) for _, check in cases)
    totals = {
        "name": "mdplang",
        "tests": str(len(cases)),
        "failures": str(tags["failure"]),
        "errors": str(tags["error"]),
        "skipped": str(tags["skipped"]),
        "time": f"{sum(check.seconds for _, check in cases):.3f}",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals)
    for spec, check in cases:
        case = SubElement(suite, "testcase", classname=spec, name=check.name, file=spec, time=f"{check.seconds:.3f}")
        if check.outcome in _TAGS:
            message = check.diagnostics[0].message if check.diagnostics else check.name
            SubElement(case, _TAGS[check.outcome], message=message).text = "\n\n".join(map(str, check.diagnostics))
    indent(root)
    text = _NOT_XML.sub("?", tostring(root, encoding="unicode"))
    write_text(path, f'<?xml version="1.0" encoding="utf-8"?>\n{text}\n')

"""A spec's result as strict JSON, in one form whether or not the spec could be solved."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import asdict
from fractions import Fraction
from typing import TYPE_CHECKING, Any

from mdplang.diagnostics import Diagnostic, LimitError, SpecError, fault
from mdplang.storage import RESULT_FORMAT_VERSION

if TYPE_CHECKING:
    from mdplang.answer import Abstracted, Answer, Figure, PayingLoop, Score
    from mdplang.solved import BaseSolution

Result = dict[str, Any]  # as in result.json

DEBUG_VARIABLE = "MDPLANG_DEBUG"

_WHEN_KNOWN = (
    "best_bounds",
    "best_complement_bounds",
    "unconstrained",
    "nearest",
    "risk",
    "undefined",
    "obstacle",
    "spread",
)


def as_spec_error(exception: Exception) -> SpecError:
    """Whatever went wrong, worded for a user, so that one spec's trouble never stops the others."""
    match exception:
        case SpecError():
            return exception
        case MemoryError():
            return LimitError(Diagnostic("there is not enough memory", hint="make the model smaller"))
        case OSError():
            return fault(f"{exception.filename or 'input or output failed'}: {exception.strerror or exception}")
    if os.environ.get(DEBUG_VARIABLE):
        raise exception
    hint = f"this is a fault in mdplang; please report it, with the traceback that {DEBUG_VARIABLE}=1 prints"
    return fault(f"internal error: {type(exception).__name__}: {exception}", hint=hint)


def status_of(error: SpecError) -> str:
    return "limit" if isinstance(error, LimitError) else "error"


def failure_json(spec: str | None, error: SpecError) -> Result:
    return {
        "format_version": RESULT_FORMAT_VERSION,
        "spec": spec,
        "status": status_of(error),
        "states": None,
        "value": None,
        "bounds": None,
        "requirements": {},
        "measures": {},
        "policies": {},
        "abstraction": None,
        "seconds": {},
        "warnings": [found.to_json() for found in error.diagnostics if found.severity == "warning"],
        "errors": [found.to_json() for found in error.diagnostics if found.severity == "error"],
    }


def result_json(answer: BaseSolution) -> Result:
    return strict(
        {
            "format_version": RESULT_FORMAT_VERSION,
            "spec": answer.model.spec,
            "status": str(answer.status),
            "states": answer.state_count,
            "engine": answer.engine,
            **({"method": answer.method, "sequence": answer.sequence} if answer.method else {}),
            **({"criterion": criterion} if (criterion := answer.model.program.criterion) else {}),
            **_figures(answer, priced=True),
            "policy_bounds": answer.policy_bounds,
            "tolerance": answer.tolerance,
            "gap": answer.gap,
            "note": answer.note,
            "plans": answer.policy and answer.policy.weights.tolist(),
            "plan_figures": list(map(_figures, answer.plan_scores)),
            **({"alternation": answer.alternation} if answer.alternation else {}),
            "policies": {name: _figures(each) for name, each in answer.policies.items()},
            "product_states": answer.product_states,
            "explained": answer.explained,
            "unexplained": answer.unexplained,
            "unconstrained": answer.unconstrained and _figures(answer.unconstrained),
            "conflict": answer.conflict,
            "loop": answer.loop and _loop(answer.loop),
            "abstraction": answer.abstraction and _abstraction(answer.abstraction),
            "seconds": {stage: round(seconds, 4) for stage, seconds in answer.seconds.items()},
            "warnings": [warning.to_json() for warning in answer.warnings],
            "errors": [],
        }
    )


def _figures(card: Answer | Score, priced: bool = False) -> Result:
    return {
        "value": card.value,
        "bounds": card.bounds,
        "requirements": {name: _figure(figure, priced) for name, figure in card.requirements.items()},
        "measures": {name: _figure(figure, False) for name, figure in card.measures.items()},
    }


def _figure(figure: Figure, priced: bool) -> Result:
    entry: dict[str, Any] = {figure.kind: figure.estimate, "bounds": figure.bounds}
    if figure.kind == "probability":
        entry["complement_bounds"] = figure.complement_bounds
    if figure.relation:
        entry |= {"relation": figure.relation, "threshold": figure.threshold, "met": figure.met}
    if priced:
        entry |= {"best": figure.best, "price": figure.price, "curve": list(map(asdict, figure.curve))}
    entry |= {key: figure[key] for key in _WHEN_KNOWN if figure[key] is not None}
    if figure.cancels:
        entry["cancels"] = True
    if figure.sides:
        entry["sides"] = [{"text": side.text, **_figure(side, False)} for side in figure.sides]
    if figure.risk is not None:
        entry["risk_proven"] = figure.risk_proven
    if figure.out_of_reach:
        entry["out_of_reach"] = True
    if figure.visits or figure.rare:
        entry |= {"visits": list(map(asdict, figure.visits)), "rare": figure.rare}
    if figure.frequencies:
        entry["frequencies"] = list(map(asdict, figure.frequencies))
    if figure.deadlines:
        entry["deadlines"] = list(map(asdict, figure.deadlines))
    if figure.failing_run:
        entry["failing_run"] = asdict(figure.failing_run)
    return entry


def _loop(loop: PayingLoop) -> Result:
    paid_by = loop.paid_by and {"file": loop.paid_by.file, "line": loop.paid_by.line, "text": loop.paid_by.line_text}
    return {"moments": list(map(asdict, loop.moments)), "reward_per_step": loop.reward_per_step, "paid_by": paid_by}


def _abstraction(abstraction: Abstracted) -> Result:
    return {
        "method": abstraction.method,
        "blocks": abstraction.blocks,
        "exact": abstraction.exact,
        "lifted_value": abstraction.lifted_value,
        "lifted": abstraction.lifted and _figures(abstraction.lifted),
        "lifted_unconstrained": abstraction.lifted_unconstrained and _figures(abstraction.lifted_unconstrained),
        "loss": abstraction.loss,
        "loss_bound": abstraction.loss_bound,
    }


def strict(value: Any) -> Any:
    """A copy that JSON can hold. A number that is not finite is null."""
    if isinstance(value, Mapping):
        return {key: strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(strict, value))
    if isinstance(value, Fraction):
        return int(value) if value.denominator == 1 else float(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value

"""An answer as strict JSON: what is infinite or unknown is null."""

import math
from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from mdplang.answer import Abstracted, Answer, Figure, PayingLoop, Score
from mdplang.storage import RESULT_FORMAT_VERSION

_WHEN_KNOWN = ("best_bounds", "unconstrained", "nearest", "risk")


def result_json(answer: Answer, spec: str | None, states: int) -> dict[str, Any]:
    policy = answer.policy
    return _strict(
        {
            "format_version": RESULT_FORMAT_VERSION,
            "spec": spec,
            "status": str(answer.status),
            "states": states,
            **_figures(answer),
            "tolerance": answer.tolerance,
            "gap": answer.gap,
            "note": answer.note,
            "plans": policy.weights.tolist() if policy else None,
            "product_states": answer.product_states,
            "explained": answer.explained,
            "unconstrained": answer.unconstrained and _figures(answer.unconstrained),
            "conflict": answer.conflict,
            "loop": answer.loop and _loop(answer.loop),
            "abstraction": answer.abstraction and _abstraction(answer.abstraction),
            "seconds": {stage: round(seconds, 4) for stage, seconds in answer.seconds.items()},
            "warnings": [warning.to_json() for warning in answer.warnings],
            "errors": [],
        }
    )


def _figures(card: Answer | Score) -> dict[str, Any]:
    return {
        "value": card.value,
        "bounds": card.bounds,
        "requirements": {name: _figure(figure, isinstance(card, Answer)) for name, figure in card.requirements.items()},
        "measures": {name: _figure(figure, False) for name, figure in card.measures.items()},
    }


def _figure(figure: Figure, priced: bool) -> dict[str, Any]:
    entry: dict[str, Any] = {figure.kind: figure.estimate, "bounds": figure.bounds}
    if figure.relation:
        entry |= {"relation": figure.relation, "threshold": figure.threshold, "met": figure.met}
    if priced:
        entry |= {"best": figure.best, "price": figure.price, "curve": list(map(asdict, figure.curve))}
    entry |= {key: figure[key] for key in _WHEN_KNOWN if figure[key] is not None}
    if figure.risk is not None:
        entry["risk_proven"] = figure.risk_proven
    if figure.failing_run:
        entry["failing_run"] = asdict(figure.failing_run)
    return entry


def _loop(loop: PayingLoop) -> dict[str, Any]:
    paid_by = loop.paid_by and {"file": loop.paid_by.file, "line": loop.paid_by.line, "text": loop.paid_by.line_text}
    return {"moments": list(map(asdict, loop.moments)), "reward_per_step": loop.reward_per_step, "paid_by": paid_by}


def _abstraction(abstraction: Abstracted) -> dict[str, Any]:
    return {
        "method": abstraction.method,
        "blocks": abstraction.blocks,
        "exact": abstraction.exact,
        "lifted_value": abstraction.lifted_value,
        "lifted": abstraction.lifted and _figures(abstraction.lifted),
        "loss": abstraction.loss,
        "loss_bound": abstraction.loss_bound,
    }


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _strict(entry) for key, entry in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strict, value))
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value

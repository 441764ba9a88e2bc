"""Whether guards can hold together, whatever the constants are. It errs only by saying that they can.

Each comparison bounds one linear form of the names, and a tableau looks for a branch whose bounds all agree.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.model import Model

_MOST_STEPS = 4_000
_OPPOSITE = {"<": ">=", "<=": ">", ">": "<=", ">=": "<", "=": "!=", "!=": "="}
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "=": "=", "!=": "!="}

Linear = dict[p.Expr | None, Fraction]  # the weight of each term, and the constant under None


class Range(NamedTuple):
    """Of one form, which goes by a number. A truth value is 0 or 1."""

    form: int
    low: float
    high: float


class Junction(NamedTuple):
    is_all: bool
    parts: tuple[Range | Junction, ...]


Condition = Range | Junction


class Tableau:
    def __init__(self, model: Model) -> None:
        self._scope = model.scope
        self._forms: dict[object, int] = {}
        self._steps = 0
        limits = [
            self.condition(p.apply(relation, each.name, end))
            for each in model.variables
            for relation, end in zip((">=", "<="), each.range or (), strict=False)
        ]
        self._known: dict[int, tuple[float, float]] = {}
        for limit in limits:
            if isinstance(limit, Range):
                _narrow(self._known, limit)

    def condition(self, expr: p.Expr) -> Condition:
        return self._normal(self._scope.expand(expr), True)

    def can_hold(self, *conditions: Condition) -> bool:
        self._steps = _MOST_STEPS
        return self._search(conditions, {})

    def _search(self, conditions: Iterable[Condition], ranges: dict[int, tuple[float, float]]) -> bool:
        pending, choices = list(conditions), list[Junction]()
        while pending:
            self._steps -= 1
            condition = pending.pop()
            if isinstance(condition, Junction):
                pending += condition.parts if condition.is_all else ()
                choices += () if condition.is_all else [condition]
                continue
            ranges.setdefault(condition.form, self._known.get(condition.form, (-math.inf, math.inf)))
            if not _narrow(ranges, condition):
                return False
        if not choices or self._steps < 0:
            return True
        first, *others = sorted(choices, key=lambda each: len(each.parts))
        self._steps -= 20  # which also bounds the depth
        return any(self._search([part, *others], dict(ranges)) for part in first.parts)

    def _normal(self, expr: p.Expr, holds: bool) -> Condition:
        """With its negations pushed inwards."""
        match expr:
            case p.Value(value):
                return Junction(value == holds, ())
            case p.Apply("!", (operand,)):
                return self._normal(operand, not holds)
            case p.Apply("&" | "|" as word, operands):
                return Junction((word == "&") == holds, tuple([self._normal(each, holds) for each in operands]))
            case p.Apply("=>", (left, right)):
                return Junction(not holds, (self._normal(left, not holds), self._normal(right, holds)))
            case p.Apply("=" | "!=" as word, (operand, p.Value(value, "bool"))):
                return self._normal(operand, (value == (word == "=")) == holds)
            case p.Apply(word, (left, right)) if word in _OPPOSITE:
                word = word if holds else _OPPOSITE[word]
                if self._scope.type_of(left) == self._scope.type_of(right) == "int":
                    return self._compared(_linear(p.apply("+", left, p.apply("neg", right))), word)
                holds = word in ("=", "<", "<=")  # so that a comparison and its opposite share a form
                expr = p.apply(word if holds else _OPPOSITE[word], left, right)
        return Range(self._forms.setdefault(expr, len(self._forms)), holds, holds)

    def _compared(self, difference: Linear, relation: str) -> Condition:
        """With 0. Its terms are whole."""
        limit = -int(difference.pop(None, 0))
        terms = {term: weight for term, weight in difference.items() if weight}
        if terms and terms[min(terms, key=repr)] < 0:
            terms, limit, relation = {term: -weight for term, weight in terms.items()}, -limit, _MIRRORED[relation]
        form = self._forms.setdefault(frozenset(terms.items()), len(self._forms))
        below, above = (
            Range(form, -math.inf, limit - (relation != "<=")),
            Range(form, limit + (relation != ">="), math.inf),
        )
        if relation in ("=", "!="):
            return Range(form, limit, limit) if relation == "=" else Junction(False, (below, above))
        return below if relation in ("<", "<=") else above


def _narrow(ranges: dict[int, tuple[float, float]], by: Range) -> bool:
    low, high = ranges.get(by.form, (-math.inf, math.inf))
    low, high = ranges[by.form] = max(low, by.low), min(high, by.high)
    return low <= high


def _linear(expr: p.Expr) -> Linear:
    match expr:
        case p.Value(value):
            return {None: Fraction(value)}
        case p.Apply("neg", (operand,)):
            return {term: -weight for term, weight in _linear(operand).items()}
        case p.Apply("+", operands):
            total: Linear = defaultdict(Fraction)
            for term, weight in (pair for each in operands for pair in _linear(each).items()):
                total[term] += weight
            return total
    return {expr: Fraction(1)}

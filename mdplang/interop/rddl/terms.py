"""Ground expressions in the operators of a spec, simplified as they are made."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

from mdplang.language.numbers import COMPARISONS, EXACT
from mdplang.language.ranges import UNBOUNDED, Range, hull, result_range

_DRAWS = ("chance", "binomial", "draw")
_PARTIAL = ("/", "//", "%", "**", "log", "sqrt")


@dataclass(frozen=True)
class Ground:
    """A leaf is a `constant`, a `member` of an enumeration or a `name`. A `draw` has values, then their weights."""

    operator: str
    operands: tuple[Ground, ...] = ()
    leaf: Any = None
    is_truth: bool = False

    @property
    def is_known(self) -> bool:
        return self.operator in ("constant", "member")

    @cached_property
    def is_random(self) -> bool:
        return self.operator in _DRAWS or any(operand.is_random for operand in self.operands)

    @cached_property
    def names(self) -> frozenset[str]:
        own = frozenset([self.leaf] if self.operator == "name" else [])
        return own.union(*(operand.names for operand in self.operands))

    @cached_property
    def bounds(self) -> Range:
        if self.operator == "constant":
            return self.leaf, self.leaf
        if self.is_truth:
            return 0, 1
        ranges = [operand.bounds for operand in self.operands]
        if self.operator == "if":
            return hull(ranges[1:])
        return result_range(self.operator, ranges) if self.operator in ("+", "*", "abs", "min", "max") else UNBOUNDED

    @cached_property
    def has_value(self) -> Ground:
        """When a spec can evaluate it. Where it cannot, pyRDDLGym goes on with an infinity or a NaN."""
        if self.is_plain:
            return TRUE
        needs = [operand.has_value for operand in self.operands]
        match self.operator, self.operands:
            case "if", [condition, _, _]:
                needs[1:] = [apply("if", condition, *needs[1:])]
            case "and" | "or", operands:  # each is skipped once an earlier one has decided
                rest = TRUE
                for operand in reversed(operands):
                    decides = operand if self.operator == "or" else apply("not", operand)
                    rest = apply("and", operand.has_value, apply("or", decides, rest))
                return rest
            case "/" | "//" | "%", [_, divisor]:
                needs.append(apply("!=", divisor, ZERO))
            case "log" | "sqrt", [number]:
                needs.append(apply(">" if self.operator == "log" else ">=", number, ZERO))
            case "**", [base, exponent]:
                is_real = apply("or", apply(">=", base, ZERO), apply("==", apply("%", exponent, ONE), ZERO))
                needs += [is_real, apply("or", apply("!=", base, ZERO), apply(">=", exponent, ZERO))]
        return apply("and", *needs)

    @cached_property
    def is_plain(self) -> bool:
        """Whether it has no draw, and no operator that can lack a value."""
        return self.operator not in (*_DRAWS, *_PARTIAL) and all(operand.is_plain for operand in self.operands)


def constant(value: bool | int | float | Fraction) -> Ground:
    """A float is read as its decimal text."""
    return Ground(
        "constant", leaf=value if isinstance(value, bool) else Fraction(str(value)), is_truth=isinstance(value, bool)
    )


TRUE, FALSE, ZERO, ONE = constant(True), constant(False), constant(0), constant(1)


def as_number(term: Ground) -> Ground:
    return apply("if", term, ONE, ZERO) if term.is_truth else term


def substitute(term: Ground, values: Mapping[str, Ground]) -> Ground:
    if term.names.isdisjoint(values):
        return term
    if term.operator == "name":
        return values[term.leaf]
    return apply(term.operator, *(substitute(operand, values) for operand in term.operands))


def first_that_holds(cases: Iterable[tuple[Ground, Ground]], otherwise: Ground) -> Ground:
    for condition, value in reversed(list(cases)):
        otherwise = apply("if", condition, value, otherwise)
    return otherwise


def apply(operator: str, *operands: Ground) -> Ground:
    match operator:
        case "and" | "or":
            return _connect(operator, operands)
        case "not":
            return _negate(*operands)
        case "+" | "*":
            return _accumulate(operator, operands)
        case "if":
            return _choose(*operands)
        case "draw":
            return _draw(operands[: len(operands) // 2], operands[len(operands) // 2 :])
    if operator in COMPARISONS:
        return _compare(operator, *operands)
    numbers = tuple(map(as_number, operands))
    if operator == "chance" and numbers[0] in (ZERO, ONE):
        return constant(numbers[0] == ONE)
    if (operator in ("min", "max") and len(numbers) == 1) or (operator == "/" and numbers[1] == ONE):
        return numbers[0]
    divides_by_zero = operator in ("/", "//", "%") and numbers[1] == ZERO
    if operator in EXACT and all(number.is_known for number in numbers) and not divides_by_zero:
        return constant(EXACT[operator](*(number.leaf for number in numbers)))
    return Ground(operator, numbers, is_truth=operator == "chance")


def _flattened(operator: str, operands: Iterable[Ground]) -> list[Ground]:
    return [part for each in operands for part in (each.operands if each.operator == operator else [each])]


def _connect(operator: str, operands: Iterable[Ground]) -> Ground:
    neutral, decisive = (TRUE, FALSE) if operator == "and" else (FALSE, TRUE)
    parts = [part for part in _flattened(operator, operands) if part != neutral]
    if decisive in parts:
        return decisive
    if not any(part.is_random for part in parts):  # two draws that look alike are still two draws
        parts = list(dict.fromkeys(parts))
    parts.sort(key=lambda part: not part.is_plain)  # so that `1 / n > 2 ^ n > 0` never divides by zero
    return Ground(operator, tuple(parts), is_truth=True) if len(parts) > 1 else parts[0] if parts else neutral


def _negate(term: Ground) -> Ground:
    if term in (TRUE, FALSE):
        return constant(not term.leaf)
    return term.operands[0] if term.operator == "not" else Ground("not", (term,), is_truth=True)


def _accumulate(operator: str, operands: Iterable[Ground]) -> Ground:
    """The constants become one, which comes first."""
    flat = _flattened(operator, operands)
    known = [Fraction(part.leaf) for part in flat if part.operator == "constant"]
    total, neutral = (constant(sum(known)), ZERO) if operator == "+" else (constant(math.prod(known)), ONE)
    parts = [part for part in flat if part.operator != "constant"]
    if not parts or (operator == "*" and total == ZERO):
        return total
    parts = parts if total == neutral else [total, *parts]
    return Ground(operator, tuple(parts)) if len(parts) > 1 else parts[0]


def _choose(condition: Ground, then: Ground, otherwise: Ground) -> Ground:
    if then.is_truth != otherwise.is_truth:
        then, otherwise = as_number(then), as_number(otherwise)
    if condition in (TRUE, FALSE) or then == otherwise:
        return otherwise if condition == FALSE else then
    if {then, otherwise} == {TRUE, FALSE}:
        return condition if then == TRUE else _negate(condition)
    return Ground("if", (condition, then, otherwise), is_truth=then.is_truth)


def _compare(operator: str, left: Ground, right: Ground) -> Ground:
    holds = COMPARISONS[operator]
    if left.is_known and right.is_known:
        return constant(holds(left.leaf, right.leaf))
    if left.is_truth and right.is_known:
        return _choose(left, constant(holds(1, right.leaf)), constant(holds(0, right.leaf)))
    least, most = result_range("-", [left.bounds, right.bounds])
    verdicts = {holds(difference, 0) for difference in (least, most, min(max(0, least), most))}
    if len(verdicts) == 1:
        return constant(verdicts.pop())
    if not (left.is_truth and right.is_truth and operator in ("==", "!=")):
        left, right = as_number(left), as_number(right)
    return Ground(operator, (left, right), is_truth=True)


def _draw(values: Iterable[Ground], weights: Iterable[Ground]) -> Ground:
    outcomes = [pair for pair in zip(values, map(as_number, weights), strict=True) if pair[1] != ZERO]
    if len(outcomes) == 1 and outcomes[0][1] == ONE:
        return outcomes[0][0]
    kept = [value for value, _ in outcomes] + [weight for _, weight in outcomes]
    return Ground("draw", tuple(kept or [*values, *weights]))

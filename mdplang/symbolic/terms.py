"""Numbers that depend on the state, with the exact arithmetic of the step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from mdplang.diagrams import PRIME, Diagram, Manager, Semiring
from mdplang.language import numbers
from mdplang.language.numbers import Number, UndefinedError
from mdplang.language.ranges import result_range
from mdplang.limits import Limit
from mdplang.symbolic.encoding import UnsupportedError

CASES = Limit("diagram_cases", 2_000_000, "combinations of values")

_LARGEST_PLAIN = 2**51
_ORDERINGS = {"<": (False, False), ">": (True, False), ">=": (False, True), "<=": (True, True)}  # swapped, negated
_PLAIN: dict[str, Callable[[Diagram, Diagram], Diagram]] = {
    "+": Diagram.__add__, "-": Diagram.__sub__, "*": Diagram.__mul__, "min": Diagram.minimum, "max": Diagram.maximum,
}  # fmt: skip

Exact = tuple[Number, float]  # with how far the rounding of an irrational function may have moved it


class Term(NamedTuple):
    diagram: Diagram
    bounds: tuple[int, int] | None = (0, 1)  # None if its leaves are not whole values, but positions in `Terms.known`


class Terms:
    def __init__(self, manager: Manager) -> None:
        self.manager = manager
        self.known: list[Exact] = []
        self._positions: dict[Exact, int] = {}
        self._by_residue: dict[int, Number] = {0: 0, 1: 1}
        self._results: dict[tuple[object, ...], tuple[Term, Diagram]] = {}

    def constant(self, number: Number, error: float = 0.0) -> Term:
        if _is_plain((number, error)):
            return Term(self.manager.diagram(float(number)), (int(number), int(number)))
        return Term(self.manager.diagram(self._position((number, error))), None)

    def by_case(self, cases: Diagram, values: Sequence[Exact]) -> Term:
        """`cases` has a position among the values in each leaf."""
        is_plain = all(map(_is_plain, values))
        leaves = np.array([each[0] if is_plain else self._position(each) for each in values], float)
        bounds = (int(leaves.min()), int(leaves.max())) if is_plain else None
        return Term(cases.mapped(lambda places: leaves[places.astype(np.int64)]), bounds)

    def cases(self, terms: Sequence[Term]) -> tuple[Diagram, list[tuple[Exact, ...]]]:
        """The values that occur together, and the position among those in each leaf."""
        cases, found = self.manager.zero, list[tuple[Exact, ...]]([()])
        for term in terms:
            own, leaves = term.diagram.numbered()
            values = [self._exact(term, leaf) for leaf in leaves.tolist()]
            cases, pairs = (cases * len(values) + own).numbered() if found[1:] else (own, np.arange(len(values)))
            CASES.verify(len(pairs), "an expression", advice="narrow the ranges of its variables")
            found = [(*found[pair // len(values)], values[pair % len(values)]) for pair in pairs.astype(int).tolist()]
        return cases, found

    def each(self, function: Callable[..., Exact], *terms: Term) -> tuple[Term, Diagram]:
        """With the set in which the function has no value."""
        cases, operands = self.cases(terms)
        results: list[Exact | None] = []
        for each in operands:
            try:
                results.append(function(*each))
            except UndefinedError:
                results.append(None)
        undefined = self.by_case(cases, [(each is None, 0.0) for each in results]).diagram
        return self.by_case(cases, [each or (0, 0.0) for each in results]), undefined

    def choose(self, condition: Diagram, then: Term, otherwise: Term) -> Term:
        if then == otherwise or condition.constant is not None:
            return then if condition else otherwise
        if then.bounds and otherwise.bounds:
            bounds = min(then.bounds[0], otherwise.bounds[0]), max(then.bounds[1], otherwise.bounds[1])
            return Term(condition.choose(then.diagram, otherwise.diagram), bounds)
        return Term(condition.choose(self._positioned(then), self._positioned(otherwise)), None)

    def apply(self, operator: str, *terms: Term, is_whole: bool = False, rounds: bool = False) -> tuple[Term, Diagram]:
        """As `each`. A result that `is_whole` must fit in 64 bits. A power that `rounds` is never exact."""
        if (key := (operator, terms, is_whole, rounds)) not in self._results:
            plain = self._plainly(operator, *terms) if len(terms) == 2 else None
            self._results[key] = (
                (plain, self.manager.zero)
                if plain
                else self.each(lambda *operands: _calculate(operator, operands, is_whole, rounds), *terms)
            )
        return self._results[key]

    def weights(self, term: Term, semiring: Semiring) -> Diagram:
        """As probabilities or payments: rounded, as elements of the field, or as whether they are not 0."""
        convert = self._in_field if semiring == Semiring.FIELD else _CONVERSIONS[semiring]
        if (key := (term, semiring)) not in self._results:
            found = term.diagram.mapped(
                lambda leaves: np.array([convert(amount(self._exact(term, each))) for each in leaves.tolist()], float)
            )
            self._results[key] = term, found
        return self._results[key][1]

    def forget(self) -> None:
        """The results so far, so that their nodes can be freed."""
        self._results.clear()

    def _in_field(self, number: Number) -> float:
        """Equal elements are taken for equal numbers, so two of the spec's own must not share one."""
        residue = number.denominator % PRIME and number.numerator * pow(number.denominator, -1, PRIME) % PRIME
        if self._by_residue.setdefault(residue, number) != number:
            raise UnsupportedError.of(f"two numbers that are equal modulo {PRIME:,}", None)
        return residue

    def _plainly(self, operator: str, left: Term, right: Term) -> Term | None:
        """On the leaves themselves, where floats are exact."""
        if not left.bounds or not right.bounds:
            return None
        a, b = left.diagram, right.diagram
        if operator in _ORDERINGS:
            swapped, negated = _ORDERINGS[operator]
            less = b < a if swapped else a < b
            return Term(~less if negated else less)
        if operator in ("==", "!="):
            return Term(a.equals(b) if operator == "==" else ~a.equals(b))
        low, high = result_range(operator, [left.bounds, right.bounds])
        return (
            Term(_PLAIN[operator](a, b), (low, high))
            if operator in _PLAIN and max(-low, high) < _LARGEST_PLAIN
            else None
        )

    def _exact(self, term: Term, leaf: float) -> Exact:
        return (int(leaf), 0.0) if term.bounds else self.known[int(leaf)]

    def _position(self, value: Exact) -> int:
        if (position := self._positions.setdefault(value, len(self.known))) == len(self.known):
            self.known.append(value)
        return position

    def _positioned(self, term: Term) -> Diagram:
        if not term.bounds:
            return term.diagram
        return term.diagram.mapped(lambda leaves: np.array([self._position((int(each), 0.0)) for each in leaves]))


def amount(value: Exact) -> Number:
    """A probability or a payment counts as 0 if it is lost in its own error."""
    number, error = value
    return 0 if error and numbers.is_rounding(abs(numbers.nearest_float(number)), error) else number


_CONVERSIONS: dict[Semiring, Callable[[Number], float]] = {
    Semiring.REALS: numbers.nearest_float, Semiring.BOOLEANS: bool, Semiring.MAXIMUM: bool,
}  # fmt: skip


def _is_plain(value: Exact) -> bool:
    return not value[1] and value[0].denominator == 1 and abs(value[0]) < _LARGEST_PLAIN


def _calculate(operator: str, operands: Sequence[Exact], is_whole: bool, rounds: bool) -> Exact:
    values, errors = [each[0] for each in operands], [each[1] for each in operands]
    if is_whole and operator == "**" and (values[1] < 0 or (abs(values[0]) > 1 and values[1] > 64)):
        raise UndefinedError
    if not is_whole:
        values = [Fraction(each) for each in values]
    result, error = numbers.calculate(operator, values, errors, None, rounds or operator == "sqrt")
    if is_whole and not -(2**63) <= result < 2**63:
        raise UndefinedError
    return result, error

"""Which requirement or measure of one spec is which of another, though names and variables may have changed."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from fractions import Fraction
from operator import itemgetter
from typing import NamedTuple

from mdplang import digits
from mdplang.language import ir
from mdplang.logic import atoms_of
from mdplang.problem import Question


class Match(NamedTuple):
    old: Question | None
    new: Question | None

    @property
    def same_shape(self) -> bool:
        """The same operators and deadlines, whatever the atoms."""
        return bool(self.old and self.new and _shape(self.old.subject) == _shape(self.new.subject))

    @property
    def atoms(self) -> list[tuple[ir.Atom, ir.Atom]]:
        if not (self.old and self.new and (self.same_shape or _form(self.old) == _form(self.new))):
            return []
        return list(zip(_atoms(self.old.subject), _atoms(self.new.subject), strict=True))


Test = Callable[[Sequence[Match]], bool]


def match_by_name(olds: Sequence[Question], news: Sequence[Question]) -> list[Match]:
    """By name, and what is left by form, in order."""
    partners: dict[int, int] = {}
    keys: list[Callable[[Question], Hashable]] = [_name, _form, _subject_shape]
    for key in keys:
        for number, old in enumerate(olds):
            free = (other for other, new in enumerate(news) if other not in partners.values() and key(new) == key(old))
            if number not in partners and (found := next(free, None)) is not None:
                partners[number] = found
    matched = [Match(old, news[partners[number]] if number in partners else None) for number, old in enumerate(olds)]
    return matched + [Match(None, new) for number, new in enumerate(news) if number not in partners.values()]


def match_by_meaning(matches: Sequence[Match], agree: Test) -> list[Match] | None:
    """Other partners among questions of one form, such that all atoms `agree`, if there are any."""
    olds, news = [match.old for match in matches if match.old], [match.new for match in matches if match.new]
    if len({_form(old) for old in olds}) == len(olds) and len({_form(new) for new in news}) == len(news):
        return None
    found: list[Match] = []
    for old in olds:
        candidates = (Match(old, new) for new in news if _form(new) == _form(old))
        match = next((candidate for candidate in candidates if agree([*found, candidate])), Match(old, None))
        found.append(match)
        news = [new for new in news if new is not match.new]
    found += [Match(None, new) for new in news]
    # A question that found no partner of the same meaning did change.
    return found if _count_pairs(found) >= _count_pairs(matches) else None


def requirement_changes(matches: Sequence[Match], news: Sequence[ir.Requirement]) -> Iterator[str]:
    ranked = []
    for old, new in matches:
        if isinstance(old, ir.Requirement) and isinstance(new, ir.Requirement):
            if _form(old) != _form(new):
                alike = _written(old) == _written(new)  # a param has changed
                yield f"the requirement `{_written(old, alike)}` became `{_written(new, alike)}`"
            elif old.threshold is None:
                ranked.append(next(place for place, each in enumerate(news) if each is new))
        elif isinstance(only := old or new, ir.Requirement):
            yield f"the requirement `{_written(only)}` was {'removed' if old else 'added'}"
    if ranked != sorted(ranked):
        yield "the `max` and `min` requirements come in another order, which gives them other priorities"


def _count_pairs(matches: Sequence[Match]) -> int:
    return sum(bool(old and new and _form(old) == _form(new)) for old, new in matches)


def _written(requirement: ir.Requirement, in_numbers: bool = False) -> str:
    if requirement.threshold is None:
        return f"{requirement.text} with {requirement.relation}" + " probability" * (
            not isinstance(requirement.subject, ir.Total)
        )
    kind = "total" if isinstance(requirement.subject, ir.Total) else "probability"
    bound = f"{requirement.relation} {digits.threshold(kind, requirement.threshold)}"
    if isinstance(requirement.subject, ir.Total):
        sides = (str(form) if in_numbers else text for text, form in requirement.subject.sides)
        figure = requirement.subject.arithmetic if in_numbers else requirement.text
        return f" {requirement.relation} ".join(sides) or f"{figure} {bound}"
    return requirement.text if bound == ">= 1" else f"{requirement.text} with probability {bound}"


def _name(question: Question) -> Hashable:
    return type(question).__name__, question.name


def _subject_shape(question: Question) -> Hashable:
    return type(question).__name__, _shape(question.subject)


def _form(question: Question) -> Hashable:
    match question:
        case ir.Requirement(_, ir.Total(ir.WeightedSum() as form) as figure, relation, Fraction() as threshold) if (
            form.weights
        ):
            # A limit on totals says the same when its terms are reordered, moved across or scaled.
            weights = _weights(form, figure)
            scale = abs(min(weights)[1]) * (1 if relation == ">=" else -1)
            scaled = frozenset((account, weight / scale) for account, weight in weights)
            return form.kind, len(figure.averaged), threshold / scale, scaled
    demand = (question.relation, question.threshold) if isinstance(question, ir.Requirement) else None
    return demand, _shape(question.subject)


def _shape(subject: ir.Formula | ir.Total) -> Hashable:
    match subject:
        case ir.Connect():
            return subject.operator, *map(_shape, subject.operands)
        case ir.Temporal():
            return subject.operator, subject.low, subject.high, *map(_shape, subject.operands)
        case ir.Total():
            return len(subject.averaged), _arithmetic_shape(subject.arithmetic, subject)
    return None


def _arithmetic_shape(arithmetic: ir.Arithmetic, figure: ir.Total) -> Hashable:
    if isinstance(arithmetic, ir.WeightedSum):
        return arithmetic.kind, _weights(arithmetic, figure), arithmetic.constant
    return arithmetic.operator, *(_arithmetic_shape(each, figure) for each in arithmetic.operands)


def _weights(form: ir.WeightedSum, figure: ir.Total) -> ir.Weights:
    """An averaged expression is known by its place among the atoms, whose values are compared state by state."""
    places = {atom.text: f"#{place}" for place, atom in enumerate(_atoms(figure))}
    return tuple((places.get(account, account), weight) for account, weight in form.weights)


def _atoms(subject: ir.Formula | ir.Total) -> Iterable[ir.Atom]:
    if isinstance(subject, ir.Total):
        return [ir.Atom(expr, text=account) for account, expr in sorted(subject.averaged, key=itemgetter(0))]
    return atoms_of(subject)

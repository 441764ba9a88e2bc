"""A formula's parts in negation normal form, and their progression by one letter (Bacchus and Kabanza, 2000)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import assert_never

from mdplang import work
from mdplang.language import ir
from mdplang.language.progression.obligations import (
    LOST,
    MET,
    NO_DEADLINE,
    Clause,
    Demand,
    Junction,
    Literal,
    Term,
    Window,
    all_of,
    both,
    either,
    pending,
)
from mdplang.limits import Limit

MONITOR_WIDTH = Limit("monitor_width", 300, "ways to be met at one time")

_REMEMBERED = 5_000  # letters
_WINDOW_WORK = 5_000

TRUE, FALSE = 0, 1  # their positions

Truths = Sequence[bool]  # one for each of the formula's atoms


def atoms_of(formula: ir.Formula) -> Iterator[ir.Atom]:
    if isinstance(formula, ir.Atom):
        yield formula
    else:
        for operand in formula.operands:
            yield from atoms_of(operand)


class Terms:
    """Each distinct term has a position."""

    def __init__(self, formula: ir.Formula, name: str, reads_clock: bool) -> None:
        self.subject, self.span = f"the monitor of `{name}`", formula.span
        self.atoms = tuple(dict.fromkeys(atoms_of(formula)))
        self.alternates = False  # whether unbounded operators of both kinds are nested, as in `G F a`
        self._terms: list[Term] = [Junction(True, ()), Junction(False, ())]
        self._positions = {term: position for position, term in enumerate(self._terms)}
        self._lowered: dict[tuple[int, bool, bool, bool | None, bool | None], int] = {}
        self.root = self._lower(formula, True, reads_clock, None, None)
        self.reads_clock = any(isinstance(term, Window) and term.anchored and term.high < NO_DEADLINE for term in self)
        # What each term becomes, for recent letters. States share most of their terms.
        self._advanced: dict[tuple[tuple[bool, ...], int, bool], dict[Term, Demand]] = {}

    def __getitem__(self, position: int) -> Term:
        return self._terms[position]

    def __iter__(self) -> Iterator[Term]:
        return iter(self._terms)

    @property
    def advice(self) -> str:
        """For a monitor that is too large."""
        if any(isinstance(term, Window) and 1 < term.high < NO_DEADLINE for term in self):
            return "start nested windows at 0, shorten them, or split the formula into several"
        return "ask for fewer things at a time, or keep what must be remembered in a `var`"

    def add(self, term: Term) -> int:
        if term not in self._positions:
            self._positions[term] = len(self._terms)
            self._terms.append(term)
        return self._positions[term]

    def as_demand(self, position: int) -> Demand:
        term = self[position]
        if isinstance(term, Junction) and term.every and all(isinstance(self[part], Window) for part in term.parts):
            return self.join(True, map(self.as_demand, term.parts))
        return pending(term if isinstance(term, Window) else Window(False, TRUE, position, False, False, 0, 0))

    def is_plain(self, term: Term, every: bool) -> bool:
        """Whether it is `G f` or, unless `every`, `F f`, with no deadline."""
        plain = isinstance(term, Window) and term.every == every and term.left == (FALSE if every else TRUE)
        return plain and isinstance(term, Window) and term.high == NO_DEADLINE

    def is_limit(self, term: Term) -> bool:
        """Whether it is `G F f` or `F G f`, which no finite part of a run bears on."""
        return (
            isinstance(term, Window)
            and self.is_plain(term, term.every)
            and self.is_plain(self[term.right], not term.every)
        )

    def advance(self, demand: Demand, truths: Truths, time: int, suspending: bool) -> Demand:
        """What is left of it after the atoms of step `time`. `suspending` leaves `G F f` and `F G f` as they are."""
        if len(self._advanced) > _REMEMBERED:
            self._advanced.clear()
        known = self._advanced.setdefault((tuple(truths), time if self.reads_clock else 0, suspending), {})
        work.spend(_WINDOW_WORK * sum(map(len, demand)))

        def read(position: int) -> Demand:
            return advance(self[position])

        def advance(term: Term) -> Demand:
            if term not in known:
                known[term] = progressed(term)
            return known[term]

        def progressed(term: Term) -> Demand:
            match term:
                case Literal(atom, wanted):
                    return MET if truths[atom] == wanted else LOST
                case Junction(every, parts):
                    return self.join(every, map(read, parts))
                case Window() if suspending and self.alternates and self.is_limit(term):
                    return pending(term)
                case Window():
                    now = time if term.anchored else 0
                    if now >= term.high:
                        return read(term.right)
                    later = self.join(not term.every, (read(term.left), pending(term.a_step_later())))
                    return later if now < term.low else self.join(term.every, (read(term.right), later))
                case _:
                    assert_never(term)

        return self.join(False, (self.join(True, map(advance, clause)) for clause in demand))

    def at_rest(self, demand: Demand, truths: Truths, time: int) -> bool:
        """Whether it holds if these atoms repeat for ever from step `time`."""
        known: dict[int, bool] = {}

        def read(position: int) -> bool:
            if position not in known:
                known[position] = holds(self[position])
            return known[position]

        def holds(term: Term) -> bool:
            match term:
                case Literal(atom, wanted):
                    return truths[atom] == wanted
                case Junction(every, parts):
                    return (all if every else any)(map(read, parts))
                case Window():
                    waiting = (time if term.anchored else 0) < term.low
                    decided_by_left = waiting and read(term.left) == term.every
                    return term.every if decided_by_left else read(term.right)
                case _:
                    assert_never(term)

        return any(all(map(holds, clause)) for clause in demand)

    def join(self, every: bool, demands: Iterable[Demand]) -> Demand:
        joined, decisive = (MET, LOST) if every else (LOST, MET)
        certain: list[Clause] = []  # joined in one go, or a long list of windows would take cubic time
        for demand in demands:
            if every and len(demand) == 1:
                certain += demand
                continue
            ways = len(joined) * len(demand) if every else len(joined) + len(demand)
            if ways > 16 and ways > MONITOR_WIDTH.value:
                MONITOR_WIDTH.verify(ways, self.subject, self.span, self.advice)
            joined = both(joined, demand) if every else either(joined, demand)
            if joined == decisive:
                return joined
        return both(joined, all_of(certain)) if certain else joined

    def show(self, term: Term) -> str:
        def part(position: int) -> str:
            inner = self[position]
            return self.show(inner) if isinstance(inner, Literal) else f"({self.show(inner)})"

        match term:
            case Literal(atom, wanted):
                text = self.atoms[atom].text
                text = text if text.lstrip("!").isidentifier() else f"({text})"
                return text if wanted else text[1:] if text.startswith("!") else f"!{text}"
            case Junction(every, parts):
                return (" and " if every else " or ").join(map(part, parts)) or str(every).lower()
            case Window(every, left, right, _, anchored, low, high):
                if high == 0:
                    return part(right)
                bounds = "" if (low, high) == (0, NO_DEADLINE) else f"[{'steps ' * anchored}{low},{high}]"
                if left == (FALSE if every else TRUE):
                    return f"{'G' if every else 'F'}{bounds} {part(right)}"
                return (
                    f"!(!{part(left)} U{bounds} !{part(right)})" if every else f"{part(left)} U{bounds} {part(right)}"
                )
            case _:
                assert_never(term)

    def _lower(self, formula: ir.Formula, wanted: bool, top: bool, endless: bool | None, safety: bool | None) -> int:
        """`endless` is the kind of the unbounded window around this part; `safety` the kind that it inherits."""
        key = (id(formula), wanted, top, endless, safety)
        if key not in self._lowered:
            match formula:
                case ir.Atom():
                    self._lowered[key] = self.add(Literal(self.atoms.index(formula), wanted))
                case ir.Connect():
                    self._lowered[key] = self._lower_connective(
                        formula, wanted, lambda part, sign: self._lower(part, sign, top, endless, safety)
                    )
                case ir.Temporal():
                    self._lowered[key] = self._lower_window(formula, wanted, top, endless, safety)
                case _:
                    assert_never(formula)
        return self._lowered[key]

    def _lower_connective(self, formula: ir.Connect, wanted: bool, lower: Callable[[ir.Formula, bool], int]) -> int:
        def junction(every: bool, *parts: int) -> int:
            return self.add(Junction(every, parts))

        first, last = formula.operands[0], formula.operands[-1]
        match formula.operator:
            case "not":
                return lower(first, not wanted)
            case "and" | "or":
                parts = (lower(operand, wanted) for operand in formula.operands)
                return junction((formula.operator == "and") == wanted, *parts)
            case "implies":
                return junction(not wanted, lower(first, not wanted), lower(last, wanted))
            case "iff":
                cases = (junction(True, lower(first, sign), lower(last, sign == wanted)) for sign in (True, False))
                return junction(False, *cases)
            case _:
                assert_never(formula.operator)

    def _lower_window(
        self, formula: ir.Temporal, wanted: bool, top: bool, endless: bool | None, safety: bool | None
    ) -> int:
        operator = formula.operator
        every = (operator in "GW") == wanted
        low, high = (1, 1) if operator == "X" else (formula.low, NO_DEADLINE if formula.high is None else formula.high)
        if high == NO_DEADLINE:
            self.alternates |= endless not in (None, every)
            endless = safety = every
        elif safety is None:
            safety = every
        parts = [self._lower(operand, wanted, False, endless, safety) for operand in formula.operands]
        if operator == "W":
            left, right = parts[1], self.add(Junction(not wanted, tuple(parts)))
        else:
            left, right = parts if operator == "U" else (FALSE if every else TRUE, parts[0])
        return self.add(Window(every, left, right, safety, top and operator != "X", low, high))

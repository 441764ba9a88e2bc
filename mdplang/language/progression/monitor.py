"""A formula as a deterministic monitor, built by progression as letters arrive (Bacchus and Kabanza)."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import assert_never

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

MONITOR_STATES = Limit("monitor_states", 20_000, "states")
MONITOR_WIDTH = Limit("monitor_width", 300, "ways to be met at one time")
MONITOR_MOVES = Limit("monitor_moves", 200_000, "moves")
_ADVICE = "start nested windows at 0, shorten them, or split the formula into several"

Truths = Sequence[bool]  # one for each of the monitor's atoms


def atoms_of(formula: ir.Formula) -> Iterator[ir.Atom]:
    if isinstance(formula, ir.Atom):
        yield formula
    else:
        for operand in formula.operands:
            yield from atoms_of(operand)


class Monitor:
    """States are numbers, and the run begins in 0. Moves depend on the step number only through `cuts`."""

    def __init__(self, formula: ir.Formula, name: str = "the formula", reads_clock: bool = True) -> None:
        """Unless it `reads_clock`, its states count down every deadline, and no move depends on the step."""
        self.name = name
        self.span = formula.span
        self.atoms = tuple(dict.fromkeys(atoms_of(formula)))
        self.judges_endless_runs = True  # unless it nests unbounded operators of both kinds
        self._terms: list[Term] = []
        self._positions: dict[Term, int] = {}
        self._lowered: dict[tuple[int, bool, bool, bool | None, bool | None], int] = {}
        root = self._lower(formula, True, reads_clock, None, None)
        anchored = [term for term in self._terms if isinstance(term, Window) and term.anchored]
        self.cuts = sorted({int(cut) for term in anchored for cut in (term.low, term.high) if 0 < cut < NO_DEADLINE})
        self._demands = [self._as_demand(root)]
        self._states = {self._demands[0]: 0}

    def __len__(self) -> int:
        return len(self._demands)

    def step(self, state: int, truths: Truths, time: int) -> int:
        """The state after reading the atoms of step `time`."""
        known: dict[int, Demand] = {}

        def read(position: int) -> Demand:
            if position not in known:
                known[position] = advance(self._terms[position])
            return known[position]

        def advance(term: Term) -> Demand:
            match term:
                case Literal(atom, wanted):
                    return MET if truths[atom] == wanted else LOST
                case Junction(every, parts):
                    return self._join(every, map(read, parts))
                case Window():
                    now = time if term.anchored else 0
                    if now >= term.high:
                        return read(term.right)
                    later = self._join(not term.every, (read(term.left), pending(term.a_step_later())))
                    return later if now < term.low else self._join(term.every, (read(term.right), later))
                case _:
                    assert_never(term)

        demand = self._join(False, (self._join(True, map(advance, clause)) for clause in self._demands[state]))
        if demand not in self._states:
            MONITOR_STATES.verify(len(self) + 1, f"the monitor of `{self.name}`", self.span, _ADVICE)
            self._states[demand] = len(self)
            self._demands.append(demand)
        return self._states[demand]

    def verdict(self, state: int) -> bool | None:
        """True or False once nothing that follows can matter."""
        return {MET: True, LOST: False}.get(self._demands[state])

    def deadline(self, state: int) -> tuple[int, bool] | None:
        """If all that is asked is one window that ends at a given step: that step, and the verdict if it runs out."""
        windows = [window for clause in self._demands[state] for window in clause]
        if len(windows) == 1 and windows[0].anchored and 0 < windows[0].high < NO_DEADLINE:
            return int(windows[0].high), windows[0].every
        return None

    def at_rest(self, state: int, truths: Truths, time: int) -> bool:
        """The verdict if the run has ended by step `time`, so that these atoms repeat for ever."""
        known: dict[int, bool] = {}

        def read(position: int) -> bool:
            if position not in known:
                known[position] = holds(self._terms[position])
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

        return self._satisfied(state, holds)

    def for_ever(self, state: int) -> bool:
        """The verdict on an endless run that keeps returning to this state."""
        return self._satisfied(state, lambda window: window.safety)

    def describe(self, state: int) -> str:
        """What is still asked, as a formula. Bounds written `[steps 0,25]` count from the first step."""
        verdict = self.verdict(state)
        if verdict is not None:
            return "met" if verdict else "failed"
        clauses = (" and ".join(map(self._show, sorted(clause))) for clause in self._demands[state])
        return " or ".join(sorted(clauses))

    def _satisfied(self, state: int, holds: Callable[[Window], bool]) -> bool:
        return any(all(map(holds, clause)) for clause in self._demands[state])

    def _join(self, every: bool, demands: Iterable[Demand]) -> Demand:
        joined, decisive = (MET, LOST) if every else (LOST, MET)
        certain: list[Clause] = []  # joined in one go, or a long list of windows would take cubic time
        for demand in demands:
            if every and len(demand) == 1:
                certain += demand
                continue
            ways = len(joined) * len(demand) if every else len(joined) + len(demand)
            if ways > 16:
                MONITOR_WIDTH.verify(ways, f"the monitor of `{self.name}`", self.span, _ADVICE)
            joined = both(joined, demand) if every else either(joined, demand)
            if joined == decisive:
                return joined
        return both(joined, all_of(certain)) if certain else joined

    def _as_demand(self, position: int) -> Demand:
        true = self._add(Junction(True, ()))
        term = self._terms[position]
        return pending(term if isinstance(term, Window) else Window(False, true, position, False, False, 0, 0))

    def _add(self, term: Term) -> int:
        if term not in self._positions:
            self._positions[term] = len(self._terms)
            self._terms.append(term)
        return self._positions[term]

    def _lower(self, formula: ir.Formula, wanted: bool, top: bool, endless: bool | None, safety: bool | None) -> int:
        """`endless` is the kind of the unbounded window around this part; `safety` the kind that it inherits."""
        key = (id(formula), wanted, top, endless, safety)
        if key not in self._lowered:
            match formula:
                case ir.Atom():
                    self._lowered[key] = self._add(Literal(self.atoms.index(formula), wanted))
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
            return self._add(Junction(every, parts))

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
            self.judges_endless_runs &= endless in (None, every)
            endless = safety = every
        elif safety is None:
            safety = every
        parts = [self._lower(operand, wanted, False, endless, safety) for operand in formula.operands]
        if operator == "W":
            left, right = parts[1], self._add(Junction(not wanted, tuple(parts)))
        else:
            left, right = parts if operator == "U" else (self._add(Junction(not every, ())), parts[0])
        return self._add(Window(every, left, right, safety, top and operator != "X", low, high))

    def _show(self, term: Term) -> str:
        def part(position: int) -> str:
            inner = self._terms[position]
            return self._show(inner) if isinstance(inner, Literal) else f"({self._show(inner)})"

        match term:
            case Literal(atom, wanted):
                text = self.atoms[atom].text
                text = text if text.lstrip("!").isidentifier() else f"({text})"
                return text if wanted else f"!{text}"
            case Junction(every, parts):
                return (" and " if every else " or ").join(map(part, parts)) or str(every).lower()
            case Window(every, left, right, _, anchored, low, high):
                if high == 0:
                    return part(right)
                bounds = "" if (low, high) == (0, NO_DEADLINE) else f"[{'steps ' * anchored}{low},{high}]"
                if self._terms[left] == Junction(not every, ()):
                    return f"{'G' if every else 'F'}{bounds} {part(right)}"
                return (
                    f"!(!{part(left)} U{bounds} !{part(right)})" if every else f"{part(left)} U{bounds} {part(right)}"
                )
            case _:
                assert_never(term)

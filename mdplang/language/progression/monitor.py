"""A formula as a deterministic automaton, built by progression as letters arrive."""

from mdplang.language import ir
from mdplang.language.progression.acceptance import ALWAYS, Mark, combined, shifted
from mdplang.language.progression.obligations import LOST, MET, NO_DEADLINE, Demand, Window
from mdplang.language.progression.recurrence import Recurrence, Watching
from mdplang.language.progression.terms import Terms, Truths
from mdplang.limits import Limit

MONITOR_STATES = Limit("monitor_states", 20_000, "states")
MONITOR_MOVES = Limit("monitor_moves", 200_000, "moves")
MONITOR_UPDATES = Limit("monitor_updates", 600_000, "updates of its parts")

# The marks of a state that gives the verdict by itself. Any others follow these.
_FAILS, _HOLDS, _OWN_MARKS = 1, 2, 2


class Monitor:
    """States are numbers, and the run begins in 0. Moves depend on the step number only through `cuts`.

    An endless run meets the formula if `condition` accepts the marks of the moves that it keeps making.
    """

    def __init__(
        self, formula: ir.Formula, name: str = "the formula", reads_clock: bool = True, endless: bool = False
    ) -> None:
        """Unless it `reads_clock`, its states count down every deadline, and no move depends on the step.

        Judging a formula such as `G F a` on `endless` runs can take many more states than judging runs that end.
        """
        self.name, self.span = name, formula.span
        self._terms = terms = Terms(formula, name, reads_clock)
        self.atoms = terms.atoms
        anchored = [term for term in terms if isinstance(term, Window) and term.anchored]
        self.cuts = sorted({int(cut) for term in anchored for cut in (term.low, term.high) if 0 < cut < NO_DEADLINE})
        self.judges_endless_runs = endless or not terms.alternates
        self._recurrence = recurrence = Recurrence(terms) if endless and terms.alternates else None
        otherwise = [Mark(_FAILS, False), shifted(recurrence.condition, _OWN_MARKS) if recurrence else ALWAYS]
        self.condition = combined(False, [Mark(_HOLDS, True), combined(True, otherwise)])
        self.mark_count = _OWN_MARKS + (len(recurrence.breakpoints) if recurrence else 0)
        self.has_marks = recurrence is not None
        self._states = [(terms.as_demand(terms.root), recurrence.start() if recurrence else ())]
        self._updates = 0
        self._numbers = {self._states[0]: 0}

    def __len__(self) -> int:
        return len(self._states)

    def step(self, state: int, truths: Truths, time: int) -> int:
        """The state after reading the atoms of step `time`."""
        if self.has_marks:
            self._updates += sum(map(len, self._demand(state))) + self.mark_count
            if self._updates > MONITOR_UPDATES.value:
                raise MONITOR_UPDATES.error(self._terms.subject, self.span, self._terms.advice)
        demand = self._terms.advance(self._demand(state), truths, time, suspending=True)
        after = demand, () if demand in (MET, LOST) else self._watch(state, truths, time)[0]
        if after not in self._numbers:
            if len(self) >= MONITOR_STATES.value:
                raise MONITOR_STATES.error(self._terms.subject, self.span, self._terms.advice)
            self._numbers[after] = len(self)
            self._states.append(after)
        return self._numbers[after]

    def marks(self, state: int, truths: Truths, time: int) -> int:
        """Of that move."""
        if (verdict := self.for_ever(state)) is not None:
            return _HOLDS if verdict else _FAILS
        return self._watch(state, truths, time)[1] << _OWN_MARKS

    def verdict(self, state: int) -> bool | None:
        """True or False once nothing that follows can matter."""
        return {MET: True, LOST: False}.get(self._demand(state))

    def deadline(self, state: int) -> tuple[int, bool] | None:
        """If all that is asked is one window that ends at a given step: that step, and the verdict if it runs out."""
        windows = [window for clause in self._demand(state) for window in clause]
        if len(windows) == 1 and windows[0].anchored and 0 < windows[0].high < NO_DEADLINE and not self.has_marks:
            return int(windows[0].high), windows[0].every
        return None

    def at_rest(self, state: int, truths: Truths, time: int) -> bool:
        """The verdict if the run has ended by step `time`, so that these atoms repeat for ever."""
        return self._terms.at_rest(self._demand(state), truths, time)

    def for_ever(self, state: int) -> bool | None:
        """The verdict on an endless run that keeps returning to this state, unless it takes marks to tell."""
        if self._terms.alternates:
            return self.verdict(state)
        return any(all(window.safety for window in clause) for clause in self._demand(state))

    def describe(self, state: int) -> str:
        """What is still asked, as a formula. Bounds written `[steps 0,25]` count from the first step."""
        verdict = self.verdict(state)
        if verdict is not None:
            return "met" if verdict else "failed"
        clauses = (" and ".join(map(self._terms.show, sorted(clause))) for clause in self._demand(state))
        return " or ".join(sorted(clauses))

    def goal(self, bit: int) -> tuple[str, bool] | None:
        """As `Recurrence.goal`. None for a mark that only gives a state's verdict."""
        place = bit.bit_length() - 1 - _OWN_MARKS
        return self._recurrence.goal(place) if self._recurrence and place >= 0 else None

    def _demand(self, state: int) -> Demand:
        return self._states[state][0]

    def _watch(self, state: int, truths: Truths, time: int) -> tuple[tuple[Watching, ...], int]:
        if self._recurrence is None:
            return (), 0
        return self._recurrence.step(self._states[state][1], truths, min(time, max(self.cuts, default=0)))

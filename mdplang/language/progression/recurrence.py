"""The verdict of an endless run on a formula such as `G F a`, which no state of progression can give.

By the master theorem (Esparza, Křetínský and Sickert, 2018), a formula holds just if some guess is right as to which of
the untils inside its releases hold infinitely often, and from some step on the run meets the formula weakened by that
guess: the guessed untils may wait for ever, and the others are false. What is left is a safety formula, so a breakpoint
construction can watch it: progress it, and whenever it fails, mark the step and begin again from what is then asked.
That an until holds infinitely often is a smaller question of the same kind.
"""

from collections.abc import Callable, Iterator
from itertools import combinations
from typing import Any, Generic, NamedTuple, TypeVar

from mdplang.language.progression.acceptance import ALWAYS, NEVER, Condition, Mark, combined, negated
from mdplang.language.progression.obligations import LOST, MET, NO_DEADLINE, Demand, Junction, Literal, Window, pending
from mdplang.language.progression.terms import FALSE, TRUE, Terms, Truths
from mdplang.limits import Limit

MONITOR_MARKS = Limit("monitor_marks", 256, "conditions to watch on endless runs")
_ADVICE = "nest fewer operators that have no deadline, or split the formula into several"

Result = TypeVar("Result")
Guess = frozenset[int]  # positions of untils
Watching = tuple[Demand, Demand]  # what a formula asks, and the weakened part of that which has not failed yet


class Breakpoint(NamedTuple):
    formula: int
    guess: Guess
    restarts: bool  # the formula is `G f` and need only hold from some step on, so it always asks the same


class _Memo(Generic[Result]):
    """Unlike `functools.cache`, it is copied and pickled with its owner, as an environment's monitors are."""

    def __init__(self, function: Callable[..., Result]) -> None:
        self._function = function
        self._results: dict[tuple[Any, ...], Result] = {}

    def __call__(self, *arguments: Any) -> Result:
        if arguments not in self._results:
            self._results[arguments] = self._function(*arguments)
        return self._results[arguments]


class Recurrence:
    """Each breakpoint has a mark, whose bit is its place in the list."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._marks: dict[Breakpoint, Mark] = {}
        # These are asked again and again, and a formula's parts are shared.
        self._signed, self._weakened, self._untils = _Memo(self._sign), _Memo(self._weaken), _Memo(self._find_untils)
        self._holds, self._persists = _Memo(self._condition), _Memo(self._persistence)
        self._advanced = _Memo(terms.advance)
        self.condition = self._holds(self._signed(terms.root, True))
        self.breakpoints = list(self._marks)

    def start(self) -> tuple[Watching, ...]:
        asked = [self._terms.as_demand(each.formula) for each in self.breakpoints]
        return tuple(
            (demand, self._promise(demand, each.guess)) for demand, each in zip(asked, self.breakpoints, strict=True)
        )

    def step(self, state: tuple[Watching, ...], truths: Truths, time: int) -> tuple[tuple[Watching, ...], int]:
        """The next state, and the marks of this step."""
        after, marks, truths = [], 0, tuple(truths)
        for place, (watched, (asked, promised)) in enumerate(zip(self.breakpoints, state, strict=True)):
            promised = self._advanced(promised, truths, time, False)
            if promised == MET or not watched.restarts:
                asked = MET if promised == MET else self._advanced(asked, truths, time, False)
            if promised == LOST:
                promised, marks = self._promise(asked, watched.guess), marks | 1 << place
            after.append((asked, promised))
        return tuple(after), marks

    def goal(self, place: int) -> tuple[str, bool]:
        """What recurs with that mark, and whether that is only the end of a wait for what a larger formula asks."""
        formula, _, restarts = self.breakpoints[place]
        term = self._terms[formula]
        failed = term.right if restarts and isinstance(term, Window) else formula
        return self._terms.show(self._terms[self._signed(failed, False)]), not restarts

    # From the formula to its condition

    def _condition(self, position: int) -> Condition:
        terms, term = self._terms, self._terms[position]
        if isinstance(term, Junction):
            return combined(term.every, map(self._holds, term.parts))
        if isinstance(term, Window) and terms.is_plain(term, term.every):
            inner = terms[term.right]
            if terms.is_limit(term) and isinstance(inner, Window):
                persists = self._persists(self._signed(inner.right, not term.every))
                return negated(persists) if term.every else persists
            if isinstance(inner, Junction) and inner.every == term.every:  # `G(f and g)` is `G f and G g`
                return combined(term.every, (self._holds(terms.add(term._replace(right=each))) for each in inner.parts))
        opposite = self._signed(position, False)
        if self._effort(opposite) < self._effort(position):
            return negated(self._by_guessing(opposite, restarts=False))
        return self._by_guessing(position, restarts=False)

    def _persistence(self, position: int) -> Condition:
        """For `F G f`."""
        term = self._terms[position]
        if isinstance(term, Junction) and term.every and self._untils(position, True):
            return combined(True, map(self._persists, term.parts))
        return self._by_guessing(
            self._window(Window(True, FALSE, position, True, False, 0, NO_DEADLINE)), restarts=True
        )

    def _by_guessing(self, position: int, restarts: bool) -> Condition:
        if position in (TRUE, FALSE):
            return ALWAYS if position == TRUE else NEVER
        untils = sorted(self._untils(position, False))
        MONITOR_MARKS.verify(2 ** len(untils), self._terms.subject, self._terms.span, _ADVICE)
        guesses = (frozenset(each) for size in range(len(untils) + 1) for each in combinations(untils, size))
        return combined(False, (combined(True, self._checks(position, guess, restarts)) for guess in guesses))

    def _checks(self, position: int, guess: Guess, restarts: bool) -> Iterator[Condition]:
        weakened = self._weakened(position, guess)
        if weakened == FALSE and restarts:
            yield NEVER
        elif weakened != TRUE:
            watched = Breakpoint(weakened, frozenset(), True) if restarts else Breakpoint(position, guess, False)
            MONITOR_MARKS.verify(len({*self._marks, watched}), self._terms.subject, self._terms.span, _ADVICE)
            yield self._marks.setdefault(watched, Mark(1 << len(self._marks), False))
        for until in map(self._terms.__getitem__, sorted(guess)):
            assert isinstance(until, Window)
            yield negated(self._persists(self._signed(until.right, False)))

    def _effort(self, position: int) -> tuple[int, int]:
        """How many untils must be guessed, and how many there are."""
        return len(self._untils(position, False)), len(self._untils(position, True))

    def _find_untils(self, position: int, inside: bool) -> Guess:
        """Those with no deadline that stand inside a release with none; all of them if the term itself does."""
        term = self._terms[position]
        if not isinstance(term, Window):
            return frozenset().union(*(self._untils(each, inside) for each in getattr(term, "parts", ())))
        endless = term.high == NO_DEADLINE
        parts = (self._untils(each, inside or (endless and term.every)) for each in (term.left, term.right))
        return frozenset([position] * (inside and endless and not term.every)).union(*parts)

    # Rewriting terms

    def _sign(self, position: int, wanted: bool) -> int:
        """The term, or its negation."""
        match term := self._terms[position]:
            case Literal(atom, truth):
                return self._terms.add(Literal(atom, truth == wanted))
            case Junction(every, parts):
                return self._junction(every == wanted, *(self._signed(each, wanted) for each in parts))
        left, right = self._signed(term.left, wanted), self._signed(term.right, wanted)
        return self._window(term._replace(every=term.every == wanted, left=left, right=right))

    def _weaken(self, position: int, guess: Guess) -> int:
        match term := self._terms[position]:
            case Literal():
                return position
            case Junction(every, parts):
                return self._junction(every, *(self._weakened(each, guess) for each in parts))
        left, right = self._weakened(term.left, guess), self._weakened(term.right, guess)
        if term.every or term.high < NO_DEADLINE:
            return self._window(term._replace(left=left, right=right))
        weak = term._replace(every=True, left=right, right=self._junction(False, left, right))
        return self._window(weak) if position in guess else FALSE

    def _promise(self, demand: Demand, guess: Guess) -> Demand:
        def weakened(window: Window) -> Demand:
            position = self._weakened(self._terms.add(window), guess)
            term = self._terms[position]
            return pending(term) if isinstance(term, Window) else MET if position == TRUE else LOST

        return self._terms.join(False, (self._terms.join(True, map(weakened, clause)) for clause in demand))

    def _junction(self, every: bool, *parts: int) -> int:
        neutral, decisive = (TRUE, FALSE) if every else (FALSE, TRUE)
        kept = tuple(dict.fromkeys(each for each in parts if each != neutral))
        return decisive if decisive in kept else kept[0] if len(kept) == 1 else self._terms.add(Junction(every, kept))

    def _window(self, window: Window) -> int:
        """Its `safety` tells an until with no deadline from all others, so that progression never merges the two."""
        if window.right == (TRUE if window.every else FALSE) or (window.right in (TRUE, FALSE) and not window.low):
            return window.right
        return self._terms.add(window._replace(safety=window.every or window.high < NO_DEADLINE))

"""The runs of a spec as the interpreter sees them: states, choices, formulas and values, on exact fractions."""

from collections import defaultdict
from fractions import Fraction
from functools import cache
from typing import NamedTuple

from mdplang.language.text import syntax as s
from tests.language.interpreter import Array, Choice, Fork, Run, Spec, require

TEMPORAL = ("F", "G", "X", "U", "W")


class TooLarge(Exception):
    pass


class State(NamedTuple):
    values: Array
    time: int  # stays 0 without a horizon
    under_way: Choice | None
    remaining: int | None
    formulas: tuple  # what each of `Process.formulas` still asks


def formula(expr):
    """As nested tuples: an operator, the two ends of its interval, and its operands. An atom stays an expression."""
    if not any(isinstance(each, s.Word) and each.word in TEMPORAL for each in s.walk(expr)):
        return expr
    if isinstance(expr, s.Group):
        return formula(expr.inner)
    is_chain = isinstance(expr, s.Chain)
    word, operands = (expr.operators[0].word, expr.operands) if is_chain else (expr.operator.word, [expr.operand])
    low, high = (int(each.digits) for each in s.parts(expr.bounds)) if expr.bounds else (0, None)
    operands = [*map(formula, operands)]
    match word:
        case "X":
            return "U", 1, 1, True, *operands
        case "F":
            return "U", low, high, True, *operands
        case "G":
            return negated(("U", low, high, True, negated(*operands)))
    return word, low, high, *operands


def negated(rest):
    return not rest if isinstance(rest, bool) else ("not", 0, None, rest)


def joined(word, operands):
    flat = (part for each in operands for part in (each[3:] if isinstance(each, tuple) and each[0] == word else [each]))
    decisive, kept = word == "or", [each for each in dict.fromkeys(flat) if each is not (word == "and")]
    if decisive in kept or len(kept) < 2:
        return decisive if decisive in kept else next(iter(kept), not decisive)
    return word, 0, None, *kept


def progressed(rest, holds, for_ever=False):
    """What the formula asks from the next step on; or, if this step repeats for ever, whether it holds."""
    if not isinstance(rest, tuple):
        return rest if isinstance(rest, bool) else holds(rest)
    word, low, high, *operands = rest
    now = [progressed(each, holds, for_ever) for each in operands]
    if word != "U":
        return negated(*now) if word == "not" else joined(word, now)
    if for_ever:
        return now[1] and (low == 0 or now[0])
    later = False if high == 0 else ("U", max(low - 1, 0), high and high - 1, *operands)
    return joined("or", [low == 0 and now[1], joined("and", [now[0], later])])


class Process:
    def __init__(self, text, files, most_paths=4000):
        self.spec = spec = Spec(text, files)
        self.paths_left, self.all_choices = most_paths, spec.choices()
        subjects = {name: claim.subject for name, claim in spec.claims.items()}
        self.totals = {name: each.arguments[0].name for name, each in subjects.items() if each.text[:6] == "total("}
        self.formulas = {name: formula(each) for name, each in subjects.items() if name not in self.totals}
        self.choices, self.has_ended = cache(self.choices), cache(self.has_ended)
        self.start = defaultdict(int)
        for probability, run, _ in self.paths(lambda script: Run(spec, Array(), script=script), Run.start):
            self.start[State(run.values, 0, None, None, tuple(self.formulas.values()))] += probability
        self.states, pending = set(self.start), list(self.start)
        while pending:
            self.final_payments(state := pending.pop())
            found = {each for successors, _ in self.choices(state).values() for each in successors} - self.states
            self.states |= found
            pending += found

    def paths(self, begin, follow):
        pending = [((), Fraction(1))]
        while pending:
            script, probability = pending.pop()
            self.paths_left -= 1
            if self.paths_left < 0:
                raise TooLarge
            try:
                result = follow(run := begin(script))
            except Fork as fork:
                pending += [((*script, k), probability * p) for k, p in enumerate(fork.args[0]) if p]
            else:
                yield probability, run, result

    def run(self, state, choice=None, **others):
        return Run(self.spec, state.values, state.time, choice, **others)

    def has_ended(self, state):
        def holds(atom):  # a formula is sure to hold only if it does whatever the action
            return atom if "do(" in atom.text or "ended" in atom.text else self.run(state).value(atom, {})

        met = [
            name for name, rest in zip(self.formulas, state.formulas, strict=True) if progressed(rest, holds) is True
        ]
        run, spec = self.run(state, met=met), self.spec
        final = [place for place in spec.places if place.kind == "goal" or place.option("terminal")]
        return (
            state.time == spec.horizon
            or any(state.values["@"] in spec.cells(place) for place in final)
            or any(run.value(line.condition, {}) for line in spec.all(s.Terminal))
        )

    def is_available(self, state, choice):
        action = self.spec.actions.get(choice.name)
        return not action or not action.guard or self.run(state).value(action.guard, self.spec.arguments(choice))

    def choices(self, state):
        """For each, the probability of each successor and the expected amount of each account. None is the reward."""
        if self.has_ended(state):
            return {}
        offered = [state.under_way] if state.under_way else [c for c in self.all_choices if self.is_available(state, c)]
        require(offered, "no action")
        return {choice: self.outcomes(state, choice) for choice in offered}

    def outcomes(self, state, choice):
        successors, paid, now = defaultdict(int), defaultdict(int), self.run(state, choice)
        formulas = tuple(progressed(rest, lambda atom: now.value(atom, {})) for rest in state.formulas)
        time = state.time + (self.spec.horizon is not None)
        paths = self.paths(lambda script: self.run(state, choice, script=script), lambda run: run.step(state.remaining))
        for probability, run, left in paths:
            successors[State(run.values, time, choice if left else None, left or None, formulas)] += probability
            for account, amount in run.paid.items():
                paid[account] += probability * amount
        return successors, paid

    def final_payments(self, state):
        run = self.run(state, ended=True)
        if self.has_ended(state):
            run.met = [name for name in self.formulas if self.holds_at_end(state, name)]
            run.block([line for line in self.spec.all(s.Pay) if line.condition and "ended" in line.condition.text], {})
        return run.paid

    def holds_at_end(self, state, name):
        run, rest = self.run(state, ended=True), state.formulas[list(self.formulas).index(name)]
        return progressed(rest, lambda atom: run.value(atom, {}), for_ever=True)

    def named(self, name):
        """The policy as a function from a state to the choices that it allows."""

        def allowed(state):
            choice = state.under_way or self.run(state).chosen(self.spec.policies[name].rule, {})
            require(choice in self.choices(state), "not available")
            return [next(each for each in self.choices(state) if each == choice)]

        return allowed

    def value(self, steps, allowed=None, account=None, claim=None):
        """By backward induction: the most of an account, or the highest probability of a formula."""
        discount = 1 if claim else self.spec.discount
        number = Fraction if self.spec.horizon else float

        @cache
        def best(state, left):
            if self.has_ended(state):
                return self.holds_at_end(state, claim) if claim else self.final_payments(state)[account]
            backups = (self.choices(state)[each] for each in (allowed or self.choices)(state)) if left else ()
            return max(
                (
                    number(0 if claim else paid[account])
                    + discount * sum(number(p) * best(each, left - 1) for each, p in successors.items())
                    for successors, paid in backups
                ),
                default=0,
            )

        return sum(p * best(state, steps) for state, p in self.start.items())

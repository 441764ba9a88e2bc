"""A table of transitions as the text of a spec."""

from __future__ import annotations

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import accumulate, chain

import numpy as np

from mdplang.diagnostics import fault
from mdplang.interop.names import identifiers, numeral
from mdplang.interop.transitions.outcomes import OutcomeTable
from mdplang.interop.transitions.reading import Outcome, Transitions
from mdplang.language.data.sheets import listing, quoted
from mdplang.language.numbers import nearest_float
from mdplang.mdp import Mdp, graph

_WIDTH = 100
_MOST_WRITTEN_OUT = 1_000  # outcomes; more are quicker to build as data
_MOST_PRINTED = 10_000  # where there can be no second file
_MOST_BLOCKS = 24  # actions of a large model; more become the argument of one
_FEW = 8  # terminal states, which even a large model lists
_USUAL_DISCOUNT = Fraction(95, 100)
_OWN_NAMES = (
    "state", "states", "actions", "start_state", "discount_factor", "outcomes", "outcome", "offers", "before", "k",
    "choice",
)  # fmt: skip


@dataclass(frozen=True)
class Conversion:
    text: str
    table: str | None  # the CSV file that the spec reads, if it is large
    states: dict[str, str]  # the spec's name for each of the table's
    actions: dict[str, str]
    assumptions: list[str]


def write_spec(
    transitions: Transitions,
    table_name: str | None = None,
    start: str | None = None,
    discount: Fraction | None = None,
    horizon: int | None = None,
    is_average: bool = False,
) -> Conversion:
    """Without `table_name`, the spec must stand alone."""
    count = sum(map(len, transitions.choices.values()))
    if not table_name and count > _MOST_PRINTED:
        message = f"{transitions.path} has more than {_MOST_PRINTED:,} transitions, too many to write out in a spec"
        raise fault(message, hint="add `-o SPEC`, and they go in a file beside it")
    writer = _Writer(transitions, table_name if count > _MOST_WRITTEN_OUT else None)
    first = transitions.state(start) if start else next(iter(transitions.choices))[0]
    parts = [
        writer.heading(),
        writer.start(first, is_given=bool(start)),
        ["criterion average"] if is_average else writer.criterion(first, discount, horizon),
        writer.variable(),
        *(writer.from_table(writer.table) if writer.table else map(writer.action, transitions.actions)),
        writer.advice(),
        writer.glossary(),
    ]
    text = "\n\n".join(filter(None, map("\n".join, parts))) + "\n"
    table = writer.table.text() if writer.table else None
    return Conversion(text, table, writer.states, writer.calls, writer.assumptions)


class _Writer:
    def __init__(self, transitions: Transitions, table_name: str | None) -> None:
        self.transitions, self.table_name, self.assumptions = transitions, table_name, list[str]()
        states = transitions.states
        self.states = {each: each for each in states}
        if not transitions.is_numbered:
            self.states = identifiers(states, "state", _OWN_NAMES)
        self.has_argument = bool(table_name) and len(transitions.actions) > _MOST_BLOCKS
        self.actions = identifiers(transitions.actions, "action", _OWN_NAMES if self.has_argument else ())
        self.calls = {name: f"take({each})" if self.has_argument else each for name, each in self.actions.items()}
        self.table = OutcomeTable(transitions, self.states, self.actions) if table_name else None
        self.terminal = [self.states[each] for each in transitions.terminal]
        self.offering: dict[str, list[str]] = {action: [] for action in transitions.actions}
        for state, action in transitions.choices:
            self.offering[action].append(state)

    def heading(self) -> Iterator[str]:
        yield from _comment(f"Converted from {quoted(self.transitions.path.name)}.", *self.transitions.notes)

    def start(self, first: str, is_given: bool) -> Iterator[str]:
        name = self.states[first]
        if not is_given:
            self.assumptions.append(f"runs start in `{name}`, the first state with actions (`--start` names another)")
        guess = "" if is_given else ", so this is its first state with actions"
        yield from _comment(
            f"The table does not say where a run starts{guess}.",
            "The model has only the states that can be reached from here.",
        )
        yield f"param start_state = {name}"

    def criterion(self, first: str, discount: Fraction | None, horizon: int | None) -> Iterator[str]:
        unknown = "The table does not say how much later rewards count, or how long a run lasts."
        if discount or horizon:
            yield from _comment(unknown)
        elif self.transitions.has_rewards and _needs_discount(self.transitions, first):
            discount = _USUAL_DISCOUNT
            self.assumptions.append(
                f"the discount is {numeral(discount)} (`--discount`, `--horizon` or `--criterion` replaces it)"
            )
            yield from _comment(
                unknown,
                "Here a run may never end, so the total needs a discount or a horizon. This discount is only a usual",
                "one: put in your own, or replace both lines with one such as `horizon 50` or `criterion average`.",
            )
        else:
            self.assumptions.append("there is no discount and no horizon (`--discount` and `--horizon` add them)")
            yield from _comment(
                unknown,
                "As it stands, there is no discount, and a run goes on until it reaches a terminal state.",
                "Only policies that are sure to reach one count." * self.transitions.has_rewards,
                "To change that, add a line such as `discount 0.95` or `horizon 50`.",
            )
        if discount:
            yield from (f"param discount_factor = {_number(discount)}", "discount discount_factor")
        if horizon:
            yield f"horizon {horizon}"

    def variable(self) -> Iterator[str]:
        if self.terminal:  # a misspelt next state shows here
            self.assumptions.append(f"runs end in {listing(self.terminal)}")
        if self.transitions.is_numbered:
            numbers = list(map(int, self.states))
            yield f"var state: {min(numbers)}..{max(numbers)} = start_state"
        else:
            yield from [] if self.table else _listed("type states = {", self.states.values(), "}")
            yield "var state: states = start_state"
        if self.terminal and (not self.table or len(self.terminal) <= max(len(self.actions), _FEW)):
            yield f"terminal when {_is_one_of(self.terminal)}"
        elif self.terminal:
            names = self.actions.values()
            offers = "any(offers(choice) for choice in actions)"
            offers = offers if self.has_argument else " or ".join(f'offers("{name}")' for name in names)
            yield f"terminal when not {offers if self.has_argument else f'({offers})'}"

    def action(self, action: str) -> list[str]:
        states = self.offering[action]
        is_everywhere = len(states) + len(self.terminal) == len(self.states)
        guard = "" if is_everywhere else f" when {_is_one_of([self.states[each] for each in states])}"
        steps = {self.states[each]: [*self._step(self.transitions.choices[each, action])] for each in states}
        lines, *others = steps.values()
        if others:
            tests = (_block(f"if before == {state}", step, depth=1) for state, step in steps.items())
            lines = ["let before = state", *chain.from_iterable(tests)]
        return _block(f"action {self.actions[action]}{guard}", lines)

    def _step(self, outcomes: Sequence[Outcome]) -> Iterator[str]:
        """Where the next state does not tell what is paid, the outcome is drawn by its number."""
        successors = [self.states[outcome.successor] for outcome in outcomes]
        is_by_state = len(set(successors)) == len(outcomes) <= 3
        amounts = {"reward": [each.reward for each in outcomes], "cost costs:": [each.cost for each in outcomes]}
        is_by_state |= all(len(set(each)) == 1 for each in amounts.values())
        values = successors if is_by_state else map(str, range(len(outcomes)))
        pairs = [f"{value}: {_number(each.probability)}" for value, each in zip(values, outcomes, strict=True)]
        if len(outcomes) == 1:
            yield f"state = {successors[0]}"
        elif is_by_state:
            yield from _listed("state = draw(", pairs, ")")
        else:
            yield from _listed("let outcome = draw(", pairs, ")")
            is_sure = len(set(successors)) == 1
            yield from [f"state = {successors[0]}"] if is_sure else _listed("state = [", successors, "][outcome]")
        for word, paid in amounts.items():
            if len(set(paid)) == 1:
                yield from [f"{word} {_number(paid[0])}"] if paid[0] else []
            elif is_by_state:
                for successor, amount in zip(successors, paid, strict=True):
                    yield from [f"{word} {_number(amount)} when state == {successor}"] if amount else []
            else:
                yield from _listed(f"{word} [", map(_number, paid), "][outcome]")

    def from_table(self, table: OutcomeTable) -> Iterator[Iterable[str]]:
        successor = "state" if self.transitions.is_numbered else "state's position in `states`, from 0"
        yield [
            *_comment(
                f"This file has a row for each outcome of each action. Its column `next` is the next {successor}."
            ),
            f"table outcomes from {json.dumps(self.table_name, ensure_ascii=False)} by state, action, outcome else 0",
            'let offers(choice) = outcomes[state, choice, 1, "count"] > 0',
        ]
        if self.has_argument:
            yield _block("action take(choice: actions) when offers(choice)", [*table.step("choice")])
            return
        *others, last = names = self.actions.values()
        yield [line for name in names for line in _block(f'action {name} when offers("{name}")', [])]
        chosen = "\n    else ".join([*(f'if do({name}) then "{name}"' for name in others), f'"{last}"'])
        yield _block("every step", [f"let choice = {chosen}", *table.step("choice")])

    def advice(self) -> Iterator[str]:
        example = (self.terminal or list(self.states.values()))[-1]
        if not self.transitions.has_rewards:
            yield from _comment("The table has no rewards, so only requirements tell one policy from another.")
        elif not any(outcome.reward for each in self.transitions.choices.values() for outcome in each):
            yield "reward 0"
        yield from _comment("Requirements can be added here, or in a spec that imports this one. For example:")
        yield f"#   require reach: F(state == {example}) with probability >= 0.9"

    def glossary(self) -> Iterator[str]:
        """Long lists come last."""
        if self.has_argument:
            yield from _listed("type actions = {", self.actions.values(), "}")
        if self.table and not self.transitions.is_numbered:
            yield from _listed("type states = {", self.states.values(), "}")
        for what, names in (("states", self.states), ("actions", self.actions)):
            if changed := [f"#   {new} is {quoted(old)}" for old, new in names.items() if old != new]:
                yield from (f"# These {what} have other names in the table:", *changed)


def _number(number: Fraction) -> str:
    return numeral(number).replace("/", " / ")


def _comment(*sentences: str) -> list[str]:
    """No line breaks inside backticks."""
    text = re.sub("`[^`]*`", lambda code: code[0].replace(" ", "\0"), " ".join(filter(None, sentences)))
    lines = textwrap.wrap(text, _WIDTH, initial_indent="# ", subsequent_indent="# ", break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _block(opening: str, lines: Sequence[str], depth: int = 0) -> list[str]:
    """As `mdplang fmt` lays it out. Running that would take several times as long as the conversion."""
    short = " ".join([opening, "{", *lines[:1], "}"])
    if not lines[1:] and "\n" not in short and 2 * depth + len(short) <= _WIDTH:
        return [short]
    return [f"{opening} {{", *(f"  {line}" for line in lines), "}"]


def _is_one_of(states: Sequence[str]) -> str:
    return "\n".join(_listed("state in {", states, "}")) if states[1:] else f"state == {states[0]}"


def _listed(opening: str, items: Iterable[str], closing: str) -> Iterator[str]:
    """Lines break only after a comma."""
    first, *others = items
    line = opening + first
    for item in others:
        if len(line) + len(item) + 8 > _WIDTH:
            yield f"{line},"
            line = f"  {item}"
        else:
            line += f", {item}"
    yield line + closing


def _needs_discount(transitions: Transitions, start: str) -> bool:
    """Whether no policy is sure to end, or one can go round for ever and be paid on the way."""
    states, actions = ({name: at for at, name in enumerate(each)} for each in (transitions.states, transitions.actions))
    choices = sorted((states[state], actions[action], each) for (state, action), each in transitions.choices.items())
    successors = [list({states[outcome.successor] for outcome in each}) for *_, each in choices]
    rewards = [sum(nearest_float(one.reward) * float(one.probability) for one in each) for *_, each in choices]
    is_start = np.arange(len(states)) == states[start]
    mdp = Mdp(  # only which outcomes are possible matters
        np.searchsorted([state for state, _, _ in choices], np.arange(len(states) + 1)).astype(np.int32),
        np.array([0, *accumulate(map(len, successors))], np.int32),
        np.array([state for each in successors for state in each], np.int32),
        np.array([1 / len(each) for each in successors for _ in each]),
        np.array(rewards),
        np.array([action for _, action, _ in choices], np.int32),
        tuple(actions),
        is_start.astype(float),
    )
    if not graph.almost_surely_reach(mdp, mdp.terminal)[0][states[start]]:
        return True
    _, inside = graph.end_components(mdp, graph.reachable(mdp, is_start)[mdp.owners])
    return bool((mdp.rewards[inside] > 0).any())

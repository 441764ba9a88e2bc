"""The choices and outcomes in a table of transitions."""

from __future__ import annotations

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from operator import add
from pathlib import Path
from typing import NamedTuple

from mdplang.diagnostics import Diagnostic, SpecError, did_you_mean, fault, warning
from mdplang.interop.transitions.header import is_header, roles_of, unread
from mdplang.language.data.numerals import read_numbers
from mdplang.language.data.sheets import Sheet, folded, listing, quoted, read_sheet
from mdplang.language.files import Files
from mdplang.language.numbers import SLACK, show
from mdplang.limits import Limit

Choice = tuple[str, str]  # a state and an action

ROWS = Limit("converted_rows", 2_000_000, "rows")

_WHOLE = re.compile(r"(0|-?[1-9][0-9]{0,17})(?:\.0+)?")  # a data frame may write 3 as 3.0
_PADDING = re.compile(r" (?=\W)|(?<=[^\w.]) |(\.\d*?)0+$")  # as in `(0, 1)` and `2.50`
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False, "": False}
_MOST_FAULTS = 5


class Outcome(NamedTuple):
    successor: str
    probability: Fraction
    reward: Fraction
    cost: Fraction


@dataclass(frozen=True)
class Transitions:
    """States and actions go by the table's own names, in order of appearance."""

    path: Path
    states: list[str]
    actions: list[str]
    choices: dict[Choice, list[Outcome]]  # a terminal state has none
    has_rewards: bool
    has_costs: bool  # beside the rewards
    notes: list[str]  # how the table was read, where that is not plain
    warnings: list[Diagnostic]

    @property
    def is_numbered(self) -> bool:
        return all(map(_WHOLE.fullmatch, self.states))

    @property
    def terminal(self) -> list[str]:
        acting = {state for state, _ in self.choices}
        return [state for state in self.states if state not in acting]

    def state(self, name: str) -> str:
        if (plain := _plain(unicodedata.normalize("NFC", name.strip()))) not in self.states:
            hint = did_you_mean(name, self.states) or f"its states are {listing(self.states)}"
            raise fault(f"{self.path} has no state {quoted(name)}", hint=hint)
        return plain


def read_transitions(path: Path, normalize: bool = False) -> Transitions:
    """`normalize` scales the probabilities of each state and action to add up to 1."""
    sheet = read_sheet(Files(), path, None, is_header)
    ROWS.verify(sheet.row_count, str(path))
    roles, notes = roles_of(sheet), []
    sources, successors = _names(sheet, roles["state"]), _names(sheet, roles["next_state"])
    actions = _names(sheet, roles["action"]) if "action" in roles else ["step"] * sheet.row_count
    probabilities, rewards, costs = (
        read_numbers(sheet, roles[role]).fractions() if role in roles else [Fraction(absent)] * sheet.row_count
        for role, absent in (("probability", 1), ("reward", 0), ("cost", 0))
    )
    if "cost" in roles and "reward" not in roles:
        rewards, costs = [-cost for cost in costs], rewards
        notes.append("The table has costs and no rewards, so each reward is minus the cost.")
    rows_of: dict[Choice, list[int]] = defaultdict(list)
    for row, choice in enumerate(zip(sources, actions, strict=True)):
        rows_of[choice].append(row)
    warnings = [warning(f"{sheet.label(column)} of {path} is not read") for column in unread(sheet, roles)]
    totals = {choice: reduce(add, map(probabilities.__getitem__, rows)) for choice, rows in rows_of.items()}
    uneven = [choice for choice, total in totals.items() if total != 1 and abs(total - 1) > SLACK]
    doubtful = {*sources} ^ {*successors} | {state for state, _ in uneven}
    warnings += _near_names(sheet, sources + successors, doubtful)
    warnings += _near_names(sheet, actions, {action for _, action in uneven})
    _make_distributions(sheet, rows_of, totals, probabilities, normalize)
    ending = _marked_as_done(sheet, roles["done"], successors, probabilities) if "done" in roles else set()
    outcomes = list(map(Outcome, successors, probabilities, rewards, costs))
    choices = {choice: _merged([outcomes[row] for row in rows]) for choice, rows in rows_of.items()}
    moving = {state for (state, _), each in choices.items() if each != [Outcome(state, *map(Fraction, (1, 0, 0)))]}
    if len(moving) < len(set(sources)):
        notes.append("A state that no action leaves, and that pays nothing, is terminal.")
    if not (acting := moving - ending):
        raise fault(f"every state of {path} is terminal", hint="add a row that leaves a state, or pays a reward")
    choices = {choice: each for choice, each in choices.items() if choice[0] in acting}
    states, used = list(dict.fromkeys(sources + successors)), list(dict.fromkeys(action for _, action in choices))
    has_rewards, has_costs = "reward" in roles or "cost" in roles, "reward" in roles and "cost" in roles
    return Transitions(path, states, used, choices, has_rewards, has_costs, notes, warnings)


def _plain(name: str) -> str:
    return whole[1] if (whole := _WHOLE.fullmatch(name)) else name


def _names(sheet: Sheet, column: int) -> list[str]:
    cells = sheet.cells(column)
    if "" in cells:
        hint = "fill it in, or remove the row; a state with no rows of its own is terminal"
        raise sheet.fault(f"the cell in {sheet.label(column)} is empty", [cells.index("")], hint)
    plain = {name: _plain(name) for name in set(cells)}
    return [plain[name] for name in cells]


def _near_names(sheet: Sheet, cells: list[str], doubtful: set[str]) -> list[Diagnostic]:
    """`Aa` beside `AA` may be a slip, or two things. A slip leaves a state unreached, or without some of its rows."""
    spellings, warnings = defaultdict(list), []
    for name in dict.fromkeys(cells):
        spellings[_PADDING.sub(r"\1", folded(name))].append(name)
    for names in (names for names in spellings.values() if names[1:]):
        message = f"{listing(names)} differ only in letter case, spacing or final zeros"
        if doubtful.intersection(names):
            rows = [cells.index(name) % sheet.row_count for name in names[:10]]
            raise sheet.fault(message, rows, "spell them alike, or rename one if they are different things")
        hint = f"if they are the same, spell them alike in {sheet.path}"
        warnings.append(warning(f"{message}, and are kept apart", hint=hint))
    return warnings[:_MOST_FAULTS]


def _make_distributions(
    sheet: Sheet,
    rows_of: dict[Choice, list[int]],
    totals: dict[Choice, Fraction],
    probabilities: list[Fraction],
    normalize: bool,
) -> None:
    """Exactly: as in a spec's `draw`, the largest makes up for a tiny miss."""
    if negative := [row for row, probability in enumerate(probabilities) if probability.numerator < 0]:
        raise sheet.fault("a probability is negative", negative, "probabilities lie in [0, 1]")
    faults: list[Diagnostic] = []
    for (state, action), rows in rows_of.items():
        if (total := totals[state, action]) == 1:
            continue
        if abs(total - 1) <= SLACK:
            probabilities[max(rows, key=probabilities.__getitem__)] += 1 - total
        elif normalize and total:
            for row in rows:
                probabilities[row] /= total
        elif len(faults) < _MOST_FAULTS:
            message = f"the probabilities of {quoted(action)} in {quoted(state)} add up to {show(total)}, not 1"
            slip = "a repeated row" if total > 1 else "a missing row"
            hint = f"look for {slip}; if they are rounded, or are counts or percentages, add `--normalize`"
            hint = hint if total else "if the state does not offer the action, remove these rows"
            faults += sheet.fault(message, rows, hint).diagnostics
    if faults:
        raise SpecError(*faults)


def _marked_as_done(sheet: Sheet, column: int, successors: list[str], probabilities: list[Fraction]) -> set[str]:
    """The states in which the column says that a run ends."""
    first: dict[str, tuple[bool, int]] = {}
    for row, (cell, state) in enumerate(zip(sheet.cells(column), successors, strict=True)):
        if (is_done := _TRUTHS.get(_plain(cell).casefold())) is None:
            raise sheet.fault(f"{quoted(cell)} in {sheet.label(column)} is no truth value", [row], "write 1 or 0")
        if probabilities[row] and first.setdefault(state, (is_done, row))[0] != is_done:
            message = f"by {sheet.label(column)}, reaching {quoted(state)} ends the run in one row and not in another"
            hint = "give the rows that end the run a next state of their own, or remove the column"
            raise sheet.fault(message, [first[state][1], row], hint)
    return {state for state, (is_done, _) in first.items() if is_done}


def _merged(outcomes: Sequence[Outcome]) -> list[Outcome]:
    """Rows that differ only in their probability are one outcome."""
    possible = [outcome for outcome in outcomes if outcome.probability]
    if len({outcome.successor for outcome in possible}) == len(possible):
        return possible
    totals: dict[tuple[str, Fraction, Fraction], Fraction] = defaultdict(Fraction)
    for successor, probability, reward, cost in possible:
        totals[successor, reward, cost] += probability
    return [Outcome(successor, total, reward, cost) for (successor, reward, cost), total in totals.items()]

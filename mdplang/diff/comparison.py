"""The comparison of two models. Each part is worked out when first asked for, so the verdict waits for no other."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from mdplang.abstraction import Distances, disjoint_union, distance_discount, distances, exact_distances
from mdplang.abstraction.equivalence import Difference, ModelPair, Side
from mdplang.abstraction.metric.query import Pair
from mdplang.abstraction.metric.search import PAIRS
from mdplang.abstraction.union import exact_union
from mdplang.api import Model, Solution
from mdplang.diagnostics import LimitError, SpecError
from mdplang.diff.questions import Match, match_by_meaning, match_by_name, requirement_changes
from mdplang.language import ir
from mdplang.language.ground.ending import with_clock
from mdplang.limits import limits_moved
from mdplang.mdp import Bools, Indices, Mdp
from mdplang.policy.named import NamedPolicy
from mdplang.variables import Domain, Variable

QUICK_SEARCH = {"pairs": 250_000, "transport": 20_000_000}


class Apart(NamedTuple):
    distance: float | None
    error: float | None = None
    skipped: str | None = None  # why there is no distance


class Comparison:
    """`thorough` looks for the distance up to the usual limits, where otherwise a long search is given up."""

    def __init__(self, old: Model, new: Model, discount: Any = None, thorough: bool = False) -> None:
        self.old, self.new = old, new = _timed_like(old, new), _timed_like(new, old)
        self.discount = float(distance_discount(old.mdp, discount))
        self._limits = {} if thorough else QUICK_SEARCH
        self.matches = match_by_name(old.program.questions, new.program.questions)
        self.difference = self._difference()
        if self.difference and (matches := match_by_meaning(self.matches, self._agree)):
            self.matches = matches
            self.difference = self._difference()

    @property
    def equivalent(self) -> bool:
        return not (self.difference or self.changes)

    @cached_property
    def changes(self) -> list[str]:
        """What differs besides the behaviour."""
        old, new = self.old.program, self.new.program
        changes = []
        if old.criterion != new.criterion:
            words = {None: "the total reward", "average": "the long-run average"}
            before, after = (words.get(each.criterion, f"`{each.criterion}`") for each in (old, new))
            changes.append(f"the criterion was {before} and is {after}")
        if old.discount != new.discount:
            changes.append(f"the discount was {float(old.discount):.15g} and is {float(new.discount):.15g}")
        if old.horizon != new.horizon:
            before, after = ("none" if horizon is None else str(horizon) for horizon in (old.horizon, new.horizon))
            changes.append(f"the horizon was {before} and is {after}")
        return [*changes, *requirement_changes(self.matches, new.requirements), *self._policy_changes()]

    @property
    def atoms(self) -> list[tuple[ir.Atom, ir.Atom]]:
        """In the order of the labels that `difference` numbers."""
        return _atoms(self.matches)

    @cached_property
    def only_action_names_differ(self) -> bool:
        return bool(self.difference) and not self.changes and self._pairing(self.matches).is_equivalent(by_name=False)

    @cached_property
    def apart(self) -> Apart:
        if not self.difference:
            return Apart(0.0, 0.0)
        try:
            with limits_moved(**self._limits):
                return Apart(*self._pairing([]).distance(self.discount))
        except LimitError as error:
            return Apart(None, skipped=error.diagnostics[0].message)

    @cached_property
    def solutions(self) -> tuple[Solution | SpecError, Solution | SpecError]:
        """A spec that cannot be solved can still be compared."""
        return _solved(self.old), _solved(self.new)

    @cached_property
    def switches(self) -> Switches | None:
        old, new = self.solutions
        if isinstance(old, SpecError) or isinstance(new, SpecError):
            return None
        return switches(old, new, self.counterparts)

    @cached_property
    def counterparts(self) -> Indices:
        return counterparts(self.old, self.new)

    def _policy_changes(self) -> Iterator[str]:
        """A named policy is compared by what it does, in the states that it reaches."""
        olds, news = ({line.name: line for line in model.program.policies} for model in (self.old, self.new))
        for name in olds | news:
            if name not in olds or name not in news:
                yield f"the policy `{name}` was {'removed' if name in olds else 'added'}"
                continue
            old, new = _followed(self.old, olds[name]), _followed(self.new, news[name])
            found = ModelPair(Side(old), Side(new)).difference(self._correspond)
            if found and found.kind in ("offer", "ended"):
                visit = found.run[-1]
                if not (self.old.mdp.terminal[visit.old] or self.new.mdp.terminal[visit.new]):
                    was, now = _action_in(old, visit.old), _action_in(new, visit.new)
                    yield f"in ({self.new.states.show(visit.new)}), the policy `{name}` took {was} and takes {now}"
            elif found and not self.difference:
                yield f"the policy `{name}` acts differently"

    def _correspond(self, old: int, new: int) -> bool:
        return bool(self.counterparts[old] == new)

    def _difference(self) -> Difference | None:
        return self._pairing(self.matches).difference(self._correspond)

    def _agree(self, matches: Sequence[Match]) -> bool:
        return self._alike_without_atoms and self._pairing(matches).is_equivalent()

    @cached_property
    def _alike_without_atoms(self) -> bool:
        return self._pairing([]).is_equivalent()

    def _pairing(self, matches: Sequence[Match]) -> ModelPair:
        atoms = _atoms(matches)
        old = Side(self.old.mdp, [self.old.label(atom.condition) for atom, _ in atoms])
        return ModelPair(old, Side(self.new.mdp, [self.new.label(atom.condition) for _, atom in atoms]))


def _timed_like(model: Model, other: Model) -> Model:
    """A horizon ends the run in a terminal state only if the state counts the steps, so both must or neither."""
    program = model.program
    if program.horizon is None or program.has_clock or not other.program.has_clock or not program.rules:
        return model
    name = next(each.name for each in other.program.variables if each.role == "clock")
    is_taken = any(each.name == name for each in program.variables)
    clock = Variable.over(f"clock:{name}" if is_taken else name, Domain("int", 0, program.horizon))
    clock = replace(clock, role="clock", slot=sum(len(each.slots) for each in program.variables))
    return Model(with_clock(replace(program, variables=(*program.variables, clock)), clock), spec=model.spec)


def _followed(model: Model, line: ir.NamedPolicy) -> Mdp:
    actions = NamedPolicy(model.program, line).actions(model.states.rows)
    return model.mdp.follow(model.mdp.find_choices(np.arange(len(actions), dtype=np.int32), actions.astype(np.int32)))


def _action_in(chain: Mdp, state: int) -> str:
    if chain.terminal[state]:
        return "no available action"
    return f"`{chain.action_names[chain.actions[chain.first_choice[state]]]}`"


def _atoms(matches: Sequence[Match]) -> list[tuple[ir.Atom, ir.Atom]]:
    return list(dict.fromkeys(pair for match in matches for pair in match.atoms))


def _solved(model: Model) -> Solution | SpecError:
    try:
        return model.solve(explain=False, engine="explicit")
    except SpecError as error:
        return error


class Switches(NamedTuple):
    compared: int  # the states in which both policies act
    states: Indices  # in the old model, nearest the start first
    old: Indices  # the action of each model there
    new: Indices


def counterparts(old: Model, new: Model) -> Indices:
    """For each old state, the new one with the same values, or else in the same place of the same graph, or -1."""
    matched = old.states.match(new.states)
    arrays = ("first_choice", "first_outcome", "successors")
    if (matched < 0).all() and all(np.array_equal(getattr(old.mdp, name), getattr(new.mdp, name)) for name in arrays):
        return np.arange(len(matched), dtype=np.int32)
    return matched


def switches(old: Solution, new: Solution, counterpart: Indices) -> Switches | None:
    """None unless both have a policy. Without requirements, an old action that is still among the best is no switch."""
    if old.table is None or new.table is None:
        return None
    olds, news = old.table.opening_actions(), new.table.opening_actions()
    news = np.where(counterpart >= 0, news[counterpart], -1)
    states = np.flatnonzero((olds >= 0) & (news >= 0)).astype(np.int32)
    numbers = {name: number for number, name in enumerate(new.model.actions)}
    kept = np.array([numbers.get(name, -1) for name in old.model.actions])[olds[states]]
    changed = kept != news[states]
    if not new.requirements and changed.any():
        changed &= (kept < 0) | _falls_short(new, counterpart[states], kept)
    return Switches(len(states), states[changed], olds[states[changed]], news[states[changed]])


def _falls_short(solution: Solution, states: Indices, actions: Indices) -> Bools:
    """One step seldom changes a gain, so under the average criterion an action must also keep the bias."""
    mdp = solution.model.mdp
    compared = [(solution.q[states, actions], solution.values[states])]
    if (bias := solution.relative_values) is not None:
        worths = mdp.rewards + mdp.transitions @ bias
        compared.append((worths[mdp.find_choices(states, actions)], (solution.values + bias)[states]))
    # A value that is 0 by cancellation is only as accurate as the rewards that cancel.
    floor = min(1, np.abs(mdp.rewards).max())
    return np.logical_or.reduce(
        [worth < best - 2 * solution.tolerance * np.maximum(np.abs(best), floor) for worth, best in compared]
    )


def distances_across(
    left: Model,
    right: Model,
    pairs: Sequence[Pair] | None,
    discount: Any,
    *,
    exact: bool,
    tolerance: float | None,
    estimates: Mapping[Pair, Any],
    trace: Any,
) -> Distances:
    """States are numbered as in the union: those of `left`, then those of `right`. The default discount is `left`'s."""
    lefts, rights = len(left.states), len(right.states)
    asked: Any = pairs
    if pairs is None:
        subject = f"a table of the distances from {lefts:,} states to {rights:,}"
        PAIRS.verify(lefts * rights, subject, advice="ask for the pairs that you need")
        asked = np.indices((lefts, rights)).reshape(2, -1).T + np.array([0, lefts])
    if not exact:
        union = disjoint_union(left.mdp, right.mdp)
        return distances(union, asked, discount, tolerance=tolerance, estimates=estimates, trace=trace)
    numbers = exact_union(left.exact_numbers, right.exact_numbers)
    return exact_distances(numbers, asked, discount, estimates=estimates, trace=trace)

"""Whether two models behave alike from their starts, how far apart those are, and a shortest run that shows it.

Two states that round k of splitting first tells apart have an action whose outcomes round k - 1 tells apart. Following
such outcomes down to round 0 ends at a difference that needs no step, and no shorter run could show one.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from mdplang.abstraction.bisimulation import NOISE, SplitHistory, bisimilar
from mdplang.abstraction.metric.query import distance_discount, distances
from mdplang.abstraction.union import union_with_labels
from mdplang.mdp import Label, Mdp
from mdplang.mdp.layout import offsets

BEGIN = ""  # the action that leads into the start, which no spec can name

MOST_PAIRS_TRIED = 1_000


class Visit(NamedTuple):
    action: str | None  # what led here; None at the start
    old: int
    new: int


@dataclass(frozen=True)
class Difference:
    """What the two models disagree on in the last states of the run, and what each of them says.

    For `chance`, that is the probability that the last action, or the start, leads to a state like `subject`: a side
    (0 for old) and a state. `subject` is a position for `label`, and an account for `cost`.
    """

    run: tuple[Visit, ...]
    kind: Literal["ended", "label", "offer", "reward", "cost", "chance"]
    old: float
    new: float
    action: str | None = None
    subject: int | str | tuple[int, int] | None = None


class Side(NamedTuple):
    mdp: Mdp
    labels: Sequence[Label] = ()  # matched with the other side's by position


class ModelPair:
    """Two models in one. Each gets a further state that leads into its start, so that random starts compare too."""

    def __init__(self, old: Side, new: Side) -> None:
        self._sides = old, new
        self._shift = old.mdp.state_count + 1
        self._entries = old.mdp.state_count, self._shift + new.mdp.state_count

    def is_equivalent(self, by_name: bool = True) -> bool:
        if _same_arrays(*self._sides):
            return True
        states, _ = bisimilar(*self._union(), by_name=by_name, until_separated=self._entries)
        return states.separated_in(*self._entries) == np.inf

    def difference(self, correspond: Callable[[int, int], bool]) -> Difference | None:
        """None if the starts are bisimilar, action by action. The run keeps to corresponding states where it can."""
        if _same_arrays(*self._sides):
            return None
        mdp, labels = self._union()
        states, choices = bisimilar(mdp, labels, by_name=True, until_separated=self._entries)
        if states.separated_in(*self._entries) == np.inf:
            return None
        return _Witness(mdp, labels, states, choices, self._shift, correspond).follow(*self._entries)

    def distance(self, discount: float | None = None) -> tuple[float, float]:
        """The cheapest transport between the two starts at the cost of the distance, and the most that it is off by."""
        discount = float(distance_discount(self._sides[0].mdp, discount))
        found = distances(self._union()[0], [self._entries], discount)
        return float(found.values[0]) / discount, found.error / discount

    def _union(self) -> tuple[Mdp, tuple[Label, ...]]:
        # A reward that is paid anyway leaves the largest distance as it is.
        reward = next((side.mdp.rewards[0] for side in self._sides if side.mdp.choice_count), 0.0)
        sides = [_with_entry(side, reward) for side in self._sides]
        return union_with_labels([side.mdp for side in sides], [side.labels for side in sides])


def _with_entry(side: Side, reward: float) -> Side:
    mdp, starts = side.mdp, np.flatnonzero(side.mdp.start).astype(np.int32)
    entered = replace(
        mdp,
        first_choice=offsets(np.append(np.diff(mdp.first_choice), 1)),
        first_outcome=offsets(np.append(np.diff(mdp.first_outcome), len(starts))),
        successors=np.append(mdp.successors, starts),
        probabilities=np.append(mdp.probabilities, mdp.start[starts]),
        rewards=np.append(mdp.rewards, reward),
        actions=np.append(mdp.actions, np.int32(len(mdp.action_names))),
        action_names=(*mdp.action_names, BEGIN),
        start=np.append(mdp.start, 0.0),
        costs={account: np.append(amounts, 0.0) for account, amounts in mdp.costs.items()},
    )
    labels = [
        Label(np.append(label.at_rest, False), None if label.in_step is None else np.append(label.in_step, False))
        for label in side.labels
    ]
    return Side(entered, labels)


def _same_arrays(old: Side, new: Side) -> bool:
    """Most edits that change nothing leave even the numbering as it was."""

    def arrays(side: Side) -> list[object]:
        mdp = side.mdp
        graph = [mdp.first_choice, mdp.first_outcome, mdp.successors, mdp.actions, mdp.action_names, sorted(mdp.costs)]
        numbers = [mdp.start, mdp.rewards, mdp.probabilities, *(mdp.costs[account] for account in sorted(mdp.costs))]
        return [*graph, *numbers, *(part for label in side.labels for part in (label.at_rest, label.in_step))]

    return all(map(np.array_equal, arrays(old), arrays(new)))  # type: ignore[arg-type]


class _Outcome(NamedTuple):
    state: int
    chance: float
    masses: list[float]  # the probability that each side enters its block


@dataclass
class _Witness:
    """`mdp` holds the old model's states, and from `shift` on the new one's."""

    mdp: Mdp
    labels: Sequence[Label]
    states: SplitHistory
    choices: SplitHistory
    shift: int
    correspond: Callable[[int, int], bool]

    def follow(self, left: int, right: int) -> Difference:
        run: list[Visit] = []
        while (depth := self.states.separated_in(left, right)) > 0:
            pairs = zip(self.mdp.choices_of(left), self.mdp.choices_of(right), strict=True)
            mine, yours = min(pairs, key=lambda pair: self.choices.separated_in(*pair))
            action = self._name(mine) or None
            lefts, rights = self._outcomes(mine, yours, int(depth) - 1)
            one, other = self._next_pair(lefts, rights, int(depth) - 1)
            left, right = one.state, other.state
            if depth == 1 and not self.correspond(left, right - self.shift):
                # Where both models enter a block, what differs is only how often.
                for side, outcome in enumerate((one, other)):
                    if all(outcome.masses):
                        subject = side, outcome.state - side * self.shift
                        return Difference(tuple(run), "chance", outcome.masses[0], outcome.masses[1], action, subject)
            run.append(Visit(action, left, right - self.shift))
        return next(self._plain_differences(tuple(run), left, right))

    def _outcomes(self, mine: int, yours: int, round_number: int) -> tuple[list[_Outcome], list[_Outcome]]:
        """Those of each choice, from the blocks that it enters more often than the other does, if there are any."""
        masses: dict[int, list[float]] = defaultdict(lambda: [0.0, 0.0])
        sides: tuple[list[_Outcome], list[_Outcome]] = [], []
        for side, choice in enumerate((mine, yours)):
            span = self.mdp.outcomes_of(choice)
            for state, chance in zip(
                self.mdp.successors[span].tolist(), self.mdp.probabilities[span].tolist(), strict=True
            ):
                both = masses[self.states.part_after(state, round_number)]
                both[side] += chance
                sides[side].append(_Outcome(state, chance, both))

        def in_excess(side: int) -> list[_Outcome]:
            found = [each for each in sides[side] if each.masses[side] > each.masses[1 - side] * (1 + NOISE / 2)]
            return sorted(found or sides[side], key=lambda each: -each.chance)

        return in_excess(0), in_excess(1)

    def _next_pair(self, lefts: list[_Outcome], rights: list[_Outcome], round_number: int) -> tuple[_Outcome, _Outcome]:
        """The likeliest outcomes that this very round tells apart, and corresponding ones before all others."""

        def rank(pair: tuple[_Outcome, _Outcome]) -> tuple[float, bool]:
            left, right = pair[0].state, pair[1].state
            depth = self.states.separated_in(left, right)
            return depth if depth <= round_number else -1, self.correspond(left, right - self.shift)

        # With many outcomes, as in a random start, try one partner each, from its block of the round before.
        if len(lefts) * len(rights) > MOST_PAIRS_TRIED:
            earlier = {self.states.part_after(each.state, round_number - 1): each for each in reversed(rights)}
            pairs = [
                (each, earlier.get(self.states.part_after(each.state, round_number - 1), rights[0])) for each in lefts
            ]
            return max(pairs, key=rank)
        return max(product(lefts, rights), key=rank)

    def _plain_differences(self, run: tuple[Visit, ...], left: int, right: int) -> Iterator[Difference]:
        mdp = self.mdp
        if mdp.terminal[left] != mdp.terminal[right]:
            yield Difference(run, "ended", float(mdp.terminal[left]), float(mdp.terminal[right]))
        for number, label in enumerate(self.labels):
            if label.at_rest[left] != label.at_rest[right]:
                yield Difference(run, "label", float(label.at_rest[left]), float(label.at_rest[right]), None, number)
        mine, yours = ({self._name(choice): choice for choice in mdp.choices_of(state)} for state in (left, right))
        for action in sorted(mine.keys() ^ yours.keys()):
            yield Difference(run, "offer", float(action in mine), float(action in yours), action)
        action = min(mine, key=lambda name: self.choices.separated_in(mine[name], yours[name]))
        pair = [mine[action], yours[action]]
        for number, label in enumerate(self.labels):
            if label.in_step is not None and label.in_step[pair[0]] != label.in_step[pair[1]]:
                old, new = label.in_step[pair].astype(float).tolist()
                yield Difference(run, "label", old, new, action, number)
        accounts = mdp.accounts
        account = max(accounts, key=lambda name: np.ptp(accounts[name][pair]) / (abs(accounts[name][pair]).max() or 1))
        old, new = accounts[account][pair].tolist()
        yield Difference(run, "reward" if account is None else "cost", old, new, action, account)

    def _name(self, choice: int) -> str:
        return self.mdp.action_names[self.mdp.actions[choice]]

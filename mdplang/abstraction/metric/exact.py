"""The on-the-fly method in whole numbers, for distances as exact fractions.

The search ends when the couplings lead only to explored pairs, so that their cost is an upper bound, and none could
be cheaper even if every unexplored pair were at distance 0, so that it is a lower bound too.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import lcm
from typing import Any

import numpy as np

from mdplang import progress
from mdplang.abstraction.metric.couplings import Scratch, northwest_corner, transportation_simplex
from mdplang.abstraction.metric.query import Distances, Pair, Query, as_fraction, distance_discount
from mdplang.abstraction.metric.rational import System
from mdplang.abstraction.metric.search import Coupling
from mdplang.abstraction.union import ExactModel
from mdplang.limits import Limit
from mdplang.mdp import Indices, Mdp

EXACT_PAIRS = Limit("exact_pairs", 3_000, "pairs of states")
EXACT_OUTCOMES = Limit("exact_outcomes", 1_000_000, "outcomes")
APPROXIMATE_NOISE = 1 << 20  # in units of the last bit of an approximate solution

_Choice = tuple[int, list[int], list[int]]  # a reward, successors and their probabilities, in whole units


def verify_exact_fits(mdp: Mdp) -> None:
    EXACT_OUTCOMES.verify(len(mdp.successors), "a model for exact distances", advice="ask for floats")


def exact_distances(
    model: ExactModel,
    pairs: Sequence[Pair] | Indices | None = None,
    discount: Fraction | float | None = None,
    *,
    estimates: Mapping[Pair, Fraction | float] | None = None,
    trace: Callable[[Coupling], None] | None = None,
) -> Distances:
    """Like `distances`, in fractions. A float is read as its decimal text."""
    verify_exact_fits(model.mdp)
    discount = distance_discount(model, discount)
    query = Query.of(model.mdp, pairs, estimates, EXACT_PAIRS)
    fixed = {_ordered(*pair): as_fraction(value) for pair, value in (estimates or {}).items()}
    search = _Search(model._replace(discount=discount), fixed, trace)
    with progress.task("Measuring exact distances"):
        exact = search.run([_ordered(*pair) for pair in query.asked.tolist()])
    return Distances(query.asked, np.array(exact, float), 0.0, float(discount), len(search.trees), tuple(exact))


@dataclass
class _Tree:
    """The coupling of one action of one pair, laid out as in `couplings.py`."""

    action: int
    reward_gap: int
    lefts: list[int]
    rights: list[int]
    parents: list[int]
    masses: list[int]

    def moves(self) -> Iterator[tuple[int, int, int]]:
        ends = self.lefts + self.rights
        for node, (parent, mass) in enumerate(zip(self.parents, self.masses, strict=True)):
            if mass:
                yield ends[min(node, parent)], ends[max(node, parent)], mass


class _Search:
    """Probabilities are counted in 1 / `whole`, rewards in 1 / `unit`, and distances in 1 / (`unit` * `scale`)."""

    def __init__(
        self, model: ExactModel, fixed: Mapping[Pair, Fraction], trace: Callable[[Coupling], None] | None
    ) -> None:
        mdp, probabilities, rewards, discount = model
        self.mdp, self.discount, self.trace, self.round = mdp, discount, trace, 0
        rows = [probabilities[mdp.outcomes_of(choice)] for choice in range(mdp.choice_count)]
        self.rows = [row if (total := sum(row)) == 1 else [chance / total for chance in row] for row in rows]
        self.rewards = rewards
        amounts = {*rewards, Fraction(0)} if mdp.terminal.any() else set(rewards)
        largest = (max(amounts) - min(amounts)) / (1 - discount)
        self.whole = lcm(*{chance.denominator for row in self.rows for chance in row})
        self.unit = lcm(*(amount.denominator for amount in (largest, *amounts, *fixed.values())))
        self.scale = 1
        self.largest = int(largest * self.unit)
        self.fixed = {pair: int(value * self.unit) for pair, value in fixed.items()}
        self.trees: dict[Pair, list[_Tree]] = {}
        self.chosen: dict[Pair, _Tree] = {}
        self.values: dict[Pair, int] = {}

    def run(self, query: Sequence[Pair]) -> list[Fraction]:
        self._explore(list(query))
        # Most of the changes are found at a low precision, where they are cheap.
        for solver, noise in ((System.approximate, APPROXIMATE_NOISE), (System.solve, 0)):
            while self.trees:
                self._solve(solver)
                if not (self._choose_actions(noise) or self._choose_couplings(noise)):
                    break
        return [Fraction(self._cost(pair), self.unit * self.scale) for pair in query]

    def _explore(self, waiting: list[Pair]) -> None:
        while waiting:
            pair = waiting.pop()
            if self._is_known(pair):
                continue
            left, right = map(self._choices, pair)
            if (left and right and left.keys() != right.keys()) or not (left or right):
                self.fixed[pair] = self.largest if left else 0
                continue
            EXACT_PAIRS.verify(len(self.trees) + 1, "the search for these exact distances", advice="ask for floats")
            loops = [(0, [state], [self.whole]) for state in pair]
            trees = [_first_tree(a, left.get(a, loops[0]), right.get(a, loops[1])) for a in left or right]
            self.trees[pair], self.chosen[pair] = trees, trees[0]
            for tree in trees:
                self._pivot(tree, 0)
                waiting += self._adopt(pair, tree)

    def _solve(self, solver: Callable[[System], tuple[Any, int]]) -> None:
        numbers = {pair: number for number, pair in enumerate(self.chosen)}
        diagonal = self.whole * self.discount.denominator
        rows, constants = [], []
        for tree in self.chosen.values():
            row: Counter[int] = Counter()
            constant = diagonal * tree.reward_gap
            for left, right, mass in tree.moves():
                if (pair := _ordered(left, right)) in numbers:
                    row[numbers[pair]] += self.discount.numerator * mass
                elif left != right:
                    constant += self.discount.numerator * mass * self.fixed[pair]
            rows.append(row)
            constants.append(constant)
        numerators, self.scale = solver(System(diagonal, rows, constants))
        self.values = dict(zip(numbers, numerators, strict=True))

    def _choose_actions(self, noise: int) -> bool:
        diagonal = self.whole * self.discount.denominator
        changed = False
        for pair, trees in self.trees.items():
            most = (self.values[pair] + noise) * diagonal
            for tree in trees:
                onward = sum(mass * self._cost(_ordered(left, right)) for left, right, mass in tree.moves())
                total = tree.reward_gap * self.scale * diagonal + self.discount.numerator * onward
                if total > most:
                    most, self.chosen[pair], changed = total, tree, True
        return changed

    def _choose_couplings(self, noise: int) -> bool:
        self.round += 1
        changed = [(pair, tree) for pair, trees in self.trees.items() for tree in trees if self._pivot(tree, noise)]
        self._explore([target for pair, tree in changed for target in self._adopt(pair, tree)])
        return bool(changed)

    def _pivot(self, tree: _Tree, noise: int) -> bool:
        """Whether the coupling changed. Of equally cheap ones it takes one that needs least exploring."""
        nodes, before = len(tree.parents), set(tree.moves())
        cells = [_ordered(left, right) for left in tree.lefts for right in tree.rights]
        costs = [2 * nodes * self._cost(pair) + (not self._is_known(pair)) for pair in cells]
        scratch: Any = Scratch._make([costs, [0] * nodes, [0] * nodes, [0] * nodes])
        shape = len(tree.lefts), len(tree.rights)
        transportation_simplex.interpreted(scratch, *shape, tree.parents, tree.masses, noise * nodes**2)
        return before != set(tree.moves())

    def _adopt(self, pair: Pair, tree: _Tree) -> list[Pair]:
        """Trace a new coupling, and give the pairs that it leads to."""
        if self.trace:
            moves = tuple(sorted((left, right, Fraction(mass, self.whole)) for left, right, mass in tree.moves()))
            distance = self._cost(pair) / (self.unit * self.scale)
            self.trace(Coupling(self.round + 1, *pair, self.mdp.action_names[tree.action], moves, distance))
        return [_ordered(left, right) for left, right, _ in tree.moves()]

    def _is_known(self, pair: Pair) -> bool:
        return pair[0] == pair[1] or pair in self.trees or pair in self.fixed

    def _cost(self, pair: Pair) -> int:
        if pair in self.fixed and pair[0] != pair[1]:
            return self.fixed[pair] * self.scale
        return self.values.get(pair, 0)

    def _choices(self, state: int) -> dict[int, _Choice]:
        mdp = self.mdp
        return {
            int(mdp.actions[choice]): (
                int(self.rewards[choice] * self.unit),
                mdp.successors[mdp.outcomes_of(choice)].tolist(),
                [int(chance * self.whole) for chance in self.rows[choice]],
            )
            for choice in mdp.choices_of(state)
        }


def _first_tree(action: int, left: _Choice, right: _Choice) -> _Tree:
    rows, columns = len(left[1]), len(right[1])
    parents, masses = [0] * (rows + columns), [0] * (rows + columns)
    northwest_corner.interpreted(left[2] + right[2], 0, rows, rows, columns, parents, masses)
    return _Tree(action, abs(left[0] - right[0]), left[1], right[1], parents, masses)


def _ordered(left: int, right: int) -> Pair:
    return (left, right) if left <= right else (right, left)

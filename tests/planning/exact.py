"""Small specs with numbers of every size, and their optima in exact fractions.

Every choice may end the run and formulas read only how it ends, so the figures of all policies are the convex hull of
those of the deterministic ones that read only the state and, under a horizon, the step.
"""

from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations, product

FIGURES = VALUE, COST, GOOD = range(3)


def solve_linear(rows):
    """Each row ends with its right side. None if the system is singular."""
    rows = [list(row) for row in rows]
    for column in range(len(rows)):
        pivot = next((row for row in rows[column:] if row[column]), None)
        if pivot is None:
            return None
        rows.remove(pivot)
        pivot = [entry / pivot[column] for entry in pivot]
        rows = [[entry - row[column] * lead for entry, lead in zip(row, pivot, strict=True)] for row in rows]
        rows.insert(column, pivot)
    return [row[-1] for row in rows]


@dataclass
class Spec:
    """States 0 to n - 1 go on; n is the good end, and n + 1 the bad one."""

    table: list  # for each state and action: (reward, cost, {successor: probability})
    discount: Fraction
    horizon: int | None
    lines: list  # (figure, relation, threshold or None)

    @property
    def text(self):
        count = len(self.table)
        lines = [f"var s: 0..{count + 1} = 0", f"terminal when s >= {count}", f"discount {self.discount}"]
        lines += [f"horizon {self.horizon}"] if self.horizon else []
        for state, choices in enumerate(self.table):
            for action, (reward, cost, outcomes) in enumerate(choices):
                draw = ", ".join(f"{successor}: {chance}" for successor, chance in outcomes.items())
                block = f"s = draw({draw}); reward {reward}; cost e: {cost}"
                lines.append(f"action a{state}_{action} when s == {state} {{ {block} }}")
        for number, (figure, relation, threshold) in enumerate(self.lines):
            bound = f"{relation} probability" if threshold is None else f"probability {relation} {threshold}"
            subject = f"total(e) {relation} {threshold}" if figure == COST else f"F(s == {count}) with {bound}"
            lines.append(f"require r{number}: {subject}")
        return "\n".join([*lines, "measure cost: total(e)", f"measure good: F(s == {count})"])

    def figures(self, plan):
        """`plan[step][state]` is an action, or the odds of several. Without a horizon, its last step repeats."""
        count = len(self.table)

        def terms(figure, state, action):
            if isinstance(action, dict):
                parts = [(share, *terms(figure, state, each)) for each, share in action.items()]
                moves = [sum(share * moves[other] for share, _, moves in parts) for other in range(count)]
                return sum(share * paid for share, paid, _ in parts), moves
            reward, cost, outcomes = self.table[state][action]
            paid, discount = (outcomes.get(count, 0), 1) if figure == GOOD else ((reward, cost)[figure], self.discount)
            return paid, [discount * outcomes.get(other, 0) for other in range(count)]

        def total(figure):
            values = [Fraction(0)] * count
            if not self.horizon:
                rows = (terms(figure, state, action) for state, action in enumerate(plan[-1]))
                values = solve_linear(
                    [*(Fraction(other == state) - move for other, move in enumerate(moves)), paid]
                    for state, (paid, moves) in enumerate(rows)
                )
            for actions in reversed(plan):
                rows = [terms(figure, state, action) for state, action in enumerate(actions)]
                values = [
                    paid + sum(move * value for move, value in zip(moves, values, strict=True)) for paid, moves in rows
                ]
            return values[0]

        return tuple(map(total, FIGURES))

    def corners(self):
        rules = list(product(*(range(len(choices)) for choices in self.table)))
        return sorted({self.figures(plan) for plan in product(rules, repeat=self.horizon or 1)})


def maximum(corners, figure, sign, floors):
    """Of sign * figure over the mixtures that have every (figure, sign, level). None if there is no such mixture."""
    found = []
    for size in range(len(floors) + 1):
        for tight, mixed in product(combinations(floors, size), combinations(corners, size + 1)):
            rows = [[*(side * corner[which] for corner in mixed), level] for which, side, level in tight]
            weights = solve_linear([*rows, [Fraction(1)] * (size + 2)])
            if weights and min(weights) >= 0:
                point = [
                    sum(weight * corner[each] for weight, corner in zip(weights, mixed, strict=True))
                    for each in FIGURES
                ]
                if all(side * point[which] >= level for which, side, level in floors):
                    found.append(sign * point[figure])
    return max(found, default=None)

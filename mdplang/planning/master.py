"""The restricted master problem, which mixes the plans found so far, by the simplex method in long decimals.

    maximise   sum x_j worth_j - sum penalty_i shortfall_i
    such that  sum x_j figure_ij + shortfall_i >= level_i,   the plans' x_j add up to 1,   x, shortfall >= 0

It has a row for each constraint. Floating-point solvers allow each row an absolute error near 1e-7, and a threshold
may be far smaller than that.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext
from fractions import Fraction

from mdplang import work

_DIGITS = Context(prec=150)
_CANCELLED = Decimal("1e-110")  # what is left of a number beyond this is rounding


@dataclass(frozen=True)
class Column:
    worth: float
    figures: tuple[float, ...]
    is_ray: bool = False  # one cycle of a loop, of which any amount may be added, and not a plan

    def raised(self, share: float) -> "Column":
        """With each number raised by this share of its size."""
        worth, *figures = (each + share * abs(each) for each in (self.worth, *self.figures))
        return Column(worth, tuple(figures), self.is_ray)


@dataclass(frozen=True)
class MasterSolution:
    amounts: tuple[float, ...]  # of each column
    shortfalls: tuple[float, ...]
    multipliers: tuple[float, ...]
    convexity_multiplier: float  # a plan improves the solution if its Lagrangian comes to more than this
    worth: float
    penalised_worth: float


def solve_master(
    columns: Sequence[Column], levels: Sequence[Fraction], penalties: Sequence[float]
) -> MasterSolution | None:
    """None if it is unbounded. The first column must be a plan."""
    with localcontext(_DIGITS):
        return _simplex(columns, [Decimal(each.numerator) / each.denominator for each in levels], penalties)


def _simplex(columns: Sequence[Column], levels: Sequence[Decimal], penalties: Sequence[float]) -> MasterSolution | None:
    rows, count = len(levels), len(columns)
    shorts, surpluses = range(count, count + rows), range(count + rows, count + 2 * rows)
    tableau = [
        [
            *(Decimal(float(column.figures[row])) for column in columns),
            *(Decimal(sign * (row == other)) for sign in (1, -1) for other in range(rows)),
            levels[row],
        ]
        for row in range(rows)
    ]
    tableau.append([*(Decimal(not column.is_ray) for column in columns), *[Decimal(0)] * (2 * rows), Decimal(1)])
    costs = [*(column.worth for column in columns), *(-penalty for penalty in penalties), *[0.0] * (rows + 1)]
    tableau.append(list(map(Decimal, costs)))

    basis = [shorts[row] if columns[0].figures[row] < levels[row] else surpluses[row] for row in range(rows)] + [0]
    for row in reversed(range(rows + 1)):
        _pivot(tableau, row, basis[row])
    stalled = False
    while improving := [column for column, cost in enumerate(tableau[-1][:-1]) if cost > 0]:
        # The steepest column is quickest; the first one (Bland's rule) cannot cycle.
        entering = improving[0] if stalled else max(improving, key=tableau[-1].__getitem__)
        ratios = [
            (line[-1] / line[entering], basis[row], row) for row, line in enumerate(tableau[:-1]) if line[entering] > 0
        ]
        if not ratios:
            return None
        ratio, _, leaving = min(ratios)
        stalled = ratio == 0
        _pivot(tableau, leaving, entering)
        basis[leaving] = entering

    amounts = dict.fromkeys(range(count + 2 * rows), Decimal(0)) | {
        basis[row]: tableau[row][-1] for row in range(rows + 1)
    }
    multipliers, penalised = [-tableau[-1][column] for column in surpluses], -tableau[-1][-1]
    return MasterSolution(
        amounts=tuple(float(amounts[column]) for column in range(count)),
        shortfalls=tuple(float(amounts[column]) for column in shorts),
        multipliers=tuple(map(float, multipliers)),
        convexity_multiplier=float(
            penalised + sum(each * level for each, level in zip(multipliers, levels, strict=True))
        ),
        worth=float(sum(amounts[column] * Decimal(columns[column].worth) for column in range(count))),
        penalised_worth=float(penalised),
    )


def _pivot(tableau: list[list[Decimal]], row: int, column: int) -> None:
    work.spend(300 * len(tableau) * len(tableau[0]))
    divisor = tableau[row][column]
    lead = tableau[row] = [entry / divisor for entry in tableau[row]]
    for other, line in enumerate(tableau):
        factor = line[column]
        if other != row and factor:
            changed = (entry - factor * step for entry, step in zip(line, lead, strict=True))
            tableau[other] = [
                new if abs(new) > _CANCELLED * abs(old) else 0 * old for new, old in zip(changed, line, strict=True)
            ]

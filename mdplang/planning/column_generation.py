"""Column generation (Dantzig and Wolfe): mix the plans found so far, and let the mixture's multipliers price the next.

A row may fall short at a big-M penalty, which grows until none does. Columns hold proven lower bounds, so a mixture
has at least the figures that the master problem gives it.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mdplang.checker.admissible import Admissible
from mdplang.checker.duality import DualBound, Levels, less_levels
from mdplang.checker.evaluation import PolicyEvaluation
from mdplang.checker.mixture import Mixture
from mdplang.checker.proposal import Infeasible, Undecided
from mdplang.checker.verdict import SLACK, TIE, is_close, ties
from mdplang.interval import NEGLIGIBLE, ULP, Accuracy
from mdplang.logic import Product
from mdplang.planning.master import Column, MasterSolution, solve_master
from mdplang.planning.pricing import PayingLoop, Priced, Pricing
from mdplang.problem.constrained import Constraint
from mdplang.problem.objectives import Average, Lagrangian, Objective, Payoff
from mdplang.solve.driver import LARGE

ROUNDS = 600
LIKELY = 0.9
_PRECISIONS = (1e-8, 1e-11, 1e-14)  # of a row's figures, in the order in which they are tried
_RECENT = 30  # plans that are kept whether or not they are used
_SLIVER = 1e-6  # a weight this small usually only makes up for rounding
_SMOOTHING = 0.5  # the share of the best multipliers so far in the next ones (Wentges, 1997)
_LONGEST_LOOPING = 2e9  # steps times transitions
_HUGE = 1e150
_MIXING_ERROR = 32 * ULP  # what rounding may take from a figure as plans are mixed


@dataclass(frozen=True)
class Row:
    objective: Objective
    level: Fraction
    size: float  # that an error is relative to
    tolerance: float = 0.0  # relative. Only a `max` or `min` that is held for later objectives may fall short
    priority: float = 1.0  # of its penalty, where missing it would buy much on a later `max` or `min`
    cancels: bool = False  # it is of costs of both signs, so the level says little of their size

    @staticmethod
    def of(constraint: Constraint, product: Product) -> Row:
        objective, size, total = constraint.objective, constraint.size, constraint.objective.quantity
        cancels = isinstance(total, Payoff) and total.has_both_signs(product)
        if isinstance(total, Payoff) and (cancels or not size):
            amounts = np.concatenate(replace(total, unsigned=True).every_amount(product))
            size = max(size, float(np.median(amounts[amounts > 0])) if amounts.any() else 0.0)
        return Row(objective, constraint.threshold, max(size, NEGLIGIBLE) if size else 1.0, cancels=cancels)


@dataclass(frozen=True, eq=False)
class Solved:
    policy: Mixture
    dual: DualBound | None = None
    multipliers: tuple[float | None, ...] = ()  # None where the level cannot be raised


class ColumnGeneration:
    """One objective, or none to find any mixture that meets the rows."""

    def __init__(
        self,
        policies: Admissible,
        rows: Sequence[Row],
        objective: Objective | None,
        tolerance: float,
        plans: Iterable[PolicyEvaluation] = (),
        strict: bool = False,
    ) -> None:
        """With no objective, `tolerance` is how near the least total shortfall an infeasible search must come.

        `strict` allows no shortfall, not even one that rounding explains.
        """
        self.strict, self.feasible = strict, not rows
        self.rows, self.objective, self.tolerance = tuple(rows), objective, tolerance
        self.plans = [plan for plan in plans if not any(map(plan.can_happen, policies.forbidden))]
        self.pricing = Pricing(policies)
        self.rays: list[Column] = []
        self.bounds: list[Priced] = []
        self._columns: dict[tuple[PolicyEvaluation, int, int], Column] = {}
        self._is_large = len(policies.product.tail.successors) > LARGE
        self._precision = 0
        self._scale = 1.0  # of the objective
        if objective and isinstance(total := objective.quantity, Payoff):
            self._scale = float(np.abs(np.concatenate(total.every_amount(policies.product))).max(initial=0.0)) or 1.0
        # Penalties are relative to the sizes of the objective and the row. Rounding grows with them.
        self._steepest = 1e4 if objective and isinstance(objective.quantity, Payoff) else 1e2
        self._steepest = max(self._steepest / max((row.priority for row in rows), default=1.0), 4.0)
        self._factors = [min(self._steepest, 1e10 * row.tolerance) if row.tolerance else 1.0 for row in rows]

    def search(self) -> Solved | Infeasible | Undecided | PayingLoop:
        """After a paying loop, the caller adds a ray or restricts `pricing`, and searches on."""
        if not self.plans and (loop := self._begin()):
            return loop
        return self._maximise() if self.objective else self._satisfy()

    def feasibility(self) -> ColumnGeneration:
        """The search for any mixture, from the plans found here."""
        search = ColumnGeneration(self.pricing.policies, self.rows, None, math.inf, self.plans)
        search.pricing = self.pricing
        return search

    def column(self, plan: PolicyEvaluation, end: int = 0) -> Column:
        """Its lower bounds or, with `end` 1, its upper ones."""
        asked = [(row.objective, self._row_accuracy(row, Mixture.of(plan))) for row in self.rows]
        if self.objective:
            precision = self.tolerance / 16 * _PRECISIONS[self._precision] / _PRECISIONS[0]
            asked.append((self.objective, Accuracy(precision * self._scale, precision)))
        plan.prepare([(each.quantity, accuracy) for each, accuracy in asked])
        bounds = [plan.expect(each.quantity, accuracy).times(each.sign).bounds[end] for each, accuracy in asked]
        # A total without end counts for a few times its level, so that its plan keeps a weight worth having.
        finite = (
            min(max(each, -_HUGE), _HUGE) if each < math.inf else 4 * row.size
            for row, each in zip(self.rows, bounds, strict=False)
        )
        figures = tuple(max(each + (2 * end - 1) * _MIXING_ERROR * abs(each), -_HUGE) for each in finite)
        return Column(min(max(bounds[-1], -_HUGE), _HUGE) if self.objective else 0.0, figures)

    def lagrangian(self, multipliers: Sequence[float]) -> Lagrangian:
        return Lagrangian(self.objective, tuple(zip(multipliers, (row.objective for row in self.rows), strict=True)))

    def misses(self, policy: Mixture, up_to_rounding: bool = False) -> list[bool]:
        """For each row, whether the policy falls short by more than is allowed or than rounding explains."""
        figures = [policy.expect(row.objective, self._row_accuracy(row, policy)) for row in self.rows]
        blur = max((figure.width / row.size for row, figure in zip(self.rows, figures, strict=True)), default=0.0)
        rounding = (
            min(max(4 * blur, TIE / 2), SLACK / 2) if up_to_rounding or (self._precision and not self.strict) else 0.0
        )
        return [
            not figure.lower >= row.level - Fraction(row.tolerance * row.size + rounding * abs(float(row.level)))
            and not (rounding and row.cancels and ties(policy, row.objective, row.level, SLACK / 2))
            for row, figure in zip(self.rows, figures, strict=True)
        ]

    # The two searches

    def _begin(self) -> PayingLoop | None:
        """The first plan ignores the thresholds, and holds each `max` and `min` at its penalty."""
        policies = self.pricing.policies
        accuracy = (
            Accuracy(self.tolerance * min(self._scale, 1.0) / 8, self.tolerance / 8)
            if self.objective
            else Accuracy(1e-3, 1e-3)
        )
        multipliers = [0.0] * len(self.rows) if self.objective else self._penalties()
        if self.objective and any(row.tolerance for row in self.rows):
            self._scale *= max(policies.timed_steps, 1)
            multipliers = [
                penalty * bool(row.tolerance) for row, penalty in zip(self.rows, self._penalties(), strict=True)
            ]
            accuracy = Accuracy(self.tolerance * self._scale / 32, self.tolerance / 32 / max(self._factors))
        priced = self.pricing.solve(
            self.lagrangian(multipliers), accuracy, verify=all(row.tolerance for row in self.rows)
        )
        if isinstance(priced, PayingLoop):
            return priced
        self.bounds.append(priced)
        self.plans.append(priced.plan)
        return None

    def _satisfy(self) -> Solved | Infeasible | Undecided | PayingLoop:
        stalls, (upper, best) = 0, self._least_upper(self._levels(None))
        if self.tolerance == math.inf and best and upper < 0 and self._refutes(best):
            return Infeasible(best.dual)  # before any plan is evaluated
        for _ in range(ROUNDS):
            master = self._master()
            if master is None:
                break
            if not any(self._misses(master)):
                realised = self._without_rays(master)
                if not any(self.misses(policy := self._mixture(realised))):
                    return Solved(self._centred(policy))
                break
            upper, best = self._least_upper(self._levels(None))
            if best and upper < 0 and upper - master.penalised_worth <= self.tolerance and self._refutes(best):
                return Infeasible(best.dual, self._mixture(master))
            gap = min(upper, 0.0) - master.penalised_worth
            wanted = max(min(1e-3, gap / 16) / 16**stalls, 1e-14)
            found = self._price(master, Accuracy(wanted, wanted / max(1.0, -master.penalised_worth)), best, stalls)
            if isinstance(found, PayingLoop):
                return found
            stalls = 0 if found else stalls + 1
            if stalls > 2 and not self._sharpen():
                break
        for priced in sorted(self.bounds, key=lambda each: self._upper(each, self._levels(None)))[:1]:
            if self._refutes(priced):
                return Infeasible(priced.dual, self._mixture(master) if master and not self.rays else None)
        return Undecided("the thresholds lie too close to the best possible to tell whether they can be met")

    def _maximise(self) -> Solved | Infeasible | Undecided | PayingLoop:
        raises, stalls, was_short = 0, 0, False
        self._scale = min(abs(self.column(plan).worth) for plan in self.plans) or self._scale
        for _ in range(ROUNDS):
            master = self._master()
            short = (
                self._misses(master) if master else [isinstance(row.objective.quantity, Payoff) for row in self.rows]
            )
            if master is None or (any(short) and (was_short or (self.feasible and not self.rays))):
                raises, was_short = raises + 1, False
                if raises >= 2 and not self.feasible:
                    search = self.feasibility()
                    if not isinstance(outcome := search.search(), Solved):
                        return outcome
                    self.plans, self._precision, self.feasible = (
                        search.plans,
                        max(self._precision, search._precision),
                        True,
                    )
                if not self._raise_penalties(short):
                    break
                continue
            was_short = any(short)
            self.feasible |= not was_short and not self.rays
            if not was_short and self._is_likely_failure(master):
                break
            if not was_short:
                self._rescale(abs(master.worth) or min(self._scale, abs(self._least_upper(self._levels(master))[0])))
            allowed = self._allowance(master)
            upper, best = self._least_upper(self._levels(master))
            if not was_short and best and upper - master.worth <= allowed / 2:
                checked = best.dual.upper(self._levels(master))
                if checked - master.worth <= 0.8 * allowed:
                    break
                self.bounds[self.bounds.index(best)] = replace(best, maximum=best.dual.maximum)
            gap = min(upper - master.penalised_worth, self._scale * 1e-2)
            wanted = max(allowed / 4, gap / 32 if self.rows and (master.worth or not stalls) else 0.0) / 16**stalls
            magnitude = abs(master.worth) + sum(
                each * row.size for each, row in zip(master.multipliers, self.rows, strict=True)
            )
            found = self._price(master, Accuracy(wanted, min(wanted / (magnitude + wanted), 1e-3)), best, stalls)
            if isinstance(found, PayingLoop):
                return found
            if found or was_short:
                stalls = 0
            elif (stalls := stalls + 1) > 2:
                if not self._sharpen():
                    break
                # Rounding counts at the penalty of a row that is just short, which may be needlessly high.
                pairs = zip(self._factors, master.shortfalls, strict=True)
                self._factors, stalls = [factor / 64 if shortfall else factor for factor, shortfall in pairs], 1
        return self._finish()

    def _finish(self) -> Solved | Infeasible | Undecided | PayingLoop:
        master = self._master()
        master = self._without_rays(master) if master else self._master(())
        assert master is not None
        multipliers = tuple(
            None if short else each for each, short in zip(master.multipliers, master.shortfalls, strict=True)
        )
        policy, tidy = self._mixture(master), self._mixture(master, _SLIVER)
        if len(tidy.parts) < len(policy.parts):
            self._precision = max(self._precision, 1)
            policy = tidy if self._will_do(tidy) else policy
        if self.objective == self.pricing.policies.problem.value and isinstance(self.objective.quantity, Average):
            # A plan that was priced for the value has the best bias, which one from an earlier objective need not.
            priced = (Mixture.of(each.plan) for each in self.bounds if each.plan not in policy.plans)
            policy = next(filter(self._will_do, priced), policy) if len(policy.parts) == 1 else policy
        if any(self.misses(policy)):
            if not isinstance(outcome := self.feasibility().search(), Solved):
                return outcome
            policy, multipliers = outcome.policy, (None,) * len(self.rows)
        policy = self._centred(policy)
        best = self._least_upper(self._levels_of(policy))[1]
        return Solved(policy, best.dual if best else None, multipliers)

    # Their steps

    def _will_do(self, policy: Mixture) -> bool:
        assert self.objective is not None
        own, upper = policy.closely(self.objective, self.tolerance / 16), self._least_upper(self._levels_of(policy))[0]
        optimum = replace(own, upper=max(upper, own.upper))
        return not any(self.misses(policy)) and is_close(policy, self.objective, optimum, 0.7 * self.tolerance)

    def _price(
        self, master: MasterSolution, accuracy: Accuracy, centre: Priced | None, stalls: int
    ) -> bool | PayingLoop:
        """Whether it found a plan that improves the master problem."""
        # A plan of small weight may be known so roughly that only its upper bounds give multipliers that rule it out.
        multipliers = np.array(((self._master(end=1) if stalls > 1 else None) or master).multipliers)
        if self.rays:
            # At the master's own multipliers a ray breaks even. A shade beyond them it loses, and values are finite.
            shade = max(self.tolerance / 64**stalls, 1e-11) / 8 if self.objective else 1e-9 / 8
            shaded = self._master([ray.raised(shade) for ray in self.rays], end=int(stalls > 1))
            multipliers = np.array(shaded.multipliers) if shaded else multipliers
            for index, row in enumerate(self.rows):
                if any(ray.figures[index] > 0 for ray in self.rays):
                    multipliers[index] *= multipliers[index] * row.size > shade * self._scale / 8
        elif centre and not stalls and np.count_nonzero(multipliers) > 1:
            multipliers += _SMOOTHING * (
                np.array([each for each, _ in centre.dual.lagrangian.multipliers]) - multipliers
            )
        elif centre and not stalls and len(multipliers) == 1 and self.objective and self._is_large:
            # Its value is nearly a parabola of the level, whose slope the master's chord would only approach by halves.
            own = centre.dual.lagrangian.multipliers[0][0]
            away = 1 - sum(
                amount for plan, amount in zip(self.plans, master.amounts, strict=False) if plan is centre.plan
            )
            multipliers = own + min(1.0, 2 * away or 1.0) * (multipliers - own)
        priced = self.pricing.solve(self.lagrangian(multipliers.tolist()), accuracy)
        if isinstance(priced, PayingLoop):
            return priced
        # The bound is all that is kept of most solves, and its arrays are large.
        self.bounds = [*sorted(self.bounds, key=lambda each: self._upper(each, self._levels(master)))[:2], priced]
        column = self.column(priced.plan)
        terms = [
            column.worth,
            *(each * figure for each, figure in zip(master.multipliers, column.figures, strict=True)),
        ]
        improves = sum(terms) - master.convexity_multiplier > 32 * ULP * sum(map(abs, terms))
        if improves:
            # Plans take memory, and an old one that the mixture does not use is unlikely to come back.
            used = (plan for plan, amount in zip(self.plans[:-_RECENT], master.amounts, strict=False) if amount)
            self.plans = [*used, *self.plans[-_RECENT:], priced.plan]
        return improves

    def _master(self, rays: Sequence[Column] | None = None, end: int = 0) -> MasterSolution | None:
        keys = [(plan, end, self._precision) for plan in self.plans]
        self._columns = {key: self._columns.get(key) or self.column(*key[:2]) for key in keys}
        columns = [*(self._columns[key] for key in keys), *(self.rays if rays is None else rays)]
        return solve_master(columns, [row.level for row in self.rows], self._penalties())

    def _misses(self, master: MasterSolution) -> list[bool]:
        if not any(master.shortfalls):
            return [False] * len(self.rows)
        if any(master.amounts[len(self.plans) :]):
            return [each > SLACK / 2 * row.size for each, row in zip(master.shortfalls, self.rows, strict=True)]
        policy = self._mixture(master)
        if any(self.misses(policy)):
            # A shortfall within the blur of the figures may be no shortfall.
            blur = 10 * _PRECISIONS[self._precision]
            sizes = (max(row.size, policy.cancelled(row.objective)) for row in self.rows)
            if all(each <= blur * size for each, size in zip(master.shortfalls, sizes, strict=True)):
                self._sharpen()
        return [missed and bool(each) for missed, each in zip(self.misses(policy), master.shortfalls, strict=True)]

    def _without_rays(self, target: MasterSolution) -> MasterSolution:
        """No plan can take a fraction of a cycle, so find plans that keep to the loops until a fixed step."""
        extra_steps, transitions = 16, max(len(self.pricing.policies.product.tail.successors), 100)
        master = self._master(()) if self.rays else target
        while self.rays and master and extra_steps * transitions <= _LONGEST_LOOPING:
            allowed = self._allowance(target) if self.objective else TIE
            if not any(self._misses(master)) and target.worth - master.worth <= allowed / 2:
                break
            accuracy = Accuracy(allowed / 16, 1e-9)
            self.plans.append(self.pricing.solve_within(self.lagrangian(master.multipliers), accuracy, extra_steps))
            before, master = master, self._master(())
            if (
                master
                and master.penalised_worth - before.penalised_worth <= (target.worth - before.penalised_worth) / 4
            ):
                extra_steps *= 4
        assert master is not None
        return master

    def _mixture(self, master: MasterSolution, least_weight: float = 0.0) -> Mixture:
        return _mixed(master.amounts, self.plans, least_weight)

    def _centred(self, policy: Mixture) -> Mixture:
        """Where two rows make totals equal, odds from lower bounds miss one of them. Closer bounds would show that."""
        pairs = ((row, policy.expect(row.objective, self._row_accuracy(row, policy))) for row in self.rows)
        if len(policy.parts) == 1 or not any(row.cancels and figure.lower < row.level for row, figure in pairs):
            return policy
        self._precision = len(_PRECISIONS) - 1

        def estimated(plan: PolicyEvaluation) -> Column:
            column, alone = self.column(plan), Mixture.of(plan)
            estimates = (alone.expect(row.objective, self._row_accuracy(row, alone)).estimate for row in self.rows)
            figures = zip(self.rows, estimates, column.figures, strict=True)
            return Column(column.worth, tuple(a if row.cancels and abs(a) < _HUGE else b for row, a, b in figures))

        master = solve_master(list(map(estimated, policy.plans)), [row.level for row in self.rows], self._penalties())
        assert master is not None
        centred = _mixed(master.amounts, policy.plans)
        return policy if any(self.misses(centred)) else centred

    def _levels(self, master: MasterSolution | None) -> Levels:
        """A row that is short by no more than it may be counts at the level that it reaches."""
        shortfalls = master.shortfalls if master else [0.0] * len(self.rows)
        pairs = zip(self.rows, shortfalls, strict=True)
        return self._by_objective(
            row.level - Fraction(min(each, (row.tolerance + SLACK) * row.size)) for row, each in pairs
        )

    def _levels_of(self, policy: Mixture) -> Levels:
        lowers = (policy.expect(row.objective, self._row_accuracy(row, policy)).lower for row in self.rows)
        return self._by_objective(
            row.level if each >= row.level else Fraction(max(each, -_HUGE))
            for row, each in zip(self.rows, lowers, strict=True)
        )

    def _by_objective(self, levels: Iterable[Fraction]) -> Levels:
        return dict(sorted(zip((row.objective for row in self.rows), levels, strict=True), key=lambda pair: pair[1]))

    def _upper(self, priced: Priced, levels: Levels) -> float:
        return less_levels(priced.maximum, priced.dual.lagrangian, levels)

    def _least_upper(self, levels: Levels) -> tuple[float, Priced | None]:
        best = min(self.bounds, key=lambda each: self._upper(each, levels), default=None)
        return (self._upper(best, levels), best) if best else (math.inf, None)

    def _refutes(self, priced: Priced) -> bool:
        return priced.dual.upper(self._levels(None)) < 0

    def _allowance(self, master: MasterSolution) -> float:
        assert self.objective is not None
        size = self.objective.size(master.worth)
        if isinstance(self.objective.quantity, Payoff) and size < 1e-3 and not self.rays:
            may_be_zero = master.worth <= 0 <= self._least_upper(self._levels(master))[0]
            size = max(size, 1e-3 * self._mixture(master).floor(self.objective, may_be_zero))
        return self.tolerance * max(size, NEGLIGIBLE)

    def _penalties(self) -> list[float]:
        scale = self._scale if self.objective else 1.0
        factors = self._factors if self.objective else [1.0] * len(self.rows)
        return [factor * row.priority * scale / row.size for factor, row in zip(factors, self.rows, strict=True)]

    def _is_likely_failure(self, master: MasterSolution) -> bool:
        """Then the caller goes on with the complement, which floats hold more accurately."""
        is_risk = (
            self.objective is not None and self.objective.sign < 0 and not isinstance(self.objective.quantity, Payoff)
        )
        return is_risk and self._least_upper(self._levels(master))[0] < -LIKELY

    def _rescale(self, size: float) -> None:
        """An objective such as a risk may shrink by many orders of magnitude as the search goes on."""
        if size and self.objective and not isinstance(self.objective.quantity, Payoff):
            size = max(size, NEGLIGIBLE)
            most = (self._steepest if row.tolerance else 1e4 for row in self.rows)
            rescaled = (factor * self._scale / size for factor in self._factors)
            self._factors = [
                min(new, max(old, cap)) for new, old, cap in zip(rescaled, self._factors, most, strict=True)
            ]
            self._scale = size

    def _raise_penalties(self, which: Sequence[bool]) -> bool:
        self._factors = [
            factor * (8 if factor < 1e8 else 1e3) ** raised for factor, raised in zip(self._factors, which, strict=True)
        ]
        return any(which) and max(self._penalties()) < 1e250

    def _sharpen(self) -> bool:
        was, self._precision = self._precision, min(self._precision + 1, len(_PRECISIONS) - 1)
        return was != self._precision

    def _row_accuracy(self, row: Row, policy: Mixture) -> Accuracy:
        precision, level = min(_PRECISIONS[self._precision], 1e-11 if row.tolerance else 1.0), abs(float(row.level))
        size = min(row.size, max(level, policy.cancelled(row.objective), NEGLIGIBLE)) if row.cancels else row.size
        return Accuracy(precision * size, precision * min(1.0, row.size / max(level, NEGLIGIBLE)))


def _mixed(amounts: Sequence[float], plans: Sequence[PolicyEvaluation], least_weight: float = 0.0) -> Mixture:
    parts = [part for part in zip(amounts, plans, strict=False) if part[0] > least_weight]
    total = math.fsum(weight for weight, _ in parts)
    return Mixture(tuple((weight / total, plan) for weight, plan in sorted(parts, key=lambda part: -part[0])))

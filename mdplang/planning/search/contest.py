"""Requirements in their order of priority: certainties, thresholds, each `max` and `min` in turn, then the value."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction

from mdplang.language import ir
from mdplang.logic import Product
from mdplang.planning.score.figures import Event, Interval
from mdplang.planning.score.gains import THRESHOLD_SLACK, VALUE, Gain, least_gain, watching
from mdplang.planning.score.strategy import Strategy
from mdplang.planning.search.arena import Arena
from mdplang.planning.search.ascent import maximise
from mdplang.planning.search.extreme import attain
from mdplang.planning.search.pool import Found, Goal, Infeasible, Outcome, Pool, Row, Unbounded
from mdplang.problem.definition import Problem, Question, is_certain

_EXTREME_SHARPNESS = 1e-3  # of the tolerance: an extreme is known so closely that little slack is left to spend
_EXTREME_URGENCY = 1e4
_NUDGE = Fraction(1, 10**5)


@dataclass(frozen=True)
class Decision:
    outcome: Outcome
    pool: Pool
    rows: dict[str, Row]  # by the requirement's name, in the order of the outcome's prices
    ceilings: dict[str, float] = field(default_factory=dict)  # proven, on the gain of each `max` and `min`


@dataclass(frozen=True)
class Best:
    """The most of one gain that any policy gets."""

    gain: Interval
    strategy: Strategy | None


class Contest:
    """Questions on their product. Any of them can then be required, at any threshold unless it was pruned for."""

    def __init__(self, problem: Problem, questions: Sequence[Question], prune: bool = False) -> None:
        self.watched = watching(problem, questions, Product.of(problem.mdp), prune)
        self.gains = self.watched.gains
        self._pools: dict[tuple[str, ...], Pool] = {}

    def pool(self, certain: Iterable[str] = ()) -> Pool:
        """The plans that run no risk with these formulas."""
        names = tuple(sorted(certain))
        if names not in self._pools:
            self._pools[names] = Pool(Arena(self.watched.product, [self.failure(name) for name in names]))
        return self._pools[names]

    def failure(self, name: str) -> Event:
        event = self.gains[name].quantity
        assert isinstance(event, Event)
        return event

    def row(self, requirement: ir.Requirement) -> Row:
        row = Row(self.gains[requirement.name], least_gain(requirement), 0.0)
        return replace(row, give=row.size * THRESHOLD_SLACK / 2)

    def can_meet(self, requirements: Sequence[ir.Requirement]) -> bool | None:
        certain, rows = self._split(requirements)
        return _can_meet(self.pool(certain), list(rows.values()))

    def decide(self, requirements: Sequence[ir.Requirement], tolerance: float) -> Decision:
        certain, rows = self._split(requirements)
        pool, ceilings = self.pool(certain), {}
        if not pool.arena.playable:
            return Decision(Infeasible(), pool, rows)
        extremes = [requirement.name for requirement in requirements if requirement.threshold is None]
        for name in extremes:
            gain = self.gains[name]
            if isinstance(gain.quantity, Event) and _can_meet(self.pool([*certain, name]), list(rows.values())):
                certain.append(name)
                pool, ceilings[name] = self.pool(certain), 0.0
                continue
            if not rows and name == extremes[-1] and (quick := attain(pool, gain, _EXTREME_URGENCY, tolerance)):
                answer, rows[name], ceilings[name] = quick
                return Decision(answer, pool, rows, ceilings)
            found = maximise(pool, Goal(gain, tolerance * _EXTREME_SHARPNESS), list(rows.values()))
            if not isinstance(found, Found):
                return Decision(found, pool, rows)
            ceilings[name] = found.upper
            rows = {earlier: _eased(row, found.strategy, pool) for earlier, row in rows.items()}
            reached = found.strategy.gain(gain, pool.precision).lower
            rows[name] = Row(gain, Fraction(reached), tolerance * max(1.0, abs(reached)) / 2, _EXTREME_URGENCY)
        return Decision(maximise(pool, Goal(VALUE, tolerance), list(rows.values())), pool, rows, ceilings)

    def best(self, name: str, tolerance: float) -> Best:
        gain = self.gains[name]
        if isinstance(gain.quantity, Event) and self.pool([name]).arena.playable:
            return Best(Interval.exactly(0.0), None)
        return best_of(self.pool(), gain, tolerance)

    def _split(self, requirements: Sequence[ir.Requirement]) -> tuple[list[str], dict[str, Row]]:
        bounded = [requirement for requirement in requirements if requirement.threshold is not None]
        certain = [requirement.name for requirement in bounded if is_certain(requirement)]
        return certain, {each.name: self.row(each) for each in bounded if not is_certain(each)}


def best_of(pool: Pool, gain: Gain, tolerance: float) -> Best:
    found = maximise(pool, Goal(gain, tolerance))
    if not isinstance(found, Found):
        least = float("inf") if isinstance(found, Unbounded) else -float("inf")
        return Best(Interval(least if least > 0 else float("nan"), least, float("inf")), None)
    reached = found.strategy.gain(gain, tolerance / 16)
    upper = max(found.upper, reached.upper)
    return Best(replace(reached, upper=min(upper, 0.0) if gain.sign < 0 else upper), found.strategy)


def prices_of(decision: Decision, tolerance: float) -> dict[str, float | None]:
    """The slope on the tighter side of each threshold. At a corner of the curve, that takes a look beyond it."""
    found, pool, rows = decision.outcome, decision.pool, decision.rows
    assert isinstance(found, Found)
    prices = {name: price for name, price in zip(rows, found.prices, strict=True) if name not in decision.ceilings}
    slacks = {
        name: found.strategy.gain(rows[name].gain, pool.precision).lower - rows[name].threshold for name in prices
    }
    tight = [name for name, slack in slacks.items() if slack <= 10 * THRESHOLD_SLACK * rows[name].size]
    if len(found.strategy.parts) <= len(tight):
        for name in tight:
            tighter = {
                **rows,
                name: replace(rows[name], threshold=rows[name].threshold + _NUDGE * int(rows[name].size)),
            }
            beyond = maximise(pool, Goal(VALUE, tolerance / 100), list(tighter.values()))
            prices[name] = beyond.prices[list(rows).index(name)] if isinstance(beyond, Found) else None
    return prices


def _can_meet(pool: Pool, rows: Sequence[Row]) -> bool | None:
    if not pool.arena.playable or not rows:
        return pool.arena.playable
    outcome = pool.meet(rows)
    return isinstance(outcome, Found) if isinstance(outcome, Found | Infeasible) else None


def _eased(row: Row, strategy: Strategy, pool: Pool) -> Row:
    """What the strategy took of the row's give stays taken, so that it meets the next rows outright."""
    taken = max(Fraction(0), row.threshold - Fraction(strategy.gain(row.gain, pool.precision).lower))
    return replace(row, threshold=row.threshold - taken, give=max(0.0, row.give - float(taken)))

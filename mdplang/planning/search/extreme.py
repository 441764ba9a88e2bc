"""A quick way to a lone `max` or `min` under a clock: two inductions side by side, where the search would take turns.

One bounds the gain. The other maximises the value plus the gain at a steep price, which bounds the value of every
policy that gets as much of the gain as its plan does. If that plan is within the tolerance of both, it is the answer.
"""

from fractions import Fraction

import numpy as np

from mdplang.planning.score.figures import Interval
from mdplang.planning.score.gains import VALUE, Gain
from mdplang.planning.score.strategy import Strategy
from mdplang.planning.search.pool import Found, Pool, Row, less_thresholds, priced


def attain(pool: Pool, gain: Gain, urgency: float, tolerance: float) -> tuple[Found, Row, float] | None:
    """The answer, the row that it meets, and the proven ceiling on the gain; or None if the search is needed."""
    arena = pool.arena
    tail = arena.product.tail
    if not arena.timed_steps or (tail.horizon is None and tail.discount < 1):
        return None
    size = max(1.0, arena.timed_steps * float(np.abs(tail.rewards).max(initial=0.0)))
    prices, unbound = [urgency * size], Row(gain, Fraction(0), 0.0)
    both = arena.respond_and_bound(
        priced(VALUE, [unbound], prices), tolerance * size / 16, priced(gain, (), ()), tolerance / 8
    )
    if both is None:
        return None
    response, ceiling = both
    pool.runs.append(response.run)
    response.run.prepare([(gain.quantity, pool.precision), (VALUE.quantity, tolerance / 16)])
    reached, value = gain.of(response.run, pool.precision), VALUE.of(response.run, tolerance / 16)
    if not Interval(reached.estimate, reached.lower, ceiling).within(tolerance / 2):
        return None
    row = Row(gain, Fraction(reached.lower), 0.0, urgency)
    upper = less_thresholds(response.upper, [row], prices)
    if not Interval(value.estimate, value.lower, upper).within(0.9 * tolerance):
        return None
    return Found(Strategy(((1.0, response.run),)), upper, (None,)), row, ceiling

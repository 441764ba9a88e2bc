"""Backward induction with an implicit clock, in the units of step 0:

    V_t(s) = max over choices c of  discount^t r(c) + sum p(s') V_t+1(s')

A value of -inf marks a state from which something that must be certain is not. The checker has an induction of its own.
"""

from weakref import WeakKeyDictionary

import numpy as np

from mdplang import progress, work
from mdplang.checker.induction import Stretch, call_budgets
from mdplang.interval import ULP
from mdplang.kernels import kernel
from mdplang.limits import Limit
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.layout import Rows
from mdplang.mdp.repeats import halves
from mdplang.policy.plan import Plan
from mdplang.solve.tiles import OPEN, Index, Tiles, tile

PLAN_CHANGES = Limit("plan_changes", 100_000_000, "changes of action over time")

_SAME_LENGTH = 1e-4
_FORBIDDEN = -1e300  # stands for -inf, which a tile's weights of 0 would turn into NaN
_RISKS_FORBIDDEN = -1e180

_tiles: WeakKeyDictionary[Mdp, Tiles] = WeakKeyDictionary()


class Induction:
    """Values, actions and expected lengths of run at one step, moved back a stretch of steps at a time."""

    def __init__(self, values: Floats, actions: Indices, lengths: Floats | None, negligible: float = 0.0) -> None:
        """With `lengths`, ties go to the shorter run. A change of value below `negligible` is not passed on."""
        self._values, self._actions = np.maximum(values, _FORBIDDEN), actions.copy()
        self._lengths = np.empty(0) if lengths is None else lengths.copy()
        self._negligible = float(negligible)
        self._changes: list[Indices] = [np.zeros((3, 0), np.int32)]

    @property
    def values(self) -> Floats:
        return np.where(self._values > _FORBIDDEN, self._values, -np.inf)

    @property
    def plan(self) -> Plan:
        return Plan(self._actions, np.ascontiguousarray(np.concatenate(self._changes, axis=1)[:, ::-1]))

    def back_up(self, stretch: Stretch) -> None:
        mdp, steps, count = stretch.stage.mdp, stretch.steps, stretch.stage.mdp.state_count
        deciding, drawing = halves(mdp)
        if mdp not in _tiles:
            _tiles[mdp] = tile(deciding, until_moved=False)
        discount = float(mdp.discount) if stretch.rewards.any() else 1.0
        rows = deciding.rows._replace(rewards=np.pad(stretch.rewards, (0, 4)), discount=discount)
        model = (np.maximum(stretch.resting, _FORBIDDEN), mdp.actions, mdp.furthest_successors, stretch.live)
        worths = np.empty(int(np.diff(mdp.first_choice).max()) + 4)
        state, scratch = (self._values, self._lengths, self._actions), (*np.zeros((4, count)), worths)
        records = np.empty((3, 2 * count + 1024), np.int32)
        step, low = steps.stop, 0
        with progress.task("Planning backwards in time", len(steps)) as update:
            for budget in call_budgets(mdp, len(steps)):
                span = (steps.start, max(steps.start, step - budget), step, low)
                step, low, made, read = _back_up(
                    rows, drawing, _tiles[mdp], model, state, scratch, records, span, self._negligible
                )
                work.spend(read)
                self._record(records[:, :made])
                update(steps.stop - step)
                if step == steps.start:
                    break

    def _record(self, changes: Indices) -> None:
        if changes.size:
            self._changes.append(changes.copy())
            PLAN_CHANGES.verify(sum(part.shape[1] for part in self._changes), "the plan", advice="shorten the horizon")


@kernel
def _back_up(
    rows: Rows,
    drawing: Rows,
    tiles: Tiles,
    model: tuple[Floats, Indices, Indices, Indices],
    state: tuple[Floats, Floats, Indices],
    scratch: tuple[Floats, Floats, Floats, Floats, Floats],
    records: Indices,
    span: tuple[int, int, int, int],
    negligible: float,
) -> tuple[int, int, int, int]:
    first_choice, first_outcome, successors, probabilities, rewards, discount = rows
    first_tile, columns, patterns, weights = tiles
    resting, action_of, furthest, live = model
    values, lengths, actions = state
    new_values, new_lengths, later, later_lengths, worths = scratch
    if len(drawing.first_outcome) == 1:
        later, later_lengths = values, lengths
    origin, earliest, step, low = span
    made = read = 0
    while step > earliest and made + len(new_values) <= records.shape[1]:
        step -= 1
        high, weight = int(live[min(step - origin, len(live) - 1)]), discount ** float(step)
        for shared in range(len(drawing.first_outcome) - 1):
            mean = length = 0.0
            for outcome in range(drawing.first_outcome[shared], drawing.first_outcome[shared + 1]):
                chance, successor = drawing.probabilities[outcome], drawing.successors[outcome]
                mean += chance * values[successor]
                length += chance * lengths[successor] if len(lengths) else 0.0
            later[shared], later_lengths[shared] = mean, length
        read += int(drawing.first_outcome[-1])
        for here in range(Index(low), Index(high)):
            first, count = Index(first_choice[here]), Index(first_choice[here + Index(1)] - first_choice[here])
            if count == 0:
                new_values[here] = resting[here]
                continue
            lane, q0, q1, q2, q3 = Index(0), 0.0, 0.0, 0.0, 0.0
            for each in range(Index(first_tile[here]), Index(first_tile[here + Index(1)])):
                ending = patterns[each] & 3
                row = Index(patterns[each] - ending)
                for column in range(4):
                    value = later[Index(columns[Index(4) * each + Index(column)])]
                    q0 += weights[row] * value
                    q1 += weights[row + Index(1)] * value
                    q2 += weights[row + Index(2)] * value
                    q3 += weights[row + Index(3)] * value
                    row += Index(4)
                if ending != OPEN:
                    for total in (q0, q1, q2, q3):
                        worths[lane] = total + weight * rewards[first + lane]
                        lane += Index(1)
                    q0 = q1 = q2 = q3 = 0.0
            best = kept = _FORBIDDEN
            for offset in range(count):
                best = best if best > worths[offset] else worths[offset]
                kept = worths[offset] if action_of[first + offset] == actions[here] else kept
            if best < _RISKS_FORBIDDEN:
                new_values[here] = _FORBIDDEN
                continue
            new_values[here], tied = best, best - 8 * ULP * abs(best)
            if kept >= tied and not len(lengths):
                continue
            action, shortest = actions[here], np.inf
            for choice in range(first, first + count):
                if worths[choice - first] >= tied:
                    length = 1.0
                    for outcome in range(
                        first_outcome[choice], first_outcome[choice + Index(1)] if len(lengths) else 0
                    ):
                        length += probabilities[outcome] * later_lengths[successors[outcome]]
                    rank = length * (1 - 1e-12) if action_of[choice] == actions[here] else length  # so as not to dither
                    if rank < shortest * (1 - 1e-13):
                        action, shortest, new_lengths[here] = action_of[choice], rank, length
            if action != actions[here] and actions[here] >= 0:
                records[0, made], records[1, made], records[2, made] = step + 1, here, actions[here]
                made += 1
            actions[here] = action
        read += (8 + 8 * (len(lengths) > 0)) * max(int(first_tile[high]) - int(first_tile[min(low, high)]), 1)
        lowest_changed = len(new_values)
        for place in range(high - 1, low - 1, -1):
            at = Index(place)
            if abs(new_values[at] - values[at]) > negligible:
                values[at], lowest_changed = new_values[at], place
            if len(lengths) and abs(new_lengths[at] - lengths[at]) > _SAME_LENGTH:
                lengths[at], lowest_changed = new_lengths[at], place
        # A state none of whose successors changed would get the same value again.
        if discount == 1.0:
            while low > 0 and furthest[low - 1] >= lowest_changed:
                low -= 1
            while low < len(furthest) and furthest[low] < lowest_changed:
                low += 1
    return step, low, made, read

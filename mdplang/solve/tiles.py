"""The transitions in a form that sweeps fast: tiles of four choices by four successors.

A state's choices are taken four at a time, as a group, which has as many tiles as its successors need. Choices that
share a successor then share the load of its value, and no loop is left inside a tile. Most models repeat a few
patterns of weights, which are stored once, so the whole is far smaller than the model and stays in the cache.

With `until_moved`, a return to the same state is solved for in advance: the weights are those of the other successors,
discounted, over the chance of leaving. Otherwise they are the probabilities.
"""

from typing import NamedTuple

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.layout import Rows

Index = np.uint64  # sums of these stay unsigned
OPEN, ENDS_GROUP, ENDS_STATE = range(3)
PATTERN = 16  # weights, successor by successor
RECENT_PATTERNS = 1 << 14


class Tiles(NamedTuple):
    first: Indices  # (states + 1,)
    successors: Indices  # (4 * tiles,)  padded with the state itself, at weight 0
    patterns: Indices  # (tiles,)  where each one's pattern begins in `weights`, plus what the tile ends
    weights: Floats


def tile(mdp: Mdp, until_moved: bool = True) -> Tiles:
    outcomes = mdp.first_outcome[mdp.first_choice]
    widest = int(np.diff(outcomes).max()) + 4
    most = len(mdp.successors) // 4 + mdp.choice_count // 4 + mdp.state_count  # unwritten pages cost nothing
    tiles = Tiles(
        np.zeros(len(outcomes), np.uint32), np.empty(4 * most, np.uint32), np.empty(most, np.uint32), np.empty(0)
    )
    scratch = (
        np.full(mdp.state_count, -1, np.int32),
        np.zeros(4 * widest),
        np.zeros(4),
        np.zeros(RECENT_PATTERNS, np.uint32),
    )
    state, used = 0, PATTERN
    while state < mdp.state_count:
        weights = np.zeros(4 * used + PATTERN * (widest + 1000))
        weights[: len(tiles.weights)] = tiles.weights
        tiles = tiles._replace(weights=weights)
        state, used = _tile(mdp.rows, tiles, scratch, until_moved, state, used)
    count = tiles.first[-1]
    return Tiles(tiles.first, tiles.successors[: 4 * count], tiles.patterns[:count], tiles.weights[:used])


@kernel
def _tile(
    rows: Rows,
    tiles: Tiles,
    scratch: tuple[Indices, Floats, Floats, Indices],
    until_moved: bool,
    state: int,
    used: int,
) -> tuple[int, int]:
    """Goes on from this state until `weights` may overflow. Returns the next state and how many weights are used."""
    first_choice, first_outcome, successors, probabilities, _, discount = rows
    first, columns, patterns, weights = tiles
    column_of, block, leaving, recent = scratch
    count = np.int64(first[state])
    while state < len(column_of) and used + PATTERN * len(block) // 4 < len(weights):
        end = np.int64(first_choice[state + 1])
        for group in range(np.int64(first_choice[state]), end, 4):
            width = 0
            for choice in range(group, group + 4 if group + 4 < end else end):
                total = away = 0.0
                for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                    successor = successors[outcome]
                    total += probabilities[outcome]
                    if successor != state or not until_moved:
                        if column_of[successor] < 0:
                            column_of[successor], columns[4 * count + width] = width, successor
                            width += 1
                        block[Index(4 * column_of[successor] + choice - group)] = probabilities[outcome]
                        away += probabilities[outcome]
                leaving[choice - group] = (1 - discount) * total + discount * away if until_moved else discount
            while width == 0 or width & 3:
                columns[4 * count + width] = state
                width += 1
            for begin in range(0, 4 * width, 16):
                mark = 0.0
                for entry in range(PATTERN):
                    weight, block[Index(begin + entry)] = block[Index(begin + entry)], 0.0
                    weight = weights[Index(used + entry)] = discount * weight / leaving[entry & 3] if weight else 0.0
                    mark += weight * (entry + 0.3) * (entry + 1.7)
                slot = np.int64(mark * 1234567.891) & (RECENT_PATTERNS - 1)
                entry = 0
                while entry < PATTERN and weights[Index(recent[slot] + entry)] == weights[Index(used + entry)]:
                    entry += 1
                if entry < PATTERN:
                    recent[slot] = used
                    used += PATTERN
                patterns[count] = recent[slot]
                for entry in range(4 * count, 4 * count + 4):
                    column_of[columns[entry]] = -1
                count += 1
            patterns[count - 1] += ENDS_GROUP if group + 4 < end else ENDS_STATE
        state += 1
        first[state] = count
    return state, used

"""The unique table, the cache of results and the collector, as kernels.

A node is two words. The first holds its two children, or a leaf's float. The second holds its level, and the next node
in its bucket. Children always come before their parents, which lets the collector work in plain sweeps.

An operation recurses on a stack of its own, so it can stop for room or for Ctrl-C and go on later.
"""

from typing import Any, NamedTuple

import numpy as np

from mdplang.diagrams.frozen import LEAF, Frozen
from mdplang.kernels import kernel
from mdplang.mdp import Indices

# The order of the field. A float holds the sum of two of its elements. It is the first prime after e / 3 * 2^52,
# because one near a power of 2 would make some plain fractions equal, such as 2^-52 and 1/47.
PRIME = 4_080_684_343_245_403
MOST_NODES = 2**26
TINY = 1e-300  # no product of other numbers than 0 is smaller, so what is possible stays possible

ZERO, ONE, MINUS_INFINITY = range(3)  # nodes

# Operations. The product of semiring s is s, and its sum is PLUS + s.
TIMES, FIELD_TIMES, AND, ONLY_IF, PLUS, FIELD_PLUS, OR, MAX, MIN, EQUAL, MINUS, LESS, ROUNDED_UP, IF_THEN_ELSE = range(
    14
)
SUM_OF_PRODUCTS = 16  # plus s: over the variables of a cube
EXPECTATION = 20  # plus s: the same, where the first operand is a distribution over them

# Cells of `Tables.counts`. Only the first LINES of the cache are used, since a small one stays near the processor
COUNT, DEPTH, RESULT, LAST_LEVEL, CURSOR, LINES, STEPS = range(7)
# Cells of a frame of the stack
OPERATION, FIRST, SECOND, THIRD, PHASE, LEVEL, LOW = range(7)
FRAME = 7
_BEGUN, _HAS_LOW, _HAS_HIGH, _HAS_SUM = range(4)

_MOST_STEPS = 5_000_000  # of one call
_HALF = 2**32 - 1
_ID = MOST_NODES - 1
_LIMB = 2**26 - 1


class Tables(NamedTuple):
    nodes: Indices  # 64 bits, like the cache, the stack and the counts
    buckets: Indices  # the latest node with each hash, or -1
    cache: Indices  # direct-mapped, with two words for each line
    marks: Indices  # for each node; 0 between calls
    stack: Indices
    counts: Indices


@kernel
def run(tables: Tables) -> bool:
    """Work on the operation on the stack. False if it stopped short, for lack of room or because it takes long."""
    nodes, _, cache, marks, stack, counts = tables
    depth, result, steps, budget = counts[DEPTH], counts[RESULT], 0, _budget(counts)
    while depth > 0 and steps < budget and counts[COUNT] < len(marks):
        steps, at = steps + 1, FRAME * (depth - 1)
        operation, f, g, h, phase = (
            stack[at],
            stack[at + FIRST],
            stack[at + SECOND],
            stack[at + THIRD],
            stack[at + PHASE],
        )
        if phase == _BEGUN:
            if operation >= SUM_OF_PRODUCTS and h == ONE:
                operation, h = operation & 3, ZERO
            if f > g and operation <= EQUAL and operation != ONLY_IF:
                f, g = g, f
            result = _at_once(tables, operation, f, g, h)
            if result < 0:
                key = f | g << 26 | operation << 52
                line = 2 * (_hash(key, h) & (counts[LINES] - 1))
                result = cache[line + 1] >> 26 if cache[line] == key and cache[line + 1] & _ID == h else -1
            if result >= 0:
                depth -= 1
                continue
            stack[at], stack[at + FIRST], stack[at + SECOND], stack[at + THIRD] = operation, f, g, h
            stack[at + LEVEL] = min(nodes[2 * f + 1], nodes[2 * g + 1], nodes[2 * h + 1]) >> 32
        level = stack[at + LEVEL]
        is_summed = operation >= SUM_OF_PRODUCTS and nodes[2 * h + 1] >> 32 == level
        if phase == _HAS_LOW and is_summed and result == ONE and operation & 3 == AND:
            phase = _HAS_SUM
        stack[at + PHASE] = phase + 1
        if phase <= _HAS_LOW:
            stack[at + LOW], at = result, at + FRAME
            stack[at] = SUM_OF_PRODUCTS + (operation & 3) if is_summed else operation
            stack[at + FIRST], stack[at + SECOND] = _child(nodes, f, level, phase), _child(nodes, g, level, phase)
            stack[at + THIRD], stack[at + PHASE] = _child(nodes, h, level, 1 if is_summed else phase), _BEGUN
            depth += 1
        elif phase == _HAS_HIGH and is_summed:
            low, at = stack[at + LOW], at + FRAME
            stack[at], stack[at + FIRST], stack[at + SECOND] = PLUS + (operation & 3), low, result
            stack[at + THIRD], stack[at + PHASE] = ZERO, _BEGUN
            depth += 1
        else:
            if phase == _HAS_HIGH:
                result = _decision(tables, level, stack[at + LOW], result)
            key = f | g << 26 | operation << 52
            line = 2 * (_hash(key, h) & (counts[LINES] - 1))
            cache[line], cache[line + 1] = key, h | result << 26
            depth -= 1
    counts[DEPTH], counts[RESULT] = depth, result
    counts[STEPS] += steps
    return depth == 0


@kernel
def _budget(counts: Indices) -> int:
    return min(8 * counts[LINES], _MOST_STEPS)


@kernel
def _at_once(tables: Tables, operation: int, f: int, g: int, h: int) -> int:
    """The result if it takes no recursion, or else -1. Where the order does not matter, f is the earlier node."""
    nodes, found = tables.nodes, -1
    if operation >= SUM_OF_PRODUCTS:
        if operation >= EXPECTATION and nodes[2 * g + 1] >> 32 > tables.counts[LAST_LEVEL]:
            found = g
        elif operation & 3 == ONLY_IF:
            found = MINUS_INFINITY if f == ZERO or g == MINUS_INFINITY else -1
        elif f == ZERO or g == ZERO:
            found = ZERO
        return found
    if operation == IF_THEN_ELSE:
        return h if f == ZERO else g if f == ONE or g == h else f if g == ONE and h == ZERO else -1
    if operation <= ONLY_IF:
        found = g if f == ONE else (MINUS_INFINITY if operation == ONLY_IF else ZERO) if f == ZERO else -1
    elif operation <= OR:
        found = g if f == ZERO else ONE if operation == OR and f == ONE else -1
    elif operation == MAX:
        found = g if f == MINUS_INFINITY else -1
    elif operation == MINUS:
        found = f if g == ZERO else -1
    if f == g and (operation == AND or OR <= operation <= LESS):
        found = f if operation < EQUAL else ONE if operation == EQUAL else ZERO
    if found < 0 and nodes[2 * f + 1] >> 32 == LEAF and nodes[2 * g + 1] >> 32 == LEAF:
        x, y = np.int64(nodes[2 * f]).view(np.float64), np.int64(nodes[2 * g]).view(np.float64)
        found = _leaf(tables, _calculate(operation, x, y))
    return found


@kernel
def _last_bits(a: np.int64, b: np.int64) -> np.int64:
    """A number with the same last 56 bits as their product, which is found without overflow."""
    middle = (a >> 26) * (b & _LIMB) + (a & _LIMB) * (b >> 26)
    return (a & _LIMB) * (b & _LIMB) + ((middle & 2**30 - 1) << 26) + (((a >> 26) * (b >> 26) & 15) << 52)


@kernel
def _calculate(operation: int, x: Any, y: Any) -> Any:
    if operation == TIMES:
        return x * y if abs(x * y) >= TINY else TINY if (x > 0) == (y > 0) else -TINY
    if operation == PLUS:
        return x + y
    if operation == FIELD_PLUS:
        return x + y - PRIME if x + y >= PRIME else x + y
    if operation == FIELD_TIMES:
        # Floats give the quotient to within 2, so the remainder shows in the products' last 56 bits.
        rest = _last_bits(np.int64(x), np.int64(y)) - _last_bits(np.int64(x * y / PRIME) - 3, np.int64(PRIME))
        return float((rest & 2**56 - 1) % PRIME)
    if operation == ROUNDED_UP:  # y is a mask of the bits to drop
        return np.int64(np.float64(x).view(np.int64) + np.int64(y) * (x > 0) & ~np.int64(y)).view(np.float64)
    if operation == MAX:
        return max(x, y)
    if operation == MIN:
        return min(x, y)
    return x - y if operation == MINUS else 1.0 if operation == LESS and x < y else 0.0


@kernel
def _child(nodes: Indices, node: int, level: int, side: int) -> int:
    return nodes[2 * node] >> 32 * side & _HALF if nodes[2 * node + 1] >> 32 == level else node


@kernel
def _hash(word: int, other: int) -> int:
    mixed = (word & 0x3FFFFFFF) * 2654435761 + (word >> 30 & 0x3FFFFFFF) * 2246822519 + other * 1640531513
    return (mixed ^ mixed >> 31) + (mixed >> 17) + (word >> 60 & 15) * 40503


@kernel
def _leaf(tables: Tables, value: float) -> int:
    return _unique(tables, LEAF, np.float64(value + 0.0).view(np.int64))  # the sum makes one zero of the two


@kernel
def _decision(tables: Tables, level: int, low: int, high: int) -> int:
    return low if low == high else _unique(tables, level, low | high << 32)


@kernel
def _unique(tables: Tables, level: int, word: Any) -> Any:
    nodes, buckets, _, _, _, counts = tables
    bucket = _hash(word, level & 0x3FFFFFFF) & (len(buckets) - 1)
    node = first = np.int64(buckets[bucket])
    while node >= 0 and (nodes[2 * node] != word or nodes[2 * node + 1] >> 32 != level):
        node = (nodes[2 * node + 1] & _HALF) - 1
    if node < 0:
        node = counts[COUNT]
        nodes[2 * node], nodes[2 * node + 1] = word, level << 32 | first + 1
        buckets[bucket], counts[COUNT] = node, node + 1
    return node


@kernel
def thaw(tables: Tables, frozen: Frozen, found: Indices) -> None:
    """Fills in `found` where it is negative. There must be room for that many nodes."""
    levels, lows, highs, values = frozen
    for place in range(len(levels)):
        if found[place] < 0 and levels[place] == LEAF:
            found[place] = _leaf(tables, values[place])
        elif found[place] < 0:
            found[place] = _decision(tables, np.int64(levels[place]), found[lows[place]], found[highs[place]])


@kernel
def compose(tables: Tables, frozen: Frozen, conditions: Indices, found: Indices) -> bool:
    """The same with a condition in place of each node's variable, in any order. It may stop short, like `run`."""
    (levels, lows, highs, values), (_, _, _, marks, stack, counts) = frozen, tables
    end = counts[STEPS] + _budget(counts)
    while counts[CURSOR] < len(levels) and counts[COUNT] < len(marks) and counts[STEPS] < end:
        place = counts[CURSOR]
        if levels[place] == LEAF:
            found[place], counts[CURSOR] = _leaf(tables, values[place]), place + 1
            continue
        if counts[DEPTH] == 0:
            stack[OPERATION], stack[FIRST], stack[PHASE], counts[DEPTH] = IF_THEN_ELSE, conditions[place], _BEGUN, 1
            stack[SECOND], stack[THIRD] = found[highs[place]], found[lows[place]]
        if run(tables):
            found[place], counts[CURSOR] = counts[RESULT], place + 1
    return counts[CURSOR] == len(levels)


@kernel
def list_nodes(tables: Tables, root: int, listed: Indices) -> int:
    """Those below the root, children first, each marked with its place plus 1. Returns how many."""
    nodes, _, _, marks, stack, _ = tables
    count, depth, stack[0] = 0, 1, root
    while depth > 0:
        node = stack[depth - 1]
        low, high, is_leaf = nodes[2 * node] & _HALF, nodes[2 * node] >> 32, nodes[2 * node + 1] >> 32 == LEAF
        if is_leaf or (marks[low] and marks[high]):
            listed[count], marks[node] = node, count + 1
            count, depth = count + 1, depth - 1
        else:
            stack[depth], depth = high if marks[low] else low, depth + 1
    return count


@kernel
def freeze(tables: Tables, listed: Indices, frozen: Frozen) -> None:
    """Copies the nodes that were listed, and clears their marks."""
    (nodes, _, _, marks, _, _), (levels, lows, highs, values) = tables, frozen
    for place in range(len(levels)):
        word, levels[place] = nodes[2 * listed[place]], nodes[2 * listed[place] + 1] >> 32
        if levels[place] == LEAF:
            lows[place], highs[place], values[place] = place, place, np.int64(word).view(np.float64)
        else:
            lows[place], highs[place], values[place] = marks[word & _HALF] - 1, marks[word >> 32] - 1, 0.0
    for place in range(len(levels)):
        marks[listed[place]] = 0


@kernel
def compact(tables: Tables, roots: Indices) -> None:
    """Keeps only the nodes below the roots, which get their new numbers. The buckets and the cache are then stale."""
    nodes, _, _, marks, _, counts = tables
    for root in roots:
        marks[root] = 1
    for node in range(counts[COUNT] - 1, -1, -1):
        if marks[node] and nodes[2 * node + 1] >> 32 != LEAF:
            marks[nodes[2 * node] & _HALF] = marks[nodes[2 * node] >> 32] = 1
    kept = 0
    for node in range(counts[COUNT]):
        if marks[node]:
            word = nodes[2 * node]
            if nodes[2 * node + 1] >> 32 != LEAF:
                word = np.int64(marks[word & _HALF] - 1) | np.int64(marks[word >> 32] - 1) << 32
            nodes[2 * kept], nodes[2 * kept + 1] = word, nodes[2 * node + 1]
            marks[node] = kept = kept + 1
    for place in range(len(roots)):
        roots[place] = marks[roots[place]] - 1
    for node in range(counts[COUNT]):
        marks[node] = 0
    counts[COUNT] = kept


@kernel
def rehash(tables: Tables) -> None:
    """Into empty buckets."""
    nodes, buckets, _, _, _, counts = tables
    for node in range(counts[COUNT]):
        level = nodes[2 * node + 1] >> 32
        bucket = _hash(nodes[2 * node], level & 0x3FFFFFFF) & (len(buckets) - 1)
        nodes[2 * node + 1], buckets[bucket] = level << 32 | np.int64(buckets[bucket]) + 1, node

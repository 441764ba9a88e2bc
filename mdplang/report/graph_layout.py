"""Where the nodes, links and labels of a graph go, so that none hides another."""

import cmath
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from mdplang.report.shapes import Curve, Link, Node, Point, Points, along

_WIDEST = 1000  # what a card holds on a desktop
_LINK_ROOM = 46 + 46j  # between two nodes that are one link apart
_ROUNDS = 120
_MOST_CROWDED = 0.3

_SHARES = np.linspace(0, 1, 41)
_BENDS = (0.15, 0.3, 0.45, 0.6, 0.8, 1.0, 1.2)  # in radians
_CLEARANCE = 4 + 4j


class Obstacles:
    def __init__(self, nodes: Sequence[Node]) -> None:
        self._centres = np.array([node.centre for node in nodes], complex)
        self._sizes = np.array([node.size for node in nodes], complex)

    def touching(self, points: Points, size: Point) -> NDArray[np.bool_]:
        """[point, node]: whether a box of this half size around the point touches the node."""
        apart, reach = points[:, None] - self._centres, self._sizes + size
        return (np.abs(apart.real) < reach.real) & (np.abs(apart.imag) < reach.imag)

    def clearest(self, curves: Iterable[Curve], start: Node, end: Node) -> Curve:
        """The first that passes behind no other node, where it would seem to end. Or else the nearest to that."""
        others = (self._centres != start.centre) & (self._centres != end.centre)
        tried = []
        for curve in curves:
            tried.append((self.touching(along(curve, _SHARES), _CLEARANCE)[:, others].sum(), curve))
            if not tried[-1][0]:
                break
        return min(tried, key=lambda each: each[0])[1]


def arranged(nodes: Sequence[Node], links: Sequence[tuple[int, int]]) -> list[Node]:
    size = complex(max(node.size.real for node in nodes), max(node.size.imag for node in nodes))
    cell = 2 * size + _LINK_ROOM
    points = _folded(_stress_majorization(len(nodes), links), max(3, int(_WIDEST / cell.real)))
    # Wide labels would flatten every slanting link if only the columns moved apart.
    row = max(cell.imag, cell.real / 2)
    placed: list[Node] = []
    for node, point in zip(nodes, points, strict=True):
        obstacles, wanted = Obstacles(placed), complex(point.real * cell.real, point.imag * row)
        spots = (wanted + cmath.rect(3 * turn, turn) for turn in count())
        room = node.size + _LINK_ROOM / 2
        centre = next(spot for spot in spots if not obstacles.touching(np.array([spot]), room).any())
        placed.append(replace(node, centre=centre))
    return placed


def bows(start: Node, end: Node, two_way: bool) -> Iterator[Curve]:
    """Ever more bent. A two-way link keeps to its left, so that the way back has the other side."""
    bends = _BENDS[1:] if two_way else (0, *(side * bend for bend in _BENDS for side in (1, -1)))
    for bend in bends:
        way = end.centre - start.centre
        first = start.edge_towards(start.centre + way * cmath.rect(1, -bend))
        last = end.edge_towards(end.centre - way * cmath.rect(1, bend))
        third = (last - first) / 3
        yield first, first + third * cmath.rect(1, -bend), last - third * cmath.rect(1, bend), last


def loop(node: Node, curves: Sequence[Curve], obstacles: Obstacles) -> Curve:
    """From a node to itself, on the side that is furthest from the other curves."""
    taken = np.concatenate([[node.centre + 1000j], *(along(curve, _SHARES) for curve in curves)])

    def towards(way: Point) -> Curve:
        first, last = (node.edge_towards(node.centre + way * node.size.imag + side * 5j * way) for side in (-1, 1))
        return first, first + way * (22 - 14j), last + way * (22 + 14j), last

    def room(curve: Curve) -> float:
        return min(float(np.abs(taken - along(curve, _SHARES[20:21])).min()), 16)

    loops = [towards(way) for way in (-1j, 1j, -1, 1, *(cmath.rect(1, (odd + 0.5) * cmath.pi / 2) for odd in range(4)))]
    return obstacles.clearest(sorted(loops, key=room, reverse=True), node, node)


def labels_on(links: Sequence[Link], labels: dict[int, Node], nodes: Sequence[Node]) -> list[Node] | None:
    """Each label on the link with its number, where no other link passes if it can be. None if one finds no room."""
    traces = np.array([along(link.curve, np.linspace(0, 1, 121)) for link in links])
    placed: list[Node] = []
    # A short link has the fewest spots to choose from.
    for number in sorted(labels, key=lambda number: np.abs(np.diff(traces[number])).sum()):
        label, spots = labels[number], traces[number, 6:-12:2]
        apart = spots[:, None, None] - np.delete(traces, number, axis=0)
        crossed = ((np.abs(apart.real) < label.size.real) & (np.abs(apart.imag) < label.size.imag)).any(axis=2)
        free = ~Obstacles([*nodes, *placed]).touching(spots, label.size + 1 + 1j).any(axis=1)
        free &= np.abs(spots - traces[number, -1]) > 16  # leaves the arrow's head in sight
        if not free.any():
            return None
        cost = crossed.sum(axis=1) + np.abs(np.linspace(-0.3, 0.7, len(spots)))
        placed.append(replace(label, centre=complex(spots[free][cost[free].argmin()])))
    return placed


def _folded(points: Points, columns: int) -> Points:
    """A chain that is too long for one row goes to and fro."""
    if np.ptp(points.real) < columns or np.ptp(points.imag) > 0.8:
        return points
    row, column = np.divmod(points.real.argsort().argsort(), columns)
    return np.where(row % 2, columns - 1 - column, column) + 1.2j * row


def _stress_majorization(nodes: int, links: Sequence[tuple[int, int]]) -> Points:
    """Points whose distances come close to the number of links between them."""
    if nodes == 1:
        return np.zeros(1, complex)
    hops = np.where(np.eye(nodes), 0.0, np.inf)
    for start, end in links:
        hops[start, end] = hops[end, start] = 1
    for middle in range(nodes):
        hops = np.minimum(hops, hops[:, [middle]] + hops[middle])
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1

    centring = np.eye(nodes) - 1 / nodes
    sizes, directions = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    points = (directions[:, -2:] * np.sqrt(np.abs(sizes[-2:]))) @ np.array([1j, 1])
    points += 0.05 * np.exp(1j * np.arange(nodes))  # parts the states that have the same neighbours

    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(_ROUNDS):
        points = inverse @ (weights * hops * np.exp(1j * np.angle(points[:, None] - points))).sum(axis=1)
    # Where nearly all are linked, they cannot all be one link apart, and would be drawn on top of each other.
    nearest = np.abs(points[:, None] - points)[hops > 0].min(initial=1.0)
    return _upright(points / max(nearest, _MOST_CROWDED), links)


def _upright(points: Points, links: Sequence[tuple[int, int]]) -> Points:
    """Turned so that links lie along the axes as far as they can, wider than tall, with state 0 at the top left."""
    level = points * np.exp(-0.5j * np.angle((points**2).sum()))
    if np.ptp(level.real) > 3 * np.ptp(level.imag):  # at a slant, a long graph would leave its card nearly empty
        points = level
    else:
        points = points * np.exp(-0.25j * np.angle(sum((points[start] - points[end]) ** 4 for start, end in links)))
    xs, ys = points.real, points.imag
    if np.ptp(ys) > np.ptp(xs):
        xs, ys = ys, xs
    return np.copysign(1, -xs[0]) * xs + 1j * np.copysign(1, -ys[0]) * ys

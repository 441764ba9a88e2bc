"""A model and its abstraction as graphs, laid out here and drawn by `templates/diagram.html`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from mdplang import colours
from mdplang.mdp import Mdp
from mdplang.report.page import number
from mdplang.solved import BaseSolution
from mdplang.variables import show_value

Point = complex  # x + y j, with y growing downwards

_HEAD_LENGTH, _HEAD_WIDTH = 7, 3

_TINY_STATES, _TINY_ACTIONS, _TINY_OUTCOMES = 8, 4, 36
_SMALL_STATES, _SMALL_OUTCOMES, _SMALL_LINKS = 64, 4_000, 220
_GAP = 108

_ROUNDS = 120
_MOST_CROWDED = 0.3


@dataclass(frozen=True)
class Node:
    centre: Point
    label: str
    kind: Literal["state", "terminal", "action", "variable", "random", "payment", "heading"]
    size: Point  # half its width and height
    fill: str | None = None
    tooltip: str = ""

    def edge_towards(self, point: Point) -> Point:
        way = point - self.centre or 1
        return self.centre + way / abs(complex(way.real / self.size.real, way.imag / self.size.imag))


@dataclass(frozen=True)
class Link:
    """A cubic curve."""

    points: tuple[Point, Point, Point, Point]
    label: str = ""
    tooltip: str = ""
    pointed: bool = True
    tone: int | None = None  # one of the page's series colours

    @staticmethod
    def straight(start: Node, end: Node, tooltip: str = "", pointed: bool = True, tone: int | None = None) -> Link:
        first, last = start.edge_towards(end.centre), end.edge_towards(start.centre)
        return Link((first, first, first, last), "", tooltip, pointed, tone)

    def at(self, share: float) -> Point:
        rest = 1 - share
        weights = (rest**3, 3 * rest**2 * share, 3 * rest * share**2, share**3)
        return sum(weight * point for weight, point in zip(weights, self.points, strict=True))

    @property
    def path(self) -> str:
        return "M{} C{} {} {}".format(*map(_pair, self.points))

    @property
    def head(self) -> str:
        tip, way = self.points[3], self.points[3] - self.points[2] or 1
        corners = (tip - way / abs(way) * complex(_HEAD_LENGTH, side * _HEAD_WIDTH) for side in (-1, 1))
        return " ".join(map(_pair, (tip, *corners)))


@dataclass(frozen=True)
class Diagram:
    nodes: list[Node] = field(default_factory=list)
    links: list[Link] = field(default_factory=list)

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Left, top, width and height."""
        points = [node.centre + side * node.size for node in self.nodes for side in (-1, 1)]
        points += [link.at(share / 4) for link in self.links for share in (1, 2, 3)]
        xs, ys = [point.real for point in points], [point.imag for point in points]
        return int(min(xs)) - 12, int(min(ys)) - 12, int(max(xs) - min(xs)) + 24, int(max(ys) - min(ys)) + 24


def text_size(label: str, half_height: float, least: float = 0) -> Point:
    return complex(max(least, half_height, 7 + 3.4 * len(label)), half_height)


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}\N{HORIZONTAL ELLIPSIS}"


def _pair(point: Point) -> str:
    return f"{point.real:.1f},{point.imag:.1f}"


@dataclass(frozen=True)
class Naming:
    label: Callable[[int], str]
    tooltip: Callable[[int], str]
    block: Callable[[int], int | None]

    def node(self, mdp: Mdp, state: int, centre: Point, radius: float) -> Node:
        label, block = shortened(self.label(state), 12), self.block(state)
        fill = None if block is None else colours.BLOCKS[block % len(colours.BLOCKS)]
        kind = "terminal" if mdp.terminal[state] else "state"
        return Node(centre, label, kind, text_size(label, radius), fill, self.tooltip(state))  # type: ignore[arg-type]


@dataclass(frozen=True)
class ModelDiagram:
    heading: str
    mdp: Mdp
    diagram: Diagram | None
    has_actions: bool


def model_diagrams(solution: BaseSolution) -> list[ModelDiagram]:
    """Nothing, if none is small enough. A grid has its map, so it is drawn only beside an abstraction."""
    model, abstraction = solution.model, solution.abstraction
    if model.program.grid and not abstraction:
        return []
    states = model.states
    full = Naming(
        label=lambda state: ",".join(map(show_value, states[state].values())),
        tooltip=states.show,
        block=lambda state: int(abstraction.block_of_state[state]) if abstraction else None,
    )
    drawn = [_draw("The full model" if abstraction else "The model", model.mdp, full)]
    if abstraction:

        def members(block: int) -> str:
            inside = np.flatnonzero(abstraction.block_of_state == block)
            more = f"\nand {len(inside) - 4:,} more" if len(inside) > 4 else ""
            return "\n".join(states.show(state) for state in inside[:4]) + more

        drawn.append(_draw("The small model", abstraction.mdp, Naming(lambda block: f"c{block}", members, int)))
    return [each for each in drawn if each.diagram]


def _draw(heading: str, mdp: Mdp, naming: Naming) -> ModelDiagram:
    outcomes = len(mdp.successors)
    if mdp.state_count > _SMALL_STATES or outcomes > _SMALL_OUTCOMES:
        return ModelDiagram(heading, mdp, None, False)
    if (
        mdp.state_count <= _TINY_STATES
        and outcomes <= _TINY_OUTCOMES
        and np.diff(mdp.first_choice).max() <= _TINY_ACTIONS
    ):
        return ModelDiagram(heading, mdp, _arcs(mdp, naming), True)
    return ModelDiagram(heading, mdp, _network(mdp, naming), False)


def _arcs(mdp: Mdp, naming: Naming) -> Diagram:
    """States in a row. Their actions sit above and below, and an arc runs from each to its outcomes."""
    gap = _GAP * (1.7 if np.diff(mdp.first_choice).max() > 2 else 1)
    states = [naming.node(mdp, state, gap * state, 18) for state in range(mdp.state_count)]
    diagram = Diagram(list(states))
    for state, node in enumerate(states):
        choices = mdp.choices_of(state)
        for rank, choice in enumerate(choices):
            outward, tone = (1j if rank % 2 else -1j), int(mdp.actions[choice]) % 6
            shift = (0.2 if rank > 1 else -0.2) * gap if len(choices) > 2 else 0.3 * gap
            label = shortened(mdp.action_names[mdp.actions[choice]], 12)
            label += f" {'+' * int(mdp.rewards[choice] > 0)}{number(mdp.rewards[choice], 3)}" * bool(
                mdp.rewards[choice]
            )
            action = Node(node.centre + shift + 62 * outward, label, "action", text_size(label, 10))
            diagram.nodes.append(action)
            diagram.links.append(Link.straight(node, action, pointed=False, tone=tone))
            outcomes = mdp.outcomes_of(choice)
            for successor, chance in zip(mdp.successors[outcomes], mdp.probabilities[outcomes], strict=True):
                points = _arc(action, states[successor], outward, int(successor) - state)
                diagram.links.append(Link(points, number(chance, 2), tone=tone))
    return diagram


def _arc(action: Node, target: Node, outward: Point, distance: int) -> tuple[Point, Point, Point, Point]:
    if distance == 1:
        leaving, arriving = action.centre + action.size.real + 14, target.centre + 44 * outward - 12
    elif distance == 0:
        side = 1 if action.centre.real > target.centre.real else -1
        leaving, arriving = action.centre - 34 * outward + 22 * side, target.centre + 12 * outward + 46 * side
    else:
        lift, way = (36 + 22 * abs(distance)) * outward, np.sign(distance)
        leaving, arriving = action.centre + lift + 16 * way, target.centre + 84 * outward + lift - 26 + 3 * distance
    return action.edge_towards(leaving), leaving, arriving, target.edge_towards(arriving)


def _network(mdp: Mdp, naming: Naming) -> Diagram | None:
    ways: dict[tuple[int, int], list[str]] = defaultdict(list)
    for choice, state in enumerate(mdp.owners.tolist()):
        outcomes = mdp.outcomes_of(choice)
        for successor, chance in zip(mdp.successors[outcomes].tolist(), mdp.probabilities[outcomes], strict=True):
            if successor != state:
                ways[state, successor].append(f"{mdp.action_names[mdp.actions[choice]]}: {chance:.3g}")
    if len(ways) > _SMALL_LINKS:
        return None
    centres = spread_out(mdp.state_count, list(ways)) * 76
    nodes = [naming.node(mdp, state, complex(centre), 15) for state, centre in enumerate(centres)]
    links = [Link.straight(nodes[start], nodes[end], "\n".join(lines)) for (start, end), lines in ways.items()]
    return Diagram(nodes, links)


def spread_out(count: int, links: Sequence[tuple[int, int]]) -> NDArray[np.complex128]:
    """Points whose distances come close to the number of links between them."""
    hops = np.where(np.eye(count), 0.0, np.inf)
    for start, end in links:
        hops[start, end] = hops[end, start] = 1
    for middle in range(count):
        hops = np.minimum(hops, hops[:, [middle]] + hops[middle])
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1

    centring = np.eye(count) - 1 / count
    sizes, directions = np.linalg.eigh(-centring @ hops**2 @ centring / 2)
    points = (directions[:, -2:] * np.sqrt(np.abs(sizes[-2:]))) @ np.array([1j, 1])
    points += 0.05 * np.exp(1j * np.arange(count))  # parts the states that have the same neighbours

    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.pinv(np.diag(weights.sum(axis=1)) - weights)
    for _ in range(_ROUNDS):
        points = inverse @ (weights * hops * np.exp(1j * np.angle(points[:, None] - points))).sum(axis=1)
    # Where nearly all are linked, they cannot all be one link apart, and would be drawn on top of each other.
    nearest = np.abs(points[:, None] - points)[hops > 0].min(initial=1.0)
    return _upright(points / max(nearest, _MOST_CROWDED), links)


def _upright(points: NDArray[np.complex128], links: Sequence[tuple[int, int]]) -> NDArray[np.complex128]:
    """Turned so that links lie along the axes as far as they can, wider than tall, with state 0 at the top left."""
    points = points * np.exp(-0.25j * np.angle(sum((points[start] - points[end]) ** 4 for start, end in links)))
    xs, ys = points.real, points.imag
    if np.ptp(ys) > np.ptp(xs):
        xs, ys = ys, xs
    return np.copysign(1, -xs[0]) * xs + 1j * np.copysign(1, -ys[0]) * ys

"""A model and its abstraction as graphs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from mdplang import colours
from mdplang.mdp import Mdp
from mdplang.report import verdict
from mdplang.report.graph_layout import Obstacles, arranged, bows, labels_on, loop
from mdplang.report.page import number, typeset
from mdplang.report.shapes import Curve, Diagram, Drawing, Link, Node, Point, text_size
from mdplang.scene.wording import describe, wording
from mdplang.solved import BaseSolution
from mdplang.variables import show_value

_TINY_STATES, _TINY_ACTIONS, _TINY_OUTCOMES = 8, 4, 36
_SMALL_STATES, _SMALL_OUTCOMES, _SMALL_LINKS = 64, 4_000, 220
_LONGEST_LABEL = 20

_LANE = 24  # on either side of a state, kept free of actions for the arrows that arrive
_RISE = 70  # from the row of states to a row of actions


@dataclass(frozen=True)
class Naming:
    label: Callable[[int], str]
    tooltip: Callable[[int], str]
    block: Callable[[int], int | None]
    meaning: str  # of a label

    def node(self, mdp: Mdp, state: int) -> Node:
        label, block = self.label(state), self.block(state)
        fill = None if block is None else colours.BLOCKS[block % len(colours.BLOCKS)]
        size = text_size(label, 16)
        return Node(0, label, "terminal" if mdp.terminal[state] else "state", size, fill, self.tooltip(state))


def model_diagrams(solution: BaseSolution) -> list[Drawing]:
    """A grid has its map, so it is drawn only beside an abstraction."""
    model, abstraction = solution.model, solution.abstraction
    states = model.states

    def values(state: int) -> str:
        return ",".join(map(show_value, states[state].values()))

    def show(state: int) -> str:
        return describe(states.variables, states.rows[state].tolist())

    meaning = f"A state shows {', '.join(wording(each).label for each in model.program.variables) or 'its values'}."
    if abstraction is None:
        naming = Naming(values, show, lambda state: None, meaning)
        return [] if model.program.grid else [_draw("The model", model.mdp, naming)]
    blocks = abstraction.block_of_state

    def members(block: int) -> str:
        inside = np.flatnonzero(blocks == block)
        more = f"\nand {len(inside) - 4:,} more" if len(inside) > 4 else ""
        return "\n".join(show(state) for state in inside[:4]) + more

    full = Naming(values, lambda state: f"{show(state)} (c{blocks[state]})", lambda state: blocks[state], meaning)
    small = Naming(lambda block: f"c{block}", members, int, "A state is a block of the full model's.")
    shared = f", and repeat after {len(colours.BLOCKS)}" * (abstraction.blocks > len(colours.BLOCKS))
    key = f"Colours are blocks{shared}."
    return [_draw("The full model", model.mdp, full, key), _draw("The small model", abstraction.mdp, small, key)]


def _draw(heading: str, mdp: Mdp, naming: Naming, *key: str) -> Drawing:
    note, outcomes = f"{mdp.state_count:,} state{'s' * (mdp.state_count > 1)}", len(mdp.successors)

    def left_out(reason: str) -> Drawing:
        return Drawing(heading, None, [f"Its graph is left out, since it has more than {reason}."], note)

    if mdp.state_count > _SMALL_STATES:
        return left_out(f"{_SMALL_STATES} states")
    if outcomes > _SMALL_OUTCOMES:
        return left_out(f"{_SMALL_OUTCOMES:,} outcomes")
    if any(len(naming.label(state)) > _LONGEST_LABEL for state in range(mdp.state_count)):
        # Cut short, they could all read the same.
        naming = replace(naming, label="s{}".format, meaning="States are numbered, since their values are long.")
    states = [naming.node(mdp, state) for state in range(mdp.state_count)]
    caption = [naming.meaning, *key, *["A thick ring ends the run."] * bool(mdp.terminal.any())]
    actions = np.diff(mdp.first_choice).max()
    if len(states) <= _TINY_STATES and outcomes <= _TINY_OUTCOMES and actions <= _TINY_ACTIONS:
        for spread in (1, 1.4, 2):
            if diagram := _arcs(mdp, states, spread):
                caption.append("Boxes are actions, with their mean rewards; arrows carry probabilities.")
                return Drawing(heading, diagram, caption, note)
    ways = _ways(mdp)
    if sum(start != end for start, end in ways) > _SMALL_LINKS:
        return left_out(f"{_SMALL_LINKS} arrows between states")
    caption.append("Point at or tap a state for its values, or an arrow for its actions and probabilities.")
    return Drawing(heading, _network(states, ways), caption, note)


def _outcomes(mdp: Mdp, choice: int) -> Iterator[tuple[int, str]]:
    """Each successor, and its probability."""
    outcomes = mdp.outcomes_of(choice)
    chances = mdp.probabilities[outcomes].tolist()
    for at, (successor, chance) in enumerate(zip(mdp.successors[outcomes].tolist(), chances, strict=True)):
        rest = sum(chances[:at] + chances[at + 1 :]) if chance > 0.5 else None
        yield successor, typeset(verdict.chance(chance, rest))


def _arcs(mdp: Mdp, states: Sequence[Node], spread: float) -> Diagram | None:
    """States in a row. Their actions sit above and below, and an arc runs from each to its outcomes.

    None if the probabilities need more room than `spread` gives.
    """
    row: list[Node] = []
    actions: dict[int, Node] = {}
    edge = 0.0
    for state, node in enumerate(states):
        boxes = {choice: _action(mdp, choice, rank, spread) for rank, choice in enumerate(mdp.choices_of(state))}
        reaches = [each.centre.real + side * each.size.real for each in (node, *boxes.values()) for side in (-1, 1)]
        shift = edge - min(*reaches, -_LANE * spread)
        row.append(replace(node, centre=shift))
        actions |= {choice: replace(box, centre=box.centre + shift) for choice, box in boxes.items()}
        edge = shift + max(*reaches, _RISE * spread) + 18 * spread
    nodes = [*row, *actions.values()]
    obstacles, links, chances = Obstacles(nodes), [], {}
    for choice, action in actions.items():
        owner, tone = row[mdp.owners[choice]], int(mdp.actions[choice]) % 6
        links.append(Link(next(bows(owner, action, two_way=False)), pointed=False, tone=tone))
        for successor, chance in _outcomes(mdp, choice):
            target = row[successor]
            curve = obstacles.clearest(_arcs_between(owner, action, target), action, target)
            chances[len(links)] = Node(0, chance, "odds", text_size(chance, 8, padding=1), tone=tone)
            links.append(Link(curve, f"{owner.label} to {target.label}\n{_name(mdp, choice)}: {chance}", tone=tone))
    labels = labels_on(links, chances, nodes)
    return None if labels is None else Diagram(nodes + labels, links)


def _name(mdp: Mdp, choice: int) -> str:
    return mdp.action_names[mdp.actions[choice]]


def _action(mdp: Mdp, choice: int, rank: int, spread: float) -> Node:
    """In one of the four corners around a state at 0."""
    reward = mdp.rewards[choice]
    label = _name(mdp, choice) + (f" {'+' * int(reward > 0)}{number(reward)}" if reward else "")
    size = text_size(label, 11, padding=4)
    across = (_LANE * spread + size.real) * (-1 if rank > 1 else 1)
    return Node(complex(across, _RISE * spread * (1 if rank % 2 else -1)), label, "action", size)


def _arcs_between(owner: Node, action: Node, target: Node) -> Iterator[Curve]:
    """Directly if the action faces a near target, and then ever higher over the others and down the target's lane."""
    outward: Point = 1j if action.centre.imag > 0 else -1j
    distance = target.centre.real - action.centre.real
    way = 1 if distance > 0 else -1
    if target is owner:
        first = action.centre - action.size.imag * outward - way * min(12, action.size.real / 2)
        last = target.edge_towards(target.centre - way * 4 * target.size.real + target.size.imag * outward)
        yield first, first - 30 * outward, last - 24 * way + 6 * outward, last
        return
    faces = way * (action.centre - owner.centre).real > 0
    if faces and abs(distance) < action.size.real + 2 * target.size.real + abs(action.centre.imag):
        first = action.centre + way * action.size.real
        arriving = target.centre + 0.6 * action.centre.imag * 1j - 14 * way
        yield first, first + 10 * way, arriving, target.edge_towards(arriving)
    first = action.centre + action.size.imag * outward + way * min(action.size.real - 4, 8 + 4000 / abs(distance))
    # Those from further away arrive nearer the middle, so that arrows from one side neither cross nor share a head.
    offset = -way * min(11, 1400 / abs(distance))
    last = target.edge_towards(target.centre + offset + target.size.imag * outward)
    for lift in np.arange(1, 4, 0.25) * (24 + abs(distance) / 8):
        top = first.imag * 1j + lift * outward
        yield first, first.real + top, target.centre.real + offset + top + 0.5 * abs(first.imag) * outward, last


def _ways(mdp: Mdp) -> dict[tuple[int, int], list[str]]:
    ways = defaultdict(list)
    for choice, state in enumerate(mdp.owners.tolist()):
        for successor, chance in _outcomes(mdp, choice):
            ways[state, successor].append(f"{_name(mdp, choice)}: {chance}")
    return dict(ways)


def _network(states: Sequence[Node], ways: dict[tuple[int, int], list[str]]) -> Diagram:
    between = [(start, end) for start, end in ways if start != end]
    nodes = arranged(states, between)
    obstacles = Obstacles(nodes)
    curves = {
        (start, end): obstacles.clearest(bows(nodes[start], nodes[end], (end, start) in ways), nodes[start], nodes[end])
        for start, end in between
    }
    for state, node in enumerate(nodes):
        if (state, state) in ways:
            curves[state, state] = loop(node, [curve for ends, curve in curves.items() if state in ends], obstacles)
    links = [
        Link(curve, "\n".join([f"{nodes[start].label} to {nodes[end].label}", *ways[start, end]]))
        for (start, end), curve in curves.items()
    ]
    return Diagram(nodes, links)

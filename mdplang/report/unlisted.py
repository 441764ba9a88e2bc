"""What a report shows of a model whose states were not listed: sampled runs as tables, and decision diagrams."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from mdplang import digits
from mdplang.diagnostics import LimitError
from mdplang.report.graph_layout import Obstacles, bows, labels_on
from mdplang.report.samples import explanations, picks
from mdplang.report.shapes import Diagram, Drawing, Link, Node, text_size
from mdplang.scene.wording import describe, wording
from mdplang.simulation.runs import Run, Simulator
from mdplang.solved import BaseSolution
from mdplang.symbolic.decisions import Decision, DecisionDiagram, Test
from mdplang.variables import Variable, compact

_RUNS, _MOST_STEPS, _ENDLESS_STEPS = 100, 200, 60
_MOST_TESTS, _MOST_LINKS = 40, 120
_MOST_CHANGES = 12  # that one row names
_LONGEST_LABEL = 24
_ROW, _GAP = 84, 40

_CAPTIONS = {
    "policy": (
        "The policy",
        "The action at step 0, of the first plan if there is a coin. Later ones may depend on the step and the past.",
    ),
    "value": ("The value", "The most that a run can earn from each state, requirements aside. It is an estimate."),
}


@dataclass(frozen=True)
class RunTable:
    caption: str
    reward: float | None  # as the spec counts it. None for a run that only explains
    rows: list[tuple[str, str, float | None, str]]  # what has changed, the action, its reward, what was decided
    ended: bool


def run_tables(solution: BaseSolution) -> list[RunTable]:
    found = [
        RunTable(caption, None, [(each.text, each.action or "", None, "") for each in moments], True)
        for caption, moments in explanations(solution)
    ]
    if solution.policy is None:
        return found
    simulator = Simulator.of_step_function(solution.model.program)
    most_steps = _MOST_STEPS if simulator.may_end else _ENDLESS_STEPS
    with suppress(LimitError):
        runs = simulator.sample(solution.policy, _RUNS, np.random.default_rng(0), most_steps, record=True)
        for caption, number in picks(solution, simulator, runs):
            rows = list(_rows(simulator, run := runs.run(number)))
            if all(rows != each.rows for each in found):
                found.append(RunTable(caption, float(runs.rewards[number]), rows, run.ended))
    return found


def _rows(simulator: Simulator, run: Run) -> Iterator[tuple[str, str, float | None, str]]:
    program, rows = simulator.program, simulator.model.values(run.states).rows
    ordered = sorted(program.variables, key=lambda each: each.slot)
    owners = [
        (each, name) for each in ordered for name in (each.element_names() if each.shape else [wording(each).label])
    ]
    for step, row in enumerate(rows.tolist()):
        changed = np.flatnonzero(rows[step - 1] != row).tolist()
        parts = [f"{owners[slot][1]} = {compact(owners[slot][0].domain.decode(row[slot]))}" for slot in changed]
        parts[_MOST_CHANGES:] = [f"and {len(parts) - _MOST_CHANGES} more"] * (len(parts) > _MOST_CHANGES)
        decided = (
            f"{name} {'holds' if holds else 'fails'}" for name, (holds, at) in run.verdicts.items() if at == step
        )
        acts = step < len(run.actions)
        yield (
            ", ".join(parts) if step else describe(program.variables, row),
            program.actions[run.actions[step]].name if acts else "",
            float(run.paid[0, step]) if acts else None,
            ", ".join(decided),
        )


def decision_drawings(solution: BaseSolution) -> list[Drawing]:
    found = []
    for kind, (diagram, labels) in (solution.decisions() if solution.decisions else {}).items():
        if diagram.is_empty:
            continue
        heading, caption = _CAPTIONS[kind]
        shown = [each if isinstance(each, str) else digits.number(each, 4) for each in labels]
        root = diagram.reduced(lambda leaf: shown[int(leaf) - 1], _MOST_TESTS)  # noqa: B023
        drawn = root and _draw(diagram, root)
        reading = "Follow each variable's value from the top. A variable that is not shown does not matter."
        lines = [caption, reading] if drawn else ["The decision diagram is too large to draw."]
        found.append(Drawing(heading, drawn or None, lines))
    return found


def _name(diagram: DecisionDiagram, slot: int) -> str:
    variable = diagram.owners[slot]
    return diagram.expressions[slot] or _element(variable, slot)


def _element(variable: Variable, slot: int) -> str:
    return variable.element_names()[slot - variable.slot] if variable.shape else wording(variable).label


def _draw(diagram: DecisionDiagram, root: Decision) -> Diagram | None:
    """Each node is one row below the lowest of its parents, near their middle."""
    parents: dict[Decision, list[Decision]] = defaultdict(list, {root: []})
    for each in (met := [root]):
        for _, child in each.branches if isinstance(each, Test) else ():
            met += [child] * (child not in parents)
            parents[child].append(each)
    if sum(map(len, parents.values())) > _MOST_LINKS:
        return None

    @cache
    def depth(each: Decision) -> int:
        return max((depth(parent) + 1 for parent in parents[each]), default=0)

    for spread in (1, 1.5, 2.5):
        nodes: dict[Decision, Node] = {}
        for row in range(max(map(depth, met)) + 1):
            own = [each for each in met if depth(each) == row]
            own.sort(key=lambda each: float(np.mean([nodes[parent].centre.real for parent in parents[each]] or [0])))
            texts = [_name(diagram, each.slot) if isinstance(each, Test) else each for each in own]
            pitch = 2 * max(text_size(text, 13).real for text in texts) + _GAP * spread
            for place, (each, text) in enumerate(zip(own, texts, strict=True)):
                centre = complex((place - (len(own) - 1) / 2) * pitch, row * _ROW * spread)
                nodes[each] = Node(
                    centre, text, "variable" if isinstance(each, Test) else "action", text_size(text, 13)
                )
        obstacles, links, labels = Obstacles(list(nodes.values())), list[Link](), {}
        for test in (each for each in met if isinstance(each, Test)):
            for runs, child in test.branches:
                start, end, text = nodes[test], nodes[child], diagram.values(test.slot, runs)
                short = text if len(text) <= _LONGEST_LABEL else f"{text[: _LONGEST_LABEL - 3]}..."
                labels[len(links)] = Node(0, short, "odds", text_size(short, 8, padding=1))
                links.append(Link(obstacles.clearest(bows(start, end, False), start, end), f"{start.label}: {text}"))
        if (placed := labels_on(links, labels, list(nodes.values())) if links else []) is not None:
            return Diagram([*nodes.values(), *placed], links)
    return None

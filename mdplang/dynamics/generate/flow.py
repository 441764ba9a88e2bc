"""From nested statements to flat source that can stop at a draw and go on from there.

Statements are cut into segments, which only ever jump forward: at each draw, and wherever the nesting or the length
would trouble Python's compiler or Numba's. Neighbouring segments share a function, a piece. A temporary (`i7` is
whole, `r7` rational and `f7` a float) that more than one segment uses is kept in memory.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from mdplang.dynamics.memory import DONE, PAUSED, CellType, cell, stored_in

_DEEPEST = 12
_LINES_IN_SEGMENT = 80
_LINES_IN_PIECE = 160
_TEMPORARY = re.compile(r"\b[irf]\d+\b")
_ASSIGNED = re.compile(r"^( *)([irf]\d+) = (.*)", re.MULTILINE)


@dataclass(frozen=True)
class Pause:
    site: int  # the number of the draw


class Branch:
    def __init__(self, condition: str, then: Sequence[Node], otherwise: Sequence[Node] = ()) -> None:
        self.condition, self.then, self.otherwise = condition, then, otherwise
        inner = [node for node in (*then, *otherwise) if isinstance(node, Branch)]
        self.size: int = 2 + len(then) + len(otherwise) + sum(branch.size for branch in inner)
        self.depth: int = 1 + max((branch.depth for branch in inner), default=0)
        self.in_one_segment: bool = (
            self.size <= _LINES_IN_SEGMENT
            and self.depth <= _DEEPEST
            and all(branch.in_one_segment for branch in inner)
            and not any(isinstance(node, Pause) for node in (*then, *otherwise))
        )


Node = str | Branch | Pause  # on any one path, a temporary is assigned once


@dataclass(eq=False)
class Segment:
    lines: list[str] = field(default_factory=list)
    onward: tuple[Segment, ...] = ()  # none at the end; two, for true and false, if there is a condition
    condition: str | None = None
    pause: Pause | None = None


@dataclass(frozen=True)
class Layout:
    source: str
    piece_of_segment: list[int]
    resumptions: dict[int, tuple[int, list[str]]]  # for each draw: the next segment, and the temporaries it needs


def lay_out(routines: Sequence[Sequence[Node]], cell_of: Callable[[str], tuple[CellType, int]]) -> Layout:
    """A routine begins at the segment with its own number. `cell_of` gives a temporary its place in memory."""
    segments: list[Segment] = []
    entries = []
    for routine in routines:
        entries.append(_open(segments))
        _cut(routine, segments)
    segments = _without_empty(segments, entries)
    numbers = {segment: number for number, segment in enumerate(dict.fromkeys([*entries, *segments]))}
    texts = ["\n".join(segment.lines + _leave(segment, numbers)) for segment in segments]

    mentioned = [set(_TEMPORARY.findall(text)) for text in texts]
    mentions = Counter(name for names in mentioned for name in sorted(names))
    cells = {name: cell_of(name) for name, count in mentions.items() if count > 1}
    needed: dict[Segment, set[str]] = {}
    for segment, text, names in reversed(list(zip(segments, texts, mentioned, strict=True))):
        assigned = {line[2] for line in _ASSIGNED.finditer(text)}
        needed[segment] = names.union(*(needed[after] for after in segment.onward)) - assigned

    def in_memory(text: str) -> str:
        text = _ASSIGNED.sub(lambda at: at[1] + stored_in(*cells[at[2]], at[3]) if at[2] in cells else at[0], text)
        return _TEMPORARY.sub(lambda name: cell(*cells[name[0]]) if name[0] in cells else name[0], text)

    texts = list(map(in_memory, texts))
    resumptions = {
        segment.pause.site: (numbers[segment.onward[0]], sorted(needed[segment.onward[0]]))
        for segment in segments
        if segment.pause
    }
    return Layout(*_join(dict(zip(map(numbers.__getitem__, segments), texts, strict=True))), resumptions)


def _open(segments: list[Segment]) -> Segment:
    segments.append(Segment())
    return segments[-1]


def _cut(nodes: Sequence[Node], segments: list[Segment]) -> None:
    """Go on writing in the last segment."""
    for node in nodes:
        current = segments[-1]
        if isinstance(node, Pause):
            current.pause, current.onward = node, (_open(segments),)
        elif isinstance(node, Branch) and not node.in_one_segment:
            current.condition = node.condition
            ends = []
            for arm in (node.then, node.otherwise):
                current.onward += (_open(segments),)
                _cut(arm, segments)
                ends.append(segments[-1])
            ends[0].onward = ends[1].onward = (_open(segments),)
        else:
            current.lines += _write([node], "")
            if len(current.lines) > _LINES_IN_SEGMENT:
                current.onward = (_open(segments),)


def _write(nodes: Sequence[Node], indent: str) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, str):
            yield from (indent + line for line in node.splitlines())
        elif isinstance(node, Branch):
            yield f"{indent}if {node.condition}:"
            yield from _write(node.then or ["pass"], indent + "    ")
            if node.otherwise:
                yield f"{indent}else:"
                yield from _write(node.otherwise, indent + "    ")


def _without_empty(segments: list[Segment], entries: list[Segment]) -> list[Segment]:
    skipped: dict[Segment, Segment] = {}
    kept = set(entries)
    for segment in reversed(segments):
        segment.onward = tuple(skipped.get(after, after) for after in segment.onward)
        if len(segment.onward) == 1 and not (segment.lines or segment.pause or segment in kept):
            skipped[segment] = segment.onward[0]
    return [segment for segment in segments if segment not in skipped]


def _leave(segment: Segment, numbers: dict[Segment, int]) -> list[str]:
    targets = [numbers[after] for after in segment.onward]
    if segment.pause:
        return [f"return {PAUSED + segment.pause.site}"]
    if segment.condition:
        return [f"at = {targets[0]} if {segment.condition} else {targets[1]}"]
    return [f"at = {targets[0]}" if targets else f"return {DONE}"]


def _join(texts: dict[int, str]) -> tuple[str, list[int]]:
    pieces: list[list[str]] = []
    piece_of_segment = [0] * len(texts)
    for number, text in texts.items():
        if not pieces or len(pieces[-1]) > _LINES_IN_PIECE:
            pieces.append([f"def piece_{len(pieces)}(at, ints, reals, maps):"])
        pieces[-1] += [f"    if at == {number}:", *(f"        {line}" for line in text.splitlines())]
        piece_of_segment[number] = len(pieces) - 1
    return "\n\n".join("\n".join([*lines, "    return at\n"]) for lines in pieces), piece_of_segment

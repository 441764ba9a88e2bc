"""The moves that a grid lists."""

from __future__ import annotations

from mdplang.diagnostics import did_you_mean, fault
from mdplang.language.ground.grounder import Grounder
from mdplang.language.resolve.builtins import DIRECTIONS
from mdplang.language.text import syntax as s

_USAGE = "write `moves 4`, `moves 8`, `moves none`, or a list such as `moves up, left, stay`"


def listed_moves(grounder: Grounder) -> list[str]:
    line = grounder.settings.get("moves")
    if line is None or "grid" not in grounder.settings:
        return list(DIRECTIONS)[:4] * ("grid" in grounder.settings)
    if [value.text for value in line.values] == ["none"]:
        return []
    moves: list[str] = []
    for value in line.values:
        for move in _moves_in(grounder, value):
            if move in moves:
                raise fault(f"the move `{move}` is listed twice", value.span, "remove one of them")
            moves.append(move)
    return moves


def _moves_in(grounder: Grounder, value: s.Expr) -> list[str]:
    if isinstance(value, s.Name) and (value.name in DIRECTIONS or value.name not in grounder.names):
        return [direction(value)]
    count = grounder.whole(value, "the number of moves")
    if count not in (4, 8):
        raise fault(f"there is no set of {count} moves", value.span, _USAGE)
    return list(DIRECTIONS)[:count]


def direction(name: s.Name) -> str:
    if name.name not in DIRECTIONS:
        hint = did_you_mean(name.name, DIRECTIONS) or f"the directions are {', '.join(DIRECTIONS)}"
        raise fault(f"unknown direction `{name.name}`", name.span, hint)
    return name.name

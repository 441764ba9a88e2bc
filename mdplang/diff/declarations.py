"""What two specs declare differently. It does not decide whether they behave alike, but may say why they do not."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from pathlib import PurePath
from typing import Any

import numpy as np

from mdplang.language import ir
from mdplang.language.numbers import show
from mdplang.variables import Variable, show_value

_MOST_LISTED = 12


def declared_changes(old: ir.Program, new: ir.Program) -> list[str]:
    shared = [name for name in old.params if name in new.params]
    changes = [
        *(each for name in shared for each in _param(name, old.params[name], new.params[name])),
        *_variables(old, new),
        *_data_files(old, new),
        *_thin_walls(old.grid, new.grid),
    ]
    return changes[:_MOST_LISTED] + [f"and {len(changes) - _MOST_LISTED:,} more"] * (len(changes) > _MOST_LISTED)


def _param(name: str, old: Any, new: Any) -> Iterator[str]:
    """A mapping or a long list is told entry by entry."""
    if isinstance(old, tuple) and isinstance(new, tuple) and len(old) == len(new) > 2:
        old, new = dict(enumerate(old)), dict(enumerate(new))
    if isinstance(old, Mapping) and isinstance(new, Mapping) and old.keys() == new.keys():
        for key in old:
            yield from _param(f"{name}[{key}]", old[key], new[key])
    elif old != new:
        yield f"`{name}` was {_written(old):.60} and is {_written(new):.60}"


def _written(value: Any) -> str:
    if isinstance(value, Mapping):
        return f"{{{', '.join(f'{key}: {_written(each)}' for key, each in value.items())}}}"
    if isinstance(value, tuple):
        return f"[{', '.join(map(_written, value))}]"
    return show(value) if isinstance(value, Fraction) else show_value(value)


def _variables(old: ir.Program, new: ir.Program) -> Iterator[str]:
    def start(variable: Variable) -> str:
        return show_value(variable.read([0] * variable.slot + list(variable.initial)))

    olds = {each.name: start(each) for each in old.variables if each.role == "own"}
    for variable in new.variables:
        if variable.name in olds and olds[variable.name] != start(variable):
            yield f"`{variable.name}` began as {olds[variable.name]:.60} and begins as {start(variable):.60}"


def _data_files(old: ir.Program, new: ir.Program) -> Iterator[str]:
    for path, content in new.inputs.items():
        if PurePath(path).suffix != ".mdp" and path not in new.sources and content not in old.inputs.values():
            yield f"the old spec read nothing with the contents of {PurePath(path).name}"


def _thin_walls(old: ir.Grid | None, new: ir.Grid | None) -> Iterator[str]:
    def neighbours(grid: ir.Grid) -> set[tuple[int, int, int, int]]:
        layers = (
            (layer, step) for wall in grid.thin_walls for layer, step in ((wall.east, (1, 0)), (wall.south, (0, 1)))
        )
        return {(x, y, x + dx, y + dy) for layer, (dx, dy) in layers for y, x in np.argwhere(layer.values).tolist()}

    olds, news = (neighbours(old), neighbours(new)) if old and new else (set(), set())
    for cells in sorted(olds ^ news):
        yield "the wall between ({}, {}) and ({}, {}) was {}".format(*cells, "removed" if cells in olds else "added")

"""The map that a `grid` line gives, and the masks that places take their cells from."""

from __future__ import annotations

from fractions import Fraction
from typing import Any

import numpy as np

from mdplang.diagnostics import Span, fault
from mdplang.language.grid.maps import Layer, Map, drawn_map, masked_cells, moving_ai_map
from mdplang.language.ground.grounder import Grounder
from mdplang.language.limits import CELLS
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s

_ROS_SUFFIXES = (".yaml", ".yml")


def read_map(grounder: Grounder, line: s.Setting) -> Map:
    first = line.values[0]
    if line.form == "size":
        sides = [grounder.constant(side, "a side of the grid") for side in line.values]
        CELLS.verify(int(sides[0] * sides[1]) * (sides[0] > 0), "the grid", line.span)
        width, height = (grounder.whole(side, "a side of the grid", least=1) for side in line.values)
        return Map(np.zeros((height, width), np.bool_))
    if isinstance(first, s.Literal) and line.form == "drawn":
        return drawn_map(str(first.value), first.span)
    options = _ros_options(grounder, line)
    if options and grounder.locate(first, "a map's path").suffix.lower() not in _ROS_SUFFIXES:
        message = f"`{line.options[0].key}` is for ROS maps only"
        raise fault(message, line.options[0].span, "remove it, or name the map's `.yaml` file")
    return _from_file(grounder, first, options)


def read_mask(grounder: Grounder, mask: s.Mask, grid: Map) -> Layer:
    """The cells of the grid that its occupied pixels touch."""
    return masked_cells(_from_file(grounder, mask.path, {"unknown_free": True}), grid, mask.path.span)


def _from_file(grounder: Grounder, expr: s.Expr, ros_options: dict[str, Any]) -> Map:
    path = grounder.locate(expr, "a map's path")
    if path.suffix.lower() in _ROS_SUFFIXES:
        from mdplang.language.grid.ros import ros_map  # which loads Pillow and YAML

        return ros_map(grounder.files, path, expr.span, **ros_options)
    if path.suffix.lower() in (".pgm", ".png"):
        raise fault(f"{path} is an image, not a map", expr.span, "name the ROS `.yaml` file that describes it")
    reader = moving_ai_map if path.suffix.lower() == ".map" else drawn_map
    return reader(grounder.files.text(path, expr.span), Span(str(path), 1))


def _ros_options(grounder: Grounder, line: s.Setting) -> dict[str, Any]:
    options: dict[str, Any] = {}
    for option in line.options:
        name = option.key.replace(" ", "_")
        if name in options:
            raise fault(f"`{option.key}` is given twice", option.span, "keep one of them")
        options[name] = _metres(grounder, option) if option.values else True
    return options


def _metres(grounder: Grounder, option: s.Option) -> Fraction:
    metres = grounder.constant(option.values[0], f"`{option.key}`")
    if not 0 <= metres < 10**9 or (metres == 0 and option.key == "cell"):
        raise fault(f"`{option.key}` cannot be {show(metres)}", option.span, "give a positive length in metres")
    return metres

"""Cells and directions that are given by a character of the map, a place or a value."""

import pytest

import mdplang
from mdplang.language import format_source

MAP = 'grid """\n  S.B.\n  B#.T\n"""\nstart at \'S\'; region dock at \'T\'; horizon 4\n'


def test_a_cell_variable_starts_on_a_character_or_a_place():
    model = mdplang.loads(MAP + "var box[1..2]: cell = 'B'; var van: cell = dock")
    assert (tuple(model.states[0]["box"]), model.states[0]["van"]) == (((2, 0), (0, 1)), (3, 1))
    with pytest.raises(mdplang.SpecError, match="has 2 cells, but `box` holds 1"):
        mdplang.loads(MAP + "var box: cell = 'B'")


def test_move_takes_a_direction_that_is_a_value():
    text = MAP + "moves none; action go(way: direction) { move way }; reward 1 when ended and dock"
    assert mdplang.loads(text).solve().value == pytest.approx(1)
    assert mdplang.loads(text + "; wall at (1, 0)").solve().value == 0


def test_a_place_in_metres_keeps_its_spelling():
    text = "goal at metres (1.2, 3.4), metres (2, 3)\nvar c: cell = metres(1, 2)\n"
    assert format_source(text) == text

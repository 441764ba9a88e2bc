"""What the front end refuses to take on."""

import sys

from mdplang.diagnostics import Span
from mdplang.limits import Limit

FILE_SIZE = Limit("file_size", 64_000_000, "bytes")
TABLE_SIZE = Limit("table_size", 200_000_000, "bytes")
TABLE_CELLS = Limit("table_cells", 20_000_000, "cells")
ROS_FILE_SIZE = Limit("ros_file_size", 20_000, "characters")
WORDS = Limit("words", 400_000, "words and symbols")
NESTING = Limit("nesting", 500, "levels of nesting")
UNROLLED = Limit("unrolled", 300_000, "operations once its loops and `let` lines are written out")
DIGITS = Limit("digits", 3_000, "digits")
SLOTS = Limit("variables", 10_000, "variables and array elements")
CELLS = Limit("cells", 50_000_000, "cells")
PLACE_CELLS = Limit("place_cells", 1_000_000_000, "cells in its map layers (one layer for each line of a place)")
WHERE_WORK = Limit("where_work", 3_000_000_000, "operations over all the cells")
HORIZON = Limit("horizon", 1_000_000, "steps")
DEADLINE = Limit("deadline", 1_000_000, "steps")

SHALLOW = 24  # this much nesting needs no thought
_FRAMES_A_LEVEL = 25


def verify_depth(depth: int, span: Span | None) -> None:
    """Refuse nesting past the limit. Below it, make sure that every later pass has the stack to recurse on."""
    NESTING.verify(depth, "this part of the spec", span, "use a list, a loop or `sum` in place of a long chain")
    needed = 1000 + _FRAMES_A_LEVEL * depth
    if depth > SHALLOW and sys.getrecursionlimit() < needed:
        sys.setrecursionlimit(needed)

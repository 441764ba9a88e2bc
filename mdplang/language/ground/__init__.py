"""Grounding: from the typed tree to the IR. Constants are folded, loops unrolled, and grids and time lowered."""

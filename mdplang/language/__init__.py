"""Text to `Program`: parse (`text/`), resolve names (`resolve/`), infer types (`types/`) and ground (`ground/`).

Names are handed on lazily, so that using the IR does not load the parser.
"""

from typing import TYPE_CHECKING

from mdplang.lazy import lazy_names

if TYPE_CHECKING:
    from mdplang.language.labelled import labelled_program
    from mdplang.language.reading import add_requirement, parse_program, parse_value, read_program, without_goals
    from mdplang.language.text.layout import format_source
    from mdplang.language.traversal import estimate_size, walk

__all__ = [
    "add_requirement",
    "estimate_size",
    "format_source",
    "labelled_program",
    "parse_program",
    "parse_value",
    "read_program",
    "walk",
    "without_goals",
]

_HOMES = dict.fromkeys(__all__, "reading") | {
    "labelled_program": "labelled",
    "format_source": "text.layout",
    "estimate_size": "traversal",
    "walk": "traversal",
}


__getattr__ = lazy_names(__name__, _HOMES)

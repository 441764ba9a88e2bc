"""Results go to standard output; progress, warnings and errors go to standard error."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from typing import Any, Literal

from mdplang.diagnostics import Diagnostic
from mdplang.results import strict
from mdplang.storage import RESULT_FORMAT_VERSION


class Exit(IntEnum):
    OK = 0
    NO = 1  # no answer exists, or a check failed
    ERROR = 2
    LIMIT = 3
    INTERRUPTED = 130
    CLOSED_PIPE = 141


_EXIT_OF_STATUS = {
    "optimal": Exit.OK,
    "approximate": Exit.OK,
    "infeasible": Exit.NO,
    "unbounded": Exit.NO,
    "violated": Exit.NO,
    "error": Exit.ERROR,
    "unproven": Exit.LIMIT,
    "limit": Exit.LIMIT,
}
_STYLES = {"bold": 1, "faint": 2, "red": 31, "green": 32, "yellow": 33}
Style = Literal["bold", "faint", "red", "green", "yellow"]


def exit_code(status: str) -> Exit:
    return _EXIT_OF_STATUS[status]


def worst(codes: Iterable[Exit]) -> Exit:
    """Of several specs: a fault comes first, then a limit, then a missing answer."""
    return max(codes, key=[Exit.OK, Exit.NO, Exit.LIMIT, Exit.ERROR].index, default=Exit.OK)


def say(text: str = "", end: str = "\n") -> None:
    print(text, end=end, flush=True)


def tell(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def warn(diagnostics: Iterable[Diagnostic]) -> None:
    for diagnostic in diagnostics:
        tell(f"{diagnostic}\n")


def print_json(result: Mapping[str, Any]) -> None:
    say(json.dumps(strict({"format_version": RESULT_FORMAT_VERSION, **result})))


def print_result(arguments: Namespace, result: Mapping[str, Any]) -> None:
    print_json({"spec": str(arguments.spec), **result})


def styled(text: str, style: Style) -> str:
    plain = not sys.stdout.isatty() or os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    return text if plain else f"\x1b[{_STYLES[style]}m{text}\x1b[0m"


def styled_status(status: str) -> str:
    styles: dict[Exit, Style] = {Exit.OK: "green", Exit.LIMIT: "yellow"}
    return styled(status, styles.get(exit_code(status), "red"))


def printable(text: str) -> str:
    """Text from a spec must not steer the terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def abridged(rows: Sequence[Sequence[str]], most: int) -> list[Sequence[str]]:
    """The first and last rows, with a row of dots for the others."""
    if len(rows) <= most + 1:
        return list(rows)
    return [*rows[: most // 2], ["...", *[""] * (len(rows[0]) - 1)], *rows[-most // 2 :]]


def table(rows: Sequence[Sequence[str]], indent: int = 2) -> str:
    """Rows of equal length, in columns. A column with nothing in it is left out."""
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([cell.ljust(width) for cell, width in zip(row, widths, strict=True) if width] for row in rows)
    return "\n".join((" " * indent + "  ".join(row)).rstrip() for row in cells)

"""The formatter: one statement a line, even spacing, and indented blocks.

It moves only white space and `;`. Comments, drawn maps and the breaks inside a statement stay where they are.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path

from mdplang.language.files import plain_lines
from mdplang.language.text import syntax as s
from mdplang.language.text.parser import BLOCK, Parsed, Word, parse
from mdplang.language.text.source import Source

_WIDTH = 100
_INDENT = "  "
_BLOCKS_ON_A_LINE = 2  # nested in one another
_OPERANDS = ("NAME", "NUMBER", "STRING", "ASSIGNED_KEYWORD", "TRUE", "FALSE")
_PREFIXES = ("G", "F", "X")


@dataclass
class _Statement:
    gap: str  # what came before it
    parts: list[Piece | _Block] = field(default_factory=list)


@dataclass
class _Block:
    statements: list[_Statement] = field(default_factory=list)
    gap: str = ""  # what came after the last of them


@dataclass
class _Line:
    code: str
    comment: str = ""


def format_source(text: str, name: str = "<text>") -> str:
    """Raises `SpecError` if the text does not parse. Names and imports are not checked."""
    text = plain_lines(text)
    parsed = parse(Source(name, text, Path()))
    whole = _read_block(iter(pieces(parsed, text)))
    whole.gap += text[parsed.words[-1].end if parsed.words else 0 :]
    lines = [_Line("")]
    _write_block(whole, "", lines)
    return "".join(f"{line}\n" for line in _aligned(lines if lines[0].comment else lines[1:]))


def _read_block(stream: Iterator[Piece]) -> _Block:
    block, last = _Block(), None
    for piece in stream:
        if piece.text == ";" or (piece.is_brace and piece.text == "}"):
            block.gap, last = block.gap + piece.gap, None
            if piece.text == ";":
                continue
            break
        continues = piece.depth or piece.text in (")", "]", "}", "else") or (last and last.text == ",")
        if last is None or ("\n" in piece.gap and not continues):
            block.statements.append(_Statement(block.gap + piece.gap))
            block.gap = ""
        block.statements[-1].parts.append(_read_block(stream) if piece.is_brace else piece)
        last = piece
    return block


def _write_gap(gap: str, indent: str, lines: list[_Line], blank_first: bool, blank_last: bool) -> None:
    """Its comments, with at most one blank line between two things."""
    first, *others = (part.strip() for part in gap.split("\n"))
    lines[-1].comment = first or lines[-1].comment
    blank = False
    for position, comment in enumerate(others, 1):
        if blank and blank_first and (comment or (blank_last and position == len(others))):
            lines.append(_Line(""))
        if comment:
            lines.append(_Line(indent + comment))
        blank, blank_first = not comment, blank_first or bool(comment)


def _write_block(block: _Block, indent: str, lines: list[_Line]) -> None:
    for position, statement in enumerate(block.statements):
        _write_gap(
            statement.gap, indent, lines, position > 0 or (not indent and "#" in statement.gap.split("\n")[0]), True
        )
        short = _on_one_line(statement, _BLOCKS_ON_A_LINE)
        lines.append(_Line(indent))
        if short and len(indent + short) <= _WIDTH:
            lines[-1].code += short
        else:
            _write_statement(statement, indent, lines)
    _write_gap(block.gap, indent, lines, bool(block.statements) or not indent, False)


def _on_one_line(statement: _Statement, blocks: int) -> str | None:
    texts: list[str] = []
    after_block = False
    for part in statement.parts:
        if isinstance(part, Piece):
            if texts and ("#" if after_block else "\n") in part.gap:
                return None
            texts.append(" " * (bool(texts) and (part.spaced or after_block)) + part.text)
        else:
            if (
                not blocks
                or len(part.statements) > 1
                or "#" in part.gap + "".join(each.gap for each in part.statements)
            ):
                return None
            inside = [_on_one_line(each, blocks - 1) for each in part.statements]
            if None in inside:
                return None
            texts.append(" ".join([" {", *filter(None, inside), "}"]))
        after_block = isinstance(part, _Block)
    return "".join(texts)


def _write_statement(statement: _Statement, indent: str, lines: list[_Line]) -> None:
    after_block = False
    line_depths = [0]  # for each level of indent, the brackets that were open where it began
    for position, part in enumerate(statement.parts):
        if isinstance(part, _Block):
            lines[-1].code += " {"
            _write_block(part, indent + _INDENT, lines)
            lines.append(_Line(indent + "}"))
        elif position and ("#" if after_block else "\n") in part.gap:
            line_depths = [depth for depth in line_depths if depth < part.depth] + [part.depth]
            levels = max(len(line_depths) - 1, not after_block and part.text not in (")", "]", "}"))
            _write_gap(part.gap, indent + _INDENT * levels, lines, False, False)
            lines.append(_Line(indent + _INDENT * levels + part.text))
        else:
            lines[-1].code += " " * (position > 0 and (part.spaced or after_block)) + part.text
        after_block = isinstance(part, _Block)


def _aligned(lines: list[_Line]) -> Iterator[str]:
    """Comments at the ends of neighbouring lines start in one column."""
    for commented, neighbours in groupby(
        lines, lambda line: bool(line.code and line.comment and "\n" not in line.code)
    ):
        run = list(neighbours)
        column = max(len(line.code) for line in run) if commented else 0
        for line in run:
            yield "  ".join(filter(None, [line.code.ljust(column), line.comment]))


@dataclass(frozen=True)
class Piece:
    """A word, with what came between it and the word before."""

    text: str
    gap: str
    spaced: bool  # whether a space goes before it
    depth: int  # the brackets around it; a block's braces do not count
    is_brace: bool  # of a block


@dataclass(frozen=True)
class _Bracket:
    is_block: bool
    bounds_of: str | None  # the temporal operator


def pieces(parsed: Parsed, text: str) -> list[Piece]:
    as_written = _unnamed_formulas(parsed.statements, parsed.words)
    result: list[Piece] = []
    brackets: list[_Bracket] = []
    last = Word("", "", 0)
    after_operand = hugs_next = hugs_bracket = False
    depth = 0
    for word in parsed.words:
        gap = text[last.end : word.start]
        closed = brackets.pop() if word.text in (")", "]", "}") else None
        opens_block = word.kind == BLOCK
        depth -= bool(closed and not closed.is_block)
        hugs = (
            hugs_next
            or word.text in (")", "]", "}", ",", ":", "..")
            or word.kind == "_OPEN_BOUNDS"
            or (word.text == "[" and after_operand)
            or (word.text == "(" and hugs_bracket)
        )
        spaced = bool(gap) if word.start in as_written else not hugs
        result.append(
            Piece(
                "in place" if word.kind == "IN_PLACE" else word.text,
                gap,
                spaced,
                depth,
                opens_block or bool(closed and closed.is_block),
            )
        )
        if word.text in ("(", "[", "{"):
            brackets.append(_Bracket(opens_block, last.text if word.kind == "_OPEN_BOUNDS" else None))
            depth += not opens_block
        hugs_next = (
            word.text in ("(", "[", "{", "..", "!", "~")
            or (word.text in ("+", "-") and not after_operand)
            or (word.text == "," and bool(brackets and brackets[-1].bounds_of))
        )
        hugs_bracket = word.kind == "NAME" or (closed.bounds_of if closed else word.text) in _PREFIXES
        hugs_bracket &= not (word.text == "metres" and not brackets and last.text in ("at", ","))  # a unit
        after_operand = word.kind in _OPERANDS or bool(closed and not closed.bounds_of)
        last = word
    return result


def _unnamed_formulas(statements: Sequence[s.Statement], words: Sequence[Word]) -> set[int]:
    """Where their words begin. Such a formula's text is its name in results, so its spacing is left alone."""
    ends = {
        line.subject.extent.start: line.subject.extent.end
        for line in statements
        if isinstance(line, s.Claim) and not line.name
    }
    inside, end = set(), 0
    for word in words:
        if word.start < end:
            inside.add(word.start)
        end = ends.get(word.start, end)
    return inside

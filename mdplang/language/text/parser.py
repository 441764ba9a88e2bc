"""Runs the grammar over a text, and decides which line breaks end a statement."""

import re
import sys
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from lark import Lark, Token, Tree, UnexpectedInput
from lark.parsers.lalr_interactive_parser import InteractiveParser

from mdplang.diagnostics import Diagnostic, SpecError
from mdplang.language.limits import NESTING, WORDS, verify_depth
from mdplang.language.text import syntax as s
from mdplang.language.text.mistakes import EXAMPLES, RESERVED, Mistake, explain
from mdplang.language.text.source import QUOTED, Source
from mdplang.language.text.tree import convert
from mdplang.storage import private_cache

BLOCK = "BLOCK"  # the kind of a brace that opens one

_MOST_ERRORS = 10
# A quote that is never closed takes the rest of its line, so that nothing is scanned twice.
# Braces hold a value, and not a block, after `,`, `:` or `=`, or if they begin as no statement does.
_BRACE_OF_VALUE = r"""[,:=][^\S\n]*+\{|\{(?=(?:\s|#.*)*+(?:["'(\[]|[-\w.]++(?:[^\S\n]*+[,:]|(?:\s|#.*)*+\})))"""
_GAP = r"(?P<gap>[#\n](?:(?<=#).*)?(?:\s|#.*)*+)"
_LANDMARK = re.compile(rf"""{QUOTED}|["'].*|{_GAP}|(?P<value>{_BRACE_OF_VALUE})|[][(){{}},]""")
_UNINDENTED = re.compile(rf"^(?:{'|'.join(EXAMPLES.keys() - {'let', 'reward', 'cost'})}) +[^-+=\s]", re.M)
_ELSE = re.compile(r"else\b")


class Word(NamedTuple):
    text: str
    kind: str  # the grammar's name for it
    start: int

    @property
    def end(self) -> int:
        return self.start + len(self.text)


class Parsed(NamedTuple):
    statements: tuple[s.Statement, ...]
    words: list[Word]  # without line breaks and comments
    errors: tuple[Diagnostic, ...] = ()


def grammar_path(name: str = "mdplang") -> Path:
    package = Path(__file__).parents[2]
    installed = package / "grammars" / f"{name}.lark"
    return installed if installed.exists() else package.parent / "grammars" / f"{name}.lark"


def load_grammar(name: str, start: str | list[str] = "start") -> Lark:
    """Lark checks its cached tables against the grammar, and builds them again if they are damaged or missing."""
    folder = private_cache()  # they are pickled
    tables = str(folder / f"grammar-{name}-{sys.implementation.cache_tag}.tables") if folder else False
    text = grammar_path(name).read_text(encoding="utf-8")
    return Lark(text, parser="lalr", propagate_positions=True, cache=tables, start=start)


@cache
def grammar() -> Lark:
    return load_grammar("mdplang")


def parse(source: Source) -> Parsed:
    parsed = parse_around_mistakes(source)
    if parsed.errors:
        raise SpecError(*parsed.errors)
    return parsed


def parse_around_mistakes(source: Source) -> Parsed:
    """Leaves out each statement that has a mistake, and goes on from the next."""
    errors: list[Diagnostic] = []
    sound, offset = "", 0
    while True:
        reader = _Reader(source, offset)
        try:
            tree = reader.read()
            break
        except UnexpectedInput as error:
            mistake, begins = reader.mistake(error), offset + reader.statement_start
        errors.append(explain(mistake))
        following = next_statement(source, begins, mistake.position) if len(errors) < _MOST_ERRORS else None
        sound, offset = sound + source.text[offset:begins], following or len(source.text)
        sound += "\n".rjust(offset - begins)  # which keeps every position
    if errors:
        reader = _Reader(Source(source.name, sound + source.text[offset:], source.folder), 0)
        tree = reader.read()
    return Parsed(convert(tree, source), reader.words, tuple(errors))


class _RefusedError(UnexpectedInput):
    def __init__(self, position: int | None) -> None:
        self.pos_in_stream = position  # type: ignore[assignment]


class _Reader:
    """Hands tokens from the lexer to the parser, applying the rules that the grammar's heading lists."""

    def __init__(self, source: Source, offset: int) -> None:
        self.source, self.offset, self.text = source, offset, joined_lines(source, offset)
        self.parser: InteractiveParser = grammar().parse_interactive(self.text)
        self.words: list[Word] = []
        self.unclosed: list[Word] = []
        self.statement_start = 0

    def read(self) -> Tree:
        most_words, most_pending = WORDS.value, 8 * NESTING.value
        state = self.parser.parser_state
        for token in self.parser.lexer_thread.lex(state):
            word = Word(str(token), token.type, token.start_pos or 0)
            start, end = word.start, word.end
            if token.type == "_NEWLINE":
                self.parser.feed_token(token)
                self.statement_start = self.statement_start if self.unclosed else end
                continue
            if not self._is_sound(token, self.text[end : end + 1]):
                raise _RefusedError(start)
            self.parser.feed_token(token)
            if token == "{" and "ASSIGNED_KEYWORD" in self.parser.choices():
                word = word._replace(kind=BLOCK)
            self.words.append(word)
            if token in ("(", "[", "{"):
                self.unclosed.append(word)
            elif token in (")", "]", "}"):
                self.unclosed.pop()
            if len(self.words) > most_words:
                raise WORDS.error(self.source.name, self.source.span(self.offset + start, self.offset + end))
            if len(state.state_stack) > most_pending:
                verify_depth(most_pending, self.source.span(self.offset + start, self.offset + end))
        return self.parser.feed_token(Token("$END", "", start_pos=len(self.text)))

    @staticmethod
    def _is_sound(token: Token, following: str) -> bool:
        if token.type == "NAME":
            return token.isidentifier() and token not in RESERVED
        runs_on = token.isalpha() and following != "" and f"a{following}".isidentifier()
        return not runs_on or (token == "x" and following.isdigit())

    def mistake(self, error: UnexpectedInput) -> Mistake:
        patterns = {terminal.name: terminal.pattern for terminal in grammar().terminals}
        expected = {
            patterns[name].value if name in patterns and patterns[name].type == "str" else name
            for name in self.parser.accepts()
        }
        position = len(self.text) if error.pos_in_stream is None else error.pos_in_stream
        statement = tuple(word.text for word in self.words if word.start >= self.statement_start)
        opener = self.offset + self.unclosed[-1].start if self.unclosed else None
        return Mistake(self.source, self.offset + position, statement, opener, frozenset(expected))


def joined_lines(source: Source, offset: int) -> str:
    """The text from `offset`, with comments, and the line breaks that are only white space, turned into spaces."""
    text, parts, copied = source.text, [], offset
    in_brackets: list[bool] = []  # for each that is open; a block's braces are not
    after_comma = -1
    for found in _landmarks(source, offset):
        if found["gap"]:
            continues = in_brackets[-1:] == [True] or found.start() == after_comma or _ELSE.match(text, found.end())
            line_end = -1 if continues else found[0].find("\n")
            blank = " " * len(found[0])
            parts += [
                text[copied : found.start()],
                blank if line_end < 0 else f"{blank[:line_end]}\n{blank[line_end + 1 :]}",
            ]
            copied = found.end()
        elif found[0][0] in "\"'":
            continue
        elif found[0][-1] in "([{":
            in_brackets.append(found[0] != "{" or bool(found["value"]) or in_brackets[-1:] == [True])
        elif found[0] in ")]}":
            del in_brackets[-1:]
        elif found[0][0] == ",":
            after_comma = found.end()
    return "".join([*parts, text[copied:]])


def next_statement(source: Source, statement_start: int, position: int) -> int | None:
    """Where the first top-level statement after `position` begins, if that can be told."""
    depth, text, after_comma = 0, source.text, -1
    for found in _landmarks(source, statement_start):
        if found["gap"]:
            continues = found.start() == after_comma or _ELSE.match(text, found.end())
            if depth <= 0 and found.end() > position and not continues:
                return None if text.count('"""', statement_start, found.end()) % 2 else found.end()
        elif found[0][0] not in "\"'":
            depth += (found[0][-1] in "([{") - (found[0] in ")]}")
            after_comma = found.end() if found[0][0] == "," else -1
    # A bracket is never closed, so go by the layout.
    found_line = _UNINDENTED.search(text, max(statement_start + 1, text.rfind("\n", 0, position)))
    return found_line.start() if found_line and not text.count('"""', statement_start, found_line.start()) % 2 else None


def _landmarks(source: Source, offset: int) -> Iterator[re.Match[str]]:
    most = 2 * WORDS.value  # each is a word, or the gap after one
    for count, found in enumerate(_LANDMARK.finditer(source.text, offset)):
        if count > most:
            raise WORDS.error(source.name, source.span(*found.span()))
        yield found

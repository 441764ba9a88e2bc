"""Says what is wrong with a text that does not parse, in the writer's words."""

import re
import unicodedata
from dataclasses import dataclass
from decimal import Decimal

from mdplang.diagnostics import Diagnostic, did_you_mean
from mdplang.language.text.source import Source

RESERVED = {
    "not": "negation", "if": "conditions", "else": "conditions", "true": "a truth value", "false": "a truth value",
    "G": '"always"', "F": '"eventually"', "X": '"next"',
    "always": "formulas", "eventually": "formulas", "next": "formulas",
}  # fmt: skip

EXAMPLES = {
    "title": 'title "Rock collection"', "discount": "discount 0.95", "horizon": "horizon 40",
    "criterion": "criterion average",
    "clusters": "clusters 12 by fluid seed 7", "minimize": "minimize within 0.05",
    "import": 'import "base.mdp" with n = 9', "param": "param n = 5", "let": "let near = x + y < 3",
    "var": "var stock: 0..20 = 0", "action": "action order(q: 0..10) when stock < 5 { stock += q }",
    "every": "every step { age += 1 }", "reward": "reward 4 when do(wait)", "cost": "cost energy: 2 when do(lift)",
    "terminal": "terminal when battery == 0", "grid": "grid 8 x 5", "moves": "moves up, left, stay",
    "slip": "slip 0.2 sideways", "wall": "wall at (3, 0..4)", "start": "start at (0, 0)",
    "goal": "goal at (4, 4) reward 10", "region": "region lava at (2, 2) reward -5 terminal",
    "flag": "flag key at (1, 0) reward 3", "rock": "rock gem at (1, 0), (3, 2) reward 5",
    "require": "require safe: G !lava with probability >= 0.9", "measure": "measure quick: F[0,12] goal",
    "expect": "expect value == 2.5 within 0.001", "type": "type robot = {red, blue}",
    "table": 'table life from "life.csv" by age', "policy": "policy low: if stock < 5 then order(9) else wait",
}  # fmt: skip

_PLAIN_FOR = {
    look_alike: plain
    for plain, look_alikes in {
        '"': "\u201c\u201d\u201e\u00ab\u00bb", "'": "\u2018\u2019\u201a", "-": "\u2212\u2010\u2011\u2012\u2013\u2014",
        "x": "\u00d7", "/": "\u00f7", "<=": "\u2264", ">=": "\u2265", "!=": "\u2260", "->": "\u2192", "<->": "\u2194",
        "not": "\u00ac", "and": "\u2227", "or": "\u2228", "..": "\u2026", "**": "^",
    }.items()
    for look_alike in look_alikes
}  # fmt: skip
_WORD = re.compile(r"(?:\w|[^\0-\x7f\s])+(?:\.\d+)?|<->|->|[-+*/<>=!]=|\.\.|.|\n|")
_PERCENTAGE = re.compile(r"(?<![\w.])(\d{1,9}(?:\.\d{1,9})?) ?%(?=\s*(?:$|[]),;}:#]|(?:sideways|in|when|with)\b))")
_DECIMAL_COMMA = re.compile(r"(?<![\w.])(\d+),(\d+)(?![\w.])")
_OPERATORS = frozenset({
    "+", "-", "*", "/", "//", "%", "**", "==", "!=", "<", "<=", ">", ">=", "[", "(",
    "and", "&", "&&", "or", "|", "||", "->", "<->", "U", "until", "W", "in",
})  # fmt: skip
_DESCRIPTIONS = {
    "IN_PLACE": "`in place`",
    "NAME": "a name",
    "STRING": "text in quotes",
    "_NEWLINE": "the end of the line",
    "_FROM": "`from`",
}


@dataclass(frozen=True)
class Mistake:
    source: Source
    position: int
    before: tuple[str, ...]  # the words of the top-level statement so far
    opener: int | None  # the position of the innermost open bracket
    expected: frozenset[str]  # keywords and symbols as written, and other terminals by name


def explain(mistake: Mistake) -> Diagnostic:
    found = _WORD.match(mistake.source.text, mistake.position)
    word = found[0] if found else ""
    return (
        _odd_character(mistake, word)
        or percentage(mistake.source, mistake.position)
        or _unclosed(mistake, word)
        or _known_slip(mistake, word)
        or _unexpected(mistake, word)
    )


def percentage(source: Source, position: int) -> Diagnostic | None:
    """The fault, if a number with a percent sign comes shortly before `position`."""
    span = source.span(position, position)
    for found in _PERCENTAGE.finditer(span.line_text, max(0, span.column - 30)):
        if found.start() < span.column:
            start = position - span.column + 1 + found.start()
            hint = f"write {Decimal(found[1]) / 100}"
            return Diagnostic("percentages are not read", source.span(start, start + len(found[0])), hint)
    return None


def decimal_comma_hint(text: str) -> str | None:
    found = _DECIMAL_COMMA.search(text)
    if found and len(found[2]) == 3 and found[1] != "0":
        return f"write {found[1]}{found[2]} or {found[1]}.{found[2]}, whichever you mean"
    return f"write {found[1]}.{found[2]}" if found else None


def number_hint(text: str) -> str | None:
    """For a number that was typed in a way that is not read."""
    if found := _PERCENTAGE.fullmatch(text.strip()):
        return f"write {Decimal(found[1]) / 100}"
    plain = "".join(_PLAIN_FOR.get(character, character) for character in text)
    return decimal_comma_hint(text) or (f"type it in plain characters: {plain}" if plain != text else None)


def _odd_character(mistake: Mistake, word: str) -> Diagnostic | None:
    for offset, character in enumerate(word):
        ordinary = character in "\n\"'()[]{},;:.=<>!~&|+-*/%" or f"a{character}".isidentifier()
        if ordinary and (offset or character.isascii() or character.isidentifier()):
            continue
        span = mistake.source.span(mistake.position + offset, mistake.position + offset + 1)
        if character == "\0":
            return Diagnostic("the file holds NUL bytes, as UTF-16 text does", span, "save it as UTF-8")
        name = unicodedata.name(character, "control character").lower()
        shown = f"`{character}` ({name})" if character.isprintable() else f"U+{ord(character):04X} ({name})"
        plain = _PLAIN_FOR.get(character) or unicodedata.normalize("NFKC", character)
        hint = f"type a plain `{plain}`" if plain != character and plain.isascii() else "remove it"
        kind = "a curly quote, " if plain in "\"'" else ""
        return Diagnostic(f"{kind}{shown} cannot be used here", span, hint)
    return None


def _unclosed(mistake: Mistake, word: str) -> Diagnostic | None:
    source, position = mistake.source, mistake.position
    if word == '"' and mistake.before[-1:] == ('""',):
        return Diagnostic("this map is never closed", source.span(position - 2, position + 1), 'end it with `"""`')
    span = source.span(position, position + 1)
    if word in ('"', "'") and word not in span.line_text[span.column :]:
        return Diagnostic("this quote is never closed", span, f"end the text with a plain `{word}` on the same line")
    if mistake.opener is None:
        return (
            Diagnostic(f"this `{word}` closes nothing", span, "remove it") if _closes_nothing(mistake, word) else None
        )
    opener, opened = source.text[mistake.opener], source.span(mistake.opener, mistake.opener + 1)
    starts_statement = word in EXAMPLES and span.line > opened.line and span.column == 1
    if not word or starts_statement:
        closer = ")]}"["([{".index(opener)]
        return Diagnostic(f"this `{opener}` is never closed", opened, f"add the missing `{closer}`")
    return None


def _closes_nothing(mistake: Mistake, word: str) -> bool:
    return word in (")", "]", "}") and "NUMBER" not in mistake.expected


def _known_slip(mistake: Mistake, word: str) -> Diagnostic | None:
    source, position, expected = mistake.source, mistake.position, mistake.expected
    span = source.span(position, position + len(word))
    last = mistake.before[-1] if mistake.before else ""
    if "title" in expected and word.isidentifier():
        hint = did_you_mean(word, EXAMPLES) or f"a statement starts with one of: {', '.join(EXAMPLES)}"
        if re.match(r"\s*[-+]?=", source.text[position + len(word) : position + len(word) + 9]):
            hint = f"write `param {word} = ...` or `let {word} = ...`; assignments belong in an action's block"
        elif word == "for":
            hint = "a loop belongs in a block, such as `every step { ... }`; elsewhere, use `sum`, `all` or `any`"
        return Diagnostic(f"unknown statement `{word}`", span, hint)
    declared = word if "NAME" in expected and "NUMBER" not in expected else ""
    misused = last if word in (":", "=", "+=", "-=") else ""
    if reserved := next((name for name in (declared, misused) if name in RESERVED), None):
        if reserved == "else" and "ASSIGNED_KEYWORD" in expected:
            return Diagnostic("this `else` has no `if`", span, "write `if c { ... } else { ... }`")
        return Diagnostic(f"`{reserved}` is reserved for {RESERVED[reserved]}", span, "choose another name")
    if word == "," and last.isdigit() and source.text[position + 1 : position + 2].isdigit():
        number = source.text[position - len(last) : position + 20]
        return Diagnostic("numbers are written with a decimal point and no commas", span, decimal_comma_hint(number))
    if word == "." and last.isdigit():
        return Diagnostic("a number cannot end with a point", span, f"write {last} or {last}.0")
    if word == "=" and "==" in expected and not (mistake.before[0] == "var" and "=" not in mistake.before):
        return Diagnostic("`=` cannot be used in an expression", span, "compare with `==`")
    if "NUMBER" in expected and word not in expected and (word in RESERVED or word in ("!", "~")):
        hint = "put it and what it applies to in brackets" if word != "else" else "a value is missing before it"
        return Diagnostic(f"`{word}` cannot follow `{last}`", span, hint)
    return None


def _unexpected(mistake: Mistake, word: str) -> Diagnostic:
    expected, before = set(mistake.expected), mistake.before
    if "NUMBER" in expected:
        wanted = ["a value"]
    elif "ASSIGNED_KEYWORD" in expected or "title" in expected:
        wanted = ["a statement"]
    else:
        expected -= {";", "$END"} | (_OPERATORS if "or" in expected or "+" in expected else set())
        wanted = sorted(_DESCRIPTIONS.get(name, f"`{name}`") for name in expected) or ["an operator"]
    found = "the end of the line" if word in ("", "\n") else f"`{word[:40]}`"
    span = mistake.source.span(mistake.position, mistake.position + len(word))
    choices = " or ".join(filter(None, [", ".join(wanted[:-1]), wanted[-1]]))
    return Diagnostic(f"expected {choices}, but found {found}", span, _advise(mistake, word, before))


def _advise(mistake: Mistake, word: str, before: tuple[str, ...]) -> str | None:
    last = before[-1] if before else ""
    keywords = [name for name in mistake.expected if name.isalpha() and not name.isupper()]
    if len(word) > 1 and (close := did_you_mean(word, sorted(keywords))):
        return close
    if "+=" in mistake.expected:
        statements = ["reward", "cost", "let", "if", "for", "move"]
        return did_you_mean(last, statements) or "a block holds `v = e`, `+=`, `-=`, " + ", ".join(statements)
    if word == "when" and "takes" in before and "{" in mistake.expected:
        return "the guard comes first, as in `action ferry when c takes 5 { }`"
    if word == "[" and before[:1] + before[-1:] == ("var", "]"):
        return "write the indices in one pair of brackets, as in `var on[block, block]: bool = false`"
    if word == "[" and before[:-1] == ("param",):
        return "a param's value gives its indices, as in `param quality = {well: 0.95, mild: 0.75}`"
    if word in ("/", "//"):
        return "a comment starts with `#`"
    if (word == "\n" and last in _OPERATORS) or (not before and word in _OPERATORS | {"then"}):
        return "to break an expression over lines, put it in brackets"
    if word == "\n" and "{" in mistake.expected and "NUMBER" not in mistake.expected and before[0] != "start":
        return "open the block with `{` on this line"
    if word in ("}", ")", ":") and (hint := decimal_comma_hint("".join(before[-4:]))) and "draw" in before:
        return hint
    heads = [before[index] for index in range(len(before)) if index == 0 or before[index - 1] == ";"]
    return next((f"for example: {EXAMPLES[head]}" for head in reversed(heads) if head in EXAMPLES), None)

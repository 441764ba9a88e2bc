"""The words for a syntax error in a PRISM file, and for a part of the language that cannot be converted."""

import re
from collections.abc import Sequence

from lark import Lark, Token

from mdplang.diagnostics import SpecError, fault
from mdplang.interop.prism import syntax as p
from mdplang.language.text.source import Extent, Source

_UNSUPPORTED = {
    **{kind: f"a `{kind}` model" for kind in ("ctmc", "ctmdp", "pta", "pomdp", "popta", "lts", "ma", "smg", "csg")},
    **{kind: f"a `{kind}` model" for kind in ("idtmc", "imdp", "ipomdp", "stpg", "tptg", "stochastic")},
    **dict.fromkeys(("observables", "observable"), "partial observability (`pomdp`)"),
    **dict.fromkeys(("invariant", "clock"), "a clock or an invariant (`pta`)"),
    "system": "a `system ... endsystem` block",
    "player": "a game's `player` block",
}
_WORD = re.compile(r"[\w.]+|\S")
_DESCRIBED = {"NAME": "a name", "STRING": "a name in quotes", "PRIMED": "a primed variable, as in `(x'=1)`"}
_CLOSING = (";", ")", "]", "}", ":", "->", "..", "endinit")
_UPDATE = "write an update like `(x'=1) & (y'=0)`, and several like `0.5:(x'=1) + 0.5:(x'=0)`"


def unsupported(what: str, at: p.Node | Extent, hint: str) -> SpecError:
    return fault(f"{what} cannot be converted", at.span, hint)


def explain(grammar: Lark, source: Source, position: int, read: Sequence[Token], accepted: set[str]) -> SpecError:
    """`read` are the tokens before the mistake, and `accepted` the kinds that could have followed."""
    found, previous = _WORD.match(source.text, position), read[-1] if read else Token("", "", 0, end_pos=0)
    word, here = found[0] if found else "", Extent(source, position, found.end() if found else position)
    before = Extent(source, previous.start_pos or 0, previous.end_pos or 0)
    shown, is_declared = f"`{word}`" if word else "the end of the file", source.text[here.end :].lstrip()[:1] == ":"
    statement = read[next((at + 1 for at in reversed(range(len(read))) if read[at] == ";"), 0) :]
    if previous == "invariant" or (word in _UNSUPPORTED and not is_declared):
        hint = "only `mdp` and `dtmc` models can be, with all their modules in parallel"
        place = before if previous == "invariant" else here
        return unsupported(_UNSUPPORTED[place.text], place, hint)
    if word == "[" and previous in ("->", "+"):
        return unsupported("an interval of probabilities", here, "give each branch one probability")
    if word == "(" and previous.type == "NAME" and before.end == position:
        hint = "the functions are min, max, floor, ceil, round, pow, mod and log"
        return fault(f"unknown function `{previous}`", before.span, hint)
    if accepted == {"COLON"} and len(statement) == 1:
        return fault(f"did not expect `{previous}` here", before.span, "write a variable, a command or `endmodule`")
    is_branch = is_declared and word[:1].isdigit()
    if "->" in statement and (is_branch or "COLON" in accepted or previous in ("->", ":") or word == "'"):
        return fault(f"did not expect {shown} here", (here if word else before).span, _UPDATE)
    if "SEMICOLON" in accepted and (not word or "\n" in source.text[before.end : position]):
        return fault(f"expected `;` before {shown}", source.span(before.end, before.end + 1), "add it")
    return fault(
        f"did not expect {shown} here", (here if word else before).span, f"write {_expected(grammar, accepted)}"
    )


def _expected(grammar: Lark, accepted: set[str]) -> str:
    words = {each.name: each.pattern.value for each in grammar.terminals if each.pattern.type == "str"}
    if "NUMBER" in accepted and "STAR" not in accepted:
        return "an expression"
    closing = [f"`{words[name]}`" for name in sorted(accepted) if words.get(name) in _CLOSING]
    if accepted & {"STAR", "AMPERSAND", "U"}:
        return " or ".join([*closing, "an operator"])
    return " or ".join(_DESCRIBED.get(name) or f"`{words[name]}`" for name in sorted(accepted & {*_DESCRIBED, *words}))

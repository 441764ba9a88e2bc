"""PRISM's expressions and comments as the text of a spec."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from fractions import Fraction

from mdplang.interop.names import identifiers, numeral
from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.scope import Scope

WIDTH = 100

_KEYWORDS = ("and", "or", "in", "then", "when", "with", "for", "takes", "until", "within")  # hard to read as names
_BUILT_IN = (
    "min", "max", "floor", "ceil", "log", "old", "do", "draw", "weighted", "chance", "sum", "total", "average", "bool",
    "int",
)  # fmt: skip
_IF, _IFF, _IMPLIES, _OR, _AND, _UNTIL, _NOT, _COMPARISON, _SUM, _PRODUCT, _SIGN, _POWER, _ATOM = range(13)
_INFIX = {
    "<=>": ("<->", _IFF), "=>": ("->", _IMPLIES), "|": ("or", _OR), "&": ("and", _AND), "=": ("==", _COMPARISON),
    **{same: (same, _COMPARISON) for same in ("!=", "<", "<=", ">", ">=")},
    "*": ("*", _PRODUCT), "/": ("/", _PRODUCT), "mod": ("%", _PRODUCT), "pow": ("**", _POWER),
}  # fmt: skip
_TRAILING_COMMENT = re.compile(r"[^\S\n]*//(.*)")


class Printer:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self.names = unique(scope.names, "my", _BUILT_IN)
        self._used = {*self.names.values(), *_BUILT_IN}

    def fresh(self, wanted: str, type: p.Type = "int") -> p.Text:
        """The name of a variable of ours."""
        self._used.add((name := self.local(wanted, type)).text)
        return name

    def local(self, wanted: str, type: p.Type = "int") -> p.Text:
        """It hides nothing, and may be used again in another block."""
        (name,) = unique([wanted], "my", self._used).values()
        return p.Text(name, type)

    def text(self, expr: p.Expr, changed: Collection[str] = ()) -> str:
        """A name that reads one of the `changed` variables gets the value that it had before the step."""
        return self._operand(expr, _IF, changed)

    def wrapped(self, expr: p.Expr, room: int = WIDTH - 30) -> str:
        """A long conjunction or disjunction takes several lines, in brackets."""
        if len(text := self.text(expr)) <= room or not isinstance(expr, p.Apply):
            return text
        if expr.operator == "!" and "\n" in (inside := self.wrapped(expr.operands[0], room)):
            return f"not {inside}" if inside.startswith("(") else f"not ({inside})"
        if expr.operator not in ("&", "|"):
            return text
        parts = [
            long if "\n" in (long := self.wrapped(each, WIDTH - 10)) else self._operand(each, _UNTIL, ())
            for each in p.parts_of(expr.operator, expr)
        ]
        word = _INFIX[expr.operator][0]
        return "(\n" + filled(parts, f" {word} ", f"\n{word} ") + "\n)"

    def _operand(self, expr: p.Expr, least: int, changed: Collection[str]) -> str:
        text, level = self._written(expr, changed)
        return text if level >= least else f"({text})"

    def _written(self, expr: p.Expr, changed: Collection[str]) -> tuple[str, int]:
        def inner(operand: p.Expr, least: int) -> str:
            return self._operand(operand, least, changed)

        match expr:
            case p.Value(value, "bool"):
                return str(value).lower(), _ATOM
            case p.Value(value, kind):
                text = numeral(Fraction(value))
                text += ".0" * (kind == "double" and text.lstrip("-").isdigit())
                return text, _PRODUCT if "/" in text else _SIGN if value < 0 else _ATOM
            case p.Text(text):
                return text, _ATOM
            case p.Name(name):
                is_stale = changed and not self._scope.variables_in(expr).isdisjoint(changed)
                return f"old({self.names[name]})" if is_stale else self.names[name], _ATOM
            case p.Temporal(word, operands, bounds):
                window = f"[{','.join(inner(each.limit, _IF) for each in bounds)}]" if bounds else ""
                *left, right = (inner(each, _ATOM) for each in operands)
                return " ".join([*left, word + window, right]), _IF
            case p.Apply("?", (condition, then, otherwise)):
                return f"if {inner(condition, _IFF)} then {inner(then, _IFF)} else {inner(otherwise, _IF)}", _IF
            case p.Apply("!", (operand,)):
                return f"not {inner(operand, _ATOM)}", _NOT
            case p.Apply("neg", (operand,)):
                return f"-{inner(operand, _ATOM)}", _SIGN
            case p.Apply("+", (first, *others)):
                terms = (
                    f" - {inner(each.operands[0], _PRODUCT)}"
                    if isinstance(each, p.Apply) and each.operator == "neg"
                    else f" + {inner(each, _PRODUCT)}"
                    for each in others
                )
                return inner(first, _SUM) + "".join(terms), _SUM
            case p.Apply("&" | "|" as word, _):
                spelled, level = _INFIX[word]
                return f" {spelled} ".join(inner(each, _UNTIL) for each in p.parts_of(word, expr)), level
            case p.Apply(word, (first, *others)) if word in _INFIX:
                spelled, level = _INFIX[word]
                texts = [inner(first, level + (level != _PRODUCT)), *(inner(each, level + 1) for each in others)]
                return f" {spelled} ".join(texts), level
            case p.Apply("round", (operand,)):  # PRISM takes a half upwards
                return f"floor({inner(operand, _SUM)} + 0.5)", _ATOM
            case p.Apply("log", operands):
                return " / ".join(f"log({inner(each, _IF)})" for each in operands), _PRODUCT
            case p.Apply("min" | "max", (operand,)):
                return self._written(operand, changed)
            case p.Apply(word, operands):
                return f"{word}({', '.join(inner(each, _IF) for each in operands)})", _ATOM
        raise AssertionError(expr)


def filled(parts: Iterable[str], joint: str, line_break: str) -> str:
    """As many on each line as fit."""
    text, length = "", 0
    for part in parts:
        breaks = length + len(part) > WIDTH - 10 or "\n" in part
        text += (line_break if breaks else joint) * bool(text) + part
        length = WIDTH if "\n" in part else len(part) + (0 if breaks else length + len(joint))
    return text


def listed(function: str, parts: list[str]) -> str:
    text = filled(parts, ", ", ",\n")
    return f"{function}(\n{text}\n)" if "\n" in text else f"{function}({text})"


def comment(text: str) -> str:
    return ("# " + "".join(each if each.isprintable() else " " for each in text.strip("/ \t"))).rstrip()


def commented(lines: list[str], origin: p.Node) -> list[str]:
    """With the comments that stand above and beside it in the PRISM file."""
    if origin.extent is None:
        return lines
    text, start, end = origin.extent.source.text, origin.extent.start, origin.extent.end
    beside = _TRAILING_COMMENT.match(text, end)
    above = [each for each in map(comment, _comments_above(text, start)) if any(map(str.isalnum, each))][::-1]
    if beside and (len(lines) > 1 or "\n" in lines[0]):
        return [*above, comment(beside[1]), *lines]
    return [*above, *lines[:-1], f"{lines[-1]}  {comment(beside[1])}" if beside else lines[-1]]


def _comments_above(text: str, position: int) -> Iterator[str]:
    """The nearest first."""
    begins = text.rfind("\n", 0, position) + 1
    if text[begins:position].strip() not in ("", "global"):
        return
    while begins and (line := text[(earlier := text.rfind("\n", 0, begins - 1) + 1) : begins].strip()).startswith("//"):
        yield line
        begins = earlier


def unique(names: Iterable[str], prefix: str, taken: Iterable[str] = ()) -> Mapping[str, str]:
    return identifiers(list(dict.fromkeys(names)), prefix, {*_KEYWORDS, *taken})

"""The names of a PRISM model: what each stands for, its type, and its value if it is a constant."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from functools import reduce
from typing import Any

from mdplang.diagnostics import Diagnostic, SpecError, did_you_mean, fault
from mdplang.interop.prism import syntax as p
from mdplang.interop.prism.mistakes import unsupported
from mdplang.language.limits import DIGITS, UNROLLED, verify_depth

Number = bool | int | Fraction

_WORDS = {"bool": "true or false", "int": "a whole number", "double": "a number"}
_FOUND = {**_WORDS, "double": "a `double`"}
_LOGICAL, _ORDER = ("!", "&", "|", "=>", "<=>"), ("<", "<=", ">", ">=")
_ARITIES = {"floor": 1, "ceil": 1, "round": 1, "pow": 2, "mod": 2, "log": 2}
_ARITHMETIC = ("+", "*", "/", "neg", "min", "max", *_ARITIES)
_FOLDS: dict[str, Callable[..., Any]] = {
    "!": operator.not_, "<=>": operator.eq, "=": operator.eq, "!=": operator.ne, "=>": operator.le,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge, "neg": operator.neg,
    "+": lambda *terms: sum(terms), "*": lambda *terms: math.prod(terms), "/": lambda a, b: Fraction(a) / b,
    "&": lambda *terms: all(terms), "|": lambda *terms: any(terms), "?": lambda c, a, b: a if c else b,
    "min": lambda *terms: min(terms), "max": lambda *terms: max(terms), "mod": operator.mod,
    "floor": math.floor, "ceil": math.ceil, "round": lambda a: math.floor(a + Fraction(1, 2)),
    "log": lambda a, base: Fraction(math.log(a) / math.log(base)),
}  # fmt: skip


class _NoValueError(SpecError):
    pass


class Scope:
    def __init__(self) -> None:
        self.names: dict[str, p.Definition | p.Variable] = {}
        self.fixed: set[str] = set()
        self._types: dict[str, p.Type] = {}
        self._open: set[str] = set()  # the definitions whose types are being worked out
        self._expanded: dict[str, tuple[p.Expr, int, int]] = {}
        self._values: dict[str, Number | None] = {}

    def declare(self, line: p.Definition | p.Variable) -> None:
        if (first := self.names.setdefault(line.name.name, line)) is not line:
            raise twice(f"`{line.name.name}` is defined twice", line.name, first.name)

    def definitions(self) -> list[p.Definition]:
        """Those that are in use, and the others of the files whose constants have values."""
        lines = [line for line in self.names.values() if isinstance(line, p.Definition)]
        used = set(self._types)
        for line in lines:
            with suppress(_NoValueError):
                self.type_of(line.name if line.extent else p.TRUE)

        def has_value(line: p.Definition) -> bool:
            names = (node for node in p.walk(self.expand(line.name)) if isinstance(node, p.Name))
            return all(self.value(each) is not None for each in names if not self.variables_in(each))

        return [line for line in lines if line.name.name in used or (line.name.name in self._types and has_value(line))]

    def lookup(self, name: p.Name) -> p.Definition | p.Variable:
        if name.name not in self.names:
            kind = "label" if name.name.startswith('"') else "name"
            hint = did_you_mean(name.name, self.names) or "declare it, or check its spelling"
            raise fault(f"unknown {kind} `{name.name}`", name.span, hint)
        return self.names[name.name]

    def expect(self, expr: p.Expr, wanted: p.Type, role: str, constant: bool = False) -> None:
        """A double may be whole."""
        if (found := self.type_of(expr)) != wanted and (found, wanted) != ("int", "double"):
            hint = "round it with `floor` or `ceil`" if found == "double" != wanted != "bool" else "correct it"
            raise fault(f"{role} must be {_WORDS[wanted]}, but this is {_FOUND[found]}", expr.span, hint)
        if constant and (read := self.variables_in(expr)):
            raise fault(f"{role} must be a constant, but it reads `{min(read)}`", expr.span, "use only constants here")

    def type_of(self, expr: p.Expr) -> p.Type:
        """It refuses whatever is ill-typed, and whatever is not about one state."""
        match expr:
            case p.Value() | p.Text():
                return expr.type
            case p.Unsupported(what, hint):
                raise unsupported(what, expr, hint)
            case p.Name():
                return self._type_of_name(expr)
            case p.Apply("?", (condition, *arms)):
                self.expect(condition, "bool", "a condition")
                return self._common_type(arms, "each side of `:`")
            case p.Apply("=" | "!=", operands):
                self._common_type(operands, f"each side of `{expr.operator}`")
                return "bool"
            case p.Apply(word, operands) if word in _LOGICAL:
                for operand in operands:
                    self.expect(operand, "bool", f"an operand of `{word}`")
                return "bool"
            case p.Apply(word, operands) if word in (*_ORDER, *_ARITHMETIC):
                if len(operands) != _ARITIES.get(word, len(operands)):
                    raise fault(
                        f"`{word}` takes {_ARITIES[word]}, not {len(operands)} arguments", expr.span, "correct it"
                    )
                types = [self.type_of(each) for each in operands]
                for operand, found in zip(operands, types, strict=True):
                    if found == "bool" or (word, found) == ("mod", "double"):
                        role = f"an operand of `{word.replace('neg', '-')}`"
                        self.expect(operand, "int" if word == "mod" else "double", role)
                is_whole = word in ("floor", "ceil", "round") or (word not in ("/", "log") and "double" not in types)
                return "bool" if word in _ORDER else "int" if is_whole else "double"
            case p.Apply(word) if word not in ("C", "S"):
                raise fault(f"unknown function `{word}`", expr.span, f"there are min, max, {', '.join(_ARITIES)}")
            case p.Apply() | p.Temporal():
                hint = "it goes directly inside `P [ ]` or `R [ ]`; bracket it beside other operators"
                raise fault("a formula about a whole run cannot stand here", expr.span, hint)
        raise unsupported("a query inside another formula or in arithmetic", expr, "ask for it as a property by itself")

    def expand(self, expr: p.Expr) -> p.Expr:
        """With its formulas and labels written out. It has been checked."""
        return self._expand(expr)[0]

    def variables_in(self, expr: p.Expr) -> set[str]:
        names = (node.name for node in p.walk(self.expand(expr)) if isinstance(node, p.Name))
        return {name for name in names if isinstance(self.names[name], p.Variable)}

    def value(self, expr: p.Expr, state: Mapping[str, Number] = {}) -> Number | None:
        """None if it reads another variable, or has no value."""
        match expr:
            case p.Value(value):
                return value
            case p.Name(name) if isinstance(line := self.names[name], p.Definition) and line.value:
                if line.kind != "constant":
                    return self.value(self.expand(expr), state)
                if name not in self._values:
                    self._values[name] = self.value(line.value)
                return self._values[name]
            case p.Name(name):
                return state.get(name)
            case p.Apply(word, operands):
                values = [self.value(each, state) for each in operands]
                if word == "?" and values[0] is not None:
                    return values[1 if values[0] else 2]
                if word in ("&", "|") and (word == "|") in values:
                    return word == "|"
                return None if None in values else _fold(expr, values)
        return None

    def rely_on(self, expr: p.Expr) -> None:
        """The conversion depends on the present values of its constants, which therefore cannot be params."""
        for node in p.walk(self.expand(expr)):
            line = self.names[node.name] if isinstance(node, p.Name) else None
            if isinstance(line, p.Definition) and line.value and line.name.name not in self.fixed:
                self.fixed.add(line.name.name)
                self.rely_on(line.value)

    def _common_type(self, operands: Iterable[p.Expr], role: str) -> p.Type:
        first, second = operands
        types = self.type_of(first), self.type_of(second)
        if types.count("bool") == 1:
            self.expect(second, "bool" if types[0] == "bool" else "double", role)
        return "double" if "double" in types else types[0]

    def _type_of_name(self, name: p.Name) -> p.Type:
        line = self.lookup(name)
        if isinstance(line, p.Variable):
            return line.type
        if line.value is None:
            raise self._missing(line)
        if name.name not in self._types:
            if name.name in self._open:
                raise fault(f"`{name.name}` is defined by itself", name.span, "break the circle")
            self._open.add(name.name)
            verify_depth(len(self._open), name.span)
            try:
                if wanted := "bool" if line.kind == "label" else line.type:
                    self.expect(line.value, wanted, f"`{name.name}`", constant=line.kind == "constant")
                self._types[name.name] = wanted or self.type_of(line.value)
            finally:
                self._open.remove(name.name)
        return self._types[name.name]

    def _missing(self, line: p.Definition) -> SpecError:
        lacking = [name for name, each in self.names.items() if isinstance(each, p.Definition) and not each.value]
        hint = f"give {'each' if lacking[1:] else 'it'} one: `{' '.join(f'--set {name}=...' for name in lacking)}`"
        return _NoValueError(Diagnostic(f"the constant `{line.name.name}` has no value", line.name.span, hint))

    def _expand(self, expr: p.Expr) -> tuple[p.Expr, int, int]:
        """With its size and its depth, since formulas that use each other can make it huge."""
        if isinstance(expr, p.Apply):
            operands, sizes, depths = zip(*map(self._expand, expr.operands), strict=True)
            UNROLLED.verify(sum(sizes), "this expression", expr.span)
            verify_depth(max(depths), expr.span)
            return p.Apply(expr.operator, operands, extent=expr.extent), 1 + sum(sizes), 1 + max(depths)
        line = self.names[expr.name] if isinstance(expr, p.Name) else None
        if not isinstance(line, p.Definition) or line.kind == "constant" or not line.value:
            return expr, 1, 1
        if line.name.name not in self._expanded:
            self._expanded[line.name.name] = self._expand(line.value)
        return self._expanded[line.name.name]


def twice(message: str, second: p.Node, first: p.Node, hint: str = "remove or rename one of them") -> SpecError:
    return SpecError(Diagnostic(message, second.span, hint, related=tuple(filter(None, [first.span]))))


def _fold(expr: p.Apply, values: list[Any]) -> Number | None:
    try:
        if expr.operator != "pow":
            found = _FOLDS[expr.operator](*values)
        else:
            base, exponent = map(Fraction, values)
            size = reduce(max, (math.log10(abs(each) or 1) for each in base.as_integer_ratio()))
            DIGITS.verify(size * abs(exponent), "this power", expr.span)
            found = Fraction(base**exponent)
    except (ArithmeticError, TypeError, ValueError):
        return None
    DIGITS.verify(0.3 * max(each.bit_length() for each in found.as_integer_ratio()), "this number", expr.span)
    return found

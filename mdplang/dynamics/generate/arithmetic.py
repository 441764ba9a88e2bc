"""Source for operators that means the same to CPython and to Numba.

Conversions are spelled out, and whatever would raise in one or wrap around in the other is tested beforehand.
"""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction

from mdplang.diagnostics import fault
from mdplang.dynamics.generate.writer import Term, Writer, show_number, truth
from mdplang.dynamics.memory import LARGEST, SMALLEST
from mdplang.language.ir import Type

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
_GUARD_IT = "guard it with `if` or `when`"
_LARGEST_EXPONENT = 709.782712893384  # of exp, in a float


def convert(writer: Writer, term: Term, type: Type) -> Term:
    """Widen a truth value to a whole number, or either to a float."""
    if term.type == type:
        return term
    if type == "float" and term.low == term.high:
        return writer.constant(type, Fraction(term.low))
    whole = f"int({term})" if term.type == "bool" else term.text
    return replace(term, text=f"float({whole})" if type == "float" else whole, type=type)


def widest(*types: Type) -> Type:
    return max(types, key=("bool", "int", "float").index)


def whole_number(writer: Writer, term: Term, role: str) -> Term:
    if term.type != "float":
        return convert(writer, term, "int")
    term = writer.simple(term)
    hint = "round it with `floor` or `ceil`"
    writer.refuse(f"{term} % 1 != 0", lambda value: f"{role} is {show_number(value)}, not a whole number", hint, term)
    return _round(writer, "floor", term)


def refuse_if_exact(writer: Writer, name: str) -> None:
    if writer.exact:
        raise fault(f"`{name}` has no exact value as a fraction", writer.span, "ask for the rounded answer instead")


def unary(writer: Writer, operator: str, term: Term) -> Term:
    term = convert(writer, term, "float" if operator in ("sqrt", "exp", "log") else widest(term.type, "int"))
    if operator in ("floor", "ceil"):
        return _round(writer, operator, term) if term.type == "float" else term
    term = writer.simple(term)
    if operator == "sign":
        return Term(f"(int({term} > 0) - int({term} < 0))", "int", -1, 1)
    if operator in ("neg", "abs"):
        if term.type == "float":
            return Term(f"(-{term})" if operator == "neg" else f"abs({term})", "float")
        if operator == "neg":
            return _fitted(writer, f"(-{term})", -term.high, -term.low, f"{term} == {SMALLEST}")
        return _fitted(writer, f"abs({term})", 0, max(term.high, -term.low), f"{term} == {SMALLEST}")
    refuse_if_exact(writer, operator)
    allowed = {"sqrt": ">= 0", "log": "> 0", "exp": f"<= {_LARGEST_EXPONENT}"}[operator]
    problem = "is too large" if operator == "exp" else "is not defined"
    writer.refuse(f"not {term} {allowed}", lambda value: f"{operator}({show_number(value)}) {problem}", _GUARD_IT, term)
    return Term(f"{operator}({term})", "float")


def binary(writer: Writer, operator: str, left: Term, right: Term, at_least: Type = "int") -> Term:
    if operator in ("==", "!=") and left.type == right.type == "bool":
        return truth(f"({left} {operator} {right})")
    type = widest(left.type, right.type, "float" if operator == "/" else at_least)
    if operator == "**" and right.type == "float" and right.low != right.high:
        refuse_if_exact(writer, "**")
    left, right = convert(writer, left, type), convert(writer, right, type)
    if operator in _COMPARISONS:
        return truth(f"({left} {operator} {right})")
    if operator in ("min", "max"):
        left, right = writer.simple(left), writer.simple(right)
        pick, better = (min, "<") if operator == "min" else (max, ">")
        text = f"({right} if {right} {better} {left} else {left})"
        return Term(text, type, pick(left.low, right.low), pick(left.high, right.high))
    if operator in ("/", "//", "%") and (right.may_be(0) or (type == "float" and abs(right.low) < 1e-300)):
        right = writer.simple(right)
        writer.refuse(f"{right} == 0", "division by zero", _GUARD_IT)
    if operator == "**":
        return _power(writer, writer.simple(left), writer.simple(right))
    if type == "float":
        text = f"({left} {operator} {right})"
        return Term(f"float{text}" if operator == "//" else text, type)  # fractions divide to a whole number
    return _whole_arithmetic(writer, operator, left, right)


def _whole_arithmetic(writer: Writer, operator: str, a: Term, b: Term) -> Term:
    if operator == "%":
        return Term(f"({a} % {b})", "int", min(0, b.low + 1), max(0, b.high - 1))
    if operator == "+":
        corners = [a.low + b.low, a.high + b.high]
    elif operator == "-":
        corners = [a.low - b.high, a.high - b.low]
    elif operator == "*":
        corners = [x * y for x in (a.low, a.high) for y in (b.low, b.high)]
    else:
        divisors = [y for y in (b.low, b.high, -1, 1) if y and b.may_be(y)] or [1]
        corners = [x // y for x in (a.low, a.high) for y in divisors]
    low, high = min(corners), max(corners)
    if low < SMALLEST or high > LARGEST:
        a, b = writer.simple(a), writer.simple(b)
    overflows = {
        "+": f"({a} > {LARGEST} - {b} if {b} > 0 else {a} < {SMALLEST} - {b})",
        "-": f"({a} < {SMALLEST} + {b} if {b} > 0 else {a} > {LARGEST} + {b})",
        "*": f"not product_fits({a}, {b})",
        "//": f"({a} == {SMALLEST}) & ({b} == -1)",
    }
    return _fitted(writer, f"({a} {operator} {b})", low, high, overflows[operator])


def _power(writer: Writer, base: Term, exponent: Term) -> Term:
    def power_is(problem: str) -> Callable[..., str]:
        return lambda a, b: f"{show_number(a)} to the power {show_number(b)} {problem}"

    if base.type == "float":
        if exponent.low == exponent.high and exponent.low % 1:
            refuse_if_exact(writer, "**")
        condition = f"not power_exists({base}, {exponent})"
        writer.refuse(condition, power_is("is too large or not defined"), _GUARD_IT, base, exponent)
        return Term(f"({base} ** {exponent})", "float")
    if exponent.low < 0:
        hint = "write the base with a decimal point"
        writer.refuse(f"{exponent} < 0", power_is("is not a whole number"), hint, base, exponent)
    reach = max(1, base.high, -base.low) ** min(max(exponent.high, 0), 64)
    text, overflows = f"whole_power({base}, {exponent})", f"not power_fits({base}, {exponent})"
    return _fitted(writer, text, 0 if base.low >= 0 else -reach, reach, overflows)


def _round(writer: Writer, direction: str, term: Term) -> Term:
    term = writer.simple(term)
    overflows = f"not {float(SMALLEST)} <= {term} < {-float(SMALLEST)}"
    return _fitted(writer, f"{direction}({term})", SMALLEST - 1, LARGEST, overflows)


def _fitted(writer: Writer, text: str, low: int, high: int, overflows: str) -> Term:
    if low < SMALLEST or high > LARGEST:
        hint = "whole numbers must fit in 64 bits; a decimal point makes the arithmetic approximate instead"
        writer.refuse(overflows, "a whole number overflows", hint)
    return Term(text, "int", min(max(low, SMALLEST), LARGEST), max(min(high, LARGEST), SMALLEST))

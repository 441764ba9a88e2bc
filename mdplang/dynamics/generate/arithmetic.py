"""Source for operators that means the same to CPython and to Numba.

Conversions are spelled out, and whatever would raise in one or wrap around in the other is tested beforehand.
A number that is not whole is an exact rational. One that an irrational function has touched carries a bound on its
error, and is rounded to a float before it is compared.
"""

from dataclasses import replace
from fractions import Fraction
from functools import partial

from mdplang.diagnostics import fault
from mdplang.dynamics.generate.writer import Operand, Writer, truth
from mdplang.dynamics.memory import LARGEST, SMALLEST, CellType
from mdplang.language.numbers import (
    COMPARISONS,
    FUNCTIONS,
    OPERATOR_NUMBERS,
    POWER,
    SUM,
    TINY,
    TINY_DIVISOR,
    show,
    without_value,
)
from mdplang.language.ranges import Range, result_range

_RATIONAL = {"+": "add", "-": "subtract", "*": "multiply", "/": "divide"}
_GUARD_IT = "guard it with `if` or `when`"


def convert(writer: Writer, term: Operand, type: CellType) -> Operand:
    """Widen a truth value to a whole number, or either to a rational."""
    if term.type == type:
        return term
    if type == "float" and term.low == term.high:
        return writer.constant(type, Fraction(term.low))
    whole = f"int({term})" if term.type == "bool" else term.text
    return replace(term, text=f"whole({whole})" if type == "float" else whole, type=type)


def rounded(writer: Writer, term: Operand) -> Operand:
    """The nearest float."""
    if term.low == term.high:
        return writer.constant("rounded", convert(writer, term, "float").low)
    text = f"rounded({_settled(term)}, ints)" if term.type == "float" else f"float({convert(writer, term, 'int')})"
    return replace(term, text=text, type="rounded", error=None)


def amount_of(writer: Writer, term: Operand) -> Operand:
    """A probability or a payment, as a float: 0 if it is lost in its own error."""
    if not term.error:
        return rounded(writer, term)
    return Operand(f"rounded(drop_below({term}, {term.error}), ints)", "rounded")


def _settled(term: Operand) -> str:
    """Equal irrational terms cancel to 0, which compiled code could not otherwise tell from nearly 0."""
    return f"drop_below({term}, 1e-9 * {term.error})" if term.error else term.text


def either(writer: Writer, condition: str, first: Operand, second: Operand) -> Operand:
    error = None
    if first.error or second.error:
        condition = writer.keep(truth(condition)).text
        error = writer.keep(Operand(f"{first.error or 0.0} if {condition} else {second.error or 0.0}", "rounded")).text
    bounds = min(first.low, second.low), max(first.high, second.high)
    return Operand(f"({first} if {condition} else {second})", first.type, *bounds, error)


def floor_of(term: Operand) -> tuple[str, str]:
    """Source for the rational that is rounded down, and for the result."""
    number = f"nearest({_settled(term)}, ints)" if term.error else term.text
    return number, f"floor({number}, ints)"


def widest(*types: CellType) -> CellType:
    return max(types, key=("bool", "int", "float").index)


def whole_number(writer: Writer, term: Operand, role: str) -> Operand:
    if term.type != "float":
        return convert(writer, term, "int")
    term = writer.simple(term)
    hint = "round it with `floor` or `ceil`"
    fractional = "compare({}, {}, ints) != 0".format(*floor_of(term))
    writer.refuse(fractional, lambda value: f"{role} is {show(value)}, not a whole number", hint, term)
    return _floor(writer, term)


def refuse_if_exact(writer: Writer, name: str) -> None:
    if writer.exact:
        raise fault(f"`{name}` has no exact value as a fraction", writer.span, "ask for the rounded answer instead")


def unary(writer: Writer, operator: str, term: Operand) -> Operand:
    if operator in FUNCTIONS:
        return _function(writer, operator, term)
    term = convert(writer, term, widest(term.type, "int"))
    if operator in ("floor", "ceil") and term.type == "int":
        return term
    term = writer.simple(term)
    if term.type == "int":
        if operator == "sign":
            return Operand(f"(int({term} > 0) - int({term} < 0))", "int", -1, 1)
        text = f"(-{term})" if operator == "neg" else f"abs({term})"
        return _fitted(writer, text, result_range(operator, [(term.low, term.high)]), f"{term} == {SMALLEST}")
    opposite = Operand(f"negate({term})", "float", error=term.error)
    sign = f"sign({_settled(term)}, ints)"
    match operator:
        case "floor":
            return _floor(writer, term)
        case "ceil":
            return _as_int(writer, f"negate({floor_of(opposite)[1]})")
        case "sign":
            return Operand(sign, "int", -1, 1)
        case "abs":
            return replace(opposite, text=f"({opposite} if {sign} < 0 else {term})")
    return opposite


def binary(writer: Writer, operator: str, left: Operand, right: Operand, at_least: CellType = "int") -> Operand:
    if operator in ("==", "!=") and left.type == right.type == "bool":
        return truth(f"({left} {operator} {right})")
    type = widest(left.type, right.type, "float" if operator == "/" else at_least)
    if operator in FUNCTIONS:
        return _function(writer, operator, left, right)
    if operator == "**":
        return _power(writer, writer.simple(convert(writer, left, type)), right)
    left, right = convert(writer, left, type), convert(writer, right, type)
    if operator in COMPARISONS:
        if left.error or right.error:
            left, right = rounded(writer, left), rounded(writer, right)
        elif type == "float":
            return truth(f"(compare({left}, {right}, ints) {operator} 0)")
        return truth(f"({left} {operator} {right})")
    if operator in ("min", "max"):
        left, right = writer.simple(left), writer.simple(right)
        better = binary(writer, "<" if operator == "min" else ">", right, left)
        low, high = result_range(operator, [(left.low, left.high), (right.low, right.high)])
        return replace(either(writer, better.text, right, left), low=low, high=high)
    if operator in ("/", "//", "%") and (right.may_be(0) or right.error or abs(right.low) <= TINY_DIVISOR):
        right = writer.simple(right)
        is_zero = f"is_zero({right}, ints)" if type == "float" else f"{right} == 0"
        writer.refuse(f"magnitude({right}) <= {right.error}" if right.error else is_zero, "division by zero", _GUARD_IT)
    if type == "int":
        return _whole_arithmetic(writer, operator, left, right)
    if operator in _RATIONAL:
        return _rational(writer, operator, _RATIONAL[operator], left, right)
    left, right = writer.simple(left), writer.simple(right)
    quotient = Operand(f"floor(divide({left}, {right}), ints)", "float")
    return quotient if operator == "//" else binary(writer, "-", left, binary(writer, "*", right, quotient))


def _rational(writer: Writer, operator: str, function: str, a: Operand, b: Operand) -> Operand:
    if not a.error and not b.error:
        return Operand(f"{function}({a}, {b})", "float")
    a, b = writer.simple(a), writer.simple(b)
    if operator not in ("*", "/"):
        return _with_error(writer, operator, a, convert(writer, b, "float"), f"{function}({a}, {b})")
    result = writer.keep(Operand(f"at_least_tiny({function}({a}, {b}), {a}, {b})", "float"))
    return _with_error(writer, operator, a, b, result.text, f"{TINY} * (magnitude({result}) == {TINY})")


def _with_error(writer: Writer, operator: str, a: Operand, b: Operand, text: str, own_error: str = "0.0") -> Operand:
    result, error = writer.keep(Operand(text, "float")), own_error
    if a.error or b.error:
        sizes = "0.0, 0.0, 0.0" if operator in "+-" else f"magnitude({a}), magnitude({b}), magnitude({result})"
        number = OPERATOR_NUMBERS.get(operator, SUM)
        error += f" + propagated_error({number}, {sizes}, {a.error or 0.0}, {b.error or 0.0})"
    return replace(result, error=writer.keep(Operand(error, "rounded")).text)


def _function(writer: Writer, name: str, *operands: Operand) -> Operand:
    refuse_if_exact(writer, name)
    terms = [writer.simple(convert(writer, each, "float")) for each in operands]
    floats = [writer.keep(rounded(writer, term)) for term in terms]
    term, x, y = terms[0], floats[0], floats[-1]
    lost = f" or {x} <= {term.error}" if name == "log" and term.error else ""
    writer.refuse(f"not has_value({FUNCTIONS[name]}, {x}, {y}){lost}", partial(without_value, name), _GUARD_IT, *terms)
    return _irrational(writer, name, term, terms[1] if terms[1:] else replace(term, error=None), x, y)


def _irrational(writer: Writer, name: str, a: Operand, b: Operand, x: Operand, y: Operand) -> Operand:
    """`x` and `y` are the operands `a` and `b`, rounded."""
    exactly_less_one = Operand(f"subtract({a}, whole(1))", "float", error=a.error)
    less_one = rounded(writer, exactly_less_one) if name in ("sqrt", "log", "**") else 0.0
    result, error = writer.temporary("float"), writer.temporary("rounded")
    call = f"irrational({OPERATOR_NUMBERS[name]}, {x}, {less_one}, {y})"
    # One node, so that no segment ends between the pair and its uses.
    writer.write(f"parts = {call}\n{result} = exact_sum(parts)\n{error} = rounding_error(parts)")
    return _with_error(writer, name, a, b, result, error)


def _whole_arithmetic(writer: Writer, operator: str, a: Operand, b: Operand) -> Operand:
    low, high = result_range(operator, [(a.low, a.high), (b.low, b.high)])
    if low < SMALLEST or high > LARGEST:
        a, b = writer.simple(a), writer.simple(b)
    overflows = {
        "+": f"({a} > {LARGEST} - {b} if {b} > 0 else {a} < {SMALLEST} - {b})",
        "-": f"({a} < {SMALLEST} + {b} if {b} > 0 else {a} > {LARGEST} + {b})",
        "*": f"not product_fits({a}, {b})",
        "//": f"({a} == {SMALLEST}) & ({b} == -1)",
        "%": "False",
    }
    return _fitted(writer, f"({a} {operator} {b})", (low, high), overflows[operator])


def _power(writer: Writer, base: Operand, exponent: Operand) -> Operand:
    if (
        exponent.type == "float"
        and exponent.low == exponent.high
        and exponent.low % 1 == 0
        and exponent.within(SMALLEST, LARGEST)
    ):
        exponent = writer.constant("int", int(exponent.low))
    exponent = writer.simple(convert(writer, exponent, widest(exponent.type, "int")))
    if base.type == "float":
        x, y = writer.keep(rounded(writer, base)), writer.keep(rounded(writer, exponent))
        writer.refuse(f"not has_value({POWER}, {x}, {y})", partial(without_value, "**"), _GUARD_IT, base, exponent)
        if exponent.type == "int":
            return _rational(writer, "**", "power", base, exponent)
        refuse_if_exact(writer, "**")
        return _irrational(writer, "**", base, exponent, x, y)
    if exponent.low < 0:
        hint = "write the base with a decimal point"
        writer.refuse(f"{exponent} < 0", "{} to the power {} is not a whole number".format, hint, base, exponent)
    bounds = result_range("**", [(base.low, base.high), (exponent.low, exponent.high)])
    return _fitted(writer, f"whole_power({base}, {exponent})", bounds, f"not power_fits({base}, {exponent})")


def _floor(writer: Writer, term: Operand) -> Operand:
    return _as_int(writer, floor_of(term)[1])


def _as_int(writer: Writer, text: str) -> Operand:
    whole = writer.keep(Operand(text, "float"))
    return _fitted(writer, f"as_int({whole})", (SMALLEST - 1, LARGEST), f"not fits({whole}, ints)")


def _fitted(writer: Writer, text: str, bounds: Range, overflows: str) -> Operand:
    low, high = bounds
    if low < SMALLEST or high > LARGEST:
        hint = "whole numbers must fit in 64 bits; a decimal point lifts that limit"
        writer.refuse(overflows, "a whole number overflows", hint)
    return Operand(text, "int", min(max(low, SMALLEST), LARGEST), max(min(high, LARGEST), SMALLEST))

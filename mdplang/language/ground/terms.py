"""Numbers and truth values: IR expressions under construction, with constants folded as they are built."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any, NamedTuple

from mdplang.diagnostics import Diagnostic, Span
from mdplang.language import ir
from mdplang.language.numbers import COMPARISONS, FUNCTIONS, OVERSHOOT, SLACK, Number, UndefinedError, calculate, show
from mdplang.language.ranges import UNBOUNDED, result_range
from mdplang.language.traversal import before_step, walk
from mdplang.variables import LARGEST_WHOLE, Variable

LARGEST_FLOAT = int(sys.float_info.max)
# The parameter that is the most that a draw can be. Other draws end with their least and their most.
_COUNTS = {
    "chance": slice(0), "binomial": slice(1),
    "poisson": slice(1, 2), "geometric": slice(1, 2), "negative_binomial": slice(2, 3),
}  # fmt: skip


class Term(NamedTuple):
    expr: ir.Expr
    size: int = 1  # its nodes, with a shared one counted at each use
    depth: int = 1
    random: bool = False
    broken: Diagnostic | None = None  # the fault that evaluating it is sure to meet
    low: float = -math.inf  # bounds, known well enough to tell whether a power is whole
    high: float = math.inf

    @property
    def type(self) -> ir.Type:
        return self.expr.type

    @property
    def constant(self) -> Number | None:
        return self.expr.value if isinstance(self.expr, ir.Const) else None


def constant(value: Number, span: Span | None = None, error: float = 0.0) -> Term:
    type: ir.Type = "bool" if isinstance(value, bool) else "int" if isinstance(value, int) else "float"
    bounds: tuple[Any, Any] = (value, value) if abs(value) <= LARGEST_WHOLE else UNBOUNDED
    return Term(ir.Const(type, value, error, span=span), 1, 1, False, None, *bounds)


TRUE, FALSE = constant(True), constant(False)


def made_of(expr: ir.Expr, always: Sequence[Term], sometimes: Sequence[Term] = ()) -> Term:
    """The term for a node whose parts are evaluated `always`, or only `sometimes`."""
    parts = [*always, *sometimes]
    return Term(
        expr,
        1 + sum(part.size for part in parts),
        1 + max((part.depth for part in parts), default=0),
        isinstance(expr, ir.Sample | ir.Draw) or any(part.random for part in parts),
        next((part.broken for part in always if part.broken), None),
        *((0, 1) if expr.type == "bool" else UNBOUNDED),
    )


def term_of(expr: ir.Expr) -> Term:
    """For a part that is taken out of a larger expression."""
    if isinstance(expr, ir.Const):
        return constant(expr.value, expr.span, expr.error)
    nodes = list(walk(expr))
    return made_of(expr, [])._replace(size=len(nodes), random=any(isinstance(n, ir.Sample | ir.Draw) for n in nodes))


def continuous_draw(root: object) -> ir.Sample | None:
    """One that is not rounded."""
    return next((node for node in walk(root) if isinstance(node, ir.Sample) and node.type == "float"), None)


def broken(term: Term, message: str, span: Span | None, hint: str) -> Term:
    return term if term.broken else term._replace(broken=Diagnostic(message, span, hint))


def guarded(condition: Term, value: Term, message: Sequence[str | ir.Detail], hint: str, span: Span | None) -> Term:
    """The value, or a fault where the condition does not hold."""
    if condition.constant is True:
        return value
    expr = ir.Guarded(value.type, condition.expr, value.expr, tuple(message), hint, span=span)
    term = made_of(expr, [condition], [value])._replace(low=value.low, high=value.high)
    if condition.constant is None:
        return term
    known = (part if isinstance(part, str) else part.shown(getattr(part.value, "value", 0)) for part in message)
    return broken(term, "".join(known), span, hint)


def is_within(term: Term, low: int, high: int) -> Term:
    """Whether it is a whole number in this range. It is mentioned several times."""
    whole = [apply("==", [apply("floor", [term]), term])] if term.type == "float" else []
    return connect("and", [apply(">=", [term, constant(low)]), apply("<=", [term, constant(high)]), *whole])


def read(variable: Variable, index: Term | None = None, span: Span | None = None) -> Term:
    expr = ir.Read("bool" if variable.kind == "bool" else "int", variable, index and index.expr, span=span)
    return made_of(expr, [index] if index else [])._replace(low=variable.low, high=variable.high)


def widest(terms: Sequence[Term], at_least: ir.Type = "bool") -> ir.Type:
    types = {at_least, *(term.type for term in terms)}
    return "float" if "float" in types else "int" if "int" in types else "bool"


def as_float_if_huge(term: Term) -> Term:
    huge = term.constant is not None and abs(term.constant) > LARGEST_WHOLE
    return constant(Fraction(term.constant or 0), term.expr.span) if huge else term


def apply(operator: ir.Operator, operands: Sequence[Term], span: Span | None = None) -> Term:
    """Any operator but `and`, `or` and `implies`."""
    type = _result_type(operator, operands)
    known = [operand.expr for operand in operands if isinstance(operand.expr, ir.Const)]
    problem = None
    if len(known) == len(operands):
        try:
            value, moved = calculate(operator, [c.value for c in known[:2]], [c.error for c in known[:2]], span)
            for other in known[2:]:
                value, moved = calculate(operator, [value, other.value], [moved, other.error], span)
            if type == "float":
                return constant(Fraction(value), span, moved)
            return constant(int(value) if type == "int" else value, span)
        except UndefinedError as error:
            problem = str(error)
    elif operator in ("/", "//", "%") and operands[1].constant == 0:
        problem = "division by zero"
    if widest(operands, type) == "float":
        operands = [as_float_if_huge(operand) for operand in operands]
    term = made_of(ir.Apply(type, operator, tuple(operand.expr for operand in operands), span=span), operands)
    if type == "int":
        low, high = result_range(operator, [(operand.low, operand.high) for operand in operands])
        term = term._replace(low=low if abs(low) < 1e30 else -math.inf, high=high if abs(high) < 1e30 else math.inf)
    return broken(term, problem, span, "change the numbers, or guard it with `if`") if problem else term


def _result_type(operator: ir.Operator, operands: Sequence[Term]) -> ir.Type:
    if operator in COMPARISONS or operator == "not":
        return "bool"
    if operator == "/" or operator in FUNCTIONS:
        return "float"
    if operator == "**" and (operands[1].low if operands[1].constant is None else operands[1].constant) < 0:
        return "float"
    return "int" if operator in ("sign", "floor", "ceil") else widest(operands, "int")


def add_up(terms: Sequence[Term], span: Span | None = None) -> Term:
    """From the left, so the constants that lead are added exactly."""
    leading = next((count for count, term in enumerate(terms) if term.constant is None), len(terms))
    parts = [apply("+", [constant(0), *(terms[:leading] or [constant(0)])], span), *terms[leading:]]
    if not leading and len(terms) > 1:
        del parts[0]
    return apply("+", parts, span) if parts[1:] else parts[0]


def clamp(number: Term, low: Term, high: Term, span: Span | None = None) -> Term:
    return apply("min", [apply("max", [number, low], span), high], span)


def nearest_whole(number: Term, new_local: Callable[[Term], Term], span: Span | None) -> Term:
    """A half goes away from zero."""
    if number.type == "int":
        return number
    binder = Binder(new_local)
    number = binder.shared(number)
    size = apply("floor", [apply("+", [apply("abs", [number], span), constant(Fraction(1, 2))], span)], span)
    return binder.around(apply("*", [apply("sign", [number], span), size], span))


def connect(operator: ir.Operator, operands: Sequence[Term], span: Span | None = None) -> Term:
    """`and`, `or` or `implies`. Nothing after a constant that decides the answer is kept."""
    if operator == "implies":
        if operands[0].constant is not None:
            return operands[1] if operands[0].constant else TRUE
        kept = list(operands)
    else:
        kept, neutral = [], operator == "and"
        for operand in operands:
            if operand.constant is not neutral:
                kept.append(operand)
                if operand.constant is not None:
                    break
        if len(kept) < 2:
            return kept[0] if kept else constant(neutral, span)
    return made_of(ir.Apply("bool", operator, tuple(term.expr for term in kept), span=span), kept[:1], kept[1:])


def negate(term: Term, span: Span | None = None) -> Term:
    return apply("not", [term], span)


def choose(condition: Term, then: Term, otherwise: Term, span: Span | None = None) -> Term:
    if condition.constant is not None:
        return then if condition.constant else otherwise
    arms = [as_float_if_huge(then), as_float_if_huge(otherwise)]
    expr = ir.Choose(widest(arms), condition.expr, arms[0].expr, arms[1].expr, span=span)
    return made_of(expr, [condition], arms)._replace(
        low=min(then.low, otherwise.low), high=max(then.high, otherwise.high)
    )


def look_up(table: ir.Table, indices: Sequence[Term], outside: Term | None = None, span: Span | None = None) -> Term:
    values = table.values
    known = [int(index.constant) for index in indices if index.constant is not None and index.constant % 1 == 0]
    if len(known) == len(indices):
        if all(0 <= index < length for index, length in zip(known, values.shape, strict=True)):
            return constant(values.item(*known), span)
        if outside:
            return outside
    type: ir.Type = "bool" if values.dtype.kind == "b" else "float" if values.dtype.kind == "O" else "int"
    fallback = outside.expr if outside and isinstance(outside.expr, ir.Const) else None
    term = made_of(ir.Lookup(type, table, tuple(index.expr for index in indices), fallback, span=span), indices)
    return term._replace(low=int(values.min()), high=int(values.max())) if type == "int" and values.size else term


def search(rising: ir.Table, key: Term) -> Term:
    """The key's position among rising whole numbers, or -1."""
    return made_of(ir.Search(rising, key.expr), [key])._replace(low=-1, high=len(rising.values) - 1)


def table_of(name: str, entries: Any, type: ir.Type = "int") -> ir.Table:
    import numpy as np

    return ir.Table(name, np.array(entries, {"bool": np.bool_, "int": np.int64, "float": object}[type]))


class Binder:
    """Lets a draw be mentioned several times and still be made once."""

    def __init__(self, new_local: Callable[[Term], Term]) -> None:
        self._new_local = new_local
        self.bound: list[tuple[Term, Term]] = []

    def once(self, term: Term) -> Term:
        return self.shared(term) if term.random else term

    def shared(self, term: Term) -> Term:
        """For a term that is mentioned several times, and may be long."""
        if term.size == 1 and not term.random:
            return term
        self.bound.append((self._new_local(term), term))
        return self.bound[-1][0]

    def around(self, body: Term) -> Term:
        for local, value in reversed(self.bound):
            assert isinstance(local.expr, ir.Local)
            bind = made_of(ir.Bind(body.type, local.expr, value.expr, body.expr, span=value.expr.span), [value, body])
            body = bind._replace(low=body.low, high=body.high)
        return body


def old(term: Term) -> Term:
    return term if term.constant is not None else term._replace(expr=before_step(term.expr))


def sample(distribution: ir.Distribution, parameters: Sequence[Term], span: Span | None) -> Term:
    """A whole number or a truth value."""
    exprs = tuple(parameter.expr for parameter in parameters)
    term = made_of(ir.Sample("bool" if distribution == "chance" else "int", distribution, exprs, span=span), parameters)
    if distribution in ("chance", "binomial", "geometric"):
        term = _with_probabilities(term, [parameters[distribution == "binomial"]], span)
    counts = parameters[_COUNTS.get(distribution, slice(-2, None))]
    known = [count.constant for count in counts if count.constant is not None]
    for number in known:
        if number % 1:
            message = f"`{distribution}` needs a whole number, not {show(number)}"
            term = broken(term, message, span, "round it with `floor` or `ceil`")
    if len(known) == 2 and known[0] > known[1]:
        message = f"uniform({show(known[0])}, {show(known[1])}) has no values"
        term = broken(term, message, span, "put the smaller end first")
    return term._replace(low=counts[0].low if counts[1:] else 0, high=counts[-1].high if counts else 1)


def draw(values: Sequence[Term], weights: Sequence[Term | None], span: Span | None) -> Term:
    values = [as_float_if_huge(value) for value in values]
    given = [weight for weight in weights if weight]
    parts = tuple(value.expr for value in values), tuple(weight and weight.expr for weight in weights)
    term = _with_probabilities(made_of(ir.Draw(widest(values), *parts, span=span), given, values), given, span)
    known = [weight.constant for weight in given if weight.constant is not None]
    total, has_rest = sum(known), len(given) < len(weights)
    if len(known) == len(given) and (total - 1 if has_rest else abs(total - 1)) > SLACK:
        hint = "lower one of them" if has_rest else "make them add up to 1, or give the last one as `else`"
        term = broken(term, f"the probabilities add up to {show(total)}, not 1", span, hint)
    return term._replace(low=min(value.low for value in values), high=max(value.high for value in values))


def _with_probabilities(term: Term, probabilities: Sequence[Term], span: Span | None) -> Term:
    for probability in probabilities:
        if probability.constant is not None and not -OVERSHOOT <= probability.constant <= 1 + OVERSHOOT:
            message = f"{show(probability.constant)} is not a probability"
            return broken(term, message, span, "probabilities lie in [0, 1]")
    return term

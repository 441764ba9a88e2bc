"""Temporal formulas: building them, and the rules on how they may be spelled."""

import re
from collections.abc import Sequence
from typing import Literal

from mdplang.diagnostics import Diagnostic, Span, SpecError, fault
from mdplang.language import ir
from mdplang.language.ground.contexts import FORMULA, verify_fits
from mdplang.language.ground.terms import Term, connect, negate
from mdplang.language.ground.values import Formula, Scope, Symbol
from mdplang.language.numbers import show
from mdplang.language.text import syntax as s
from mdplang.language.traversal import walk

Truth = Term | Formula
Connective = Literal["not", "and", "or", "implies", "iff"]

_LONGEST_READING = 200


def spelling(expr: s.Expr, scope: Scope) -> str:
    """Its text, with the counters of `any` and `all` filled in."""
    while isinstance(expr, s.Group):
        expr = expr.inner

    def fill(word: re.Match[str]) -> str:
        local = scope.locals.get(word[0])
        if isinstance(local, Symbol) and local.text:
            return local.text
        known = isinstance(local, Term) and local.type != "bool" and local.constant
        return word[0] if known is None or known is False else show(known)

    return re.sub(r"\w+", fill, expr.text) if scope.locals else expr.text


def as_formula(truth: Truth, text: str, span: Span) -> Formula:
    if isinstance(truth, Formula):
        return truth
    verify_fits(truth, FORMULA, span)
    return Formula(ir.Atom(truth.expr, text, span=span), truth.size + 1, truth.depth + 1)


def over(node: ir.Formula, parts: Sequence[Formula]) -> Formula:
    return Formula(node, 1 + sum(part.size for part in parts), 1 + max(part.depth for part in parts))


def joined(operator: Connective, parts: Sequence[Formula], span: Span) -> Formula:
    return over(ir.Connect(operator, tuple(part.node for part in parts), span=span), parts)


def opposite(truth: Truth, span: Span) -> Truth:
    return negate(truth, span) if isinstance(truth, Term) else joined("not", [truth], span)


def junction(
    operator: Literal["and", "or"], operands: Sequence[Truth], written: Sequence[tuple[s.Expr, Scope]], span: Span
) -> Truth:
    """The operands without a temporal operator make one atom together."""
    plain = connect(operator, [operand for operand in operands if isinstance(operand, Term)], span)
    timed = [operand for operand in operands if isinstance(operand, Formula)]
    if not timed or plain.constant is (operator == "or"):
        return plain
    if plain.constant is None:
        sources = [source for source, operand in zip(written, operands, strict=True) if isinstance(operand, Term)]
        texts = [spelling(*source) for source in sources]
        text = f" {operator} ".join(f"({text})" if " " in text and texts[1:] else text for text in texts)
        timed.insert(0, as_formula(plain, text, sources[0][0].span))
    return joined(operator, timed, span) if timed[1:] else timed[0]


def misplaced(formula: Formula, span: Span) -> SpecError:
    operator = next(node for node in walk(formula.node) if isinstance(node, ir.Temporal))
    elsewhere = operator.span and (operator.span.file, operator.span.line) != (span.file, span.line)
    message = f"temporal operators such as `{operator.operator}` belong in formulas, and cannot be used as a value"
    hint = "write it in a `require` or `measure` line; here, test the present state, or remember the past in a `var`"
    return SpecError(Diagnostic(message, span, hint, related=(operator.span,) if elsewhere and operator.span else ()))


def verify_reach(chain: s.Chain) -> None:
    """Refuse a prefix operator that some tools would stretch over the operator that follows it."""
    for left, operator, right in zip(chain.operands, chain.operators, chain.operands[1:], strict=False):
        prefix = _open_prefix(left)
        if prefix is None or (operator.word in ("and", "or") and _starts_with_prefix(right)):
            continue
        extent, inside, end = prefix.extent, prefix.operand.extent.start, chain.extent.end
        head, rest = extent._replace(end=inside).text.strip(), extent._replace(start=extent.end, end=end).text.strip()
        narrow, wide = f"({extent.text}) {rest}", f"{head}({extent._replace(start=inside, end=end).text})"
        hint = f"write `{narrow[:_LONGEST_READING]}` or `{wide[:_LONGEST_READING]}`"
        raise fault(f"it is not clear whether `{head}` reaches over `{operator.text}`", operator.span, hint)


def _open_prefix(expr: s.Expr) -> s.Prefix | None:
    """The G, F or X with an unbracketed operand that runs to the end of `expr`."""
    while isinstance(expr, s.Chain | s.Prefix):
        if isinstance(expr, s.Prefix) and expr.operator.word in "GFX" and not isinstance(expr.operand, s.Group):
            return expr
        expr = expr.operands[-1] if isinstance(expr, s.Chain) else expr.operand
    return None


def _starts_with_prefix(expr: s.Expr) -> bool:
    match expr:
        case s.Prefix(operator, operand):
            return operator.word in "GFX" or (operator.word == "not" and _starts_with_prefix(operand))
        case s.Group(inner) | s.Chain((inner, *_)):
            return _starts_with_prefix(inner)
    return False

"""Lists and mappings made by a generator, `sum` and its like, and membership."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from mdplang.diagnostics import Span, fault
from mdplang.language import ir
from mdplang.language.ground.comparison import compare
from mdplang.language.ground.contexts import why_not_constant
from mdplang.language.ground.declarations import keyed
from mdplang.language.ground.domains import Entry, entries, listed, named_type, passes
from mdplang.language.ground.formulas import Truth, junction
from mdplang.language.ground.grounder import Grounder, mismatch
from mdplang.language.ground.terms import (
    FALSE,
    TRUE,
    Binder,
    Term,
    add_up,
    apply,
    choose,
    connect,
    constant,
    guarded,
    look_up,
    negate,
    search,
    table_of,
)
from mdplang.language.ground.values import Items, Scope, Selection, Sublist, Symbol, Value, map_terms
from mdplang.language.resolve.symbols import Local
from mdplang.language.text import syntax as s
from mdplang.variables import LARGEST_WHOLE, Domain

Kept = tuple[Term, Term]  # a term, and whether the filters keep it

_MOST_COMPARED = 16  # members of a set; more are looked up


def generated_list(grounder: Grounder, expr: s.Comprehension, scope: Scope) -> Items | Selection:
    """One that runs over an enumeration takes its members as indices too."""
    found = list(passes(grounder, expr.generator, scope))
    if any(kept.random for _, kept in found):
        raise fault("the filter of a list cannot draw", expr.span, "draw first, with a `let`")
    items = tuple(_only_if(kept, grounder.value(expr.body, inner)) for inner, kept in found)
    if not all(kept.constant for _, kept in found):
        return Selection(Items(items), tuple(kept for _, kept in found))
    counters = [part.counter.name for part in expr.generator if isinstance(part, s.Clause)]
    members = [each.text for inner, _ in found if isinstance(each := inner.locals[counters[0]], Symbol) and each.text]
    by_member = len(counters) == 1 and 0 < len(set(members)) == len(found)
    return Items(items, Domain.of_members(members) if by_member else None, is_list=True)


def _only_if(kept: Term, value: Value) -> Value:
    def change(term: Term) -> Term:
        return choose(kept, term, FALSE if term.type == "bool" else constant(0)) if term.constant is None else term

    return value if kept.constant else map_terms(value, change)


def mapping(grounder: Grounder, expr: s.Mapping, scope: Scope) -> Items:
    def entry(key: s.Expr, value: s.Expr | None, inner: Scope) -> tuple[Value, Value]:
        if value is None:
            raise fault("`else` belongs in `draw`", key.span, "give this key a value")
        is_member = isinstance(key, s.Name) and not isinstance(grounder.definition(key), Local)
        return Symbol.of(cast("s.Name", key).name) if is_member else grounder.value(key, inner), grounder.value(
            value, inner
        )

    found = list(passes(grounder, expr.generator, scope))
    if kept := next((kept for _, kept in found if kept.constant is None), None):
        message = f"the filter of a mapping must be constant, but {why_not_constant(kept)}"
        raise fault(message, expr.span, "give every key a value, as in `if c then e else 0`")
    return keyed([entry(*each, inner) for inner, _ in found for each in expr.entries], expr.span)


def over_generator(grounder: Grounder, name: str, expr: s.Comprehension, scope: Scope) -> Value:
    found = list(passes(grounder, expr.generator, scope))
    if name in ("any", "all"):
        truths = [_filtered(name, grounder.truth(expr.body, inner), kept, (expr.body, inner)) for inner, kept in found]
        return junction("and" if name == "all" else "or", truths, [(expr.body, inner) for inner, _ in found], expr.span)
    return _of_numbers(grounder, name, [(grounder.number(expr.body, inner), kept) for inner, kept in found], expr.span)


def over_list(grounder: Grounder, name: str, expr: s.Expr, scope: Scope) -> Value:
    value = grounder.value(expr, scope)
    if not isinstance(value, Items | Sublist | Selection):
        raise fault(f"`{name}` of one value needs a list or an array", expr.span, f"write `{name}(e for i in a..b)`")
    items = _flat(grounder, value, TRUE, expr)
    if name in ("any", "all"):
        truths = [_filtered(name, grounder.as_truth(item, expr), kept, (expr, scope)) for item, kept in items]
        return junction("and" if name == "all" else "or", truths, [(expr, scope)] * len(items), expr.span)
    if odd := next((item for item, _ in items if not isinstance(item, Term)), None):
        raise mismatch(odd, expr, "a list of numbers")
    return _of_numbers(grounder, name, cast("list[Kept]", items), expr.span)


def _flat(grounder: Grounder, value: Value, kept: Term, expr: s.Expr) -> list[Entry]:
    if not isinstance(value, Items | Sublist | Selection):
        return [(value, kept)]
    inner = entries(grounder, value, expr)
    return [each for item, is_in in inner for each in _flat(grounder, item, connect("and", [kept, is_in]), expr)]


def _filtered(name: str, truth: Truth, kept: Term, source: tuple[s.Expr, Scope]) -> Truth:
    if kept.constant:
        return truth
    operands = [negate(kept) if name == "all" else kept, truth]
    return junction("or" if name == "all" else "and", operands, [source, source], source[0].span)


def _of_numbers(grounder: Grounder, name: str, terms: Sequence[Kept], span: Span) -> Term:
    if name == "sum":
        return add_up([choose(kept, term, constant(0), span) for term, kept in terms], span)
    if name == "prod":
        return _product([choose(kept, term, constant(1), span) for term, kept in terms] or [constant(1)], span)
    binder = Binder(grounder.new_local)
    if not all(kept.constant for _, kept in terms):
        kepts = [binder.once(kept) for _, kept in terms]
        terms = [
            (binder.once(choose(kept, term, constant(0))) if term.random else term, kept)
            for (term, _), kept in zip(terms, kepts, strict=True)
        ]
    # The first that is kept stands in for those that are not.
    is_any = connect("or", [kept for _, kept in terms])
    stand_in = guarded(is_any, _first(terms), [f"this `{name}` is of nothing"], "guard it with `if any(...)`", span)
    if not all(kept.constant for _, kept in terms):
        stand_in = binder.shared(stand_in)
    values = [choose(kept, term, stand_in, span) for term, kept in terms] or [stand_in]
    return binder.around(apply(cast("ir.Operator", name), values, span) if values[1:] else add_up(values, span))


def _first(terms: Sequence[Kept]) -> Term:
    """By halving, which keeps it shallow."""
    if len(terms) < 2:
        return terms[0][0] if terms else constant(0)
    lower, upper = terms[: len(terms) // 2], terms[len(terms) // 2 :]
    in_lower = connect("or", [kept for _, kept in lower])
    return _first(lower) if in_lower.constant else choose(in_lower, _first(lower), _first(upper))


def _product(factors: Sequence[Term], span: Span) -> Term:
    if len(factors) == 1:
        return add_up(factors, span)
    half = len(factors) // 2
    return apply("*", [_product(factors[:half], span), _product(factors[half:], span)], span)


def _ends(grounder: Grounder, source: s.Range | s.Expr, scope: Scope) -> tuple[Value, Value] | None:
    if isinstance(source, s.Range):
        return grounder.value(source.low, scope), grounder.value(source.high, scope)
    domain = named_type(grounder, source) if isinstance(source, s.Name) else None
    return (constant(domain.low), constant(domain.high)) if domain and domain.kind == "int" else None


def membership(grounder: Grounder, expr: s.Membership, scope: Scope) -> Term:
    binder, source, span = Binder(grounder.new_local), expr.source, expr.span
    item = map_terms(grounder.value(expr.item, scope), binder.once)
    if ends := _ends(grounder, source, scope):
        low, high = ends
        tests = [compare("<=", low, item, span), compare("<=", item, high, span)]
        whole = [apply("==", [apply("floor", [item]), item])] if isinstance(item, Term) and item.type == "float" else []
        return binder.around(connect("and", [*tests, *whole], span))
    members = entries(grounder, listed(grounder, source, scope), source)
    if len(members) > _MOST_COMPARED and (found := _looked_up(item, members, expr)):
        return binder.around(found)
    if isinstance(item, Symbol) and not isinstance(source, s.SetOf):  # only what is written out can be a misspelling
        members = [
            (each, kept)
            for each, kept in members
            if not isinstance(each, Symbol) or set(each.members) & set(item.members)
        ]
    tests = [connect("and", [kept, compare("==", item, each, span)], span) for each, kept in members]
    return binder.around(connect("or", tests, span))


def _looked_up(item: Value, members: Sequence[Entry], expr: s.Membership) -> Term | None:
    """Whether it is among names or whole numbers, if they are all constants."""
    values = [each for each, kept in members if kept.constant is True]
    names = {each.text: each for each in values if isinstance(each, Symbol)}
    numbers = [each.constant for each in values if isinstance(each, Term) and each.type == "int"]
    if len(values) < len(members):
        return None
    if isinstance(item, Symbol) and None not in names and all(isinstance(each, Symbol) for each in values):
        known = set(item.members)
        for name in names if isinstance(expr.source, s.SetOf) else ():
            if name not in known:
                compare("==", item, names[name], expr.span)  # which refuses a misspelling
        return look_up(table_of("in", [member in names for member in item.members], "bool"), [item.position])
    whole = sorted({each for each in numbers if each is not None and abs(each) <= LARGEST_WHOLE})
    if isinstance(item, Term) and item.type == "int" and item.constant is None and len(whole) == len(values):
        return apply(">=", [search(table_of("in", whole), item), constant(0)], expr.span)
    return None

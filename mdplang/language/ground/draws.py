"""Random functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import cast

from mdplang.diagnostics import Span, fault
from mdplang.language.ground.arrays import as_weights
from mdplang.language.ground.domains import entries, in_use, passes
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import Binder, Term, add_up, apply, choose, constant, draw, guarded
from mdplang.language.ground.values import Items, Scope, Selection, Sublist, Value, describe, merge, value_at
from mdplang.language.ground.world import as_cells
from mdplang.language.text import syntax as s


def among_outcomes(grounder: Grounder, expr: s.Weighted, scope: Scope) -> Value:
    rests = [value for value, weight in expr.outcomes if weight is None]
    if rests and (expr.generator or expr.function.name == "weighted"):
        raise fault("`else` cannot stand here", rests[0].span, "give every outcome its weight")
    if rests[1:]:
        raise fault("only one outcome can take the rest", rests[1].span, "give the others their probabilities")
    found = [
        (inner, kept, *outcome) for inner, kept in passes(grounder, expr.generator, scope) for outcome in expr.outcomes
    ]
    values = as_cells(grounder, [grounder.value(value, inner) for inner, _, value, _ in found], expr)
    weights = [
        choose(kept, grounder.number(weight, inner), constant(0)) if weight else None
        for inner, kept, _, weight in found
    ]
    return values[0] if rests and len(values) == 1 else _draw(grounder, expr.function, values, weights, expr.span)


def among_indices(grounder: Grounder, expr: s.Call, scope: Scope) -> Value:
    """`draw(list)` gives an index of the list: a position, or a member for a mapping."""
    value = grounder.value(source := expr.arguments[0], scope)
    if isinstance(value, Selection):
        hint = f"filter the outcomes, as in `{expr.function.name}(i: w for i in T if c)`"
        raise fault(f"`{expr.function.name}` cannot take {describe(value)}", source.span, hint)
    if not isinstance(value, Items | Sublist):
        hint = f"for example: `{expr.function.name}([0.2, 0.8])` or `draw(1: 0.8, 0: else)`"
        raise fault(f"`{expr.function.name}` needs a list of weights, or `value: weight` pairs", source.span, hint)
    items = as_weights(grounder, value, source.span)
    if odd := next((item for item in items.items if not isinstance(item, Term)), None):
        hint = f"to draw one of its members, all equally likely, write `weighted(v: 1 for v in {source.text:.40})`"
        raise fault(f"`{expr.function.name}` needs weights, but this list holds {describe(odd)}", source.span, hint)
    stored = in_use(grounder, items.axis, source)
    indices = [constant(each) if items.is_list else value_at(items.axis, constant(each)) for each in stored]
    weights = [cast("Term", weight) for weight, _ in entries(grounder, items, source)]
    return _draw(grounder, expr.function, indices, weights, expr.span)


def _draw(
    grounder: Grounder, function: s.Name, values: Sequence[Value], weights: Sequence[Term | None], span: Span
) -> Value:
    if not values:
        raise fault(f"this `{function.name}` has no outcome", span, "give it at least one")
    binder = Binder(grounder.new_local)
    if function.name == "weighted":
        given = [binder.shared(weight) for weight in weights if weight]
        total = binder.shared(add_up(given, span))
        is_positive, hint = apply(">", [total, constant(0)]), "make sure that at least one is positive"
        total = binder.shared(guarded(is_positive, total, ["the weights of `weighted` add up to nothing"], hint, span))
        weights = [apply("/", [weight, total], span) for weight in given]
    return merge(values, lambda terms: binder.around(draw(terms, weights, span)), span)

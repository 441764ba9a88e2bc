"""Finite sets of values: the types that variables range over, and what loops and generators run through."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from mdplang.diagnostics import fault
from mdplang.language.ground.arrays import as_items, as_row
from mdplang.language.ground.grounder import Grounder, mismatch
from mdplang.language.ground.terms import TRUE, Term, connect, constant
from mdplang.language.ground.values import (
    Formula,
    Items,
    Scope,
    Selection,
    Sublist,
    Symbol,
    Value,
    aligned,
    as_cell,
    is_random,
    show_members,
    value_at,
    verify_members,
)
from mdplang.language.ground.world import world_of
from mdplang.language.resolve.builtins import TYPES
from mdplang.language.resolve.symbols import BuiltIn
from mdplang.language.text import syntax as s
from mdplang.variables import BOOL, WHOLE, Domain

Entry = tuple[Value, Term]  # an item of a list, and whether its filter keeps it


def domain_of(grounder: Grounder, written: s.Domain, role: str) -> Domain:
    """`role` completes "... is empty"."""
    grounder.verify_resolved(written)
    match written:
        case s.Range():
            low, high = (grounder.whole(end, f"an end of {role}") for end in (written.low, written.high))
            if low > high:
                raise fault(f"{role} is empty: {low}..{high}", written.span, "put the smaller end first")
            return Domain("int", low, high)
        case s.Members(names):
            return Domain.of_members(list(dict.fromkeys(member.name for member in names)))
        case s.Name() if domain := named_type(grounder, written):
            return domain
    return _domain_of_list(grounder.value(written), written, role)


def named_type(grounder: Grounder, name: s.Name) -> Domain | None:
    match grounder.definition(name):
        case s.TypeDefinition() as line:
            return grounder.once(line, name, lambda: domain_of(grounder, line.domain, f"the type `{name.name}`"))
        case BuiltIn("cell"):
            world = world_of(grounder, name)
            return Domain("cell", 0, world.width * world.height - 1, width=world.width)
        case BuiltIn("direction"):
            return Domain.of_members(world_of(grounder, name).directions)
        case BuiltIn(word) if word in TYPES:
            return BOOL if word == "bool" else WHOLE
    return None


def _domain_of_list(value: Value, expr: s.Expr, role: str) -> Domain:
    hint = 'a type is `{red, blue}`, a range such as `1..n`, or a constant list of names such as `["red", "blue"]`'
    items = value.items if isinstance(value, Items) else ()
    names = [item.text for item in items if isinstance(item, Symbol) and item.text is not None]
    numbers = sorted(item.constant for item in items if isinstance(item, Term) and type(item.constant) is int)
    if items and len(names) == len(items):
        if repeated := next((name for name, count in Counter(names).items() if count > 1), None):
            raise fault(f'{role} has "{repeated}" twice', expr.span, "list each member once")
        if odd := next((name for name in names if not name.strip() or set(name) & set("[](){},:\"'")), None):
            raise fault(
                f'"{odd}" cannot be a member of {role}', expr.span, "leave out brackets, commas, colons and quotes"
            )
        return Domain.of_members(names)
    if items and len(numbers) == len(items) and numbers == list(range(numbers[0], numbers[0] + len(numbers))):
        return Domain("int", numbers[0], numbers[-1])
    problem = "is empty" if isinstance(value, Items) and not items else "must be names, or whole numbers with no gap"
    raise fault(f"{role} {problem}", expr.span, hint)


def verify_bounded(domain: Domain, node: s.Node) -> None:
    if domain == WHOLE:
        raise fault(f"`{node.text:.40}` has too many values to list", node.span, "give a range, such as `0..9`")


def in_use(grounder: Grounder, domain: Domain, node: s.Node) -> Sequence[int]:
    """Its stored values. Walls are no cells."""
    verify_bounded(domain, node)
    grounder.spend(domain.size, node.span)
    if domain.kind != "cell":
        return domain.stored
    return (~world_of(grounder, s.Name("cell", extent=node.extent)).walls().values).ravel().nonzero()[0].tolist()


def entries(grounder: Grounder, value: Items | Sublist | Selection, node: s.Node) -> list[Entry]:
    value = as_row(grounder, value, node.span) if isinstance(value, Sublist) else value
    if isinstance(value, Selection):
        grounder.spend(len(value.kept), node.span)
        return list(zip(value.outer.items, value.kept, strict=True))
    axis = value.axis
    return [(value.items[each - axis.low], TRUE) for each in in_use(grounder, axis, node)]


def listed(grounder: Grounder, source: s.Range | s.Expr, scope: Scope) -> Items | Selection:
    """A range, a type or a list."""
    if isinstance(source, s.Range):
        low, high = (grounder.whole(end, "the end of a loop's range", scope) for end in (source.low, source.high))
        grounder.spend(max(0, high - low + 1), source.span)
        return Items(tuple(constant(each, source.span) for each in range(low, high + 1)))
    if isinstance(source, s.Name) and (domain := named_type(grounder, source)):
        return Items(tuple(value_at(domain, constant(each, source.span)) for each in in_use(grounder, domain, source)))
    value = grounder.value(source, scope)
    if not isinstance(value, Items | Sublist | Selection):
        if isinstance(source, s.Name) and grounder.symbols.is_place(word := source.name):
            hint = f"test a cell with `{word}(c)`, and run through its cells with `for c in cell if {word}(c)`"
            raise fault(f"the place `{word}` is not a list", source.span, hint)
        raise mismatch(value, source, "a range, a type or a list")
    return as_row(grounder, value, source.span) if isinstance(value, Sublist) else value


def passes(grounder: Grounder, generator: s.Generator, scope: Scope, kept: Term = TRUE) -> Iterator[tuple[Scope, Term]]:
    """For each combination of the counters that the filters may keep: the scope, and whether they do."""
    if not generator:
        yield scope, kept
    elif isinstance(first := generator[0], s.Filter):
        condition = grounder.truth(first.condition, scope)
        if isinstance(condition, Formula):
            raise mismatch(condition, first.condition, "true or false")
        if condition.constant is not False:
            yield from passes(grounder, generator[1:], scope, connect("and", [kept, condition]))
    else:
        if kept.random:  # every pass would draw again
            raise fault("a filter that draws must follow the last `for`", first.span, "draw first, with a `let`")
        for value, is_in in entries(grounder, listed(grounder, first.source, scope), first.source):
            if is_random(value):
                raise fault("a `for` cannot run through draws", first.source.span, "draw them first, with a `let`")
            inner = scope.plus(first.counter.name, value)
            yield from passes(grounder, generator[1:], inner, connect("and", [kept, is_in]))


def stored_as(domain: Domain, name: str, value: Value, expr: s.Expr) -> Term:
    """The number that stands for a value. It is negative for a member or a cell that is not in the domain."""
    if domain.kind == "enum":
        if not isinstance(value, Symbol):
            message = f"`{name}` holds one of {show_members(domain.members)}, which `{expr.text[:40]}` is not"
            is_hidden = expr.text in domain.members  # by another meaning of the word
            raise fault(message, expr.span, f'write `"{expr.text}"`' if is_hidden else "use one of those names")
        verify_members(value, domain.members, expr.span)
        return value.among(domain.members)
    if domain.kind == "cell":
        if cell := as_cell(value, domain.width, domain.size // domain.width):
            return cell.number
        raise mismatch(value, expr, f"a cell, such as (0, 0), for `{name}`")
    if not isinstance(value, Term) or (domain.kind == "bool" and value.type != "bool"):
        raise mismatch(value, expr, f"{'true or false' if domain.kind == 'bool' else 'a number'} for `{name}`")
    return value


def spread(
    grounder: Grounder, shape: Sequence[Domain], domain: Domain, name: str, value: Value, expr: s.Expr
) -> list[Value]:
    """A value for each element of an array: from a list or a mapping for each index, or the same one for them all."""
    if not shape:
        return [value]
    size, rest = math.prod(axis.size for axis in shape), shape[1:]
    is_cell = domain.kind == "cell" and as_cell(value, domain.width, domain.size // domain.width)
    if is_cell or not isinstance(value, Items | Sublist):
        return [value] * size
    axis = shape[0]
    parts = aligned(as_items(grounder, value, expr.span), axis, f"`{name}`", expr.span)
    if axis.kind == "cell" and len(parts) == len(cells := in_use(grounder, axis, expr)):
        by_cell = dict(zip(cells, parts, strict=True))
        parts = [by_cell.get(each, parts[0]) for each in axis.stored]
    if len(parts) not in (axis.size, size):
        message = f"`{name}` has {axis.size} elements, but this list has {len(parts)}"
        raise fault(message, expr.span, "a range includes both its ends")
    rest = rest if len(parts) == axis.size else ()
    return [each for part in parts for each in spread(grounder, rest, domain, name, part, expr)]

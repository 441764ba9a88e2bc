"""Finite sets of values: the types that variables range over, and what loops and generators run through."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from mdplang.diagnostics import fault
from mdplang.language.ground.arrays import as_items
from mdplang.language.ground.contexts import why_not_constant
from mdplang.language.ground.grounder import Grounder, mismatch
from mdplang.language.ground.terms import TRUE, Term, connect, constant
from mdplang.language.ground.values import (
    Formula,
    Items,
    Scope,
    Sublist,
    Symbol,
    Value,
    as_cell,
    coordinates,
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


def members_of(grounder: Grounder, domain: Domain, node: s.Node) -> list[Value]:
    """Each of its values. Walls are no cells."""
    grounder.spend(domain.size, node.span)
    stored: Sequence[int] = domain.stored
    if domain.kind == "cell":
        stored = (~world_of(grounder, s.Name("cell", extent=node.extent)).walls().values).ravel().nonzero()[0].tolist()
    return [value_at(domain, constant(each, node.span)) for each in stored]


def listed(grounder: Grounder, source: s.Range | s.Expr, scope: Scope) -> Items:
    """A range, a type or a list."""
    if isinstance(source, s.Range):
        low, high = (grounder.whole(end, "the end of a loop's range", scope) for end in (source.low, source.high))
        grounder.spend(max(0, high - low + 1), source.span)
        return Items(tuple(constant(each, source.span) for each in range(low, high + 1)))
    if isinstance(source, s.Name) and (domain := named_type(grounder, source)):
        return Items(tuple(members_of(grounder, domain, source)))
    value = grounder.value(source, scope)
    if not isinstance(value, Items | Sublist):
        raise mismatch(value, source, "a range, a type or a list")
    items = as_items(grounder, value, source.span)
    grounder.spend(len(items.items), source.span)
    return items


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
        for value in listed(grounder, first.source, scope).items:
            if is_random(value):
                raise fault("a `for` cannot run through draws", first.source.span, "draw them first, with a `let`")
            yield from passes(grounder, generator[1:], scope.plus(first.counter.name, value), kept)


def fixed_passes(grounder: Grounder, generator: s.Generator, scope: Scope, node: s.Node) -> list[Scope]:
    """Where the number of results must be known beforehand."""
    found = list(passes(grounder, generator, scope))
    if kept := next((kept for _, kept in found if kept.constant is None), None):
        message = f"the filter of a list must be constant, but {why_not_constant(kept)}"
        raise fault(message, node.span, "filter in `sum`, `min`, `any` or `draw`, or write `if c then e else 0`")
    return [inner for inner, _ in found]


def stored_as(domain: Domain, name: str, value: Value, expr: s.Expr) -> Term:
    """The number that stands for a value. It is -1 for a member or a cell that is not in the domain."""
    if domain.kind == "enum":
        if not isinstance(value, Symbol):
            message = f"`{name}` holds one of {show_members(domain.members)}, which `{expr.text[:40]}` is not"
            raise fault(message, expr.span, "use one of those names")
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
    if not isinstance(value, Items | Sublist) or (domain.kind == "cell" and coordinates(value)):
        return [value] * size
    items, axis = as_items(grounder, value, expr.span), shape[0]
    if items.axis.kind == "enum" and axis.kind == "enum":
        by_member = dict(zip(items.axis.members, items.items, strict=True))
        if odd := sorted(by_member.keys() ^ set(axis.members)):
            problem = "is not one of its indices" if odd[0] in by_member else "is given no value"
            raise fault(
                f"for `{name}`, `{odd[0]}` {problem}", expr.span, f"its indices are {show_members(axis.members)}"
            )
        parts = [by_member[member] for member in axis.members]
    elif len(items.items) == axis.size:
        parts = list(items.items)
    elif len(items.items) == size:
        parts, rest = list(items.items), ()
    else:
        message = f"`{name}` has {axis.size} elements, but this list has {len(items.items)}"
        raise fault(message, expr.span, "a range includes both its ends")
    return [each for part in parts for each in spread(grounder, rest, domain, name, part, expr)]

"""Questions answered by visiting the nodes of a program."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields, replace
from functools import cache
from typing import Any

from mdplang.language import ir

_DEEPEST_RECURSION = 200_000
_NODES = (ir.Node, ir.Program)
_LEAVES = (
    "Type",
    "str",
    "int",
    "bool",
    "range",
    "Variable",
    "Table",
    "Operator",
    "float",
    "bool | int | Fraction",
)  # as fields are annotated


@cache
def _parts(kind: Any) -> tuple[str, ...]:
    """The fields that may hold nodes."""
    return tuple(field.name for field in fields(kind) if field.compare and field.type not in _LEAVES)


def walk(root: object) -> Iterator[ir.Node]:
    """Every node in a node, a block or a program, parents first. A shared node comes once."""
    pending: list[Any] = [root]
    seen = set()
    while pending:
        node = pending.pop()
        if isinstance(node, _NODES):
            if id(node) not in seen:
                seen.add(id(node))
                for name in _parts(node.__class__)[::-1]:  # type: ignore[arg-type]
                    pending.append(getattr(node, name))
                if node.__class__ is not ir.Program:
                    yield node  # type: ignore[misc]
        elif isinstance(node, (tuple, list)):
            pending += node[::-1]
        elif isinstance(node, dict):
            pending += reversed(node.values())


@contextmanager
def deep_recursion() -> Iterator[None]:
    """A chain of `else if` is as deep as it is long. Calls from Python to Python take no room on the C stack."""
    usual = sys.getrecursionlimit()
    sys.setrecursionlimit(max(usual, _DEEPEST_RECURSION))
    try:
        yield
    finally:
        sys.setrecursionlimit(usual)


def statements_of(program: ir.Program) -> Iterator[ir.Statement]:
    """Those of a step, parents first. It is far quicker than `walk`, which also visits their expressions."""
    pending = [*program.before, *(each for rule in program.rules for each in rule.body), *program.after][::-1]
    while pending:
        yield (statement := pending.pop())
        if isinstance(statement, ir.If):
            pending += reversed((*statement.then, *statement.otherwise))


def rewritten(root: Any, change: Callable[[ir.Node], ir.Node]) -> Any:
    """With each node changed, its parts first. A shared node stays shared."""
    done: dict[int, Any] = {}

    def rewrite(node: Any) -> Any:
        if isinstance(node, tuple):
            return tuple([rewrite(part) for part in node])
        if not isinstance(node, ir.Node) or isinstance(node, ir.Const | ir.Local):
            return node
        if id(node) not in done:
            parts: dict[str, Any] = {name: rewrite(getattr(node, name)) for name in _parts(type(node))}  # type: ignore[arg-type]
            if isinstance(node, ir.Guarded):
                parts["message"] = tuple(
                    each if isinstance(each, str) else each._replace(value=rewrite(each.value)) for each in node.message
                )
            done[id(node)] = change(replace(node, **parts))
        return done[id(node)]

    return rewrite(root)


def before_step(expr: ir.Expr) -> ir.Expr:
    """The same expression, reading every variable as it was before the step."""
    return rewritten(expr, lambda node: replace(node, old=True) if isinstance(node, ir.Read) else node)


def estimate_size(program: ir.Program) -> int:
    """No fewer than the reachable states: every open cell, with every value of each variable that can change."""
    blocks = (program.start, program.rules, program.after)
    changing = {node.variable.name for node in walk(blocks) if isinstance(node, ir.Assign)}
    size, variables, grid = 1, program.variables, program.grid
    open_cells = grid.walls.values.size - int(grid.walls.values.sum()) if grid else 0
    if grid and grid.has_agent:
        size, variables = open_cells, variables[2:]
    for variable in variables:
        if variable.name in changing or not program.rules:
            size *= (open_cells if variable.kind == "cell" else variable.domain.size) ** len(variable.slots)
    return size

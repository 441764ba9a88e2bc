"""Reading a data table in an expression."""

from __future__ import annotations

from collections.abc import Sequence

from mdplang.diagnostics import Span
from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import Term
from mdplang.language.ground.values import Items, Scope
from mdplang.language.text import syntax as s


def load(grounder: Grounder, line: s.Table) -> None:
    raise NotImplementedError


def entry(grounder: Grounder, line: s.Table, indices: Sequence[s.Expr], scope: Scope, span: Span) -> Term:
    raise NotImplementedError


def keys(grounder: Grounder, name: s.Name) -> Items:
    raise NotImplementedError

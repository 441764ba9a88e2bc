"""Draws from a named distribution."""

from __future__ import annotations

from typing import cast

from mdplang.language.ground.grounder import Grounder
from mdplang.language.ground.terms import Distribution, Term, sample
from mdplang.language.ground.values import Scope
from mdplang.language.text import syntax as s


def from_distribution(grounder: Grounder, expr: s.Call, scope: Scope) -> Term:
    parameters = [grounder.number(argument, scope) for argument in expr.arguments]
    return sample(cast("Distribution", expr.function.name), parameters, expr.span)

"""The program of a model that came as arrays: names for formulas to use, and no rules."""

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from mdplang.actions import ActionSpace, Family
from mdplang.language import ir
from mdplang.variables import Variable


def labelled_program(
    state_count: int,
    action_names: Sequence[str],
    labels: Mapping[str, Any],
    accounts: Sequence[str],
    discount: Fraction,
    horizon: int | None,
) -> ir.Program:
    """Each label is a truth value for every state."""
    state = Variable("state", "int", 0, state_count - 1, 0, (0,))
    number = (ir.Read("int", state),)
    tables = [ir.Table(name, np.asarray(holds, np.bool_)) for name, holds in labels.items()]
    return ir.Program(
        title="Model from arrays",
        variables=(state,),
        start=(),
        terminal=ir.Const("bool", False),
        actions=ActionSpace(tuple(map(Family, action_names))),
        rules=(),
        before=(),
        after=(),
        discount=discount,
        horizon=horizon,
        accounts=tuple(accounts),
        requirements=(),
        measures=(),
        abstractions=(),
        expectations=(),
        grid=None,
        params={},
        labels={table.name: ir.Lookup("bool", table, number) for table in tables},
        payments=(),
        sources={},
        inputs={},
        warnings=(),
    )

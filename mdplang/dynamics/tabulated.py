"""Rules that sample from a model's arrays, for a model that has no rules of its own."""

from dataclasses import replace
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mdplang.dynamics.arrays import Built
from mdplang.language import ir
from mdplang.variables import Variable

_ONE = ir.Const("int", 1)


def tabulate(program: ir.Program, built: Built) -> ir.Program:
    """The program with one more variable, the number of the state, in its last slot.

    Each outcome owns a run of lottery tickets, and a step draws one ticket, so these rules can be sampled but are far
    too wide to enumerate. A step pays the expected reward of its choice.
    """
    mdp, rows = built.mdp, built.states.rows
    number = Variable("number", "int", 0, mdp.state_count - 1, rows.shape[1], (0,))
    here, action = ir.Read("int", number), ir.Local("int", 0)
    numbers = count(1)

    def go_to(successors: NDArray[Any], weights: NDArray[Any], firsts: NDArray[Any], row: ir.Expr) -> ir.Block:
        tickets = np.rint(weights * (2**62 // max(len(firsts), 2**9))).astype(np.int64)
        first_ticket = ir.Table("tickets", np.concatenate([[0], np.cumsum(np.maximum(tickets, 1))]))
        found, end, ticket = (ir.Local("int", next(numbers)) for _ in range(3))
        ends = _at(first_ticket, found), _apply("-", _at(first_ticket, end), _ONE)
        block: list[ir.Statement] = [
            ir.Let(found, _at(firsts, row)),
            ir.Let(end, _at(firsts, _apply("+", row, _ONE))),
            ir.Let(ticket, ir.Sample("int", "uniform", ends)),
        ]
        for power in reversed(range(int(np.diff(firsts).max(initial=1) - 1).bit_length())):  # a binary search
            probe, narrowed = ir.Local("int", next(numbers)), ir.Local("int", next(numbers))
            beyond = ir.Apply("bool", "<=", (_at(first_ticket, probe), ticket))
            block += [
                ir.Let(probe, _apply("min", _apply("+", found, ir.Const("int", 2**power)), end)),
                ir.Let(narrowed, ir.Choose("int", beyond, probe, found)),
            ]
            found = narrowed
        block.append(ir.Assign(number, None, _at(successors, found)))
        for variable in program.variables:
            for offset, slot in enumerate(variable.slots):
                index = None if variable.first_index is None else ir.Const("int", variable.first_index + offset)
                column = rows[:, slot].astype(np.bool_ if variable.kind == "bool" else np.int64)
                block.append(ir.Assign(variable, index, _at(column, here)))
        return tuple(block)

    choices = np.full((mdp.state_count, len(mdp.action_names)), -1, np.int64)
    choices[mdp.owners, mdp.actions] = np.arange(mdp.choice_count)
    choice = ir.Lookup("int", ir.Table("choices", choices), (here, action))
    payments = tuple(ir.Pay(_at(values, choice), account) for account, values in mdp.accounts.items())
    body = payments + go_to(mdp.successors, mdp.probabilities, mdp.first_outcome, choice)
    starts = np.flatnonzero(mdp.start)
    return replace(
        program,
        variables=(*program.variables, number),
        start=go_to(starts, mdp.start[starts], np.array([0, len(starts)]), ir.Const("int", 0)),
        terminal=_at(mdp.terminal, here),
        actions=tuple(ir.Action(name, 0, (position,)) for position, name in enumerate(mdp.action_names)),
        rules=(ir.Rule((action,), ir.Apply("bool", ">=", (choice, ir.Const("int", 0))), body),),
    )


def _at(values: ir.Table | NDArray[Any], index: ir.Expr) -> ir.Lookup:
    table = values if isinstance(values, ir.Table) else ir.Table("array", values)
    types: dict[str, ir.Type] = {"b": "bool", "i": "int", "f": "float"}
    return ir.Lookup(types[table.values.dtype.kind], table, (index,))


def _apply(operator: ir.Operator, left: ir.Expr, right: ir.Expr) -> ir.Apply:
    return ir.Apply("int", operator, (left, right))

"""Source for statements."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, assert_never

from mdplang.dynamics.generate.arithmetic import amount_of, convert, floor_of, widest
from mdplang.dynamics.generate.expressions import element, place_of, shifted, stored, value_of
from mdplang.dynamics.generate.flow import Branch
from mdplang.dynamics.generate.writer import Operand, Writer
from mdplang.dynamics.memory import PAID, WEIGHT, cell, stored_in
from mdplang.language import ir
from mdplang.language.numbers import show
from mdplang.variables import Variable

_LARGEST_AMOUNT = 1e300


def write_block(writer: Writer, block: ir.Block) -> None:
    outer = writer.span
    for statement in block:
        writer.span = statement.span or outer
        match statement:
            case ir.Assign():
                _assign(writer, statement)
            case ir.Let():
                writer.locals[statement.local.number] = writer.keep(value_of(writer, statement.value))
            case ir.Pay():
                _pay(writer, statement)
            case ir.If(condition, then, otherwise):
                _write_if(writer, condition, then, otherwise)
            case ir.Verify():
                writer.refuse(f"not {value_of(writer, statement.condition)}", statement.message, statement.hint)
            case ir.Settle():
                settle(writer)
            case ir.Sort(members, count):
                slots, width = writer.table(members.values), members.values.shape[1]
                writer.write(f"sort_members(ints, {slots}, {count}, {width})")
            case _:
                assert_never(statement)
    writer.span = outer


def _write_if(writer: Writer, condition: ir.Expr, then: ir.Block, otherwise: ir.Block) -> None:
    text = value_of(writer, condition).text
    branch(writer, text, lambda: write_block(writer, then), lambda: write_block(writer, otherwise))


def branch(writer: Writer, condition: str, *write_arms: Callable[[], None]) -> None:
    """Write both arms, and make them agree on where each variable lives."""
    before, arms = writer.changed, []
    for write_arm in write_arms:
        writer.changed = dict(before)
        with writer.inside() as nodes:
            write_arm()
        arms.append((nodes, writer.changed))
    joined = {}
    for variable in arms[0][1] | arms[1][1]:
        first, second = (stored(writer, variable, 0, changed.get(variable)) for _, changed in arms)
        joined[variable] = _either(first, second)
        for (nodes, _), holding in zip(arms, (first, second), strict=True):
            if joined[variable].type == "float" and holding.type != "float":
                nodes.append(_make_fractional(writer, variable))
    writer.changed = joined
    writer.write(Branch(condition, arms[0][0], arms[1][0]))


def settle(writer: Writer) -> None:
    """Refuse any variable that is not whole and in range."""
    outer = writer.span
    for variable, holding in writer.changed.items():
        if holding.type == "float" or not holding.within(variable.low, variable.high):
            writer.span = variable.span
            writer.write(_settling(writer, variable, holding))
    writer.changed, writer.span = {}, outer


def _settling(writer: Writer, variable: Variable, holding: Operand) -> str:
    def describe(value: Any, offset: int) -> str:
        name = variable.element_names()[offset]
        problem = "which is not a whole number" if value % 1 else f"outside its range {variable.low}..{variable.high}"
        return f"`{name}` reaches {show(value)}, {problem}"

    offset = _each_element(variable)
    value, whole = stored(writer, variable, offset, holding), stored(writer, variable, offset, None)
    blamed = Operand(cell("int", shifted(writer.assigned_by.start + variable.slot, offset)), "int")
    hint = "guard the action with `when`, keep the value in range with `clamp`, or widen the range"
    if holding.type == "float":
        hint = "round it with `floor` or `ceil`, and keep it in range with `clamp` or a guard"
    failure = [
        f"    {line}"
        for line in writer.failure(describe, hint, value, Operand(str(offset), "int"), blamed, blames=True)
    ]
    low, high = writer.constant("int", variable.low), writer.constant("int", variable.high)
    lines = [f"if ({whole} < {low}) | ({whole} > {high}):", *failure]
    if holding.type == "float":
        number, floored = floor_of(value)
        fractional = f"if compare({number}, {floored}, ints) != 0 or not fits({floored}, ints):"
        lines = [fractional, *failure, f"{whole} = as_int({floored})", *lines]
    return _for_each_element(variable, lines)


def _each_element(variable: Variable) -> int | Operand:
    return 0 if len(variable.initial) == 1 else Operand("element", "int")


def _for_each_element(variable: Variable, lines: list[str]) -> str:
    if len(variable.initial) == 1:
        return "\n".join(lines)
    return "\n    ".join([f"for element in range({len(variable.initial)}):", *lines])


def _make_fractional(writer: Writer, variable: Variable) -> str:
    offset = _each_element(variable)
    target, source = place_of(writer, variable, offset, Operand("", "float")), stored(writer, variable, offset, None)
    return _for_each_element(variable, [stored_in("float", target, f"whole({source})")])


def _either(first: Operand, second: Operand) -> Operand:
    low, high = min(first.low, second.low), max(first.high, second.high)
    return Operand("", widest(first.type, second.type), low, high, first.error or second.error)


def _assign(writer: Writer, statement: ir.Assign) -> None:
    variable = statement.variable
    offset = element(writer, variable, statement.index)
    holding = value = value_of(writer, statement.value)
    if len(variable.initial) > 1:
        others = stored(writer, variable, 0, writer.changed.get(variable))
        holding = _either(others, value)
        if holding.type == "float" and others.type != "float":
            writer.write(_make_fractional(writer, variable))
    if writer.explaining:
        blamed = shifted(writer.assigned_by.start + variable.slot, offset)
        writer.write(f"ints[{blamed}] = {len(writer.assignments)}")
        writer.assignments.append(writer.span)
    value = convert(writer, value, widest(holding.type, "int"))
    writer.write(stored_in(value.type, place_of(writer, variable, offset, holding), value))
    writer.changed[variable] = holding if variable.kind == "bool" else replace(holding, type=value.type)


def _pay(writer: Writer, statement: ir.Pay) -> None:
    exact = writer.simple(value_of(writer, statement.amount))
    amount = writer.simple(amount_of(writer, exact))
    kind, account = "reward", 0
    if statement.account is not None:
        kind, account = f"cost `{statement.account}`", 1 + writer.program.accounts.index(statement.account)
    if not amount.within(-_LARGEST_AMOUNT, _LARGEST_AMOUNT):
        writer.refuse(
            f"not {-_LARGEST_AMOUNT} <= {amount} <= {_LARGEST_AMOUNT}",
            lambda value: f"the {kind} is {show(value)}",
            f"a {'cost' if account else 'reward'} must be finite",
            exact,
        )
    share = writer.keep(Operand(f"reals[{WEIGHT}] * {amount}", "rounded"))
    writer.write(f"reals[{PAID + account}] += {share}")
    writer.write(f"reals[{PAID + 1 + len(writer.program.accounts) + account}] += abs({share})")
    if statement.source < len(writer.ever_paid):
        writer.write(f"ints[{writer.ever_paid[statement.source]}] |= {amount} != 0")
        if writer.explaining:
            writer.write(f"reals[{writer.paid_by_line[statement.source]}] += {share}")

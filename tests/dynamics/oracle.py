"""A plain interpreter of the IR: it lists every path of a step, with no code generation and no merging."""

import math
import operator
from collections import defaultdict
from fractions import Fraction

from mdplang.language import ir


class Refused(Exception):
    pass


class Fork(Exception):
    """The path has met a draw that its script does not settle."""


BINARY = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "min": min, "max": max,
}  # fmt: skip
UNARY = {
    "not": operator.not_, "neg": operator.neg, "abs": abs, "sign": lambda v: (v > 0) - (v < 0),
    "floor": math.floor, "ceil": math.ceil, "sqrt": math.sqrt, "exp": math.exp, "log": math.log,
}  # fmt: skip


def require(condition):
    if not condition:
        raise Refused


def whole(value):
    require(math.isfinite(value) and value == int(value))
    return int(value)


def fitting(value):
    require(not isinstance(value, complex) and (not isinstance(value, int) or -(2**63) <= value < 2**63))
    return value


class Path:
    def __init__(self, program, row, action, script=(), real=Fraction):
        self.program, self.old, self.row, self.action, self.real = program, row, list(row), action, real
        self.script, self.locals, self.paid = list(script), {}, defaultdict(int)
        if action != ir.NO_ACTION:
            chosen = program.actions[action]
            self.rule = program.rules[chosen.rule]
            self.locals = {each.number: v for each, v in zip(self.rule.arguments, chosen.arguments, strict=True)}

    def draw(self, chances):
        if not self.script:
            raise Fork({value: chance for value, chance in chances.items() if chance > 0})
        return self.script.pop(0)

    def listed(self, weights):
        given = [weight for weight in weights if weight is not None]
        require(all(-1e-12 <= weight <= 1 + 1e-12 for weight in given))
        rest = 1 - sum(given) if None in weights and sum(given) < 1 else 0
        require(abs(sum(given) + rest - 1) <= 1e-9)
        return self.draw(dict(enumerate(rest if weight is None else weight for weight in weights)))

    def sample(self, distribution, first, second=None):
        if distribution == "chance":
            return self.listed([first, None]) == 0
        if distribution == "uniform":
            values = range(whole(first), whole(second) + 1)
            require(values)
            return self.draw({value: self.real(1) / len(values) for value in values})
        if distribution == "binomial":
            n, p = whole(first), second
            require(n >= 0 and 0 <= p <= 1)
            return self.draw({k: math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(n + 1)})
        cap, chances = whole(second), defaultdict(float)
        require(cap >= 0 and first >= 0)
        for k in range(150):
            chances[min(k, cap)] += math.exp(-first) * float(first) ** k / math.factorial(k)
        return self.draw(chances)

    def slot(self, variable, index):
        offset = 0 if index is None else whole(self.value(index)) - variable.first_index
        require(0 <= offset < len(variable.initial))
        return variable.slot + offset

    def apply(self, name, operands, type):
        if name in ("and", "or"):
            return (all if name == "and" else any)(self.value(each) for each in operands)
        if name == "implies":
            return not self.value(operands[0]) or self.value(operands[1])
        result = self.value(operands[0])
        try:
            if len(operands) == 1:
                result = UNARY[name](result)
                return fitting(Fraction(result) if isinstance(result, float) else result)
            for operand in operands[1:]:
                other = self.value(operand)
                if name == "/" or (name == "**" and type == "float") or self.real in map(builtin_type, (result, other)):
                    result, other = self.real(result), self.real(other)
                elif name == "**":
                    require(other >= 0 and (other < 64 or abs(result) < 2))
                result = BINARY[name](result, other)
                result = Fraction(result) if type == "float" else fitting(result)
        except (ArithmeticError, ValueError):
            raise Refused from None
        return result

    def value(self, expr):
        match expr:
            case ir.Const():
                return self.real(expr.value) if expr.type == "float" else expr.value
            case ir.Read():
                return (self.old if expr.old else self.row)[self.slot(expr.variable, expr.index)]
            case ir.Local():
                return self.locals[expr.number]
            case ir.Lookup():
                indices = tuple(whole(self.value(index)) for index in expr.indices)
                if all(0 <= index < size for index, size in zip(indices, expr.table.values.shape, strict=True)):
                    found = expr.table.values[indices]
                    return self.real(found) if isinstance(found, Fraction) else found.item()
                require(expr.outside is not None)
                return self.value(expr.outside)
            case ir.Doing():
                return self.action in expr.actions
            case ir.ActionNumber():
                return self.action
            case ir.Search():
                keys, key = expr.table.values.tolist(), self.value(expr.key)
                return keys.index(key) if key in keys else -1
            case ir.Guarded():
                require(self.value(expr.condition))
                return self.value(expr.value)
            case ir.Apply():
                return self.apply(expr.operator, expr.operands, expr.type)
            case ir.Choose():
                return self.value(expr.then if self.value(expr.condition) else expr.otherwise)
            case ir.Bind():
                self.locals[expr.local.number] = self.value(expr.value)
                return self.value(expr.body)
            case ir.Sample():
                return self.sample(expr.distribution, *map(self.value, expr.parameters))
            case ir.Draw():
                return self.value(expr.values[self.listed([each and self.value(each) for each in expr.weights])])

    def run(self, block):
        for statement in block:
            match statement:
                case ir.Assign():
                    slot = self.slot(statement.variable, statement.index)
                    self.row[slot] = self.value(statement.value)
                case ir.Let():
                    self.locals[statement.local.number] = self.value(statement.value)
                case ir.Pay():
                    amount = self.value(statement.amount)
                    require(abs(amount) <= 1e300 and (statement.account is None or amount >= 0))
                    self.paid[statement.account] += amount
                case ir.If():
                    self.run(statement.then if self.value(statement.condition) else statement.otherwise)
                case ir.Verify():
                    require(self.value(statement.condition))
                case ir.Settle():
                    self.row = [whole(value) for value in self.row]
                    for variable in self.program.variables:
                        require(all(variable.low <= self.row[slot] <= variable.high for slot in variable.slots))


builtin_type = type


def outcomes(program, row, action, block, real):
    """The probability of each successor, and the expected amount of each account."""
    successors, paid, pending = defaultdict(int), defaultdict(int), [((), real(1))]
    while pending:
        script, probability = pending.pop()
        path = Path(program, row, action, script, real)
        try:
            path.run([*block, ir.Settle()])
        except Fork as fork:
            pending += [((*script, value), probability * chance) for value, chance in fork.args[0].items()]
            continue
        successors[tuple(path.row)] += probability
        for account, amount in path.paid.items():
            paid[account] += probability * amount
    return dict(successors), paid


def enumerate_model(program, real=Fraction):
    """The start distribution, and `table[row][action] = (successors, paid)`."""
    initial = tuple(value for variable in program.variables for value in variable.initial)
    start, _ = outcomes(program, initial, ir.NO_ACTION, program.start, real)
    table, level, time = {}, set(start), 0
    while level:
        for row in level:
            try:
                table[row] = choices(program, row, real)
            except Refused:
                require(program.horizon is not None and time >= program.horizon)
                table[row] = {}
        level = {each for row in level for successors, _ in table[row].values() for each in successors} - table.keys()
        time += 1
    return start, table


def choices(program, row, real):
    found = {}
    if not Path(program, row, ir.NO_ACTION, real=real).value(program.terminal):
        for action in range(len(program.actions)):
            path = Path(program, row, action, real=real)
            if path.value(path.rule.guard):
                found[action] = outcomes(program, row, action, program.before + path.rule.body + program.after, real)
        require(found)
    return found

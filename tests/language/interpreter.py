"""A plain interpreter of the syntax tree, written from the manual. It shares only the parser with the compiler.

Numbers are fractions, a member is its name, and a list or an array is a dict. Every path of a step is run in full.
"""

import csv
import math
import operator
from collections import defaultdict
from fractions import Fraction
from functools import cache
from itertools import pairwise, product
from pathlib import Path
from typing import NamedTuple

from scipy import stats

from mdplang.language.text import syntax as s
from mdplang.language.text.parser import parse
from mdplang.language.text.source import Source

STEPS = {
    "up": (0, -1), "down": (0, 1), "left": (-1, 0), "right": (1, 0),
    "up_left": (-1, -1), "up_right": (1, -1), "down_left": (-1, 1), "down_right": (1, 1), "stay": (0, 0),
}  # fmt: skip
COMPARISONS = {
    "==": operator.eq, "!=": operator.ne, "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip
ARITHMETIC = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv, "//": operator.floordiv,
    "%": operator.mod, "**": operator.pow, "<->": operator.eq,
}  # fmt: skip
negative_binomial = cache(stats.nbinom)
AGGREGATES = {"sum": sum, "prod": math.prod, "min": min, "max": max, "any": any, "all": all}


class Fault(Exception):
    """The manual calls this a fault."""


class Fork(Exception):
    """The path has met a draw that its script does not settle."""


class Cell(NamedTuple):
    x: int
    y: int


class Array(dict):
    def __hash__(self):
        return hash(frozenset(self.items()))


def require(condition, message):
    if not condition:
        raise Fault(message)


def whole(number):
    require(number == int(number), "not whole")
    return int(number)


def sign(number):
    return (number > 0) - (number < 0)


def clockwise(step, quarters):
    for _ in range(quarters % 4):
        step = -step[1], step[0]
    return step


def shown(value):
    if isinstance(value, Array):
        return f"[{','.join(map(shown, value.values()))}]"
    if isinstance(value, Cell):
        return f"({value.x},{value.y})"
    return str(value).lower() if isinstance(value, bool) else str(value)


class Choice(NamedTuple):
    name: str
    arguments: tuple = ()

    def __str__(self):
        return f"{self.name}({','.join(map(shown, self.arguments))})" if self.arguments else self.name


FUNCTIONS = {
    "abs": abs, "sign": sign, "floor": math.floor, "ceil": math.ceil, "len": len,
    "sin": lambda a: Fraction(math.sin(a)),
    "round": lambda a: sign(a) * math.floor(abs(a) + Fraction(1, 2)),
    "clamp": lambda v, low, high: min(max(v, low), high),
    "column": lambda cell: cell.x, "row": lambda cell: cell.y,
    "normal": cache(lambda mean, sd: stats.norm(float(mean), float(sd))),
    "gamma": cache(lambda shape, scale: stats.gamma(float(shape), scale=float(scale))),
    "between": cache(lambda a, b: stats.uniform(float(a), float(b - a))),
}  # fmt: skip


class Table:
    def __init__(self, line, data):
        self.default, self.key_count = line.default, len(line.keys) or 1
        header, *rows = (
            [each if each.isalpha() else Fraction(each) for each in row] for row in csv.reader(data.decode().split())
        )
        self.columns = header[self.key_count :]
        self.rows = {tuple(row[: self.key_count]): dict(zip(header, row, strict=True)) for row in rows}


class Spec:
    """The statements, sorted by kind."""

    def __init__(self, text, files):
        self.lines = parse(Source("spec", text, Path())).statements
        self.settings = {line.kind: line for line in self.all(s.Setting)}
        self.definitions = {line.name.name: line for line in self.all(s.Param | s.Let | s.Function)}
        self.types, self.variables = self.named(s.TypeDefinition), self.named(s.Var)
        self.actions, self.claims, self.policies = self.named(s.Action), self.named(s.Claim), self.named(s.Policy)
        self.tables = {name: Table(line, files[line.path.value]) for name, line in self.named(s.Table).items()}
        self.places = self.all(s.Place)
        self.has_agent = any(place.kind == "start" for place in self.places)
        self.walls, self.moves = set(), []
        self.constants = Run(self, Array())
        self.discount, self.horizon = self.setting("discount", 1), self.setting("horizon", None)
        if "grid" in self.settings:
            self.width, self.height = (self.constants.value(each, {}) for each in self.settings["grid"].values)
            self.walls = {cell for place in self.places if place.kind == "wall" for cell in self.cells(place)}
            listed = [each.text for each in self.settings["moves"].values] if "moves" in self.settings else ["4"]
            groups = {"4": list(STEPS)[:4], "8": list(STEPS)[:8], "none": []}
            self.moves = [move for each in listed for move in groups.get(each, [each])]

    def all(self, kind):
        return [line for line in self.lines if isinstance(line, kind)]

    def named(self, kind):
        return {line.name.name: line for line in self.all(kind)}

    def setting(self, kind, default):
        return self.constants.value(self.settings[kind].values[0], {}) if kind in self.settings else default

    def is_open(self, cell):
        return 0 <= cell.x < self.width and 0 <= cell.y < self.height and cell not in self.walls

    def rectangle(self, node):
        run = self.constants
        sides = [run.items(each, {}) if isinstance(each, s.Range) else [run.value(each, {})] for each in s.parts(node)]
        return [Cell(*each) for each in product(*sides)]

    def cells(self, place):
        return {cell for part in place.cells for cell in self.rectangle(part)} - self.walls

    def place(self, name):
        return {cell for place in self.places if place.name.name == name for cell in self.cells(place)}

    def shaped(self, value, axes):
        """A list fills an axis in order, a mapping by its keys, and one value fills all of it."""
        if not axes:
            return value
        indices = self.constants.items(axes[0], {})
        if not isinstance(value, Array):
            value = dict.fromkeys(indices, value)
        elif set(value) != set(indices):
            value = dict(zip(indices, value.values(), strict=True))
        return Array({index: self.shaped(value[index], axes[1:]) for index in indices})

    def settled(self, value, domain):
        if isinstance(value, Array):
            return Array({index: self.settled(each, domain) for index, each in value.items()})
        if domain.text == "int" and "int" not in self.types:
            require(-(2**63) <= value < 2**63, "overflow")
            return whole(value)
        allowed = self.constants.items(domain, {})
        require(value in allowed, "out of range")
        return allowed[allowed.index(value)]

    def combinations(self, axes, domain):
        if not axes:
            return self.constants.items(domain, {})
        indices, inner = self.constants.items(axes[0], {}), self.combinations(axes[1:], domain)
        return [Array(zip(indices, each, strict=True)) for each in product(inner, repeat=len(indices))]

    def choices(self):
        found = [Choice(move) for move in self.moves if self.has_agent and move not in self.actions]
        for name, action in self.actions.items():
            values = [self.combinations(each.axes, each.domain) for each in action.arguments]
            found += [Choice(name, each) for each in product(*values)]
        return found or [Choice("step")]

    def arguments(self, choice):
        names = [each.name.name for each in self.actions[choice.name].arguments]
        return dict(zip(names, choice.arguments, strict=True))


class Run:
    """One path through expressions and blocks. The agent's cell is kept under the key `@`."""

    def __init__(self, spec, values, time=0, choice=None, ended=False, met=(), script=()):
        self.spec, self.old, self.values, self.time = spec, values, Array(values), time
        self.choice, self.ended, self.met = choice, ended, met
        self.script, self.paid = list(script), defaultdict(int)

    def before(self, expr, scope):
        now, self.values = self.values, self.old
        value = self.value(expr, scope)
        self.values = now
        return value

    # Draws

    def draw(self, chances):
        """`chances` has pairs of a result and its probability."""
        chances = list(chances)
        require(all(p >= 0 for _, p in chances) and abs(sum(p for _, p in chances) - 1) < 1e-9, "not probabilities")
        if not self.script:
            raise Fork([p for _, p in chances])
        return chances[self.script.pop(0)][0]

    def weighted(self, function, pairs):
        total = sum(weight for _, weight in pairs if weight is not None)
        if function == "weighted":
            require(total > 0, "no weight")
            return self.draw((each, Fraction(weight) / total) for each, weight in pairs)
        return self.draw((each, 1 - total if weight is None else weight) for each, weight in pairs)

    def rounded(self, distribution, low, high):
        edges = [0, *(Fraction(distribution.cdf(k + 0.5)) for k in range(low, high)), 1]
        return self.draw((k, upper - lower) for k, (lower, upper) in enumerate(pairwise(edges), low))

    # Grids

    def crosses_thin_wall(self, first, second):
        for wall in self.spec.all(s.ThinWall):
            one, other = map(self.spec.rectangle, wall.sides)
            between = (first in one and second in other) or (second in one and first in other)
            if between and (wall.condition is None or self.before(wall.condition, {})):
                return True
        return False

    def may_enter(self, cell):
        doors = [place for place in self.spec.places if place.kind == "door" and cell in self.spec.cells(place)]
        return self.spec.is_open(cell) and not any(self.before(door.option("when").values[0], {}) for door in doors)

    def ahead(self, cell, step):
        target = Cell(cell.x + step[0], cell.y + step[1])
        ways = [[cell, target]]
        if all(step):
            ways = [[cell, Cell(target.x, cell.y), target], [cell, Cell(cell.x, target.y), target]]
        edges = [edge for way in ways for edge in pairwise(way)]
        return target if all(self.may_enter(b) and not self.crosses_thin_wall(a, b) for a, b in edges) else cell

    def moved(self, cell, direction):
        slip, step = self.spec.settings.get("slip"), STEPS[direction]
        if slip and direction != "stay":
            others = {
                "evenly": [STEPS[each] for each in self.spec.moves if each not in (direction, "stay")],
                "sideways": [clockwise(step, 1), clockwise(step, 3)],
                "in place": [(0, 0)],
            }[slip.form]
            p = Fraction(self.before(slip.values[0], {}))
            step = self.draw([(step, 1 - p), *((each, p / len(others)) for each in others)])
        return self.ahead(cell, step)

    # Expressions

    def items(self, source, scope):
        spec = self.spec
        match source:
            case s.Range(low, high):
                return list(range(whole(self.value(low, scope)), whole(self.value(high, scope)) + 1))
            case s.Members(names):
                return [each.name for each in names]
            case s.Name(name) if name in spec.types and name not in scope:
                return self.items(spec.types[name].domain, {})
            case s.Name("bool"):
                return [False, True]
            case s.Name("direction"):
                return spec.moves
            case s.Name("cell"):
                cells = (Cell(x, y) for y in range(spec.height) for x in range(spec.width))
                return list(filter(spec.is_open, cells))
        return list(self.value(source, scope).values())

    def scopes(self, generator, scope):
        if not generator:
            yield scope
        elif isinstance(first := generator[0], s.Clause):
            for item in self.items(first.source, scope):
                yield from self.scopes(generator[1:], {**scope, first.counter.name: item})
        elif self.value(first.condition, scope):
            yield from self.scopes(generator[1:], scope)

    def name(self, name, scope):
        spec = self.spec
        if name in scope or name in self.values:
            return scope[name] if name in scope else self.values[name]
        if name in spec.definitions:
            return self.value(spec.definitions[name].value, {})
        if spec.place(name):
            return self.values["@"] in spec.place(name)
        if name in ("x", "y", "here") and spec.has_agent:
            return getattr(self.values["@"], name, self.values["@"])
        if name in ("width", "height"):
            return getattr(spec, name)
        return {"time": self.time, "ended": self.ended}.get(name, name)

    def element(self, array, index):
        require(index in array, "index out of range")
        return array[index]

    def value(self, expr, scope):
        match expr:
            case s.Name(name):
                return self.name(name, scope)
            case s.Number(digits):
                return int(digits) if digits.isdigit() else Fraction(digits)
            case s.Literal(value):
                return value
            case s.Group(inner):
                return self.value(inner, scope)
            case s.Pair(x, y):
                return Cell(whole(self.value(x, scope)), whole(self.value(y, scope)))
            case s.ListOf(items) | s.SetOf(items):
                return Array(enumerate(self.value(each, scope) for each in items))
            case s.Mapping(entries, generator):
                pairs = [(*entry, inner) for inner in self.scopes(generator, scope) for entry in entries]
                return Array({self.value(key, inner): self.value(value, inner) for key, value, inner in pairs})
            case s.Index(s.Name(name), indices) if table := self.spec.tables.get(name):
                given = [*(self.value(each, scope) for each in indices), table.columns[0]]
                row = table.rows.get(tuple(given[: table.key_count]))
                require(row or table.default, "no such row")
                return row[given[table.key_count]] if row else self.value(table.default, {})
            case s.Index(base, indices):
                found = self.value(base, scope)
                for index in indices:
                    found = self.element(found, self.value(index, scope))
                return found
            case s.Comprehension(function, body, generator):
                values = (self.value(body, inner) for inner in self.scopes(generator, scope))
                return self.aggregate(function.name, values) if function else Array(enumerate(values))
            case s.Weighted(function, outcomes, generator):
                pairs = [
                    ((value, inner), weight and self.value(weight, inner))
                    for inner in self.scopes(generator, scope)
                    for value, weight in outcomes
                ]
                return self.value(*self.weighted(function.name, pairs))
            case s.Membership(item, source):
                return self.value(item, scope) in self.items(source, scope)
            case s.Prefix(word, operand):
                return {"not": operator.not_, "-": operator.neg, "+": operator.pos}[word.word](
                    self.value(operand, scope)
                )
            case s.Conditional(condition, then, otherwise):
                return self.value(then if self.value(condition, scope) else otherwise, scope)
            case s.Chain():
                return self.chain([each.word for each in expr.operators], (self.value(e, scope) for e in expr.operands))
        return self.call(expr.function.name, expr.arguments, scope)

    def aggregate(self, function, values):
        if function in ("min", "max"):
            require(values := list(values), f"{function} of nothing")
        return AGGREGATES[function](values)

    def chain(self, words, operands):
        if words[0] in ("and", "or"):
            return (all if words[0] == "and" else any)(operands)
        if words[0] == "->":
            return not next(operands) or next(operands)
        if words[0] in COMPARISONS:
            return all(COMPARISONS[word](*pair) for word, pair in zip(words, pairwise(operands), strict=True))
        result = next(operands)
        for word, operand in zip(words, operands, strict=True):
            require(operand != 0 or word not in ("/", "//", "%"), "division by zero")
            result = ARITHMETIC[word](Fraction(result), operand)
        return result

    def chosen(self, expr, scope):
        """The action that a policy's rule, or the inside of `do`, names."""
        match expr:
            case s.Group(inner):
                return self.chosen(inner, scope)
            case s.Conditional(condition, then, otherwise):
                return self.chosen(then if self.value(condition, scope) else otherwise, scope)
            case s.Call(function, arguments):
                pairs = zip(arguments, self.spec.actions[function.name].arguments, strict=True)
                return Choice(function.name, tuple(self.spec.shaped(self.value(e, scope), a.axes) for e, a in pairs))
        return Choice(expr.name)

    def call(self, name, arguments, scope):
        spec = self.spec
        if name == "old":
            return self.before(arguments[0], scope)
        if name == "keys":
            return Array(enumerate(dict.fromkeys(first for first, *_ in spec.tables[arguments[0].name].rows)))
        if name == "met":
            return arguments[0].name in self.met
        if name == "do":
            asked = self.chosen(arguments[0], scope)
            return self.choice is not None and asked in (self.choice, Choice(self.choice.name))
        values = [self.value(each, scope) for each in arguments]
        if isinstance(function := spec.definitions.get(name), s.Function):
            return self.value(function.body, {p.name: v for p, v in zip(function.parameters, values, strict=True)})
        if name in FUNCTIONS:
            return FUNCTIONS[name](*values)
        if name in AGGREGATES:
            return self.aggregate(name, values if values[1:] else values[0].values())
        match name, *values:
            case "chance", p:
                return self.draw([(True, p), (False, 1 - p)])
            case "uniform", low, high:
                return self.weighted("weighted", [(each, 1) for each in range(whole(low), whole(high) + 1)])
            case "binomial", n, p:
                return self.draw((k, math.comb(n, k) * p**k * (1 - p) ** (n - k)) for k in range(n + 1))
            case "geometric", p, cap:
                return self.draw([*((k, p * (1 - p) ** k) for k in range(cap)), (cap, (1 - p) ** cap)])
            case "negative_binomial", mean, size, cap:
                return self.rounded(negative_binomial(float(size), float(size / (size + mean))), 0, cap)
            case "rounded", distribution, low, high:
                return self.rounded(distribution, low, high)
            case (("draw" | "weighted"), weights):
                return self.weighted(name, list(weights.items()))
            case "moved", cell, direction:
                return self.moved(cell, direction)
            case "ahead", cell, direction:
                return self.ahead(cell, STEPS[direction])
            case "turned", direction, quarters:
                step = clockwise(STEPS[direction], whole(quarters))
                return next(each for each in STEPS if STEPS[each] == step)
        cell = Cell(*values) if values[1:] else values[0]
        if name == "at":
            return cell == self.values["@"]
        return not spec.is_open(cell) if name == "wall" else cell in spec.place(name)

    # Statements

    def replaced(self, held, indices, axes, value):
        if not indices:
            return self.spec.shaped(value, axes)
        inner = self.replaced(self.element(held, indices[0]), indices[1:], axes[1:], value)
        return Array({**held, indices[0]: inner})

    def assign(self, line, scope):
        name, indices = line.target.name, [self.value(each, scope) for each in line.indices]
        value = self.value(line.value, scope)
        require(not isinstance(value, Cell) or self.spec.is_open(value), "not an open cell")
        if line.operator.word != "=":
            held = self.name(name, {})
            for index in indices:
                held = self.element(held, index)
            value = ARITHMETIC[line.operator.word[0]](held, value)
        if name in self.spec.variables:
            self.values[name] = self.replaced(self.values[name], indices, self.spec.variables[name].axes, value)
        else:
            self.values["@"] = value if name == "here" else self.values["@"]._replace(**{name: value + 0})

    def block(self, lines, scope):
        for line in lines:
            match line:
                case s.Assign():
                    self.assign(line, scope)
                case s.Let(name, value):
                    scope = {**scope, name.name: self.value(value, scope)}
                case s.Pay(account, amount, condition) if condition is None or self.value(condition, scope):
                    self.paid[account and account.name] += self.value(amount, scope)
                case s.Branch(condition, then, otherwise):
                    self.block(then if self.value(condition, scope) else otherwise, scope)
                case s.Loop(clause, body):
                    for inner in self.scopes((clause,), scope):
                        self.block(body, inner)
                case s.Move(where, False):
                    self.values["@"] = self.ahead(self.values["@"], STEPS[self.name(where.name, scope)])
                case s.Move(where, True):
                    self.move_to(where.name)

    def move_to(self, place):
        self.values["@"] = self.weighted("weighted", [(cell, 1) for cell in sorted(self.spec.place(place))])

    def hooks(self, at_start):
        for hook in self.spec.all(s.Hook):
            if hook.at_start == at_start:
                self.block(hook.body, {})

    def settle(self):
        spec = self.spec
        require(not spec.has_agent or spec.is_open(self.values["@"]), "in a wall")
        for name, variable in spec.variables.items():
            self.values[name] = spec.settled(self.values[name], variable.domain)

    def start(self):
        if self.spec.has_agent:
            self.move_to("start")
        for name, variable in self.spec.variables.items():
            self.values[name] = self.spec.shaped(self.value(variable.initial, {}), variable.axes)
        self.old = Array(self.values)
        self.hooks(at_start=True)
        self.settle()

    def step(self, remaining):
        """Gives the steps that the action still needs after this one. None remaining means that it begins now."""
        spec, action = self.spec, self.spec.actions.get(self.choice.name)
        scope = spec.arguments(self.choice) if action else {}
        if remaining is None:
            remaining = whole(self.value(action.duration, scope)) if action and action.duration else 1
            require(remaining >= 1, "too short")
        self.block(spec.all(s.Pay), {})
        if action and remaining == 1:
            self.block(action.body, scope)
        elif not action and self.choice.name in STEPS:
            self.values["@"] = self.moved(self.values["@"], self.choice.name)
        self.hooks(at_start=False)
        self.settle()
        for place in spec.places:
            if (paid := place.option("reward")) and self.values["@"] in spec.cells(place):
                self.paid[None] += self.value(paid.values[0], {})
        return remaining - 1

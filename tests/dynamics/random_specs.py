"""Seeded random specs, as text, that between them use every kind of expression, draw and statement."""

import random

DECLARATIONS = """
discount 0.9
param whole = [2, -1, 0, 3]
param real = [[0.5, 1.25], [-2, 0.1]]
var a: 0..2 = 1
var b: -1..1 = 0
var lit: bool = false
var row[1..2]: 0..1 = 0
"""


class Author:
    """A careless author leaves out the guards that keep a step from failing."""

    def __init__(self, seed, careless=False, exact=False):
        self.random, self.careless, self.exact = random.Random(seed), careless, exact
        self.names, self.in_block, self.draws_left, self.locals_made = [], False, 0, 0

    def pick(self, *options):
        chosen = self.random.choice(options)
        return chosen() if callable(chosen) else chosen

    def slips(self):
        return self.careless and self.random.random() < 0.15

    def kept(self, text, low, high):
        return text if self.slips() else f"clamp({text}, {low}, {high})"

    def divisor(self, depth):
        return self.whole(depth) if self.slips() else f"({self.pick('', '-')}(1 + abs({self.whole(depth)})))"

    def may_draw(self):
        drawing = self.draws_left > 0 and self.random.random() < 0.3
        self.draws_left -= drawing
        return drawing

    def probability(self, depth):
        return self.pick("0.25", "1/3", "1", "0", lambda: f"({self.kept(self.whole(depth), 0, 4)} / 4)")

    def whole(self, depth):
        if depth <= 0:
            old = ["old(a)", "old(row[1] + b)"] * self.in_block
            return self.pick("a", "b", "row[2]", "1", "2", "(-3)", *self.names, *old)
        one = lambda: self.whole(depth - 1)  # noqa: E731
        if self.may_draw():
            return self.pick(
                lambda: f"uniform({self.kept(one(), -1, 1)}, 1)",
                lambda: f"binomial({self.kept(one(), 0, 2)}, {self.probability(depth - 1)})",
                lambda: f"draw({one()}: 0.2, {one()}: 0.3, 2: else)",
                lambda: f"draw({one()}: {self.probability(depth - 1)}, {one()}: else)",
                *[lambda: f"poisson({self.kept(one(), 0, 3)}, 2)"] * (not self.exact),
            )
        return self.pick(
            lambda: f"({one()} {self.pick('+', '-', '*')} {one()})",
            lambda: f"({one()} {self.pick('//', '%')} {self.divisor(depth - 1)})",
            lambda: f"{self.pick('min', 'max')}({one()}, {one()})",
            lambda: f"{self.pick('abs', 'sign', '-')}({one()})",
            lambda: f"{self.pick('floor', 'ceil')}({self.real(depth - 1)})",
            lambda: f"(if {self.truth(depth - 1)} then {one()} else {one()})",
            lambda: f"({one()} + {self.truth(depth - 1)})",
            lambda: f"whole[{self.kept(one(), 0, 3)}]",
            lambda: f"row[{self.kept(one(), 1, 2)}]",
        )

    def real(self, depth):
        if depth <= 0:
            return self.pick("0.5", "(a / 4)", "(b * 1.5)")
        one = lambda: self.pick(self.real(depth - 1), self.whole(0))  # noqa: E731
        return self.pick(
            lambda: f"({one()} {self.pick('+', '-', '*')} {one()})",
            lambda: f"({one()} {self.pick('/', '//', '%')} {self.divisor(depth - 1)})",
            lambda: f"({self.whole(depth - 1)} ** 2)",
            lambda: f"(2 ** {self.kept(self.whole(depth - 1), -2, 2)})",
            lambda: f"real[row[1] > 0][{self.kept(self.whole(depth - 1), 0, 1)}]",
            lambda: f"(if {self.truth(depth - 1)} then {one()} else {one()})",
            *[lambda: f"{self.pick('sqrt', 'log', 'exp')}({self.kept(one(), 1, 3)})"] * (not self.exact),
        )

    def truth(self, depth):
        if depth <= 0:
            return self.pick("lit", "(a == 1)", "(b < 0)", *["do(stop)", "do(go(1))"] * self.in_block)
        if self.may_draw():
            return f"chance({self.probability(depth - 1)})"
        return self.pick(
            lambda: f"({self.truth(depth - 1)} {self.pick('and', 'or', '->', '<->')} {self.truth(depth - 1)})",
            lambda: f"(not {self.truth(depth - 1)})",
            lambda: f"({self.whole(depth - 1)} {self.pick('<', '<=', '==', '!=')} {self.real(depth - 1)})",
            lambda: f"(0 <= {self.whole(depth - 1)} < 2)",
        )

    def statement(self, depth, paying):
        return self.pick(
            lambda: f"a = {self.kept(self.whole(2), 0, 2)}",
            lambda: f"b = {self.kept(self.whole(2), -1, 1)}",
            lambda: f"lit = {self.truth(2)}",
            lambda: f"row[{self.kept(self.whole(1), 1, 2)}] = {self.kept(self.whole(1), 0, 1)}",
            lambda: f"a += 0.5; b = 2 * a - {self.whole(0)}; a = floor(a); b = clamp(floor(b), -1, 1)",
            self.let,
            *[lambda: f"reward {self.real(2)} when {self.truth(1)}"] * paying,
            *[lambda: f"cost fuel: {self.kept(self.real(1), 0, 5)}"] * paying,
            *[lambda: f"if {self.truth(2)} {self.block(depth - 1, paying)} else {self.block(depth - 1, paying)}"]
            * (2 * depth),
        )

    def let(self):
        value, self.locals_made = self.whole(2), self.locals_made + 1
        self.names.append(f"t{self.locals_made}")
        return f"let {self.names[-1]} = {value}"

    def block(self, depth, paying):
        outer = list(self.names)
        statements = [self.statement(depth, paying) for _ in range(self.random.randint(1, 3))]
        self.names = outer
        return "{\n" + "\n".join(statements) + "\n}"

    def body(self, *names, paying=True):
        self.names, self.in_block, self.draws_left = list(names), paying, 2
        text = self.block(1, paying)
        self.names, self.in_block, self.draws_left = [], False, 0
        return text

    def spec(self):
        lines = [
            DECLARATIONS,
            f"start {self.body(paying=False)}",
            f"terminal when a == 2 and b == 1 and {self.truth(1)}",
            f"reward {self.real(1)}",
            f"action go(q: 0..1) when q == 0 or {self.truth(2)} {self.body('q')}",
            f"action stop when {self.truth(1)} {self.body()}",
            f"every step {self.body()}",
        ]
        return "\n".join(lines)


def random_spec(seed, **traits):
    return Author(seed, **traits).spec()

"""Random specs, written from the grammar. Most are valid; `wildness` is how often a part is of the wrong kind."""

PRELUDE = """param p = 0.25
param table = [[1, 2], [3, 4]]
param ragged = [[1], [2, 0.5], []]
var n: -2..3 = 1
var lit: bool = false
var mode: {slow, fast} = slow
var bits[1..2]: 0..1 = [0, 1]
let twice(a) = a + a
param names = ["rome", "oslo"]
type city = names
table tolls from "tolls.csv" by step, "kind" else 0
type slot = 1..2
param fee = {oslo: 2, rome: 0.5}
var road[city, slot]: bool = false
var town: city = rome
let open = [c for c in city if road[c, 1]]
"""
GRIDS = ["grid 3x2", "grid 3 x 2", 'grid """\n  S.#\n  .K.\n"""']
ODD_VALUES = [
    '"text"', "[]", "[n, 1]", "table", "ragged[n]", "table[n]", "bits", "fast", "mode", "1e400", "10 ** 30", "1e-400",
    "F lit", "ended", "twice", "do(go)", "old(n)", "chance(p)", "nothing", "1 / 0", "'K'", "start", "wall", "map_x",
    "tolls", "keys(tolls)", "city", "slot", "fee", "road", "road[town]", "open", "open[n]", "town", "rome", "names",
    "(0, 0)", "(n, n)",
    "{1, 2}", "{1: 2}", "{slow: [], fast: 1}", "here", "time", "up", "cell", "int", "direction", "met(job)", "job",
    "[c for c in open]", "{c: n for c in city}", "[[1, 2], [0, 0]][uniform(0, 1)]", "normal(0, 1)", "draw(fee)",
    "[i for i in 1..0]", "[F lit for c in open]", "old(open)", "old(road)", "[bits for c in open]", "[up, (1, 1)]",
]  # fmt: skip


class Inventor:
    def __init__(self, random, wildness):
        self.random, self.wildness = random, wildness
        self.on_grid = random.random() < 0.5
        self.in_block = False

    def fill(self, templates, depth):
        """In a template, %n is a number, %t a truth value, %f a formula, %c cells, %b a block, %k a constant,
        %m a city, %l a list, %p a cell, %d a direction and %a an action.
        """
        first, *others = self.random.choice(templates).split("%")
        makers = {
            "n": self.number,
            "t": self.truth,
            "f": self.formula,
            "c": self.cells,
            "b": self.block,
            "k": self.count,
            "m": self.city,
            "l": self.items,
            "p": self.cell,
            "d": self.direction,
            "a": self.action,
        }
        return first + "".join(
            makers[part[0]](depth - 1) + part[1:] if part[0] in makers else f"%{part}" for part in others
        )

    def value(self, depth, leaves, branches):
        if self.random.random() < self.wildness:
            return self.random.choice(ODD_VALUES)
        return self.fill(branches if depth > 0 and self.random.random() < 0.7 else leaves, depth)

    def count(self, depth):
        return self.value(depth, ["0", "1", "1", "2"], ["1", "len(bits)", "table[0][0]", "2 - 1"])

    def city(self, depth):
        draws = ["draw(c: 0.5 for c in city)", "weighted(fee)", "weighted(c: %n for c in open)", "old(%m)"]
        branches = ["(if %t then %m else %m)", "names[%k]", "open[%k]", "{rome: %m, oslo: %m}[%m]"]
        return self.value(depth, ["town", "rome", '"oslo"'], branches + draws * self.in_block)

    def items(self, depth):
        branches = [
            "[%n, %n]", "[%n for c in city]", "[i for i in slot if %t]", "{c: %n for c in city}", "road[%m]",
            "table[%k]",
            "{1: %n, 2: %n}", "(if %t then %l else %l)", "{%n, %n}", "[v + 1 for v in %l]",
        ]  # fmt: skip
        return self.value(depth, ["bits", "fee", "slot", "[0, 1]"], branches)

    def cell(self, depth):
        branches = ["(%n, 1)", "ahead(%p, %d)", "(if %t then %p else %p)", "[%p, %p][%n]"]
        return self.value(depth, ["here", "box", "(1, 0)"], branches + ["moved(%p, %d)"] * self.in_block)

    def direction(self, depth):
        return self.value(depth, ["up", "right"], ["turned(%d, %n)", "(if %t then %d else %d)"])

    def action(self, depth):
        return self.value(
            depth, ["go(0, slow)", "fix(false)"], ["if %t then %a else %a", "go(%n, mode)", "fix([%t, %t])"]
        )

    def number(self, depth):
        leaves = ["n", "n", "0", "1", "2", ".5", "1e1", "p", "bits[1]"] + [
            "x",
            "y",
            "width",
            "count(gem)",
        ] * self.on_grid
        branches = [
            "%n + %n", "%n - %n", "%n * %n", "(%n) / %n", "%n // 2", "(%n) % 3", "(%n) ** %k", "2 ** (%n)", "-%n",
            "min(%n, %n)", "max(%n, %n, 1)", "abs(%n)", "sign(%n)", "clamp(%n, 0, 1)", "floor(%n)", "ceil(%n)",
            "sqrt(abs(%n))", "exp(%n)", "log(%n)", "(if %t then %n else %n)", "(%t)", "twice(%n)", "table[%k][n % 2]",
            "bits[%n]", "ragged[%n][%n]", "len(ragged[%n])", "[%n, %n][%n]", "sum(i * %n for i in %k..%k)",
            "fee[%m]", "tolls[%n, %m]", "round(%n)", "sum(%l)", "min(%l)", "len(%l)", "%l[%k]",
            "prod(%n for c in city for i in slot if %t)",
            "max(%n for v in %l if %t)", "sin(%n)", "atan2(%n, pi)", "tanh(%n)",
        ] + ["column(%p)", "row(%p)"] * self.on_grid  # fmt: skip
        draws = ["weighted(%l)", "geometric(p, %k)", "negative_binomial(%n, 1, %k)", "rounded(normal(%n, 1), 0, %k)"]
        draws += ["uniform(0, %k)", "binomial(%k, p)", "poisson(1, %k)", "draw(%n: p, %n: else)", "old(%n)"]
        return self.value(depth, leaves, branches + draws * self.in_block)

    def truth(self, depth):
        leaves = ["lit", "true", "false", "mode == fast", "n > 0"] + ["goal", "has(key)", "mud"] * self.on_grid
        branches = [
            "%n < %n", "%n == %n", "0 <= %n < 2", "!(%t)", "not %t", "%t and %t", "%t || %t", "(%t -> %t)",
            "(%t <-> %t)", "any(%t for i in 1..%k)", "all(bits[i] > %n for i in 1..2)",
            "(if %t then slow else mode) != fast", "road[%m, %k]", "%m in open", "%m not in {rome}", "%n in %l",
            "%n in %k..%n", "%l == %l", "any(road[c][1] for c in open if %t)", "all(road)", "%m == %m",
        ]  # fmt: skip
        places = ["at(%n, %n)", "wall(%n, %n)", "mud(%n, %k)", "mud(%p)", "%p == %p", "%p in cell", "%d != %d"]
        return self.value(depth, leaves, branches + places * self.on_grid + ["chance(p)"] * self.in_block)

    def formula(self, depth):
        branches = [
            "G(%f)", "F[%k,3](%f)", "X(%f)", "((%f) U[0,%k] (%f))", "((%f) W (%f))", "(%f) and (%f)", "!(%f)",
            "(%f -> %f)", "always !(%f)", "all(F[0,i](%f) for i in 1..2)", "(if %t then %f else %f)", "(%f <-> %f)",
        ]  # fmt: skip
        return self.value(depth, ["%t", "(%t)", "ended", "do(go(%k, slow))"], branches)

    def cells(self, depth):
        return self.fill(["at (1, %k)", "at (0..%k, 1), (1, 0)", "where x + y > %k", "where wall(x + 1, y)"], depth)

    def block(self, depth):
        simple = [
            "n = clamp(floor(%n), -2, 3)", "n += %k", "lit = %t", "bits[1] = %t", "bits = [bits[2], bits[1]]",
            "mode = if %t then fast else slow", "reward %n", "reward %n when %t", "cost fuel: abs(%n)", "let n = %n",
            "town = %m", "road[%m, 1] = %t", "road[town] = [%t, %t]", "bits = %l", "let fee = %l", "let open = open",
        ] + ["move up_left", "move right", "move to mud", "x = %k", "here = %p", "box = %p"] * self.on_grid  # fmt: skip
        nested = ["if %t %b", "if %t %b else %b", "if %t %b\nelse if %t %b", "for i in %k..%k %b"]
        nested += ["for c in open %b", "for v in %l %b"]
        outer, self.in_block = self.in_block, True
        steps = [self.fill(simple + nested * (depth > 1), depth) for _ in range(self.random.randrange(3))]
        self.in_block = outer
        return "{ " + self.random.choice(["; ", "\n", "  # why\n"]).join(steps) + " }"

    def spec(self):
        lines = [
            "every step %b", "reward %n when %t", "terminal when %t", "require %f", "measure %f", "cost fuel: 1",
            "require %f with probability >= p", "require %f with max probability", "let unused = %n", "start %b",
            "discount 0.9", "horizon 2 + %k", "clusters %k by fluid seed 1", "expect value == %k with p = 0.5",
            "reward %n when ended", "cost fuel: %k when ended and %t", "policy rule: %a", "terminal when met(job)",
            "horizon 3\nreward time", "action slow_down when %t takes 1 + %k %b", "action drift takes uniform(1, 2) %b",
            "var grade[{low, high}, 0..1]: int = {low: %k,\nhigh: [%k, %k]}", "type few = %l", "param many = %l",
        ]  # fmt: skip
        needed = ["action go(q: 0..2, pace: {slow, fast}) when q == 0 or %t %b"]
        needed += ["action fix(set[city]: bool) when sum(set) <= %k %b", "measure job: F(%t)"]
        if self.on_grid:
            needed.append("var box: cell = (1, 1)")
            lines += [
                "wall between (0, 0..1) and (1, 0..1)",
                "wall between (1, 0) and (1, 1) when %t",
                "action aim(way: direction, to: cell) when to == %p %b",
                "slip p sideways",
                "slip abs(%n) / 9",
                "moves 8, stay",
                "wall %c when %t",
                "region mud %c reward %n",
            ]
            needed += [self.random.choice(GRIDS), "start at (0, 0)", "goal at (2, 1)", "region mud %c", "flag key %c"]
            needed += ["rock gem %c reward %n after key"]
        chosen = needed + self.random.sample(lines, self.random.randrange(5))
        self.random.shuffle(chosen)
        return PRELUDE + "\n".join(self.fill([line], 5) for line in chosen) + "\n"

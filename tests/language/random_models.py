"""Small random specs that mix types, arrays, time, cells and policies. Most have a model; some have a fault."""

import re
from random import Random

TYPES = [
    "type kind = {red, blue, green}",
    'param names = ["red", "blue", "green"]\ntype kind = names',
    "type kind = keys(rates)",
]
TABLES = {
    "rates.csv": b"kind,low,high\nred,0.1,1\nblue,0.25,-2\ngreen,0.7,3\n",
    "tolls.csv": b"step,kind,toll\n2,red,1.5\n0,blue,-1\n1,red,0.3\n-1,green,2\n",
    "gaps.csv": b"step,a,b\n1,0.2,4\n0,5,0.1\n2,-1,0\n",
}
CONSTANTS = """table rates from "rates.csv"
table tolls from "tolls.csv" by step, "kind" else 0.5
table gaps from "gaps.csv" by step
type pair = {a, b}
param two = 2
type slot = 1..two
param worth = {green: 0.1, red: 2, blue: -1}
param odds = {red: 0.5, blue: 0.2, green: 0.3}
param after = {red: blue, blue: green, green: red}
param link = {b: {red: 1, blue: 0, green: 2}, a: {red: 0, blue: 3, green: 1}}
param shares = [0.25, 0, 0.75]
param square = [[1, 2], [0, -1]]
let twice(v) = v + v
"""

# In a template, <n> is a number, <i> a whole one, <t> a truth value, <a> one that reads the state, <p> a probability,
# <k> a kind, <r> one of the pair, <s> a slot, <c> a cell, <d> a direction, <f> a formula, <S> a statement and <T> a
# duration. <n:k:e> is a number that may read `e`, which is a kind. `~` marks what stands only in a block, and `?` what
# may well be a fault.
COMMON = {
    "n": [
        "<i>", "<i>", "0.1", "1 / 3", "worth[<k>]", "(<n> + <n>)", "(<n> - <n>)", "<n> * <n>", "<i> * 0.1", "<i> / 4",
        "min(<n>, <n>)", "(if <t> then <n> else <n>)", "twice(<n>)", "sum(<n:k:e> for e in kind if <t:k:e>)",
        "prod(<n:s:j> for j in slot if <t:s:j>)", "max(<n:k:e> for e in kind if e == red or <t:k:e>)",
        "min(<n:r:u> for u in pair)", "sum([<n:s:j> for j in slot])", "[<n:s:j> for j in 1..2][<s> - 1]",
        "{e: <n:k:e> for e in kind}[<k>]", "{a: <n>, b: <n>}[<r>]", "sum(v * <n> for v in shares)", "max(worth)",
        "~old(<n>)", "~draw(<n>: <p>, <n>: else)", "?min(<n:k:e> for e in kind if <t:k:e>)", "?1 / <i>",
        'rates[<k>, if <t> then "low" else "high"]', "tolls[<i>, <k>]", "gaps[<s>, <r>]", "?gaps[<i>, <r>]",
        "sum(gaps[v, <r>] for v in keys(gaps))", "~tolls[uniform(0, 2), <k>]",
        "sum([<n:k:e> for e in kind if <t:k:e>])", "max([<n:s:j> for j in slot if j == 2 or <t:s:j>])",
        "?[<n:k:e> for e in kind if <t:k:e>][<s> - 1]",
        "(if <t> then link[<r>] else {green: 1, blue: <n>, red: 0})[<k>]",
    ],
    "i": [
        "0", "1", "2", "<s>", "(<t>)", "(<i> + <i>)", "(-<i>)", "round(<n>)", "round(<i> / 2)", "round(3 * sin(<i>))",
        "floor(<n>)",
        "ceil(<i> * 0.1 * 10)", "link[<r>, <k>]", "link[<r>][<k>]", "square[<s> - 1, <s> - 1]", "(<i> % 3)",
        "(<i> // 2)",
        "sum(link[u, e] for u in pair for e in kind if <t:r:u> if <t:k:e>)", "abs(<i>)", "len(shares)",
        "sum(j * l for j in slot if <t:s:j> for l in j..2)", "sum(1 for e in {red, green} if <t:k:e>)",
        "~draw(shares)", "~weighted([1, abs(<i>)])", "~uniform(0, 1)", "~binomial(2, <p>)",
        "~draw([if j == <s> then 0.75 else 0.25 for j in slot])", "~weighted(<i:s:j>: j for j in slot)",
        "~geometric(<p>, 2)", "~negative_binomial(1.5, <s>, 2)", "~rounded(normal(<s>, 2), 0, 2)",
        "~rounded(gamma(2, <s>), 1, 2)", "~rounded(between(-1, <s>), 0, 1)", "?square[<i>][0]",
        "len([e for e in kind if <t:k:e>])", "sum(<i:k:e> for e in [e for e in kind if <t:k:e>])",
    ],
    "t": [
        "true", "<n> < <n>", "<i> == <i>", "<i> * 0.1 <= 0.3", "<i> * 0.1 + 0.2 == 0.3", "0 <= <i> < 2", "<k> == <k>",
        "<r> != <r>", "<k> in {red, green}", "<k> not in {<k>, <k>}", "<i> in {0, 2}", "<i> in 1..2", "<i> in slot",
        "<n> in 0..1", "<i> in [<i>, 1]", "(not <t>)", "(<t> and <t>)", "(<t> or <t>)", "(<t> -> <t>)", '<k> == "blue"',
        "any(<t:k:e> for e in kind if <t:k:e>)", "all(<t:s:j> for j in slot for u in pair if <t:r:u>)",
        "~chance(<p>)", "~chance(<p>)", "~old(<t>)", "<n> in shares",
        "<k> in [after[e] for e in kind if <t:k:e>]", "link[<r>] == {green: 2, blue: 0, red: 1}",
    ],
    "p": ["0.5", "0.25", "1 / 3", "odds[<k>]", "(if <t> then 0.1 else 1)", "shares[<s>]", 'rates[<k>, "low"]', "?<n>"],
    "k": [
        "red", "blue", "green", "after[<k>]", "(if <t> then <k> else <k>)", "[blue, red][<s> - 1]",
        "~draw(e: odds[e] for e in kind)", "~weighted(e: 1 + abs(<i:k:e>) for e in kind if e == blue or <t:k:e>)",
        "~draw(<k>: <p>, <k>: else)", "~weighted(red: 2, <k>: 1)", "~draw(odds)", "~weighted(link[b])", "~old(<k>)",
        "?~weighted(e: link[<r>, e] for e in kind if <t:k:e>)",
    ],
    "r": ["a", "b", "(if <t> then a else b)", "~weighted(u: 1 for u in pair)"],
    "s": ["1", "2", "(1 + (<t>))", "~uniform(1, 2)"],
    "S": [
        "reward <n>", "reward <n> when <t>", "cost fuel: <n>", "if <t> { <S> } else { <S> }",
        "if <t> { <S>; <S> }",
        "for e in kind { <S:k:e> }", "for j in slot { <S:s:j> }", "for u in pair { <S:r:u> }",
        "for e in [e for e in kind if <t:k:e>] { <S:k:e> }",
        "if true { let js = [j for j in slot if <t:s:j>]; <S>; reward sum(js) }",
        "if true { let w = <k>; <S>; <S:k:w> }", "if true { let z = <i>; <S>; <S:i:z> }",
        "if true { let ws = [<i:s:j> for j in slot]; <S>; reward ws[<s> - 1] }",
    ],
    "f": [
        "F(<a>)", "F(<a> and F(<a>))", "(<a>) U (<a>)", "F[1,2](<a>)", "G[0,1](<a>)", "X(<a>)", "F(<a>) and F(<a>)",
        "F(<a> and X(<a>))", "F[0,1](<a>) or G[1,2](<a>)", "G(<a>)",
    ],
    "T": ["2", "3", "<s>", "1 + abs(<i>) % 3", "uniform(1, 3)", "draw(1: <p>, 3: else)", "?<i>"],
}  # fmt: skip
VARIABLES = {
    "var n: -1..2 = 0": {
        "i": ["n"], "a": ["n == 1", "n > 0"], "S": ["n = clamp(<i>, -1, 2)", "n = (n + 1) % 3", "?n += <n>"],
    },
    "var big: int = 1": {"i": ["big"], "a": ["big > 1"], "S": ["big = (big + <i>) % 3", "big = clamp(-big, -1, <s>)"]},
    "var hue: kind = blue": {"k": ["hue"], "a": ["hue == red", "hue in {red, green}"], "S": ["hue = <k>"]},
    "var on[pair]: bool = {b: true, a: false}": {
        "t": ["on[<r>]", "any(on)"], "i": ["sum(on)"], "a": ["on[a]", "not on[b]"],
        "S": [
            "on[<r>] = <t>", "on = [on[b], on[a]]", "on = {b: <t>, a: <t>}", "on = [<t:r:u> for u in pair]",
            "if true { let was = on; <S>; on[a] = was[<r>] }", "on = old(on)",
        ],
    },
    "var has[slot, pair]: 0..1 = [[0, 1], [0, 0]]": {
        "i": ["has[<s>, <r>]", "has[<s>][<r>]", "sum(has[1])", "?has[<i>, <r>]"], "a": ["has[2, a] == 1"],
        "S": [
            "has[<s>, <r>] = <t>", "has[<s>][<r>] = <i> % 2", "if true { let m = <s>; has[<s>] = has[m] }",
            "has = [has[2], has[1]]",
            "has[<s>] = {b: 1, a: <t>}", "?has[<s>, <r>] += 1", "has[<s>, <r>] -= 0",
        ],
    },
    "var owner[slot]: kind = [red, green]": {
        "k": ["owner[<s>]"], "t": ["<k> in owner"], "a": ["owner[1] == owner[2]"],
        "S": ["owner[<s>] = <k>", "owner = [owner[2], <k>]"],
    },
    "var warm: {green, red} = red": {
        "t": ["warm == red"], "i": ["sum(worth[e] > 0 for e in kind if warm == e)"], "a": ["warm == green"],
        "S": ["for e in kind { if e != blue and e == <k> { warm = e } }", "warm = if <t> then red else green"],
    },
    "var pick: slot = 2": {"s": ["pick"], "a": ["pick == 1"], "S": ["pick = <s>", "pick = 3 - pick"]},
}  # fmt: skip
OWN_WORDS = {
    "param time = 2": {"i": ["time"]},
    "var time: 0..1 = 1": {"i": ["time"], "S": ["time = 1 - time"]},
    "let round(v) = 1": {},
    "param cell = 1": {"i": ["cell"]},
    "let here = 2": {"i": ["here"]},
    "var type: bool = true": {"t": ["type"], "S": ["type = <t>"]},
    "param pi = 3\nparam takes = 1": {"i": ["pi", "takes"]},
}
GRID = {
    "c": [
        "(0, 0)", "(2, 1)", "(<s> - 1, 0)", "ahead(<c>, <d>)", "(if <t> then <c> else <c>)", "home[<r>]",
        "~moved(<c>, <d>)", "~old(<c>)", "~draw(<c>: <p>, <c>: else)",
    ],
    "d": ["up", "right", "left", "down", "turned(<d>, <i>)", "~weighted(w: 1 for w in direction)"],
    "i": ["column(<c>)", "row(<c>)", "sum(mud(o) for o in cell if <t:c:o>)"],
    "t": ["mud(<c>)", "<c> == <c>", "(<i>, <i>) == (<i>, <i>)", "<d> == <d>", "<c> in {(0, 0), (1, 0)}",
    "wall(column(<c>) + 1, row(<c>))"],
}  # fmt: skip
ON_GRID = {
    "start at (0, 0..1)": {
        "c": ["here"], "i": ["x", "y"], "t": ["mud", "at(<c>)"], "a": ["mud", "here == (1, 0)"],
        "S": ["here = <c>", "here = moved(here, <d>)", "move right", "move to mud", "?x = <i>"],
    },
    "var box: cell = (1, 0)": {
        "c": ["box"], "a": ["mud(box)"], "S": ["box = <c>", "box = moved(box, <d>)", "?box = (<i>, <i>)"],
    },
    "var spot[pair]: cell = home": {
        "c": ["spot[<r>]"], "a": ["spot[a] == spot[b]"], "S": ["spot[<r>] = <c>", "spot[a] = moved(spot[a], <d>)"],
    },
    "var facing: direction = right": {"d": ["facing"], "a": ["facing == up"], "S": ["facing = <d>"]},
}  # fmt: skip
LAYOUT = [
    ["moves 4", "moves 8", "moves 4, stay", "moves left, down, stay, up, right"],
    ["slip 0.25", "slip 0.2 sideways", "slip 0.5 in place", "slip <p> sideways", "slip <p>"],
    ["wall at (1, 1)", "wall at (1, 1) when <t>", "wall at (2, 0) when <a>"],
    ["wall between (0, 0) and (1, 0)", "wall between (2, 0..1) and (1, 0..1) when <a>"],
    ["wall between (0..2, 0) and (0..2, 1) when <t>", "wall between (2, 1) and (2, 0)"],
]
# The arguments, what the action's own lines may read, and how a policy or `do` names it
ARGUMENTS = [
    ("", {}, ""),
    ("", {}, ""),
    ("(q: -1..1)", {"i": ["q"]}, "(<s> - 1)"),
    ("(g: kind, h: slot)", {"k": ["g"], "s": ["h"]}, "(<k>, <s>)"),
    ("(set[pair]: bool)", {"t": ["set[<r>]"], "i": ["sum(set[u] for u in pair)"]}, "([<t>, <t>])"),
    ("(to[slot]: pair, h: bool)", {"r": ["to[<s>]"], "t": ["h"]}, "([<r:s:j> for j in slot], <t>)"),
    ("(put[pair]: 0..2)", {"i": ["put[<r>]", "sum(put)"]}, "({b: <s>, a: 0})"),
    ("(net[pair, slot]: bool)", {"t": ["net[<r>, <s>]"]}, "([[true, <t>], [false, false]])"),
]
GRID_ARGUMENTS = [("(way: direction)", {"d": ["way"]}, "(<d>)"), ("(aim: cell)", {"c": ["aim"]}, "(<c>)")]
# A list's filter cannot draw, nor one that a `for` follows, nor the index of a whole row.
UNDRAWN = re.compile(r"if [^]]*<t:\w:\w>]|> for l |link\[<r>] ")
HOLE = re.compile(r"<(\w)(?::(\w):(\w+))?>")


class Author:
    def __init__(self, seed):
        self.random = Random(seed)
        self.careless = self.random.random() < 0.25
        self.own = {}  # the templates that read the state, which are used more than the others
        self.common = dict(COMMON)

    def sometimes(self, probability):
        return self.random.random() < probability

    def add(self, options, count):
        lines = self.random.sample(list(options), count)
        for line in lines:
            self.own = merged(self.own, options[line])
        return lines

    def fill(self, template, depth=3, block=False, local=None):
        block = block and not UNDRAWN.search(template)

        def filled(hole):
            kind, inner = hole[1], merged(local or {}, {hole[2]: [hole[3]]} if hole[2] else {})
            if hole[2] and self.sometimes(0.5) and kind in "nit":
                use = {"k": "worth[@]", "r": "link[@, red]", "c": "column(@)"}.get(hole[2], "@").replace("@", hole[3])
                use = f"round({use})" if kind == "i" else use
                return self.fill(f"{use} > <i>" if kind == "t" else f"({use} + <i>)", depth - 1, block, inner)
            pools = [pool for pool in (inner.get(kind), self.own.get(kind)) if pool and self.sometimes(0.6)]
            options = [*pools, self.common.get(kind) or self.own[kind]][0]
            options = [each for each in options if (block or "~" not in each) and (self.careless or "?" not in each)]
            if depth <= 0:
                options = [each for each in options if not HOLE.search(each)]
            chosen = self.random.choice(options or [{"S": "reward 1", "a": "<a>"}.get(kind) or f"<{kind}>"])
            chosen = chosen.lstrip("?~")
            return self.fill(chosen, depth - 1, block and not chosen.startswith("old("), inner)

        return HOLE.sub(filled, template)

    def constant(self, template):
        self.common = merged(self.common, GRID)
        return self.fill(template, 0)

    def grid(self):
        self.common = merged(self.common, GRID)
        lines = self.add(ON_GRID, self.random.choice([1, 2]))
        if lines == ["var facing: direction = right"] or not self.own.get("c"):
            lines += self.add({key: ON_GRID[key] for key in list(ON_GRID)[:2]}, 1)
        paying = " reward 3" + " terminal" * self.sometimes(0.3) if "here" in self.own["c"] else ""
        lines += ["grid 3 x 2", f"region mud at (2, 0..1){paying}", "param home = {a: (0, 1), b: (2, 0)}"]
        lines += [self.fill(self.random.choice(each), 1) for each in LAYOUT if self.sometimes(0.5)]
        mover = next(each for each in self.own["S"] if "moved" in each)
        return [*lines, self.fill(f"action drive {{ {mover} }}", 2, block=True)]

    def action(self, name, on_grid):
        arguments, local, call = self.random.choice(ARGUMENTS + GRID_ARGUMENTS * on_grid)
        guard = self.fill(" when <t>", local=local) if name != "rest" and self.sometimes(0.6) else ""
        duration = self.fill(" takes <T>", 2, local=local) if self.sometimes(0.25) else ""
        body = self.fill("; ".join(["<S>"] * self.random.randint(1, 3)), block=True, local=local)
        return f"action {name}{arguments}{guard}{duration} {{ {body} }}", name + call

    def spec(self):
        random, on_grid, timed = self.random, self.sometimes(0.35), self.sometimes(0.75)
        lines = self.add(VARIABLES, 1 if on_grid else random.choice([1, 2, 2, 3]))
        lines += [f"horizon {random.randint(1, 4)}"] * timed + ["discount 0.5"] * (not timed or self.sometimes(0.5))
        words = self.add(OWN_WORDS, 1) if not on_grid and self.sometimes(0.25) else []
        if "round" in "".join(words):
            self.common["i"] = [each for each in self.common["i"] if "round(<i>" not in each]
        if timed and "time" not in "".join(words) and self.sometimes(0.4):
            self.own = merged(self.own, {"i": ["time"], "a": ["time == 2"]})
        lines += words + (self.grid() if on_grid else [])
        actions, calls = zip(*(self.action(name, on_grid) for name in ("rest", "go")), strict=True)
        done = ["do(go)", "do(rest)", f"do({Author(self.random.random()).constant(calls[1])})"]
        optional = [
            (0.6, "reward <n>"), (0.3, f"reward <n> when {random.choice(done)}"), (0.3, "terminal when <a>"),
            (0.1, "terminal when <t>"), (0.25, "reward <n> when ended"), (0.15, "cost fuel: <n> when ended"),
            (0.1, "reward <n> when ended and <t>"), (0.5, f"policy rule: if <t> then {calls[1]} else {calls[0]}"),
            (0.3, f"policy plain: {calls[0]}"),
        ]  # fmt: skip
        lines += [self.fill(line) for probability, line in optional if self.sometimes(probability)]
        lines += [*actions, "reward 1", "cost fuel: 1 when do(go)", "measure used: total(fuel)"]
        if self.sometimes(0.4):
            lines.append(self.fill("every step { <S> }", block=True, local={"t": done}))
        if self.sometimes(0.3):
            changes = [each for each in self.own["S"] if "?" not in each and "<S>" not in each and "old" not in each]
            lines.append(self.fill(f"start {{ if chance(0.5) {{ {random.choice(changes)} }} }}", 2))
        if self.sometimes(0.4):
            lines.append(self.fill("measure job: <f>", local={"a": self.own["a"] * 2 + done[:1]}))
            lines += [self.fill(random.choice(["terminal when met(job)"] * 3 + ["terminal when met(job) and <a>", ""]))]
            lines += ["reward 7 when ended and met(job)"] * self.sometimes(0.4)
        random.shuffle(lines)
        return f"{random.choice(TYPES)}\n{CONSTANTS}" + "\n".join(lines) + "\n"


def merged(first, second):
    return {kind: first.get(kind, []) + second.get(kind, []) for kind in [*first, *second]}


def random_model(seed):
    return Author(seed).spec()

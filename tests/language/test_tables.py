"""Tables from CSV files: what is read from them, and what is refused."""

import random
import re
from fractions import Fraction
from itertools import product
from pathlib import Path

import pytest
from pytest import approx

import mdplang
from mdplang.dynamics.arrays import build
from mdplang.language import read_program, walk

LIFE = "age,qx\n60,0.25\n61,0.5\n62,0.125\n"
STAGES = "type stage = {well, very_ill}\nvar health: stage = well\n"


def program(table, lines):
    table = table if isinstance(table, bytes) else table.encode()
    spec = f'horizon 3\naction a {{ }}\ntable t from "t.csv" {lines}'
    return read_program(Path("t.mdp"), {}, files={"t.mdp": spec.encode(), "t.csv": table})


def read(table, expression, options=""):
    return program(table, f"{options}\nvar n: 0..1 = 0\nparam found = {expression}").params["found"]


@pytest.mark.parametrize(
    "table",
    [
        LIFE,
        "\ufeff" + LIFE.replace("\n", "\r\n"),
        LIFE.replace("\n", "\r").strip(),
        LIFE.replace(",", "\t"),
        LIFE.replace(",", " | "),
        "Age;QX\n60;0,25\n61;0,5\n62;0,125\n",
        'age,qx\n"60","0,25"\n"61","0,5"\n"62","0,125"\n',
        "A life table,,\n,,\nage,qx,\n\n60,25%,\n,,\n61,50 %,\n62,12.5%,\n \n",
        'age,note,qx\n62,"one, ""two""\nthree",1/8\n60.0,,2.5e-1\n6.1e1,x,.5\n',
    ],
)
@pytest.mark.parametrize("options", ["", "by age"])
def test_a_file_as_a_spreadsheet_saves_it(table, options):
    assert read(table, "[t[age] for age in 60..62]", options) == (0.25, 0.5, 0.125)


def test_the_keys_show_the_header_and_the_delimiter():
    assert read("Source: a survey,2020\nqx,age\n0.25,60\n", "t[60]", "by age") == 0.25
    assert read("pair,p(a|b)\nx|y,2\ny|x,3\n", 't["y|x"]', "by pair") == 3


@pytest.mark.parametrize(
    ("cells", "last"),
    [
        (["$1,200.50"], "1200.5"),
        (["1.200,50 €"], "1200.5"),
        (["1 200"], "1200"),
        (["1,234,567"], "1234567"),
        (["0,234"], "0.234"),
        (["0,5", "1,234"], "1.234"),
        (["1,234,567", "1,234"], "1234"),
        (["0.5", "1.234"], "1.234"),
        (["\u22120.1"], "-0.1"),
        (["-$5"], "-5"),
        (["1/3", "-2/7"], "-2/7"),
        (["1/3", "5/12345678901234567890123"], "5/12345678901234567890123"),
        (["9.999999999999999999e-01"], "0.9999999999999999999"),
        (["0.1234567890123456789012345"], "0.1234567890123456789012345"),
        (["1e-300", "1e300"], "1e300"),
    ],
)
def test_numbers_are_exact(cells, last):
    table = "k;v\n" + "".join(f"{key};{cell}\n" for key, cell in enumerate(cells))
    assert read(table, f"t[{len(cells) - 1}]") == Fraction(last)


def test_names_match_whatever_their_case_and_spacing():
    table = "from,WELL,Very  Ill\nWell,1,2\nvery ill,3,4\ncafé,5,6\n"
    assert read(table, '[t["very_ill", "well"], t["well", "very ill"], t["cafe\u0301", "well"]]') == (3, 2, 5)
    assert read("k,v\nAa,1\nAA,2\n", '[t["AA"], t["Aa"]]') == (2, 1)
    assert read("a,b,v\ncafé,x,1\ncafe\u0301,y,2\n", 't["café", "y"]', "by a, b") == 2


def test_keys_come_in_file_order():
    assert read("a,b,v\nz,1,1\ny,1,1\nz,2,1\n", "keys(t)", "by a, b") == ("z", "y")
    assert read("k,v\n7,1\n0.5,1\n-2,1\n", "keys(t)") == (7, 0.5, -2)


@pytest.mark.parametrize(
    ("table", "lines", "message"),
    [
        (LIFE + "\n61.0,1\n", "\nreward t[60]", "t.csv, rows 3, 6: the key `61.0` is repeated"),
        ('a,b,v\n"x\n",1,1\nx,2,1\nx,1,1', "by a, b", "t.csv, rows 2, 5: the key `x`, `1` is repeated"),
        (LIFE, "\nreward t[63]", "t.csv has no row for age = 63"),
        (LIFE, "\nreward t[61 + time]", "t.csv has no row for age = 63"),
        ("k,v\nvery ill,1", f"\n{STAGES}reward t[health]", "t.csv has no row for k = well"),
        ("Title\n\n" + LIFE + "63,n/a", "\nreward t[60]", "t.csv, row 7: `n/a` in the column `qx` is not a number"),
        (LIFE + "63,5 mg\n64,x", "\nreward t[60]", "row 5: `5 mg` in"),
        (LIFE + "63,", "\nreward t[60]", "row 5: the cell in the column `qx` is empty"),
        (LIFE + "63," + "1" * 500, "\nreward t[60]", "row 5: `111"),
        (LIFE + "63,1/0", "\nreward t[60]", "row 5: `1/0` in the column `qx` divides by zero"),
        (LIFE + "63,1e400", "\nreward t[60]", "is too large"),
        (LIFE + "63+,1", "\nreward t[60]", "row 5: `63+` in the column `age` is not a number"),
        (LIFE + ",1", "", "row 5: the key in the column `age` is empty"),
        (LIFE + "63,0,5", "", "row 5: this row has more cells than the header"),
        (LIFE + '63,"1\n64,1', "", "row 5: its quotes cannot be read"),
        ('k,v\n1,"1,234"', "\nreward t[1]", "row 2: `1,234` in the column `v` is ambiguous"),
        ("k;v\n1;1.234", "\nreward t[1]", "row 2: `1.234` in the column `v` is ambiguous"),
        ("k,v\n1,$5\n2,€5", "\nreward t[1]", "row 3: `€5` in the column `v` is in another currency"),
        ("k,v\nweb,1\nWeb,2", '\nreward t["web"]', "rows 2, 3: the keys `web`, `Web` differ only"),
        ("k,v\nweb,1\nWeb,2", "\ntype k = keys(t)", "differ only"),
        ("60,0.25\n61,0.5", "\nreward t[61]", "the header seems to be missing"),
        ("k,a,b\n1,2,3", "\nreward t[1]", 'name one of `a`, `b`, as in `t[k, "a"]`'),
        ("k,a,a\n1,2,3", '\nreward t[1, "a"]', "two columns are named `a`"),
        (LIFE, 'else 0\nreward t[60, "qy"]', "t.csv has no column `qy`"),
        ("k,well\n1,2", f"else 0\n{STAGES}action b {{ health = very_ill }}\nreward t[1, health]", "column `very_ill`"),
        (LIFE, "by ages", "did you mean `age`?"),
        (LIFE, f"else 0\n{STAGES}reward t[health]", "holds numbers"),
        ("k,v\nwell,1", "else 0\nreward t[1]", "holds names"),
        ("age,qx\n", "", "no rows below the header"),
        ("", "", "t.csv is empty"),
        (LIFE.encode("utf-16"), "", "t.csv is not UTF-8 text"),
    ],
)
def test_faults(table, lines, message):
    with pytest.raises(mdplang.SpecError, match=re.escape(message)):
        build(program(table, lines))


# Each key as the spec gives it, and as a function of the variable n.
KEYS = [
    ("n", lambda n: n),
    ("7 - n", lambda n: 7 - n),
    ("n * 10 ** 15", lambda n: n * 10**15),
    ("n * 0.1", lambda n: Fraction(n, 10)),
    ("n / 3", lambda n: Fraction(n, 3)),
    ("n % 2 == 0", lambda n: "false" if n % 2 else "true"),
    ("[near, far][n % 2]", lambda n: "far" if n % 2 else "near"),
    ("2", lambda n: 2),
]
NUMERALS = [
    lambda rng: str(rng.randint(-9, 9)),
    lambda rng: f"{rng.uniform(-9, 9):.2f}",
    lambda rng: repr(rng.random()),
    lambda rng: f"{rng.random():.18e}",
    lambda rng: f"{rng.randint(0, 99)}/{rng.randint(1, 999)}",
]


def compare(seed, compiled=False):
    """Against a dictionary. The other rows make some tables long enough to be kept as digits and factors."""
    rng = random.Random(seed)
    keys, numeral = rng.choices(KEYS, k=rng.randint(1, 3)), NUMERALS[seed % len(NUMERALS)]
    wanted = {n: tuple(key(n) for _, key in keys) for n in range(-3, 8)}
    rows = list(product(*map(dict.fromkeys, zip(*wanted.values(), strict=True))))
    rows = rng.sample(rows, len(rows) * 2 // 3 + 1)
    if seed % 2 and not isinstance(wanted[0][0], str):
        rows += [(100 + number, *rows[0][1:]) for number in range(2100)]
    cells = {row: [numeral(rng), numeral(rng)] for row in rows}
    names = ", ".join(f"k{number}" for number in range(len(keys)))
    column = rng.choice([("1,0", "1 - n % 2"), ("Near,Far", "[near, far][n % 2]")])
    table = f"{names},{column[0]}\n" + "".join(",".join(map(str, (*row, *cells[row]))) + "\n" for row in rows)
    lines = f"""by {names} else -1/2
        type side = {{near, far}}
        var n: -3..7 = -3
        action go(to: -3..7) {{ n = to }}
        reward t[{", ".join(text for text, _ in keys)}, {column[1]}] when do(a)"""
    expected = [Fraction(cells[key][n % 2]) if key in cells else Fraction(-1, 2) for n, key in wanted.items()]
    mdp = build(program(table, lines), compiled=compiled).mdp
    assert mdp.rewards[mdp.actions == 0].tolist() == list(map(float, expected))


@pytest.mark.parametrize("seed", range(40))
def test_keys_and_columns_that_read_the_state(seed):
    compare(seed, compiled=seed == 7)


def test_time_an_argument_and_keys_as_a_type(tmp_path):
    (tmp_path / "data").mkdir()
    (tmp_path / "data/prices.csv").write_text("town,size,0,1\nSan José,1,5,1\nRome,1,2,3\nRome,2,4,9\n", "utf-8")
    (tmp_path / "other.csv").write_text("town,size,0,1\nOslo,2,10,20\n")
    (tmp_path / "data/base.mdp").write_text(
        """param file = "prices.csv"
        table price from file by town, size else 0
        type town = keys(price)
        horizon 2
        var sold: bool = false
        action sell(at: town, size: 1..2) { reward price[at, size, time] }"""
    )
    for given, value in (("", 5 + 9), (' with file = "other.csv"', 10 + 20)):
        (tmp_path / "t.mdp").write_text(f'import "data/base.mdp"{given}')
        assert mdplang.load(tmp_path / "t.mdp").solve().value == approx(value)


def test_a_longer_table_makes_no_more_code():
    def size(count):
        table = "k,v\n" + "".join(f"{7 * key},{key}.5\n" for key in range(count))
        return sum(1 for _ in walk(program(table, "\nvar n: 0..9 = 0\nreward t[7 * n]").rules))

    assert size(5_000) == size(20_000)

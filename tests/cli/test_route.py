from pathlib import Path

import pytest
from pytest import approx

from tests.cli.running import mdplang
from tests.cli.workspace import save, scratch  # noqa: F401

YARD = "grid 12 x 6\nwall at (9, 0..5)\nslip 0.5 in place\nstart where true\nreward -1\n"


def scenarios(*trips):
    return "version 1\n" + "".join(f"0\tthe yard.map\t12\t6\t{trip}\t1.5\n".replace(",", "\t") for trip in trips)


def test_queries_are_taken_evenly_and_scored():
    queries = save("yard.scen", scenarios(*(f"0,0,{x},5" for x in range(9))))
    run = mdplang("route", save("yard.mdp", YARD), "--queries", queries, "--limit", 3, "--score", "--json")
    assert run.code == 0 and run.json["prepare_seconds"] > 0
    assert [query["goal"] for query in run.json["queries"]] == [{"x": x, "y": 5} for x in (0, 4, 8)]
    assert [query["optimal"] for query in run.json["queries"]] == approx([10, 18, 26])
    assert [query["cost"] for query in run.json["queries"]] == approx([10, 18, 26], rel=0.05)
    assert "Speed-up against loss" in Path("build/yard/routes.html").read_text("utf-8")


def test_an_unreachable_goal_is_reported_and_stops_nothing():
    queries = save("yard.scen", scenarios("0,0,11,0", "9,0,0,0", "0,0,9,0", "0,0,1,0", "3,3,3,3"))
    run = mdplang("route", save("yard.mdp", YARD), "--queries", queries, "--score", "--json")
    assert (run.code, [query["reachable"] for query in run.json["queries"]]) == (1, [False] * 3 + [True] * 2)
    assert run.json["queries"][-1]["cost"] == 0


def test_one_route_on_a_saved_hierarchy():
    spec = save("yard.mdp", YARD)
    assert mdplang("route", spec, "--save", "yard.npz").code == 0
    run = mdplang("route", spec, "--hierarchy", "yard.npz", "--from", "x=1,y=2", "--to", "x=2,y=2", "--score")
    assert run.code == 0 and "x=1,y=2  x=2,y=2" in run.out


def test_a_scen_file_as_people_save_it():
    text = "\ufeff" + scenarios("0,0,1,0").replace("\t", "  ").replace("\n", " \r\n\r\n").rstrip()
    run = mdplang("route", save("yard.mdp", YARD), "--queries", save("yard.scen", text), "--json")
    assert [query["goal"] for query in run.json["queries"]] == [{"x": 1, "y": 0}]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no queries"),
        ("version 1\n1 2 3", "yard.scen:2"),
        (scenarios("0,0,12,0"), "off the"),
        ("0 m 5 5 0 0 1 1 1", "5 x 5"),
    ],
)
def test_a_faulty_scen_file_is_placed(text, cause):
    run = mdplang("route", save("yard.mdp", YARD), "--queries", save("yard.scen", text))
    assert run.code == 2 and cause in run.err


LAVA = "grid 9 x 3\nstart where true\nregion lava at (4, 0..1)\nreward -1\n"
ACROSS = ("--from", "x=0,y=0", "--to", "x=8,y=0", "--score", "--json")


@pytest.mark.parametrize(
    "line",
    [
        "G !lava",
        "!F lava",
        "F lava with probability <= 0",
        "G !lava and G y < 3",
        "G !(x == 3 and y < 2 and do(right))",
    ],
)
def test_a_route_keeps_out_of_what_is_forbidden(line):
    spec = save("lava.mdp", f"{LAVA}require safe: {line}")
    (query,) = mdplang("route", spec, *ACROSS, "--save", "lava.npz").json["queries"]
    assert (query["cost"], query["optimal"]) == approx((12, 12))
    assert mdplang("route", spec, *ACROSS, "--hierarchy", "lava.npz").json["queries"][0]["cost"] == approx(12)
    assert "another model" in mdplang("route", save(spec, LAVA), *ACROSS, "--hierarchy", "lava.npz").err


@pytest.mark.parametrize(
    ("lines", "start", "goal"),
    [("", "x=0,y=0", "x=4,y=0"), ("", "x=4,y=1", "x=4,y=2"), ("slip 0.1", "x=0,y=0", "x=8,y=0")],
    ids=["goal", "start", "a slip on the way"],
)
def test_no_route_is_given_where_the_requirement_could_be_broken(lines, start, goal):
    spec = save("lava.mdp", f"{LAVA}{lines}\nrequire safe: G !lava")
    run = mdplang("route", spec, "--from", start, "--to", goal)
    assert (run.code, "`safe`" in run.err) == (1, True)


@pytest.mark.parametrize(
    "line", ["G !lava with probability >= 0.9", "F x == 2", "G[0,5] !lava", "G !lava or G y == 0", "total(fuel) <= 9"]
)
def test_any_other_requirement_is_refused_and_the_way_out_works(line):
    spec = save("lava.mdp", f"{LAVA}cost fuel: 1\nrequire odd: {line}")
    run = mdplang("route", spec, *ACROSS)
    assert (run.code, run.json["errors"][0]["line"]) == (2, 6)
    subject = line.split(" with")[0].split(" <=")[0]
    assert mdplang("route", save(spec, f"{LAVA}cost fuel: 1\nmeasure odd: {subject}"), *ACROSS).code == 0


def test_the_specs_goal_is_an_ordinary_place_and_the_default_end():
    spec = save("hall.mdp", "grid 9 x 1\nslip 0.5 in place\nstart at (0, 0)\ngoal at (4..5, 0) reward 10\nreward -1")
    assert mdplang("route", spec, *ACROSS).json["queries"][0]["cost"] == approx(16)
    assert mdplang("route", spec, "--score", "--json").json["queries"][0]["cost"] == approx(8)
    assert "x=4,y=0 or 1 more" in mdplang("route", spec, "--from", "x=8").out

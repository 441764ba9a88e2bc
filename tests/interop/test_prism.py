"""Converted PRISM models against Storm and against figures worked by hand."""

import math
from pathlib import Path

import pytest
import stormpy

import mdplang
from mdplang.dynamics import build
from mdplang.interop.prism import convert
from mdplang.language import format_source
from tests.cli.running import mdplang as command
from tests.cli.workspace import save, scratch  # noqa: F401
from tests.interop.random_prism import random_model

RETRY = """mdp
const int TRIES = 2;
module sender
  tries : [0..TRIES];
  sent : bool;
  [fast] !sent & tries<TRIES -> 0.5:(sent'=true) + 0.5:(tries'=tries+1);
  [slow] !sent & tries<TRIES -> 0.9:(sent'=true) + 0.1:(tries'=tries+1);
endmodule
rewards "time" [fast] true : 1; [slow] true : 3; endrewards
rewards "always" true : 0.5; endrewards
"""
WALK = """dtmc
const int k = 1;
module walk x : [0..4]; [] x>0 & x<4 -> 0.5:(x'=x-1) + 0.5:(x'=x+1); endmodule
init x>=1 & x<=k+1 endinit
rewards true : 1; endrewards
"""
COIN = """dtmc
const int k;
module m x : [0..1]; [] x=0 -> 0.5:(x'=1) + 0.5:true; endmodule
rewards true : 1; endrewards
"""


def converted(text, asked=None, **constants):
    return convert(save("model.prism", text), None, asked, constants)


def answer(text, asked, **constants):
    conversion = converted(text, asked, **constants)
    solution = mdplang.loads(conversion.text).solve(explain=False)
    if solution.status == "unbounded":
        return math.inf
    assert solution.status == "optimal"
    return {**solution.requirements, **solution.measures}[conversion.name][conversion.kind]


def by_storm(text, asked):
    program = stormpy.parse_prism_program(str(save("storm.prism", text)))
    properties = stormpy.parse_properties(asked, program)
    model = stormpy.build_model(program, properties)
    return stormpy.model_checking(model, properties[0], only_initial_states=True).get_value(model.initial_states[0])


@pytest.mark.parametrize("seed", range(14))
def test_random_models_agree_with_storm(seed):
    text, properties = random_model(seed)
    for asked in properties:
        assert answer(text, asked) == pytest.approx(by_storm(text, asked), rel=1e-5, abs=1e-9), asked


@pytest.mark.parametrize("seed", range(4))
def test_machine_code_builds_the_same_model(seed):
    program = mdplang.loads(converted(random_model(seed)[0]).text).program
    native, interpreted = (build(program, compiled=each).mdp for each in (True, False))
    assert (native.transitions != interpreted.transitions).nnz == 0
    assert (native.costs["r"] == interpreted.costs["r"]).all()


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ("Pmin=? [ F sent ]", 0.75),
        ("P>=0.9 [ F sent ]", 0.75),
        ("P<0.9 [ F sent ]", 0.99),
        ("Pmax=? [ F=1 !sent ]", 0.5),
        ("Pmax=? [ F>=2 sent ]", 0.99),
        ("Pmax=? [ F<0 true ]", 0),
        ("Pmin=? [ sent R tries<2 ]", 0.75),
        ("Pmax=? [ !sent W<=1 false ]", 0.5),
        ('Pmax=? [ (G F "deadlock") & (X !"init") & (F G !sent) ]', 0.25),
        ('Pmax=? [ F{"time"}<=2 sent ]', 0.75),
        ('Pmax=? [ F^{rew{"time"}>=4,rew{"always"}<1.5} sent ]', 0.45),
        ("Rmin=? [ F sent ]", math.inf),
        ("Rmax=? [ F sent ]", math.inf),
        ('Rmax=? [ F "deadlock" ]', 3.3),
        ('Tmin=? [ F "deadlock" ]', 1.1),
        ("Rmin=? [ C ]", 1.5),
        ("Rmax=? [ C ]", 3.3),
        ("R{2}min=? [ C ]", math.inf),
        ("R{2}max=? [ C ]", math.inf),
        ("Rmax=? [ C<=0 ]", 0),
        ('R{"always"}max=? [ C<=5 ]', 2.5),
        ("Smax=? [ sent ]", 0.99),
        ("multi(Rmin=? [ C ], P>=0.9 [ F sent ])", 2.25),
        ("multi(P>=0.9 [ F sent ], Rmin=? [ F sent | tries=2 ])", 2.25),
        ("multi(Pmax=? [ F sent ], R<=2 [ C<=2 ])", 0.85),
        ("multi(Smin=? [ sent ], P>=0.7 [ F<=1 sent ])", 0.85),
    ],
)
def test_every_scheduler_counts(asked, expected):
    assert answer(RETRY, asked) == pytest.approx(expected, rel=1e-6)


def test_a_free_loop_makes_the_greatest_reward_infinite_and_not_the_least():
    text = (
        "mdp module m x : [0..1]; [wait] true -> true; [go] x=0 -> (x'=1); endmodule rewards [go] true : 2; endrewards"
    )
    assert (answer(text, "Rmax=? [ F x=1 ]"), answer(text, "Rmin=? [ F x=1 ]")) == (math.inf, pytest.approx(2))


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ('filter(max, R=? [ F x=0 | x=4 ], "init")', 4),
        ('filter(min, R=? [ F x=0 | x=4 ], "init")', 3),
        ('filter(avg, P=? [ F x=4 ], "init")', 0.375),
        ('filter(max, P=? [ F<=2 x=4 ], "init")', 0.25),
        ('filter(max, R=? [ C<=3 ], "init")', 3),
        ('filter(state, P=? [ F x=4 ], "init" & x=2)', 0.5),
        ('P=? [ F x=4 {"init"}{min} ]', 0.25),
        ("P>0.3 [ F x=4 ]", 0.25),
        ('filter(exists, P>0.3 [ F x=4 ], "init")', 0.5),
    ],
)
def test_several_initial_states(asked, expected):
    assert answer(WALK, asked) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(("operator", "expected"), [("min", 0), ("avg", 0.5)])
def test_few_initial_states_among_many_combinations(operator, expected):
    names = "abcdefgh"
    variables = " ".join(f"{name} : [0..9];" for name in names)
    starts = " | ".join(" & ".join(f"{name}={value}" for name in names) for value in (0, 7))
    text = f"dtmc module m {variables} [] true -> true; endmodule init {starts} endinit"
    assert answer(text, f'filter({operator}, P=? [ F h=7 ], "init")') == pytest.approx(expected)


def test_constants_are_params_unless_the_spec_depends_on_them():
    text = converted(COIN, "P=? [ F<k x=1 ]", k=2).text
    assert mdplang.loads(text, k=4).solve().measures["property"].probability == pytest.approx(0.875)
    for asked in ("P=? [ F<k x=1 ]", "R=? [ C<=k ]"):
        with pytest.raises(mdplang.SpecError):
            mdplang.loads(converted(COIN, asked, k=0).text, k=4)
    with pytest.raises(mdplang.SpecError):
        mdplang.loads(converted(WALK, "P=? [ F x=4 ]", k=0).text, k=1)


def test_the_spec_keeps_comments_and_is_formatted():
    text = converted(RETRY.replace("sent : bool;", 'sent : bool; // got "through"\u2028 now'), "Pmax=? [ F sent ]").text
    assert '# got "through"  now' in text
    assert format_source(text) == text


def test_rounded_probabilities_are_scaled_and_that_is_said():
    text = "dtmc module m x : [0..3]; [] x=0 -> 0.33333:(x'=1) + 0.33333:(x'=2) + 0.33333:(x'=3); endmodule"
    assert answer(text, "P=? [ F x=1 ]") == pytest.approx(1 / 3)
    assert "scaled" in converted(text).assumptions[0]


@pytest.mark.parametrize(
    ("text", "asked", "said", "line"),
    [
        ("// a queue\nctmc module m endmodule", None, "a `ctmc` model cannot be converted", 2),
        ("pta module m x : clock; endmodule", None, "a `pta` model", 1),
        (RETRY + "system sender endsystem", None, "`system ... endsystem`", 11),
        (RETRY.replace("sent : bool;", "sent : bool"), None, "expected `;`", 5),
        (RETRY.replace("(sent'=true) + 0.5", "sent'=true + 0.5"), None, "write an update like", 6),
        (RETRY.replace("tries<TRIES -> 0.9", "trys<TRIES -> 0.9"), None, "did you mean `tries`", 7),
        (RETRY.replace("tries+1);\nend", "tries/2);\nend"), None, "must be a whole number", 7),
        (RETRY.replace("0.5:(sent", "[0.4,0.6]:(sent"), None, "an interval of probabilities", 6),
        (RETRY + "module other [] true -> (sent'=true); endmodule", None, "cannot change `sent`", 11),
        (RETRY + "module copy = sender [sent=got] endmodule", None, "must rename the variable `tries`", 11),
        (RETRY + "formula f = g; formula g = f;", None, "is defined by itself", 11),
        (COIN, "P=? [ F<=k x=1 ]", "--set k=", 2),
        (RETRY, "P=? [ F sent ]", "depends on the scheduler", 1),
        (RETRY, "Rmin=? [ I=3 ]", "instantaneous", 1),
        (RETRY, "Pmax=? [ F P>0.5 [ X sent ] ]", "a query inside another formula", 1),
        (RETRY, "multi(Pmax=? [ F sent ], Rmin=? [ C ])", "Pareto", 1),
        (RETRY, "filter(max, Pmax=? [ F sent ], tries=1)", "other states than the initial ones", 1),
        (WALK, "P=? [ F x=4 ]", "several initial states", 1),
        (WALK.replace("dtmc", "mdp"), 'filter(min, Pmax=? [ F x=4 ], "init")', "of a max over schedulers", 1),
    ],
)
def test_what_is_refused_is_named_where_it_stands(text, asked, said, line):
    with pytest.raises(mdplang.SpecError) as refusal:
        converted(text, asked)
    assert said in str(refusal.value)
    assert refusal.value.diagnostics[0].span.line == line


def test_the_command_picks_a_property_and_its_threshold_is_tested():
    save("coin.pm", "\ufeff" + COIN.replace("\n", "\r\n"))
    save("coin.props", 'const int T;\n"soon": P>=0.7 [ F<=k x=1 ]\n"late": R=? [ I=T ]\n"never": R>=5 [ F false ];\n')
    first = command("convert", "coin.pm", "coin.props", "--set", "k=2", "-o", "soon.mdp")
    assert "the first of 3" in first.out
    assert command("compile", "soon.mdp", "--json").json["measures"]["soon"]["probability"] == pytest.approx(0.75)
    assert (command("test", "soon.mdp").code, command("test", "soon.mdp", "--set", "k=1").code) == (0, 1)
    assert command("convert", "coin.pm", "coin.props", "--property", "never", "-o", "never.mdp").code == 0
    assert command("test", "never.mdp").code == 0
    result = command("compile", "never.mdp", "--json").json
    assert (result["status"], result["measures"]["never"]["total"]) == ("unbounded", None)
    assert "The total is infinite" in Path("build/never/report.html").read_text("utf-8")
    assert "did you mean `soon`" in command("convert", "coin.pm", "coin.props", "--property", "son").err


LOOP = """
var at: {start, home, pit} = start
action wait when at == start { }
action go when at == start { at = draw(home: 0.5, pit: else); reward 1 }
terminal when at != start
"""


@pytest.mark.parametrize(
    ("lines", "status"),
    [
        ("criterion reachability_reward", "unbounded"),
        ("criterion reachability_reward\nrequire F(at == home) with probability >= 0.4", "unbounded"),
        ("criterion reachability_reward\nrequire F(at != start)", "optimal"),
        ("criterion reachability_cost", "optimal"),
        ("criterion reachability_cost\nrequire F(at == pit) with probability <= 0.1", "unbounded"),
        ("criterion reachability_cost\nrequire F(at == pit) with probability >= 0.6", "infeasible"),
    ],
)
def test_requirements_decide_whether_an_endless_run_counts(lines, status):
    assert mdplang.loads(LOOP + lines).solve().status == status


def test_a_saved_model_keeps_its_criterion():
    mdplang.loads(LOOP + "criterion reachability_reward").save("model.npz")
    assert mdplang.load_model("model.npz").solve().status == "unbounded"

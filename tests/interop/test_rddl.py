"""Converted problems, run in pyRDDLGym's own simulator."""

from pathlib import Path

import numpy as np
import pytest

import mdplang
from mdplang.interop.rddl import convert
from tests.cli.running import mdplang as command

pyRDDLGym = pytest.importorskip("pyRDDLGym")
ARCHIVE = Path(pytest.importorskip("rddlrepository").__file__).parent / "archive" / "competitions"
OF_2011 = ["SysAdmin", "Navigation", "GameOfLife", "CrossingTraffic", "Elevators", "SkillTeaching"]
EPISODES = 120

DOMAIN = """domain weather {
  types { sky : { @sun, @rain }; };
  pvariables {
    now : { state-fluent, sky, default = @sun };
    wet : { interm-fluent, bool };
    umbrella : { action-fluent, bool, default = false };
  };
  cpfs {
    wet = (now == @rain) ^ ~umbrella;
    now' = Discrete(sky, @sun : 0.75, @rain : 0.25);
  };
  reward = -5 * wet - umbrella;
}
"""
INSTANCE = "instance week { domain = weather; max-nondef-actions = 1; horizon = 5; discount = 1.0; }"


def files_of(folder):
    return str(ARCHIVE / folder / "domain.rddl"), str(ARCHIVE / folder / "instance1.rddl")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("folder", [*(f"IPPC2011/{name}/MDP" for name in OF_2011), "IPPC2014/TriangleTireworld/MDP"])
def test_our_policy_earns_our_value_in_their_simulator(folder):
    conversion, env = convert(*files_of(folder)), pyRDDLGym.make(*files_of(folder))
    solution, totals = mdplang.loads(conversion.text).solve(), np.zeros(EPISODES)
    for seed in range(EPISODES):
        episode, (observation, _), over = solution.policy.episode(seed), env.reset(seed=seed), False
        while not over:
            action = conversion.action(episode.act(conversion.state(observation)))
            observation, reward, terminated, truncated, _ = env.step(action)
            totals[seed] += reward
            over = terminated or truncated
    # So few runs may miss a rare disaster, and then understate the spread.
    low, high = solution.model.simulate(solution.policy, 100 * EPISODES).value.interval
    error = max(totals.std() / EPISODES**0.5, 10 * (high - low) / 4)
    assert abs(totals.mean() - solution.value) <= 4 * error + 1e-6


def converted(folder, domain, *options):
    (folder / "domain.rddl").write_text(domain)
    (folder / "instance.rddl").write_text(INSTANCE)
    return command("convert", folder / "domain.rddl", folder / "instance.rddl", "-o", folder / "weather.mdp", *options)


def test_the_average_criterion_replaces_the_horizon(tmp_path):
    assert converted(tmp_path, DOMAIN, "--criterion", "average").code == 0
    assert mdplang.load(tmp_path / "weather.mdp").solve().value == pytest.approx(-0.25)  # an umbrella when it rains


def test_a_converted_spec_can_be_imported_and_constrained(tmp_path):
    assert converted(tmp_path, DOMAIN).code == 0
    (tmp_path / "mine.mdp").write_text('import "weather.mdp"\nrequire G !do(umbrella)')
    assert mdplang.load(tmp_path / "weather.mdp").solve().value == pytest.approx(-4 * 0.25)
    assert mdplang.load(tmp_path / "mine.mdp").solve().value == pytest.approx(-4 * 0.25 * 5)


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (("state-fluent, sky, default = @sun", "state-fluent, real, default = 0"), "real state-fluent `now`"),
        (("- umbrella;", "- Normal(0, 1);"), "`Normal`"),
        (("~umbrella;", "~umbrella"), "domain.rddl:10"),
    ],
)
def test_anything_else_is_refused_by_name(tmp_path, edit, named):
    run = converted(tmp_path, DOMAIN.replace(*edit))
    assert (run.code, named in run.err) == (2, True), run.err


COUNTER = """domain counter {{
  types {{ side : {{ @a, @b, @c }}; }};
  pvariables {{
    P : {{ non-fluent, real, default = 0.333333 }};
    NONE : {{ non-fluent, real, default = 0 }};
    on : {{ state-fluent, bool, default = false }};
    face : {{ state-fluent, side, default = @a }};
    share : {{ interm-fluent, real }};
    large : {{ interm-fluent, bool }};
    push : {{ action-fluent, bool, default = false }};
  }};
  cpfs {{ share = {share}; large = share > 2; on' = {on}; face' = {face}; }};
  reward = {reward};
  {more}
}}
"""


def counter(folder, share="1.0", on="~on", face="face", reward="5", more=""):
    (folder / "domain.rddl").write_text(COUNTER.format(share=share, on=on, face=face, reward=reward, more=more))
    non_fluents = "non-fluents none { domain = counter; }\n"
    (folder / "instance.rddl").write_text(non_fluents + INSTANCE.replace("weather;", "counter; non-fluents = none;"))
    files = str(folder / "domain.rddl"), str(folder / "instance.rddl")
    return convert(*files), pyRDDLGym.make(*files)


def earned(conversion, env, policy):
    episode, (observation, _), total = policy.episode(), env.reset(seed=0), 0
    while not env.done:
        observation, reward, *_ = env.step(conversion.action(episode.act(conversion.state(observation))))
        total += reward
        assert episode.on_plan
    return total


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("parts", "value"),
    [
        ({"more": "state-invariants { on; };", "on": "on"}, 5),
        ({"more": "state-invariants { on; };"}, 10),
        ({"more": "state-invariants { on; };", "on": "push", "reward": "5 - push"}, 21),
        ({"more": "state-invariants { ~on; };"}, 5),
        ({"more": "state-invariants { on; }; termination { ~on; };"}, 0),
        ({"share": "3 / on"}, 25),
        ({"share": "3 / NONE + push"}, 25),
        ({"share": "(3 + push) / on", "reward": "if (on) then share else 0"}, 8),
        ({"share": "3 / on", "reward": "large ^ on"}, 2),
        ({"share": "ln[on + push]", "reward": "if (on | push) then share > 0 else 0"}, 2),
        ({"reward": "(3 / on > 2) ^ on"}, 2),
        ({"reward": "(3 / on < 2) | ~on"}, 3),
        ({"reward": "on * (3 / on) + (4 / on) * on"}, 14),
        ({"reward": "if (on) then abs[Bernoulli(1 / on)] else 0"}, 2),
        ({"reward": "div[7, 2 * on] + mod[7, 2 * on]"}, 8),
    ],
    ids=str,
)
def test_invariants_and_undefined_values_are_as_in_their_simulator(tmp_path, parts, value):
    conversion, env = counter(tmp_path, **parts)
    model = mdplang.loads(conversion.text)
    solution = model.solve()
    assert solution.value == pytest.approx(value) == earned(conversion, env, solution.policy)
    model.save(tmp_path / "model.npz")  # which evaluates every label in every state


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "face",
    [
        "Discrete(side, @a : 0.333333, @b : 0.333333, @c : 0.333333)",
        "Discrete(side, @a : P, @b : P, @c : P)",
        "Discrete_{?s : side}(P + 0.000002 * on)",
        "if (on | push) then Discrete_{?s : side}(P / (on | push)) else Discrete_{?s : side}(1 / 3)",
    ],
)
def test_discrete_weights_may_miss_1_by_as_much_as_their_simulator_allows(tmp_path, face):
    conversion, env = counter(tmp_path, face=face, reward="face == @b")
    solution = mdplang.loads(conversion.text).solve()
    assert solution.value == pytest.approx(4 / 3)
    assert earned(conversion, env, solution.policy) <= 4


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"face": "Discrete_{?s : side}(P - 0.00001 * on)"}, "0.99996"),
        ({"share": "(3 + push) / on", "reward": "share"}, "division by zero"),
        ({"share": "3 / on", "reward": "large"}, "division by zero"),
    ],
)
def test_a_value_that_is_needed_must_exist(tmp_path, parts, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.loads(counter(tmp_path, **parts)[0].text).solve()

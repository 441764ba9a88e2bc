"""Files written in each format version must go on opening. A new version adds a folder and changes none."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import mdplang

HERE = Path(__file__).parent
V1, V2, V3, V4 = (HERE / f"v{version}" for version in range(1, 5))
READERS = {"policy": mdplang.load_policy, "model": mdplang.load_model, "hierarchy": mdplang.load_hierarchy}


def version_of(path):
    with np.load(path) as arrays:
        return json.loads(str(arrays["header"]))["format_version"]


def test_version_4_holds_a_policy_that_reads_a_cost_counter():
    model, policy = mdplang.load(V4 / "sample.mdp"), mdplang.load_policy(V4 / "policy.npz")
    assert version_of(V4 / "policy.npz") == 4
    assert model.evaluate(policy).requirements["soon"].probability == approx(model.best("soon").estimate)
    assert [policy.episode().act({"n": 11, "spent": spent}) for spent in (10, 24)] == ["walk", "run"]


@pytest.mark.parametrize("kind", ["orbits", "blocks"])
def test_version_4_holds_a_policy_over_classes_of_states(kind):
    model, policy = mdplang.load(V4 / "pumps.mdp"), mdplang.load_policy(V4 / f"{kind}.npz")
    assert version_of(V4 / f"{kind}.npz") == 4
    assert model.evaluate(policy).value == approx(model.solve().value)
    assert policy.episode().act({"grit": [0, 0, 2, 0]}) == "flush(3)"


def test_version_3_holds_the_average_criterion_and_plans_with_draws_and_modes():
    model, policy = mdplang.load(V3 / "sample.mdp"), mdplang.load_policy(V3 / "policy.npz")
    assert (version_of(V3 / "policy.npz"), version_of(V3 / "model.npz")) == (3, 3)
    assert mdplang.load_model(V3 / "model.npz").solve().value == approx(1)
    score = model.evaluate(policy)
    assert (score.value, score.meets_requirements) == (approx(0.25), True)
    episode, places = policy.episode(seed=0), [1]
    actions = []
    for _ in range(2000):
        actions.append(episode.act({"x": places[-1], "y": 0}))
        places.append(min(2, max(0, places[-1] + {"left": -1, "right": 1, "stay": 0}[actions[-1]])))
    assert actions.count("stay") == approx(500, abs=100)
    assert min(places.count(0), places.count(2)) > 100
    patrol = mdplang.load_policy(V3 / "patrol.npz")
    assert [each["x"] for each in model.trace(patrol, steps=8).states] == [1, 0, 1, 2] * 2 + [1]


def test_version_2_holds_cells_arrays_a_clock_and_hidden_variables():
    model, policy = mdplang.load(V2 / "sample.mdp"), mdplang.load_policy(V2 / "policy.npz")
    today, stored = model.solve(), mdplang.load_model(V2 / "model.npz")
    assert (version_of(V2 / "policy.npz"), version_of(V2 / "model.npz")) == (2, 2)
    assert model.evaluate(policy).value == approx(today.value) == stored.solve().value
    assert sorted(map(repr, stored.states)) == sorted(map(repr, model.states))
    episode, state = policy.episode(), {"place": {"red": (0, 0), "blue": (2, 0)}, "charged": False}
    assert [episode.act(state) for _ in range(2)] == ["charge"] * 2
    action = episode.act(state | {"charged": True})
    assert (action.name, action.arguments["way"]["red"], episode.on_plan) == ("go", "right", True)


@pytest.mark.parametrize(
    ("lines", "version"),
    [("action a(on[1..2]: bool) { n = 1 }", 1), ("action a { reward time }", 2), ("action a takes 2 { n = 1 }", 2)],
)
def test_a_file_has_the_least_version_that_holds_it(lines, version, tmp_path):
    model = mdplang.loads(f"horizon 2\nvar n: int = 0\nreward n\n{lines}")
    model.save(tmp_path / "model.npz"), model.solve().policy.save(tmp_path / "policy.npz")
    assert [version_of(path) for path in tmp_path.iterdir()] == [version] * 2


def test_version_1_still_means_the_same():
    folder = V1
    result, model = json.loads((folder / "result.json").read_text("utf-8")), mdplang.load(HERE / "sample.mdp")
    today = model.solve()
    assert result.keys() <= today.to_json().keys()
    assert today.value == approx(result["value"], abs=1e-5)
    score = model.evaluate(mdplang.load_policy(folder / "policy.npz"))
    assert (score.value, score.meets_requirements) == (approx(result["value"]), True)
    stored = mdplang.load_model(folder / "model.npz")
    assert stored.solve().value == approx(result["unconstrained"]["value"], abs=1e-5)
    assert stored.labels["lava"].sum() == model.labels["lava"].sum()
    route = mdplang.load_hierarchy(folder / "hierarchy.npz").route({"x": 0, "y": 0}, {"x": 7, "y": 5})
    assert route.cost() == approx(12 / 0.8)


@pytest.mark.parametrize("kind", READERS)
def test_a_damaged_foreign_or_newer_file_is_explained(kind, tmp_path):
    path, sample = tmp_path / "file.npz", V1 / f"{kind}.npz"

    def message():
        with pytest.raises(mdplang.SpecError) as error:
            READERS[kind](path)
        return str(error.value)

    assert "cannot read" in message()
    path.write_bytes(sample.read_bytes()[:-200])
    assert "damaged" in message()
    np.savez(path, header=np.array([{"pickled": True}]))
    assert "not an mdplang" in message()
    shutil.copy(V1 / ("model.npz" if kind == "policy" else "policy.npz"), path)
    assert f"not a {kind} file" in message()
    with np.load(sample) as arrays:
        header = json.loads(str(arrays["header"])) | {"format_version": 99}
        np.savez(path, **{**arrays, "header": np.array(json.dumps(header))})
    assert "upgrade mdplang" in message()

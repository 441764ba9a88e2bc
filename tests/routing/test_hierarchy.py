"""Routes on many kinds of model, against value iteration and plain linear algebra."""

from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

import mdplang
from mdplang.routing import Unreachable, load_hierarchy, prepare
from mdplang.routing.levels import Scale, Sizes
from tests.routing import examples
from tests.routing.examples import chain_cost, grid, least_costs, patches, rooms

SMALL = (Scale(Sizes(30, 240, 120), Sizes(8, 60, 40), top=20),)  # so that a small model has several levels
MODELS = {
    "rooms": lambda: grid(rooms(47)),
    "congested": lambda: grid(rooms(47), slip=0.1 + 0.4 * patches(47, 5), cost=1 + 3 * patches(47, 7, seed=1)),
    "one-way streets": lambda: examples.one_way_streets(49),
    "turning robot": lambda: examples.turning_robot(rooms(23)),
    "road network": lambda: examples.road_network(1500),
}


@pytest.mark.parametrize("name", MODELS)
def test_routes_arrive_for_certain_at_nearly_the_least_cost(name):
    mdp, states = MODELS[name]()
    hierarchy, random = prepare(mdp, states, SMALL), np.random.default_rng(1)
    assert len(hierarchy.sizes) >= 3
    component = np.flatnonzero(
        hierarchy.component_of == np.bincount(hierarchy.component_of[hierarchy.component_of >= 0]).argmax()
    )
    losses = []
    for start, goal in random.choice(component, (8, 2), replace=False).tolist():
        route = hierarchy.route(start, goal)
        cost, arrival = chain_cost(route.chain())
        least = least_costs(mdp.restrict(np.isin(mdp.owners, component)), [goal])[start]
        assert (route.method, arrival, route.cost(), route.solve_flat()[0]) == (
            "hierarchy", approx(1), approx(cost), approx(least),
        )  # fmt: skip
        losses.append(cost / least - 1)
    assert min(losses) > -1e-9 and np.mean(losses) < 0.05 and max(losses) < 0.2


@pytest.mark.parametrize("unit", [1e-13, 1e-9, 1e9])
def test_the_unit_of_cost_does_not_matter(unit):
    mdp, states = grid(rooms(95), slip=0.5, cost=1 + 3 * patches(95, 7, seed=1))
    route = prepare(replace(mdp, rewards=mdp.rewards * unit), states, SMALL).route(0, len(states) - 1)
    least = least_costs(mdp, [len(states) - 1])[0]
    assert (route.cost() / unit, route.solve_flat()[0] / unit) == approx((chain_cost(route.chain())[0] / unit, least))
    assert route.cost() / unit < 1.1 * least


def test_a_tiny_risk_is_a_risk():
    text = "var n: 0..2 = 0\naction go { n = 1; if chance(1e-13) { n = 2 } }\nterminal when n > 0\nreward -1"
    with pytest.raises(Unreachable, match="with probability 1"):
        mdplang.loads(text).hierarchy().route("n=0", "n=1")


def test_a_model_with_no_sense_of_nearness_still_gets_good_routes():
    mdp, states = examples.tangle(3000)
    assert prepare(mdp, states, SMALL).route(0, 1).cost() < 1.2 * least_costs(mdp, [1])[0]


def test_a_route_runs_step_by_step_and_is_scored_by_the_model(tmp_path):
    model = mdplang.loads("grid 30 x 20\nslip 0.25 in place\nstart where true\nreward -1")
    model.hierarchy().save(tmp_path / "saved.npz")
    route = load_hierarchy(tmp_path / "saved.npz").route({"x": 0, "y": 0}, "x=29,y=19")
    episode, env = route.episode(), model.to_gymnasium()
    state, _ = env.reset(seed=0, options={"state": {"x": 0, "y": 0}})
    for _ in range(500):
        if route.arrived(state):
            break
        state, *_ = env.step(episode.act(state))
    assert state == {"x": 29, "y": 19}
    steps = [len(route.sample(seed)) - 1 for seed in range(300)]
    assert np.mean(steps) == approx(route.cost(), abs=4 * np.std(steps) / 300**0.5)
    assert model.evaluate(route).value == approx(-48 / 0.75, rel=0.05)
    with pytest.raises(mdplang.SpecError, match="another model"):
        mdplang.loads("grid 30 x 20\nstart where true\nreward -1").hierarchy(tmp_path / "saved.npz")


def test_a_goal_behind_a_wall_is_unreachable():
    hierarchy = mdplang.loads("grid 9 x 5\nwall at (4, 0..4)\nstart where true\nreward -1").hierarchy()
    with pytest.raises(Unreachable, match="no sequence of steps"):
        hierarchy.route({"x": 0, "y": 0}, {"x": 8, "y": 0})


@pytest.mark.parametrize(
    ("lines", "cause"), [("", "is free"), ("reward 1", "earns 1"), ("reward -1\nhorizon 9", "horizon")]
)
def test_a_model_whose_steps_do_not_all_cost_is_refused(lines, cause):
    with pytest.raises(mdplang.SpecError, match=cause):
        mdplang.loads(f"grid 5 x 5\nstart where true\n{lines}").hierarchy()

from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
from gymnasium import wrappers
from gymnasium.envs.toy_text import FrozenLakeEnv, TaxiEnv
from pytest import approx

import mdplang


@pytest.mark.parametrize(
    ("name", "discount", "value"),
    [("FrozenLake-v1", 0.99, 0.542026), ("Taxi-v4", 0.99, 6.327464), ("CliffWalking-v1", 1, -13)],
)
def test_published_values(name, discount, value):
    if name not in gymnasium.registry:
        pytest.skip(f"this Gymnasium has no {name}")
    env = gymnasium.make(name)
    model = mdplang.from_gymnasium(env, discount=discount)
    assert model.solve().value == approx(value, abs=1e-5)
    assert len(model.states) == env.observation_space.n


def test_a_state_may_end_some_runs_and_not_others():
    P = {0: {0: [(0.5, 1, 1, True), (0.25, 1, 0, False), (0.25, 1, 0, False)]}, 1: {0: [(1, 0, 10, True)]}}
    model = mdplang.from_gymnasium(SimpleNamespace(P=P, initial_state_distrib=[1, 0]), discount=1)
    assert model.solve().value == approx(0.5 * 1 + 0.5 * 10)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gymnasium.make("Blackjack-v1"), "BlackjackEnv has no table"),
        (SimpleNamespace(P={0: {0: [(1, 5, 0, False)]}}), "cannot read the table"),
        (SimpleNamespace(P={0: {0: [(1, 0)]}}), "cannot read the table"),
        (SimpleNamespace(P={0: {0: [(1, 0, 0, False)]}}), "where its runs start"),
    ],
)
def test_other_environments_are_refused(env, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.from_gymnasium(env, discount=0.9)


def lake(**options):
    return gymnasium.make("FrozenLake-v1", **options)


@pytest.mark.parametrize(
    ("env", "options", "value"),
    [
        (lake(), {}, 0.744190),
        (gymnasium.make("FrozenLake8x8-v1"), {}, 0.913220),
        (lake(), {"discount": 1}, 14 / 17),
        (lake(), {"horizon": None}, 14 / 17),
        (lake().unwrapped, {}, 14 / 17),
        (lake(is_slippery=False), {"horizon": 5}, 0),
        (wrappers.TimeLimit(lake(is_slippery=False, max_episode_steps=5), 6), {}, 0),
        (wrappers.RecordEpisodeStatistics(lake(is_slippery=False, max_episode_steps=6)), {}, 1),
    ],
)
def test_the_time_limit_is_the_horizon_unless_another_criterion_is_given(env, options, value):
    assert mdplang.from_gymnasium(env, **options).solve().value == approx(value, abs=1e-6)


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return np.float32(2 * reward)


def test_the_policy_earns_its_value_in_the_wrapped_environment():
    env = wrappers.ClipReward(Doubled(wrappers.TransformReward(lake(), lambda reward: 5 * reward - 0.01)), -1, 3)
    solution, totals = mdplang.from_gymnasium(env).solve(), np.zeros(600)
    for seed in range(len(totals)):
        episode, (state, _), over = solution.policy.episode(), env.reset(seed=seed), False
        while not over:
            state, reward, *ends, _ = env.step(int(episode.act(state)))
            totals[seed], over = totals[seed] + reward, any(ends)
    assert totals.mean() == approx(solution.value, abs=4 * totals.std() / len(totals) ** 0.5)
    certain = Doubled(wrappers.TransformReward(lake(is_slippery=False), lambda reward: 10 * reward - 1))
    assert mdplang.from_gymnasium(certain).solve().value == approx(2 * (10 - 6))


class Shortened(wrappers.TimeLimit):
    def step(self, action):
        return *self.env.step(action)[:3], True, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (wrappers.FlattenObservation(lake()), "FlattenObservation: it can change the observations"),
        (wrappers.TransformAction(lake(), lambda a: 3 - a, None), "TransformAction: it can change the actions"),
        (wrappers.NormalizeReward(lake()), "NormalizeReward"),
        (wrappers.StickyAction(lake(), 0.1), "StickyAction"),
        (wrappers.Autoreset(lake()), r"(?s)Autoreset.*from_gymnasium\(env.unwrapped, horizon=100\)"),
        (Shortened(lake(), 100), "Shortened"),
        (wrappers.TransformReward(lake(), lambda reward: 1 / reward), "cannot apply TransformReward"),
    ],
)
def test_other_wrappers_are_refused_by_name(env, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.from_gymnasium(env)


class HiddenFickleness(TaxiEnv):
    def reset(self, **options):
        begun = super().reset(**options)
        self.fickle_passenger, self.fickle_step = True, self.np_random.random() < 0.3
        return begun


class Windy(FrozenLakeEnv):
    """Only the odds differ from the table's."""

    def step(self, action):
        _, self.s, reward, terminated = self.P[self.s][action][self.np_random.choice(3, p=[0.2, 0.6, 0.2])]
        return self.s, reward, terminated, False, {}


class Elsewhere(FrozenLakeEnv):
    def reset(self, **options):
        self.s = super().reset(**options)[0] + 1
        return self.s, {}


class Impatient(FrozenLakeEnv):
    def step(self, action):
        return *super().step(action)[:3], self.s == 4, {}


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (TaxiEnv(fickle_passenger=True), "`fickle_passenger`.* changes the destination"),
        (wrappers.TimeLimit(HiddenFickleness(), 200), "action . gave state .* no such outcome"),
        (Windy(), "tries, but the table gives that a chance of"),
        (Elsewhere(), "`reset` gave state 1"),
        (Impatient(), "cuts its own runs short"),
    ],
)
def test_steps_that_leave_the_table_are_refused(env, message):
    with pytest.raises(mdplang.SpecError, match=message):
        mdplang.from_gymnasium(env)
    bare = SimpleNamespace(P=env.unwrapped.P, initial_state_distrib=env.unwrapped.initial_state_distrib)
    assert mdplang.from_gymnasium(bare, horizon=5).solve().status == "optimal"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("FrozenLake-v1", {"render_mode": "human"}),
        ("FrozenLake-v1", {"desc": ["SFS", "FHG"]}),
        ("CliffWalking-v1", {"is_slippery": True}),
        ("Taxi-v4", {"is_rainy": True}),
    ],
)
def test_steps_that_follow_the_table_are_accepted(name, options):
    env = gymnasium.make(name, **options)
    assert mdplang.from_gymnasium(env).horizon == env.spec.max_episode_steps


def test_the_callers_run_goes_on_undisturbed():
    env, twin = gymnasium.make("CliffWalking-v1", is_slippery=True), gymnasium.make("CliffWalking-v1", is_slippery=True)
    for each in (env, twin):
        each.reset(seed=3)
        each.step(0)
    mdplang.from_gymnasium(env)
    assert [env.step(0) for _ in range(50)] == [twin.step(0) for _ in range(50)]


def test_a_mask_or_a_start_keeps_the_ends_where_they_are():
    cliff = gymnasium.make("CliffWalking-v1")
    assert mdplang.from_gymnasium(cliff, 0.5, available=np.ones((48, 4))).solve().value == approx(-2 + 0.5**12)
    P = {0: {0: [(1, 1, 1, True)]}, 1: {0: [(1, 0, 10, True)]}, 2: {0: [(1, 1, 0, False)]}}
    env = SimpleNamespace(P=P, initial_state_distrib=[1, 0, 0])
    assert mdplang.from_gymnasium(env, start=2).solve().value == approx(10)


def test_a_reward_wrapper_may_read_the_new_state_and_a_far_departure_is_seen():
    class Bonus(gymnasium.RewardWrapper):
        def reward(self, reward):
            return reward + 100 * (self.unwrapped.s == 63)

    class LastAction(gymnasium.RewardWrapper):
        def reward(self, reward):
            return reward * (1 + (getattr(self.unwrapped, "lastaction", None) == 2))

    assert mdplang.from_gymnasium(Bonus(gymnasium.make("FrozenLake8x8-v1"))).solve().value == approx(101 * 0.913220)
    with pytest.raises(mdplang.SpecError, match="does not follow its table"):
        mdplang.from_gymnasium(LastAction(gymnasium.make("FrozenLake8x8-v1")))

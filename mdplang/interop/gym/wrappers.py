"""What the wrappers around an environment do to its model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mdplang.diagnostics import fault

# Gymnasium's own that pass every step on as it is
_TRANSPARENT = frozenset({
    "Wrapper", "OrderEnforcing", "PassiveEnvChecker", "RecordEpisodeStatistics", "RecordVideo", "RenderCollection",
    "HumanRendering",
})  # fmt: skip


@dataclass(frozen=True)
class Wrapped:
    inner: Any
    time_limit: int | None
    reward_wrappers: tuple[Any, ...]  # from the inside out

    def reward(self, paid: Any) -> float:
        for wrapper in self.reward_wrappers:
            paid = wrapper.reward(paid)
        return float(paid)


def unwrap(env: Any) -> Wrapped:
    """A wrapper is known by the classes that give it `step` and `reset`, so a subclass that changes them is not."""
    inner, limits, unread = getattr(env, "unwrapped", env), [], []
    reward_wrappers: list[Any] = []
    while env is not inner and hasattr(env, "env"):
        kinds = {_defined_by(env.step), _defined_by(env.reset)} - _TRANSPARENT
        if kinds == {"TimeLimit"}:
            limits.append(int(env._max_episode_steps))
        elif kinds == {"RewardWrapper"}:
            reward_wrappers.insert(0, env)
        elif kinds:
            unread.append((type(env).__name__, kinds))
        env = env.env
    limit = min(limits, default=None)
    for name, kinds in unread:
        changed = {"ObservationWrapper": "the observations", "ActionWrapper": "the actions"}.get(min(kinds), "a step")
        bare = "env.unwrapped" + f", horizon={limit}" * (limit is not None)
        message = f"cannot read the wrapper {name}: it can change {changed} in ways that the table `P` does not show"
        raise fault(message, hint=f"leave it out, or drop every wrapper with `from_gymnasium({bare})`")
    return Wrapped(inner, limit, tuple(reward_wrappers))


def _defined_by(method: Callable[..., Any]) -> str:
    """The name of Gymnasium's class that the method is written in. Any other gives no name."""
    is_theirs = getattr(method, "__module__", "").partition(".")[0] in ("gymnasium", "gym")
    return method.__qualname__.partition(".")[0] if is_theirs else ""

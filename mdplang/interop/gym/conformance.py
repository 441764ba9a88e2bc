"""Whether an environment's `reset` and `step` do what its table says, on a seeded sample of steps."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from copy import deepcopy
from operator import index
from typing import NamedTuple

from mdplang.diagnostics import SpecError, fault
from mdplang.interop.gym.wrappers import Wrapped

_STEPS = 20_000
_LONGEST_RUN = 1000
_SURPRISE = 40  # by Chernoff's bound, a count of a true table is this far out with a chance below exp(-40)
_TABLE_ALONE = (
    "to solve the table regardless, pass `types.SimpleNamespace(P=env.unwrapped.P, "
    "initial_state_distrib=env.unwrapped.initial_state_distrib)`, with any discount or horizon"
)


class Outcome(NamedTuple):
    state: int
    reward: float = 0.0
    terminated: bool = False


Choice = tuple[int, int] | None  # a state and an action, or None for `reset`
Table = Mapping[Choice, Mapping[Outcome, float]]


def verify_steps(wrapped: Wrapped, table: Table, may_truncate: bool) -> None:
    """This runs the environment. A bare table, with no `step`, has nothing to disagree with."""
    name = type(wrapped.inner).__name__
    # Taxi may do this too seldom for a sample to see.
    if getattr(wrapped.inner, "fickle_passenger", False) and getattr(wrapped.inner, "fickle_probability", 1):
        message = f"with `fickle_passenger`, {name}'s `step` changes the destination, which its table `P` leaves out"
        raise fault(message, hint="make the environment with fickle_passenger=False")
    if not hasattr(wrapped.inner, "step"):
        return
    try:
        seen = _sample(wrapped, table, may_truncate)
    except NotImplementedError:
        return
    except SpecError:
        raise
    except Exception as error:  # it is the user's code
        raise fault(f"cannot run {name} to compare it with its table `P`: {error!r}", hint=_TABLE_ALONE) from error
    for choice, counts in seen.items():
        trials = counts.total()
        for outcome, probability in table[choice].items():
            if trials * _divergence(counts[outcome] / trials, probability) > _SURPRISE:
                often = f"in {counts[outcome]} of {trials} tries, but the table gives that a chance of {probability:g}"
                raise _mismatch(wrapped, choice, outcome, often)


@contextmanager
def state_restored(wrapped: Wrapped) -> Iterator[None]:
    """The objects run on copies of their attributes, and then get their own back.

    Copies of the objects would not do, since a reward function may read the original.
    """
    objects = [wrapped.inner, *wrapped.reward_wrappers]
    saved = [(vars(each), dict(vars(each))) for each in objects if hasattr(each, "__dict__")]
    shared = {id(each): each for each in (*objects, wrapped.inner.P)}
    try:
        for attributes, originals in saved:
            for name, value in originals.items():
                with suppress(Exception):  # what cannot be copied, such as a window, is shared
                    attributes[name] = value if name == "env" else deepcopy(value, shared)
            if "render_mode" in attributes:
                attributes["render_mode"] = None
        yield
    finally:
        for attributes, originals in saved:
            attributes.clear()
            attributes.update(originals)


def _sample(wrapped: Wrapped, table: Table, may_truncate: bool) -> dict[Choice, Counter[Outcome]]:
    """Each state takes its actions in turn, which covers a model sooner than chance does.

    The second half of the sample begins short runs in every state, since a good policy goes where these runs do not.
    """
    env, actions = wrapped.inner, defaultdict(list)
    for state, action in filter(None, table):
        actions[state].append(action)
    seen: dict[Choice, Counter[Outcome]] = defaultdict(Counter)
    later_starts = sorted({each.state for outcomes in table.values() for each in outcomes if not each.terminated})
    visits: Counter[int] = Counter()
    state = steps_left = 0
    for step in range(_STEPS):
        choice: Choice = None
        if steps_left and actions[state]:
            choice = state, actions[state][visits[state] % len(actions[state])]
            visits[state] += 1
            observation, reward, terminated, truncated, _ = env.step(choice[1])
            outcome = Outcome(index(observation), wrapped.reward(reward), bool(terminated))
            if truncated and not terminated and not may_truncate:
                message = f"{type(env).__name__} cuts its own runs short, which its table `P` does not show"
                raise fault(message, hint="give that time limit as `horizon`, or give a `discount`")
            steps_left = 0 if terminated or truncated else steps_left - 1
        else:
            outcome = Outcome(index(env.reset(seed=None if step else 0)[0]))
            steps_left = wrapped.time_limit or _LONGEST_RUN
        seen[choice][_as_listed(wrapped, table, choice, outcome)] += 1
        state = outcome.state
        if choice is None and 2 * step > _STEPS and getattr(env, "s", None) == state and later_starts:
            state = env.s = later_starts[seen[None].total() % len(later_starts)]
            steps_left = min(steps_left, len(actions[state]))
    return seen


def _as_listed(wrapped: Wrapped, table: Table, choice: Choice, outcome: Outcome) -> Outcome:
    if outcome in table[choice]:
        return outcome
    for listed in table[choice]:  # `step` may round the reward to 32 bits
        is_close = math.isclose(listed.reward, outcome.reward, rel_tol=2**-23)
        if is_close and listed == outcome._replace(reward=listed.reward):
            return listed
    raise _mismatch(wrapped, choice, outcome, "and the table has no such outcome")


def _divergence(share: float, probability: float) -> float:
    """Kullback and Leibler's, between two coins."""
    sides = (share, probability), (1 - share, 1 - probability)
    return sum(seen * math.log(seen / max(listed, 1e-300)) for seen, listed in sides if seen)


def _mismatch(wrapped: Wrapped, choice: Choice, outcome: Outcome, how: str) -> SpecError:
    name = type(wrapped.inner).__name__
    if choice is None:
        message = f"{name} does not follow its `initial_state_distrib`: `reset` gave state {outcome.state} {how}"
        return fault(message, hint=f"make the two agree; {_TABLE_ALONE}")
    name += "".join(f" in {type(wrapper).__name__}" for wrapper in wrapped.reward_wrappers)
    result = f"state {outcome.state}, reward {outcome.reward:g} and terminated={outcome.terminated}"
    message = f"{name} does not follow its table `P`: in state {choice[0]}, action {choice[1]} gave {result} {how}"
    return fault(message, hint=f"turn off whatever `step` adds to the table; {_TABLE_ALONE}")

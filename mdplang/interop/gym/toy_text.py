"""The table `P[state][action] = [(probability, successor, reward, terminated), ...]` of a toy-text environment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from mdplang.diagnostics import fault
from mdplang.interop.arrays import start_distribution
from mdplang.interop.gym.conformance import Choice, Outcome, Table, state_restored, verify_steps
from mdplang.interop.gym.wrappers import Wrapped, unwrap
from mdplang.interop.pairs import numbers
from mdplang.mdp import Floats

_HINT = "use an environment that lists its transitions, such as FrozenLake, Taxi or CliffWalking"


def arrays_from_gymnasium(env: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Arguments for `from_arrays`, with the caller's `options` among them."""
    name = type(getattr(env, "unwrapped", env)).__name__
    if not hasattr(getattr(env, "unwrapped", env), "P"):
        raise fault(f"{name} has no table `P` of transitions", hint=_HINT)
    wrapped, has_criterion = (
        unwrap(env),
        "discount" in options or "horizon" in options or bool(options.get("criterion")),
    )
    count, entries = _entries(wrapped.inner)
    start = _start(wrapped.inner, count)
    with state_restored(wrapped):
        if wrapped.reward_wrappers:
            entries[:, 4] = _wrapped_rewards(wrapped, entries[:, 3:5])
        verify_steps(wrapped, _table(entries, start), may_truncate=has_criterion)

    others = dict(options)
    if (chosen := others.pop("start", None)) is not None:  # it decides which states are terminal
        start = start_distribution(chosen, count)
    arrays = _arrays(count, entries, start)
    if (mask := others.pop("available", None)) is not None:  # a terminal state must still have no action
        allowed = numbers(mask, "`available`") != 0
        arrays["available"] = arrays["available"] & allowed if allowed.shape == arrays["available"].shape else allowed
    return {"horizon": None if has_criterion else wrapped.time_limit, **arrays, **others}


def _wrapped_rewards(wrapped: Wrapped, arrivals: Floats) -> Floats:
    """From each successor and reward. A wrapper may read the state, which toy-text environments keep in `s`."""

    def on_arriving(state: float, reward: float) -> float:
        wrapped.inner.s = int(state)
        return wrapped.reward(reward)

    different, positions = np.unique(arrivals, axis=0, return_inverse=True)
    try:
        return np.array([on_arriving(*arrival) for arrival in different.tolist()])[positions.ravel()]
    except Exception as error:  # it is the user's code
        names = " and ".join(type(wrapper).__name__ for wrapper in wrapped.reward_wrappers)
        hint = "a wrapper's new reward must be a number that depends only on the old reward and the new state"
        raise fault(f"cannot apply {names} to the rewards of the table `P`: {error!r}", hint=hint) from error


def _table(entries: Any, start: Floats) -> Table:
    table: dict[Choice, dict[Outcome, float]] = defaultdict(lambda: defaultdict(float))
    table[None] = {Outcome(state): start[state] for state in np.flatnonzero(start).tolist()}
    for state, action, probability, successor, reward, terminated in entries.tolist():
        table[int(state), int(action)][Outcome(int(successor), reward, bool(terminated))] += probability
    return table


def _arrays(count: int, entries: Any, start: Floats) -> dict[str, Any]:
    """States and actions keep their numbers.

    The table marks a transition, not a state, as the end. A state that runs only ever end in becomes terminal. If runs
    may both end in a state and go on from it, the ending transitions lead to one more state, numbered last.
    """
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import breadth_first_order

    states, actions, successors = entries[:, [0, 1, 3]].T.astype(np.intp)
    probabilities, rewards, ending = entries[:, 2], entries[:, 4], entries[:, 5] != 0

    starts = np.flatnonzero(start)
    onward = np.append(states[~ending], np.full(len(starts), count)), np.append(successors[~ending], starts)
    graph = csr_array((np.ones(len(onward[0])), onward), shape=(count + 1, count + 1))
    running = np.isin(np.arange(count), breadth_first_order(graph, count, return_predecessors=False))
    terminal = np.isin(np.arange(count), successors[ending]) & ~running
    diverted = ending & ~terminal[successors]
    size = count + int(diverted.any())
    successors[diverted] = count

    width = int(actions.max()) + 1
    rows = actions * size + states
    stacked = csr_array((probabilities, (rows, successors)), shape=(width * size, size))
    available = np.zeros((size, width), np.bool_)
    available[states, actions] = ~terminal[states]
    return {
        "P": [stacked[action * size : (action + 1) * size] for action in range(width)],
        "R": np.bincount(rows, probabilities * rewards, width * size).reshape(width, size).T,
        "start": np.append(start, np.zeros(size - count)),
        "available": available,
    }


def _entries(env: Any) -> tuple[int, Any]:
    """The number of states, and a row (state, action, probability, successor, reward, terminated) for each entry."""
    try:
        listed = [(s, a, *entry) for s, row in _items(env.P) for a, outcomes in _items(row) for entry in outcomes]
        entries = np.array(listed, np.float64).reshape(len(listed), 6)
        indices = entries[:, [0, 1, 3]]
        if (indices % 1 == 0).all() and indices.min() >= 0 and indices[:, [0, 2]].max() < len(env.P):
            return len(env.P), entries[entries[:, 2] != 0]
    except (TypeError, ValueError):
        pass
    hint = "P[state][action] must list (probability, successor, reward, terminated), with states numbered from 0"
    raise fault(f"cannot read the table `P` of {type(env).__name__}", hint=hint)


def _items(table: Any) -> Iterable[tuple[Any, Any]]:
    return table.items() if isinstance(table, Mapping) else enumerate(table)


def _start(env: Any, count: int) -> Any:
    start = np.asarray(getattr(env, "initial_state_distrib", ()), np.float64)
    if start.shape != (count,):
        hint = f"give it an attribute `initial_state_distrib` of {count} probabilities"
        raise fault(f"{type(env).__name__} does not say where its runs start", hint=hint)
    return start

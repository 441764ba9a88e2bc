"""The peers that take arrays, which they get from `model.npz`."""

import gc
import json
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.contenders import Clock

_ENDLESS = 10**9  # iterations


def read_pairs(folder: str) -> tuple[Any, ...]:
    """P, R, each row's state and action, the start and the discount. A terminal state loops for no reward."""
    with np.load(Path(folder, "model.npz")) as saved:
        P = sparse.csr_matrix((saved["P_data"], saved["P_indices"], saved["P_indptr"]), saved["P_shape"])
        R, states, actions, ends = saved["R"], saved["s_indices"], saved["a_indices"], np.flatnonzero(saved["terminal"])
        if len(ends):
            order = np.argsort(np.append(states, ends), kind="stable")
            P = sparse.vstack([P, sparse.identity(P.shape[1], format="csr")[ends]], format="csr")[order]
            R, states, actions = (
                np.append(*parts)[order] for parts in ((R, 0 * ends), (states, ends), (actions, 0 * ends))
            )
        P.sort_indices()
        return P, R, states, actions, saved["start"], json.loads(str(saved["header"]))["discount"]


def quantecon(clock: Clock, folder: str, tolerance: float, method: str) -> float:
    from quantecon.markov import DiscreteDP

    P, R, states, actions, start, discount = read_pairs(folder)
    problem = DiscreteDP(R, P, discount, states, actions)
    problem.solve("mpi", max_iter=1)  # compiles its kernels, which the methods share
    for _ in clock:
        with clock:
            result = problem.solve(method, epsilon=tolerance, max_iter=_ENDLESS if method == "mpi" else None)
    return start @ result.v


def mdpsolver(
    clock: Clock, folder: str, tolerance: float, algorithm: str, update: str, criterion: str = "discounted"
) -> float:
    import mdpsolver

    P, R, states, _, start, discount = read_pairs(folder)
    first_rows = np.searchsorted(states, np.arange(len(start) + 1))

    def split(items: list[Any], firsts: np.ndarray) -> list[Any]:
        return [items[first:end] for first, end in pairwise(firsts.tolist())]

    gc.disable()  # or making millions of lists takes longer than solving
    probabilities, columns = (split(split(flat.tolist(), P.indptr), first_rows) for flat in (P.data, P.indices))
    rewards = split(R.tolist(), first_rows)
    for _ in clock:
        solver = mdpsolver.model()  # one that has solved would start from its answer
        solver.mdp(
            discount=min(discount, 0.99) if criterion == "average" else discount,
            rewards=rewards,
            tranMatProbs=probabilities,
            tranMatColumns=columns,
        )
        with clock:
            solver.solve(algorithm=algorithm, tolerance=tolerance, update=update, criterion=criterion)
    values = np.array(solver.getValueVector())
    if criterion == "average":  # it gives only relative values, and never reads the discount that it asks for
        return float(np.median(np.maximum.reduceat(R + P @ values, first_rows[:-1]) - values))
    return start @ values


def toolbox(clock: Clock, folder: str, tolerance: float) -> float:
    """Under a discount its value iteration does not give values, and without one its policy iteration cannot run."""
    from mdptoolbox.mdp import PolicyIteration, ValueIteration

    import mdplang

    model = mdplang.load_model(Path(folder, "model.npz"))
    for _ in clock:
        if model.mdp.discount < 1:
            solver = PolicyIteration(model.P, model.R, model.mdp.discount)
        else:
            solver = ValueIteration(model.P, model.R, 1, tolerance, _ENDLESS)
        with clock:
            solver.run()
    return model.start @ solver.V

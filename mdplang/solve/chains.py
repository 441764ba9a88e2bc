"""Where a Markov chain spends its time, and what it earns from each state if it never ends. These are estimates."""

from dataclasses import replace

import numpy as np

from mdplang.interval import ULP, Accuracy
from mdplang.mdp import Floats, Indices, Mdp, fill, graph
from mdplang.mdp.digraph import Digraph
from mdplang.solve import bellman
from mdplang.solve.average import optimise_gains
from mdplang.solve.driver import evaluate
from mdplang.solve.linear import Solver, System
from mdplang.solve.references import often_visited

REFINEMENTS = 10


def expected_visits(chain: Mdp, start: Floats, closeness: float = 4 * ULP) -> Floats:
    """The occupation measure of a chain that ends or has a discount. A terminal state counts its arrivals."""
    depths = Digraph.of(chain).depths(start > 0)
    states = np.flatnonzero((depths >= 0) & ~chain.terminal).astype(np.int32)
    visits = np.zeros(chain.state_count)
    if len(states):
        forward = System.of(chain, states, chain.first_choice[states])
        solver = Solver(is_direct=len(states) <= fill.LARGEST_DENSE or forward.band <= fill.WIDEST_BAND)
        if not solver.is_direct:
            states = states[np.argsort(-depths[states], kind="stable")]
            forward = System.of(chain, states, chain.first_choice[states])
        system, states = forward.reversed(), states[::-1]
        moves, entries, before = system.moves, np.zeros(len(states)), np.inf
        for _ in range(REFINEMENTS):
            residual = start[states] + moves @ entries - entries
            if not closeness * entries.sum() < np.abs(residual).sum() < before / 2:
                break
            before = np.abs(residual).sum() if entries.any() else np.inf
            with np.errstate(all="ignore"):
                entries = entries + solver.solve(system, residual)
        leaving = 1 - chain.discount + chain.discount * bellman.leaving(chain)[chain.first_choice[states]]
        visits[states] = np.maximum(entries, 0.0) / leaving
    return np.where(chain.terminal, start + chain.discount * (visits[chain.owners] @ chain.transitions), visits)


def stationary(chain: Mdp, classes: Indices, closeness: float = 4 * ULP) -> Floats:
    """The share of time in each state of a recurrent class, among the runs that stay in that class."""
    count, members = int(classes.max()) + 1, np.flatnonzero(classes >= 0)
    starts = np.empty(count, np.int32)
    starts[classes[members]] = members
    references = often_visited(chain, classes, starts)
    going = classes >= 0
    going[references] = False
    onward = np.ones(count) @ chain.transitions[chain.first_choice[references]]
    shares = expected_visits(replace(chain.restrict(going[chain.owners]), discount=1.0), onward, closeness)
    shares[references] = 1.0
    return shares / np.append(np.bincount(classes[members], shares[members], count), 1.0)[classes]


def limiting(chain: Mdp, start: Floats, closeness: float = 4 * ULP) -> Floats:
    """The expected share of time in each state, in the long run. A terminal state repeats."""
    classes = graph.recurrent_classes(chain)
    if classes.max() == 0 and not (chain.terminal & graph.reachable(chain, start > 0)).any():
        return stationary(chain, classes, closeness) * start.sum()
    absorbing = replace(chain.restrict(classes[chain.owners] < 0), discount=1.0)
    shares = expected_visits(absorbing, start, closeness) * absorbing.terminal
    if classes.max() >= 0:
        entered = np.bincount(classes + 1, shares)[classes + 1]
        shares = np.where(classes >= 0, entered * stationary(chain, classes, closeness), shares)
    return shares * start.sum() / (shares.sum() or 1.0)


def gain_and_bias(chain: Mdp, tolerance: float) -> tuple[Floats, Floats]:
    """From each state: the long-run average reward, and the total by which the rewards on the way exceed that."""
    chain = replace(chain, discount=1.0, costs={})
    classes = graph.recurrent_classes(chain)
    gains: Floats = np.zeros(chain.state_count)
    bias = gains
    loops, passing = (chain.restrict((classes[chain.owners] >= 0) == inside) for inside in (True, False))
    if loops.choice_count:
        found = optimise_gains(loops, classes, Accuracy(0.0, tolerance / 16))
        means = np.bincount(classes + 1, stationary(loops, classes, tolerance / 1000) * found.relative)
        gains, bias = (
            np.append(found.values, 0.0)[classes],
            np.where(classes >= 0, found.relative - means[classes + 1], 0.0),
        )
    if passing.choice_count:
        ends = gains[passing.terminal]
        unpaid = replace(passing, rewards=np.zeros(passing.choice_count))
        gains = evaluate(unpaid, tolerance / 1000, final=gains).values if np.ptp(ends) else 0 * gains + ends[0]
        excess = replace(passing, rewards=passing.rewards - gains[passing.owners])
        bias = evaluate(excess, tolerance, final=bias).values
    return gains, bias

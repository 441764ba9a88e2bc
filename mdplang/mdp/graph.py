"""What can be decided from which outcomes are possible, whatever their probabilities.

`kept` is a mask of the usable choices. A state whose choices are all masked is stuck, which is not terminal.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from mdplang.kernels import kernel
from mdplang.mdp.digraph import Condensation, Digraph, unsigned
from mdplang.mdp.layout import Bools, Indices, Mdp, Rows, offsets

_condensations: WeakKeyDictionary[Mdp, Condensation] = WeakKeyDictionary()
_MOST_SWEEPS = 30  # of a component, before a search backwards is likely to be quicker


def condensation(mdp: Mdp, successors: Digraph | None = None) -> Condensation:
    """It is kept for as long as the model is. `successors` is its graph, if that is at hand."""
    if mdp not in _condensations:
        _condensations[mdp] = (successors or Digraph.of(mdp)).condensation()
    return _condensations[mdp]


def components(mdp: Mdp, kept: Bools | None = None) -> Indices:
    """The strongly connected component of each state. A successor's number is never higher."""
    return condensation(mdp).numbers if kept is None else Digraph.of(mdp, kept).components()


def reachable(mdp: Mdp, sources: Bools, kept: Bools | None = None) -> Bools:
    return Digraph.of(mdp, kept).depths(sources) >= 0


def steps_to(mdp: Mdp, targets: Bools, kept: Bools | None = None) -> Indices:
    """The fewest steps in which each state can reach a target, by any outcomes; -1 if it never can."""
    return Digraph.of(mdp, _usable(mdp, kept)).reverse().depths(targets)


def end_components(mdp: Mdp, kept: Bools | None = None) -> tuple[Indices, Bools]:
    """The largest sets in which a policy can stay for ever and visit every member.

    Returns the number of each state's set or -1, and the choices that stay inside.
    """
    usable = _usable(mdp, kept)
    if 2 * np.count_nonzero(usable) < mdp.choice_count:
        numbers, usable[usable.copy()] = end_components(replace(mdp, costs={}).restrict(usable))
        return numbers, usable
    if usable.all() and not mdp.terminal.any() and Digraph.of(mdp).is_soon_connected():
        return np.zeros(mdp.state_count, np.int32), usable
    # Waiting in place joins no states, and would make a corridor fall apart at one state a round.
    waits = usable & _waits(mdp)
    pruning = _Pruning(mdp, usable & ~waits)
    pruning.remove(pruning.choices_left == 0)
    while True:
        numbers = components(mdp, pruning.kept)
        leaving = pruning.kept & ~stays_within(mdp, numbers)
        if not leaving.any():
            break
        pruning.drop(leaving)
    inside = pruning.kept | waits
    members = owning(mdp, inside)
    result = np.full(mdp.state_count, -1, np.int32)
    result[members] = np.unique(numbers[members], return_inverse=True)[1]
    return result, inside


def almost_surely_reach(mdp: Mdp, targets: Bools, kept: Bools | None = None) -> tuple[Bools, Bools]:
    """The states from which some policy reaches a target with probability 1, and their choices that stay among them."""
    usable = _usable(mdp, kept)
    hopeful = targets.copy() if targets.all() else steps_to(mdp, targets, usable) >= 0
    if hopeful.all():
        return hopeful, usable
    pruning = _Pruning(mdp, usable & ~_waits(mdp), protected=targets)
    while (pruning.alive & ~hopeful).any():
        pruning.remove(~hopeful)
        hopeful = steps_to(mdp, targets, pruning.kept) >= 0
    return hopeful, usable & hopeful[mdp.owners] & stays_within(mdp, hopeful.astype(np.int32))


def lingering(mdp: Mdp, targets: Bools, kept: Bools | None = None) -> Bools:
    """Some states from which a policy can go on for ever without reaching a target: none only if there are none."""
    usable = np.ones(mdp.choice_count, np.bool_) if kept is None else kept
    if kept is None or mdp in _condensations:
        (numbers, members), found = condensation(mdp), np.zeros(mdp.state_count, np.bool_)
        if _find_lingering(mdp.rows, numbers, Digraph(*map(unsigned, members)), usable, targets, found):
            return found
    if np.count_nonzero(usable) <= mdp.state_count and (chain := replace(mdp, costs={}).restrict(usable)).is_chain:
        return steps_to(chain, targets | chain.terminal) < 0
    pruning = _Pruning(mdp, usable.copy())
    pruning.remove(targets | (pruning.choices_left == 0))
    return pruning.alive


def has_absorbing_state(mdp: Mdp) -> bool:
    """One that has a choice, but cannot be left."""
    return _has_absorbing_state(mdp.rows)


def recurrent_classes(chain: Mdp) -> Indices:
    """For a Markov chain: the closed classes that a run can stay in for ever, numbered from 0, and -1 elsewhere."""
    numbers = components(chain)
    transient = np.zeros(chain.state_count, np.bool_)
    transient[numbers[chain.terminal]] = transient[numbers[chain.owners[~stays_within(chain, numbers)]]] = True
    return np.where(transient, -1, np.cumsum(~transient) - 1).astype(np.int32)[numbers]


def stays_within(mdp: Mdp, classes: Indices) -> Bools:
    """The choices whose successors are all in the class of their own state."""
    stays = np.ones(mdp.choice_count, np.bool_)
    _mark_leaving(mdp.first_choice, mdp.first_outcome, mdp.successors, classes, stays)
    return stays


def owning(mdp: Mdp, choices: Bools) -> Bools:
    """The states that have one of these choices."""
    states = np.zeros(mdp.state_count, np.bool_)
    states[mdp.owners[choices]] = True
    return states


def _usable(mdp: Mdp, kept: Bools | None) -> Bools:
    return np.ones(mdp.choice_count, np.bool_) if kept is None else kept.copy()


def _waits(mdp: Mdp) -> Bools:
    return stays_within(mdp, np.arange(mdp.state_count, dtype=np.int32))


class _Pruning:
    """Removes states, the choices that risk them, the unprotected states left without a choice, and so on."""

    def __init__(self, mdp: Mdp, kept: Bools, protected: Bools | None = None) -> None:
        self.kept = kept
        self.alive = np.ones(mdp.state_count, np.bool_)
        self._owners, self._first_choice = mdp.owners, mdp.first_choice
        self._incoming = Digraph(mdp.first_outcome, mdp.successors).reverse(mdp.state_count)
        self.choices_left = self._count(kept)
        if protected is not None:
            self.choices_left += protected

    def remove(self, states: Bools) -> None:
        fresh = np.flatnonzero(states & self.alive)
        queue = np.empty(len(self.alive), np.int32)
        queue[: len(fresh)] = fresh
        self.alive[fresh] = False
        _spread_removal(*self._incoming, self._owners, self.kept, self.choices_left, self.alive, queue, len(fresh))
        self.kept &= self.alive[self._owners]

    def drop(self, choices: Bools) -> None:
        self.kept &= ~choices
        self.choices_left -= self._count(choices)
        self.remove(self.choices_left == 0)

    def _count(self, choices: Bools) -> Indices:
        return np.diff(offsets(choices).take(self._first_choice))


@kernel
def _find_lingering(rows: Rows, numbers: Indices, members: Digraph, kept: Bools, targets: Bools, found: Bools) -> bool:
    """Marks the states that can stay in their own component, or in place. False if it stopped short."""
    (first_choice, first_outcome, successors, _, _, _), (first_member, order) = rows, members
    for component in range(len(first_member) - 1):
        begin, end = np.int64(first_member[component]), np.int64(first_member[component + 1])
        if end - begin == 1:
            continue
        for place in range(begin, end):
            found[order[place]] = not targets[order[place]]
        for sweep in range(_MOST_SWEEPS + 1):
            struck = left = 0
            for place in range(begin, end):
                state = order[begin + end - 1 - place if sweep % 2 else place]
                if not found[state]:
                    continue
                stays = False
                for choice in range(first_choice[state], first_choice[state + np.uint32(1)]):
                    outcome, last = first_outcome[choice], first_outcome[choice + 1]
                    while kept[choice] and outcome < last:
                        if not found[successors[outcome]] or numbers[successors[outcome]] != component:
                            break
                        outcome += np.uint32(1)
                    stays |= outcome == last
                found[state], struck, left = stays, struck + (not stays), left + stays
            if not struck or not left:
                break
            if sweep == _MOST_SWEEPS:
                return False
    for choice in range(len(kept)):
        # A wait leads to the state that owns it.
        owner = successors[first_outcome[choice]]
        if (
            first_choice[owner] <= choice < first_choice[owner + 1]
            and first_outcome[choice + 1] - first_outcome[choice] == 1
        ):
            found[owner] |= kept[choice] and not targets[owner]
    return True


@kernel
def _has_absorbing_state(rows: Rows) -> bool:
    first_choice, first_outcome, successors, _, _, _ = rows
    for state in range(len(first_choice) - 1):
        outcome = first_outcome[first_choice[state]]
        if first_outcome[first_choice[state + 1]] - outcome == 1 and successors[outcome] == state:
            return True
    return False


@kernel
def _spread_removal(
    first_incoming: Indices,
    incoming: Indices,
    owners: Indices,
    kept: Bools,
    choices_left: Indices,
    alive: Bools,
    queue: Indices,
    count: int,
) -> None:
    done = 0
    while done < count:
        state = queue[done]
        done += 1
        for edge in range(first_incoming[state], first_incoming[state + 1]):
            choice = incoming[edge]
            if kept[choice]:
                kept[choice] = False
                owner = owners[choice]
                choices_left[owner] -= 1
                if choices_left[owner] == 0 and alive[owner]:
                    alive[owner] = False
                    queue[count] = owner
                    count += 1


@kernel
def _mark_leaving(
    first_choice: Indices, first_outcome: Indices, successors: Indices, classes: Indices, stays: Bools
) -> None:
    for state in range(len(first_choice) - 1):
        for choice in range(first_choice[state], first_choice[state + 1]):
            for outcome in range(first_outcome[choice], first_outcome[choice + 1]):
                if classes[successors[outcome]] != classes[state]:
                    stays[choice] = False
                    break

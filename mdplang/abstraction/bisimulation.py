"""The coarsest partition whose members earn alike and enter every block alike (Dean and Givan, 1997).

Two states share a block when they agree on every label and each choice of one has a match in the other: the same
reward, costs and labels, and the same probability of entering each block. Action names play no part.

Partition refinement finds it for states and choices together, in O(outcomes log states).
A block of states splits the classes of choices by the probability of entering it (Valmari and Franceschinis, 2010).
A class of choices splits the blocks by who offers it (Paige and Tarjan, 1987). The largest piece of a split keeps
its number and the others get new ones, so the splitters still to be used are those past a cursor.

The two kinds of splitter take turns. So after round k, blocks hold the states that k steps cannot tell apart.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mdplang import progress
from mdplang.abstraction.quotient import Quotient, merge
from mdplang.diagnostics import fault
from mdplang.kernels import kernel
from mdplang.mdp import Floats, Indices, Label, Mdp
from mdplang.mdp.layout import offsets

NOISE = 5e-14  # weights this close, relative to their size, differ by rounding alone
MOST_CANCELLATION = 1e-10  # the same, for rewards and costs that are much smaller than the largest

# Columns of `Partition.table`: two by element, then four by part.
PART, POSITION, FIRST, END, MARKED, PARENT = range(6)
# Entries of `Refinement.cursors`.
NEXT_BLOCK, NEXT_CLASS, NEXT_COUNTER, TURN = range(4)


class Partition(NamedTuple):
    members: Indices  # the elements, part after part
    table: Indices  # (elements + 1, 6)
    size: Indices  # (1,) the number of parts
    weights: Floats  # by element; zero between splits
    touched: Indices  # the elements that have a weight
    scratch: Indices

    @staticmethod
    def whole(count: int) -> "Partition":
        elements = np.arange(count, dtype=np.int32)
        table = np.zeros((count + 1, 6), np.int32)
        table[:count, POSITION] = elements
        table[0, END] = count
        scratch = np.empty(2 * count + 2, np.int32)
        return Partition(elements, table, np.ones(1, np.int32), np.zeros(count), elements.copy(), scratch)

    @property
    def parts(self) -> Indices:
        return self.table[:-1, PART].copy()

    def split_by(self, values: Floats, slack: float) -> None:
        """Split until values within a part differ by no more than `slack` and rounding."""
        if len(values) and values.max() > values.min():
            self.weights[:] = values
            self.touched[:] = np.arange(len(values))
            split(self, len(values), slack)


class Refinement(NamedTuple):
    """The model's edges, reversed, and how far the refinement has come."""

    first_entry: Indices  # state s is entered by entering[first_entry[s]:first_entry[s + 1]]
    entering: Indices
    chances: Floats
    owners: Indices
    counter_of: Indices  # (choices,) shared by the choices of one state that no used splitter tells apart
    counters: Indices  # how many choices share each
    new_counter: Indices  # (states,)
    cursors: Indices
    history: Indices  # the number of blocks after each even turn, and of classes after each odd one

    @staticmethod
    def of(mdp: Mdp) -> "Refinement":
        columns = mdp.transitions.tocsc()
        counters = np.zeros(mdp.state_count + mdp.choice_count, np.int32)
        counters[: mdp.state_count] = np.diff(mdp.first_choice)
        return Refinement(
            offsets(np.diff(columns.indptr)),
            columns.indices.astype(np.int32, copy=False),
            columns.data,
            mdp.owners,
            mdp.owners.copy(),
            counters,
            np.zeros(mdp.state_count, np.int32),
            np.array([0, 1, mdp.state_count, 0], np.int32),
            np.zeros(4 * mdp.state_count + 8, np.int32),
        )


@kernel
def refine(states: Partition, choices: Partition, refinement: Refinement, slack: float, budget: int) -> bool:
    """Use splitters until none is left (True) or about `budget` steps are done."""
    first_entry, entering, chances, owners, counter_of, counters, new_counter, cursors, history = refinement
    while budget > 0:
        count = 0
        blocks_left, classes_left = cursors[NEXT_BLOCK] < states.size[0], cursors[NEXT_CLASS] < choices.size[0]
        if cursors[TURN] % 2 == 0 and classes_left:
            first, end = choices.table[cursors[NEXT_CLASS], FIRST], choices.table[cursors[NEXT_CLASS], END]
            cursors[NEXT_CLASS] += 1
            for position in range(first, end):
                choice = choices.members[position]
                state = owners[choice]
                if states.weights[state] == 0:
                    states.touched[count] = state
                    count += 1
                    new_counter[state] = counter_of[choice]
                states.weights[state] += 1
            # Weight 1: the state offers this class but not the rest of the class it came from. Weight 2: both.
            for index in range(count):
                state = states.touched[index]
                moving = int(states.weights[state])
                states.weights[state] = 1
                if moving < counters[new_counter[state]]:
                    states.weights[state] = 2
                    counters[new_counter[state]] -= moving
                    counters[cursors[NEXT_COUNTER]] = moving
                    new_counter[state] = cursors[NEXT_COUNTER]
                    cursors[NEXT_COUNTER] += 1
            for position in range(first, end):
                choice = choices.members[position]
                counter_of[choice] = new_counter[owners[choice]]
            split(states, count, 0.0)
        elif cursors[TURN] % 2 == 1 and blocks_left:
            first, end = states.table[cursors[NEXT_BLOCK], FIRST], states.table[cursors[NEXT_BLOCK], END]
            cursors[NEXT_BLOCK] += 1
            for position in range(first, end):
                state = states.members[position]
                for entry in range(first_entry[state], first_entry[state + 1]):
                    choice = entering[entry]
                    if choices.weights[choice] == 0:
                        choices.touched[count] = choice
                        count += 1
                    choices.weights[choice] += chances[entry]
            split(choices, count, slack)
        else:
            history[cursors[TURN]] = choices.size[0] if cursors[TURN] % 2 else states.size[0]
            if not (blocks_left or classes_left):
                return True
            cursors[TURN] += 1
        budget -= int(count + 1)
    return False


@kernel
def split(partition: Partition, count: int, slack: float) -> None:
    """Split the parts of the first `count` touched elements by weight. Other elements weigh nothing."""
    members, table, size, weights, touched, cuts = partition
    parts = 0
    for index in range(count):  # move the touched elements to the ends of their parts, and list those parts
        element = touched[index]
        part = table[element, PART]
        if table[part, END] - table[part, FIRST] == 1:
            weights[element] = 0
            continue
        if table[part, MARKED] == 0:
            touched[parts] = part
            parts += 1
        table[part, MARKED] += 1
        here, there = table[element, POSITION], table[part, END] - table[part, MARKED]
        members[here] = members[there]
        table[members[here], POSITION] = here
        members[there] = element
        table[element, POSITION] = there
    for index in range(parts):
        part = touched[index]
        first, end = table[part, FIRST], table[part, END]
        marked = end - table[part, MARKED]
        table[part, MARKED] = 0
        sort_by_weight(members, weights, marked, end, cuts)
        pieces, lightest = 1, weights[members[first]]
        cuts[0] = first
        for position in range(marked, end):
            element = members[position]
            table[element, POSITION] = position
            if weights[element] - lightest > slack + NOISE * abs(lightest):
                lightest = weights[element]
                cuts[pieces] = position
                pieces += 1
            weights[element] = 0
        cuts[pieces] = end
        largest = 0
        for piece in range(1, pieces):
            if cuts[piece + 1] - cuts[piece] > cuts[largest + 1] - cuts[largest]:
                largest = piece
        for piece in range(pieces):
            number = part
            if piece != largest:
                number = size[0]
                size[0] += 1
                table[number, PARENT] = part
                for position in range(cuts[piece], cuts[piece + 1]):
                    table[members[position], PART] = number
            table[number, FIRST], table[number, END] = cuts[piece], cuts[piece + 1]


@kernel
def sort_by_weight(members: Indices, weights: Floats, first: int, end: int, stack: Indices) -> None:
    """Three-way quicksort, which is linear when there are few distinct weights."""
    stack[0], stack[1] = first, end
    depth = 2
    while depth:
        depth -= 2
        low, high = int(stack[depth]), int(stack[depth + 1])
        pivot = weights[members[low + (high * 2654435761 + low * 40503) // 128 % (high - low)]]
        below, position, above = low, low, high
        while position < above:
            element = members[position]
            if weights[element] < pivot:
                members[position], members[below] = members[below], element
                below += 1
                position += 1
            elif weights[element] > pivot:
                above -= 1
                members[position], members[above] = members[above], element
            else:
                position += 1
        if below - low > 1:
            stack[depth], stack[depth + 1] = low, below
            depth += 2
        if high - above > 1:
            stack[depth], stack[depth + 1] = above, high
            depth += 2


@dataclass(frozen=True, eq=False)
class SplitHistory:
    """A partition, with the rounds of splitting that led to it."""

    parts: Indices  # of each element, numbered in no particular order
    parents: Indices  # the part that each part was split from
    counts: Indices  # the number of parts after each round

    def part_after(self, element: int, round_number: int) -> int:
        """Before round 0, all is one part."""
        part, count = self.parts[element], self.counts[round_number] if round_number >= 0 else 1
        while part >= count:
            part = self.parents[part]
        return int(part)

    def separated_in(self, first: int, second: int) -> float:
        """The round that first told two elements apart, or infinity."""
        one, other = sorted((self.parts[first], self.parts[second]))
        if one == other:
            return np.inf
        while one != other:
            earliest = other
            one, other = sorted((one, self.parents[other]))
        return int(np.searchsorted(self.counts, earliest, side="right"))


def minimize(mdp: Mdp, labels: Sequence[Label] = (), within: float = 0.0) -> Quotient:
    """The quotient. Matched choices may differ by `within` in reward, in each cost and in each block's probability."""
    if not 0 <= within < np.inf:
        raise fault(f"cannot minimize within {float(within):g}", hint="give a number from 0 up")
    states, choices = bisimilar(mdp, labels, within=float(within))
    return merge(mdp, labels, states.parts, choices.parts, exact=within == 0)


def bisimilar(
    mdp: Mdp,
    labels: Sequence[Label] = (),
    *,
    within: float = 0.0,
    by_name: bool = False,
    apart: Sequence[int] = (),
    until_separated: tuple[int, int] = (0, 0),
) -> tuple[SplitHistory, SplitHistory]:
    """Blocks of states and classes of choices. Round 0 tells apart what differs without taking a step.

    `by_name` matches only choices of the same action. Each state of `apart` gets a block of its own.
    Splitting stops early once the two states of `until_separated` are told apart.
    """
    states, choices = Partition.whole(mdp.state_count), Partition.whole(mdp.choice_count)
    kinds = mdp.terminal.astype(float)
    kinds[list(apart)] = 2 + np.arange(len(apart))
    states.split_by(kinds, 0.0)
    for label in labels:
        states.split_by(label.at_rest.astype(float), 0.0)
        if label.in_step is not None:
            choices.split_by(label.in_step.astype(float), 0.0)
    if by_name:
        choices.split_by(mdp.actions.astype(float), 0.0)
    if within:  # so that the cuts between amounts are not placed by states that are apart anyway
        choices.split_by(states.parts[mdp.owners].astype(float), 0.0)
    slack = within * (1 + 1e-12)
    for amounts in (mdp.rewards, *mdp.costs.values()):
        _split_by_amounts(choices, amounts, slack)
    first_classes = choices.size.copy()
    history = _stabilise(states, choices, Refinement.of(mdp), slack, until_separated)
    return (
        SplitHistory(states.parts, states.table[:, PARENT].copy(), np.append(history[::2], states.size)),
        SplitHistory(choices.parts, choices.table[:, PARENT].copy(), np.r_[first_classes, history[1::2], choices.size]),
    )


def _split_by_amounts(choices: Partition, amounts: Floats, slack: float) -> None:
    """Terms that nearly cancel leave rounding errors far above NOISE of their sum, so some more is allowed."""
    sizes = np.abs(amounts)
    cancellation = 2e-15 * min(float(sizes.max(initial=0)), 1000.0)
    choices.split_by(amounts, slack + cancellation)
    # But never more than a small share of the amount itself, or large amounts would hide small ones.
    if not slack and (sizes[sizes > 0] * MOST_CANCELLATION < cancellation).any():
        choices.split_by(np.sign(amounts), 0.0)
        choices.split_by(np.log(np.where(sizes > 0, sizes, 1.0)), MOST_CANCELLATION)


def _stabilise(
    states: Partition, choices: Partition, refinement: Refinement, slack: float, pair: tuple[int, int]
) -> Indices:
    def separated() -> bool:
        return states.table[pair[0], PART] != states.table[pair[1], PART]

    # A split's largest piece is no splitter, as the chance of entering it follows by subtraction. That holds only up
    # to the slack, and 1 + 1e-20 is 1, so all blocks are used again until that splits no block.
    with progress.task("Minimizing"):
        blocks, budget = 0, 1_000  # work for each call of the kernel: little at first, while it may be interpreted
        while blocks < (blocks := int(states.size[0])):
            refinement.cursors[NEXT_BLOCK] = 0
            while not (separated() or refine(states, choices, refinement, slack, budget)):
                budget = min(2 * budget, 2_000_000)
    return refinement.history[: refinement.cursors[TURN]]

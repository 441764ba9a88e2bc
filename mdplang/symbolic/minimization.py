"""Model minimisation on diagrams (Dean and Givan, 1997), by refining a partition with signatures.

Two states stay in one block if their choices can be paired so that each pair is observed alike and enters every block
with the same probability. To compare distributions, each block gets a random element of a large field: two that differ
have the same expectation with a chance of 1 in 2^52 (Schwartz, 1980). So one regression tests all blocks at once.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce

import numpy as np

from mdplang import progress
from mdplang.diagrams import LEAF, PRIME, Diagram, Frozen, Semiring
from mdplang.dynamics import TRANSITIONS, Built
from mdplang.mdp import Floats, Indices, Mdp
from mdplang.mdp.digraph import Digraph
from mdplang.mdp.layout import offsets, spread
from mdplang.mdp.states import StateTable, smallest_dtype
from mdplang.symbolic.encoding import bits_for
from mdplang.symbolic.observation import Observation
from mdplang.symbolic.sets import StateSpace

_FIELD = Semiring.FIELD
_FEW_STATES = 1_000_000  # that may as well be a block each


@dataclass(frozen=True, eq=False)
class Partition:
    space: StateSpace
    blocks: Diagram  # numbered from 1, and 0 for a state that is not reachable
    count: int
    signatures: Sequence[Diagram] = ()  # for each rule, of its choices: equal ones are interchangeable

    @staticmethod
    def by(space: StateSpace, diagrams: Sequence[Diagram]) -> Partition:
        return reduce(Partition.split, diagrams, Partition(space, space.reachable, 1))

    def split(self, diagram: Diagram) -> Partition:
        own, leaves = (diagram * self.space.reachable).numbered()
        blocks, keys = (self.blocks * len(leaves) + own * self.space.reachable).numbered()
        return Partition(self.space, blocks + bool(keys[0]), int(np.count_nonzero(keys)))

    @cached_property
    def representatives(self) -> StateTable:
        encoding, frozen = self.space.model.encoding, self.blocks.frozen
        leaves = np.flatnonzero(frozen.values)
        rows = encoding.examples(frozen, leaves[np.argsort(frozen.values[leaves])], self.space.slots)[:, :-1]
        return StateTable(encoding.variables, rows.astype(smallest_dtype(encoding.variables)))


def refinements(observation: Observation, space: StateSpace, more: Sequence[Diagram] = ()) -> Iterator[Partition]:
    """Ever finer. The last one is stable. With `more` to respect, only an action and itself are paired."""
    rules, rng = space.model.rules, np.random.default_rng(0)
    zero, partition = space.model.manager.zero, Partition.by(space, [space.ended, *observation.by_state, *more])
    size, handled = space.size_of(space.reachable, space.slots), 0
    factors = rng.integers(1, PRIME, len(observation.by_choice[0]) + 1).tolist()
    seen = [
        reduce(
            lambda total, pair: total.plus(pair[0].times(pair[1], _FIELD), _FIELD),
            zip([rule.action.diagram if more else zero, *own], factors, strict=True),
            zero,
        )
        for rule, own in zip(rules, observation.by_choice, strict=True)
    ]
    with progress.task("Minimising") as update:
        while True:
            marks = np.append(0, rng.integers(1, PRIME, partition.count))
            later = space.regress(partition.blocks.looked_up(marks), _FIELD)
            signatures = [
                kept * (kept * expected).plus(kept * own, _FIELD).mapped(_scrambled)
                for kept, expected, own in zip(space.choices, later, seen, strict=True)
            ]
            sums = (each.sum_product(1, rule.levels, _FIELD) for rule, each in zip(rules, signatures, strict=True))
            finer = partition.split(reduce(lambda total, each: total.plus(each, _FIELD), sums))
            if finer.count == partition.count:
                yield replace(partition, signatures=signatures)
                return
            handled += finer.count
            if 2 * finer.count > size or size <= min(handled, _FEW_STATES):  # further rounds would not pay
                finer = Partition.by(space, [space.model.state[slot].diagram for slot in space.slots])
            update(finer.count)
            yield (partition := finer)


def _scrambled(leaves: Floats) -> Indices:
    """So that a sum stands for the multiset of its terms, by the finaliser of SplitMix64. It is never 0."""
    bits = leaves.astype(np.uint64)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        bits = (bits ^ bits >> np.uint64(shift)) * np.uint64(factor)
    return 1 + bits % np.uint64(PRIME - 1)


def quotient(partition: Partition) -> tuple[Partition, Built]:
    """The model whose states are the blocks, now numbered breadth first. Each has the choices of its representative."""
    space, mdp = partition.space, _listed(partition)
    order = np.argsort(Digraph.of(mdp).depths(mdp.start > 0), kind="stable").astype(np.int32)
    numbers, choices = np.argsort(order).astype(np.int32), spread(mdp.first_choice, order)[1]
    mdp = replace(_with_choices(mdp, choices, np.diff(mdp.first_choice)[order]), start=mdp.start[order])
    blocks = partition.blocks.looked_up(np.append(0, numbers + 1))
    paid = np.zeros(len(space.model.program.payments), np.bool_)
    for rule, kept in zip(space.model.rules, space.choices, strict=True):
        for pay, where in rule.paying():
            paid[pay.source : pay.source + 1] |= bool(where & kept)
    states = replace(partition.representatives, rows=partition.representatives.rows[order])
    return replace(partition, blocks=blocks), Built(replace(mdp, successors=numbers[mdp.successors]), states, paid)


def _listed(partition: Partition) -> Mdp:
    space, model = partition.space, partition.space.model
    encoding, program, count = model.encoding, model.program, partition.count
    levels = range(encoding.last_band, encoding.last_band + bits_for(count))
    indicator = model.manager.thaw(_indicator(partition.blocks.frozen, levels))
    codes = np.pad(partition.representatives.rows - encoding.lows, ((0, 0), (0, 1))).astype(np.int32)
    parts, size = [], 0
    with progress.task("Listing the blocks", len(model.rules)) as update:
        rules = zip(model.rules, space.choices, space.regress(indicator, Semiring.REALS), strict=True)
        for done, (rule, kept, entering) in enumerate(rules):
            amounts = [rule.paid(account) for account in (None, *program.accounts)]
            frozen = entering.frozen
            allows, *pays = (encoding.classifier(each.frozen, len(rule.levels)) for each in (kept, *amounts))
            leads = encoding.classifier(frozen, len(rule.levels))
            for position, number in enumerate(rule.numbers.tolist()):
                codes[:, -1] = position
                own = codes[states := np.flatnonzero(allows(codes))]
                outcomes = _distributions(frozen, leads.descend(own), levels)
                TRANSITIONS.verify(size := size + len(outcomes[1]), "the minimised model")
                parts.append((states, np.full(len(states), number), *outcomes, *(each(own) for each in pays)))
            update(done)
    states, actions, widths, successors, chances, rewards, *costs = map(np.concatenate, zip(*parts, strict=True))
    beginning = (
        model.start.network(Semiring.REALS, space.slots).regress(frozen := indicator.frozen, frozen.support).frozen
    )
    _, starts, shares = _distributions(beginning, np.array([len(beginning.levels) - 1]), levels)
    by_action = Mdp(
        first_choice=np.zeros(count + 1, np.int32),
        first_outcome=offsets(widths),
        successors=successors,
        probabilities=chances,
        rewards=rewards,
        actions=actions.astype(np.int32),
        action_names=tuple(action.name for action in program.actions),
        start=np.bincount(starts, shares, count).astype(float),
        discount=float(program.discount),
        horizon=None if program.has_clock else program.horizon,
        costs=dict(zip(program.accounts, costs, strict=True)),
    )
    return _with_choices(by_action, np.lexsort((actions, states)), np.bincount(states, minlength=count))


def _with_choices(mdp: Mdp, choices: Indices, counts: Indices) -> Mdp:
    """These, in this order, with so many for each state."""
    outcomes = spread(mdp.first_outcome, choices)[1]
    return replace(
        mdp,
        first_choice=offsets(counts),
        first_outcome=offsets(np.diff(mdp.first_outcome)[choices]),
        successors=mdp.successors[outcomes],
        probabilities=mdp.probabilities[outcomes],
        rewards=mdp.rewards[choices],
        actions=mdp.actions[choices],
        costs={account: amounts[choices] for account, amounts in mdp.costs.items()},
    )


def _indicator(blocks: Frozen, levels: range) -> Frozen:
    """1 where the variables at these last levels spell the number of the state's block, counted from 0."""
    parts, first = [(np.full(2, LEAF), np.arange(2), np.arange(2))], 1
    for depth, level in enumerate(levels[::-1]):  # a node for each way in which a number can end
        rests, nowhere = first + np.arange(1 << depth), np.zeros(1 << depth, int)
        parts.append((np.full(2 << depth, level), np.r_[rests, nowhere], np.r_[nowhere, rests]))
        first += 1 << depth
    spelt = np.where(blocks.values > 0, first - 1 + blocks.values.astype(int), 0)
    base = first + (1 << len(levels))
    # A node with two equal children stands for that child.
    lows, highs = (np.where(blocks.is_leaf, spelt, base + each) for each in (blocks.lows, blocks.highs))
    by_node, lows, highs = (
        np.concatenate(each).astype(np.int32)
        for each in zip(*parts, (blocks.levels * ~blocks.is_leaf, lows, highs), strict=True)
    )
    return Frozen(by_node, lows, highs, 1.0 * (np.arange(len(by_node)) == 1))


def _distributions(frozen: Frozen, nodes: Indices, levels: range) -> tuple[Indices, Indices, Floats]:
    """Of the number spelt below each node: how many values it may have, those values, and their probabilities."""
    count, is_zero = len(nodes), frozen.is_leaf & (frozen.values == 0)
    owners, numbers = np.arange(count), np.zeros(count, np.int32)
    for level in levels:
        is_tested = frozen.levels[nodes] == level
        children = np.column_stack(
            [np.where(is_tested, each[nodes], nodes) for each in (frozen.lows, frozen.highs)]
        ).ravel()
        kept = np.flatnonzero(~is_zero[children])
        nodes, owners, numbers = children[kept], owners[kept >> 1], 2 * numbers[kept >> 1] + (kept & 1).astype(np.int32)
    chances = frozen.values[nodes]
    return np.bincount(owners, minlength=count), numbers, chances / np.bincount(owners, chances, count)[owners]

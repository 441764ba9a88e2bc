"""Policy evaluation for the explorer: what each plan earns from every product state, in each of its modes.

Only the suffix is solved here. The page finds the values of earlier steps by backward induction, since those of every
step would not fit in it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdplang.answer import Status
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import distinct, offsets, spread
from mdplang.policy.chain import InducedChain
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.policy.table import TablePolicy
from mdplang.report.clock import at_own_times, memories_after, times_of
from mdplang.solve import evaluate
from mdplang.solved import BaseSolution

_TOLERANCE = 1e-7  # enough for the digits that a page shows
_MOST_VALUES = 1_200_000  # product states times the modes of all plans
_MOST_PAIRS = 20_000_000  # states times memories, for which the page keeps an index
_MOST_BACKUPS = 2_000_000_000  # outcomes read by one induction; a browser takes some seconds for these


def attains_optimum(solution: BaseSolution) -> bool:
    """Whether `solution.values` are the policy's own."""
    plain = solution.status == Status.OPTIMAL and not solution.requirements
    return plain and not np.isposinf(solution.known_values()).any()


@dataclass(frozen=True, eq=False)
class Evaluation:
    mdp: Mdp
    policy: TablePolicy  # on every product state that any action can lead to
    steps: int  # before the suffix or the horizon
    tolerance: float

    @staticmethod
    def of(solution: BaseSolution, most_outcomes: int) -> Evaluation | None:
        """None if it is needless or too large, or the value is no total.

        Induction needs the page to hold the model, of so many outcomes.
        """
        mdp, policy = solution.model.mdp, solution.table
        if policy is None or not solution.model.program.has_rewards or solution.model.program.is_average:
            return None
        if mdp.horizon is None and attains_optimum(solution):
            return None
        steps = mdp.horizon or max(policy.memory.begins[-1], *(plan.settles for plan in policy.plans))
        if times_of(policy.states) is not None:
            policy, steps = at_own_times(policy), 0
        if (steps and len(mdp.successors) > most_outcomes) or mdp.state_count * len(policy.memory) > _MOST_PAIRS:
            return None
        backups_for_each = max(1.0, steps * len(mdp.successors) / max(mdp.choice_count, 1))
        modes = [plan.mode_count for plan in policy.plans]
        closed = _closed(mdp, policy, min(_MOST_VALUES / sum(modes), _MOST_BACKUPS / backups_for_each / max(modes)))
        return Evaluation(mdp, closed, steps, max(solution.tolerance, _TOLERANCE)) if closed else None

    @cached_property
    def suffixes(self) -> list[Floats] | None:
        """For each plan, (modes, product states): -inf where an undiscounted run may never end, NaN if not known."""
        return None if self.mdp.horizon else list(map(self._suffix, self.policy.plans))

    def _suffix(self, plan: Plan) -> Floats:
        suffix, fallback = plan.suffix, self.policy.fallback[self.policy.product_states[0]]
        product_states, planned = suffix.decisions()
        actions = np.where(planned == NO_ACTION, fallback[product_states], planned)
        induced = InducedChain.of(self._product(product_states, actions), suffix.with_actions(actions), 0)
        found = evaluate(induced.mdp, self.tolerance)
        with np.errstate(invalid="ignore"):
            rough = found.upper - found.lower > 2 * self.tolerance * np.maximum(np.abs(found.values), 1)
            return induced.mean(np.where(rough, np.nan, found.values)).reshape(plan.mode_count, -1)

    def _product(self, product_states: Indices, actions: Indices) -> Mdp:
        """The suffix's product, with only these choices."""
        mdp, policy = self.mdp, self.policy
        states, memories = policy.product_states
        choices = mdp.find_choices(states[product_states], actions)
        pairs = distinct((product_states.astype(np.int64) * mdp.choice_count + choices)[choices >= 0])
        acting, choices = np.divmod(pairs, max(mdp.choice_count, 1))
        after = memories_after(policy, memories[acting], states[acting], mdp.actions[choices], self.steps)
        owners, outcomes = spread(mdp.first_outcome, choices)
        return replace(
            mdp,
            first_choice=offsets(np.bincount(acting, minlength=len(states))),
            first_outcome=offsets(np.bincount(owners, minlength=len(after))),
            successors=policy.find_product_states(mdp.successors[outcomes], after[owners]),
            probabilities=mdp.probabilities[outcomes],
            rewards=mdp.rewards[choices],
            actions=mdp.actions[choices],
            start=np.where(memories == 0, mdp.start[states], 0.0),
            costs={},
        )


def _closed(mdp: Mdp, policy: TablePolicy, most: float) -> TablePolicy | None:
    """The same policy, which takes its fallback in the product states that are added. None if there are too many."""
    covered = np.zeros((len(policy.memory), mdp.state_count), np.bool_)
    parts = [policy.product_states]
    covered[parts[0][1], parts[0][0]] = True
    count = parts[0].shape[1]
    while count <= most and parts[-1].size and count < covered.size:
        parts.append(_fresh_successors(mdp, policy, parts[-1], covered))
        count += parts[-1].shape[1]
    if count > most:
        return None
    sources = np.arange(count, dtype=np.int32)
    sources[parts[0].shape[1] :] = -1
    plans = tuple(plan.pull(sources) for plan in policy.plans)
    return replace(policy, product_states=np.hstack(parts), plans=plans)


def _fresh_successors(mdp: Mdp, policy: TablePolicy, product_states: Indices, covered: Bools) -> Indices:
    """Under any action at any step. They are marked as covered."""
    states, memories = product_states
    owners, choices = spread(mdp.first_choice, states)
    of_choice, outcomes = spread(mdp.first_outcome, choices)
    successors, found = mdp.successors[outcomes], []
    for step in policy.memory.begins:
        after = policy.memory.after(memories[owners], states[owners], mdp.actions[choices], step)
        keys = (after * mdp.state_count)[of_choice] + successors
        found.append(distinct(keys[~covered.flat[keys]]))
        covered.flat[found[-1]] = True
    return np.array(np.divmod(np.concatenate(found), mdp.state_count)[::-1], np.int32)

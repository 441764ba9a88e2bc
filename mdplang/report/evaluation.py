"""Policy evaluation for the explorer: what each plan earns from every product state.

Only the suffix is solved here. The page finds the values of earlier steps by backward induction, since those of every
step would not fit in it.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mdplang.answer import Status
from mdplang.logic.product import spread
from mdplang.mdp import Bools, Floats, Indices, Mdp
from mdplang.mdp.layout import offsets
from mdplang.policy.plan import NO_ACTION, Plan
from mdplang.policy.table import TablePolicy
from mdplang.report.clock import at_own_times, memories_after, times_of
from mdplang.solve import evaluate
from mdplang.solved import BaseSolution

_TOLERANCE = 1e-7  # enough for the digits that a page shows
_MOST_VALUES = 1_200_000  # product states times plans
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
        """None if it is needless or too large. Induction needs the page to hold the model, of so many outcomes."""
        mdp, policy = solution.model.mdp, solution.policy
        if policy is None or not solution.model.program.has_rewards:
            return None
        if mdp.horizon is None and attains_optimum(solution):
            return None
        steps = mdp.horizon or max(policy.memory.begins[-1], *(plan.settles for plan in policy.plans))
        if times_of(policy.states) is not None:
            policy, steps = at_own_times(policy), 0
        if (steps and len(mdp.successors) > most_outcomes) or mdp.state_count * len(policy.memory) > _MOST_PAIRS:
            return None
        backups_for_each = max(1.0, steps * len(mdp.successors) / max(mdp.choice_count, 1))
        closed = _closed(mdp, policy, min(_MOST_VALUES / len(policy.plans), _MOST_BACKUPS / backups_for_each))
        return Evaluation(mdp, closed, steps, max(solution.tolerance, _TOLERANCE)) if closed else None

    @cached_property
    def suffixes(self) -> list[Floats] | None:
        """For each plan. A value is -inf where an undiscounted run may never end, and NaN where it is not known."""
        return None if self.mdp.horizon else list(map(self._suffix, self.policy.plans))

    def _suffix(self, plan: Plan) -> Floats:
        found = evaluate(self._chain(plan), self.tolerance)
        with np.errstate(invalid="ignore"):
            rough = found.upper - found.lower > 2 * self.tolerance * np.maximum(np.abs(found.values), 1)
        return np.where(rough, np.nan, found.values)

    def _chain(self, plan: Plan) -> Mdp:
        mdp, policy, planned = self.mdp, self.policy, plan.at(self.steps)
        states, memories = policy.product_states
        actions = np.where(planned == NO_ACTION, policy.fallback[states], planned)
        choices = mdp.find_choices(states, actions)
        acting = choices >= 0
        after = memories_after(policy, memories[acting], states[acting], actions[acting], self.steps)
        owners, outcomes = spread(mdp.first_outcome, choices[acting])
        return replace(
            mdp,
            first_choice=offsets(acting),
            first_outcome=offsets(np.bincount(owners, minlength=len(after))),
            successors=policy.find_product_states(mdp.successors[outcomes], after[owners]),
            probabilities=mdp.probabilities[outcomes],
            rewards=mdp.rewards[choices[acting]],
            actions=actions[acting],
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
    added = np.full(count - parts[0].shape[1], NO_ACTION, np.int32)
    plans = tuple(replace(plan, first=np.append(plan.first, added)) for plan in policy.plans)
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
        found.append(np.unique(keys[~covered.flat[keys]]))
        covered.flat[found[-1]] = True
    return np.array(np.divmod(np.concatenate(found), mdp.state_count)[::-1], np.int32)

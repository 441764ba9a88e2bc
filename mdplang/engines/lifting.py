"""Solve a smaller model that stands for this one, and bring its policy back."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from mdplang import abstraction
from mdplang.abstraction import Quotient
from mdplang.diagnostics import Diagnostic, warning
from mdplang.dynamics import Built
from mdplang.language import ir
from mdplang.logic import Alphabet, ProductAutomaton
from mdplang.mdp import Indices, Label
from mdplang.mdp.layout import offsets, spread
from mdplang.mdp.states import StateTable
from mdplang.policy.plan import Plan, actions_of
from mdplang.policy.table import TablePolicy
from mdplang.problem.definition import Problem, conditions_of

# Averaging can trap a run inside a block, or make a loop pay, so a rough model's total needs a discount.
HIGHEST_ROUGH_DISCOUNT = 0.99


@dataclass(frozen=True, eq=False)
class Reduction:
    full: Problem
    small: Problem
    quotient: Quotient
    method: str
    warnings: tuple[Diagnostic, ...]

    def lift(self, policy: TablePolicy, automaton: ProductAutomaton | None) -> TablePolicy:
        """Each state acts as its block does. `automaton` is the one whose memory the policy carries."""
        blocks = self.quotient.block_of_state
        members = np.argsort(blocks, kind="stable").astype(np.int32)
        sources, positions = spread(offsets(np.bincount(blocks)), policy.product_states[0])
        states = members[positions]

        def lift_plan(plan: Plan) -> Plan:
            pulled = plan.pull(sources)
            product_states, actions = pulled.decisions()
            return pulled.with_actions(self._lift_actions(states[product_states], actions))

        labels = [self.full.label(atom.condition) for atom in automaton.atoms] if automaton else []
        return replace(
            policy,
            states=self.full.states,
            plans=tuple(map(lift_plan, policy.plans)),
            product_states=np.array([states, policy.product_states[1][sources]], np.int32),
            memory=replace(policy.memory, letters=Alphabet.read(self.full.mdp, labels).in_step),
            fallback=self._lift_actions(np.arange(len(blocks), dtype=np.int32), policy.fallback[blocks]),
        )

    def _lift_actions(self, states: Indices, actions: Indices) -> Indices:
        small_choices = self.quotient.mdp.find_choices(self.quotient.block_of_state[states], actions)
        return actions_of(self.full.mdp, self.quotient.lift_choices(states, small_choices))


def reduce(problem: Problem) -> Reduction:
    program, conditions = problem.program, conditions_of(problem.program)
    mdp, averaged = problem.mdp, program.averaged
    # An averaged expression is an account, which blocks average, but for the value that it keeps once a run has ended.
    resting = (Label(np.where(mdp.terminal, problem.label(expr).at_rest, False)) for expr in averaged.values())
    labels = (*map(problem.label, conditions), *resting)
    quotient = None
    warnings: list[Diagnostic] = []
    for step in program.abstractions:
        warnings += _too_many_clusters(step, int(np.count_nonzero(~mdp.terminal)))
        if step.method == "minimize":
            further = abstraction.minimize(mdp, labels, float(step.within))
        elif step.method == "fluid":
            further = abstraction.cluster_by_fluid(mdp, labels, step.clusters, step.seed)
        else:
            further = abstraction.cluster_by_distance(mdp, labels, step.clusters)
        quotient = quotient.then(further) if quotient else further
        mdp, labels = further.mdp, further.labels
    assert quotient is not None
    if not (quotient.exact or program.is_average):
        mdp = replace(mdp, discount=min(mdp.discount, HIGHEST_ROUGH_DISCOUNT))
    small_labels = {
        expr: Label(label.at_rest, mdp.costs[account])  # type: ignore[arg-type]
        for (account, expr), label in zip(averaged.items(), labels[len(conditions) :], strict=True)
    }
    small_labels |= zip(conditions, labels, strict=False)
    small = Problem(
        replace(program, measures=(), abstractions=()),
        Built(mdp, StateTable.numbered(mdp.state_count), problem.built.paid),
        small_labels.__getitem__,
    )
    method = " + ".join(step.method + " within" * bool(step.within) for step in program.abstractions)
    return Reduction(problem, small, quotient, method, tuple(warnings))


def _too_many_clusters(step: ir.Abstraction, states: int) -> Iterator[Diagnostic]:
    if step.clusters > states:
        message = (
            f"there are more clusters ({step.clusters:,}) than states to cluster ({states:,}), so each has its own"
        )
        yield warning(message, step.span, "ask for fewer clusters, or remove this line")

"""The engines that list classes of states which behave alike, and hand that model to the explicit one."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial

import numpy as np

from mdplang.answer import Answer, Labelled, Score, StateValues
from mdplang.diagnostics import SpecError
from mdplang.diagrams import Classifier, Diagram
from mdplang.dynamics import Built, build, label
from mdplang.engines import explicit
from mdplang.engines.engine import Engine, Wishes
from mdplang.interval import Interval
from mdplang.language import ir
from mdplang.mdp import Floats, Indices
from mdplang.planning.structured import first_of
from mdplang.policy import Policy
from mdplang.policy.forms import Option, read_policy
from mdplang.policy.lifted import Blocks, LiftedPolicy, Orbits
from mdplang.policy.named import NamedPolicy
from mdplang.policy.table import TablePolicy
from mdplang.policy.uniform import RandomPolicy
from mdplang.problem import Problem, Question
from mdplang.symbolic.decisions import DecisionDiagram
from mdplang.symbolic.minimization import Partition, quotient, refinements
from mdplang.symbolic.observation import Observation
from mdplang.symbolic.orbits import orbit_program, orbit_sizes
from mdplang.symbolic.sets import StateSpace
from mdplang.symbolic.symmetry import Equivariance, Symmetry

_MOST_DRAWN = 30_000  # blocks, beyond which no diagram would be small enough


@dataclass(eq=False)
class _QuotientEngine(Engine):
    observation: Observation
    problem: Problem  # over the representatives
    classes: Orbits | Blocks
    note: str

    def solve(self, wishes: Wishes) -> Answer:
        answer, values = explicit.solve_problem(self.problem, *wishes)
        policy = answer.table and LiftedPolicy(answer.table, self.classes)
        decisions = partial(self._decisions, answer.table, values) if answer.table else None
        return replace(answer, policy=policy, engine_note=self.note, decisions=decisions)

    def _decisions(self, table: TablePolicy, values: Callable[[], StateValues]) -> dict[str, Labelled]:
        return {}

    def best(self, question: Question, tolerance: float) -> Interval:
        return explicit.best_figure(self.problem, question, tolerance)

    def evaluate(self, policy: Policy | Option, tolerance: float) -> Score | None:
        if isinstance(policy, LiftedPolicy) and self._has_classes_of(policy):
            return explicit.evaluate_policy(self.problem, policy.table, tolerance)
        if isinstance(policy, NamedPolicy):
            return explicit.evaluate_policy(self.problem, policy, tolerance)
        if isinstance(policy, RandomPolicy):
            problem = self._with_every_action()
            chances = read_policy(policy.chances(problem.mdp), problem.program, lambda: (problem.mdp, problem.states))
            return explicit.evaluate_policy(problem, chances, tolerance)
        return None

    def _with_every_action(self) -> Problem:
        return self.problem

    def _has_classes_of(self, policy: LiftedPolicy) -> bool:
        ours, theirs = self.classes.to_archive(), policy.classes.to_archive()
        return (
            (policy.variables, policy.actions) == (self.problem.program.variables, self.problem.mdp.action_names)
            and ours.keys() == theirs.keys()
            and all(np.array_equal(ours[name], theirs[name]) for name in ours)
        )


class SymmetricEngine(_QuotientEngine):
    name = "symmetry"

    def __init__(self, observation: Observation, symmetry: Symmetry) -> None:
        model, self._symmetry = observation.model, symmetry
        built = build(orbit_program(model, symmetry))
        names = dict.fromkeys(model.encoding.owners[slot].name for each in symmetry.classes for slot in each.slots[0])
        note = (
            f"Solved on {len(built.states):,} states, each standing for all that differ from it only in the order of "
            f"interchangeable elements of {', '.join(f'`{name}`' for name in names)}."
        )
        super().__init__(observation, _problem(model.program, built, built), Orbits(symmetry), note)

    @cached_property
    def state_count(self) -> int | None:
        """Runs reach whole orbits if they begin in whole ones."""
        model = self.observation.model
        start = Equivariance(model, [], {model.start: []})
        if all(start.holds(members, None) for members in self._symmetry.classes):
            return orbit_sizes(self._symmetry, self.problem.states.rows)
        return self.observation.state_count

    def _with_every_action(self) -> Problem:
        built = build(orbit_program(self.observation.model, self._symmetry, every_action=True))
        return _problem(self.problem.program, built, built)


class MinimisingEngine(_QuotientEngine):
    name = "symbolic"

    def __init__(self, observation: Observation, partition: Partition) -> None:
        self.partition, problem = _problem_on_blocks(partition)
        blocks = "1 block" if partition.count == 1 else f"{partition.count:,} blocks"
        note = f"Solved on {blocks} of states that behave alike, found on decision diagrams."
        super().__init__(observation, problem, blocks_of(self.partition), note)

    @property
    def state_count(self) -> int | None:
        return self.observation.state_count

    def evaluate(self, policy: Policy | Option, tolerance: float) -> Score | None:
        return super().evaluate(policy, tolerance) or evaluate_on_blocks(self.observation, policy, tolerance)

    def _decisions(self, table: TablePolicy, values: Callable[[], StateValues]) -> dict[str, Labelled]:
        """As `Blocks.actions`: a state takes its representative's action if that does the same there."""
        assert isinstance(self.classes, Blocks)
        space, (states, memories) = self.partition.space, table.product_states
        if self.partition.count > _MOST_DRAWN:
            return {}

        def by_block(values: Floats | Indices) -> Diagram:
            return self.partition.blocks.looked_up(np.append(0, values))

        actions, is_first = table.fallback.copy(), (memories == 0) & (table.plans[0].first >= 0)
        actions[states[is_first]] = table.plans[0].first[is_first]
        wanted, own = by_block(self.classes.signatures_of(table.states, actions.clip(0))), by_block(actions)
        alike = [
            kept & each.equals(wanted) for kept, each in zip(space.choices, self.partition.signatures, strict=True)
        ]
        same = [each & rule.action.diagram.equals(own) for each, rule in zip(alike, space.model.rules, strict=True)]
        found = {"policy": labelled_policy(space, first_of(space, same, alike))}
        if not space.model.program.has_rewards:
            return found
        with suppress(SpecError):  # it may have no optimum without its requirements
            first = np.nan_to_num(values().first, nan=-np.inf, posinf=np.inf, neginf=-np.inf)
            found["value"] = labelled_values(space, by_block(first))
        return found


def labelled_policy(space: StateSpace, actions: Diagram) -> Labelled:
    encoding, names = space.model.encoding, [each.name for each in space.model.program.actions]
    return DecisionDiagram(space.model.program, encoding.classifier(((actions + 1) * space.going).frozen)), names


def labelled_values(space: StateSpace, values: Diagram) -> Labelled:
    encoding, (numbers, leaves) = space.model.encoding, values.numbered()
    diagram = DecisionDiagram(space.model.program, encoding.classifier(((numbers + 1) * space.reachable).frozen))
    return diagram, leaves.tolist()


def evaluate_on_blocks(observation: Observation, policy: Policy | Option, tolerance: float) -> Score | None:
    """For the policy of another model with the same variables, if it knows every state that this one can act in."""
    model = observation.model
    if not isinstance(policy, LiftedPolicy) or not isinstance(policy.classes, Blocks):
        return None
    if policy.variables != model.program.variables:
        return None
    theirs = model.encoding.diagram(policy.classes.blocks)
    # States of one block may have their own names for the same choice, so those are told apart too.
    observed = [theirs, *map(model.encoding.diagram, policy.classes.by_action(len(model.encoding.slots)))]
    space = observation.space_with(observed)
    if space.going & theirs.equals(0):
        return None
    *_, partition = refinements(observation, space, observed)
    _, problem = _problem_on_blocks(partition)
    return explicit.evaluate_policy(problem, policy.on(problem.states), tolerance)


def blocks_of(partition: Partition) -> Blocks:
    model = partition.space.model
    encoding, rules = model.encoding, model.rules
    parts = [
        encoding.classifier(each.frozen, len(rule.levels))
        for rule, each in zip(rules, partition.signatures, strict=True)
    ]
    roots, signatures = np.zeros((2, len(model.program.actions)), np.int32), Classifier.joined(parts)
    for rule, end in zip(rules, np.cumsum([len(each.values) for each in parts]).tolist(), strict=True):
        roots[0, rule.numbers], roots[1, rule.numbers] = end - 1, np.arange(len(rule.numbers))
    return Blocks(encoding.classifier(partition.blocks.frozen), signatures, roots)


def _problem_on_blocks(partition: Partition) -> tuple[Partition, Problem]:
    partition, built = quotient(partition)
    # The diagrams have shown that no run meets a fault in what is observed.
    return partition, _problem(partition.space.model.program, built, replace(built, before_horizon=0, by_horizon=0))


def _problem(program: ir.Program, built: Built, labelled: Built) -> Problem:
    labels: Callable[[ir.Expr], object] = cache(partial(label, built=labelled))
    return Problem(program, built, labels, is_whole=False)  # type: ignore[arg-type]

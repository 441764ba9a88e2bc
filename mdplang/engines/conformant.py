"""A fixed sequence of actions as a policy, with its proven figures."""

from __future__ import annotations

from dataclasses import replace
from time import perf_counter

import numpy as np

from mdplang.answer import Answer, Status
from mdplang.checker.diagram_verdict import Evaluator
from mdplang.checker.diagrams import DiagramPlan
from mdplang.checker.scoring import blank_figures
from mdplang.diagnostics import fault
from mdplang.engines.engine import Engine, Wishes
from mdplang.engines.symbolic import DIAGRAM_WORK, limited
from mdplang.language import ir
from mdplang.planning.conformant import shortest_sequence
from mdplang.planning.structured import StructuredSolver
from mdplang.policy.lifted import Blocks, LiftedPolicy
from mdplang.policy.nearest import guard_slots
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy
from mdplang.problem.symbolic import SymbolicProblem
from mdplang.symbolic import SymbolicModel
from mdplang.symbolic.minimization import Partition
from mdplang.symbolic.observation import Observation


class ConformantEngine(Engine):
    name = "symbolic"

    def __init__(self, program: ir.Program) -> None:
        if program.is_average or program.averaged:
            hint = "leave out the averages, or use `mdplang compile`"
            raise fault("a sequence that ends has no long-run average", hint=hint)
        if program.has_clock:
            message = "a fixed sequence cannot be found where the horizon is read, by `time` or by `when ended`"
            raise fault(message, hint="leave out the `horizon`, and count any steps in a variable of your own")
        with limited(DIAGRAM_WORK):
            self._observation = Observation(SymbolicModel(program))

    @property
    def state_count(self) -> int | None:
        return self._observation.state_count

    def solve(self, wishes: Wishes) -> Answer:
        began, program = perf_counter(), self._observation.model.program
        with limited(DIAGRAM_WORK):
            sequence = shortest_sequence(self._observation.space)
            answer = self._without_sequence() if sequence is None else self._scored(sequence, wishes.tolerance)
        return replace(
            answer, method="conformant", warnings=program.warnings, seconds={"solve": perf_counter() - began}
        )

    def _without_sequence(self) -> Answer:
        program = self._observation.model.program
        requirements, measures = blank_figures(program.requirements), blank_figures(program.measures)
        note = "`mdplang compile` looks for a policy that sees the state"
        return Answer(Status.INFEASIBLE, requirements=requirements, measures=measures, note=note)

    def _scored(self, sequence: list[int], tolerance: float) -> Answer:
        space = self._observation.space
        problem, program = SymbolicProblem(space, ended_by=len(sequence)), space.model.program
        plan = DiagramPlan(tuple(map(space.model.manager.diagram, sequence)), None)
        card = Evaluator(problem, StructuredSolver(problem), tolerance).score([(1.0, plan)])
        is_broken = any(figure.met is False for figure in card.requirements.values())
        is_proven = card.proven and card.meets_requirements
        wishes = [f"`{line.name}`" for line in program.requirements if line.threshold is None]
        unpaid = (space.model.state[each.slot].diagram for each in program.variables if each.name == ir.UNPAID)
        acting = (space.starts & space.going).without(space.model.manager.union(unpaid))
        return Answer(
            Status.VIOLATED if is_broken else Status.OPTIMAL if is_proven else Status.UNPROVEN,
            card.value,
            card.bounds,
            self._policy(sequence),
            card.requirements,
            card.measures,
            tolerance,
            note=f"the search did not try to make the most or least of {', '.join(wishes)}" if wishes else None,
            sequence=tuple(program.actions[each].name for each in sequence) if acting else (),
        )

    def _policy(self, sequence: list[int]) -> LiftedPolicy:
        """All states are one block."""
        model, everything = self._observation.model, Partition.by(self._observation.space, [])
        plan = Plan.of_steps(np.array([each], np.int32) for each in sequence or [ir.NO_ACTION])
        table = TablePolicy.of_plan(
            everything.representatives, tuple(each.name for each in model.program.actions), plan
        )
        table = replace(table, guards=guard_slots(model.program), signatures=model.program.actions.signatures)
        return LiftedPolicy(table, Blocks(model.encoding.classifier(model.manager.one.frozen)))

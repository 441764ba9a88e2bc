"""The engine that works on decision diagrams: by minimising the model if that leaves few blocks, or else directly."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property, partial
from itertools import chain
from time import perf_counter
from typing import TypeVar

import numpy as np

from mdplang import work
from mdplang.answer import Answer, Labelled, Score, Status
from mdplang.checker.diagram_verdict import Evaluator, Mixture
from mdplang.checker.diagrams import DiagramPlan, is_complete, upper_values
from mdplang.checker.scoring import blank_figures
from mdplang.diagnostics import LimitError
from mdplang.diagrams import ADVICE, Diagram, Semiring
from mdplang.dynamics import STATES
from mdplang.engines.engine import Engine, Wishes
from mdplang.engines.quotients import MinimisingEngine, evaluate_on_blocks, labelled_policy, labelled_values
from mdplang.interval import Interval
from mdplang.language import ir
from mdplang.limits import Limit
from mdplang.logic import Memory
from mdplang.planning.structured import StructuredSolver, decision
from mdplang.planning.structured_search import Search
from mdplang.policy import Policy
from mdplang.policy.forms import Option
from mdplang.policy.lifted import Blocks, LiftedPolicy
from mdplang.policy.named import NamedPolicy
from mdplang.policy.nearest import guard_slots
from mdplang.policy.plan import Plan
from mdplang.policy.table import TablePolicy
from mdplang.problem import Question
from mdplang.problem.definition import wants_more
from mdplang.problem.symbolic import VALUE, Chance, SymbolicProblem
from mdplang.symbolic import SymbolicModel, UnsupportedError
from mdplang.symbolic.minimization import Partition, refinements
from mdplang.symbolic.observation import Observation

Found = TypeVar("Found")

DIAGRAM_WORK = Limit("diagram_work", 100_000_000_000, "units of work")

FEW_BLOCKS = 30_000  # up to which the explicit engine is the better one for any question
_FEW_STATES = 10  # times that, up to which the blocks are worth any work
_QUICK_WORK = 1_500_000_000  # in which that must show
_DRAWN_PRECISION = 1e-6
_UNASKED_SHARE = 0.15  # of the limit on work, if nobody asked for this engine


def symbolic_engine(program: ir.Program, observation: Observation | None = None) -> Engine:
    """With an `observation`, it is a last resort, and so gives up sooner."""
    with limited(limit := _limit(observation)):
        observation = observation or Observation(SymbolicModel(program))
        try:
            problem = SymbolicProblem(observation.space)
        except UnsupportedError as refusal:
            if minimised := _minimised(observation):
                return minimised
            raise refusal from None
        space = observation.space
        needs_blocks = program.abstractions or any(each.role == "hidden" for each in program.variables)
        if (needs_blocks or space.size_of(space.reachable, space.slots) <= _FEW_STATES * FEW_BLOCKS) and (
            minimised := _minimised(observation)
        ):
            return minimised
    with suppress(LimitError, work.OverBudgetError), work.metered(work.Meter(_QUICK_WORK)):
        if minimised := _minimised(observation, FEW_BLOCKS):
            return minimised
    return StructuredEngine(observation, problem, limit)


def minimising_engine(program: ir.Program, observation: Observation | None = None) -> MinimisingEngine:
    with limited(_limit(observation)):
        if minimised := _minimised(observation or Observation(SymbolicModel(program))):
            return minimised
    raise UnsupportedError.of(f"a model with more than {STATES.value // 4:,} blocks", None, "make the model smaller")


def _limit(observation: Observation | None) -> Limit:
    is_unasked = observation and DIAGRAM_WORK.value == DIAGRAM_WORK.default
    return replace(DIAGRAM_WORK, default=int(_UNASKED_SHARE * DIAGRAM_WORK.default)) if is_unasked else DIAGRAM_WORK


def _minimised(observation: Observation, most_blocks: int | None = None) -> MinimisingEngine | None:
    for partition in refinements(observation, observation.space):
        if partition.count > (STATES.value // 4 if most_blocks is None else most_blocks):
            return None
    return MinimisingEngine(observation, partition)


@contextmanager
def limited(limit: Limit) -> Iterator[None]:
    try:
        with work.metered(work.Meter(limit.value)):
            yield
    except work.OverBudgetError:
        advice = ADVICE + ", let it work longer with `--engine symbolic`" * (limit is not DIAGRAM_WORK)
        raise limit.error("solving on decision diagrams", advice=advice) from None


class StructuredEngine(Engine):
    name = "symbolic"

    def __init__(self, observation: Observation, problem: SymbolicProblem, limit: Limit = DIAGRAM_WORK) -> None:
        self._observation, self._problem, self._limit = observation, problem, limit

    @property
    def state_count(self) -> int | None:
        return self._observation.state_count

    def solve(self, wishes: Wishes) -> Answer:
        answer = self._or_on_blocks(lambda: self._solve(wishes), lambda engine: engine.solve(wishes))
        if answer.status == Status.UNPROVEN and (minimised := self._minimised):
            return minimised.solve(wishes)
        return answer

    def best(self, question: Question, tolerance: float) -> Interval | None:
        return self._or_on_blocks(lambda: self._best(question, tolerance), lambda each: each.best(question, tolerance))

    def evaluate(self, policy: Policy | Option, tolerance: float) -> Score | None:
        return self._or_on_blocks(lambda: self._score(policy, tolerance), lambda each: each.evaluate(policy, tolerance))

    def _or_on_blocks(self, directly: Callable[[], Found], on_blocks: Callable[[Engine], Found]) -> Found:
        """The explicit engine has more ways."""
        try:
            with limited(self._limit):
                return directly()
        except UnsupportedError as refusal:
            if not self._minimised:
                raise refusal from None
        return on_blocks(self._minimised)

    @cached_property
    def _minimised(self) -> Engine | None:
        with suppress(LimitError), limited(self._limit):
            return _minimised(self._observation)
        return None

    def _solve(self, wishes: Wishes) -> Answer:
        began, program = perf_counter(), self._problem.program
        answer, policy = Search(self._problem, wishes.tolerance).solve()
        if wishes.deterministic and policy[1:]:
            raise UnsupportedError.of("`--deterministic` for a model with so many blocks", None, "leave it out")
        return replace(
            answer,
            policy=self._lifted(policy) if policy else None,
            policies={line.name: self._score_line(line, wishes.tolerance) for line in program.policies},
            engine_note="Solved on decision diagrams.",
            decisions=partial(self._decisions, policy[0][1]) if policy else None,
            warnings=program.warnings,
            seconds={"abstract": 0.0, "solve": perf_counter() - began, "explain": 0.0},
        )

    def _best(self, question: Question, tolerance: float) -> Interval:
        form = question.subject.arithmetic if isinstance(question.subject, ir.Total) else None
        if form and not isinstance(form, ir.WeightedSum):
            raise UnsupportedError.of("the best of a figure that is not a sum of totals", question.span)
        search = Search(self._problem, tolerance)
        worth, (policy, dual) = search.best(self._problem.preference(question), [])
        found = replace(search.evaluator.expect(policy, worth, np.inf), upper=dual.upper)
        if isinstance(form, ir.WeightedSum):
            sign = 1.0 if wants_more(question) else -1.0
            return Interval.combine([(sign, found), (1.0, Interval.exactly(float(form.constant)))])
        ((sign, chance),) = worth
        found = found.times(sign).clipped(0.0, 1.0)
        return found if isinstance(chance, Chance) and chance.verdict else found.complement()

    def _score(self, policy: Policy | Option, tolerance: float) -> Score | None:
        if isinstance(policy, NamedPolicy):
            return self._score_line(policy.line, tolerance)
        if isinstance(policy, LiftedPolicy) and (plans := self._plans_of(policy)):
            return self._evaluator(tolerance).score(plans)
        return evaluate_on_blocks(self._observation, policy, tolerance)

    def _decisions(self, plan: DiagramPlan) -> dict[str, Labelled]:
        problem, space, first = self._problem, self._problem.space, next(iter(plan.timed), plan.suffix)
        found = {} if first is None else {"policy": labelled_policy(space.base, space.given(first, 0))}
        if not problem.program.has_rewards:
            return found
        with suppress(LimitError, work.OverBudgetError), work.metered(work.Meter(_QUICK_WORK)):
            if (values := upper_values(problem, VALUE, StructuredSolver(problem), _DRAWN_PRECISION)) is not None:
                found["value"] = labelled_values(space.base, values)
        return found

    def _evaluator(self, tolerance: float) -> Evaluator:
        return Evaluator(self._problem, StructuredSolver(self._problem), tolerance)

    def _score_line(self, line: ir.NamedPolicy, tolerance: float) -> Score:
        problem, space = self._problem, self._problem.space.base
        chosen = [
            kept & self._observation.chosen(line, rule)
            for rule, kept in zip(space.model.rules, space.choices, strict=True)
        ]
        reached = space.model.manager.union(space.layers(space.starts, chosen, problem.program.horizon))
        if stranded := (reached & space.going).without(space.owning(chosen)):
            raise NamedPolicy(problem.program, line).fault_in(space.example(stranded)[0])
        if problem.must_end and space.lingering(reached & space.going, chosen)[0]:
            return Score(
                None, None, blank_figures(problem.program.requirements), blank_figures(problem.program.measures)
            )
        # Elsewhere it takes any action, or heads for an end, which changes none of its figures.
        others = (
            space.weak_plan(space.reachable.without(space.going), problem.choices)
            if problem.must_end
            else problem.choices
        )
        own = (reached & space.going).choose(decision(space, chosen), decision(space, others))
        return self._evaluator(tolerance).score(
            [(1.0, DiagramPlan((own,) * problem.steps, None if problem.has_horizon else own))]
        )

    def _lifted(self, policy: Mixture) -> LiftedPolicy:
        """A block holds the states in which every plan acts alike, at every step and with every memory."""
        problem, space = self._problem, self._problem.space
        model, memories, joint = space.model, range(len(space.joint.progress)), space.joint
        timetables = [[*plan.timed, *([] if plan.suffix is None else [plan.suffix])] for _, plan in policy]
        decisions = {
            each: [space.given(each, memory) for memory in memories] for each in dict.fromkeys(chain(*timetables))
        }
        letters, fallback = self._letters(), decision(space, space.choices)
        partition = Partition.by(space.base, list(dict.fromkeys([fallback, *letters, *chain(*decisions.values())])))
        states = partition.representatives

        def at_blocks(diagrams: list[Diagram]) -> np.ndarray:
            codes = states.rows - model.encoding.lows
            return np.array([model.encoding.classifier(each.frozen)(codes) for each in diagrams], np.int32)

        table = TablePolicy(
            states=states,
            actions=tuple(action.name for action in model.program.actions),
            horizon=None if model.program.has_clock else model.program.horizon,
            weights=np.array([weight for weight, _ in policy]),
            plans=tuple(Plan.of_steps(at_blocks(decisions[each]).ravel() for each in own) for own in timetables),
            product_states=np.indices((len(memories), len(states)), np.int32).reshape(2, -1)[::-1].copy(),
            memory=Memory(joint.begins, space.moves, at_blocks(letters).T.copy()),
            progress=tuple(map(joint.describe, memories)),
            fallback=at_blocks([fallback])[0],
            guards=guard_slots(problem.program),
            signatures=model.program.actions.signatures,
        )
        return LiftedPolicy(table, Blocks(model.encoding.classifier(partition.blocks.frozen)))

    def _letters(self) -> list[Diagram]:
        """For each action, or one for all."""
        space = self._problem.space
        if not space.joint.reads_actions:
            return [space.letter_at_rest]
        by_number = {
            number: (rule.action.diagram.equals(number) & rule.guard).sum_product(letters, rule.levels, Semiring.REALS)
            for rule, letters in zip(space.model.rules, space.letters, strict=True)
            for number in rule.numbers.tolist()
        }
        return [by_number[number] for number in sorted(by_number)]

    def _plans_of(self, policy: LiftedPolicy) -> Mixture | None:
        """None unless it is a policy of this engine, which remembers nothing or what this model's monitors do."""
        problem, space, table, blocks = self._problem, self._problem.space, policy.table, policy.classes
        model = space.model
        is_alike = (policy.variables, policy.actions) == (
            model.program.variables,
            tuple(each.name for each in model.program.actions),
        )
        if not isinstance(blocks, Blocks) or blocks.signatures or not is_alike:
            return None
        theirs, settles = model.encoding.diagram(blocks.blocks), max(plan.settles for plan in table.plans)
        if (
            not model.encoding.slots_of(theirs.frozen.support) <= space.slots
            or settles > problem.steps
            or table.horizon not in (None, model.program.horizon)
        ):
            return None

        def by_state(values: np.ndarray) -> Diagram:
            return theirs.looked_up(np.append(ir.NO_ACTION, values))

        remembers = len(table.memory) > 1
        if remembers and not (
            table.memory.begins == space.joint.begins
            and np.array_equal(table.memory.moves, space.moves)
            and [by_state(each) * space.going for each in table.memory.letters.T]
            == [each * space.going for each in self._letters()]
        ):
            return None
        numbers = space.by_memory(np.arange(len(table.memory)))

        def at(plan: Plan, step: int) -> Diagram:
            rows = plan.at(step).reshape(len(table.memory), -1)
            return sum(
                (numbers.equals(memory) * by_state(each) for memory, each in enumerate(rows)), model.manager.zero
            )

        plans = [
            DiagramPlan(
                tuple(at(plan, step) for step in range(problem.steps)),
                None if problem.has_horizon else at(plan, problem.steps),
            )
            for plan in table.plans
        ]
        return (
            list(zip(table.weights.tolist(), plans, strict=True))
            if all(is_complete(problem, each) for each in plans)
            else None
        )

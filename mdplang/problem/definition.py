"""A built model with the questions that are asked of it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

from mdplang.diagnostics import SpecError, fault
from mdplang.dynamics import Built
from mdplang.language import ir, walk
from mdplang.logic import atoms_of
from mdplang.mdp import Label, Mdp
from mdplang.mdp.graph import almost_surely_reach
from mdplang.mdp.states import StateTable
from mdplang.problem.criterion import Criterion, Discounted, FiniteHorizon, LongRunAverage, ShortestPath
from mdplang.problem.objectives import Average, Payoff, Total

Question = ir.Requirement | ir.Measure


@dataclass(frozen=True, eq=False)
class Problem:
    program: ir.Program
    built: Built
    label: Callable[[ir.Expr], Label]
    is_whole: bool = True  # or else each state stands for all that the questions cannot tell from it

    @property
    def atom_labels(self) -> tuple[Label, ...]:
        """What the requirements and measures can see of a state: their atoms, and the expressions that they average."""
        return tuple(map(self.label, (*conditions_of(self.program), *self.program.averaged.values())))

    @cached_property
    def mdp(self) -> Mdp:
        """With an account for each expression that is averaged."""
        mdp = self.built.mdp
        averaged = {name: self.label(expr).by_choice(mdp).astype(float) for name, expr in self.program.averaged.items()}
        return replace(mdp, costs={**mdp.costs, **averaged}) if averaged else mdp

    def payoff(self, form: ir.WeightedSum, rounded: int = 0) -> Payoff:
        """Without its constant."""
        if form.kind == "total":
            return Total(form.weights, rounded)
        resting = {name: self.label(expr).at_rest.astype(float) for name, expr in self.program.averaged.items()}
        (name, weight), *others = form.weights or [("", 0)]
        is_share = not others and weight == 1 and name in resting and self.program.averaged[name].type == "bool"
        return Average(form.weights, rounded, resting=resting, is_share=is_share)

    @property
    def states(self) -> StateTable:
        return self.built.states

    @property
    def requirements(self) -> tuple[ir.Requirement, ...]:
        return self.program.requirements

    @cached_property
    def criterion(self) -> Criterion:
        if self.mdp.horizon is not None:
            return FiniteHorizon(self.mdp.horizon)
        if self.mdp.discount < 1:
            return Discounted(self.mdp.discount)
        return LongRunAverage() if counts_endless_runs(self.program) else ShortestPath()

    @property
    def has_endless_runs(self) -> bool:
        """Whether any that count may go on for ever."""
        return self.program.horizon is None and not isinstance(self.criterion, ShortestPath)

    def verify_can_end(self) -> None:
        if isinstance(self.criterion, ShortestPath) and not self.program.is_reachability:
            endless = (self.mdp.start > 0) & ~almost_surely_reach(self.mdp, self.mdp.terminal)[0]
            if endless.any():
                raise never_ends(
                    self.program, self.states.show(int(endless.argmax())) if self.mdp.terminal.any() else None
                )

    def requiring(self, requirements: Iterable[ir.Requirement]) -> "Problem":
        return replace(self, program=replace(self.program, requirements=tuple(requirements)))


def counts_endless_runs(program: ir.Program) -> bool:
    """For a spec with no discount and no horizon."""
    return program.is_average or (not program.has_rewards and not program.is_reachability)


def never_ends(program: ir.Program, start: str | None) -> SpecError:
    """`start` is a state from which no policy is sure to end, or None if no terminal state can be reached at all."""
    cause = (
        f"from {start}, no policy is sure to reach a terminal state" if start else "no terminal state can be reached"
    )
    goals = [place.span for place in program.grid.places if place.terminal] if program.grid else []
    spans = [*goals, program.terminal.span, *(rule.span for rule in program.rules), *program.payments]
    hint = (
        "add a terminal state that is sure to be reached (`goal`, `terminal when`), a `discount` or a `horizon`; "
        "for the reward per step of an endless run, add `criterion average`"
    )
    tasks = (each for each in program.requirements if wants_more(each) and _is_task(each.subject))
    if start is None and (task := next(tasks, None)):
        named = f"`terminal when met({task.name})`" if task.name.isidentifier() else ""
        advice = named or f"a name, as in `require job: {task.text}`, and `terminal when met(job)`"
        hint = f"to end the run when the task is done, add {advice}; or add a `discount` or a `horizon`"
    return fault(f"the run may never end, so it has no total reward: {cause}", next(filter(None, spans), None), hint)


def conditions_of(program: ir.Program) -> tuple[ir.Expr, ...]:
    """The atoms of every requirement and measure."""
    subjects = (question.subject for question in program.questions)
    formulas = (subject for subject in subjects if not isinstance(subject, ir.Total))
    return tuple(dict.fromkeys(atom.condition for formula in formulas for atom in atoms_of(formula)))


def kind_of(question: Question) -> Literal["probability", "total", "average"]:
    return question.subject.kind if isinstance(question.subject, ir.Total) else "probability"


def wants_more(question: Question) -> bool:
    if isinstance(question, ir.Measure):
        return kind_of(question) == "probability"
    return question.relation in (">=", "max")


def is_certain(question: Question) -> bool:
    """Whether it allows no risk at all."""
    if isinstance(question, ir.Measure) or kind_of(question) != "probability":
        return False
    return question.threshold == (1 if wants_more(question) else 0)


def _is_task(formula: object) -> bool:
    """Whether it asks for something to happen, after which it is done."""
    match formula:
        case ir.Temporal("F" | "U", operands):
            return not any(isinstance(node, ir.Temporal) and node.operator in "GW" for node in walk(operands))
        case ir.Connect("and" | "or", operands):
            return all(map(_is_task, operands))
    return False

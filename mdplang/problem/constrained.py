"""A problem as a lexicographic constrained MDP, on the product of its model with its formulas' monitors."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from mdplang.diagnostics import fault
from mdplang.language import ir, walk
from mdplang.logic import Monitor, Product, ProductAutomaton, product_with
from mdplang.mdp import Mdp
from mdplang.mdp.repeats import without_repeats
from mdplang.problem.criterion import Criterion, LongRunAverage
from mdplang.problem.definition import Problem, Question, is_certain, wants_more
from mdplang.problem.objectives import Average, Event, Objective, Payoff, Quantity, value_under


@dataclass(frozen=True)
class Constraint:
    """The objective must be at least the threshold."""

    name: str
    objective: Objective
    threshold: Fraction

    @staticmethod
    def of(requirement: ir.Requirement, quantity: Quantity) -> Constraint:
        """A probability or a share above a half is stated by its complement, so that a small risk keeps its digits."""
        assert requirement.threshold is not None
        sign, threshold = 1 if wants_more(requirement) else -1, requirement.threshold
        if isinstance(quantity, Event) and 2 * threshold > 1:
            sign, quantity, threshold = -sign, quantity.complement, 1 - threshold
        elif isinstance(quantity, Average) and quantity.is_share and 2 * threshold > 1:
            sign, quantity, threshold = -sign, replace(quantity, complemented=True), 1 - threshold
        return Constraint(requirement.name, Objective(sign, quantity), sign * threshold)

    @property
    def size(self) -> float:
        return abs(float(self.threshold))


@dataclass(frozen=True, eq=False)
class ConstrainedMdp:
    """Maximise each objective in turn, among the policies that meet the constraints and avoid the forbidden events."""

    product: Product
    automaton: ProductAutomaton | None
    quantities: Mapping[str, Quantity]  # of the questions that the product follows, by name
    criterion: Criterion
    whole: Product  # `product` leaves out the choices that a limit of 0 rules out
    forbidden: frozenset[Event] = frozenset()
    constraints: tuple[Constraint, ...] = ()
    objectives: tuple[Objective, ...] = ()

    @staticmethod
    def of(problem: Problem) -> ConstrainedMdp:
        return ConstrainedMdp.following(problem, problem.requirements, prune=True).requiring(problem.requirements)

    @staticmethod
    def following(
        problem: Problem,
        questions: Sequence[Question],
        product: Product | None = None,
        prune: bool = False,
        endless: bool = False,
    ) -> ConstrainedMdp:
        """With nothing asked yet. `prune` leaves out the choices that lose, at once, a formula that must be certain.

        `endless` asks for monitors that can judge endless runs even if none count.
        """
        product, automaton = product or Product.of(_choices_that_differ(problem, questions)), None
        quantities: dict[str, Quantity] = {
            each.name: payoff_of(problem, each) for each in questions if isinstance(each.subject, ir.Total)
        }
        if formulas := [(each, each.subject) for each in questions if not isinstance(each.subject, ir.Total)]:
            endless |= problem.has_endless_runs
            monitors = [Monitor(formula, question.name, endless=endless) for question, formula in formulas]
            certain = [
                (which, wants_more(each)) for which, (each, _) in enumerate(formulas) if prune and is_certain(each)
            ]
            automaton = ProductAutomaton(problem.mdp, monitors, problem.label, certain)
            product = product_with(product, automaton)
            quantities |= {
                each.name: Event(product, automaton, which, True) for which, (each, _) in enumerate(formulas)
            }
        return ConstrainedMdp(product, automaton, quantities, problem.criterion, product)

    def requiring(
        self, requirements: Iterable[ir.Requirement], last: Sequence[Objective] | None = None
    ) -> ConstrainedMdp:
        """Each `max` and `min` is an objective, in its order, before the last ones: by default, the value."""
        forbidden, constraints, objectives = set(), [], []
        for requirement in requirements:
            if requirement.threshold is None:
                objectives.append(self.preference(requirement))
            elif is_certain(requirement):
                forbidden.add(self.failure(requirement))
            else:
                constraints.append(Constraint.of(requirement, self.quantities[requirement.name]))
        product = self.whole
        for objective in (
            each.objective for each in constraints if not each.threshold and each.objective.is_total_cost
        ):
            if all((objective.gains(stage.mdp) <= 0).all() for stage in product.stages):
                product = product.restrict([objective.gains(stage.mdp) == 0 for stage in product.stages])
        lines = frozenset(forbidden), tuple(constraints), (*objectives, *([self.value] if last is None else last))
        return ConstrainedMdp(product, self.automaton, self.quantities, self.criterion, self.whole, *lines)

    def preference(self, question: Question) -> Objective:
        """What is most favourable to it. For a formula, that is the least probability of failure."""
        if isinstance(quantity := self.quantities[question.name], Event):
            return Objective(-1, self.failure(question))
        return Objective(1 if wants_more(question) else -1, quantity)

    def failure(self, question: Question) -> Event:
        event = self.quantities[question.name]
        assert isinstance(event, Event)
        return event.complement if wants_more(question) else event

    @property
    def value(self) -> Objective:
        return value_under(self.criterion)

    @property
    def is_stationary(self) -> bool:
        """Whether no constraint, clock or dead end stands in the way of solving the product as it is."""
        is_plain = not self.constraints and not self.forbidden and len(self.product.stages) == 1
        return is_plain and np.array_equal(self.product.ends, self.product.tail.terminal)

    @property
    def asks_only_for_a_probability(self) -> bool:
        first, *others = self.objectives or [self.value]
        is_unpaid = isinstance(self.criterion, LongRunAverage) and not self.product.tail.rewards.any()
        return isinstance(first.quantity, Event) and others in ([], [self.value]) and is_unpaid and self.is_stationary

    @property
    def wanted(self) -> frozenset[Event]:
        """The events that a constraint or an objective favours."""
        forms = (
            form for each in (*(line.objective for line in self.constraints), *self.objectives) for form in each.forms
        )
        return frozenset(form.quantity for form in forms if form.sign > 0 and isinstance(form.quantity, Event))

    @property
    def limited_costs(self) -> tuple[Objective, ...]:
        return tuple(dict.fromkeys(each.objective for each in self.constraints if each.objective.is_total_cost))

    @property
    def costs(self) -> tuple[Objective, ...]:
        """Those that are limited, and those that are optimised."""
        return (*self.limited_costs, *(each for each in self.objectives if each.is_total_cost))


def payoff_of(problem: Problem, question: Question) -> Payoff:
    """Without its constant."""
    assert isinstance(question.subject, ir.Total)
    if not isinstance(form := question.subject.arithmetic, ir.WeightedSum):
        message = f"`{question.name}` is not linear in its totals, so its best figure cannot be found"
        raise fault(message, question.span, "ask for the best of a sum of totals times constants")
    return problem.payoff(form, (1 if wants_more(question) else -1) * (len(form.weights) > 1))


def _choices_that_differ(problem: Problem, questions: Sequence[Question]) -> Mdp:
    """A formula that reads the action can tell any two apart."""
    subjects = [each.subject for each in (*problem.requirements, *questions)]
    reads_action = any(isinstance(node, ir.Doing) and ir.NO_ACTION not in node.actions for node in walk(subjects))
    return problem.mdp if reads_action else without_repeats(problem.mdp)
